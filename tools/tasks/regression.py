"""The task "regression": each image has some numbers."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.sources.targets import chosen_part, read_targets
from ...kernels.ir.layout import Array
from ...layers.registry import make_spec
from ...nets.deploy.deploy_form import deploy
from ...nets.graph.rewrites.ops import Names
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from .base import Metrics, Project
from .columns import ColumnMetrics, ColumnTask
from .user_data import UserData

if TYPE_CHECKING:
    from ..imported_models import FoundModel


class ValueMetrics(ColumnMetrics):
    titles = {"absolute_error": "MAE", "r2": "R\N{SUPERSCRIPT TWO}"}  # noqa: RUF012
    form = "#.4g"

    def __init__(self, trained: TrainedModel) -> None:
        super().__init__(trained, deploy(trained.spec).outputs[0])
        constants = {layer.name: layer.const_param.value for layer in trained.spec.layer}
        self._units = np.array(constants.get("deviation") or [1])

    def scores(self, answers: Array, truths: Array) -> dict[str, float | None]:
        explained = float(1 - np.mean((answers - truths) ** 2) / truths.var()) if np.ptp(truths) else None
        return {"absolute_error": float(np.abs(answers - truths).mean()), "r2": explained}

    def errors(self, answers: Array, truths: Array) -> Array:
        """In deviations of the training data, so that no column outweighs the others."""
        return np.asarray(np.abs((answers - truths) / self._units).mean(1))

    def words(self, answers: Array, truths: Array) -> tuple[str, str]:
        truth, answer = (", ".join(f"{value:.5g}" for value in each) for each in (truths, answers))
        return truth, answer


class Regression(ColumnTask):
    name = "regression"

    def build(self, model: FoundModel, data: UserData | None, args: argparse.Namespace) -> Project:
        """The last layer learns standard scores. The layers after it give them the means and deviations of the data."""
        from .image_classifier import ImageClassifier

        data = self.require(data)
        targets = pb.TargetParameter(input_column=data.input, column=data.targets, kind=pb.TargetParameter.VALUES)
        built = ImageClassifier(model.classifier(), data, targets, args)
        net, table, (reader, _) = built.model, data.require_table(self.name), next(built.data.layers("ImageData", []))
        values = read_targets(table, reader).astype(float)
        values = values[chosen_part(reader, table.columns[data.input], values)]
        deviations, shape = np.where(np.ptp(values, axis=0), values.std(0), 1), {"dim": values.shape[1:]}
        names, layers = Names([x for layer in net.layers for x in (layer.name, *layer.top)]), net.layers

        def add(kind: str, name: str, *bottoms: str, **settings: Any) -> str:
            layers.append(make_spec(kind, name := names.fresh(name), bottoms, [name], settings))
            return name

        deviation = add("Const", "deviation", value=deviations.tolist(), shape=shape)
        mean = add("Const", "average", value=values.mean(0).tolist(), shape=shape)
        answer = add("Bias", "values", add("Scale", "spread", net.scores, deviation), mean)
        net.shapes[answer], net.scores = net.shapes[net.scores], answer
        project = built.project(with_loss=False)

        layers = []
        truth = add("Reshape", "truth", "label", shape={"dim": [0, -1]})
        error = add("Eltwise", "error", net.scores, truth, coeff=[1, -1])
        error = add(
            "Scale", "standard_error", error, add("Const", "unit", value=(1 / deviations).tolist(), shape=shape)
        )
        add("EuclideanLoss", "loss", error, add("ZerosLike", "no_error", truth))
        project.training.layer.extend(layers)
        project.summary["answers"] = "a number for each column, in its own unit"
        project.summary = {title.replace("classes", "values"): text for title, text in project.summary.items()}
        return project

    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics:
        return ValueMetrics(trained)


TASK = Regression()
