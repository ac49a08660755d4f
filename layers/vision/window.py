"""A window that slides over the last axes of an array: its settings, its geometry, and its taps in NumPy."""

from math import prod
from operator import mul
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from ...kernels.codegen import window
from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..node import Attribute, Node

MOST_PADDED = 2**24
MOST_STRIDE = 4096
"""Of a convolution, whose data gradient has a case for each phase of it."""

Region = tuple[EllipsisType | slice, ...]


class Window(NamedTuple):
    """A sliding window. Along each axis, output o reads the inputs o * stride - pad + tap * dilation."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape

    @property
    def reach(self) -> Shape:
        """The extent from the first tap to the last, along each axis."""
        return tuple((kernel - 1) * dilation + 1 for kernel, dilation in zip(self.kernel, self.dilation, strict=True))

    def outputs(self, size: Shape, pad_end: Shape = ()) -> Shape:
        """How many windows lie wholly within the padded input. By default, both ends have `pad`."""
        axes = zip(size, self.reach, self.stride, self.pad, pad_end or self.pad, strict=True)
        return tuple((pad + extent + end - reach) // stride + 1 for extent, reach, stride, pad, end in axes)

    def for_kernels(self, size: Shape, outputs: Shape) -> window.PlaneWindow:
        """This window over at most two axes, as kernels take it."""
        axes = [window.Axis(*values) for values in zip(size, outputs, *self, strict=True)]
        return window.PlaneWindow(*axes, *[window.Axis(1, 1)] * (2 - len(axes)))

    def room(self, shape: Shape, outputs: Shape, dtype: DTypeLike, fill: float = 0) -> tuple[Array, Region]:
        """An array of `fill` that holds an input of `shape` and every window, and where the input lies in it."""
        inside = [slice(pad, pad + extent) for pad, extent in zip(self.pad, shape[2:], strict=True)]
        return np.full(self._padded_shape(shape, outputs), fill, dtype), (..., *inside)

    def padded(self, x: Array, outputs: Shape, fill: float = 0) -> Array:
        """x of (N, C, *size), padded with `fill` wherever a window reaches outside."""
        if self._padded_shape(x.shape, outputs) == x.shape:
            return x
        padded, inside = self.room(x.shape, outputs, x.dtype, fill)
        padded[inside] = x
        return padded

    def taps(self, padded: Array, outputs: Shape) -> Array:
        """What each tap reads, as a view of shape (N, C, *kernel, *outputs)."""
        gaps, steps = (map(mul, padded.strides[2:], each) for each in (self.dilation, self.stride))
        return as_strided(padded, (*padded.shape[:2], *self.kernel, *outputs), (*padded.strides[:2], *gaps, *steps))

    def add(self, taps: Array, values: Array) -> None:
        """Add to a view from `taps`. Its windows overlap, so each tap has a turn of its own."""
        values = values.reshape(taps.shape)
        for tap in np.ndindex(self.kernel):
            taps[:, :, *tap] += values[:, :, *tap]

    def gather(self, x: Array, outputs: Shape, fill: float = 0) -> Array:
        """What each tap reads: (N, C, *size) becomes (N, C, taps, *outputs), with `fill` outside the input."""
        return self.taps(self.padded(x, outputs, fill), outputs).reshape(*x.shape[:2], prod(self.kernel), *outputs)

    def scatter(self, taps: Array, size: Shape) -> Array:
        """The transpose of `gather`: add each tap to the input that it read."""
        padded, inside = self.room((*taps.shape[:2], *size), taps.shape[3:], taps.dtype)
        self.add(self.taps(padded, taps.shape[3:]), taps)
        return padded[inside]

    def _padded_shape(self, shape: Shape, outputs: Shape) -> Shape:
        axes = zip(shape[2:], self.pad, outputs, self.stride, self.reach, strict=True)
        return *shape[:2], *(max(pad + size, (count - 1) * step + reach) for size, pad, count, step, reach in axes)


def check_reach(node: Node, block: str, window: Window, size: Shape, pad_end: Shape) -> None:
    """Refuse a pad or stride that makes the padded plane, which both engines lay out, far larger than the input."""
    plane = prod(map(sum, zip(size, window.pad, pad_end, window.stride, strict=True)))
    if plane > max(MOST_PADDED, 64 * prod(size)):
        raise node.error(
            "the window reaches far beyond the input",
            block,
            found=f"pad {described(window.pad, pad_end)} and stride {window.stride} make {plane:,} places of {size}",
            expected=f"at most {MOST_PADDED:,}, or 64 times the input",
            fix="use a smaller pad or stride",
        )


def check_room(node: Node, x: Shape, window: Window, pad_end: Shape, outputs: Shape, fix: str) -> None:
    if min(outputs, default=1) < 1:
        expected = f"room for {window.reach} after padding by {described(window.pad, pad_end)}"
        raise node.shape_error("the kernel is larger than the padded input", 0, x, expected, fix)


def described(pad: Shape, pad_end: Shape) -> str:
    return f"{pad}" if pad == pad_end else f"{pad} before and {pad_end} after"


def read_pad_end(node: Node, block: str, pad: Shape) -> Shape:
    """The padding after each spatial axis, which by default is that before it."""
    return per_axis(node, f"{block}.pad_end", len(pad), 0) if getattr(node.spec, block).pad_end else pad


def per_axis(node: Node, field: str, axes: int, default: int | None = None) -> Shape:
    """A size for each spatial axis, from a field such as "pooling_param.pad" or its `_h`, `_w` and `_shape` forms."""
    block, name = field.split(".")
    given = {each.name: value for each, value in getattr(node.spec, block).ListFields()}
    *pair, listed = (name.removesuffix("_size") + suffix for suffix in ("_h", "_w", "_shape"))
    present = [each for each in (name, listed, *pair) if each in given]
    form = present[0] if present else name
    where = f"{block}.{form}"
    if form in pair:
        if axes != 2:
            raise node.error(f"{form} is for 2 spatial axes, not {axes}", where, fix=f"use {name}")
        if len(present) == 1 and default != 0:
            raise node.error(f"{pair[0]} and {pair[1]} must be given together", where)
        return tuple(given.get(each, 0) for each in pair)
    if present[1:]:
        raise node.error(f"{form} and {present[1]} are both given", where, fix="keep one of the two forms")
    values = given[form].dim if form == listed else given.get(form, default)
    if values is None:
        raise node.error(f"{field} is missing", field, fix=f"give {name}, or {pair[0]} and {pair[1]}")
    sizes, least = (values,) if isinstance(values, int) else tuple(values), int(default != 0)
    each_axis = node.one_for_each(f"values for {form}", where, sizes, axes, "spatial axes")
    if min(sizes, default=least) < least:
        raise node.error(f"{where} is out of range", where, found=f"{min(sizes)}", expected=f"at least {least}")
    return each_axis


class SlidingWindowLayer(Node):
    """A layer whose window is set by `convolution_param`."""

    kernel_size = Attribute[Shape]("convolution_param.kernel_size", at_least=1)
    kernel_h = Attribute[int | None]("convolution_param.kernel_h", optional=True, at_least=1)
    kernel_w = Attribute[int | None]("convolution_param.kernel_w", optional=True, at_least=1)
    stride = Attribute[Shape]("convolution_param.stride", at_least=1)
    stride_h = Attribute[int | None]("convolution_param.stride_h", optional=True, at_least=1)
    stride_w = Attribute[int | None]("convolution_param.stride_w", optional=True, at_least=1)
    pad = Attribute[Shape]("convolution_param.pad")
    pad_h = Attribute[int]("convolution_param.pad_h")
    pad_w = Attribute[int]("convolution_param.pad_w")
    kernel_shape = Attribute[pb.BlobShape]("convolution_param.kernel_shape")
    stride_shape = Attribute[pb.BlobShape]("convolution_param.stride_shape")
    pad_shape = Attribute[pb.BlobShape]("convolution_param.pad_shape")
    pad_end = Attribute[Shape]("convolution_param.pad_end")
    dilation = Attribute[Shape]("convolution_param.dilation", at_least=1)
    axis = Attribute[int]("convolution_param.axis")
    without_effect = ("convolution_param.force_nd_im2col",)

    def read_window(self, x: Shape) -> None:
        """Set `channel_axis`, `window` and `end_pad` from the settings, for bottoms with the axes of x."""
        self.channel_axis = self.resolve_axis(self.axis, x, "convolution_param.axis")
        axes, defaults = len(x) - self.channel_axis - 1, {"kernel_size": None, "stride": 1, "pad": 0, "dilation": 1}
        self.window = Window(*(per_axis(self, f"convolution_param.{name}", axes, defaults[name]) for name in defaults))
        self.end_pad = read_pad_end(self, "convolution_param", self.window.pad)
        if (stride := max(self.window.stride, default=1)) > MOST_STRIDE:
            field, expected = "convolution_param.stride", f"at most {MOST_STRIDE}"
            raise self.error(f"{field} is out of range", field, found=f"{stride}", expected=expected)

    def top_size(self, x: Shape) -> Shape:
        """The spatial extents of a top."""
        outputs = self.window.outputs(size := x[self.channel_axis + 1 :], self.end_pad)
        check_reach(self, "convolution_param", self.window, size, self.end_pad)
        check_room(self, x, self.window, self.end_pad, outputs, "use a larger input, more pad or a smaller kernel")
        return outputs
