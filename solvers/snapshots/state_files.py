"""Reading and writing .solverstate files, in both of Caffe's formats.

From format version 2, a file ends with a seal: the SHA-256 of all that precedes it, encoded as the field `checksum`.
Protobuf reads that as a field and HDF5 ignores it, so Caffe reads both formats as ever.
"""

import hashlib
import io
import mmap
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ...common.errors import DemitasseError, os_errors
from ...common.files import StrPath, as_path, atomic_path
from ...kernels.ir.layout import Array
from ...nets.weights import hdf5
from ...proto import blob_to_array, read_binary
from ...proto import caffe_pb2 as pb
from ...proto.binary import Piece, blob_field

FORMAT_VERSION = 2
_SEAL = pb.SolverState(checksum=bytes(32)).SerializeToString()
_OURS = "demitasse"
"""The dataset of an HDF5 file that holds the state as a message, without the history."""


class DamagedSnapshot(DemitasseError):
    """A snapshot that is not as it was written."""

    def __init__(self, path: StrPath, found: str | None, cause: str = "this snapshot is damaged or cut short") -> None:
        fix = "use an earlier one; --resume finds the newest that is whole"
        super().__init__(cause, at=path, found=found, fix=fix)


@dataclass
class Snapshot:
    """The content of a .solverstate file."""

    path: Path
    state: pb.SolverState
    """The state without the history and the average, which may be too large for a message."""
    history: list[Array]
    average: list[Array] = field(default_factory=list)
    """The average of each parameter, if the solver keeps one."""

    @property
    def seed(self) -> int | None:
        return self.state.seed if self.state.HasField("seed") else None

    def weights(self) -> Path | None:
        """The file of the weights, checked. One beside the state comes first, so that the pair can be moved."""
        state = self.state
        if not state.HasField("learned_net") and not state.format_version:
            return None
        named = Path(os.fsdecode(state.learned_net))
        places = [self.path.parent / named.name, named]
        for place in filter(os.path.isfile, places):
            if state.HasField("weights_checksum") and checksum(place) != state.weights_checksum:
                raise DamagedSnapshot(self.path, f"weights in {place} that have changed since it was taken")
            return place
        found = "no weights at " + " or at ".join(dict.fromkeys(map(os.path.abspath, places)))
        raise DamagedSnapshot(self.path, found, "cannot find the snapshot's weights")


def checksum(path: StrPath) -> bytes:
    with os_errors("cannot read the file", at=path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def write_snapshot(snapshot: Snapshot) -> None:
    """Write the state atomically: as HDF5 if the name ends in .h5."""
    snapshot.state.format_version = FORMAT_VERSION
    write_pieces(snapshot.path, (_as_hdf5 if snapshot.path.suffix == ".h5" else _as_message)(snapshot), sealed=True)


def write_pieces(path: StrPath, pieces: Iterable[Piece], *, sealed: bool = False) -> bytes:
    """Write a file atomically, and give the checksum of the pieces. If it is `sealed`, that also follows them."""
    digest = hashlib.sha256()
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        if sealed:
            file.write(pb.SolverState(checksum=digest.digest()).SerializeToString())
    return digest.digest()


def read_snapshot(path: StrPath) -> Snapshot:
    """Read a state of ours or of Caffe's."""
    path = as_path(path, "the snapshot")
    if path.endswith((".caffemodel", ".caffemodel.h5")):
        fix = "give the .solverstate to resume a run, or pass this file as weights to start a new one"
        raise DemitasseError("this is not a snapshot file", at=path, found="weights", fix=fix)
    sealed = _is_sealed(path)
    try:
        state, history, average = (_read_hdf5 if hdf5.is_hdf5(path) else _read_message)(path)
    except DemitasseError as error:
        raise DamagedSnapshot(path, error.found, error.cause) from None
    if state.format_version > FORMAT_VERSION:
        raise DemitasseError(
            "this snapshot is from a newer demitasse",
            at=path,
            found=f"format version {state.format_version}",
            expected=f"{FORMAT_VERSION} at most",
            fix="upgrade demitasse, or start anew from the snapshot's .caffemodel",
        )
    if not sealed and (state.format_version > 1 or state.HasField("weights_checksum")):
        raise DamagedSnapshot(path, "no checksum at its end")
    whole = state.nets if state.format_version else history and not state.nets
    if not whole or not state.HasField("iter") or state.iter < 0:
        raise DamagedSnapshot(path, "only a part of a solver's state")
    if not isinstance(state.learned_net, str):  # Protobuf gives bytes for what is not UTF-8.
        state.learned_net = bytes(state.learned_net).decode(errors="replace")
    if not all(np.isfinite(array).all() for array in (*history, *average)):
        raise DamagedSnapshot(path, "an infinity or NaN in the history")
    return Snapshot(Path(path), state, history, average)


def _is_sealed(path: StrPath) -> bool:
    """Whether the file ends in a checksum. One that does not match is an error, before any library sees the file."""
    try:
        if os.stat(path).st_size < len(_SEAL):  # As is that of a pipe or a device.
            return False
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if (seal := content[-len(_SEAL) :])[:-32] != _SEAL[:-32]:
                return False
            digest = hashlib.sha256(memoryview(content)[: -len(_SEAL)])
    except OSError as error:
        raise DemitasseError(f"cannot read the snapshot file: {error.strerror}", at=path) from None
    if digest.digest() != seal[-32:]:
        raise DamagedSnapshot(path, "a checksum that does not match")
    return True


def _as_message(snapshot: Snapshot) -> Iterator[Piece]:
    """The binary format, as messages that merge. The history is last, so no part of ours passes for Caffe's."""
    yield snapshot.state.SerializeToString(deterministic=True)
    for array in snapshot.average:
        yield from blob_field(pb.SolverState.AVERAGE_FIELD_NUMBER, array)
    for array in snapshot.history:
        yield from blob_field(pb.SolverState.HISTORY_FIELD_NUMBER, array)


def _read_message(path: StrPath) -> tuple[pb.SolverState, list[Array], list[Array]]:
    state = read_binary(path, pb.SolverState, "snapshot")
    history, average = ([blob_to_array(blob, at=path) for blob in blobs] for blobs in (state.history, state.average))
    state.ClearField("history")
    state.ClearField("average")
    return state, history, average


def _as_hdf5(snapshot: Snapshot) -> Iterator[Piece]:
    state, content = snapshot.state, io.BytesIO()
    with hdf5.writing(content) as file:
        file["iter"], file["current_step"] = np.array([[state.iter], [state.current_step]], np.int32)
        file["learned_net"] = np.array(state.learned_net.encode(), f"S{len(state.learned_net.encode()) + 1}")
        file[_OURS] = np.frombuffer(state.SerializeToString(deterministic=True), np.uint8)
        history = file.create_group("history")
        for index, array in enumerate(snapshot.history):
            hdf5.write_array(history, f"{index}", array)
        for index, array in enumerate(snapshot.average):
            hdf5.write_array(file.require_group("average"), f"{index}", array)
    yield content.getbuffer()


def _read_hdf5(path: StrPath) -> tuple[pb.SolverState, list[Array], list[Array]]:
    import h5py

    state = pb.SolverState()
    with hdf5.reading(path, "snapshot") as file:
        if not all(isinstance(file.get(name, getlink=True), h5py.HardLink) for name in file):
            raise hdf5.WrongContent("a link to another place")
        if "history" not in file or not isinstance(file["history"], h5py.Group):
            raise hdf5.WrongContent('no group "history"')
        if _OURS in file:
            try:
                state.ParseFromString(hdf5.read_array(file, _OURS).astype(np.uint8).tobytes())
            except DecodeError as error:
                raise ValueError(error) from None
        else:
            state.iter = _single(file["iter"])
            if "learned_net" in file:
                state.learned_net = _single(file["learned_net"])
        groups = [file[name] if isinstance(file.get(name), h5py.Group) else () for name in ("history", "average")]
        history, average = ([hdf5.read_array(group, f"{index}") for index in range(len(group))] for group in groups)
        return state, history, average


def _single(dataset: Any) -> Any:
    """The one whole number or short string of a dataset."""
    if getattr(dataset, "size", 0) != 1 or dataset.dtype.kind not in "iuS" or dataset.nbytes > 2**16:
        raise hdf5.WrongContent(f'"{dataset.name}" is not one number or name')
    if dataset.is_virtual or dataset.external:
        raise hdf5.WrongContent(f'"{dataset.name}" lies in another file')
    return np.asarray(dataset[()]).item()
