"""The sources of Data and AnnotatedData layers: a database of messages, in the order of their keys."""

import math
import os
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ...common.errors import DemitasseError, locate, notice
from ...common.files import resolve_path
from ...proto import caffe_pb2 as pb
from ..boxes.geometry import areas
from ..images.decoding import decode
from ..pacing import storage_timer
from ..source import Array, Indices, Samples, SampleSource
from .leveldb import LevelDb
from .lmdb import Lmdb

_BOX_FIELDS = attrgetter("xmin", "ymin", "xmax", "ymax", "difficult")


class Records(SampleSource):
    """A database's records, which may be any mixture of raw bytes, floats and encoded images."""

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node = node
        self._path = resolve_path(node.data_param.source, node, "data_param.source")
        self._database = _open_database(self._path, node)
        self.size, self._label_count = self._database.size, 0
        color = node.transform_param.force_color or node.data_param.force_encoded_color
        self._color = False if node.transform_param.force_gray else color or None

    def read(self, indices: Indices) -> Samples:
        numbers = indices.tolist()
        values = self._values(numbers)
        datums = list(map(self._parse, numbers, values))
        is_sequence = self._node.data_param.label_sequence
        labels = [np.array(list(map(self._labels, numbers, values)) if is_sequence else [d.label for d in datums])]
        # Raw bytes of one shape are the usual case, and a small net wants them every few microseconds.
        pixels = [datum.data for datum in datums]
        (shape, encoded), *others = {((d.channels, d.height, d.width), d.encoded) for d in datums}
        if not others and not encoded and min(shape) > 0 and set(map(len, pixels)) == {math.prod(shape)}:
            return np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, *shape), labels
        self.decodes |= encoded  # The first sample, which is read on opening, tells the feed.
        return list(map(self._image, numbers, datums)), labels

    def describe(self, index: int) -> str:
        return f"record {repr(self._database.key(index)).removeprefix('b')} of {self._path}"

    def _values(self, numbers: list[int]) -> list[bytes]:
        with storage_timer(mapped=True):
            return self._database.values(numbers)

    def _parse(self, index: int, value: bytes) -> pb.Datum:
        try:
            return pb.Datum.FromString(value)
        except DecodeError:
            raise self._foreign(index) from None

    def _labels(self, index: int, value: bytes) -> list[int]:
        labels = list(pb.DatumLabels.FromString(value).label)
        self._label_count = self._label_count or len(labels)  # That of the first record, which is read on opening.
        if len(labels) != self._label_count:
            cause = f"{self.describe(index)} has {len(labels)} labels, and the first record {self._label_count}"
            raise DemitasseError(cause, at=self._node, fix="pad all records' labels to one length")
        return labels

    def _foreign(self, index: int) -> DemitasseError:
        expected = "Caffe's Datum message in every record, as `demitasse convert` and io.array_to_datum make it"
        fix = "for a detector's database, use an AnnotatedData layer" if self._node.type == "Data" else None
        return DemitasseError(f"{self.describe(index)} is not a Datum", at=self._node, expected=expected, fix=fix)

    def _image(self, index: int, datum: pb.Datum) -> Array:
        if datum.encoded:
            return decode(datum.data, color=self._color, node=self._node, sample=self.describe(index))
        shape = (datum.channels, datum.height, datum.width)
        if not (any(shape) or datum.data or datum.float_data):  # Another message, such as SSD's AnnotatedDatum.
            raise self._foreign(index)
        values: Array = np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data, np.float32)
        if min(shape) <= 0 or values.size != math.prod(shape):
            raise DemitasseError(
                f"{self.describe(index)} does not fit its shape",
                at=self._node,
                found=f"{values.size} values for {shape} (channels, height, width)",
                expected="a byte in data, or a number in float_data, for each element; or encoded: true",
            )
        return values.reshape(shape)


class AnnotatedRecords(Records):
    """SSD's records. Each one's label is a table with a row for each object: class, instance, corners, difficult.

    If neither the first record nor the layer states a type of annotation, the labels are those of the images.
    """

    decodes = True

    def __init__(self, node: pb.NodeParameter) -> None:
        super().__init__(node)
        first = self._record(0, self._database.values([0])[0]) if self.size else pb.AnnotatedDatum()
        self.has_boxes = first.HasField("type") or node.annotated_data_param.HasField("anno_type")
        self._has_warned = False

    def read(self, indices: Indices) -> Samples:
        numbers, images, labels = indices.tolist(), [], np.empty(len(indices), object if self.has_boxes else int)
        for place, (index, value) in enumerate(zip(numbers, self._values(numbers), strict=True)):
            record = self._record(index, value)
            images.append(self._image(index, record.datum))
            labels[place] = self._objects(index, record) if self.has_boxes else record.datum.label
        return images, [labels]

    def _record(self, index: int, value: bytes) -> pb.AnnotatedDatum:
        with suppress(DecodeError):
            if (record := pb.AnnotatedDatum.FromString(value)).HasField("datum"):
                return record
        fix = "write the database with `demitasse convert annoset`, or read plain records with a Data layer"
        raise DemitasseError(f"{self.describe(index)} is not an AnnotatedDatum", at=self._node, fix=fix)

    def _objects(self, index: int, record: pb.AnnotatedDatum) -> Array:
        rows = [
            (group.group_label, each.instance_id, *_BOX_FIELDS(each.bbox))
            for group in record.annotation_group
            for each in group.annotation
        ]
        table = np.array(rows, float).reshape(-1, 7)
        if not np.isfinite(table).all():
            raise DemitasseError(f"{self.describe(index)} has a box whose corners are not finite", at=self._node)
        seen = areas(table[:, 2:6].clip(0, 1)) > 0
        if not seen.all() and not self._has_warned:
            self._has_warned, corners = True, ", ".join(f"{each:g}" for each in table[~seen][0, 2:6])
            text = f"{self.describe(index)} has a box ({corners}) that is empty or outside its image, which is 0 to 1"
            notice(locate(f"{text}; all such boxes are left out", at=self._node))
        return table[seen]


def holds_database(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ("data.mdb", "CURRENT"))


def _open_database(path: Path, node: pb.NodeParameter) -> Lmdb | LevelDb:
    """Open the kind of database that is on disk: `backend` defaults to LevelDB, which few who omit it mean."""
    file = path / "data.mdb" if os.path.isdir(path) else path
    present = {pb.DataParameter.LMDB: os.path.isfile(file), pb.DataParameter.LEVELDB: os.path.isfile(path / "CURRENT")}
    backend = node.data_param.backend
    if not any(present.values()):
        fix = "name the folder that holds data.mdb (LMDB) or CURRENT (LevelDB); for images, use an ImageData layer"
        raise DemitasseError(f"{path} is not a database", at=node, field="data_param.source", fix=fix)
    if not present[backend]:
        backend = max(present, key=present.__getitem__)
        if node.data_param.HasField("backend"):
            text = f"{path} is read as {pb.DataParameter.DB.Name(backend)}, which it is, whatever backend says"
            notice(locate(text, at=node, field="data_param.backend"))
    return Lmdb(file) if backend == pb.DataParameter.LMDB else LevelDb(path)
