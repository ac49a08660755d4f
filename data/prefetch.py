"""Doing work on background threads before it is asked for."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from ..kernels.runtime.team import MAX_THREADS
from .pacing import Pace, Usage, thread_clock

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_unfinished: set[Future[Any]] = set()


class Job(Generic[V]):
    """Work in pieces, which any threads may do at once. `join` makes its result of theirs, when that is asked for."""

    def __init__(self, pieces: Sequence[Callable[[], Any]], join: Callable[[list[Any]], V]) -> None:
        self._pieces, self._join = pieces, join
        self._results: list[Any] = [None] * len(pieces)
        self._errors: dict[int, Exception] = {}
        self._lock, self._left = threading.Lock(), len(pieces)
        self.unclaimed, self.done, self.used = deque(range(len(pieces))), threading.Event(), Usage()

    def run(self, number: int) -> None:
        start = thread_clock.read()
        try:
            self._results[number] = self._pieces[number]()
        except Exception as error:
            self._errors[number] = error
        with self._lock:
            self.used.add(thread_clock.since(start))
            self._left -= 1
            if not self._left:
                self.done.set()

    def result(self) -> V:
        """The result, or the error of the first piece that had one."""
        if self._errors:
            raise self._errors[min(self._errors)]
        return self._join(self._results)


class _Workers:
    """Threads that do the pieces of some jobs in order. Their number may change between any two pieces."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="demitasse-prefetch")
        self._lock, self._jobs = threading.Lock(), deque[Job[Any]]()
        self._allowed = self._running = 0

    def assign(self, jobs: Iterable[Job[Any]], threads: int) -> None:
        """From now on work on these jobs alone, with at most so many threads."""
        with self._lock:
            self._jobs, self._allowed = deque(jobs), threads
            for _ in range(min(threads - self._running, sum(len(job.unclaimed) for job in self._jobs))):
                serving = self.pool.submit(self._serve)
                self._running += 1
                _unfinished.add(serving)
                serving.add_done_callback(_unfinished.discard)

    def _serve(self) -> None:
        while True:
            with self._lock:
                while self._jobs and not self._jobs[0].unclaimed:
                    self._jobs.popleft()
                if not self._jobs or self._running > self._allowed:
                    self._running -= 1
                    return
                job = self._jobs[0]
                number = job.unclaimed.popleft()
            job.run(number)


class Prefetcher(Generic[K, V]):
    """Does the job of each key ahead of its consumer. An error is raised when, and only if, its key is asked for.

    The threads start on first use and end when the prefetcher is closed or dropped, so `plan` must not refer to
    the prefetcher's owner.
    """

    def __init__(self, plan: Callable[[K], Job[V]], pace: Pace) -> None:
        self._plan, self._pace = plan, pace
        self._reset()

    def _reset(self) -> None:
        self._process, self._workers = os.getpid(), _Workers()
        self._pending: dict[K, Job[V]] = {}
        self._returned: float | None = None

    def get(self, key: K, upcoming: Sequence[K]) -> V:
        """Return the result for `key`, go on with the upcoming keys, and give up on any others."""
        if self._process != os.getpid():  # Threads do not survive a fork.
            self._reset()
        asked, earlier = time.perf_counter(), self._pending
        job = earlier.get(key) or self._plan(key)
        self._pending = {k: earlier.get(k) or self._plan(k) for k in upcoming}
        if key not in earlier and len(job.unclaimed) == 1:
            job.run(job.unclaimed.pop())
        elif not job.done.is_set():
            # Between two waits the threads stop, and the last pieces leave most of them idle. So they do several jobs.
            self._finish([job, *self._pending.values()], all_of_them=key in earlier and not self._pace.keeps_up)
        now = time.perf_counter()
        if self._returned:
            self._pace.record(job.used, asked - self._returned, now - asked)
        self._returned = now
        try:
            return job.result()
        finally:
            self._workers.assign(self._pending.values(), self._pace.beside)

    def close(self) -> None:
        """Drop the waiting work, and wait for the threads to end."""
        if self._process == os.getpid():
            self._workers.assign([], 0)
            self._workers.pool.shutdown()

    def _finish(self, jobs: list[Job[V]], *, all_of_them: bool) -> None:
        wanted = jobs if all_of_them else jobs[:1]
        self._workers.assign(jobs if self._pace.beside else wanted, self._pace.awaited)
        for job in reversed(wanted):
            job.done.wait()


def _finish_all() -> None:
    """Wait for all threads before a fork: a lock that one of them held would stay locked in the child for ever."""
    for serving in list(_unfinished):
        with contextlib.suppress(CancelledError):
            serving.exception()


def finish_before_forks() -> None:
    """Finish jobs before a library locks itself for a fork. Call it after that import: the latest hook runs first."""
    os.register_at_fork(before=_finish_all, after_in_child=_unfinished.clear)


finish_before_forks()  # For `logging`.
