"""A data layer's endless stream of batches."""

import contextlib
import functools
import itertools
import math
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError
from ..common.limits import Limit
from ..kernels.runtime.capacity import gigabytes, memory_limit
from ..kernels.runtime.team import MAX_THREADS, own_cores
from ..proto import caffe_pb2 as pb
from .batches import Batch, BatchMaker
from .order import Order
from .pacing import Pace
from .pieces import Pieces
from .prefetch import Job, Prefetcher
from .source import Array, Indices, Shape

_EPOCH = Limit(2**36, "samples")
_MOST_AHEAD = 64
# Waking a thread takes longer than a small batch takes to make, so one job makes several.
_JOB_VALUES, _MOST_IN_JOB = 2**19, 16


class _RankOrder(NamedTuple):
    """One rank's part of the order. `shards` ranks read the same source, and this one takes part `shard`."""

    order: Order
    batch_size: int
    shard: int
    shards: int
    interleave: bool
    end: int | None

    def positions(self, start: int) -> Indices:
        """Return this rank's positions in the step that begins at `start`."""
        first, step = (self.shard, self.shards) if self.interleave else (self.shard * self.batch_size, 1)
        positions = start + first + step * np.arange(self.batch_size)
        return positions if self.end is None else positions[positions < self.end]


_Job = tuple[_RankOrder, range]  # With the starts of some steps.
_Made = dict[int, Batch | DemitasseError]  # By start.


class Feed:
    """One rank's stream of batches. Each step takes the next ranks * batch_size samples, and this rank its part.

    `position` counts the samples that all ranks have consumed, not those that are only prefetched. With `seed` it
    fixes every later batch: to resume, set both.
    """

    _prefetcher: Prefetcher[_Job, _Made] | None
    _made: _Made
    _made_on: _RankOrder
    partners: Array | None = None
    """If it `gives_partners`: (N, 2), the class that was mixed into each of the last samples, and its share."""

    def __init__(self, batches: BatchMaker, *, seed: int, rank: int = 0, ranks: int = 1) -> None:
        self.batch_size, self.shapes = batches.batch_size, batches.shapes
        self.seed, self.position, self.rank, self.ranks = seed, 0, rank, ranks
        self._node, self._sweeping, self.gives_partners = batches.node, False, batches.gives_partners
        _EPOCH.check(self._node.feed_param.epoch_size, "epoch_size", at=self._node, field="feed_param.epoch_size")
        values = sum(map(math.prod, self.shapes))
        self._steps_in_job = min(_JOB_VALUES // max(values, 1), _MOST_IN_JOB) or 1 if batches.cheap else 1
        self._ahead = _jobs_ahead(batches)
        self._check_memory(4 * values * (self._ahead + 2))  # One more is in use, and one is being made.
        self._attach(batches)

    @property
    def size(self) -> int:
        """The samples in an epoch, or in a whole test. Each view counts as one."""
        return (self._node.feed_param.epoch_size or self._order.size) * self._order.views

    @property
    def epoch_batches(self) -> float:
        """The batches that each rank takes in an epoch."""
        return count_batches(self._node, self.size, self.batch_size, self.ranks)

    def next(self) -> Batch:
        """Return a new float32 array for each top. With a batch of one, the first one's shape may vary.

        A bad sample raises here when its batch is due, and leaves `position` at that batch.
        """
        batch = self.peek()
        self._taken = self._made_on, self._start(self._made_on)
        made = self._made.pop(self._taken[1])
        assert isinstance(made, list)
        self.partners = made[-1] if self.gives_partners else None
        self.position += self.ranks * self.batch_size
        return batch

    def last_samples(self) -> Indices:
        """The numbers, in the source, of the samples that `next` gave last. `describe` names them."""
        walk, start = self._taken
        return walk.order.indices(walk.positions(start))

    def peek(self) -> Batch:
        """The arrays that `next` will return, or its error."""
        if self._prefetcher is None:
            raise ValueError("the feed is closed")
        walk = self._walk()
        start = self._start(walk)
        if walk != self._made_on or start not in self._made:
            job, *upcoming = self._jobs(walk, start)
            self._made, self._made_on = self._prefetcher.get(job, upcoming), walk
        batch = self._made[start]
        if isinstance(batch, DemitasseError):
            del self._made[start]  # A second try reads the sample again.
            raise batch
        return batch[:-1] if self.gives_partners else batch

    @contextlib.contextmanager
    def sweep(self, rank: int = 0, ranks: int = 1) -> Iterator[list[int]]:
        """Go through one epoch from its start, so that the ranks together see each sample exactly once.

        Gives the size of this rank's batch at each step: the last may be smaller, or 0, and is then not to be taken.
        Afterwards the feed is where it was.
        """
        before = self.position, self.rank, self.ranks
        self.position, self.rank, self.ranks, self._sweeping = 0, rank, ranks, True
        try:
            walk = self._walk()
            starts = range(0, self.size, walk.shards * self.batch_size)
            yield [self.batch_size] * (len(starts) - 1) + [len(walk.positions(starts[-1]))]
        finally:
            self.position, self.rank, self.ranks, self._sweeping = *before, False

    def sample_in(self, top: str, row: int, rows: int) -> str | None:
        """Name the sample in a row of a blob, if that is a top of this feed and has a row for each last sample."""
        samples = self.last_samples() if top in self._node.top else ()
        return self.describe(samples[row]) if len(samples) == rows else None

    def describe(self, index: int) -> str:
        """Name a sample so that the user can find it."""
        describe = self._describe()  # Closing the feed releases the source.
        return describe(index) if describe else f"sample {index}"

    def close(self) -> None:
        """End the background threads and release the source. Dropping the feed does so too, without waiting."""
        if self._prefetcher is not None:
            self._prefetcher.close()
            self._prefetcher = None

    def _check_memory(self, needed: int) -> None:
        if needed > (limit := memory_limit()):
            raise DemitasseError(
                "the batches that are prepared ahead do not fit in memory",
                at=self._node,
                found=f"{gigabytes(needed)}, for {self._ahead + 2} batches of {self.shapes[0]}",
                expected=f"at most {gigabytes(limit)}",
                fix=f"use a batch size well below {self.batch_size * limit // needed + 1:,}: the net needs room too",
            )

    def _attach(self, batches: BatchMaker) -> None:
        settings = self._node.feed_param
        self._order = batches.order._replace(
            size=min(batches.order.size, settings.max_samples or batches.order.size),
            name=settings.random_name or self._node.name,
            shuffle_once=settings.shuffle_once,
        )
        self._divisible = batches.divisible
        self._made, self._made_on = {}, self._walk()
        self._taken, self._describe = (self._made_on, 0), weakref.WeakMethod(batches.describe)
        # Threads that shared small batches would only wait for Python's lock, and evict each other's blocks.
        alone = self._steps_in_job > 1 or (batches.cheap and len(self._order.blocks) > 2)
        pace = Pace(settings.threads, most=1 if alone else MAX_THREADS, node=self._node if batches.piece_size else None)
        pieces = Pieces(batches) if self._ahead and 0 < batches.piece_size < self.batch_size else None
        self._prefetcher = Prefetcher(functools.partial(_plan, batches, pieces), pace)

    def _walk(self) -> _RankOrder:
        settings, shards = self._node.feed_param, _shards(self._node, self.ranks)
        order, end = self._order._replace(seed=self.seed), None
        if self._sweeping:
            order = order._replace(rand_skip=0)
            end = self.size if self._divisible else math.ceil(self.size / self.batch_size) * self.batch_size
        elif settings.restart_epochs:
            order = order._replace(period=int(self.epoch_batches) * shards * self.batch_size)
        interleave = settings.interleave and self._divisible
        return _RankOrder(order, self.batch_size, self.rank % shards, shards, interleave, end)

    def _start(self, walk: _RankOrder) -> int:
        return self.position * walk.shards // self.ranks

    def _jobs(self, walk: _RankOrder, start: int) -> list[_Job]:
        """Return the job that is due, followed by those to prefetch."""
        step, count = walk.shards * self.batch_size, self._steps_in_job if self._ahead else 1
        starts = range(start, start + (self._ahead + 1) * count * step, step)
        if walk.end is not None:
            starts = starts[: sum(len(walk.positions(first)) > 0 for first in starts)]
            if not starts:
                raise ValueError("the sweep has no more samples for this rank")
        return [(walk, starts[first : first + count]) for first in range(0, len(starts), count)]


def count_batches(node: pb.NodeParameter, size: int, batch_size: int, ranks: int) -> float:
    """The batches that each rank takes in an epoch of `size` samples."""
    batches = size / (_shards(node, ranks) * batch_size)
    return math.ceil(batches) if node.feed_param.epoch_size or node.feed_param.restart_epochs else batches


def _shards(node: pb.NodeParameter, ranks: int) -> int:
    """The number of ranks that find the same samples at the source."""
    splits = ranks if node.feed_param.split_by_rank else node.feed_param.splits or 1
    if ranks > splits and ranks % splits:
        cause = f"{ranks} ranks cannot share {splits} splits equally"
        raise DemitasseError(cause, at=node, field="feed_param.splits", fix=f"use a multiple of {splits} ranks")
    return ranks // splits or 1


def _jobs_ahead(batches: BatchMaker) -> int:
    """What data_param.prefetch says, which as in Caffe serves every type of layer; or enough pieces for all threads."""
    asked, threads = batches.node.data_param, batches.node.feed_param.threads
    if not (asked.prefetch and batches.prefetch):
        return 0
    if not (threads or batches.cheap or asked.HasField("prefetch")) and batches.piece_size:
        threads = own_cores()
    pieces = math.ceil(batches.batch_size / (batches.piece_size or batches.batch_size))
    return min(max(asked.prefetch, math.ceil(threads / pieces)), _MOST_AHEAD)


def _plan(batches: BatchMaker, pieces: Pieces | None, job: _Job) -> Job[_Made]:
    walk, starts = job
    if pieces and len(starts) == 1:
        work, join = pieces.cut(walk.order, walk.positions(starts[0]))
        return Job(work, lambda results: {starts[0]: join(results)})
    return Job([functools.partial(_make, batches, job)], list.pop)


def _make(batches: BatchMaker, job: _Job) -> _Made:
    walk, starts = job
    positions = [walk.positions(start) for start in starts]
    try:
        tops = batches.make(walk.order, np.concatenate(positions))
    except DemitasseError as error:
        if len(starts) == 1:
            return {starts[0]: error}
        return {start: _make(batches, (walk, range(start, start + 1)))[start] for start in starts}
    bounds = itertools.pairwise(itertools.accumulate(map(len, positions), initial=0))
    return {
        start: [None if top is None else top[first:last] for top in tops]
        for start, (first, last) in zip(starts, bounds, strict=True)
    }


class _Rows(BatchMaker):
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
