"""From the predictions of SSD to a list of objects."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..node import Arrays, Node, Parameter
from ..registry import register


@register("DetectionOutput")
class DetectionOutput(Node):
    """Moves each prior box by its offsets, and suppresses boxes that overlap a better one of their class.

    The top is (1, 1, detections, 7), with rows (image, class, score, xmin, ymin, xmax, ymax), ordered by image, class
    and falling score. If nothing is found at all, each image has one row of its number and six times -1.
    `save_output_param` and `visualize` have no effect.
    """

    bottoms = tuple(Port(name, differentiable=False) for name in ("offsets", "scores", "priors"))
    tops = (Port("detections", differentiable=False),)
    dynamic = True
    num_classes = Attribute[int]("detection_output_param.num_classes", required=True, at_least=1)
    share_location = Attribute[bool]("detection_output_param.share_location")
    background_label_id = Attribute[int]("detection_output_param.background_label_id")
    nms_param = Attribute[pb.NonMaximumSuppressionParameter]("detection_output_param.nms_param")
    code_type = Attribute[int]("detection_output_param.code_type")
    variance_encoded_in_target = Attribute[bool]("detection_output_param.variance_encoded_in_target")
    keep_top_k = Attribute[int]("detection_output_param.keep_top_k", at_least=-1)
    confidence_threshold = Attribute[float | None]("detection_output_param.confidence_threshold", optional=True)

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        if not (self.nms_param.nms_threshold >= 0 and 0 < self.nms_param.eta <= 1):
            expected = "nms_threshold of at least 0, and eta above 0 and at most 1"
            raise self.error("nms_param is out of range", "detection_output_param.nms_param", expected=expected)
        return []

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        offsets, _, priors = bottoms
        if len(priors) < 3 or priors[1] != 2 or prod(priors[2:]) % 4:
            raise self.shape_error("these are not prior boxes", 2, priors, "(1, 2, 4 * boxes), as PriorBox gives")
        count = prod(priors[2:]) // 4
        for index, each in enumerate([4 if self.share_location else 4 * self.num_classes, self.num_classes]):
            if bottoms[index][:1] != offsets[:1] or prod(bottoms[index][1:]) != count * each:
                expected = f"{each} values for each of the {count} prior boxes, in each of {prod(offsets[:1])} images"
                raise self.shape_error("the predictions do not match the priors", index, bottoms[index], expected)
        return [(1, 1, 1, 7)]

    def forward(self, inputs: Arrays) -> list[Array]:
        offsets, scores, priors = inputs
        rows = [
            (image, *detection)
            for image in range(len(offsets))
            for detection in self._best(list(self._detect(self._decode(offsets[image], priors[0]), scores[image])))
        ]
        rows = rows or [(image, *[-1] * 6) for image in range(len(offsets))]
        return [np.array(rows, offsets.dtype).reshape(1, 1, -1, 7)]

    def _decode(self, offsets: Array, priors: Array) -> Array:
        """Corners, as (priors, 1 or classes, 4)."""
        corners, variances = priors.reshape(2, -1, 1, 4)
        offsets = offsets.reshape(len(corners), -1, 4) * (1 if self.variance_encoded_in_target else variances)
        low, high = corners[..., :2], corners[..., 2:]
        if self.code_type == pb.PriorBoxParameter.CENTER_SIZE:
            centres = (low + high) / 2 + offsets[..., :2] * (high - low)
            halves = np.exp(offsets[..., 2:]) * (high - low) / 2
            return np.concatenate([centres - halves, centres + halves], -1)
        unit = np.tile(high - low, 2) if self.code_type == pb.PriorBoxParameter.CORNER_SIZE else 1
        moved: Array = corners + offsets * unit
        return moved

    def _detect(self, boxes: Array, scores: Array) -> Iterator[tuple[float, ...]]:
        """The class, score and corners of what survives suppression in one image."""
        least = -np.inf if self.confidence_threshold is None else self.confidence_threshold
        limit = self.nms_param.top_k if self.nms_param.HasField("top_k") and self.nms_param.top_k >= 0 else None
        for label, column in enumerate(scores.reshape(len(boxes), self.num_classes).T):
            if label != self.background_label_id:
                likely = np.flatnonzero(column > least)
                ranked = likely[np.argsort(-column[likely], kind="stable")][:limit]
                own = boxes[ranked, 0 if self.share_location else label]
                for index in _survivors(own, self.nms_param.nms_threshold, self.nms_param.eta):
                    yield label, column[ranked[index]], *own[index]

    def _best(self, found: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
        if self.keep_top_k < 0:
            return found
        return sorted(sorted(found, key=lambda row: -row[1])[: self.keep_top_k], key=lambda row: row[0])


def _survivors(boxes: Array, threshold: float, eta: float) -> Iterator[int]:
    """Of boxes from best to worst, those whose intersection over union with each earlier survivor is small enough."""
    areas, overlaps = _area(boxes[:, :2], boxes[:, 2:]), np.zeros(len(boxes))
    for index, box in enumerate(boxes):
        if overlaps[index] <= threshold:
            yield index
            common = _area(np.maximum(boxes[:, :2], box[:2]), np.minimum(boxes[:, 2:], box[2:]))
            overlaps = np.maximum(overlaps, common / np.where(common > 0, areas + areas[index] - common, 1))
            threshold *= eta if threshold > 0.5 else 1


def _area(low: Array, high: Array) -> Array:
    area: Array = np.maximum(high - low, 0).prod(-1)
    return area
