"""The state that a recurrent layer carries from one pass to the next."""

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..node import Clock


class HiddenState:
    """The states that a layer keeps between passes: a pass reads `start` and writes `end`.

    A pass may be repeated, so only a new one moves `end` to `start`.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._arrays: dict[Shape, Array] = {}
        """Kernels planned for a shape hold the addresses of its arrays."""
        self._shape: Shape | None = None
        self._begun: int | None = None

    def arrays(self, shape: Shape) -> Array:
        """`start` and `end`, for states of (count, streams, size)."""
        if shape not in self._arrays:
            self._arrays[shape] = np.zeros((2, *shape), np.float32)
        return self._arrays[shape]

    def begin(self, shape: Shape) -> None:
        """Start a pass. Another number of streams starts from zeros."""
        start, end = arrays = self.arrays(shape)
        if shape != self._shape:
            arrays.fill(0)
        elif self._begun != self._clock.passes:
            start[...] = end
        self._shape, self._begun = shape, self._clock.passes

    def get(self) -> list[Array]:
        """Copies of the states that the next pass starts from."""
        return [] if self._shape is None else list(self.arrays(self._shape)[1].copy())

    def set(self, states: list[Array]) -> None:
        self._shape, self._begun = np.shape(states) if states else None, None
        if self._shape:
            self.arrays(self._shape)[1] = states
