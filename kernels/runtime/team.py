"""The process's persistent team of threads, which runs a list of calls in one native call without the GIL."""

import ctypes
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError
from ..codegen import jit
from ..codegen.access import argument_table
from ..codegen.kernel import Call, Machine
from ..codegen.target import for_host
from ..ir.layout import Array, aligned_zeros, round_up
from . import checked, team_code
from .compiling import compile_calls
from .loop import Loop
from .team_code import APART, Row, Shared

MAX_THREADS = 1024

_chosen: int | None = None
_share: int | None = None
_openmp = ContextVar[object | None]("openmp", default=None)


def set_threads(count: int) -> None:
    """Use `count` threads in nets that run for the first time from now on."""
    global _chosen
    _chosen = _checked(str(count), "the number of threads")


def set_share(count: int) -> None:
    """Default to `count` threads, because other ranks have the rest of the cores."""
    global _share
    _share = count


def thread_count() -> int:
    """What `set_threads` or DEMITASSE_THREADS says, or else the cores that this process may use."""
    asked = os.environ.get("DEMITASSE_THREADS")
    return _chosen or (_checked(asked, "DEMITASSE_THREADS") if asked else _share or available_cores())


@contextmanager
def openmp_threads(parallel: object | None) -> Iterator[None]:
    """Inside, this thread's calls run on the pool of an OpenMP library, if its `GOMP_parallel` is given.

    That pool spins for milliseconds after its own work, on the cores that the team would need.
    """
    token = _openmp.set(parallel)
    try:
        yield
    finally:
        _openmp.reset(token)


def _checked(count: str, what: str) -> int:
    if not count.isdecimal() or not 1 <= int(count) <= MAX_THREADS:
        raise DemitasseError(f"{what} is {count}", expected=f"a whole number from 1 to {MAX_THREADS}")
    return int(count)


def available_cores() -> int:
    """The cores that affinity and the cgroup's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


def cgroups(membership: Path = Path("/proc/self/cgroup")) -> set[Path]:
    """This process's cgroups and their ancestors, as relative paths."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    return groups


def cpu_quotas(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The quotas, in whole cores, of this process's cgroups, in either version of cgroups."""
    quotas = []
    for group in cgroups(membership):
        for folder, names in ((root, ["cpu.max"]), (root / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join((folder / group / name).read_text() for name in names).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


class Segment:
    """Calls and loops of calls, compiled and bound to their tensors' addresses."""

    def __init__(self, ops: Sequence[Call | Loop], machine: Machine) -> None:
        self._loops = [op if isinstance(op, Loop) else Loop(1, [op]) for op in ops]  # They keep their tensors alive.
        calls = [(call, loop) for loop in self._loops for call in loop.calls]
        self.threads, cores = machine.threads, min(machine.threads, available_cores())
        functions = compile_calls([call for call, _ in calls], machine.target, cores)
        self._functions = {call: function for (call, _), function in zip(calls, functions, strict=True)}
        self._scratch = max(function.scratch for function in functions)
        self._arguments = [_arguments(call, loop) for call, loop in calls]
        rows = zip(calls, self._arguments, strict=True)
        self._table = np.array([self._row(call, table, len(loop.calls)) for (call, loop), table in rows], np.int64)
        self._counters = aligned_zeros(len(calls) * (self.threads + 1) * APART, np.int64)
        self._header = [self._table.ctypes.data, len(calls), self._counters.ctypes.data, self.threads]
        self._checked = checked.enabled()

    def __call__(self) -> None:
        if not self._checked:
            return _team().run(self._header, self._scratch)
        for loop in self._loops:
            for turn in range(loop.turns):
                loop.seek(turn)
                for call in loop.calls:
                    self._run_checked(call)
            checked.poison(loop.frees)
        return None

    def _row(self, call: Call, arguments: Array, loop_length: int) -> Row[int]:
        turns, words = arguments.shape
        return Row(self._functions[call].address, arguments.ctypes.data, words, call.kernel.tasks, loop_length, turns)

    def _run_checked(self, call: Call) -> None:
        floats, arguments = self._functions[call].scratch, np.array([argument_table(call.arguments)], np.int64)
        scratch, row = checked.Guarded(self.threads * floats * 4), np.array(self._row(call, arguments, 1), np.int64)
        with checked.isolated(call) as arguments[0, : len(call.arguments)]:
            _team().run([row.ctypes.data, 1, *self._header[2:]], floats, scratch.bytes)
        assert scratch.intact, f"{call.kernel.title} wrote before its scratch memory"


def _arguments(call: Call, loop: Loop) -> Array:
    """The call's argument table for each turn."""
    tensors = call.arguments
    tables = np.array([argument_table(tensors)], np.int64).repeat(loop.turns, axis=0)
    for index, tensor in enumerate(tensors):
        if cursor := loop.cursor(tensor):
            tables[:, index] += loop.shifts(cursor)
    return tables


class _Team:
    def __init__(self) -> None:
        self.lock, self.libc, self.size = threading.Lock(), ctypes.CDLL(None), 1
        self.memory = aligned_zeros(Shared.SIZE, np.int64)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.memory))  # never freed: workers watch it until exit
        self.shared = (ctypes.c_int64 * Shared.SIZE).from_address(self.memory.ctypes.data)
        self.libc.pthread_mutex_init(ctypes.byref(self.shared, Shared.MUTEX * 8), None)
        self.libc.pthread_cond_init(ctypes.byref(self.shared, Shared.CONDITION * 8), None)
        self.scratch, self.scratch_address, self.stride = aligned_zeros(0), 0, 0
        leader = jit.function("leader", team_code.leader, for_host(""))
        self.lead = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(leader.address)

    def run(self, header: list[int], floats: int, scratch: Array | None = None) -> None:
        """`header` is the first words of `Shared`. Each thread gets `floats` of the team's scratch, or of this."""
        with self.lock:
            threads, parallel = max(header[Shared.THREADS], self.size), _openmp.get()
            if threads > self.size and not parallel:
                self._hire(threads)
            if scratch is None:
                floats = max(self.stride, round_up(floats, 1024))
                if self.scratch.size < floats * threads:
                    self.scratch = aligned_zeros(floats * threads)
                    self.scratch_address = self.scratch.ctypes.data
                self.stride = floats
            address = self.scratch_address if scratch is None else scratch.ctypes.data
            self.shared[: Shared.OPEN] = [*header, address, floats]
            if parallel:
                self._lead_openmp(self.shared, parallel)
            else:
                self.lead(self.shared)

    @cached_property
    def _lead_openmp(self) -> Callable[..., None]:
        leader = jit.function("OpenMP leader", team_code.openmp_leader, for_host(""))
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(leader.address)

    def _hire(self, threads: int) -> None:
        serve = ctypes.c_void_p(jit.function("worker", team_code.worker, for_host("")).address)
        while self.size < threads:
            if error := self.libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, serve, self.shared):
                cause = f"cannot start thread {self.size + 1} of {threads}: {os.strerror(error)}"
                raise DemitasseError(cause, fix="ask for fewer with --threads or DEMITASSE_THREADS")
            self.size += 1


_team = cache(_Team)
os.register_at_fork(after_in_child=_team.cache_clear)  # threads do not survive a fork
