"""Pooling over regions of interest (Girshick, 2015)."""

from itertools import starmap
from math import prod
from typing import ClassVar

import numpy as np

from ...kernels.ir.expr import load
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.indexed import MOST_PLACES, pool_regions, scatter
from ...kernels.plan.builder import Builder, HostCall
from ..declarations import Attribute, Port
from ..indexing.gather import IndexReader
from ..node import Arrays, Exprs, Gradients, Lowered, Shapes, register


class RegionReader(IndexReader):
    """The base of layers that take a grid of values from each region (image, x1, y1, x2, y2) of a feature map."""

    bottoms = (Port("x"), Port("regions", differentiable=False))
    spatial_scale: ClassVar[Attribute[float]]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: bottoms[0][0]}

    def check_shapes(self, bottoms: Shapes) -> None:
        self.check_four_axes(bottoms[:1])
        if prod(bottoms[1][1:]) != 5:
            raise self.shape_error("a region has five values", 1, bottoms[1], "(regions, 5): image, x1, y1, x2, y2")

    def read_regions(self, regions: Array, x: Shape) -> tuple[Array, Array]:
        """Each region's image, and its corners in float32."""
        regions = regions.reshape(-1, 5)
        images = self.indices(regions[:, 0], x[0], 1, "image", "in the batch")
        if not np.isfinite(regions).all():
            raise self.error("a region has a corner that is not finite", "bottom[1]")
        return images, regions[:, 1:].astype(np.float32)


@register("ROIPooling")
class ROIPooling(RegionReader):
    """Max-pools each region of an (N, C, H, W) blob to a grid, giving (regions, C, pooled_h, pooled_w).

    A region is (image, x1, y1, x2, y2). Its corners, both inside it, are multiplied by `spatial_scale` and rounded.
    A cell that lies outside the image gives 0.
    """

    pooled_h = Attribute[int]("roi_pooling_param.pooled_h", required=True, at_least=1)
    pooled_w = Attribute[int]("roi_pooling_param.pooled_w", required=True, at_least=1)
    spatial_scale = Attribute[float]("roi_pooling_param.spatial_scale", at_least=0)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [(bottoms[1][0], bottoms[0][1], self.pooled_h, self.pooled_w)]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.pad(inputs[0].ravel(), (0, 1))[self._choices(inputs)]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x = inputs[0]
        sums = np.bincount(self._choices(inputs).ravel(), top_diffs[0].ravel(), minlength=x.size + 1)
        return [sums[:-1].astype(x.dtype).reshape(x.shape), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        x, regions, count = inputs[0], p.store(inputs[1]), bottoms[1][0]
        if max(x.dims.n, x.dims.pixels) > MOST_PLACES:
            return None
        cells = p.tensor(Dims(count, w=1 + 2 * (self.pooled_h + self.pooled_w)))
        images = p.tensor(Dims(count))

        def find_cells() -> None:
            parts = self._cells(regions.read(), x.dims)
            cells.buffer[:, 0, 0] = np.hstack([part.reshape(count, -1) for part in parts])
            images.buffer[:, 0, 0, 0] = parts[0]

        p.add(HostCall("region cells", find_cells, reads=[regions], writes=[cells, images]))
        y, places = pool_regions(p, x, cells, self.pooled_h, self.pooled_w)
        return Lowered([y], lambda dys: [scatter(p, dys[0], places, x.dims, adding=True, images=load(images)), None])

    def _cells(self, regions: Array, x: Shape) -> tuple[Array, Array, Array]:
        """For each region: its image, the start and stop of each row of cells, and those of each column."""
        images, corners = self.read_regions(regions, x)
        with np.errstate(all="ignore"):
            left, top, right, bottom = nearest(corners * np.float32(self.spatial_scale)).T[..., None]
            return images, _spans(top, bottom, self.pooled_h, x[2]), _spans(left, right, self.pooled_w, x[3])

    def _choices(self, inputs: Arrays) -> Array:
        """For each element of the top, its place in the flattened bottom; one past the end for an empty cell."""
        x = inputs[0]
        _, channels, height, width = x.shape
        pixels, planes = np.arange(height * width).reshape(height, width), np.arange(channels) * (height * width)
        choices = np.full((len(inputs[1]), channels, self.pooled_h, self.pooled_w), x.size)
        for choice, image, rows, columns in zip(choices, *self._cells(inputs[1], x.shape), strict=True):
            for i, down in enumerate(starmap(slice, rows.tolist())):
                for j, across in enumerate(starmap(slice, columns.tolist())):
                    if (cell := pixels[down, across].ravel()).size:
                        best = x[image, :, down, across].reshape(channels, -1).argmax(1)
                        choice[:, i, j] = image * x[0].size + planes + cell[best]
        return choices


def nearest(x: Array) -> Array:
    """Whole numbers, with halves rounded away from zero as in C."""
    return np.asarray(np.trunc(x + np.copysign(0.5, x, dtype=np.float64)))


def _spans(first: Array, last: Array, count: int, size: int) -> Array:
    """The start and stop of each region's cells along one axis, always from 0 to `size`.

    Edges are computed in float32, to round as Fast R-CNN does. Where that overflows, they may be NaN.
    """
    lengths = np.maximum(last - first + 1, 1).astype(np.float32)
    edges = np.arange(count + 1, dtype=np.float32) * (lengths / np.float32(count))
    spans = np.stack([first + np.floor(edges[:, :-1]), first + np.ceil(edges[:, 1:])], 2)
    return np.asarray(np.nan_to_num(spans).clip(0, size), int)
