"""Preparing a run's folder: where the run starts from, and what it may replace. Only rank 0 does this."""

import argparse
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from ...common.errors import DemitasseError, locate, notice
from ...common.files import write_atomically
from ...layers.registry import plugin_files
from ...nets.inspect.inputs import classes_of
from ...nets.run_folder import BEST, FINAL, METRICS, NET, SOLVER, Run, is_run, read_run, snapshot_files
from ...proto import caffe_pb2 as pb
from ...proto import to_text
from ...solvers import Solver
from ...solvers.config.net_specs import make_portable, read_train_net, separate_test_spec, train_spec
from ...solvers.config.validation import only_scores
from ...solvers.snapshots import store
from ...solvers.snapshots.state_files import Snapshot, read_snapshot
from .folder import continued_run, new_run_folder, runs_folder
from .lock import locked
from .metrics import event_files

_ABANDONED_SECONDS = 3600


def choose_folder(args: argparse.Namespace, param: pb.SolverParameter, name: str) -> Path:
    """Choose the run's folder. A solver that only scores gets one inside --out, if a run has trained there."""
    if not args.out:
        return (None if only_scores(param) else _run_of(args.snapshot)) or new_run_folder(name, runs_folder())
    folder = Path(args.out)
    if only_scores(param) and (is_run(folder) or any(folder.glob("*_iter_*.solverstate*"))):
        folder = new_run_folder("score", folder)
        notice(locate(f"this solver only scores, so it replaces nothing here; its results go to {folder}", at=args.out))
    return folder


def _run_of(snapshot: str | None) -> Path | None:
    if not snapshot:
        return None
    start = read_snapshot(snapshot)
    return continued_run(runs_folder(), snapshot.rpartition("_iter_")[0], start.seed, start.state.iter)


class RunSetup:
    """Locks a run's folder and snapshot prefix, and finds where it resumes. No file changes before `begin`."""

    def __init__(
        self, args: argparse.Namespace, param: pb.SolverParameter, folder: Path, name: str, locks: ExitStack
    ) -> None:
        store.prepare_folder(folder)
        # The other ranks are waiting meanwhile, and must not take this one for stalled.
        patience = (param.stall_timeout or pb.SolverParameter().stall_timeout) / 2 * (args.resume or param.resume)
        locks.enter_context(locked(folder / ".lock", "this folder", remote_patience=patience))
        self._earlier = earlier = read_run(folder) if is_run(folder) else Run(folder)
        self._name, resuming = name, (args.resume or param.resume) and not only_scores(param)
        self.prefix = earlier.prefix if resuming and earlier.snapshot_prefix else _prefix(args, param, folder, name)
        if not resuming and _must_leave_prefix(args, param, self.prefix):
            self.prefix = str(folder / os.path.basename(self.prefix))
        place, stem = os.path.split(self.prefix)
        store.prepare_folder(Path(place))
        locks.enter_context(
            locked(Path(place, f".{stem}.lock"), f'the snapshot prefix "{stem}"', remote_patience=patience)
        )

        self.finished = resuming and _is_finished(earlier, param)
        newest = store.newest_snapshot(self.prefix, earlier.superseded) if resuming and not self.finished else None
        if only_scores(param) and (args.resume or param.resume):
            newest = _newest_to_score(args, param, name)
        start = newest or (read_snapshot(args.snapshot) if args.snapshot and not self.finished else None)
        self.newest = str(newest.path) if newest else None
        self.seed = start.seed if start else None
        self._continues = bool(newest or (start and self._is_continued_by(start)))
        """Whether what is in the folder belongs to the run that now goes on."""
        unfinished = resuming and earlier.snapshot_prefix and not earlier.weights_named(FINAL)
        snapshots = [] if resuming else list(snapshot_files(self.prefix))
        if args.as_caffe and snapshots and not (self._continues or args.overwrite):
            notice(
                locate("as in Caffe, this run's snapshots will replace earlier ones of the same name", at=self.prefix)
            )
        replaced = [*self._results(), *(() if args.as_caffe else snapshots)]
        if replaced and not (self.finished or self._continues or unfinished or args.overwrite):
            fix = "choose another --out, " + "go on with --resume, " * (not resuming) + "or add --overwrite"
            cause, found = "this run would overwrite an earlier one's results", "no snapshot to resume from"
            raise DemitasseError(cause, at=replaced[0], found=found if resuming else None, fix=fix)
        self._overwrite = args.overwrite
        self._inputs = [start.path, start.weights(), store.best_beside(start.path)] if start else []

    def begin(self, solver: Solver, settings: pb.SolverParameter) -> Run:
        """Clear away what the run replaces, and describe it."""
        folder = self._earlier.folder
        if not self._continues:
            self._clear(sparing={os.path.realpath(path) for path in [*self._inputs, *settings.weights] if path})
        _remove_partial_files(folder, Path(self.prefix).parent)
        return describe_run(folder, self._name, self.prefix, solver, settings, solver.iter)

    def _clear(self, sparing: set[str]) -> None:
        """Delete the earlier run. Its best weights, if spared, must not pass for the new run's."""
        earlier = self._earlier
        for best in earlier.weights_named(BEST):
            if os.path.realpath(best) in sparing:
                store.duplicate(best, kept := best.with_name(f"earlier-{best.name}"))
                notice(locate(f"this run starts from these weights, which are now in {kept}", at=best))
                store.remove([best])
        snapshots = snapshot_files(self.prefix) if self._overwrite else ()
        old = [*self._results(), *event_files(earlier.folder), *snapshots]
        store.remove([path for path in old if os.path.realpath(path) not in sparing])

    def _is_continued_by(self, start: Snapshot) -> bool:
        """Whether a snapshot continues this folder's run. Seeds may match, so one from elsewhere must not lag."""
        earlier = self._earlier
        if earlier.seed is not None and start.seed not in (None, earlier.seed):
            return False
        if start.path.parent.resolve() in (earlier.folder.resolve(), Path(self.prefix).parent.resolve()):
            return True
        reached = [*snapshot_files(self.prefix).values(), *(record["iter"] for record in earlier.metrics())]
        return not earlier.weights_named(FINAL) and max(reached, default=0) <= start.state.iter

    def _results(self) -> list[Path]:
        """The files of an earlier run that a new one would replace. A run that reported nothing leaves none."""
        earlier = self._earlier
        paths = [earlier.folder / METRICS, *earlier.weights_named(FINAL), *earlier.weights_named(BEST)]
        return [path for path in paths if path.is_file() and path.stat().st_size]


def describe_run(
    folder: Path, name: str, prefix: str, solver: Solver, settings: pb.SolverParameter, iteration: int
) -> Run:
    """Write the settings, the nets and the index of a run that starts or goes on at `iteration`."""
    spec = read_train_net(solver.param)
    make_portable(spec)
    _describe(folder, SOLVER, "# The settings of this run. To repeat it: train --solver {}\n", settings)
    inside = Path(prefix).absolute().is_relative_to(folder.absolute())
    epochs = [feed.epoch_batches / solver.param.iter_size for feed in solver.net.feeds.values()]
    run = Run(
        folder,
        name=name,
        net_file=_describe(folder, NET, "# The net of this run, as train read it.\n", spec),
        classes=classes_of(train_spec(solver.param)),
        epoch=solver.param.epoch_iter or max(epochs, default=None),
        seed=solver.net.clock.seed,
        snapshot_prefix=os.path.relpath(prefix, folder) if inside else os.path.abspath(prefix),
        superseded=[path.name for path, at in snapshot_files(prefix, "solverstate").items() if at > iteration],
        plugins=plugin_files(layer.type for layer in spec.layer),
    )
    if tested := separate_test_spec(solver.param):
        make_portable(tested)
        run.test_net_file = _describe(folder, f"test-{NET}", "# The test net of this run.\n", tested)
    run.save()
    return run


def _prefix(args: argparse.Namespace, param: pb.SolverParameter, folder: Path, name: str) -> str:
    if not param.snapshot_prefix and not (args.as_caffe and args.solver):  # Caffe's lie beside the solver's file.
        return str(folder / name)
    return str(folder / os.path.basename(store.snapshot_prefix(param))) if args.out else store.snapshot_prefix(param)


def _must_leave_prefix(args: argparse.Namespace, param: pb.SolverParameter, prefix: str) -> bool:
    """Whether the run must leave the prefix to another, whose snapshots it has no reason to refuse or to delete."""
    if only_scores(param):
        return not param.snapshot_after_train or bool(snapshot_files(prefix))
    takes_snapshots = param.snapshot or param.snapshot_minutes or param.snapshot_after_train
    return not (takes_snapshots or args.snapshot) and bool(snapshot_files(prefix))


def _newest_to_score(args: argparse.Namespace, param: pb.SolverParameter, name: str) -> Snapshot | None:
    """The snapshot that a solver which trains would resume from."""
    folder = Path(args.out or "")
    run = read_run(folder) if args.out and is_run(folder) else Run(folder)
    prefix = run.prefix if run.snapshot_prefix else _prefix(args, param, folder, name)
    return store.newest_snapshot(prefix, run.superseded)


def _is_finished(run: Run, param: pb.SolverParameter) -> bool:
    if run.finished_at is None or not run.weights_named(FINAL):
        return False
    return run.finished_at >= param.max_iter or 0 < param.patience <= run.out_of_patience


def _describe(folder: Path, name: str, header: str, message: pb.SolverParameter | pb.NetParameter) -> str:
    """Write a .prototxt, under another name if a file of the user's has this one. Returns the name."""
    path = folder / name
    if path.is_file() and not path.read_bytes().startswith(header.format(name).encode()):
        path = folder / f"used-{name}"
    write_atomically(path, (header.format(path.name) + to_text(message)).encode())
    return path.name


def _remove_partial_files(folder: Path, of_snapshots: Path) -> None:
    """Delete what a killed run left half written. Outside the locked folder, a recent file may be another run's."""
    for path in {*folder.glob(".*.partial"), *of_snapshots.glob(".*.partial")}:
        with suppress(OSError):
            if path.parent == folder or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()
