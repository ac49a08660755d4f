"""R-FCN's online hard example mining (Shrivastava et al., 2016): losses for each region, and the choice among them."""

from math import prod

import numpy as np

from ...kernels.ir.expr import evaluate, given
from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ..losses.bases import NormalizedLoss
from ..losses.cross_entropy import SoftmaxWithLoss
from ..losses.regression import SmoothL1Loss
from ..node import Arrays, Attribute, Exprs, Lowered, Node, Port, Shapes, register

_EACH = Port("losses", optional=True, differentiable=False)


@register("SmoothL1LossOHEM")
class SmoothL1LossOHEM(NormalizedLoss, SmoothL1Loss):  # type: ignore[misc]
    """SmoothL1Loss, whose second top is the loss at each position, summed over the channels: (N, 1, H, W).

    The loss is divided by the number of positions, or as `normalization` says.
    """

    bottoms = SmoothL1Loss.bottoms[:3]  # type: ignore[assignment]
    tops = (Port("loss"), _EACH)  # type: ignore[assignment]

    def divisor(self, xs: Exprs, shape: Shape) -> float:
        positions = prod(shape[:1]) * prod(shape[2:])
        return self.fixed_divisor(prod(shape[:1]), positions) or positions or 1

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        n, _, *positions = *bottoms[0], *[1] * (4 - len(bottoms[0]))
        return [*super().reshape(bottoms), (n, 1, *positions)][: len(self.top_ports)]

    def forward(self, inputs: Arrays) -> list[Array]:
        x, tops = inputs[0], super().forward(inputs)
        for shape in self.reshape([each.shape for each in inputs])[1:]:
            terms = evaluate(self._given(inputs)[0]).reshape(shape[0], prod(x.shape[1:2]), *shape[2:])
            tops.append(terms.sum(1, x.dtype, keepdims=True))
        return tops

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:  # type: ignore[override]
        return None if self.top_ports[1:] else super().lower(p, inputs, bottoms)


@register("SoftmaxWithLossOHEM")
class SoftmaxWithLossOHEM(SoftmaxWithLoss):
    """SoftmaxWithLoss, whose third top is the loss of each label, in the labels' shape."""

    tops = (*SoftmaxWithLoss.tops, _EACH)  # type: ignore[assignment]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [*super().reshape(bottoms), bottoms[1]][: len(self.top_ports)]

    def forward(self, inputs: Arrays) -> list[Array]:
        probabilities, targets, *_ = self._parts(inputs)
        losses = (targets * evaluate(self.penalties(given(probabilities))[0])).sum(1)
        return [*super().forward(inputs), losses.reshape(inputs[1].shape)][: len(self.top_ports)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:  # type: ignore[override]
        return None if self.top_ports[2:] else super().lower(p, inputs, bottoms)


@register("BoxAnnotatorOHEM")
class BoxAnnotatorOHEM(Node):
    """Keeps the labels and box weights of the `roi_per_img` regions of each image that have the largest losses.

    The other regions get `ignore_label`, and weights of 0.
    """

    bottoms = tuple(Port(name, differentiable=False) for name in ("regions", "losses", "labels", "weights"))
    tops = bottoms[2:]
    roi_per_img = Attribute[int]("box_annotator_ohem_param.roi_per_img", required=True, at_least=1)
    ignore_label = Attribute[int]("box_annotator_ohem_param.ignore_label")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        whole = [(*shape, *[1] * (4 - len(shape))) for shape in bottoms]
        n, _, *positions = whole[0]
        for index, channels in enumerate([5, 1, 1, whole[3][1]]):
            if whole[index] != (expected := (n, channels, *positions)):
                raise self.shape_error("a bottom does not match the regions", index, bottoms[index], f"{expected}")
        return whole[2:]

    def forward(self, inputs: Arrays) -> list[Array]:
        shapes = self.reshape([x.shape for x in inputs])
        labels, weights = (x.reshape(shape) for x, shape in zip(inputs[2:], shapes, strict=True))
        images = inputs[0][:, 0].ravel()
        ranked = np.lexsort((-inputs[1].ravel(), images))
        kept = np.empty(labels.shape, bool)
        kept.flat[ranked] = np.arange(len(ranked)) - np.searchsorted(images[ranked], images[ranked]) < self.roi_per_img
        return [np.where(kept, labels, self.ignore_label), np.where(kept, weights, 0)]
