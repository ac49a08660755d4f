"""The snapshots under a prefix: Caffe's pairs of a .caffemodel and a .solverstate."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice
from ...common.files import atomic_path
from ...kernels.ir.layout import Array
from ...nets.net import Net
from ...nets.run_folder import snapshot_files
from ...proto import caffe_pb2 as pb
from ..rules import RULES
from .state_files import DamagedSnapshot, Snapshot, read_snapshot

MOST_BYTES = 2**31 - 2**24
"""The most bytes of numbers in one message. Protobuf stops at 2 GB, and names and shapes need some of that."""


def snapshot_prefix(param: pb.SolverParameter) -> str:
    """What precedes `_iter_N`. As in Caffe, the solver file lends its name to a prefix that is absent or a folder."""
    file, prefix = Path(param.origin.file.strip("<>") or "solver"), Path(param.snapshot_prefix)
    if not param.snapshot_prefix:
        return os.path.splitext(file)[0]
    return str(prefix / file.stem if param.snapshot_prefix.endswith("/") or os.path.isdir(prefix) else prefix)


def newest_snapshot(prefix: str, ignored: Collection[str] = ()) -> Snapshot | None:
    """Read the latest whole snapshot whose name is not `ignored`. Each damaged one on the way gets a notice."""
    for path in reversed(snapshot_files(prefix, "solverstate")):
        if path.name not in ignored:
            try:
                snapshot = read_snapshot(path)
                snapshot.weights()
            except DamagedSnapshot as error:
                notice(locate(f"skipped, as it is not whole: found {error.found}", at=path))
            else:
                return snapshot
    return None


def prune(prefix: str, keep: int, iteration: int) -> None:
    """Delete all but the last `keep` of the snapshots up to this iteration."""
    kept = sorted({each for each in snapshot_files(prefix, "solverstate").values() if each <= iteration})[-keep:]
    remove([path for path, each in snapshot_files(prefix).items() if each < kept[0]])


def remove(files: Sequence[Path]) -> None:
    """Delete files, last first: states go before their weights, so that an interruption leaves none without."""
    for path in reversed(files):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            notice(locate(f"cannot delete the file: {error.strerror}", at=path))


def best_beside(state: Path) -> Path:
    """Where a snapshot keeps the best weights so far, so that a run can go back to them."""
    return state.with_name(re.sub(r"(\.solverstate)?(\.h5)?$", "", state.name, count=1) + ".best.caffemodel")


def duplicate(source: Path, target: Path) -> None:
    """Copy a file atomically, as a link that takes no room if the file system allows it."""
    with atomic_path(target) as temporary:
        try:
            temporary.hardlink_to(source.resolve())
        except OSError:
            shutil.copyfile(source, temporary)


def warn_of_skipping(what: str, error: DemitasseError) -> None:
    """Give notice that a file was not saved. A full disk must not end the run: there may be room next time."""
    notice(f"{str(error).splitlines()[0]}; training goes on without {what}")


def rescue(write: Callable[[Path], object]) -> Path | None:
    """Write results that did not fit in their place to a new temporary folder. Gives that, if they fit there."""
    with suppress(OSError):
        folder = Path(tempfile.mkdtemp(prefix="demitasse-"))
        with suppress(DemitasseError):
            write(folder)
            return folder
        folder.rmdir()
    return None


def prepare_folder(folder: Path) -> None:
    """Create a folder for results, and try it now rather than after hours of training."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "a file has this name" if isinstance(error, FileExistsError) else error.strerror
        fix = "choose another with --out or snapshot_prefix"
        raise DemitasseError(f"cannot write to this folder: {reason}", at=folder, fix=fix) from None


def check_room(folder: Path, size: int, count: int = 1) -> None:
    """Refuse a folder that cannot hold `size` bytes once, and give notice if it cannot `count` times."""
    free = shutil.disk_usage(folder).free
    if free < size:
        raise DemitasseError(
            "there is no room for the results",
            at=folder,
            found=f"{free // 1000:,} kB free",
            expected=f"{-(-size // 1000):,} kB or more",
            fix="make room, or choose another folder with --out or snapshot_prefix",
        )
    if free < size * count:
        text = f"there is room for only {free // size} of the {count} snapshots; snapshot_keep deletes the older ones"
        notice(locate(text, at=folder))


def weight_bytes(net: Net) -> int:
    """The size of a net's file of weights, which stores a shared parameter with each of its layers."""
    return 4 * sum(blob.count for step in net.graph.steps for blob in step.parameters)


def weights_name(stem: str, net: Net) -> str:
    """The name for a file of weights alone: binary, unless they are too large for that."""
    return f"{stem}.caffemodel" + ".h5" * (weight_bytes(net) > MOST_BYTES)


def packed_history(net: Net, snapshot: Snapshot, kind: str) -> list[Array]:
    """New arenas with the snapshot's history, if it suits the net and this kind of solver."""
    blobs, made_by, rule = net.parameters.blobs, snapshot.state.type or kind, RULES[kind]
    if made_by not in RULES or RULES[made_by].history != rule.history:
        raise _misfit(snapshot, "solver", f"the history of {made_by}", f"that of {kind}")
    if len(snapshot.history) != len(blobs) * len(rule.history):
        expected = f"{len(blobs) * len(rule.history)}: {kind} keeps {len(rule.history)} for each parameter"
        raise _misfit(snapshot, "net and solver", f"{len(snapshot.history)} arrays of history", expected)
    return [_packed(net, snapshot, "history", snapshot.history[i * len(blobs) :]) for i in range(len(rule.history))]


def packed_average(net: Net, snapshot: Snapshot) -> list[Array]:
    """A new arena with the snapshot's average of the weights, if it has one."""
    if len(snapshot.average) not in (0, count := len(net.parameters.blobs)):
        raise _misfit(snapshot, "net", f"averages of {len(snapshot.average)} parameters", f"{count}")
    return [_packed(net, snapshot, "an average", snapshot.average)] if snapshot.average else []


def _packed(net: Net, snapshot: Snapshot, what: str, arrays: Sequence[Array]) -> Array:
    """An arena with the first of the arrays, one for each parameter."""
    arena = np.zeros_like(net.parameters.values)
    for blob, array in zip(net.parameters.blobs, arrays, strict=False):
        if array.squeeze().shape != tuple(extent for extent in blob.shape if extent != 1):
            raise _misfit(snapshot, "net", f'{what} of shape {array.shape} for "{blob.name}"', f"{blob.shape}")
        blob.layout.pack(array.reshape(blob.shape), blob.stored_in(arena))
    return arena


def _misfit(snapshot: Snapshot, what: str, found: str, expected: str) -> DemitasseError:
    fix = "to start a new run from its weights, give its .caffemodel instead"
    cause = f"the snapshot does not fit the {what}"
    return DemitasseError(cause, at=snapshot.path, found=found, expected=expected, fix=fix)
