from pathlib import Path

import numpy as np
import pytest
from training_files import solver_for, weights_of

import demitasse as caffe
from demitasse.solvers.evaluation.scoring import Scorer

NAN = float("nan")


def scripted(monkeypatch, text, scores, **changes):
    """A solver whose test at iteration i has scores[i] as its accuracy and as its loss."""
    solver = solver_for(f"max_iter: {len(scores) - 1} test_interval: 1 {text}", **changes)
    weights = {}

    def score(self, stopping):
        weights[solver.iter] = weights_of(solver.net)
        return {"accuracy": np.array(scores[solver.iter])}, scores[solver.iter]

    monkeypatch.setattr(Scorer, "score", score)
    return solver, weights


@pytest.mark.parametrize(
    ("text", "scores", "best", "end"),
    [
        ("", [5, 3, 4, 3, 6], 1, 4),
        ("patience: 2", [5, 3, 4, 2, 2, 3, 1], 3, 5),
        ('patience: 2 monitor: "accuracy"', [1, 3, 2, 2, 9], 1, 3),
        ('patience: 2 monitor: "accuracy" monitor_goal: "min"', [1, 3, 2, 0], 0, 2),
        ("patience: 2 min_improvement: 1", [9, 8.5, 7.9, 7.5, 7.2, 0], 4, 4),
        ("patience: 2", [NAN, 5, NAN, NAN, 1], 1, 3),
    ],
)
def test_the_best_weights_are_kept_and_patience_ends_the_run(monkeypatch, text, scores, best, end):
    solver, weights = scripted(monkeypatch, f"keep_best: true {text}", scores)
    solver.solve()
    assert (solver.iter, solver.finished, solver.tests.early_stopping.best.iter) == (end, True, best)
    assert weights_of(caffe.Net("net.prototxt", caffe.TRAIN, weights="solver_best.caffemodel")) == weights[best]


@pytest.mark.parametrize(("at", "patience", "end"), [(2, 3, 4), (3, 3, 4), (4, 3, 4), (4, 4, 5)])
def test_a_resumed_run_remembers_the_best_and_its_patience(monkeypatch, at, patience, end):
    scores = [5, 1, 2, 3, 2, 2, 0]
    scripted(monkeypatch, "patience: 3 keep_best: true snapshot: 1", scores)[0].solve()
    best = Path("solver_best.caffemodel").read_bytes()
    solver, _ = scripted(monkeypatch, f"patience: {patience} keep_best: true", scores)
    solver.solve(f"solver_iter_{at}.solverstate")
    assert (solver.iter, solver.tests.early_stopping.best.iter) == (end, 1)
    assert Path("solver_best.caffemodel").read_bytes() == best


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patience: 2", "patience needs tests during training"),
        ('keep_best: true test_interval: 1 monitor: "acuracy"', 'did you mean "accuracy"'),
        ('keep_best: true test_interval: 1 monitor_goal: "up"', '"min" or "max"'),
    ],
)
def test_what_cannot_be_judged_is_refused(text, message):
    with pytest.raises(caffe.DemitasseError, match=message):
        solver_for(text)


def test_going_back_rewinds_the_best_weights_and_loses_none(monkeypatch):
    scripted(monkeypatch, "keep_best: true snapshot: 1", [5, 3, 4, 1])[0].solve()
    early, late = (Path(f"solver_iter_{at}.best.caffemodel").read_bytes() for at in (2, 3))
    assert early != late == Path("solver_best.caffemodel").read_bytes()
    solver, _ = scripted(monkeypatch, "keep_best: true", [5, 3, 4], base_lr=0.01)
    solver.solve("solver_iter_2.solverstate")
    assert Path("solver_best.caffemodel").read_bytes() == early
    assert Path("solver_iter_3.best.caffemodel").read_bytes() == late


def test_the_best_weights_of_a_snapshot_are_pruned_with_it(monkeypatch):
    scripted(monkeypatch, "keep_best: true snapshot: 1 snapshot_keep: 1", [5, 3, 4])[0].solve()
    assert sorted(map(str, Path().glob("*best*"))) == ["solver_best.caffemodel", "solver_iter_2.best.caffemodel"]
