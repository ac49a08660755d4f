from pathlib import Path

import numpy as np
import pytest
from data_files import write_idx
from training_files import NET, solver_for, weights_of

from demitasse.proto import DemitasseError, blob_to_array, read_binary, read_weights, write_binary
from demitasse.proto import caffe_pb2 as pb

BUSY = "max_iter: 12 iter_size: 2 display: 1 average_loss: 3 test_iter: 3 test_interval: 2 weight_decay: 0.01"


def state_in(path):
    return read_binary(path, pb.SolverState, "snapshot")


@pytest.mark.parametrize("at", [4, 5])
def test_a_resumed_run_is_bit_identical(at):
    whole = solver_for(f"{BUSY} snapshot: {at}")
    whole.solve()
    resumed = solver_for(f'{BUSY} snapshot_prefix: "again"', random_seed=None)
    resumed.solve(f"solver_iter_{at}.solverstate")
    assert weights_of(resumed.net) == weights_of(whole.net)
    seen = resumed.listener.summary()
    assert seen == whole.listener.summary()[-len(seen) :]
    assert state_in("again_iter_12.solverstate").history == state_in("solver_iter_12.solverstate").history


def test_a_stop_during_a_test_resumes_exactly(monkeypatch):
    whole, stopped, resumed = (solver_for(BUSY) for _ in range(3))
    whole.solve()
    stopped.step(4)
    net = stopped.test_nets[0]
    forward = net.run_forward
    monkeypatch.setattr(net, "run_forward", lambda: stopped.stop() or forward())
    stopped.solve()
    assert stopped.listener.snapshots == ["solver_iter_4.solverstate"]
    resumed.solve("solver_iter_4.solverstate")
    assert stopped.listener.summary() + resumed.listener.summary() == whole.listener.summary()


def test_bad_data_ends_the_run_with_a_snapshot():
    Path("net.prototxt").write_text(NET.replace("shuffle: true", ""))
    write_idx("train-labels.idx", np.uint8([0] * 9 + [7] * 13))
    solver = solver_for("max_iter: 9")
    with pytest.raises(DemitasseError, match="label 7"):
        solver.solve()
    assert solver.listener.snapshots == ["solver_iter_2.solverstate"]


@pytest.mark.parametrize(
    ("text", "stems"),
    [
        ("", ["solver_iter_5"]),
        ("snapshot: 5", ["solver_iter_5"]),
        ('snapshot: 2 snapshot_prefix: "a/b/c"', ["a/b/c_iter_2", "a/b/c_iter_4", "a/b/c_iter_5"]),
        ('snapshot: 3 snapshot_prefix: "a/" snapshot_after_train: false', ["a/solver_iter_3"]),
    ],
)
def test_snapshots_have_caffes_names(text, stems):
    solver = solver_for(f"max_iter: 5 {text}")
    solver.solve()
    assert solver.listener.snapshots == [f"{stem}.solverstate" for stem in stems]
    assert [state_in(path).learned_net for path in solver.listener.snapshots] == [f"{x}.caffemodel" for x in stems]


def test_history_is_stored_as_caffe_does():
    solver = solver_for("snapshot_diff: true")
    before = solver.net.params["conv"][0].data.copy()
    solver.step(1)
    history = [blob_to_array(blob) for blob in state_in(solver.snapshot()).history]
    assert [array.shape for array in history] == [(5, 1, 3, 3), (5,), (5,), (5,), (1,), (3, 45), (3,)]
    np.testing.assert_allclose(history[0], before - solver.net.params["conv"][0].data, atol=1e-7)
    assert read_weights("solver_iter_1.caffemodel")["conv"][0].diff


def test_caffes_own_state_resumes_with_the_data_from_its_start(caplog):
    first = solver_for()
    first.step(3)
    ours = state_in(first.snapshot())
    write_binary("caffe.solverstate", pb.SolverState(iter=3, learned_net=ours.learned_net, history=ours.history))
    solver = solver_for()
    solver.step(1)
    solver.restore("caffe.solverstate")
    assert (solver.iter, solver.net.feeds["data"].position) == (3, 0)
    assert weights_of(solver.net) == weights_of(first.net)
    assert "the data starts again" in caplog.text


def test_version_1_still_resumes():
    """The fixture is the snapshot of this solver after three steps."""
    whole, resumed = solver_for(BUSY), solver_for(BUSY, random_seed=None)
    whole.step(6)
    resumed.restore(Path(__file__).parent / "version_1/solver_iter_3.solverstate")
    resumed.step(3)
    # Engines and processors round differently.
    assert resumed.listener.losses == pytest.approx(whole.listener.losses[3:], rel=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: setattr(state, "format_version", 2), "newer demitasse"),
        (lambda state: state.history.pop(), "history for 6 parameters"),
        (lambda state: state.history[0].CopyFrom(state.history[1]), r'shape \(5,\) for "conv/weights"'),
        (lambda state: setattr(state, "learned_net", "gone.caffemodel"), "cannot find the snapshot's weights"),
        (lambda state: state.ClearField("nets"), "damaged"),
    ],
)
def test_a_refused_snapshot_changes_nothing(change, message):
    solver = solver_for()
    state = state_in(solver.snapshot())
    change(state)
    write_binary("changed.solverstate", state)
    solver.step(1)
    before = weights_of(solver.net)
    with pytest.raises(DemitasseError, match=message):
        solver.restore("changed.solverstate")
    assert (solver.iter, weights_of(solver.net)) == (1, before)


def test_weights_are_not_a_snapshot():
    solver = solver_for()
    solver.snapshot()
    with pytest.raises(DemitasseError, match=r"give the \.solverstate"):
        solver.restore("solver_iter_0.caffemodel")
