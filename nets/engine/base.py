"""The interface of engines, the subgraph that one runs, and the choice between them."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ...common.errors import DemitasseError
from ...layers.mirror import Storage
from ..graph.branching import Branches
from ..graph.parameter_blob import ParameterBlob
from ..graph.rewrites import rewrite
from ..graph.steps import Step, Value

_NAMES = ("kernels", "reference")

Advance = Callable[[int], None]
"""Hears, throughout a backward pass, from which offset on it will not touch the gradient arena again."""


class Engine(ABC):
    """Runs one subgraph at one set of shapes. It knows nothing of blobs."""

    inputs: dict[Value, Storage]
    seeds: dict[Value, Storage]
    """Where the caller puts the data of the inputs, and the gradients of the outputs. No pass changes them."""

    @abstractmethod
    def forward(self) -> None:
        """Compute the tops of the steps on the branches taken."""

    @abstractmethod
    def repeat(self) -> None:
        """Run a forward pass that leaves the statistics alone."""

    @abstractmethod
    def backward(self, accumulate: bool, advance: Advance | None = None) -> None:
        """Compute the wanted gradients. Those of parameters are added to the arena's if `accumulate`."""

    @abstractmethod
    def data(self, value: Value) -> Storage:
        """The data of a value that the subgraph shows, after a forward pass."""

    @abstractmethod
    def diff(self, value: Value) -> Storage:
        """The gradient of a value in the subgraph's `shown_diffs`, after a backward pass."""


def choose_engine(name: str | None) -> str:
    """The engine that the caller names, or else the environment, or else the default."""
    chosen = name or os.environ.get("DEMITASSE_ENGINE") or "kernels"
    if chosen not in _NAMES:
        where = "" if name else " in DEMITASSE_ENGINE"
        raise DemitasseError(f'unknown engine "{chosen}"{where}', expected=" or ".join(_NAMES))
    return chosen


@dataclass(frozen=True, eq=False)
class Subgraph:
    """The consecutive steps that an engine runs. Source layers belong to none: their tops are inputs."""

    steps: list[Step]
    inputs: list[Value]
    """Read here, and made elsewhere."""
    outputs: list[Value]
    """Made here, and not read here. The backward pass starts from the gradients of those that have one."""
    shown: dict[Value, None]
    """The values whose data must be readable after a pass: the outputs, and the last here of each kept name."""
    shown_diffs: dict[Value, None]
    """Those whose gradients must be: of the inputs, and the first that is computed here for each kept name."""
    branches: Branches
    keeps_all: bool

    @staticmethod
    def of(steps: list[Step], kept: Collection[str], branches: Branches) -> Subgraph:
        made = dict.fromkeys(top for step in steps for top in step.tops)
        read = dict.fromkeys(bottom for step in steps for bottom in step.bottoms)
        inputs, outputs = [each for each in read if each not in made], [each for each in made if each not in read]
        named = [value for value in (*inputs, *made) if value.name in kept]
        lasts = {value.name: value for value in named}
        firsts = {value.name: value for value in reversed(named) if value.has_gradient}
        shown = dict.fromkeys([*lasts.values(), *outputs])
        shown_diffs = dict.fromkeys([*firsts.values(), *(value for value in inputs if value.has_gradient)])
        return Subgraph(steps, inputs, outputs, shown, shown_diffs, branches, len(named) == len(inputs) + len(made))

    def rewritten(self) -> Subgraph:
        """The steps that are to run in place of the user's, at the present shapes."""
        return replace(self, steps=rewrite(self.steps, self.shown | self.shown_diffs).steps)

    @property
    def seeded(self) -> list[Value]:
        return [value for value in self.outputs if value.has_gradient]

    @property
    def parameters(self) -> dict[ParameterBlob, None]:
        return dict.fromkeys(blob for step in self.steps for blob in step.parameters)

    @property
    def learning(self) -> dict[ParameterBlob, Step]:
        """The parameters that get a gradient, each with the step that a backward pass meets first."""
        return {blob: step for step in self.steps for blob in step.learning}
