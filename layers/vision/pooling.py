"""Pooling over height and width."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...kernels.builder import Builder
from ...kernels.expr import Expr, broadcast, floor, where
from ...kernels.layout import Array, Shape, ceil_div
from ...kernels.pooling import LOWEST, Pool, Unpool
from ...kernels.random import draws
from ...kernels.tensor import BYTE, FLOAT
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Fusion, Port
from ..node import Lowered, Node, Parameter
from ..registry import register
from ..window import Window, per_axis

MAX, AVE, STOCHASTIC = pb.PoolingParameter.MAX, pb.PoolingParameter.AVE, pb.PoolingParameter.STOCHASTIC


@register("Pooling")
class Pooling(Node):
    """One value for each window of an (N, C, H, W) blob. Sizes round up, so the last window may overhang.

    MAX takes the first of equal values, and a second top receives its index, h * W + w. AVE counts padding as
    zeros, but not the overhang. STOCHASTIC, for inputs of 0 or more, draws a value with odds in proportion to its
    size in training, and gives the mean of that draw in testing; Caffe has it only on GPUs.
    """

    tops = (Port("y"), Port("mask", optional=True, differentiable=False))
    fusion = Fusion.REDUCE
    pool = Attribute[int]("pooling_param.pool")
    kernel_size = Attribute[int | None]("pooling_param.kernel_size", optional=True, at_least=1)
    kernel_h = Attribute[int | None]("pooling_param.kernel_h", optional=True, at_least=1)
    kernel_w = Attribute[int | None]("pooling_param.kernel_w", optional=True, at_least=1)
    stride = Attribute[int]("pooling_param.stride", at_least=1)
    stride_h = Attribute[int | None]("pooling_param.stride_h", optional=True, at_least=1)
    stride_w = Attribute[int | None]("pooling_param.stride_w", optional=True, at_least=1)
    pad = Attribute[int]("pooling_param.pad")
    pad_h = Attribute[int]("pooling_param.pad_h")
    pad_w = Attribute[int]("pooling_param.pad_w")
    global_pooling = Attribute[bool]("pooling_param.global_pooling")
    round_mode = Attribute[int]("pooling_param.round_mode")

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        stride = per_axis(self, "pooling_param.stride", 2, default=1)
        pad = per_axis(self, "pooling_param.pad", 2, default=0)
        if self.global_pooling and (self.kernel_size or self.kernel_h or self.kernel_w or any(pad) or max(stride) > 1):
            raise self.error("global pooling takes no kernel size, stride or pad", "pooling_param.global_pooling")
        kernel = (1, 1) if self.global_pooling else per_axis(self, "pooling_param.kernel_size", 2)
        if pad[0] >= kernel[0] or pad[1] >= kernel[1]:
            found = f"pad {pad}, kernel {kernel}"
            raise self.error("pad must be smaller than the kernel", "pooling_param.pad", found=found)
        if any(pad) and self.pool == STOCHASTIC:
            raise self.error("stochastic pooling takes no pad", "pooling_param.pad")
        if len(self.spec.top) > 1 and self.pool != MAX:
            raise self.error("only MAX pooling has a mask to give as a second top", "top[1]")
        self._window = Window(kernel, stride, pad, (1, 1))
        return []

    def window(self, x: Shape) -> Window:
        """The window for a bottom of this shape."""
        return self._window._replace(kernel=x[2:]) if self.global_pooling else self._window

    def outputs(self, x: Shape) -> Shape:
        """The height and width of the top."""
        window, counts = self.window(x), []
        for size, kernel, stride, pad in zip(x[2:], *window[:3], strict=True):
            slack = size + 2 * pad - kernel
            steps = slack // stride if self.round_mode == pb.PoolingParameter.FLOOR else ceil_div(slack, stride)
            # Caffe drops a last window that starts beyond the image, but only if either axis is padded.
            counts.append(steps if any(window.pad) and steps * stride >= size + pad else steps + 1)
        return tuple(counts)

    def areas(self, x: Shape) -> Array:
        """What AVE divides each window's sum by."""
        axes = zip(x[2:], self.outputs(x), *self.window(x)[:3], strict=True)
        return np.outer(*(np.clip(size + 2 * pad - np.arange(n) * step, 1, k) for size, n, k, step, pad in axes))

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,) = bottoms
        if len(x) != 4:
            raise self.shape_error("pooling needs four axes", 0, x, "(N, C, H, W)")
        if min(self.outputs(x)) < 1:
            raise self.shape_error(
                "the kernel is larger than the padded input",
                0,
                x,
                expected=f"room for {self._window.kernel} after padding by {self._window.pad}",
                fix="use a larger input, a smaller kernel or global_pooling: true",
            )
        return [(*x[:2], *self.outputs(x))] * len(self.spec.top)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        (x,) = inputs
        taps = self._taps(x)
        if self.pool == AVE:
            return [taps.sum(axis=2) / self.areas(x.shape).astype(x.dtype)]
        if self.pool == STOCHASTIC and not self.training:
            return [(taps * _shares(taps, taps)).sum(axis=2)]
        choice = self._choice(taps)
        y = np.take_along_axis(taps, choice, axis=2)[:, :, 0]
        if len(self.spec.top) == 1:
            return [y]
        indices = np.arange(prod(x.shape[2:]), dtype=x.dtype).reshape(1, 1, *x.shape[2:])
        index_taps = self.window(x.shape).gather(indices, y.shape[2:], fill=-1)
        return [y, np.take_along_axis(index_taps, choice, axis=2)[:, :, 0]]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        (x,), dy = inputs, top_diffs[0][:, :, None]
        taps = self._taps(x)
        if self.pool == AVE:
            gradients = np.broadcast_to(dy / self.areas(x.shape).astype(x.dtype), taps.shape)
        elif self.pool == STOCHASTIC and not self.training:
            gradients = dy * _shares(2 * taps - tops[0][:, :, None], taps)
        else:
            gradients = np.zeros_like(taps)
            np.put_along_axis(gradients, self._choice(taps), dy, axis=2)
        return [self.window(x.shape).scatter(gradients, x.shape[2:])]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered | None:
        if self.pool == STOCHASTIC:
            return None
        (x,), (shape,) = inputs, bottoms
        _, across = window = self.window(shape).for_kernels(shape[2:], self.outputs(shape))
        y = p.run(Pool.over(p.finish(x), window, p.machine, maximum=self.pool == MAX))
        if self.pool == AVE:
            share = p.constant(1 / self.areas(shape)[None, None])
            if self.global_pooling:
                return Lowered([y * share], lambda dys: [broadcast(dys[0] * share, x.dims)])
            return Lowered([y * share], lambda dys: [p.run(Unpool.over(dys[0] * share, window, p.machine))])
        tops, choice = [y], p.second_result(y, BYTE if window.taps <= 256 else FLOAT)
        if self.top_ports[1:]:
            rows, columns = (np.arange(axis.outputs) * axis.stride - axis.pad for axis in window)
            corner = p.constant(np.add.outer(rows * across.inputs, columns)[None, None])
            index = corner + choice + floor((choice + 0.5) / across.kernel) * (across.inputs - across.kernel)
            tops.append(where(y > LOWEST, index, -1))
        return Lowered(tops, lambda dys: [p.run(Unpool.over(dys[0], window, p.machine, choice))])

    def _taps(self, x: Array) -> Array:
        return self.window(x.shape).gather(x, self.outputs(x.shape), fill=LOWEST if self.pool == MAX else 0)

    def _choice(self, taps: Array) -> Array:
        """The tap that each window passes on."""
        if self.pool == STOCHASTIC:
            running = taps.cumsum(axis=2)
            total = running[:, :, -1:]
            taps = running >= total * ((draws(self.key(total.size), total.shape) + 0.5) / 2**32)
        choice: Array = taps.argmax(axis=2, keepdims=True)
        return choice


def _shares(values: Array, taps: Array) -> Array:
    """`values` over the sum of each window, or zero where that is not positive."""
    total = taps.sum(axis=2, keepdims=True)
    shares: Array = values / np.where(total > 0, total, np.inf)
    return shares
