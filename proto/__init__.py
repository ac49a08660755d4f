"""The schema, and the files that hold its messages. Dialects are translated here and go no further."""

from ..common.errors import DemitasseError
from . import caffe_pb2
from .binary import array_to_blob, blob_to_array, read_binary, read_weights, write_binary
from .dialects.old_caffe import upgrade_net, upgrade_solver
from .text import is_text, parse_net, parse_solver, read_net, read_solver, set_field, to_text

__all__ = [
    "DemitasseError",
    "array_to_blob",
    "blob_to_array",
    "caffe_pb2",
    "is_text",
    "parse_net",
    "parse_solver",
    "read_binary",
    "read_net",
    "read_solver",
    "read_weights",
    "set_field",
    "to_text",
    "upgrade_net",
    "upgrade_solver",
    "write_binary",
]
