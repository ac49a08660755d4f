"""Adding gradients and rounding them to bfloat16, in pieces that stay in the cache between NumPy's passes."""

from collections.abc import Sequence

import numpy as np
from ml_dtypes import bfloat16

from ..kernels.ir.layout import Array

BFLOAT16 = np.dtype(np.uint16)
"""The bits of a bfloat16, as a type that MPI can send."""
_PIECE = 2**15  # Floats: three such arrays fit a level-2 cache of 512 KiB.


def add(total: Array, terms: Sequence[Array], scale: float) -> None:
    """total = (total + the terms, in order) * scale. Terms are float32 or bfloat16."""
    wide = np.empty(_PIECE, np.float32)
    for start in range(0, total.size, _PIECE):
        piece, *others = (array.reshape(-1)[start : start + _PIECE] for array in (total, *terms))
        for other in others:
            piece += widen(other, wide[: other.size]) if other.dtype == BFLOAT16 else other
        if scale != 1:
            piece *= scale


def narrow(floats: Array, halves: Array) -> Array:
    """Round to bfloat16, to the nearest and in a tie to even. Every NaN stays one."""
    with np.errstate(invalid="ignore"):  # A signalling NaN is for the solver to report.
        np.copyto(halves.view(bfloat16), floats, casting="unsafe")
    return halves


def widen(halves: Array, floats: Array) -> Array:
    np.copyto(floats, halves.view(bfloat16))
    return floats
