"""Giving a layer other blobs as its parameters, as `net.params[name][index] = blob` does in pycaffe."""

from __future__ import annotations

import weakref

import numpy as np

from ..layers.blob import Blob
from .containers import ParameterList
from .graph.parameter_blob import ParameterBlob
from .graph.steps import Step
from .passes import Passes


def parameter_list(net: Passes, step: Step) -> ParameterList:
    """The step's parameters, for scripts. The list does not keep the net alive."""
    weak_net, weak_step = weakref.ref(net), weakref.ref(step)

    def on_assign(blobs: dict[int, Blob]) -> None:
        if blobs and (net := weak_net()) and (step := weak_step()):
            _graft(net, step, blobs)

    return ParameterList(step.parameters, step.node.name, on_assign)


def _graft(net: Passes, step: Step, blobs: dict[int, Blob]) -> None:
    """A parameter of the same arenas is shared from now on, with its gradient. Any other blob shares its values.

    Nets that borrow the layer's parameters, such as a solver's test nets, follow.
    """
    nets, arena = net.relatives(), net.parameters.value_mirrors
    for index, blob in blobs.items():
        _check(step, index, blob, is_parameter=blob.data_mirror.group is arena)
    for index, blob in blobs.items():
        old = step.parameters[index]
        places = [
            (user, position)
            for each in nets
            for user in each.graph.steps
            for position, parameter in enumerate(user.parameters)
            if parameter is old
        ]
        if isinstance(blob, ParameterBlob) and blob.data_mirror.group is arena:
            places = [
                (user, position) for user, position in places if (user.node.name, position) == (step.node.name, index)
            ]
            new = blob
            old.diff_mirror.write(np.zeros(old.shape))  # No pass may be left to replace this gradient.
        else:
            new = old.vacate()
            new.share_values(blob)
            for each in nets:
                each.parameters.blobs[:] = [new if known is old else known for known in each.parameters.blobs]
        for user, position in places:
            user.parameters[position] = new
            assert isinstance(user.node.blobs, ParameterList)
            user.node.blobs.show(position, blob)
        net.parameters.loaded.add(new)
    for each in nets:
        each.forget_engines()
        each.runner.restart()


def _check(step: Step, index: int, blob: Blob, *, is_parameter: bool) -> None:
    old, cause = step.parameters[index], f'cannot use "{blob.name}" as the {step.declared[index].name}'
    blob.data_mirror.check_kept()
    if blob.shape != old.shape or blob.data_mirror.dtype != old.data_mirror.dtype:
        found, expected = (f"{each.data_mirror.dtype} of shape {each.shape}" for each in (blob, old))
        raise step.node.error(cause, found=found, expected=expected)
    if is_parameter and isinstance(blob, ParameterBlob) and blob.statistic != old.statistic:
        raise step.node.error(f"{cause}: one is a statistic, and the other is learned")
