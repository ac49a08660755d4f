"""Local response normalisation (Krizhevsky et al., 2012)."""

from math import prod

import numpy as np

from ...kernels.codegen import window
from ...kernels.ir.expr import Expr, rsqrt
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.channels import ChannelWindow
from ...kernels.ops.pooling import Pool
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Shapes, register

_MOST_TAPS = 1024
"""In the window of a kernel, whose code and scratch memory grow with it. Wider windows run on NumPy."""


@register("LRN")
class LRN(Node):
    """y = x * (k + alpha * mean of x² over a neighbourhood) ** -beta, for an (N, C, H, W) blob.

    The neighbourhood is `local_size` channels, or a square of that side within one channel, where k is always 1.
    Neighbours beyond the edge count as zeros.
    """

    fusion = Fusion.REDUCE
    local_size = Attribute[int]("lrn_param.local_size", at_least=1)
    alpha = Attribute[float]("lrn_param.alpha")
    beta = Attribute[float]("lrn_param.beta")
    k = Attribute[float]("lrn_param.k")
    norm_region = Attribute[int]("lrn_param.norm_region")

    def setup(self, bottoms: Shapes) -> None:
        size = self.local_size
        if size % 2 == 0:
            raise self.error("local_size must be odd", "lrn_param.local_size", found=f"{size}")
        self.across_channels = self.norm_region == pb.LRNParameter.ACROSS_CHANNELS
        if not self.across_channels and self.k != 1:
            self.warn("k has no effect within a channel", "lrn_param.k")
        # y = x * (offset + gain * sum of x²) ** -beta
        self.offset, self.gain = (self.k, self.alpha / size) if self.across_channels else (1.0, self.alpha / size**2)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_four_axes(bottoms[:1])
        return [bottoms[0]]

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        return [x * self._base(x) ** -self.beta]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (x,), (y,), (dy,) = inputs, tops, top_diffs
        base = self._base(x)
        return [dy * base**-self.beta - 2 * self.beta * self.gain * x * self._local_sum(dy * y / base)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        sides = self._sides(bottoms[0])
        if prod(sides.values()) > _MOST_TAPS:
            return None

        def local_sum(terms: Expr) -> Expr:
            if self.across_channels:
                return p.run(ChannelWindow.over(terms, sides[1], p.machine))
            axes = (
                window.Axis(terms.dims[axis], terms.dims[axis], side, pad=side // 2) for axis, side in sides.items()
            )
            return p.run(Pool.over(terms, window.PlaneWindow(*axes), p.machine, maximum=False))

        x = p.read_often(inputs[0])
        base = local_sum(x * x) * self.gain + self.offset
        root = rsqrt(base)
        factor = root * root * rsqrt(root) if self.beta == 0.75 else base**-self.beta
        p.store(x * factor)

        def backward(dys: Exprs) -> list[Expr]:
            dy = p.read_often(dys[0])
            return [dy * factor - x * (2 * self.beta * self.gain) * local_sum(dy * x * factor * (root * root))]

        return Lowered([x * factor], backward)

    def _base(self, x: Array) -> Array:
        return self.offset + self.gain * self._local_sum(x * x)

    def _sides(self, x: Shape) -> dict[int, int]:
        """The window's side along each axis, without the taps that could only ever read zeros."""
        axes = (1,) if self.across_channels else (2, 3)
        return {axis: min(self.local_size, 2 * max(x[axis], 2) - 1) for axis in axes}

    def _local_sum(self, x: Array) -> Array:
        for axis, side in self._sides(x.shape).items():
            x = np.moveaxis(_running_sum(np.moveaxis(x, axis, 0), side), 0, axis)
        return x


def _running_sum(x: Array, side: int) -> Array:
    """Sums of so many neighbours along the first axis, from runs that double in length: one pass for each bit."""
    runs, total, start = np.pad(x, [(side // 2, side // 2), *[(0, 0)] * (x.ndim - 1)]), np.zeros_like(x), 0
    for length in (1 << bit for bit in range(side.bit_length())):
        if side & length:
            total += runs[start : start + len(x)]
            start += length
        runs = runs[:-length] + runs[length:]
    return total
