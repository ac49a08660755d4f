"""`demitasse train`."""

import argparse
import os
import re
import signal
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..cluster import World, join
from ..cluster.world import T
from ..nets.inputs import fill_inputs
from ..proto import DemitasseError, notice, to_text, write_atomically
from ..proto import caffe_pb2 as pb
from ..solvers import SGDSolver, get_solver
from ..solvers.agreement import check_agreement
from ..solvers.net_specs import read_train_net
from ..solvers.portable import portable
from ..solvers.snapshots import prepare_folder, snapshot_prefix
from .printing import placement
from .progress import Monitor
from .run_folder import FINAL, METRICS, SOLVER, earlier_results, new_run_folder, run_name
from .train_settings import settings_from


def run(args: argparse.Namespace) -> int:
    world = join()
    param = settings_from(args, world)
    check_agreement(world, {"--snapshot": "given" if args.snapshot else "absent"})
    settings = portable(param)  # Before the run's folder enters it, so that a repeat gets a folder of its own.
    spec = read_train_net(param)
    name = world.broadcast(run_name(spec.name or Path(spec.origin.file).stem))
    folder = _on_first_rank(world, lambda: Path(args.out) if args.out else new_run_folder(name))
    try:
        solver = _set_up(args, world, param, folder, name)
    except BaseException:
        if not args.out:
            with suppress(OSError):
                folder.rmdir()
        raise
    _on_first_rank(world, lambda: _save_settings(settings, folder))
    _introduce(solver, world, name, folder, defaults=None if args.solver else settings)
    return _train(solver, world, folder)


def _on_first_rank(world: World, action: Callable[[], T]) -> T:
    """Only rank 0 touches the run's files. All ranks get its result, or its error."""
    with world.together():
        results = [] if world.rank else [action()]
    return world.broadcast(results)[0]


def _set_up(args: argparse.Namespace, world: World, param: pb.SolverParameter, folder: Path, name: str) -> SGDSolver:
    """Check everything that can be, before any earlier result is touched."""
    param.snapshot_prefix = _on_first_rank(world, lambda: _claim_folder(args, param, folder, name))
    if args.snapshot:
        param.ClearField("weights")
    solver = get_solver(param, keep=[], engine=args.engine)
    for net in (solver.net, *solver.test_nets):
        if net.inputs:
            notice(f"nothing feeds the Input blobs ({', '.join(net.inputs)}), so they hold one batch of random values")
            fill_inputs(net)
    if args.snapshot:
        solver.restore(args.snapshot)
        if solver.iter >= param.max_iter:
            notice(f"the snapshot has reached max_iter, {param.max_iter}; to train on, give --max-iter or --epochs")
    elif world.rank == 0:
        write_atomically(folder / METRICS, b"")
        (folder / FINAL).unlink(missing_ok=True)
    return solver


def _claim_folder(args: argparse.Namespace, param: pb.SolverParameter, folder: Path, name: str) -> str:
    """Set and return the prefix of the snapshots."""
    prepare_folder(folder)
    if not param.snapshot_prefix:
        param.snapshot_prefix = str(folder / name)
    elif args.out:
        param.snapshot_prefix = str(folder / os.path.basename(snapshot_prefix(param)))
    if not (args.snapshot or args.overwrite) and (earlier := [*earlier_results(folder), *_earlier_snapshots(param)]):
        fix = "choose another --out, resume with --snapshot FILE.solverstate, or add --overwrite"
        raise DemitasseError("this run would overwrite an earlier one's results", at=earlier[0], fix=fix)
    return param.snapshot_prefix


def _earlier_snapshots(param: pb.SolverParameter) -> list[Path]:
    folder, stem = os.path.split(snapshot_prefix(param))
    pattern = re.compile(re.escape(stem) + r"_iter_(\d+)\.(caffemodel|solverstate)")
    paths = sorted(Path(folder).glob("*_iter_*"))
    return [path for path in paths if (found := pattern.fullmatch(path.name)) and int(found[1]) <= param.max_iter]


def _save_settings(settings: pb.SolverParameter, folder: Path) -> None:
    path = folder / SOLVER
    header = f"# The settings of this run. To repeat it: train --solver {SOLVER}\n"
    if path.is_file() and not path.read_bytes().startswith(header.encode()):
        path = folder / f"used-{SOLVER}"  # The user's own file lies there.
    write_atomically(path, (header.replace(SOLVER, path.name) + to_text(settings)).encode())


def _introduce(solver: SGDSolver, world: World, name: str, folder: Path, defaults: pb.SolverParameter | None) -> None:
    net = solver.net
    count = sum(blob.count for blob in net.parameters.blobs if not blob.statistic)
    shares = f"{world.ranks} x " * (world.ranks > 1)
    data = "".join(f", {feed.size:,} samples in batches of {shares}{feed.batch_size}" for feed in net.feeds.values())
    print(f"Training {name} ({count:,} parameters{data}) on {placement(world, net.engine_name)}")
    if defaults is not None:
        defaults.ClearField("net_param")
        print("Solver settings, which --set FIELD=VALUE changes:")
        print(textwrap.indent(to_text(defaults), "  "), end="")
    if solver.iter:
        print(f"Resuming at iteration {solver.iter}")
    print(f"Settings and results go to {folder}", flush=True)


def _train(solver: SGDSolver, world: World, folder: Path) -> int:
    net, param, start = solver.net, solver.param, time.perf_counter()
    batch = next((blob.shape[0] for blob in net.blobs.values() if blob.shape), 1)
    monitor = Monitor(
        folder,
        start=solver.iter,
        stop=param.max_iter,
        images_per_step=batch * param.iter_size * world.ranks,
        test_nets=len(solver.test_nets),
        ranks=world.ranks,
    )
    if world.rank == 0:
        solver.listener = monitor
    waited = world.waited
    with _stopping_on_signals(solver) as received:
        with monitor.showing():
            solver.solve()
        if solver.iter >= param.max_iter:
            waiting = f", of which a rank waited {world.mean(world.waited - waited):.1f} s" * (world.ranks > 1)
            _on_first_rank(world, lambda: net.save(folder / FINAL))
            print(f"Done in {time.perf_counter() - start:.1f} s{waiting}. The weights are in {folder / FINAL}")
            return 0
        if world.rank == 0:
            resume = f"--out {folder} --snapshot {monitor.last_snapshot}"
            print(f"Stopped at iteration {solver.iter}. To resume, repeat the command with: {resume}", file=sys.stderr)
        return 128 + next(filter(None, world.gather(received)))[0]


@contextmanager
def _stopping_on_signals(solver: SGDSolver) -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM end the run after the update in progress. A second Ctrl-C does not wait."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        solver.stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
