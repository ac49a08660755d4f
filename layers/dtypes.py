"""The types of blobs, and how a layer states which of them it takes."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.ir import tensor


class DType(enum.StrEnum):
    """How a blob is stored. Layers compute in float32, or exactly for int32, and gradients are always float32."""

    FLOAT32 = enum.auto()
    FLOAT16 = enum.auto()
    BFLOAT16 = enum.auto()
    INT32 = enum.auto()
    BOOL = enum.auto()

    @property
    def is_float(self) -> bool:
        return self in FLOATS

    @property
    def numpy(self) -> np.dtype[Any]:
        return tensor.bfloat() if self is DType.BFLOAT16 else np.dtype(self.value)

    @property
    def itemsize(self) -> int:
        return 2 if self is DType.BFLOAT16 else self.numpy.itemsize


FLOATS = (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16)
NUMBERS = (*FLOATS, DType.INT32)
ANY = tuple(DType)


class Signature(NamedTuple):
    """The types that each bottom may have, and those that the tops then get. The last of each serves any further."""

    bottoms: tuple[tuple[DType, ...], ...]
    tops: tuple[DType, ...]

    def takes(self, dtypes: Sequence[DType]) -> bool:
        return all(dtype in allowed for dtype, allowed in zip(dtypes, self._bottoms(len(dtypes)), strict=True))

    def gives(self, count: int) -> list[DType]:
        return [self.tops[min(index, len(self.tops) - 1)] for index in range(count)]

    def describe(self, bottoms: int, tops: int) -> str:
        """The signature as text, such as "(int32, int32) -> bool"."""
        taken = ", ".join("any" if each == ANY else "|".join(each) for each in self._bottoms(bottoms))
        return f"({taken})" + (f" -> {', '.join(self.gives(tops))}" if tops else "")

    def _bottoms(self, count: int) -> list[tuple[DType, ...]]:
        return [self.bottoms[min(index, len(self.bottoms) - 1)] for index in range(count)]


def alike(dtypes: Sequence[DType], giving: DType | None = None) -> tuple[Signature, ...]:
    """Signatures in which all bottoms have the same one of `dtypes`. The tops have it too, or else `giving`."""
    return tuple(Signature(((dtype,),), (giving or dtype,)) for dtype in dtypes)


MOVES = (*alike(ANY), Signature((FLOATS,), (DType.FLOAT32,)))
"""For layers that only move values: they keep the type, and a mixture of floats gives float32."""
