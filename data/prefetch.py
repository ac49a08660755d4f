"""Doing work on a background thread before it is asked for."""

import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Prefetcher(Generic[K, V]):
    """Runs `load` ahead of its consumer. An error is raised when, and only if, its key is asked for.

    The thread starts on first use and ends when the prefetcher is closed or dropped, so `load` must not refer to
    the prefetcher's owner.
    """

    def __init__(self, load: Callable[[K], V]) -> None:
        self._load = load
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="demitasse-prefetch")
        self._pending: dict[K, Future[V]] = {}

    def get(self, key: K, upcoming: Sequence[K]) -> V:
        """Return `load(key)`, start on the upcoming keys, and give up on any others."""
        if not upcoming:
            return self._load(key)
        if self._process != os.getpid():  # Threads do not survive a fork.
            self._reset()
        earlier = self._pending
        self._pending = {
            k: earlier.pop(k) if k in earlier else self._worker.submit(self._load, k) for k in (key, *upcoming)
        }
        for unwanted in earlier.values():
            unwanted.cancel()
        return self._pending.pop(key).result()

    def close(self) -> None:
        """Drop the waiting work, and wait for the thread to end."""
        self._worker.shutdown(cancel_futures=True)
