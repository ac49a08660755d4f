"""Reading a LevelDB database by record number."""

import contextlib
import importlib
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...common.errors import DemitasseError

_STAND_IN = "demitasse-leveldb-"
_inherited: list[Any] = []  # Closing a parent's handle would wait for a thread that the child does not have.


def binding() -> Any:
    """The module plyvel, under either name that its builds have, or None."""
    for name in ("plyvel", "plyvel_next"):
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
    return None


class LevelDb:
    """A LevelDB database, opened through a stand-in because the library locks and writes even to read.

    That is a temporary folder with links to the tables, which never change, and copies of the few other files. Any
    number of nets and ranks can then read one database, which may be read-only and is never altered.
    """

    def __init__(self, folder: Path) -> None:
        if (library := binding()) is None:
            fix = (
                "pip install 'demitasse[leveldb]'; where that adds nothing, pip install plyvel, which needs a compiler"
            )
            raise DemitasseError("reading a LevelDB database needs the plyvel package", at=folder, fix=fix)
        self._folder, self._library = folder.absolute(), library
        self._handles: dict[int, Any] = {}
        with self._errors():
            # The format keeps no count, so this pass over the keys cannot be put off.
            self._keys = list(self._handle().iterator(include_value=False, fill_cache=False, verify_checksums=True))
        self.size = len(self._keys)

    def key(self, index: int) -> bytes:
        return bytes(self._keys[index])

    def values(self, indices: list[int]) -> list[bytes]:
        """The values of these records."""
        values = []
        for index in indices:
            with self._errors(f"record {repr(self._keys[index]).removeprefix('b')} of "):
                values.append(self._handle().get(self._keys[index], b"", verify_checksums=True))
        return values

    def _handle(self) -> Any:
        """Return this process's own handle, opening it on first use."""
        process = os.getpid()
        if process not in self._handles:
            stand_in = tempfile.mkdtemp(prefix=_STAND_IN)
            opened: list[Any] = []
            weakref.finalize(self, _discard, opened, stand_in, process)
            for file in self._folder.iterdir():
                if file.suffix in (".ldb", ".sst"):
                    os.symlink(file, os.path.join(stand_in, file.name))
                elif file.suffix == ".log" or file.name.startswith(("CURRENT", "MANIFEST")):
                    shutil.copyfile(file, os.path.join(stand_in, file.name))
            opened.append(self._library.DB(stand_in, paranoid_checks=True))
            self._handles.setdefault(process, opened[0])
        return self._handles[process]

    @contextlib.contextmanager
    def _errors(self, part: str = "") -> Iterator[None]:
        try:
            yield
        except (self._library.Error, OSError) as error:
            said = getattr(error, "strerror", None) or error.args[0]
            cause = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
            # Users know no such folder.
            cause = re.sub(rf"{re.escape(tempfile.gettempdir())}/{_STAND_IN}\w+/", "", cause)
            fix = "copy or convert it again" if isinstance(error, self._library.CorruptionError) else None
            raise DemitasseError(f"cannot read {part}the database: {cause}", at=self._folder, fix=fix) from None


def _discard(opened: list[Any], stand_in: str, process: int) -> None:
    if process != os.getpid():
        _inherited.extend(opened)
        return
    for handle in opened:
        handle.close()
    shutil.rmtree(stand_in, ignore_errors=True)
