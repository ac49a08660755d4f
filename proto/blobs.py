"""BlobProto to and from NumPy, without a Python object for each value."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import caffe_pb2 as pb
from .errors import DemitasseError, Place
from .limits import AXES, BLOB_VALUES

_LENGTH_DELIMITED = 2  # The wire type of a packed field.


def blob_to_array(blob: pb.BlobProto, *, diff: bool = False, at: Place = None) -> NDArray[Any]:
    """Copy out a blob's data, or its diff: float64 if it was stored so, otherwise float32.

    A blob with the old num, channels, height and width has all four axes. `at` is named if the blob is damaged.
    """
    single, double = (blob.diff, blob.double_diff) if diff else (blob.data, blob.double_data)
    values = np.array(double, np.float64) if double else np.array(single, np.float32)
    old_shape = (blob.num, blob.channels, blob.height, blob.width)
    shape = old_shape if any(old_shape) else tuple(blob.shape.dim)
    AXES.check(len(shape), "a stored blob", at=at)
    BLOB_VALUES.check(math.prod(filter(None, shape)), "a stored blob", at=at)
    if values.size != math.prod(shape) or min(shape, default=0) < 0:
        raise DemitasseError(f"a stored blob of shape {shape} holds {values.size} values", at=at)
    return values.reshape(shape)


def array_to_blob(array: ArrayLike, diff: ArrayLike | None = None) -> pb.BlobProto:
    """Store an array, and perhaps its gradient, as float32."""
    blob = pb.BlobProto(shape=pb.BlobShape(dim=np.shape(array)))
    _fill(blob, pb.BlobProto.DATA_FIELD_NUMBER, array)
    if diff is not None:
        _fill(blob, pb.BlobProto.DIFF_FIELD_NUMBER, diff)
    return blob


def _fill(blob: pb.BlobProto, number: int, array: ArrayLike) -> None:
    """A packed float field is the array's own bytes behind a short header, so the parser copies it in one piece."""
    values = np.ascontiguousarray(array, "<f4").reshape(-1)
    header = _varint(number << 3 | _LENGTH_DELIMITED) + _varint(values.nbytes)
    blob.MergeFromString(header + values.data)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
