"""A solver as an unchanged pycaffe script uses it."""

import gc
import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from training_files import solver_for, write_solver

from demitasse import DemitasseError, get_solver


@pytest.mark.parametrize(
    ("before", "shown"),
    [
        ("", True),
        ("caffe.init_log()", True),
        ("caffe.init_log(1)", False),
        ("os.environ['GLOG_minloglevel']='2'", False),
    ],
)
def test_it_reports_as_display_says(before, shown):
    solver = solver_for("display: 2 test_interval: 3 snapshot: 4")
    solver.step(4)
    text = f"import os, demitasse as caffe\n{before}\ncaffe.SGDSolver('solver.prototxt').step(4)"
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True, env=os.environ, check=True)
    losses, test = solver.listener.losses, solver.listener.reports[0]
    expected = [f"Iteration {i}, loss = {losses[i - 1]:g}" for i in (1, 2, 4)] * shown
    assert [line for line in done.stderr.splitlines() if ", loss = " in line] == expected
    assert (f"Test net output #0: accuracy = {test.outputs['accuracy']:g}" in done.stderr) == shown
    assert ("solver_iter_4.solverstate" in done.stderr) == shown
    assert not done.stdout


def test_a_test_net_with_test_iter_0_is_built_but_not_run():
    solver = solver_for("test_iter: [0, 4] test_interval: 1 max_iter: 2")
    solver.solve()
    assert [net.clock.passes for net in solver.test_nets] == [0, 12]
    assert {report.test_net for report in solver.listener.reports} == {1}
    with pytest.raises(DemitasseError, match="test_iter must not be 0"):
        solver_for("test_iter: 0 test_interval: 1 patience: 1")


def test_a_solver_that_only_scores_needs_no_rate_until_it_steps():
    solver = solver_for("max_iter: 0 test_interval: 1", base_lr=None, lr_policy=None)
    solver.solve()
    assert [report.phase for report in solver.listener.reports] == ["test"]
    with pytest.raises(DemitasseError, match="base_lr is missing"):
        solver.step()


@pytest.mark.parametrize("engine", ["kernels", "reference"])
@pytest.mark.parametrize("keep", [None, []])
def test_a_dropped_solver_frees_its_memory_at_once(engine, keep):
    path = write_solver('type: "Adam" max_iter: 3 test_interval: 2 display: 1 keep_best: true snapshot: 2')
    gc.disable()
    try:
        solver = get_solver(path, keep=keep, engine=engine)
        solver.solve()
        solver.solve(Path("solver_iter_2.solverstate"))
        arrays = [solver.net.parameters.values, solver.net.parameters.gradients, *solver._update.history]
        owners = [weakref.ref(each) for each in (solver, solver.net, *solver.test_nets, *(a.base for a in arrays))]
        del solver, arrays
        assert [type(each()) for each in owners if each() is not None] == []
    finally:
        gc.enable()
