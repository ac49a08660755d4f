"""A model of the time that a step takes on many ranks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .plan import group_sizes


class Link(NamedTuple):
    latency: float
    """Seconds for a short message."""
    bandwidth: float
    """Bytes a second that one rank sends, while it receives as many."""
    effort: float = 0.0
    """Seconds of its own processor for each of those bytes, which no overlap can hide."""


class Bucket(NamedTuple):
    size: int
    """In bytes."""
    lead: float
    """Seconds from when it is complete to the end of the backward pass."""


@dataclass(frozen=True)
class StepModel:
    """What one process tells about a net. It knows nothing of slow ranks, or of congestion."""

    compute: float
    """Seconds for a step alone."""
    buckets: list[Bucket]
    """In the order in which they leave."""
    statistics: int
    """Bytes that are averaged with the loss."""
    summing: float
    """Bytes a second that a rank adds to others."""

    def seconds(self, link: Link, hosts: int, *, sharing: int = 1, overlap: bool = True, wire: float = 1) -> float:
        """With `sharing` ranks in the memory of each host, and `wire` bytes sent for each byte of gradient."""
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
