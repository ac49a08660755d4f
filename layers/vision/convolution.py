"""Convolution and its transpose, over any number of spatial axes."""

from functools import reduce
from math import prod
from operator import add, sub

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Filters, Shape
from ...kernels.ops.convolution.geometry import is_lanewise
from ...kernels.ops.convolution.plans import Algorithm
from ...kernels.ops.convolution.winograd.tiles import WinogradTiles
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Parameter, Port, Shapes, register
from .convolution_passes import MOST_PLANES, KernelConvolution, NumpyConvolution
from .window import SlidingWindowLayer, check_reach, described, per_axis


@register("NdConvolution")
@register("Convolution")
class Convolution(SlidingWindowLayer):
    """y[k, o] = b[k] + sum over c and t of W[k, c, t] * x[c, o * stride - pad + t * dilation].

    `axis` holds the channels; those before it are the batch, and those after it space. Channels fall into `group`
    independent groups, so W is (num_output, channels / group, *kernel). Several bottoms, of one shape, go through
    the same filters to a top each. NdConvolution, with its `kernel_shape`, `stride_shape` and `pad_shape`, is
    video-caffe's spelling. `pad_end` is the padding after each axis, if that differs from `pad`.
    """

    bottoms = (Port("x", repeated=True),)
    tops = (Port("y", repeated=True),)
    fusion = Fusion.CONVOLUTION
    weights_by_output = True
    transposed = False
    num_output = Attribute[int]("convolution_param.num_output", required=True, at_least=1)
    group = Attribute[int]("convolution_param.group", at_least=1)
    bias_term = Attribute[bool]("convolution_param.bias_term")
    weight_filler = Attribute[pb.FillerParameter]("convolution_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("convolution_param.bias_filler")
    algotype = Attribute[int]("convolution_param.algotype")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        x = bottoms[0]
        self.check_count("tops", "top", len(self.spec.top), [len(bottoms)], f"{len(bottoms)}, one for each bottom")
        self.read_window(x)
        self.channels = x[self.channel_axis]
        if self.channels % self.group or self.num_output % self.group:
            raise self.error(
                "group must divide both the input channels and num_output",
                "convolution_param.group",
                found=f"group {self.group}, {self.channels} channels, num_output {self.num_output}",
            )
        filters, planes = (self.channels, self.num_output) if self.transposed else (self.num_output, self.channels)
        shape = (filters, planes // self.group, *self.window.kernel)
        lanewise = is_lanewise(self.group, shape[1], filters // self.group)
        weights = Parameter("weights", Filters(shape, groups=1 if lanewise else self.group), self.weight_filler)
        return [weights] + [Parameter("bias", (self.num_output,), self.bias_filler)] * self.bias_term

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, axis = bottoms[0], self.channel_axis
        self.check_same_shapes(bottoms)
        axes = axis + 1 + len(self.window.kernel)
        if len(x) != axes or x[axis] != self.channels:
            expected = f"{axes} axes, with {self.channels} channels on axis {axis}"
            raise self.shape_error("the bottom no longer fits the weights", 0, x, expected)
        top = (*x[:axis], self.num_output, *self.top_size(x))
        if self.algotype == pb.ConvolutionParameter.WINOGRAD and not WinogradTiles.options(self._filtering(x).geometry):
            raise self.error(
                "Winograd's algorithm does not fit this convolution",
                "convolution_param.algotype",
                expected="a square kernel of 2 to 7 or a line of 3, 5 or 7, stride and dilation 1, "
                "and no groups of 1, 2, 4 or 8 channels",
                fix="remove algotype",
            )
        return [top] * len(bottoms)

    def forward(self, inputs: Arrays) -> list[Array]:
        xs, (weights, *bias) = inputs[: len(self.spec.bottom)], inputs[len(self.spec.bottom) :]
        f, (bottom, _) = self._filtering(xs[0].shape), self._images(xs[0].shape)
        ys = [(f.data_gradient if self.transposed else f.forward)(x.reshape(bottom), weights) for x in xs]
        for y in ys * len(bias):
            y += bias[0].reshape(-1, *[1] * (y.ndim - 2))
        return [y.reshape(*xs[0].shape[: self.channel_axis], *y.shape[1:]) for y in ys]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        shape, (weights, *bias) = inputs[0].shape, inputs[len(tops) :]
        f, (bottom, top) = self._filtering(shape), self._images(shape)
        xs, dys = [x.reshape(bottom) for x in inputs[: len(tops)]], [dy.reshape(top) for dy in top_diffs]
        dxs = [(f.forward if self.transposed else f.data_gradient)(dy, weights).reshape(shape) for dy in dys]
        dw = reduce(np.add, map(f.weight_gradient, *((dys, xs) if self.transposed else (xs, dys))))
        db = [reduce(np.add, (dy.sum(axis=(0, *range(2, dy.ndim))) for dy in dys)) for _ in bias]
        return [*dxs, dw, *db]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        if prod(self.window.kernel[:-2]) > MOST_PLANES:
            return None
        (weights, *bias), (bottom, top) = inputs[len(bottoms) :], map(Dims.of, self._images(bottoms[0]))
        algorithm = Algorithm[pb.ConvolutionParameter.AlgoType.Name(self.algotype)]
        f = KernelConvolution(p, self._filtering(bottoms[0]), weights, algorithm)
        there, back = (f.data_gradient, f.forward) if self.transposed else (f.forward, f.data_gradient)
        xs = [reshape(p, x, bottom) for x in inputs[: len(bottoms)]]
        ys = [sum(bias, there(x)) for x in xs]

        def backward(top_diffs: Exprs) -> list[Expr]:
            dys = [p.read_often(reshape(p, dy, top)) for dy in top_diffs]
            db = [reduce(add, map(p.sum, dys)) for _ in bias]
            dw = reduce(add, map(f.weight_gradient, *((dys, xs) if self.transposed else (xs, dys))))
            return [*(reshape(p, back(dy), inputs[0].dims) for dy in dys), dw, *db]

        return Lowered([reshape(p, y, Dims.of(self.reshape(bottoms)[0])) for y in ys], backward)

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * prod(self.window.kernel) * self.channels // self.group

    def _images(self, x: Shape) -> tuple[Shape, Shape]:
        """The shapes of a bottom and a top, with one axis for the batch."""
        images = prod(x[: self.channel_axis])
        return (images, *x[self.channel_axis :]), (images, self.num_output, *self.top_size(x))

    def _filtering(self, x: Shape) -> NumpyConvolution:
        bottom, top = self._images(x)
        return NumpyConvolution(*((top, bottom) if self.transposed else (bottom, top)), self.group, self.window)


@register("Deconvolution")
class Deconvolution(Convolution):
    """The transpose of Convolution, with its settings: x[c, i] adds W[c, k, t] * x[c, i] to the output of channel k
    at i * stride - pad + t * dilation.

    W is (channels, num_output / group, *kernel). An axis of size n gives (n - 1) * stride + (kernel - 1) * dilation
    + 1 - pad - pad_end + output_padding.
    """

    fusion = Fusion.REDUCE
    weights_by_output = False  # A lane of these weights is a channel of the bottom.
    transposed = True
    output_padding = Attribute[Shape]("convolution_param.output_padding")

    def read_window(self, x: Shape) -> None:
        super().read_window(x)
        extra = per_axis(self, field := "convolution_param.output_padding", len(self.end_pad), 0)
        if np.greater_equal(extra, np.maximum(self.window.stride, self.window.dilation)).any():
            found = f"output_padding {extra}, stride {self.window.stride}, dilation {self.window.dilation}"
            raise self.error("output_padding must be smaller than the stride or the dilation", field, found=found)
        self.end_pad = tuple(map(sub, self.end_pad, extra))

    def top_size(self, x: Shape) -> Shape:
        window = self.window
        axes = zip(x[self.channel_axis + 1 :], window.stride, window.reach, window.pad, self.end_pad, strict=True)
        size = tuple((extent - 1) * stride + reach - pad - end for extent, stride, reach, pad, end in axes)
        if min(size, default=1) < 1:
            found = f"pad {described(window.pad, self.end_pad)} leaves {size}"
            raise self.error("pad removes all of the top", "convolution_param.pad", found=found, fix="use less pad")
        check_reach(self, "convolution_param", window, size, self.end_pad)
        return size

    def operations(self, top: Shape) -> int:
        axes = top[: self.channel_axis + 1] + self.window.outputs(top[self.channel_axis + 1 :], self.end_pad)
        return super().operations(axes)


@register("ConvolutionDepthwise")
@register("DepthwiseConvolution")
class Depthwise(Convolution):
    """Convolution with one group for each channel, as forks of Caffe have it. `num_output` defaults to the channels."""

    num_output = Attribute[int]("convolution_param.num_output", optional=True, at_least=1)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        channels = bottoms[0][self.resolve_axis(self.axis, bottoms[0], "convolution_param.axis")]
        if self.spec.convolution_param.HasField("group") and self.group != channels:
            raise self.error(
                "group must be the number of channels",
                "convolution_param.group",
                found=f"group {self.group}, {channels} channels",
                fix='remove group, or use type "Convolution"',
            )
        self.group, self.num_output = channels, self.num_output or channels
        return super().setup(bottoms)
