"""The team's native code: claiming tasks, waiting, and the workers' loop.

All threads go through the calls in order. Before a call, a thread waits for the tasks of the calls that it depends on,
never for other threads, so one that the system has set aside holds nobody up unless it is in the middle of a task.
Each thread starts on its own share of the tasks, which keeps an image on one core from layer to layer, and then helps
with the others' shares, those of its own group first.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from llvmlite import ir

from ..codegen.dsl import I32, I64, POINTER, VOID, Code, Index, Int, Pointer, Variable, least
from ..codegen.target import ARM, HOST, X86, Target

T = TypeVar("T")

APART = 16
"""Words between counters that different threads write: two cache lines, since they are fetched in pairs."""

GROUP = 8
"""Threads that count their finished tasks together. Only a group that is complete writes to the line that all watch."""

SPINS = 64
"""Pauses before a waiting thread starts to offer its core to others."""
YIELDS = 1500
"""Offers before it sleeps: about half a millisecond, which bridges the Python between two passes."""


class Shared(IntEnum):
    """The words of the block that a team shares."""

    CALLS = 0  # address of a `Row` for each
    CALL_COUNT = 1
    COUNTERS = 2  # address of `counter_lines` for each call
    THREADS = 3
    RUN = 4  # how often the counters have served before
    SCRATCH = 5
    SCRATCH_STRIDE = 6
    OPEN = 7
    ARRIVED = 8  # threads of another pool
    GENERATION = APART
    INSIDE = 2 * APART
    HIRED = 3 * APART
    MUTEX = 4 * APART
    CONDITION = 5 * APART
    SIZE = 6 * APART


class Row(NamedTuple, Generic[T]):
    """The words that describe a call. One outside any loop is a loop of one call and one turn."""

    function: T
    arguments: T
    """The address of an argument table for each turn."""
    argument_words: T
    tasks: T
    loop_length: T
    turns: T
    waits_for: T
    """How many calls, from the first, must be complete before it starts."""


def counter_lines(threads: Index) -> Index:
    """A call's counters: tasks done; tasks done in each group's shares; and tasks claimed of each thread's share."""
    return 1 + _groups(threads) + threads


def _groups(threads: Index) -> Index:
    return (threads + (GROUP - 1)) // GROUP


def _read(word: Pointer) -> Int:
    return Int(word.k, word.k.builder.load_atomic(word.ir, "seq_cst", 8, typ=I64))


def _change(word: Pointer, operation: str, value: Index) -> Int:
    """Atomically; gives the value before."""
    return Int(word.k, word.k.builder.atomic_rmw(operation, word.ir, word.k.integer(value).ir, "seq_cst"))


def _claim(word: Pointer, seen: Int) -> Int:
    """Atomically add 1 if the word is still `seen`; gives whether it was."""
    builder = word.k.builder
    return Int(word.k, builder.extract_value(builder.cmpxchg(word.ir, seen.ir, (seen + 1).ir, "seq_cst"), 1))


def _wait(k: Code, waiting: Callable[[], Int], sleep: Callable[[], object]) -> None:
    tries = Variable(k.integer(0))
    with k.repeat_while(waiting):
        tries.value += 1
        if HOST == X86:
            k.call("llvm.x86.sse2.pause", VOID)
        with k.when((tries.value > SPINS) & (tries.value <= SPINS + YIELDS)):
            k.call("sched_yield", I32)
        with k.when(tries.value > SPINS + YIELDS):
            sleep()


def _on_stack(k: Code, element: ir.Type, count: int) -> Pointer:
    with k.builder.goto_entry_block():
        slot = k.builder.alloca(element, count)
    slot.type = POINTER
    return Pointer(k, slot, element)


def _nap(k: Code) -> None:
    k.call("usleep", I32, Int(k, I32(30)))


@contextmanager
def _locked(k: Code, shared: Pointer) -> Iterator[None]:
    k.call("pthread_mutex_lock", I32, shared + Shared.MUTEX)
    yield
    k.call("pthread_mutex_unlock", I32, shared + Shared.MUTEX)


@contextmanager
def _denormals_flushed(k: Code) -> Iterator[None]:
    """x86 takes a hundred times as long over a denormal number. Arm flushes them too, so that the two agree."""
    if HOST == ARM:
        before = Int(k, k.call("llvm.aarch64.get.fpcr", I64))
        k.call("llvm.aarch64.set.fpcr", VOID, before | 1 << 24)
        yield
        k.call("llvm.aarch64.set.fpcr", VOID, before)
        return
    if HOST != X86:
        yield
        return
    mode = _on_stack(k, I32, 1)
    k.call("llvm.x86.sse.stmxcsr", VOID, mode)
    before = mode.integer()
    mode.store(before | 0x8040)
    k.call("llvm.x86.sse.ldmxcsr", VOID, mode)
    yield
    mode.store(before)
    k.call("llvm.x86.sse.ldmxcsr", VOID, mode)


class _Job:
    """The open list of calls, as one thread sees it.

    The counters run on through the turns and the runs, so a thread that has fallen behind finds nothing left of its
    turn.
    """

    def __init__(self, k: Code, shared: Pointer, me: Index) -> None:
        self.k, self.me = k, k.integer(me)
        self.count, self.threads, self.run = (
            (shared + word).integer() for word in (Shared.CALL_COUNT, Shared.THREADS, Shared.RUN)
        )
        self.rows, self.counters = (shared + Shared.CALLS).pointer(I64), (shared + Shared.COUNTERS).pointer(I64)
        self.scratch = (shared + Shared.SCRATCH).pointer() + (shared + Shared.SCRATCH_STRIDE).integer() * me
        self.complete = Variable(k.integer(0))
        """How many calls the thread knows to be."""

    def row(self, call: Int) -> Row[Int]:
        return Row(*((self.rows + (call * len(Row._fields) + word)).integer() for word in range(len(Row._fields))))

    def each_turn(self) -> Iterator[tuple[Int, Int]]:
        """Loop over the calls in the order in which they run, giving the call and the turn."""
        k, first = self.k, Variable(self.k.integer(0))
        with k.repeat_while(lambda: first.value < self.count):
            loop = self.row(first.value)
            for turn in k.range(loop.turns):
                for index in k.range(loop.loop_length):
                    yield first.value + index, k.integer(turn)
            first.value += loop.loop_length

    def share(self, row: Row[Int], thread: Index) -> Int:
        """The first task of a thread's share."""
        return row.tasks * thread // self.threads

    def forget_staging(self) -> None:
        replace(self.scratch, element=I64).store(self.k.integer(-1))

    def run_task(self, row: Row[Int], turn: Int, task: Index) -> None:
        builder = self.k.builder
        function = builder.inttoptr(row.function.ir, ir.FunctionType(VOID, [POINTER, I64, POINTER]).as_pointer())
        arguments = builder.inttoptr((row.arguments + row.argument_words * turn * 8).ir, POINTER)
        builder.call(function, [arguments, self.k.integer(task).ir, self.scratch.ir])

    def work(self) -> None:
        """Take part in every call, and return when all are complete."""
        for call, turn in self.each_turn():
            row = self.row(call)
            self._await_calls(row.waits_for)
            self._work_on(call, row, turn)
            with self.k.when(row.turns * row.loop_length > 1):
                self._await_turns(call, turn + 1)
        self._await_calls(self.count)

    def _counter(self, call: Int, line: Index) -> Pointer:
        return self.counters + (call * counter_lines(self.threads) + line) * APART

    def _await_calls(self, count: Int) -> None:
        with self.k.repeat_while(lambda: self.complete.value < count):
            self._await_turns(self.complete.value, self.row(self.complete.value).turns)
            self.complete.value += 1

    def _await_turns(self, call: Int, turns: Int) -> None:
        row, done = self.row(call), self._counter(call, 0)
        wanted = row.tasks * (row.turns * self.run + turns)
        _wait(self.k, lambda: _read(done) < wanted, lambda: _nap(self.k))

    def _work_on(self, call: Int, row: Row[Int], turn: Int) -> None:
        k, groups, earlier = self.k, _groups(self.threads), row.turns * self.run + turn
        self.forget_staging()
        for further in k.range(groups):
            group = (self.me // GROUP + further) % groups
            first, stop = group * GROUP, least((group + 1) * GROUP, self.threads)
            tasks, done = self.share(row, stop) - self.share(row, first), self._counter(call, group + 1)
            finished, wanted = Variable(k.integer(0)), tasks * (earlier + 1)
            with k.when(_read(done) < wanted):
                for other in k.range(stop - first):
                    owner = first + (self.me % GROUP + other) % (stop - first)
                    claimed = self._counter(call, owner + groups + 1)
                    finished.value += self._take_from(row, turn, owner, claimed)
            with (
                k.when(finished.value > 0),
                k.when(_change(done, "add", finished.value).equals(wanted - finished.value)),
            ):
                _change(self._counter(call, 0), "add", tasks)

    def _take_from(self, row: Row[Int], turn: Int, owner: Int, claimed: Pointer) -> Int:
        """Run what nobody has claimed of a thread's share, and give the number of those tasks."""
        k, first, taken = self.k, self.share(row, owner), Variable(self.k.integer(0))
        size = self.share(row, owner + 1) - first
        with k.when(size > 0):
            earlier, seen = size * (row.turns * self.run + turn), Variable(_read(claimed))
            with k.repeat_while(lambda: seen.value < earlier + size):
                with k.when(_claim(claimed, seen.value)):
                    self.run_task(row, turn, first + seen.value - earlier)
                    taken.value += 1
                seen.value = _read(claimed)
        return taken.value


def stopwatch(name: str, target: Target) -> tuple[ir.Module, int]:
    """`time(shared, durations)`: run all tasks on this thread, and note the nanoseconds of each, turn by turn.

    It takes the shares from the last to the first, so that none profits from what the one before staged or prefetched.
    """
    k = Code(ir.Module(), name, [POINTER, POINTER], target)
    shared, durations = (Pointer(k, argument, I64) for argument in k.function.args)
    job, noted, clock = _Job(k, shared, 0), Variable(k.integer(0)), _on_stack(k, I64, 2)

    def now() -> Int:
        k.call("clock_gettime", I32, Int(k, I32(time.CLOCK_MONOTONIC)), clock)
        return clock.integer() * 10**9 + (clock + 1).integer()

    with _denormals_flushed(k):
        before = Variable(now())
        for call, turn in job.each_turn():
            row = job.row(call)
            for later in k.range(job.threads):
                job.forget_staging()
                for task in k.range(job.share(row, job.threads - later - 1), job.share(row, job.threads - later)):
                    job.run_task(row, turn, task)
                    (durations + (noted.value + task)).store((after := now()) - before.value)
                    before.value = after
            noted.value += row.tasks
    k.builder.ret_void()
    return k.module, 0


def openmp_leader(name: str, target: Target) -> tuple[ir.Module, int]:
    """`lead(shared, GOMP_parallel)`: run the program on OpenMP's threads, in place of the team's."""
    module = ir.Module()
    k = Code(module, f"{name}_member", [POINTER], target)
    member, shared = k.function, Pointer(k, k.function.args[0], I64)
    with _denormals_flushed(k):
        _Job(k, shared, _change(shared + Shared.ARRIVED, "add", 1)).work()
    k.builder.ret_void()

    parallel = ir.FunctionType(VOID, [member.type, POINTER, I32, I32])
    k = Code(module, name, [POINTER, parallel.as_pointer()], target)
    shared = Pointer(k, k.function.args[0], I64)
    (shared + Shared.ARRIVED).store(k.integer(0))
    threads = (shared + Shared.THREADS).integer().resized(I32)
    k.builder.call(k.function.args[1], [member, shared.ir, threads.ir, I32(0)])
    k.builder.ret_void()
    return module, 0


def leader(name: str, target: Target) -> tuple[ir.Module, int]:
    """`lead(shared)`: open the program, work on it, and return once no worker is left inside."""
    k = Code(ir.Module(), name, [POINTER], target)
    shared = Pointer(k, k.function.args[0], I64)
    _change(shared + Shared.OPEN, "xchg", 1)
    with k.when((shared + Shared.THREADS).integer() > 1), _locked(k, shared):
        _change(shared + Shared.GENERATION, "add", 1)
        k.call("pthread_cond_broadcast", I32, shared + Shared.CONDITION)
    with _denormals_flushed(k):
        _Job(k, shared, 0).work()
    _change(shared + Shared.OPEN, "xchg", 0)
    _wait(k, lambda: _read(shared + Shared.INSIDE) > 0, lambda: _nap(k))
    k.builder.ret_void()
    return k.module, 0


def worker(name: str, target: Target) -> tuple[ir.Module, int]:
    """`serve(shared)`: a thread's whole life."""
    k = Code(ir.Module(), name, [POINTER], target)
    shared = Pointer(k, k.function.args[0], I64)
    me, seen = _change(shared + Shared.HIRED, "add", 1) + 1, Variable(k.integer(0))

    def idle() -> Int:
        return _read(shared + Shared.GENERATION).equals(seen.value)

    def sleep() -> None:
        with _locked(k, shared), k.repeat_while(idle):
            k.call("pthread_cond_wait", I32, shared + Shared.CONDITION, shared + Shared.MUTEX)

    with _denormals_flushed(k), k.repeat_while(lambda: me > 0):
        _wait(k, idle, sleep)
        seen.value = _read(shared + Shared.GENERATION)
        _change(shared + Shared.INSIDE, "add", 1)
        with k.when(_read(shared + Shared.OPEN) > 0), k.when(me < (shared + Shared.THREADS).integer()):
            _Job(k, shared, me).work()
        _change(shared + Shared.INSIDE, "sub", 1)
    k.builder.ret_void()
    return k.module, 0
