"""Averaging an arena of gradients over the ranks, bucket by bucket, while the backward pass goes on."""

from collections.abc import Sequence

from mpi4py import MPI

from .arena import Arena
from .group import Group, Steps
from .mpi_world import MpiWorld
from .plan import cut_buckets, groups_of

_MOST_TAGS = 32768  # All that MPI promises.


class Reduction:
    """Each bucket is scattered through the groups, first among the ranks on a host, and then gathered in reverse.

    The first `sharded` groups gather nothing, which leaves each rank with the mean of its `held` rows alone.
    Messages advance only inside MPI calls, so `advance` must be called often.
    """

    def __init__(
        self, world: MpiWorld, gradients: Arena, spans: Sequence[slice], *, sharded: int | None, compress: bool
    ) -> None:
        self._world, self._gradients, self._compress = world, gradients, compress
        self._groups = [Group(world.comm, members) for members in _members(world, bool(gradients.neighbours))]
        self._sharded = self._groups[:sharded]
        self._buckets = cut_buckets(spans, gradients.own.strides[0])
        assert len(self._buckets) <= _MOST_TAGS
        self._started = 0
        self._active: dict[Steps, list[MPI.Request]] = {}
        self.held = [_shards(bucket, self._sharded)[-1] for bucket in self._buckets]
        self.summed = [_shards(bucket, self._groups)[-1] for bucket in self._buckets]
        """The part of `held` that this rank summed last. Each row is in one rank's."""

    def advance(self, row: int) -> None:
        """The gradients from this row on are complete: send what can leave, and move on what has left."""
        while self._started < len(self._buckets) and self._buckets[self._started].start >= row:
            self._active[self._reduce(self._started)] = []
            self._started += 1
        self._progress()

    def finish(self) -> None:
        """Send the rest, and wait for all."""
        self.advance(0)
        self._world.watch.wait(self._progress)
        self._started = 0

    def complete(self, arena: Arena) -> None:
        """Fill an arena of the same extent from the rows that each rank holds of it."""
        self._active = {self._complete(arena, tag): [] for tag in range(len(self._buckets))}
        self._world.watch.wait(self._progress)

    def _reduce(self, tag: int) -> Steps:
        stages = list(zip(self._groups, _shards(self._buckets[tag], self._groups), strict=False))
        for group, span in stages:
            scale = 1 / self._world.ranks if group is self._groups[-1] else 1
            yield from group.scatter(self._gradients, span, tag, scale=scale, compress=self._compress)
        for group, span in reversed(stages[len(self._sharded) :]):
            yield from group.gather(self._gradients, span, tag, compress=self._compress)

    def _complete(self, arena: Arena, tag: int) -> Steps:
        for group, span in reversed(list(zip(self._sharded, _shards(self._buckets[tag], self._sharded), strict=False))):
            yield from group.gather(arena, span, tag, compress=False)

    def _progress(self) -> bool:
        """Take each bucket as far as it can go, and tell whether all are done."""
        for steps in list(self._active):
            while MPI.Request.Testall(self._active[steps]):
                if (requests := next(steps, None)) is None:
                    del self._active[steps]
                    break
                self._active[steps] = requests
        return not self._active


def _members(world: MpiWorld, sharing_memory: bool) -> list[Sequence[int]]:
    if not sharing_memory:
        return groups_of(world.rank, [rank for host in world.by_host for rank in host])
    place = world.neighbours.index(world.rank)
    return [world.neighbours, *groups_of(world.rank, [host[place] for host in world.by_host])]


def _shards(bucket: slice, groups: Sequence[Group]) -> list[slice]:
    """The rows that each group works on, and then those that are left to this rank."""
    spans = [bucket]
    for group in groups:
        spans.append(group.shard(spans[-1]))
    return spans
