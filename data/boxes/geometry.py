"""Areas, overlaps, offsets and suppression of boxes. A box is (xmin, ymin, xmax, ymax) along an array's last axis."""

from collections.abc import Iterator

import numpy as np

from ..source import Array

_BLOCK = 128  # Boxes that suppression compares at once. More would waste work on those that are already suppressed.


def areas(boxes: Array) -> Array:
    """The area of each box; 0 if its corners are in the wrong order."""
    return np.asarray(np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0))


def intersections(a: Array, b: Array) -> Array:
    """The area that each of the boxes `a` shares with each of `b`, as (a, b)."""
    first, second = a.T[:, :, None], np.ascontiguousarray(b.T)[:, None]
    width, height = np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0)
    return np.asarray(width * height)


def overlaps(a: Array, b: Array) -> Array:
    """The intersection over the union of each of the boxes `a` with each of `b`, as (a, b)."""
    common = intersections(a, b)
    return np.asarray(common / np.where(common > 0, areas(a)[:, None] + areas(b) - common, 1))


def relative_to(boxes: Array, window: Array) -> Array:
    """The boxes in fractions of another box."""
    return np.asarray((boxes - window[[0, 1, 0, 1]]) / _sides(window))


def rotated(boxes: Array, degrees: float, centre: Array) -> Array:
    """The smallest upright boxes around these, once turned anticlockwise about a point. The y axis points down."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]])
    middles = ((boxes[:, :2] + boxes[:, 2:]) / 2 - centre) @ turn + centre
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(turn)
    return np.concatenate([middles - halves, middles + halves], 1)


def encode(boxes: Array, priors: Array, coding: str) -> Array:
    """The offsets that lead from the priors to the boxes.

    "CORNER" moves each corner, and "CORNER_SIZE" does so in units of the prior's sides. "CENTER_SIZE" moves the
    centre in those units, and has the logarithms of the factors for the sides.
    """
    if coding == "CORNER":
        return np.asarray(boxes - priors)
    sides, moves = _sides(priors), boxes - priors
    if coding == "CORNER_SIZE":
        return np.asarray(moves / sides)
    centres = (moves[..., :2] + moves[..., 2:]) / 2 / sides[..., :2]
    return np.concatenate([centres, np.log(_sides(boxes) / sides)[..., :2]], -1)


def decode(offsets: Array, priors: Array, coding: str) -> Array:
    """The boxes to which offsets lead from the priors: the inverse of `encode`."""
    if coding != "CENTER_SIZE":
        return np.asarray(priors + offsets * (1 if coding == "CORNER" else _sides(priors)))
    low, high = priors[..., :2], priors[..., 2:]
    centres, halves = (low + high) / 2 + offsets[..., :2] * (high - low), np.exp(offsets[..., 2:]) * (high - low) / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def survivors(boxes: Array, threshold: float, eta: float = 1) -> Iterator[int]:
    """Non-maximum suppression: the boxes, given best first, that overlap no earlier survivor by more than `threshold`.

    After each survivor, a threshold above 0.5 is multiplied by `eta`.
    """
    kept: list[int] = []
    for start in range(0, len(boxes), _BLOCK):
        block = boxes[start : start + _BLOCK]
        worst = overlaps(boxes[kept], block).max(0, initial=0)
        left = np.flatnonzero(worst <= threshold)
        worst = worst[left]
        for place, row in enumerate(overlaps(block[left], block[left])):
            if worst[place] <= threshold:
                kept.append(start + int(left[place]))
                yield kept[-1]
                np.maximum(worst, row, out=worst)
                threshold *= eta if threshold > 0.5 else 1


def _sides(boxes: Array) -> Array:
    """Width, height, width, height."""
    return np.asarray(boxes[..., [2, 3, 2, 3]] - boxes[..., [0, 1, 0, 1]])
