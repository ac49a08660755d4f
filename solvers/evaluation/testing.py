"""The tests during a run: when they fall due, and what follows from their results."""

from collections.abc import Callable
from pathlib import Path

from ...cluster import World
from ...common.errors import DemitasseError
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..config.settings import only_scores
from ..divergence import check_weights
from ..reports import Listener, Report
from ..snapshots.positions import Mark
from ..snapshots.state_files import Snapshot
from ..snapshots.store import best_beside, duplicate, go_on_without, prepare_folder, snapshot_prefix, weights_name
from .best import Judge
from .scoring import Scorer


class Tests:
    """`nets` are the training net and then the test nets."""

    def __init__(self, world: World, param: pb.SolverParameter, nets: list[Net]) -> None:
        self._world, self._param = world, param
        self._net, *self._test_nets = nets
        lengths = param.test_iter or [None] * len(self._test_nets)
        self._scorers = {
            index: Scorer(world, net, batches)
            for index, (net, batches) in enumerate(zip(self._test_nets, lengths, strict=True))
            if batches != 0  # As in Caffe, such a net is there for a script to run.
        }
        self.judge = Judge(param, [self._test_nets[index] for index in self._scorers])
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
        starts = [Mark(net) for net in self._test_nets]
        reports: list[Report] = []
        try:
            for index, scorer in self._scorers.items():
                if (scores := scorer.score(stopping)) is None:
                    return False
                reports.append(Report(iteration, "test", *scores, test_net=index))
        finally:
            if len(reports) < len(self._scorers):
                for start in starts:
                    start.rewind()
        self.tested_at = iteration
        if self.judge.active:
            is_best = self.judge.beats_best(reports[0]) and (not self._param.keep_best or self._save_best(iteration))
            self.judge.note(reports[0], is_best=is_best)
        for report in reports:
            listener.on_report(report)
        return True

    def resume(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.tested_at = state.iter if state.tested and not only_scores(self._param) else None
        self.judge.resume(state.best)
        self._resumed_best = best_beside(snapshot.path) if self._keeps_best else None

    def rewind_best(self) -> None:
        """Make `best_path` the best that a restored snapshot knew. It waits for the run to go on, unlike `resume`."""
        source, self._resumed_best = self._resumed_best, None
        if source:
            self._world.first(lambda: _put_back(source, self.best_path))

    def best_weights(self) -> Path | None:
        """The file for a snapshot to keep."""
        return (self._resumed_best or self.best_path) if self._keeps_best else None

    @property
    def _keeps_best(self) -> bool:
        return self._param.keep_best and self.judge.best.HasField("value")

    def _save_best(self, iteration: int) -> bool:
        """If the disk is full, the run goes on, and the earlier best remains the one to beat."""

        def save() -> bool:
            try:
                prepare_folder(self.best_path.parent)
                self._net.save(self.best_path)
            except DemitasseError as error:
                go_on_without(f"the best weights, of iteration {iteration}", error)
                return False
            return True

        check_weights(self._net, iteration)
        return self._world.first(save)


def _put_back(source: Path, best_path: Path) -> None:
    if source.is_file():
        duplicate(source, best_path)
