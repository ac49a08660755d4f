from pathlib import Path

import numpy as np
import pytest
from training_files import NET, solver_for, weights_of, write_solver, write_steep_net

from demitasse import DemitasseError, get_solver


def test_divergence_stops_the_run_and_reaches_no_snapshot():
    solver = solver_for("max_iter: 9")
    solver.step(2)
    solver.net.params["conv"][0].data[...] = np.nan
    with pytest.raises(DemitasseError, match=r'layer "conv" .* diverged at iteration 2'):
        solver.solve()
    with pytest.raises(DemitasseError, match="weights are not finite"):
        solver.snapshot()
    assert not list(Path().glob("*_iter_*"))


def test_a_layer_is_named_even_if_it_was_fused_away():
    log = 'layer { name: "log" type: "Log" bottom: "conv" top: "conv" }\nlayer { name: "drop"'
    Path("net.prototxt").write_text(NET.replace('layer { name: "drop"', log))
    with pytest.raises(DemitasseError, match=r'layer "log" .* iteration 0: the loss is nan'):
        get_solver(write_solver(), keep=[]).step(1)


@pytest.mark.parametrize(("iter_size", "zero_at"), [(1, 2), (3, 6), (3, 0)])
@pytest.mark.parametrize("text", ["", "clip_gradients: 1"])
def test_a_gradient_that_is_not_finite_names_its_layer_and_changes_nothing(text, iter_size, zero_at):
    write_steep_net(zero_at)
    solver = get_solver(write_solver(f"iter_size: {iter_size} snapshot: 1 {text}", base_lr=1e-12), keep=[])
    solver.step(good := zero_at // iter_size)
    before = weights_of(solver.net)
    with pytest.raises(DemitasseError, match=rf'layer "log" .* iteration {good}: the gradient is not finite'):
        solver.step(1)
    assert weights_of(solver.net) == before
    assert len(list(Path().glob("*.solverstate"))) == good


def test_apply_update_refuses_such_a_gradient():
    solver = solver_for()
    solver.net.params["fc"][1].diff[0] = np.inf
    with pytest.raises(DemitasseError, match=r'layer "fc"[\s\S]*the gradient of "fc/bias'):
        solver.apply_update()


def test_history_that_overflows_reaches_no_snapshot():
    solver = solver_for('type: "Adam"')
    solver.net.params["fc"][1].diff[0] = 1e30
    solver.apply_update()
    with pytest.raises(DemitasseError, match="history is not finite"):
        solver.snapshot()
