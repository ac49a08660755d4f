"""What the tasks "labels" and "regression" share: each image has a row of targets, and gets a row of answers."""

import argparse
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...cluster import World
from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array
from ...nets.deploy.deploy_form import source_of
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..class_scores import mean_of, shown
from ..named_nets import TrainedModel
from ..output_names import output_format
from ..predictions import FORMATS, show_table
from ..printing import table
from .base import IMAGE_FLAGS, Metrics, Report, Task
from .images import ImagePredictions, read_other_images
from .mistakes import Mistakes
from .user_data import UserData


class ColumnMetrics(Metrics):
    """Scores each column of a blob against that of the labels, once all rows are in."""

    titles: Mapping[str, str]
    """For the key of each score in JSON, its heading in the text."""
    form = ".3f"

    def __init__(self, trained: TrainedModel, answers: str) -> None:
        self._trained, self.keep = trained, [answers, *source_of(trained.spec).top[1:2]]
        self._batches: list[Array] = []

    def start(self, net: Net) -> None:
        self.names = self._trained.names(net.blobs[self.keep[0]].shape[1])

    def add(self, net: Net, mistakes: Mistakes | None) -> None:
        answers, truths = (
            net.blobs[x].data_mirror.read().reshape(-1, len(self.names)).astype(float) for x in self.keep
        )
        self._batches.append(np.array([answers, truths]))
        if mistakes:
            mistakes.add(net, self.errors(answers, truths), lambda row: self.words(answers[row], truths[row]))

    def report(self, world: World, outputs: Mapping[str, Array]) -> Report:
        answers, truths = np.concatenate([x for part in world.gather(self._batches) for x in part], axis=1)
        if not np.isfinite(answers).all():
            raise DemitasseError("some of the net's answers are not finite", fix="check the weights")
        columns = [self.scores(*pair) for pair in zip(answers.T, truths.T, strict=True)]
        means = {key: mean_of([column[key] for column in columns]) for key in self.titles}
        named = [*zip(self.names, columns, strict=True), *[("mean", means)] * (len(columns) > 1)]
        rows = [[name, *(shown(scores[key], self.form) for key in self.titles)] for name, scores in named]
        text = table([["", *self.titles.values()], *rows], "<" + ">" * len(self.titles))
        details = [{"name": name, **scores} for name, scores in named[: len(columns)]]
        return Report(["", text], {f"mean_{key}": mean for key, mean in means.items()}, {"classes": details})

    @abstractmethod
    def scores(self, answers: Array, truths: Array) -> dict[str, float | None]:
        """Those of one column. One that the test cannot tell is None."""

    @abstractmethod
    def errors(self, answers: Array, truths: Array) -> Array:
        """How wrong each row is; 0 for one that is right."""

    @abstractmethod
    def words(self, answers: Array, truths: Array) -> tuple[str, str]:
        """The truth and the answer of one row."""


class ColumnTask(Task):
    import_flags = (*IMAGE_FLAGS, "freeze", "input", "target", "test_share")
    test_flags = ("mistakes",)

    def recognise(self, data: UserData) -> str | None:
        return data.kinds.get(self.name) if data.has_images else None

    def require(self, data: UserData | None) -> UserData:
        if not data:
            raise DemitasseError(f'the task "{self.name}" needs --data', expected="a table of paths and targets")
        data.require_table(self.name)
        return data

    def test_layer(self, trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
        if data.is_dir():
            raise DemitasseError(f'the task "{self.name}" needs a table', at=data)
        read_other_images(trained, layer, data)

    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        if args.top or (args.blob and not args.out):
            cause = "--top is for classes, and this model gives a table" if args.top else "--blob needs --out here"
            raise DemitasseError(cause, fix="leave it out")
        images = ImagePredictions(trained, args)
        if args.out and (args.blob or output_format(args.out, FORMATS) not in (".csv", ".json")):
            images.extract()
        elif started := images.start():
            net, results = started
            names = trained.names(net.net.blobs[net.output].shape[1])
            extra = [heading + "_" * (heading in names) for heading in ("image", *self.extra_headings)]
            rows = ([file, *self.extra_cells(row, names), *row.tolist()] for file, row in results)
            show_table([*extra, *names], rows, args)
        return images.status

    extra_headings: tuple[str, ...] = ()
    """Of what a prediction has between the image and its numbers."""

    def extra_cells(self, answers: Array, names: list[str]) -> list[Any]:
        return []
