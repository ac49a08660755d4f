"""The folder that stands for Caffe, used from a shell as Caffe's own scripts use it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from training_files import write_solver

from demitasse.nets.run_folder import read_run
from demitasse.tools.commands.caffe_root import PROGRAMS
from demitasse.tools.main import main
from demitasse.tools.programs import converters

GLOG_LINE = re.compile(r"[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ [\w.]+:\d+\] (.*)")
CAFFE = "'my root/build/tools/caffe'"


@pytest.fixture(autouse=True)
def _root(_project):
    assert main(["caffe-root", "my root"]) == 0


def shell(line, status=0):
    """Run a command line, and give the messages of its log, which must be all that it writes."""
    done = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    lines = [line for line in done.stderr.splitlines() if not line.startswith("note: --gpu")]
    assert all(map(GLOG_LINE.fullmatch, lines)), done.stderr
    return [GLOG_LINE.fullmatch(line)[1] for line in lines]


def test_every_program_is_laid_out():
    assert {name for names in PROGRAMS.values() for name in names} == {"caffe", *converters.PROGRAMS}
    programs = [path for path in Path("my root/build").rglob("*") if path.is_file()]
    assert len(programs) == 16
    assert all(os.access(path, os.X_OK) for path in programs)


def test_caffes_own_files_are_kept(capsys):
    own = Path("caffe/python/caffe/__init__.py")
    own.parent.mkdir(parents=True)
    own.write_text("from .pycaffe import Net")
    assert main(["caffe-root", "caffe"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert not Path("caffe/build").exists()
    assert main(["caffe-root", "caffe", "--overwrite"]) == main(["caffe-root", "caffe"]) == 0
    assert Path(f"{own}.orig").read_text() == "from .pycaffe import Net"
    own.write_text("restored")
    assert main(["caffe-root", "caffe", "--overwrite"]) == main(["caffe-root", "net.prototxt"]) == 1
    assert own.read_text() == "restored"


def test_training_resuming_and_testing():
    write_solver("max_iter: 4 display: 2 test_interval: 4 snapshot: 2")
    log = shell(f"{CAFFE} train -solver solver.prototxt -gpu 0,1 --log_dir=logs")
    assert "multiply iter_size" in log[0]
    loss, test = read_run("runs/tiny-1").metrics()[-2:]
    assert [GLOG_LINE.fullmatch(line)[1] for line in Path("logs/caffe.INFO").read_text().splitlines()] == log
    log = [line for line in log if "_iter_2" not in line]  # That snapshot is logged whenever it is written.
    words = [re.sub(r"\d+\.\d+(e-\d+)?", "X", line) for line in log]
    assert words[words.index("Solving tiny") + 1 : words.index("Iteration 1, lr = X")][:2] == [
        "Learning Rate Policy: fixed",
        "Iteration 0, Testing net (#0)",
    ]
    assert words[-10:-5] == [
        "Iteration 4, loss = X",
        "    Train net output #0: loss = X (* 1 = X loss)",
        "Iteration 4, lr = X",
        "Snapshotting to binary proto file solver_iter_4.caffemodel",
        "Snapshotting solver state to binary proto file solver_iter_4.solverstate",
    ]
    assert float(log[-10].split()[-1]) == pytest.approx(loss["average_loss"], rel=1e-5)
    assert log[-2] == "Optimization Done."

    log = shell(f"{CAFFE} -iterations 4 test -model net.prototxt -weights solver_iter_4.caffemodel")
    assert log[-2] == f"accuracy = {test['accuracy']:g}"
    assert sum(line.startswith("Batch 3, ") for line in log) == 2

    write_solver("max_iter: 6 display: 2 test_interval: 4 snapshot: 2")
    assert not shell(f"GLOG_minloglevel=1 {CAFFE} train --solver=solver.prototxt -snapshot solver_iter_4.solverstate")
    assert [record["iter"] for record in read_run("runs/tiny-1").metrics()] == [0, 2, 4, 4, 6, 6]

    write_solver("max_iter: 2 snapshot: 2", random_seed=8)
    earlier = Path("solver_iter_2.caffemodel").read_bytes()
    assert "will replace earlier ones" in shell(f"{CAFFE} train -solver solver.prototxt")[0]
    assert Path("solver_iter_2.caffemodel").read_bytes() != earlier
    assert Path("solver_iter_6.caffemodel").exists()
    assert sorted(os.listdir("runs")) == ["tiny-1", "tiny-2"]


def test_another_python_is_told_which_to_use():
    command = [sys.executable, "-I", "-S", "my root/python/caffe/__init__.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stderr.endswith(f"run the script with {sys.executable}\n")


def test_timing():
    log = shell(f"{CAFFE} time -model net.prototxt -iterations 1 -engine reference -log_dir logs -logtostderr")
    assert any(re.fullmatch(r" +conv\tbackward: [\d.e-]+ ms\.", line) for line in log)
    assert log[-2].startswith("Average Forward-Backward: ")
    assert not Path("logs").exists()


def test_errors_are_logged():
    assert "absent.prototxt" in shell(f"GLOG_log_dir=logs {CAFFE}.bin train -solver absent.prototxt", 1)[0]
    assert Path("logs/caffe.INFO").read_text().startswith("F")


def test_a_script_finds_pycaffe_and_the_projects_model_libs():
    write_solver("display: 2")
    Path("my root/python/caffe/model_libs.py").write_text("from caffe import layers as L")
    Path("script.py").write_text("""import logging, sys
logging.basicConfig(level=logging.INFO)
sys.path.insert(0, "my root/python")
from caffe.proto import caffe_pb2
from caffe.model_libs import L
import caffe
caffe.SGDSolver("solver.prototxt").step(2)
""")
    log = shell(f"DEMITASSE_RUNS=mine '{sys.executable}' script.py")
    assert (log.count("Solving tiny"), log[-1]) == (1, "Iteration 2, lr = 0.05")
    assert [record["iter"] for record in read_run("mine/tiny-1").metrics()] == [2]
