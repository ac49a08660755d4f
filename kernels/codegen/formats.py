"""How the values of each data type lie in memory. Kernels compute in float32, or in float64 where that is too coarse.

Narrow floats are converted with integer operations: LLVM's own conversions call helpers that the JIT cannot resolve.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from .dsl import F32, F64, I8, I16, I32, Int, Vec, vector

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
_REBIAS = (127 - 15) << 23
"""The difference between the exponents of float32 and float16, in place."""


class Format(NamedTuple):
    element: ir.Type
    encode: Callable[[Vec], Any]
    decode: Callable[[Any], Vec]


def _to_bfloat(x: Vec) -> Int:
    """The upper half, rounded to the nearest and ties to even. A NaN must not carry into infinity."""
    x = x.resized(F32)
    if x.k.target.has("avx512bf16"):
        return Int(x.k, x.k.call("llvm.x86.avx512bf16.cvtneps2bf16.512", vector(I16), x))
    rounded = (x.bits() + 0x7FFF + ((x.bits() >> 16) & 1)) >> 16
    return x.equals(x).pick(rounded, 0x7FC0).resized(I16)


def _to_half(x: Vec) -> Int:
    bits = x.resized(F32).bits()
    size = bits & _MAGNITUDE
    normal = (size - _REBIAS + 0xFFF + ((size >> 13) & 1)) >> 13
    tiny = (size.float_bits() + 0.5).bits() - 0x3F000000  # the sum's last bit is worth 2^-24, so it does the rounding
    finite = (size < _REBIAS + (1 << 23)).pick(tiny, (normal < 0x7C00).pick(normal, 0x7C00))
    return ((size <= _INFINITY).pick(finite, 0x7E00) | ((bits >> 16) & 0x8000)).resized(I16)


def _from_half(half: Int) -> Vec:
    bits = half.resized(I32)
    size = bits & 0x7FFF
    wide = (size < 0x7C00).pick((size << 13) + _REBIAS, (size << 13) | _INFINITY)
    return ((size < 0x400).pick((size.to_float() * 2.0**-24).bits(), wide) | ((bits >> 15) << 31)).float_bits()


def _to_int(x: Vec) -> Int:
    """Towards zero, stopping at the ends of the range. NaN gives 0."""
    x, end = x.resized(F64), 2.0**31
    inside = (x < -end).pick(x.like(-end), (x > end - 1).pick(x.like(end - 1), x))
    return x.equals(x).pick(inside, 0.0).to_int()


def _from_byte(byte: Int) -> Vec:
    return byte.resized(I32).to_float()


FORMATS = {
    "float32": Format(F32, lambda x: x.resized(F32), lambda x: x),
    "float64": Format(F64, lambda x: x.resized(F64), lambda x: x),
    "bfloat16": Format(I16, _to_bfloat, Int.bfloat_bits),
    "float16": Format(I16, _to_half, _from_half),
    "int32": Format(I32, _to_int, lambda whole: whole.to_float(F64)),
    "uint32": Format(I32, _to_int, lambda whole: whole.to_float(F64)),
    "uint8": Format(I8, lambda x: x.to_int().resized(I8), _from_byte),
    "bool": Format(I8, lambda x: x.nonzero().resized(I8), _from_byte),
}
