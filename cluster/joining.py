"""Joining the other ranks, if a launcher has started any."""

import atexit
import os
import sys
import time
import warnings
from functools import cache

from ..common.errors import DemitasseError
from .launchers import Launcher, find_launcher, launched_rank
from .watchdog import Watchdog
from .world import World

_SECONDS_TO_SPEAK = 2


@cache
def join() -> World:
    """Give the world of all the ranks that MPI finds. Without any trace of a launcher, MPI is not even loaded."""
    launcher = find_launcher()
    if launcher is None and not _program_has_ranks():
        return World()
    watchdog = Watchdog(_join_seconds() + (_SECONDS_TO_SPEAK if launcher and not launcher.first_on_host else 0))
    try:
        started = bool(launcher and _start_mpi(launcher))
    except DemitasseError:
        watchdog.cancel()
        leave_to_first_rank(1)
        raise
    from mpi4py import MPI

    from .mpi_world import MpiWorld

    if MPI.COMM_WORLD.size == 1:
        watchdog.cancel()
        if started:
            atexit.register(MPI.Finalize)
        return World()
    world = MpiWorld(watchdog, finalize=started)
    watchdog.joined()
    return world


def leave_to_first_rank(status: int) -> None:
    """Let only the first rank on each host report an error from before MPI starts: the others wait, then exit."""
    launcher = find_launcher()
    if launcher and not launcher.first_on_host:
        time.sleep(_SECONDS_TO_SPEAK)
        sys.exit(status)


def _program_has_ranks() -> bool:
    """Whether the program has started MPI itself, and found others."""
    mpi = sys.modules.get("mpi4py.MPI")
    return bool(mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1)


def _join_seconds() -> int:
    text = os.environ.get("DEMITASSE_JOIN_TIMEOUT") or "600"
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        leave_to_first_rank(1)
        raise DemitasseError(f"DEMITASSE_JOIN_TIMEOUT is {text}", expected="whole seconds, 1 or more")
    return int(text)


def _start_mpi(launcher: Launcher) -> bool:
    """Load and initialise MPI. False if the program had initialised it already."""
    import mpi4py

    mpi4py.rc.initialize = False
    ranks = f"{launcher.size} ranks" if launcher.size else "this process as a rank"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise DemitasseError(
            f"{launcher.name} started {ranks}, but there is no MPI library to join them",
            found=str(error).splitlines()[-1],
            fix="pip install 'demitasse[mpi]'; or load your cluster's MPI module, or set MPI4PY_LIBMPI to its libmpi",
        ) from None
    vendor, version = MPI.get_vendor()
    mismatch = DemitasseError(
        "the launcher does not match the MPI library, so each process would train alone",
        found=f"{vendor} {'.'.join(map(str, version))}, under {launcher.name}, which started {ranks}",
        fix=launcher.remedy,
    )
    library = MPI.Get_library_version().lower()
    speaks = ["", "PMIx"] if vendor == "Open MPI" else ["", "PMI", "PMIx" * ("pmix" in library)]
    if starting := not MPI.Is_initialized():
        if launcher.protocol not in speaks and vendor != "Open MPI":
            raise mismatch  # MPICH would abort rather than start.
        with warnings.catch_warnings(action="ignore"):  # mpi4py only suspects what we are about to check.
            MPI.Init_thread(MPI.THREAD_SERIALIZED)
    # A library that cannot reach the launcher starts as a world of one, without a word.
    if MPI.COMM_WORLD.size == 1 and (launcher.size or launched_rank() or launcher.protocol not in speaks):
        raise mismatch
    return starting
