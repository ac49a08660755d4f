"""The layers' NumPy definitions, one after another: the oracle that kernels are tested against."""

from collections.abc import Mapping

import numpy as np

from ..kernels.layout import Array, Layout
from ..layers.blob import Blob
from ..layers.mirror import Storage
from ..layers.sources import Source
from .completion import GradientListener, complete_from
from .graph import Graph, Step, Value
from .parameters import Parameters


class ReferenceEngine:
    """Every value has plain arrays of its own for data and gradient. Nothing is fused or reused."""

    def __init__(self, graph: Graph, parameters: Parameters, kept: Mapping[str, Blob]) -> None:
        self._steps = [step for step in graph.steps if not isinstance(step.node, Source)]
        self._parameters = parameters
        self._data = {top: np.zeros(top.shape, np.float32) for step in graph.steps for top in step.tops}
        self._diffs = {value: np.zeros(value.shape, np.float32) for value in self._data}
        for name, blob in kept.items():
            first, last, layout = graph.values[name][0], graph.values[name][-1], Layout(blob.shape)
            blob.data_mirror.bind(self._data[last], layout, feed=Storage(self._data[first], layout))
            blob.diff_mirror.bind(self._diffs[first], layout, feed=Storage(self._diffs[last], layout))

    def forward(self) -> None:
        for step in self._steps:
            self.forward_step(step)

    def backward(self, accumulate: bool, listener: GradientListener | None = None) -> None:
        if not accumulate:
            self._parameters.clear_gradients()
        steps = self._steps[::-1]
        ends = [max((blob.offset + blob.size for blob in step.parameters), default=0) for step in steps]
        for step, offset in zip(steps, complete_from(ends), strict=True):
            self.backward_step(step)
            if listener:
                listener.advance(offset)

    @np.errstate(all="ignore")  # Infinities and NaNs are results, for the solver to judge.
    def forward_step(self, step: Step) -> None:
        inputs = self._inputs(step)
        for top, array in zip(step.tops, step.node.forward(inputs), strict=True):
            assert array.shape == top.shape, step.node
            self._data[top][...] = array
        for blob, array in zip(step.parameters, inputs[len(step.bottoms) :], strict=True):
            if blob.statistic and step.node.updates_statistics:
                blob.data_mirror.write(array)

    @np.errstate(all="ignore")
    def backward_step(self, step: Step) -> None:
        if not any(step.wanted):
            return
        top_diffs = [self._diffs[top] if top.has_gradient else np.zeros(top.shape, np.float32) for top in step.tops]
        gradients = step.node.backward(self._inputs(step), [self._data[top] for top in step.tops], top_diffs)
        targets: list[Value | Blob] = [*step.bottoms, *step.parameters]
        for target, gradient, wanted in zip(targets, gradients, step.wanted, strict=True):
            if not wanted:
                continue
            assert gradient is not None, step.node
            if isinstance(target, Blob):
                target.diff_mirror.write(target.diff_mirror.read() + gradient.reshape(target.shape))
            else:
                self._diffs[target][...] = gradient

    def _inputs(self, step: Step) -> list[Array]:
        pairs = zip(step.parameters, step.declared, strict=True)
        parameters = [blob.data_mirror.read().reshape(declared.shape) for blob, declared in pairs]
        return [self._data[bottom] for bottom in step.bottoms] + parameters
