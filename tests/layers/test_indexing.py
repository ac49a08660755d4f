"""Layers that pick, resize and detect: values worked by hand."""

import math

import numpy as np
import pytest
from layer_checks import make, run

from demitasse.common.errors import DemitasseError

SQUARE = np.arange(16).reshape(1, 1, 4, 4)
ROW = [[[[1, 5, 3]]]]


def close(got, wanted):
    assert np.shape(got) == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "wanted"),
    [
        ("ArgMax", "", [[[1, 7, 7], [9, 0, 0]]], [[[2]], [[0]]]),
        ("ArgMax", "argmax_param { top_k: 3 out_max_val: true }", [[[7, 1, 7, 8]]], [[[3, 2, 0], [8, 7, 7]]]),
        ("ArgMax", "argmax_param { axis: 0 out_max_val: true }", [[[1, 7], [9, 0]]], [[9, 7]]),
        ("BatchReindex", "", [[[1, 2], [3, 4]], [1, 1, 0]], [[3, 4], [3, 4], [1, 2]]),
        ("Permute", "permute_param { order: 2 }", [[[[1, 2], [3, 4]]]], [[[1, 3]], [[2, 4]]]),
        ("Reduction", "reduction_param { operation: ASUM axis: -1 coeff: 2 }", [[[1, -2], [0, 3]]], [6, 6]),
        ("Reduction", "reduction_param { operation: SUMSQ }", [[[1, -2], [0, 3]]], 14),
        ("Reduction", "reduction_param { operation: MEAN }", [np.zeros((0, 2))], 0),
        ("Im2col", "convolution_param { kernel_size: 2 pad: 1 stride: 2 }", [[[[1, 2, 3]]]], [[[0, 2], [1, 3]]]),
        ("SPP", "spp_param { pyramid_height: 2 }", [SQUARE], [[15, 5, 7, 13, 15]]),
        ("SPP", "spp_param { pyramid_height: 1 pool: AVE }", [SQUARE], [[[[7.5]]]]),
        ("Interp", "interp_param { zoom_factor: 2 }", [ROW], [[[[1, 3, 5, 4, 3]]]]),
        ("Interp", "interp_param { shrink_factor: 2 zoom_factor: 3 }", [[[[[0, 3, 9]]]]], [[[[0, 2, 5, 9]]]]),
        ("Interp", "interp_param { height: 1 width: 3 pad_beg: -1 pad_end: -1 }", [SQUARE], [[[[5, 5.5, 6]]]]),
        ("Interp", "", [SQUARE, np.zeros((1, 1, 2, 2))], [[[[0, 3], [12, 15]]]]),
        ("Upsample", "", [[[[[1, 2]]]]], [[[[1, 1, 2, 2], [1, 1, 2, 2]]]]),
        ("Upsample", "upsample_param { pad_out_w: true }", [[[[[7, 8]]]], [[[[4, 2]]]]], [[[[0, 0, 8], [0, 7, 0]]]]),
        (
            "ROIPooling",
            "roi_pooling_param { pooled_h: 1 pooled_w: 2 spatial_scale: 0.5 }",
            [np.concatenate([SQUARE, -SQUARE]), [[0, 0, 0, 4, 1], [1, 6, 2, 11, 4], [1, 1e30, 0, 1e30, 0]]],
            [[[[5, 6]]], [[[-7, 0]]], [[[0, 0]]]],
        ),
    ],
)
def test_values(kind, settings, bottoms, wanted):
    close(run(kind, settings, bottoms)[0], wanted)


def test_embed():
    (y,) = run("Embed", "embed_param { input_dim: 3 num_output: 2 }", [[[2, 0]]], [[[1, 2], [3, 4], [5, 6]], [0, 10]])
    close(y, [[[5, 16], [1, 12]]])


def forward(kind, settings, *bottoms, tops=1):
    """For layers whose tops do not have the shapes that were promised."""
    inputs = [np.float32(each) for each in bottoms]
    return make(kind, settings, [each.shape for each in inputs], tops=tops)[0].forward(inputs)


def test_filter():
    a, b = forward("Filter", "", [[1, 2], [3, 4], [5, 6]], [7, 8, 9], [0.5, 0, -1], tops=2)
    close(a, [[1, 2], [5, 6]])
    close(b, [7, 9])
    assert forward("Filter", "", [[1, 2]], [0])[0].shape == (0, 2)
    with pytest.raises(DemitasseError, match="NaN"):
        forward("Filter", "", [[1, 2]], [math.nan])


def test_prior_boxes():
    settings = "prior_box_param { min_size: 4.5 max_size: 9 aspect_ratio: [4, 0.25, 1] variance: [1, 2, 3, 4] %s }"
    bottoms = [np.zeros((2, 1, 1, 2)), np.zeros((2, 3, 10, 20))]
    corners, variances = run("PriorBox", settings % "", bottoms)[0].reshape(2, 2, 4, 4)
    pixels = np.array([[3, 3, 7, 7], [2, 2, 8, 8], [1, 4, 9, 6], [4, 1, 6, 9]])
    close(corners * [20, 10, 20, 10], [pixels, np.add(pixels, [10, 0, 10, 0])])
    close(variances[1, 3], [1, 2, 3, 4])
    (priors,) = run("PriorBox", settings % "img_size: 4 step: 1 offset: 1 clip: true", bottoms)
    close(priors[0, 0, :4], [0, 0, 0.75, 0.75])


PRIORS = [[[0, 0, 1, 1, 0, 0, 1, 0.6, 2, 2, 4, 4], [0.1, 0.1, 0.5, 0.5] * 3]]  # The first two overlap by 0.6.
SCORES = [[1, 0.9, 0.1, 1, 0.8, 0.7, 1, 0.6, 0.2]]
BOXES = np.reshape(PRIORS[0][0], (3, 4))


def detect(settings, offsets=((0,) * 12,), scores=SCORES):
    text = f"detection_output_param {{ num_classes: 3 {settings} }}"
    return forward("DetectionOutput", text, offsets, scores, PRIORS)[0][0, 0]


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ("", [(1, 0.9, 0), (1, 0.6, 2), (2, 0.7, 1), (2, 0.2, 2)]),
        ("confidence_threshold: 0.65 nms_param { nms_threshold: 0.7 }", [(1, 0.9, 0), (1, 0.8, 1), (2, 0.7, 1)]),
        ("confidence_threshold: 0.65 nms_param { nms_threshold: 0.7 eta: 0.8 }", [(1, 0.9, 0), (2, 0.7, 1)]),
        ("keep_top_k: 3", [(1, 0.9, 0), (1, 0.6, 2), (2, 0.7, 1)]),
        ("nms_param { top_k: 1 } background_label_id: -1", [(0, 1, 0), (1, 0.9, 0), (2, 0.7, 1)]),
    ],
)
def test_suppression(settings, found):
    close(detect(settings), [(0, label, score, *BOXES[box]) for label, score, box in found])


@pytest.mark.parametrize(
    ("settings", "corners"),
    [
        ("", [2.1, 2, 4, 5]),
        ("variance_encoded_in_target: true", [3, 2, 4, 6]),
        ("code_type: CORNER_SIZE", [2.2, 2, 4, 6]),
        ("code_type: CENTER_SIZE", [2.2, 3 - math.e, 4.2, 3 + math.e]),
    ],
)
def test_decoding(settings, corners):
    close(detect(settings, [[0] * 8 + [1, 0, 0, 2]])[1, 3:], corners)


def test_each_class_may_have_its_own_boxes():
    offsets = np.zeros((1, 3, 3, 4))
    offsets[0, 2, 2, 0] = 1
    close(detect("share_location: false", offsets)[[1, 3], 3], [2, 2.1])


def test_images_without_detections():
    offsets = np.zeros((2, 12))
    close(detect("confidence_threshold: 2", offsets, SCORES * 2), [[0] + [-1] * 6, [1] + [-1] * 6])
    close(detect("confidence_threshold: 0.85", offsets, [[0] * 9, *SCORES])[:, :3], [[1, 1, 0.9]])
