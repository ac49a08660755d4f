"""Spatial pyramid pooling (He et al., 2014)."""

from collections.abc import Iterator
from itertools import accumulate
from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape, ceil_div
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Fusion, Gradients, Node, Shapes, register
from ..vision.pooling import Pooling


@register("SPP")
class SPP(Node):
    """Pools an (N, C, H, W) blob to grids of side 1, 2, 4…, `pyramid_height` of them, and joins them flattened.

    The top is (N, C * (1 + 4 + 16…)) whatever the image's size; with one level it is (N, C, 1, 1).
    """

    fusion = Fusion.REDUCE
    pyramid_height = Attribute[int]("spp_param.pyramid_height", required=True, at_least=1)
    pool = Attribute[int]("spp_param.pool")

    def levels(self, x: Shape) -> Iterator[Pooling]:
        """The layers that pool a bottom of this shape."""
        method = pb.PoolingParameter(pool=pb.SPPParameter.PoolMethod.Name(self.pool))
        for level in range(self.pyramid_height):
            bins = 2**level
            kernel = [ceil_div(size, bins) for size in x[2:]]
            pad = [ceil_div(side * bins - size, 2) for side, size in zip(kernel, x[2:], strict=True)]
            if pad[0] >= kernel[0] or pad[1] >= kernel[1]:
                fix = "use a larger input or a lower pyramid_height"
                raise self.shape_error(
                    "the image is too small for the pyramid", 0, x, f"room for {bins} by {bins} bins", fix
                )
            spec = pb.NodeParameter(name=f"{self.stream}/{level}", bottom=["x"], top=["y"], pooling_param=method)
            settings = spec.pooling_param
            settings.kernel_h, settings.kernel_w = settings.stride_h, settings.stride_w = kernel
            settings.pad_h, settings.pad_w = pad
            pooling = Pooling(spec, self.phase, self.clock)
            pooling.setup([x])
            yield pooling

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        self.check_four_axes(bottoms[:1])
        grids = [level.reshape(bottoms)[0] for level in self.levels(x)]
        return [(x[0], sum(prod(grid[1:]) for grid in grids))] if grids[1:] else grids

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        grids = [level.forward(inputs)[0] for level in self.levels(x.shape)]
        return [np.hstack([grid.reshape(len(x), prod(grid.shape[1:])) for grid in grids])] if grids[1:] else grids

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (x,) = inputs
        dx, levels = np.zeros_like(x), list(self.levels(x.shape))
        grids = [level.reshape([x.shape])[0] for level in levels]
        cuts = list(accumulate(prod(grid[1:]) for grid in grids[:-1]))
        parts = (np.split(array, cuts, 1) for array in (tops[0], top_diffs[0]))
        for level, grid, y, dy in zip(levels, grids, *parts, strict=True):
            dx += level.backward(inputs, [y.reshape(grid)], [dy.reshape(grid)])[0]
        return [dx]
