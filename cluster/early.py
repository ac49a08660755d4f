"""Failures before the ranks have joined, when none can tell the others.

Open MPI ends a job as soon as a rank exits with an error. MPICH's launcher does so only if a signal ended the rank,
and otherwise leaves the others waiting for it for ever.
"""

import os
import signal
import sys
import traceback
from contextlib import suppress
from types import TracebackType

from ..common.errors import DemitasseError
from .launchers import find_launcher, launched_rank


def end_job_on_exception() -> None:
    """Under MPICH's launcher, make an uncaught exception end every rank from now on."""

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        say_last_words(f"rank {launched_rank()}: {describe(error)}")
        os.kill(os.getpid(), signal.SIGKILL)

    if find_launcher():
        sys.excepthook = hook


def describe(error: BaseException) -> str:
    """Bad input needs no traceback."""
    return str(error) if isinstance(error, DemitasseError) else "".join(traceback.format_exception(error)).rstrip()


def say_last_words(message: str) -> None:
    """In one write, which the output of other ranks cannot split."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os.write(2, f"error: {message}\n".encode(errors="backslashreplace"))
