"""The `origin` of a message, its file and lines: kept through translations, and left out of what we write."""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf.message import Message

from . import caffe_pb2 as pb

M = TypeVar("M", bound=Message)


def without_origins(message: M) -> M:
    """Return the message with no `origin` in it, copying only if needed: weights are large and have none."""
    if any(_located(message)):
        message = copy.deepcopy(message)
        for part in _located(message):
            part.ClearField("origin")
    return message


def move_lines(origin: pb.Origin, old: str, new: str) -> None:
    """Follow a field, or a block with all its fields, to the name that a translation gives it."""
    for path in [path for path in origin.field_lines if path == old or path.startswith(old + ".")]:
        origin.field_lines[new + path.removeprefix(old)] = origin.field_lines.pop(path)


def nets_in(solver: Any) -> list[Any]:
    """The nets that are written out inside a solver, in our schema or Intel Caffe's."""
    single = [getattr(solver, name) for name in ("net_param", "train_net_param") if solver.HasField(name)]
    return [*single, *solver.test_net_param]


def _located(message: Message) -> Iterator[Message]:
    if "origin" in message.DESCRIPTOR.fields_by_name and message.HasField("origin"):
        yield message
    if isinstance(message, pb.SolverParameter):
        for net in nets_in(message):
            yield from _located(net)
    elif isinstance(message, pb.NetParameter):
        for node in (*message.layer, *message.layers):
            yield from _located(node)
