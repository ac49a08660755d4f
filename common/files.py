"""Finding and opening the files that users name."""

import codecs
import contextlib
import os
import re
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from .errors import DemitasseError, Located
from .limits import FILE_BYTES, Limit

StrPath: TypeAlias = str | os.PathLike[str]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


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
    return [native_path(path), native_path(at.origin.file).parent / native_path(path)]


def as_path(path: object, what: str) -> str:
    """A script's path as text. pycaffe takes bytes too. `what` the path is of is said if it is none."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise DemitasseError(f"cannot understand the path of {what}", found=type(path).__name__, expected="a file name")
    if not (text := os.fsdecode(path)) or "\0" in text:
        raise DemitasseError(f"the path of {what} " + ("holds a zero byte" if text else "is empty"))
    return text


def native_path(path: str | bytes) -> Path:
    """The file that text names. Text is UTF-8, and so are the names of files, also where the locale is ASCII."""
    path = os.fsdecode(path)
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        path = os.fsdecode(path.encode(errors="surrogateescape"))
    return Path(path)


def path_text(path: StrPath) -> str:
    """A path as a message can hold it, in valid UTF-8. `native_path` is the way back."""
    return os.fsdecode(path).encode(errors="surrogateescape").decode(errors="replace")


def read_bytes(path: StrPath, kind: str, limit: Limit = FILE_BYTES) -> bytes:
    """Read a whole file. `kind` names it in errors, as in "cannot read the net file"."""
    try:
        with native_path(os.fspath(path)).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            limit.check(size, f"this {kind} file", at=path)
            content = file.read() if size else file.read(limit.most + 1)  # A pipe has no size, and perhaps no end.
    except OSError as error:
        raise DemitasseError(f"cannot read the {kind} file: {error.strerror}", at=path) from None
    limit.check(len(content), f"this {kind} file", at=path)
    return content


def read_text(path: StrPath, kind: str, limit: Limit = FILE_BYTES) -> str:
    """Read UTF-8 or UTF-16 text with any line ends.

    Other bytes become lone surrogates, so that they do no harm in a comment and still open a file of that name.
    """
    content = read_bytes(path, kind, limit)
    if is_binary(content):
        raise DemitasseError(
            f"this is not a {kind} file",
            at=path,
            found="UTF-16 without a byte-order mark"
            if re.match(rb"\0?([\t-~]\0){8}", content)
            else "binary data, such as weights or a snapshot",
            expected=f"a {kind} as text, in UTF-8",
        )
    return plain_lines(_decode(content))


def plain_lines(text: str) -> str:
    """The text without a byte-order mark, and with every line ended by a line feed."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def is_binary(content: bytes) -> bool:
    """Tell data from text by the control characters near its start."""
    return bool(_CONTROL_CHARACTER.search(_decode(content[:4096])))


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    return content.decode("utf-8", "surrogateescape")


def write_atomically(path: StrPath, content: bytes) -> None:
    """Leave at `path` either all of the content or what was there before, even if the power fails.

    A device or a pipe, such as /dev/stdout, is written to instead: replacing it would do harm, and deliver nothing.
    """
    target = native_path(os.fspath(path))
    if _is_stream(target):
        with _writing(path), open(target, "ab") as file:
            file.write(content)
    else:
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)


def _is_stream(path: Path) -> bool:
    """Standard output counts even if it leads to a file."""
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        if stat.S_ISCHR(status.st_mode) or stat.S_ISFIFO(status.st_mode):
            return True
        return path.is_symlink() and path.parent.resolve() in (Path("/dev"), Path("/dev/fd").resolve())
    return False


@contextlib.contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a name to write a file under. It becomes `path` once it is whole and on the disk, or else is removed."""
    target = native_path(os.fspath(path))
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


@contextlib.contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DemitasseError(
            f"cannot write the file: {os.strerror(error.errno) if error.errno else error}",
            at=path,
            fix="check that its folder exists, is writable and has room",
        ) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
