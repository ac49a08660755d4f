"""An array and its gradient, as pycaffe presents them."""

from math import prod
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError, notice
from ..kernels.ir.layout import Array, Shape
from .mirror import Mirror, MirrorGroup


def _extent(axis: int) -> property:
    """A blob's extent along one of the four axes of old Caffe, which is 1 if it lacks that axis."""

    def get(blob: "Blob") -> int:
        if len(blob.shape) > 4:
            cause = f'blob "{blob.name}" has {len(blob.shape)} axes, so no num, channels, height or width'
            raise DemitasseError(cause, fix="use shape")
        return blob.shape[axis] if axis < len(blob.shape) else 1

    return property(get)


class Blob:
    """A named array and its gradient. `data` and `diff` are writable, in NCHW order, and live while referenced."""

    diff_notice: str | None = None
    """What to tell whoever looks at a `diff` that backward passes leave alone."""

    def __init__(
        self, name: str, shape: Shape, data: MirrorGroup | None = None, diffs: MirrorGroup | None = None
    ) -> None:
        self.name = name
        self.data_mirror, self.diff_mirror = Mirror(shape, data), Mirror(shape, diffs)

    def __repr__(self) -> str:
        return f"<Blob {self.name!r} {self.shape}>"

    @property
    def data(self) -> Array:
        return self.data_mirror.view()

    @data.setter
    def data(self, values: ArrayLike) -> None:
        self._assign("data", self.data_mirror, values)

    @property
    def diff(self) -> Array:
        if self.diff_notice:
            notice(self.diff_notice)
        return self.diff_mirror.view()

    @diff.setter
    def diff(self, values: ArrayLike) -> None:
        self._assign("diff", self.diff_mirror, values)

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

    num, channels, height, width = map(_extent, range(4))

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

    def _assign(self, part: str, mirror: Mirror, values: ArrayLike) -> None:
        """Copy in one number, or an array of the blob's shape. So `blob.data *= 2` works."""
        array = np.asarray(values)
        if array.dtype.kind not in "biuf" and array.dtype != mirror.dtype:
            cause = f'the {part} of blob "{self.name}" takes real numbers'
            raise DemitasseError(cause, found=f"{type(values).__name__} of {array.dtype}")
        if array.ndim and array.shape != self.shape:
            cause = f'the array for the {part} of blob "{self.name}" has the wrong shape'
            fix = f"write blob.{part}[...] = values to broadcast them, or reshape the blob first"
            raise DemitasseError(cause, found=f"{array.shape}", expected=f"{self.shape}", fix=fix)
        mirror.view()[...] = array
