"""Which earlier calls a call must wait for. Those that share no memory that either writes may run at the same time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..ir.tensor import Tensor
from .loop import Loop

MOST_AHEAD = 8
"""Unfinished calls that a thread may leave behind. It bounds the search."""


class _Footprint(NamedTuple):
    """The ranges of addresses that an op touches, and the number of calls up to its end."""

    reads: list[range]
    writes: list[range]
    end: int


def prerequisites(loops: Sequence[Loop]) -> list[int]:
    """For each call, how many calls from the first must be complete before it starts.

    The tensors must have their memory. The calls of one loop wait for each other by themselves.
    """
    counts: list[int] = []
    recent: list[_Footprint] = []
    complete = 0
    for loop in loops:
        first = len(counts)
        own = _Footprint(_ranges(loop.reads), _ranges(loop.writes), first + len(loop.calls))
        needed = (other.end for other in recent if first - other.end >= MOST_AHEAD or _conflict(other, own))
        complete = max(needed, default=complete)
        counts += [complete] * len(loop.calls)
        recent = [other for other in (*recent, own) if other.end > complete]
    return counts


def _ranges(tensors: Iterable[Tensor]) -> list[range]:
    roots = {tensor.root for tensor in tensors}
    return [range(start := root.address, start + root.nbytes) for root in roots]


def _conflict(a: _Footprint, b: _Footprint) -> bool:
    return _overlap(a.writes, b.reads + b.writes) or _overlap(a.reads, b.writes)


def _overlap(some: list[range], others: list[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in some for b in others)
