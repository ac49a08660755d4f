"""Geometry, matching, random crops and average precision."""

import numpy as np
import pytest

from demitasse.data.boxes.crops import CropSampler, expansion, sample_crop
from demitasse.data.boxes.geometry import areas, decode, encode, intersections, overlaps, survivors
from demitasse.data.boxes.matching import judge_detections, match_priors
from demitasse.data.boxes.precision import average_precision


def boxes(count, seed=0):
    return np.sort(np.random.default_rng(seed).random((count, 2, 2)), 1).reshape(-1, 4)


def test_overlaps():
    others = np.array([[1, 1, 3, 3], [2, 0, 4, 2], [0, 0, 2, 2], [2, 2, 0, 0]])
    assert overlaps(np.array([[0.0, 0, 2, 2]]), others).tolist() == [[1 / 7, 0, 1, 0]]


@pytest.mark.parametrize("coding", ["CORNER", "CORNER_SIZE", "CENTER_SIZE"])
def test_decoding_undoes_encoding(coding):
    np.testing.assert_allclose(decode(encode(boxes(9), boxes(9, 1), coding), boxes(9, 1), coding), boxes(9))


@pytest.mark.parametrize(("threshold", "eta"), [(0.3, 1), (0.9, 0.99)])
def test_suppression_of_more_boxes_than_a_block(threshold, eta):
    table, kept, least = overlaps(boxes(400), boxes(400)), [], threshold
    for index, row in enumerate(table):
        if (row[kept] <= least).all():
            kept.append(index)
            least *= eta if least > 0.5 else 1
    assert list(survivors(boxes(400), threshold, eta)) == kept


def test_each_object_gets_a_prior_of_its_own():
    table = np.array([[0.9, 0.6, 0.1, 0.55, 0], [0.8, 0.2, 0, 0.1, 0], [0, 0, 0, 0, 0]])
    assert match_priors(table, 0.5).tolist() == [0, 1, -1, 0, -1]
    assert match_priors(table, np.inf).tolist() == [0, 1, -1, -1, -1]


def test_only_the_first_detection_of_an_object_is_true():
    table = np.array([[0.4, 0.5, 0.9, 0, 0], [0, 0, 0.6, 0.7, 0.8]])
    assert np.array(judge_detections(table, 0.5, np.array([False, True]))).tolist() == [
        [0, 1, 0, 0, 0],
        [1, 0, 1, 0, 0],
    ]


@pytest.mark.parametrize(
    ("version", "whole", "last"),
    [("Integral", 0.558528, 0.2), ("MaxIntegral", 0.591861, 0.2), ("11point", 0.598662, 2 / 11)],
)
def test_average_precision_has_the_values_that_ssd_publishes(version, whole, last):
    scores = np.array([1, 1, 0.9, 0.9, 0.8, 0.7, 0.7, 0.6, 0.5, 0.4, 0.4])
    true = np.array([0, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1])
    assert average_precision(scores, true, 5, version) == pytest.approx(whole, abs=1e-6)
    assert average_precision(scores[:7], true[:7], 5, version) == pytest.approx(whole - last * 5 / 11, abs=1e-6)
    assert average_precision(scores[:0], true[:0], 5, version) == average_precision(scores, 0 * true, 0, version) == 0


def test_crops_meet_their_limits_and_are_equally_likely():
    random, thing = np.random.default_rng(0), np.array([[0.2, 0.2, 0.6, 0.7]])
    samplers = [
        CropSampler((1, 1), (1, 1), 1, 1),
        CropSampler((0.3, 0.9), (0.5, 2), 200, 3, overlap=(0.3, 1), object_coverage=(0.8, 1), crop_coverage=(0, 0.9)),
        CropSampler((0.1, 0.1), (1, 1), 5, 5, overlap=(0.9, 1)),
    ]
    crops = np.array([sample_crop(samplers, thing, lambda _, count: random.random(count)) for _ in range(400)])
    parts = crops[areas(crops) < 1]
    assert 270 < len(parts) < 330
    assert parts.min() >= 0 and parts.max() <= 1  # noqa: PT018
    assert overlaps(parts, thing).min() >= 0.3
    assert intersections(parts, thing).min() >= 0.8 * 0.2
    assert sample_crop(samplers[2:], thing, lambda _, count: random.random(count)) is None


def test_expansion():
    assert expansion(3, lambda *_: np.array([0.5, 0.25, 1])).tolist() == [-0.25, -1, 1.75, 1]
