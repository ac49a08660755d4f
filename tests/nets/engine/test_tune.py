"""Tuning a net, with a made-up clock."""

import numpy as np
import pytest
from net_texts import build, layer, source

from demitasse import TEST, TRAIN
from demitasse.kernels.codegen import cache
from demitasse.kernels.codegen.kernel import Call
from demitasse.kernels.plan import tuning

CONVOLUTION = 'convolution_param { num_output: 24 kernel_size: 3 pad: 1 weight_filler { type: "msra" } }'
LINES = source("x", 2, 33, 6, 7), layer("Convolution", "y", "x", CONVOLUTION)


@pytest.fixture(autouse=True)
def rivals_win(monkeypatch):
    """And nothing is remembered between tests."""
    read, write = cache.read, cache.write
    monkeypatch.setattr(tuning, "_is_faster", lambda rival, holder: True)
    monkeypatch.setattr(cache, "read", lambda *args: None if ".tuning" in args else read(*args))
    monkeypatch.setattr(cache, "write", lambda *args: None if ".tuning" in args else write(*args))


def kernels(net):
    forward = net.engine.program.forward
    return [op.signature(forward.machine.target) for op in forward.ops if isinstance(op, Call)]


@pytest.mark.parametrize("phase", [TRAIN, TEST])
def test_a_tuned_net_runs_other_kernels_on_the_same_input_to_the_same_result(phase):
    net = build(*LINES, phase=phase, engine="kernels")
    expected, usual = net.forward(x=np.random.default_rng(0).normal(size=(2, 33, 6, 7)))["y"].copy(), kernels(net)
    assert (net.tune(0), kernels(net)) == (0, usual)
    assert net.tune(100) > 0
    assert kernels(net) != usual
    np.testing.assert_allclose(net.forward()["y"], expected, atol=1e-3)  # Winograd rounds differently.


def test_the_reference_engine_has_nothing_to_tune():
    assert build(*LINES, engine="reference").tune(100) == 0
