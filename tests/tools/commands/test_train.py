import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from training_files import NET, write_project, write_solver

from demitasse.proto import read_solver, read_weights
from demitasse.tools.main import main, train
from demitasse.tools.runs.progress import ProgressReporter


def run(line):
    return train(line.split())


def metrics(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def final(folder):
    return read_weights(Path(folder, "final.caffemodel"))


def test_a_net_alone_trains_and_scores(capsys):
    assert run("--net net.prototxt --epochs 2") == 0
    assert "momentum: 0.9" in capsys.readouterr().out
    records = metrics("runs/tiny-1")
    assert [(r["iter"], r["phase"]) for r in records] == [(6, "train"), (6, "test"), (11, "train"), (11, "test")]
    assert records[-1].keys() == {"iter", "phase", "loss", "accuracy"}
    assert main(["test", "--net", "net.prototxt", "--weights", "runs/tiny-1/final.caffemodel", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx({key: records[-1][key] for key in ("loss", "accuracy")})


def test_zoo_nets_go_by_name():
    assert run("--net lenet --max-iter 1 --batch-size 2 --set test_interval=0") == 0
    assert Path("runs/lenet-1/lenet_iter_1.solverstate").exists()


def test_flags_and_defaults_combine():
    run("--net net.prototxt --out a --lr 0.2 --seed 5 --set max_iter=3 --set lr_policy=fixed --set momentum=0")
    param = read_solver("a/solver.prototxt")
    assert (param.max_iter, param.random_seed, param.momentum, param.lr_policy) == (3, 5, 0, "fixed")
    assert param.base_lr == pytest.approx(0.2)
    assert not param.HasField("power")


@pytest.mark.parametrize("flags", ["", "--batch-size 2"])
def test_the_saved_solver_repeats_the_run_from_anywhere(flags, monkeypatch):
    write_project("project")
    for path in Path().glob("*.*"):
        path.unlink()
    assert run(f"--net project/net.prototxt --epochs 1 --out a {flags}") == 0
    monkeypatch.chdir("a")
    assert run("--solver solver.prototxt") == 0
    assert final("runs/tiny-1") == final(".")
    assert metrics(".")[-1]["iter"] == (11 if flags else 6)


@pytest.mark.parametrize(("kind", "rate", "momentum"), [("AdamW", 0.001, 0.9), ("RMSProp", 0.001, 0)])
def test_defaults_suit_the_solvers_type(kind, rate, momentum):
    assert run(f"--net net.prototxt --out a --max-iter 1 --set type={kind} --set lr_policy=cosine") == 0
    param = read_solver("a/solver.prototxt")
    assert (param.base_lr, param.momentum) == pytest.approx((rate, momentum))


@pytest.mark.parametrize(("flags", "last"), [("", 12), ("--epochs 3", 18), ("--max-iter 2", 2), ("--batch-size 11", 4)])
def test_flags_change_a_length_in_epochs(flags, last):
    write_solver("max_epochs: 2 display: 1")
    assert run(f"--solver solver.prototxt --out a {flags}") == 0
    assert metrics("a")[-1]["iter"] == last


def test_caffes_spellings():
    rule = 'include { min_level: 2 stage: "x" stage: "y" }'
    Path("net.prototxt").write_text(NET + f'layer {{ name: "p" type: "Softmax" bottom: "fc" top: "p" {rule} }}')
    write_solver("max_iter: 1 display: 1")
    assert run("-solver solver.prototxt -out a -gpu 0") == 0
    both = "a/final.caffemodel,a/tiny_iter_1.caffemodel"
    assert run(f"-solver=solver.prototxt -out b -stage x,y -level 2 -weights {both} --set base_lr=0") == 0
    assert ["p" in metrics(folder)[0] for folder in "ab"] == [False, True]
    assert final("a")["fc"] == final("b")["fc"]


def test_a_net_with_only_test_data_is_refused(capsys):
    Path("net.prototxt").write_text(NET.replace("include { phase: TRAIN }", "include { phase: TRAIN } phase: TEST"))
    assert run("--net net.prototxt") == 1
    assert "only test data" in capsys.readouterr().err


def test_net_replaces_the_solvers_net():
    write_solver("max_iter: 1", net='"missing.prototxt"')
    assert run("--solver solver.prototxt --net net.prototxt") == 0


def test_out_replaces_the_folder_of_the_prefix(capsys):
    write_solver('max_iter: 1 snapshot_prefix: "saved/x"')
    assert run("--solver solver.prototxt --out a") == 0
    assert Path("a/x_iter_1.solverstate").exists()
    assert not Path("saved").exists()
    assert run("--solver solver.prototxt") == 0
    assert Path("saved/x_iter_1.solverstate").exists()
    assert run("--solver solver.prototxt") == 1
    assert "saved/x_iter_1.caffemodel: this run would overwrite" in capsys.readouterr().err


def test_results_are_kept_unless_asked():
    for _ in range(2):
        assert run("--net net.prototxt --max-iter 1") == 0
    before = final("runs/tiny-2")
    assert run("--net net.prototxt --max-iter 2 --out runs/tiny-2") == 1
    assert final("runs/tiny-2") == before
    assert run("--net net.prototxt --max-iter 2 --out runs/tiny-2 --overwrite") == 0
    assert {record["iter"] for record in metrics("runs/tiny-2")} == {2}


def test_the_users_solver_file_is_never_replaced():
    text = Path(write_solver("max_iter: 1")).read_text()
    assert run("--solver solver.prototxt --out . --lr 0.001") == 0
    assert Path("solver.prototxt").read_text() == text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_run_that_then_resumes(number, monkeypatch, capsys):
    command = "--net net.prototxt --max-iter 14"
    assert run(f"{command} --seed 1 --out whole") == 0
    on_step = ProgressReporter.on_step

    def interrupt(self, iteration, loss):
        on_step(self, iteration, loss)
        if iteration == 8:
            signal.raise_signal(number)

    monkeypatch.setattr(ProgressReporter, "on_step", interrupt)
    assert run(f"{command} --seed 1 --out a") == 128 + number
    assert not Path("a/final.caffemodel").exists()
    advice = capsys.readouterr().err.partition("command with: ")[2]
    assert run(f"{command} {advice}") == 0
    assert (final("a"), metrics("a")) == (final("whole"), metrics("whole"))
    assert read_solver("a/solver.prototxt").random_seed == 1


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    assert run("--net net.prototxt --max-iter 3") == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("━", "images/s", "left", "accuracy"))


def test_without_test_data_nothing_is_tested():
    Path("net.prototxt").write_text(NET.replace("phase: TEST }\n", 'stage: "never" }\n').replace("phase: TRAIN", ""))
    assert run("--net net.prototxt --max-iter 2 --out a") == 0
    assert {record["phase"] for record in metrics("a")} == {"train"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "give --net or --solver"),
        ("train --net lennet", 'did you mean "lenet"'),
        ("train --solver net.prototxt", "not a solver file"),
        ("train --solver solver.prototxt", "max_iter is missing"),
        ("train --net net.prototxt --set bas_lr=1", 'did you mean "base_lr"'),
        ("train --net net.prototxt --set type=Adm", 'did you mean "Adam"'),
        ("train --net net.prototxt --out train.idx/x", "cannot write to this folder"),
        ("train --net net.prototxt --weights train.idx", "not a weights file"),
        ("train --net net.prototxt --snapshot none", "cannot read the snapshot file"),
        ("train --net net.prototxt --lr 1e38 --out a", "diverged"),
        ("train --net net.prototxt --global-batch 5 --set iter_size=2", "use a multiple of 2"),
        ("scale --net lenet", "there is only one rank"),
        ("train --net cifar", "no data layer"),
        ("test --net cifar --weights none", "no data to test on"),
    ],
)
def test_bad_input_gives_a_message(line, message, capsys):
    write_solver()
    assert main(line.split()) == 1
    assert message in capsys.readouterr().err
    assert not [*Path().glob("runs/*"), *Path().rglob("*.caffemodel")]


@pytest.mark.parametrize("flags", ["--epochs 0", "--lr nan", "--threads x", "--epochs 1 --max-iter 1", "--nett x"])
def test_bad_flags_give_a_message(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(f"--net lenet {flags}")
    assert "train --help" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["--help", "train --help", "test --help", "time --help", "bench --help", "--version"])
def test_help_has_an_example_and_loads_nothing_heavy(line):
    command = [sys.executable, "-m", "demitasse.tools", *line.split()]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert ("demitasse" if line == "--version" else "examples:\n  demitasse") in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "llvmlite", "protobuf.message"))
