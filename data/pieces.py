"""Making one batch on several threads, a few samples on each."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from ..common.errors import DemitasseError
from .batches import Batch, BatchMaker
from .order import Order
from .source import Array, Indices, Shape

_LARGE = 1024
"""The values of a sample from which a top is worth writing in place. Smaller ones are joined afterwards."""
_KEPT_BYTES = 30 << 20


class _Recycler:
    """Arrays whose memory is used again once nothing refers to it.

    The system would clear each page of a new batch, and the net's own thread would have to give them back.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._free: list[memoryview] = []

    def array(self, samples: int) -> Array:
        memory = self._free.pop() if self._free else np.empty(math.prod(self._shape), np.float32).data
        owner = np.frombuffer(memory, np.float32)  # Every view keeps this alive.
        weakref.finalize(owner, self._keep, memory)
        return owner.reshape(self._shape)[:samples]

    def _keep(self, memory: memoryview) -> None:
        if len(self._free) < 2:
            self._free.append(memory)


class Pieces:
    """Cuts batches into pieces, whose threads write the large tops straight into the batch's arrays."""

    def __init__(self, batches: BatchMaker) -> None:
        self._batches = batches
        # Once it has freed so large a block, glibc keeps the memory of smaller ones. Until then it would return each
        # piece's images to the system and fetch them again, partly with Python's lock held.
        np.empty(_KEPT_BYTES, np.uint8)
        shapes = enumerate(batches.shapes)
        self._large = {top: _Recycler(shape) for top, shape in shapes if math.prod(shape[1:]) >= _LARGE}

    def cut(
        self, order: Order, positions: Indices
    ) -> tuple[Sequence[Callable[[], Batch | None]], Callable[[list[Batch | None]], Batch]]:
        """What makes each piece of a batch, and what joins their results."""
        size = self._batches.piece_size
        # Pieces begin at multiples of their size in the order, which keeps together the samples that are mixed.
        cuts = [0, *range(size - positions[0] % size, len(positions), size), len(positions)]
        spans = list(map(slice, cuts, cuts[1:]))
        arrays = {top: recycler.array(len(positions)) for top, recycler in self._large.items()}
        pieces = [functools.partial(self._make, order, positions, span, arrays) for span in spans]
        return pieces, functools.partial(self._join, order, positions, cuts, arrays)

    def _make(self, order: Order, positions: Indices, span: slice, arrays: dict[int, Array]) -> Batch | None:
        try:
            piece = self._batches.make(order, positions[span])
        except DemitasseError:
            return None
        for top, array in arrays.items():
            if np.shape(piece[top]) != array[span].shape:  # type: ignore[arg-type]
                return None
            array[span], piece[top] = piece[top], None
        return piece

    def _join(
        self, order: Order, positions: Indices, cuts: list[int], arrays: dict[int, Array], pieces: list[Batch | None]
    ) -> Batch:
        if not all(pieces):  # Made as a whole, a batch has the same error whatever its pieces are.
            return self._batches.make(order, positions)
        tops = enumerate(zip(*pieces, strict=True))
        return [arrays[top] if top in arrays else self._batches.join(top, parts, cuts[:-1]) for top, parts in tops]
