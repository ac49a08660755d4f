"""Pooling over regions of interest (Girshick, 2015)."""

from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..declarations import Attribute, Port
from ..indexing.gather import IndexReader
from ..node import Arrays, Gradients, Shapes
from ..registry import register


@register("ROIPooling")
class ROIPooling(IndexReader):
    """Max-pools each region of an (N, C, H, W) blob to a grid, giving (regions, C, pooled_h, pooled_w).

    A region is (image, x1, y1, x2, y2). Its corners, both inside it, are multiplied by `spatial_scale` and rounded.
    A cell that lies outside the image gives 0.
    """

    bottoms = (Port("x"), Port("regions", differentiable=False))
    pooled_h = Attribute[int]("roi_pooling_param.pooled_h", required=True, at_least=1)
    pooled_w = Attribute[int]("roi_pooling_param.pooled_w", required=True, at_least=1)
    spatial_scale = Attribute[float]("roi_pooling_param.spatial_scale", at_least=0)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, regions = bottoms
        self.check_four_axes(bottoms[:1])
        if prod(regions[1:]) != 5:
            raise self.shape_error("a region has five values", 1, regions, "(regions, 5): image, x1, y1, x2, y2")
        return [(regions[0], x[1], self.pooled_h, self.pooled_w)]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: bottoms[0][0]}

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.pad(inputs[0].ravel(), (0, 1))[self._choices(inputs)]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x = inputs[0]
        sums = np.bincount(self._choices(inputs).ravel(), top_diffs[0].ravel(), minlength=x.size + 1)
        return [sums[:-1].astype(x.dtype).reshape(x.shape), None]

    def _choices(self, inputs: Arrays) -> Array:
        """For each element of the top, its place in the flattened bottom; one past the end for an empty cell."""
        x, regions = inputs[0], inputs[1].reshape(-1, 5)
        images = self.indices(regions[:, 0], len(x), 1, "image", "in the batch")
        if not np.isfinite(regions).all():
            raise self.error("a region has a corner that is not finite", "bottom[1]")
        scaled = regions[:, 1:].astype(np.float32) * np.float32(self.spatial_scale)
        corners = np.trunc(scaled + np.copysign(0.5, scaled, dtype=np.float64))
        _, channels, height, width = x.shape
        pixels, planes = np.arange(height * width).reshape(height, width), np.arange(channels) * (height * width)
        choices = np.full((len(regions), channels, self.pooled_h, self.pooled_w), x.size)
        for choice, image, (left, top, right, bottom) in zip(choices, images, corners, strict=True):
            columns = _cells(left, right, self.pooled_w, width)
            for i, rows in enumerate(_cells(top, bottom, self.pooled_h, height)):
                for j, across in enumerate(columns):
                    if (cell := pixels[rows, across].ravel()).size:
                        best = x[image, :, rows, across].reshape(channels, -1).argmax(1)
                        choice[:, i, j] = image * x[0].size + planes + cell[best]
        return choices


def _cells(first: float, last: float, count: int, size: int) -> list[slice]:
    """The pixels of each cell along one axis. Edges are computed in float32, to round as Fast R-CNN does."""
    edges = np.arange(count + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / np.float32(count))
    starts, stops = ((first + each).clip(0, size).astype(int) for each in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    return list(map(slice, starts, stops))
