"""The layers of R-FCN, and DetectionEvaluate. ROIAlign is compared with ONNX Runtime's in test_onnx_export.py."""

import math

import numpy as np
import pytest
from layer_checks import check_gradients, make, run
from numpy.testing import assert_allclose

from demitasse import DemitasseError

RANDOM = np.random.default_rng(0)
REGIONS = [[1, 0, 0, 15, 11], [0, 2.5, 3.2, 9.6, 4], [1, -9, 6, 5, 40], [0, 7, 7, 3, 3], [0, 90, 90, 99, 99]]


def test_position_sensitive_pooling():
    x, expected = RANDOM.normal(size=(2, 8, 6, 8)), np.zeros((5, 2, 2, 2))
    for r, channel, i, j in np.ndindex(expected.shape):
        image, *corners = (math.floor(each + 0.5) for each in REGIONS[r])
        spans = []
        for first, last, cell in (corners[1], corners[3], i), (corners[0], corners[2], j):
            step = max((last + 1 - first) / 2, 0.1) / 2
            spans.append(
                slice(max(math.floor(first / 2 + cell * step), 0), max(math.ceil(first / 2 + (cell + 1) * step), 0))
            )
        part = x[image, channel * 4 + i * 2 + j, *spans]
        expected[r, channel, i, j] = part.mean() if part.size else 0
    settings = "psroi_pooling_param { spatial_scale: 0.5 output_dim: 2 group_size: 2 }"
    assert_allclose(run("PSROIPooling", settings, [x, REGIONS])[0], expected, atol=1e-6)
    assert run("PSROIPooling", settings, [x, np.zeros((0, 5))])[0].shape == (0, 2, 2, 2)
    with pytest.raises(DemitasseError, match="8 channels"):
        make("PSROIPooling", settings, [(2, 9, 6, 8), (1, 5)])


def test_aligned_cells_of_a_ramp_hold_their_centres(caplog):
    ramp, settings = (
        np.add.outer(10 * np.arange(6), np.arange(8))[None, None],
        "{ pooled_h: 1 pooled_w: 2 spatial_scale: 0.5 }",
    )
    for block in ("roi_align_param", "roi_pooling_param"):
        assert_allclose(run("ROIAlign", block + settings, [ramp, [[0, 1, 2, 11, 5]]])[0].ravel(), [19.25, 21.75], 1e-6)
        assert ("Detectron" in caplog.text) == (block == "roi_pooling_param")


def test_the_losses_of_each_region():
    a, b, weights = [[0.5, -3], [2, 0]], np.zeros((2, 2)), [[1, 1], [0.25, 1]]
    fixed = "loss_param { normalization: PRE_FIXED pre_fixed_normalizer: 10 }"
    loss, each = run("SmoothL1LossOHEM", fixed, [a, b, weights], tops=2)
    assert_allclose([loss, *each[:, 0, 0, 0]], [0.275, 2.625, 0.125])
    assert run("SmoothL1LossOHEM", "", [np.full((2, 4, 3, 1), 2), np.zeros((2, 4, 3, 1))]) == [6]
    scores, labels = np.log([[1, 3], [1, 1], [4, 1]]), [[1], [-1], [1]]
    loss, _, each = run("SoftmaxWithLossOHEM", "loss_param { ignore_label: -1 }", [scores, labels], tops=3)
    assert_allclose(np.exp([2 * loss, *each[:, 0]]), [20 / 3, 4 / 3, 1, 5], 1e-6)
    check_gradients("SmoothL1LossOHEM", fixed, [(3, 4, 2, 1)] * 3, tops=2)
    check_gradients("SoftmaxWithLossOHEM", "", [(3, 2), [0, 1, 1]], tops=3)


def test_the_hardest_regions_of_each_image_are_kept():
    bottoms = [REGIONS, [1, 5, 0, 7, 6], [1, 2, 3, 4, 5], np.ones((5, 2))]
    labels, weights = run("BoxAnnotatorOHEM", "box_annotator_ohem_param { roi_per_img: 2 }", bottoms, tops=2)
    assert labels.ravel().tolist() == [1, -1, 3, 4, 5]
    assert weights.sum(1).ravel().tolist() == [2, 0, 2, 2, 2]


@pytest.mark.parametrize(("difficult", "count", "verdict"), [("true", 2, [1, 0]), ("false", 1, [0, 0])])
def test_verdicts_on_detections(difficult, count, verdict):
    here, there = [0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]
    objects = [[0, 1, 0, *here, 0], [0, 1, 1, *there, 1], [1, 2, 0, *here, 0]]
    found = [
        [0, 1, 0.3, *here],
        [0, 1, 0.8, 0, 0, 0.5, 0.3],
        [0, 1, 0.2, *there],
        [0, 2, 0.9, *here],
        [2, 2, 0.5, *here],
    ]
    bottoms = [np.array(rows, ndmin=4) for rows in (found, objects)]
    (rows,) = run(
        "DetectionEvaluate",
        f"detection_evaluate_param {{ num_classes: 3 evaluate_difficult_gt: {difficult} }}",
        bottoms,
    )
    totals = [[-1, 1, count, -1, -1], [-1, 2, 1, -1, -1]]
    verdicts = [[0, 1, 0.8, 1, 0], [0, 1, 0.3, 0, 1], [0, 1, 0.2, *verdict], [0, 2, 0.9, 0, 1], [2, 2, 0.5, 0, 1]]
    assert_allclose(rows[0, 0], totals + verdicts)
