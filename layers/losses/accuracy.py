"""How often a classifier is right."""

from collections.abc import Sequence

import numpy as np

from ...kernels.layout import Array, Shape
from ..declarations import Attribute, Port
from ..registry import register
from .labelled import Labelled


@register("Accuracy")
class Accuracy(Labelled):
    """The share of labels that are among the `top_k` highest scores. A second top receives it for each class.

    Of equal scores the later class ranks higher, as in Caffe 1.0. A prediction with a NaN in it is wrong, and the
    share of no labels is 0.
    """

    bottoms = (Port("scores", differentiable=False), Port("labels", differentiable=False))
    tops = (Port("accuracy", differentiable=False), Port("per_class", optional=True, differentiable=False))
    axis = Attribute[int]("accuracy_param.axis")
    ignore_label = Attribute[int | None]("accuracy_param.ignore_label", optional=True)
    top_k = Attribute[int]("accuracy_param.top_k", at_least=1)

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        self.check_shapes(bottoms)
        _, classes, _ = self.extents(bottoms[0])
        if self.top_k > classes:
            raise self.error(f"top_k is {self.top_k}, but there are {classes} classes", "accuracy_param.top_k")
        return [(), (classes,)][: len(self.top_ports)]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        scores, labels, counted = self._arranged(inputs)
        classes, own = scores.shape[1], np.take_along_axis(scores, labels, 1)
        ahead = np.where(np.arange(classes)[:, None] > labels, scores >= own, scores > own)
        right = counted & (ahead.sum(1, keepdims=True) < self.top_k) & ~np.isnan(scores).any(1, keepdims=True)
        hits, totals = (np.bincount(labels[chosen], minlength=classes) for chosen in (right, counted))
        shares = hits.sum() / max(totals.sum(), 1), hits / np.maximum(totals, 1)
        return [np.asarray(share, scores.dtype) for share in shares[: len(self.top_ports)]]
