"""The anchor boxes of SSD (Liu et al., 2016)."""

import math
from collections.abc import Sequence

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..node import Arrays, Lowered, Node, Parameter
from ..registry import register

Sizes = tuple[float, ...]


@register("PriorBox")
class PriorBox(Node):
    """Boxes around each pixel of a feature map, as (xmin, ymin, xmax, ymax) in fractions of the image.

    Each `min_size` gives a square, a square of side sqrt(min_size * max_size), and a box of its area for each
    `aspect_ratio` and, with `flip`, its inverse. Sizes are rounded down to whole pixels, as in SSD. The top is
    (1, 2, 4 * boxes): the corners, then the `variance` of each. Only the shapes of the bottoms matter.
    """

    bottoms = (Port("features", differentiable=False), Port("image", differentiable=False))
    tops = (Port("priors", differentiable=False),)
    min_size = Attribute[Sizes]("prior_box_param.min_size", required=True, at_least=1)
    max_size = Attribute[Sizes]("prior_box_param.max_size", at_least=1)
    aspect_ratio = Attribute[Sizes]("prior_box_param.aspect_ratio", above=0)
    flip = Attribute[bool]("prior_box_param.flip")
    clip = Attribute[bool]("prior_box_param.clip")
    variance = Attribute[Sizes]("prior_box_param.variance", above=0)
    img_size = Attribute[int | None]("prior_box_param.img_size", optional=True, at_least=1)
    img_h = Attribute[int | None]("prior_box_param.img_h", optional=True, at_least=1)
    img_w = Attribute[int | None]("prior_box_param.img_w", optional=True, at_least=1)
    step = Attribute[float | None]("prior_box_param.step", optional=True, above=0)
    step_h = Attribute[float | None]("prior_box_param.step_h", optional=True, above=0)
    step_w = Attribute[float | None]("prior_box_param.step_w", optional=True, above=0)
    offset = Attribute[float]("prior_box_param.offset")

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        if len(self.max_size) not in (0, len(self.min_size)) or any(map(float.__le__, self.max_size, self.min_size)):
            expected = "none, or a larger one for each min_size"
            raise self.error("max_size does not match min_size", "prior_box_param.max_size", expected=expected)
        if len(self.variance) not in (0, 1, 4):
            found = f"{len(self.variance)}"
            raise self.error("wrong number of variances", "prior_box_param.variance", found=found, expected="1 or 4")
        self._image = self._pair("img_size", self.img_size, self.img_w, self.img_h)
        self._steps = self._pair("step", self.step, self.step_w, self.step_h)
        ratios = [1.0]
        for ratio in self.aspect_ratio:
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        self._extents: list[Sizes] = []
        for index, side in enumerate(map(int, self.min_size)):
            squares = [side, *(math.sqrt(side * int(larger)) for larger in self.max_size[index : index + 1])]
            self._extents += [(each, each) for each in squares]
            self._extents += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]
        return []

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        self.check_four_axes(bottoms)
        return [(1, 2, math.prod(bottoms[0][2:]) * len(self._extents) * 4)]

    def boxes(self, bottoms: Sequence[Shape]) -> Array:
        """The top, in float64."""
        (_, _, rows, columns), (_, _, height, width) = bottoms
        image = np.array(self._image or (width, height))
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[:, :, None]
        centres, halves = (cells + self.offset) * (self._steps or image / (columns, rows)), np.divide(self._extents, 2)
        corners = np.concatenate([(centres - halves) / image, (centres + halves) / image], -1)
        variances = np.broadcast_to(self.variance or 0.1, corners.shape)
        return np.stack([corners.clip(0, 1) if self.clip else corners, variances]).reshape(1, 2, -1)

    def forward(self, inputs: Arrays) -> list[Array]:
        return [self.boxes([each.shape for each in inputs]).astype(inputs[0].dtype)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        return Lowered([p.constant(self.boxes(bottoms))])

    def _pair(self, name: str, both: float | None, across: float | None, down: float | None) -> Sizes | None:
        """A setting for width and height, if it is given."""
        if bool(across) != bool(down) or (both and across):
            stem = name.removesuffix("_size")
            raise self.error(f"give either {name}, or both {stem}_h and {stem}_w", "prior_box_param")
        return (across, down) if across and down else (both, both) if both else None
