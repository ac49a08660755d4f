"""The bases of layers that are a formula of their inputs, element by element, and formulas that several share."""

from math import prod

import numpy as np

from ..kernels.ir.expr import Expr, as_expr, broadcast, evaluate, exp, given, maximum, minimum, where
from ..kernels.ir.layout import Array, Dims, Shape
from ..kernels.ops.moves import reshape
from ..kernels.ops.pooling import sum_to
from ..kernels.plan.builder import Builder
from .node import Arrays, Exprs, Fusion, Gradients, Lowered, Node, Shapes


class Elementwise(Node):
    """A layer that is a formula of its inputs. A subclass states it and its derivatives once, for both engines."""

    fusion = Fusion.ELEMENTWISE
    pure = True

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

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        dims = max((x.dims for x in inputs), key=prod)
        y = broadcast(self.formula(inputs), dims)

        def backward(dys: Exprs) -> list[Expr]:
            dy = p.read_often(dys[0]) if inputs[1:] else dys[0]
            return [broadcast(gradient, dims) for gradient in self.gradients(inputs, y, dy)]

        return Lowered([y], backward)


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

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        top, (whole, small) = self.reshape(bottoms)[0], map(Dims.of, self._shapes(bottoms))
        large, axes = whole, self.small_axes(bottoms)
        if small.pixels not in (1, whole.pixels):  # kernels repeat all the pixels or none: take the axes for channels
            large, small = Dims(prod(top[: axes.start]), prod(small), prod(top[axes.stop :])), Dims(c=prod(small))
        xs = [reshape(p, x, large) if prod(x.dims) == prod(top) else p.read_often(reshape(p, x, small)) for x in inputs]
        inner = super().lower(p, xs, bottoms)

        def backward(dys: Exprs) -> list[Expr]:
            gradients = zip(inner.backward([reshape(p, dys[0], large)]), xs, inputs, strict=True)
            return [reshape(p, sum_to(p, dx, x.dims), own.dims) for dx, x, own in gradients if dx is not None]

        return Lowered([reshape(p, inner.tops[0], whole)], backward)

    def _shapes(self, bottoms: Shapes) -> tuple[Shape, Shape]:
        """The shapes of the top, and of a smaller input with as many axes."""
        top, axes = self.reshape(bottoms)[0], self.small_axes(bottoms)
        return top, tuple(extent if axis in axes else 1 for axis, extent in enumerate(top))

    def _aligned(self, inputs: Arrays) -> list[Array]:
        top, small = self._shapes([x.shape for x in inputs[: len(self.spec.bottom)]])
        return [x.reshape(top if x.size == prod(top) else small) for x in inputs]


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
