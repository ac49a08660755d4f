"""A net as engines see it: steps in order, joined by values that are written once and read at most once."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..kernels.layout import Shape
from ..layers.fillers import check_filler
from ..layers.node import Node, Parameter

if TYPE_CHECKING:
    from .parameters import ParameterBlob


@dataclass(eq=False)
class Value:
    """One top of one step. A name that layers rewrite in place has several."""

    name: str
    shape: Shape = ()
    loss_weight: float = 0.0
    """Only a value that no step reads has one."""
    has_gradient: bool = False
    """Whether a backward pass brings it one: from the step that reads it or, if none does, from its blob's diff."""


@dataclass(eq=False)
class Step:
    """A layer in its place. Its inputs are the bottoms, then the parameters."""

    node: Node
    bottoms: list[Value]
    tops: list[Value]
    declared: list[Parameter] = field(default_factory=list)
    """The parameters as the node asked for them."""
    parameters: list[ParameterBlob] = field(default_factory=list)
    """Their blobs. A shared one has the shape and layout that its first user declared, which may be different."""
    wanted: list[bool] = field(default_factory=list)
    """For each input, whether a backward pass computes its gradient. If none, the step does not run."""


class Graph:
    """Holds no arrays, so that a net can be checked without the memory to run it."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.values: dict[str, list[Value]] = {}
        """By name, first to last."""
        tops = [top for step in steps for top in step.tops]
        for top in tops:
            self.values.setdefault(top.name, []).append(top)
        read = {bottom for step in steps for bottom in step.bottoms}
        self.ends = [top for top in tops if top not in read]
        """The values that no step reads."""
        self.losses = [end for end in self.ends if end.loss_weight]
        self._set_up = False

    def infer_shapes(self) -> None:
        """Give every value its shape, starting from the `shapes` of the source layers."""
        for step in self.steps:
            node, bottoms = step.node, [bottom.shape for bottom in step.bottoms]
            if not self._set_up:
                step.declared = node.setup(bottoms)
                for parameter in step.declared:
                    check_filler(node, parameter)
            for top, shape in zip(step.tops, node.reshape(bottoms), strict=True):
                top.shape = shape
                if shape != (before := self.values[top.name][0].shape):
                    raise node.error(
                        f'cannot work in place on "{top.name}", whose shape would change from {before} to {shape}',
                        "top",
                        fix="give the top a name of its own",
                    )
        self._set_up = True
