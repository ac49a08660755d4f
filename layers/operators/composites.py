"""Layers that only expand into others, which then fuse as usual."""

import math
from collections.abc import Sequence
from typing import Any

from ...kernels.ir.layout import Shape
from ..composite import Composite, Typed
from ..dtypes import ANY, FLOATS, DType, alike
from ..node import Attribute, Fusion, Port, Shapes, register
from .pointwise import broadcast_shape

_MOST_TERMS = 1000


def _in_float32(op: Any, x: Typed) -> Typed:
    """x cast to float32, so that the expansion's result is rounded only once."""
    return x if x.dtype is DType.FLOAT32 else op.Cast(x, dst_type=DType.FLOAT32)


@register("Div")
class Div(Composite):
    """y = a / b. The shapes broadcast as in NumPy.

    It becomes Mul by Power(-1), which rounds twice, and overflows where |b| is below 3e-39.
    """

    bottoms = (Port("a"), Port("b"))
    fusion = Fusion.ELEMENTWISE
    signatures = alike(FLOATS)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [broadcast_shape(self, bottoms)]

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        a, b = bottoms
        return [op.Mul(_in_float32(op, a), op.Power(b, power=-1))]


@register("ZerosLike")
class ZerosLike(Composite):
    """Zeros of the shape and type of x, also where x is infinite or NaN. It becomes Power with a scale of 0."""

    fusion = Fusion.ELEMENTWISE
    signatures = alike(ANY)

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        return [op.Power(_in_float32(op, bottoms[0]), scale=0)]


@register("GkDropOut")
class GkDropOut(Composite):
    """Dropout by given draws: mask = (u <= keep_prob) as 0 or 1, and y = x / keep_prob * mask, in either phase.

    u has the shape of x, and usually comes from Uniform. u and keep_prob are compared in the type of x. It expands
    into Const, LessEqual, Cast, Power and Mul, which run as one kernel.
    """

    bottoms = (Port("x"), Port("u", differentiable=False))
    tops = (Port("y"), Port("mask", optional=True, differentiable=False))
    fusion = Fusion.ELEMENTWISE
    signatures = tuple(signature._replace(bottoms=(*signature.bottoms, FLOATS)) for signature in alike(FLOATS))
    keep_prob = Attribute[float]("gk_dropout_param.keep_prob", required=True, above=0, at_most=1)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_same_shapes(bottoms)
        return [bottoms[0] for _ in self.top_ports]

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        x, u = bottoms
        draws = u if u.dtype is x.dtype else op.Cast(u, dst_type=x.dtype)
        mask = op.Cast(op.LessEqual(draws, op.Const(value=[self.keep_prob], dtype=x.dtype)), dst_type=DType.FLOAT32)
        return [op.Mul(op.Power(x, scale=1 / self.keep_prob), mask), mask][: len(self.top_ports)]


@register("PNorm")
class PNorm(Composite):
    """(sum of x^p)^(1/p) over each `group` of neighbouring channels: (N, C, ...) becomes (N, C / group, ...).

    It expands into Power, Reshape, ReduceSum and Power. x keeps its sign, so unless p is even, put AbsVal before it.
    The gradient of a group of zeros is zero, or 1 for p = 1.
    """

    fusion = Fusion.REDUCE
    signatures = alike(FLOATS)
    p = Attribute[float]("pnorm_param.p", required=True, above=0)
    group = Attribute[int]("pnorm_param.group", required=True, at_least=1)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if len(x) < 2 or x[1] % self.group:
            expected = f"(N, C, ...), with C a multiple of {self.group}"
            raise self.shape_error("the channels do not divide by group", 0, x, expected)
        return [(x[0], x[1] // self.group, *x[2:])]

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        (x,) = bottoms
        shape = {"dim": [x.shape[1] // self.group, self.group]}
        groups = op.Reshape(op.Power(x, power=self.p), shape=shape, axis=1, num_axes=1)
        return [op.Power(op.ReduceSum(groups, axis=[2]), power=1 / self.p)]


@register("PixelShuffle")
class PixelShuffle(Composite):
    """Channels become pixels: with r = `factor`, (N, C * r * r, H, W) becomes (N, C, H * r, W * r).

    Row i and column j of each square come from channel (c * r + i) * r + j, as in PyTorch, or without `channels_first`
    from channel (i * r + j) * C + c. It expands into Reshape and Permute.
    """

    signatures = alike(FLOATS)
    factor = Attribute[int]("pixel_shuffle_param.factor", required=True, at_least=1)
    channels_first = Attribute[bool]("pixel_shuffle_param.channels_first")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_four_axes(bottoms)
        (n, c, h, w), r = bottoms[0], self.factor
        if c % (r * r):
            expected = f"a multiple of {r * r} channels"
            raise self.shape_error("the channels do not fill squares of factor", 0, bottoms[0], expected)
        return [(n, c // (r * r), h * r, w * r)]

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        (x,), r = bottoms, self.factor
        (_, c, h, w), (top,) = x.shape, self.reshape([x.shape])
        if self.channels_first:
            return [_rearranged(op, x, (c // (r * r), r, r, h, w), (1, 4, 2, 5, 3), top)]
        return [_rearranged(op, x, (r, r, c // (r * r), h, w), (3, 4, 1, 5, 2), top)]


@register("PixelUnshuffle")
class PixelUnshuffle(Composite):
    """The reverse of PixelShuffle: with r = `factor`, (N, C, H * r, W * r) becomes (N, C * r * r, H, W)."""

    signatures = alike(FLOATS)
    factor = Attribute[int]("pixel_unshuffle_param.factor", required=True, at_least=1)
    channels_first = Attribute[bool]("pixel_unshuffle_param.channels_first")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_four_axes(bottoms)
        (n, c, h, w), r = bottoms[0], self.factor
        if h % r or w % r:
            expected = f"a height and width that are multiples of {r}"
            raise self.shape_error("the image does not divide by factor", 0, bottoms[0], expected)
        return [(n, c * r * r, h // r, w // r)]

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        (x,), r = bottoms, self.factor
        (top,), order = self.reshape([x.shape]), (1, 3, 5, 2, 4) if self.channels_first else (3, 5, 1, 2, 4)
        return [_rearranged(op, x, (x.shape[1], top[2], r, top[3], r), order, top)]


def _rearranged(op: Any, x: Typed, axes: Shape, order: Shape, top: Shape) -> Any:
    """x with each sample split into these axes, which are put in another order and joined again."""
    moved = op.Permute(op.Reshape(x, shape={"dim": [0, *axes]}), order=[0, *order])
    return op.Reshape(moved, shape={"dim": [0, *top[1:]]})


@register("ExpMean")
class ExpMean(Composite):
    """y = the mean over i = first ... last of c^-i * exp(c^i * x^p), where c is `decay`.

    It expands into Power, Const, Mul, Exp, Concat and ReduceMean, for at most 1,000 terms.
    """

    signatures = alike(FLOATS)
    p = Attribute[float]("exp_mean_param.p", required=True)
    first = Attribute[int]("exp_mean_param.first", required=True)
    last = Attribute[int]("exp_mean_param.last", required=True)
    decay = Attribute[float]("exp_mean_param.decay", above=0)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if not 0 <= self.last - self.first < _MOST_TERMS:
            expected = f"from {self.first} to {self.first + _MOST_TERMS - 1}"
            raise self.error("last is out of range", "exp_mean_param.last", found=f"{self.last}", expected=expected)
        if abs(math.log2(self.decay)) * max(abs(self.first), abs(self.last)) > 126:
            fix = "bring decay nearer to 1, or first and last nearer to 0"
            raise self.error("a power of decay is beyond the range of float32", "exp_mean_param", fix=fix)
        return [bottoms[0]]

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        base = op.Power(bottoms[0], power=self.p)
        one_more_axis = {"dim": [1] * (len(base.shape) + 1)}  # Broadcasting gives it to each term, for Concat.
        terms = []
        for i in range(self.first, self.last + 1):
            grown = op.Exp(op.Mul(base, op.Const(value=[self.decay**i])))
            terms.append(op.Mul(grown, op.Const(value=[self.decay**-i], shape=one_more_axis)))
        return [op.ReduceMean(op.Concat(*terms, axis=0), axis=[0])]
