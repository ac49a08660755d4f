"""Binary files: weights, snapshots and means."""

from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from . import caffe_pb2 as pb
from .dialects import stored_pb2
from .errors import DemitasseError
from .files import StrPath, is_binary, read_bytes, write_atomically
from .limits import MESSAGE_BYTES
from .origins import M, without_origins

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def read_binary(path: StrPath, message_type: type[M], kind: str) -> M:
    """Read one message. `kind` names the file in errors: "weights", "snapshot", "mean"."""
    content = read_bytes(path, kind, MESSAGE_BYTES)
    message = message_type()
    if not content:
        found = "an empty file"
    elif content.startswith(_HDF5_SIGNATURE):
        found = "an HDF5 file"
    elif _parses(content, message):
        return message
    elif is_binary(content):
        found = "another kind of binary file, or one that is damaged or cut short"
    else:
        found = f"text that starts {content[:40].decode(errors='replace')!r}"
    raise DemitasseError(
        f"this is not a {kind} file", at=path, found=found, expected=f"a binary {message.DESCRIPTOR.name} message"
    )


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
    except EncodeError as error:
        raise DemitasseError(f"cannot write the file: {error}", at=path) from None
    MESSAGE_BYTES.check(len(content), "the file to write", at=path)
    write_atomically(path, content)
