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
def locked(path: Path, what: str, *, remote_patience: float = 0) -> Iterator[None]:
    """Hold the lock that this file stands for, which guards `what`.

    The system drops a lock when its process ends in any way. Unlike flock's, a POSIX lock does not pass to the workers
    that a Python layer may fork, which could outlive us. If its whole host dies, a network file system drops it only
    after a while, so another host's lock is awaited for `remote_patience` seconds. It is never broken: a host that is
    merely cut off would go on writing when it returns.
    """
    start, here = time.monotonic(), f" on {socket.gethostname()}"
    while (descriptor := _acquire(path)) is None:
        if (waited := time.monotonic() - start) > _PATIENCE_SECONDS:
            holder = None
            with suppress(OSError):
                holder = path.read_text(errors="replace")[:200]
            remote = holder and not holder.endswith(here)
            if not remote or waited > remote_patience:
                fix = "wait for it to end, or choose another --out or snapshot_prefix"
                fix += f"; if that host has died, delete {path.parent / '.*lock'}" if remote else ""
                raise DemitasseError(f"another run is using {what}", at=path.parent, found=holder, fix=fix)
            text = f"{holder} has locked {what}; waiting up to {remote_patience:g} s, in case that host has died"
            notice(locate(text, at=path.parent))
        time.sleep(0.1)
    try:
        with suppress(OSError):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"process {os.getpid()}{here}".encode())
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
