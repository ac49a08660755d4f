"""Finding out whether a launcher started this process, and joining the other ranks if so."""

import os
import sys
import time
import warnings
from functools import cache
from typing import NamedTuple

from ..proto import DemitasseError
from .witness import Witness
from .world import World


class Launcher(NamedTuple):
    """The environment variables by which a launcher tells each process of its place."""

    name: str
    size: str
    place_on_host: str
    remedy: str


_OPEN_MPI = Launcher(
    "Open MPI's mpirun",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "set MPI4PY_LIBMPI=libmpi.so.40 to load Open MPI, or use the mpirun that came with the library",
)
# An mpirun inside a Slurm job leaves Slurm's variables set too, so those come last.
_LAUNCHERS = (
    _OPEN_MPI,
    Launcher(
        "a launcher of the MPICH family",
        "PMI_SIZE",
        "MPI_LOCALRANKID",
        "use the mpirun that came with the library, or set MPI4PY_LIBMPI to the path of the launcher's libmpi",
    ),
    Launcher(
        "srun",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_LOCALID",
        "give srun --mpi=pmix or --mpi=pmi2, as the library needs, or use the library's own mpirun",
    ),
)
_SECONDS_TO_SPEAK = 2


@cache
def join() -> World:
    """All the ranks that were launched with this one. Without a launcher, MPI is not even loaded."""
    launcher = _launcher()
    if launcher is None:
        return World()
    witness = Witness(_join_seconds() + (0 if _is_first_on_host(launcher) else _SECONDS_TO_SPEAK))
    try:
        started = _start_mpi(launcher)
    except DemitasseError:
        witness.dismiss()
        leave_to_first_rank(1)
        raise
    from .mpi_world import MpiWorld

    world = MpiWorld(witness, finalize=started)
    witness.joined()
    return world


def launched_ranks() -> int:
    """How many processes the launcher says it has started."""
    launcher = _launcher()
    return int(os.environ[launcher.size]) if launcher else 1


def leave_to_first_rank(status: int) -> None:
    """For errors that come before MPI: all ranks but the first on each host exit, once that has had time to speak."""
    launcher = _launcher()
    if launcher and not _is_first_on_host(launcher):
        time.sleep(_SECONDS_TO_SPEAK)
        sys.exit(status)


def _join_seconds() -> int:
    text = os.environ.get("DEMITASSE_JOIN_TIMEOUT") or "600"
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        leave_to_first_rank(1)
        raise DemitasseError(f"DEMITASSE_JOIN_TIMEOUT is {text}", expected="whole seconds, 1 or more")
    return int(text)


def _is_first_on_host(launcher: Launcher) -> bool:
    return os.environ.get(launcher.place_on_host, "0") == "0"


def _launcher() -> Launcher | None:
    found = next((each for each in _LAUNCHERS if os.environ.get(each.size, "").isdecimal()), None)
    return found if found and int(os.environ[found.size]) > 1 else None


def _start_mpi(launcher: Launcher) -> bool:
    """Load and initialise MPI. False if the program had initialised it already."""
    import mpi4py

    mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise DemitasseError(
            f"{launcher.name} started {launched_ranks()} ranks, but there is no MPI library to join them",
            found=str(error).splitlines()[-1],
            fix="pip install 'demitasse[mpi]'; or load your cluster's MPI module, or set MPI4PY_LIBMPI to its libmpi",
        ) from None
    vendor, version = MPI.get_vendor()
    mismatch = DemitasseError(
        "the launcher does not match the MPI library, so each process would train alone",
        found=f"{vendor} {'.'.join(map(str, version))}, under {launcher.name} with {launched_ranks()} ranks",
        fix=launcher.remedy,
    )
    if launcher is _OPEN_MPI and vendor.startswith(("MPICH", "Intel", "MVAPICH")):
        raise mismatch  # MPICH would abort rather than start.
    if starting := not MPI.Is_initialized():
        with warnings.catch_warnings(action="ignore"):  # mpi4py only suspects what we are about to check.
            MPI.Init_thread(MPI.THREAD_SERIALIZED)
    if MPI.COMM_WORLD.size != launched_ranks():
        raise mismatch
    return starting
