"""Snapshots are written while training goes on, and may follow the clock."""

import os
import threading
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from mpi_jobs import mpich, script, succeed
from small_nets import small_gpt
from training_files import NET, RECIPE_NET, RECIPES, solver_for, wait_for_snapshots, write_solver

from demitasse.common.errors import DemitasseError
from demitasse.proto import caffe_pb2 as pb
from demitasse.solvers import Listener
from demitasse.solvers.snapshots import writer

BEST = "keep_best: true test_interval: 1 test_iter: 2"


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def hold_writer(monkeypatch):
    """No snapshot is written until the event is set."""
    event, write = threading.Event(), writer.SnapshotCopy.write
    monkeypatch.setattr(writer.SnapshotCopy, "write", lambda self: event.wait(20) and write(self))
    return event


def after_each_step(solver, action):
    solver.listener.on_step = lambda iteration, _: action(iteration)


@pytest.mark.parametrize("text", ["", "snapshot_format: HDF5", f'type: "Adam" {RECIPES}'])
def test_training_goes_on_and_leaves_the_snapshot_as_it_was_taken(text, monkeypatch):
    Path("net.prototxt").write_text(RECIPE_NET)
    text += f' {BEST} snapshot_diff: true snapshot_prefix: "a/x"'
    still = solver_for(text)
    still.step(1)
    still.snapshot()
    os.rename("a", "still")

    solver, release, seen = solver_for(text), hold_writer(monkeypatch), []
    solver.net.params["fc"][0].data.sum()  # A script's view of the weights must not leak later values.

    def act(iteration):
        if iteration == 1:
            solver.request_snapshot()
        if iteration == 8:
            seen.extend([*Path("a").glob("*.solverstate*"), *solver.listener.snapshots])
            release.set()

    after_each_step(solver, act)
    solver.step(8)
    assert not seen
    assert len(solver.listener.snapshots) == 1
    written, expected = files("a"), files("still")
    assert written.pop("x_best.caffemodel") != expected.pop("x_best.caffemodel")
    assert written == expected


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("diffs", [False, True])
def test_the_weights_are_those_that_a_net_saves(tied, diffs):
    Path("net.prototxt").write_text(small_gpt(batch_size=2) if tied else NET)
    solver = solver_for(f"snapshot: 1 snapshot_diff: {str(diffs).lower()}")
    solver.step(1)
    solver.net.save("saved.caffemodel", diffs=diffs)
    saved = Path("saved.caffemodel").read_bytes()
    assert Path("solver_iter_1.caffemodel").read_bytes() == saved
    assert pb.NetParameter.FromString(saved).SerializeToString(deterministic=True) == saved


def test_a_listener_of_a_script_hears_of_a_snapshot_before_the_next_update():
    class Own(Listener):
        def on_snapshot(self, state):
            heard.append((solver.iter, state.exists()))

    solver, heard = solver_for("snapshot: 2"), []
    solver.listener = Own()
    solver.step(5)
    assert heard == [(2, True), (4, True)]


def test_the_listener_hears_of_a_snapshot_after_the_next_update():
    solver, heard = solver_for("snapshot: 3"), []
    after_each_step(solver, lambda _: wait_for_snapshots())
    solver.listener.on_snapshot = lambda path: heard.append((solver.iter, path.name, threading.current_thread()))
    solver.step(5)
    assert heard in ([(at, "solver_iter_3.solverstate", threading.main_thread())] for at in (3, 4))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_waits_for_the_snapshot(error, monkeypatch):
    solver, release = solver_for("snapshot: 2"), hold_writer(monkeypatch)

    def act(iteration):
        if iteration == 3:
            threading.Timer(0.1, release.set).start()
            raise error

    after_each_step(solver, act)
    with pytest.raises(error):
        solver.step(5)
    assert solver.listener.snapshots == ["solver_iter_2.solverstate"]
    assert Path("solver_iter_2.solverstate").exists()


def test_an_unexpected_error_of_the_writer_is_raised(monkeypatch):
    monkeypatch.setattr(writer, "write_snapshot", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        solver_for("snapshot: 1").step(1)


def test_a_failed_snapshot_is_taken_again_when_the_run_ends_there(caplog):
    def fail_once(_):
        monkeypatch.undo()
        raise DemitasseError("the disk is away")

    solver = solver_for("snapshot: 2 max_iter: 2")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(writer, "write_snapshot", fail_once)
        solver.solve()
    assert "the disk is away; training goes on without the snapshot of iteration 2" in caplog.text
    assert solver.listener.snapshots == ["solver_iter_2.solverstate"]


def test_a_snapshot_takes_one_copy_and_one_layer_more():
    square = """layer {{ name: "{0}" type: "InnerProduct" bottom: "{1}" top: "{0}"
        inner_product_param {{ num_output: 256 }} }}"""
    layers = [square.format(f"x{index + 1}", f"x{index}") for index in range(16)]
    data = 'layer { name: "x0" type: "DummyData" top: "x0" dummy_data_param { shape { dim: [1, 256] } } }'
    Path("net.prototxt").write_text("\n".join([data, *layers]))
    solver, copies = solver_for(), 2 * 16 * 256 * 256 * 4
    tracemalloc.start()
    try:
        solver.snapshot()
        assert tracemalloc.get_traced_memory()[1] < 1.15 * copies
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("text", "taken"), [("", [3, 6, 9]), ("snapshot: 4", [3, 4, 7, 8])])
def test_snapshots_follow_the_clock(text, taken, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(writer, "time", clock)
    solver = solver_for(f"snapshot_minutes: 2.5 {text}")
    after_each_step(solver, lambda iteration: wait_for_snapshots() or setattr(clock, "now", 60 * iteration))
    solver.step(5)
    solver.step(5)
    assert solver.listener.snapshots == [f"solver_iter_{at}.solverstate" for at in taken]


def test_the_clock_never_waits_for_a_slow_disk(monkeypatch):
    solver, release = solver_for("snapshot_minutes: 1e-9"), hold_writer(monkeypatch)
    after_each_step(solver, lambda at: at == 5 and (release.set(), setattr(solver.param, "snapshot_minutes", 0)))
    solver.step(6)
    assert solver.listener.snapshots == ["solver_iter_1.solverstate"]


def test_ranks_go_by_the_clock_of_rank_0_and_all_hear_of_each_snapshot():
    write_solver("snapshot_minutes: 1e-9")
    Path("solver_iter_1.solverstate").mkdir()  # The first cannot be written.
    text = """
if solver.rank:
    demitasse.solvers.snapshots.writer.time = None
heard = []
solver.listener.on_snapshot = lambda path: heard.append(f"{path} at {solver.iter}")
solver.step(1)
solver.step(20)
open(f"heard-{solver.rank}", "w").write("\\n".join(heard))"""
    assert succeed([*mpich(), "-n", 2, *script(text)]).err.count("without the snapshot of iteration 1") == 1
    assert Path("heard-0").read_text().startswith("solver_iter_2.solverstate at")
    assert Path("heard-0").read_text() == Path("heard-1").read_text()


def test_resuming_with_another_batch_gets_a_notice(caplog):
    solver_for("iter_size: 2").snapshot()
    solver_for("iter_size: 2 resume: true")
    assert "--global-batch" not in caplog.text
    solver_for("resume: true")
    assert "an update now takes 4 samples, where this run had 8; --global-batch 8 keeps that" in caplog.text
