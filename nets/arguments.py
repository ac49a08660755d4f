"""Reading what scripts pass to a `Net`: its description, its seed, names and arrays."""

import copy
import operator
import os
import random
from collections.abc import Collection, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError, suggestion
from ..common.files import StrPath, as_path
from ..kernels.ir.layout import Array
from ..layers.blob import Blob
from ..layers.mirror import Mirror
from ..proto import caffe_pb2 as pb
from ..proto import is_text, read_net, upgrade_net
from .lookup import find_net
from .run_folder import is_run, read_run

Weights = StrPath | Iterable[StrPath]

_seeds: random.Random = random.SystemRandom()


def read_request(
    source: StrPath | pb.NetParameter | None, phase: object, more: tuple[Any, ...], **named: Any
) -> tuple[pb.NetParameter, Weights | None]:
    """A copy of the net in the state that `Net`'s arguments ask for, and its weights.

    By position they are (phase, weights) or, as in pycaffe, (weights, phase) or (phase, level, stages, weights).
    """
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
    if _is_folder(source):
        run = read_run(as_path(source, "the net"))
        source, named["weights"] = run.net if phase == pb.TRAIN else run.test_net, named["weights"] or run.weights
    spec = read_description(source, named["dialect"])
    spec.state.phase, spec.state.level = pb.TRAIN if phase == pb.TRAIN else pb.TEST, int(level)
    spec.state.stage.extend(as_list(named["stages"]))
    return spec, named["weights"]


def as_list(names: Iterable[str] | None) -> list[str]:
    """One name or several as a list of text. pycaffe takes bytes wherever it takes text."""
    if not isinstance(names, Iterable) and not names:
        return []
    listed: list[Any] = list(names) if isinstance(names, Iterable) and not isinstance(names, str | bytes) else [names]
    if wrong := [name for name in listed if not isinstance(name, str | bytes)]:
        raise DemitasseError("cannot understand a name", found=repr(wrong[0])[:80], expected="text, or a list of texts")
    return [os.fsdecode(name) if isinstance(name, bytes) else name for name in listed]


def _is_folder(source: StrPath | pb.NetParameter) -> TypeGuard[StrPath]:
    """Whether it is a run's. Any other folder may share its name with a net of the zoo."""
    return not isinstance(source, pb.NetParameter) and not is_text(source) and is_run(as_path(source, "the net"))


def read_description(source: StrPath | pb.NetParameter, dialect: str | None = None) -> pb.NetParameter:
    """A copy of the net from a message, a text, a file or the zoo."""
    if not isinstance(source, pb.NetParameter):
        return read_net(source if is_text(source) else find_net(as_path(source, "the net")), dialect)
    spec = copy.deepcopy(source)
    upgrade_net(spec, dialect)
    return spec


def set_arrays(mirrors: Mapping[str, Mirror], arrays: Mapping[str, ArrayLike], kind: str) -> None:
    """Copy arrays into the blobs' mirrors of their names. Their shapes may differ only by axes of one."""
    check_names(arrays, mirrors, kind)
    for name, given in arrays.items():
        array, shape = np.asarray(given), mirrors[name].shape
        if array.dtype.kind in "USc":
            raise DemitasseError(f'the array for {kind} "{name}" does not hold real numbers', found=f"{array.dtype}")
        if array.shape != shape and array.squeeze().shape != tuple(extent for extent in shape if extent != 1):
            fix = f'call net.blobs["{name}"].reshape{array.shape} first' if kind == "input" else None
            raise DemitasseError(
                f'the array for {kind} "{name}" has the wrong shape',
                found=f"{array.shape}",
                expected=f"{shape}",
                fix=fix,
            )
        mirrors[name].write(array)


class InputBatches:
    """Arrays of equally many samples, cut into the net's batches."""

    def __init__(self, blobs: Mapping[str, Blob], arrays: Mapping[str, ArrayLike]) -> None:
        self._arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
        counts = {len(array) for array in self._arrays.values()}
        if len(counts) != 1 or 0 in counts:
            found = ", ".join(f'{len(array)} for "{name}"' for name, array in self._arrays.items()) or "no array"
            raise DemitasseError("each input needs the same number of samples, at least one", found=found)
        self._count = counts.pop()
        self._size = next((blobs[name].shape or (1,))[0] for name in [*arrays, *blobs] if name in blobs)
        if not self._size:
            raise DemitasseError("the net's batch is empty", fix="reshape its inputs to hold one sample or more")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, self._count, self._size):
            yield {name: self._padded(array[start : start + self._size]) for name, array in self._arrays.items()}

    def join(self, results: list[dict[str, Array]]) -> dict[str, Array]:
        return {name: self._joined([result[name] for result in results]) for name in results[0]}

    def _padded(self, part: Array) -> Array:
        return np.pad(part, [(0, self._size - len(part))] + [(0, 0)] * (part.ndim - 1))

    def _joined(self, parts: list[Array]) -> Array:
        whole = np.concatenate([np.atleast_1d(part) for part in parts])
        return whole[: self._count] if all(part.shape[:1] == (self._size,) for part in parts) else whole


def check_names(names: Iterable[str], known: Collection[str], kind: str) -> None:
    """Refuse names that are not among the `known` ones of this kind, such as "blob"."""
    for name in names:
        if name not in known:
            raise DemitasseError(
                f'the net has no {kind} named "{name}"',
                expected=f"one of {', '.join(sorted(known))}" if 0 < len(known) <= 12 else None,
                fix=suggestion(str(name), known),
            )


def set_random_seed(seed: int) -> None:
    """Make the nets and solvers that are built from now on repeatable. Each still draws differently from the last."""
    global _seeds
    _seeds = random.Random(operator.index(seed))


def fresh_seed() -> int:
    """A seed for a net or a solver that is given none."""
    return _seeds.getrandbits(63)
