"""A data layer's endless stream of batches."""

import copy
from collections.abc import Callable

from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from .batches import Batches
from .idx import IdxFiles
from .image_list import ImageList
from .order import Order
from .prefetch import Prefetcher
from .records import Records
from .source import Array, Source

# For each layer type: its block of settings, and its source.
_SOURCES: dict[str, tuple[str, Callable[[pb.NodeParameter], Source]]] = {
    "Data": ("data_param", Records),
    "IdxData": ("idx_data_param", IdxFiles),
    "ImageData": ("image_data_param", ImageList),
}


class Feed:
    """One rank's share of a source. Each step takes the next ranks * batch_size samples, and this rank its slice.

    `position` counts the samples that all ranks have consumed, not those that are only prefetched. With `seed` it
    fixes every later batch: to resume, set both.
    """

    def __init__(self, node: pb.NodeParameter, *, train: bool, seed: int, rank: int, ranks: int) -> None:
        node = copy.deepcopy(node)  # Read from another thread, so the caller's later edits must not reach it.
        block, open_source = _SOURCES[node.type]
        settings = getattr(node, block)
        self.batch_size: int = settings.batch_size
        if not self.batch_size:
            raise DemitasseError(f"{block} needs a batch_size of 1 or more", at=node, field=f"{block}.batch_size")
        source = open_source(node)
        self.size = source.size
        if not self.size:
            raise DemitasseError(f'"{settings.source}" holds no samples', at=node, field=f"{block}.source")
        batches = Batches(node, source, self.batch_size, train=train)
        self.shapes: list[tuple[int, ...]] = [(self.batch_size, *batches.sample_shape), (self.batch_size,)]
        self.position = 0
        self.rank, self.ranks = rank, ranks
        self._node, self._settings = node, settings
        self._ready: tuple[tuple[Order, int], list[Array]] | None = None
        self._prefetcher: Prefetcher[tuple[Order, int], list[Array]] | None = Prefetcher(batches.make)
        self.seed = seed

    @property
    def seed(self) -> int:
        return self._order.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        shuffle, rand_skip = self._settings.shuffle, getattr(self._settings, "rand_skip", 0)
        self._order = Order(self.size, seed=seed, name=self._node.name, shuffle=shuffle, rand_skip=rand_skip)

    def next(self) -> list[Array]:
        """Return new float32 arrays: NCHW data and (N,) labels. With a batch of one, the data's shape may vary.

        A bad sample raises here when its batch is due, and leaves `position` at that batch.
        """
        batch = self.peek()
        self.position += self.ranks * self.batch_size
        self._ready = None
        return batch

    def peek(self) -> list[Array]:
        """The arrays that `next` will return, or its error."""
        if self._prefetcher is None:
            raise ValueError("the feed is closed")
        step, first = self.ranks * self.batch_size, self.position + self.rank * self.batch_size
        if self._ready is None or self._ready[0] != (self._order, first):
            # As in Caffe, data_param.prefetch serves every type of data layer.
            upcoming = [(self._order, first + (ahead + 1) * step) for ahead in range(self._node.data_param.prefetch)]
            self._ready = (self._order, first), self._prefetcher.get((self._order, first), upcoming)
        return self._ready[1]

    def close(self) -> None:
        """End the background thread and release the source. Dropping the feed does so too, without waiting."""
        if self._prefetcher is not None:
            self._prefetcher.close()
            self._prefetcher = None


def open_feed(node: pb.NodeParameter, *, train: bool, seed: int, rank: int = 0, ranks: int = 1) -> Feed:
    """Open the source of a Data, ImageData or IdxData layer, and check it against the layer's settings."""
    return Feed(node, train=train, seed=seed, rank=rank, ranks=ranks)
