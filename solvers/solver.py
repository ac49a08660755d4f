"""The training loop, with pycaffe's interface."""

import copy
import math
import secrets
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..cluster import SharedError, World, join
from ..nets.net import Net
from ..proto import DemitasseError, locate, notice, read_solver, resolve_path, upgrade_solver, write_binary
from ..proto import caffe_pb2 as pb
from ..proto.files import StrPath
from . import snapshots
from .agreement import check_agreement, facts_of
from .divergence import Diverged, check_weights, diverged
from .exchange import exchange_for
from .net_specs import specs_to_test, train_spec
from .reports import Listener, Report
from .schedule import learning_rate, steps_down
from .scoring import Scorer, read_outputs
from .settings import check_settings, check_type
from .update import Update


class SGDSolver:
    """Stochastic gradient descent with momentum, as a solver's .prototxt or a SolverParameter describes it.

    `net` is the training net, `test_nets` share its weights, `iter` counts the updates made, and `param` is a copy of
    the settings. `keep` and `engine` are as for `Net`. The solver prints only notices: to follow it, set `listener`.

    Under mpirun it is `rank` of `ranks` solvers that train one net together, unless it is to work `alone`. Every rank
    must then make the same calls, except of `stop`.
    """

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
        self.param = param = _read(source)
        if param.type != "SGD":
            notice(locate(f'SGDSolver runs SGD, although type is "{param.type}"', at=param, field="type"))
        check_settings(param)
        world.set_timeout(param.stall_timeout)
        seed = world.broadcast(param.random_seed if param.random_seed >= 0 else secrets.randbits(63))
        self.net, *self.test_nets = nets = _build_nets(param, keep, engine, seed)
        if world.ranks > 1:
            check_agreement(world, facts_of(param, nets))
        if param.snapshot or param.snapshot_prefix:
            self._prepare_folder()
        self.iter = 0
        self.listener = Listener()
        lengths = param.test_iter or [None] * len(self.test_nets)
        self._scorers = [Scorer(world, net, batches) for net, batches in zip(self.test_nets, lengths, strict=True)]
        self._exchange = exchange_for(world, self.net, param, diffs_readable=keep is None)
        self._exchange.share_weights()
        self._update = Update(self.net, param, self._exchange)
        self._stepped = False
        self._waited, self._unreported = 0.0, 0
        self._losses: deque[float] = deque(maxlen=param.average_loss)
        self._stopping = False
        self._saved_at: int | None = None

    def step(self, iterations: int = 1) -> None:
        """Make this many updates, with the tests, reports and snapshots that fall due."""
        param, world = self.param, self._world
        if not self._stepped:  # A script may have loaded or drawn weights of its own by now.
            self._exchange.share_weights()
            self._stepped = True
        try:
            for _ in range(iterations):
                due = param.test_interval and self.iter % param.test_interval == 0
                if due and (self.iter or param.test_initialization) and not self._test():
                    return
                waited = world.waited
                loss = self._compute_gradients()
                rate = learning_rate(param, self.iter)
                self._update.apply(rate)
                self.iter += 1
                self._losses.append(loss)
                self._waited, self._unreported = self._waited + world.waited - waited, self._unreported + 1
                self.listener.on_step(self.iter, loss)
                if param.display and (self.iter % param.display == 0 or self.iter == param.max_iter):
                    self._report(rate)
                if param.snapshot and self.iter % param.snapshot == 0:
                    self.snapshot()
                if world.any(self._stopping):
                    return
        finally:
            self._stopping = False

    def solve(self, resume_file: StrPath | None = None) -> None:
        """Train until `max_iter`, take a snapshot if `snapshot_after_train`, and test.

        After `stop`, or a sample that cannot be read, it ends early with a snapshot.
        """
        if not self.param.HasField("max_iter"):
            raise DemitasseError("max_iter is missing", at=self.param, fix="add the number of updates to train for")
        if resume_file is not None:
            self.restore(resume_file)
        if self.param.snapshot_after_train:
            self._prepare_folder()
        start = self.iter
        try:
            self.step(self.param.max_iter - start)
        except DemitasseError as error:
            in_step = isinstance(error, SharedError) or (self.ranks == 1 and not isinstance(error, Diverged))
            if in_step and self.iter not in (start, self._saved_at):
                with suppress(DemitasseError):  # The first error is the one to tell.
                    self.snapshot()
            raise
        check_weights(self.net, self.iter)
        finished = self.iter >= self.param.max_iter
        if (self.param.snapshot_after_train or not finished) and self._saved_at != self.iter:
            self.snapshot()
        if finished:
            self._test()
            self._stopping = False

    def stop(self) -> None:
        """End `step` or `solve` after the update in progress. For listeners, signal handlers and other threads."""
        self._stopping = True

    def snapshot(self) -> Path:
        """Write PREFIX_iter_N.caffemodel and PREFIX_iter_N.solverstate, and return the path of the latter."""
        check_weights(self.net, self.iter)
        self._prepare_folder()
        stem = self._world.broadcast(f"{snapshots.snapshot_prefix(self.param)}_iter_{self.iter}")
        path = Path(f"{stem}.solverstate")
        self._exchange.complete(self._update.history)
        if self.param.snapshot_diff:
            with self.net.parameters.updating():
                self._exchange.complete(self.net.parameters.gradients)
        with self._world.together():
            if self.rank == 0:
                state = self._state(stem)
                # The weights go first, so that a .solverstate always has them.
                self.net.save(state.learned_net, diffs=self.param.snapshot_diff)
                write_binary(path, state)
        self._saved_at = self.iter
        self.listener.on_snapshot(path)
        return path

    def restore(self, path: StrPath) -> None:
        """Continue from a .solverstate, ours or Caffe's. If it is refused, nothing changes."""
        state = snapshots.read_state(path)
        check_agreement(self._world, {"the snapshot's iteration": state.iter, "the snapshot's seed": state.seed})
        history = snapshots.history_from_blobs(self.net, state.history, path)
        self.net.copy_from(snapshots.find_weights(state, path))
        snapshots.resume_nets([self.net, *self.test_nets], state, path)
        self._update.history[:] = history
        self._losses = deque(state.recent_losses, maxlen=self.param.average_loss)
        self.iter, self._saved_at = state.iter, None

    def _compute_gradients(self) -> float:
        """Sum the gradients of `iter_size` batches, and return their mean loss."""
        total = 0.0
        for index in range(self.param.iter_size):
            self._exchange.await_data()
            loss = self.net.run_forward()
            if not math.isfinite(loss):
                raise diverged(self.net, f"the loss is {loss}", self.iter)
            self._exchange.backward(accumulate=index > 0, last=index == self.param.iter_size - 1)
            total += loss
        return float(np.float32(self._exchange.settle(total / self.param.iter_size)))  # As a snapshot would store it.

    def _report(self, rate: float) -> None:
        """Outputs that are one number are averaged over the ranks. Others may be about this rank's own samples."""
        world, outputs = self._world, read_outputs(self.net)
        outputs |= {name: world.mean(value).astype(np.float32) for name, value in outputs.items() if not value.shape}
        average, waited = math.fsum(self._losses) / len(self._losses), world.mean(self._waited / self._unreported)
        self._waited, self._unreported = 0.0, 0
        self.listener.on_report(Report(self.iter, "train", outputs, average, rate, waited=float(waited)))

    def _test(self) -> bool:
        """Test every test net. A round that is cut short is undone, so that a resumed run repeats it exactly."""
        before = [snapshots.progress_of(net) for net in self.test_nets]
        reports = []
        try:
            for index, scorer in enumerate(self._scorers):
                if (scores := scorer.score(lambda: self._stopping)) is None:
                    return False
                reports.append(Report(self.iter, "test", *scores, test_net=index))
        finally:
            if len(reports) < len(self.test_nets):
                for net, progress in zip(self.test_nets, before, strict=True):
                    snapshots.set_progress(net, progress, net.clock.seed)
        for report in reports:
            self.listener.on_report(report)
        return True

    def _state(self, stem: str) -> pb.SolverState:
        return pb.SolverState(
            iter=self.iter,
            learned_net=f"{stem}.caffemodel",
            history=snapshots.history_to_blobs(self.net, self._update.history),
            current_step=steps_down(self.param, max(self.iter - 1, 0)),
            format_version=snapshots.FORMAT_VERSION,
            seed=self.net.clock.seed,
            nets=map(snapshots.progress_of, [self.net, *self.test_nets]),
            recent_losses=self._losses,
        )

    def _prepare_folder(self) -> None:
        with self._world.together():
            if self.rank == 0:
                snapshots.prepare_folder(Path(snapshots.snapshot_prefix(self.param)).parent)


def get_solver(
    source: StrPath | pb.SolverParameter,
    *,
    keep: Iterable[str] | None = None,
    engine: str | None = None,
    alone: bool = False,
) -> SGDSolver:
    """The solver that a .prototxt or a SolverParameter asks for by its `type`. The options are as for `SGDSolver`."""
    if not alone:
        join()  # First, so that a bad file gives one message, and not one from each rank.
    param = _read(source)
    check_type(param)
    return SGDSolver(param, keep=keep, engine=engine, alone=alone)


def _read(source: StrPath | pb.SolverParameter) -> pb.SolverParameter:
    if not isinstance(source, pb.SolverParameter):
        return read_solver(source)
    param = copy.deepcopy(source)
    upgrade_solver(param)
    return param


def _build_nets(param: pb.SolverParameter, keep: Iterable[str] | None, engine: str | None, seed: int) -> list[Net]:
    """The training net, then the test nets."""
    specs = [train_spec(param), *specs_to_test(param)]
    weights = [resolve_path(path.strip(), param, "weights") for paths in param.weights for path in paths.split(",")]
    tops = [{top for layer in spec.layer for top in layer.top} for spec in specs]
    names = None if keep is None else [keep] if isinstance(keep, str) else list(keep)
    nets: list[Net] = []
    for spec, own in zip(specs, tops, strict=True):
        # A name from one of the other nets is no mistake.
        kept = names and [name for name in names if name in own or not any(name in other for other in tops)]
        share = nets[0] if nets else None
        net = Net(spec, spec.state.phase, level=spec.state.level, keep=kept, engine=engine, seed=seed, share=share)
        for path in weights if net.parameters.blobs or not nets else ():
            net.copy_from(path)
        nets.append(net)
    if not nets[0].graph.losses:
        notice(locate("the net has no loss, so training gives it no gradients", at=specs[0]))
    return nets
