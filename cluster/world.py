"""The collective operations of ranks, in the trivial form that a single process needs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError
from ..kernels.ir.layout import Array

T = TypeVar("T")


class SharedError(DemitasseError):
    """One rank's error, raised on every rank at the same point, so that they can still act together."""


class World:
    """The collective operations, for a single process. Under MPI, all ranks must call them in the same order."""

    rank, ranks, hosts = 0, 1, 1
    neighbours: Sequence[int] = (0,)
    """The ranks on this host, with this one."""
    waited = 0.0
    """Seconds spent so far in waiting for other ranks."""

    def set_timeout(self, seconds: float) -> None:
        """End the job when a wait lasts this long; with 0, never."""

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in order. Values are plain data: see `messages`."""
        return [value]

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return value

    def overwrite(self, array: Array) -> None:
        """Replace the contents of a flat array by rank 0's."""

    def sum(self, values: ArrayLike) -> Array:
        """The sum over ranks in float64, with the same bits on each."""
        return np.array(values, np.float64)

    def mean(self, values: ArrayLike) -> Array:
        return self.sum(values) / self.ranks

    def any(self, flag: bool) -> bool:
        return flag

    @contextmanager
    def together(self) -> Iterator[None]:
        """Share failures: if any rank raises an exception in the block, all raise a SharedError.

        Within the block, any other work with the ranks must directly follow an empty `together`. That is where a rank
        meets one that has failed, and has skipped the rest.
        """
        yield

    def first(self, action: Callable[[], T]) -> T:
        """Let rank 0 alone act, as on files. All ranks get its result, or its error."""
        with self.together():
            results = [] if self.rank else [action()]
        return self.broadcast(results)[0]

    def abort(self, message: str, status: int = 1) -> None:
        """End every rank with one message. A lone process goes on, to report the failure in its own way."""
