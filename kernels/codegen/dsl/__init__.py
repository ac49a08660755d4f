"""A small language over llvmlite's builder, so that kernels read as loops and mathematics.

Python's own loops unroll; `for i in k.range(n)` emits one. Arithmetic on known integers stays in Python.
"""

from .control import LONG_SUM, Code, RunningSum, Variable
from .indices import known, least, most, unravel
from .pointers import Pointer
from .values import F32, F64, I8, I16, I32, I64, POINTER, VOID, Index, Int, Vec, vector

__all__ = [
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "LONG_SUM",
    "POINTER",
    "VOID",
    "Code",
    "Index",
    "Int",
    "Pointer",
    "RunningSum",
    "Variable",
    "Vec",
    "known",
    "least",
    "most",
    "unravel",
    "vector",
]
