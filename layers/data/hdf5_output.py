"""Saving blobs as a net runs."""

from collections.abc import Sequence

import numpy as np

from ...data.hdf5 import append_rows
from ...kernels.layout import Array, Shape
from ...proto import native_path
from ..declarations import Attribute, Port
from ..node import Node
from ..registry import register


@register("HDF5Output")
class Hdf5Output(Node):
    """Write the bottoms to the datasets `data` and `label` of an HDF5 file, each with at least four axes.

    The first pass replaces the file. Each later one adds its rows, where Caffe would abort. With several ranks, each
    writes its own file, with `.rankR` before the extension.
    """

    bottoms = (Port("data", differentiable=False), Port("label", differentiable=False))
    tops = ()
    has_effects = True
    file_name = Attribute[str]("hdf5_output_param.file_name", required=True)
    _written: int | None = None  # The last pass that was, since an engine may repeat one.

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        rows = [(*shape, 1)[0] for shape in bottoms]
        if rows[0] != rows[1]:
            raise self.shape_error("the bottoms differ in their batch size", 1, bottoms[1], f"{rows[0]} along axis 0")
        return []

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        if self._written != self.clock.passes:
            path = native_path(self.file_name)
            if self.clock.ranks > 1:
                path = path.parent / f"{path.stem}.rank{self.clock.rank}{path.suffix}"
            data, label = (np.asarray(x, np.float32).reshape(x.shape + (1,) * (4 - x.ndim)) for x in inputs)
            append_rows(path, {"data": data, "label": label}, fresh=self._written is None)
            self._written = self.clock.passes
        return []
