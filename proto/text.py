"""Nets and solvers as text: telling the dialect, and handing it to its translation."""

import os
import re
from collections.abc import Collection

from google.protobuf import text_format
from google.protobuf.message import Message

from ..common.errors import DemitasseError
from ..common.files import StrPath, as_path, plain_lines, read_text
from ..common.limits import TEXT_BYTES
from . import caffe_pb2 as pb
from .dialects import gxm_net, gxm_pb2, gxm_solver, intel, intel_pb2
from .origins import without_origins
from .parser import Parser, parse
from .tokens import outline
from .upgrade import upgrade_net, upgrade_solver

__all__ = ["is_text", "parse", "parse_net", "parse_solver", "read_net", "read_solver", "to_text"]

_LAYER_FIELDS = {"layer", "layers", "node"}
_CAFFE_SOLVER, _GXM_SOLVER = (set(each.SolverParameter.DESCRIPTOR.fields_by_name) for each in (pb, gxm_pb2))
_TEXT = re.compile(r"[\n{]|^\s*\w\w+\s*:")
_OTHER_FORMATS = {
    r"\s*<(?i:!doctype|html)": "a web page; download the raw file instead",
    r"\{\\rtf": "rich text; save it as plain text",
    r"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
}


def is_text(source: object) -> bool:
    """Whether this is the text of a net or solver, as opposed to the name of a file."""
    return isinstance(source, str) and bool(_TEXT.search(source)) and not os.path.exists(source)


def read_net(source: StrPath) -> pb.NetParameter:
    """Read a net of any dialect from its .prototxt file, or from its text. Each node knows its file and line."""
    if is_text(source):
        return parse_net(str(source))
    path = as_path(source, "the net")
    return parse_net(read_text(path, "net", TEXT_BYTES), path)


def read_solver(source: StrPath) -> pb.SolverParameter:
    """Read a solver of any dialect from its .prototxt file, or from its text."""
    if is_text(source):
        return parse_solver(str(source))
    path = as_path(source, "the solver")
    return parse_solver(read_text(path, "solver", TEXT_BYTES), path)


def parse_net(text: str, file: str = "<net>") -> pb.NetParameter:
    """The net that a text describes. `file` is the name for errors."""
    names, parser = _open(text, file, "net")
    if "node" in names:
        parser.fill(gxm := gxm_pb2.NTGParameter(), types=gxm_net.TYPES)
        return gxm_net.translate(gxm)
    parser.fill(net := pb.NetParameter(), additions := intel_pb2.NetParameter())
    intel.translate_net(net, additions)
    upgrade_net(net)
    return net


def parse_solver(text: str, file: str = "<solver>") -> pb.SolverParameter:
    """The solver that a text describes. `file` is the name for errors."""
    names, parser = _open(text, file, "solver")
    if len(_GXM_SOLVER.intersection(names)) > len(_CAFFE_SOLVER.intersection(names)):
        parser.fill(gxm := gxm_pb2.SolverParameter())
        return gxm_solver.translate(gxm)
    parser.fill(solver := pb.SolverParameter(), additions := intel_pb2.SolverParameter())
    intel.translate_solver(solver, additions)
    upgrade_solver(solver)
    return solver


def to_text(message: Message) -> str:
    """Format a message as a .prototxt."""
    return text_format.MessageToString(without_origins(message), as_utf8=True)


def _open(text: str, file: str, kind: str) -> tuple[Collection[str], Parser]:
    """The names at the top level, and a parser, unless the text is plainly not of this kind."""
    TEXT_BYTES.check(len(text), f"this {kind}", at=file)
    text = plain_lines(text)
    found = next((what for start, what in _OTHER_FORMATS.items() if re.match(start, text)), None)
    names = () if found else outline(text, file)
    has_layers, has_rate = not _LAYER_FIELDS.isdisjoint(names), "base_lr" in names or "learning_rate" in names
    if kind == "net" and not has_layers and (has_rate or "max_iter" in names or "train_net" in names):
        found = "a solver"
    if kind == "solver" and has_layers and not has_rate:
        found = "a net"
    if found:
        raise DemitasseError(f"this is not a {kind} file", at=file, found=found, expected=f"a {kind}")
    parser = Parser(text, file)
    if parser.at_end:
        raise DemitasseError(f"this {kind} file is empty", at=file)
    return names, parser
