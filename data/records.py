"""The source of a Data layer: a database of Datum messages, in the order of their keys."""

import math
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ..proto import DemitasseError, resolve_path
from ..proto import caffe_pb2 as pb
from .database import Lmdb
from .images import decode
from .source import Array, Images, Indices


class Records:
    """Raw, float and encoded records, which may be mixed."""

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node = node
        self._path = resolve_path(node.data_param.source, node, "data_param.source")
        self._database = Lmdb(_lmdb_file(self._path, node))
        self.size = self._database.size
        color = node.transform_param.force_color or node.data_param.force_encoded_color
        self._color = False if node.transform_param.force_gray else color or None

    def read(self, indices: Indices) -> tuple[Images, Array]:
        numbers = indices.tolist()
        datums = list(map(self._parse, numbers, self._database.values(numbers)))
        labels = np.array([datum.label for datum in datums])
        # Raw bytes of one shape are the usual case, and a small net wants them every few microseconds.
        pixels = [datum.data for datum in datums]
        (shape, encoded), *others = {((d.channels, d.height, d.width), d.encoded) for d in datums}
        if not others and not encoded and min(shape) > 0 and set(map(len, pixels)) == {math.prod(shape)}:
            return np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, *shape), labels
        return list(map(self._image, numbers, datums)), labels

    def describe(self, index: int) -> str:
        return f"record {repr(self._database.key(index)).removeprefix('b')} of {self._path}"

    def _parse(self, index: int, value: bytes) -> pb.Datum:
        try:
            return pb.Datum.FromString(value)
        except DecodeError:
            raise DemitasseError(f"{self.describe(index)} is damaged, or is not a Datum", at=self._node) from None

    def _image(self, index: int, datum: pb.Datum) -> Array:
        if datum.encoded:
            return decode(datum.data, color=self._color, node=self._node, sample=self.describe(index))
        shape = (datum.channels, datum.height, datum.width)
        values: Array = np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data, np.float32)
        if min(shape) <= 0 or values.size != math.prod(shape):
            raise DemitasseError(
                f"{self.describe(index)} does not fit its shape",
                at=self._node,
                found=f"{values.size} values for {shape} (channels, height, width)",
                expected="a byte in data, or a number in float_data, for each element; or encoded: true",
            )
        return values.reshape(shape)


def _lmdb_file(path: Path, node: pb.NodeParameter) -> Path:
    """Go by what is on disk: `backend` defaults to LevelDB, which few who leave it out mean."""
    file = path / "data.mdb" if path.is_dir() else path
    if not file.is_file():
        if (path / "CURRENT").exists():
            cause, fix = f"{path} is a LevelDB database, which is not supported", "convert it to LMDB"
        else:
            cause, fix = f"{path} is not a database", "name the folder that holds data.mdb"
        raise DemitasseError(cause, at=node, field="data_param.source", fix=fix)
    if node.data_param.HasField("backend") and node.data_param.backend != pb.DataParameter.LMDB:
        raise DemitasseError(
            f"{path} is not a LevelDB database", at=node, field="data_param.backend", fix="write backend: LMDB"
        )
    return file
