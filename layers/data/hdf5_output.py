"""HDF5Output: saving blobs as a net runs."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...data.convert.hdf5_writer import Hdf5Writer
from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Clock, Node, Port, Shapes, register


@register("HDF5Output")
class Hdf5Output(Node):
    """Write the bottoms to the datasets `data` and `label` of an HDF5 file, each with at least four axes.

    The first pass replaces the file. Each later one adds its rows, where Caffe would abort, and a resumed run goes on
    from the rows of its snapshot. With several ranks, each writes its own file, with `.rankR` before the extension.
    """

    bottoms = (Port("data", differentiable=False), Port("label", differentiable=False))
    tops = ()
    has_effects = True
    file_name = Attribute[str]("hdf5_output_param.file_name", required=True)
    _written: int | None = None  # The last pass that was, since an engine may repeat one.
    _uncounted = 0  # Passes before a snapshot that did not count their rows.

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        self.writer = Hdf5Writer(Path(self.file_name))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        rows = [(*shape, 1)[0] for shape in bottoms]
        if rows[0] != rows[1]:
            raise self.shape_error("the bottoms differ in their batch size", 1, bottoms[1], f"{rows[0]} along axis 0")
        return []

    def forward(self, inputs: Arrays) -> list[Array]:
        if self._written != self.clock.passes:
            data, label = (np.asarray(x, np.float32).reshape(x.shape + (1,) * (4 - x.ndim)) for x in inputs)
            if self._uncounted:
                self.writer.go_back(self._uncounted * len(data), None)
            self.writer.append({"data": data, "label": label})
            self._written, self._uncounted = self.clock.passes, 0
        return []

    def save_state(self) -> bytes | None:
        return None if self._uncounted else json.dumps([self.writer.rows, self.writer.checksum]).encode()

    def load_state(self, state: bytes | None) -> None:
        self._written, self._uncounted = None, self.clock.passes if state is None else 0
        if state is not None:
            self.writer.go_back(*json.loads(state))
        elif not self._uncounted and self.writer.path.exists():
            self.warn(f"the snapshot does not tell the rows of {self.writer.path}, so that file starts again")


def discard_rows(nodes: Iterable[Node]) -> None:
    """Stop HDF5Output layers from writing, for passes that are only timed."""
    for node in nodes:
        if isinstance(node, Hdf5Output):
            node.writer = Hdf5Writer(Path(os.devnull))


def assign_files(nodes: Iterable[Node], rank: int, ranks: int) -> None:
    """Give each rank files of its own, and let layers that name the same file add to it in turn."""
    writers: dict[str, Hdf5Writer] = {}
    for node in nodes:
        if isinstance(node, Hdf5Output):
            path = Path(node.file_name)
            if ranks > 1 and not path.is_char_device():
                path = path.parent / f"{path.stem}.rank{rank}{path.suffix}"
            node.writer = writers.setdefault(os.path.realpath(path), Hdf5Writer(path))
