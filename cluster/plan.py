"""How an all-reduce is cut into buckets and groups of ranks, and a model of the time that a step then takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..kernels.ir.layout import ceil_div

BUCKET_BYTES = 4 << 20
"""Large enough to make latency negligible; small enough to be still in the cache when it is summed."""
MOST_BUCKETS = 64
MOST_MEMBERS = 32
"""Each member of a group writes to every other, so larger groups would mean many small messages."""


def cut_buckets(spans: Sequence[slice], row_bytes: int) -> list[slice]:
    """Runs of rows in the order in which a backward pass completes them, from the last to the first.

    The one that leaves last cannot be hidden behind the pass, so it is a quarter of the others.
    """
    size = max(ceil_div(BUCKET_BYTES, row_bytes), ceil_div(sum(s.stop - s.start for s in spans), MOST_BUCKETS))
    buckets: list[slice] = []
    for span in spans:
        cuts = range(span.start + (size if buckets else ceil_div(size, 4)), span.stop, size)
        buckets += [slice(*ends) for ends in pairwise([span.start, *cuts, span.stop])]
    return buckets[::-1]


def group_sizes(ranks: int) -> list[int]:
    """Factors of `ranks`, one for each stage, of at most MOST_MEMBERS where there are such."""
    if ranks == 1:
        return []
    size = next((size for size in range(MOST_MEMBERS, 1, -1) if ranks % size == 0), ranks)
    return [size, *group_sizes(ranks // size)]


def groups_of(rank: int, ranks: Sequence[int]) -> list[Sequence[int]]:
    """With `ranks` laid out as a grid, the lines through `rank`."""
    index, stride, groups = ranks.index(rank), 1, []
    for size in group_sizes(len(ranks)):
        first = index - index // stride % size * stride
        groups.append(ranks[first : first + size * stride : stride])
        stride *= size
    return groups


def shard(span: slice, index: int, count: int) -> slice:
    """One of `count` nearly equal parts."""
    rows = span.stop - span.start
    return slice(span.start + rows * index // count, span.start + rows * (index + 1) // count)


class Link(NamedTuple):
    """The speed of the network between two ranks."""

    latency: float
    """Seconds for a short message."""
    bandwidth: float
    """Bytes a second that one rank sends, while it receives as many."""
    effort: float = 0.0
    """Seconds of its own processor for each of those bytes, which no overlap can hide."""


class Bucket(NamedTuple):
    """A run of gradients that leaves for the other ranks as one piece."""

    size: int
    """The size in bytes."""
    lead: float
    """Seconds from when it is complete to the end of the backward pass."""


@dataclass(frozen=True)
class StepModel:
    """Predicts a step's time on many ranks from one process's. It knows nothing of slow ranks, or of congestion."""

    compute: float
    """Seconds for a step alone."""
    buckets: list[Bucket]
    """The buckets, in the order in which they leave."""
    statistics: int
    """Bytes that are averaged with the loss."""
    summing: float
    """Bytes a second that a rank adds to others."""

    def seconds(self, link: Link, hosts: int, *, sharing: int = 1, overlap: bool = True, wire: float = 1) -> float:
        """Predict a step, with `sharing` ranks in each host's memory and `wire` bytes sent for a byte of gradient."""
        size, ranks = sum(bucket.size for bucket in self.buckets), hosts * sharing
        added, copied = size * (1 - 1 / ranks), size * (1 - 1 / sharing)
        messages = 2 * sum(members - 1 for members in group_sizes(hosts))
        done = -math.inf  # When the link is free, counted from the end of the backward pass.
        effort = 0.0
        for bucket in self.buckets:
            sent = 2 * (1 - 1 / hosts) * bucket.size / sharing * wire
            done = max(done, -bucket.lead if overlap else 0) + messages * link.latency + sent / link.bandwidth
            effort += sent * link.effort
        # Three agreements (data, loss, stopping) each go up a tree and down again.
        agreeing = 2 * math.ceil(math.log2(ranks)) * (3 * link.latency + self.statistics / link.bandwidth)
        return self.compute + (added + copied) / self.summing + max(done, effort) + agreeing
