"""Losses that compare each prediction with a target of its own."""

from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, Operand, equal, evaluate, exp, floor, given, log, maximum, sign, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.moves import reshape
from ...kernels.ops.pooling import sum_to
from ...kernels.plan.builder import Builder, HostCall
from ...proto import caffe_pb2 as pb
from ..elementwise import absolute
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Port, Shapes, register
from .bases import LEAST_MISS, NormalizedLoss, or_one


class PointwiseLoss(Node):
    """A loss with a term for each element. A subclass states it and its derivatives once, for both engines.

    The bottoms need only agree in their batch size and their count, as in Caffe.
    """

    tops = (Port("loss"),)
    fusion = Fusion.REDUCE
    is_loss = True

    def terms(self, xs: Exprs) -> tuple[Expr, list[Expr]]:
        """Each element's loss, and its derivative by each of the leading bottoms that have one."""
        raise NotImplementedError

    def sample_sums(self, xs: Exprs) -> list[Expr]:
        """Formulas to be summed over each sample. `terms` gets those sums after the bottoms."""
        return []

    def divisor(self, xs: Exprs, shape: Shape) -> float | Expr:
        """What the sum is divided by: a number, or a formula to be summed over the elements."""
        return prod(shape[:1]) or 1

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        for index, shape in enumerate(bottoms):
            if prod(shape[:1]) != prod(bottoms[0][:1]) or prod(shape) != prod(bottoms[0]):
                expected = f'as many samples and values as "{self.spec.bottom[0]}", which is {bottoms[0]}'
                raise self.shape_error("bottom shapes differ", index, shape, expected)
        return [()]

    def forward(self, inputs: Arrays) -> list[Array]:
        losses, _, divisor = self._given(inputs)
        return [np.asarray(evaluate(losses).sum(dtype=np.float64) / divisor, inputs[0].dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        _, slopes, divisor = self._given(inputs)
        pairs = zip(slopes, inputs, strict=False)
        gradients = [(evaluate(slope) * (top_diffs[0] / divisor)).reshape(x.shape) for slope, x in pairs]
        return [*gradients, *[None] * (len(inputs) - len(slopes))]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        xs = [p.read_often(reshape(p, x, inputs[0].dims)) for x in inputs]
        xs += [sum_to(p, each, Dims(each.dims.n)) for each in self.sample_sums(xs)]
        (losses, slopes), count = self.terms(xs), self.divisor(xs, bottoms[0])
        divisor = or_one(sum_to(p, count, Dims())) if isinstance(count, Expr) else count

        def backward(dys: Exprs) -> list[Expr | None]:
            pairs = zip(slopes, inputs, strict=False)
            gradients = [reshape(p, slope * (dys[0] / divisor), x.dims) for slope, x in pairs]
            return [*gradients, *[None] * (len(inputs) - len(slopes))]

        return Lowered([sum_to(p, losses, Dims()) / divisor], backward)

    def _given(self, inputs: Arrays) -> tuple[Expr, list[Expr], float]:
        xs = [given(x.reshape(prod(x.shape[:1]), prod(x.shape[1:]))) for x in inputs]
        xs += [given(evaluate(each).sum(1, inputs[0].dtype, keepdims=True)) for each in self.sample_sums(xs)]
        count = self.divisor(xs, inputs[0].shape)
        return *self.terms(xs), (float(evaluate(count).sum()) or 1) if isinstance(count, Expr) else count


@register("EuclideanLoss")
class EuclideanLoss(PointwiseLoss):
    """loss = sum of (a - b)² / 2N."""

    bottoms = (Port("a"), Port("b"))

    def terms(self, xs: Exprs) -> tuple[Expr, list[Expr]]:
        difference = xs[0] - xs[1]
        return difference * difference * 0.5, [difference, -difference]


@register("L1Loss")
class L1Loss(PointwiseLoss):
    """loss = sum of |a - b| / N."""

    bottoms = (Port("a"), Port("b"))

    def terms(self, xs: Exprs) -> tuple[Expr, list[Expr]]:
        difference = xs[0] - xs[1]
        return absolute(difference), [sign(difference), -sign(difference)]


@register("SmoothL1Loss")
class SmoothL1Loss(PointwiseLoss):
    """loss = sum of outside * f(inside * (a - b)) / N, the box loss of Fast R-CNN. Both weights default to 1.

    f(d) = (sigma * d)² / 2 where |d| < 1 / sigma², and |d| - 1 / (2 sigma²) elsewhere. `normalization: NONE` leaves
    out the division by N, and the other modes mean N, as in Intel Caffe.
    """

    bottoms = (
        Port("a"),
        Port("b"),
        Port("inside", optional=True, differentiable=False),
        Port("outside", optional=True, differentiable=False),
    )
    sigma = Attribute[float]("smooth_l1_loss_param.sigma", at_least=1e-6)
    normalization = Attribute[int]("loss_param.normalization")

    def terms(self, xs: Exprs) -> tuple[Expr, list[Expr]]:
        weights: list[Operand] = [*xs[2:], 1, 1]
        inside, outside = weights[:2]
        d, steepness = (xs[0] - xs[1]) * inside, self.sigma**2
        size = absolute(d)
        losses = where(size >= 1 / steepness, size - 0.5 / steepness, d * d * (0.5 * steepness))
        slope = where(size >= 1 / steepness, sign(d), d * steepness) * inside * outside
        return losses * outside, [slope, -slope]

    def divisor(self, xs: Exprs, shape: Shape) -> float | Expr:
        return 1 if self.normalization == pb.LossParameter.NONE else super().divisor(xs, shape)


@register("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLoss(NormalizedLoss, PointwiseLoss):
    """loss = sum of -t log p - (1 - t) log(1 - p), where p = sigmoid(scores), over N.

    `normalization` chooses another count, as in SoftmaxWithLoss. A target whose whole part is `ignore_label` does not
    count. Others outside 0 to 1, which leave the loss without a minimum, draw a warning.

    For the focal loss (Lin et al., 2017), `focal_gamma` multiplies each term by (t (1 - p) + (1 - t) p)^gamma, and
    `focal_alpha` by t alpha + (1 - t) (1 - alpha).
    """

    bottoms = (Port("scores"), Port("targets", differentiable=False))
    default_mode = pb.LossParameter.BATCH_SIZE
    ignore_label = Attribute[int | None]("loss_param.ignore_label", optional=True)
    focal_gamma = Attribute[float]("loss_param.focal_gamma", at_least=0)
    focal_alpha = Attribute[float | None]("loss_param.focal_alpha", optional=True, at_least=0, at_most=1)

    def terms(self, xs: Exprs) -> tuple[Expr, list[Expr]]:
        x, targets = xs
        tail = exp(-absolute(x))
        losses = maximum(x, 0) - x * targets + log(1 + tail)
        yes, no = where(x > 0, 1, tail) / (1 + tail), where(x > 0, tail, 1) / (1 + tail)
        slopes = yes - targets
        if self.focal_gamma:
            miss = maximum(targets * no + (1 - targets) * yes, LEAST_MISS)
            slopes += losses * (1 - targets * 2) * (yes * no / miss) * self.focal_gamma
            losses, slopes = (each * miss**self.focal_gamma for each in (losses, slopes))
        if self.focal_alpha is not None:
            weights = targets * self.focal_alpha + (1 - targets) * (1 - self.focal_alpha)
            losses, slopes = losses * weights, slopes * weights
        return self._counted(targets, losses), [self._counted(targets, slopes)]

    def divisor(self, xs: Exprs, shape: Shape) -> float | Expr:
        fixed = self.fixed_divisor(prod(shape[:1]), prod(shape))
        return fixed or ((prod(shape) or 1) if self.ignore_label is None else self._counted(xs[1], 1))

    def forward(self, inputs: Arrays) -> list[Array]:
        self._check(inputs[1])
        return super().forward(inputs)

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        targets = p.store(inputs[1])
        p.add(HostCall("label check", lambda: self._check(targets.read()), reads=[targets]))
        return super().lower(p, inputs, bottoms)

    def _counted(self, targets: Expr, values: Operand) -> Expr:
        if self.ignore_label is None:
            assert isinstance(values, Expr)
            return values
        return where(equal(sign(targets) * floor(absolute(targets)), self.ignore_label), 0, values)

    def _check(self, targets: Array) -> None:
        stray = targets[(targets < 0) | (targets > 1)]
        if np.any(np.trunc(stray) != self.ignore_label):
            self.warn("some targets are outside 0 to 1: scale them, or set ignore_label", "bottom[1]")


@register("SigmoidCrossEntropyBalanceLoss")
class SigmoidCrossEntropyBalanceLoss(SigmoidCrossEntropyLoss):
    """SigmoidCrossEntropyLoss in which, within each sample, each class is weighted by the other one's share.

    It is the loss of HED, RCF and OSVOS. Only targets of 0 and 1 count. `negative_weight` also multiplies the terms of
    the zeros.
    """

    negative_weight = Attribute[float]("balance_param.negative_weight", at_least=0)

    def sample_sums(self, xs: Exprs) -> list[Expr]:
        return [self._counted(xs[1], where(equal(xs[1], target), 1, 0)) for target in (0, 1)]

    def terms(self, xs: Exprs) -> tuple[Expr, list[Expr]]:
        (losses, (slopes,)), (targets, zeros, ones) = super().terms(xs[:2]), xs[1:]
        weights = where(equal(targets, 1), zeros, where(equal(targets, 0), ones * self.negative_weight, 0))
        weights /= maximum(zeros + ones, 1)
        return losses * weights, [slopes * weights]
