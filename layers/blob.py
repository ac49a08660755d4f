"""An array and its gradient, as pycaffe presents them."""

from math import prod
from numbers import Integral

from ..kernels.layout import Array, Shape
from ..proto import DemitasseError
from .mirror import Mirror, Mirrors


class Blob:
    """`data` and `diff` are writable arrays in logical (NCHW) order, which stay live while referenced."""

    def __init__(self, name: str, shape: Shape, data: Mirrors | None = None, diffs: Mirrors | None = None) -> None:
        self.name = name
        self.data_mirror, self.diff_mirror = Mirror(shape, data), Mirror(shape, diffs)

    def __repr__(self) -> str:
        return f"<Blob {self.name!r} {self.shape}>"

    @property
    def data(self) -> Array:
        return self.data_mirror.view()

    @property
    def diff(self) -> Array:
        return self.diff_mirror.view()

    @property
    def buffer(self) -> Array:
        """The data as the engine stores it, often in blocks of 16 channels. Writes to `data` reach it at a pass."""
        return self.data_mirror.buffer

    @property
    def shape(self) -> Shape:
        return self.data_mirror.shape

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def num(self) -> int:
        return self._extent(0)

    @property
    def channels(self) -> int:
        return self._extent(1)

    @property
    def height(self) -> int:
        return self._extent(2)

    @property
    def width(self) -> int:
        return self._extent(3)

    def reshape(self, *dims: int) -> None:
        """Change the shape; the net follows at its next pass. Arrays taken before no longer belong to the blob."""
        if dims == self.shape:
            return
        if not all(isinstance(dim, Integral) and dim >= 0 for dim in dims):
            raise DemitasseError(
                f'cannot reshape blob "{self.name}"',
                found=f"reshape({', '.join(map(repr, dims))})",
                expected="one whole number for each axis, as in reshape(1, 3, 224, 224) or reshape(*array.shape)",
            )
        shape = tuple(map(int, dims))
        self.data_mirror.reshape(shape)
        self.diff_mirror.reshape(shape)

    def drop(self) -> None:
        """Refuse every later access to the contents, which the engine need not produce."""
        self.data_mirror.refusal = self.diff_mirror.refusal = f'blob "{self.name}" was dropped by keep='

    def _extent(self, axis: int) -> int:
        if len(self.shape) > 4:
            raise DemitasseError(
                f'blob "{self.name}" has {len(self.shape)} axes, so no num, channels, height or width', fix="use shape"
            )
        return self.shape[axis] if axis < len(self.shape) else 1
