"""A model of the time that a step takes on many ranks."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from .plan import group_sizes


class Link(NamedTuple):
    """The speed of the network between two ranks."""

    latency: float
    """Seconds for a short message."""
    bandwidth: float
    """Bytes a second that one rank sends, while it receives as many."""
    effort: float = 0.0
    """Seconds that each of those bytes takes from the rank's arithmetic, in MPI and in the system's work on packets."""


class Bucket(NamedTuple):
    """A run of gradients that leaves for the other ranks as one piece."""

    size: int
    """The size in bytes."""
    lead: float
    """Seconds from when it is complete to the end of the backward pass."""


class Job(NamedTuple):
    """Where the ranks are, and how they exchange their gradients."""

    hosts: int
    sharing: int = 1
    """The ranks in the memory of each host."""
    overlap: bool = True
    compress: bool = False
    shard_update: str = "auto"


def expected_maximum(count: int) -> float:
    """The mean of the largest of so many standard normal numbers, by Blom's approximation."""
    return NormalDist().inv_cdf((count - 0.375) / (count + 0.25))


@dataclass(frozen=True)
class StepModel:
    """Predicts a step's time on many ranks from that of independent processes. It knows nothing of congestion."""

    compute: float
    """Seconds for a step alone."""
    spread: float
    """The standard deviation of that among the ranks, in one step."""
    update: float
    """The part of it that follows the backward pass."""
    buckets: list[Bucket]
    """The buckets, in the order in which they leave."""
    adding: float
    """Seconds to add a byte of gradients to another, or to copy it."""
    narrowing: float = 0.0
    """Seconds to round a byte of gradients to bfloat16."""
    widening: float = 0.0
    """Seconds to turn that into float32 again."""

    def seconds(self, link: Link, job: Job) -> float:
        ranks = job.hosts * job.sharing
        shards = {"off": 1, "auto": job.sharing, "on": ranks}[job.shard_update]
        slowest = self.compute + self.spread * expected_maximum(ranks) - self.update * (1 - 1 / shards)
        # Four agreements (data, loss, norm, stopping) each go up a tree and down again.
        agreeing = 2 * math.ceil(math.log2(ranks)) * 4 * link.latency
        return slowest + self._exchange(link, job) + agreeing

    def _exchange(self, link: Link, job: Job) -> float:
        """The seconds that the buckets add to a step. Their work delays the backward pass; their transit need not."""
        hosts, sharing = job.hosts, job.sharing
        latency = sum(members - 1 for members in group_sizes(hosts)) * link.latency
        whole = job.shard_update != "on"  # Or else weights come back, after the update and in float32.
        worked, done, late = 0.0, -math.inf, 0.0  # `done` is when the link is free, counted from the end of the pass.
        for size, lead in self.buckets:
            within, between = size * (1 - 1 / sharing), size / sharing * (1 - 1 / hosts)
            sent = between * (1 + whole) / (1 + job.compress)
            work = (2 * within + between) * self.adding + sent * link.effort
            if job.compress and hosts > 1:
                handed_round = whole * size / sharing
                work += (between + handed_round / hosts) * self.narrowing + (between + handed_round) * self.widening
            start = max(done, worked - lead * job.overlap)
            done = start + max(work, (1 + whole) * latency + sent / link.bandwidth)
            worked += work
            late += 0 if whole else latency + between * max(1 / link.bandwidth, link.effort)
        return max(done, worked) + late
