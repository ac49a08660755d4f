"""Reading the list of a batch's true objects, and scoring detections against it."""

from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from ...common.errors import DemitasseError
from ...common.files import resolve_path
from ...data import Feed
from ...data.annotated import pixels_in_unit
from ...data.boxes.geometry import overlaps, relative_to
from ...data.boxes.matching import judge_detections
from ...data.images.resizing import fitted, size_of
from ...data.sources.lists import read_lines
from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Node, Port, Shapes, register


class TrueObjects(NamedTuple):
    """The objects of a batch. Each array has a row for each."""

    images: Array
    classes: Array
    boxes: Array
    difficult: Array


class ObjectReader(Node):
    """The base of layers that have a bottom "objects", with rows as AnnotatedData gives them."""

    dynamic = True
    num_classes: ClassVar[Attribute[int]]
    background_label_id: ClassVar[Attribute[int]]
    feed: Feed | None = None

    def use_feed(self, feed: Feed) -> None:
        self.feed = feed

    def check_objects(self, bottoms: Shapes, index: int) -> None:
        if bottoms[index][-1:] != (8,):
            expected = "(1, 1, objects, 8), as AnnotatedData gives"
            raise self.shape_error("this is not a list of objects", index, bottoms[index], expected)

    def read_objects(self, table: Array, *, merged: bool = False) -> TrueObjects:
        """Refuse rows whose class is not one to detect. If `merged`, all objects get the first class that is."""
        rows, background = table.reshape(-1, 8), self.background_label_id
        rows = rows[rows[:, 0] != -1]
        classes = np.where(rows[:, 1] != background, background + 1, background) if merged else rows[:, 1]
        for image, label, *_ in rows[~np.isin(classes, range(self.num_classes)) | (classes == background)].tolist():
            names = dict(enumerate(map(self.feed.describe, self.feed.last_samples()))) if self.feed else {}
            where = names.get(image, f"image {image:g} of the batch")
            raise self.error(
                f"{where} has an object of class {label:g}" + ", which is the background" * (label == background),
                type(self).num_classes.path,
                expected=f"a class below num_classes, {self.num_classes}, other than the background, {background}",
                fix="count the background in num_classes, and give its number to no class of the label map",
            )
        return TrueObjects(rows[:, 0], classes.astype(np.intp), rows[:, 3:7], rows[:, 7] != 0)


@register("DetectionEvaluate")
class DetectionEvaluate(ObjectReader):
    """Judges each detection by the rule of PASCAL VOC. A test reports the top as its mean average precision.

    The top is (1, 1, rows, 5): first (-1, class, objects, -1, -1) for each class, then (image, class, score, true,
    false) for each detection. Without `evaluate_difficult_gt`, difficult objects and their detections count as neither.
    With `name_size_file`, boxes are cut to their image, and overlaps count its whole pixels.
    """

    bottoms = (Port("detections", differentiable=False), Port("objects", differentiable=False))
    tops = (Port("verdicts", differentiable=False),)
    num_classes = Attribute[int]("detection_evaluate_param.num_classes", required=True, at_least=1)
    background_label_id = Attribute[int]("detection_evaluate_param.background_label_id")
    overlap_threshold = Attribute[float]("detection_evaluate_param.overlap_threshold", above=0, at_most=1)
    evaluate_difficult_gt = Attribute[bool]("detection_evaluate_param.evaluate_difficult_gt")
    name_size_file = Attribute[str]("detection_evaluate_param.name_size_file")
    resize_param = Attribute[pb.ResizeParameter]("detection_evaluate_param.resize_param")

    def use_feed(self, feed: Feed) -> None:
        super().use_feed(feed)
        if self.name_size_file:
            self._sizes = self._read_sizes()
            if len(self._sizes) != feed.size:
                text = f"name_size_file lists {len(self._sizes):,} images, but the data has {feed.size:,}"
                self.warn(text, "detection_evaluate_param.name_size_file")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if bottoms[0][-1:] != (7,):
            raise self.shape_error("these are not detections", 0, bottoms[0], "(1, 1, n, 7), as DetectionOutput gives")
        self.check_objects(bottoms, 1)
        return [(1, 1, len(self._classes) + prod(bottoms[0][:-1]), 5)]

    def forward(self, inputs: Arrays) -> list[Array]:
        found, truth = inputs[0].reshape(-1, 7), self.read_objects(inputs[1])
        found = found[found[:, 1] != -1]
        found = found[np.lexsort((-found[:, 2], found[:, 1], found[:, 0]))]
        ignored, verdicts = truth.difficult & (not self.evaluate_difficult_gt), np.zeros((len(found), 2))
        for image in np.unique(found[:, 0]):
            ours, theirs = found[:, 0] == image, truth.images == image
            table = overlaps(*(self._in_pixels(boxes, int(image)) for boxes in (truth.boxes[theirs], found[ours, 3:])))
            table *= truth.classes[theirs, None] == found[ours, 1]
            verdicts[ours] = np.transpose(judge_detections(table, self.overlap_threshold, ignored[theirs]))
        counts = np.bincount(truth.classes[~ignored], minlength=self.num_classes)
        totals = np.reshape([(-1, label, counts[label], -1, -1) for label in self._classes], (-1, 5))
        return [np.array(np.vstack([totals, np.hstack([found[:, :3], verdicts])]), found.dtype, ndmin=4)]

    @property
    def _classes(self) -> list[int]:
        return [label for label in range(self.num_classes) if label != self.background_label_id]

    def _in_pixels(self, boxes: Array, image: int) -> Array:
        """Boxes in the pixels of their original image, if its size is listed. As in VOC, both corners are inside."""
        if not self.name_size_file:
            return boxes
        if not self.feed:
            field, fix = "detection_evaluate_param.name_size_file", "remove it, to compare boxes in fractions"
            raise self.error("name_size_file needs a data layer, to tell which images a batch has", field, fix=fix)
        size = self._sizes[self.feed.last_samples()[image] % len(self._sizes)]
        if self.resize_param.resize_mode == pb.ResizeParameter.FIT_LARGE_SIZE_AND_PAD:
            frame = size_of(self.spec, "detection_evaluate_param.resize_param")
            margins = (1 - np.divide(fitted(size, frame, self.resize_param.resize_mode), frame)[::-1]) / 2
            boxes = relative_to(boxes, np.concatenate([margins, 1 - margins]))
        unit = pixels_in_unit(self.resize_param) or size
        return np.asarray((boxes * (unit[::-1] * 2)).clip(0, size[::-1] * 2) + np.array([0, 0, 1, 1]))

    def _read_sizes(self) -> list[tuple[int, int]]:
        path, sizes = resolve_path(self.name_size_file, self.spec, "detection_evaluate_param.name_size_file"), []
        for number, text in read_lines(path, "name and size") or [(1, "")]:
            words = text.split()
            if len(words) < 3 or not all(word.isdecimal() and len(word) < 9 and int(word) for word in words[-2:]):
                cause, expected = "this line gives no size", "a name, a height and a width, such as: 000001 500 353"
                raise DemitasseError(cause, at=path, line=number, found=text[:200], expected=expected)
            sizes.append((int(words[-2]), int(words[-1])))
        return sizes
