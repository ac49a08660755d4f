"""Dropout (Srivastava et al., 2014)."""

from math import prod

import numpy as np

from ...kernels.codegen.random import draws
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import load, survives, where
from ...kernels.ir.layout import Array, Shape
from ...kernels.ir.tensor import BYTE, FLOAT
from ...kernels.ops.broadcasting import repeat
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ..node import Arrays, Attribute, Fusion, Gradients, LoweredViews, Node, Shapes, Views, register


@register("Dropout")
class Dropout(Node):
    """Zero random elements in training; pass everything through in testing.

    Survivors grow by 1 / (1 - dropout_ratio), which preserves the expected value. With Faster R-CNN's
    `scale_train: false` they stay as they are, and testing multiplies by 1 - dropout_ratio instead. With
    Bayesian SegNet's `sample_weights_test`, testing drops as training does.

    With `per_sample`, all of a sample is dropped or kept. On a residual branch, that is stochastic depth.
    """

    fusion = Fusion.ELEMENTWISE
    dropout_ratio = Attribute[float]("dropout_param.dropout_ratio", at_least=0, below=1)
    scale_train = Attribute[bool]("dropout_param.scale_train")
    sample_weights_test = Attribute[bool]("dropout_param.sample_weights_test")
    per_sample = Attribute[bool]("dropout_param.per_sample")
    mask: Array = np.zeros((), bool)
    """The survivors of the last forward pass on NumPy. Kernels keep theirs as bytes in the arena."""

    def setup(self, bottoms: Shapes) -> None:
        self.drops = self.training or self.sample_weights_test
        self.threshold = self.dropout_ratio
        self.scale = 1 / (1 - self.threshold)
        self.factor = (self.scale if self.drops else 1) / (1 if self.scale_train else self.scale)
        """What this phase multiplies by."""
        self.uint_threshold = int(self.threshold * 2**32)

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        if not self.drops:
            return [x * self.factor]
        # Draws are keyed by logical position, so layout, threads and ranks cannot change the mask.
        shape = self._mask_shape(x.shape)
        self.mask = draws(self.key(prod(shape)), shape) >= self.uint_threshold
        return [np.where(self.mask, x * self.factor, 0)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (dy,) = top_diffs
        return [np.where(self.mask, dy * self.factor, 0) if self.drops else dy * self.factor]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        (x,) = inputs
        if not self.drops:
            return LoweredViews([x.holding(x.values * self.factor)], lambda dys: [dys[0] * self.factor])
        shape = self._mask_shape(x.shape)
        key = self.lower_key(p, prod(shape))
        if self.per_sample:
            x, samples = x.aligned(p), AxisMap.standard(shape)
            kept = load(p.store(where(survives(key, samples, self.uint_threshold), 1, 0), FLOAT))
            mask = repeat(p, View(kept, samples), x.axes) > 0
        else:
            mask = load(p.store(where(survives(key, x.axes, self.uint_threshold), 1, 0), BYTE)) > 0
        y = x.holding(where(mask, x.values * self.factor, 0))
        return LoweredViews([y], lambda dys: [x.holding(where(mask, dys[0] * self.factor, 0))])

    def _mask_shape(self, x: Shape) -> Shape:
        return (*x[:1], *[1] * len(x[1:])) if self.per_sample else x
