"""The conveniences of pycaffe's Net."""

import numpy as np
import pytest
from net_texts import build, layer, linear, source

import demitasse as caffe
from demitasse import DemitasseError

LINES = "force_backward: true", source("x", 2, 3), linear("a", "x")


def test_forward_all_pads_the_last_batch():
    net, x = build(*LINES, layer("Reduction", "total", "a")), np.arange(15.0).reshape(5, 3)
    expected = x @ net.params["a"][0].data.T
    out = net.forward_all(blobs=["a"], x=x)
    np.testing.assert_allclose(out["a"], expected, atol=1e-4)
    np.testing.assert_allclose(out["total"], [expected[i : i + 2].sum() for i in (0, 2, 4)], atol=1e-3)


def test_forward_backward_all():
    net, x = build(*LINES), np.arange(9.0).reshape(3, 3)
    weights = net.params["a"][0].data.copy()
    data, diffs = net.forward_backward_all(x=x, a=x + 1)
    np.testing.assert_allclose(data["a"], x @ weights.T, atol=1e-4)
    np.testing.assert_allclose(diffs["x"], (x + 1) @ weights, atol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({}, "no array"), ({"x": np.ones((0, 3))}, "at least one"), ({"y": np.ones((2, 3))}, 'no input named "y"')],
)
def test_forward_all_refuses(inputs, message):
    with pytest.raises(DemitasseError, match=message):
        build(*LINES).forward_all(**inputs)


def test_forward_all_refuses_an_empty_batch():
    net = build(*LINES)
    net.blobs["x"].reshape(0, 3)
    with pytest.raises(DemitasseError, match="batch is empty"):
        net.forward_all(x=np.ones((2, 3)))


@pytest.mark.parametrize("value", ["a", 1j])
def test_inputs_are_real_numbers(value):
    with pytest.raises(DemitasseError, match='"x" does not hold real numbers'):
        build(*LINES).forward(x=np.full((2, 3), value))


def test_weights_are_not_given_twice():
    with pytest.raises(DemitasseError, match="weights is given twice"):
        caffe.Net("\n".join(LINES), "a.caffemodel", caffe.TEST, weights="b.caffemodel")


def test_kept_outputs_change_with_the_next_pass_but_those_of_forward_all_do_not():
    net, ones = build(*LINES), np.ones((2, 3))
    live, copied = net.forward(x=ones)["a"], net.forward_all(x=ones)["a"]
    net.forward(x=2 * ones)
    assert copied.any()
    np.testing.assert_allclose(live, 2 * copied, rtol=1e-6)


def test_names_and_indices():
    net = build(*LINES, layer("ReLU", "relu", "a", tops="a"))
    assert net.top_names == {"x": ["x"], "a": ["a"], "relu": ["a"]}
    assert net.bottom_names == {"x": [], "a": ["x"], "relu": ["a"]}
    assert (net._layer_names, net._blob_names) == (["x", "a", "relu"], ["x", "a"])
    assert (net._inputs, net._outputs, net._bottom_ids(1), net._top_ids(1)) == ([0], [1], [0], [1])
    assert net._blobs[1] is net.blobs["a"]


def test_shared_values_follow_either_net_but_gradients_stay_apart():
    lender, net = build(*LINES), build(*LINES, linear("b", "a"), seed=2)
    x = np.ones((2, 3))
    net.forward(x=x)
    net.share_with(lender)
    assert np.array_equal(net.forward("a", x=x)["a"], lender.forward(x=x)["a"])
    with lender.parameters.updating():  # As a solver does.
        lender.params["a"][0].values *= 0
    net.params["a"][1].data[...] = 5
    assert (net.forward("a")["a"] == 5).all()
    assert (lender.forward()["a"] == 5).all()
    net.backward(b=x)
    assert net.params["a"][0].diff.any()
    assert not lender.params["a"][0].diff.any()


@pytest.mark.parametrize(("other", "message"), [(linear("a", "x", 4), "cannot share"), (linear("b", "x"), "no param")])
def test_sharing_needs_matching_layers(other, message):
    with pytest.raises(DemitasseError, match=message):
        build(*LINES).share_with(build(source("x", 2, 3), other))


def test_callbacks_surround_each_layer():
    net, calls = build(*LINES), []
    net.before_forward(lambda index: calls.append(("forward", index, bool(net.blobs["a"].data.any()))))
    net.after_forward(lambda index: calls.append(("done", index, bool(net.blobs["a"].data.any()))))
    net.forward(x=np.ones((2, 3)))
    assert calls == [("forward", 0, False), ("done", 0, False), ("forward", 1, False), ("done", 1, True)]
    calls.clear()
    net.before_backward(calls.append)
    net.after_backward(lambda index: calls.append(bool(net.blobs["x"].diff.any())))
    net.backward(a=np.ones((2, 3)))
    assert calls == [1, True, 0, True]


def test_set_input_arrays():
    settings = "memory_data_param { batch_size: 2 channels: 1 height: 1 width: 1 }"
    net = build(layer("MemoryData", "memory", settings=settings, tops="x label"))
    net.set_input_arrays(np.arange(4, dtype=np.float32).reshape(4, 1, 1, 1), np.arange(4, 8, dtype=np.float32))
    assert [net.forward()["label"].ravel().tolist() for _ in range(3)] == [[4, 5], [6, 7], [4, 5]]


def test_set_random_seed_repeats_a_sequence_of_nets(monkeypatch):
    monkeypatch.setattr("demitasse.nets.arguments._seeds", None)

    def two_nets():
        caffe.set_random_seed(3)
        return [build(*LINES, seed=None).params["a"][0].data.tolist() for _ in range(2)]

    first = two_nets()
    assert first == two_nets()
    assert first[0] != first[1]
