"""Pairing boxes with the objects of an image, given a table of their overlaps with a row for each object."""

import numpy as np

from ..source import Array, Indices

_LEAST_OVERLAP = 1e-6


def match_priors(overlaps: Array, threshold: float) -> Indices:
    """The object that each box is to learn, or -1.

    First each object takes a box of its own, the best pairs first. Every other box then takes the object that it
    overlaps most, if by `threshold` or more.
    """
    matches = np.where(overlaps.max(0) >= max(threshold, _LEAST_OVERLAP), overlaps.argmax(0), -1)
    left, best = overlaps.copy(), overlaps.max(1)
    while best[row := best.argmax()] > _LEAST_OVERLAP:
        column = left[row].argmax()
        rivals = np.flatnonzero((left[:, column] == best) & (best > 0))
        matches[column], left[row], left[:, column] = row, 0, 0
        best[rivals] = left[rivals].max(1)
    return matches


def match_detections(overlaps: Array, thresholds: Array, ignored: Array, crowds: Array) -> Array:
    """For each threshold and each detection, given best first: 1 if it is true, 0 if false, and -1 if neither.

    By the rule of COCO, a detection takes the free object that it overlaps most, and an `ignored` one only if there is
    no other. `crowds` stay free.
    """
    verdicts, rows = np.zeros((len(thresholds), overlaps.shape[1]), int), np.arange(len(thresholds))
    free = np.ones((len(thresholds), len(overlaps)), bool)
    for index in np.flatnonzero((overlaps >= thresholds.min()).any(0)):
        within = free & (overlaps[:, index] >= thresholds[:, None])
        counted = within & ~ignored
        within = np.where(counted.any(1, keepdims=True), counted, within)
        best = len(overlaps) - 1 - np.where(within, overlaps[:, index], -1)[:, ::-1].argmax(1)  # The last of equals.
        found = within.any(1)
        verdicts[found, index] = np.where(ignored[best[found]], -1, 1)
        free[rows[found], best[found]] = crowds[best[found]]
    return verdicts


def judge_detections(overlaps: Array, threshold: float, ignored: Array) -> tuple[Array, Array]:
    """Which detections, given best first, are true and which false, by the rule of PASCAL VOC.

    A detection finds the object that it overlaps most, if by `threshold` or more. The first to find an object is true.
    One that finds an `ignored` object is neither.
    """
    true = np.zeros(overlaps.shape[1], bool)
    if not len(overlaps):
        return true, ~true
    objects, finds = overlaps.argmax(0), overlaps.max(0) >= threshold
    counted = ~(finds & ignored[objects])
    finders = np.flatnonzero(finds & counted)
    true[finders[np.unique(objects[finders], return_index=True)[1]]] = True
    return true, counted & ~true
