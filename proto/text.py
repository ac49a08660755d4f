"""Reading and writing nets and solvers as text in any dialect, and setting their fields from flags."""

import os
import re

from google.protobuf import text_encoding, text_format
from google.protobuf.message import Message

from ..common.errors import DemitasseError, Located, suggestion
from ..common.files import StrPath, as_path, read_text
from ..common.limits import TEXT_BYTES
from . import caffe_pb2 as pb
from .dialects import gxm_net, gxm_pb2, gxm_solver, intel, intel_pb2
from .dialects.old_caffe import upgrade_net, upgrade_solver
from .origins import without_origins
from .parser import TextParser, parse
from .unknown import Descriptor

_LAYER_FIELDS = {"layer", "layers", "node"}
_CAFFE_SOLVER, _GXM_SOLVER = (set(each.SolverParameter.DESCRIPTOR.fields_by_name) for each in (pb, gxm_pb2))
_TEXT = re.compile(r"[\n{]|^\s*\w\w+\s*:")
_OTHER_FORMATS = {
    r"\s*<(?i:!doctype|html)": "a web page; download the raw file instead",
    r"\{\\rtf": "rich text; save it as plain text",
    r"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
    r"\0?([\t-~]\0){8}": "UTF-16 without a byte-order mark; save it as UTF-8",
    r"(?s).{0,4095}?[\0-\x08\x0e-\x19]": "binary data, such as weights or a snapshot",
}


def is_text(source: object) -> bool:
    """Whether this is the text of a net or solver, as opposed to the name of a file."""
    return isinstance(source, str) and bool(_TEXT.search(source)) and not os.path.exists(source)


def read_net(source: StrPath, dialect: str | None = None) -> pb.NetParameter:
    """Read a net of any dialect from its .prototxt file, or from its text. Each node knows its file and line."""
    if is_text(source):
        return parse_net(str(source), dialect=dialect)
    path = as_path(source, "the net")
    return parse_net(read_text(path, "net", TEXT_BYTES), path, dialect)


def read_solver(source: StrPath) -> pb.SolverParameter:
    """Read a solver of any dialect from its .prototxt file, or from its text."""
    if is_text(source):
        return parse_solver(str(source))
    path = as_path(source, "the solver")
    return parse_solver(read_text(path, "solver", TEXT_BYTES), path)


def parse_net(text: str, file: str = "<net>", dialect: str | None = None) -> pb.NetParameter:
    """The net that a text describes. `file` is the name for errors."""
    parser = _open(text, file, "net")
    if "node" in parser.names:
        parser.fill(gxm := gxm_pb2.NTGParameter(), types=gxm_net.TYPES)
        return gxm_net.translate(gxm)
    parser.fill(net := pb.NetParameter(), additions := intel_pb2.NetParameter())
    intel.translate_net(net, additions)
    upgrade_net(net, dialect)
    return net


def parse_solver(text: str, file: str = "<solver>") -> pb.SolverParameter:
    """The solver that a text describes. `file` is the name for errors."""
    parser = _open(text, file, "solver")
    if len(_GXM_SOLVER.intersection(parser.names)) > len(_CAFFE_SOLVER.intersection(parser.names)):
        parser.fill(gxm := gxm_pb2.SolverParameter())
        return gxm_solver.translate(gxm)
    parser.fill(solver := pb.SolverParameter(), additions := intel_pb2.SolverParameter())
    intel.translate_solver(solver, additions)
    upgrade_solver(solver)
    return solver


def to_text(message: Message) -> str:
    """Format a message as a .prototxt."""
    return text_format.MessageToString(without_origins(message), as_utf8=True)


def _open(text: str, file: str, kind: str) -> TextParser:
    """Make a parser for a "net" or a "solver", or refuse a text that is plainly something else."""

    def refusal(found: str) -> DemitasseError:
        return DemitasseError(f"this is not a {kind} file", at=file, found=found, expected=f"a {kind}, as text")

    TEXT_BYTES.check(len(text), f"this {kind}", at=file)
    for start, found in _OTHER_FORMATS.items():
        if re.match(start, text):
            raise refusal(found)
    names = (parser := TextParser(text, file)).names
    has_layers, has_rate = not _LAYER_FIELDS.isdisjoint(names), "base_lr" in names or "learning_rate" in names
    if kind == "net" and not has_layers and (has_rate or "max_iter" in names or "train_net" in names):
        raise refusal("a solver")
    if kind == "solver" and has_layers and not has_rate:
        raise refusal("a net")
    if parser.at_end:
        raise DemitasseError(f"this {kind} file is empty", at=file)
    return parser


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
