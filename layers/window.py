"""A window that slides over the last axes of an array: its settings, its geometry, and its taps in NumPy."""

from collections.abc import Iterator
from math import prod
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from ..kernels import window
from ..kernels.layout import Array, Shape
from .node import Node


class Window(NamedTuple):
    """Along each axis, output o reads the inputs o * stride - pad + tap * dilation, for taps below `kernel`."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape

    @property
    def reach(self) -> Shape:
        """From the first tap to the last."""
        return tuple((kernel - 1) * dilation + 1 for kernel, dilation in zip(self.kernel, self.dilation, strict=True))

    def outputs(self, size: Shape) -> Shape:
        """How many windows lie wholly within the padded input."""
        axes = zip(size, self.reach, self.stride, self.pad, strict=True)
        return tuple((extent + 2 * pad - reach) // stride + 1 for extent, reach, stride, pad in axes)

    def for_kernels(self, size: Shape, outputs: Shape) -> window.Window:
        """The same over at most two axes, as kernels take it."""
        axes = [window.Axis(*values) for values in zip(size, outputs, *self, strict=True)]
        return window.Window(*axes, *[window.Axis(1, 1)] * (2 - len(axes)))

    def gather(self, x: Array, outputs: Shape, fill: float = 0) -> Array:
        """What each tap reads: (N, C, *size) becomes (N, C, taps, *outputs), with `fill` outside the input."""
        room, inside = self._room(x.shape[2:], outputs)
        padded = np.full((*x.shape[:2], *room), fill, x.dtype)
        padded[inside] = x
        taps = np.empty((*x.shape[:2], prod(self.kernel), *outputs), x.dtype)
        for tap, where in enumerate(self._taps(outputs)):
            taps[:, :, tap] = padded[where]
        return taps

    def scatter(self, taps: Array, size: Shape) -> Array:
        """The transpose of `gather`: add each tap to the input that it read."""
        room, inside = self._room(size, taps.shape[3:])
        padded = np.zeros((*taps.shape[:2], *room), taps.dtype)
        for tap, where in enumerate(self._taps(taps.shape[3:])):
            padded[where] += taps[:, :, tap]
        return padded[inside]

    def _room(self, size: Shape, outputs: Shape) -> tuple[Shape, tuple[EllipsisType | slice, ...]]:
        """The extents that hold the input and every window, and where the input lies in them."""
        inside = [slice(pad, pad + extent) for pad, extent in zip(self.pad, size, strict=True)]
        axes = zip(inside, outputs, self.stride, self.reach, strict=True)
        return tuple(max(part.stop, (count - 1) * stride + reach) for part, count, stride, reach in axes), (
            ...,
            *inside,
        )

    def _taps(self, outputs: Shape) -> Iterator[tuple[EllipsisType | slice, ...]]:
        for taps in np.ndindex(self.kernel):
            axes = zip(taps, self.dilation, self.stride, outputs, strict=True)
            yield ..., *(slice(tap * gap, tap * gap + (count - 1) * step + 1, step) for tap, gap, step, count in axes)


def per_axis(node: Node, field: str, axes: int, default: int | None = None) -> Shape:
    """A size for each spatial axis, from a field such as "pooling_param.pad" or from its `_h` and `_w` forms."""
    block, name = field.split(".")
    given = {each.name: value for each, value in getattr(node.spec, block).ListFields()}
    pair = [name.removesuffix("_size") + suffix for suffix in ("_h", "_w")]
    if present := [each for each in pair if each in given]:
        where = f"{block}.{present[0]}"
        if name in given:
            raise node.error(f"{name} and {present[0]} are both given", where, fix="keep one of the two forms")
        if axes != 2:
            raise node.error(f"{present[0]} is for 2 spatial axes, not {axes}", where, fix=f"use {name}")
        if len(present) == 1 and default != 0:
            raise node.error(f"{pair[0]} and {pair[1]} must be given together", where)
        return tuple(given.get(each, 0) for each in pair)
    values = given.get(name, default)
    if values is None:
        raise node.error(f"{field} is missing", field, fix=f"give {name}, or {pair[0]} and {pair[1]}")
    sizes = (values,) if isinstance(values, int) else tuple(values)
    if len(sizes) not in (1, axes):
        expected = f"1, or one for each of the {axes} spatial axes"
        raise node.error(f"wrong number of values for {name}", field, found=f"{len(sizes)}", expected=expected)
    return sizes * axes if len(sizes) == 1 else sizes
