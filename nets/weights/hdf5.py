"""The HDF5 files of weights and snapshots."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from ...common.errors import DemitasseError
from ...common.files import StrPath
from ...common.hdf5 import check_filters, open_hdf5
from ...kernels.ir.layout import Array
from ...proto.binary import as_float32

if TYPE_CHECKING:
    import h5py

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MOST_COMPRESSION = 1100  # Deflate reaches 1032 to 1.
_SMALL = 2**28  # Bytes that are read whatever the file's size: an array that is all fill value takes no room.


class WrongContent(ValueError):
    """Raised within `reading`: the file is sound, but does not hold what it should."""


def is_hdf5(path: StrPath) -> bool:
    """Whether a file is HDF5 by its content, whatever its name. One that cannot be read is not."""
    try:
        if not os.path.isfile(path):  # Looking would use up a pipe.
            return False
        with open(path, "rb") as file:  # A block of the writer's own may come first.
            starts = (0, *(2**power for power in range(9, os.path.getsize(path).bit_length())))
            return any(os.pread(file.fileno(), len(_SIGNATURE), start) == _SIGNATURE for start in starts)
    except OSError:
        return False


@contextmanager
def reading(path: StrPath, kind: str) -> Iterator[h5py.File]:
    """Open a file. Whatever h5py then raises about its content becomes our error, in which `kind` names the file."""
    try:
        with open_hdf5(path) as file:
            yield file
    except WrongContent as error:
        raise DemitasseError(
            f"this HDF5 file is not a {kind} file in Caffe's layout", at=path, found=str(error)
        ) from None
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            fix = "close it there first; if that program has ended, run: h5clear -s FILE"
            raise DemitasseError("another program has this HDF5 file open for writing", at=path, fix=fix) from None
        reason = re.search(r"\((.+)\)\W*$", str(error))  # The library's own words come last, in brackets.
        raise DemitasseError(
            f"this HDF5 {kind} file is damaged or cut short",
            at=path,
            found=reason[1] if reason else None,
            fix="copy or download it again, or use an earlier one",
        ) from None


def read_array(group: h5py.Group, name: str) -> Array:
    """A dataset's numbers as float32. Call it within `reading`. No other file is ever consulted."""
    import h5py

    place, link = f'"{group.name.rstrip("/")}/{name}"', group.get(name, getlink=True)
    dataset = group[name] if isinstance(link, h5py.HardLink) else None
    if link is not None and (
        dataset is None or any(getattr(dataset, each, None) for each in ("is_virtual", "external"))
    ):
        raise WrongContent(f"no array at {place}, but a link to one elsewhere, which is not followed")
    if not isinstance(dataset, h5py.Dataset):
        raise WrongContent(f"no array at {place}")
    if dataset.dtype.kind not in "fiu" or dataset.shape is None:
        raise WrongContent(f"{place} does not hold numbers")
    if dataset.nbytes > max(_MOST_COMPRESSION * group.file.id.get_filesize(), _SMALL):
        raise WrongContent(f"{place} claims the shape {dataset.shape}, which is more than the file can hold")
    check_filters(dataset, place, group.file.filename)
    return as_float32(dataset[()], place, at=group.file.filename)


def writing(buffer: BinaryIO) -> h5py.File:
    """A new file in the format of HDF5 1.8: every Caffe reads it, and its structure has checksums."""
    import h5py

    return h5py.File(buffer, "w", libver=("v108", "v108"))


def write_array(group: h5py.Group, name: str, array: Array) -> None:
    """Store an array with a checksum, which the format lacks only for scalars."""
    group.create_dataset(name, data=array, fletcher32=bool(array.ndim and array.size))
