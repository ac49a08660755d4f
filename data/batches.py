"""Making the batch that starts at a given position of the global order."""

import numpy as np

from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from .order import Order
from .source import Array, Source
from .transform import Transform


class Batches:
    """A pure function from (order, position) to [data, labels], so any thread can make any batch."""

    def __init__(self, node: pb.NodeParameter, source: Source, batch_size: int, *, train: bool) -> None:
        self._node, self._source, self._batch_size = node, source, batch_size
        self._transform = Transform(node, train=train)
        images, _ = source.read(np.array([0]))
        self._stored_shape = images[0].shape
        self.sample_shape = self._transform.shape_for(self._stored_shape, source.describe(0))

    def make(self, start: tuple[Order, int]) -> list[Array]:
        order, position = start
        positions = np.arange(position, position + self._batch_size)
        indices = order.indices(positions)
        images, labels = self._source.read(indices)
        if isinstance(images, np.ndarray):
            self._check(images.shape[1:], indices[0])
            data = self._transform.apply(images, order, positions)
        else:
            parts = []
            for i, image in enumerate(images):
                self._check(image.shape, indices[i])
                parts.append(self._transform.apply(image[None], order, positions[i : i + 1]))
            data = np.concatenate(parts)
        return [data, labels.astype(np.float32)]

    def _check(self, stored: tuple[int, ...], index: int) -> None:
        if stored == self._stored_shape:
            return
        sample = self._source.describe(index)
        shape = self._transform.shape_for(stored, sample)
        if shape == self.sample_shape or self._batch_size == 1:
            return
        if shape[0] != self.sample_shape[0]:
            fix = "for encoded records, set force_color or force_gray in transform_param"
        elif self._node.type == "ImageData":
            fix = "set new_height and new_width, or crop_size, or batch_size: 1"
        else:
            fix = "set crop_size, or batch_size: 1"
        raise DemitasseError(
            "the samples differ in shape",
            at=self._node,
            found=f"{sample} is {stored}",
            expected=f"{self._stored_shape}, like {self._source.describe(0)} (C, H, W)",
            fix=fix,
        )
