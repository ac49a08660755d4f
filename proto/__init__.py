"""The schema, and the files that hold its messages. Dialects are translated here and go no further."""

from ..common.errors import DemitasseError, did_you_mean, locate, notice, printable, suggestion
from ..common.files import (
    atomic_path,
    path_text,
    read_bytes,
    read_text,
    resolve_path,
    search_path,
    write_atomically,
)
from . import caffe_pb2
from .binary import array_to_blob, blob_to_array, read_binary, read_weights, write_binary
from .dialects.old_caffe import upgrade_net, upgrade_solver
from .text import is_text, parse_net, parse_solver, read_net, read_solver, set_field, to_text

__all__ = [
    "DemitasseError",
    "array_to_blob",
    "atomic_path",
    "blob_to_array",
    "caffe_pb2",
    "did_you_mean",
    "is_text",
    "locate",
    "notice",
    "parse_net",
    "parse_solver",
    "path_text",
    "printable",
    "read_binary",
    "read_bytes",
    "read_net",
    "read_solver",
    "read_text",
    "read_weights",
    "resolve_path",
    "search_path",
    "set_field",
    "suggestion",
    "to_text",
    "upgrade_net",
    "upgrade_solver",
    "write_atomically",
    "write_binary",
]
