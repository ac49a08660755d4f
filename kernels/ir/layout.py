"""How a logical array lies in memory. Unused lanes of a block always hold zero."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

BLOCK = 16
"""Channels in a block: one AVX-512 vector, two AVX2 vectors, one cache line."""
LINE = 4 * BLOCK
"""Bytes in a cache line."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int = BLOCK) -> int:
    return ceil_div(a, multiple) * multiple


def aligned_zeros(count: int, dtype: DTypeLike = np.float32) -> Array:
    """A flat array that starts on a page. The system provides its pages on first use."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 4096, np.uint8)
    skip = -raw.ctypes.data % 4096
    return raw[skip : skip + size].view(dtype)


class Dims(NamedTuple):
    """The four extents by which kernels see an array of any rank."""

    n: int = 1
    c: int = 1
    h: int = 1
    w: int = 1

    @staticmethod
    def of(shape: Shape) -> Dims:
        """Missing axes become 1; beyond four, the middle ones fold into the height."""
        return Dims(*shape) if len(shape) <= 4 else Dims(shape[0], shape[1], prod(shape[2:-1]), shape[-1])

    @property
    def blocks(self) -> int:
        return ceil_div(self.c, BLOCK)

    @property
    def pixels(self) -> int:
        return self.h * self.w


@dataclass(frozen=True)
class Layout:
    """Row-major order, as NumPy has it. Subclasses are the blocked orders."""

    shape: Shape

    @property
    def stored(self) -> Shape:
        """The shape of the buffer."""
        return self.shape

    @property
    def dims(self) -> Dims:
        """The buffer as a blocked tensor. A plain parameter is one value per channel."""
        return Dims(c=prod(self.shape))

    def pack(self, array: Array, buffer: Array) -> None:
        buffer[...] = array.reshape(buffer.shape)

    def unpack(self, buffer: Array, array: Array) -> None:
        array[...] = buffer.reshape(array.shape)


@dataclass(frozen=True)
class Blocked(Layout):
    """Activations, as [N][C/16][H][W][16]."""

    @cached_property
    def dims(self) -> Dims:
        return Dims.of(self.shape)

    @property
    def stored(self) -> Shape:
        return self.dims.n, self.dims.blocks, self.dims.h, self.dims.w, BLOCK

    def pack(self, array: Array, buffer: Array) -> None:
        _block(array.reshape(self.dims), buffer)

    def unpack(self, buffer: Array, array: Array) -> None:
        _unblock(buffer, array.reshape(self.dims))


@dataclass(frozen=True)
class Filters(Layout):
    """Convolution weights (K, C, R, S), as [K/16][R][S][C][16]. Each of `groups` starts a new block."""

    groups: int = 1

    @property
    def dims(self) -> Dims:
        return Dims(c=self.groups * round_up(self.shape[0] // self.groups), h=prod(self.shape[1:]))

    @property
    def stored(self) -> Shape:
        return self.groups, self.dims.blocks // self.groups, prod(self.shape[2:]), self.shape[1], BLOCK

    def pack(self, array: Array, buffer: Array) -> None:
        _block(self._taps_first(array), buffer)

    def unpack(self, buffer: Array, array: Array) -> None:
        _unblock(buffer, self._taps_first(array))

    def _taps_first(self, array: Array) -> Array:
        return array.reshape(self.groups, self.shape[0] // self.groups, self.shape[1], -1).swapaxes(2, 3)


@dataclass(frozen=True)
class Matrix(Layout):
    """InnerProduct weights, as [K/16][C/16][pixels][16 of C][16 of K]: the order of a blocked input.

    The logical shape is (K, C * pixels), or its reverse if `transposed`.
    """

    channels: int
    transposed: bool = False

    @property
    def dims(self) -> Dims:
        outputs, inputs = self.shape[::-1] if self.transposed else self.shape
        return Dims(c=round_up(outputs), h=round_up(self.channels) * inputs // self.channels)

    @property
    def stored(self) -> Shape:
        return self.dims.blocks, ceil_div(self.channels, BLOCK), self.dims.h // round_up(self.channels), BLOCK, BLOCK

    def pack(self, array: Array, buffer: Array) -> None:
        for rows, panel in self._panels(array, buffer):
            panel[...] = 0
            _block(rows, np.moveaxis(panel, -1, 0)[: len(rows)])

    def unpack(self, buffer: Array, array: Array) -> None:
        for rows, panel in self._panels(array, buffer):
            _unblock(np.moveaxis(panel, -1, 0)[: len(rows)], rows)

    def _panels(self, array: Array, buffer: Array) -> list[tuple[Array, Array]]:
        rows = (array.T if self.transposed else array).reshape(-1, self.channels, self.stored[2])
        return [(rows[i * BLOCK : (i + 1) * BLOCK], panel) for i, panel in enumerate(buffer)]


def _lanes_after_blocks(buffer: Array) -> Array:
    """A view as [A][C/16][16][...]. `np.moveaxis` would take longer than copying a small blob."""
    return buffer.transpose(0, 1, -1, *range(2, buffer.ndim - 1))


def _block(array: Array, buffer: Array) -> None:
    """Copy [A][C][...] into [A][C/16][...][16]."""
    lanes = _lanes_after_blocks(buffer)
    whole, rest = divmod(array.shape[1], BLOCK)
    lanes[:, :whole] = array[:, : whole * BLOCK].reshape(lanes[:, :whole].shape)
    if rest:
        lanes[:, whole, :rest] = array[:, whole * BLOCK :]
        lanes[:, whole, rest:] = 0


def _unblock(buffer: Array, array: Array) -> None:
    """Copy [A][C/16][...][16] into [A][C][...]."""
    lanes = _lanes_after_blocks(buffer)
    whole, rest = divmod(array.shape[1], BLOCK)
    array[:, : whole * BLOCK].reshape(lanes[:, :whole].shape)[...] = lanes[:, :whole]  # splitting an axis never copies
    if rest:
        array[:, whole * BLOCK :] = lanes[:, whole, :rest]
