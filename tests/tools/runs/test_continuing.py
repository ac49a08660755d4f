"""Which folder a run gets when no --out names one: from a snapshot, and from a script."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from training_files import write_solver

from demitasse import get_solver
from demitasse.nets.run_folder import read_run
from demitasse.solvers import solver as solver_module
from demitasse.tools.main import main
from demitasse.tools.runs.scripted import record_solvers


def train(*flags):
    assert main(["train", "--solver", "solver.prototxt", *flags]) == 0


def iterations(folder):
    return [record["iter"] for record in read_run(folder).metrics()]


@pytest.fixture
def _recording():
    record_solvers()
    yield
    solver_module.NEW_SOLVER_HOOKS.clear()


@pytest.mark.parametrize(
    ("setting", "flags", "prefix"),
    [("snapshot_prefix: 'kept/x'", [], "kept/x"), ("", [], "runs/tiny-1/tiny"), ("", ["--out", "own"], "own/tiny")],
)
def test_the_newest_snapshot_goes_on_in_its_folder_and_an_older_one_does_not(setting, flags, prefix):
    write_solver(f"max_iter: 4 display: 2 snapshot: 2 {setting}")
    train(*flags)
    folder = Path("own" if flags else "runs/tiny-1")
    train("--snapshot", f"{prefix}_iter_4.solverstate", "--max-iter", "6")
    assert iterations(folder) == [2, 4, 6]
    final = (folder / "final.caffemodel").read_bytes()
    train("--snapshot", f"{prefix}_iter_2.solverstate", "--lr", "0.5")
    assert (iterations(folder), (folder / "final.caffemodel").read_bytes()) == ([2, 4, 6], final)
    assert iterations("runs/tiny-1" if flags else "runs/tiny-2") == [4]


def test_final_weights_without_a_snapshot_are_not_lost():
    write_solver("max_iter: 3 display: 1 snapshot: 2 snapshot_after_train: false snapshot_prefix: 'x'")
    train()
    train("--snapshot", "x_iter_2.solverstate")
    assert sorted(os.listdir("runs")) == ["tiny-1", "tiny-2"]


@pytest.mark.usefixtures("_recording")
def test_a_script_resumes_in_its_folder():
    write_solver("display: 2 snapshot: 2 test_interval: 4", random_seed=None)
    get_solver("solver.prototxt")  # It never steps, and gets no folder.
    get_solver("solver.prototxt").step(5)
    solver = get_solver("solver.prototxt")
    solver.restore("solver_iter_4.solverstate")
    solver.step(2)
    assert (os.listdir("runs"), iterations("runs/tiny-1")) == (["tiny-1"], [0, 2, 4, 4, 6])
    assert read_run("runs/tiny-1").weights.name == "solver_iter_6.caffemodel"
    solver.restore("solver_iter_2.solverstate")
    solver.step(2)
    assert (iterations("runs/tiny-1"), iterations("runs/tiny-2")) == ([0, 2, 4, 4, 6], [4])


def test_plot_draws_a_script_that_displays_nothing():
    write_solver()
    Path("script.py").write_text("import demitasse\ndemitasse.SGDSolver('solver.prototxt').step(40)")
    subprocess.run([sys.executable, "-m", "demitasse.tools", "run", "--runs", "mine", "script.py"], check=True)
    assert iterations("mine/tiny-1") == [20, 40]
    assert main(["plot", "mine/tiny-1"]) == 0
