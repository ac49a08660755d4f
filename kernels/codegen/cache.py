"""Object code, and the results of tuning, on disk. Every failure here only costs doing that work again."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size
MOST_BYTES = 256 << 20
"""Room for some fifty large nets. Beyond it, the entries that were read longest ago make way."""


def folder() -> Path:
    """DEMITASSE_CACHE, or `demitasse` in the user's cache folder."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("DEMITASSE_CACHE") or Path(caches, "demitasse"))


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def read(key: str, kind: str = ".kernel") -> bytes | None:
    """The entry, if it is whole and only this user can have written it: its contents will be run."""
    try:
        with (folder() / (key + kind)).open("rb") as file:
            status = os.fstat(file.fileno())
            ours = status.st_uid == os.getuid() and not status.st_mode & 0o022
            digest, contents = file.read(_DIGEST_SIZE), file.read()
    except OSError:
        return None
    return contents if ours and digest == _digest(key, contents) else None


def write(key: str, contents: bytes, kind: str = ".kernel") -> None:
    """Store an entry atomically, so that processes can share the folder."""
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=folder(), suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_digest(key, contents) + contents)
            os.replace(temporary, folder() / (key + kind))
        finally:
            Path(temporary).unlink(missing_ok=True)
        if key.startswith("00"):  # One write in 256.
            prune()


def entries() -> list[tuple[Path, os.stat_result]]:
    """Without other files, since the folder may be one that the user keeps more in."""
    found = []
    for path in folder().glob("*.kernel"):
        with suppress(OSError):
            found.append((path, path.stat()))
    return found


def prune() -> None:
    kept = 0
    for path, status in sorted(entries(), key=lambda entry: entry[1].st_atime, reverse=True):
        if (kept := kept + status.st_size) > MOST_BYTES:
            path.unlink(missing_ok=True)
