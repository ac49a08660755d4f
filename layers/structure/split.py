"""One blob for several readers."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ..declarations import Port
from ..dtypes import MOVES
from ..node import Lowered, Node
from ..registry import register


@register("Split")
class Split(Node):
    """Every top is the bottom, whose gradient is the sum of theirs. A net inserts one wherever a blob is read twice."""

    tops = (Port("y", repeated=True),)
    signatures = MOVES
    pure = True

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        return [bottoms[0]] * len(self.spec.top)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0]] * len(self.spec.top)

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        return [reduce(np.add, top_diffs)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        return Lowered([p.read_often(inputs[0])] * len(self.spec.top), lambda dys: [sum(dys[1:], dys[0])])
