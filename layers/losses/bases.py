"""What losses share: dividing by a count, and matching class scores with labels."""

from math import prod
from typing import ClassVar

import numpy as np

from ...kernels.ir.expr import Expr, as_expr, broadcast, equal, where
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Fusion
from ..indexing.gather import IndexReader, check_values
from ..node import Arrays, Exprs, LoweredViews, Node, Shapes, Views

_MODES = pb.LossParameter
LEAST_MISS = 1e-12
"""A focal loss takes 1 - p for at least this, since its derivative divides by that."""


class NormalizedLoss(Node):
    """A loss whose sum is divided as `loss_param` says: by `normalization`, or else by the older `normalize`."""

    is_loss = True
    default_mode: ClassVar[int] = _MODES.VALID
    normalization = Attribute[int | None]("loss_param.normalization", optional=True)
    normalize = Attribute[bool | None]("loss_param.normalize", optional=True)
    pre_fixed_normalizer = Attribute[float]("loss_param.pre_fixed_normalizer", at_least=1)

    def fixed_divisor(self, samples: int, terms: int) -> float | None:
        """What the sum of so many terms is divided by, or None if that is the number of them that count."""
        older = {None: self.default_mode, True: _MODES.VALID, False: _MODES.BATCH_SIZE}[self.normalize]
        divisors: dict[int, float | None] = {
            _MODES.VALID: None,
            _MODES.FULL: max(terms, 1),
            _MODES.BATCH_SIZE: max(samples, 1),
            _MODES.PRE_FIXED: self.pre_fixed_normalizer,
            _MODES.NONE: 1,
        }
        return divisors[older if self.normalization is None else self.normalization]


def or_one(count: Expr) -> Expr:
    """A count as a divisor: 1 in place of 0, so that a loss of no terms is 0."""
    return where(count > 0, count, 1)


class Labelled(IndexReader):
    """A layer that takes class scores along `axis`, and a label, in a blob of any shape, for each other position."""

    fusion = Fusion.REDUCE
    axis: ClassVar[Attribute[int]]
    ignore_label: ClassVar[Attribute[int | None] | None] = None
    by_position: ClassVar[tuple[int, ...]] = (1,)
    """The bottoms that have a value for each position."""

    def class_axis(self, scores: Shape) -> int:
        return self.resolve_axis(self.axis, scores, type(self).axis.path)

    def extents(self, scores: Shape) -> tuple[int, int, int]:
        """The counts before the class axis, along it and after it."""
        axis = self.class_axis(scores)
        return prod(scores[:axis]), scores[axis], prod(scores[axis + 1 :])

    def class_axes(self, scores: Shape) -> range:
        """The axes that kernels take for channels."""
        axis = self.class_axis(scores)
        return range(axis, axis + 1)

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews | None:
        """`lower` gets the classes as channels, in whatever order the positions have, and the labels in that order."""
        shapes, axes = [x.shape for x in inputs], self.class_axes(inputs[0].shape)
        x = inputs[0].with_channels(p, axes)
        positions = x.axes.replacing_channels(axes, 1)
        others = [
            each.to(p, positions).values if index in self.by_position else each.to_standard(p)
            for index, each in enumerate(inputs[1:], 1)
        ]
        if not (lowered := self.lower(p, [x.values, *others], shapes)):
            return None
        score, *more = map(View.standard, lowered.tops, self.reshape(shapes))
        tops = [score, *(x.holding(top.values) if self.is_loss else top for top in more)]
        return LoweredViews(
            tops, lambda dys: [x.holding(dx) if dx is not None else None for dx in lowered.backward(dys)]
        )

    def check_shapes(self, bottoms: Shapes) -> None:
        scores, labels = bottoms[:2]
        outer, _, inner = self.extents(scores)
        if prod(labels) != outer * inner:
            raise self.shape_error(
                "the labels do not match the scores",
                1,
                labels,
                expected=f'{outer * inner} labels, for "{self.spec.bottom[0]}" of shape {scores}',
                fix="give the scores first, then one class number (not a one-hot row) for each prediction",
            )

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: self.extents(bottoms[0])[1]}

    def _classes(self, labels: Array, classes: int) -> tuple[Array, Array]:
        """Each label's class, and whether it counts. One that is neither a class nor `ignore_label` is refused."""
        counted = np.ones(labels.shape, bool) if self.ignore_label is None else labels != self.ignore_label
        fix = f'number the classes from 0, or give "{self.spec.bottom[0]}" more outputs'
        fix += ", or set ignore_label" if type(self).ignore_label else ""
        labels = labels if self.ignore_label is None else np.where(counted, labels, 0)
        return self.indices(labels, classes, 1, "label", "classes", fix), counted

    def _arranged(self, inputs: Arrays) -> tuple[Array, Array, Array]:
        """Scores as (outer, classes, inner); then, as (outer, 1, inner), each label's class and whether it counts."""
        outer, classes, inner = self.extents(inputs[0].shape)
        return inputs[0].reshape(outer, classes, inner), *self._classes(inputs[1].reshape(outer, 1, inner), classes)

    def _lowered(self, p: Builder, inputs: Exprs) -> tuple[Expr, Expr, Expr]:
        """The scores, labels and 1 for each label that counts, as formulas with the classes as channels."""
        x, labels = inputs[:2]
        check_values(p, labels, lambda values: self._classes(values, x.dims.c))
        if self.ignore_label is None:
            return x, labels, broadcast(as_expr(1), labels.dims)
        return x, labels, where(equal(labels, self.ignore_label), 0, 1)
