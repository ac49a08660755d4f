"""The cross-entropy loss of a classifier."""

from collections.abc import Sequence

import numpy as np

from ...kernels.builder import Builder
from ...kernels.channels import ChannelReduction
from ...kernels.expr import Expr, channel_index, equal, log, maximum, where
from ...kernels.layout import Array, Shape
from ...kernels.moves import reshape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..node import Lowered
from ..normalization.softmax import lower_softmax, softmax
from ..registry import register
from .labelled import Labelled

SMALLEST = float(np.finfo(np.float32).tiny)
"""Probabilities count as at least this, which caps one label's loss at 87.3, as in Caffe."""


@register("SoftmaxWithLoss")
class SoftmaxWithLoss(Labelled):
    """loss = sum of -log softmax(scores)[label], over a count that `normalization` chooses.

    VALID counts the labels that are not ignored, FULL all labels, and BATCH_SIZE the positions before `axis`.
    A second top receives the probabilities.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False))
    tops = (Port("loss"), Port("probabilities", optional=True, differentiable=False))
    is_loss = True
    axis = Attribute[int]("softmax_param.axis")
    ignore_label = Attribute[int | None]("loss_param.ignore_label", optional=True)
    normalization = Attribute[int | None]("loss_param.normalization", optional=True)
    normalize = Attribute[bool | None]("loss_param.normalize", optional=True)

    def fixed_divisor(self, scores: Shape) -> int | None:
        """What the sum is divided by, or None if that is the count of labels not ignored (but at least 1)."""
        modes, (outer, _, inner) = pb.LossParameter, self.extents(scores)
        older = modes.BATCH_SIZE if self.normalize is False else modes.VALID
        divisors: dict[int, int | None] = {
            modes.VALID: outer * inner if self.ignore_label is None else None,
            modes.FULL: outer * inner,
            modes.BATCH_SIZE: outer,
            modes.NONE: 1,
        }
        return divisors[older if self.normalization is None else self.normalization]

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        self.check_shapes(bottoms)
        return [(), bottoms[0]][: len(self.top_ports)]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        scores, labels, counted = self._arranged(inputs)
        probabilities = softmax(scores, 1)
        losses = -np.log(np.maximum(np.take_along_axis(probabilities, labels, 1)[counted], SMALLEST))
        loss = np.asarray(losses.sum() / self._divisor(inputs[0].shape, counted), scores.dtype)
        return [loss, probabilities.reshape(inputs[0].shape)][: len(self.top_ports)]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        scores, labels, counted = self._arranged(inputs)
        errors = np.where(counted, softmax(scores, 1) - (np.arange(scores.shape[1])[:, None] == labels), 0)
        return [errors.reshape(inputs[0].shape) * (top_diffs[0] / self._divisor(inputs[0].shape, counted)), None]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        x, labels, counted = self._lowered(p, inputs, bottoms[0])
        probabilities, is_label = lower_softmax(p, x), equal(channel_index(x.dims.c), labels)
        own = p.run(ChannelReduction.over(where(is_label, probabilities, 0), p.machine))
        divisor = self.fixed_divisor(bottoms[0]) or maximum(p.sum(counted), 1)
        tops = [p.sum(where(counted > 0, -log(maximum(own, SMALLEST)), 0)) / divisor]
        tops += [reshape(p, probabilities, inputs[0].dims) for _ in self.top_ports[1:]]

        def backward(dys: Sequence[Expr]) -> list[Expr | None]:
            errors = where(counted > 0, probabilities - where(is_label, 1, 0), 0)
            return [reshape(p, errors * (dys[0] / divisor), inputs[0].dims), None]

        return Lowered(tops, backward)

    def _divisor(self, scores: Shape, counted: Array) -> int:
        return self.fixed_divisor(scores) or max(int(counted.sum()), 1)
