"""What a feed needs from a store of samples."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Images: TypeAlias = Array | Sequence[Array]  # One NCHW array, or CHW arrays that may differ in shape.


class Source(Protocol):
    """Numbered samples that can be read in any order. It keeps no position: that is the feed's job."""

    size: int

    def read(self, indices: Indices) -> tuple[Images, Array]:
        """Decode these samples, giving their images in the stored type, and their labels."""

    def describe(self, index: int) -> str:
        """Name a sample so that the user can find it."""
