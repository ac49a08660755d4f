"""The micro-kernel of 64-bit Arm, which multiplies a vector by one lane of another."""

from __future__ import annotations

from dataclasses import dataclass

from llvmlite import ir

from ..codegen.dsl import F32, Vec
from .multiply_add import MultiplyAdd


@dataclass(frozen=True)
class MultiplyByLane(MultiplyAdd):
    """A word is used in the lane where its load leaves it. Broadcasting it would occupy a vector unit."""

    def broadcast(self, word: Vec) -> Vec:
        """LLVM multiplies by lane if it does not see that the word was loaded."""
        if word.k.target.has("neon"):
            word = Vec(
                word.k, word.k.builder.asm(ir.FunctionType(F32, [F32]), "", "=w,0", [word.ir], side_effect=False)
            )
        return word.spread(self.lanes)
