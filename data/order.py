"""The one endless order of samples that all ranks share, and the random choices made along it.

Each choice is a hash of the seed, the layer's name and the position in that order. There is no generator whose state
would need saving, or whose stream could change with NumPy's version.
"""

import hashlib

import numpy as np

from .source import Array, Indices


class Order:
    """Maps positions 0, 1, 2, ... to samples, epoch after epoch."""

    def __init__(self, size: int, *, seed: int, name: str, shuffle: bool, rand_skip: int) -> None:
        self.size, self.seed, self.name, self.shuffle = size, seed, name, shuffle
        self._skip = self._key("skip") % rand_skip if rand_skip else 0
        self._latest = (-1, np.empty(0, np.int64))  # An epoch and its permutation.

    def indices(self, positions: Indices) -> Indices:
        """The samples at these positions, which must rise."""
        epochs, indices = np.divmod(positions + self._skip, self.size)
        if self.shuffle:
            for epoch in range(epochs[0], epochs[-1] + 1):
                within = epochs == epoch
                indices[within] = self._permutation(epoch)[indices[within]]
        return indices

    def choose(self, purpose: str, positions: Indices, count: int) -> Indices:
        """For each position, one of 0 to count - 1. Different purposes choose independently."""
        return (self._draws(purpose, positions) % np.uint64(count)).astype(np.int64)

    def _permutation(self, epoch: int) -> Indices:
        latest = self._latest
        if latest[0] != epoch:
            # Draws never tie, so the result does not depend on the sorting algorithm.
            latest = self._latest = (epoch, np.argsort(self._draws(f"epoch {epoch}", np.arange(self.size))))
        return latest[1]

    def _key(self, purpose: str) -> int:
        digest = hashlib.blake2b(f"{self.seed}/{purpose}/{self.name}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")

    def _draws(self, purpose: str, counters: Indices) -> Array:
        """SplitMix64 (Steele, Lea and Flood), a bijection of the counter."""
        x: Array = counters.astype(np.uint64) * 0x9E3779B97F4A7C15 + np.uint64(self._key(purpose))
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
        x = (x ^ (x >> 27)) * 0x94D049BB133111EB
        return np.asarray(x ^ (x >> 31))
