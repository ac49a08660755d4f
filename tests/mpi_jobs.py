"""Running jobs under real launchers, each with a time limit."""

import ctypes.util
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

TRAIN = [sys.executable, "-m", "demitasse.tools", "train"]
LOOPBACK = {
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
OPEN_MPI_LIBRARY = {"MPI4PY_LIBMPI": "libmpi.so.40"}


class Result(NamedTuple):
    status: int
    out: str
    err: str


def unavailable(reason):
    """CI installs all that these tests need, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("DEMITASSE_TEST_EVERYTHING") else pytest.skip)(reason)


def mpich():
    path = Path(sys.executable).with_name("mpirun")
    if not path.exists():
        unavailable("the mpich wheel is not installed")
    return [str(path)]


def open_mpi():
    if not shutil.which("mpirun.openmpi") or not ctypes.util.find_library("mpi"):
        unavailable("Debian's Open MPI is not installed")
    return ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]


@contextmanager
def started(command, **environment):
    """The launcher's process, which ends its ranks when it is told to end."""
    environment = os.environ | LOOPBACK | environment
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes) as job:
        try:
            yield job
        finally:
            job.terminate()
            try:
                job.wait(5)
            except subprocess.TimeoutExpired:
                job.kill()


def finish(job, seconds=90):
    out, err = job.communicate(timeout=seconds)
    return Result(job.returncode, out, err)


def run(command, **environment):
    with started(command, **environment) as job:
        return finish(job)


def succeed(command, **environment):
    result = run(command, **environment)
    assert result.status == 0, result.out + result.err
    return result


def script(text):
    """The command that runs this text, after making `solver` from solver.prototxt."""
    start = 'import os, signal, sys, time, demitasse\nsolver = demitasse.get_solver("solver.prototxt", keep=[])\n'
    return [sys.executable, "-c", start + text]
