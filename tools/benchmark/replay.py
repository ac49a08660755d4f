"""A model of the thread team on a large node: it replays the measured times of tasks by the team's own rules."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ...kernels.runtime.team_code import GROUP


class Node(NamedTuple):
    """What is assumed of the machine, besides that each of its cores is as fast as the one that was timed."""

    threads: int
    bandwidth: float
    """Bytes a second, of all cores together."""
    barrier: float
    """Seconds from the end of a call's last task until the calls that wait for it can start."""
    core_bandwidth: float = math.inf
    """The most that one core gets from memory. A task that moved its bytes faster had the rest from a cache."""


@dataclass
class ReplayedCall:
    """One turn of a call. The replay fills in the last two fields, in seconds of the step."""

    tasks: Sequence[float]
    """The seconds of each."""
    traffic: int
    """The bytes that they move, at an even rate."""
    waits_for: int
    """How many calls, from the first, must be complete before it starts."""
    memory: float = field(default=0.0, init=False)
    """Lost because memory could not keep up with its tasks."""
    waiting: float = field(default=0.0, init=False)
    """Lost because threads stood waiting for it."""


def replay(calls: Sequence[ReplayedCall], node: Node) -> float:
    """The seconds that one native call of the team would take.

    While the running tasks together ask for more than the bandwidth, all of them slow down by the same factor. So
    the schedule is first played on a clock that ignores memory, and that clock is then stretched.
    """
    spans, waits = _schedule(calls, node)
    demands = [min(call.traffic / max(sum(call.tasks), 1e-9), node.core_bandwidth) for call in calls]
    changes = [(start, demands[index]) for start, _, index in spans]
    changes += [(stop, -demands[index]) for _, stop, index in spans]
    last = demand = lost = 0.0
    excess = {0.0: 0.0}  # At each time, what has been lost for each byte a second of demand.
    for time, change in sorted(changes):
        stretch = (time - last) * max(0, demand / node.bandwidth - 1)
        excess[time], lost = excess[last] + (stretch and stretch / demand), lost + stretch
        last, demand = time, demand + change
    for start, stop, index in spans:
        calls[index].memory += demands[index] * (excess[stop] - excess[start])
    for start, stop, index in waits:
        calls[index].waiting += (stop - start) / node.threads
    return max([last, *(stop for _, stop, _ in waits)]) + lost


Span = tuple[float, float, int]
"""A start, a stop, and the index of a call."""


def _schedule(calls: Sequence[ReplayedCall], node: Node) -> tuple[list[Span], list[Span]]:
    """When a thread works on each call, and when one waits for each."""
    threads, barrier = node.threads, node.barrier if node.threads > 1 else 0
    shares = [[len(call.tasks) * thread // threads for thread in range(threads + 1)] for call in calls]
    unclaimed = [[iter(range(*pair)) for pair in pairwise(starts)] for starts in shares]
    left, ends = [len(call.tasks) for call in calls], [0.0] * len(calls)
    spans: list[Span] = []
    waits: list[Span] = []

    def work(me: int) -> Iterator[float]:
        """Gives the time at which the thread is next free to claim a task."""
        now, complete = 0.0, 0
        if me:  # It hears of the calls as it would of a call's end.
            waits.append((0.0, now := barrier, 0))
        for index, call in enumerate([*calls, ReplayedCall([], 0, len(calls))]):
            for needed in range(complete, call.waits_for):  # This thread left none of their tasks unclaimed.
                if (ready := ends[needed] + barrier) > now:
                    waits.append((now, ready, needed))
                    now = ready
            complete = max(complete, call.waits_for)
            yield now
            start = now
            for owner in _owners(me, threads) if call.tasks else ():
                if not left[index]:
                    break
                for task in unclaimed[index][owner]:
                    now += call.tasks[task]
                    left[index], ends[index] = left[index] - 1, max(ends[index], now)
                    yield now
            if now > start:
                spans.append((start, now, index))

    queue = [(0.0, me, work(me)) for me in range(threads)]
    while queue:
        _, me, thread = queue[0]
        if (free := next(thread, None)) is None:
            heapq.heappop(queue)
        else:
            heapq.heapreplace(queue, (free, me, thread))
    return spans, waits


def _owners(me: int, threads: int) -> Iterator[int]:
    """The shares that a thread works on, in order."""
    firsts = range(0, threads, GROUP)
    for further in range(len(firsts)):
        group = range(first := firsts[(me // GROUP + further) % len(firsts)], min(first + GROUP, threads))
        yield from (group[(me % GROUP + other) % len(group)] for other in range(len(group)))
