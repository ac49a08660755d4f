"""The base of layers that read a bottom as labels or positions."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..node import Node


class Indexed(Node):
    """Caffe truncates such values and reads outside its arrays; these layers refuse them."""

    def index_limits(self, bottoms: Sequence[Shape]) -> dict[int, int]:
        """For each bottom that holds only indices, by position: a count below which all are valid."""
        return {}

    def indices(self, values: Array, count: int, bottom: int, noun: str, of: str, fix: str | None = None) -> Array:
        """`values` as integers from 0 to `count` - 1. A refusal reads "`noun` 3 is not one of the 3 `of`"."""
        good = (values >= 0) & (values < count) & (values == np.floor(values))
        if not good.all():
            raise self.error(
                f"{noun} {values[~good].flat[0]:g} is not one of the {count} {of}",
                f"bottom[{bottom}]",
                expected=f"a whole number from 0 to {count - 1}",
                fix=fix,
            )
        return values.astype(np.intp)
