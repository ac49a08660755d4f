"""Object code on disk. Every failure here only costs a compilation."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

_DIGEST_SIZE = hashlib.sha256().digest_size


def folder() -> Path:
    """DEMITASSE_CACHE, or `demitasse` in the user's cache folder."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("DEMITASSE_CACHE") or Path(caches, "demitasse"))


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def read(key: str) -> bytes | None:
    """The entry, if it is whole and this user's: loading a damaged object file would crash the process."""
    try:
        with (folder() / key).open("rb") as file:
            ours = os.fstat(file.fileno()).st_uid == os.getuid()
            digest, contents = file.read(_DIGEST_SIZE), file.read()
    except OSError:
        return None
    return contents if ours and digest == _digest(key, contents) else None


def write(key: str, contents: bytes) -> None:
    """Store an entry atomically, so that processes can share the folder."""
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=folder(), suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_digest(key, contents) + contents)
            os.replace(temporary, folder() / key)
        finally:
            Path(temporary).unlink(missing_ok=True)
