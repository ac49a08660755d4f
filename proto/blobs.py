"""BlobProto to and from NumPy, without a Python object for each value."""

import math
from typing import Any

import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import ArrayLike, NDArray

from ..common.errors import DemitasseError, Place
from ..common.limits import AXES, BLOB_VALUES
from . import caffe_pb2 as pb

_LENGTH_DELIMITED = 2  # The wire type of a packed field.
_RAW_DATA_TYPE, _RAW_DATA = 10, 12
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


def blob_to_array(
    blob: pb.BlobProto, *, diff: bool = False, at: Place = None, what: str = "a stored blob"
) -> NDArray[Any]:
    """Copy out a blob's data, or its diff: float64 if it was stored so, otherwise float32, whose range it must fit.

    A blob with the old num, channels, height and width has all four axes. Errors name the file `at`, and `what` it is.
    """
    single, double = (blob.diff, blob.double_diff) if diff else (blob.data, blob.double_data)
    values = np.array(double, np.float64) if double else np.array(single, np.float32)
    if not values.size and not diff:
        values = _raw_data(blob, what, at)
    as_float32(values, what, at=at)
    old_shape = (blob.num, blob.channels, blob.height, blob.width)
    shape = old_shape if any(old_shape) else tuple(blob.shape.dim)
    AXES.check(len(shape), what, at=at)
    BLOB_VALUES.check(math.prod(filter(None, shape)), what, at=at)
    if values.size != math.prod(shape) or min(shape, default=0) < 0:
        raise DemitasseError(f"{what} of shape {shape} holds {values.size} values", at=at)
    return values.reshape(shape)


def as_float32(array: ArrayLike, what: str, *, at: Place = None) -> NDArray[np.float32]:
    """The array as float32, unless that would turn a finite number into infinity."""
    given = np.asarray(array)
    with np.errstate(over="ignore", invalid="ignore"):
        values = given.astype(np.float32, copy=False)
    if values is not given and given.dtype.kind == "f" and (lost := np.isinf(values) & np.isfinite(given)).any():
        raise beyond_float32(what, str(given[lost].flat[0]), at=at)
    return values


def beyond_float32(what: str, value: str, *, at: Place, line: int | None = None) -> DemitasseError:
    """The refusal of a finite value that would become infinity."""
    expected = f"at most {np.finfo(np.float32).max:.3g} in magnitude"
    return DemitasseError(
        f"{what} has a value beyond the range of float32", at=at, line=line, found=value, expected=expected
    )


def _raw_data(blob: pb.BlobProto, what: str, at: Place) -> NDArray[Any]:
    """The values as NVIDIA Caffe stores them, in fields that BVLC Caffe lacks; or none."""
    unknown = UnknownFieldSet(blob)
    fields = {unknown[index].field_number: unknown[index].data for index in range(len(unknown))}
    content, kind = fields.get(_RAW_DATA), fields.get(_RAW_DATA_TYPE)
    if not isinstance(content, bytes) or not isinstance(kind, int):
        return np.zeros(0, np.float32)
    if kind not in _RAW_TYPES:
        raise DemitasseError(f"{what} has a raw_data_type that is not supported", at=at, expected="floating point")
    dtype = np.dtype(_RAW_TYPES[kind])
    return np.frombuffer(content, dtype, len(content) // dtype.itemsize).astype(np.promote_types(dtype, np.float32))


def array_to_blob(array: ArrayLike, diff: ArrayLike | None = None) -> pb.BlobProto:
    """Store an array, and perhaps its gradient, as float32."""
    blob = pb.BlobProto(shape=pb.BlobShape(dim=np.shape(array)))
    _fill(blob, pb.BlobProto.DATA_FIELD_NUMBER, array)
    if diff is not None:
        _fill(blob, pb.BlobProto.DIFF_FIELD_NUMBER, diff)
    return blob


def _fill(blob: pb.BlobProto, number: int, array: ArrayLike) -> None:
    """A packed float field is the array's own bytes behind a short header, so the parser copies it in one piece."""
    values = np.ascontiguousarray(as_float32(array, "the array to store"), "<f4").reshape(-1)
    header = _varint(number << 3 | _LENGTH_DELIMITED) + _varint(values.nbytes)
    blob.MergeFromString(header + values.data)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
