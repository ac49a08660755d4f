"""An HDF5 file that grows by some rows at each pass: what HDF5Output writes."""

import io
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...common.errors import DemitasseError, locate, notice
from ...common.files import write_atomically
from ..source import Array

_CHUNK_BYTES, _READ_BYTES = 2**14, 2**24
_INDEX_BYTES = 2**15
"""More than the nodes that a dataset's index gains when it splits at every level. Each is about 4 kB."""


class Hdf5Writer:
    """Appends rows to an HDF5 file, which is whole after each call and unchanged by one that lacks room.

    The HDF5 library survives no failed write: it leaves the file unreadable, and may crash the process in closing it.
    So it writes only to memory, or into room that has been taken for it.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, 0
        self.checksum: int | None = 0
        """The CRC-32 of the first dataset's rows, by which a resumed run knows its own file. None if it is unknown."""
        self._names: list[str] = []
        """Those of the datasets, once the file is known to be this writer's, with `rows` rows."""

    def append(self, datasets: Mapping[str, Array]) -> None:
        """Add equally many rows to each dataset. The first rows replace the file."""
        if self.rows and self.path.is_char_device():  # Such as /dev/null, which keeps nothing to add to.
            return
        if self.rows and not self._names:
            self._take_over(list(datasets))
        (self._extend if self.rows else self._create)(datasets)
        first = next(iter(datasets.values()))
        self.rows, self._names = self.rows + len(first), list(datasets)
        self.checksum = zlib.crc32(first.tobytes(), self.checksum or 0)

    def go_back(self, rows: int, checksum: int | None) -> None:
        """Go on after so many rows. A file that an earlier process has left is not touched until more are added."""
        names, written = self._names, self.rows
        self.rows, self.checksum, self._names = rows, checksum, []
        if names and rows < written and self.path.is_file():
            self._cut(names)
        self._names = names if rows <= written else []

    def _take_over(self, names: list[str]) -> None:
        """Adopt an earlier process's file: keep the rows before the snapshot, and warn if some are missing."""
        found = checksum = 0
        if self.path.is_file():
            with self._opened("r", fix="move it away; the run then goes on without the earlier rows") as file:
                found, first = min(self.rows, *(len(file[name]) for name in names)), file[names[0]]
                step = max(_READ_BYTES // max(first[:1].nbytes, 1), 1)
                for start in range(0, found, step):
                    checksum = zlib.crc32(first[start : min(start + step, found)].tobytes(), checksum)
        if found < self.rows:
            text = f"only {found:,} of the {self.rows:,} rows that came before the snapshot are here; the rest are lost"
            notice(locate(text, at=self.path))
        elif self.checksum not in (None, checksum):
            notice(locate(f"the first {found:,} rows are not this run's: something has replaced them", at=self.path))
        self.rows, self.checksum = found, checksum
        if found:
            self._cut(names)

    def _cut(self, names: list[str]) -> None:
        with self._opened("r+") as file:
            for name in names:
                file[name].resize(self.rows, axis=0)

    def _create(self, datasets: Mapping[str, Array]) -> None:
        import h5py

        with h5py.File(content := io.BytesIO(), "w") as file:
            for name, rows in datasets.items():
                row = rows.shape[1:]
                chunks = (max(_CHUNK_BYTES * len(rows) // rows.nbytes, 1), *row) if rows.size else True
                file.create_dataset(name, data=rows, maxshape=(None, *row), chunks=chunks)
        write_atomically(self.path, content.getvalue())

    def _extend(self, datasets: Mapping[str, Array]) -> None:
        room = 0
        with self._opened("r") as file:
            for name, rows in datasets.items():
                dataset = file[name]
                if dataset.shape[1:] != rows.shape[1:]:
                    found, expected = f"{rows.shape}", f"rows of {dataset.shape[1:]}, as before"
                    cause = f'the shape of "{name}" has changed'
                    raise DemitasseError(cause, at=self.path, found=found, expected=expected)
                # Chunks are whole, and each has an entry in the index.
                room += int(1.02 * rows[:1].nbytes * (len(rows) + dataset.chunks[0])) + _INDEX_BYTES
        self._reserve(room)
        with self._opened("r+") as file:
            for name, rows in datasets.items():
                file[name].resize(self.rows + len(rows), axis=0)
                file[name][self.rows :] = rows

    def _reserve(self, room: int) -> None:
        """Add zeros to the file. The library writes over them, and cuts off those that it does not need."""
        size = self.path.stat().st_size
        try:
            with open(self.path, "ab") as file:
                file.write(bytes(room))
        except OSError as error:
            if self.path.stat().st_size > size:
                os.truncate(self.path, size)
            fix = f"make room, and resume; the file has the {self.rows:,} rows so far"
            raise DemitasseError(f"cannot write the file: {error.strerror}", at=self.path, fix=fix) from None

    @contextmanager
    def _opened(self, mode: str, fix: str = "see that no other program is using it") -> Iterator[Any]:
        import h5py

        try:
            with h5py.File(self.path, mode) as file:
                yield file
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)[:300]
            raise DemitasseError("cannot add rows to this HDF5 file", at=self.path, found=reason, fix=fix) from None
