"""The layers of SSD (Liu et al., 2016): PriorBox makes anchor boxes, and DetectionOutput a list of objects."""

import math
from collections.abc import Iterator
from itertools import islice
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from ...data.boxes.geometry import decode, survivors
from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..indexing.gather import IndexReader
from ..node import Arrays, Attribute, Exprs, Lowered, Node, Parameter, Port, Shapes, register

Sizes = tuple[float, ...]
REFINING = tuple(Port(name, optional=True, differentiable=False) for name in ("objectness", "refinement"))


@register("PriorBox")
class PriorBox(Node):
    """Boxes around each pixel of a feature map, as (xmin, ymin, xmax, ymax) in fractions of the image.

    Each `min_size` gives a square, a square of side sqrt(min_size * max_size), and a box of its area for each
    `aspect_ratio` and, with `flip`, its inverse. Sizes are rounded down to whole pixels, as in SSD. The top is
    (1, 2, 4 * boxes): the corners, then the `variance` of each. Only the shapes of the bottoms matter.
    """

    bottoms = (Port("features", differentiable=False), Port("image", differentiable=False))
    tops = (Port("priors", differentiable=False),)
    min_size = Attribute[Sizes]("prior_box_param.min_size", required=True, at_least=1)
    max_size = Attribute[Sizes]("prior_box_param.max_size", at_least=1)
    aspect_ratio = Attribute[Sizes]("prior_box_param.aspect_ratio", above=0)
    flip = Attribute[bool]("prior_box_param.flip")
    clip = Attribute[bool]("prior_box_param.clip")
    variance = Attribute[Sizes]("prior_box_param.variance", above=0)
    img_size = Attribute[int | None]("prior_box_param.img_size", optional=True, at_least=1)
    img_h = Attribute[int | None]("prior_box_param.img_h", optional=True, at_least=1)
    img_w = Attribute[int | None]("prior_box_param.img_w", optional=True, at_least=1)
    step = Attribute[float | None]("prior_box_param.step", optional=True, above=0)
    step_h = Attribute[float | None]("prior_box_param.step_h", optional=True, above=0)
    step_w = Attribute[float | None]("prior_box_param.step_w", optional=True, above=0)
    offset = Attribute[float]("prior_box_param.offset")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if len(self.max_size) not in (0, len(self.min_size)) or any(map(float.__le__, self.max_size, self.min_size)):
            expected = "none, or a larger one for each min_size"
            raise self.error("max_size does not match min_size", "prior_box_param.max_size", expected=expected)
        if len(self.variance) not in (0, 1, 4):
            found = f"{len(self.variance)}"
            raise self.error("wrong number of variances", "prior_box_param.variance", found=found, expected="1 or 4")
        self._image = self._pair("img_size", self.img_size, self.img_w, self.img_h)
        self._steps = self._pair("step", self.step, self.step_w, self.step_h)
        ratios = [1.0]
        for ratio in self.aspect_ratio:
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        self._extents: list[Sizes] = []
        for index, side in enumerate(map(int, self.min_size)):
            squares = [side, *(math.sqrt(side * int(larger)) for larger in self.max_size[index : index + 1])]
            self._extents += [(each, each) for each in squares]
            self._extents += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_four_axes(bottoms)
        return [(1, 2, math.prod(bottoms[0][2:]) * len(self._extents) * 4)]

    def boxes(self, bottoms: Shapes) -> Array:
        """The top, in float64."""
        (_, _, rows, columns), (_, _, height, width) = bottoms
        image = np.array(self._image or (width, height))
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[:, :, None]
        centres, halves = (cells + self.offset) * (self._steps or image / (columns, rows)), np.divide(self._extents, 2)
        corners = np.concatenate([(centres - halves) / image, (centres + halves) / image], -1)
        variances = np.broadcast_to(self.variance or 0.1, corners.shape)
        return np.stack([corners.clip(0, 1) if self.clip else corners, variances]).reshape(1, 2, -1)

    def forward(self, inputs: Arrays) -> list[Array]:
        return [self.boxes([each.shape for each in inputs]).astype(inputs[0].dtype)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        return Lowered([p.constant(self.boxes(bottoms))])

    def _pair(self, name: str, both: float | None, across: float | None, down: float | None) -> Sizes | None:
        """A setting for width and height, if it is given."""
        if bool(across) != bool(down) or (both and across):
            stem = name.removesuffix("_size")
            raise self.error(f"give either {name}, or both {stem}_h and {stem}_w", "prior_box_param")
        return (across, down) if across and down else (both, both) if both else None


class Predictions(NamedTuple):
    """What a net says of one image. Each array has a row for each prior box."""

    offsets: Array
    """(priors, 1 or classes, 4)."""
    scores: Array
    priors: Array
    variances: Array
    units: Array
    """What offsets are multiplied by: the variances, or 1."""
    likely: Array
    """Whether the prior may hold an object at all."""
    coding: str

    def boxes(self, slot: int, rows: Array | slice = np.s_[:]) -> Array:
        """The predicted corners, by one set of offsets."""
        return decode(self.offsets[rows, slot] * self.units[rows], self.priors[rows], self.coding)


class PriorReader(IndexReader):
    """The base of layers whose first bottoms are offsets and class scores for each prior box, and the priors.

    RefineDet adds two: each prior's probabilities of background and object, and offsets that first move the prior.
    """

    dynamic = True
    num_classes: ClassVar[Attribute[int]]
    share_location: ClassVar[Attribute[bool]]
    code_type: ClassVar[Attribute[int]]
    variance_encoded_in_target: ClassVar[Attribute[bool]]
    nms_param: ClassVar[Attribute[pb.NonMaximumSuppressionParameter]]

    @property
    def coding(self) -> str:
        return pb.PriorBoxParameter.CodeType.Name(self.code_type)

    @property
    def top_k(self) -> int | None:
        """The most candidates that suppression takes."""
        return self.nms_param.top_k if self.nms_param.HasField("top_k") and self.nms_param.top_k >= 0 else None

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if not (self.nms_param.nms_threshold >= 0 and 0 < self.nms_param.eta <= 1):
            expected = "nms_threshold of at least 0, and eta above 0 and at most 1"
            raise self.error("nms_param is out of range", type(self).nms_param.path, expected=expected)
        return []

    def check_predictions(self, bottoms: Shapes) -> None:
        images, priors = bottoms[0][:1], bottoms[2]
        if len(priors) < 3 or priors[1] != 2 or prod(priors[2:]) % 4:
            raise self.shape_error("these are not prior boxes", 2, priors, "(1, 2, 4 * boxes), as PriorBox gives")
        count, slots = prod(priors[2:]) // 4, 1 if self.share_location else self.num_classes
        widths = {"offsets": 4 * slots, "scores": self.num_classes, "objectness": 2, "refinement": 4}
        for index, (port, shape) in enumerate(zip(self.bottom_ports, bottoms, strict=True)):
            if (each := widths.get(port.name)) and (shape[:1] != images or prod(shape[1:]) != count * each):
                expected = f"{each} values for each of the {count} prior boxes, in each of {prod(images)} images"
                raise self.shape_error("the predictions do not match the priors", index, shape, expected)

    def predictions(self, inputs: Arrays, image: int, least_objectness: float) -> Predictions:
        given = {port.name: array for port, array in zip(self.bottom_ports, inputs, strict=True)}
        priors, variances = given["priors"][0].reshape(2, -1, 4)
        units, likely = (
            np.ones_like(variances) if self.variance_encoded_in_target else variances,
            np.ones(len(priors), bool),
        )
        if "objectness" in given:
            likely = given["objectness"][image].ravel()[1::2] >= least_objectness
        if "refinement" in given:
            priors = decode(given["refinement"][image].reshape(-1, 4) * units, priors, self.coding)
        offsets, scores = inputs[0][image].reshape(len(priors), -1, 4), inputs[1][image].reshape(len(priors), -1)
        return Predictions(offsets, scores, priors, variances, units, likely, self.coding)


@register("DetectionOutput")
class DetectionOutput(PriorReader):
    """Moves each prior box by its offsets, and suppresses boxes that overlap a better one of their class.

    The top is (1, 1, detections, 7), with rows (image, class, score, xmin, ymin, xmax, ymax), ordered by image, class
    and falling score. If nothing is found at all, each image has one row of its number and six times -1.
    `save_output_param` and `visualize` have no effect.

    As in RefineDet, priors whose `objectness` is below `objectness_score` detect nothing, and `refinement` moves them.
    """

    bottoms = (*(Port(name, differentiable=False) for name in ("offsets", "scores", "priors")), *REFINING)
    tops = (Port("detections", differentiable=False),)
    num_classes = Attribute[int]("detection_output_param.num_classes", required=True, at_least=1)
    share_location = Attribute[bool]("detection_output_param.share_location")
    background_label_id = Attribute[int]("detection_output_param.background_label_id")
    nms_param = Attribute[pb.NonMaximumSuppressionParameter]("detection_output_param.nms_param")
    code_type = Attribute[int]("detection_output_param.code_type")
    variance_encoded_in_target = Attribute[bool]("detection_output_param.variance_encoded_in_target")
    keep_top_k = Attribute[int]("detection_output_param.keep_top_k", at_least=-1)
    confidence_threshold = Attribute[float | None]("detection_output_param.confidence_threshold", optional=True)
    objectness_score = Attribute[float]("detection_output_param.objectness_score")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_predictions(bottoms)
        return [(1, 1, 1, 7)]

    def forward(self, inputs: Arrays) -> list[Array]:
        images = range(len(inputs[0]))
        found = (self._detect(self.predictions(inputs, image, self.objectness_score)) for image in images)
        rows = [(image, *detection) for image, each in enumerate(found) for detection in self._best(list(each))]
        return [np.array(rows or [(image, *[-1] * 6) for image in images], inputs[0].dtype).reshape(1, 1, -1, 7)]

    def _detect(self, given: Predictions) -> Iterator[tuple[float, ...]]:
        """The class, score and corners of what survives suppression in one image."""
        least = -np.inf if self.confidence_threshold is None else self.confidence_threshold
        for label, column in enumerate(given.scores.T):
            if label != self.background_label_id and (likely := np.flatnonzero((column > least) & given.likely)).size:
                ranked = likely[np.argsort(-column[likely], kind="stable")][: self.top_k]
                boxes = given.boxes(0 if self.share_location else label, ranked)
                kept = survivors(boxes, self.nms_param.nms_threshold, self.nms_param.eta)
                best = list(islice(kept, None if self.keep_top_k < 0 else self.keep_top_k))
                yield from ((label, *row) for row in np.column_stack([column[ranked], boxes])[best].tolist())

    def _best(self, found: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
        if self.keep_top_k < 0:
            return found
        return sorted(sorted(found, key=lambda row: -row[1])[: self.keep_top_k], key=lambda row: row[0])
