"""Waiting for other ranks, and ending the job with one message when any of them fails, stalls or leaves."""

import atexit
import logging
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from types import TracebackType
from typing import Any, NoReturn

from mpi4py import MPI

from ..common.errors import DemitasseError, notice
from ..proto import caffe_pb2 as pb
from .launchers import describe, print_fatal
from .watchdog import Watchdog
from .world import SharedError

_LISTEN_SECONDS = 0.02
_BUSY_SECONDS = 1.0  # A wait offers its core to others, and after this long it also sleeps.
_POLLS_BETWEEN_NAPS = 50  # A transfer advances only so far in each.
_ROLL_CALL_SECONDS = 1.0
_SILENCE_SECONDS = 4.0  # How long a rank relies on another to end the job.
_ABORT_SECONDS = 5.0  # How long it relies on the launcher to end it.


class Supervisor:
    """Waits for other ranks, and ends the job with one message if any of them fails, stalls or leaves.

    Ranks that are waiting hear each other on `comm`. Before it ends the job, a rank calls the roll. That tells the
    others to keep quiet (of several callers, the lowest speaks), and those that do not answer are not waiting.
    """

    def __init__(self, comm: MPI.Intracomm, watchdog: Watchdog, *, finalize: bool) -> None:
        self.name = f"rank {comm.rank}"
        self.timeout: float = pb.SolverParameter().stall_timeout
        self.waited = 0.0
        self.host_names: Sequence[str] = ()
        """The host of each rank, once that is known."""
        self._comm, self._finalize = comm, finalize
        self._waits, self._listened = 0, 0.0
        self._sending: list[MPI.Request] = []
        self._heard: dict[str, dict[int, Any]] = {"call": {}, "here": {}, "left": {}}
        self._notices: deque[str] = deque()
        self._watchdog = watchdog
        if comm.rank:
            logging.getLogger("demitasse").addFilter(self._hold_notice)
        sys.excepthook = self._on_exception
        atexit.register(self._leave)

    def wait(self, done: Callable[[], bool]) -> None:
        """Poll until `done`. Every rank waits equally often, so the count tells whether one has left too soon."""
        self._waits += 1
        start = time.perf_counter()
        self._poll(done, self._check)
        self.waited += time.perf_counter() - start

    def abort(self, message: str, status: int = 1) -> NoReturn:
        self._roll_call()
        self._end(message, status)

    def _check(self, seconds: float) -> None:
        for rank, waits in self._heard["left"].items():
            if waits < self._waits:
                fix = "every rank must make the same calls to the solver"
                self.abort(str(DemitasseError(f"rank {rank} exited while the others were still at work", fix=fix)))
        if 0 < self.timeout < seconds:
            self._end(str(_stalled(self._roll_call(), self.host_names, self.timeout)), 1)

    def _poll(self, done: Callable[[], bool], check: Callable[[float], None] = lambda _: None) -> None:
        start = time.perf_counter()
        for polls in count():
            now = time.perf_counter()
            if now - self._listened > _LISTEN_SECONDS:
                self._listen()
                self._listened = now
            if done():
                return
            check(now - start)
            if now - start > _BUSY_SECONDS and polls % _POLLS_BETWEEN_NAPS == 0:
                time.sleep(0.001)
            os.sched_yield()

    def _pause(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self._poll(lambda: time.perf_counter() > end)

    def _listen(self) -> None:
        while self._notices:
            self._send(0, "notice", self._notices.popleft())
        while message := self._comm.improbe():
            rank, kind, content = message.recv()
            if kind == "notice":
                notice(content)
                continue
            self._heard[kind][rank] = content
            if kind == "call":
                self._send(rank, "here")
        if MPI.Request.Testall(self._sending):
            self._sending.clear()

    def _send(self, rank: int, kind: str, content: object = None) -> None:
        self._sending.append(self._comm.issend((self._comm.rank, kind, content), rank))

    def _hold_notice(self, record: logging.LogRecord) -> bool:
        """Queue a notice for rank 0, which gives each only once. This may run on a thread that prefetches."""
        self._notices.append(record.getMessage())
        return False

    def _roll_call(self) -> list[int]:
        """The ranks that do not answer. If another rank is to speak, the job ends before this returns."""
        others = [rank for rank in range(self._comm.size) if rank != self._comm.rank]
        with suppress(MPI.Exception):  # The link itself may be what failed.
            self._listen()
            if first := not self._heard["call"]:
                for rank in others:
                    self._send(rank, "call")
                self._pause(_ROLL_CALL_SECONDS)
            if not first or any(rank < self._comm.rank for rank in self._heard["call"]):
                self._pause(_SILENCE_SECONDS)
        return [rank for rank in others if rank not in self._heard["here"]]

    def _end(self, message: str, status: int) -> NoReturn:
        print_fatal(message)
        self._watchdog.cancel()
        time.sleep(0.2)  # A launcher drops the output that it has not yet passed on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPICH would add a message of its own.
        MPI.COMM_WORLD.Abort(status)
        time.sleep(_ABORT_SECONDS)  # MPICH only asks the launcher, which may be out of reach, and returns.
        os._exit(status)

    def _on_exception(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self.abort(str(error) if isinstance(error, SharedError) else f"{self.name}: {describe(error)}")

    def _leave(self) -> None:
        """Tell the next rank that this one is exiting. If only some exit, one of them is followed by one that stays."""
        if not MPI.Is_finalized():
            self._send((self._comm.rank + 1) % self._comm.size, "left", self._waits)
            self._listen()
            self._poll(lambda: not self._sending)
            self._poll(self._comm.Ibarrier().Test)
            if self._finalize:
                MPI.Finalize()
        self._watchdog.cancel()


def _stalled(absent: list[int], host_names: Sequence[str], seconds: float) -> DemitasseError:
    fix = "if this is to be expected, raise --stall-timeout (stall_timeout in a solver)"
    if not absent:
        found = "every rank answers, so the network is slow or they made different calls to the solver"
        return DemitasseError(f"the ranks have waited {seconds:g} s for one another", found=found, fix=fix)
    who = f"ranks {_listed(absent)} have" if absent[1:] else f"rank {absent[0]} has"
    message = f"{who} stalled: the others have waited {seconds:g} s"
    if len(set(host_names)) < 2:
        return DemitasseError(message, fix=fix)
    hosts = list(dict.fromkeys(host_names[rank] for rank in absent))
    found = f"no answer from {'hosts' if hosts[1:] else 'host'} {_listed(hosts)}"
    return DemitasseError(message, found=found, fix=f"check the machine and its network link; {fix}")


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:20])) + (f" and {len(items) - 20} more" if items[20:] else "")
