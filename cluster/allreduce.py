"""Averaging gradients over the ranks while the backward pass goes on, in shared memory or by messages."""

import mmap
import os
import secrets
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from ..kernels.ir.layout import Array
from . import summing
from .mpi_world import MpiWorld
from .plan import cut_buckets, groups_of, shard


class SharedArena(NamedTuple):
    """An array of floats in rows: this rank's own, and by rank those of the neighbours that it can read."""

    own: Array
    neighbours: dict[int, Array]


def shared_copy(world: MpiWorld, rows: Array) -> SharedArena | None:
    """A copy that the host's other ranks can read, or None on every rank if the system forbids that to any.

    It is an anonymous file, which neighbours open through /proc. Unlike MPI's windows, that leaves nothing behind
    when a rank dies, and does not live in /dev/shm, which containers limit to 64 MB.
    """
    name, descriptor, arena = f"demitasse-{secrets.token_hex(8)}", -1, None
    with suppress(AttributeError, OSError):
        descriptor = os.memfd_create(name)
        os.ftruncate(descriptor, rows.nbytes)
    places = world.gather((f"/proc/{os.getpid()}/fd/{descriptor}", name))
    with suppress(OSError, ValueError):
        views = {rank: _mapped(*places[rank], rows, writable=rank == world.rank) for rank in world.neighbours}
        arena = SharedArena(views.pop(world.rank), views)
        arena.own[:] = rows
    failed = world.any(arena is None)
    with suppress(OSError):
        os.close(descriptor)
    return None if failed else arena


def _mapped(path: str, name: str, like: Array, *, writable: bool) -> Array:
    if name not in os.readlink(path):  # In another container, the process number means another process.
        raise FileNotFoundError(path)
    with open(path, "r+b" if writable else "rb") as file:
        memory = mmap.mmap(file.fileno(), like.nbytes, access=mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)
    return np.frombuffer(memory, like.dtype).reshape(like.shape)


Transfer = Iterator[list[MPI.Request]]
"""Work that yields whenever it must wait for some requests."""

_NOTHING = np.empty(0, np.uint8)


class Group:
    """Ranks that reduce-scatter rows and all-gather them again: one stage of an all-reduce.

    Each sum is made by one rank in a fixed order and then copied, so it is repeatable, and alike on all ranks. Members
    that can see each other's arenas read them in place, and exchange only empty messages.
    """

    def __init__(self, comm: MPI.Intracomm, members: Sequence[int]) -> None:
        self._comm, self._members = comm, members
        index = members.index(comm.rank)
        self._peers = [*members[index + 1 :], *members[:index]]  # In turn, so that not all write to one at once.
        self._buffers: dict[Hashable, Array] = {}

    def shard(self, span: slice, rank: int | None = None) -> slice:
        """The rows that a member sums; by default, this one."""
        return shard(span, self._members.index(self._comm.rank if rank is None else rank), len(self._members))

    def scatter(self, arena: SharedArena, span: slice, tag: int, *, scale: float, compress: bool) -> Transfer:
        """Leave in this rank's shard the sum of all members' rows there, times `scale`."""
        own = self.shard(span)
        if self._sees(arena):
            yield self._meet(tag)
            terms = {peer: arena.neighbours[peer][own] for peer in self._peers}
        else:
            terms = {peer: self._buffer((tag, "in", peer), arena.own[own], compress) for peer in self._peers}
            parts = self._parts(arena, span)
            if compress:
                parts = {
                    peer: summing.narrow(x, self._buffer((tag, "out", peer), x, True)) for peer, x in parts.items()
                }
            yield self._swap(parts, terms, tag)
        summing.add(arena.own[own], list(terms.values()), scale)

    def gather(self, arena: SharedArena, span: slice, tag: int, *, compress: bool) -> Transfer:
        """Copy each member's shard to all the others."""
        own, parts = arena.own[self.shard(span)], self._parts(arena, span)
        if self._sees(arena):
            yield self._meet(tag)
            for peer, part in parts.items():
                part[:] = arena.neighbours[peer][self.shard(span, peer)]
            yield self._meet(tag)  # Nobody may change a shard that another is still reading.
        elif compress:
            halves = {peer: self._buffer((tag, "out", peer), part, True) for peer, part in parts.items()}
            rounded = summing.narrow(own, self._buffer((tag, "in", self._peers[0]), own, True))
            summing.widen(rounded, own)  # The sender must hold what the others receive.
            yield self._swap(dict.fromkeys(self._peers, rounded), halves, tag)
            for peer, part in parts.items():
                summing.widen(halves[peer], part)
        else:
            yield self._swap(dict.fromkeys(self._peers, own), parts, tag)

    def _sees(self, arena: SharedArena) -> bool:
        return self._peers[0] in arena.neighbours

    def _parts(self, arena: SharedArena, span: slice) -> dict[int, Array]:
        return {peer: arena.own[self.shard(span, peer)] for peer in self._peers}

    def _meet(self, tag: int) -> list[MPI.Request]:
        nothing = dict.fromkeys(self._peers, _NOTHING)
        return self._swap(nothing, nothing, tag)

    def _swap(self, sent: Mapping[int, Array], received: Mapping[int, Array], tag: int) -> list[MPI.Request]:
        receiving = [self._comm.Irecv(array, peer, tag) for peer, array in received.items()]
        return receiving + [self._comm.Isend(array, peer, tag) for peer, array in sent.items()]

    def _buffer(self, key: Hashable, like: Array, compress: bool) -> Array:
        """Give a message buffer, kept between steps: fresh pages cost more than the copy. Gather reuses scatter's."""
        if key not in self._buffers:
            self._buffers[key] = np.empty(like.shape, summing.BFLOAT16 if compress else like.dtype)
        return self._buffers[key]


_MOST_TAGS = 32768  # All that MPI promises.


class AllReduce:
    """Averages an arena of gradients over the ranks, bucket by bucket.

    Each bucket is scattered through the groups, first among the ranks on a host, and then gathered in reverse. The
    first `sharded` groups gather nothing, which leaves each rank with the mean of its `held` rows alone. Messages
    advance only inside MPI calls, so `advance` must be called often.

    Each bucket has a tag of its own. Another all-reduce may be in flight too, if it starts at this one's `next_tag`.
    """

    def __init__(
        self,
        world: MpiWorld,
        gradients: SharedArena,
        spans: Sequence[slice],
        *,
        sharded: int | None = 0,
        compress: bool = False,
        first_tag: int = 0,
    ) -> None:
        self._world, self._gradients, self._compress = world, gradients, compress
        self._groups = [Group(world.comm, members) for members in _members(world, bool(gradients.neighbours))]
        self._sharded = self._groups[:sharded]
        self._buckets = cut_buckets(spans, gradients.own.shape[1] * gradients.own.itemsize)
        self.next_tag = first_tag + len(self._buckets)
        self._tags = range(first_tag, self.next_tag)
        assert self.next_tag <= _MOST_TAGS
        self._started = 0
        self._active: dict[Transfer, list[MPI.Request]] = {}
        self.held = [_shards(bucket, self._sharded)[-1] for bucket in self._buckets]
        self.summed = [_shards(bucket, self._groups)[-1] for bucket in self._buckets]
        """The part of `held` that this rank summed last. Each row is in one rank's."""

    def advance(self, row: int) -> None:
        """Send the buckets that are complete, which are those from this row on, and advance those in flight."""
        while self._started < len(self._buckets) and self._buckets[self._started].start >= row:
            self._active[self._reduce(self._buckets[self._started], self._tags[self._started])] = []
            self._started += 1
        self._world.poller.drain(self._progress)

    def finish(self) -> None:
        """Send the rest, and wait for all."""
        self.advance(0)
        self._world.supervisor.wait(self._progress)
        self._started = 0

    def complete(self, arena: SharedArena) -> None:
        """Fill an arena of the same extent from the rows that each rank holds of it."""
        self._active = {self._complete(arena, *each): [] for each in zip(self._buckets, self._tags, strict=True)}
        self._world.supervisor.wait(self._progress)

    def _reduce(self, bucket: slice, tag: int) -> Transfer:
        stages = list(zip(self._groups, _shards(bucket, self._groups), strict=False))
        for group, span in stages:
            scale = 1 / self._world.ranks if group is self._groups[-1] else 1
            yield from group.scatter(self._gradients, span, tag, scale=scale, compress=self._compress)
        for group, span in reversed(stages[len(self._sharded) :]):
            yield from group.gather(self._gradients, span, tag, compress=self._compress)

    def _complete(self, arena: SharedArena, bucket: slice, tag: int) -> Transfer:
        for group, span in reversed(list(zip(self._sharded, _shards(bucket, self._sharded), strict=False))):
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
