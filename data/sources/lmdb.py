"""Reading an LMDB database by record number."""

import contextlib
import itertools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb

from ...common.errors import DemitasseError
from .lmdb_pages import DamagedPageError, NestedDatabaseError, checked_leaves

_handles: dict[tuple[int, int], Any] = {}
_readers: Counter[tuple[int, int]] = Counter()
_lock = threading.RLock()  # The garbage collector may release a handle while this thread opens another.


class Lmdb:
    """A database opened without its lock file, so that read-only and network folders work."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with self._errors():
            self._environment = _shared_handle(file, self)
        statistics = self._environment.stat()
        self.size: int = statistics["entries"]
        self._keys: list[bytes] = []
        opened = file.open("rb")
        weakref.finalize(self, opened.close)
        self._leaves, self._checked, self._checking = checked_leaves(opened), 0, threading.Lock()
        self._damage: DamagedPageError | None = None
        # Touching a mapped page past the end of the file would kill the process. But free pages may never have been
        # written, so a short file is sound if its tree lies within it.
        found, expected = file.stat().st_size, (self._environment.info()["last_pgno"] + 1) * statistics["psize"]
        if found < expected:
            self._walk_pages(self.size)
            if self._checked < self.size and not isinstance(self._damage, NestedDatabaseError):
                cause = "the database is cut short"
                raise DemitasseError(cause, at=file, found=f"{found} bytes", expected=f"{expected} bytes")

    def key(self, index: int) -> bytes:
        """The key of a record that has been read."""
        return self._keys[index]

    def values(self, indices: list[int]) -> list[bytes]:
        """The values of these records."""
        self._check_pages(max(indices) + 1)
        with self._errors(), self._environment.begin() as transaction:
            cursor = transaction.cursor()
            self._list_keys(cursor, max(indices) + 1)
            pairs = cursor.getmulti([self._keys[index] for index in indices if index < len(self._keys)])
        if len(pairs) != len(indices):
            raise DemitasseError("the database is damaged, or was changed while in use", at=self._file)
        return [value for _, value in pairs]

    def _walk_pages(self, count: int) -> None:
        """Check the leaves of so many records and the next, to which a cursor may step."""
        with self._checking:
            try:
                while self._checked <= count and (records := next(self._leaves, 0)):
                    self._checked += records
            except DamagedPageError as error:
                self._damage = error

    def _check_pages(self, count: int) -> None:
        self._walk_pages(count)
        if isinstance(self._damage, NestedDatabaseError) and self._checked <= count:
            cause, fix = "this file holds named databases, which are not supported", "put the records in its main one"
            raise DemitasseError(cause, at=self._file, fix=fix)
        if self._damage and self._checked <= count:
            found = f"a bad page (number {self._damage}) after the first {self._checked:,} records"
            raise DemitasseError("the database is damaged", at=self._file, found=found, fix="copy or convert it again")

    def _list_keys(self, cursor: Any, count: int) -> None:
        """List keys only as far as needed, so that an unshuffled run starts without a pass over the disk."""
        start = max(len(self._keys) - 1, 0)
        if count > len(self._keys) and (not self._keys or cursor.set_key(self._keys[start])):
            keys = list(itertools.islice(cursor.iternext(values=False), count - start))
            # One assignment to a slice: threads that list the same keys at once cannot spoil it.
            self._keys[start : start + len(keys)] = keys

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            cause = str(error).removeprefix(f"{self._file}: ")
            fix = "close() the handle that your script got from lmdb.open" if "already open" in cause else None
            raise DemitasseError(f"cannot read the database: {cause}", at=self._file, fix=fix) from None


def _shared_handle(file: Path, reader: object) -> Any:
    """The one handle on a database, open while any reader lives. The library refuses to open a second."""
    status = file.stat()
    identity = (status.st_dev, status.st_ino)  # Not the path: a database may be rebuilt under the same name.
    with _lock:
        _readers[identity] += 1
        weakref.finalize(reader, _release, identity)
        if identity not in _handles:
            _handles[identity] = lmdb.open(os.fsencode(file), subdir=False, readonly=True, lock=False)
        return _handles[identity]


def _release(identity: tuple[int, int]) -> None:
    # The last reader may die on a prefetch thread just as a new one opens, so closing takes the lock too.
    with _lock:
        _readers[identity] -= 1
        if not _readers[identity]:
            del _readers[identity]
            if identity in _handles:
                _handles.pop(identity).close()
