"""Making batches: reading, resizing and transforming the samples at some positions of the order."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..common.errors import DemitasseError, notice
from ..proto import caffe_pb2 as pb
from .images.frames import ClipTransform
from .images.resizing import Resizer
from .images.transform import Masks, Transform, in_groups
from .order import Order
from .source import Array, Images, Indices, Samples, SampleSource, Shape
from .sources.clips import Clips, clip_shape

Batch: TypeAlias = list[Array | None]  # None leaves a top as it is.

_SPARES = 100  # Samples to try in the place of a damaged one.
# The stored and finished values of a piece: eight of ImageNet's photos. Each piece has a fixed cost in Python.
_PIECE_VALUES, _MOST_DECODED = 6 * 10**6, 32


class BatchMaker:
    """Maps positions to the values of a data layer's tops. It keeps no state, so any thread can make any batch."""

    node: pb.NodeParameter
    batch_size: int
    shapes: list[Shape]
    order: Order
    """The feed adds the seed, and what feed_param says."""
    cheap = False
    """Small batches are better made several at once."""
    piece_size = 0
    """The samples that a thread makes at a time, if threads can share a batch."""
    prefetch = True
    divisible = True
    """A batch may hold any number of samples."""
    gives_partners = False
    """A last array follows the tops: (N, 2), with the class that is mixed into each sample, and its share."""

    def make(self, order: Order, positions: Indices) -> Batch:
        raise NotImplementedError

    def join(self, top: int, parts: Sequence[Array], starts: Sequence[int]) -> Array:
        """A batch's top from those of its pieces, which begin at these samples."""
        return np.concatenate(parts)

    def describe(self, index: int) -> str:
        """Name a sample so that the user can find it."""
        return f"sample {index}"


class SampleBatches(BatchMaker):
    """Makes batches from the samples of a source, resized and transformed."""

    def __init__(self, node: pb.NodeParameter, source: SampleSource, settings: Any, *, train: bool) -> None:
        """`settings` is the block of the layer's type, such as data_param."""
        self.node, self.batch_size, self._source = node, settings.batch_size, source
        self._train, self._resizer = train, Resizer(node, train=train)
        is_video = isinstance(source, Clips)
        self._transform = (
            ClipTransform(node, *clip_shape(node), train=train) if is_video else Transform(node, train=train)
        )
        self._declared = tuple(node.feed_param.shape.dim)
        views, skip = self._transform.views, getattr(settings, "rand_skip", 0)
        self.order = Order(source.size, shuffle=settings.shuffle, rand_skip=skip, views=views, blocks=source.blocks)
        first = np.array([0])
        (images, labels), (self._first_index,) = self._read(self.order, first, first)
        self._check_declared(images, np.array([self._first_index]))
        self._first_shape = self._resizer.apply(images, self.order, first)[0].shape
        shape = self._shape_for(self._first_shape, self._first_index)
        self._masks = Masks(node, self._resizer, self._transform, images[0].shape if source.images else (), labels)
        labels = self._masks.apply(labels, self.order, first)
        self.shapes = [(self.batch_size, *shape), *((self.batch_size, *top.shape[1:]) for top in labels)]
        self.cheap = not (source.decodes or self._resizer.active or self.batch_size == 1)
        self.piece_size = max(_PIECE_VALUES // (images[0].size + math.prod(shape) or 1), 1)
        self.piece_size = self.piece_size if self.cheap else min(self.piece_size, _MOST_DECODED)

    def make(self, order: Order, positions: Indices) -> Batch:
        (images, labels), indices = self._read(order, order.indices(positions), positions)
        self._check_declared(images, indices)
        images = self._resizer.apply(images, order, positions)
        data = in_groups(images, lambda group, where: self._finish(group, order, positions[where], indices[where][0]))
        with np.errstate(over="ignore"):
            labels = self._masks.apply(labels, order, positions)
            return [data, *(top.astype(np.float32, order="C") for top in labels)]

    def describe(self, index: int) -> str:
        return self._source.describe(index)

    def _read(self, order: Order, indices: Indices, positions: Indices) -> tuple[Samples, Indices]:
        """The samples and their numbers, which change where damaged ones are skipped."""
        try:
            return self._draw(order, indices, positions), indices
        except DemitasseError:
            if not self.node.feed_param.skip_damaged:
                raise
        indices = np.array([self._whole(order, *pair) for pair in zip(indices, positions, strict=True)])
        return self._draw(order, indices, positions), indices

    def _draw(self, order: Order, indices: Indices, positions: Indices) -> Samples:
        return self._source.draw(indices, order, positions) if self._train else self._source.read(indices)

    def _whole(self, order: Order, index: int, position: int) -> int:
        """Return this sample's number if it can be read, or else that of a random one that can."""
        for candidate in (index, *order.choose("spare", position * _SPARES + np.arange(_SPARES), order.size)):
            try:
                self._draw(order, np.array([candidate]), np.array([position]))
            except DemitasseError as error:
                notice(f"{str(error).splitlines()[0]}; another sample takes its place")
            else:
                return candidate
        raise DemitasseError(f"{self._source.describe(index)} is damaged, and so are {_SPARES} others", at=self.node)

    def _check_declared(self, images: Images, indices: Indices) -> None:
        for image, index in zip(images[:1] if isinstance(images, np.ndarray) else images, indices, strict=False):
            if self._declared and image.shape != self._declared:
                found, expected = f"{self._source.describe(index)} is {image.shape}", f"{self._declared}"
                cause = "a sample does not have the declared shape"
                raise DemitasseError(cause, at=self.node, field="feed_param.shape", found=found, expected=expected)

    def _shape_for(self, shape: Shape, index: int) -> Shape:
        return self._transform.shape_for(shape, self._source.describe(index)) if self._source.images else shape

    def _finish(self, images: Array, order: Order, positions: Indices, index: int) -> Array:
        stored, expected = images.shape[1:], self.shapes[0][1:]
        shape = expected if stored == self._first_shape else self._shape_for(stored, index)
        if shape != expected and self.batch_size > 1:
            raise DemitasseError(
                "the samples differ in shape",
                at=self.node,
                found=f"{self._source.describe(index)} is {stored}",
                expected=f"{self._first_shape}, like {self._source.describe(self._first_index)} (C, H, W)",
                fix="for encoded records, set force_color or force_gray in transform_param"
                if shape[0] != expected[0]
                else "set resize_h and resize_w, or crop_size, in transform_param; or batch_size: 1",
            )
        with np.errstate(over="ignore", invalid="ignore"):  # The solver reports what is not finite.
            if self._source.images:
                return self._transform.apply(images, order, positions)
            return images.astype(np.float32, order="C")


class PairBatches(SampleBatches):
    """Makes batches of images and their targets, which have values from 0 to 1 and the images' order of channels."""

    def make(self, order: Order, positions: Indices) -> Batch:
        data, targets = super().make(order, positions)
        assert targets is not None
        return [data, targets[:, :: -1 if self.node.transform_param.bgr2rgb else 1] / np.float32(255)]
