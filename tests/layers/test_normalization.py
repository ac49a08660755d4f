"""MVN, Normalize, both kinds of BN, and what BatchNorm has beyond Caffe's."""

import re

import numpy as np
import pytest
from layer_checks import make, run
from net_texts import ENGINES, build, layer, source

from demitasse import TEST, TRAIN
from demitasse.common.errors import DemitasseError

X = [[[[1, 3]], [[0, 8]]]]  # one sample of two channels, with means 2, 4 and variances 1, 16


def close(got, wanted):
    np.testing.assert_allclose(np.ravel(got), np.ravel(wanted), rtol=1e-4, atol=1e-6)


def channels(*rows):
    return [np.reshape(row, (1, -1, 1, 1)).astype(np.float32) for row in rows]


def test_mvn():
    close(run("MVN", "mvn_param { eps: 1 }", [X])[0], [-0.5, 0.5, -0.8, 0.8])
    close(run("MVN", "mvn_param { across_channels: true normalize_variance: false }", [X])[0], [-2, 0, -3, 5])
    assert run("MVN", "", [[[1, 2]]])[0].shape == (1, 2, 1, 1)


def test_mvn_of_a_flat_image_has_a_finite_gradient():
    node, _ = make("MVN", "mvn_param { eps: 0.5 }", [(1, 1, 1, 2)])
    x = np.ones((1, 1, 1, 2), np.float32)
    close(node.backward([x], node.forward([x]), [x * [1, 3]])[0], [-2, 2])


def test_normalize():
    x = [[[[3, 0]], [[4, 12]]]]
    close(run("Normalize", "", [x], [26])[0], [6, 0, 8, 24])
    close(
        run("Normalize", "norm_param { across_spatial: false channel_shared: false }", [x], [[5, 10]])[0], [3, 0, 8, 10]
    )


def test_pspnet_bn_keeps_running_averages():
    node, _ = make("BN", "bn_param { momentum: 0.75 }", [(1, 2, 1, 2)])
    inputs = [np.float32(X), *channels([2, 3], [0, 1], [6, 0], [5, 0])]
    close(node.forward(inputs)[0], [-2, 2, -2, 4])
    close(inputs[3:], [5, 1, 4, 4])
    close(run("BN", "", [X], inputs[1:], phase=TEST)[0], [-4, -2, -0.5, 11.5])
    close(run("BN", "bn_param { frozen: true }", [X], inputs[1:])[0], [-4, -2, -0.5, 11.5])


def test_frozen_bn_learns_nothing():
    net = build(source("x", 2, 3), layer("BN", "bn", "x", "param { lr_mult: 1 } bn_param { frozen: true }"))
    assert [(blob.lr_mult, blob.data.max()) for blob in net.params["bn"]] == [(0, 1), (0, 0), (0, 0), (0, 1)]


def test_segnet_bn_has_no_memory():
    affine = channels([2, 3], [0, 1])
    y, mean, variance = run("BN", "bn_param { scale_filler {} }", [X], affine, tops=3, phase=TEST)
    close(y, [-2, 2, -2, 4])
    close([mean, variance], [2, 4, 1, 16])
    close(run("BN", "bn_param { bn_mode: INFERENCE }", [X], affine)[0], [2, 6, 1, 25])


@pytest.mark.parametrize("settings", ["", "bn_mode: INFERENCE"])
def test_bn_folds_into_the_weights_before_it(settings):
    conv = 'convolution_param { num_output: 3 kernel_size: 1 weight_filler { type: "gaussian" } }'
    text = (
        source("x", 1, 2, 2, 2),
        layer("Convolution", "c", "x", conv),
        layer("BN", "y", "c", f"bn_param {{{settings}}}"),
    )
    seen = []
    for engine in ENGINES:
        net, random = build(*text, phase=TEST, keep=[], engine=engine), np.random.default_rng(0)
        for blob in [net.blobs["x"], *net.params["y"]]:
            blob.data[...] = random.uniform(1, 2, blob.shape)
        seen.append(net.forward()["y"])
    close(*seen)


def test_runs_of_a_batch_count_as_batches():
    x, sums = np.random.default_rng(0).normal(size=(6, 3, 2)), [np.zeros(3), np.zeros(3), np.zeros(1)]
    whole, _ = make("BatchNorm", "batch_norm_param { stats_batch_size: 2 moving_average_fraction: 0.5 }", [x.shape])
    plain, _ = make("BatchNorm", "batch_norm_param { moving_average_fraction: 0.5 }", [x.shape])
    wanted = [each.copy() for each in sums]
    close(whole.forward([x, *sums]), [plain.forward([part, *wanted]) for part in np.split(x, 3)])
    close(np.concatenate(sums), np.concatenate(wanted))
    whole.sum_over_ranks = np.copy
    with pytest.raises(DemitasseError, match="sync_bn"):
        whole.forward([x, *sums])


@pytest.mark.parametrize("engine", ENGINES)
def test_batch_statistics_in_test_are_obeyed_with_a_warning(engine, caplog):
    norm = layer("BatchNorm", "norm", "x", "batch_norm_param { use_global_stats: false }")
    close(build(source("x", 1, 2, 1, 2), norm, phase=TEST, engine=engine).forward(x=X)["norm"], [-1, 1, -1, 1])
    assert 'layer "norm"' in caplog.text
    assert "depend on the batch" in caplog.text


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("phase", "settings"), [(TRAIN, "use_global_stats: true"), (TEST, "")])
def test_missing_statistics_are_used_with_a_warning(engine, phase, settings, caplog):
    norms = [layer("BatchNorm", name, "x", f"batch_norm_param {{ eps: 0.01 {settings} }}") for name in "abc"]
    net = build(source("x", 1, 2, 1, 2), *norms, phase=phase, engine=engine)
    net.params["b"][2].data[...] = 1
    close(net.forward(x=X)["a"], [10, 30, 0, 80])
    (warning,) = caplog.messages
    assert re.search(r'layer "a" .*statistics, but has none.*likewise "c"\)', warning)
