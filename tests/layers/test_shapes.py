"""Layers that move values or slide windows: shapes and values that can be worked out by hand."""

from math import inf, nan

import numpy as np
import pytest
from layer_checks import make, run
from net_texts import ENGINES, build, layer, source

from demitasse import TEST

X = (2, 8, 3, 5)


@pytest.mark.parametrize(
    ("kind", "settings", "bottom", "top"),
    [
        ("Flatten", "", X, (2, 120)),
        ("Flatten", "flatten_param { axis: 0 end_axis: -2 }", X, (48, 5)),
        ("Reshape", "reshape_param { shape { dim: [0, -1, 0, 4] } }", X, (2, 10, 3, 4)),
        ("Reshape", "reshape_param { shape { dim: [2, -1] } axis: 1 num_axes: 1 }", X, (2, 2, 4, 3, 5)),
        ("Reshape", "reshape_param { shape { dim: 1 } axis: -1 }", X, (*X, 1)),
        ("Reshape", "", (1, 1), ()),
        ("Deconvolution", "convolution_param { num_output: 1 kernel_size: 4 stride: 2 pad: 1 }", X, (2, 1, 6, 10)),
        ("ConvolutionDepthwise", "convolution_param { kernel_size: 3 }", X, (2, 8, 1, 3)),
        ("NdPooling", "pooling_param { kernel_size: 2 stride_shape { dim: [1, 2, 2] } }", (*X, 7), (2, 8, 2, 3, 4)),
        ("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }", X, (2, 8, 1, 2)),
        ("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: true }", X, (2, 8, 2, 3)),
        (
            "Pooling",
            "pooling_param { kernel_size: 3 stride: 2 pad_h: 1 round_mode: CEIL_UNPADDED }",
            (1, 1, 112, 112),
            (1, 1, 56, 56),
        ),
        ("Pooling", "pooling_param { kernel_size: 1 stride: 2 round_mode: CEIL_UNPADDED }", (1, 1, 4, 5), (1, 1, 2, 3)),
    ],
)
def test_shapes(kind, settings, bottom, top):
    assert make(kind, settings, [bottom])[0].reshape([bottom]) == [top]


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "parameters", "expected"),
    [
        ("ShuffleChannel", "shuffle_channel_param { group: 2 }", [[range(6)]], [], [0, 3, 1, 4, 2, 5]),
        ("Crop", "crop_param { axis: 0 offset: [1, 2] }", [np.arange(8).reshape(2, 4), [[0, 0]]], [], [6, 7]),
        ("Axpy", "", [[[2, 3]], [[[1, 2], [3, 4]]], [[[1, 1], [0, 0]]]], [], [3, 5, 9, 12]),
        ("Parameter", "parameter_param { shape { dim: 2 } }", [], [[4, 5]], [4, 5]),
        ("Dropout", "phase: TEST dropout_param { dropout_ratio: 0.25 scale_train: false }", [[4, 8]], [], [3, 6]),
        (
            "Deconvolution",
            "convolution_param { num_output: 1 kernel_size: 3 stride: 2 }",
            [[[[1, 10]]]],
            [[[[1, 2, 3]]], [0.5]],
            [1.5, 2.5, 13.5, 20.5, 30.5],
        ),
        ("Pooling", "pooling_param { pool: AVE kernel_size: 3 pad: 1 }", [[[[3, 6, 9]]]], [], [3, 6, 5]),
        (
            "Pooling",
            "pooling_param { pool: AVE kernel_size: 3 pad: 1 avg_include_pad: false }",
            [[[[3, 6, 9]]]],
            [],
            [4.5, 6, 7.5],
        ),
        ("Pooling", "pooling_param { pool: AVE kernel_size: 2 }", [np.arange(8).reshape(1, 1, 2, 2, 2)], [], [3.5]),
    ],
)
def test_values(kind, settings, bottoms, parameters, expected):
    np.testing.assert_allclose(run(kind, settings, bottoms, parameters)[0].ravel(), expected, rtol=1e-6)


def test_slice_values():
    for settings, expected in (("", [[1, 2], [3, 4]]), ("slice_point: 1", [[1], [2, 3, 4]])):
        tops = run("Slice", f"slice_param {{ slice_dim: 0 {settings} }}", [[1, 2, 3, 4]], tops=2)
        assert [top.tolist() for top in tops] == expected


def test_unscaled_dropout_keeps_its_survivors():
    assert set(run("Dropout", "dropout_param { scale_train: false }", [[3] * 50])[0]) == {0, 3}


@pytest.mark.parametrize("engine", ENGINES)
def test_max_pooling_keeps_the_first_nan(engine):
    pool = layer("Pooling", "pool", "x", "pooling_param { kernel_size: 3 stride: 3 }", "y mask")
    net = build(source("x", 1, 1, 12), pool, "force_backward: true", engine=engine)
    tops = net.forward(x=np.array([[[1, nan, 2, nan, inf, nan, 1, 2, nan, -inf, -inf, -inf]]]))
    np.testing.assert_array_equal([tops["y"][0, 0], tops["mask"][0, 0]], [[nan, nan, nan, -inf], [1, 3, 8, -1]])
    assert np.flatnonzero(net.backward(y=np.ones((1, 1, 4)))["x"]).tolist() == [1, 3, 8, 9]


def test_a_scale_does_not_fold_into_a_deconvolution():
    settings = 'convolution_param { num_output: 3 kernel_size: 2 weight_filler { type: "gaussian" } }'
    scale = layer("Scale", "y", "up", 'scale_param { filler { type: "gaussian" } }')
    lines, x = (source("x", 1, 3, 2, 2), layer("Deconvolution", "up", "x", settings), scale), np.ones((1, 3, 2, 2))
    ys = [build(*lines, phase=TEST, keep=[], engine=engine).forward(x=x)["y"] for engine in ENGINES]
    np.testing.assert_allclose(*ys, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "top"),
    [
        ("Scale", "scale_param { bias_term: true }", (0, 8, 3, 5)),
        ("Convolution", "convolution_param { num_output: 2 kernel_size: 3 }", (0, 2, 1, 3)),
        ("Pooling", "pooling_param { kernel_size: 3 }", (0, 8, 1, 3)),
        ("Reshape", "reshape_param { shape { dim: [0, -1] } }", (0, 120)),
        ("Reshape", "reshape_param { shape { dim: [-1, 4] } }", (0, 4)),
    ],
)
def test_a_batch_may_be_empty(kind, settings, top):
    """As after a Filter that lets nothing through."""
    node, parameters = make(kind, settings, [X])
    inputs = [np.ones((0, *X[1:])), *(np.ones(each.shape) for each in parameters)]
    tops = node.forward(inputs)
    assert tops[0].shape == top
    for gradient, array in zip(node.backward(inputs, tops, tops), inputs, strict=True):
        np.testing.assert_array_equal(gradient, np.zeros_like(array), strict=True)
