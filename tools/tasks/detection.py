"""The task "detection": each image has some objects, each with a class and a box."""

import argparse
import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from ...cluster import World
from ...common.errors import DemitasseError, printable
from ...common.files import write_atomically
from ...data.boxes.precision import CocoPrecision
from ...data.images.drawing import as_png, picture, with_boxes
from ...data.sources.box_files import BoxFiles, holds_boxes
from ...kernels.ir.layout import Array, Shape
from ...nets.zoo.heads import detector
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from ..predictions import Rows, detections, show
from ..printing import table
from .base import Metrics, Report
from .images import ImagePredictions
from .own_size import FileMetrics, Results, WholeImages, wants_values
from .spatial import Labelling, SpatialTask, all_samples, size_within
from .user_data import UserData

_SIDE, _MIN_SCORE = 320, 0.3
_TABLES = ".json", ".csv"
_COLUMNS = {"": np.s_[:], "50": np.s_[:1], "75": np.s_[5:6]}
"""The overlaps of each measure, among `COCO_OVERLAPS`."""


def _found(net: WholeImages, sample: Array) -> Array:
    """Rows of (image, class, score, corners), with the corners in fractions of the image and cut to it."""
    rows = net.answer(sample).reshape(-1, 7).astype(float)
    rows[:, 3:] = rows[:, 3:].clip(0, 1)
    return rows[rows[:, 1] >= 0]


class BoxMetrics(FileMetrics):
    """COCO's mean average precision."""

    def __init__(self, trained: TrainedModel, args: argparse.Namespace) -> None:
        super().__init__(trained, args)
        layers = [layer.detection_output_param for layer in trained.spec.layer if layer.type == "DetectionOutput"]
        if not layers:
            raise DemitasseError("the net detects nothing", at=trained.spec, expected="a DetectionOutput layer")
        self._names, self._images = trained.names(layers[-1].num_classes), list[tuple[Array, Array]]()

    def judge(self, sample: Array, label: Array) -> tuple[float, str, str]:
        self._images.append((found := _found(self.net, sample)[:, 1:], objects := label[:, [0, 2, 3, 4, 5, 6]]))
        (own := CocoPrecision(len(self._names))).add(found, objects)
        true, sure = objects[objects[:, 5] == 0], found[found[:, 1] >= _MIN_SCORE]
        error = 1 - np.nanmean(own.table()) if len(true) else sure[:, 1].max(initial=0)
        return float(error), self._counted(true), self._counted(sure) + f" (AP {1 - error:.0%})" * bool(len(true))

    def _counted(self, rows: Array) -> str:
        counts = np.bincount(rows[:, 0].astype(int))
        return ", ".join(f"{count} {self._names[k]}" for k, count in enumerate(counts) if count) or "nothing"

    def report(self, world: World, outputs: Mapping[str, Array]) -> Report:
        precision = CocoPrecision(len(self._names))
        for found, objects in (image for part in world.gather(self._images) for image in part):
            precision.add(found, objects)
        if not precision.objects.any():
            raise DemitasseError("the test images have no objects, so there is no precision to take")
        whole, present = precision.table(), precision.objects > 0
        scores = {name: whole[:, columns].mean(1) for name, columns in _COLUMNS.items()}
        means = {name: float(each[present].mean()) for name, each in scores.items()}
        rows, classes = [["class", "objects", *(f"AP{name}" for name in scores)]], []
        for k, count in list(enumerate(precision.objects.tolist()))[1:]:
            rows.append([self._names[k], f"{count:,}", *(f"{x[k]:.1%}" if count else "-" for x in scores.values())])
            own = {f"ap{name}": float(x[k]) if count else None for name, x in scores.items()}
            classes.append({"name": self._names[k], "objects": count, **own})
        line = f"Mean average precision: {means['']:.1%} at overlaps from 0.5 to 0.95, and {means['50']:.1%} at 0.5"
        summary: dict[str, object] = {f"map{name}": mean for name, mean in means.items()}
        return Report(["", table(rows, "<>>>>"), "", line], summary, {"classes": classes})


class Detection(SpatialTask):
    name, layer_type, least_updates = "detection", "BoxData", 1000
    predict_flags = "top", "min_score"

    def holds(self, path: Path) -> bool:
        return holds_boxes(path)

    def recognise(self, data: UserData) -> str | None:
        return "the images have boxes" if self.holds(data.path) else None

    def inspect(self, layer: pb.NodeParameter) -> Labelling:
        source = BoxFiles(layer)
        found = [(image.shape[1:], len(objects)) for image, objects in all_samples(source)]
        if not (count := sum(count for _, count in found)):
            raise DemitasseError("no image has an object", at=layer.image_data_param.source)
        layer.target_param.class_name.extend(names := source.classes)
        description, sizes = f"{count:,} boxes in {source.kind}'s format", np.array([size for size, _ in found])
        return Labelling(description, lambda body, _, shape: detector(body, len(names), shape[1:]), sizes)

    def usual_size(self, sizes: Array) -> Shape:
        return size_within(sizes, _SIDE)

    def prepare(self, layer: pb.NodeParameter, size: Shape, sizes: Array, *, train: bool) -> None:
        settings = layer.transform_param
        (settings.resize_h, settings.resize_w), settings.antialias = size, True
        if train:  # A milder form of SSD's augmentation, since runs are short.
            colors = {"brightness_prob": 0.5, "brightness_delta": 32, "contrast_prob": 0.5}
            settings.distort_param.CopyFrom(pb.DistortionParameter(contrast_lower=0.75, contrast_upper=1.25, **colors))
            settings.expand_param.prob, settings.expand_param.max_expand_ratio, settings.mirror = 0.5, 1.5, True
            settings.emit_constraint.emit_type = pb.EmitConstraint.CENTER
            crops = {"min_scale": 0.6, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.33}
            add = partial(layer.annotated_data_param.batch_sampler.add, max_sample=1)
            add(max_trials=1)
            add(max_trials=20, sampler=crops, sample_constraint={"min_object_coverage": 0.7})

    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics:
        return BoxMetrics(trained, args)

    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        if wants_values(args, _TABLES):
            ImagePredictions(trained, args).extract()
            return 0
        net, kind, answers = WholeImages(trained, args), Path(args.out or "").suffix.lower(), []
        results = Results(args, (".boxes.png", ".boxes.json"), None if kind in _TABLES else args.out)
        for file, pixels, sample in net.samples(results.files):
            rows = _found(net, sample)
            rows[:, 3:] *= pixels.shape[:0:-1] * 2
            rows = rows[~(rows[:, 2] < (_MIN_SCORE if args.min_score is None else args.min_score))]
            ((_, boxes),) = detections([(file, rows)], trained.classes or [])
            answers.append(answer := (file, boxes[: args.top]))
            results.write(file, partial(_drawn, pixels, answer), partial(_as_file, [answer], ".json"))
        if kind in _TABLES:
            write_atomically(args.out, _as_file(answers, kind))
            print(f"wrote {printable(args.out)}")
        elif not args.out:
            show(answers, "boxes", args)
        return 1 if net.failed else 0


def _drawn(pixels: Array, answer: Rows) -> bytes:
    return as_png(with_boxes(picture(pixels), [(k, f"{name} {score:.0%}", box) for k, name, score, *box in answer[1]]))


def _as_file(answers: list[Rows], kind: str) -> bytes:
    with redirect_stdout(io.StringIO()) as text:
        show(answers, "boxes", argparse.Namespace(json=kind == ".json", csv=kind == ".csv"))
    return text.getvalue().encode(errors="replace")


TASK = Detection()
