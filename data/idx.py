"""IDX files, the format of MNIST: two zero bytes, a type, a rank, the sizes, and the values, all big-endian."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from ..proto import DemitasseError, read_bytes, resolve_path
from ..proto import caffe_pb2 as pb
from .source import Array, Images, Indices

_GZIP_START = b"\x1f\x8b"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class IdxFiles:
    """The source of an IdxData layer, held in memory."""

    def __init__(self, node: pb.NodeParameter) -> None:
        self._path, images = _load(node, "images", (3, 4), "(N, H, W) or (N, C, H, W)")
        self._images = images[:, None] if images.ndim == 3 else images
        self.size = len(images)
        if len(node.top) == 1 and not node.idx_data_param.labels:
            self._labels: Array = np.zeros(self.size, np.uint8)
            return
        labels_path, self._labels = _load(node, "labels", (1,), "(N,)")
        if len(self._labels) != self.size:
            raise DemitasseError(
                "the images and the labels do not pair up",
                at=node,
                field="idx_data_param.labels",
                found=f"{self.size} images in {self._path}, {len(self._labels)} labels in {labels_path}",
            )

    def read(self, indices: Indices) -> tuple[Images, Array]:
        return self._images[indices], self._labels[indices]

    def describe(self, index: int) -> str:
        return f"image {index} of {self._path}"


def _load(node: pb.NodeParameter, name: str, ranks: tuple[int, ...], layout: str) -> tuple[Path, Array]:
    field = f"idx_data_param.{name}"
    path = resolve_path(getattr(node.idx_data_param, name), node, field)

    def refusal(found: str, expected: str | None = None) -> DemitasseError:
        return DemitasseError(f"cannot read {name} from {path}", at=node, field=field, found=found, expected=expected)

    content = read_bytes(path, name)
    if content.startswith(_GZIP_START):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise refusal(f"a damaged gzip file: {error}") from None
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _TYPES or len(content) < 4 + 4 * content[3]:
        raise refusal(f"a file that starts {content[:8]!r}", "an IDX file, gzipped or not")
    dtype, rank = np.dtype(_TYPES[content[2]]), content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    if rank not in ranks or 0 in shape:
        raise refusal(f"an array of shape {shape}", f"shape {layout}")
    start = 4 + 4 * rank
    length = start + math.prod(shape) * dtype.itemsize
    if len(content) != length:
        raise refusal(f"{len(content)} bytes", f"{length} bytes, for shape {shape}")
    return path, np.frombuffer(content, dtype, offset=start).reshape(shape)
