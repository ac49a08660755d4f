"""Snapshots: Caffe's pair of a .caffemodel and a .solverstate, with what more an exact resume needs."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..kernels.layout import Array
from ..nets.net import Net
from ..proto import DemitasseError, array_to_blob, blob_to_array, locate, notice, read_binary
from ..proto import caffe_pb2 as pb
from ..proto.files import StrPath

FORMAT_VERSION = 1


def snapshot_prefix(param: pb.SolverParameter) -> str:
    """What precedes `_iter_N`. As in Caffe, the solver file lends its name to a prefix that is absent or a folder."""
    file, prefix = Path(param.origin.file or "solver"), param.snapshot_prefix
    if not prefix:
        return os.path.splitext(file)[0]
    return os.path.join(prefix, file.stem) if prefix.endswith("/") or os.path.isdir(prefix) else prefix


def prepare_folder(folder: Path) -> None:
    """Create a folder for results, and try it now rather than after hours of training."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "a file has this name" if isinstance(error, FileExistsError) else error.strerror
        fix = "choose another with --out or snapshot_prefix"
        raise DemitasseError(f"cannot write to this folder: {reason}", at=folder, fix=fix) from None


def read_state(path: StrPath) -> pb.SolverState:
    """Read a .solverstate of ours or of Caffe's."""
    if os.fspath(path).endswith(".caffemodel"):
        fix = "give the .solverstate to resume a run, or pass this file as weights to start a new one"
        raise DemitasseError("this is not a snapshot file", at=path, found="weights", fix=fix)
    state = read_binary(path, pb.SolverState, "snapshot")
    if state.format_version > FORMAT_VERSION:
        raise DemitasseError(
            "this snapshot is from a newer demitasse",
            at=path,
            found=f"format version {state.format_version}",
            expected=f"{FORMAT_VERSION} at most",
            fix="upgrade demitasse, or start anew from the snapshot's .caffemodel",
        )
    if not state.HasField("iter") or state.iter < 0 or (state.format_version and not state.nets):
        raise DemitasseError("this snapshot is damaged or cut short", at=path)
    return state


def find_weights(state: pb.SolverState, path: StrPath) -> Path:
    """The snapshot's .caffemodel. One beside the .solverstate comes first, so that the pair can be moved or copied."""
    places = [Path(path).parent / Path(state.learned_net).name, Path(state.learned_net)]
    for place in filter(os.path.isfile, places):
        return place
    expected = "them at " + " or at ".join(dict.fromkeys(map(os.path.abspath, places)))
    raise DemitasseError("cannot find the snapshot's weights", at=path, expected=expected)


def history_to_blobs(net: Net, history: Array) -> list[pb.BlobProto]:
    """One blob for each parameter, in its logical shape. As in Caffe, statistics have one too."""
    blobs = []
    for blob in net.parameters.blobs:
        array = np.empty(blob.shape, np.float32)
        blob.layout.unpack(blob.stored_in(history), array)
        blobs.append(array_to_blob(array))
    return blobs


def history_from_blobs(net: Net, stored: Sequence[pb.BlobProto], path: StrPath) -> Array:
    """A new arena of history."""
    blobs, history = net.parameters.blobs, np.zeros_like(net.parameters.values)
    cause, fix = (
        "the snapshot does not fit the net",
        "to start a new run from its weights, give its .caffemodel instead",
    )
    if len(stored) != len(blobs):
        found = f"history for {len(stored)} parameters"
        found += ", as Adam and AdaDelta keep" if len(stored) == 2 * len(blobs) else ""
        raise DemitasseError(cause, at=path, found=found, expected=f"{len(blobs)}", fix=fix)
    for blob, message in zip(blobs, stored, strict=True):
        array = blob_to_array(message, at=path)
        if array.squeeze().shape != tuple(extent for extent in blob.shape if extent != 1):
            found = f'history of shape {array.shape} for "{blob.name}"'
            raise DemitasseError(cause, at=path, found=found, expected=f"{blob.shape}", fix=fix)
        blob.layout.pack(array.reshape(blob.shape), blob.stored_in(history))
    return history


def progress_of(net: Net) -> pb.NetProgress:
    """How far the net has come in its draws and its data."""
    return pb.NetProgress(passes=net.clock.passes, positions={name: feed.position for name, feed in net.feeds.items()})


def set_progress(net: Net, progress: pb.NetProgress, seed: int) -> None:
    net.clock.seed, net.clock.passes = seed, progress.passes
    for name, feed in net.feeds.items():
        feed.seed, feed.position = seed, progress.positions.get(name, 0)


def resume_nets(nets: Sequence[Net], state: pb.SolverState, path: StrPath) -> None:
    """Put the training net and the test nets where they were. Those that the snapshot does not know start afresh."""
    seed = state.seed if state.HasField("seed") else nets[0].clock.seed
    for index, net in enumerate(nets):
        set_progress(net, state.nets[index] if index < len(state.nets) else pb.NetProgress(), seed)
    known = state.nets[0].positions if state.nets else ()
    if unknown := [f'"{name}"' for name in nets[0].feeds if name not in known]:
        notice(locate(f"the snapshot has no position for {', '.join(unknown)}; the data starts again", at=path))
