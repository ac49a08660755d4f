"""The patches that a convolution would multiply."""

from collections.abc import Sequence
from math import prod

from ...kernels.layout import Array, Shape
from ..declarations import Attribute
from ..node import Node, Parameter
from ..registry import register
from ..window import Window, per_axis


@register("Im2col")
class Im2col(Node):
    """y[c * taps + t, o] = x[c, o * stride - pad + t * dilation]: each tap of a Convolution's window as a channel."""

    kernel_size = Attribute[Shape]("convolution_param.kernel_size", at_least=1)
    kernel_h = Attribute[int | None]("convolution_param.kernel_h", optional=True, at_least=1)
    kernel_w = Attribute[int | None]("convolution_param.kernel_w", optional=True, at_least=1)
    stride = Attribute[Shape]("convolution_param.stride", at_least=1)
    stride_h = Attribute[int | None]("convolution_param.stride_h", optional=True, at_least=1)
    stride_w = Attribute[int | None]("convolution_param.stride_w", optional=True, at_least=1)
    pad = Attribute[Shape]("convolution_param.pad")
    pad_h = Attribute[int]("convolution_param.pad_h")
    pad_w = Attribute[int]("convolution_param.pad_w")
    dilation = Attribute[Shape]("convolution_param.dilation", at_least=1)
    axis = Attribute[int]("convolution_param.axis")
    without_effect = ("convolution_param.force_nd_im2col",)

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        self.channel_axis = self.resolve_axis(self.axis, bottoms[0], "convolution_param.axis")
        axes = len(bottoms[0]) - self.channel_axis - 1
        defaults = {"kernel_size": None, "stride": 1, "pad": 0, "dilation": 1}
        self.window = Window(*(per_axis(self, f"convolution_param.{name}", axes, defaults[name]) for name in defaults))
        return []

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,), axis = bottoms, self.channel_axis
        if len(x) != axis + 1 + len(self.window.kernel) or min(self.window.outputs(x[axis + 1 :]), default=1) < 1:
            expected = f"room for {self.window.reach} after padding by {self.window.pad}"
            raise self.shape_error("the kernel does not fit the padded input", 0, x, expected)
        return [(*x[:axis], x[axis] * prod(self.window.kernel), *self.window.outputs(x[axis + 1 :]))]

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
