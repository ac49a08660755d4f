"""A net as engines see it: steps in order, joined by values that are written once and read at most once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import prod
from typing import TypeVar

from ...common.limits import AXES, BLOB_VALUES
from ...kernels.ir.layout import Shape
from ...layers.dtypes import DType
from ...layers.fillers import check_filler
from ...layers.node import Node, Parameter
from ...layers.sources import SourceLayer
from .parameter_blob import ParameterBlob

S = TypeVar("S")


@dataclass(eq=False)
class Value:
    """One top of one step. A name that layers rewrite in place has several."""

    name: str
    shape: Shape = ()
    dtype: DType = DType.FLOAT32
    loss_weight: float = 0.0
    """Only a value that no step reads has one."""
    has_gradient: bool = False
    """Whether a backward pass brings it one: from the step that reads it or, if none does, from its blob's diff."""

    @property
    def summary(self) -> str:
        """The shape and type as text, such as "64 x 10" or "scalar int32"."""
        extents = " x ".join(map(str, self.shape)) or "scalar"
        return extents if self.dtype is DType.FLOAT32 else f"{extents} {self.dtype}"


@dataclass(eq=False)
class Step:
    """A layer in its place in a graph. Its inputs are the bottoms, then the parameters."""

    node: Node
    bottoms: list[Value]
    tops: list[Value]
    declared: list[Parameter] = field(default_factory=list)
    """The parameters as the node asked for them."""
    parameters: list[ParameterBlob] = field(default_factory=list)
    """Their blobs. A shared one has the shape and layout that its first user declared, which may be different."""
    wanted: list[bool] = field(default_factory=list)
    """For each input, whether a backward pass computes its gradient. If none, the step does not run."""
    inserted: bool = False
    """Whether the net added this step for its own purposes, as it does a Split wherever a value is read twice."""
    origin: Step | None = None
    """If a rewrite made this step, the user's own that it stands for."""
    is_set_up: bool = False

    @property
    def own(self) -> Step:
        """The user's own step: this one, or the one that it stands for."""
        return self.origin or self

    @property
    def learning(self) -> list[ParameterBlob]:
        """The parameters whose gradients are wanted."""
        return list(compress(self.parameters, self.wanted[len(self.bottoms) :]))

    def infer(self) -> None:
        """Give the tops their types and shapes, from those that the bottoms have now."""
        node, shapes = self.node, [bottom.shape for bottom in self.bottoms]
        if not self.is_set_up:
            for top, dtype in zip(self.tops, node.top_types([each.dtype for each in self.bottoms]), strict=True):
                top.dtype = dtype
            self.declared = node.setup(shapes) or []
            for parameter in self.declared:
                _check_size(node, parameter.shape, f'the parameter "{parameter.name}"')
                check_filler(node, parameter)
            self.is_set_up = True
        for top, shape in zip(self.tops, node.reshape(shapes), strict=True):
            _check_size(node, shape, f'the top "{top.name}"')
            top.shape = shape


class Graph:
    """A net's steps and values. It holds no arrays, so that a net can be checked without the memory to run it."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps, self.nodes = steps, [step.node for step in steps]
        self.stateful = [node for node in self.nodes if node.keeps_state()]
        self.record = b""
        """A serialised RecordedWeights, if the files of weights are to describe the model's inputs and outputs."""
        self.values: dict[str, list[Value]] = {}
        """By name, first to last."""
        tops = [top for step in steps for top in step.tops]
        for top in tops:
            self.values.setdefault(top.name, []).append(top)
        read = {bottom for step in steps for bottom in step.bottoms}
        self.ends = dict.fromkeys(top for top in tops if top not in read)
        """The values that no step reads, as an ordered set."""
        self.source_tops = {top for step in steps if isinstance(step.node, SourceLayer) for top in step.tops}
        """The values that enter the net from its inputs and data layers."""
        self.losses = [end for end in self.ends if end.loss_weight]

    def infer_shapes(self, steps: Iterable[Step] | None = None) -> None:
        """Give shapes and types to the tops of these steps, or of all, starting from the `shapes` of the sources."""
        for step in self.steps if steps is None else steps:
            step.infer()
            for top in step.tops:
                _check_in_place(step.node, self.values[top.name][0], top)


def _check_size(node: Node, shape: Shape, what: str) -> None:
    AXES.check(len(shape), what, at=node.spec)
    BLOB_VALUES.check(prod(shape), f"{what}, of shape {shape},", at=node.spec)


def needed_for(
    ends: Iterable[object], steps: Sequence[S], ports: Callable[[S], tuple[Iterable[object], Iterable[object]]]
) -> list[S]:
    """The steps of any graph that `ends` depend on, in their order. `ports` gives a step's inputs and outputs."""
    wanted, needed = set(ends), []
    for step in reversed(steps):
        inputs, outputs = ports(step)
        if not wanted.isdisjoint(outputs):
            wanted.update(inputs)
            needed.append(step)
    return needed[::-1]


def _check_in_place(node: Node, first: Value, later: Value) -> None:
    """Refuse a layer that changes the shape or type of a name in place, since one blob shows all its values."""
    if later.shape != first.shape:
        change = f"shape would change from {first.shape} to {later.shape}"
    elif later.dtype != first.dtype and not (later.dtype.is_float and first.dtype.is_float):
        change = f"type would change from {first.dtype} to {later.dtype}"
    else:
        return
    raise node.error(f'cannot work in place on "{first.name}", whose {change}', "top", fix="give the top its own name")
