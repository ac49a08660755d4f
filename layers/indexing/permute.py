"""Transposition, from the SSD fork."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..declarations import Attribute
from ..node import Node
from ..registry import register


@register("Permute")
class Permute(Node):
    """Axis i of the top is axis `order`[i] of the bottom. Axes that are not listed follow, in their own order."""

    order = Attribute[Shape]("permute_param.order")

    def axes(self, rank: int) -> Shape:
        """The whole permutation."""
        return (*self.order, *(axis for axis in range(rank) if axis not in self.order))

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,) = bottoms
        if sorted(self.axes(len(x))) != list(range(len(x))):
            expected = f'different axes of "{self.spec.bottom[0]}", which is {x}'
            raise self.error("order is no permutation", "permute_param.order", found=f"{self.order}", expected=expected)
        return [tuple(x[axis] for axis in self.axes(len(x)))]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].transpose(self.axes(inputs[0].ndim))]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        return [top_diffs[0].transpose(np.argsort(self.axes(inputs[0].ndim)))]
