"""Writing LMDB databases, whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np

from ...common.errors import DemitasseError, notice
from ...common.files import write_atomically
from ...proto import caffe_pb2 as pb
from ...proto import to_text
from ..source import Array
from ..sources.classes import NAMES_FILE

PREPARED_FILE = "prepared.prototxt"
"""In a database's folder: what was done to its images, as the fields of a transform_param."""

_OUR_FILES = {"data.mdb", "lock.mdb", NAMES_FILE, PREPARED_FILE}
_TRANSACTION_BYTES = 2**25
_NAME_BYTES = 200  # Of a key, which may have 511.

Record = tuple[str, pb.Datum | pb.AnnotatedDatum]  # With a name for its key.


class NewDatabase(NamedTuple):
    """One database to write."""

    name: str
    """Its folder within the output, or nothing for the output itself."""
    size: int
    records: Iterable[Record | None]
    """None stands for a sample that is left out."""


class DataSet(NamedTuple):
    parts: Sequence[NewDatabase]
    classes: Sequence[str] | None = None
    prepared: pb.TransformationParameter | None = None
    key_digits: int = 10
    """The digits of the number that begins each key."""


def whole_labels(labels: Array, describe: Callable[[int], str]) -> list[int]:
    """Return the labels as integers, refusing any that a record cannot hold."""
    for index in np.flatnonzero((labels != np.trunc(labels)) | ~(np.abs(labels) < 2**31)).tolist():
        fix = "read the samples where they are, with an ImageData or IdxData layer"
        cause = f"a database holds whole labels only, but {describe(index)} has {labels[index]:g}"
        raise DemitasseError(cause, fix=fix)
    return list(map(int, labels.tolist()))


def write_data_set(data: DataSet, out: Path, *, overwrite: bool, advance: Callable[[], object]) -> list[int]:
    """Write the databases, calling `advance` for each sample. Returns the number of records in each."""
    counts = []
    with _new_folder(out, overwrite=overwrite) as temporary:
        for part in data.parts:
            folder = temporary / part.name
            counts.append(_write_lmdb(folder, part.records, data, advance))
            if not counts[-1]:
                raise DemitasseError("this database would be empty", at=out / part.name)
            if data.classes:
                names = "".join(f"{name}\n" for name in data.classes)
                write_atomically(folder / NAMES_FILE, names.encode(errors="surrogateescape"))
            if data.prepared and data.prepared.ListFields():
                write_atomically(folder / PREPARED_FILE, to_text(data.prepared).encode())
    return counts


def _write_lmdb(folder: Path, records: Iterable[Record | None], data: DataSet, advance: Callable[[], object]) -> int:
    """Write one database, and warn of a label without a class name, as when labels count from 1."""
    count, size, labels = 0, 0, set[int]()
    waiting: list[tuple[bytes, bytes]] = []
    with lmdb.open(os.fsencode(folder), map_size=2**20, lock=False, sync=False) as environment:
        for record in records:
            if record:
                key = b"%0*d_" % (data.key_digits, count) + record[0].encode(errors="surrogateescape")[-_NAME_BYTES:]
                waiting.append((key.rstrip(b"_"), record[1].SerializeToString()))
                count, size = count + 1, size + len(waiting[-1][1])
                labels.update([record[1].label] if isinstance(record[1], pb.Datum) else ())
            if size > _TRANSACTION_BYTES:
                _commit(environment, waiting)
                waiting, size = [], 0
            advance()
        _commit(environment, waiting)
        environment.sync(True)
    if (classes := data.classes) is not None and (unnamed := labels.difference(range(len(classes)))):
        notice(f"label {min(unnamed)} has no name: there are {len(classes)} class names, numbered from 0")
    return count


def _commit(environment: Any, pairs: list[tuple[bytes, bytes]]) -> None:
    while True:
        try:
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(pairs, append=True)
            return
        except lmdb.MapFullError:
            environment.set_mapsize(4 * environment.info()["map_size"])


@contextlib.contextmanager
def _new_folder(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """A hidden folder beside `out`, which takes its place once it is whole, and is otherwise removed."""
    target = Path(os.path.realpath(out))
    temporary, old = (target.parent / f".{secrets.token_hex(8)}.{kind}" for kind in ("partial", "old"))
    try:
        _check_replaceable(out, overwrite=overwrite)
        temporary.mkdir(parents=True)
        yield temporary
        _check_replaceable(out, overwrite=overwrite)  # It may have taken hours.
        if target.exists():
            target.rename(old)
        temporary.rename(target)
    except (OSError, lmdb.Error) as error:
        cause = f"cannot write the database: {getattr(error, 'strerror', None) or error}"
        raise DemitasseError(cause, at=out, fix="check that its folder is writable and has room") from None
    finally:
        if os.path.exists(old) and not target.exists():
            old.rename(target)
        for leftover in (temporary, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _check_replaceable(out: Path, *, overwrite: bool) -> None:
    """Refuse an output that exists, unless it may be overwritten and holds only files that we would write."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    files = (file for file in out.rglob("*") if not file.is_dir()) if out.is_dir() else [out]
    for file in files:
        if str(file.relative_to(out)).removeprefix("train/").removeprefix("test/") not in _OUR_FILES:
            cause = "this exists, and holds more than a database"
            raise DemitasseError(cause, at=out, found=str(file), fix="name a new folder")
    if not overwrite:
        raise DemitasseError("there is a database here already", at=out, fix="name a new folder, or give --overwrite")
