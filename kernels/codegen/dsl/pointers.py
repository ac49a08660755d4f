"""Addresses in the generated code, and the loads and stores through them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from ...ir.layout import BLOCK
from .values import F32, I16, I32, POINTER, VOID, Emitter, Index, Int, IrValue, Vec, vector


@dataclass(frozen=True, eq=False)
class Pointer:
    k: Emitter
    ir: Any
    element: Any = F32

    def __add__(self, offset: Index) -> Pointer:
        if offset == 0:
            return self
        address = self.k.builder.gep(self.ir, [self.k.integer(offset).ir], source_etype=self.element)
        return Pointer(self.k, address, self.element)

    def _load(self, kind: ir.Type) -> Any:
        return self.k.builder.load(self.ir, typ=kind, align=1)

    def load(self, width: int = BLOCK) -> Vec:
        """Floats. Elements of 16 bits are taken for bfloat16, and widened."""
        if self.element == I16:
            return self.integer(width).bfloat_bits()
        return Vec(self.k, self._load(vector(self.element, width)))

    def scalar(self) -> Vec:
        return Vec(self.k, self._load(self.element))

    def integer(self, width: int | None = None) -> Int:
        return Int(self.k, self._load(vector(self.element, width) if width else self.element))

    def stored(self, width: int | None = None) -> Vec | Int:
        """Floats or integers, whichever lie here."""
        if isinstance(self.element, ir.IntType):
            return self.integer(width)
        return self.load(width) if width else self.scalar()

    def pointer(self, element: ir.Type = F32) -> Pointer:
        """The address stored here."""
        return Pointer(self.k, self._load(POINTER), element)

    def store(self, value: IrValue) -> None:
        self.k.builder.store(value.ir, self.ir, align=1)

    def stream(self, value: IrValue) -> None:
        """Store past the caches, which spares reading the line first. The address must be aligned to the value."""
        store = self.k.builder.store(value.ir, self.ir, align=64 if value.element == F32 else 32)
        store.set_metadata("nontemporal", self.k.module.add_metadata([I32(1)]))

    def opaque(self) -> Pointer:
        """The same address, held in one register: LLVM cannot take it apart and add the parts again in a loop."""
        same = self.k.builder.asm(ir.FunctionType(POINTER, [POINTER]), "", "=r,0", [self.ir], side_effect=False)
        return Pointer(self.k, same, self.element)

    def prefetch(self, level: int = 2) -> None:
        """Ask for this line in the cache of that level. Never faults."""
        reading, locality, data = (Int(self.k, I32(i)) for i in (0, 4 - level, 1))
        self.k.call("llvm.prefetch.p0", VOID, self, reading, locality, data)
