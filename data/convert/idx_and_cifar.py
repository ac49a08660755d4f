"""Converting MNIST's IDX files and the binary versions of CIFAR-10 and CIFAR-100 to records."""

import math
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from ...common.errors import DemitasseError
from ...common.files import path_text, read_bytes
from ...common.limits import FILE_BYTES
from ...proto import caffe_pb2 as pb
from ...proto.binary import array_to_datum
from ..source import Array
from ..sources.arrays import open_idx
from .lmdb_writer import DataSet, NewDatabase, whole_labels

_IMAGE = (3, 32, 32)
_TEN = {"train": [f"data_batch_{number}.bin" for number in range(1, 6)], "test": ["test_batch.bin"]}
_HUNDRED = {"train": ["train.bin"], "test": ["test.bin"]}


def cifar_set(source: Path, *, coarse: bool) -> DataSet:
    """Read CIFAR's archive or its unpacked folder: label bytes, then RGB planes, which stay RGB as in Caffe."""
    files = _read_files(source)
    hundred = "train.bin" in files
    layout = _HUNDRED if hundred else _TEN
    if missing := [name for names in layout.values() for name in names if name not in files]:
        fix = (
            "use cifar-10-binary.tar.gz or cifar-100-binary.tar.gz: the Python versions are pickles, which can run code"
        )
        raise DemitasseError(f"this is not CIFAR's binary version: there is no {missing[0]}", at=source, fix=fix)
    if coarse and not hundred:
        raise DemitasseError("only CIFAR-100 has coarse labels", at=source)
    record = np.dtype([("labels", "u1", (1 + hundred,)), ("image", "u1", _IMAGE)])
    parts = []
    for part, names in layout.items():
        for name in names:
            if len(files[name]) % record.itemsize:
                found = f"{len(files[name])} bytes"
                expected = f"a multiple of {record.itemsize}: labels and {math.prod(_IMAGE)} values for each image"
                raise DemitasseError(f"{name} is damaged", at=source, found=found, expected=expected)
        rows = np.frombuffer(b"".join(files[name] for name in names), record)
        datums = map(array_to_datum, rows["image"], rows["labels"][:, 0 if coarse else -1].tolist())
        parts.append(NewDatabase(part, len(rows), (("", datum) for datum in datums)))
    names_file = f"{'coarse' if coarse else 'fine'}_label_names.txt" if hundred else "batches.meta.txt"
    classes = files.get(names_file, b"").decode(errors="replace").split()
    return DataSet(parts, classes or None, pb.TransformationParameter(bgr2rgb=True))


def _read_files(source: Path) -> dict[str, bytes]:
    if source.is_dir():
        return {file.name: read_bytes(file, "CIFAR") for kind in ("*.bin", "*.txt") for file in source.glob(kind)}
    files = {}
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                if member.isfile() and member.name.endswith((".bin", ".txt")) and (file := archive.extractfile(member)):
                    FILE_BYTES.check(member.size, member.name, at=source)
                    files[PurePosixPath(member.name).name] = file.read()
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        found = getattr(error, "strerror", None) or str(error).partition(":\n")[0]
        expected = "a .tar.gz, or a folder"
        raise DemitasseError("cannot read the archive", at=source, found=found, expected=expected) from None
    return files


def idx_set(images: str, labels: str) -> DataSet:
    """Read a pair of IDX files as the records of one database."""
    pixels, labels_read = _read_idx(images, labels)
    return DataSet([NewDatabase("", len(pixels), (("", x) for x in map(array_to_datum, pixels, labels_read)))])


def idx_pairs(images: str, labels: str, seed: int) -> DataSet:
    """Draw as many pairs as there are images. A record has the channels of both, and label 1 if they are of a class."""
    pixels, classes = _read_idx(images, labels)
    pairs = np.random.default_rng(seed).integers(len(pixels), size=(len(pixels), 2)).tolist()
    datums = (array_to_datum(np.concatenate([pixels[a], pixels[b]]), int(classes[a] == classes[b])) for a, b in pairs)
    return DataSet([NewDatabase("", len(pairs), (("", datum) for datum in datums))])


def _read_idx(images: str, labels: str) -> tuple[Array | Sequence[Array], list[int]]:
    settings = pb.IdxDataParameter(images=path_text(images), labels=path_text(labels))
    source = open_idx(pb.NodeParameter(top=["data", "label"], idx_data_param=settings))
    pixels, (numbers,) = source.read(np.arange(source.size))
    return pixels, whole_labels(numbers, source.describe)
