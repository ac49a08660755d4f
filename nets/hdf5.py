"""The HDF5 files of weights and snapshots."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ..kernels.layout import Array
from ..proto import DemitasseError
from ..proto.files import StrPath

if TYPE_CHECKING:
    import h5py

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MOST_COMPRESSION = 1100  # Deflate reaches 1032 to 1.


def is_hdf5(path: StrPath) -> bool:
    """Judge by the content, whatever the name. A file that cannot be read is none."""
    try:
        if not os.path.isfile(path):  # Looking would use up a pipe.
            return False
        with open(path, "rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE
    except OSError:
        return False


@contextmanager
def reading(path: StrPath, kind: str) -> Iterator[h5py.File]:
    """Open a file. Whatever h5py then raises about its content becomes our error, in which `kind` names the file."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise DemitasseError(
            f"this HDF5 file is damaged, or is not a {kind} file",
            at=path,
            found=str(error.args[-1] if error.args else error),
            fix="copy or download it again, or use an earlier one",
        ) from None


def read_array(group: h5py.Group, name: str) -> Array:
    """A dataset's numbers as float32. Call it within `reading`. No other file is ever consulted."""
    import h5py

    dataset = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(dataset, h5py.Dataset) or dataset.is_virtual or dataset.external:
        raise ValueError(f'no array at "{group.name.rstrip("/")}/{name}"')
    if dataset.dtype.kind not in "fiu" or dataset.shape is None:
        raise ValueError(f'"{dataset.name}" does not hold numbers')
    if dataset.nbytes > _MOST_COMPRESSION * group.file.id.get_filesize():
        raise ValueError(f'"{dataset.name}" claims the shape {dataset.shape}, which is more than the file can hold')
    return np.asarray(dataset[()], np.float32)


def writing(buffer: BinaryIO) -> h5py.File:
    """A new file in the format of HDF5 1.8: every Caffe reads it, and its structure has checksums."""
    import h5py

    return h5py.File(buffer, "w", libver=("v108", "v108"))


def write_array(group: h5py.Group, name: str, array: Array) -> None:
    """Store an array with a checksum, which the format lacks only for scalars."""
    group.create_dataset(name, data=array, fletcher32=bool(array.ndim and array.size))
