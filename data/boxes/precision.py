"""Average precision: the area under a detector's curve of precision against recall."""

import numpy as np

from ..source import Array
from .geometry import areas, intersections, overlaps
from .matching import match_detections

AP_VERSIONS = "Integral", "MaxIntegral", "11point"
CROWD = 2
"""In place of "difficult": a region of many objects, in which any number of detections are neither true nor false."""
COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_COCO_RECALLS, _COCO_DETECTIONS = np.linspace(0, 1, 101), 100


def average_precision(scores: Array, true: Array, objects: int, version: str) -> float:
    """The average precision of one class's detections, of which those marked `true` each found one of the `objects`.

    "Integral" sums the precision at each true detection. "MaxIntegral" takes the best precision at that recall or
    beyond instead, as VOC2012 does. "11point" averages that over the recalls 0, 0.1, ... 1, as VOC2007 does,
    and "101point" over 0, 0.01, ... 1, as COCO does.
    """
    true = true[np.argsort(-scores, kind="stable")].astype(bool)
    found = np.cumsum(true)
    precision = found / np.arange(1, len(found) + 1)
    if version != "Integral":
        precision = np.maximum.accumulate(precision[::-1])[::-1]
    if version == "11point":
        return float(np.append(precision, 0)[np.searchsorted(10 * found, np.arange(11) * objects)].mean())
    if version == "101point":
        return float(np.append(precision, 0)[np.searchsorted(found / objects, _COCO_RECALLS)].mean())
    return float(precision[true].sum() / max(objects, 1))


class CocoPrecision:
    """COCO's average precision of each class at each of the `COCO_OVERLAPS`, collected image by image."""

    def __init__(self, classes: int) -> None:
        self.objects = np.zeros(classes, int)
        """Of each class, without those that are ignored."""
        self._judged: list[list[Array]] = [[] for _ in range(classes)]

    def add(self, detections: Array, objects: Array) -> None:
        """Judge rows of (class, score, corners) against an image's rows of (class, corners, difficult or CROWD)."""
        self.objects += np.bincount(objects[objects[:, 5] == 0, 0].astype(int), minlength=len(self.objects))
        for label in np.unique(detections[:, 0]).astype(int):
            found, true = detections[detections[:, 0] == label], objects[objects[:, 0] == label]
            found, crowds = found[np.argsort(-found[:, 1], kind="stable")[:_COCO_DETECTIONS]], true[:, 5] == CROWD
            table = overlaps(true[:, 1:5], found[:, 2:])
            table[crowds] = intersections(true[crowds, 1:5], found[:, 2:]) / np.maximum(areas(found[:, 2:]), 1e-300)
            verdicts = match_detections(table, COCO_OVERLAPS, true[:, 5] != 0, crowds)
            self._judged[label].append(np.vstack([found[:, 1], verdicts]))

    def table(self) -> Array:
        """A row for each class and a column for each overlap. A class without objects has NaN."""
        table = np.full((len(self.objects), len(COCO_OVERLAPS)), np.nan)
        for label in np.flatnonzero(self.objects):
            scores, *rows = np.hstack([np.zeros((1 + len(COCO_OVERLAPS), 0)), *self._judged[label]])
            table[label] = [average_precision(scores[x >= 0], x[x >= 0], self.objects[label], "101point") for x in rows]
        return table
