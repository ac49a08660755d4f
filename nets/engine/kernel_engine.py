"""Runs a part of a graph as a program of generated kernels."""

import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.codegen.kernel import Machine
from ...kernels.ir.expr import load
from ...kernels.ir.layout import BLOCK, Dims, Shape, aligned_zeros
from ...kernels.ir.tensor import FLOAT, Tensor
from ...kernels.plan.program import Pass, Program
from ...layers.mirror import Storage
from ..graph.steps import Value
from ..weights.parameters import ParameterStore
from .base import Advance, Engine, Subgraph
from .gradient_progress import with_listener
from .lowering import Lowering


class KernelEngine(Engine):
    """Runs a subgraph as a `Program`. In TEST it plans forward passes alone, until a backward one is asked for."""

    def __init__(
        self, part: Subgraph, parameters: ParameterStore, machine: Machine, approve: Callable[[int], None]
    ) -> None:
        """Plan the program. `approve` is told how many bytes the engine needs before it takes them."""
        self.part, self._parameters, self._machine, self._approve = part, parameters, machine, approve
        self._inputs = {value: _fed_tensor(value.shape, value.dtype.numpy) for value in part.inputs}
        self._seeds = {value: _fed_tensor(value.shape, FLOAT) for value in part.seeded}
        fed = *self._inputs.values(), *self._seeds.values()
        self._fed_bytes = sum(tensor.nbytes for tensor in fed)
        approve(self._fed_bytes)
        for tensor in fed:
            tensor.memory = aligned_zeros(tensor.nbytes, np.uint8)
        self.inputs, self.seeds = _storages(self._inputs), _storages(self._seeds)
        self._skippable = {blob: step for blob, step in part.learning.items() if part.branches[step]}
        self._accumulating = np.zeros(1, np.float32)
        self._advance: Advance
        self._fresh = False
        """Whether the arena holds what the backward pass needs of the forward one."""
        self._prepared = -1
        """The version of the weights last folded or transformed."""
        self._plan(backward=any(step.node.training for step in part.steps))

    @property
    def nbytes(self) -> int:
        return self.program.arena.nbytes + self._fed_bytes

    def forward(self) -> None:
        self._fresh = False
        if self._prepared != self._parameters.version:
            self.program.prepare()
            self._prepared = self._parameters.version
        self.program.forward()
        self._fresh = True

    def repeat(self) -> None:
        statistics = [(blob, blob.values.copy()) for blob in self.lowering.weights if blob.statistic]
        try:
            self.forward()
        finally:
            for blob, values in statistics:
                blob.values[:] = values

    def backward(self, accumulate: bool, advance: Advance | None = None) -> None:
        if self.lowering.p.backward_start is None:
            self._plan(backward=True)
        if not self._fresh:
            self.repeat()
        for blob, step in self._skippable.items():
            if not accumulate and not self.part.branches.runs(step):
                blob.gradients.fill(0)
        # Whoever keeps everything is not short of memory. For others, this pass overwrites what the last one left.
        self._accumulating[0], self._fresh = accumulate, self.part.keeps_all
        if not advance:
            return self.program.backward()
        self._advance = advance
        try:
            return self._overlapped()
        finally:
            del self._advance  # The listener may refer to the net.

    def data(self, value: Value) -> Storage:
        return self._data[value]

    def diff(self, value: Value) -> Storage:
        return self._diffs[value]

    @cached_property
    def _overlapped(self) -> Pass:
        engine = weakref.proxy(self)  # A cycle would keep a dropped net's memory.
        return with_listener(self.program.backward, self._parameters.gradients, lambda offset: engine._advance(offset))

    def _plan(self, *, backward: bool) -> None:
        lowering = Lowering(self.part, self._machine._replace(steady_weights=not backward))
        lowering.forward(self._inputs, folding=not backward)
        if backward:
            lowering.backward(self._seeds, load(Tensor(Dims(), plain=True, memory=self._accumulating)) > 0)
        self.program = Program(
            lowering.p,
            [*lowering.data.values(), *lowering.diffs.values()],
            steady=() if backward else lowering.weights.values(),
            repeatable=self.part.keeps_all,
            conditions=lowering.conditions,
            approve=lambda size: self._approve(size + self._fed_bytes),
        )
        self.lowering, self._fresh, self._prepared = lowering, False, -1
        self._data, self._diffs = _storages(lowering.data), _storages(lowering.diffs)


def _fed_tensor(shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    """A tensor that the caller fills: plain if blocks would be mostly unused lanes, or it may hold no channels."""
    dims = Dims.of(shape)
    return Tensor(dims, dtype, plain=dims.c == 1 or (dims.pixels > 1 and (dims.c <= BLOCK // 4 or len(shape) != 4)))


def _storages(tensors: Mapping[Value, Tensor]) -> dict[Value, Storage]:
    return {value: Storage(tensor.buffer, tensor.layout(value.shape)) for value, tensor in tensors.items()}
