"""Making MPI move all the bytes that it can, without waiting for more."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

_MOST_CALLS = 512
"""For 32 MB over TCP. It bounds the loss if idle calls should ever look busy."""
_BUSY = 4
"""A call that takes this many times an idle one's time has moved bytes. Over TCP, the two take 11 us and 0.7 us."""


class ProgressPoller:
    """Calls MPI for as long as that moves bytes. `poll` is any call that advances messages and does nothing else.

    One call moves only one piece of a message: 64 KB, in UCX over TCP. With one call between two kernels, the network
    would carry a few megabytes a second, whatever its speed. MPI does not say whether a call has moved anything, but
    the clock does. It affects only when the bytes travel, and never a result.
    """

    def __init__(self, poll: Callable[[], object]) -> None:
        """Make it while no large message is in flight."""
        self._poll = poll
        self._idle = median(self._timed_poll() for _ in range(100))

    def drain(self, advance: Callable[[], bool]) -> None:
        """Poll until MPI is idle. `advance` takes up what has arrived, may send more, and tells whether all is done."""
        calls, before = 0, -1
        while not advance() and calls > before:
            before = calls
            while calls < _MOST_CALLS and self._timed_poll() > _BUSY * self._idle:
                calls += 1

    def _timed_poll(self) -> float:
        start = perf_counter()
        self._poll()
        return perf_counter() - start
