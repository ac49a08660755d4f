"""HDF5 files with a dataset for each top: the source of HDF5Data."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...common.errors import DemitasseError
from ...common.files import resolve_path
from ...common.hdf5 import check_filters, open_hdf5
from ...kernels.runtime.capacity import memory_limit
from ...proto import caffe_pb2 as pb
from ..numpy_files import FileRows, Rows, no_such_array, numbers
from ..pacing import storage_timer
from ..prefetch import finish_before_forks
from ..source import Array, Indices, Samples, SampleSource, Shape
from .arrays import as_images, check_shapes
from .lists import FileFinder, read_rows, unquoted

finish_before_forks()


class Hdf5Files(SampleSource):
    """The rows of one file after another. As in Caffe, shuffling mixes the files, and the rows within each."""

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node, self.images = node, node.HasField("transform_param")
        self._paths = _paths(node)
        shapes = [_shapes(node, path) for path in self._paths]
        for path, own in zip(self._paths, shapes, strict=True):
            for top, shape, first in zip(node.top, own, shapes[0], strict=True):
                if _squeezed(shape[1:]) != _squeezed(first[1:]) and node.hdf5_data_param.batch_size > 1:
                    cause, expected = f'the files differ in the shape of "{top}"', f"{first} as in {self._paths[0]}"
                    raise DemitasseError(cause, at=node, found=f"{shape} in {path}", expected=expected)
        self._rows = [shape[1:] for own in shapes[:1] for shape in own]
        self.blocks = tuple(own[0][0] for own in shapes)
        self._starts = np.cumsum([0, *self.blocks])
        self.size = int(self._starts[-1])
        self._load = functools.lru_cache(2)(functools.partial(_load, list(node.top)))
        self._loading = threading.Lock()

    def read(self, indices: Indices) -> Samples:
        files = np.searchsorted(self._starts, indices, "right") - 1
        cuts = np.flatnonzero(np.diff(files)) + 1
        runs = []
        for file, run in zip(files[np.r_[0, cuts]], np.split(indices, cuts), strict=True):
            with self._loading, storage_timer():
                arrays = self._load(self._paths[file])
            if len(arrays[0]) != self.blocks[file]:
                raise DemitasseError("the file was changed while in use", at=self._paths[file])
            parts = [array[run - self._starts[file]] for array in arrays]
            runs.append(list(map(_shaped_like, parts, self._rows)))
        first, *others = (np.concatenate(parts) for parts in zip(*runs, strict=True))
        return as_images(self._node, first) if self.images else first, others

    def describe(self, index: int) -> str:
        file = np.searchsorted(self._starts, index, "right") - 1
        return f"row {index - self._starts[file]} of {self._paths[file]}"


def _squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def _shaped_like(rows: Array, shape: Shape) -> Array:
    """Give rows the first file's shape if they differ from it only by axes of one, as Caffe does."""
    return rows.reshape(len(rows), *shape) if _squeezed(rows.shape[1:]) == _squeezed(shape) else rows


def _paths(node: pb.NodeParameter) -> list[Path]:
    """List the HDF5 files of a layer, whose source is a list of them or one itself."""
    source = resolve_path(node.hdf5_data_param.source, node, "hdf5_data_param.source").absolute()
    with contextlib.suppress(OSError):
        if h5py.is_hdf5(source):
            return [source]
    finder = FileFinder(node, source)
    return [
        Path(finder.require(name, f'"{name}" ({source}:{number})'))
        for number, text in read_rows(source, finder)
        for name in _names(unquoted(text), finder)
    ]


def _names(line: str, finder: FileFinder) -> list[str]:
    """Split a line into file names at white space, as Caffe does, unless it is one name with spaces."""
    words = line.split()
    return words if words and not finder.find(line) and finder.find(words[0]) else [line]


def _shapes(node: pb.NodeParameter, path: Path) -> list[Shape]:
    with _opened(path) as file:
        shapes = [dataset.shape or () for dataset in _datasets(file, node.top, path)]
    check_shapes(node, shapes, str(path))
    return shapes


def _load(tops: Sequence[str], path: Path) -> list[Rows]:
    """Load a file's datasets. Large plain ones stay in the file, so they may be larger than memory."""
    with _opened(path) as file:
        return [
            FileRows(path, dataset.dtype, dataset.shape, dataset.id.get_offset())
            if dataset.nbytes >= FileRows.LEAST_BYTES and _is_plain(dataset, file)
            else dataset[()]
            for dataset in _datasets(file, tops, path)
        ]


def _is_plain(dataset: Any, file: Any) -> bool:
    in_one_piece = dataset.file == file and not file.userblock_size and dataset.id.get_offset() is not None
    return bool(in_one_piece and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype))


def _datasets(file: Any, names: Sequence[str], path: Path) -> list[Any]:
    for name in names:
        link = file.get(name, getlink=True)
        if isinstance(link, h5py.ExternalLink | h5py.SoftLink) and file.get(name) is None:
            found = getattr(link, "filename", link.path)
            raise DemitasseError(f'"{name}" is a link to something that is not there', at=path, found=found)
        if link is None or not isinstance(file[name], h5py.Dataset):
            raise no_such_array(name, list(map(str, file)), path, "name each top after its dataset")
        _check_storage(file[name], name, path)
    return [numbers(file[name], f'"{name}"', path) for name in names]


def _check_storage(dataset: Any, name: str, path: Path) -> None:
    check_filters(dataset, f'"{name}"', path)
    if dataset.nbytes > memory_limit() and not _is_plain(dataset, dataset.file):
        found, fix = f"the shape {dataset.shape}", "store it without chunks, or in several files"
        raise DemitasseError(f'"{name}" must be read whole, but does not fit in memory', at=path, found=found, fix=fix)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with open_hdf5(path) as file:
            yield file
    except (OSError, LookupError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        cause, fix = "it is damaged or cut short", "copy or write it again"
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            cause = "another program has it open for writing"
            fix = "close it there; after a crash, run: h5clear -s FILE"
        elif isinstance(error, PermissionError | FileNotFoundError | IsADirectoryError):
            cause, fix = os.strerror(error.errno or 0), ""
        elif "signature not found" in str(error):
            cause, fix = "it has another format", "for NumPy's files, use a NumpyData layer"
        elif "external raw data" in str(error):
            cause, fix = "it keeps its values in another file, which cannot be read", ""
        elif isinstance(error, TypeError):
            cause = "it is damaged, or has a type of value that NumPy lacks"
        raise DemitasseError(f"cannot read the HDF5 file: {cause}", at=path, fix=fix) from None
