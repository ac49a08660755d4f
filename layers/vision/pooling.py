"""Pooling over one, two or three spatial axes."""

from collections.abc import Callable, Iterator
from functools import reduce
from math import prod

import numpy as np

from ...kernels.codegen import window as sliding
from ...kernels.codegen.random import draws
from ...kernels.ir.expr import Expr, broadcast, floor, load, where
from ...kernels.ir.layout import Array, Dims, Shape, ceil_div
from ...kernels.ir.tensor import BYTE, FLOAT
from ...kernels.ops.moves import reshape
from ...kernels.ops.pooling import LOWEST, Pool, Unpool
from ...kernels.ops.selection import Pick, select
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Port, Shapes, register
from .window import Window, check_reach, check_room, described, per_axis, read_pad_end

MAX, AVE, STOCHASTIC = pb.PoolingParameter.MAX, pb.PoolingParameter.AVE, pb.PoolingParameter.STOCHASTIC
CEIL, FLOOR, CEIL_UNPADDED = pb.PoolingParameter.CEIL, pb.PoolingParameter.FLOOR, pb.PoolingParameter.CEIL_UNPADDED
CEIL_INSIDE = pb.PoolingParameter.CEIL_INSIDE

_MOST_IDLE_TAPS = 1 << 28
"""In a plane, of windows that are nearly all padding. Both engines read the padding too."""
_SCRATCH = 1 << 17
"""Taps that NumPy takes at once, so that they stay in the cache."""


@register("NdPooling")
@register("Pooling")
class Pooling(Node):
    """One value for each window of an (N, C, H, W) blob, or of one with one or three spatial axes.

    Sizes round up, so the last window may overhang; `round_mode: FLOOR` or `ceil_mode: false` rounds down, and GxM's
    CEIL_UNPADDED does so along padded axes. CEIL_INSIDE is the ceil mode of ONNX and PyTorch, in which no window
    starts past the input. `kernel_shape`, `stride_shape` and `pad_shape` give a size for each axis. `pad_end` is the
    padding after each axis, if that differs from `pad`, and `dilation` the distance between taps.

    MAX takes the first of equal values, or the first NaN, and a second top receives its index, h * W + w. AVE counts
    padding as zeros unless `avg_include_pad` is false, and never the overhang. STOCHASTIC, for inputs of 0 or more,
    draws a value with odds in proportion to its size in training, and gives the mean of that draw in testing; Caffe
    has it only on GPUs.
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
    kernel_shape = Attribute[pb.BlobShape]("pooling_param.kernel_shape")
    stride_shape = Attribute[pb.BlobShape]("pooling_param.stride_shape")
    pad_shape = Attribute[pb.BlobShape]("pooling_param.pad_shape")
    pad_end = Attribute[Shape]("pooling_param.pad_end")
    dilation = Attribute[Shape]("pooling_param.dilation", at_least=1)
    global_pooling = Attribute[bool]("pooling_param.global_pooling")
    round_mode = Attribute[int]("pooling_param.round_mode")
    ceil_mode = Attribute[bool | None]("pooling_param.ceil_mode", optional=True)
    avg_include_pad = Attribute[bool]("pooling_param.avg_include_pad")

    def setup(self, bottoms: Shapes) -> None:
        if (axes := len(bottoms[0]) - 2) not in (1, 2, 3):
            raise self.shape_error("pooling needs one to three spatial axes", 0, bottoms[0], "(N, C, H, W) or the like")
        stride = per_axis(self, "pooling_param.stride", axes, default=1)
        pad = per_axis(self, "pooling_param.pad", axes, default=0)
        dilation = per_axis(self, "pooling_param.dilation", axes, default=1)
        self.end_pad = read_pad_end(self, "pooling_param", pad)
        padded, spaced = any(pad + self.end_pad), max(stride + dilation) > 1
        if self.global_pooling and (self.kernel_size or self.kernel_h or self.kernel_w or padded or spaced):
            cause = "global pooling takes no kernel size, stride or pad, and no dilation"
            raise self.error(cause, "pooling_param.global_pooling")
        if self.global_pooling and self.kernel_shape.dim:  # video-caffe demands one
            self.warn("kernel_shape has no effect on global pooling", "pooling_param.kernel_shape")
        kernel = (1,) * axes if self.global_pooling else per_axis(self, "pooling_param.kernel_size", axes)
        self._window = Window(kernel, stride, pad, dilation)
        if np.greater_equal([pad, self.end_pad], self._window.reach).any():
            found = f"pad {described(pad, self.end_pad)}, kernel {self._window.reach}"
            raise self.error("pad must be smaller than the kernel", "pooling_param.pad", found=found)
        if padded and self.pool == STOCHASTIC:
            raise self.error("stochastic pooling takes no pad", "pooling_param.pad")
        if len(self.spec.top) > 1 and self.pool != MAX:
            raise self.error("only MAX pooling has a mask to give as a second top", "top[1]")
        self.rounding = self.round_mode if self.ceil_mode is None else CEIL if self.ceil_mode else FLOOR
        if self.spec.pooling_param.HasField("round_mode") and self.rounding != self.round_mode:
            raise self.error("ceil_mode and round_mode disagree", "pooling_param.ceil_mode", fix="keep only round_mode")

    def window(self, x: Shape) -> Window:
        """The window for a bottom of this shape."""
        return self._window._replace(kernel=x[2:]) if self.global_pooling else self._window

    def outputs(self, x: Shape) -> Shape:
        """The spatial extents of the top."""
        window, counts = self.window(x), []
        # Caffe drops a last window that starts beyond the image only if some axis is padded.
        drops = any(window.pad + self.end_pad) or self.rounding in (CEIL_UNPADDED, CEIL_INSIDE)
        for size, reach, stride, pad, end in zip(x[2:], window.reach, *window[1:3], self.end_pad, strict=True):
            slack, down = pad + size + end - reach, self.rounding == FLOOR or (self.rounding == CEIL_UNPADDED and pad)
            steps = slack // stride if down else ceil_div(slack, stride)
            counts.append(steps if drops and steps * stride >= size + pad else steps + 1)
        return tuple(counts)

    def areas(self, x: Shape) -> Array:
        """What AVE divides each window's sum by."""
        lengths = []
        axes = zip(x[2:], self.outputs(x), *self.window(x), self.end_pad, strict=True)
        for size, count, kernel, stride, pad, gap, end in axes:
            starts, counted = np.arange(count) * stride - pad, (-pad, size + end) if self.avg_include_pad else (0, size)
            before, through = (np.ceil((edge - starts) / gap).clip(0, kernel) for edge in counted)  # taps before each
            lengths.append((through - before).clip(1))
        areas: Array = reduce(np.multiply.outer, lengths)
        return areas

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), axes = bottoms, 2 + len(self._window.kernel)
        if len(x) != axes:
            raise self.shape_error("the number of axes has changed", 0, x, f"{axes} axes")
        check_reach(self, "pooling_param", self._window, x[2:], self.end_pad)
        fix = "use a larger input, a smaller kernel or global_pooling: true"
        check_room(self, x, self._window, self.end_pad, self.outputs(x), fix)
        taps = prod(self._window.kernel)
        if taps > 64 * prod(x[2:]) and taps * prod(self.outputs(x)) > _MOST_IDLE_TAPS:
            raise self.error(
                "the window reaches far beyond the input",
                "pooling_param",
                found=f"{prod(self.outputs(x)):,} windows of {self._window.kernel} over {x[2:]}",
                expected=f"at most {_MOST_IDLE_TAPS:,} taps in all, or a window of at most 64 times the input",
                fix="use a smaller kernel and pad, or global_pooling: true",
            )
        return [(*x[:2], *self.outputs(x))] * len(self.spec.top)

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        y, *masks = tops = [np.empty(shape, x.dtype) for shape in self.reshape([x.shape])]
        for part, taps, choice in self._pieces(x, choosing=bool(masks)):
            if self.pool == STOCHASTIC:
                _planes(y)[part] = (taps * (_shares(taps, taps) if choice is None else choice)).sum(axis=2)
            else:
                _planes(y)[part] = taps.max(axis=2) if self.pool == MAX else taps.sum(axis=2)
            for mask in masks:
                indices = np.arange(prod(x.shape[2:])).reshape(1, 1, *x.shape[2:])
                chosen = (self.window(x.shape).gather(indices, y.shape[2:]) * choice).sum(axis=2)
                _planes(mask)[part] = np.where(_planes(y)[part] <= LOWEST, -1, chosen)
        if self.pool == AVE:
            y /= self.areas(x.shape).astype(x.dtype)
        return tops

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (x,), dx = inputs, np.empty(inputs[0].shape, inputs[0].dtype)
        y, dy = (_planes(array)[:, :, None] for array in (tops[0], top_diffs[0]))
        for part, taps, choice in self._pieces(x, choosing=True):
            if self.pool == AVE:
                gradients = np.broadcast_to(dy[part] / self.areas(x.shape).astype(x.dtype), taps.shape)
            elif choice is None:
                gradients = dy[part] * _shares(2 * taps - y[part], taps)
            else:
                gradients = np.where(choice, dy[part], 0)
            _planes(dx)[part] = self.window(x.shape).scatter(gradients, x.shape[2:])
        return [dx]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        (x,), (shape,) = inputs, bottoms
        window, top, volume = self.window(shape), self.reshape(bottoms)[0], shape[4:] and not self.global_pooling
        if self.pool == STOCHASTIC or (volume and self.top_ports[1:]):
            return None
        if volume:
            y, spread = self._on_frames(p, x, shape)
        else:
            whole = sliding.PlaneWindow.whole(x.dims) if self.global_pooling else window.for_kernels(shape[2:], top[2:])
            y, spread, choice = self._pooled(p, x, whole)
        if self.pool == AVE:
            share = p.constant(1 / self.areas(shape)[None, None])
            return Lowered([y * share], lambda dys: [spread(dys[0] * share)])
        masks = [where(y <= LOWEST, -1, _index(p, choice, whole)) for _ in self.top_ports[1:] if choice is not None]
        masks = [load(p.store(mask, FLOAT)) for mask in masks]  # bfloat16 counts only to 256.
        return Lowered([y, *masks], lambda dys: [spread(dys[0])])

    def _pooled(
        self, p: Builder, x: Expr, window: sliding.PlaneWindow
    ) -> tuple[Expr, Callable[[Expr], Expr], Expr | None]:
        """The sum or maximum of each window, how its gradient reaches x, and the tap of a maximum."""
        y = p.run(Pool.over(p.read_once(x), window, p.machine, maximum=self.pool == MAX))
        if self.pool == AVE and self.global_pooling:
            return y, lambda dy: broadcast(dy, x.dims), None
        choice = p.second_result(y, BYTE if window.taps <= 256 else FLOAT) if self.pool == MAX else None
        return y, lambda dy: p.run(Unpool.over(dy, window, p.machine, choice)), choice

    def _on_frames(self, p: Builder, x: Expr, shape: Shape) -> tuple[Expr, Callable[[Expr], Expr]]:
        """Pool each frame of a volume, and then along the depth, which keeps the first of equal values."""
        (n, c, *size), outputs = shape, self.outputs(shape)
        deep, down, across = map(sliding.Axis, size, outputs, *self._window)
        before, after = ([*map(Pick.run, (n, size[0], *plane))] for plane in (size[1:], outputs[1:]))
        frames = select(p, x, before, Dims(n * size[0], c, *size[1:]))
        flat, within, _ = self._pooled(p, frames, sliding.PlaneWindow(down, across))
        area = flat.dims.pixels
        stacked = select(p, flat, after, Dims(n, c, size[0], area))
        y, along, _ = self._pooled(p, stacked, sliding.PlaneWindow(deep, sliding.Axis(area, area)))

        def spread(dy: Expr) -> Expr:
            return select(p, within(select(p, along(reshape(p, dy, y.dims)), after, flat.dims)), before, x.dims)

        return reshape(p, y, Dims.of((n, c, *outputs))), spread

    def _pieces(self, x: Array, *, choosing: bool) -> Iterator[tuple[slice, Array, Array | None]]:
        """A few planes at a time, their taps, and whether each tap is the one that its window passes on."""
        planes, window, outputs = _planes(x), self.window(x.shape), self.outputs(x.shape)
        step, drawing = max(1, _SCRATCH // prod(window.kernel + outputs)), self.pool == STOCHASTIC and self.training
        if drawing:
            odds = (draws(self.key(len(planes) * prod(outputs)), (len(planes), 1, 1, *outputs)) + 0.5) / 2**32
        for part in (slice(first, first + step) for first in range(0, len(planes), step)):
            taps, choice = window.gather(planes[part], outputs, fill=LOWEST if self.pool == MAX else 0), None
            if drawing:
                running = taps.cumsum(axis=2)
                choice = _first(running >= running[:, :, -1:] * odds[part])
            elif choosing and self.pool == MAX:
                choice = _first((taps == taps.max(axis=2, keepdims=True)) | np.isnan(taps))
            yield part, taps, choice


def _planes(array: Array) -> Array:
    """Each channel as an image of its own."""
    return array.reshape(-1, 1, *array.shape[2:])


def _first(candidates: Array) -> Array:
    """True for only the first true tap of each window. NumPy's argmax is several times slower across an axis."""
    taps = candidates.shape[2]
    ranks = np.arange(taps, 0, -1, dtype=np.min_scalar_type(taps)).reshape(-1, *[1] * (candidates.ndim - 3))
    first: Array = ranks == (candidates * ranks).max(axis=2, keepdims=True)
    return first


def _index(p: Builder, tap: Expr, window: sliding.PlaneWindow) -> Expr:
    """The place of each window's tap in the bottom's plane."""
    rows, columns = (np.arange(axis.outputs) * axis.stride - axis.pad for axis in window)
    width, kernel, gap = window.across.inputs, window.across.kernel, window.across.dilation
    corner = p.constant(np.add.outer(rows * width, columns)[None, None])
    return corner + tap * gap + floor((tap + 0.5) / kernel) * (width * window.down.dilation - kernel * gap)


def _shares(values: Array, taps: Array) -> Array:
    """`values` over the sum of each window, or zero where that is not positive."""
    total = taps.sum(axis=2, keepdims=True)
    shares: Array = values / np.where(total > 0, total, np.inf)
    return shares
