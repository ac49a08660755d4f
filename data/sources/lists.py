"""Lists of files: reading their lines and labels, and finding the files that they name."""

import csv
import functools
import itertools
import math
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.errors import DemitasseError, locate, notice, os_errors
from ...common.files import read_bytes, search_path, split_lines
from ...proto import caffe_pb2 as pb
from ..pacing import storage_timer
from ..source import Array

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{1,3}\b")
_SEPARATORS = (None, ",", ";")  # None is any white space.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LINES_FOR_LAYOUT = 20
_LARGEST_LABEL = float(np.finfo(np.float32).max)

Line = tuple[int, str]  # Its number and its text.


class FileFinder:
    """Finds a list's files: from the working directory, then the net's folder, then the list's.

    A name that is not there as written may differ from one file's in letter case, in the encoding of its accents or
    by backslashes, as it does in lists made on Windows or macOS.
    """

    def __init__(
        self, node: pb.NodeParameter, listing: Path, prefix: str = "", exists: Callable[[str], bool] = os.path.isfile
    ) -> None:
        self._node, self._listing, self._prefix, self._exists = node, listing, prefix, exists
        folders = [*search_path("", node), listing.parent]
        # Made absolute now, since the working directory may change while we read.
        self._folders = list(dict.fromkeys(map(os.path.abspath, folders)))
        self._likenesses = functools.cache(_by_likeness)

    def find(self, name: str) -> str | None:
        if exact := next(filter(self._exists, self._places(name)), None):
            return exact
        for folder in self._folders:
            if like := self._find_like(folder, (self._prefix + name).replace("\\", "/")):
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
            folder, slash, file = (self._prefix + name).rpartition("/")
            if file not in entries(folder + slash) and not self.find(name):
                yield index

    def read(self, name: str, sample: str) -> bytes:
        """The content of a file. `sample` names it in errors."""
        with os_errors(f"cannot read {sample}", at=self._node), storage_timer():
            found = next(filter(None, map(_plain_content, self._places(name))), None)
            return found or Path(self.require(name, sample)).read_bytes()

    def require(self, name: str, sample: str) -> str:
        if place := self.find(name):
            return place
        fix = None
        if self._prefix and not self._prefix.endswith("/"):
            fix = "root_folder is put before each path as it is, so end a folder's name with /"
        expected = "it at " + " or at ".join(self._places(name))
        raise DemitasseError(f"cannot find {sample}", at=self._node, expected=expected, fix=fix)

    def _places(self, name: str) -> Iterable[str]:
        return dict.fromkeys(os.path.join(folder, self._prefix + name) for folder in self._folders)

    def _find_like(self, folder: str, path: str) -> str | None:
        place = "/" if path.startswith("/") else folder
        for part in path.split("/"):
            if not os.path.exists(os.path.join(place, part)):
                matches = self._likenesses(place).get(_likeness(part), ())
                if len(matches) != 1:
                    return None
                part = matches[0]
            place = os.path.join(place, part)
        return place if self._exists(place) else None


def _plain_content(path: str) -> bytes | None:
    """A regular file's content, in fewer system calls than pathlib makes: each hands over Python's lock."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe must not block.
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(descriptor)
        content = os.read(descriptor, status.st_size) if stat.S_ISREG(status.st_mode) else b""
        return content if len(content) == status.st_size else None
    finally:
        os.close(descriptor)


class Listing(NamedTuple):
    names: list[str]
    lines: list[int]
    labels: Array
    """A row for each name."""


def decoded_text(path: Path, kind: str) -> str:
    """Read a file in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Paths are not prose, so the first encoding that fits wins, however implausible the library finds the result.
    fitting = from_bytes(read_bytes(path, kind), cp_isolation=_ENCODINGS, threshold=math.inf)
    decoded = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        expected = "text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark"
        raise DemitasseError(f"this is not a {kind} file", at=path, expected=expected)
    return text.replace("\ufeff", "").rstrip("\x1a")  # Joined files have byte-order marks inside.


def read_lines(path: Path, kind: str) -> list[Line]:
    """Read the lines of such a file that are not blank."""
    lines = split_lines(decoded_text(path, kind))
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_rows(path: Path, finder: FileFinder, kind: str = "list") -> list[Line]:
    """Read a list's lines, without any headings: rows at the top in which nothing looks like a file or a label."""

    def is_heading(line: Line) -> bool:
        words = list(map(unquoted, re.split(r"[\s,;]+", text := line[1])))
        labelled = len(words) > 1 and _NUMBER.fullmatch(words[-1])
        return not (labelled or _EXTENSION.search(text) or finder.find(words[0]) or finder.find(text))

    # Spreadsheets pad short rows with separators.
    lines = [(number, row) for number, line in read_lines(path, kind) if (row := line.rstrip(",; \t"))]
    rest = list(itertools.dropwhile(is_heading, lines)) or lines
    for number, text in lines[: len(lines) - len(rest)]:
        notice(locate(f'"{text[:80]}" is taken for a heading', at=path, line=number))
    return rest


def read_listing(
    path: Path, finder: FileFinder, *, labelled: bool, label_count: int = 0, skip_columns: int = 0
) -> Listing:
    """Read `path label...` lines. Paths may hold spaces and numbers, so the files that exist tell where they end."""
    lines = read_rows(path, finder)
    if not lines:
        return Listing([], [], np.zeros((0, 1)))
    separator, count = _layout(lines, finder, skip_columns + (label_count or 1), fixed=bool(label_count))
    names, rows = [], []
    for number, text in lines:
        name, row = _split(text, separator, count)
        if len(row) < count or max(map(abs, row)) > _LARGEST_LABEL:
            if labelled:
                raise _bad_labels(path, (number, text), separator, count)
            name = unquoted(text)
        elif _split(name, separator, 1)[1] and not finder.find(name) and labelled:
            raise _bad_labels(path, (number, text), separator, count)
        names.append(name)
        rows.append(row[skip_columns:] if labelled else [0.0])
    return Listing(names, [number for number, _ in lines], np.array(rows, np.float32))


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _layout(lines: list[Line], finder: FileFinder, least: int, *, fixed: bool) -> tuple[str | None, int]:
    """The separator, and the count of numbers after each path: the fewest that leave the name of a file."""

    def readings(text: str) -> Iterator[tuple[str | None, int, str]]:
        for separator in _SEPARATORS:
            most = len(_split(text, separator, least if fixed else len(text))[1])
            # Paths end in a few numbers at most, but labels may run to thousands.
            for count in range(max(least, most - 8), most + 1):
                yield separator, count, _split(text, separator, count)[0]

    for _, text in lines[:_LINES_FOR_LAYOUT]:
        for separator, count, name in readings(text):
            if finder.find(name):
                return separator, count
    # No file was found. The error will say so, if the first line can be read at all.
    for separator, count, name in readings(lines[0][1]):
        if _EXTENSION.fullmatch(name, name.rfind(".")):
            return separator, count
    return next((each for each in _SEPARATORS if lines[0][1].split(each)[1:]), None), least


def _split(text: str, separator: str | None, most: int) -> tuple[str, list[float]]:
    """Take up to `most` numbers off the end of a line, and return the path that is left and the numbers."""
    try:
        fields = next(csv.reader([text], delimiter=separator)) if separator else text.rsplit(None, most)
    except csv.Error:  # One enormous field, so this is not the line's separator.
        return text, []
    numbers = list(itertools.takewhile(_NUMBER.fullmatch, map(unquoted, fields[:0:-1][:most])))
    name = separator.join(fields[: len(fields) - len(numbers)]) if separator else text.rsplit(None, len(numbers))[0]
    return unquoted(name), [float(number) for number in reversed(numbers)]


def _bad_labels(path: Path, line: Line, separator: str | None, count: int) -> DemitasseError:
    number, text = line
    found, fields = len(_split(text, separator, len(text))[1]), text.rsplit(separator, 1)
    if found == count:
        cause = "a label is too large"
    elif found:
        cause = f"this line ends in {found} labels, where {count} are expected"
    elif len(fields) > 1:
        cause = f'the label "{fields[1].strip()}" is not a number'
    else:
        cause = "this line has no label after " + (f'a "{separator}"' if separator else "a space or a tab")
    expected = "a path, then as many numbers as on the other lines, such as: cats/tom.jpg 3"
    return DemitasseError(cause, at=path, line=number, found=text[:200], expected=expected)


def normal_form(name: str) -> str:
    """Return a name with composed accents. A file's name that is not UTF-8 is taken for Windows-1252."""
    raw = name.encode(errors="surrogateescape")
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("cp1252", "replace")
    return unicodedata.normalize("NFC", text)


def _likeness(name: str) -> str:
    return normal_form(name).casefold()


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
