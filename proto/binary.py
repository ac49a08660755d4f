"""Binary files: weights, snapshots and means."""

import re

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from ..common.errors import DemitasseError
from ..common.files import StrPath, is_binary, read_bytes, write_atomically
from ..common.limits import MESSAGE_BYTES
from . import caffe_pb2 as pb
from .dialects import stored_pb2
from .origins import M, without_origins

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
    if not is_binary(content):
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
