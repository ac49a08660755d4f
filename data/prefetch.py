"""Doing work on background threads before it is asked for."""

import contextlib
import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_unfinished: set[Future[Any]] = set()


class Prefetcher(Generic[K, V]):
    """Runs `load` ahead of its consumer. An error is raised when, and only if, its key is asked for.

    The threads start on first use and end when the prefetcher is closed or dropped, so `load` must not refer to
    the prefetcher's owner.
    """

    def __init__(self, load: Callable[[K], V], threads: int) -> None:
        self._load, self._threads = load, threads
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._workers = ThreadPoolExecutor(self._threads, thread_name_prefix="demitasse-prefetch")
        self._pending: dict[K, Future[V]] = {}

    def get(self, key: K, upcoming: Sequence[K]) -> V:
        """Return `load(key)`, start on the upcoming keys, and give up on any others."""
        if self._process != os.getpid():  # Threads do not survive a fork.
            self._reset()
        earlier = self._pending
        wanted = earlier.pop(key, None)
        for unwanted in earlier.keys() - upcoming:
            earlier[unwanted].cancel()
        self._pending = {k: earlier.get(k) or self._start(k) for k in upcoming}
        return wanted.result() if wanted else self._load(key)

    def close(self) -> None:
        """Drop the waiting work, and wait for the threads to end."""
        self._workers.shutdown(cancel_futures=True)

    def _start(self, key: K) -> Future[V]:
        job = self._workers.submit(self._load, key)
        _unfinished.add(job)
        job.add_done_callback(_unfinished.discard)
        return job


def _finish_all() -> None:
    """Wait for all jobs before a fork: a lock that one of them held would stay locked in the child for ever."""
    for job in list(_unfinished):
        with contextlib.suppress(CancelledError):
            job.exception()


def finish_before_forks() -> None:
    """Finish jobs before a library locks itself for a fork. Call it after that import: the latest hook runs first."""
    os.register_at_fork(before=_finish_all, after_in_child=_unfinished.clear)


finish_before_forks()  # For `logging`.
