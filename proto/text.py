"""Nets and solvers as text."""

import os
import re

from google.protobuf import text_format
from google.protobuf.message import Message

from . import caffe_pb2 as pb
from .errors import DemitasseError
from .files import StrPath, read_text
from .origins import M, without_origins
from .scan import Scan, Unknown
from .upgrade import upgrade_net, upgrade_solver

_KINDS = {"NetParameter": "net", "SolverParameter": "solver"}
_MAX_LISTED = 100


def read_net(path: StrPath) -> pb.NetParameter:
    """Read a net's .prototxt, in the current format whatever its age. Each node knows its file and line."""
    net = _read(path, pb.NetParameter())
    upgrade_net(net)
    return net


def read_solver(path: StrPath) -> pb.SolverParameter:
    """Read a solver's .prototxt, in the current format whatever its age."""
    solver = _read(path, pb.SolverParameter())
    upgrade_solver(solver)
    return solver


def to_text(message: Message) -> str:
    """Format a message as a .prototxt."""
    return text_format.MessageToString(without_origins(message), as_utf8=True)


def parse(text: str, message: M, file: str) -> M:
    """Fill an empty message from text. `file` is the name for errors and origins."""
    # A message holds only valid UTF-8, which a file's name need not be.
    scan = Scan(text, message.DESCRIPTOR, file.encode(errors="replace").decode())
    if scan.unknown:
        raise _wrong_kind(scan, message) or _unknown_names(scan)
    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        cause = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))
        raise DemitasseError(
            f"bad value at column {error.GetColumn()}: {cause}", at=file, line=error.GetLine()
        ) from None
    for route, origin in scan.origins.items():
        part: Message = message
        for name, index in route:
            value = getattr(part, name)
            part = value if isinstance(value, Message) else value[index]
        if hasattr(part, "origin"):
            part.origin.CopyFrom(origin)
    return message


def _read(path: StrPath, message: M) -> M:
    kind = _KINDS[message.DESCRIPTOR.name]
    parse(read_text(path, kind), message, os.fspath(path))
    if all(field.name == "origin" for field, _ in message.ListFields()):
        raise DemitasseError(f"this {kind} file is empty", at=path)
    return message


def _wrong_kind(scan: Scan, message: Message) -> DemitasseError | None:
    kind = _KINDS.get(message.DESCRIPTOR.name)
    names = {unknown.name for unknown in scan.unknown if unknown.top_level}
    understood = scan.origins[()].field_lines
    if kind == "net" and "node" in names:
        return DemitasseError('GxM\'s format, "node { ... }", is not supported', at=scan.file, expected="layer { ... }")
    if kind == "net" and "layer" not in understood and names & {"net", "train_net", "base_lr", "max_iter"}:
        return DemitasseError("this is not a net file", at=scan.file, found="a solver", expected="a net")
    if kind == "solver" and "base_lr" not in understood and names & {"layer", "layers", "node"}:
        return DemitasseError("this is not a solver file", at=scan.file, found="a net", expected="a solver")
    return None


def _unknown_names(scan: Scan) -> DemitasseError:
    groups: dict[tuple[str, str], list[Unknown]] = {}
    for unknown in scan.unknown:
        groups.setdefault((unknown.name, unknown.owner), []).append(unknown)
    first = scan.unknown[0]
    if len(scan.unknown) == 1:
        cause = f"unknown name {first}"
    else:
        cause = f"{len(scan.unknown)} unknown names"
        for group in list(groups.values())[:_MAX_LISTED]:
            cause += f"\n  line {group[0].line}: {group[0]}" + (f", {len(group)} times" if len(group) > 1 else "")
        if len(groups) > _MAX_LISTED:
            cause += f"\n  and {len(groups) - _MAX_LISTED} others"
    fix = "correct or remove; the additions of Intel Caffe and other forks are not supported"
    return DemitasseError(cause, at=scan.file, line=first.line, fix=fix)
