"""The memory that kernels read and write."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .layout import BLOCK, Array, Blocked, Dims, Layout, Shape

FLOAT, DOUBLE, BYTE, WORD = (np.dtype(t) for t in (np.float32, np.float64, np.uint8, np.uint32))
HALF, INT, BOOL = (np.dtype(t) for t in (np.float16, np.int32, np.bool_))


def bfloat() -> np.dtype[Any]:
    """Loaded on first use: its module takes a second to import."""
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


@dataclass(eq=False)
class Tensor:
    """An array of known extents: blocked, or `plain` NCHW.

    It owns its `memory`, which the caller or the memory plan provides, or lies `offset` elements inside a `parent`.
    """

    dims: Dims
    dtype: np.dtype[Any] = FLOAT
    plain: bool = False
    memory: Array | None = field(default=None, repr=False)
    parent: Tensor | None = field(default=None, repr=False)
    offset: int = 0
    sliced: bool = False
    """Some channels of the parent, so that images lie as far apart as the parent's do."""
    constant: bool = False
    """Its memory never changes."""

    @staticmethod
    def table(indices: ArrayLike) -> Tensor:
        """Whole numbers that a kernel looks up with `Task.entry`."""
        return Tensor(Dims(), WORD, plain=True, memory=np.ascontiguousarray(indices, np.int64).ravel(), constant=True)

    @property
    def image_size(self) -> int:
        return (self.dims.c if self.plain else self.dims.blocks * BLOCK) * self.dims.pixels

    @property
    def image_stride(self) -> int:
        return self.parent.image_stride if self.parent and self.sliced else self.image_size

    @property
    def nbytes(self) -> int:
        return self.dims.n * self.image_size * self.dtype.itemsize

    @property
    def root(self) -> Tensor:
        return self.parent.root if self.parent else self

    @property
    def address(self) -> int:
        return int(self._flat.ctypes.data)

    def channels(self, start: int, count: int) -> Tensor:
        """A view of `count` channels; `start` begins a block."""
        view = Tensor(self.dims._replace(c=count), self.dtype)
        view.move_into(self, start)
        return view

    def move_into(self, parent: Tensor, start: int) -> None:
        """Become the channels of `parent` from `start` on."""
        self.parent, self.offset, self.sliced = parent, start * self.dims.pixels, True

    def layout(self, shape: Shape) -> Layout:
        """How `buffer` holds an array of the logical `shape`."""
        return Layout(shape) if self.plain else Blocked(shape)

    def read(self) -> Array:
        """A copy of the contents, as NCHW."""
        array = np.empty(self.dims, self.dtype)
        self.layout(self.dims).unpack(self.buffer, array)
        return array

    @property
    def buffer(self) -> Array:
        """The memory as [N][C/16][H][W][16], or as NCHW if plain."""
        flat, shape = self._flat, self.layout(self.dims).stored
        strides = [self.image_stride * flat.itemsize, *flat[: self.image_size].reshape(shape[1:]).strides]
        return np.ndarray(shape, self.dtype, flat.view(BYTE), strides=strides)

    @property
    def _flat(self) -> Array:
        if self.parent:
            return self.parent._flat[self.offset :]
        assert self.memory is not None, "the tensor has not been placed"
        return self.memory.reshape(-1).view(self.dtype)
