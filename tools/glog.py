"""The log in the format of glog, which Caffe's users parse: `I0210 13:39:22.381027 25210 solver.cpp:218] text`."""

import getpass
import io
import logging
import os
import re
import socket
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ..common.errors import DemitasseError, os_errors

LOG = logging.getLogger("demitasse")
_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
_PLACES = {  # Where Caffe 1.0 logs the same words. Some parsers pick their lines by these.
    r"Iteration \d+, loss": "solver.cpp:218",
    r" +Train net output": "solver.cpp:237",
    r"Solving ": "solver.cpp:272",
    r"Iteration \d+, Testing": "solver.cpp:330",
    r" +Test net output": "solver.cpp:397",
    r"Snapshotting to": "solver.cpp:447",
    r"Iteration \d+, lr": "sgd_solver.cpp:105",
    r"Snapshotting solver": "sgd_solver.cpp:273",
}


class _Formatter(logging.Formatter):
    """Puts the severity, time, process and place before each line of a message."""

    def format(self, record: logging.LogRecord) -> str:
        text, when = record.getMessage(), datetime.fromtimestamp(record.created)
        place = next((place for words, place in _PLACES.items() if re.match(words, text)), "demitasse:0")
        severity = "F" if record.levelno == logging.CRITICAL else record.levelname[0]
        return "\n".join(
            f"{severity}{when:%m%d %H:%M:%S.%f} {record.process:5} {place}] {line}" for line in text.split("\n")
        )


class _LogFile(logging.FileHandler):
    """A file under glog's name, made at the first message, with a link PROGRAM.INFO to it."""

    def __init__(self, folder: Path, program: str) -> None:
        with os_errors("cannot make the log's folder", at=folder):
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise DemitasseError("cannot write the log here", at=folder, fix="name a folder that can be written")
        user = "invalid-user"
        with suppress(KeyError, OSError):  # Containers run under numbers that have no name.
            user = getpass.getuser()
        name = f"{program}.{socket.gethostname()}.{user}.log.INFO.{time.strftime('%Y%m%d-%H%M%S')}.{os.getpid()}"
        super().__init__(folder / name, encoding="utf-8", delay=True, errors="backslashreplace")
        self._link = folder.absolute() / f"{program}.INFO"

    def _open(self) -> io.TextIOWrapper:
        with suppress(OSError):
            if self._link.is_symlink():
                self._link.unlink()
            self._link.symlink_to(os.path.basename(self.baseFilename))
        return super()._open()


def setting(name: str) -> str | None:
    """The value that the environment gives to one of glog's flags."""
    return os.environ.get(f"GLOG_{name}")


def start(
    program: str, *, log_dir: str | None = None, minloglevel: int | None = None, logtostderr: bool | None = None
) -> None:
    """Log to standard error from now on, and to a file in `log_dir`. What is None comes from the GLOG_ variables."""
    if minloglevel is None:
        given = setting("minloglevel") or ""
        minloglevel = int(given) if given.isdecimal() else 0
    if logtostderr is None:
        logtostderr = (setting("logtostderr") or "0")[0] in "tTyY1"
    LOG.setLevel(_LEVELS[min(max(minloglevel, 0), len(_LEVELS) - 1)])
    LOG.propagate = False  # A script's own handlers would show each line again.
    _add(logging.StreamHandler(sys.stderr))
    if (folder := setting("log_dir") if log_dir is None else log_dir) and not logtostderr:
        _add(_LogFile(Path(folder), program))


def _add(handler: logging.Handler) -> None:
    handler.setFormatter(_Formatter())
    LOG.addHandler(handler)


def is_started() -> bool:
    return any(isinstance(handler.formatter, _Formatter) for handler in LOG.handlers)


class LoggedOutput(io.StringIO):
    """A stream whose every line becomes a message of the log."""

    _begun = ""

    def write(self, text: str) -> int:
        *lines, self._begun = (self._begun + text).split("\n")
        for line in lines:
            LOG.info("%s", line)
        return len(text)
