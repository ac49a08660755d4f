"""The process's persistent team of threads, which runs a list of calls in one native call without the GIL."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import numpy as np

from ...common.errors import DemitasseError
from ..codegen import jit
from ..codegen.access import argument_table
from ..codegen.dsl import known
from ..codegen.kernel import Call, Machine
from ..codegen.target import for_host
from ..ir.layout import Array, aligned_zeros, round_up
from . import checked, team_code
from .compiling import compile_calls
from .cores import Cores, allowed_cores, available_cores, thread_homes
from .dependencies import prerequisites
from .loop import Loop
from .team_code import APART, Row, Shared, counter_lines

MAX_THREADS = 1024


class TimedRun(NamedTuple):
    """One run of a segment, with the nanoseconds of each task of each turn, in the order of the turns."""

    segment: "Segment"
    durations: Array


_chosen: int | None = None
_share: int | None = None
_openmp = ContextVar[object | None]("openmp", default=None)
_timed_runs = ContextVar[list[TimedRun] | None]("timed runs", default=None)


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


def own_cores() -> int:
    """The cores of this process, without those of the host's other ranks."""
    return min(available_cores(), max(_share or MAX_THREADS, thread_count()))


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


@contextmanager
def timing_tasks() -> Iterator[list[TimedRun]]:
    """Inside, this thread runs all tasks by itself, whatever the number of threads, and lists their times."""
    runs: list[TimedRun] = []
    token = _timed_runs.set(runs)
    try:
        yield runs
    finally:
        _timed_runs.reset(token)


def _checked(count: str, what: str) -> int:
    if not count.isdecimal() or not 1 <= int(count) <= MAX_THREADS:
        raise DemitasseError(f"{what} is {count}", expected=f"a whole number from 1 to {MAX_THREADS}")
    return int(count)


class Segment:
    """Calls and loops of calls, compiled and bound to their tensors' addresses."""

    def __init__(self, ops: Sequence[Call | Loop], machine: Machine) -> None:
        self.loops = [op if isinstance(op, Loop) else Loop(1, [op]) for op in ops]  # They keep their tensors alive.
        calls = [(call, loop) for loop in self.loops for call in loop.calls]
        self.threads, cores = machine.threads, min(machine.threads, available_cores())
        functions = compile_calls([call for call, _ in calls], machine.target, cores)
        self._functions = {call: function for (call, _), function in zip(calls, functions, strict=True)}
        self._scratch = max(function.scratch for function in functions)
        self.waits_for = prerequisites(self.loops) if self.threads > 1 else [0] * len(calls)
        self._arguments = [_arguments(call, loop) for call, loop in calls]
        rows = zip(calls, self._arguments, self.waits_for, strict=True)
        self._tasks = sum(call.kernel.tasks * loop.turns for call, loop in calls)
        self._table = _CallTable([self._row(c, each, len(loop.calls), n) for (c, loop), each, n in rows], self.threads)
        self._checked = checked.enabled()

    def __call__(self) -> None:
        if (runs := _timed_runs.get()) is not None:
            runs.append(TimedRun(self, np.empty(self._tasks, np.int64)))
            return _team().run(self._table, self._scratch, durations=runs[-1].durations)
        if not self._checked:
            return _team().run(self._table, self._scratch)
        for loop in self.loops:
            for turn in range(loop.turns):
                loop.seek(turn)
                for call in loop.calls:
                    self._run_checked(call)
            checked.poison(loop.frees)
        return None

    def _row(self, call: Call, arguments: Array, loop_length: int, waits_for: int) -> Row[int]:
        (turns, words), address = arguments.shape, self._functions[call].address
        return Row(address, arguments.ctypes.data, words, call.kernel.tasks, loop_length, turns, waits_for)

    def _run_checked(self, call: Call) -> None:
        floats, arguments = self._functions[call].scratch, np.array([argument_table(call.arguments)], np.int64)
        scratch, row = checked.Guarded(self.threads * floats * 4), self._row(call, arguments, 1, 0)
        with checked.isolated(call) as arguments[0, : len(call.arguments)]:
            _team().run(_CallTable([row], self.threads), floats, scratch.bytes)
        assert scratch.intact, f"{call.kernel.title} wrote before its scratch memory"


class _CallTable:
    """A row for each call, with the counters that the team keeps for them."""

    def __init__(self, rows: Sequence[Row[int]], threads: int) -> None:
        self.rows, self.threads = np.array(rows, np.int64), threads
        self.counters = aligned_zeros(len(rows) * known(counter_lines(threads)) * APART, np.int64)
        self.header = [self.rows.ctypes.data, len(rows), self.counters.ctypes.data, threads]
        """The first words of `Shared`."""
        self.runs: int | None = 0
        """How often the counters have served. It is None during a run, and stays so if a signal or a fork cuts in."""


def _arguments(call: Call, loop: Loop) -> Array:
    """The call's argument table for each turn."""
    tensors = call.arguments
    tables = np.array([argument_table(tensors)], np.int64).repeat(loop.turns, axis=0)
    for index, tensor in enumerate(tensors):
        if cursor := loop.cursor(tensor):
            tables[:, index] += loop.shifts(cursor)
    return tables


@cache
def _compiled(generate: jit.Generator, pointers: int) -> Callable[..., None]:
    address = jit.function(generate.__name__, generate, for_host("")).address
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * pointers)(address)


class _Team:
    def __init__(self) -> None:
        self.lock, self.libc, self.size = threading.Lock(), ctypes.CDLL(None), 1
        self.memory = aligned_zeros(Shared.SIZE, np.int64)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.memory))  # never freed: workers watch it until exit
        self.shared = (ctypes.c_int64 * Shared.SIZE).from_address(self.memory.ctypes.data)
        self.libc.pthread_mutex_init(ctypes.byref(self.shared, Shared.MUTEX * 8), None)
        self.libc.pthread_cond_init(ctypes.byref(self.shared, Shared.CONDITION * 8), None)
        self.scratch, self.scratch_address, self.stride = aligned_zeros(0), 0, 0
        self.lead = _compiled(team_code.leader, 1)

    def run(self, table: _CallTable, floats: int, scratch: Array | None = None, durations: Array | None = None) -> None:
        """Each thread gets `floats` of the team's scratch, or of this. With `durations`, one thread times the tasks."""
        with self.lock:
            threads, parallel = max(table.threads if durations is None else 1, self.size), _openmp.get()
            if threads > self.size and not parallel:
                self._hire(threads)
            if scratch is None:
                floats = max(self.stride, round_up(floats, 1024))
                if self.scratch.size < floats * threads:
                    self.scratch = aligned_zeros(floats * threads)
                    self.scratch_address = self.scratch.ctypes.data
                self.stride = floats
            address = self.scratch_address if scratch is None else scratch.ctypes.data
            if table.runs is None:
                table.counters.fill(0)
            runs, table.runs = table.runs or 0, None
            self.shared[: Shared.OPEN] = [*table.header, runs, address, floats]
            if durations is not None:
                _compiled(team_code.stopwatch, 2)(self.shared, durations.ctypes.data)
            elif parallel:
                _compiled(team_code.openmp_leader, 2)(self.shared, parallel)
            else:
                self.lead(self.shared)
            table.runs = runs + (durations is None)

    def _hire(self, threads: int) -> None:
        serve = ctypes.c_void_p(jit.function("worker", team_code.worker, for_host("")).address)
        homes, thread = thread_homes(threads, allowed_cores()), ctypes.c_void_p()
        while self.size < threads:
            if error := self.libc.pthread_create(ctypes.byref(thread), None, serve, self.shared):
                cause = f"cannot start thread {self.size + 1} of {threads}: {os.strerror(error)}"
                raise DemitasseError(cause, fix="ask for fewer with --threads or DEMITASSE_THREADS")
            self.size += 1
            if homes:  # The leader stays free, since the threads and processes that it starts would inherit its core.
                self._bind(thread, homes[self.size - 1])

    def _bind(self, newest: ctypes.c_void_p, cores: Cores) -> None:
        while self.shared[Shared.HIRED] < self.size - 1:  # It must take its number before the next one can.
            os.sched_yield()
        mask = sum(1 << core for core in cores).to_bytes(round_up(max(cores) + 1, 64) // 8, "little")
        self.libc.pthread_setaffinity_np(newest, ctypes.c_size_t(len(mask)), mask)


_team = cache(_Team)
os.register_at_fork(after_in_child=_team.cache_clear)  # threads do not survive a fork
