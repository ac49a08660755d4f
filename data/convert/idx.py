"""IDX files, the format of MNIST: two zero bytes, a type, a rank, the sizes, and the values, all big-endian."""

import gzip
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from ...common.limits import FILE_BYTES
from ...proto import DemitasseError, path_text, read_bytes, resolve_path
from ...proto import caffe_pb2 as pb
from ..source import Array
from ..sources.arrays import Arrays
from .lmdb_writer import DataSet, Part, array_datum, whole_labels

_GZIP_START = b"\x1f\x8b"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PIECE = 2**24


def open_idx(node: pb.NodeParameter) -> Arrays:
    """The source of an IdxData layer, held in memory."""
    path, images = _load(node, "images", (3, 4), "(N, H, W) or (N, C, H, W)")
    labels: Array = np.zeros(len(images), np.uint8)
    if len(node.top) > 1 or node.idx_data_param.labels:
        labels_path, labels = _load(node, "labels", (1,), "(N,)")
        if len(labels) != len(images):
            raise DemitasseError(
                "the images and the labels do not pair up",
                at=node,
                field="idx_data_param.labels",
                found=f"{len(images)} images in {path}, {len(labels)} labels in {labels_path}",
            )
    return Arrays(node, [images, labels], str(path), images=True)


def idx_set(images: str, labels: str) -> DataSet:
    """A pair of files, as the records of one database."""
    settings = pb.IdxDataParameter(images=path_text(images), labels=path_text(labels))
    source = open_idx(pb.NodeParameter(top=["data", "label"], idx_data_param=settings))
    pixels, (numbers,) = source.read(np.arange(source.size))
    datums = map(array_datum, pixels, whole_labels(numbers, source.describe))
    return DataSet([Part("", source.size, (("", datum) for datum in datums))])


def _load(node: pb.NodeParameter, name: str, ranks: tuple[int, ...], layout: str) -> tuple[Path, Array]:
    field = f"idx_data_param.{name}"
    path = resolve_path(getattr(node.idx_data_param, name), node, field)

    def refusal(found: str, expected: str | None = None) -> DemitasseError:
        return DemitasseError(f"cannot read {name} from {path}", at=node, field=field, found=found, expected=expected)

    def take(count: int) -> bytearray:
        """In pieces, so that neither a header nor a gzip stream can make us claim memory that the other denies."""
        taken = bytearray()
        try:
            while piece := stream.read(min(count - len(taken), _PIECE)):
                taken += piece
        except (OSError, EOFError, zlib.error) as error:
            raise refusal(f"a damaged gzip file: {error}") from None
        return taken

    content = read_bytes(path, name)
    stream = gzip.open(io.BytesIO(content)) if content.startswith(_GZIP_START) else io.BytesIO(content)  # noqa: SIM115
    start = bytes(take(4))
    if (
        len(start) < 4
        or start[:2] != b"\0\0"
        or start[2] not in _TYPES
        or len(sizes := take(4 * start[3])) < 4 * start[3]
    ):
        raise refusal(f"a file that starts {start!r}", "an IDX file, gzipped or not")
    dtype, shape = np.dtype(_TYPES[start[2]]), struct.unpack(f">{start[3]}I", sizes)
    if len(shape) not in ranks or 0 in shape:
        raise refusal(f"an array of shape {shape}", f"shape {layout}")
    header, length = 4 + len(sizes), math.prod(shape) * dtype.itemsize
    FILE_BYTES.check(length, f"the array of shape {shape} in {path}", at=node, field=field)
    values = take(length + 1)
    if len(values) != length:
        found = "more" if len(values) > length else f"{header + len(values)} bytes"
        raise refusal(found, f"{header + length} bytes, for shape {shape}")
    return path, np.frombuffer(values, dtype).reshape(shape)
