"""The micro-kernel of Intel's AMX, whose eight tile registers each hold up to sixteen rows of sixteen words.

One instruction multiplies a tile of `a` (a run of rows) with one of `b` (a step of words) into a tile of sums. Sums
take four registers, and each operand two. Without AMX, the registers are emulated in scratch memory.
"""

import ctypes
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import ClassVar, Self

from ..codegen.access import Task
from ..codegen.dsl import I8, VOID, Index, Int, Pointer, Variable, Vec, vector
from ..codegen.prefetch import MemoryRange, SpreadPrefetch
from ..codegen.processors import Processor
from ..ir.layout import BLOCK, ceil_div
from .bfloat16_pairs import plus_pairs
from .microkernel import MicroKernel, RegisterTile, Strip, WalkLoop
from .packing import UPPER_HALF

FIRST_OF_A, FIRST_OF_B, REGISTERS = 4, 6, 8
LATENCY = 52
"""Cycles before a tile of sums can be added to again. An instruction occupies the unit for one cycle a row."""
START_AND_STORE = 50.0
"""Cycles for each tile of sums beside its loop. Tile registers are not renamed, so the next product waits for that."""


@cache
def permitted() -> bool:
    """Ask Linux, once for the process, to save the tile registers. Without that, their first use is a crash."""
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data)


@dataclass(frozen=True)
class Amx(MicroKernel):
    lanes: int = BLOCK
    strip: int = 2 * BLOCK
    run: int = BLOCK
    step: int = BLOCK

    packing = 2
    speed = 16.0
    products: ClassVar[tuple[tuple[int, int], ...]] = ((0, 0),)
    """The planes of a and of b that are multiplied."""
    stalls: ClassVar[float] = 1.0
    """The factor by which it is slower than its count of cycles, beside the vector units' kernels."""

    def fitted(self, rows: int, words: int) -> Self:
        step = next(size for size in range(BLOCK, 0, -1) if words % size == 0)
        return replace(self, run=ceil_div(rows, ceil_div(rows, BLOCK)), step=step)

    def height(self, channels: int) -> int:
        return 2

    def tile_cycles(self, runs: int, words: int, channels: int, processor: Processor) -> float:
        """One operand is taken to come from the first-level cache, and the other from the second."""
        blocks = ceil_div(channels, BLOCK)
        loads = (runs * self.run * processor.l2_cycles + blocks * self.step) * self.planes
        step = max(max(runs * blocks * self.run, LATENCY) * len(self.products), loads)
        return ceil_div(words, self.step) * step * self.stalls + 4 * START_AND_STORE

    def begin(self, k: Task) -> None:
        """Configure the registers: palette 1, then the bytes of each one's rows, then the rows of each."""
        if k.target.has("amx-tile"):
            shapes = [self.shape(register) for register in range(REGISTERS)]
            config = bytearray(64)
            config[0] = 1
            config[16:32:2] = [4 * words for _, words in shapes]
            config[48:56] = [rows for rows, _ in shapes]
            place = k.scratch(BLOCK)
            place.store(Int(k, vector(I8, 64)(list(config))))
            k.call("llvm.x86.ldtilecfg", VOID, place)

    def shape(self, register: int) -> tuple[int, int]:
        """Its rows, and the words of each."""
        if register >= FIRST_OF_B:
            return self.step, BLOCK
        return self.run, self.step if register >= FIRST_OF_A else BLOCK

    def tile(self, k: Task, places: Sequence[Strip], channels: int, *, pitch: int = BLOCK) -> RegisterTile:
        return _AmxTile(k, self, places, channels, pitch)

    def prefetch(self, k: Task, ranges: Sequence[MemoryRange], words: int) -> SpreadPrefetch:
        return SpreadPrefetch(k, ranges, ceil_div(words, self.step) * len(self.products))


@dataclass(frozen=True)
class AmxFloat32(Amx):
    """Products of float32, each as six of bfloat16. That is over twice as fast as the vector units, and as exact.

    A float32 is exactly the sum of three bfloat16, of which each is about 2^-8 of the one before. Of the nine products,
    the three that are left out are about as large as the rounding of one float32 product.
    """

    planes = 3
    speed = Amx.speed / 6
    stalls = 1.5  # Fitted to the layers of ten nets on Emerald Rapids.
    products = ((2, 0), (1, 0), (1, 1), (0, 1), (0, 0), (0, 2))  # Each keeps one operand of the last in its registers.

    def split(self, block: Vec) -> list[Vec]:
        """Rounding the first part leaves the others, and so the products that are left out, without a bias."""
        first = ((block.bits() + 0x8000) & UPPER_HALF).float_bits()
        rest = block - first
        second = (rest.bits() & UPPER_HALF).float_bits()
        return [first, second, rest - second]


class _Instructions:
    """AMX's instructions, on registers by number. Pitches are in words."""

    def __init__(self, k: Task, micro: Amx) -> None:
        self.k, self.micro = k, micro

    def _emit(self, name: str, registers: Sequence[int], *operands: Pointer | Int) -> None:
        self.k.call(f"llvm.x86.{name}", VOID, *(Int(self.k, I8(register)) for register in registers), *operands)

    def zero(self, register: int) -> None:
        self._emit("tilezero", [register])

    def load(self, register: int, start: Pointer, pitch: int) -> None:
        self._emit("tileloadd64", [register], start, self.k.integer(4 * pitch))

    def store(self, register: int, start: Pointer, pitch: int) -> None:
        self._emit("tilestored64", [register], start, self.k.integer(4 * pitch))

    def multiply(self, sums: int, a: int, b: int) -> None:
        self._emit("tdpbf16ps", [sums, a, b])


class _Emulation(_Instructions):
    """The same on any processor. It touches just the memory that they would."""

    def __init__(self, k: Task, micro: Amx) -> None:
        super().__init__(k, micro)
        self._registers = k.scratch(REGISTERS * BLOCK * BLOCK)

    def _row(self, register: int, row: Index) -> Pointer:
        return self._registers + (register * BLOCK + row) * BLOCK

    def zero(self, register: int) -> None:
        for row in self.k.range(BLOCK):
            self._row(register, row).store(self.k.constant(0.0))

    def load(self, register: int, start: Pointer, pitch: int) -> None:
        rows, words = self.micro.shape(register)
        for row in self.k.range(rows):
            self._row(register, row).store((start + row * pitch).load(words))

    def store(self, register: int, start: Pointer, pitch: int) -> None:
        for row in self.k.range(self.micro.run):
            (start + row * pitch).store(self._row(register, row).load())

    def multiply(self, sums: int, a: int, b: int) -> None:
        """The instruction adds up its own products first, so the sums are rounded once for all of them."""
        for row in self.k.range(self.micro.run):
            total = Variable(self.k.constant(0.0))
            for word in self.k.range(self.micro.step):
                total.value = plus_pairs(
                    total.value, (self._row(a, row) + word).scalar().spread(), self._row(b, word).load()
                )
            self._row(sums, row).store(self._row(sums, row).load() + total.value)


class _AmxTile(RegisterTile):
    micro: Amx

    def start(self, resume: Int | bool = False) -> Self:
        k = self.k
        self._amx = amx = (_Instructions if k.target.has("amx-tile") else _Emulation)(k, self.micro)
        self._sums = {
            2 * i + j: place.at(column) for i, place in enumerate(self.places) for j, column in enumerate(self.columns)
        }
        for register in self._sums:
            amx.zero(register)
        if resume is not False:
            with k.when(resume):
                for register, place in self._sums.items():
                    amx.load(register, place, self.pitch)
        return self

    def store(self) -> None:
        for register, place in self._sums.items():
            self._amx.store(register, place, self.pitch)

    def _add_along(self, a: Sequence[Pointer], pitch: int, b: Strip, loop: WalkLoop, prefetch: SpreadPrefetch) -> None:
        amx, step = self._amx, self.micro.step
        assert step == 1 or loop.a == 1
        for first in self.k.range(0, loop.turns, step):
            held: dict[int, int] = {}
            for of_a, of_b in self.micro.products:
                for i, j in product(range(len(a)), range(len(self.columns))):
                    if held.get(FIRST_OF_A + i) != of_a:
                        amx.load(FIRST_OF_A + i, a[i] + first * loop.a + of_a * self.plane_pitches[0], pitch)
                    if held.get(FIRST_OF_B + j) != of_b:
                        start = b.at(self.columns[j]) + first * loop.b
                        amx.load(FIRST_OF_B + j, start + of_b * self.plane_pitches[1], loop.b)
                    held |= {FIRST_OF_A + i: of_a, FIRST_OF_B + j: of_b}
                    amx.multiply(2 * i + j, FIRST_OF_A + i, FIRST_OF_B + j)
                prefetch.advance(1)
