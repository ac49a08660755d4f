"""The bases of layers that are a formula of their inputs, element by element, and formulas that several share."""

from math import prod

import numpy as np

from ..kernels.ir.axis_map import AxisMap
from ..kernels.ir.expr import Expr, as_expr, broadcast, evaluate, exp, given, maximum, minimum, where
from ..kernels.ir.layout import Array, Shape
from ..kernels.ops import broadcasting
from ..kernels.ops.views import View
from ..kernels.plan.builder import Builder
from .node import Arrays, Exprs, Fusion, Gradients, LoweredViews, Node, Shapes, Views


class Elementwise(Node):
    """A layer that is a formula of its inputs. A subclass states it and its derivatives once, for both engines."""

    fusion = Fusion.ELEMENTWISE
    pure = True
    recomputes_top = False
    """Its gradient needs its inputs, so the backward pass computes the top from those again instead of keeping both."""

    def formula(self, xs: Exprs) -> Expr:
        raise NotImplementedError

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        """The gradient of each input. Prefer `y` to `xs`: the next layer usually needs it, so it costs no memory."""
        raise NotImplementedError

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_same_shapes(bottoms, "check num_output, stride and pad of the layers that make them")
        return [bottoms[0]]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [_evaluated(self.formula([given(x) for x in inputs]), *inputs)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        gradients = self.gradients([given(x) for x in inputs], given(tops[0]), given(top_diffs[0]))
        return [summed_to(_evaluated(dx, top_diffs[0]), x.shape) for dx, x in zip(gradients, inputs, strict=True)]

    def broadcast_shapes(self, inputs: Shapes) -> list[Shape]:
        """The shapes of the inputs, each with as many axes as the top."""
        return [padded(shape, max(map(len, inputs))) for shape in inputs]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        """Work in the layout of the largest input. Of equals, one that a layer has chosen beats the row-major one."""
        shapes = self.broadcast_shapes([x.shape for x in inputs])
        top, leader = np.broadcast_shapes(*shapes), max(inputs, key=lambda x: (prod(x.shape), len(x.axes.order) > 1))
        axes = leader.axes.reshaped(top) if prod(leader.shape) == prod(top) else AxisMap.standard(top)
        if any(prod(shape) < prod(top) for shape in shapes):
            axes = axes.aligned()
        xs = [broadcasting.repeat(p, x.reshaped(shape), axes) for x, shape in zip(inputs, shapes, strict=True)]
        y = View(broadcast(self.formula(xs), axes.dims), axes)
        if self.recomputes_top:
            p.forward_only(y.values)

        def backward(dys: Exprs) -> list[View]:
            dy = p.read_often(dys[0]) if inputs[1:] else dys[0]
            gradients = zip(self.gradients(xs, y.values, dy), shapes, inputs, strict=True)
            return [broadcasting.reduce(p, y.holding(dx), shape).reshaped(x.shape) for dx, shape, x in gradients]

        return LoweredViews([y], backward)


class Broadcasting(Elementwise):
    """An element-wise layer whose smaller inputs have only a run of the top's axes, and repeat along the others.

    Their `gradients` are stated for each element of the top, and summed here.
    """

    def small_axes(self, bottoms: Shapes) -> range:
        """The axes of the top that the smaller inputs have."""
        raise NotImplementedError

    def forward(self, inputs: Arrays) -> list[Array]:
        return super().forward(self._aligned(inputs))

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        gradients = zip(super().backward(self._aligned(inputs), tops, top_diffs), inputs, strict=True)
        return [dx.reshape(x.shape) for dx, x in gradients if dx is not None]

    def broadcast_shapes(self, inputs: Shapes) -> list[Shape]:
        bottoms = inputs[: len(self.spec.bottom)]
        top, axes = self.reshape(bottoms)[0], self.small_axes(bottoms)
        small = tuple(extent if axis in axes else 1 for axis, extent in enumerate(top))
        return [top if prod(shape) == prod(top) else small for shape in inputs]

    def _aligned(self, inputs: Arrays) -> list[Array]:
        return list(map(np.reshape, inputs, self.broadcast_shapes([x.shape for x in inputs])))


def _evaluated(formula: Expr, *like: Array) -> Array:
    """A formula's values in the shape and type of these arrays, which one of constants alone would lack."""
    values = evaluate(formula).astype(np.result_type(np.float32, *like), copy=False)
    return np.broadcast_to(values, np.broadcast_shapes(*(array.shape for array in like)))


def absolute(x: Expr) -> Expr:
    return where(x < 0, -x, x)


def clip(x: Expr, low: float, high: float) -> Expr:
    return minimum(maximum(x, low), high)


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def power(x: Expr, exponent: float) -> Expr:
    """x to a power, as C's pow: a negative base gives a number with a whole exponent, and NaN with any other."""
    if exponent % 1:
        return x**exponent
    if exponent <= 0:
        return 1 / power(x, -exponent) if exponent else as_expr(1)
    if exponent % 2:
        return x if exponent == 1 else x * power(x, exponent - 1)
    return power(x * x, exponent / 2) if exponent <= 32 else absolute(x) ** exponent


def padded(shape: Shape, rank: int) -> Shape:
    """The shape with axes of one in front, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def summed_to(x: Array, shape: Shape) -> Array:
    """The sum over the axes along which an array of `shape` is repeated to match `x`."""
    axes = tuple(axis for axis, extent in enumerate(padded(shape, x.ndim)) if extent != x.shape[axis])
    return np.asarray(x.sum(axes, np.float64), x.dtype).reshape(shape) if axes else x.reshape(shape)
