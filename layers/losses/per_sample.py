"""Classifier losses that take one label for each sample, and treat the rest of the sample as its classes."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..registry import register
from .labelled import Labelled


class PerSample(Labelled):
    """loss = the sum of a term for each score, over the batch size."""

    bottoms = (Port("scores"), Port("labels", differentiable=False))
    tops = (Port("loss"),)
    is_loss = True

    def terms(self, scores: Array, is_label: Array) -> tuple[Array, Array]:
        """Each score's part of the loss, and its derivative."""
        raise NotImplementedError

    def extents(self, scores: Shape) -> tuple[int, int, int]:
        return prod(scores[:1]), prod(scores[1:]), 1

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        self.check_shapes(bottoms)
        return [()]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(self._shares(inputs)[0].sum(dtype=np.float64), inputs[0].dtype)]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        return [self._shares(inputs)[1].reshape(inputs[0].shape) * top_diffs[0], None]

    def _shares(self, inputs: Sequence[Array]) -> list[Array]:
        scores, labels, _ = self._arranged(inputs)
        return [each / len(scores) for each in self.terms(scores, np.arange(scores.shape[1])[:, None] == labels)]


@register("HingeLoss")
class HingeLoss(PerSample):
    """loss = sum of max(0, 1 - t * score) / N, where t is 1 for the label and -1 for the other classes.

    With `norm: L2` each term is squared.
    """

    norm = Attribute[int]("hinge_loss_param.norm")

    def terms(self, scores: Array, is_label: Array) -> tuple[Array, Array]:
        signs = np.where(is_label, -1, 1).astype(scores.dtype)
        margins = np.maximum(1 + signs * scores, 0)
        if self.norm == pb.HingeLossParameter.L2:
            return margins * margins, 2 * signs * margins
        return margins, signs * np.sign(margins)


@register("MultinomialLogisticLoss")
class MultinomialLogisticLoss(PerSample):
    """loss = sum of -log max(probabilities[label], 1e-20) / N. SoftmaxWithLoss is the stabler way to the same."""

    def terms(self, scores: Array, is_label: Array) -> tuple[Array, Array]:
        probabilities = np.maximum(scores, 1e-20)
        return np.where(is_label, -np.log(probabilities), 0), np.where(is_label, -1 / probabilities, 0)
