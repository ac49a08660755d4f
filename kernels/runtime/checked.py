"""The checked mode, which turns a kernel's stray access into a failure that names it. DEMITASSE_CHECKED=1 selects it.

Each call works on copies of its tensors, which end at a guard page and have canaries in the slack around them.
Results (unused lanes included), scratch memory and dead tensors are poisoned with NaN.
"""

import ctypes
import faulthandler
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..codegen.kernel import Call
from ..ir.layout import BLOCK, Array, round_up
from ..ir.tensor import BYTE, Tensor

POISON = 0xFF
"""In every byte, it makes a NaN of any float."""
GUARD = 1 << 20
"""Bytes that fault on either side of a buffer: enough to catch a step of one row or plane too many."""


def enabled() -> bool:
    return os.environ.get("DEMITASSE_CHECKED", "0") not in ("", "0")


class Guarded:
    """Poisoned `bytes` between pages that fault."""

    def __init__(self, size: int) -> None:
        inside = round_up(size, mmap.PAGESIZE)
        whole = np.frombuffer(mmap.mmap(-1, inside + 2 * GUARD, flags=mmap.MAP_PRIVATE), BYTE)
        for start in (0, GUARD + inside):
            assert (
                ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + start), ctypes.c_size_t(GUARD), 0) == 0
            )
        pages, start = whole[GUARD : GUARD + inside], inside - size
        pages.fill(POISON)
        self.bytes, self._canaries = pages[start:], pages[:start]

    @property
    def intact(self) -> bool:
        return bool((self._canaries == POISON).all())


class _Copy(Guarded):
    """Of the memory of some tensors, which overlap."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__(stop - start)
        self.start, self.stop = start, stop
        self.original = np.ctypeslib.as_array((ctypes.c_uint8 * (stop - start)).from_address(start))
        self.bytes[:] = self.original

    def buffer(self, tensor: Tensor) -> Array:
        like = tensor.buffer
        return np.ndarray(like.shape, like.dtype, self.bytes, tensor.address - self.start, like.strides)


def _copies(tensors: Sequence[Tensor]) -> Iterator[_Copy]:
    start = stop = 0
    for memory in sorted((t.root.memory for t in tensors if t.root.memory is not None), key=lambda m: m.ctypes.data):
        if memory.ctypes.data >= stop:
            if stop:
                yield _Copy(start, stop)
            start = memory.ctypes.data
        stop = max(stop, memory.ctypes.data + memory.nbytes)
    yield _Copy(start, stop)


@contextmanager
def isolated(call: Call) -> Iterator[list[int]]:
    """Gives the addresses to run the call on. Afterwards, checks what it did and takes its results over."""
    if not faulthandler.is_enabled() and sys.__stderr__:
        faulthandler.enable(sys.__stderr__)
    copies, name = list(_copies(call.arguments)), call.kernel.title
    homes = {t: next(copy for copy in copies if copy.start <= t.address < copy.stop) for t in call.arguments}
    for tensor in call.writes:
        if all(homes[read] is not homes[tensor] for read in call.reads):
            homes[tensor].buffer(tensor).view(BYTE).fill(POISON)
    yield [homes[tensor].buffer(tensor).ctypes.data for tensor in call.arguments]
    for tensor in call.writes:
        tensor.buffer[...] = result = homes[tensor].buffer(tensor)
        if not tensor.plain and (used := tensor.dims.c % BLOCK):
            assert not result[:, -1, ..., used:].any(), f"{name} left something in unused lanes: {call.kernel}"
    for copy in copies:
        assert copy.intact, f"{name} wrote before a tensor: {call.kernel}"
        assert np.array_equal(copy.bytes, copy.original), f"{name} wrote outside its results: {call.kernel}"
    poison(call.frees)


def poison(dead: Sequence[Tensor]) -> None:
    for tensor in dead:
        tensor.buffer.view(BYTE).fill(POISON)
