"""The team's native code: claiming tasks, waiting, and the workers' loop.

Threads wait for a call's tasks to be done, never for each other, so one that the system has set aside holds nobody up
unless it is in the middle of a task. Each thread starts on its own share of the tasks, which keeps an image on one
core from layer to layer, and then helps with the others' shares.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from llvmlite import ir

from ..codegen.dsl import I32, I64, POINTER, VOID, Code, Index, Int, Pointer, Variable
from ..codegen.target import ARM, HOST, X86, Target

T = TypeVar("T")

APART = 16
"""Words between counters that different threads write: two cache lines, since they are fetched in pairs."""

SPINS = 64
"""Pauses before a waiting thread starts to offer its core to others."""
YIELDS = 1500
"""Offers before it sleeps: about half a millisecond, which bridges the Python between two passes."""


class Shared(IntEnum):
    """The words of the block that a team shares."""

    CALLS = 0  # address of a `Row` for each
    CALL_COUNT = 1
    COUNTERS = 2  # address of zeroed lines: for each call, tasks done, then tasks claimed of each thread's share
    THREADS = 3
    SCRATCH = 4
    SCRATCH_STRIDE = 5
    OPEN = 6
    ARRIVED = 7  # threads of another pool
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
    with k.builder.goto_entry_block():
        slot = k.builder.alloca(I32)
    slot.type = POINTER
    mode = Pointer(k, slot, I32)
    k.call("llvm.x86.sse.stmxcsr", VOID, mode)
    before = mode.integer()
    mode.store(before | 0x8040)
    k.call("llvm.x86.sse.ldmxcsr", VOID, mode)
    yield
    mode.store(before)
    k.call("llvm.x86.sse.ldmxcsr", VOID, mode)


def _work(k: Code, shared: Pointer, me: Index) -> None:
    """Take part in every call of the open program."""
    threads = (shared + Shared.THREADS).integer()
    scratch = (shared + Shared.SCRATCH).pointer() + (shared + Shared.SCRATCH_STRIDE).integer() * me
    count, first = (shared + Shared.CALL_COUNT).integer(), Variable(k.integer(0))

    def row(call: Int) -> Row[Pointer]:
        start = (shared + Shared.CALLS).pointer(I64) + call * len(Row._fields)
        return Row(*(start + word for word in range(len(Row._fields))))

    with k.repeat_while(lambda: first.value < count):
        length = row(first.value).loop_length.integer()
        for turn in k.range(row(first.value).turns.integer()):
            for index in k.range(length):
                call = first.value + index
                counters = (shared + Shared.COUNTERS).pointer(I64) + (threads + 1) * call * APART
                replace(scratch, element=I64).store(k.integer(-1))  # Nothing is staged yet.
                _work_on_call(k, row(call), k.integer(turn), counters, scratch, threads, me)
        first.value += length


def _work_on_call(
    k: Code, row: Row[Pointer], turn: Int, done: Pointer, scratch: Pointer, threads: Int, me: Index
) -> None:
    """The counters run on from turn to turn, so a thread that has fallen behind finds nothing left of its turn."""
    signature = ir.FunctionType(VOID, [POINTER, I64, POINTER])
    function = k.builder.inttoptr(row.function.integer().ir, signature.as_pointer())
    arguments = row.arguments.pointer(I64) + row.argument_words.integer() * turn
    tasks, finished = row.tasks.integer(), Variable(k.integer(0))

    def help_with(owner: Int) -> None:
        claimed, first, stop = done + (owner + 1) * APART, tasks * owner // threads, tasks * (owner + 1) // threads
        earlier, seen = (stop - first) * turn, Variable(_read(claimed))
        with k.repeat_while(lambda: first + seen.value - earlier < stop):
            with k.when(_claim(claimed, seen.value)):
                k.builder.call(function, [arguments.ir, (first + seen.value - earlier).ir, scratch.ir])
                finished.value += 1
            seen.value = _read(claimed)

    for other in k.range(threads):
        help_with((k.integer(other) + me) % threads)
    with k.when(finished.value > 0):
        _change(done, "add", finished.value)
    _wait(k, lambda: _read(done) < tasks * (turn + 1), lambda: _nap(k))


def _clear_counters(k: Code, shared: Pointer) -> None:
    counters, lines = (shared + Shared.COUNTERS).pointer(I64), (shared + Shared.THREADS).integer() + 1
    for line in k.range(lines * (shared + Shared.CALL_COUNT).integer()):
        (counters + line * APART).store(k.integer(0))


def openmp_leader(name: str, target: Target) -> tuple[ir.Module, int]:
    """`lead(shared, GOMP_parallel)`: run the program on OpenMP's threads, in place of the team's."""
    module = ir.Module()
    k = Code(module, f"{name}_member", [POINTER], target)
    member, shared = k.function, Pointer(k, k.function.args[0], I64)
    with _denormals_flushed(k):
        _work(k, shared, _change(shared + Shared.ARRIVED, "add", 1))
    k.builder.ret_void()

    parallel = ir.FunctionType(VOID, [member.type, POINTER, I32, I32])
    k = Code(module, name, [POINTER, parallel.as_pointer()], target)
    shared = Pointer(k, k.function.args[0], I64)
    _clear_counters(k, shared)
    (shared + Shared.ARRIVED).store(k.integer(0))
    threads = (shared + Shared.THREADS).integer().resized(I32)
    k.builder.call(k.function.args[1], [member, shared.ir, threads.ir, I32(0)])
    k.builder.ret_void()
    return module, 0


def leader(name: str, target: Target) -> tuple[ir.Module, int]:
    """`lead(shared)`: open the program, work on it, and return once no worker is left inside."""
    k = Code(ir.Module(), name, [POINTER], target)
    shared = Pointer(k, k.function.args[0], I64)
    _clear_counters(k, shared)
    _change(shared + Shared.OPEN, "xchg", 1)
    with k.when((shared + Shared.THREADS).integer() > 1), _locked(k, shared):
        _change(shared + Shared.GENERATION, "add", 1)
        k.call("pthread_cond_broadcast", I32, shared + Shared.CONDITION)
    with _denormals_flushed(k):
        _work(k, shared, 0)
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
            _work(k, shared, me)
        _change(shared + Shared.INSIDE, "sub", 1)
    k.builder.ret_void()
    return k.module, 0
