"""Running a translated net on PyTorch's tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from ...kernels.codegen.kernel import Machine, Precision
from ...kernels.codegen.target import current
from ...kernels.ir.layout import Shape, aligned_zeros
from ...kernels.runtime.capacity import release
from ...layers.mirror import Storage
from ...layers.node import Clock
from ...layers.sources import SourceLayer
from ...nets.engine.base import Engine, Subgraph, choose_engine
from ...nets.engine.budget import Budget
from ...nets.engine.kernel_engine import KernelEngine
from ...nets.engine.reference_engine import ReferenceEngine
from ...nets.graph.branching import Branches
from ...nets.graph.gradients import choose_gradients_between
from ...nets.graph.parameter_blob import ParameterBlob
from ...nets.graph.steps import Value
from ...nets.graph.wiring import build_graph
from ...nets.importing.description import Description
from ...nets.importing.weight import Weight
from ...nets.weights.parameters import ParameterStore
from .transfer import Transfer


class Terminal(NamedTuple):
    """A tensor that goes into a net or comes out of it."""

    name: str
    """Of its blob, or of the source of its weights."""
    shape: Shape
    strides: Shape
    dtype: Any
    requires_grad: bool
    channels_last: bool = False
    """The blob has the tensor's last axis as its second, which is where kernels want features."""

    def as_blob(self, tensor: Any) -> Any:
        return tensor.movedim(-1, 1) if self.channels_last else tensor

    def empty(self) -> Any:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="cpu")


@dataclass
class Blueprint:
    """A net, and how PyTorch's tensors meet it."""

    description: Description
    inputs: list[Terminal]
    sources: list[Terminal]
    outputs: list[Terminal]
    precision: Precision
    threads: int


class Runner:
    """One engine with all its memory, which holds one forward pass until its backward pass.

    Its *operands* are a tensor for each of `inputs`, and then one for each of `weights`, in that weight's shape.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, description, self.clock = blueprint, blueprint.description, Clock()
        self.machine = Machine(current(), blueprint.threads, blueprint.precision)
        spec, graph = description.spec, build_graph(description.spec, self.clock)
        graph.infer_shapes()
        self._store = store = ParameterStore(graph)
        size = sum(blob.size for blob in store.blobs)
        store.place(aligned_zeros(size), aligned_zeros(size))

        contents = {
            blob: each
            for layer, listed in description.parameters.items()
            for blob, each in zip(store.steps[layer].parameters, listed, strict=True)
        }
        self.weights = {blob: each for blob, each in contents.items() if isinstance(each, Weight)}
        self._constants = {blob: each for blob, each in contents.items() if not isinstance(each, Weight)}
        inputs, self._outputs = ([graph.values[x.name][0] for x in xs] for xs in (blueprint.inputs, blueprint.outputs))
        self._operands: list[Value | ParameterBlob] = [*inputs, *self.weights]
        learning = {each.name for each in blueprint.sources if each.requires_grad}
        wanted = {value for value, each in zip(inputs, blueprint.inputs, strict=True) if each.requires_grad}
        learns = {blob for blob, weight in self.weights.items() if not learning.isdisjoint(weight.sources)}
        ends = {value for value, each in zip(self._outputs, blueprint.outputs, strict=True) if each.requires_grad}
        reached = choose_gradients_between(graph, wanted | learns, ends)
        self._reached = [reached.get(value, frozenset()) for value in self._outputs]
        """For each output, the operands that its gradient leads to."""
        self._updated = {blob for step in graph.steps if step.node.updates_statistics for blob in step.parameters}

        steps = [step for step in graph.steps if not isinstance(step.node, SourceLayer)]
        part, budget = Subgraph.of(steps, (), Branches()).rewritten(), Budget(graph, spec, copies=2, keeps_all=False)
        self.engine: Engine = (
            ReferenceEngine(part)
            if choose_engine(None) == "reference"
            else KernelEngine(part, store, self.machine, budget.approve)
        )
        self._transfers: dict[object, Transfer] = {}
        self._seeded: set[Value] = set()
        self.is_released = True
        """Whether it holds no memory yet, or no more."""

    @property
    def nbytes(self) -> int:
        return 2 * self._store.values.nbytes + (self.engine.nbytes if isinstance(self.engine, KernelEngine) else 0)

    def forward(self, operands: Sequence[Any], *, again: bool = False) -> list[Any]:
        """New tensors with the outputs. A pass that runs `again` gives none, and leaves the statistics alone."""
        if self.is_released:
            for blob, array in self._constants.items():
                blob.data_mirror.write(array)
        self.is_released, tensors = False, dict(zip(self._operands, operands, strict=True))
        statistics = {blob: tensors.pop(blob) for blob in self.weights if blob.statistic}
        for blob, tensor in statistics.items():
            np.multiply(tensor.numpy(force=True), self.weights[blob].factor, out=blob.values[: blob.count])
        self._copy("operands", self._data, tensors, inward=True)
        self._store.advance()
        self.engine.forward()
        if again:
            return []
        for blob in self._updated.intersection(statistics):
            np.divide(blob.values[: blob.count], self.weights[blob].factor, out=statistics[blob].numpy(force=True))
        outputs = [terminal.empty() for terminal in self._blueprint.outputs]
        blobs = dict(zip(self._outputs, map(Terminal.as_blob, self._blueprint.outputs, outputs), strict=True))
        self._copy("outputs", self.engine.data, blobs, inward=False)
        return outputs

    def backward(self, gradients: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
        """From the gradients of the outputs to those of the operands. None stands for zeros."""
        listed = zip(self._outputs, self._blueprint.outputs, gradients, self._reached, strict=True)
        given = [
            (value, each.as_blob(dy), reached) for value, each, dy, reached in listed if dy is not None and reached
        ]
        seeds = {value: dy for value, dy, _ in given}
        for value in self._seeded - seeds.keys():
            self.engine.seeds[value].buffer.fill(0)
        self._seeded, reached = set(seeds), set[object]().union(*(reached for *_, reached in given))
        self._copy("seeds", self.engine.seeds.__getitem__, seeds, inward=True)
        self.engine.backward(False)
        made = {each: torch.empty_like(x) for each, x in zip(self._operands, operands, strict=True) if each in reached}
        self._copy("gradients", self._diff, made, inward=False)
        return [made.get(each) for each in self._operands]

    def release(self) -> None:
        """Give the memory back to the system, until the next forward pass."""
        if isinstance(self.engine, KernelEngine) and not self.is_released:
            self.is_released = True
            for array in self._store.values, self._store.gradients, self.engine.program.arena:
                release(array)

    def _data(self, operand: Value | ParameterBlob) -> Storage:
        if isinstance(operand, Value):
            return self.engine.inputs[operand]
        return Storage(operand.stored_in(self._store.values), operand.layout)

    def _diff(self, operand: Value | ParameterBlob) -> Storage:
        if isinstance(operand, Value):
            return self.engine.diff(operand)
        return Storage(operand.stored_in(self._store.gradients), operand.layout)

    def _copy(self, purpose: str, storage: Callable[[Any], Storage], tensors: dict[Any, Any], *, inward: bool) -> None:
        key = purpose, *tensors
        if key not in self._transfers or isinstance(self.engine, ReferenceEngine):  # That makes new arrays each time.
            self._transfers[key] = Transfer(list(map(storage, tensors)), self.machine, inward=inward)
        self._transfers[key](list(tensors.values()))
