"""The sources of NumpyData and IdxData: one array for each top, with the samples along the first axis."""

import gzip
import io
import math
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError
from ...common.files import read_bytes, resolve_path
from ...common.limits import FILE_BYTES
from ...proto import caffe_pb2 as pb
from ..numpy_files import Rows, is_npz, open_npy, read_npz
from ..source import Array, Indices, Samples, SampleSource, Shape

_GZIP_START = b"\x1f\x8b"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PIECE = 2**24


class Arrays(SampleSource):
    def __init__(self, node: pb.NodeParameter, arrays: Sequence[Rows], name: str, *, images: bool) -> None:
        self._node, self._arrays, self._name, self.images = node, arrays, name, images
        self.size = len(arrays[0])

    def read(self, indices: Indices) -> Samples:
        first, *others = (array[indices] for array in self._arrays)
        return as_images(self._node, first) if self.images else first, others

    def describe(self, index: int) -> str:
        return f"{'image' if self.images else 'row'} {index} of {self._name}"


def open_numpy(node: pb.NodeParameter) -> Arrays:
    """The source of a NumpyData layer."""
    settings, field = node.numpy_data_param, "numpy_data_param.source"
    paths = [resolve_path(source, node, f"{field}[{i}]") for i, source in enumerate(settings.source or [""])]
    if len(paths) == 1 and is_npz(paths[0]):
        arrays: Sequence[Rows] = read_npz(paths[0], settings.key or node.top)
    elif settings.key:
        raise DemitasseError("key needs a single .npz file as the source", at=node, field="numpy_data_param.key")
    else:
        arrays = list(map(open_npy, paths))
    if len(arrays) != len(node.top):
        cause, fix = f"there are {len(node.top)} tops for {len(arrays)} arrays", "give a source, or a key, for each top"
        raise DemitasseError(cause, at=node, field=field, fix=fix)
    name = str(paths[0])
    check_shapes(node, [array.shape for array in arrays], name)
    return Arrays(node, arrays, name, images=settings.channels_last or node.HasField("transform_param"))


def check_shapes(node: pb.NodeParameter, shapes: Sequence[Shape], name: str) -> None:
    """Refuse arrays that do not have a row for each sample."""
    if not all(shape and all(shape[1:]) and shape[0] == shapes[0][0] for shape in shapes):
        found = ", ".join(f'"{top}" is {shape}' for top, shape in zip(node.top, shapes, strict=True))
        expected = "the same number of samples along each first axis, and no empty axis"
        raise DemitasseError(f"the arrays of {name} do not pair up", at=node, found=found, expected=expected)


def as_images(node: pb.NodeParameter, array: Array) -> Array:
    """Return an NCHW view of an array of images, or refuse one with another number of axes."""
    if array.ndim not in (3, 4):
        found, expected = f'"{node.top[0]}" has {array.ndim} axes', "(N, H, W), or four axes with the channels"
        raise DemitasseError("only images can be transformed", at=node, field="top", found=found, expected=expected)
    if array.ndim == 3:
        return array[:, None]
    return array.transpose(0, 3, 1, 2) if node.numpy_data_param.channels_last else array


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


def _load(node: pb.NodeParameter, name: str, ranks: tuple[int, ...], layout: str) -> tuple[Path, Array]:
    """Read an IDX file: two zero bytes, a type, a rank, the sizes and the values, all big-endian."""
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
    known = len(start) == 4 and start[:2] == b"\0\0" and start[2] in _TYPES
    if not known or len(sizes := take(4 * start[3])) < 4 * start[3]:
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
