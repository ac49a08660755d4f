"""Bilinear resizing, from the DeepLab and PSPNet forks."""

import numpy as np

from ...kernels.ir.layout import Shape
from ...kernels.ops.resampling import SparseMatrix
from ..declarations import Attribute, Port
from ..node import Parameter, Shapes, register
from .resize import Resampling, interpolation


@register("Interp")
class Interp(Resampling):
    """Resizes an (N, C, H, W) blob bilinearly, with the corner pixels of bottom and top aligned.

    The new size is `height` and `width`, or that of a second bottom, or (size - 1) // shrink_factor * zoom_factor + 1.
    Negative `pad_beg` and `pad_end` first cut that many pixels from the start and the end of both axes.
    """

    bottoms = (Port("x"), Port("like", optional=True, differentiable=False))
    height = Attribute[int | None]("interp_param.height", optional=True, at_least=1)
    width = Attribute[int | None]("interp_param.width", optional=True, at_least=1)
    zoom_factor = Attribute[int | None]("interp_param.zoom_factor", optional=True, at_least=1)
    shrink_factor = Attribute[int | None]("interp_param.shrink_factor", optional=True, at_least=1)
    pad_beg = Attribute[int]("interp_param.pad_beg", at_most=0)
    pad_end = Attribute[int]("interp_param.pad_end", at_most=0)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        ways = self.height or self.width, self.zoom_factor or self.shrink_factor, bottoms[1:]
        if sum(map(bool, ways)) != 1 or bool(self.height) != bool(self.width):
            expected = "either height and width, or zoom_factor and shrink_factor (one or both), or a second bottom"
            raise self.error("the new size must be given in exactly one way", "interp_param", expected=expected)
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_four_axes(bottoms)
        x = bottoms[0]
        kept = [size + self.pad_beg + self.pad_end for size in x[2:]]
        if min(kept) < 1:
            raise self.shape_error("pad_beg and pad_end leave nothing", 0, x, "a larger image")
        if self.height and self.width:
            return [(*x[:2], self.height, self.width)]
        scaled = ((size - 1) // (self.shrink_factor or 1) * (self.zoom_factor or 1) + 1 for size in kept)
        return [(*x[:2], *(bottoms[1][2:] if bottoms[1:] else scaled))]

    def matrix(self, x: Shape, axis: int, new: int) -> SparseMatrix:
        return interpolation(np.linspace(-self.pad_beg, x[axis] - 1 + self.pad_end, new), x[axis])

    def axes(self, bottoms: Shapes) -> list[int]:
        return [2, 3]
