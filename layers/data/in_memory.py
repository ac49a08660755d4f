"""Data layers that read no file: DummyData makes its batches up, and MemoryData takes a script's arrays."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ...data import Feed
from ...data.batches import Batch, BatchMaker
from ...data.feed import MemoryFeed
from ...data.order import Order
from ...data.source import Indices
from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..fillers import check_filler, fill
from ..node import Attribute, Clock, Parameter, Port, register
from ..sources import DataLayer

T = TypeVar("T")

_OLD_AXES = ("num", "channels", "height", "width")


class _DummyTop(NamedTuple):
    shape: Shape
    filler: pb.FillerParameter
    classes: int

    @property
    def constant(self) -> bool:
        return self.filler.type == "constant" and not self.classes


@register("DummyData")
class DummyData(DataLayer):
    """Tops of the given shapes, drawn from fillers at each pass. Give each setting once, or once for each top.

    A constant top (the default is zero) is filled only once, so a script may overwrite it like an input. A top with
    `classes` above 0 holds random whole numbers below that, for labels; Caffe has no such field.
    """

    tops = (Port("x", repeated=True),)
    settings = Attribute[pb.DummyDataParameter]("dummy_data_param", required=True)

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        for name, top in zip(spec.top, self._tops(), strict=True):
            if min(top.shape, default=1) < 1:
                found, expected = f'"{name}" is {top.shape}', "1 or more along each axis"
                raise self.error("a top is empty", "dummy_data_param", found=found, expected=expected)
            check_filler(self, Parameter(f'top "{name}"', top.shape, top.filler))

    @property
    def batch_size(self) -> int:
        return (*self.known_shapes()[0], 1)[0]

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        before = self.batch_size
        self.settings.num[:] = [size if num == before else num for num in self.settings.num]
        for shape in self.settings.shape:
            if shape.dim[:1] == [before]:
                shape.dim[0] = size

    def open(self) -> Feed:
        draws = _Draws(copy.deepcopy(self.spec), self._tops(), self.batch_size)
        return Feed(draws, seed=self.clock.seed, rank=self.clock.rank, ranks=self.clock.ranks)

    def known_shapes(self) -> list[Shape]:
        old = {axis: getattr(self.settings, axis) for axis in _OLD_AXES}
        if not any(old.values()):
            return [tuple(shape.dim) for shape in self._for_each_top("shape", self.settings.shape)]
        if self.settings.shape:
            cause = "shape and the older num, channels, height and width are both given"
            raise self.error(cause, "dummy_data_param.shape", fix="keep only shape")
        return list(zip(*(self._for_each_top(axis, extents) for axis, extents in old.items()), strict=True))

    def constants(self) -> dict[str, Array]:
        tops = zip(self.spec.top, self._tops(), strict=True)
        return {name: np.broadcast_to(top.filler.value, top.shape) for name, top in tops if top.constant}

    def _tops(self) -> list[_DummyTop]:
        fillers = self._for_each_top("data_filler", self.settings.data_filler or [pb.FillerParameter()])
        classes = self._for_each_top("classes", self.settings.classes or [0])
        return list(map(_DummyTop, self.known_shapes(), fillers, classes))

    def _for_each_top(self, field: str, values: Sequence[T]) -> tuple[T, ...]:
        return self.one_for_each(f"values for {field}", f"dummy_data_param.{field}", values, len(self.spec.top), "tops")


class _Draws(BatchMaker):
    divisible = False

    def __init__(self, node: pb.NodeParameter, tops: list[_DummyTop], batch_size: int) -> None:
        self.node, self._tops, self.batch_size = node, tops, batch_size
        self.shapes, self.order = [top.shape for top in tops], Order(batch_size)
        self.prefetch = any(not top.constant and np.prod(top.shape) > 2**16 for top in tops)

    def make(self, order: Order, positions: Indices) -> Batch:
        return [None if top.constant else self._draw(top, f"{i}", order, positions) for i, top in enumerate(self._tops)]

    def _draw(self, top: _DummyTop, purpose: str, order: Order, positions: Indices) -> Array:
        """Draw one top: sample by sample where the filler allows, so that the ranks draw what one process would."""
        filler, name = top.filler, f"{order.name}/{purpose}"
        if top.classes:
            each = int(np.prod(top.shape))
            counters = positions[0] * each // len(positions) + np.arange(each)
            return order.choose(purpose, counters, top.classes).astype(np.float32).reshape(top.shape)
        if top.shape[:1] == (len(positions),) and filler.type in ("uniform", "gaussian") and filler.sparse < 0:
            return np.concatenate([fill(filler, (1, *top.shape[1:]), order.seed, name, p) for p in positions.tolist()])
        return np.asarray(fill(filler, top.shape, order.seed, name, int(positions[0])))


@register("MemoryData")
class MemoryData(DataLayer):
    """Batches from the arrays given to `net.set_input_arrays(data, labels)`, which are not copied or transformed.

    The tops are (N, channels, height, width) and, from the first pass on, labels of (N, 1, 1, 1). Unlike in Caffe,
    the arrays may have any type of number and any length: batches wrap around.
    """

    tops = (Port("data"), Port("label", differentiable=False))
    settings = Attribute[pb.MemoryDataParameter]("memory_data_param", required=True)
    channels = Attribute[int]("memory_data_param.channels", required=True, at_least=1)
    height = Attribute[int]("memory_data_param.height", required=True, at_least=1)
    width = Attribute[int]("memory_data_param.width", required=True, at_least=1)

    def open(self) -> Feed:
        clock = self.clock
        return MemoryFeed(self.spec, self.known_shapes(), seed=clock.seed, rank=clock.rank, ranks=clock.ranks)

    def known_shapes(self) -> list[Shape]:
        return [(self.batch_size, self.channels, self.height, self.width), (self.batch_size,)]
