"""Checking the gradients of a layer's definition against finite differences."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError
from ..kernels.ir.layout import Array, Shape
from ..layers.node import Clock, Node
from ..layers.python import Python
from ..layers.registry import check_types, layer_types
from ..nets.graph.gradients import choose_gradients
from ..nets.graph.rewrites import rewrite
from ..nets.graph.steps import Graph, Step, Value
from ..nets.weights.parameters import ParameterStore
from ..proto import caffe_pb2 as pb
from ..proto import parse_net

_STEP = 1e-6
"""With this step, float64 rounds the slope by about 1e-9, and a random input is unlikely to cross a kink."""


def check_gradient(layer: str, *bottoms: Shape | ArrayLike, tolerance: float = 1e-5) -> None:
    """Raise `DemitasseError` unless a layer's gradients match central differences of its tops, in float64.

    `layer` is the text of a layer, as in 'type: "Power" power_param { power: 2 }'; its bottoms, and a single top, need
    no names. Each bottom is a tuple, for random values of that shape, or else the values themselves, as labels must
    be. Parameters get random values. The differences are taken along a random direction, the same at each call.
    """
    specs = parse_net(layer if layer.lstrip().startswith("layer") else f"layer {{ {layer}\n}}", "<layer>").layer
    if len(specs) != 1:
        raise DemitasseError("the check takes one layer", found=f"{len(specs)}")
    check_types(specs)
    spec, random = specs[0], np.random.default_rng(0)
    spec.bottom[:], spec.top[:] = [f"bottom {index}" for index in range(len(bottoms))], spec.top[:] or ["top"]
    node = layer_types()[spec.type](spec, pb.TRAIN, Clock())
    if isinstance(node, Python):
        raise node.error("a Python layer cannot be checked, since its blobs are float32")
    arrays = [np.array(random.normal(size=x) if isinstance(x, tuple) else x, np.float64) for x in bottoms]
    values = [Value(name, x.shape) for name, x in zip(spec.bottom, arrays, strict=True)]
    graph = Graph([own := Step(node, values, [Value(name) for name in spec.top])])
    own.infer()
    choose_gradients(graph, force=True)
    ParameterStore(graph)
    arrays += [np.asarray(random.uniform(0.5, 1.5, blob.shape)) for blob in own.parameters]
    names = [*spec.bottom, *(f'the parameter "{parameter.name}"' for parameter in own.declared)]
    steps, keys = rewrite([own], own.tops).steps, [*own.bottoms, *own.parameters]

    def forward(inputs: Sequence[Array]) -> dict[object, Array]:
        data = dict[object, Array](zip(keys, inputs, strict=True))
        for step in steps:
            data.update(zip(step.tops, step.node.forward(_inputs(step, data)), strict=True))
        return data

    data = forward([array.copy() for array in arrays])
    weights = [np.asarray(random.normal(size=top.shape) * top.has_gradient) for top in own.tops]
    diffs = dict[object, Array | None](zip(own.tops, weights, strict=True))
    for step in (step for step in reversed(steps) if any(step.wanted)):
        dys = [np.zeros(top.shape) if (dy := diffs.get(top)) is None else dy for top in step.tops]
        gradients = step.node.backward(_inputs(step, data), [data[top] for top in step.tops], dys)
        diffs.update(zip([*step.bottoms, *step.parameters], gradients, strict=True))
    checked = {index: (names[index], diffs.get(key)) for index, key in enumerate(keys) if own.wanted[index]}
    if not checked:
        raise node.error("the layer has no gradient to check")
    compare_slopes(node, lambda xs: [*map(forward(xs).__getitem__, own.tops)], arrays, weights, checked, tolerance)


def _inputs(step: Step, data: dict[object, Array]) -> list[Array]:
    return [data[key] for key in (*step.bottoms, *step.parameters)]


def compare_slopes(
    node: Node,
    forward: Callable[[list[Array]], Sequence[Array]],
    inputs: Sequence[Array],
    weights: Sequence[Array],
    gradients: dict[int, tuple[str, Array | None]],
    tolerance: float,
) -> None:
    """Check the gradients of the weighted sum of the tops. Each comes with its input's name, under its index."""

    def objective(index: int, change: Array) -> float:
        moved = [array + change if at == index else array.copy() for at, array in enumerate(inputs)]
        return float(sum((top * weight).sum() for top, weight in zip(forward(moved), weights, strict=True)))

    random = np.random.default_rng(1)
    for index, (name, gradient) in gradients.items():
        shape = inputs[index].shape
        if gradient is None:
            fix = "return it from backward; or, if a bottom has none, give its Port differentiable=False"
            raise node.error(f"there is no gradient for {name}", fix=fix)
        if np.shape(gradient) != shape:
            cause = f"the gradient for {name} has the wrong shape"
            raise node.error(cause, found=f"{np.shape(gradient)}", expected=f"{shape}")
        direction = np.asarray(random.normal(size=shape))
        slope = (objective(index, _STEP * direction) - objective(index, -_STEP * direction)) / (2 * _STEP)
        if not abs((stated := (gradient * direction).sum()) - slope) <= tolerance * (abs(slope) + 0.1):
            raise node.error(
                f"the gradient for {name} is wrong",
                found=f"a slope of {stated:.7g} along a random direction",
                expected=f"{slope:.7g}, by finite differences",
                fix="correct backward; and let forward keep the type of its inputs, which are float64 here",
            )
