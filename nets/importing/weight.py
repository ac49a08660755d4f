"""A learned tensor of an imported model, and the way back to that model's own tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from ...kernels.ir.layout import Array, Shape


@dataclass(frozen=True, eq=False)
class Weight:
    """Values that learn: `factor * arrange(sources)`, where `arrange` only moves values, and repeats none."""

    values: Array
    sources: Mapping[str, Array]
    """The model's tensors, by its names for them. Weights with the same values of one source are tied."""
    arrange: Callable[[Mapping[str, Array]], Array]
    factor: float = 1

    @classmethod
    def of(cls, name: str, values: Array) -> Weight:
        values = np.asarray(values, np.float32)
        return cls(values, {name: values}, itemgetter(name))

    @classmethod
    def moved(cls, move: Callable[..., Array], *parts: Weight) -> Weight:
        """The weight that a NumPy function, such as a transposition or a concatenation, makes of these."""
        sources = {name: array for part in parts for name, array in part.sources.items()}
        steps = [part.arrange for part in parts]
        values = np.asarray(move(*(part.values for part in parts)))
        return cls(values, sources, lambda tensors: np.asarray(move(*(step(tensors) for step in steps))))

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def name(self) -> str:
        """Of its first source."""
        return next(iter(self.sources))

    def times(self, factor: float) -> Weight:
        """The same tensor as a layer stores it, multiplied by a number. It cannot be moved after that."""
        return Weight(self.values * np.float32(factor), self.sources, self.arrange, factor)

    def write_back(self, values: Array, tensors: Mapping[str, Array]) -> None:
        """Put trained values, or a gradient, into their places in arrays that are named and shaped like the sources."""
        values = values.reshape(self.shape) if self.factor == 1 else values.reshape(self.shape) / self.factor
        view = self.arrange(tensors)
        if any(np.may_share_memory(view, tensors[name]) for name in self.sources):
            view[...] = values
            return
        for name in self.sources:
            places = self.places(name)
            tensors[name].flat[places[places >= 0]] = values[places >= 0]

    def places(self, source: str) -> Array:
        """For each value, its flat index in that source, or -1 if it is from another."""
        numbered = {name: np.broadcast_to(np.int32(-1), array.shape) for name, array in self.sources.items()}
        array = self.sources[source]
        return self.arrange(numbered | {source: np.arange(array.size, dtype=np.int32).reshape(array.shape)})

    def overlaps(self, other: Weight) -> bool:
        for name in self.sources.keys() & other.sources.keys():
            used = np.zeros(self.sources[name].size + 1, bool)
            used[self.places(name)] = True
            used[-1] = False
            if used[other.places(name)].any():
                return True
        return False

    def is_tied_to(self, other: Weight) -> bool:
        """Whether both are the same values of the same sources in the same order, whatever their shapes."""
        if self.sources.keys() != other.sources.keys() or self.values.size != other.values.size:
            return False
        if self.values.__array_interface__ == other.values.__array_interface__:
            return True
        return all(np.array_equal(self.places(name).ravel(), other.places(name).ravel()) for name in self.sources)
