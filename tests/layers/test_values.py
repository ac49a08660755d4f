"""Forward values that can be worked out by hand."""

import math

import numpy as np
import pytest
from layer_checks import make, run

from demitasse import TEST
from demitasse.kernels.ir.layout import Filters, Matrix
from demitasse.layers.node import Clock

NINE = np.arange(1, 10).reshape(1, 1, 3, 3)


def close(actual, expected):
    np.testing.assert_allclose(np.squeeze(actual), expected, rtol=1e-5)  # A few roundings of float32.


@pytest.mark.parametrize(
    ("kind", "settings", "inputs", "expected"),
    [
        ("ReLU", "", [[-2, 0, 3, math.nan]], [0, 0, 3, math.nan]),
        ("ReLU", "relu_param { negative_slope: 0.25 }", [[-2, 3]], [-0.5, 3]),
        ("TanH", "", [[0, math.log(2), -50]], [0, 0.6, -1]),
        ("Eltwise", "eltwise_param { coeff: [2, -1] }", [[1, 2], [3, 1]], [-1, 3]),
        ("Eltwise", "eltwise_param { operation: PROD }", [[1, 2], [3, 4], [0, -1]], [0, -8]),
        (
            "Eltwise",
            "eltwise_param { operation: MAX }",
            [[1, 5, 0, math.nan], [3, 4, math.nan, 0]],
            [3, 5, math.nan, math.nan],
        ),
        ("Scale", "scale_param { axis: 0 }", [[[1, 2], [3, 4]], [10, 100]], [[10, 20], [300, 400]]),
        ("Softmax", "", [[[1000, 1000], [0, math.log(3)]]], [[0.5, 0.5], [0.25, 0.75]]),
        ("Concat", "", [[[1], [2]], [[3, 4], [5, 6]]], [[1, 3, 4], [2, 5, 6]]),
        ("Concat", "concat_param { concat_dim: 0 }", [[1], [2, 3]], [1, 2, 3]),
        ("Split", "", [[1, 2]], [1, 2]),
        ("LRN", "lrn_param { local_size: 3 alpha: 3 beta: 1 k: 5 }", [[[[[1]], [[2]], [[4]]]]], [0.1, 2 / 26, 0.16]),
        (
            "LRN",
            "lrn_param { local_size: 3 alpha: 9 beta: 1 norm_region: WITHIN_CHANNEL }",
            [[[[[1, 2]]]]],
            [1 / 6, 1 / 3],
        ),
    ],
)
def test_layers_without_parameters(kind, settings, inputs, expected):
    close(run(kind, settings, inputs)[0], expected)


def test_ties_of_a_maximum_go_where_caffe_sends_them():
    xs = [np.array(x, np.float32) for x in ([1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1])]
    node, _ = make("Eltwise", "eltwise_param { operation: MAX }", [(4,)] * 3)
    close(node.backward(xs, node.forward(xs), [np.ones(4)]), [[0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]])


def test_scale_with_bias():
    close(run("Scale", "scale_param { bias_term: true }", [[[1, 2], [3, 4]]], [[2, 3], [0, 1]])[0], [[2, 7], [6, 13]])


def test_inner_product():
    x, weights, settings = (
        [[[1], [2]]],
        np.array([[1, 0], [1, 1], [0, 5]]),
        "inner_product_param {{ num_output: 3 {} }}",
    )
    close(run("InnerProduct", settings.format(""), [x], [weights, [0, 0, 1]])[0], [1, 3, 11])
    close(run("InnerProduct", settings.format("transpose: true bias_term: false"), [x], [weights.T])[0], [1, 3, 10])
    assert make("InnerProduct", settings.format(""), [(2, 5, 2, 2)])[1][0].layout == Matrix((3, 20), channels=20)
    assert make("InnerProduct", settings.format(""), [(2, 30, 2, 2)])[1][0].layout == Matrix((3, 120), channels=30)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("", [[21, 24], [30, 33]]), ("dilation: 2", 29), ("stride: 2 pad: 1", [[12, 16], [24, 33]])],
)
def test_convolution(settings, expected):
    text = f"convolution_param {{ num_output: 1 kernel_size: 2 {settings} }}"
    close(run("Convolution", text, [NINE], [[[[[1, 0], [0, 2]]]], [10]])[0], expected)


@pytest.mark.parametrize(
    ("channels", "outputs", "group", "stored_groups"), [(6, 6, 6, 1), (16, 16, 2, 1), (6, 6, 2, 2), (3, 6, 3, 3)]
)
def test_only_lanewise_groups_share_blocks(channels, outputs, group, stored_groups):
    text = f"convolution_param {{ num_output: {outputs} kernel_size: 1 group: {group} }}"
    _, (weights, _) = make("Convolution", text, [(1, channels, 2, 2)])
    assert weights.layout == Filters((outputs, channels // group, 1, 1), groups=stored_groups)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("kernel_size: 2 stride: 2", [[5, 6], [8, 9]]),
        ("kernel_size: 2 stride: 2 round_mode: FLOOR", 5),
        ("kernel_size: 2 stride: 2 pad: 1", [[1, 3], [7, 9]]),
        ("pool: AVE kernel_size: 2 stride: 2", [[3, 4.5], [7.5, 9]]),
        ("pool: AVE kernel_size: 2 stride: 2 pad: 1", [[0.25, 1.25], [2.75, 7]]),
        ("pool: AVE global_pooling: true", 5),
        ("pool: STOCHASTIC global_pooling: true", 285 / 45),
    ],
)
def test_pooling(settings, expected):
    close(run("Pooling", f"pooling_param {{ {settings} }}", [NINE], phase=TEST)[0], expected)


def test_the_pooling_mask_names_the_first_of_equal_values():
    y, mask = run("Pooling", "pooling_param { kernel_size: 2 stride: 2 pad: 1 }", [-np.ones((1, 1, 3, 3))], tops=2)
    close(y, -1)
    close(mask, [[0, 1], [3, 4]])


def test_stochastic_pooling_draws_in_proportion():
    x = np.broadcast_to([0, 1, 3], (100, 100, 1, 3))
    (y,) = run("Pooling", "pooling_param { pool: STOCHASTIC global_pooling: true }", [x])
    assert set(np.unique(y)) == {1, 3}
    assert (y == 3).mean() == pytest.approx(0.75, abs=0.02)  # Over four standard deviations.


def test_batch_norm_learns_its_statistics_and_then_uses_them():
    settings = "batch_norm_param { eps: 0 moving_average_fraction: 0.5 }"
    x, sums = np.array([[1e6 - 1], [1e6 + 1]], np.float32), [np.zeros(1, np.float32) for _ in range(3)]
    node, _ = make("BatchNorm", settings, [x.shape])
    for _ in range(2):
        close(node.forward([x, *sums])[0], [-1, 1])
    close(sums, [1.5e6, 3, 1.5])
    close(run("BatchNorm", settings, [[[3], [7]]], [[2], [8], [2]], phase=TEST)[0], [1, 3])
    close(run("BatchNorm", "batch_norm_param { eps: 4 }", [[[3], [7]]], [[2], [8], [0]], phase=TEST)[0], [1.5, 3.5])


@pytest.mark.parametrize(
    ("settings", "divisor"),
    [
        ("", 3),
        ("normalization: FULL", 4),
        ("normalization: BATCH_SIZE", 2),
        ("normalization: NONE", 1),
        ("normalize: false", 2),
    ],
)
def test_softmax_loss(settings, divisor):
    text = f"loss_param {{ ignore_label: 255 {settings} }}"
    loss, probabilities = run("SoftmaxWithLoss", text, [np.zeros((2, 5, 2)), [0, 4, 255, 1]], tops=2)
    close(loss, 3 * math.log(5) / divisor)
    close(probabilities, 0.2)


def test_softmax_loss_at_its_extremes():
    close(run("SoftmaxWithLoss", "loss_param { ignore_label: 0 }", [[[1, 2]], [0]])[0], 0)
    close(run("SoftmaxWithLoss", "", [[[0, 1000]], [0]])[0], 126 * math.log(2))
    close(run("SoftmaxWithLoss", "", [[[0, math.nan]], [0]])[0], math.nan)


def test_accuracy():
    inputs = [[[3, 2, 1], [3, 2, 1], [3, 2, 1], [1, 2, 3]], [0, 1, 2, 2]]
    close(run("Accuracy", "", inputs)[0], 0.5)
    total, per_class = run("Accuracy", "accuracy_param { top_k: 2 ignore_label: 0 }", inputs, tops=2)
    close(total, 2 / 3)
    close(per_class, [0, 1, 0.5])
    close(run("Accuracy", "", [np.zeros((3, 3)), [0, 1, 2]], tops=2)[1], [0, 0, 1])


def test_accuracy_never_counts_nan():
    close(run("Accuracy", "", [[[math.nan, 0], [1, math.nan], [math.nan, math.nan]], [0, 0, 1]])[0], 0)


def test_dropout():
    x, settings = np.ones((100, 100), np.float32), "dropout_param { dropout_ratio: 0.25 }"
    node, _ = make("Dropout", settings, [x.shape])
    assert (node.threshold, node.scale, node.uint_threshold) == (0.25, 4 / 3, 2**30)
    (y,) = node.forward([x])
    close(np.unique(y), [0, 4 / 3])
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.02)  # Over four standard deviations.
    close(node.backward([x], [y], [x])[0], y)
    close(run("Dropout", settings, [x], phase=TEST)[0], x)
    close(run("Dropout", "dropout_param { dropout_ratio: 0 }", [x])[0], x)


def test_dropout_masks_follow_the_clock_and_the_place_in_the_global_batch():
    def mask(rows, **clock):
        return run("Dropout", "", [np.ones((rows, 50))], clock=Clock(**clock))[0]

    assert np.array_equal(mask(4), np.concatenate([mask(2, rank=0, ranks=2), mask(2, rank=1, ranks=2)]))
    assert not np.array_equal(mask(4), mask(4, passes=1))
    assert not np.array_equal(mask(4), mask(4, seed=1))
