"""The one endless order of samples that all ranks share, and the random choices made along it.

Each choice is a hash of the seed, the layer's name and the position in that order. There is no generator whose state
would need saving, or whose stream could change with NumPy's version.
"""

import functools
import hashlib
from typing import Any, NamedTuple

import numpy as np

from .source import Array, Indices

_STEP, _ROUNDS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


class Order(NamedTuple):
    """Maps positions 0, 1, 2, ... to samples, epoch after epoch. Each sample takes `views` positions in a row."""

    size: int
    seed: int = 0
    name: str = ""
    shuffle: bool = False
    shuffle_once: bool = False
    rand_skip: int = 0
    views: int = 1
    period: int = 0
    """The positions in an epoch, if it is to wrap around before it ends."""
    blocks: tuple[int, ...] = ()

    def indices(self, positions: Indices) -> Indices:
        """The samples at these positions, which must rise."""
        epochs, places = self._places(positions)
        indices = places // self.views % self.size
        if self.shuffle_once:
            return _permutation(self._replace(period=0), 0)[indices]
        if self.shuffle:
            for epoch in range(epochs[0], epochs[-1] + 1):
                within = epochs == epoch
                indices[within] = _permutation(self._replace(period=0), epoch)[indices[within]]
        return indices

    def view_numbers(self, positions: Indices) -> Indices:
        return self._places(positions)[1] % self.views

    def choose(self, purpose: str, positions: Indices, count: int) -> Indices:
        """For each position, one of 0 to count - 1. Different purposes choose independently."""
        return (self.draws(purpose, positions) % np.uint64(count)).astype(np.int64)

    def uniform(self, purpose: str, positions: Indices, low: float, high: float) -> Array:
        """For each position, a number from low to high."""
        return np.asarray(between(self.draws(purpose, positions), low, high))

    def draws(self, purpose: str, counters: Indices) -> Array:
        """Hash each counter to 64 random bits with SplitMix64 (Steele, Lea and Flood), which is a bijection."""
        x: Array = counters.astype(np.uint64) * _STEP + np.uint64(_key(self.seed, purpose, self.name))
        for shift, factor in _ROUNDS:
            x = (x ^ (x >> shift)) * factor
        return np.asarray(x ^ (x >> 31))

    def draw(self, purpose: str, counter: int) -> int:
        """One of `draws`, in a tenth of the time that NumPy takes. A thread holds Python's lock for all of it."""
        x = (counter * _STEP + _key(self.seed, purpose, self.name)) % 2**64
        for shift, factor in _ROUNDS:
            x = (x ^ (x >> shift)) * factor % 2**64
        return x ^ (x >> 31)

    def _places(self, positions: Indices) -> tuple[Indices, Indices]:
        skip = _key(self.seed, "skip", self.name) % self.rand_skip if self.rand_skip else 0
        return np.divmod(positions + skip * self.views, self.period or self.size * self.views)


def between(bits: Any, low: float, high: float) -> Any:
    """The number from low to high that a draw stands for, or those of an array of draws."""
    return low + (bits >> 11) * (2.0**-53 * (high - low))


@functools.lru_cache(256)
def _key(seed: int, purpose: str, name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{purpose}/{name}".encode(), digest_size=8).digest(), "little")


@functools.lru_cache(8)  # Threads work on both sides of an epoch's end, and for several layers.
def _permutation(order: Order, epoch: int) -> Indices:
    # Draws never tie, so the result does not depend on the sorting algorithm.
    draws = order.draws(f"epoch {epoch}", np.arange(order.size))
    if len(order.blocks) < 2:
        return np.argsort(draws)
    blocks = np.repeat(order.draws(f"blocks {epoch}", np.arange(len(order.blocks))), order.blocks)
    return np.lexsort((draws, blocks[: order.size]))
