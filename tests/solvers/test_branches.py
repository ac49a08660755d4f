"""Parameters on a branch that was not taken."""

import numpy as np
import pytest
from training_files import solver_for, weights_of, write_choices

from demitasse import DemitasseError
from demitasse.solvers.snapshots.state_files import read_snapshot


def state_of(solver, layer):
    """The layer's weights and history."""
    names = [blob.name for blob in solver.net.parameters.blobs]
    history = zip(names * 2, read_snapshot(solver.snapshot()).history, strict=False)
    arrays = [blob.data for blob in solver.net.params[layer]] + [x for name, x in history if name.startswith(layer)]
    return np.concatenate([array.ravel() for array in arrays]).tobytes()


@pytest.mark.parametrize("engine", ["kernels", "reference"])
@pytest.mark.parametrize("text", ["", 'type: "AdamW" clip_gradients: 0.1', "local_lr_auto: true"])
def test_a_skipped_layer_keeps_its_weights_and_history(text, engine, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", engine)
    write_choices([1, 0, 0, 1])
    solver = solver_for(f"weight_decay: 0.1 {text}")
    states = []
    for _ in range(4):
        solver.step(1)
        states.append({layer: state_of(solver, layer) for layer in ("inner", "norm", "outer")})
    for layer, distinct in (("inner", 2), ("norm", 2), ("outer", 4)):
        assert len({state[layer] for state in states}) == distinct
    assert states[0]["inner"] == states[2]["inner"]


@pytest.mark.parametrize(("choices", "changes"), [([1, 0], True), ([0, 1], True), ([0, 0], False)])
def test_one_batch_of_an_iteration_is_enough(choices, changes):
    write_choices([1, 1, *choices])
    solver = solver_for("weight_decay: 0.1 iter_size: 2")
    solver.step(1)
    before = weights_of(solver.net)["inner/0"]
    solver.step(1)
    assert (weights_of(solver.net)["inner/0"] != before) == changes


def test_sync_bn_is_refused_in_a_branch():
    write_choices([1])
    with pytest.raises(DemitasseError, match=r'layer "norm" .* sync_bn cannot serve a layer in a branch'):
        solver_for("sync_bn: true")
