"""Cross-entropy between the softmax of scores and a distribution that the label selects."""

from math import prod
from typing import ClassVar

import numpy as np

from ...common.files import resolve_path
from ...data import Feed
from ...kernels.ir.expr import Expr, Operand, channel_index, equal, evaluate, given, log, maximum, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.ops.indexed import gather_rows
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder, HostCall
from ...proto import blob_to_array, read_binary
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..node import Arrays, Exprs, Gradients, Lowered, Parameter, Shapes, register
from ..normalization.softmax import lower_softmax, softmax
from .bases import LEAST_MISS, Labelled, NormalizedLoss, or_one


class CrossEntropy(NormalizedLoss, Labelled):
    """loss = -sum of targets * log softmax(scores). A subclass says what the targets are."""

    tops = (Port("loss"), Port("probabilities", optional=True, differentiable=False))
    smallest: ClassVar[float]
    """Probabilities count as at least this."""
    ignore_label = Attribute[int | None]("loss_param.ignore_label", optional=True)

    def targets(self, inputs: Arrays, labels: Array, classes: int) -> Array:
        """Each class's factor at each position: (outer, classes, inner) for labels of (outer, 1, inner)."""
        raise NotImplementedError

    def count(self, inputs: Arrays, counted: Array) -> float:
        """The divisor of the loss under `normalization: VALID`."""
        return float(counted.sum())

    def penalties(self, probabilities: Expr) -> tuple[Expr, Operand]:
        """What each target is multiplied by in the loss, and how fast that falls with the log of the probability."""
        return -log(maximum(probabilities, self.smallest)), 1

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [(), bottoms[0]][: len(self.top_ports)]

    def forward(self, inputs: Arrays) -> list[Array]:
        probabilities, targets, _, divisor = self._parts(inputs)
        terms = np.where(targets != 0, targets * evaluate(self.penalties(given(probabilities))[0]), 0)
        loss = np.asarray(terms.sum(dtype=np.float64) / divisor, probabilities.dtype)
        return [loss, probabilities.reshape(inputs[0].shape)][: len(self.top_ports)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        probabilities, targets, counted, divisor = self._parts(inputs)
        pulls = evaluate(given(targets) * self.penalties(given(probabilities))[1])
        errors = np.where(counted, probabilities * pulls.sum(1, keepdims=True) - pulls, 0)
        return [errors.reshape(inputs[0].shape) * (top_diffs[0] / divisor), *[None] * len(inputs[1:])]

    def _parts(self, inputs: Arrays) -> tuple[Array, Array, Array, float]:
        """The probabilities, the targets, the positions that count, and the divisor."""
        scores, labels, counted = self._arranged(inputs)
        targets = np.where(counted, self.targets(inputs, labels, scores.shape[1]), 0).astype(scores.dtype)
        divisor = self.fixed_divisor(len(scores), labels.size) or self.count(inputs, counted)
        return softmax(scores, 1), targets, counted, divisor if divisor > 0 else 1


@register("SoftmaxWithLoss")
class SoftmaxWithLoss(CrossEntropy):
    """loss = sum of -weight * log softmax(scores)[label], over a count that `normalization` chooses.

    VALID counts the labels that are not ignored, FULL all labels, and BATCH_SIZE the positions before `axis`.
    A second top receives the probabilities. Beyond Caffe 1.0:

    - `class_weighting`, one for each class, weights each label by its class and leaves the count alone, as in SegNet.
      It counts unless `weight_by_label_freqs` is false. That is SegNet's default, so leaving it out gets a notice.
    - A third bottom gives each label a weight, and VALID then divides by the sum of these, as in Intel Caffe.
    - `label_smoothing` s aims at 1 - s on the label plus s / classes on every class.
    - `focal_gamma` multiplies each class's term by (1 - p)^gamma, for its probability p: the focal loss (Lin et al.,
      2017).
    - If the labels' data layer has `mix`, both classes of a sample are aimed at, each by its share.
    """

    bottoms = (
        Port("scores"),
        Port("labels", differentiable=False),
        Port("weights", optional=True, differentiable=False),
    )
    by_position = (1, 2)
    smallest = float(np.finfo(np.float32).tiny)  # which caps one label's loss at 87.3, as in Caffe
    axis = Attribute[int]("softmax_param.axis")
    label_smoothing = Attribute[float]("loss_param.label_smoothing", at_least=0, at_most=1)
    class_weighting = Attribute[tuple[float, ...]]("loss_param.class_weighting", at_least=0)
    weight_by_label_freqs = Attribute[bool]("loss_param.weight_by_label_freqs")
    focal_gamma = Attribute[float]("loss_param.focal_gamma", at_least=0)
    _mixing: Feed | None = None

    def mix_from(self, feed: Feed) -> None:
        """Take the second class of each sample from this feed, which gives the labels."""
        if self.ignore_label is not None:
            fix = "remove it, or mix from transform_param"
            raise self.error(
                "ignore_label cannot leave out a part of a mixed sample", "loss_param.ignore_label", fix=fix
            )
        self._mixing = feed

    @property
    def class_weights(self) -> Array | None:
        return np.array(self.class_weighting) if self.class_weighting and self.weight_by_label_freqs else None

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if self.class_weighting and not self.spec.loss_param.HasField("weight_by_label_freqs"):
            text = "class_weighting counts here, but SegNet ignores it without weight_by_label_freqs: true"
            self.warn(f"{text}; set that to true or false", "loss_param.class_weighting")
        return super().setup(bottoms) or []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        tops, (_, classes, _) = super().reshape(bottoms), self.extents(bottoms[0])
        if self.class_weights is not None:
            field, expected = "loss_param.class_weighting", f"{classes}, one for each class"
            self.check_count("class weights", field, len(self.class_weights), [classes], expected)
        if prod(bottoms[-1]) != prod(bottoms[1]):
            expected = f"{prod(bottoms[1])} weights, one for each label"
            raise self.shape_error("the weights do not match the labels", 2, bottoms[2], expected)
        return tops

    def targets(self, inputs: Arrays, labels: Array, classes: int) -> Array:
        def aimed_at(labels: Array) -> Array:
            is_label = np.arange(classes)[:, None] == labels
            targets: Array = is_label * (1 - self.label_smoothing) + self.label_smoothing / classes
            return targets if self.class_weights is None else targets * self.class_weights[labels]

        targets = aimed_at(labels)
        if self._mixing:
            partners, shares = self._partners(labels.shape, classes)
            targets += (aimed_at(partners) - targets) * shares
        return targets * inputs[2].reshape(labels.shape) if inputs[2:] else targets

    def penalties(self, probabilities: Expr) -> tuple[Expr, Operand]:
        plain, slope = super().penalties(probabilities)
        if not self.focal_gamma:
            return plain, slope
        miss = maximum(1 - probabilities, LEAST_MISS)
        focus = miss**self.focal_gamma
        return plain * focus, focus * (1 + plain * probabilities / miss * self.focal_gamma)

    def _partners(self, shape: Shape, classes: int) -> tuple[Array, Array]:
        """The class that is mixed into each sample of the present batch, and its share."""
        found = self._mixing.partners if self._mixing else None
        partners, shares = np.zeros((2, *shape)) if found is None else found.T.reshape(2, *shape)
        return self._classes(partners, classes)[0], shares

    def count(self, inputs: Arrays, counted: Array) -> float:
        return float(inputs[2].reshape(counted.shape)[counted].sum() if inputs[2:] else counted.sum())

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        def over_classes(terms: Expr) -> Expr:
            return p.run(ChannelReduction.over(terms, p.machine))

        x, labels, counted = self._lowered(p, inputs)
        probabilities, classes = lower_softmax(p, x), channel_index(x.dims.c)
        spread = self.label_smoothing / x.dims.c

        def aimed_at(labels: Expr) -> tuple[Expr, Operand]:
            """The targets for these labels, and their sum."""
            is_label = equal(classes, labels)
            weight: Operand = 1
            if self.class_weights is not None:
                weight = over_classes(where(is_label, p.constant(self.class_weights[None]), 0))
            return where(is_label, 1 - self.label_smoothing + spread, spread) * weight, weight

        targets, total = aimed_at(labels)
        if self._mixing:
            partners, shares = self._lower_partners(p, labels.dims, x.dims.c)
            other_targets, other_total = aimed_at(partners)
            targets, total = targets + (other_targets - targets) * shares, total + shares * (other_total - total)
        penalties, slopes = self.penalties(probabilities)
        if spread or self._mixing:
            losses = over_classes(targets * penalties)
        else:  # One logarithm for each label.
            losses = self.penalties(over_classes(where(equal(classes, labels), probabilities, 0)))[0] * total

        weights: Operand = inputs[2] if inputs[2:] else 1
        (samples, _, _), terms = self.extents(bottoms[0]), prod(bottoms[1])
        divisor: Operand | None = self.fixed_divisor(samples, terms)
        if divisor is None:
            all_count = self.ignore_label is None and not inputs[2:]
            divisor = terms if all_count else or_one(p.sum(where(counted > 0, weights, 0)))
        tops = [p.sum(where(counted > 0, losses * weights, 0)) / divisor]
        tops += [probabilities for _ in self.top_ports[1:]]

        def backward(dys: Exprs) -> list[Expr | None]:
            pulls = targets * slopes
            pull = over_classes(p.read_often(pulls)) if self.focal_gamma else total
            errors = where(counted > 0, (probabilities * pull - pulls) * weights, 0)
            return [errors * (dys[0] / divisor), *[None] * len(inputs[1:])]

        return Lowered(tops, backward)

    def _lower_partners(self, p: Builder, dims: Dims, classes: int) -> tuple[Expr, Expr]:
        """Memory that holds `_partners` during each pass of a program."""
        partners, shares = np.zeros(dims, np.float32), np.zeros(dims, np.float32)

        def fetch() -> None:
            partners[...], shares[...] = self._partners(dims, classes)

        p.add(HostCall("mixed labels", fetch, reads=[]))
        return p.constant(partners), p.constant(shares)


@register("InfogainLoss")
class InfogainLoss(CrossEntropy):
    """loss = sum of -H[label, c] * log softmax(scores)[c] over all classes c, divided as in SoftmaxWithLoss.

    H is the third bottom, or else the BlobProto in the file `source`. A second top receives the probabilities.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False), Port("gains", optional=True, differentiable=False))
    smallest = 1e-20
    axis = Attribute[int]("infogain_loss_param.axis")
    source = Attribute[str]("infogain_loss_param.source")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if not bottoms[2:]:
            path = resolve_path(self.source, self.spec, "infogain_loss_param.source")
            self._gains = blob_to_array(read_binary(path, pb.BlobProto, "infogain"), at=path)
        elif self.source:
            self.warn("source has no effect beside a third bottom", "infogain_loss_param.source")
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (_, classes, _), gains = self.extents(bottoms[0]), bottoms[2] if bottoms[2:] else self._gains.shape
        if prod(gains) != classes * classes:
            raise self.error(
                "the infogain matrix does not match the scores",
                "bottom[2]" if bottoms[2:] else "infogain_loss_param.source",
                found=f"shape {gains}",
                expected=f"{classes} by {classes} values",
            )
        return super().reshape(bottoms)

    def targets(self, inputs: Arrays, labels: Array, classes: int) -> Array:
        gains = inputs[2] if inputs[2:] else self._gains
        rows: Array = gains.reshape(classes, classes)[labels[:, 0]]
        return rows.transpose(0, 2, 1)

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, labels, counted = self._lowered(p, inputs)
        probabilities, classes = lower_softmax(p, x), x.dims.c
        gains = (
            reshape(p, inputs[2], Dims(classes, classes))
            if inputs[2:]
            else p.constant(self._gains.reshape(classes, -1))
        )
        targets = p.read_often(where(counted > 0, gather_rows(p, gains, labels), 0))
        terms = where(equal(targets, 0), 0, targets * -log(maximum(probabilities, self.smallest)))
        divisor = self.fixed_divisor(self.extents(bottoms[0])[0], prod(bottoms[1])) or or_one(p.sum(counted))
        tops = [p.sum(p.run(ChannelReduction.over(terms, p.machine))) / divisor]
        tops += [probabilities for _ in self.top_ports[1:]]

        def backward(dys: Exprs) -> list[Expr | None]:
            errors = where(counted > 0, probabilities * p.run(ChannelReduction.over(targets, p.machine)) - targets, 0)
            return [errors * (dys[0] / divisor), *[None] * len(inputs[1:])]

        return Lowered(tops, backward)
