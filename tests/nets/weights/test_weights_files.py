"""HDF5 weights, several files at once, and the warning about zeros."""

import random
from pathlib import Path

import h5py
import numpy as np
import pytest
from net_texts import build, layer, linear, source

from demitasse import DemitasseError, get_solver
from demitasse.nets.graph.lint import warn_of_zero_weights

pytestmark = pytest.mark.usefixtures("in_tmp_path")
X = source("x", 2, 3)


def values(net):
    return {name: [blob.data.tolist() for blob in blobs] for name, blobs in net.params.items()}


def test_hdf5_has_caffes_layout():
    lines = X, linear("a", "x", settings='param { name: "w" }'), linear("b", "a", settings='param { name: "w" }')
    net = build(*lines)
    net.params["b"][1].diff[...] = 7
    net.save_hdf5("w", diffs=True)
    with h5py.File("w") as file:
        assert {name: list(group) for name, group in file["data"].items()} == {"a": ["0", "1"], "b": ["1"]}
        assert np.array_equal(file["data/a/0"], net.params["a"][0].data)
        assert file["diff/b/1"][()].tolist() == [7, 7, 7]
    assert values(build(*lines, seed=2, weights="w")) == values(net)
    with pytest.raises(DemitasseError, match='layer "b" do not fit'):
        build(X, linear("a", "x"), linear("b", "a"), weights="w")


def test_any_layer_name_survives_hdf5():
    names = ["conv/3x3", "conv", "conv/bn", "conv/0", "/conv", "a//b", "a/", ".", "..", "#4", "0", "é"]
    lines = X, *(linear(name, "x") for name in names)
    net = build(*lines)
    net.save("w.h5")
    assert values(build(*lines, seed=2, weights="w.h5")) == values(net)
    with h5py.File("w.h5") as file:
        assert file["data/conv/3x3/0"].shape == (3, 3)


def test_equal_weights_give_equal_bytes():
    for name in "ab":
        build(X, linear("a", "x")).save_hdf5(name)
    assert Path("a").read_bytes() == Path("b").read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"label": [1]}, '"label" at the top, but no group "data"'),
        ({"data": [1]}, 'no group "data"'),
        ({"data/a/0": "text"}, "does not hold numbers"),
        ({"data/a/0": h5py.ExternalLink("other.h5", "/x")}, "a link to one elsewhere"),
        ({"data/a/99999999": [1]}, "blob number 99999999"),
        ({"data/a/0": np.ones((3, 4)), "data/a/1": np.ones(3)}, "do not fit"),
    ],
)
def test_other_hdf5_files_are_refused(content, message):
    with h5py.File("other.h5", "w") as file:
        file["x"] = np.ones((3, 3))
    with h5py.File("w.h5", "w") as file:
        file.update(content)
    with pytest.raises(DemitasseError, match=message):
        build(X, linear("a", "x"), weights="w.h5")


def test_damage_to_hdf5_is_refused_or_harmless():
    net, rng, refused = build(X, linear("a", "x"), linear("b/c", "a")), random.Random(1), 0
    net.save("w.h5")
    whole, expected = Path("w.h5").read_bytes(), values(net)
    for trial in range(150):
        damaged = bytearray(whole[: rng.randrange(len(whole))] if trial % 10 == 0 else whole)
        damaged[rng.randrange(len(damaged))] ^= rng.randrange(1, 256)
        Path("w.h5").write_bytes(damaged)
        try:
            net.copy_from("w.h5")
        except DemitasseError:
            refused += 1
        assert values(net) == expected
    assert refused > 20


def test_several_files_load_as_one(caplog):
    first, second = build(X, linear("a", "x"), linear("b", "x"), seed=2), build(X, linear("b", "x"), seed=3)
    first.save("first.h5")
    second.save("second")
    net = build(X, linear("a", "x"), linear("b", "x"), weights="first.h5,second")
    assert values(net) == values(first) | values(second)
    assert not caplog.messages
    with pytest.raises(DemitasseError, match="missing: cannot read"):
        second.copy_from(["first.h5", "missing"])
    assert values(second)["b"] == values(net)["b"]


def test_intel_caffes_batch_norm_holds_the_next_scale():
    with h5py.File("w.h5", "w") as file:
        file.update({f"data/norm/{index}": np.full(1 if index == 2 else 3, index) for index in range(5)})
    net = build(X, layer("BatchNorm", "norm", "x"), layer("Scale", "s", "norm", "scale_param { bias_term: true }"))
    net.copy_from("w.h5")
    assert values(net) == {"norm": [[0] * 3, [1] * 3, [2]], "s": [[3] * 3, [4] * 3]}


def test_weights_that_are_not_finite_are_named(caplog):
    net = build(X, linear("a", "x"))
    net.params["a"][1].data[0] = np.nan
    net.save("w")
    net.copy_from("w")
    assert caplog.messages == ['w: there are NaNs or infinities in "a/bias"']


def zeros(name, bottom, settings="", block=""):
    return layer("InnerProduct", name, bottom, f"inner_product_param {{ num_output: 3 {block} }} {settings}")


def relu(bottom, settings=""):
    return layer("ReLU", "relu", bottom, settings, tops=bottom)


@pytest.mark.parametrize(
    ("lines", "stuck"),
    [
        ([zeros("a", "x"), zeros("y", "a")], '"a", "y"'),
        ([zeros("a", "x"), relu("a"), zeros("y", "a")], '"a", "y"'),
        ([zeros("a", "x", block="bias_filler { value: 1 }"), layer("TanH", "t", "a"), zeros("y", "t")], '"a", "y"'),
        ([zeros("a", "x"), layer("BatchNorm", "n", "a"), relu("n"), linear("y", "n")], '"a"'),
        ([zeros("y", "x")], None),
        ([linear("a", "x"), relu("a"), zeros("y", "a")], None),
        ([zeros("a", "x"), layer("TanH", "t", "a"), linear("y", "t")], None),
        ([zeros("a", "x"), relu("a", "relu_param { negative_slope: 0.1 }"), linear("y", "a")], None),
        ([zeros("a", "x"), layer("Eltwise", "s", "a x"), relu("s"), zeros("y", "s")], None),
        ([zeros("a", "x", block='bias_filler { type: "gaussian" }'), zeros("y", "a")], None),
        ([zeros("a", "x", "param { lr_mult: 0 }"), relu("a"), linear("y", "a")], None),
    ],
)
def test_zero_weights_are_named_only_if_they_cannot_learn(lines, stuck, caplog):
    warn_of_zero_weights(build(X, source("label", 2), *lines, layer("SoftmaxWithLoss", "loss", "y label")).graph)
    said = [message.partition("the weights of ")[2].partition(" are all zero")[0] for message in caplog.messages]
    assert said == ([stuck] if stuck else [])


def test_zeros_get_no_warning_outside_training_or_once_weights_are_loaded(caplog):
    lines = X, zeros("a", "x"), zeros("y", "a", "loss_weight: 1")
    build(X, linear("a", "x"), linear("y", "a")).save("w")
    build(*lines).forward()
    solver = get_solver(f'net_param {{ {" ".join(lines)} }} base_lr: 0.1 lr_policy: "fixed" solver_mode: CPU')
    solver.net.copy_from("w")
    solver.step(1)
    assert not caplog.messages
