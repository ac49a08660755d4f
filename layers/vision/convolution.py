"""Convolution over any number of spatial axes."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from operator import add

import numpy as np

from ...kernels.builder import Builder
from ...kernels.convolution.geometry import Geometry, is_lanewise
from ...kernels.convolution.mosaic import Mosaic
from ...kernels.convolution.passes import Algorithm, Passes
from ...kernels.expr import Expr
from ...kernels.layout import Array, Dims, Filters, Layout, Shape
from ...kernels.moves import reshape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Fusion, Port
from ..node import Lowered, Node, Parameter
from ..registry import register
from ..window import Window, per_axis

_SCRATCH = 1 << 22
"""Values in the unrolled input of the images that NumPy takes at once: enough to hide the cost of its calls."""


@register("Convolution")
class Convolution(Node):
    """y[k, o] = b[k] + sum over c and t of W[k, c, t] * x[c, o * stride - pad + t * dilation].

    `axis` holds the channels; those before it are the batch, and those after it space. Channels fall into `group`
    independent groups, so W is (num_output, channels / group, *kernel). Several bottoms, of one shape, go through
    the same filters to a top each.
    """

    bottoms = (Port("x", repeated=True),)
    tops = (Port("y", repeated=True),)
    fusion = Fusion.CONVOLUTION
    num_output = Attribute[int]("convolution_param.num_output", required=True, at_least=1)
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
    group = Attribute[int]("convolution_param.group", at_least=1)
    axis = Attribute[int]("convolution_param.axis")
    bias_term = Attribute[bool]("convolution_param.bias_term")
    weight_filler = Attribute[pb.FillerParameter]("convolution_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("convolution_param.bias_filler")
    algotype = Attribute[int]("convolution_param.algotype")
    without_effect = ("convolution_param.force_nd_im2col",)

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        x = bottoms[0]
        if len(self.spec.top) != len(bottoms):
            expected = f"{len(bottoms)}, one for each bottom"
            raise self.error("wrong number of tops", "top", found=f"{len(self.spec.top)}", expected=expected)
        self.channel_axis = self.resolve_axis(self.axis, x, "convolution_param.axis")
        self.channels, axes = x[self.channel_axis], len(x) - self.channel_axis - 1
        self.window = Window(
            per_axis(self, "convolution_param.kernel_size", axes),
            per_axis(self, "convolution_param.stride", axes, default=1),
            per_axis(self, "convolution_param.pad", axes, default=0),
            per_axis(self, "convolution_param.dilation", axes, default=1),
        )
        if self.channels % self.group or self.num_output % self.group:
            raise self.error(
                "group must divide both the input channels and num_output",
                "convolution_param.group",
                found=f"group {self.group}, {self.channels} channels, num_output {self.num_output}",
            )
        shape = (self.num_output, self.channels // self.group, *self.window.kernel)
        lanewise = is_lanewise(self.group, shape[1], self.num_output // self.group)
        weights = Parameter("weights", Filters(shape, groups=1 if lanewise else self.group), self.weight_filler)
        return [weights] + [Parameter("bias", Layout((self.num_output,)), self.bias_filler)] * self.bias_term

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        x, axis = bottoms[0], self.channel_axis
        for index, shape in enumerate(bottoms):
            if shape != x:
                raise self.shape_error("bottom shapes differ", index, shape, f'{x}, like "{self.spec.bottom[0]}"')
        axes = axis + 1 + len(self.window.kernel)
        if len(x) != axes or x[axis] != self.channels:
            expected = f"{axes} axes, with {self.channels} channels on axis {axis}"
            raise self.shape_error("the bottom no longer fits the weights", 0, x, expected)
        outputs = self.window.outputs(x[axis + 1 :])
        if min(outputs, default=1) < 1:
            raise self.shape_error(
                "the kernel is larger than the padded input",
                0,
                x,
                expected=f"room for {self.window.reach} after padding by {self.window.pad}",
                fix="use a larger input, more pad or a smaller kernel",
            )
        if self.algotype == pb.ConvolutionParameter.WINOGRAD and not ((g := self._geometry(x)) and Mosaic.options(g)):
            raise self.error(
                "Winograd's algorithm does not fit this convolution",
                "convolution_param.algotype",
                expected="a 3x3, 5x5 or 7x7 kernel, stride and dilation 1, and no groups of 1, 2, 4 or 8 channels",
                fix="remove algotype",
            )
        return [(*x[:axis], self.num_output, *outputs)] * len(bottoms)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        xs, (weights, *bias) = inputs[: len(self.spec.bottom)], inputs[len(self.spec.bottom) :]
        filters = weights.reshape(self.group, self.num_output // self.group, -1)
        tops = []
        for x in xs:
            y = np.concatenate([filters @ columns for _, columns in self._unrolled(x, weights)])
            if bias:
                y += bias[0].reshape(self.group, -1, 1)
            tops.append(y.reshape(self.reshape([x.shape])[0]))
        return tops

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        xs, (weights, *bias) = inputs[: len(tops)], inputs[len(tops) :]
        filters = weights.reshape(self.group, self.num_output // self.group, -1)
        size = xs[0].shape[self.channel_axis + 1 :]
        outputs = self.window.outputs(size)
        dxs, dw, db = [], np.zeros_like(filters), np.zeros(self.num_output, weights.dtype)
        for x, top_diff in zip(xs, top_diffs, strict=True):
            dy, parts = top_diff.reshape(-1, *filters.shape[:2], prod(outputs)), []
            for images, columns in self._unrolled(x, weights):
                dw += (dy[images] @ columns.mT).sum(axis=0)
                taps = (filters.mT @ dy[images]).reshape(len(columns), self.channels, -1, *outputs)
                parts.append(self.window.scatter(taps, size))
            dxs.append(np.concatenate(parts).reshape(x.shape))
            db += dy.sum(axis=(0, 3)).ravel()
        return [*dxs, dw.reshape(weights.shape), *[db] * len(bias)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered | None:
        if (geometry := self._geometry(bottoms[0])) is None:
            return None
        weights, *bias = inputs[len(bottoms) :]
        passes = Passes(p, geometry, p.store(weights), Algorithm[pb.ConvolutionParameter.AlgoType.Name(self.algotype)])
        dims = Dims(geometry.n, self.channels, *(axis.inputs for axis in geometry.window))
        xs = [reshape(p, x, dims) for x in inputs[: len(bottoms)]]
        ys = [sum(bias, passes.forward(x)) for x in xs]

        def backward(top_diffs: Sequence[Expr]) -> list[Expr]:
            dys = [p.settle(reshape(p, dy, ys[0].dims)) for dy in top_diffs]
            db = [reduce(add, map(p.sum, dys)) for _ in bias]
            dw = reduce(add, map(passes.weight_gradient, xs, dys))
            return [*(reshape(p, passes.data_gradient(dy), inputs[0].dims) for dy in dys), dw, *db]

        return Lowered([reshape(p, y, Dims.of(self.reshape(bottoms)[0])) for y in ys], backward)

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * prod(self.window.kernel) * self.channels // self.group

    def _geometry(self, x: Shape) -> Geometry | None:
        """Kernels take up to two spatial axes."""
        batch, size = x[: self.channel_axis], x[self.channel_axis + 1 :]
        if len(size) > 2:
            return None
        window = self.window.for_kernels(size, self.window.outputs(size))
        return Geometry(prod(batch), self.group, self.channels // self.group, self.num_output // self.group, window)

    def _unrolled(self, x: Array, weights: Array) -> Iterator[tuple[slice, Array]]:
        """A few images at a time, as matrices (images, group, channels / group * taps, pixels)."""
        x = x.reshape(-1, *x.shape[self.channel_axis :])
        outputs = self.window.outputs(x.shape[2:])
        step = max(1, _SCRATCH // max(weights.size, self.channels * prod(self.window.kernel) * prod(outputs)))
        for first in range(0, len(x), step):
            taps = self.window.gather(x[first : first + step], outputs)
            yield slice(first, first + step), taps.reshape(len(taps), self.group, -1, prod(outputs))
