"""The task "classes": each image belongs to one class. It also serves the nets that state no task."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...cluster import World
from ...common.errors import DemitasseError
from ...common.files import path_text
from ...data.sources.records import holds_database
from ...data.sources.tables import SUFFIXES, read_table
from ...kernels.ir.layout import Array
from ...nets.deploy.confusion import Confusion, scoring_layer
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ...proto.record_pb2 import ModelOutput
from ..class_scores import MATRIX_CLASSES, MATRIX_FORMATS, classes_as_json, classes_as_text, write_matrix
from ..named_nets import TrainedModel
from ..output_names import output_format
from ..predictions import detections, show, top_classes
from .base import IMAGE_FLAGS, Metrics, Project, Report, Task
from .images import ImagePredictions, read_other_images
from .mistakes import Mistakes
from .user_data import UserData, other_columns

if TYPE_CHECKING:
    from ..imported_models import FoundModel


class ClassMetrics(Metrics):
    """Accuracy and F1 for each class, and the confusion matrix."""

    def __init__(self, trained: TrainedModel, scorer: pb.NodeParameter, matrix_file: str | None) -> None:
        self._trained, self._scorer, self._file, self.keep = trained, scorer, matrix_file, scorer.bottom
        if matrix_file:
            output_format(matrix_file, MATRIX_FORMATS)

    def start(self, net: Net) -> None:
        self.confusion = Confusion(net, self._scorer)
        if self._file:
            MATRIX_CLASSES.check(self.confusion.classes, "the confusion matrix", at=self._file)
        self.names = self._trained.names(self.confusion.classes)

    def add(self, net: Net, mistakes: Mistakes | None) -> None:
        scores, labels, predicted = self.confusion.add()
        if not mistakes:
            return
        if scores.shape[2] > 1:
            raise DemitasseError("--mistakes needs one class for each sample", at=self._scorer, fix="leave it out")
        chances = scores[..., 0]
        if not (chances.min() >= 0 and np.allclose(chances.sum(1), 1)):
            chances = np.exp(chances - chances.max(1, keepdims=True))
            chances /= chances.sum(1, keepdims=True)
        losses = -np.log(np.maximum(chances[np.arange(len(labels)), labels], 1e-38))

        def words(row: int) -> tuple[str, str]:
            return self.names[labels[row]], f"{self.names[predicted[row]]} ({chances[row, predicted[row]]:.0%})"

        mistakes.add(net, np.where(labels == predicted, 0, losses), words)

    def report(self, world: World, outputs: Mapping[str, Array]) -> Report:
        confusion = self.confusion
        confusion.counts = sum(map(Counter, world.gather(dict(confusion.counts))), Counter())
        if self._file and not world.rank:
            write_matrix(self._file, confusion, self.names)
        return Report(classes_as_text(confusion, self.names), details=classes_as_json(confusion, self.names))


class Classes(Task):
    name = "classes"
    import_flags: ClassVar[tuple[str, ...]] = (
        *IMAGE_FLAGS,
        "classes",
        "keep_head",
        "freeze",
        "answers",
        "input",
        "target",
        "test_share",
    )
    test_flags = "confusion", "mistakes"

    def recognise(self, data: UserData) -> str | None:
        return data.kinds.get(self.name) if data.has_images else None

    def build(self, model: FoundModel, data: UserData | None, args: argparse.Namespace) -> Project:
        from .image_classifier import ImageClassifier

        targets = data.classes() if data and data.table and data.require_table(self.name) else None
        if data and not targets and (args.input or args.target):
            raise DemitasseError("--input and --target are for a table", at=data.path, fix="leave them out")
        return ImageClassifier(model.classifier(), data, targets, args).project()

    def test_layer(self, trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
        if layer.type == "NumpyData" and data.suffix.lower() == ".npz":
            layer.numpy_data_param.source[:] = [path_text(data)]
            return
        if layer.type == "HDF5Data" and data.suffix.lower() in (".h5", ".hdf5", ".txt"):
            layer.hdf5_data_param.source = path_text(data)
            return
        own = pb.TargetParameter(input_column=layer.target_param.input_column, column=layer.target_param.column)
        read_other_images(trained, layer, data)
        layer.ClearField("target_param")
        if data.suffix.lower() in SUFFIXES and trained.classes:
            table = read_table(data)
            if (
                own.column
                or len(table.columns) == 2
                or not all(x[0].isdecimal() for x in list(table.columns.values())[1:])
            ):
                layer.target_param.CopyFrom(other_columns(table, own))
        if trained.classes and (layer.target_param.column or (data.is_dir() and not holds_database(data))):
            layer.target_param.class_name.extend(trained.classes)

    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics | None:
        scorer = scoring_layer(trained.spec)
        return ClassMetrics(trained, scorer, args.confusion) if scorer else None

    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        images = ImagePredictions(trained, args)
        if args.out:
            images.extract()
        elif started := images.start():
            net, results = started
            if net.meaning == ModelOutput.BOXES:
                show(detections(results, trained.classes or []), "boxes", args)
            else:
                show(top_classes(results, trained, net, args.top), "top", args)
        return images.status


TASK = Classes()
