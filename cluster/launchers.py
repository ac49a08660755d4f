"""Recognising a launcher by the environment: to skip MPI where there is none, and to handle failures before joining.

How many ranks there are is for MPI to say. Every library reaches its launcher through a process-management interface
(PMI, PMI-2 or PMIx), which it finds by variables whose names begin with PMI. So any such variable means that MPI must
be asked, whether or not the launcher is one of those named here.
"""

import os
import signal
import stat
import sys
import traceback
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

from ..common.errors import DemitasseError


class Launcher(NamedTuple):
    """A program that starts ranks, such as mpirun or srun."""

    name: str
    protocol: str
    """The interface that it offers: "PMI", "PMIx", or "" if that is unknown."""
    remedy: str
    size: int | None = None
    """The processes that it has started, if it says so."""
    first_on_host: bool = True


_OWN_MPIRUN = "use the mpirun that came with the library, or set MPI4PY_LIBMPI to the path of the launcher's libmpi"
_LOAD_OPEN_MPI = "set MPI4PY_LIBMPI=libmpi.so.40 to load Open MPI, or use the mpirun that came with the library"
_SRUN_MPI = "give srun --mpi=pmix or --mpi=pmi2, as the library needs, or use the library's own mpirun"


def find_launcher() -> Launcher | None:
    """The launcher that may have started other ranks beside this process."""
    launcher = _innermost()
    return launcher if launcher and launcher.size != 1 else None


def launched_rank() -> int | None:
    """This process's rank, as far as it is known before MPI starts."""
    return _number("PMI_RANK", "PMI_ID", "PMIX_RANK", "SLURM_PROCID")


def _innermost() -> Launcher | None:
    """Identify the launcher. An mpirun inside a Slurm job leaves Slurm's variables set too, so it comes first."""
    if size := _number("OMPI_COMM_WORLD_SIZE"):
        return Launcher("Open MPI's mpirun", "PMIx", _LOAD_OPEN_MPI, size, not _number("OMPI_COMM_WORLD_LOCAL_RANK"))
    if "MPI_LOCALRANKID" in os.environ or "PMI_PORT" in os.environ:
        first = not _number("MPI_LOCALRANKID", "PMI_ID")
        return Launcher("a launcher of the MPICH family", "PMI", _OWN_MPIRUN, _number("PMI_SIZE"), first)
    if not os.environ.get("PMIX_NAMESPACE", "slurm").startswith("slurm"):
        return Launcher("a launcher that uses PMIx", "PMIx", _LOAD_OPEN_MPI, None, not launched_rank())
    if _in_slurm_shell():
        return None
    if size := _number("SLURM_STEP_NUM_TASKS"):
        return Launcher("srun", "", _SRUN_MPI, _number("PMI_SIZE") or size, not _number("SLURM_LOCALID"))
    # PMIX_MCA_ variables are settings, which an environment module may leave in any shell.
    if any(name.startswith(("PMI_", "PMI2_", "PMIX_")) and "_MCA_" not in name for name in os.environ):
        return Launcher("a launcher", "", _OWN_MPIRUN, _number("PMI_SIZE"), not launched_rank())
    return None


def _in_slurm_shell() -> bool:
    """Whether this is a command of the shell that `srun --pty` has opened, whose other tasks will never join it.

    A further srun from that shell passes SLURM_PTY_PORT on, but its tasks read from pipes, not from the terminal.
    """
    task = _number("SLURM_TASK_PID")
    if "SLURM_PTY_PORT" not in os.environ or _number("SLURM_PROCID") or task == os.getpid():
        return False
    with suppress(OSError):
        return stat.S_ISCHR(os.stat(f"/proc/{task}/fd/0").st_mode)
    return True


def _number(*names: str) -> int | None:
    """Read the first of these environment variables that holds a number."""
    return next((int(text) for name in names if (text := os.environ.get(name, "")).isdecimal()), None)


def end_job_on_exception() -> None:
    """Make an uncaught exception end every rank, even before they have joined.

    Open MPI ends a job as soon as a rank exits with an error. MPICH's launcher does so only if a signal ended the rank,
    and otherwise leaves the others waiting for it for ever.
    """

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        print_fatal(f"rank {launched_rank()}: {describe(error)}")
        os.kill(os.getpid(), signal.SIGKILL)

    if find_launcher():
        sys.excepthook = hook


def describe(error: BaseException) -> str:
    """Give an error's text: the message for bad input, and the traceback for anything else."""
    return str(error) if isinstance(error, DemitasseError) else "".join(traceback.format_exception(error)).rstrip()


def print_fatal(message: str) -> None:
    """Print an error in one write, which the output of other ranks cannot split."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os.write(2, f"error: {message}\n".encode(errors="backslashreplace"))
