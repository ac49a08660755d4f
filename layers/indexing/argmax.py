"""ArgMax: the indices of the largest values."""

from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..node import Arrays, Attribute, Node, Port, Shapes, register


@register("ArgMax")
class ArgMax(Node):
    """The indices of the `top_k` largest values, largest first. Of equal values the last ranks highest.

    With `axis`, that axis shrinks to `top_k`, and `out_max_val` gives the values in place of the indices. Without,
    each sample is flattened and the top is (N, 1, top_k, 1…); `out_max_val` adds the values as a second channel.
    """

    bottoms = (Port("x", differentiable=False),)
    tops = (Port("y", differentiable=False),)
    out_max_val = Attribute[bool]("argmax_param.out_max_val")
    top_k = Attribute[int]("argmax_param.top_k", at_least=1)
    axis = Attribute[int | None]("argmax_param.axis", optional=True)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if self.axis is None:
            count, top = prod(x[1:]), (prod(x[:1]), 1 + self.out_max_val, self.top_k, *[1] * (len(x) - 3))
        else:
            axis = self.resolve_axis(self.axis, x, "argmax_param.axis")
            count, top = x[axis], (*x[:axis], self.top_k, *x[axis + 1 :])
        if self.top_k > count:
            raise self.error(f"top_k is {self.top_k}, but there are {count} values to rank", "argmax_param.top_k")
        return [top]

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        if self.axis is not None:
            indices, values = self._highest(x, self.axis)
            return [values if self.out_max_val else indices]
        rows = self._highest(x.reshape(prod(x.shape[:1]), prod(x.shape[1:])), 1)[: 1 + self.out_max_val]
        return [np.stack(rows, 1).reshape(self.reshape([x.shape])[0])]

    def _highest(self, x: Array, axis: int) -> tuple[Array, Array]:
        if self.top_k == 1:  # Segmentation nets ask this of every pixel, where sorting is too slow.
            order = x.shape[axis] - 1 - np.flip(x, axis).argmax(axis, keepdims=True)
        else:
            order = np.flip(x.argsort(axis, kind="stable"), axis).take(range(self.top_k), axis)
        return order.astype(x.dtype), np.take_along_axis(x, order, axis)
