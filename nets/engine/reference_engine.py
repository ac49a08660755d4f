"""The layers' NumPy definitions, one after another: the oracle that kernels are tested against."""

from math import prod

import numpy as np

from ...kernels.ir.expr import rounded
from ...kernels.ir.layout import Array
from ...layers.dtypes import DType
from ...layers.mirror import Storage
from ..graph.parameter_blob import ParameterBlob
from ..graph.steps import Step, Value
from .base import Advance, Engine, Subgraph
from .gradient_progress import complete_from, gradients_end


class ReferenceEngine(Engine):
    """Runs each layer's NumPy definition, with plain arrays for all data and gradients. Nothing is fused."""

    def __init__(self, part: Subgraph) -> None:
        self.part = part
        self._data = {value: np.zeros(value.shape, value.dtype.numpy) for value in part.inputs}
        self._diffs: dict[Value, Array] = {}
        self.inputs = {value: Storage.of(array) for value, array in self._data.items()}
        self.seeds = {}
        self._make_seeds()

    def forward(self, *, counting: bool = True) -> None:
        for step in self.part.steps:
            self.forward_step(step, counting=counting)

    def repeat(self) -> None:
        self.forward(counting=False)

    def backward(self, accumulate: bool, advance: Advance | None = None) -> None:
        for blob in () if accumulate else self.part.learning:
            blob.gradients.fill(0)
        steps = self.part.steps[::-1]
        for step, offset in zip(steps, complete_from([gradients_end(step.parameters) for step in steps]), strict=True):
            self.backward_step(step)
            if advance:
                advance(offset)

    def data(self, value: Value) -> Storage:
        return self.inputs.get(value) or Storage.of(self._array(value))

    def diff(self, value: Value) -> Storage:
        return Storage.of(self._diffs[value])

    @np.errstate(all="ignore")  # Infinities and NaNs are results, for the solver to judge.
    def forward_step(self, step: Step, *, counting: bool = True) -> None:
        if not self._runs(step):
            return
        node, inputs = step.node, self._inputs(step)
        for top, array in zip(step.tops, node.forward(inputs), strict=True):
            assert array.shape == top.shape or node.dynamic, node
            top.shape = array.shape
            if self.part.branches.runs(top):
                self._data[top] = np.asarray(array, np.float32) if top.dtype is DType.FLOAT32 else _as_type(array, top)
        if node.dynamic:
            self._make_seeds()
        for blob, array in zip(step.parameters, inputs[len(step.bottoms) :], strict=True):
            if blob.statistic and node.updates_statistics and counting:
                blob.data_mirror.write(array)

    def backward_step(self, step: Step) -> None:
        for blob, gradient in self.gradients(step):
            blob.diff_mirror.refresh()  # Kernels may have written to the arena.
            blob.diff_mirror.write(blob.diff_mirror.read() + gradient.reshape(blob.shape))

    @np.errstate(all="ignore")
    def gradients(self, step: Step) -> list[tuple[ParameterBlob, Array]]:
        """Compute the wanted gradients of the step's bottoms, and give those of its parameters."""
        if not any(step.wanted) or not self._runs(step):
            self._diffs |= {bottom: _zeros(bottom) for bottom in step.bottoms if bottom.has_gradient}
            return []
        top_diffs = [self._diffs[top] if top.has_gradient else _zeros(top) for top in step.tops]
        gradients = step.node.backward(self._inputs(step), [*map(self._array, step.tops)], top_diffs)
        targets: list[Value | ParameterBlob] = [*step.bottoms, *step.parameters]
        learned = []
        for target, gradient, wanted in zip(targets, gradients, step.wanted, strict=True):
            if not wanted:
                continue
            assert gradient is not None, step.node
            if isinstance(target, Value):
                self._diffs[target] = np.broadcast_to(np.asarray(gradient, np.float32), target.shape)
            else:
                learned.append((target, gradient))
        return learned

    def _runs(self, step: Step) -> bool:
        empty = step.tops and not step.node.dynamic and not any(prod(top.shape) for top in step.tops)
        return not empty and self.part.branches.runs(step)

    def _make_seeds(self) -> None:
        for value in self.part.seeded:
            if value not in self._diffs or self._diffs[value].shape != value.shape:
                self._diffs[value] = _zeros(value)
                self.seeds[value] = self.diff(value)

    def _array(self, value: Value) -> Array:
        array = self._data.get(value)
        if array is None:  # Its step did not run.
            return _zeros(value)
        return array if value.dtype is DType.FLOAT32 or value not in self.inputs else _as_type(array, value)

    def _inputs(self, step: Step) -> list[Array]:
        pairs = zip(step.parameters, step.declared, strict=True)
        return [*map(self._array, step.bottoms), *(blob.plain().reshape(own.shape) for blob, own in pairs)]


def _zeros(value: Value) -> Array:
    return np.zeros(value.shape, np.float32)


def _as_type(array: Array, value: Value) -> Array:
    return np.asarray(rounded(array, value.dtype.numpy))
