"""Accuracy: how often a classifier is right."""

from collections.abc import Callable

import numpy as np

from ...kernels.ir.expr import Expr, channel_index, equal, maximum, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..node import Arrays, Attribute, Exprs, Lowered, Port, Shapes, register
from .bases import Labelled


@register("Accuracy")
class Accuracy(Labelled):
    """The share of labels that are among the `top_k` highest scores. A second top receives it for each class.

    Of equal scores the later class ranks higher, as in Caffe 1.0; with `ties_lose` every other one does, as in GxM.
    A prediction with a NaN in it is wrong, and the share of no labels is 0. With NormFace's `min_is_better`, the
    lowest scores count as the highest.
    """

    bottoms = (Port("scores", differentiable=False), Port("labels", differentiable=False))
    tops = (Port("accuracy", differentiable=False), Port("per_class", optional=True, differentiable=False))
    axis = Attribute[int]("accuracy_param.axis")
    ignore_label = Attribute[int | None]("accuracy_param.ignore_label", optional=True)
    top_k = Attribute[int]("accuracy_param.top_k", at_least=1)
    ties_lose = Attribute[bool]("accuracy_param.ties_lose")
    min_is_better = Attribute[bool]("accuracy_param.min_is_better")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        _, classes, _ = self.extents(bottoms[0])
        if self.top_k > classes:
            raise self.error(f"top_k is {self.top_k}, but there are {classes} classes", "accuracy_param.top_k")
        return [(), (classes,)][: len(self.top_ports)]

    def forward(self, inputs: Arrays) -> list[Array]:
        scores, labels, counted = self._arranged(inputs)
        scores = -scores if self.min_is_better else scores
        classes, own = scores.shape[1], np.take_along_axis(scores, labels, 1)
        distance = np.arange(classes)[:, None] - labels
        ahead = np.where(distance != 0 if self.ties_lose else distance > 0, scores >= own, scores > own)
        right = counted & (ahead.sum(1, keepdims=True) < self.top_k) & ~np.isnan(scores).any(1, keepdims=True)
        hits, totals = (np.bincount(labels[chosen], minlength=classes) for chosen in (right, counted))
        shares = hits.sum() / max(totals.sum(), 1), hits / np.maximum(totals, 1)
        return [np.asarray(share, scores.dtype) for share in shares[: len(self.top_ports)]]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, labels, counted = self._lowered(p, inputs)
        x = -x if self.min_is_better else x
        classes = channel_index(x.dims.c)
        own = p.run(ChannelReduction.over(where(equal(classes, labels), p.read_often(x), 0), p.machine))
        wins_ties = where(equal(classes, labels), 0, 1) > 0 if self.ties_lose else classes > labels
        ahead = where(wins_ties, where(x >= own, 1, 0), where(x > own, 1, 0))
        rank = p.run(ChannelReduction.over(where(equal(x, x), ahead, self.top_k), p.machine))
        right = where(rank < self.top_k, counted, 0)

        def share(among: Callable[[Expr], Expr]) -> Expr:
            return p.sum(among(right)) / maximum(p.sum(among(counted)), 1)

        tops = [share(lambda each: each)]
        if self.top_ports[1:]:
            tops.append(reshape(p, share(lambda each: where(equal(classes, labels), each, 0)), Dims(x.dims.c)))
        return Lowered(tops)
