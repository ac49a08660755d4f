"""Resizing one image of bytes, on the thread that prepares its batch and without the GIL."""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from ..codegen import jit
from ..codegen.dsl import F32, I8, I32, I64, POINTER, Code, Index, Int, Pointer, Vec, vector
from ..codegen.target import Target, for_host
from ..ir.layout import Array

_LANES = 4
"""Channels that go through one vector."""


class Taps:
    """For each new pixel along an axis, the old pixels that it sums, and their weights. Both are (pixels, taps)."""

    def __init__(self, places: Array, weights: Array) -> None:
        self.places, self.weights = places.astype(np.int64, order="C"), weights.astype(np.float32, order="C")
        self.addresses = self.places.ctypes.data, self.weights.ctypes.data


def resize_bytes(image: Array, rows: Taps, columns: Taps, *, rows_first: bool) -> Array:
    """Resize a CHW image of any strides, and round it to bytes.

    The sums run along one axis and then along the other, in float32 and without fusing, so they equal NumPy's.
    """
    result = np.empty((len(image), len(rows.places), len(columns.places)), np.uint8)
    tables = *rows.addresses, *columns.addresses
    for first in range(0, len(image), _LANES):
        source, target = image[first : first + _LANES], result[first:]
        run = _function(len(source), rows.places.shape[1], rows_first)
        run(source.ctypes.data, target.ctypes.data, *tables, *source.strides, *target.shape[1:])
    return result


@functools.cache
def _function(channels: int, taps: int, rows_first: bool) -> Callable[..., None]:
    generate = functools.partial(_module, channels, taps, rows_first)
    compiled = jit.function(f"image resizing {channels} {taps} {rows_first}", generate, for_host(""))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 5)(compiled.address)


def _module(channels: int, taps: int, rows_first: bool, name: str, target: Target) -> tuple[ir.Module, int]:
    """The inner sums are made again for each new pixel. With two taps, that costs less than storing them."""
    k = Code(ir.Module(), name, [POINTER] * 6 + [I64] * 5, target)
    kinds = I8, I8, I64, F32, I64, F32
    source, result, *tables = (Pointer(k, given, kind) for given, kind in zip(k.function.args, kinds, strict=False))
    between, down, across, height, width = (Int(k, given) for given in k.function.args[len(kinds) :])

    def taps_of(places: Pointer, weights: Pointer, pixel: Index, stride: Int) -> list[tuple[Int, Vec]]:
        entries = [pixel * taps + tap for tap in range(taps)]
        return [((places + each).integer() * stride, (weights + each).scalar().spread(_LANES)) for each in entries]

    def pixel_at(offset: Int) -> Vec:
        lanes = Int(k, vector(I32, _LANES)(None))
        for channel in range(channels):
            lanes = lanes.with_lane(channel, (source + between * channel + offset).integer().resized(lanes.element))
        return lanes.to_float()

    def weighted(terms: list[tuple[Vec, Vec]]) -> Vec:
        products = [k.builder.fmul(value.ir, weight.ir) for value, weight in terms]  # Vec's operators may fuse.
        return Vec(k, functools.reduce(k.builder.fadd, products))

    for row in k.range(height):
        above = taps_of(tables[0], tables[1], row, down)
        for column in k.range(width):
            beside = taps_of(tables[2], tables[3], column, across)
            inner, outer = (above, beside) if rows_first else (beside, above)
            total = weighted([(weighted([(pixel_at(a + b), u) for b, u in inner]), w) for a, w in outer]) + 0.5
            total = (total > 0).pick(total, 0)
            levels = (total < 255).pick(total, 255).to_int()
            for channel in range(channels):
                (result + (height * channel + row) * width + column).store(levels.lane(channel).resized(I8))
    k.builder.ret_void()
    return k.module, 0
