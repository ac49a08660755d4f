"""Looking inside a pass: debug_info, and the search for the first value that is not finite."""

import numpy as np
import pytest
from net_texts import CLASSIFIER, build, layer, source

from demitasse.nets.engine.trace import first_non_finite

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype(np.float32)


def scale(name, bottom, factor, settings=""):
    return layer("Scale", name, bottom, f"scale_param {{ filler {{ value: {factor} }} }} {settings}")


def test_debug_info_prints_mean_magnitudes(engine, capsys):
    net = build(
        "debug_info: true", source("x", 1, 2), scale("a", "x", 2), scale("b", "a", -3, "loss_weight: 1"), keep=[]
    )
    net.forward(x=[[1, -2]])
    net.backward()
    assert [line.strip() for line in capsys.readouterr().err.splitlines()] == [
        "[Forward] Layer x, top blob x data: 1.5",
        "[Forward] Layer a, param blob a/scale data: 2",
        "[Forward] Layer a, top blob a data: 3",
        "[Forward] Layer b, param blob b/scale data: 3",
        "[Forward] Layer b, top blob b data: 9",
        "[Backward] Layer b, bottom blob a diff: 3",
        "[Backward] Layer b, param blob b/scale diff: 3",
        "[Backward] Layer a, param blob a/scale diff: 4.5",
    ]


def test_tracing_changes_no_result(engine):
    nets = build("debug_info: true", *CLASSIFIER, keep=[]), build(*CLASSIFIER, keep=[])
    for net in nets:
        net.forward(x=IMAGES, label=[2, 0])
        net.backward()
    np.testing.assert_array_equal(*(net.parameters.values for net in nets))
    np.testing.assert_array_equal(*(net.parameters.gradients for net in nets))


@pytest.mark.parametrize(
    ("x", "backward", "expected"),
    [
        (np.nan, False, ("x", 'top "x"')),
        (1, False, ("b", 'top "b"')),
        (1e-30, False, None),
        (1e-30, True, ("b", 'the gradient of "a"')),
    ],
)
def test_the_first_layer_at_fault_is_found_among_dropped_blobs(engine, x, backward, expected):
    lines = scale("a", "x", 1e10), scale("b", "a", 1e30), scale("c", "b", 1e10, "loss_weight: 1")
    net = build(source("x", 1, 2), *lines, keep=[])
    net.forward(x=[[x, x]])
    net.backward()
    found = first_non_finite(net.partition, backward=backward)
    assert (found and (found[0].node.name, found[1])) == expected
