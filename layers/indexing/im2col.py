"""The patches that a convolution would multiply."""

from collections.abc import Sequence
from math import prod

from ...kernels.ir.layout import Array, Shape
from ..node import Parameter
from ..registry import register
from ..window import Sliding


@register("Im2col")
class Im2col(Sliding):
    """y[c * taps + t, o] = x[c, o * stride - pad + t * dilation]: each tap of a Convolution's window as a channel."""

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        self.read_window(bottoms[0])
        return []

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,), axis = bottoms, self.channel_axis
        if len(x) != (axes := axis + 1 + len(self.window.kernel)):
            raise self.shape_error("the number of axes has changed", 0, x, f"{axes} axes")
        return [(*x[:axis], x[axis] * prod(self.window.kernel), *self.top_size(x))]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        (x,), axis = inputs, self.channel_axis
        (y,) = self.reshape([x.shape])
        return [self.window.gather(x.reshape(prod(y[:axis]), *x.shape[axis:]), y[axis + 1 :]).reshape(y)]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        x, dy, axis = inputs[0].shape, top_diffs[0], self.channel_axis
        taps = dy.reshape(prod(x[:axis]), x[axis], prod(self.window.kernel), *dy.shape[axis + 1 :])
        return [self.window.scatter(taps, x[axis + 1 :]).reshape(x)]
