"""Judging each test against the earlier ones: to keep the best weights, and to stop when they no longer improve."""

import math

from ...common.errors import DemitasseError, suggestion
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..reports import Report


class Judge:
    """Follows `monitor` in the reports of the first test net. `best` is its state, which snapshots hold."""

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
        """Scores of another output do not count."""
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
    if maker.type != "Accuracy" and not maker.is_loss:
        fix = 'set monitor_goal to "min" or "max"'
        raise DemitasseError(f'is more of "{name}" better, or less?', at=param, field="monitor", fix=fix)
    return "min" if maker.is_loss else "max"
