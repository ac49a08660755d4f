"""Reading .npy and .npz files. Pickled objects are never loaded, since they can run code."""

import contextlib
import math
import os
import weakref
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..common.errors import DemitasseError, suggestion
from .pacing import storage_timer
from .source import Array, Indices, Shape

_NPY_START, _ZIP_START = b"\x93NUMPY", b"PK"


def is_npz(path: Path) -> bool:
    with _errors(path), path.open("rb") as file:
        start = file.read(len(_NPY_START))
    if not start.startswith((_NPY_START, _ZIP_START)):
        raise DemitasseError("this is not a .npy or .npz file", at=path, found=f"a file that starts {start!r}")
    return start.startswith(_ZIP_START)


class FileRows:
    """A large array that stays in its file. A mapping would kill the process if somebody wrote the file anew."""

    LEAST_BYTES = 2**27

    def __init__(self, path: Path, dtype: np.dtype[Any], shape: Shape, offset: int) -> None:
        self.shape, self._path, self._dtype, self._offset = shape, path, dtype, offset
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Indices) -> Array:
        size = math.prod(self.shape[1:]) * self._dtype.itemsize
        with _errors(self._path), storage_timer():
            rows = b"".join([os.pread(self._descriptor, size, self._offset + i * size) for i in indices.tolist()])
        if len(rows) != len(indices) * size:
            raise DemitasseError("the file was changed while in use", at=self._path)
        return np.frombuffer(rows, self._dtype).reshape(-1, *self.shape[1:])


Rows: TypeAlias = Array | FileRows


def open_npy(path: Path) -> Rows:
    """Open a .npy file: whole if it is small, and otherwise row by row."""
    mapped = _mapped(path)
    if mapped.nbytes < FileRows.LEAST_BYTES or not mapped.flags.c_contiguous:
        return np.array(mapped)
    return FileRows(path, mapped.dtype, mapped.shape, mapped.offset)


def read_npy(path: Path) -> Array:
    return np.array(_mapped(path))


def _mapped(path: Path) -> Any:
    if is_npz(path):
        raise DemitasseError("this is a .npz file, where a .npy file is expected", at=path)
    with _errors(path):
        return numbers(np.load(path, mmap_mode="r", allow_pickle=False), "the array", path)


def npz_names(path: Path) -> list[str]:
    with _errors(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def read_npz(path: Path, keys: Sequence[str]) -> list[Array]:
    with _errors(path), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        for key in keys:
            if key not in archive.files:
                raise no_such_array(key, archive.files, path, "name the tops after the arrays, or set key")
        return [numbers(np.asarray(archive[key]), f'"{key}"', path) for key in keys]


def numbers(array: Array, name: str, path: Path) -> Array:
    """Return the array, or refuse it if it does not hold real numbers."""
    if array.dtype.kind not in "biuf":
        raise DemitasseError(f"{name} does not hold numbers", at=path, found=f"the type {array.dtype}")
    return array


def no_such_array(name: str, present: Sequence[str], path: Path, fix: str) -> DemitasseError:
    found = ", ".join(f'"{other}"' for other in present[:20]) or "none"
    fix = suggestion(name, present) or fix
    return DemitasseError(f'there is no array named "{name}"', at=path, found=found, fix=fix)


@contextlib.contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except DemitasseError:
        raise
    except Exception as error:  # The parsers of headers and archives raise a dozen types on damaged files.
        if "Python objects" in str(error) or "pickle" in str(error):
            fix = "save arrays of numbers, as with np.save(path, np.stack(images))"
            raise DemitasseError("the file holds Python objects, which we do not load", at=path, fix=fix) from None
        found = getattr(error, "strerror", None) or "a file that is damaged or cut short"
        if isinstance(error, MemoryError):
            found = "more than fits in memory; a .npy file for each top is read row by row"
        elif isinstance(error, NotImplementedError) or "encrypted" in str(error):
            found = "an archive that is encrypted, damaged, or compressed in a way that is not supported"
        raise DemitasseError("cannot read the arrays", at=path, found=found) from None
