"""Scores to probabilities."""

from collections.abc import Sequence

import numpy as np

from ...kernels.layout import Array, Shape
from ..declarations import Attribute, Fusion
from ..node import Node
from ..registry import register


@register("Softmax")
class Softmax(Node):
    """y = exp(x) / sum of exp(x) along `axis`."""

    fusion = Fusion.REDUCE
    axis = Attribute[int]("softmax_param.axis")

    def class_axis(self, x: Shape) -> int:
        return self.resolve_axis(self.axis, x, "softmax_param.axis")

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        self.class_axis(bottoms[0])
        return [bottoms[0]]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [softmax(inputs[0], self.axis)]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        (y,), (dy,) = tops, top_diffs
        return [y * (dy - (dy * y).sum(self.axis, keepdims=True))]


def softmax(x: Array, axis: int) -> Array:
    powers: Array = np.exp(x - x.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers
