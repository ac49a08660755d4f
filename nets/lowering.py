"""From a graph to the calls of a program: each step adds its own, forward and then backward."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ..kernels import moves
from ..kernels.builder import Builder
from ..kernels.expr import Expr, as_expr, broadcast, load, where
from ..kernels.kernel import Machine
from ..kernels.layout import Dims
from ..kernels.tensor import Tensor
from ..layers.node import Lowered
from ..layers.sources import Source
from .fallback import on_numpy
from .folding import fold
from .graph import Graph, Step, Value
from .parameters import ParameterBlob


class Lowering:
    """Values of `kept` names end up in `data` and `diffs`: of an in-place name, the last value and first gradient."""

    def __init__(self, graph: Graph, kept: Collection[str], machine: Machine) -> None:
        self.graph, self.kept, self.p = graph, kept, Builder(machine)
        self.data: dict[str, Tensor] = {}
        self.diffs: dict[str, Tensor] = {}
        self.fallbacks: set[Step] = set()
        self.folded: dict[Step, Step] = {}
        """The steps that became part of another's weights."""
        self.weights: dict[ParameterBlob, Tensor] = {
            blob: Tensor(blob.layout.dims, memory=blob.values) for step in graph.steps for blob in step.parameters
        }
        self.learning: dict[ParameterBlob, Tensor] = {}
        """The parameters that the backward pass gives a gradient, and where."""
        self._lowered: dict[Step, Lowered] = {}

    def forward(self, sources: Mapping[Value, Tensor], *, folding: bool) -> None:
        """`folding` moves batch norm and scales into the weights before them, which rules out a backward pass."""
        p, values = self.p, {value: load(tensor) for value, tensor in sources.items()}
        readers = {bottom: step for step in self.graph.steps for bottom in step.bottoms if not self._shows(bottom)}
        for step in self.graph.steps:
            p.owner = step
            if not isinstance(step.node, Source):
                inputs = [values[bottom] for bottom in step.bottoms] + self._parameters(step)
                if folding and step not in self.folded:
                    inputs, absorbed = fold(p, step, inputs, readers, self._parameters)
                    self.folded |= dict.fromkeys(absorbed, step)
                lowered = self._lowered[step] = self._lower(step, inputs)
                for top, x in zip(step.tops, lowered.tops, strict=True):
                    assert x.dims == Dims.of(top.shape), step.node
                    values[top] = p.hand_on(x)
            for top in filter(self._shows, step.tops):
                self.data[top.name] = sources[top] if top in sources else self._own_tensor(values[top])

    def backward(self, seeds: Mapping[Value, Tensor], accumulating: Expr) -> None:
        """Parameter gradients are added to the arena's where `accumulating` holds, and replace them elsewhere."""
        p, gradients = self.p, {value: load(tensor) for value, tensor in seeds.items()}
        self.diffs = {value.name: tensor for value, tensor in seeds.items() if self._shows(value, 0)}
        p.pinned.update(self.data.values())
        p.begin_backward()
        for step in reversed(self.graph.steps):
            if not any(step.wanted):
                continue
            p.owner = step
            dys = [gradients.get(top, broadcast(as_expr(0), Dims.of(top.shape))) for top in step.tops]
            targets: list[Value | ParameterBlob] = [*step.bottoms, *step.parameters]
            for target, gradient, wanted in zip(targets, self._lowered[step].backward(dys), step.wanted, strict=True):
                if not wanted:
                    continue
                assert gradient is not None, step.node
                if isinstance(target, Value):
                    gradients[target] = p.hand_on(gradient)
                    if self._shows(target, 0):
                        self.diffs[target.name] = self._own_tensor(gradient)
                else:
                    self._learn(target, gradient, accumulating)

    def _learn(self, blob: ParameterBlob, gradient: Expr, accumulating: Expr) -> None:
        """A shared parameter's later gradients always add to its first."""
        first = blob not in self.learning
        tensor = self.learning.setdefault(blob, Tensor(blob.layout.dims, memory=blob.gradients))
        self.p.write({tensor: gradient + (where(accumulating, load(tensor), 0) if first else load(tensor))})

    def _lower(self, step: Step, inputs: Sequence[Expr]) -> Lowered:
        if step in self.folded:
            return Lowered(inputs[:1])
        as_declared = all(blob.layout == own.layout for blob, own in zip(step.parameters, step.declared, strict=True))
        if as_declared and (lowered := step.node.lower(self.p, inputs, [bottom.shape for bottom in step.bottoms])):
            return lowered
        self.fallbacks.add(step)
        return on_numpy(self.p, step, inputs)

    def _parameters(self, step: Step) -> list[Expr]:
        return [load(self.weights[blob]) for blob in step.parameters]

    def _shows(self, value: Value, which: int = -1) -> bool:
        return value.name in self.kept and value is self.graph.values[value.name][which]

    def _own_tensor(self, x: Expr) -> Tensor:
        """Somewhere that users may read and write without touching the net's inputs."""
        tensor = self.p.store(x)
        return tensor if tensor.root.memory is None else moves.copy(self.p, x)
