"""Passes over some of the layers, as scripts for pycaffe make them."""

import os

import numpy as np
import pytest
from net_texts import CLASSIFIER, build, layer, linear, source
from random_graphs import RandomGraph

from demitasse import TEST, TRAIN, DemitasseError
from demitasse.nets.engine.kernel_engine import KernelEngine

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype(np.float32)
BATCH = {"x": IMAGES, "label": [2, 0]}
FORCED = "force_backward: true"


def scale(name, bottom, factor, **options):
    return layer("Scale", name, bottom, f"scale_param {{ filler {{ value: {factor} }} }}", **options)


CHAIN = FORCED, source("x", 2, 3, 4, 4), scale("a", "x", 2), scale("a2", "a", 3, tops="a"), scale("b", "a", 5)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)  # Short float32 sums, in any order.


def test_a_pass_ends_at_a_layer_and_starts_from_what_the_script_wrote(engine):
    net = build(*CHAIN, phase=TEST)
    close(net.forward(x=IMAGES)["b"], 30 * IMAGES)
    out = net.forward(end="a", x=IMAGES + 1)
    assert list(out) == ["a"]
    close(out["a"], 2 * IMAGES + 2)
    close(net.blobs["b"].data, 30 * IMAGES)
    del out
    net.blobs["a"].data[...] = 1
    for _ in range(2):
        close(net.forward(start="b")["b"], 5)
    close(net.forward(start="a2")["b"], 15)
    close(net.forward()["b"], 30 * IMAGES + 30)


def test_deep_dream_never_runs_the_layers_that_its_image_does_not_fit(engine):
    net = build(*CHAIN, linear("fc", "b"), phase=TEST)
    for size in (4, 6):
        net.blobs["x"].reshape(1, 3, size, size)
        image, top = net.blobs["x"], net.blobs["a"]
        image.data[...] = 1
        for expected in (1, 37):
            net.forward(end="a2")
            top.diff[...] = top.data
            net.backward(start="a2")
            close(image.diff, 36 * expected)
            image.data[...] += image.diff


@pytest.mark.parametrize("phase", [TRAIN, TEST])
def test_a_partial_backward_pass_follows_a_whole_forward_one(engine, phase):
    net = build(*CHAIN, phase=phase)
    net.forward(x=IMAGES)
    net.blobs["a"].diff[...] = 1
    diffs = net.backward(start="a2", end="a2")
    assert list(diffs) == ["a"]
    close(diffs["a"], 3)
    close(net.params["a2"][0].diff, 2 * IMAGES.sum(axis=(0, 2, 3)))
    assert not net.params["a"][0].diff.any()
    assert not net.params["b"][0].diff.any()
    close(net.backward(start="a")["x"], 6)


def test_layer_by_layer_equals_all_at_once(engine):
    lines = FORCED, *CLASSIFIER[:5], layer("Dropout", "drop", "conv", tops="conv"), *CLASSIFIER[5:]
    whole, stepwise = build(*lines), build(*lines)
    for net in (whole, stepwise):
        net.forward(**BATCH)
    whole.backward()
    for name in reversed(stepwise.layer_dict):
        stepwise.backward(start=name, end=name)
    close(stepwise.blobs["x"].diff, whole.blobs["x"].diff)
    close(stepwise.parameters.gradients, whole.parameters.gradients)
    close(stepwise.parameters.values, whole.parameters.values)  # The batch was counted once.


def test_the_gradient_is_that_of_the_data_that_the_later_layers_saw(engine):
    net = build(*CHAIN)
    net.forward(end="a2", x=IMAGES)
    net.blobs["a"].data[...] = 1
    net.forward(start="b")
    close(net.backward(b=np.ones_like(IMAGES))["x"], 30)
    close(net.params["b"][0].diff, 32)


def test_starting_after_the_data_layer_uses_what_the_script_wrote(engine):
    data = 'dummy_data_param { shape { dim: [2, 3] } data_filler { type: "gaussian" } }'
    net = build(layer("DummyData", "x", settings=data), scale("a", "x", 2), layer("Eltwise", "y", "a x"), keep=[])
    net.forward()
    net.blobs["x"].data[...] = 1
    close(net.forward(start="a")["y"], 3)


def test_a_middle_blob_may_be_reshaped(engine):
    net = build(*CHAIN)
    net.forward(x=IMAGES)
    net.blobs["a"].reshape(1, 3, 1, 1)
    net.blobs["a"].data[...] = 1
    assert net.forward(start="b")["b"].tolist() == [[[[5]]] * 3]
    close(net.forward()["b"], 30 * IMAGES)


def test_the_pieces_run_on_kernels_and_join_again():
    net = build(*CHAIN, engine="kernels")
    net.forward(end="a")
    net.forward(start="a2")
    assert [type(section.engine) for section in net.partition.sections] == [KernelEngine] * 2
    net.forward()
    net.forward()
    assert len(net.partition.sections) == 1


def test_callbacks_surround_each_layer(engine):
    net, plain, seen = build(*CLASSIFIER, keep=[]), build(*CLASSIFIER), []
    net.after_forward(seen.append)
    net.before_backward(seen.append)
    for each in (net, plain):
        each.forward(**BATCH)
        each.run_backward(accumulate=False)
    order = list(range(len(net.layers)))
    assert seen == order + order[::-1]
    close(net.parameters.gradients, plain.parameters.gradients)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.forward(start="FC"), 'did you mean "fc"'),
        (lambda net: net.forward(start="fc", end="conv"), '"fc" comes after "conv"'),
        (lambda net: net.backward(start="conv", end="fc"), '"fc" comes after "conv"'),
        (lambda net: net.forward(start="fc"), '"conv" was dropped'),
        (lambda net: net.forward(end="fc"), '"fc" was dropped'),
        (lambda net: net.backward(start="fc"), '"fc" was dropped'),
        (lambda net: net._forward(0, 99), "no layers 0 to 99"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(DemitasseError, match=message):
        call(build(*CLASSIFIER, keep=[]))


@pytest.mark.parametrize("seed", range(200 if os.environ.get("DEMITASSE_TEST_LONG") else 10))
def test_random_graphs_may_be_cut_anywhere(seed):
    graph, random = RandomGraph(seed), np.random.default_rng(seed)
    cut = build(*graph.lines, phase=graph.phase, engine="reference" if seed % 10 else "kernels")
    whole = build(*graph.lines, phase=graph.phase, engine="reference")
    last = len(cut.layers) - 1
    inputs = {name: random.integers(5, size=cut.blobs[name].shape) for name in cut.inputs}
    inputs["x"] = random.normal(size=cut.blobs["x"].shape)
    for net in (cut, whole):
        for name, array in inputs.items():
            net.blobs[name].data[...] = array
    there, back = map(int, random.integers(2, last, size=2))
    whole.forward()
    whole.backward()
    cut._forward(0, there)
    cut.clock.passes -= 1  # Both halves are to draw what the whole pass drew.
    cut._forward(there + 1, last)
    cut._backward(last, back + 1)
    cut._backward(back, 0)
    for ours, its in zip([*cut._blobs, *cut.parameters.blobs], [*whole._blobs, *whole.parameters.blobs], strict=True):
        for got, wanted in ((ours.data, its.data), (ours.diff, its.diff)):
            np.testing.assert_allclose(got, wanted, atol=1e-3 * max(np.abs(wanted).max(), 1), err_msg=ours.name)
