"""Keeping two runs from writing to one place."""

import errno
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...common.errors import DemitasseError, locate, notice, os_errors

_PATIENCE_SECONDS = 2  # The ranks of a job that was just killed may outlive their launcher by a moment.


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold the lock that this file stands for, which guards `what`.

    The system drops a lock when its process ends in any way, so none goes stale. Unlike flock's, a POSIX lock does
    not pass to the workers that a Python layer may fork, which could outlive us.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (descriptor := _acquire(path)) is None:
        if time.monotonic() > deadline:
            holder = None
            with suppress(OSError):
                holder = path.read_text(errors="replace")[:200]
            fix = "wait for it to end, or choose another --out or snapshot_prefix"
            raise DemitasseError(f"another run is using {what}", at=path.parent, found=holder, fix=fix)
        time.sleep(0.1)
    try:
        with suppress(OSError):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


def _acquire(path: Path) -> int | None:
    with os_errors("cannot write the file", at=path):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), path.stat()):  # Else its holder has deleted it meanwhile.
            return descriptor
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN, errno.ENOENT):
            notice(locate("this file system has no locks, so nothing keeps a second run out", at=path.parent))
            return descriptor
    os.close(descriptor)
    return None
