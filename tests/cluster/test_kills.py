"""A job that is killed again and again, and rerun with --resume, ends as an undisturbed one does."""

import os
import random
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from fuzzing import LONG
from mpi_jobs import TRAIN, mpich, started, succeed
from small_nets import small_gpt
from training_files import NET, write_solver

from demitasse.nets.run_folder import read_run

KILLS = 50 if LONG else 3
SOLVER = """type: "Adam" weight_decay: 0.01 gamma: 0.99 stepsize: 7 iter_size: 2 display: 1 average_loss: 5
    test_interval: 4 test_iter: 3 keep_best: true snapshot: 6 snapshot_keep: 2"""
AUGMENTED = NET.replace("mirror: true", "mirror: true pad: 1 color_jitter { brightness: 0.2 }")


def family(pid):
    """A process that we started, and all that it has started."""
    children = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += path.read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def shared_files(pids):
    """Those in which MPICH's ranks meet. It removes them only at an orderly end."""
    maps = ""
    for pid in pids:
        with suppress(OSError):
            maps += Path(f"/proc/{pid}/maps").read_text()
    return set(re.findall(r"/dev/shm/mpich_\w+$", maps, re.MULTILINE))


def is_writing():
    return any(name.endswith(".partial") for name in os.listdir("killed"))


def kill_at_random(command, rng, *, while_writing):
    """Tells whether a file was left half written."""
    with started(command) as job:
        assert any("results go to" in line for line in job.stdout), job.stderr.read()
        processes = family(job.pid)
        leftovers = shared_files(processes)
        assert any("saved" in line for line in job.stdout), job.stderr.read()
        for _ in range(rng.randrange(30)):
            assert job.stdout.readline(), job.stderr.read()
        time.sleep(rng.random() * 0.01)
        deadline = time.monotonic() + 0.5
        while while_writing and not is_writing() and time.monotonic() < deadline:
            pass
        for pid in reversed(processes):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        job.wait()
    for path in leftovers:
        Path(path).unlink(missing_ok=True)
    return is_writing()


@pytest.mark.parametrize("ranks", [1, 2])
def test_kills_change_nothing(ranks):
    Path("net.prototxt").write_text(AUGMENTED)
    write_solver(SOLVER, base_lr=0.01, lr_policy='"step"')
    check_kills(ranks, KILLS)


def test_kills_change_nothing_in_a_gpt():
    Path("net.prototxt").write_text(small_gpt(batch_size=2))
    write_solver(SOLVER.replace("Adam", "AdamW"), base_lr=0.01, lr_policy='"step"')
    check_kills(1, KILLS if LONG else 1)


def check_kills(ranks, kills):
    train = [*([*mpich(), "-n", ranks] if ranks > 1 else []), *TRAIN, "--solver", "solver.prototxt", "--resume"]
    rng = random.Random(ranks)
    endless = [*train, "--out", "killed", "--max-iter", 10**6]  # So that no job ends before its kill.
    torn = sum(kill_at_random(endless, rng, while_writing=turn % 2) for turn in range(kills))
    last = read_run("killed").metrics()[-1]["iter"] + 9
    print(f"{kills} kills, {torn} of them as a file was written, in {last} iterations")
    assert torn or not LONG
    assert "Resuming at" in succeed([*train, "--out", "killed", "--max-iter", last]).out
    succeed([*train, "--out", "whole", "--max-iter", last])

    for name in ("final.caffemodel", "best.caffemodel"):
        assert Path("killed", name).read_bytes() == Path("whole", name).read_bytes()
    killed, whole = ([record | {"wait_ms": 0} for record in read_run(name).metrics()] for name in ("killed", "whole"))
    assert killed == whole
    assert sorted(os.listdir("killed")) == sorted(os.listdir("whole"))
