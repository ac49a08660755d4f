"""Settings and sizes far from the usual give the right values, and soon."""

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, source

from demitasse import DemitasseError
from demitasse.layers.recurrent import summed_gates


def passes(*lines, engine="kernels", **inputs):
    """The top "y", and the gradient of "x" for a gradient of 1, 2, 3..."""
    net = build("force_backward: true", *lines, engine=engine)
    y = net.forward(**inputs)["y"]
    return y.copy(), net.backward(y=np.arange(1, y.size + 1).reshape(y.shape))["x"].copy()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("region", "axes", "power"), [("ACROSS_CHANNELS", 1, 1), ("WITHIN_CHANNEL", (2, 3), 2)])
def test_an_lrn_window_far_wider_than_the_blob(engine, region, axes, power):
    x, size = np.random.default_rng(0).random((2, 3, 4, 5)), 2_000_000_001
    settings = f"lrn_param {{ local_size: {size} alpha: {size**power} norm_region: {region} }}"
    y, _ = passes(source("x", *x.shape), layer("LRN", "y", "x", settings), engine=engine, x=x)
    np.testing.assert_allclose(y, x * (1 + (x * x).sum(axes, keepdims=True)) ** -0.75, rtol=1e-5)


def test_a_wide_lrn_window_over_many_channels():
    lines = source("x", 1, 100_000, 1, 1), layer("LRN", "y", "x", "lrn_param { local_size: 50001 beta: 1 }")
    y, _ = passes(*lines, x=np.ones(100_000))
    np.testing.assert_allclose(y.ravel()[[0, 50_000]], [1 / (1 + 25_001 / 50_001), 0.5], rtol=1e-6)


def test_interp_of_a_long_line():
    x = np.arange(200_000)
    y, dx = passes(source("x", 1, 1, 1, len(x)), layer("Interp", "y", "x", "interp_param { zoom_factor: 2 }"), x=x)
    np.testing.assert_allclose(y.ravel(), np.arange(2 * len(x) - 1) / 2, rtol=1e-6)
    np.testing.assert_allclose(dx.ravel()[1:-1], 2 * (2 * x[1:-1] + 1), rtol=1e-6)


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
def test_numpy_goes_back_through_time_in_spans_with_the_same_results(kind, monkeypatch):
    settings = 'recurrent_param { num_output: 2 weight_filler { type: "gaussian" } }'
    lines = source("x", 7, 2, 3), source("cont", 7, 2), layer(kind, "y", "x cont", settings)
    inputs = {"x": np.random.default_rng(0).random((7, 2, 3)), "cont": np.ones((7, 2))}
    inputs["cont"][3] = 0, 0.5
    whole = passes(*lines, **inputs)
    monkeypatch.setattr(summed_gates, "_SCRATCH", 12)
    for found, expected in zip(passes(*lines, **inputs), whole, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("draws", ["float16", "float32"])
def test_gk_dropout_compares_in_the_type_of_x(engine, draws):
    inputs = (source(name, 3)[:-1] + f'dtype: "{kind}" }}' for name, kind in (("x", "float16"), ("u", draws)))
    net = build(*inputs, layer("GkDropOut", "y", "x u", "gk_dropout_param { keep_prob: 0.6 }", "y mask"), engine=engine)
    assert net.forward(u=[0.5, np.float16(0.6), 0.601])["mask"].tolist() == [1, 1, 0]


def test_squeeze_grad_checks_its_axis():
    def net(axis):
        settings = f"squeeze_grad_param {{ x_shape: [2, 1, 3, 1] axis: {axis} }}"
        return build(source("dy", 2, 3, 1), layer("SqueezeGrad", "dx", "dy", settings))

    assert net(1).blobs["dx"].shape == net(-3).blobs["dx"].shape == (2, 1, 3, 1)
    for axis in (0, 3, 4, [1, 1]):
        with pytest.raises(DemitasseError, match="does not fit x_shape"):
            net(axis)


@pytest.mark.parametrize("switch", ["", "weight_by_label_freqs: true"])
def test_class_weights_without_segnets_switch_get_a_notice(switch, caplog):
    loss = layer("SoftmaxWithLoss", "loss", "x label", f"loss_param {{ class_weighting: [5, 1] {switch} }}")
    assert build(source("x", 1, 2), source("label", 1), loss).forward()["loss"] == pytest.approx(5 * np.log(2))
    assert ("weight_by_label_freqs" in caplog.text) == (not switch)


def test_a_deep_window_over_a_volume():
    settings = "convolution_param { num_output: 1 kernel_size: [2000, 1, 1] weight_filler { value: 2 } }"
    y, dx = passes(source("x", 1, 1, 2000, 1, 2), layer("Convolution", "y", "x", settings), x=np.ones((2000, 2)))
    assert (y.ravel().tolist(), dx[0, 0, -1, 0].tolist()) == ([4000, 4000], [2, 4])


def test_thousands_of_tops_and_bottoms():
    parts = " ".join(f"p{index}" for index in range(2000))
    lines = source("x", 1, 2000), layer("Slice", "cut", "x", tops=parts), layer("Concat", "y", parts)
    y, dx = passes(*lines, x=np.arange(2000))
    np.testing.assert_array_equal([y[0], dx[0] - 1], [np.arange(2000)] * 2)


def test_a_huge_scale_of_upsample():
    y, dx = passes(source("x", 1, 1, 1, 2), layer("Upsample", "y", "x", "upsample_param { scale: 500 }"), x=[1, 2])
    assert (y[0, 0, -1, 499:501].tolist(), dx.shape) == ([1, 2], (1, 1, 1, 2))


def test_pooling_that_would_read_little_but_padding_is_refused():
    with pytest.raises(DemitasseError, match="reaches far beyond the input"):
        build(source("x", 1, 1, 4, 4), layer("Pooling", "y", "x", "pooling_param { kernel_size: 2001 pad: 2000 }"))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("operation", "value", "slope"), [("SUM", 1500, 1500), ("PROD", 1, 1500), ("MAX", 1, 1)])
def test_eltwise_of_very_many_bottoms(engine, operation, value, slope):
    many = layer("Eltwise", "y", "x " * 1500, f"eltwise_param {{ operation: {operation} }}")
    y, dx = passes(source("x", 1), many, engine=engine, x=[1])
    assert (y.item(), dx.item()) == (value, slope)
