"""Connectionist temporal classification (Graves et al., 2006): its loss, greedy decoding, and their measures."""

from math import prod
from typing import ClassVar

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..indexing.gather import IndexReader
from ..node import Arrays, Attribute, Gradients, Port, Shapes, register
from ..normalization.softmax import softmax


class Sequences(IndexReader):
    """A layer that takes scores for each step of each sample, and perhaps a row of labels for each sample.

    Blanks and negative numbers pad the rows.
    """

    blank_label: ClassVar[Attribute[int]]
    sample_axis: ClassVar[int] = 1

    def check_shapes(self, bottoms: Shapes) -> None:
        scores = bottoms[0]
        if len(scores) < 3 or prod(scores[3:]) != 1:
            expected = "(steps, samples, classes)" if self.sample_axis else "(samples, steps, classes)"
            raise self.shape_error("the scores are no sequences", 0, scores, expected)
        if not -scores[2] <= self.blank_label < scores[2]:
            cause = f"the blank, {self.blank_label}, is not one of the {scores[2]} classes"
            raise self.error(cause, type(self).blank_label.path, fix="give the scores one more output for it")
        if bottoms[1:] and bottoms[1][:1] != (samples := scores[self.sample_axis],):
            expected = f'a row for each of the {samples} samples of "{self.spec.bottom[0]}", which is {scores}'
            raise self.shape_error("the labels do not match the scores", 1, bottoms[1], expected)

    def sequences(self, inputs: Arrays) -> list[Array]:
        """Each sample's labels, without padding."""
        classes, rows = inputs[0].shape[2], inputs[1].reshape(len(inputs[1]), -1)
        blank, fix = self.blank_label % classes, "number the classes from 0, and give the scores an output for each"
        rows = self.indices(np.where(rows < 0, blank, rows), classes, 1, "label", "classes", fix)
        return [row[row != blank] for row in rows]

    def decoded(self, scores: Array, *, merging: bool = True) -> list[Array]:
        """Each sample's likeliest class at each step, without repeats and then without blanks."""
        best = np.moveaxis(scores.reshape(scores.shape[:3]).argmax(2), self.sample_axis, 0)
        kept = best != self.blank_label % scores.shape[2]
        if merging:
            kept[:, 1:] &= best[:, 1:] != best[:, :-1]
        return [row[keep] for row, keep in zip(best, kept, strict=True)]


@register("CtcLoss")
class CtcLoss(Sequences):
    """loss = the mean over the samples of -log P(labels), summed over all their alignments with softmax(scores).

    The scores are (steps, samples, classes). The labels are a row for each sample, padded with `blank_label` or with
    negative numbers. With `sum_gradients`, the gradient is that of the sum over the samples, as in forks on warp-ctc.
    CTCLoss and WarpCTCLoss are read as this.
    """

    bottoms = (Port("scores"), Port("labels", differentiable=False))
    tops = (Port("loss"),)
    is_loss = True
    blank_label = Attribute[int]("ctc_loss_param.blank_label")
    alphabet_size = Attribute[int | None]("ctc_loss_param.alphabet_size", optional=True)
    time_step = Attribute[int | None]("ctc_loss_param.time_step", optional=True, at_least=1)
    sum_gradients = Attribute[bool]("ctc_loss_param.sum_gradients")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        steps, samples, classes = bottoms[0][:3]
        if self.alphabet_size not in (None, classes) or (self.time_step or 0) > steps:
            expected = f"({self.time_step or steps}, {samples}, {self.alphabet_size or classes})"
            raise self.shape_error("the scores do not match time_step and alphabet_size", 0, bottoms[0], expected)
        return [()]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        has_room = 2 * prod(bottoms[1][1:]) - 1 <= (self.time_step or bottoms[0][0])
        return {1: bottoms[0][2] if has_room else 1 + (self.blank_label % bottoms[0][2] > 1)}

    def forward(self, inputs: Arrays) -> list[Array]:
        states, counts = self._states(inputs)
        likelihoods = _totals(_paths(self._emissions(inputs[0], states), states), counts)
        return [np.asarray(-likelihoods.sum() / max(len(counts), 1), inputs[0].dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        states, counts = self._states(inputs)
        emissions, samples = self._emissions(inputs[0], states), np.arange(len(counts))[:, None]
        reverse = (counts[:, None] - 1 - np.arange(states.shape[1])) % states.shape[1]  # The padding stays last.
        before = _paths(emissions, states)
        after = _paths(emissions[::-1, samples, reverse], states[samples, reverse])[::-1, samples, reverse]
        shares = np.exp(before + after - emissions - _totals(before, counts)[:, None])
        shares = np.where(np.arange(states.shape[1]) < counts[:, None], shares, 0)
        dx = softmax(inputs[0].reshape(inputs[0].shape[:3]), 2)
        dx[len(shares) :] = 0
        np.subtract.at(dx, (np.arange(len(shares))[:, None, None], samples, states), shares.astype(dx.dtype))
        return [dx.reshape(inputs[0].shape) * (top_diffs[0] / (1 if self.sum_gradients else max(len(counts), 1))), None]

    def _states(self, inputs: Arrays) -> tuple[Array, Array]:
        """A row for each sample: its labels, with blanks between, around and after them. Also how many count."""
        sequences, steps = self.sequences(inputs), self.time_step or len(inputs[0])
        counts = 2 * np.array([len(each) for each in sequences], int) + 1
        states = np.full((len(counts), counts.max(initial=1)), self.blank_label % inputs[0].shape[2])
        for index, labels in enumerate(sequences):
            if (needed := len(labels) + np.count_nonzero(labels[1:] == labels[:-1])) > steps:
                raise self.error(
                    f"the labels {labels.tolist()} need {needed} steps, but the scores have {steps}",
                    "bottom[1]",
                    found=self.sample(1, index, len(counts)),
                    fix="give the net more steps, as by wider images, or leave the sample out",
                )
            states[index, 1 : counts[index] : 2] = labels
        return states, counts

    def _emissions(self, scores: Array, states: Array) -> Array:
        """The log-probability of each state at each step, in float64: (steps, samples, states)."""
        scores = scores.reshape(scores.shape[:3])[: self.time_step]
        scores = scores - scores.max(2, keepdims=True)
        totals = np.exp(scores).sum(2, np.float64, keepdims=True)
        return np.asarray(np.take_along_axis(scores, states[None], 2) - np.log(totals))


def _paths(emissions: Array, states: Array) -> Array:
    """The log-probability of all paths that are in each state at each step, with what it emits there."""
    skips = np.where(states[:, 2:] != states[:, :-2], 0, -np.inf)  # Over a blank, between two different labels.
    paths = np.full_like(emissions, -np.inf)
    paths[0, :, :2] = emissions[0, :, :2]
    for last, now, emitted in zip(paths, paths[1:], emissions[1:], strict=False):
        now[:, 0], now[:, 1:] = last[:, 0], np.logaddexp(last[:, 1:], last[:, :-1])
        now[:, 2:] = np.logaddexp(now[:, 2:], last[:, :-2] + skips)
        now += emitted
    return paths


def _totals(paths: Array, counts: Array) -> Array:
    """The log-probability of each sample's paths that end in its last label or in the blank after that."""
    last, samples = paths[-1], np.arange(len(counts))
    return np.asarray(np.logaddexp(last[samples, counts - 1], np.where(counts > 1, last[samples, counts - 2], -np.inf)))


@register("CTCGreedyDecoder")
class CtcGreedyDecoder(Sequences):
    """Decode scores of (steps, samples, classes): take each step's likeliest class, merge repeats, and drop blanks.

    The top is (samples, steps, 1, 1), padded with -1. With labels, it is two measures instead, as (1, 2, 1, 1): the
    mean of 1 - edit distance / the longer length, and the share of samples that are wholly right.
    """

    bottoms = (Port("scores", differentiable=False), Port("labels", optional=True, differentiable=False))
    tops = (Port("y", differentiable=False),)
    blank_label = Attribute[int]("ctc_decoder_param.blank_index")
    ctc_merge_repeated = Attribute[bool]("ctc_decoder_param.ctc_merge_repeated")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [(1, 2, 1, 1) if bottoms[1:] else (bottoms[0][1], bottoms[0][0], 1, 1)]

    def forward(self, inputs: Arrays) -> list[Array]:
        decoded = self.decoded(inputs[0], merging=self.ctc_merge_repeated)
        y = np.full(self.reshape([x.shape for x in inputs])[0], -1, inputs[0].dtype)
        if inputs[1:]:
            pairs = zip(decoded, self.sequences(inputs), strict=True)
            errors = np.array([_edit_distance(a, b) / max(len(a), len(b), 1) for a, b in pairs])
            y[0, :, 0, 0] = 1 - errors.mean(), (errors == 0).mean()
        else:
            for row, labels in zip(y, decoded, strict=True):
                row[: len(labels), 0, 0] = labels
        return [y]


def _edit_distance(a: Array, b: Array) -> int:
    """The fewest insertions, deletions and substitutions that turn a into b."""
    row = places = np.arange(len(b) + 1)
    for label in a:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (b != label)))
        row = np.minimum.accumulate(row - places) + places
    return int(row[-1])


@register("LabelsequenceAccuracy")
class LabelsequenceAccuracy(Sequences):
    """The share of samples whose greedy decoding equals their labels. These scores are (samples, steps, classes)."""

    bottoms = (Port("scores", differentiable=False), Port("labels", differentiable=False))
    tops = (Port("accuracy", differentiable=False),)
    sample_axis = 0
    blank_label = Attribute[int]("labelsequence_accuracy_param.blank_label")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_shapes(bottoms)
        return [()]

    def forward(self, inputs: Arrays) -> list[Array]:
        right = list(map(np.array_equal, self.decoded(inputs[0]), self.sequences(inputs)))
        return [np.asarray(sum(right) / max(len(right), 1), inputs[0].dtype)]
