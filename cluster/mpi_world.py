"""The collective operations of ranks, over MPI."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike

from ..kernels.ir.layout import Array
from ..kernels.runtime.cores import allowed_cores
from .launchers import describe
from .messages import decode, encode
from .placement import place
from .progress import ProgressPoller
from .supervisor import Supervisor
from .watchdog import Watchdog
from .world import SharedError, T, World

_MOST_ELEMENTS = 2**26  # Counts are 32-bit integers before MPI 4.


class MpiWorld(World):
    """The ranks of an MPI job. No call blocks inside MPI: the supervisor awaits each, and notices trouble elsewhere."""

    def __init__(self, watchdog: Watchdog, *, finalize: bool) -> None:
        self.comm = MPI.COMM_WORLD.Dup()  # The program's own messages cannot meet ours.
        self.rank, self.ranks = self.comm.rank, self.comm.size
        host = self.comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
        self.neighbours: list[int] = host.allgather(self.rank)
        cores = host.allgather(allowed_cores())
        host.Free()
        self.supervisor = Supervisor(self.comm.Dup(), watchdog, finalize=finalize)
        self.by_host = sorted(set(self.gather(tuple(self.neighbours))))
        self.hosts = len(self.by_host)
        self.supervisor.host_names = self.gather(MPI.Get_processor_name())
        # A probe that finds a message returns at once, so this one asks where there are none.
        self.poller = ProgressPoller(partial(self.comm.Iprobe, self.rank))
        place(cores, self.neighbours.index(self.rank))

    @property
    def waited(self) -> float:  # type: ignore[override]
        return self.supervisor.waited

    def set_timeout(self, seconds: float) -> None:
        self.supervisor.timeout = seconds

    def gather(self, value: T) -> list[T]:
        own, sizes = encode(value), np.empty(self.ranks, np.int64)
        sizes[self.rank] = len(own)
        self._finish(self.comm.Iallgather(MPI.IN_PLACE, sizes))
        whole = np.empty(sizes.sum(), np.uint8)
        self._finish(self.comm.Iallgatherv(own, (whole, sizes.tolist())))
        return [cast(T, decode(part.tobytes())) for part in np.split(whole, np.cumsum(sizes)[:-1])]

    def broadcast(self, value: T) -> T:
        own = np.frombuffer(bytearray(encode(value)), np.uint8)
        self.overwrite(size := np.array([own.size]))
        self.overwrite(first := np.resize(own, size))
        return cast(T, decode(first.tobytes()))

    def overwrite(self, array: Array) -> None:
        for start in range(0, array.size, _MOST_ELEMENTS):
            self._finish(self.comm.Ibcast(array[start : start + _MOST_ELEMENTS]))

    def sum(self, values: ArrayLike) -> Array:
        # MPI does not promise that an all-reduce rounds alike on every rank.
        own = np.array(values, np.float64, order="C")
        total = np.empty_like(own)
        self._finish(self.comm.Ireduce(own, total))
        self.overwrite(total.reshape(-1))
        return total

    def any(self, flag: bool) -> bool:
        count = np.array([flag], np.int32)
        self._finish(self.comm.Iallreduce(MPI.IN_PLACE, count))
        return bool(count[0])

    @contextmanager
    def together(self) -> Iterator[None]:
        message = None
        try:
            yield
        except SharedError:
            raise
        except Exception as error:
            message = f"{self.supervisor.name}: {describe(error)}"
        if self.any(message is not None):
            raise SharedError(next(filter(None, self.gather(message))))

    def abort(self, message: str, status: int = 1) -> None:
        self.supervisor.abort(message, status)

    def _finish(self, request: MPI.Request) -> None:
        self.supervisor.wait(request.Test)
