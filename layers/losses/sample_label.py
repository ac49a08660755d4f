"""Losses without a softmax, with one label for each sample: hinge, multinomial logistic and contrastive."""

from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, channel_index, equal, evaluate, given, log, maximum, sign, sqrt, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.ops.moves import reshape
from ...kernels.ops.pooling import sum_to
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..indexing.gather import IndexReader, check_values
from ..node import Arrays, Exprs, Gradients, Lowered, Shapes, register
from .bases import Labelled


class SampleLabelLoss(Labelled):
    """loss = the sum of a term for each score, over the batch size."""

    bottoms = (Port("scores"), Port("labels", differentiable=False))
    tops = (Port("loss"),)
    is_loss = True

    def terms(self, scores: Expr, is_label: Expr) -> tuple[Expr, Expr]:
        """Each score's part of the loss, and its derivative."""
        raise NotImplementedError

    def extents(self, scores: Shape) -> tuple[int, int, int]:
        return prod(scores[:1]), prod(scores[1:]), 1

    def class_axes(self, scores: Shape) -> range:
        return range(min(1, len(scores)), len(scores))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [()]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.asarray(self._shares(inputs)[0].sum(dtype=np.float64), inputs[0].dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [self._shares(inputs)[1].reshape(inputs[0].shape) * top_diffs[0], None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, labels, _ = self._lowered(p, inputs)
        losses, slopes = self.terms(p.read_often(x), equal(channel_index(x.dims.c), labels))
        samples = prod(labels.dims)
        loss = sum_to(p, losses, Dims()) / samples
        return Lowered([loss], lambda dys: [slopes * (dys[0] / samples), None])

    def _shares(self, inputs: Arrays) -> list[Array]:
        scores, labels, _ = self._arranged(inputs)
        terms = self.terms(given(scores), given(np.arange(scores.shape[1])[:, None] == labels))
        return [evaluate(each).astype(scores.dtype, copy=False) / len(scores) for each in terms]


@register("HingeLoss")
class HingeLoss(SampleLabelLoss):
    """loss = sum of max(0, 1 - t * score) / N, where t is 1 for the label and -1 for the other classes.

    With `norm: L2` each term is squared.
    """

    norm = Attribute[int]("hinge_loss_param.norm")

    def terms(self, scores: Expr, is_label: Expr) -> tuple[Expr, Expr]:
        margins = maximum(1 + where(is_label, -scores, scores), 0)
        if self.norm == pb.HingeLossParameter.L2:
            return margins * margins, 2 * where(is_label, -margins, margins)
        return margins, where(margins > 0, where(is_label, -1, 1), margins)


@register("MultinomialLogisticLoss")
class MultinomialLogisticLoss(SampleLabelLoss):
    """loss = sum of -log max(probabilities[label], 1e-20) / N. SoftmaxWithLoss is the stabler way to the same."""

    def terms(self, scores: Expr, is_label: Expr) -> tuple[Expr, Expr]:
        probabilities = maximum(scores, 1e-20)
        return where(is_label, -log(probabilities), 0), where(is_label, -1 / probabilities, 0)


@register("ContrastiveLoss")
class ContrastiveLoss(IndexReader):
    """loss = (sum of d² over similar pairs + sum of max(margin - d, 0)² over the others) / 2N, where d = |a - b|.

    `legacy_version` uses max(margin - d², 0) for the others. A pair is dissimilar if its label is 0. A negative or
    fractional label is refused: Caffe takes -1 for similar and 0.9 for dissimilar.
    """

    bottoms = (Port("a"), Port("b"), Port("labels", differentiable=False))
    tops = (Port("loss"),)
    is_loss = True
    margin = Attribute[float]("contrastive_loss_param.margin")
    legacy_version = Attribute[bool]("contrastive_loss_param.legacy_version")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        a, b, labels = bottoms
        if a[:1] != b[:1] or prod(a) != prod(b):
            raise self.shape_error("the pairs do not match", 1, b, f'{a}, like "{self.spec.bottom[0]}"')
        if prod(labels) != prod(a[:1]):
            raise self.shape_error("the labels do not match the pairs", 2, labels, f"{prod(a[:1])} labels")
        return [()]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {2: 2}

    def forward(self, inputs: Arrays) -> list[Array]:
        losses, _ = self._terms(inputs)
        return [np.asarray(losses.sum() / max(2 * len(losses), 1), inputs[0].dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        _, slopes = self._terms(inputs)
        da = slopes * top_diffs[0] / len(slopes)
        return [da.reshape(inputs[0].shape), -da.reshape(inputs[1].shape), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        pairs = Dims(prod(bottoms[0][:1]), prod(bottoms[0][1:]))
        a, b = (p.read_often(reshape(p, x, pairs)) for x in inputs[:2])
        labels = reshape(p, inputs[2], Dims(pairs.n))
        check_values(p, labels, self._check)
        losses, factors = self._by_distance(p.run(ChannelReduction.over((a - b) * (a - b), p.machine)), labels)

        def backward(dys: Exprs) -> list[Expr | None]:
            da = (a - b) * p.read_often(factors * (dys[0] / pairs.n))
            return [reshape(p, da, inputs[0].dims), reshape(p, -da, inputs[1].dims), None]

        return Lowered([p.sum(losses) / (2 * pairs.n)], backward)

    def _terms(self, inputs: Arrays) -> tuple[Array, Array]:
        """Each pair's loss, and half its derivative by a."""
        a, b, labels = inputs
        self._check(labels)
        difference = (a - b.reshape(a.shape)).reshape(labels.size, prod(a.shape[1:]))
        squares = np.square(difference).sum(1, keepdims=True)
        losses, factors = map(evaluate, self._by_distance(given(squares), given(labels.reshape(-1, 1))))
        return losses, difference * factors.astype(a.dtype)

    def _by_distance(self, squares: Expr, labels: Expr) -> tuple[Expr, Expr]:
        """From d²: each pair's loss, and the factor of a - b in half its derivative by a."""
        if self.legacy_version:
            apart = maximum(self.margin - squares, 0)
            push = sign(apart)
        else:
            gap = maximum(self.margin - sqrt(squares), 0)
            apart, push = gap * gap, gap / (sqrt(squares) + 1e-4)  # Caffe's guard against equal points
        return where(labels > 0, squares, apart), where(labels > 0, 1, -push)

    def _check(self, labels: Array) -> None:
        if (bad := labels[~((labels >= 0) & (labels < np.inf) & (labels == np.floor(labels)))]).size:
            expected = "1 for a similar pair and 0 for a dissimilar one"
            raise self.error(f"label {bad[0]:g} is not one of the 2 classes", "bottom[2]", expected=expected)
