"""Whatever goes wrong on one rank ends the job promptly, with one message."""

import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from data_files import encoded
from mpi_jobs import OPEN_MPI_LIBRARY, TRAIN, finish, mpich, open_mpi, run, script, started, succeed
from training_files import NET, write_solver, write_steep_net

from demitasse import get_solver
from demitasse.proto import read_weights
from demitasse.tools.main import train

PROMPTLY = 10
"""Seconds from a failure to the end of the job."""


def only_error(result):
    assert result.status != 0
    assert len(re.findall(r"^error: ", result.err, re.MULTILINE)) == 1, result.err
    return result.err


def fail_on_rank_1(launcher, action, **environment):
    get_solver(
        write_solver("stall_timeout: 3"), keep=[]
    ).step()  # This compiles, so that no rank is late for that reason.
    text = f"solver.step(2)\nif solver.rank == 1: print('now', flush=True); {action}\nsolver.step(10**6)"
    with started([*launcher, "-n", 3, *script(text)], **environment) as job:
        return finish_after("now", job)


def finish_after(line, job, then=lambda: None):
    limit = threading.Timer(90, job.kill)
    limit.start()
    try:
        assert any(line in each for each in job.stdout), job.stderr.read()
    finally:
        limit.cancel()
    then()
    return finish(job, PROMPTLY)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("1 / 0", r"rank 1: Traceback[\s\S]*ZeroDivisionError"),
        ("solver.net.copy_from('none')", r"rank 1: none: cannot read"),
        ("sys.exit(0)", r"rank 1 exited while the others"),
        ("os.kill(os.getpid(), signal.SIGKILL)", r"rank 1 \(process \d+ on .*\) (was killed by SIGKILL|died)"),
        ("time.sleep(60)", r"rank 1 has stalled: the others have waited 3 s"),
        ("os.kill(os.getpid(), signal.SIGSTOP)", r"rank 1 has stalled"),
    ],
)
def test_one_rank_fails(action, message):
    assert re.search(message, only_error(fail_on_rank_1(mpich(), action)))


@pytest.mark.parametrize(
    ("action", "message"), [("1 / 0", "rank 1: Traceback"), ("sys.exit()", "have not joined the others within 3 s")]
)
def test_one_rank_fails_before_it_has_a_solver(action, message):
    text = f"import os, sys, demitasse\nif os.environ['PMI_RANK'] == '1': print('now', flush=True); {action}\n"
    command = [*mpich(), "-n", 3, sys.executable, "-c", text + "demitasse.get_solver('solver.prototxt')"]
    with started(command, DEMITASSE_JOIN_TIMEOUT="3") as job:
        assert message in only_error(finish_after("now", job))


def test_one_rank_fails_under_open_mpi():
    assert "rank 1: Traceback" in only_error(fail_on_rank_1(open_mpi(), "1 / 0", **OPEN_MPI_LIBRARY))
    result = fail_on_rank_1(open_mpi(), "os.kill(os.getpid(), signal.SIGKILL)", **OPEN_MPI_LIBRARY)
    assert result.status != 0
    assert re.search(r"rank 1 .* signal 9", result.err)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--net none", 'no net file "none"'),
        ("--net net.prototxt --nett", "did you mean --net?"),
        (
            "--net net.prototxt --global-batch 10",
            "use a multiple of 3, such as 12; or keep the batch, and start only 2",
        ),
        ("--net net.prototxt --lr 1e38 --out a", "diverged"),
    ],
)
def test_an_error_on_every_rank_is_told_once(flags, message):
    error = only_error(run([*mpich(), "-n", 3, *TRAIN, *flags.split()]))
    assert message in error
    assert "Traceback" not in error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--net other.prototxt", 'rank 1: layer "drop" of the net differs'),
        ("--net net.prototxt --lr 0.5", "rank 1: the solver's base_lr differs from rank 0's\n  found:    0.5 here"),
    ],
)
def test_ranks_with_different_jobs_are_refused(flags, message):
    Path("other.prototxt").write_text(NET.replace("ratio: 0.2", "ratio: 0.3"))
    command = [*mpich(), "-n", 1, *TRAIN, "--net", "net.prototxt", ":", "-n", 1, *TRAIN, *flags.split()]
    assert message in only_error(run(command))
    assert not [*Path().glob("runs/*")]


@pytest.mark.parametrize(
    ("launcher", "environment", "message"),
    [
        (mpich, {"MPI4PY_LIBMPI": "/no/libmpi.so"}, "pip install 'demitasse[mpi]'"),
        (lambda: open_mpi() and mpich(), OPEN_MPI_LIBRARY, "the launcher does not match the MPI library"),
        (lambda: mpich() and open_mpi(), {}, "set MPI4PY_LIBMPI=libmpi.so.40"),
    ],
)
def test_ranks_that_cannot_join_are_refused(launcher, environment, message):
    assert message in only_error(run([*launcher(), "-n", 2, *TRAIN, "--net", "net.prototxt"], **environment))
    assert not Path("runs").exists()


def test_lone_processes_under_srun_are_refused():
    mpich()
    assert "srun --mpi=" in only_error(run([*TRAIN, "--net", "net.prototxt"], SLURM_STEP_NUM_TASKS="2"))


def test_one_process_loads_no_mpi():
    succeed(script("solver.step()\nassert 'mpi4py' not in sys.modules"), SLURM_NTASKS="4")


def test_a_bad_sample_on_one_rank_leaves_a_snapshot():
    for index in range(16):
        Path(f"{index}.png").write_bytes(b"" if index == 14 else encoded(np.full((5, 5), index)))
    Path("list.txt").write_text("".join(f"{index}.png {index % 3}\n" for index in range(16)))
    data = 'layer { name: "data" type: "ImageData" top: "data" top: "label"\n'
    data += '  image_data_param { source: "list.txt" batch_size: 2 } }\n'
    Path("net.prototxt").write_text(data + NET[NET.index('layer { name: "conv"') :])
    error = only_error(run([*mpich(), "-n", 2, *TRAIN, "--net", "net.prototxt", "--out", "a"]))
    assert re.search(r"rank 1: .*14\.png", error)
    assert Path("a/net_iter_3.solverstate").exists()


def test_sigterm_leaves_a_snapshot_that_resumes_on_other_ranks():
    write_solver("display: 1")
    flags = ["--solver", "solver.prototxt", "--global-batch", "12", "--sync-bn", "--lr", "1e-4"]
    with started([*mpich(), "-n", 3, *TRAIN, *flags, "--max-iter", 10**6, "--out", "a"]) as job:
        result = finish_after("train  loss", job, job.terminate)
    assert result.status != 0
    (stopped,) = re.findall(r"Stopped at iteration (\d+)", result.err)
    assert "error" not in result.err
    flags += ["--max-iter", str(int(stopped) + 5)]
    succeed([*mpich(), "-n", 2, *TRAIN, *flags, "--out", "a", "--snapshot", f"a/tiny_iter_{stopped}.solverstate"])
    assert train([*flags, "--out", "whole"]) == 0
    resumed, whole = (read_weights(f"{folder}/final.caffemodel") for folder in ("a", "whole"))
    for name, blobs in whole.items():
        for ours, theirs in zip(resumed[name], blobs, strict=True):
            np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-5, atol=1e-6)  # The order of sums differs.


def test_a_gradient_that_is_not_finite_is_traced_to_its_rank_and_layer():
    write_steep_net(zero_at=3)
    write_solver("max_iter: 4", base_lr=1e-12)
    error = only_error(run([*mpich(), "-n", 2, *TRAIN, "--solver", "solver.prototxt", "--out", "a"]))
    assert re.search(r'rank 1: .*layer "log" .* iteration 1: the gradient is not finite', error)
    assert not list(Path("a").glob("*.caffemodel"))


FAULTY = """
import caffe

class Faulty(caffe.Layer):
    calls = 0

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        self.calls += 1
        assert (caffe.solver_rank(), self.calls, self.param_str) != (1, 3, "forward")
        top[0].data[...] = bottom[0].data

    def backward(self, top, propagate_down, bottom):
        assert (caffe.solver_rank(), self.calls, self.param_str) != (1, 3, "backward")
        bottom[0].diff[...] = top[0].diff
"""


@pytest.mark.parametrize("flags", [[], ["--sync-bn"]])
def test_a_bad_label_on_one_rank_leaves_a_snapshot_that_resumes_exactly(flags):
    """The first loss comes before batch norm, where the other rank may be waiting."""
    early = 'layer { name: "early" type: "SoftmaxWithLoss" bottom: "conv" bottom: "label" top: "early" }\n'
    text = NET.replace("shuffle: true", "").replace("kernel_size: 3", "kernel_size: 5")
    Path("net.prototxt").write_text(text.replace('layer { name: "norm"', early + 'layer { name: "norm"'))
    command = [*mpich(), "-n", 2, *TRAIN, "--solver", "solver.prototxt", "--max-iter", 4, "--resume", *flags, "--out"]
    labels = Path("train-labels.idx").read_bytes()
    Path("train-labels.idx").write_bytes(labels[:-1] + b"\x09")
    assert re.search(r"rank 1: .*label 9 is not one of", only_error(run([*command, "a"])))
    assert Path("a/tiny_iter_2.solverstate").exists()
    Path("train-labels.idx").write_bytes(labels)
    for folder in "ab":
        succeed([*command, folder])
    assert Path("a/final.caffemodel").read_bytes() == Path("b/final.caffemodel").read_bytes()


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_an_error_in_a_python_layer_on_one_rank_leaves_a_snapshot(direction):
    Path("faulty.py").write_text(FAULTY)
    layer = 'layer { name: "p" type: "Python" bottom: "conv" top: "p" '
    layer += f'python_param {{ module: "faulty" layer: "Faulty" param_str: "{direction}" }} }}\n'
    fc = 'layer { name: "fc" type: "InnerProduct" bottom: '
    Path("net.prototxt").write_text(NET.replace(fc + '"conv"', layer + fc + '"p"'))
    error = only_error(run([*mpich(), "-n", 2, *TRAIN, "--net", "net.prototxt", "--out", "a"]))
    assert re.search(rf"rank 1: Traceback[\s\S]*faulty.Faulty.{direction}", error)
    assert Path("a/tiny_iter_2.solverstate").exists()
