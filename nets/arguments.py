"""The many ways in which scripts say what net they want."""

import copy
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..proto import DemitasseError, is_text, read_net, upgrade_net
from ..proto import caffe_pb2 as pb
from ..proto.files import StrPath
from . import zoo

Weights = StrPath | Iterable[StrPath]


class Request(NamedTuple):
    spec: pb.NetParameter
    """A copy, with the state that was asked for."""
    weights: Weights | None


def read_request(
    source: StrPath | pb.NetParameter | None, phase: object, more: tuple[Any, ...], **named: Any
) -> Request:
    """By position: (phase, weights), or as in pycaffe (weights, phase) or (phase, level, stages, weights)."""
    if len(more) == 1 and not isinstance(phase, int):
        phase, more = more[0], (phase,)
    order = ("level", "stages", "weights") if more and isinstance(more[0], int) else ("weights",)
    if source is None or len(more) > len(order):
        raise DemitasseError("cannot understand the arguments", expected="Net(source, phase, weights=...)")
    if not isinstance(phase, int) or phase not in (pb.TRAIN, pb.TEST):
        raise DemitasseError("a net needs one phase", found=repr(phase), expected="demitasse.TRAIN or demitasse.TEST")
    by_position = dict(zip(order, more, strict=False))
    if twice := [name for name in by_position if named[name]]:
        raise DemitasseError(f"{twice[0]} is given twice, by position and by name")
    named |= by_position
    spec = _read(source)
    spec.state.phase, spec.state.level = pb.TRAIN if phase == pb.TRAIN else pb.TEST, named["level"]
    spec.state.stage.extend(as_list(named["stages"]))
    return Request(spec, named["weights"])


def as_list(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _read(source: StrPath | pb.NetParameter) -> pb.NetParameter:
    if not isinstance(source, pb.NetParameter):
        return read_net(source if is_text(source) or os.path.isfile(source) else zoo.find(os.fspath(source)) or source)
    spec = copy.deepcopy(source)
    upgrade_net(spec)
    return spec
