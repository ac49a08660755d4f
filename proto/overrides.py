"""Changing one field of a message from the command line."""

import os
import re

from google.protobuf import text_encoding
from google.protobuf.message import Message

from ..common.errors import DemitasseError, Located, suggestion
from . import caffe_pb2 as pb
from .parser import parse
from .unknown import Descriptor
from .upgrade import upgrade_solver


def set_field(message: Message, assignment: str) -> None:
    """Apply "name=value", replacing what the field held.

    Strings need no quotes (`lr_policy=step`), lists take commas (`stepvalue=100,200`), blocks take braces
    (`train_state={level: 1}`), and a dotted name reaches into a block (`train_state.level=1`).
    """
    path, equals, value = (part.strip() for part in assignment.partition("="))
    try:
        if not equals:
            raise DemitasseError("no value is given", expected="FIELD=VALUE, such as base_lr=0.01")
        _assign(message, path, value)
    except DemitasseError as error:
        cause = re.sub(r" at column \d+", "", error.cause)  # Columns count in our text, not in what was typed.
        raise DemitasseError(f"cannot set {assignment}: {cause}", expected=error.expected, fix=error.fix) from None
    if isinstance(message, Located) and path in message.origin.field_lines:
        del message.origin.field_lines[path]  # That line is no longer to blame.
    if isinstance(message, pb.SolverParameter):
        if path == "solver_type":
            message.ClearField("type")
        upgrade_solver(message)


def _assign(message: Message, path: str, value: str) -> None:
    name, dot, rest = path.partition(".")
    fields = {field.name: field for field in message.DESCRIPTOR.fields if field.name != "origin"}
    if name not in fields:
        raise DemitasseError(f'there is no field "{name}"', fix=suggestion(name, fields))
    spec = fields[name]
    if not dot:
        change = parse(f"{name}: {_as_text(spec, value)}", type(message)(), "")
        if hasattr(change, "origin"):
            change.ClearField("origin")
        if any(field.name != name for field, _ in change.ListFields()):
            raise DemitasseError("that is more than one field", fix="set each on its own")
        message.ClearField(name)
        message.MergeFrom(change)
    elif spec.message_type is None or spec.is_repeated:
        raise DemitasseError(f'"{name}" is not a single block', fix=f"set {name} as a whole")
    else:
        _assign(getattr(message, name), rest, value)


def _as_text(spec: Descriptor, value: str) -> str:
    if spec.is_repeated and value.startswith("[") and value.endswith("]"):
        value = value[1:-1].strip()
    if spec.type == spec.TYPE_STRING and not value.startswith(('"', "'")):
        items = [item.strip() for item in value.split(",") if item] if spec.is_repeated else [value]
        value = ", ".join(f'"{text_encoding.CEscape(os.fsencode(item), as_utf8=False)}"' for item in items)
    return f"[{value}]" if spec.is_repeated else value
