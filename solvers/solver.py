"""The training loop, with pycaffe's interface."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..cluster import SharedError, World, join
from ..common.errors import DemitasseError, notice
from ..common.files import StrPath
from ..kernels.ir.layout import Array
from ..layers.data.hdf5_output import assign_files
from ..nets.arguments import fresh_seed
from ..nets.blobs import FixedList
from ..nets.graph.lint import warn_of_zero_weights
from ..nets.net import Net
from ..nets.weights.files import load_weights
from ..proto import caffe_pb2 as pb
from ..proto import read_solver, upgrade_solver
from .accumulator import GradientAccumulator
from .averaging import WeightAverage
from .building import build_nets, check_memory, exchange_for, load_initial_history, load_initial_weights
from .config.defaults import count_iterations, iterations
from .config.validation import BUILD_ANEW, SettingsWatch, check_schedule, check_settings, check_type, only_scores
from .distributed.agreement import adopt_choices, check_agreement, choices_of, job_fingerprint, tune_kernels
from .divergence import Diverged, check_weights
from .evaluation.scoring import read_outputs
from .evaluation.testing import Tests
from .interrupts import Interrupts, run_uninterrupted
from .listeners import Listener, LoggingListener, Report
from .rules import RULES
from .schedule import Plateau, learning_rate, steps_down
from .snapshots import positions, store
from .snapshots.state_files import Snapshot, read_snapshot
from .snapshots.writer import SnapshotWriter
from .update import Update

NEW_SOLVER_HOOKS: list[Callable[["Solver"], None]] = []
"""Called with each new solver, so that a command can follow those that a script makes."""


class Solver:
    """Trains a net as a solver's .prototxt, the text of one, or a SolverParameter describes.

    `net` is the training net, `test_nets` share its weights, `iter` counts the updates made, and `param` is a copy of
    the settings. `keep` and `engine` are as for `Net`. It logs its reports, unless `listener` is replaced.

    Under mpirun it is `rank` of `ranks` solvers that train one net together, unless it is to work `alone`. Every rank
    must then make the same calls, except of `stop` and `request_snapshot`.
    """

    _rule: ClassVar[str] = ""

    def __init_subclass__(cls, rule: str = "") -> None:
        """A subclass runs its `rule`, or its parent's, whatever `type` the settings have."""
        cls._rule = rule or cls._rule

    def __init__(
        self,
        source: StrPath | pb.SolverParameter,
        *,
        keep: Iterable[str] | None = None,
        engine: str | None = None,
        alone: bool = False,
    ) -> None:
        self._world = world = World() if alone else join()
        self.rank, self.ranks = world.rank, world.ranks
        self.param = param = read_settings(source)
        check_type(param)
        self.type = self._rule or param.type
        world.set_timeout(param.stall_timeout)
        count_iterations(param, world.ranks)
        check_settings(param, self.type)
        rule, newest = RULES[self.type], world.first(lambda: _newest(param))
        seed = newest[1] if newest and newest[1] is not None else param.random_seed
        seed = world.broadcast(seed if seed >= 0 else fresh_seed())
        spare = len(rule.history) + 2 * bool(param.average_decay)  # The average, and the weights while it is in use.
        nets = build_nets(param, keep=keep, engine=engine, seed=seed, spare_arenas=spare)
        check_memory(world, param, nets)
        self.net = nets[0]
        self.test_nets: list[Net] = FixedList(nets[1:], "solver.test_nets", BUILD_ANEW)
        load_initial_weights(param, nets, resuming=bool(newest))
        if world.ranks > 1:
            check_agreement(world, job_fingerprint(param, nets))
        self.iter = iterations(param, param.start_epochs, param.epoch_iter)
        self.listener = Listener() if world.rank else LoggingListener(param, nets)
        self._exchange = exchange_for(world, self.net, param, diffs_readable=keep is None)
        self._exchange.share_weights()
        self._accumulator = GradientAccumulator(self.net, param, self._exchange)
        self._update = Update(self.net, param, rule, self._exchange)
        self._average = WeightAverage(self.net, param, self._exchange)
        self.tests = Tests(world, param, nets, self._average.in_use)
        assign_files((node for net in nets for node in net.graph.nodes), world.rank, world.ranks)
        self._writer = SnapshotWriter(self.net, param, self._update.history)
        self._callbacks: list[tuple[Callable[[], object], Callable[[], object]]] = []
        self._losses: deque[float] = deque(maxlen=param.average_loss)
        self._plateau = Plateau(param)
        self._waited, self._unreported = 0.0, 0
        self._started = self._stopping = self._snapshot_requested = self._saved = self._writing = False
        self._may_tune = True
        if param.snapshot or param.snapshot_minutes or param.snapshot_prefix:
            world.first(self._writer.prepare)
        if newest:
            self.restore(newest[0])
        elif rule.history == RULES["SGD"].history:
            load_initial_history(param, self.net, self._update.history[0])
        self._watch = SettingsWatch(param, self.type)
        for hook in NEW_SOLVER_HOOKS:
            hook(self)

    def __setattr__(self, name: str, value: Any) -> None:
        """Honour an assignment, refuse it, or give notice that it has no effect."""
        if "_watch" in vars(self) and value is not getattr(self, name, None):
            if name == "param":
                return self.param.CopyFrom(read_settings(value))
            if name in ("net", "test_nets", "type", "rank", "ranks"):
                raise DemitasseError(f"cannot assign to solver.{name}", fix=BUILD_ANEW)
            if name in self.param.DESCRIPTOR.fields_by_name and not callable(value):
                notice(f"solver.{name} has no effect: the setting is solver.param.{name}")
        return super().__setattr__(name, value)

    @property
    def lr(self) -> float:
        """The rate of the next update."""
        if only_scores(self.param):  # It needed no schedule until now.
            check_schedule(self.param)
        return learning_rate(self.param, self.iter, self._plateau.falls)

    @property
    def finished(self) -> bool:
        """Whether `solve` has no more to do: it has reached `max_iter` and tested, or has run out of `patience`."""
        return self.tests.early_stopping.out_of_patience or (
            self.iter >= self.param.max_iter and self.tests.done(self.iter)
        )

    def step(self, iterations: int = 1) -> None:
        """Make this many updates, with the tests, reports and snapshots that fall due. Early stopping ends it.

        Snapshots may be written in the background, but are all on the disk when it returns.
        Ctrl-C, like any signal with a handler, acts between iterations. A second one undoes the iteration instead.
        """
        self.tests.rewind_best()

        def advance(interrupts: Interrupts) -> None:
            for _ in range(iterations):
                if not self._advance(interrupts):
                    break
            self._finish_snapshot()

        try:
            run_uninterrupted(advance)
        except BaseException as error:
            self._writer.wait()
            if self._on_every_rank(error):
                self._finish_snapshot()
            raise
        finally:
            self._stopping = False

    def solve(self, resume_file: StrPath | None = None) -> None:
        """Train until `max_iter` or early stopping, take a snapshot if `snapshot_after_train`, and test.

        After `stop`, or an error such as a sample that cannot be read, it ends early with a snapshot.
        """
        param = self.param
        if not param.HasField("max_iter"):
            raise DemitasseError("max_iter is missing", at=param, fix="add the number of updates to train for")
        if resume_file is not None:
            self.restore(resume_file)
        self.check_room()
        start = self.iter
        with self._saving_on_error(start):
            self.step(0 if self.tests.early_stopping.out_of_patience else param.max_iter - start)
            check_weights(self.net, self.iter)
        if self.iter >= param.max_iter and not self.finished:
            self._save_last(param.snapshot_after_train)
            with self._saving_on_error(start):
                run_uninterrupted(self._test)
            self._stopping = False
        self._save_last(param.snapshot_after_train or not self.finished)

    def check_room(self) -> None:
        """Refuse a snapshot folder that cannot take the first of the snapshots to come. `solve` does so by itself."""
        param = self.param
        count = max(param.max_iter - self.iter, 0) // (param.snapshot or 2**31)
        if count := count or int(param.snapshot_after_train or param.snapshot_minutes > 0):
            self._world.first(lambda: self._writer.prepare(count))

    def tune(self) -> int | None:
        """Time kernels if `tune_seconds` asks for it, and give the number of choices that this changed.

        The first step does so by itself. A restored solver keeps the choices of its snapshot instead.
        """
        due, self._may_tune = self._may_tune and self.param.tune_seconds > 0, False
        return tune_kernels(self._world, self.net, self.param) if due else None

    def stop(self) -> None:
        """End `step` or `solve` after the update in progress. For listeners, signal handlers and other threads."""
        self._stopping = True

    def request_snapshot(self) -> None:
        """Take a snapshot after the update in progress, and go on. For the same callers as `stop`."""
        self._snapshot_requested = True

    def add_callback(
        self, on_start: Callable[[], object], on_gradients_ready: Callable[[], object] = lambda: None
    ) -> None:
        """Call one function before the passes of each iteration, and the other between them and the update."""
        self._callbacks.append((on_start, on_gradients_ready))

    def averaged(self) -> AbstractContextManager[None]:
        """A context in which the nets hold the average of the weights, if `average_decay` keeps one."""
        return self._average.in_use()

    def share_weights(self, net: Net) -> None:
        """Make `net` use the training net's parameters, for layers of the same name."""
        net.share_with(self.net)

    def apply_update(self) -> None:
        """Update the weights from their `diff`, as a script's own passes have left it, and count an iteration."""
        self._watch.check()
        self._average.check_not_in_use()

        def apply(_: Interrupts) -> None:
            skipped = self._accumulator.adopt()
            self._update.apply(self.iter, self.lr, self._gradient_norm(None), skipped)
            self._average.update(self.iter)
            self.iter, self._saved = self.iter + 1, False

        run_uninterrupted(apply, atomic=True)

    def snapshot(self) -> Path:
        """Write PREFIX_iter_N.caffemodel and PREFIX_iter_N.solverstate, and return the path of the latter."""
        return self._snapshot(last=False)

    def restore(self, path: StrPath) -> None:
        """Continue from a .solverstate, ours or Caffe's, binary or HDF5. If it is refused, nothing changes."""
        self._finish_snapshot()
        snapshot = read_snapshot(path)
        run_uninterrupted(lambda _: self._restore(snapshot), atomic=True)

    def _restore(self, snapshot: Snapshot) -> None:
        self._average.check_not_in_use()
        state = snapshot.state
        check_agreement(self._world, {"the snapshot's iteration": state.iter, "the snapshot's seed": state.seed})
        history = store.packed_history(self.net, snapshot, self.type)
        average = store.packed_average(self.net, snapshot)
        carried = positions.carried_in(self._world, snapshot)
        load_weights(self.net.parameters, snapshot.weights() or [])
        positions.resume_nets(self._world, [self.net, *self.test_nets], snapshot, carried)
        for arena, restored in zip(self._update.history, history, strict=True):
            arena[:] = restored
        self._average.resume(average)
        self._losses = deque(state.recent_losses, maxlen=self.param.average_loss)
        self.tests.resume(snapshot)
        self._plateau.resume(state)
        adopt_choices(self.net, state.tuning)
        positions.check_global_batch(snapshot, self._global_batch())
        self.iter, self._saved, self._may_tune = state.iter, False, False

    def _start(self) -> None:
        """Tune, and share the weights. It waits for the first step, since a script may set weights until then."""
        if not self._started:
            self.tune()
            self._exchange.share_weights()
            if not self.iter:
                warn_of_zero_weights(self.net.graph)
            self._started = True

    def _advance(self, interrupts: Interrupts) -> bool:
        """One iteration, with the test before it and the snapshot after it. False if no more are to follow."""
        param, world = self.param, self._world
        self._watch.check()
        self._average.check_not_in_use()
        self._start()
        if self.tests.due(self.iter) and (not self._test(interrupts) or self.tests.early_stopping.out_of_patience):
            return False
        self._iterate(interrupts)
        if param.snapshot and self.iter % param.snapshot == 0:
            self._start_snapshot()
        interrupts.deliver()
        wanted = self._snapshot_requested or (not self.rank and self._writer.due)  # Only one clock counts.
        if not world.any(self._stopping or wanted or self._writer.done):
            return True
        if world.any(self._writer.done):
            self._finish_snapshot()
        if world.any(wanted):
            self._snapshot_requested = False
            if not self._saved:
                self._start_snapshot()
        return not world.any(self._stopping)

    def _iterate(self, interrupts: Interrupts) -> None:
        """One update. If it fails, the net is left as it was before, so that a snapshot resumes exactly."""
        param, waited = self.param, self._world.waited
        for on_start, _ in self._callbacks:
            on_start()
        if param.debug_info:
            self.net.debug_info = bool(param.display) and self.iter % param.display == 0
        start = positions.RewindPoint(self.net, self._exchange.statistics)
        try:
            loss, skipped = self._accumulator.run(self.iter)
            for _, on_gradients_ready in self._callbacks:
                on_gradients_ready()
            rate, norm = self.lr, self._gradient_norm(start)
            interrupts.atomic = True  # An update cannot be undone, so it must be made whole, and counted.
        except BaseException:
            interrupts.atomic = True
            start.rewind()
            raise
        self._losses.append(loss)
        if self._plateau.reached(self.iter, self._losses):
            rate = self.lr
        self._update.apply(self.iter, rate, norm, skipped)
        self._average.update(self.iter)
        self.iter, self._saved = self.iter + 1, False
        self._waited, self._unreported = self._waited + self._world.waited - waited, self._unreported + 1
        interrupts.atomic = False
        self.listener.on_step(self.iter, loss)
        if param.display and (self.iter % param.display == 0 or self.iter == param.max_iter):
            self._report(rate)

    def _gradient_norm(self, start: positions.RewindPoint | None) -> float:
        if not math.isfinite(norm := self._update.gradient_norm()):
            raise self._accumulator.diagnose(self.iter, start)
        return norm

    def _report(self, rate: float) -> None:
        """Report on training. Scalar outputs are averaged over the ranks; others are about this rank's samples."""
        world, outputs = self._world, read_outputs(self.net)
        outputs |= {name: world.mean(value).astype(np.float32) for name, value in outputs.items() if not value.shape}
        average, waited = math.fsum(self._losses) / len(self._losses), world.mean(self._waited / self._unreported)
        self._waited, self._unreported = 0.0, 0
        self.listener.on_report(Report(self.iter, "train", outputs, average, rate, waited=float(waited)))

    def _test(self, interrupts: Interrupts) -> bool:
        """Run the tests, and tell whether they finished before a request to stop."""

        def stopping() -> bool:
            interrupts.deliver()
            return self._stopping

        done = self.tests.run(self.iter, self.listener, stopping=stopping)
        if done and self.tests.early_stopping.active:
            self._saved = False
        return done

    def _on_every_rank(self, error: BaseException) -> bool:
        """Whether all ranks have met the error, so that they can still act together."""
        return self.ranks == 1 or isinstance(error, SharedError)

    @contextmanager
    def _saving_on_error(self, start: int) -> Iterator[None]:
        """Keep the work since `start`, if it is sound and all ranks have met the error."""
        try:
            yield
        except Exception as error:
            if self._on_every_rank(error) and not isinstance(error, Diverged):
                try:
                    self._save_last(self.iter != start)
                except DemitasseError as second:  # The first error is the one to raise.
                    notice(str(second))
            raise

    def _save_last(self, wanted: bool) -> None:
        if wanted and not self._saved:
            self._snapshot(last=True)

    def _snapshot(self, *, last: bool) -> Path:
        parts = self._prepare_snapshot()
        path = Path(self._world.first(lambda: str(self._writer.save(*parts, last=last))))
        self._saved = True
        self.listener.on_snapshot(path)
        return path

    def _start_snapshot(self) -> None:
        """Take a snapshot, which rank 0 writes while training goes on, unless a script may count on its files."""
        try:
            parts = self._prepare_snapshot()
            self._world.first(lambda: self._writer.start(*parts))
            self._saved = self._writing = True
        except Diverged:
            raise
        except DemitasseError as error:
            store.warn_of_skipping(f"the snapshot of iteration {self.iter}", error)
        if self._world.any(bool(self._callbacks) or not getattr(self.listener, "background_snapshots", False)):
            self._finish_snapshot()

    def _finish_snapshot(self) -> None:
        """Wait for the snapshot that is being written, if any, and tell the listener."""
        if self._writing:
            path = self._world.first(self._writer.finish)
            self._writing = False
            if path:
                self.listener.on_snapshot(Path(path))
            else:
                self._saved = False

    def _prepare_snapshot(self) -> tuple[pb.SolverState, Sequence[Array], Path | None]:
        """Bring rank 0's arrays up to date. Gives the state, the average of the weights, and the file of the best."""
        self._finish_snapshot()
        self._average.check_not_in_use()
        for arena in self._update.history:
            self._exchange.complete(arena)
        check_weights(self.net, self.iter, self._update.history)
        if self.param.snapshot_diff:
            with self.net.parameters.updating():
                self._exchange.complete(self.net.parameters.gradients)
        state = pb.SolverState(
            iter=self.iter,
            current_step=steps_down(self.param, max(self.iter - 1, 0)),
            seed=self.net.clock.seed,
            nets=[positions.progress_of(self._world, net) for net in (self.net, *self.test_nets)],
            recent_losses=self._losses,
            type=self.type,
            tested=self.tests.tested_at == self.iter,
            best=self.tests.early_stopping.best,
            tuning=choices_of(self.net),
            global_batch=self._global_batch(),
        )
        self._plateau.store(state)
        return state, self._average.arenas, self.tests.best_weights()

    def _global_batch(self) -> int:
        """The samples in an update, or 0 without a data layer."""
        return next((feed.batch_size for feed in self.net.feeds.values()), 0) * self.param.iter_size * self.ranks


def read_settings(source: StrPath | pb.SolverParameter) -> pb.SolverParameter:
    if not isinstance(source, pb.SolverParameter):
        return read_solver(source)
    param = copy.deepcopy(source)
    upgrade_solver(param)
    return param


def _newest(param: pb.SolverParameter) -> tuple[str, int | None] | None:
    """The path and the seed of the snapshot that `resume` asks for, if there is one."""
    snapshot = store.newest_snapshot(store.snapshot_prefix(param)) if param.resume else None
    return (str(snapshot.path), snapshot.seed) if snapshot else None
