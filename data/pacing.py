"""Deciding how many threads prepare batches, and telling the user when a run waits for them.

A thread that takes a core from a member of the kernels' team stalls the whole team, which waits for that member's task.
So while the net computes, batches are prepared only on cores that the team leaves free. When the net needs a batch that
is not ready, the team is idle, and all cores prepare several. A low priority would not do: such a thread still gets
whole time slices, and may lose its core while it holds Python's lock.
"""

import math
import resource
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from ..common.errors import locate, notice
from ..kernels.runtime import team
from ..proto import caffe_pb2 as pb

_MARGIN = 1.25
"""Threads at work for each one that would just keep up."""
_MOST_READERS = 64
"""Threads that wait for storage, however few the cores."""
_WATCHED_SECONDS = 20
_LONG_WAIT, _LONG_IDLE = 0.25, 0.1
"""The shares of a run that deserve a notice: in waiting for data, and of the cores' time that is idle meanwhile."""


@dataclass
class Usage:
    """The seconds that threads spent on some work: in all, on a core, and blocked by storage."""

    wall: float = 0.0
    cpu: float = 0.0
    storage: float = 0.0

    def add(self, other: "Usage") -> None:
        self.wall, self.cpu, self.storage = self.wall + other.wall, self.cpu + other.cpu, self.storage + other.storage

    @property
    def is_bound_by_storage(self) -> bool:
        return self.storage > self.wall / 2


class _ThreadClock(threading.local):
    storage = 0.0

    def read(self) -> Usage:
        return Usage(time.perf_counter(), time.thread_time(), self.storage)

    def since(self, start: Usage) -> Usage:
        return Usage(time.perf_counter() - start.wall, time.thread_time() - start.cpu, self.storage - start.storage)


thread_clock = _ThreadClock()


@contextmanager
def storage_timer(*, mapped: bool = False) -> Iterator[None]:
    """Count the time that this thread is blocked inside as that of storage.

    Reading `mapped` memory counts only if a page had to be fetched. Otherwise the thread waited for Python's lock.
    """
    start, faults = thread_clock.read(), mapped and _page_fetches()
    yield
    if not mapped or _page_fetches() > faults:
        used = thread_clock.since(start)
        thread_clock.storage += used.wall - used.cpu


def _page_fetches() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


class Pace:
    """The threads for one stream of jobs, by what the last job cost and how soon the next was asked for.

    `threads` fixes their number, and `most` limits it otherwise. With a `node`, long waits get a notice.
    """

    def __init__(self, threads: int = 0, *, most: int = team.MAX_THREADS, node: pb.NodeParameter | None = None) -> None:
        self._threads, self._most, self._node = threads, most, node
        self._need, self._reads_slowly = 1, False
        self._used, self._computed, self._waited = Usage(), 0.0, 0.0

    @property
    def beside(self) -> int:
        """The threads that work while the net computes. Those that mostly wait for storage need no free cores."""
        room = _MOST_READERS if self._reads_slowly else self._spare_cores
        return self._threads or min(self._need, room, self._most)

    @property
    def awaited(self) -> int:
        """The threads that work while the net waits."""
        return self._threads or min(max(self.beside, self._cores), self._most)

    @property
    def keeps_up(self) -> bool:
        """Whether `beside` is enough, or else as many as there will ever be."""
        return self.beside >= min(self._need, self.awaited)

    def record(self, used: Usage, computed: float, waited: float) -> None:
        """Note what a job used, how long its consumer computed before it asked, and how long it then waited."""
        self._need, self._reads_slowly = _threads_needed(used, computed), used.is_bound_by_storage
        self._used.add(used)
        self._computed, self._waited = self._computed + computed, self._waited + waited
        if self._computed + self._waited >= _WATCHED_SECONDS:
            if self._node and (cause := self._cause(self._node)):
                notice(locate(f"the run waits for data: {cause}", at=self._node))
                self._node = None
            self._used, self._computed, self._waited = Usage(), 0.0, 0.0

    @cached_property
    def _cores(self) -> int:
        return team.own_cores()

    @cached_property
    def _spare_cores(self) -> int:
        """Not counted before the first job: a script may set the threads after it has made its net."""
        return max(self._cores - team.thread_count(), 0)

    def _cause(self, node: pb.NodeParameter) -> str | None:
        """Why the run has waited for long, if it has, and the remedy. It has no figure that differs between ranks."""
        used, spare, share = self._used, self._spare_cores, self._waited / (self._computed + self._waited)
        idle = 1 - used.cpu / (self._cores * self._waited + spare * self._computed or 1)
        if share < _LONG_WAIT and share * idle < _LONG_IDLE:
            return None
        smaller = "store the samples at about the size that the net takes, as `convert images --shorter-side` does"
        if not node.data_param.prefetch:
            return "prefetch: 0 allows no thread to prepare it; remove that setting"
        if self._threads and self._threads < (_MOST_READERS if used.is_bound_by_storage else self._cores):
            return f"feed_param {{ threads: {self._threads} }} is too few; remove that setting"
        if used.is_bound_by_storage:
            return f"its storage is slow; copy the data to a local disk, or {smaller}"
        if idle < 0.5:
            return f"preparing it keeps the cores busy; {smaller}, augment less, or use more cores"
        if spare < (need := _threads_needed(used, self._computed)) < share * self._cores:
            return f"the kernels leave it too few cores; leave it {need}, with --threads {self._cores - need}"
        if node.data_param.HasField("prefetch") and self._most > 1 and used.cpu > used.wall / 2:
            return f"prefetch: {node.data_param.prefetch} leaves most threads without work; remove that setting"
        return "its threads wait for Python's lock, or for cores that other programs use; run more ranks on each host"


def _threads_needed(used: Usage, seconds: float) -> int:
    """The threads that do this work in so many seconds. Waits for a lock or a core would only grow with more."""
    return max(math.ceil(_MARGIN * (used.cpu + used.storage * used.is_bound_by_storage) / max(seconds, 1e-6)), 1)
