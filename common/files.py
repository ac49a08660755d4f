"""Finding, reading and atomically writing the files that users name."""

import contextlib
import os
import re
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import webencodings

from .errors import DemitasseError, Located, os_errors
from .limits import FILE_BYTES, Limit

StrPath: TypeAlias = str | os.PathLike[str]


def resolve_path(path: str, at: Located, field: str | None = None) -> Path:
    """Find a path that a message names: from the working directory, as Caffe does, then from the message's file."""
    if not path:
        raise DemitasseError(f"{field or 'a path'} is missing or empty", at=at, field=field)
    places = search_path(path, at)
    for place in places:
        if os.path.exists(place):
            return place
    tried = dict.fromkeys(os.path.abspath(place) for place in places)
    raise DemitasseError(f'cannot find "{path}"', at=at, field=field, expected="it at " + " or at ".join(tried))


def search_path(path: str, at: Located) -> list[Path]:
    """The places where `resolve_path` looks, in order."""
    return [Path(path), Path(at.origin.file).parent / path]


def as_path(path: object, what: str) -> str:
    """Return a script's path as text, or refuse it as the path of `what`. pycaffe takes bytes too."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise DemitasseError(f"cannot understand the path of {what}", found=type(path).__name__, expected="a file name")
    if not (text := os.fsdecode(path)) or "\0" in text:
        raise DemitasseError(f"the path of {what} " + ("holds a zero byte" if text else "is empty"))
    return text


def path_text(path: StrPath) -> str:
    """Return a path as valid UTF-8, which is all that a protobuf string can hold."""
    return os.fsdecode(path).encode(errors="surrogateescape").decode(errors="replace")


def read_bytes(path: StrPath, kind: str, limit: Limit = FILE_BYTES) -> bytes:
    """Read a whole file. `kind` names it in errors, as in "cannot read the net file"."""
    with os_errors(f"cannot read the {kind} file", at=path), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        limit.check(size, f"this {kind} file", at=path)
        content = file.read() if size else file.read(limit.most + 1)  # A pipe has no size, and perhaps no end.
    limit.check(len(content), f"this {kind} file", at=path)
    return content


def read_text(path: StrPath, kind: str, limit: Limit = FILE_BYTES) -> str:
    """Read a file in UTF-8, or in UTF-16 with a byte-order mark.

    Other bytes become lone surrogates, so that a comment may be in any encoding.
    """
    try:
        return webencodings.decode(read_bytes(path, kind, limit), "utf-8", errors="surrogateescape")[0]
    except UnicodeDecodeError as error:
        raise DemitasseError(f"this {kind} file is damaged UTF-16", at=path, found=error.reason) from None


def split_lines(text: str) -> list[str]:
    """Split at LF, CRLF and CR. `str.splitlines` also splits at characters that editors do not count as line ends."""
    return re.split(r"\r\n?|\n", text)


def write_atomically(path: StrPath, content: bytes) -> None:
    """Leave at `path` either all of the content or what was there before, even if the power fails.

    A device or a pipe, such as /dev/stdout, is written to instead: replacing it would do harm, and deliver nothing.
    """
    if _is_stream(Path(path)):
        with _writing(path), open(path, "ab") as file:
            file.write(content)
    else:
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)


def _is_stream(path: Path) -> bool:
    """Whether a path is a device or a pipe. Standard output counts even if it leads to a file."""
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        if stat.S_ISCHR(status.st_mode) or stat.S_ISFIFO(status.st_mode):
            return True
        return path.is_symlink() and path.parent.resolve() in (Path("/dev"), Path("/dev/fd").resolve())
    return False


@contextlib.contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a name to write a file under. It becomes `path` once it is whole and on the disk, or else is removed."""
    target = Path(path)
    temporary = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with _writing(path):
            yield temporary
            _sync(temporary)
            temporary.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
    # This makes the new name durable. Some file systems cannot sync a folder; the file is whole there too.
    with contextlib.suppress(OSError):
        _sync(target.parent)


def _writing(path: StrPath) -> contextlib.AbstractContextManager[None]:
    return os_errors("cannot write the file", at=path, fix="check that its folder exists, is writable and has room")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
