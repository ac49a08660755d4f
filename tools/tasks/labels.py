"""The task "labels": each image has any number of some labels."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import numpy as np

from ...common.errors import DemitasseError
from ...data.sources.targets import MARKS, distinct_names, listed_labels, plain
from ...kernels.ir.layout import Array
from ...layers.registry import layer_types
from ...nets.graph.phases import included_layers
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from .base import Metrics, Project
from .columns import ColumnMetrics, ColumnTask
from .user_data import UserData

if TYPE_CHECKING:
    from ..imported_models import FoundModel


class LabelMetrics(ColumnMetrics):
    """The answers are logits, so a label is given from 0 on."""

    titles = {"f1": "F1", "average_precision": "average precision"}  # noqa: RUF012

    def scores(self, answers: Array, truths: Array) -> dict[str, float | None]:
        given, present = answers > 0, truths > 0.5
        total, order = int(given.sum() + present.sum()), np.argsort(-answers)
        ends = np.flatnonzero(np.diff(answers[order], append=-np.inf))  # Equal answers pass a threshold together.
        hits = np.cumsum(present[order])[ends]
        precision = float(np.diff(hits, prepend=0) @ (hits / (ends + 1)) / hits[-1]) if hits[-1] else None
        return {"f1": 2 * int((given & present).sum()) / total if total else None, "average_precision": precision}

    def errors(self, answers: Array, truths: Array) -> Array:
        losses = np.logaddexp(0, np.where(truths > 0.5, -answers, answers)).sum(1)
        return np.where(((answers > 0) == (truths > 0.5)).all(1), 0, losses)

    def words(self, answers: Array, truths: Array) -> tuple[str, str]:
        truth, answer = (", ".join(_chosen(self.names, each)) or "none" for each in (truths > 0.5, answers > 0))
        return truth, answer


def _chosen(names: list[str], marks: Array) -> list[str]:
    return [name for name, mark in zip(names, marks, strict=True) if mark]


class Labels(ColumnTask):
    name = "labels"
    extra_headings = ("labels",)

    def build(self, model: FoundModel, data: UserData | None, args: argparse.Namespace) -> Project:
        from .image_classifier import ImageClassifier

        data = self.require(data)
        targets = pb.TargetParameter(input_column=data.input, column=data.targets, kind=pb.TargetParameter.LABELS)
        cells, *others = data.targets.values()
        if not others and any(plain(cell).casefold() not in MARKS for cell in cells):
            names = (name for row in listed_labels(cells) for name in row)
            targets.class_name.extend(distinct_names(names, data.require_table(self.name)))
        return ImageClassifier(model.classifier(), data, targets, args).project()

    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics:
        losses = {name for name, kind in layer_types().items() if kind.is_loss}
        for layer in reversed(included_layers(trained.spec)):
            if layer.type in losses and layer.bottom:
                return LabelMetrics(trained, layer.bottom[0])
        raise DemitasseError("the net has no loss on its labels", at=trained.spec, fix="give the net that was trained")

    def extra_cells(self, answers: Array, names: list[str]) -> list[Any]:
        return [_chosen(names, answers > 0.5)]


TASK = Labels()
