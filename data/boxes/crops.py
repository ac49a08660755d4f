"""Random windows on an image with objects. A window is a box in fractions of the image, and may reach beyond it."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..source import Array
from .geometry import areas, intersections, overlaps

Range: TypeAlias = tuple[float, float]
Draw: TypeAlias = Callable[[str, int], Array]
"""Gives so many numbers from 0 to 1 for one sample. Different purposes draw independently."""


class CropSampler(NamedTuple):
    """Draws `trials` crops, and proposes up to `most` of them: those for which one object meets all the limits."""

    scale: Range
    aspect: Range
    trials: int
    most: int
    overlap: Range | None = None
    """The intersection of crop and object over their union."""
    crop_coverage: Range | None = None
    object_coverage: Range | None = None
    """The intersection over the crop, and over the object."""

    def propose(self, boxes: Array, draws: Array) -> Array:
        """The crops, from four draws for each trial."""
        draws = draws.reshape(4, self.trials)
        scale = np.interp(draws[0], (0, 1), self.scale)
        stretch = np.sqrt(np.interp(draws[1], (0, 1), self.aspect)).clip(scale, 1 / scale)
        sides = np.array([scale * stretch, scale / stretch])
        corner = draws[2:] * (1 - sides)
        crops = np.concatenate([corner, corner + sides]).T
        measures: list[tuple[Range | None, Callable[[], Array]]] = [
            (self.overlap, lambda: overlaps(crops, boxes)),
            (self.crop_coverage, lambda: intersections(crops, boxes) / areas(crops)[:, None]),
            (self.object_coverage, lambda: intersections(crops, boxes) / areas(boxes)),
        ]
        met = [(limits[0] <= (x := measure())) & (x <= limits[1]) for limits, measure in measures if limits]
        return (crops[np.all(met, 0).any(1)] if met else crops)[: self.most]


def sample_crop(samplers: Sequence[CropSampler], boxes: Array, draw: Draw) -> Array | None:
    """One of all the crops that the samplers propose, each as likely as any other.

    The first filled place in a random order of all places is such a one, and so most samplers need not run.
    """

    @functools.cache
    def proposed(index: int) -> Array:
        return samplers[index].propose(boxes, draw(f"sampler {index}", 4 * samplers[index].trials))

    places = [(index, place) for index, sampler in enumerate(samplers) for place in range(sampler.most)]
    for index, place in map(places.__getitem__, np.argsort(draw("crop", len(places)))):
        if place < len(proposed(index)):
            return np.asarray(proposed(index)[place])
    return None


def expansion(most: float, draw: Draw) -> Array:
    """A window of up to `most` times the image's sides, with the image anywhere in it."""
    share, left, top = draw("expansion", 3)
    margin = share * (most - 1)
    return np.array([-left * margin, -top * margin, 1 + (1 - left) * margin, 1 + (1 - top) * margin])


def in_view(boxes: Array, *, centre: bool = False, share: float = 0) -> Array:
    """Which boxes, in fractions of a window, have more than this `share` in it and, if asked, their centre too."""
    seen = areas(boxes.clip(0, 1)) > share * areas(boxes)
    return np.asarray(seen & (np.abs(boxes[:, :2] + boxes[:, 2:] - 1) <= 1).all(1) if centre else seen)
