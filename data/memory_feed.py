"""The feed of a MemoryData layer: arrays that a script hands over."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from .batches import Batch, Batches
from .feed import Feed
from .order import Order
from .source import Array, Indices, Shape


class _Rows(Batches):
    prefetch = False  # The script may change its arrays between passes.

    def __init__(self, node: pb.NodeParameter, shapes: list[Shape], arrays: list[Array]) -> None:
        self.node, self.shapes, self.batch_size, self._arrays = node, shapes, shapes[0][0], arrays
        self.order = Order(len(arrays[0]) if arrays else self.batch_size)

    def make(self, order: Order, positions: Indices) -> Batch:
        if not self._arrays:
            fix = "call net.set_input_arrays(data, labels) before the first pass"
            raise DemitasseError("the layer has no data yet", at=self.node, fix=fix)
        data, labels = (array[order.indices(positions)].astype(np.float32, order="C") for array in self._arrays)
        return [data, labels.reshape(-1, 1, 1, 1)]


class MemoryFeed(Feed):
    def __init__(self, node: pb.NodeParameter, shapes: list[Shape], *, seed: int, rank: int, ranks: int) -> None:
        super().__init__(_Rows(node, shapes, []), seed=seed, rank=rank, ranks=ranks)

    def set_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Read these from their start. They are not copied."""
        data, labels, sample = np.asarray(data), np.asarray(labels), self.shapes[0][1:]
        pair_up = labels.shape[:1] == data.shape[:1] and math.prod(labels.shape[1:]) == 1
        if data.shape[1:] != sample or not data.size or not pair_up or {data.dtype.kind, labels.dtype.kind} - {*"biuf"}:
            raise DemitasseError(
                "the arrays do not suit the layer",
                at=self._node,
                found=f"data of {data.shape} ({data.dtype}) and labels of {labels.shape} ({labels.dtype})",
                expected=f"numbers: data of (N, {', '.join(map(str, sample))}) and labels of (N,) or (N, 1, 1, 1)",
            )
        self._attach(_Rows(self._node, self.shapes, [data, labels]))
        self.position = 0
