"""Enlarging an image without interpolation, from the YOLO and SegNet forks."""

from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.indexed import MOST_PLACES, gather, scatter
from ...kernels.ops.resampling import SparseMatrix
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..indexing.gather import IndexReader, check_indices
from ..node import Arrays, Exprs, Gradients, Lowered, Parameter, Shapes, register
from ..vision.window import per_axis
from .resize import Resampling, interpolation


@register("Upsample")
class Upsample(IndexReader, Resampling):
    """Enlarges an (N, C, H, W) blob `scale` times. With one bottom, each pixel is repeated.

    With the mask of a MAX pooling as second bottom, each value returns to the place it was taken from, and the rest
    is zero. The size may then be `upsample_h` and `upsample_w`, or one less with `pad_out_h` and `pad_out_w`.
    """

    bottoms = (Port("x"), Port("mask", optional=True, differentiable=False))
    scale = Attribute[int]("upsample_param.scale", at_least=1)
    scale_h = Attribute[int | None]("upsample_param.scale_h", optional=True, at_least=1)
    scale_w = Attribute[int | None]("upsample_param.scale_w", optional=True, at_least=1)
    pad_out_h = Attribute[bool]("upsample_param.pad_out_h")
    pad_out_w = Attribute[bool]("upsample_param.pad_out_w")
    upsample_h = Attribute[int | None]("upsample_param.upsample_h", optional=True, at_least=1)
    upsample_w = Attribute[int | None]("upsample_param.upsample_w", optional=True, at_least=1)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if bool(self.upsample_h) != bool(self.upsample_w):
            raise self.error("upsample_h and upsample_w must be given together", "upsample_param")
        if not bottoms[1:] and (self.upsample_h or self.pad_out_h or self.pad_out_w):
            fix = "add the pooling layer's mask as a second bottom, or give only the scale"
            raise self.error("only unpooling can give a size that is no multiple", "upsample_param", fix=fix)
        self.factors = per_axis(self, "upsample_param.scale", 2, default=self.scale)
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x = bottoms[0]
        self.check_four_axes(bottoms[:1])
        if bottoms[-1] != x:
            raise self.shape_error("the mask does not fit", 1, bottoms[1], f'{x}, like "{self.spec.bottom[0]}"')
        height = self.upsample_h or x[2] * self.factors[0] - self.pad_out_h
        return [(*x[:2], height, self.upsample_w or x[3] * self.factors[1] - self.pad_out_w)]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: prod(self.reshape(bottoms)[0][2:])} if bottoms[1:] else {}

    def axes(self, bottoms: Shapes) -> list[int]:
        return [2, 3]

    def matrix(self, x: Shape, axis: int, new: int) -> SparseMatrix:
        return interpolation(np.arange(new) // self.factors[axis - 2], x[axis])

    def forward(self, inputs: Arrays) -> list[Array]:
        if len(inputs) == 1:
            return super().forward(inputs)
        (x, mask), y = inputs, np.zeros(self.reshape([inputs[0].shape])[0], inputs[0].dtype)
        np.put_along_axis(_planes(y), self._places(mask, y.shape), _planes(x), 2)
        return [y]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        if len(inputs) == 1:
            return super().backward(inputs, tops, top_diffs)
        (x, mask), dy = inputs, top_diffs[0]
        return [np.take_along_axis(_planes(dy), self._places(mask, dy.shape), 2).reshape(x.shape), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        if len(inputs) == 1:
            return super().lower(p, inputs, bottoms)
        (x, mask), top = inputs, Dims.of(self.reshape(bottoms)[0])
        if top.pixels > MOST_PLACES:
            return None
        check_indices(p, mask, top.pixels, lambda values: self._places(values, top))
        return Lowered([scatter(p, x, mask, top, adding=False)], lambda dys: [gather(p, dys[0], mask, top.c), None])

    def _places(self, mask: Array, y: Shape) -> Array:
        fix = "give the top the size of the pooling layer's bottom"
        return self.indices(_planes(mask), prod(y[2:]), 1, "index", "pixels", fix)


def _planes(x: Array) -> Array:
    return x.reshape(*x.shape[:2], prod(x.shape[2:]))
