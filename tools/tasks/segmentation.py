"""The task "segmentation": each pixel belongs to one class."""

import argparse
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ...cluster import World
from ...common.errors import DemitasseError
from ...data.images.drawing import as_png, palette, picture, with_legend, with_mask
from ...data.sources.folders import MASKS, holds_pairs
from ...data.sources.mask_classes import find_classes
from ...data.sources.mask_list import MaskList, mask_colors
from ...kernels.ir.layout import Array, Shape
from ...nets.deploy.deploy_form import source_of
from ...nets.zoo.heads import segmenter
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from ..predictions import show_table
from ..printing import table
from .base import Metrics, Report
from .images import ImagePredictions
from .own_size import FileMetrics, Results, WholeImages, wants_values
from .spatial import Labelling, SpatialTask, all_samples, size_within
from .user_data import UserData

_SIDE, _MOST_IN_LEGEND = 256, 20


def best_classes(chances: Iterable[Array]) -> Array:
    """The first class with the highest chance at each pixel. One class is held at a time, since photos are large."""
    best = next(planes := iter(chances))
    classes = np.zeros(best.shape, np.uint16)
    for number, plane in enumerate(planes, 1):
        classes[plane > best] = number
        best = np.maximum(best, plane)
    return classes


def _names(trained: TrainedModel) -> list[str]:
    if not trained.classes:
        raise DemitasseError("the classes have no names", at=trained.spec, fix="give them with --labels")
    return trained.classes


class MaskMetrics(FileMetrics):
    """The intersection over the union of each class, over all labelled pixels."""

    def __init__(self, trained: TrainedModel, args: argparse.Namespace) -> None:
        super().__init__(trained, args)
        self._names = _names(trained)
        self._counts = np.zeros((len(self._names),) * 2, np.int64)

    def judge(self, sample: Array, label: Array) -> tuple[float, str, str]:
        count, answer = len(self._names), best_classes(self.net.maps(sample, label.shape[1:]))
        if answer.max() >= count:
            raise DemitasseError(f"the net has more classes than the {count} that are named", fix="correct --labels")
        codes = (label[0].astype(np.int64) * count + answer)[label[0] < count]
        self._counts += (counts := np.bincount(codes, minlength=count**2).reshape(count, count))
        wrong = counts * (1 - np.eye(count, dtype=int))
        truth, taken = np.unravel_index(wrong.argmax(), wrong.shape)
        total = max(codes.size, 1)
        return wrong.sum() / total, self._names[truth], f"{self._names[taken]} ({wrong.max() / total:.1%} of pixels)"

    def report(self, world: World, outputs: Mapping[str, Array]) -> Report:
        counts = np.sum(world.gather(self._counts), axis=0)
        pixels, common = counts.sum(1).tolist(), counts.diagonal().tolist()
        unions = (counts.sum(0) + counts.sum(1) - common).tolist()
        ious = [part / union if union else None for part, union in zip(common, unions, strict=True)]
        known = [each for each in ious if each is not None]
        mean, right = sum(known) / max(len(known), 1), sum(common) / max(sum(pixels), 1)
        entries = list(zip(self._names, pixels, ious, strict=True))
        rows = [[name, f"{count:,}", "-" if iou is None else f"{iou:.1%}"] for name, count, iou in entries]
        lines = ["", table([["class", "pixels", "IoU"], *rows], "<>>"), ""]
        lines += [f"Mean IoU: {mean:.1%}", f"Pixels right: {right:.1%}, at the size of each mask"]
        classes = [{"name": name, "pixels": count, "iou": iou} for name, count, iou in entries]
        return Report(lines, {"mean_iou": mean}, {"classes": classes, "confusion": counts.tolist()})


class Segmentation(SpatialTask):
    name, layer_type = "segmentation", "MaskData"

    def holds(self, path: Path) -> bool:
        return path.is_dir() and holds_pairs(path, MASKS)

    def recognise(self, data: UserData) -> str | None:
        return "the images have masks" if self.holds(data.path) else None

    def inspect(self, layer: pb.NodeParameter) -> Labelling:
        source, path = MaskList(layer), Path(layer.image_data_param.source)
        masks = (source.path(index, of_label=True) for index in range(source.size))
        settings, names, ignored, description = find_classes(masks, path if path.is_dir() else path.parent)
        layer.mask_param.MergeFrom(settings)
        layer.target_param.class_name.extend(names)
        sizes = np.array([image.shape[1:] for image, _ in all_samples(MaskList(layer))])
        return Labelling(f"masks with {description}", lambda body, *_: segmenter(body, len(names), ignored), sizes)

    def usual_size(self, sizes: Array) -> Shape:
        return size_within(sizes, _SIDE)

    def prepare(self, layer: pb.NodeParameter, size: Shape, sizes: Array, *, train: bool) -> None:
        settings = layer.transform_param
        (settings.resize_h, settings.resize_w), settings.antialias = size, True
        if train:  # Boxes with about the images' proportions are stretched as whole images are.
            aspect, box = float(np.median(sizes[:, 1] / sizes[:, 0])), settings.random_resized_crop
            box.min_area, box.min_aspect, box.max_aspect = 0.5, round(0.85 * aspect, 3), round(1.15 * aspect, 3)
            (settings.crop_h, settings.crop_w), settings.mirror = size, True
            settings.color_jitter.brightness = settings.color_jitter.contrast = 0.2

    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics:
        return MaskMetrics(trained, args)

    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        if wants_values(args):
            ImagePredictions(trained, args).extract()
            return 0
        net, names, rows = WholeImages(trained, args), _names(trained), []
        results = Results(args, (".mask.png", ".overlay.png"), args.out)
        for file, pixels, sample in net.samples(results.files):
            classes = best_classes(net.maps(sample, pixels.shape[1:]))
            shares = np.bincount(classes.ravel(), minlength=len(names))[: len(names)] / classes.size
            rows.append([file, *shares.tolist()])
            results.write(
                file, partial(_mask, classes, source_of(trained.spec)), partial(_overlay, pixels, classes, names)
            )
        if rows and not args.out:
            show_table(["image", *names], rows, args)
        return 1 if net.failed else 0


def _mask(classes: Array, source: pb.NodeParameter) -> bytes:
    """A mask that marks the classes as those of training did."""
    if source.mask_param.values == pb.MaskParameter.BINARY:
        return as_png(Image.fromarray((classes > 0).astype(np.uint8) * 255))
    if classes.max() > 255:
        return as_png(Image.fromarray(classes))
    mask, own = Image.fromarray(classes.astype(np.uint8)), mask_colors(source)
    mask.putpalette(((own[:, None] >> [16, 8, 0]).astype(np.uint8) if own.size else palette(256)).tobytes())
    return as_png(mask)


def _overlay(pixels: Array, classes: Array, names: list[str]) -> bytes:
    areas = np.bincount(classes.ravel())[: len(names)]
    shown = sorted(k for k in np.argsort(-areas)[:_MOST_IN_LEGEND].tolist() if k and areas[k])
    return as_png(with_legend(with_mask(picture(pixels), classes, len(names)), [(k, names[k]) for k in shown]))


TASK = Segmentation()
