"""Opening HDF5 files for reading, as data sets, weights and snapshots all need it."""

from typing import Any

from .errors import DemitasseError, Place
from .files import StrPath


def open_hdf5(path: StrPath) -> Any:
    """An h5py file, without a lock if that is possible. The caller explains what h5py raises."""
    import h5py

    try:
        return h5py.File(path, "r", locking=False)
    except OSError:  # HDF5 opens a file that the script has open only with the same locking.
        return h5py.File(path, "r")


def check_filters(dataset: Any, name: str, at: Place) -> None:
    """Refuse a dataset that this HDF5 library cannot decompress. `name` is how the message calls it."""
    import h5py

    settings = dataset.id.get_create_plist()
    for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            cause = f"{name} is compressed with the filter {number}, which this HDF5 library lacks"
            raise DemitasseError(cause, at=at, fix="save it again with gzip, or without compression")
