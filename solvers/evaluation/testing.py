"""The tests during a run: when they fall due, early stopping, and keeping the best weights."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from ...cluster import World
from ...common.errors import DemitasseError, suggestion
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..config.validation import only_scores
from ..divergence import check_weights
from ..listeners import Listener, Report
from ..snapshots.positions import RewindPoint
from ..snapshots.state_files import Snapshot
from ..snapshots.store import best_beside, duplicate, prepare_folder, snapshot_prefix, warn_of_skipping, weights_name
from .scoring import Scorer


class Tests:
    """Runs a solver's tests when they fall due. `nets` are the training net and then the test nets.

    The weights to test, and to save as the best, are those that the nets hold within `tested_weights()`.
    """

    def __init__(
        self,
        world: World,
        param: pb.SolverParameter,
        nets: list[Net],
        tested_weights: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._world, self._param, self._tested_weights = world, param, tested_weights
        self._net, *self._test_nets = nets
        lengths = param.test_iter or [None] * len(self._test_nets)
        self._scorers = {
            index: Scorer(world, net, batches, param)
            for index, (net, batches) in enumerate(zip(self._test_nets, lengths, strict=True))
            if batches != 0  # As in Caffe, such a net is there for a script to run.
        }
        self.early_stopping = EarlyStopping(param, [self._test_nets[index] for index in self._scorers])
        self.tested_at: int | None = None
        self.best_path = Path(weights_name(f"{snapshot_prefix(param)}_best", self._net))
        """Where `keep_best` saves."""
        self._resumed_best: Path | None = None
        for net in self._test_nets:
            net.debug_info |= param.debug_info

    def done(self, iteration: int) -> bool:
        return self.tested_at == iteration or not self._scorers

    def due(self, iteration: int) -> bool:
        param = self._param
        if not param.test_interval or self.done(iteration) or not (iteration or param.test_initialization):
            return False
        return (iteration - param.test_offset) % param.test_interval == 0

    def run(self, iteration: int, listener: Listener, *, stopping: Callable[[], bool]) -> bool:
        """Test every test net. A round that is cut short is undone, so that a resumed run repeats it exactly."""
        with self._tested_weights():
            reports = self._judge(iteration, stopping)
        for report in reports or ():
            listener.on_report(report)
        return reports is not None

    def _judge(self, iteration: int, stopping: Callable[[], bool]) -> list[Report] | None:
        starts = [RewindPoint(net) for net in self._test_nets]
        reports: list[Report] = []
        try:
            for index, scorer in self._scorers.items():
                if (scores := scorer.score(stopping)) is None:
                    return None
                reports.append(Report(iteration, "test", *scores, test_net=index))
        finally:
            if len(reports) < len(self._scorers):
                for start in starts:
                    start.rewind()
        self.tested_at = iteration
        if self.early_stopping.active:
            is_best = self.early_stopping.beats_best(reports[0]) and (
                not self._param.keep_best or self._save_best(iteration)
            )
            self.early_stopping.note(reports[0], is_best=is_best)
        return reports

    def resume(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.tested_at = state.iter if state.tested and not only_scores(self._param) else None
        self.early_stopping.resume(state.best)
        self._resumed_best = best_beside(snapshot.path) if self._keeps_best else None

    def rewind_best(self) -> None:
        """Make `best_path` the best that a restored snapshot knew. It waits for the run to go on, unlike `resume`."""
        source, self._resumed_best = self._resumed_best, None
        if source:
            self._world.first(lambda: duplicate(source, self.best_path) if source.is_file() else None)

    def best_weights(self) -> Path | None:
        """The file for a snapshot to keep."""
        return (self._resumed_best or self.best_path) if self._keeps_best else None

    @property
    def _keeps_best(self) -> bool:
        return self._param.keep_best and self.early_stopping.best.HasField("value")

    def _save_best(self, iteration: int) -> bool:
        """Save the best weights. If the disk is full, the run goes on, and the earlier best remains the one to beat."""

        def save() -> bool:
            try:
                prepare_folder(self.best_path.parent)
                self._net.save(self.best_path)
            except DemitasseError as error:
                warn_of_skipping(f"the best weights, of iteration {iteration}", error)
                return False
            return True

        check_weights(self._net, iteration)
        return self._world.first(save)


class EarlyStopping:
    """Tracks the best `monitor` of the first test net, and the tests since it improved. Snapshots hold `best`."""

    def __init__(self, param: pb.SolverParameter, test_nets: list[Net]) -> None:
        self._param, self.active = param, bool(param.patience or param.keep_best)
        self.best = pb.BestTest(monitor=param.monitor)
        self._sign = 1 if self.active and _goal(param, test_nets) == "max" else -1

    @property
    def out_of_patience(self) -> bool:
        return 0 < self._param.patience <= self.best.stale_tests

    def beats_best(self, report: Report) -> bool:
        return self._gain(report, self.best.value if self.best.HasField("value") else None) > 0

    def note(self, report: Report, *, is_best: bool) -> None:
        best = self.best
        if is_best:
            best.value, best.iter = self._value(report), report.iter
        if self._gain(report, best.to_beat if best.HasField("to_beat") else None) > self._param.min_improvement:
            best.to_beat, best.stale_tests = self._value(report), 0
        else:
            best.stale_tests += 1

    def resume(self, best: pb.BestTest) -> None:
        """Take over a snapshot's best test, unless it monitored another output."""
        self.best.CopyFrom(best if best.monitor == self._param.monitor else pb.BestTest(monitor=self._param.monitor))

    def _value(self, report: Report) -> float:
        return float(report.outputs[self._param.monitor].mean()) if self._param.monitor else report.loss

    def _gain(self, report: Report, earlier: float | None) -> float:
        if not math.isfinite(value := self._value(report)):
            return -math.inf
        return math.inf if earlier is None else self._sign * (value - earlier)


def _goal(param: pb.SolverParameter, test_nets: list[Net]) -> str:
    """Whether `monitor` should rise or fall."""
    field, name = "patience" if param.patience else "keep_best", param.monitor
    if not test_nets or not param.test_interval:
        fix = "give the net a data layer for the TEST phase, and set test_interval; test_iter must not be 0"
        raise DemitasseError(f"{field} needs tests during training", at=param, field=field, fix=fix)
    net = test_nets[0]
    if name not in net.outputs and (name or not net.graph.losses):
        raise DemitasseError(
            f'the test net has no output "{name}"' if name else f"the test net has no loss for {field} to go by",
            at=param,
            field="monitor" if name else field,
            expected="monitor to be one of " + ", ".join(net.outputs),
            fix=suggestion(name, net.outputs),
        )
    if param.monitor_goal != "auto":
        return param.monitor_goal
    if not name or net.blob_loss_weights[name] > 0:
        return "min"
    maker = [step.node for step in net.graph.steps if name in step.node.spec.top][-1]
    if maker.type not in ("Accuracy", "DetectionEvaluate") and not maker.is_loss:
        fix = 'set monitor_goal to "min" or "max"'
        raise DemitasseError(f'is more of "{name}" better, or less?', at=param, field="monitor", fix=fix)
    return "min" if maker.is_loss else "max"
