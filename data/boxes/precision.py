"""Average precision: the area under a detector's curve of precision against recall."""

import numpy as np

from ..source import Array

AP_VERSIONS = "Integral", "MaxIntegral", "11point"


def average_precision(scores: Array, true: Array, objects: int, version: str) -> float:
    """The average precision of one class's detections, of which those marked `true` each found one of the `objects`.

    "Integral" sums the precision at each true detection. "MaxIntegral" takes the best precision at that recall or
    beyond instead, as VOC2012 does. "11point" averages that over the recalls 0, 0.1, ... 1, as VOC2007 does.
    """
    true = true[np.argsort(-scores, kind="stable")].astype(bool)
    found = np.cumsum(true)
    precision = found / np.arange(1, len(found) + 1)
    if version != "Integral":
        precision = np.maximum.accumulate(precision[::-1])[::-1]
    if version == "11point":
        return float(np.append(precision, 0)[np.searchsorted(10 * found, np.arange(11) * objects)].mean())
    return float(precision[true].sum() / max(objects, 1))
