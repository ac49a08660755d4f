"""Counter-based random draws: a hash of a key and an element's logical index.

Threads, ranks, layouts, engines and resumed runs therefore all draw the same numbers.
"""

from __future__ import annotations

import hashlib
from math import prod
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..ir.layout import Array, Shape


class Key(NamedTuple):
    """Three 32-bit words: two of key, and the index of this rank's first element."""

    low: int
    high: int
    first: int

    @staticmethod
    def of(seed: int, name: str, count: int, first: int = 0) -> Key:
        """The key for the `count`-th use by `name`."""
        digest = hashlib.blake2b(f"{seed}/{count}/{name}".encode(), digest_size=8).digest()
        return Key(int.from_bytes(digest[:4], "little"), int.from_bytes(digest[4:], "little"), first % 2**32)


class _Words(Protocol):
    """Unsigned 32-bit integers, in NumPy or in generated code."""

    def __add__(self, other: Self, /) -> Self: ...
    def __xor__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: int, /) -> Self: ...
    def __rshift__(self, other: int, /) -> Self: ...


W = TypeVar("W", bound=_Words)


def scramble(index: W, low: W, high: W) -> W:
    """Two keyed rounds of a bijective mixer (the constants of Wellons's lowbias32)."""
    x = index
    for word in (low, high):
        x = x + word
        x = (x ^ (x >> 16)) * 0x7FEB352D
        x = (x ^ (x >> 15)) * 0x846CA68B
        x = x ^ (x >> 16)
    return x


def draws(key: Key, shape: Shape) -> Array:
    """Uniform 32-bit draws, one for each element of `shape`."""
    low, high, first = np.array(key, np.uint32)[:, None]
    index = np.arange(prod(shape), dtype=np.uint32) + first
    words: Array = scramble(index, low, high)
    return words.reshape(shape)


def fractions(key: Key, shape: Shape) -> Array:
    """The draws' upper 24 bits, as float32 in [0, 1)."""
    return np.asarray((draws(key, shape) >> 8) * 2.0**-24, np.float32)
