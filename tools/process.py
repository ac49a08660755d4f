"""A command's ties to its process: signals, and standard streams that may be closed, full, or a broken pipe."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

STDOUT = "standard output"


def prepare_streams() -> None:
    """Replace closed standard streams, for which Python gives None and drops what is printed without a word."""
    if sys.stdout is None:
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115  Every write fails, as it should.
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # For a name that the locale's encoding lacks.


class NamedOutput:
    """Standard output, whose errors have STDOUT for a file name.

    They wait for a flush, as they would in a large buffer, so that a command still writes the files it was asked for.
    """

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._error: OSError | None = None

    def write(self, text: str) -> int:
        with self._keeping_error():
            self._file.write(text)
        return len(text)

    def flush(self) -> None:
        with self._keeping_error():
            self._file.flush()
        error, self._error = self._error, None
        if error:
            raise OSError(error.errno, error.strerror, STDOUT)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    @contextmanager
    def _keeping_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = error


def flush_or_drop(file: TextIO) -> None:
    """Flush a stream, or drop what it holds: that would fail again at exit, and change the exit status."""
    try:
        file.flush()
    except OSError:
        silence(file)
        file.flush()


def silence(file: TextIO) -> None:
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), file.fileno())


@contextmanager
def handling_signals(numbers: Iterable[int], handler: Callable[[int, object], object]) -> Iterator[None]:
    """Install a handler for a while. Only the main thread can, so on any other nothing changes."""
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
