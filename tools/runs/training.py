"""One run of `train`: from its settings, through its folder and its solver, to the final weights."""

import argparse
import copy
import shlex
import signal
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from ...cluster import World
from ...common.errors import DemitasseError, notice
from ...common.files import path_text
from ...nets.deploy.record import record_training
from ...nets.inspect.inputs import data_layers, fill_inputs
from ...nets.run_folder import BEST, FINAL
from ...proto import caffe_pb2 as pb
from ...proto import to_text
from ...solvers import Solver, get_solver
from ...solvers.building import load_initial_weights
from ...solvers.config.net_specs import portable, separate_test_spec, train_spec
from ...solvers.snapshots.store import check_room, remove, rescue, weight_bytes, weights_name
from ..printing import placement
from ..process import flush_or_drop, handling_signals
from .folder import run_name
from .progress import LogReporter, ProgressReporter, say
from .settings import choose_seed
from .startup import RunSetup, choose_folder

NEEDS_RESTART = ".needs-restart"


def train_in_folder(args: argparse.Namespace, param: pb.SolverParameter, world: World) -> int:
    """Start or resume a run, and give the exit status. Every rank must call this."""
    spec = train_spec(param)
    _refuse_test_only(spec)
    name = world.broadcast(run_name(spec.name or Path(spec.origin.file).stem))
    folder = Path(world.first(lambda: str(choose_folder(args, param, name))))
    with ExitStack() as stack:
        stack.callback(flush_or_drop, sys.stdout)  # Output left over by a full disk must not fail a finished run.
        if not args.out or folder != Path(args.out):
            stack.callback(_remove_if_empty, folder)
        setup = None
        with world.together():
            if not world.rank:
                setup = RunSetup(args, param, folder, name, stack)
        finished, prefix, newest, seed = world.broadcast(
            (setup.finished, setup.prefix, setup.newest, setup.seed) if setup else (False, "", None, None)
        )
        restart = folder / NEEDS_RESTART
        if args.out and (args.resume or param.resume):
            stack.enter_context(_asking_for_restart(restart, world))
        if finished:
            remove([restart])
            say(f"The run in {folder} is finished already")
            return 0
        choose_seed(param, args, world, seed)
        settings = portable(param)  # Before the run's folder enters it, so that a repeat gets a folder of its own.
        param.snapshot_prefix, param.resume = path_text(prefix), False
        solver = _set_up(args, world, param, folder, newest or args.snapshot)
        reporter = None
        with world.together():
            if setup:
                tested = separate_test_spec(param)  # A detector's answer is only in that.
                described = tested if tested and any(x.type == "DetectionOutput" for x in tested.layer) else spec
                record_training(described, settings.weights, [solver.net, *solver.test_nets])
                kind = LogReporter if args.as_caffe else ProgressReporter
                reporter = kind(setup.begin(solver, settings), solver, tensorboard=args.tensorboard)
                solver.listener = stack.enter_context(closing(reporter))
        _introduce(solver, world, name, folder, defaults=None if args.solver else settings)
        _tune(solver)
        with _handling_signals(solver, args) as received:
            status = _train(solver, world, folder, reporter, received)
        if solver.finished:
            remove([restart])
        return status


@contextmanager
def _asking_for_restart(marker: Path, world: World) -> Iterator[None]:
    """Leave a file which tells a job's script that the same command would get further, unless the run itself fails.

    An exit status cannot tell: a launcher may report an error, too, as the killing of the other ranks.
    """
    with world.together(), suppress(OSError):  # A full disk has messages of its own.
        if not world.rank:
            marker.touch()
    try:
        yield
    except Exception as error:
        if type(error).__module__ != "mpi4py.MPI":  # MPI fails when it loses a rank.
            remove([marker])
        raise


def _refuse_test_only(spec: pb.NetParameter) -> None:
    layers = data_layers(spec)
    if layers and all(layer.HasField("phase") and layer.phase == pb.TEST for layer in layers):
        fix = "score weights on it with demitasse test, or give it data to train on"
        raise DemitasseError("the net has only test data", at=layers[0], fix=fix)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _set_up(
    args: argparse.Namespace, world: World, param: pb.SolverParameter, folder: Path, snapshot: str | None
) -> Solver:
    """Build and restore the solver, checking all that can be checked before any earlier result is touched."""
    given = copy.deepcopy(param)
    if snapshot:
        param.ClearField("weights")
    solver = get_solver(param, keep=[], engine=args.engine)
    for net in (solver.net, *solver.test_nets):
        if net.inputs:
            notice(f"nothing feeds the Input blobs ({', '.join(net.inputs)}), so they hold one batch of random values")
            fill_inputs(net)
    if snapshot:
        load_initial_weights(given, [solver.net, *solver.test_nets], resuming=True)
        solver.restore(snapshot)
        if solver.iter >= param.max_iter > 0 and not args.resume:
            notice(f"the snapshot has reached max_iter, {param.max_iter}; to train on, give --max-iter or --epochs")
    solver.tests.best_path = folder / weights_name(BEST, solver.net)
    solver.check_room()
    world.first(lambda: check_room(folder, weight_bytes(solver.net) * (1 + param.keep_best)))
    return solver


def _introduce(solver: Solver, world: World, name: str, folder: Path, defaults: pb.SolverParameter | None) -> None:
    net = solver.net
    count = sum(blob.count for blob in net.parameters.blobs if not blob.statistic)
    shares = f"{world.ranks} x " * (world.ranks > 1)
    data = "".join(f", {feed.size:,} samples in batches of {shares}{feed.batch_size}" for feed in net.feeds.values())
    say(f"Training {name} ({count:,} parameters{data}) on {placement(world, net.engine_name)}")
    if defaults is not None:
        defaults.ClearField("net_param")
        say("Solver settings, which --set FIELD=VALUE changes:")
        say(textwrap.indent(to_text(defaults), "  ").rstrip())
    if solver.iter:
        say(f"Resuming at iteration {solver.iter}")
    say(f"Settings and results go to {folder}")


def _tune(solver: Solver) -> None:
    if (changed := solver.tune()) is not None:
        say(f"Timing the kernels changed {changed} of the cost model's choices")
    elif solver.param.tune_seconds:
        say("The kernels are those of the snapshot, so none are timed")


def _train(
    solver: Solver, world: World, folder: Path, reporter: LogReporter | ProgressReporter | None, received: list[int]
) -> int:
    start, waited = time.perf_counter(), world.waited
    with reporter.showing() if reporter else nullcontext():
        solver.solve()
    if not solver.finished:
        if reporter:
            resume = f"To resume, repeat the command with: --out {shlex.quote(str(folder))} --resume"
            say(f"Stopped at iteration {solver.iter}. {resume}", sys.stderr)
        return 128 + next(filter(None, world.gather(received)))[0]
    waiting = f", of which a rank waited {world.mean(world.waited - waited):.1f} s" * (world.ranks > 1)
    final, param, stopping = folder / weights_name(FINAL, solver.net), solver.param, solver.tests.early_stopping
    with solver.averaged(), world.together():
        if reporter:
            _save_final(solver, final)
            reporter.finish(solver.iter, out_of_patience=param.patience * stopping.out_of_patience)
    best, best_path = stopping.best, solver.tests.best_path
    if stopping.out_of_patience and solver.iter < param.max_iter:
        say(f"Stopping early at iteration {solver.iter}: {best.stale_tests} tests have brought no improvement")
    if best.HasField("value"):
        kept = f"; its weights are in {best_path}" * (param.keep_best and best_path.exists())
        say(f"The best test, at iteration {best.iter}, had {param.monitor or 'loss'} {best.value:.4g}{kept}")
    say(f"Done in {time.perf_counter() - start:.1f} s{waiting}. The weights are in {final}")
    return 0


def _save_final(solver: Solver, path: Path) -> None:
    """Save the final weights or, failing that, put them in the system's temporary folder: no snapshot may have them."""
    try:
        solver.net.save(path)
    except DemitasseError as error:
        if rescued := rescue(lambda folder: solver.net.save(folder / path.name)):
            raise DemitasseError(f"{error}\nThe weights were saved as {rescued / path.name} instead") from None
        raise


@contextmanager
def _handling_signals(solver: Solver, args: argparse.Namespace) -> Iterator[list[int]]:
    """Let signals act after the update in progress, except a second Ctrl-C. Gives those that stopped the run."""
    effects = {signal.SIGINT: args.sigint_effect, signal.SIGHUP: args.sighup_effect, signal.SIGTERM: "stop"}
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        if effects[signal.Signals(number)] == "stop":
            received.append(number)
            solver.stop()
        elif effects[signal.Signals(number)] == "snapshot":
            solver.request_snapshot()

    with handling_signals(effects, handle):
        yield received
