"""The base of layers that take scores for some classes, and the right class."""

from collections.abc import Sequence
from math import prod
from typing import ClassVar

import numpy as np

from ...kernels.builder import Builder, HostCall
from ...kernels.expr import Expr, as_expr, broadcast, equal, where
from ...kernels.layout import Array, Shape
from ...kernels.moves import reshape
from ..declarations import Attribute, Fusion
from ..node import Node
from ..normalization.softmax import classes_as_channels


class Labelled(Node):
    """Scores have their classes along `axis`. There is one label, in a blob of any shape, for each other position."""

    fusion = Fusion.REDUCE
    axis: ClassVar[Attribute[int]]
    ignore_label: ClassVar[Attribute[int | None]]

    def class_axis(self, scores: Shape) -> int:
        return self.resolve_axis(self.axis, scores, type(self).axis.path)

    def extents(self, scores: Shape) -> tuple[int, int, int]:
        """The counts before the class axis, along it and after it."""
        axis = self.class_axis(scores)
        return prod(scores[:axis]), scores[axis], prod(scores[axis + 1 :])

    def check_shapes(self, bottoms: Sequence[Shape]) -> None:
        scores, labels = bottoms
        outer, _, inner = self.extents(scores)
        if prod(labels) != outer * inner:
            raise self.shape_error(
                "the labels do not match the scores",
                1,
                labels,
                expected=f'{outer * inner} labels, for "{self.spec.bottom[0]}" of shape {scores}',
                fix="give the scores first, then one class number (not a one-hot row) for each prediction",
            )

    def check_labels(self, labels: Array, classes: int) -> None:
        """Refuse a label that is neither the number of a class nor `ignore_label`."""
        good = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
        if self.ignore_label is not None:
            good |= labels == self.ignore_label
        if not good.all():
            raise self.error(
                f"label {labels[~good].flat[0]:g} is not one of the {classes} classes",
                "bottom[1]",
                expected=f"a whole number from 0 to {classes - 1}",
                fix=f'number the classes from 0, give "{self.spec.bottom[0]}" more outputs, or set ignore_label',
            )

    def _arranged(self, inputs: Sequence[Array]) -> tuple[Array, Array, Array]:
        """Scores as (outer, classes, inner); then, as (outer, 1, inner), each label's class and whether it counts."""
        outer, classes, inner = self.extents(inputs[0].shape)
        labels = inputs[1].reshape(outer, 1, inner)
        self.check_labels(labels, classes)
        counted = np.ones(labels.shape, bool) if self.ignore_label is None else labels != self.ignore_label
        return inputs[0].reshape(outer, classes, inner), np.where(counted, labels, 0).astype(np.intp), counted

    def _lowered(self, p: Builder, inputs: Sequence[Expr], scores: Shape) -> tuple[Expr, Expr, Expr]:
        """`_arranged` for kernels, with the classes as channels. What counts is 1, and the rest 0."""
        x = reshape(p, inputs[0], classes_as_channels(scores, self.class_axis(scores)))
        labels = reshape(p, inputs[1], x.dims._replace(c=1))
        stored = p.store(labels)
        p.add(HostCall("label check", lambda: self.check_labels(stored.read(), x.dims.c), reads=[stored]))
        if self.ignore_label is None:
            return x, labels, broadcast(as_expr(1), labels.dims)
        return x, labels, where(equal(labels, self.ignore_label), 0, 1)
