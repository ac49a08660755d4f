"""The soft Dice loss (Milletari et al., 2016), for masks in which some classes are rare."""

from collections.abc import Callable
from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, channel_index, equal, evaluate, exp, given, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.ops.moves import reshape
from ...kernels.ops.pooling import sum_to
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ..indexing.gather import check_values
from ..node import (
    Arrays,
    Attribute,
    Exprs,
    Fusion,
    Gradients,
    Lowered,
    LoweredViews,
    Node,
    Port,
    Shapes,
    Views,
    register,
)
from ..normalization.softmax import lower_softmax, softmax
from .bases import Labelled


class Dice(Node):
    """loss = the mean, over samples and channels, of 1 - (2 sum(p t) + smoothing) / (sum(p) + sum(t) + smoothing).

    The sums are over one sample's positions, so the loss does not depend on how ranks share a batch.
    """

    tops = (Port("loss"),)
    fusion = Fusion.REDUCE
    is_loss = True
    smoothing = Attribute[float]("loss_param.dice_smoothing", at_least=1e-6)
    ignore_label = Attribute[int | None]("loss_param.ignore_label", optional=True)

    def operands(self, inputs: Arrays) -> tuple[Array, Array]:
        """The probabilities and the targets, as (N, C, positions). Both are 0 at positions that do not count."""
        raise NotImplementedError

    def through_activation(self, probabilities: Array, slopes: Array) -> Array:
        """The gradient of the scores, from that of their probabilities."""
        raise NotImplementedError

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if len(bottoms[0]) < 3:
            raise self.shape_error("the scores are no map", 0, bottoms[0], "(N, C) and one or more axes of positions")
        return [()]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.asarray(self._evaluated(*self.operands(inputs))[0].mean(), inputs[0].dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        probabilities, targets = self.operands(inputs)
        losses, slopes = self._evaluated(probabilities, targets)
        gradient = self.through_activation(probabilities, slopes) * (top_diffs[0] / losses.size)
        return [gradient.reshape(inputs[0].shape), None]

    def _formulas(self, probabilities: Expr, targets: Expr, add_up: Callable[[Expr], Expr]) -> tuple[Expr, Expr]:
        """The loss of each sample and channel, and its derivative by each probability."""
        size = add_up(probabilities + targets) + self.smoothing
        overlap = (add_up(probabilities * targets) * 2 + self.smoothing) / size
        return 1 - overlap, (overlap - targets * 2) / size

    def _evaluated(self, probabilities: Array, targets: Array) -> list[Array]:
        def add_up(terms: Expr) -> Expr:
            return given(evaluate(terms).sum(2, keepdims=True))

        return list(map(evaluate, self._formulas(given(probabilities), given(targets), add_up)))

    def _lower_loss(self, p: Builder, probabilities: Expr, targets: Expr) -> tuple[Expr, Expr]:
        """The loss, and its derivative by each probability."""
        each = Dims(*probabilities.dims[:2])
        losses, slopes = self._formulas(probabilities, targets, lambda terms: p.read_often(sum_to(p, terms, each)))
        return sum_to(p, losses, Dims()) / prod(each), slopes * (1 / prod(each))


@register("DiceLoss")
class DiceLoss(Dice, Labelled):
    """loss = the mean, over samples and classes, of 1 - (2 sum(p t) + s) / (sum(p) + sum(t) + s).

    p is the softmax of the scores along axis 1, t is 1 for a position's class, and s is `dice_smoothing`. The sums are
    over the positions of one sample, without those of `ignore_label`.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False))

    def class_axis(self, scores: Shape) -> int:
        return 1

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        tops = super().reshape(bottoms)
        if bottoms[0][1] < 2:
            fix = "for a single channel, use SigmoidDiceLoss"
            raise self.shape_error("a softmax needs several classes", 0, bottoms[0], "2 or more channels", fix)
        self.check_shapes(bottoms)
        return tops

    def operands(self, inputs: Arrays) -> tuple[Array, Array]:
        scores, labels, counted = self._arranged(inputs)
        is_label = counted & (np.arange(scores.shape[1])[:, None] == labels)
        return np.where(counted, softmax(scores, 1), 0), is_label.astype(scores.dtype)

    def through_activation(self, probabilities: Array, slopes: Array) -> Array:
        return np.asarray(probabilities * (slopes - (slopes * probabilities).sum(1, keepdims=True)))

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews | None:
        scores, labels = inputs
        return super().lower_views(p, [View.standard(scores.to_standard(p), scores.shape), labels])

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, labels, counted = self._lowered(p, inputs)
        probabilities = p.read_often(where(counted > 0, lower_softmax(p, x), 0))
        loss, slopes = self._lower_loss(p, probabilities, where(equal(channel_index(x.dims.c), labels), counted, 0))

        def backward(dys: Exprs) -> list[Expr | None]:
            mean = p.run(ChannelReduction.over(slopes * probabilities, p.machine))
            return [probabilities * (slopes - mean) * dys[0], None]

        return Lowered([loss], backward)


@register("SigmoidDiceLoss")
class SigmoidDiceLoss(Dice):
    """DiceLoss for masks that may overlap, or for just one: p = sigmoid(scores), and each score has a target t.

    Targets are from 0 to 1, or `ignore_label`.
    """

    bottoms = (Port("scores"), Port("targets", differentiable=False))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        scores, targets = bottoms
        if scores[:1] != targets[:1] or prod(scores) != prod(targets):
            raise self.shape_error("the targets do not match the scores", 1, targets, f"{scores}")
        return super().reshape(bottoms)

    def operands(self, inputs: Arrays) -> tuple[Array, Array]:
        self._check(inputs[1])
        probabilities, targets = self._counted(*(given(x.reshape(*inputs[0].shape[:2], -1)) for x in inputs))
        return evaluate(probabilities), evaluate(targets)

    def through_activation(self, probabilities: Array, slopes: Array) -> Array:
        return np.asarray(slopes * probabilities * (1 - probabilities))

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, targets = inputs
        check_values(p, targets, self._check)
        probabilities, targets = map(p.read_often, self._counted(x, reshape(p, targets, x.dims)))
        loss, slopes = self._lower_loss(p, probabilities, targets)
        return Lowered([loss], lambda dys: [slopes * probabilities * (1 - probabilities) * dys[0], None])

    def _counted(self, x: Expr, targets: Expr) -> tuple[Expr, Expr]:
        probabilities = 1 / (1 + exp(-x))
        if self.ignore_label is None:
            return probabilities, targets
        ignored = equal(targets, self.ignore_label)
        return where(ignored, 0, probabilities), where(ignored, 0, targets)

    def _check(self, targets: Array) -> None:
        stray = targets[(targets < 0) | (targets > 1)]
        if (stray := stray[stray != self.ignore_label]).size:
            fix = "scale the targets, or set ignore_label"
            raise self.error(f"a target is {stray.flat[0]:g}", "bottom[1]", expected="0 to 1", fix=fix)
