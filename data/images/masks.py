"""Tops that have a value for each pixel of their image, and so must be resized, cropped and mirrored with it."""

import math
from collections.abc import Sequence

import numpy as np

from ...proto import DemitasseError, locate, notice
from ...proto import caffe_pb2 as pb
from ..order import Order
from ..source import Array, Indices, Shape
from .resizing import Resizer
from .transform import Transform


class Masks:
    """A mask is a later top with the image's height and width: (N, H, W), (N, C, H, W) or (N, H, W, C)."""

    def __init__(
        self, node: pb.NodeParameter, resizer: Resizer, transform: Transform, image: Shape, tops: Sequence[Array]
    ) -> None:
        """`image` is the stored (C, H, W) of the first sample, or () if that is none. `tops` are its later tops."""
        self._node, self._resizer, self._transform = node, resizer, transform
        self._channel_axes: dict[int, int] = {}
        if not image or not (resizer.active or transform.moves):
            return
        for index, (name, top) in enumerate(zip(node.top[1:], tops, strict=False)):
            size, shape = image[1:], top.shape[1:]
            first, last = shape[-2:] == size and len(shape) <= 3, shape[:2] == size and len(shape) == 3
            if first or last:
                self._channel_axes[index] = 3 if last and (node.numpy_data_param.channels_last or not first) else 1
            elif sum(extent > 1 for extent in shape) > 1 or math.prod(shape) == math.prod(size) > 1:
                text = (
                    f'"{name}" is {shape}, unlike the images of {size}, so it does not get their crop, size or mirror'
                )
                notice(locate(text, at=node, field="transform_param"))

    def apply(self, tops: list[Array], order: Order, positions: Indices) -> list[Array]:
        """The later tops of the samples at these positions, with the masks among them moved."""
        tops = list(tops)
        for index, axis in self._channel_axes.items():
            top = tops[index]
            masks = top[:, None] if top.ndim == 3 else np.moveaxis(top, axis, 1)
            resized = self._resizer.apply(masks, order, positions, masks=True)
            if not isinstance(resized, np.ndarray) and len({mask.shape for mask in resized}) > 1:
                parts = [self._move(mask[None], order, positions[i : i + 1]) for i, mask in enumerate(resized)]
                moved = np.concatenate(parts)
            else:
                moved = self._move(np.asarray(resized), order, positions)
            tops[index] = moved[:, 0] if top.ndim == 3 else np.moveaxis(moved, 1, axis)
        return tops

    def _move(self, masks: Array, order: Order, positions: Indices) -> Array:
        if not self._transform.fits(masks.shape[2:]):
            raise DemitasseError("a mask is smaller than its image's crop", at=self._node, found=f"{masks.shape[2:]}")
        with np.errstate(over="ignore"):
            return self._transform.move(masks, order, positions)
