import errno
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from data_files import write_idx
from fuzzing import LONG, fuzz
from training_files import NET, solver_for, weights_of

from demitasse.common.errors import DemitasseError
from demitasse.kernels.plan import tuning
from demitasse.proto import blob_to_array, read_binary, read_weights, write_binary
from demitasse.proto import caffe_pb2 as pb
from demitasse.solvers.snapshots import store
from demitasse.solvers.snapshots.state_files import read_snapshot, write_snapshot

BUSY = "max_iter: 12 iter_size: 2 display: 1 average_loss: 3 test_iter: 3 test_interval: 2 weight_decay: 0.01"
FIXTURES = Path(__file__).parent
HDF5 = "snapshot_format: HDF5"
RECURRENT = """
layer { name: "data" type: "IdxData" top: "x" top: "label" transform_param { scale: 0.01 }
  idx_data_param { images: "train.idx" labels: "train-labels.idx" batch_size: 4 } }
layer { name: "goes on" type: "DummyData" top: "cont"
  dummy_data_param { shape { dim: 4 dim: 1 } data_filler { value: 1 } } }
layer { name: "lstm" type: "LSTM" bottom: "x" bottom: "cont" top: "h"
  recurrent_param { num_output: 3 weight_filler { type: "gaussian" std: 0.1 } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "h" bottom: "label" top: "loss" softmax_param { axis: 2 } }
"""


def state_in(path):
    return read_binary(path, pb.SolverState, "snapshot")


def saved():
    return sorted(path.name for path in Path().iterdir() if "_iter_" in path.name or "partial" in path.name)


def pairs(*iterations):
    return [f"solver_iter_{at}.{kind}" for at in iterations for kind in ("caffemodel", "solverstate")]


@pytest.mark.parametrize(
    ("at", "text", "net"),
    [(4, "", NET), (5, "", NET), (5, f'type: "Adam" {HDF5}', NET), (5, "", RECURRENT), (5, 'precision: "bf16"', NET)],
)
def test_a_resumed_run_is_bit_identical(at, text, net):
    Path("net.prototxt").write_text(net)
    whole = solver_for(f"{BUSY} {text} snapshot: {at}")
    whole.solve()
    resumed = solver_for(f'{BUSY} {text} snapshot_prefix: "again"', random_seed=None)
    resumed.solve(whole.listener.snapshots[0])
    assert weights_of(resumed.net) == weights_of(whole.net)
    assert resumed.net.precision == resumed.test_nets[0].precision == resumed.param.precision
    seen = resumed.listener.summary()
    assert seen == whole.listener.summary()[-len(seen) :]
    histories = (read_snapshot(solver.listener.snapshots[-1]).history for solver in (resumed, whole))
    assert all(map(np.array_equal, *histories))


def test_the_data_goes_on_where_it_was():
    write_idx("train.idx", np.zeros((5, 6, 6), np.uint8))
    write_idx("train-labels.idx", np.arange(5, dtype=np.uint8))
    net = NET.replace("batch_size: 4 shuffle: true", "batch_size: 2").replace("num_output: 3", "num_output: 5")
    Path("net.prototxt").write_text(net)
    solver_for("snapshot: 1").step(1)
    resumed = solver_for("resume: true")
    resumed.step(1)
    assert resumed.net.blobs["label"].data.tolist() == [2, 3]


def test_kernels_chosen_by_timing_are_part_of_a_snapshot(monkeypatch):
    monkeypatch.setattr(tuning.Tuning, "measure", lambda self, *_, **__: self.choices.update(problem="plan") or 1)
    tuned = solver_for("tune_seconds: 1 snapshot: 1")
    tuned.step(1)
    monkeypatch.delattr(tuning.Tuning, "measure")
    resumed = solver_for("tune_seconds: 1 resume: true")
    resumed.step(1)
    assert resumed.net.tuning.choices == tuned.net.tuning.choices == {"problem": "plan"}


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


def test_bad_data_ends_the_run_with_a_snapshot_that_resumes_exactly_once_it_is_mended():
    """The bad label comes after a test, in the second batch of an iteration, when batch norm has counted it."""
    Path("net.prototxt").write_text(NET.replace("shuffle: true", ""))
    write_idx("train-labels.idx", np.uint8([0] * 21 + [7]))
    stopped = solver_for(BUSY)
    with pytest.raises(DemitasseError, match="label 7"):
        stopped.solve()
    assert stopped.listener.snapshots == ["solver_iter_2.solverstate"]
    write_idx("train-labels.idx", np.uint8([0] * 22))
    resumed, whole = solver_for(f"{BUSY} resume: true"), solver_for(BUSY)
    resumed.solve()
    whole.solve()
    assert weights_of(resumed.net) == weights_of(whole.net)
    assert stopped.listener.summary() + resumed.listener.summary() == whole.listener.summary()


def test_bad_data_in_the_last_test_does_not_cost_the_run():
    write_idx("test-labels.idx", np.uint8([7] * 12))
    with pytest.raises(DemitasseError, match="label 7"):
        solver_for("max_iter: 2 test_iter: 4 snapshot_after_train: false").solve()
    assert saved() == pairs(2)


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


@pytest.mark.parametrize(
    "name", ["1/solver_iter_3.solverstate", "2/solver_iter_3.solverstate", "2/solver_iter_3.solverstate.h5"]
)
def test_each_format_version_still_resumes(name):
    """The fixtures are snapshots of this solver after three steps."""
    whole, resumed = solver_for(BUSY), solver_for(BUSY, random_seed=None)
    whole.step(6)
    resumed.restore(FIXTURES / f"version_{name}")
    resumed.step(3)
    # Engines and processors round differently.
    assert resumed.listener.losses == pytest.approx(whole.listener.losses[3:], rel=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda snapshot: snapshot.history.pop(), "6 arrays of history"),
        (lambda snapshot: snapshot.history.reverse(), r'shape \(3,\) for "conv/weights"'),
        (lambda snapshot: snapshot.history[1].fill(np.nan), "NaN in the history"),
        (lambda snapshot: setattr(snapshot.state, "type", "RMSProp"), "the history of RMSProp"),
        (lambda snapshot: setattr(snapshot.state, "learned_net", "gone.caffemodel"), "no weights at"),
        (lambda snapshot: solver_for(random_seed=1).net.save(snapshot.state.learned_net), "have changed since"),
        (lambda snapshot: snapshot.state.ClearField("nets"), "damaged"),
    ],
)
def test_a_refused_snapshot_changes_nothing(change, message):
    solver = solver_for()
    snapshot = read_snapshot(solver.snapshot())
    change(snapshot)
    write_snapshot(snapshot)
    solver.step(1)
    before = weights_of(solver.net)
    with pytest.raises(DemitasseError, match=message):
        solver.restore(snapshot.path)
    assert (solver.iter, weights_of(solver.net)) == (1, before)


def test_a_newer_format_is_refused_and_not_skipped():
    state = state_in(path := solver_for().snapshot())
    state.format_version += 1
    write_binary(path, state)
    with pytest.raises(DemitasseError, match="newer demitasse"):
        solver_for("resume: true")


def test_weights_are_not_a_snapshot():
    solver = solver_for()
    solver.snapshot()
    with pytest.raises(DemitasseError, match=r"give the \.solverstate"):
        solver.restore("solver_iter_0.caffemodel")
    with pytest.raises(DemitasseError, match="not a snapshot file"):
        solver.restore("net.prototxt")


@pytest.mark.parametrize("text", ["", HDF5])
def test_any_damage_is_noticed(text):
    solver = solver_for(text)
    solver.step(1)
    state = solver.snapshot()
    for path in (state, read_snapshot(state).weights()):
        content = path.read_bytes()
        ends = [*range(0, 40, 3), *range(len(content) - 40, len(content), 2)]
        for at in [*ends, *range(40, len(content), len(content) // 10)]:
            for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]):
                path.write_bytes(damaged)
                assert store.newest_snapshot("solver") is None, (path, at)
        path.write_bytes(content)
    assert store.newest_snapshot("solver").path == state


def test_resume_takes_the_newest_whole_snapshot(caplog):
    assert solver_for("resume: true").iter == 0
    solver_for("max_iter: 11 snapshot: 1").solve()
    Path("solver_iter_11.caffemodel").unlink()
    assert solver_for('resume: true weights: "not needed"').iter == 10
    assert "solver_iter_11.solverstate: skipped" in caplog.text


def test_fuzzed_snapshots_restore_or_are_refused():
    """No checksum guards Caffe's files or version 1, so there the damage reaches the parsers."""
    import h5py

    shutil.copy(FIXTURES / "version_1/solver_iter_3.caffemodel", ".")
    seeds = [path.read_bytes() for path in sorted(FIXTURES.glob("version_*/*.solverstate*"))]
    with h5py.File("caffes.h5", "w") as file:
        file["iter"], file["learned_net"] = [3], np.bytes_("solver_iter_3.caffemodel")
        for index, array in enumerate(read_snapshot(FIXTURES / "version_1/solver_iter_3.solverstate").history):
            file[f"history/{index}"] = array
    solver = solver_for(BUSY)

    def restore(content):
        Path("fuzzed.solverstate").write_bytes(content)
        solver.restore("fuzzed.solverstate")

    count = 10_000 if LONG else 400
    assert 0 < fuzz(restore, [*seeds, seeds[0], Path("caffes.h5").read_bytes()], count) < count / 2


@pytest.mark.parametrize(("text", "kept"), [("", [1, 2, 3, 4]), ("snapshot_keep: 2", [3, 4])])
def test_snapshots_are_pruned_only_on_request(text, kept):
    Path("other_iter_1.solverstate").touch()
    solver_for(f"max_iter: 4 snapshot: 1 {text}").solve()
    assert saved() == ["other_iter_1.solverstate", *pairs(*kept)]


def test_a_model_beyond_protobufs_limit_is_saved_as_hdf5(monkeypatch, caplog):
    """Adam's history is the first to pass the limit."""
    monkeypatch.setattr(store, "MOST_BYTES", 1000)
    solver = solver_for('type: "Adam" snapshot: 1')
    assert "will be saved as HDF5" in caplog.text
    solver.step(1)
    assert saved() == [f"{name}.h5" for name in pairs(1)]
    assert weights_of(solver_for('type: "Adam" resume: true').net) == weights_of(solver.net)


def fill_disk(monkeypatch, is_full):
    """Make the syncing of files fail, as a full disk does at the latest, while `is_full()`."""
    sync = os.fsync

    def fsync(descriptor):
        if is_full():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("weights_fit", [False, True])
def test_a_full_disk_keeps_the_earlier_snapshots_and_the_run(monkeypatch, caplog, weights_fit):
    solver = solver_for("max_iter: 3 snapshot: 1 snapshot_keep: 2")
    fill_disk(monkeypatch, lambda: solver.iter == 2 and Path("solver_iter_2.caffemodel").exists() == weights_fit)
    solver.step(1)
    solver.step(1)
    solver.solve()
    assert saved() == pairs(1, 3)
    assert f"{pairs(2)[weights_fit]}: cannot write the file: No space left on device; training goes on" in caplog.text


def test_a_last_snapshot_that_does_not_fit_goes_to_the_temporary_folder(monkeypatch):
    Path("spare").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "spare")
    solver = solver_for("max_iter: 2")
    fill_disk(monkeypatch, lambda: not os.listdir("spare"))
    with pytest.raises(DemitasseError, match=r"solver_iter_2\.caffemodel: cannot write[\s\S]*saved as .*spare"):
        solver.solve()
    assert not saved()
    assert read_snapshot(next(Path("spare").rglob("*.solverstate"))).weights()


def test_room_is_checked_before_the_work(monkeypatch, caplog):
    solver = solver_for("max_iter: 5 snapshot: 1")
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(DemitasseError, match="no room"):
        solver.solve()
    assert solver.iter == 0
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=4000))
    solver.solve()
    assert "room for only 2 of the 5 snapshots" in caplog.text
