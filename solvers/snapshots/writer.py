"""Writing a solver's snapshots: its arrays are copied, and a thread turns the copies into files while it trains on."""

import copy
import os
import time
from collections.abc import Sequence
from concurrent import futures
from dataclasses import replace
from pathlib import Path

from ...common.errors import DemitasseError, notice
from ...common.files import path_text
from ...kernels.ir.layout import Array
from ...layers.mirror import Mirror, Storage
from ...nets.graph.parameter_blob import ParameterBlob
from ...nets.graph.steps import Graph
from ...nets.net import Net
from ...nets.run_folder import snapshot_files
from ...nets.weights.files import to_hdf5, to_pieces
from ...proto import caffe_pb2 as pb
from . import store
from .state_files import Snapshot, write_pieces, write_snapshot


class SnapshotWriter:
    """Writes one solver's snapshots, one at a time. Only rank 0 may give it any."""

    def __init__(self, net: Net, param: pb.SolverParameter, history: Sequence[Array]) -> None:
        self._net, self._param, self._history = net, param, history
        history_bytes = (
            4 * (len(history) + bool(param.average_decay)) * sum(blob.count for blob in net.parameters.blobs)
        )
        self._sizes = store.weight_bytes(net) * (1 + param.snapshot_diff), history_bytes
        self._writing: futures.Future[Path | None] | None = None
        self._taken_at = time.monotonic()

    @property
    def due(self) -> bool:
        """Whether `snapshot_minutes` have passed since the last snapshot was taken, and that one is written."""
        return not self._writing and 0 < 60 * self._param.snapshot_minutes <= time.monotonic() - self._taken_at

    @property
    def done(self) -> bool:
        """Whether `finish` has a result at hand."""
        return bool(self._writing and self._writing.done())

    def prepare(self, count: int = 0) -> None:
        """Check the folder, and its room if `count` snapshots are to come."""
        folder, keep = Path(store.snapshot_prefix(self._param)).parent, self._param.snapshot_keep
        store.prepare_folder(folder)
        if count:
            store.check_room(folder, sum(self._sizes), min(count, keep + 1) if keep else count)
        if max(self._sizes) > store.MOST_BYTES and self._param.snapshot_format != pb.SolverParameter.HDF5:
            notice("snapshots will be saved as HDF5: they are too large for Caffe's binary format, which ends at 2 GB")

    def save(self, state: pb.SolverState, average: Sequence[Array], best: Path | None, *, last: bool) -> Path:
        """Write a snapshot, with any `average` and the `best` weights so far. A failure leaves no file behind.

        The `last` of a run has no later one to make up for it, so it then goes to the system's temporary folder.
        """
        prefix, self._taken_at = store.snapshot_prefix(self._param), time.monotonic()
        try:
            self.prepare()
            return self._copy(state, average, best, prefix).write()
        except DemitasseError as error:
            stem = os.path.basename(prefix)
            folder = last and store.rescue(lambda folder: self._copy(state, average, best, str(folder / stem)).write())
            if not folder:
                raise
            (rescued,) = snapshot_files(str(folder / stem), "solverstate")
            raise DemitasseError(f"{error}\nThe snapshot was saved as {rescued} instead") from None

    def start(self, state: pb.SolverState, average: Sequence[Array], best: Path | None) -> None:
        """Begin to write a snapshot in the background. A failure to write gets a notice, and training goes on."""
        self._taken_at = time.monotonic()
        copied = self._copy(state, average, best, store.snapshot_prefix(self._param))

        def write() -> Path | None:
            try:
                self.prepare()
                return copied.write()
            except DemitasseError as error:
                store.warn_of_skipping(f"the snapshot of iteration {state.iter}", error)
                return None

        thread = futures.ThreadPoolExecutor(1, "snapshot")
        self._writing = thread.submit(write)
        thread.shutdown(wait=False)

    def wait(self) -> None:
        """Let the snapshot in the background reach the disk."""
        futures.wait([self._writing] if self._writing else [])

    def finish(self) -> str | None:
        """Wait for the snapshot in the background, and give the path of its state if that was written."""
        self.wait()
        writing, self._writing = self._writing, None
        return str(path) if writing and (path := writing.result()) else None

    def _copy(self, state: pb.SolverState, average: Sequence[Array], best: Path | None, prefix: str) -> "SnapshotCopy":
        param = self._param
        as_hdf5 = param.snapshot_format == pb.SolverParameter.HDF5 or max(self._sizes) > store.MOST_BYTES
        copied = SnapshotCopy(self._net, param, state, self._history, average, prefix, as_hdf5=as_hdf5)
        _keep_best(best, store.best_beside(copied.path))  # At once, since the next test may replace them.
        return copied


class SnapshotCopy:
    """All that one snapshot holds, out of the reach of training. The arrays keep their layouts, to be copied fast."""

    def __init__(
        self,
        net: Net,
        param: pb.SolverParameter,
        state: pb.SolverState,
        history: Sequence[Array],
        average: Sequence[Array],
        prefix: str,
        *,
        as_hdf5: bool,
    ) -> None:
        self._weights, self.path = (
            f"{prefix}_iter_{state.iter}.caffemodel" + ".h5" * as_hdf5,
            Path(f"{prefix}_iter_{state.iter}.solverstate" + ".h5" * as_hdf5),
        )
        self._state, self._name, self._prefix, self._as_hdf5 = state, net.name, prefix, as_hdf5
        self._diffs, self._keep = param.snapshot_diff, param.snapshot_keep
        self._graph = _with_copied_parameters(net.graph, diffs=self._diffs)
        blobs = net.parameters.blobs  # As in Caffe, each has an array of history, statistics included.
        self._history, self._average = (
            [Storage(blob.stored_in(arena).copy(), blob.layout) for arena in arenas for blob in blobs]
            for arenas in (history, average)
        )

    def write(self) -> Path:
        """Write the files, letting go of the copies meanwhile, and then delete the snapshots beyond `snapshot_keep`."""
        state, new = self._state, not os.path.exists(self._weights)
        try:
            state.learned_net = path_text(self._weights)
            state.weights_checksum = self._write_weights()  # They go first, so that a state always has them.
            write_snapshot(Snapshot(self.path, state, _unpack_all(self._history), _unpack_all(self._average)))
        except DemitasseError:
            store.remove([store.best_beside(self.path), Path(self._weights)] * new)
            raise
        if self._keep:
            store.prune(self._prefix, self._keep, state.iter)
        return self.path

    def _write_weights(self) -> bytes:
        graph, self._graph = self._graph, Graph([])
        if self._as_hdf5:
            return write_pieces(self._weights, [to_hdf5(graph, diffs=self._diffs)])
        return write_pieces(self._weights, to_pieces(graph, self._name, diffs=self._diffs))


def _with_copied_parameters(graph: Graph, *, diffs: bool) -> Graph:
    """A graph of the same layers, whose parameters have copies of the present values, and perhaps of the gradients."""

    def copied(blob: ParameterBlob) -> ParameterBlob:
        twin = copy.copy(blob)
        twin.data_mirror, twin.diff_mirror = Mirror(blob.shape), Mirror(blob.shape)
        for source, target in [(blob.data_mirror, twin.data_mirror), (blob.diff_mirror, twin.diff_mirror)][: 1 + diffs]:
            source.pack()
            target.bind(source.buffer.copy(), blob.layout)
        return twin

    twins = {blob: copied(blob) for blob in {blob for step in graph.steps for blob in step.parameters}}
    result = copy.copy(graph)
    result.steps = [replace(step, parameters=[twins[blob] for blob in step.parameters]) for step in graph.steps]
    return result


def _unpack_all(stored: list[Storage]) -> list[Array]:
    """Empty the list into arrays of logical order, so that only one of them is ever in memory twice."""
    return [stored.pop(0).read() for _ in range(len(stored))]


def _keep_best(best: Path | None, place: Path) -> None:
    """Copy the best weights beside a snapshot, or else remove what an earlier one of its iteration left there."""
    try:
        if best and best.is_file():
            store.prepare_folder(place.parent)
            store.duplicate(best, place)
            return
    except DemitasseError as error:
        store.warn_of_skipping("a copy of the best weights in the snapshot", error)
    store.remove([place])
