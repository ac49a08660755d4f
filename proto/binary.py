"""Protobuf's binary files (weights, snapshots and means), and their blobs as NumPy arrays."""

import math
import re
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import ArrayLike, NDArray

from ..common.errors import DemitasseError, Place
from ..common.files import StrPath, read_bytes, write_atomically
from ..common.limits import AXES, BLOB_VALUES, MESSAGE_BYTES
from . import caffe_pb2 as pb
from .dialects import stored_pb2
from .origins import M, without_origins

Piece: TypeAlias = bytes | memoryview
"""A run of bytes in a serialised message."""

_SIGNATURES = {
    rb"\x89HDF\r\n\x1a\n": ("an HDF5 file", None),
    rb"PK\x03\x04": ("a zip archive, as PyTorch's and NumPy's files also are", "unpack or convert it"),
    rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar": ("a compressed file or an archive", "unpack it"),
    rb"\x93NUMPY": ("a NumPy array", None),
    rb"\x80[\x02-\x05]": ("a Python pickle, as PyTorch's older files are", None),
    rb".{4}\0{4}\{": ("a safetensors file", "see: demitasse import --help"),
    rb"\x89PNG|\xff\xd8\xff": ("an image", None),
    rb"version https://git-lfs": ("a Git LFS pointer", "run git lfs pull"),
    rb"\s*<(?i:!doctype|html)": ("a web page", "download the raw file instead"),
}
"""How other files start, with what they are and what to do."""
_LENGTH_DELIMITED = 2  # The wire type of a packed field.
_RAW_DATA_TYPE, _RAW_DATA = 10, 12
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


def read_binary(path: StrPath, message_type: type[M], kind: str) -> M:
    """Read one message. `kind` names the file in errors: "weights", "snapshot", "mean"."""
    content = read_bytes(path, kind, MESSAGE_BYTES)
    message = message_type()
    if _parses(content, message):
        return message
    found, fix = _describe(content)
    expected = f"a binary {message.DESCRIPTOR.name} message"
    raise DemitasseError(f"this is not a {kind} file", at=path, found=found, expected=expected, fix=fix)


def _describe(content: bytes) -> tuple[str, str | None]:
    """What a file is that was not the expected message, and perhaps a remedy."""
    if not content:
        return "an empty file", None
    for start, description in _SIGNATURES.items():
        if re.match(start, content, re.DOTALL):
            return description
    if re.match(rb"[\t-\r -\xff]*\Z", content[:4096]):
        return f"text that starts {content[:40].decode(errors='replace')!r}", None
    if _parses(content, net := stored_pb2.NetParameter()) and (net.layer or net.layers):
        return "weights, as in a .caffemodel", None
    if _parses(content, state := pb.SolverState()) and ".caffemodel" in str(state.learned_net):
        return "a solver's state, as in a .solverstate", "its weights are in the .caffemodel of the same iteration"
    if _parses(content, blob := pb.BlobProto()) and (blob.data or blob.double_data):
        return "one blob, such as a mean", None
    try:
        Empty.FromString(content)
    except DecodeError:
        return "another kind of binary file, or one that is damaged or cut short", None
    return "another kind of protobuf message, such as an ONNX or TensorFlow model", "for ONNX: demitasse import"


def _parses(content: bytes, message: Message) -> bool:
    try:
        message.ParseFromString(content)
    except DecodeError:
        return False
    # Messages carry no signature, but another kind of message soon uses a known number with the wrong wire type.
    known = message.DESCRIPTOR.fields_by_number
    unknown = UnknownFieldSet(message)
    return bool(message.ListFields()) and not any(unknown[i].field_number in known for i in range(len(unknown)))


def read_weights(path: StrPath) -> dict[str, list[pb.BlobProto]]:
    """Read a .caffemodel of any age or fork: the blobs of each layer that has any, by layer name."""
    net = read_binary(path, stored_pb2.NetParameter, "weights")
    layers: list[stored_pb2.V0Layer | stored_pb2.V1Layer | stored_pb2.Layer] = [
        *(old.layer if old.HasField("layer") else old for old in net.layers),
        *net.layer,
    ]
    if not layers:
        raise DemitasseError("this weights file holds no layers", at=path, expected="a .caffemodel")
    return {layer.name.decode(errors="replace"): list(layer.blobs) for layer in layers if layer.blobs}


def write_binary(path: StrPath, message: Message) -> None:
    """Write a message atomically. Equal messages give equal bytes."""
    try:
        content = without_origins(message).SerializeToString(deterministic=True)
    except EncodeError:  # Required fields were checked as the net was read.
        raise DemitasseError("the file to write is too large", at=path, fix=MESSAGE_BYTES.fix) from None
    MESSAGE_BYTES.check(len(content), "the file to write", at=path)
    write_atomically(path, content)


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
    """Build the error for a finite value that would become infinity."""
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
    return pb.BlobProto.FromString(b"".join(_blob_pieces(array, diff)))


def blob_field(number: int, array: ArrayLike, diff: ArrayLike | None = None) -> list[Piece]:
    """Serialise a field that holds `array_to_blob(array, diff)`, in pieces that are views of the arrays."""
    return message_field(number, _blob_pieces(array, diff))


def message_field(number: int, pieces: list[Piece]) -> list[Piece]:
    """Serialise a field that holds the message, or the packed numbers, in these pieces."""
    return [_varint(number << 3 | _LENGTH_DELIMITED) + _varint(sum(map(len, pieces))), *pieces]


def _blob_pieces(array: ArrayLike, diff: ArrayLike | None) -> list[Piece]:
    """On the wire, a packed float field is the array's own bytes behind a short header."""
    pieces: list[Piece] = []
    for number, given in ((pb.BlobProto.DATA_FIELD_NUMBER, array), (pb.BlobProto.DIFF_FIELD_NUMBER, diff)):
        if given is not None and np.size(given):
            values = np.ascontiguousarray(as_float32(given, "the array to store"), "<f4").reshape(-1)
            pieces += message_field(number, [values.view(np.uint8).data])
    return [*pieces, pb.BlobProto(shape=pb.BlobShape(dim=np.shape(array))).SerializeToString()]


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def array_to_datum(image: NDArray[Any], label: int | None) -> pb.Datum:
    """Make a database record of a (C, H, W) array: bytes if it is uint8, and otherwise floats."""
    channels, height, width = image.shape
    datum = pb.Datum(channels=channels, height=height, width=width, label=label)
    if image.dtype == np.uint8:
        datum.data = image.tobytes()
    else:
        datum.float_data.extend(image.astype(float).ravel().tolist())
    return datum
