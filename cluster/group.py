"""One stage of an all-reduce: ranks that each sum a shard of some rows, and later hand their shards round."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from mpi4py import MPI

from ..kernels.ir.layout import Array
from . import wire
from .arena import Arena
from .plan import shard

Steps = Iterator[list[MPI.Request]]
"""Work that yields whenever it must wait for some requests."""

_NOTHING = np.empty(0, np.uint8)


class Group:
    """Each sum is made by one rank in a fixed order and then copied, so it is repeatable, and alike on all ranks.

    Members that can see each other's arenas read them in place, and exchange only empty messages.
    """

    def __init__(self, comm: MPI.Intracomm, members: Sequence[int]) -> None:
        self._comm, self._members = comm, members
        index = members.index(comm.rank)
        self._peers = [*members[index + 1 :], *members[:index]]  # In turn, so that not all write to one at once.
        self._buffers: dict[Hashable, Array] = {}

    def shard(self, span: slice, rank: int | None = None) -> slice:
        """The rows that a member sums; by default, this one."""
        return shard(span, self._members.index(self._comm.rank if rank is None else rank), len(self._members))

    def scatter(self, arena: Arena, span: slice, tag: int, *, scale: float, compress: bool) -> Steps:
        """Leave in this rank's shard the sum of all members' rows there, times `scale`."""
        own = self.shard(span)
        if self._sees(arena):
            yield self._meet(tag)
            terms = {peer: arena.neighbours[peer][own] for peer in self._peers}
        else:
            terms = {peer: self._buffer((tag, "in", peer), arena.own[own], compress) for peer in self._peers}
            parts = self._parts(arena, span)
            if compress:
                parts = {peer: wire.narrow(x, self._buffer((tag, "out", peer), x, True)) for peer, x in parts.items()}
            yield self._swap(parts, terms, tag)
        wire.add(arena.own[own], list(terms.values()), scale)

    def gather(self, arena: Arena, span: slice, tag: int, *, compress: bool) -> Steps:
        """Copy each member's shard to all the others."""
        own, parts = arena.own[self.shard(span)], self._parts(arena, span)
        if self._sees(arena):
            yield self._meet(tag)
            for peer, part in parts.items():
                part[:] = arena.neighbours[peer][self.shard(span, peer)]
            yield self._meet(tag)  # Nobody may change a shard that another is still reading.
        elif compress:
            halves = {peer: self._buffer((tag, "out", peer), part, True) for peer, part in parts.items()}
            rounded = wire.narrow(own, self._buffer((tag, "in", self._peers[0]), own, True))
            wire.widen(rounded, own)  # The sender must hold what the others receive.
            yield self._swap(dict.fromkeys(self._peers, rounded), halves, tag)
            for peer, part in parts.items():
                wire.widen(halves[peer], part)
        else:
            yield self._swap(dict.fromkeys(self._peers, own), parts, tag)

    def _sees(self, arena: Arena) -> bool:
        return self._peers[0] in arena.neighbours

    def _parts(self, arena: Arena, span: slice) -> dict[int, Array]:
        return {peer: arena.own[self.shard(span, peer)] for peer in self._peers}

    def _meet(self, tag: int) -> list[MPI.Request]:
        nothing = dict.fromkeys(self._peers, _NOTHING)
        return self._swap(nothing, nothing, tag)

    def _swap(self, sent: Mapping[int, Array], received: Mapping[int, Array], tag: int) -> list[MPI.Request]:
        receiving = [self._comm.Irecv(array, peer, tag) for peer, array in received.items()]
        return receiving + [self._comm.Isend(array, peer, tag) for peer, array in sent.items()]

    def _buffer(self, key: Hashable, like: Array, compress: bool) -> Array:
        """Kept from step to step, since fresh pages cost more than the copy. A gather reuses its scatter's."""
        if key not in self._buffers:
            self._buffers[key] = np.empty(like.shape, wire.BFLOAT16 if compress else like.dtype)
        return self._buffers[key]
