"""Layers that pull the features of one class together: the centre loss, and margins on the label's score."""

from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..indexing.gather import IndexReader
from ..node import Arrays, Attribute, Gradients, Parameter, Port, Shapes, register
from .bases import Labelled

_TINY = 1e-30
"""Turns 0 / 0 into 0."""


@register("CenterLoss")
class CenterLoss(IndexReader):
    """loss = sum of |x - centres[label]|² / 2N (Wen et al., 2016). The centres are (num_output, features).

    As in caffe-face, a centre's gradient is the paper's step: the sum of centre - x over its samples, divided by one
    more than their number. The loss weight does not scale that.
    """

    bottoms = (Port("x"), Port("labels", differentiable=False))
    tops = (Port("loss"),)
    is_loss = True
    num_output = Attribute[int]("center_loss_param.num_output", required=True, at_least=1)
    center_filler = Attribute[pb.FillerParameter]("center_loss_param.center_filler")
    axis = Attribute[int]("center_loss_param.axis")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.features = prod(bottoms[0][self.resolve_axis(self.axis, bottoms[0], "center_loss_param.axis") :])
        return [Parameter("centres", (self.num_output, self.features), self.center_filler)]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, labels = bottoms
        if prod(x) != prod(labels) * self.features:
            expected = f'one label for each {self.features} values of "{self.spec.bottom[0]}", which is {x}'
            raise self.shape_error("the labels do not match the features", 1, labels, expected)
        return [()]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: self.num_output}

    def forward(self, inputs: Arrays) -> list[Array]:
        labels, offsets = self._offsets(inputs)
        return [np.asarray(np.square(offsets).sum(dtype=np.float64) / (2 * len(labels) or 1), offsets.dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (labels, offsets), steps = self._offsets(inputs), np.zeros_like(inputs[2])
        np.subtract.at(steps, labels, offsets / (1 + np.bincount(labels)[labels, None]).astype(steps.dtype))
        return [offsets.reshape(inputs[0].shape) * (top_diffs[0] / max(len(labels), 1)), None, steps]

    def _offsets(self, inputs: Arrays) -> tuple[Array, Array]:
        x, labels, centres = inputs
        labels = self.indices(labels.ravel(), self.num_output, 1, "label", "classes", "raise num_output")
        return labels, x.reshape(-1, self.features) - centres[labels]


class Margin(Labelled):
    """A layer that changes only the score of each sample's label. A second top receives the margin's setting."""

    def extents(self, scores: Shape) -> tuple[int, int, int]:
        return prod(scores[:1]), prod(scores[1:]), 1

    def lower_views(self, *_: object) -> None:
        """It runs on NumPy: there is one value to change in each row."""

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [bottoms[0], (1,)][: len(self.top_ports)]

    def own_scores(self, inputs: Arrays) -> tuple[Array, Array]:
        """The labels' places among all the scores, and the scores there."""
        scores, labels, _ = self._arranged(inputs)
        places = np.arange(len(scores)) * scores.shape[1] + labels.ravel()
        return places, scores.take(places)

    def results(self, scores: Array, places: Array, changed: Array, setting: float) -> list[Array]:
        y = scores.copy()
        y.put(places, changed)
        return [y, np.array([setting], y.dtype)][: len(self.top_ports)]


@register("LabelSpecificAdd")
class LabelSpecificAdd(Margin):
    """In TRAIN, add `bias` to each label's score if the sum is above 0: the margin of AM-Softmax (Wang et al., 2018).

    With `bias_base`, the bias is bias_base + (1 + bias_gamma * t)^bias_power - 1, kept within `bias_min` and
    `bias_max`, where t is `iteration` plus the earlier passes.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False))
    tops = (Port("y"), Port("bias", optional=True, differentiable=False))
    without_effect = ("label_specific_add_param.transform_test",)
    bias = Attribute[float]("label_specific_add_param.bias")
    bias_base = Attribute[float | None]("label_specific_add_param.bias_base", optional=True)
    bias_gamma = Attribute[float]("label_specific_add_param.bias_gamma")
    bias_power = Attribute[float]("label_specific_add_param.bias_power")
    bias_min = Attribute[float]("label_specific_add_param.bias_min")
    bias_max = Attribute[float]("label_specific_add_param.bias_max")
    iteration = Attribute[int]("label_specific_add_param.iteration")

    def forward(self, inputs: Arrays) -> list[Array]:
        (places, own), bias = self.own_scores(inputs), self._bias() if self.training else 0
        return self.results(inputs[0], places, np.where(own > -bias, own + bias, own), bias)

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [top_diffs[0], None]

    def _bias(self) -> float:
        if self.bias_base is None:
            return self.bias
        line = 1 + self.bias_gamma * (self.iteration + max(self.clock.passes - 1, 0))
        with np.errstate(over="ignore", divide="ignore"):  # The limits take care of both.
            growth = np.power(line if float(self.bias_power).is_integer() else max(line, 0), self.bias_power)
        return min(max(self.bias_base + float(growth) - 1, self.bias_min), self.bias_max)


@register("CosinAddm")
class CosinAddm(Margin):
    """Turn each label's score from cos θ into cos(θ + m): the margin of ArcFace (Deng et al., 2019), in both phases.

    Where θ + m would pass π, the score becomes cos θ - m sin m instead, so that it still falls as θ grows.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False))
    without_effect = ("cosin_add_m_param.transform_test",)
    m = Attribute[float]("cosin_add_m_param.m", at_least=0, below=np.pi)

    def forward(self, inputs: Arrays) -> list[Array]:
        places, own = self.own_scores(inputs)
        return self.results(inputs[0], places, self._turned(own)[0], self.m)

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (places, own), dscores = self.own_scores(inputs), top_diffs[0].copy()
        dscores.put(places, dscores.take(places) * self._turned(own)[1])
        return [dscores, None]

    def _turned(self, cosines: Array) -> tuple[Array, Array]:
        """The new scores, and their derivatives. At θ = 0 that is infinite, and 1 takes its place."""
        angles = np.arccos(cosines.clip(-1, 1), dtype=np.float64)
        turns, slopes = angles + self.m < np.pi, np.ones_like(angles)
        np.divide(np.sin(angles + self.m), np.sin(angles), out=slopes, where=turns & (angles > 0))
        return np.where(turns, np.cos(angles + self.m), cosines - self.m * np.sin(self.m)), slopes


@register("AngularMargin")
class AngularMargin(Margin):
    """SphereFace's margin (Liu et al., 2017). The scores are |x| cos θ, from an InnerProduct with `normalize`.

    The label's becomes |x| (λ cos θ + ψ) / (1 + λ). There ψ = (-1)^k cos mθ - 2k with k = floor(mθ / π), and m is 1 to
    4 as `type` says. λ = max(base * (1 + gamma * t)^-power, lambda_min), where t is `iteration` plus the passes begun.
    SphereFace's MarginInnerProduct is read as these two layers.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False), Port("x"))
    tops = (Port("y"), Port("lambda", optional=True, differentiable=False))
    margin_type = Attribute[int]("margin_inner_product_param.type")
    base = Attribute[float]("margin_inner_product_param.base", at_least=0)
    gamma = Attribute[float]("margin_inner_product_param.gamma", at_least=0)
    power = Attribute[float]("margin_inner_product_param.power", at_least=0)
    iteration = Attribute[int]("margin_inner_product_param.iteration", at_least=0)
    lambda_min = Attribute[float]("margin_inner_product_param.lambda_min", at_least=0)

    @property
    def annealing(self) -> float:
        """λ in this pass."""
        decay: float = (1 + self.gamma * (self.iteration + self.clock.passes)) ** -self.power
        return max(self.base * decay, self.lambda_min)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if bottoms[2][:1] != bottoms[0][:1]:
            raise self.shape_error("the features do not match the scores", 2, bottoms[2], "as many samples")
        return super().reshape(bottoms)

    def forward(self, inputs: Arrays) -> list[Array]:
        places, own = self.own_scores(inputs)
        lengths, _, psi, _ = self._angles(own, inputs[2])
        changed = (self.annealing * own + lengths * psi) / (1 + self.annealing)
        return self.results(inputs[0], places, changed, self.annealing)

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (places, own), x, dscores = self.own_scores(inputs), inputs[2], top_diffs[0].copy()
        lengths, cosines, psi, slopes = self._angles(own, x)
        dy = dscores.take(places) / (1 + self.annealing)
        dscores.put(places, dy * (self.annealing + slopes))
        factors = (dy * (psi - cosines * slopes) / lengths).astype(x.dtype)
        return [dscores, None, x * factors.reshape(-1, *[1] * (x.ndim - 1))]

    def _angles(self, own: Array, x: Array) -> tuple[Array, Array, Array, Array]:
        """For each sample: |x|, cos θ, ψ, and the derivative of ψ by cos θ."""
        lengths = np.sqrt(np.square(x, dtype=np.float64).sum(tuple(range(1, x.ndim))) + _TINY)
        m, cosines = self.margin_type + 1, np.clip(own / lengths, -1, 1)
        k, multiple = np.floor(m * np.arccos(cosines) / np.pi).clip(0, m - 1), np.polynomial.Chebyshev.basis(m)
        sign = 1 - 2 * (k % 2)
        return lengths, cosines, sign * multiple(cosines) - 2 * k, sign * multiple.deriv()(cosines)
