"""The confusion matrix of a classifier."""

from collections import Counter

import numpy as np

from ...kernels.ir.layout import Array
from ...layers.losses.bases import Labelled
from ...layers.registry import layer_types
from ...proto import caffe_pb2 as pb
from ..graph.phases import included_layers
from ..net import Net


def scoring_layer(spec: pb.NetParameter) -> pb.NodeParameter | None:
    """The layer that compares the net's answer with the labels: the last Accuracy or, failing that, such a loss."""
    labelled = {name for name, kind in layer_types().items() if issubclass(kind, Labelled)}
    scorers = [layer for layer in included_layers(spec) if layer.type in labelled]
    return max(reversed(scorers), key=lambda layer: layer.type == "Accuracy", default=None)


class Confusion:
    """A confusion matrix: counts of each label and best-scoring class, at a layer whose bottoms the net keeps."""

    def __init__(self, net: Net, scorer: pb.NodeParameter) -> None:
        self._node = next(
            node for node in reversed(net.layers) if isinstance(node, Labelled) and node.name == scorer.name
        )
        self._scores, self._labels = (net.blobs[name] for name in scorer.bottom[:2])
        self.classes = self._node.extents(self._scores.shape)[1]
        self.counts = Counter[tuple[int, int]]()
        """By label and prediction. Scores with a NaN predict the class -1."""

    def add(self) -> tuple[Array, Array, Array]:
        """Count the batch of the last pass, and give its scores, labels and predictions. The later of equals wins."""
        scores = self._scores.data_mirror.read().astype(np.float32, copy=False)
        scores = scores.reshape(self._node.extents(scores.shape))
        predicted = np.where(np.isnan(scores).any(1), -1, self.classes - 1 - scores[:, ::-1].argmax(1)).ravel()
        labels = self._labels.data_mirror.read().ravel().astype(np.int64)
        codes = (labels * (self.classes + 1) + predicted + 1)[labels != self._node.ignore_label]
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
            label, shifted = divmod(int(code), self.classes + 1)
            self.counts[label, shifted - 1] += int(count)
        return scores, np.where(labels == self._node.ignore_label, predicted, labels), predicted

    def samples(self) -> Array:
        """How often each class is the label."""
        labels = [label for label, _ in self.counts]
        return np.bincount(labels, list(self.counts.values()), self.classes).astype(int)

    def accuracies(self) -> list[float | None]:
        """For each class, the share of its samples that were predicted right, if it has any."""
        return [self.counts[k, k] / int(count) if count else None for k, count in enumerate(self.samples())]

    def f1_scores(self) -> list[float | None]:
        """For each class that is ever the label or the prediction, the harmonic mean of its precision and recall."""
        totals = self.samples()
        for (_, predicted), count in self.counts.items():
            totals[predicted] += count * (predicted >= 0)
        return [2 * self.counts[k, k] / int(total) if total else None for k, total in enumerate(totals)]

    def rows(self) -> list[dict[int, int]]:
        """For each label, the counts that are not zero, by prediction."""
        rows: list[dict[int, int]] = [{} for _ in range(self.classes)]
        for (label, predicted), count in self.counts.items():
            if predicted >= 0:
                rows[label][predicted] = count
        return rows

    def matrix(self) -> list[list[int]]:
        """A row for each label, and a column for each prediction."""
        return [[row.get(k, 0) for k in range(self.classes)] for row in self.rows()]
