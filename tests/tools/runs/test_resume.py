"""The run folder: resuming in it, guarding it, and reading it."""

import json
import os
import resource
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from data_files import encoded
from training_files import NET, wait_for_snapshots, write_solver

from demitasse import TEST, DemitasseError, Net
from demitasse.nets.run_folder import read_run
from demitasse.tools.main import train
from demitasse.tools.runs.progress import ProgressReporter

JOB = "--solver solver.prototxt --out a"


@pytest.fixture(autouse=True)
def _solver(_project):
    write_solver("max_iter: 9 display: 1 test_interval: 3 snapshot: 3")


def run(line):
    return train(line.split())


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def results(folder):
    return [files(folder)[name] for name in ("final.caffemodel", "metrics.jsonl")]


def states(folder="a"):
    return sorted(int(path.stem.rpartition("_")[2]) for path in Path(folder).glob("*.solverstate"))


def after_steps(monkeypatch, actions):
    """Do each action once, after the update that is its key."""
    on_step = ProgressReporter.on_step

    def act(self, iteration, loss):
        on_step(self, iteration, loss)
        actions.pop(iteration, lambda: None)()

    monkeypatch.setattr(ProgressReporter, "on_step", act)


def crash(monkeypatch, line, at):
    after_steps(monkeypatch, {at: sys.exit})
    with pytest.raises(SystemExit):
        run(line)


@pytest.mark.parametrize("at", [2, 4, 8])
def test_one_command_starts_continues_and_then_has_nothing_to_do(at, monkeypatch, capsys):
    assert run("--solver solver.prototxt --out whole") == 0
    crash(monkeypatch, f"{JOB} --resume", at)
    with open("a/metrics.jsonl", "a") as file:
        file.write('{"iter": 3, "ph')
    assert run(f"{JOB} --resume") == 0
    assert (f"Resuming at iteration {at // 3 * 3}" in capsys.readouterr().out) == (at > 3)
    assert results("a") == results("whole")
    before = files("a")
    assert run(f"{JOB} --resume") == 0
    assert "finished already" in capsys.readouterr().out
    assert files("a") == before
    assert run(f"{JOB} --resume --max-iter 12") == 0
    assert states() == [3, 6, 9, 12]


def test_the_advice_resumes_a_run_whose_snapshots_lie_elsewhere(monkeypatch, capsys):
    write_solver('max_iter: 9 display: 1 snapshot_prefix: "saved/x"')
    Net("net.prototxt", TEST).save("start.caffemodel")
    command = "--solver solver.prototxt --weights start.caffemodel"
    assert run(f"{command} --out whole") == 0
    after_steps(monkeypatch, {4: lambda: signal.raise_signal(signal.SIGTERM)})
    assert run(command) == 128 + signal.SIGTERM
    assert run(f"{command} {capsys.readouterr().err.partition('command with: ')[2]}") == 0
    assert "Resuming at iteration 4" in capsys.readouterr().out
    assert results("runs/tiny-1") == results("whole")


def test_going_back_leaves_the_later_snapshots_behind(monkeypatch, capsys):
    assert run(JOB) == 0
    crash(monkeypatch, f"{JOB} --lr 0.01 --snapshot a/tiny_iter_3.solverstate", 8)
    assert read_run("a").weights == Path("a/tiny_iter_6.caffemodel")
    capsys.readouterr()
    assert run(f"{JOB} --lr 0.01 --resume") == 0
    assert "Resuming at iteration 6" in capsys.readouterr().out
    assert [record["lr"] for record in read_run("a").metrics() if "lr" in record] == [0.05] * 3 + [0.01] * 6


def test_overwrite_deletes_the_old_snapshots_but_not_its_own_input():
    assert run(JOB) == 0
    assert run(f"{JOB} --overwrite --max-iter 2 --weights a/tiny_iter_9.caffemodel") == 0
    assert states() == [2]
    assert sorted(path.name for path in Path("a").glob("tiny*.caffemodel")) == [
        f"tiny_iter_{i}.caffemodel" for i in (2, 9)
    ]


@pytest.mark.parametrize("flags", ["", "--resume --max-iter 20", "--snapshot other/tiny_iter_3.solverstate"])
def test_a_finished_run_is_never_replaced_unasked(flags, capsys):
    assert run("--solver solver.prototxt --out other --seed 1 --max-iter 3") == 0
    assert run(f"{JOB} --set snapshot=0 --set snapshot_after_train=false") == 0
    before = files("a")
    assert run(f"{JOB} {flags}") == 1
    assert "would overwrite" in capsys.readouterr().err
    assert files("a") == before


def test_resume_needs_a_folder(capsys):
    assert run("--solver solver.prototxt --resume") == 1
    assert "with --out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lock", "flags"), [("a/.lock", "--out a --overwrite"), ("a/.x.lock", "--set snapshot_prefix=a/x")]
)
def test_two_runs_cannot_share_a_folder_or_a_prefix(lock, flags, monkeypatch, capsys):
    monkeypatch.setattr("demitasse.tools.runs.lock._PATIENCE_SECONDS", 0)
    Path("a").mkdir()
    holder = f"import fcntl; fcntl.lockf(f := open({lock!r}, 'w'), fcntl.LOCK_EX); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        status = run(f"--solver solver.prototxt {flags}")
        other.kill()
    assert status == 1
    assert "a: another run is using" in capsys.readouterr().err
    assert run(f"--solver solver.prototxt {flags}") == 0


@pytest.mark.parametrize(("seconds", "status"), [(0.5, 0), (60, 1)])
def test_a_resumed_run_waits_for_the_lock_of_another_host(seconds, status, monkeypatch, capsys, caplog):
    """A network file system holds a dead host's lock for so many seconds."""
    monkeypatch.setattr("demitasse.tools.runs.lock._PATIENCE_SECONDS", 0)
    Path("a").mkdir()
    Path("a/.lock").write_text("process 7 on dead-host")
    holder = "import fcntl, time; fcntl.lockf(f := open('a/.lock', 'a'), fcntl.LOCK_EX); print(flush=True)"
    with subprocess.Popen([sys.executable, "-c", f"{holder}; time.sleep({seconds})"], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert run(f"{JOB} --resume --stall-timeout {1 if status else 60}") == status
        other.kill()
    assert "a: process 7 on dead-host has locked this folder; waiting up to" in caplog.text
    assert ("if that host has died, delete a/.*lock" in capsys.readouterr().err) == bool(status)


def test_only_a_run_that_was_cut_short_asks_for_a_restart(monkeypatch):
    marker, command = Path("a/.needs-restart"), f"{JOB} --resume"
    after_steps(monkeypatch, {2: lambda: signal.raise_signal(signal.SIGTERM)})
    assert (run(command), marker.exists()) == (128 + signal.SIGTERM, True)
    assert (run(f"{command} --lr 1e38 --set snapshot=0"), marker.exists()) == (1, False)
    crash(monkeypatch, command, 5)
    assert marker.exists()
    assert (run(command), marker.exists()) == (0, False)
    assert (run(command), marker.exists()) == (0, False)


def test_snapshots_by_the_clock():
    assert run(f"{JOB} --set snapshot=0 --snapshot-minutes 1e-9") == 0
    assert states()[0] == 1


def test_a_full_disk_costs_a_snapshot_but_no_report(monkeypatch, caplog):
    """A limit on the size of files makes writes stop halfway."""
    assert run("--solver solver.prototxt --out whole") == 0
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))

    on_step = ProgressReporter.on_step  # The limit must not change under a snapshot that is being written.
    monkeypatch.setattr(ProgressReporter, "on_step", lambda *args: wait_for_snapshots() or on_step(*args))
    after_steps(monkeypatch, {4: limit(500), 8: limit(before[0])})
    monkeypatch.setattr("builtins.print", lambda *_, **__: None)  # pytest's capture is a file too.
    try:
        assert run(JOB) == 0
    finally:
        limit(before[0])()
    assert (states(), results("a")) == ([3, 9], results("whole"))
    assert "a/tiny_iter_6.caffemodel: cannot write" in caplog.text
    assert not list(Path("a").glob(".*"))


@pytest.mark.parametrize("output", ["full disk", "closed terminal"])
def test_losing_the_output_does_not_cost_the_run(output):
    screen, stdout = os.openpty() if output == "closed terminal" else (None, os.open("/dev/full", os.O_WRONLY))
    command = [sys.executable, "-m", "demitasse.tools", "train", *JOB.split(), "--engine=reference", "--max-iter=60"]
    environment = os.environ | {"PYTHONUNBUFFERED": "", "TERM": "xterm"}
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, env=environment) as job:
        os.close(stdout)
        if screen:
            while b"loss" not in os.read(screen, 4096):
                pass
            os.close(screen)
        said = job.communicate(timeout=90)[1].decode().splitlines()
    assert job.returncode == 0
    assert all(line.startswith("cannot write to standard output") and "training goes on" in line for line in said)
    assert screen or len(said) == 1
    assert read_run("a").finished_at == 60


@pytest.mark.parametrize(
    ("flags", "number", "status", "saved"),
    [
        ("", signal.SIGHUP, 0, [3, 4, 6, 9]),
        ("-sighup_effect stop", signal.SIGHUP, 129, [3, 4]),
        ("--sigint_effect snapshot", signal.SIGINT, 0, [3, 4, 6, 9]),
        ("--sigint_effect=none --keep-snapshots 2", signal.SIGINT, 0, [6, 9]),
    ],
)
def test_signals_have_caffes_effects(flags, number, status, saved, monkeypatch):
    after_steps(monkeypatch, {4: lambda: signal.raise_signal(number)})
    assert (run(f"{JOB} {flags}"), states()) == (status, saved)


def test_early_stopping_finishes_a_run(capsys):
    command = f"{JOB} --resume --keep-best --set min_improvement=1000 --patience"
    assert run(f"{command} 1") == run(f"{command} 1") == 0
    shown = capsys.readouterr().out
    assert shown.count("Stopping early at iteration 3") == shown.count("finished already") == 1
    assert read_run("a").weights == Path("a/best.caffemodel")
    assert run(f"{command} 2") == 0
    assert [record["iter"] for record in read_run("a").metrics() if record["phase"] == "test"] == [0, 3, 6]


def test_tensorboard_gets_each_report_once(monkeypatch):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    crash(monkeypatch, f"{JOB} --tensorboard", 5)
    assert run(f"{JOB} --tensorboard --resume") == 0
    (path,) = Path("a").glob("events.out.tfevents.*")
    content, logged = path.read_bytes(), []
    while content:  # A length, its checksum, an event, and its checksum.
        (length,) = struct.unpack("<Q", content[:8])
        event, content = events.Event.FromString(content[12 : 12 + length]), content[16 + length :]
        logged += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "test/loss"]
    tests = [(record["iter"], record["loss"]) for record in read_run("a").metrics() if record["phase"] == "test"]
    assert len(logged) == 4
    np.testing.assert_allclose(logged, tests, rtol=1e-6)


def write_class_folders(**sets):
    layers = ""
    for phase, names in sets.items():
        for name in names:
            Path(phase, name).mkdir(parents=True)
            Path(phase, name, "0.png").write_bytes(encoded(np.full((5, 5), len(name))))
        layers += f"""layer {{ name: "data" type: "ImageData" top: "data" top: "label" include {{ phase: {phase} }}
            image_data_param {{ source: "{phase}" batch_size: 2 shuffle: true }} }}"""
    Path("net.prototxt").write_text(layers + NET[NET.index('layer { name: "conv"') :])


def test_a_run_folder_describes_itself_wherever_it_is_moved(monkeypatch):
    write_class_folders(TRAIN=["ant", "bee", "wasp"], TEST=["ant", "bee"])
    assert run(f"{JOB} --max-iter 1") == 0
    os.renames("a", "elsewhere/b")
    monkeypatch.chdir("elsewhere")
    found = read_run("b")
    assert (found.classes, found.epoch, found.weights) == (["ant", "bee", "wasp"], 1.5, Path("b/final.caffemodel"))
    assert Net(found.net, TEST, found.weights).forward()["loss"] == pytest.approx(found.metrics()[-1]["loss"], rel=1e-3)
    found.weights.unlink()
    assert found.weights == Path("b/net_iter_1.caffemodel")


def test_test_data_that_numbers_its_classes_differently_is_refused(capsys):
    write_class_folders(TRAIN=["ant", "bee", "wasp"], TEST=["ant", "wasp"])
    assert run(JOB) == 1
    assert '"wasp" as class 1' in capsys.readouterr().err


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"finished_at": "soon"}), json.dumps({"classes": [1]})])
def test_a_damaged_index_is_refused(content):
    Path("run.json").write_text(content)
    with pytest.raises(DemitasseError, match=r"run\.json: this file is damaged"):
        read_run(".")


def test_a_snapshot_of_another_run_with_the_same_seed_replaces_nothing(capsys):
    assert run("--solver solver.prototxt --out other --lr 0.01 --keep-best") == run(JOB) == 0
    before = files("a")
    assert run(f"{JOB} --snapshot other/tiny_iter_3.solverstate") == 1
    assert "would overwrite" in capsys.readouterr().err
    assert files("a") == before
    assert run("--solver solver.prototxt --out b --keep-best --snapshot other/tiny_iter_9.solverstate") == 0
    assert files("b")["best.caffemodel"] == files("other")["best.caffemodel"]


def test_overwrite_keeps_the_best_weights_that_it_starts_from():
    assert run(f"{JOB} --keep-best") == 0
    best = files("a")["best.caffemodel"]
    assert run(f"{JOB} --overwrite --max-iter 2 --weights a/best.caffemodel") == 0
    assert files("a")["earlier-best.caffemodel"] == best
    assert read_run("a").weights == Path("a/final.caffemodel")


def test_a_layer_of_the_test_net_alone_keeps_its_initial_weights(monkeypatch):
    extra = 'name: "x" type: "Scale" bottom: "fc" top: "x" include { phase: TEST }'
    Path("net.prototxt").write_text(f"{NET} layer {{ {extra} }}")
    net = Net("net.prototxt", TEST)
    net.params["x"][0].data[...] = 5
    net.save("start.caffemodel")
    assert run("--solver solver.prototxt --weights start.caffemodel --out whole") == 0
    crash(monkeypatch, f"{JOB} --weights start.caffemodel", 4)
    assert run(f"{JOB} --weights start.caffemodel --resume") == 0
    assert results("a") == results("whole")


def test_an_empty_flag_leaves_the_solvers_weights(caplog):
    Net("net.prototxt", TEST).save("start.caffemodel")
    write_solver('max_iter: 1 display: 1 weights: "start.caffemodel"')
    assert run("--solver solver.prototxt --out whole") == run(f"{JOB} --weights=") == 0
    assert "--weights is empty" in caplog.text
    assert results("a") == results("whole")


@pytest.mark.parametrize("settings", ["", "snapshot_after_train: false", "snapshot_keep: 1"])
@pytest.mark.parametrize(
    "flags", ["--weights a/final.caffemodel", "--snapshot a/tiny_iter_9.solverstate", "--resume --overwrite"]
)
@pytest.mark.parametrize("out", ["", "--out a"])
def test_a_solver_that_only_scores_changes_nothing_of_a_run(settings, flags, out, capsys):
    assert run(JOB) == 0
    before, score = files("a"), capsys.readouterr().out.rpartition("test   ")[2].splitlines()[0]
    write_solver(f'max_iter: 0 test_interval: 1 snapshot_prefix: "a/tiny" {settings}', "score.prototxt")
    for more in ("", "--overwrite"):
        assert run(f"--solver score.prototxt {flags} {out} {more}") == 0
        assert score in capsys.readouterr().out
        assert {path.name: path.read_bytes() for path in Path("a").iterdir() if path.is_file()} == before


def test_a_snapshot_that_was_tested_is_scored_again(capsys):
    assert run(f"{JOB} --keep-best") == 0
    capsys.readouterr()
    assert run(f"{JOB} --set max_iter=0 --resume") == 0
    assert "accuracy" in capsys.readouterr().out


def test_a_run_without_snapshots_leaves_those_of_another_alone():
    assert run(JOB) == 0
    write_solver('max_iter: 2 snapshot_prefix: "a/tiny" snapshot_after_train: false')
    assert run("--solver solver.prototxt") == run("--solver solver.prototxt --overwrite") == 0
    assert states() == [3, 6, 9]


def test_final_weights_that_cannot_be_written_are_rescued(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    after_steps(monkeypatch, {9: Path("a/final.caffemodel").mkdir})
    assert run(JOB) == 1
    (rescued,) = tmp_path.glob("demitasse-*/final.caffemodel")
    assert f"The weights were saved as {rescued} instead" in capsys.readouterr().err
    assert rescued.read_bytes() == Path("a/tiny_iter_9.caffemodel").read_bytes()
