"""The interface of a source of samples, and the array types that this folder uses."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Indices: TypeAlias = NDArray[np.int64]
Images: TypeAlias = Array | Sequence[Array]  # One array, or one for each sample, which may differ in shape.
Samples: TypeAlias = tuple[Images, list[Array]]  # The values of the first top, and those of the others.


class SampleSource:
    """Numbered samples that any thread can read in any order. It keeps no position: that is the feed's job."""

    size: int
    decodes = False
    """Reading takes long enough to deserve several threads."""
    images = True
    """The first top holds CHW images, for transform_param."""
    blocks: tuple[int, ...] = ()
    """The lengths of runs of samples that are cheap to read only together. Shuffling keeps each in one piece."""

    def read(self, indices: Indices) -> Samples:
        """Decode these samples, in their stored type."""
        raise NotImplementedError

    def draw(self, indices: Indices, order: Any, positions: Indices) -> Samples:
        """The same for training, where a source may choose among a sample's parts by the draws of an Order."""
        return self.read(indices)

    def describe(self, index: int) -> str:
        """Name a sample so that the user can find it."""
        raise NotImplementedError
