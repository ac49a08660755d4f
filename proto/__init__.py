"""The schema, and the files that hold its messages. Dialects are translated here and go no further."""

# mypy: implicit-reexport
# ruff: noqa: F401

from . import caffe_pb2
from .binary import array_to_blob, blob_to_array, read_binary, read_weights, write_binary
from .dialects.old_caffe import upgrade_net, upgrade_solver
from .text import is_text, parse_net, parse_solver, read_net, read_solver, set_field, to_text
