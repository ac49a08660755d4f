"""Finding the files that a list names, as people write them."""

import functools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...proto import DemitasseError, locate, native_path, notice, search_path
from ...proto import caffe_pb2 as pb


class Finder:
    """Looks from the working directory, then the net's folder, then the list's.

    A name that is not there as written may differ from one file's in letter case, in the encoding of its accents or
    by backslashes, as it does in lists made on Windows or macOS.
    """

    def __init__(self, node: pb.NodeParameter, listing: Path, prefix: str = "") -> None:
        self._node, self._listing, self._prefix = node, listing, prefix
        folders = [*search_path("", node), listing.parent]
        # Made absolute now, since the working directory may change while we read.
        self._folders = list(dict.fromkeys(map(os.path.abspath, folders)))
        self._likenesses = functools.cache(_by_likeness)

    def find(self, name: str) -> str | None:
        if exact := next(filter(os.path.isfile, self._places(name)), None):
            return exact
        for folder in self._folders:
            if like := self._find_like(folder, _native(self._prefix + name).replace("\\", "/")):
                text = "some paths differ from their files' in letter case, accents or slashes; those files are read"
                notice(locate(text, at=self._listing))
                return like
        return None

    def absent(self, names: Iterable[str]) -> Iterator[int]:
        """The numbers of the names that have no file. Listing a folder is far quicker than asking for each file."""

        @functools.cache
        def entries(folder: str) -> set[str]:
            return {entry for base in self._folders for entry in _entries(os.path.join(base, folder))}

        for index, name in enumerate(names):
            folder, slash, file = _native(self._prefix + name).rpartition("/")
            if file not in entries(folder + slash) and not self.find(name):
                yield index

    def read(self, name: str, sample: str) -> bytes:
        """The content of a file. `sample` names it in errors."""
        try:
            return Path(self.require(name, sample)).read_bytes()
        except OSError as error:
            raise DemitasseError(f"cannot read {sample}: {error.strerror}", at=self._node) from None

    def require(self, name: str, sample: str) -> str:
        if place := self.find(name):
            return place
        fix = None
        if self._prefix and not self._prefix.endswith("/"):
            fix = "root_folder is put before each path as it is, so end a folder's name with /"
        expected = "it at " + " or at ".join(self._places(name))
        raise DemitasseError(f"cannot find {sample}", at=self._node, expected=expected, fix=fix)

    def _places(self, name: str) -> Iterable[str]:
        path = _native(self._prefix + name)
        return dict.fromkeys(os.path.join(folder, path) for folder in self._folders)

    def _find_like(self, folder: str, path: str) -> str | None:
        place = "/" if path.startswith("/") else folder
        for part in path.split("/"):
            if not os.path.exists(os.path.join(place, part)):
                matches = self._likenesses(place).get(_likeness(part), ())
                if len(matches) != 1:
                    return None
                part = matches[0]
            place = os.path.join(place, part)
        return place if os.path.isfile(place) else None


def _native(text: str) -> str:
    return text if text.isascii() else str(native_path(text))  # A Path takes long to make.


def spelling(name: str) -> str:
    """The name in one form, whatever the encoding of its accents: composed, and also where it came as Windows-1252."""
    raw = name.encode(errors="surrogateescape")
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("cp1252", "replace")
    return unicodedata.normalize("NFC", text)


def _likeness(native: str) -> str:
    return spelling(native).casefold()


def _by_likeness(folder: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in _entries(folder):
        found.setdefault(_likeness(entry), []).append(entry)
    return found


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []
