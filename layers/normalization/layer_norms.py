"""LayerNorm, RMSNorm, GroupNorm and InstanceNorm, which normalise runs of consecutive values, alike in both phases."""

from math import prod
from typing import ClassVar

import numpy as np

from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, Operand, as_expr, cast, double, load, maximum, result, sqrt, total
from ...kernels.ir.layout import Array, Shape
from ...kernels.ir.tensor import DOUBLE, FLOAT
from ...kernels.ops.channels import ChannelReduction, GroupSums
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ..elementwise import summed_to
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, LoweredViews, Node, Parameter, Shapes, Views, register


class _Norm(Node):
    """The base of norms that bring each run of `run_length` values to a variance of 1, and then scale and shift."""

    fusion = Fusion.REDUCE
    centres: ClassVar[bool] = True
    """The mean of each run is taken away first."""
    eps: Attribute[float]
    scale_term: Attribute[bool]
    bias_term: Attribute[bool]

    def affine_axes(self, x: Shape) -> slice:
        """The axes of x that the scale and the bias have."""
        raise NotImplementedError

    def run_length(self, x: Shape) -> int:
        """How many values share a mean and a variance."""
        raise NotImplementedError

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.affine_shape = bottoms[0][self.affine_axes(bottoms[0])]
        scale, bias = Parameter("scale", self.affine_shape, {"value": 1}), Parameter("bias", self.affine_shape)
        return [scale] * self.scale_term + [bias] * self.bias_term

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        axes = self.affine_axes(x)
        if (self.scale_term or self.bias_term) and x[axes] != self.affine_shape:
            expected = f"{self.affine_shape} from axis {axes.start} on"
            raise self.shape_error("the bottom no longer fits the parameters", 0, x, expected)
        return [x]

    def forward(self, inputs: Arrays) -> list[Array]:
        x = inputs[0]
        y = self._normalized(x)[0].reshape(x.shape)
        if self.scale_term:
            y = y * inputs[1].reshape(self._aligned(x.shape))
        return [y + inputs[-1].reshape(self._aligned(x.shape)) if self.bias_term else y]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, (dy,) = inputs[0], top_diffs
        (unit, gain), aligned = self._normalized(x), self._aligned(x.shape)
        dunit = (dy * inputs[1].reshape(aligned) if self.scale_term else dy).reshape(unit.shape)
        dx = (self._centred(dunit) - unit * _mean(dunit * unit)) * gain
        terms = [dy * unit.reshape(x.shape)] * self.scale_term + [dy] * self.bias_term
        return [dx.reshape(x.shape), *(summed_to(term, aligned).reshape(self.affine_shape) for term in terms)]

    def _affine(self, unit: Expr, parameters: Views) -> tuple[Expr, Operand]:
        """The top's formula, and the scale."""
        scale = parameters[0].values if self.scale_term else 1
        return unit * scale + (parameters[-1].values if self.bias_term else 0), scale

    def _normalized(self, x: Array) -> tuple[Array, Array]:
        """The normalised runs as rows, and what each was multiplied by."""
        rows = self._centred(x.reshape(-1, self.run_length(x.shape)))
        gain = (_mean(rows * rows) + self.eps) ** -0.5
        return rows * gain, gain

    def _centred(self, rows: Array) -> Array:
        return rows - _mean(rows) if self.centres else rows

    def _aligned(self, x: Shape) -> Shape:
        """The shape in which the scale and the bias broadcast to x."""
        return (*self.affine_shape, *[1] * (len(x) - self.affine_axes(x).stop))


@register("LayerNorm")
class LayerNorm(_Norm):
    """y = (x - mean) / sqrt(variance + eps) * scale + bias, over the axes from `axis` on (Ba et al., 2016).

    The scale and the bias are learned, from 1 and 0, and have the shape of those axes.
    """

    axis = Attribute[int]("layer_norm_param.axis")
    eps = Attribute[float]("layer_norm_param.eps", at_least=0)
    scale_term = Attribute[bool]("layer_norm_param.scale_term")
    bias_term = Attribute[bool]("layer_norm_param.bias_term")

    def affine_axes(self, x: Shape) -> slice:
        return slice(self.resolve_axis(self.axis, x, type(self).axis.path), len(x))

    def run_length(self, x: Shape) -> int:
        return prod(x[self.affine_axes(x)])

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        """Only the moments take passes of their own. The products on either side do the rest as they read and write."""
        shape = inputs[0].shape
        x = inputs[0].with_channels(p, range(self.affine_axes(shape).start, len(shape)))

        values, share = p.read_often(x.values), 1 / x.values.dims.c

        def means(terms: Expr, others: Expr) -> tuple[Expr, Expr]:
            """Of the first, if the norm centres, and of the others, in one pass."""
            if not self.centres:
                return as_expr(0), p.run(ChannelReduction.over(others, p.machine)) * share
            first = p.run(ChannelReduction.over(terms, p.machine, second=others))
            return load(p.store(first * share)), p.second_result(first, FLOAT) * share

        deviation = values - result(values.dims) * share if self.centres else values
        mean, variance = means(values, deviation * deviation)
        gain = load(p.store(1 / sqrt(variance + self.eps)))
        unit = (values - mean if self.centres else values) * gain
        y, scale = self._affine(unit, inputs[1:])

        def backward(dys: Exprs) -> list[View | Expr]:
            dy = p.read_often(dys[0])
            learned = [p.sum(term) for term in [dy * unit] * self.scale_term + [dy] * self.bias_term]
            dunit = dy * scale
            centre, along = means(dunit, dunit * unit)
            return [x.holding((dunit - unit * load(p.store(along)) - centre) * gain), *learned]

        return LoweredViews([x.holding(y)], backward)


@register("RMSNorm")
class RMSNorm(LayerNorm):
    """y = x / sqrt(mean of x² + eps) * scale, over the axes from `axis` on (Zhang and Sennrich, 2019).

    The scale is learned, from 1, and has the shape of those axes. `bias_term` adds a learned bias.
    """

    centres = False
    axis = Attribute[int]("rms_norm_param.axis")
    eps = Attribute[float]("rms_norm_param.eps", at_least=0)
    scale_term = Attribute[bool]("rms_norm_param.scale_term")
    bias_term = Attribute[bool]("rms_norm_param.bias_term")


class _ChannelNorm(_Norm):
    """The base of norms over groups of a sample's channels, with a scale and a bias for each channel."""

    def groups(self, x: Shape) -> int:
        raise NotImplementedError

    def affine_axes(self, x: Shape) -> slice:
        if len(x) < 2:
            raise self.shape_error(f"{self.type} needs channels", 0, x, "(N, C, …)")
        if x[1] % self.groups(x):
            raise self.shape_error("group does not divide the channels", 0, x, f"a multiple of {self.groups(x)}")
        return slice(1, 2)

    def run_length(self, x: Shape) -> int:
        return prod(x[1:]) // self.groups(x)

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        """The kernels that make x and dy also sum them: x in float64, since the mean may dwarf the deviation."""
        shape = inputs[0].shape
        x = inputs[0].to(p, AxisMap.standard(shape))

        def mean(sums: Expr) -> Expr:
            return p.run(GroupSums(sums, shape[0], shape[1] // self.groups(shape)), DOUBLE) / self.run_length(shape)

        wide = double(p.read_often(x.values))
        linear, squares = map(mean, [p.partial_sums(wide), p.partial_sums(wide * wide)])
        gain = load(p.store(1 / sqrt(maximum(squares - linear * linear, 0) + self.eps)))
        unit = (x.values - load(p.store(cast(linear, FLOAT)))) * gain
        y, scale = self._affine(unit, inputs[1:])

        def backward(dys: Exprs) -> list[View | Expr]:
            dy = p.read_often(dys[0])
            plain, weighted = p.partial_sums(dy), p.partial_sums(dy * unit)
            centre, along = (load(p.store(mean(sums * scale))) for sums in (plain, weighted))
            learned = [total(sums.data) for sums in [weighted] * self.scale_term + [plain] * self.bias_term]
            return [x.holding((dy * scale - centre - unit * along) * gain), *learned]

        return LoweredViews([x.holding(y)], backward)


@register("GroupNorm")
class GroupNorm(_ChannelNorm):
    """y = (x - mean) / sqrt(variance + eps) * scale + bias, over each group of a sample's channels (Wu and He, 2018).

    x is (N, C, …), and `group` is the number of groups. Each channel learns a scale and a bias, from 1 and 0.
    """

    group = Attribute[int]("group_norm_param.group", required=True, at_least=1)
    eps = Attribute[float]("group_norm_param.eps", at_least=0)
    scale_term = Attribute[bool]("group_norm_param.scale_term")
    bias_term = Attribute[bool]("group_norm_param.bias_term")

    def groups(self, x: Shape) -> int:
        return self.group


@register("InstanceNorm")
class InstanceNorm(_ChannelNorm):
    """GroupNorm with a group for each channel (Ulyanov et al., 2016). It keeps no running statistics."""

    eps = Attribute[float]("instance_norm_param.eps", at_least=0)
    scale_term = Attribute[bool]("instance_norm_param.scale_term")
    bias_term = Attribute[bool]("instance_norm_param.bias_term")

    def groups(self, x: Shape) -> int:
        return x[1]


def _mean(rows: Array) -> Array:
    return np.asarray(rows.mean(1, np.float64, keepdims=True), rows.dtype)
