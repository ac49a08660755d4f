"""ROIAlign (He et al., 2017) and PSROIPooling (Dai et al., 2016): weighted sums over the cells of regions."""

from math import prod
from typing import Any

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..node import Arrays, Attribute, Gradients, Parameter, Shapes, register
from .roi_pooling import RegionReader, nearest


class RegionAverage(RegionReader):
    """A layer whose every cell is a sum of pixels, each with a weight for its row times a weight for its column."""

    grid: tuple[int, int]
    sets = 1
    """The sets of channels: one for all cells, or one for each."""

    def weights(self, first: Array, last: Array, cells: int, size: int) -> Array:
        """Along one axis, from the regions' corners as (regions, 1): the weights as (regions, cells, size)."""
        raise NotImplementedError

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [(bottoms[1][0], bottoms[0][1] // self.sets, *self.grid)]

    def forward(self, inputs: Arrays) -> list[Array]:
        x, depth = inputs[0], inputs[0].shape[1] // self.sets
        cells = self._matrix(inputs) @ x.reshape(len(x), depth, -1).swapaxes(1, 2).reshape(-1, depth)
        return [cells.reshape(-1, *self.grid, depth).transpose(0, 3, 1, 2)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, depth = inputs[0], inputs[0].shape[1] // self.sets
        pixels = self._matrix(inputs).T @ top_diffs[0].transpose(0, 2, 3, 1).reshape(-1, depth)
        return [pixels.reshape(len(x), -1, depth).swapaxes(1, 2).reshape(x.shape), None]

    def _matrix(self, inputs: Arrays) -> Any:
        """A sparse matrix with a row for each (region, cell), and a column for each (image, set, pixel)."""
        from scipy.sparse import csr_array  # SciPy is slow to import.

        count, _, height, width = inputs[0].shape
        images, corners = self.read_regions(inputs[1], inputs[0].shape)
        left, top, right, bottom = corners.clip(-1e9, 1e9).T[..., None]
        rows, down = _band(self.weights(top, bottom, self.grid[0], height))
        columns, across = _band(self.weights(left, right, self.grid[1], width))
        planes = images[:, None, None] * self.sets + np.arange(prod(self.grid)).reshape(self.grid) % self.sets
        values = (down[:, :, None, :, None] * across[:, None, :, None, :]).astype(inputs[0].dtype)
        places = (planes[..., None, None] * height + rows[:, :, None, :, None]) * width + columns[:, None, :, None, :]
        starts = np.arange(planes.size + 1) * prod(values.shape[3:])
        matrix = csr_array((values.ravel(), places.ravel(), starts), (planes.size, count * self.sets * height * width))
        matrix.eliminate_zeros()
        return matrix


def _band(weights: Array) -> tuple[Array, Array]:
    """The places and values of the weights that are not zero, filled up with zeros to one length."""
    places = np.argsort(weights == 0, kind="stable")[..., : np.count_nonzero(weights, -1).max(initial=1)]
    return places, np.take_along_axis(weights, places, -1)


@register("ROIAlign")
class ROIAlign(RegionAverage):
    """Samples each region of an (N, C, H, W) blob on a grid, without rounding: (regions, C, pooled_h, pooled_w).

    A region is (image, x1, y1, x2, y2), multiplied by `spatial_scale`, and at least one pixel wide and high. A cell is
    the mean of `sampling_ratio`² points, each interpolated bilinearly. This is Detectron's form, and torchvision's
    without `aligned`. The sizes may also be in `roi_pooling_param`, with a notice, since those forks differ.
    """

    pooled_h = Attribute[int]("roi_align_param.pooled_h")
    pooled_w = Attribute[int]("roi_align_param.pooled_w")
    spatial_scale = Attribute[float]("roi_align_param.spatial_scale", at_least=0)
    sampling_ratio = Attribute[int]("roi_align_param.sampling_ratio", at_most=64)
    pooling_h = Attribute[int]("roi_pooling_param.pooled_h")
    pooling_w = Attribute[int]("roi_pooling_param.pooled_w")
    pooling_scale = Attribute[float]("roi_pooling_param.spatial_scale", at_least=0)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.grid = self.pooled_h, self.pooled_w
        if self.spec.HasField("roi_pooling_param"):
            if any(self.grid):
                raise self.error("the grid is given twice", "roi_pooling_param", fix="keep only roi_align_param")
            self.grid, vars(self)["spatial_scale"] = (self.pooling_h, self.pooling_w), self.pooling_scale
            self.warn("this is Detectron's ROIAlign; forks that use roi_pooling_param each sample in their own way")
        if not all(self.grid):
            raise self.error("pooled_h and pooled_w must be 1 or more", "roi_align_param")
        return []

    def weights(self, first: Array, last: Array, cells: int, size: int) -> Array:
        start = first.astype(float) * self.spatial_scale
        cell = np.maximum(last.astype(float) * self.spatial_scale - start, 1) / cells
        # The cap only affects cells that are several times as large as the image.
        counts = np.full_like(cell, self.sampling_ratio) if self.sampling_ratio > 0 else np.ceil(cell).clip(1, 4 * size)
        weights = np.zeros((len(first), cells, size))
        for point in range(int(counts.max(initial=0))):
            places = start + (np.arange(cells) + (point + 0.5) / counts) * cell
            shares = ((point < counts) & (places >= -1) & (places <= size)) / counts
            distances = np.abs(places.clip(0, size - 1)[..., None] - np.arange(size))
            weights += np.maximum(1 - distances, 0) * shares[..., None]
        return weights


@register("PSROIPooling")
class PSROIPooling(RegionAverage):
    """Averages each cell of each region over channels of its own: (regions, output_dim, group_size, group_size).

    The bottom is (N, output_dim * group_size², H, W). A region is (image, x1, y1, x2, y2). Its corners, both inside it,
    are rounded and then multiplied by `spatial_scale`. A cell that lies outside the image gives 0.
    """

    spatial_scale = Attribute[float]("psroi_pooling_param.spatial_scale", required=True, at_least=0)
    output_dim = Attribute[int]("psroi_pooling_param.output_dim", required=True, at_least=1)
    group_size = Attribute[int]("psroi_pooling_param.group_size", required=True, at_least=1)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.grid, self.sets = (self.group_size, self.group_size), self.group_size**2
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        tops = super().reshape(bottoms)
        if bottoms[0][1] != self.output_dim * self.sets:
            expected = f"{self.output_dim * self.sets} channels, which is output_dim * group_size²"
            raise self.shape_error("the channels do not suit the grid", 0, bottoms[0], expected)
        return tops

    def weights(self, first: Array, last: Array, cells: int, size: int) -> Array:
        start, stop = (
            nearest(x).astype(np.float32) * np.float32(self.spatial_scale) for x in (first, nearest(last) + 1)
        )
        edges = np.arange(cells + 1, dtype=np.float32) * (np.maximum(stop - start, 0.1) / cells) + start
        inside = (np.floor(edges[:, :-1, None]) <= np.arange(size)) & (np.arange(size) < edges[:, 1:, None])
        return np.asarray(inside / np.maximum(inside.sum(-1, keepdims=True), 1))
