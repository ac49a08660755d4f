"""Finding and opening the files that users name."""

import codecs
import contextlib
import os
import re
import secrets
from pathlib import Path
from typing import TypeAlias

from .errors import DemitasseError, Located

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
    return [Path(path), Path(at.origin.file).parent / path]


def read_bytes(path: StrPath, kind: str) -> bytes:
    """Read a whole file. `kind` names it in errors, as in "cannot read the net file"."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise DemitasseError(f"cannot read the {kind} file: {error.strerror}", at=path) from None


def read_text(path: StrPath, kind: str) -> str:
    """Read UTF-8 or UTF-16 text with any line ends.

    Other bytes become lone surrogates, so that they do no harm in a comment and still open a file of that name.
    """
    content = read_bytes(path, kind)
    if is_binary(content):
        raise DemitasseError(
            f"this is not a {kind} file",
            at=path,
            found="binary data, such as weights or a snapshot",
            expected=f"a {kind} as text, in UTF-8",
        )
    return _decode(content).replace("\r\n", "\n").replace("\r", "\n")


def is_binary(content: bytes) -> bool:
    """Tell data from text by the control characters near its start."""
    return bool(_CONTROL_CHARACTER.search(_decode(content[:4096])))


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    return content.decode("utf-8-sig", "surrogateescape")


def write_atomically(path: StrPath, content: bytes) -> None:
    """Leave at `path` either all of the content or what was there before, even if the power fails."""
    folder = Path(path).parent
    temporary = folder / f".{secrets.token_hex(8)}.partial"
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise DemitasseError(
            f"cannot write the file: {error.strerror}",
            at=path,
            fix="check that its folder exists, is writable and has room",
        ) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
    # This makes the new name durable. Some file systems cannot sync a folder; the file is whole there too.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
