"""Enlarging an image without interpolation, from the YOLO and SegNet forks."""

from math import prod

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.indexed import MOST_PLACES, gather, scatter
from ...kernels.ops.pooling import Pool, Unpool
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..indexing.gather import IndexReader, check_indices
from ..node import Arrays, Exprs, Gradients, Lowered, Parameter, Shapes, register
from ..vision.window import Window, per_axis


@register("Upsample")
class Upsample(IndexReader):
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
        self._window = Window(self.factors, self.factors, (0, 0), (1, 1))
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

    def forward(self, inputs: Arrays) -> list[Array]:
        x = inputs[0]
        if len(inputs) == 1:
            return [x.repeat(self.factors[0], 2).repeat(self.factors[1], 3)]
        y = np.zeros(self.reshape([x.shape])[0], x.dtype)
        np.put_along_axis(_planes(y), self._places(inputs[1], y.shape), _planes(x), 2)
        return [y]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, dy = inputs[0], top_diffs[0]
        if len(inputs) == 1:
            return [self._window.gather(dy, x.shape[2:]).sum(2)]
        return [np.take_along_axis(_planes(dy), self._places(inputs[1], dy.shape), 2).reshape(x.shape), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        """Lower the repetition of pixels as the transpose of summing windows."""
        if inputs[1:]:
            return self._lower_unpooling(p, inputs[0], inputs[1], Dims.of(self.reshape(bottoms)[0]))
        if self.factors[0] > 64:  # Each band of rows would fill whole windows again.
            return None
        window = self._window.for_kernels(self.reshape(bottoms)[0][2:], bottoms[0][2:])
        y = p.run(Unpool.over(inputs[0], window, p.machine))
        return Lowered([y], lambda dys: [p.run(Pool.over(dys[0], window, p.machine, maximum=False))])

    def _lower_unpooling(self, p: Builder, x: Expr, mask: Expr, top: Dims) -> Lowered | None:
        if top.pixels > MOST_PLACES:
            return None
        check_indices(p, mask, top.pixels, lambda values: self._places(values, top))
        return Lowered([scatter(p, x, mask, top, adding=False)], lambda dys: [gather(p, dys[0], mask, top.c), None])

    def _places(self, mask: Array, y: Shape) -> Array:
        fix = "give the top the size of the pooling layer's bottom"
        return self.indices(_planes(mask), prod(y[2:]), 1, "index", "pixels", fix)


def _planes(x: Array) -> Array:
    return x.reshape(*x.shape[:2], prod(x.shape[2:]))
