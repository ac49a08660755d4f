"""Bilinear resizing, from the DeepLab and PSPNet forks."""

from collections.abc import Sequence

import numpy as np

from ...kernels.layout import Array, Shape
from ..declarations import Attribute, Port
from ..node import Node, Parameter
from ..registry import register


@register("Interp")
class Interp(Node):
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

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        ways = self.height or self.width, self.zoom_factor or self.shrink_factor, bottoms[1:]
        if sum(map(bool, ways)) != 1 or bool(self.height) != bool(self.width):
            expected = "either height and width, or zoom_factor and shrink_factor (one or both), or a second bottom"
            raise self.error("the new size must be given in exactly one way", "interp_param", expected=expected)
        return []

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        for index, shape in enumerate(bottoms):
            if len(shape) != 4:
                raise self.shape_error("Interp needs four axes", index, shape, "(N, C, H, W)")
        x = bottoms[0]
        kept = [size + self.pad_beg + self.pad_end for size in x[2:]]
        if min(kept) < 1:
            raise self.shape_error("pad_beg and pad_end leave nothing", 0, x, "a larger image")
        if self.height and self.width:
            return [(*x[:2], self.height, self.width)]
        scaled = ((size - 1) // (self.shrink_factor or 1) * (self.zoom_factor or 1) + 1 for size in kept)
        return [(*x[:2], *(bottoms[1][2:] if bottoms[1:] else scaled))]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        down, across = self._matrices(inputs)
        return [down @ inputs[0] @ across.T]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        down, across = self._matrices(inputs)
        return [down.T @ top_diffs[0] @ across, *[None] * len(inputs[1:])]

    def _matrices(self, inputs: Sequence[Array]) -> list[Array]:
        """For height and width, the share of each old pixel in each new one."""
        x, (y,) = inputs[0], self.reshape([each.shape for each in inputs])
        matrices = []
        for old, new in zip(x.shape[2:], y[2:], strict=True):
            places = np.linspace(-self.pad_beg, old - 1 + self.pad_end, new)
            matrices.append(np.maximum(1 - np.abs(places[:, None] - np.arange(old)), 0).astype(x.dtype))
        return matrices
