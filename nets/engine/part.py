"""A run of a graph's steps, as an engine sees it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..graph.branching import Branches
from ..graph.parameter_blob import ParameterBlob
from ..graph.rewrites import rewrite
from ..graph.steps import Step, Value


@dataclass(frozen=True, eq=False)
class Part:
    """Source layers belong to no part: their tops are inputs."""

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
    def of(steps: list[Step], kept: Collection[str], branches: Branches) -> Part:
        made = dict.fromkeys(top for step in steps for top in step.tops)
        read = dict.fromkeys(bottom for step in steps for bottom in step.bottoms)
        inputs, outputs = [each for each in read if each not in made], [each for each in made if each not in read]
        named = [value for value in (*inputs, *made) if value.name in kept]
        lasts = {value.name: value for value in named}
        firsts = {value.name: value for value in reversed(named) if value.has_gradient}
        shown = dict.fromkeys([*lasts.values(), *outputs])
        shown_diffs = dict.fromkeys([*firsts.values(), *(value for value in inputs if value.has_gradient)])
        return Part(steps, inputs, outputs, shown, shown_diffs, branches, len(named) == len(inputs) + len(made))

    def rewritten(self) -> Part:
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
