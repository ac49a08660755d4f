"""The micro-kernel of AVX-512's bfloat16 dot product, which multiplies two pairs of numbers in each 32-bit lane."""

from dataclasses import dataclass

from ..codegen.dsl import Vec
from ..codegen.processors import Processor
from .multiply_add import MultiplyAdd


def plus_pairs(total: Vec, a: Vec, b: Vec) -> Vec:
    """Add the dot product of the two bfloat16 numbers in each lane of `a` with those of `b`."""
    k = total.k
    if k.target.has("avx512bf16"):
        return Vec(k, k.call("llvm.x86.avx512bf16.dpbf16ps.512", total.ir.type, total, a.bits(), b.bits()))
    total = total.plus_product(*((x.bits() & 0xFFFF0000).float_bits() for x in (a, b)))
    return total.plus_product(*((x.bits() << 16).float_bits() for x in (a, b)))


@dataclass(frozen=True)
class Bfloat16Pairs(MultiplyAdd):
    """On AMD's processors it does twice the work of a multiply-add in the same time; on Intel's, half of it."""

    packing = 2

    def rate(self, processor: Processor) -> float:
        return processor.pair_rate

    def plus_product(self, total: Vec, word: Vec, vector: Vec) -> Vec:
        return plus_pairs(total, word, vector)
