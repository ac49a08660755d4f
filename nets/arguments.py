"""The many ways in which scripts say what net they want."""

import copy
import os
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

from ..common.files import StrPath, as_path
from ..proto import DemitasseError, is_text, read_net, upgrade_net
from ..proto import caffe_pb2 as pb
from .lookup import find_net

Weights = StrPath | Iterable[StrPath]


class Request(NamedTuple):
    spec: pb.NetParameter
    """A copy, with the state that was asked for."""
    weights: Weights | None


def read_request(
    source: StrPath | pb.NetParameter | None, phase: object, more: tuple[Any, ...], **named: Any
) -> Request:
    """By position: (phase, weights), or as in pycaffe (weights, phase) or (phase, level, stages, weights)."""
    if len(more) == 1 and not isinstance(phase, Integral):
        phase, more = more[0], (phase,)
    has_level = len(more) > 1 or (more and isinstance(more[0], Integral))
    order = ("level", "stages", "weights") if has_level else ("weights",)
    if source is None or len(more) > len(order):
        raise DemitasseError("cannot understand the arguments", expected="Net(source, phase, weights=...)")
    if not isinstance(phase, Integral) or phase not in (pb.TRAIN, pb.TEST):
        raise DemitasseError("a net needs one phase", found=repr(phase), expected="demitasse.TRAIN or demitasse.TEST")
    by_position = dict(zip(order, more, strict=False))
    if twice := [name for name in by_position if named[name]]:
        raise DemitasseError(f"{twice[0]} is given twice, by position and by name")
    named |= by_position
    if not isinstance(level := named["level"] or 0, Integral) or abs(int(level)) >= 2**31:
        raise DemitasseError("cannot understand the level", found=repr(level), expected="a whole number of 32 bits")
    spec = _read(source)
    spec.state.phase, spec.state.level = pb.TRAIN if phase == pb.TRAIN else pb.TEST, int(level)
    spec.state.stage.extend(as_list(named["stages"]))
    return Request(spec, named["weights"])


def as_list(names: Iterable[str] | None) -> list[str]:
    """pycaffe takes bytes wherever it takes text."""
    if not isinstance(names, Iterable) and not names:
        return []
    listed: list[Any] = list(names) if isinstance(names, Iterable) and not isinstance(names, str | bytes) else [names]
    if wrong := [name for name in listed if not isinstance(name, str | bytes)]:
        raise DemitasseError("cannot understand a name", found=repr(wrong[0])[:80], expected="text, or a list of texts")
    return [os.fsdecode(name) if isinstance(name, bytes) else name for name in listed]


def _read(source: StrPath | pb.NetParameter) -> pb.NetParameter:
    if not isinstance(source, pb.NetParameter):
        return read_net(source if is_text(source) else find_net(as_path(source, "the net")))
    spec = copy.deepcopy(source)
    upgrade_net(spec)
    return spec
