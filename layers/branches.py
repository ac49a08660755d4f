"""Layers that let the data choose which other layers run."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from operator import and_

import numpy as np

from ..kernels.ir.expr import Expr, equal, load, where
from ..kernels.ir.layout import Array, Dims, Shape
from ..kernels.ir.tensor import Tensor
from ..kernels.plan.builder import Builder, HostCall
from ..proto import caffe_pb2 as pb
from .dtypes import MOVES, DType
from .node import Arrays, Clock, Exprs, Gradients, Lowered, Node, Port, Shapes, register

_MASK = Port("mask", differentiable=False)


class Branch(frozenset[tuple["SelectOutput", int]]):
    """The tops that SelectOutput layers must all have picked for a layer to run."""

    def taken(self) -> bool:
        return all(node.choice == index for node, index in self)

    def formula(self) -> Expr:
        """The condition of `taken` as a formula. Its terms are sorted, so that kernels are found in the cache."""
        turns = sorted(self, key=lambda turn: (turn[0].stream, turn[1]))
        return reduce(and_, (node.picked(index) for node, index in turns))


TRUNK = Branch()


class Select(Node):
    """The base of SelectOutput and SelectInput. The last bottom is the mask: a whole number below `ways`."""

    signatures = MOVES
    has_effects = True

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        self.ways = max(len(spec.top), len(spec.bottom) - 1)
        self.choice = -1
        """The mask of the last pass in which the layer ran."""
        self._choice = Tensor(Dims(), plain=True, memory=np.full(1, -1, np.float32))

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        return super().top_types([*bottoms[:-1], bottoms[0]])  # Any type of mask will do, if its value does.

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        *choices, mask = bottoms
        if prod(mask) != 1:
            raise self.shape_error("the mask is not one number", len(choices), mask, "the shape () or (1,)")
        self.check_same_shapes(choices)
        return [choices[0]] * len(self.spec.top)

    def choose(self, mask: Array) -> None:
        number = float(mask.flat[0])
        if not (number.is_integer() and 0 <= number < self.ways):
            raise self.error(
                f"the mask {number:.10g} picks none of the {self.ways} branches",
                f"bottom[{len(self.spec.bottom) - 1}]",
                found=f'"{self.spec.bottom[-1]}" is {number:.10g}',
                expected=f"a whole number from 0 to {self.ways - 1}",
            )
        self._choice.buffer[...] = self.choice = int(number)

    def picked(self, index: int) -> Expr:
        return equal(load(self._choice), index)

    def _lower_choice(self, p: Builder, mask: Expr) -> None:
        stored = p.store(mask)
        p.add(HostCall("choice", lambda: self.choose(stored.buffer), [stored], [self._choice]))

    def _pick(self, options: Exprs) -> Expr:
        """The option that the mask picks. The others may hold anything, since their branches did not run."""
        chosen = options[0]
        for index, option in enumerate(options[1:], 1):
            chosen = where(self.picked(index), option, chosen)
        return chosen


@register("SelectOutput")
class SelectOutput(Select):
    """Copy x to the top that the mask picks, counting from 0, and leave the others as they were.

    The layers that depend on another top do not run, in either pass, up to the SelectInput that joins the branches.
    Their parameters, statistics and solver history stay as they were. The mask is one whole number, usually int32.
    Caffe has no such layer.
    """

    bottoms = (Port("x"), _MASK)
    tops = (Port("y", repeated=True),)

    def forward(self, inputs: Arrays) -> list[Array]:
        self.choose(inputs[1])
        return [inputs[0].copy()] * self.ways  # The engine takes only the top of the branch that runs.

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [top_diffs[self.choice], None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x = load(p.store(inputs[0]))
        self._lower_choice(p, inputs[1])
        return Lowered([x] * self.ways, lambda dys: [self._pick(dys), None])


@register("SelectInput")
class SelectInput(Select):
    """The bottom that the mask picks, counting from 0. The mask comes last, and the others have one shape.

    This joins the branches of a SelectOutput. To pick a branch that did not run is an error. Caffe has no such layer.
    """

    bottoms = (Port("x"), Port("x or mask", repeated=True))
    branches: Sequence[Branch] = ()
    """Those of the bottoms, which the net finds."""

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        self.bottom_ports[-1] = _MASK

    def choose(self, mask: Array) -> None:
        super().choose(mask)
        choice = self.choice
        if self.branches and not self.branches[choice].taken():
            raise self.error(
                f'the mask {choice} picks "{self.spec.bottom[choice]}", whose branch did not run',
                f"bottom[{choice}]",
                fix="use the mask of the SelectOutput, and list the branches in the order of its tops",
            )

    def forward(self, inputs: Arrays) -> list[Array]:
        self.choose(inputs[-1])
        return [inputs[self.choice]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (dy,) = top_diffs
        return [*(dy if index == self.choice else np.zeros_like(dy) for index in range(self.ways)), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        self._lower_choice(p, inputs[-1])

        def backward(dys: Exprs) -> list[Expr | None]:
            dy = load(p.store(dys[0]))
            return [*(where(self.picked(index), dy, 0) for index in range(self.ways)), None]

        return Lowered([self._pick(inputs[:-1])], backward)
