"""Runs a graph as a program of generated kernels."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..kernels.expr import load
from ..kernels.kernel import Machine
from ..kernels.layout import BLOCK, Dims, Shape, aligned_zeros
from ..kernels.program import Pass, Program
from ..kernels.target import current
from ..kernels.team import thread_count
from ..kernels.tensor import Tensor
from ..layers.blob import Blob
from ..layers.mirror import Mirror, Storage
from ..layers.sources import Source
from .completion import GradientListener, with_listener
from .graph import Graph
from .lowering import Lowering
from .parameters import Parameters


class KernelEngine:
    """A net in the TEST phase is planned for forward passes alone, until somebody asks for a backward one."""

    def __init__(self, graph: Graph, parameters: Parameters, kept: Mapping[str, Blob]) -> None:
        self._graph, self._parameters, self._kept = graph, parameters, kept
        self._machine = Machine(current(), thread_count())
        sources = [top for step in graph.steps if isinstance(step.node, Source) for top in step.tops]
        self._sources = {value: _fed_tensor(value.shape) for value in sources}
        self._seeds = {end: _fed_tensor(end.shape) for end in graph.ends if end.has_gradient}
        self._overlapped: dict[GradientListener, Pass] = {}
        self._accumulating = np.zeros(1, np.float32)
        self._repeatable = len(kept) == len(graph.values)  # whoever keeps everything is not short of memory
        self._fresh = False
        """Whether the arena holds what the backward pass needs of the forward one."""
        self._prepared, self._cleared = -1, 0
        """The version of the weights last folded or transformed, and that of the gradients last cleared."""
        self._plan(backward=any(step.node.training for step in graph.steps))

    def forward(self) -> None:
        if self._prepared != self._parameters.version:
            self.program.prepare()
            self._prepared = self._parameters.version
        self.program.forward()
        self._fresh = True

    def backward(self, accumulate: bool, listener: GradientListener | None = None) -> None:
        if self.lowering.p.backward_start is None:
            self._plan_again()
        if not self._fresh:
            self._repeat_forward()
        if not accumulate and self._cleared != self._parameters.gradient_mirrors.version:
            for blob in self.lowering.weights.keys() - self.lowering.learning.keys():  # no kernel replaces these
                blob.gradients.fill(0)
            self._cleared = self._parameters.gradient_mirrors.version
        self._accumulating[0], self._fresh = accumulate, self._repeatable
        if listener and listener not in self._overlapped:
            self._overlapped[listener] = with_listener(
                self.program.backward, self._parameters.gradients, listener.advance
            )
        (self._overlapped[listener] if listener else self.program.backward)()

    def _plan(self, *, backward: bool) -> None:
        self.lowering = lowering = Lowering(self._graph, self._kept, self._machine)
        lowering.forward(self._sources, folding=not backward)
        if backward:
            lowering.backward(self._seeds, load(Tensor(Dims(), plain=True, memory=self._accumulating)) > 0)
        kept = [*lowering.data.values(), *lowering.diffs.values()]
        steady = () if backward else lowering.weights.values()
        self.program = Program(lowering.p, kept, steady=steady, repeatable=self._repeatable)
        self._fresh, self._prepared = False, -1
        for name, blob in self._kept.items():
            values = self._graph.values[name]
            _bind(blob.data_mirror, lowering.data[name], self._sources.get(values[0]))
            _bind(blob.diff_mirror, lowering.diffs.get(name), self._seeds.get(values[-1]))

    def _plan_again(self) -> None:
        """Binding feeds what the user holds, which for an in-place name is its result: put the inputs back."""
        fed = {tensor: tensor.buffer.copy() for tensor in (*self._sources.values(), *self._seeds.values())}
        self._plan(backward=True)
        for tensor, contents in fed.items():
            tensor.buffer[...] = contents

    def _repeat_forward(self) -> None:
        """Bring back the values that the backward pass needs, without counting the batch twice."""
        statistics = [(blob, blob.values.copy()) for blob in self.lowering.weights if blob.statistic]
        self.forward()
        for blob, values in statistics:
            blob.values[:] = values


def _fed_tensor(shape: Shape) -> Tensor:
    """Plain if blocks would be mostly unused lanes, or if it is unlikely to hold channels at all."""
    dims = Dims.of(shape)
    tensor = Tensor(dims, plain=dims.c == 1 or (dims.pixels > 1 and (dims.c <= BLOCK // 4 or len(shape) != 4)))
    tensor.memory = aligned_zeros(dims.n * tensor.image_size)
    return tensor


def _bind(mirror: Mirror, shown: Tensor | None, fed: Tensor | None) -> None:
    storages = [Storage(tensor.buffer, tensor.layout(mirror.shape)) for tensor in dict.fromkeys((shown, fed)) if tensor]
    if storages:
        mirror.bind(*storages[0], feed=storages[1] if storages[1:] else None)
