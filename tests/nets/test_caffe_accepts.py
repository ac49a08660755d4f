"""What Caffe and its forks accept, and is sound."""

import os
from pathlib import Path

import numpy as np
import pytest
from net_texts import CLASSIFIER, build, layer, linear, source

import demitasse
from demitasse import TEST, TRAIN, DemitasseError, Net

SHARED = 'param { name: "w" } param { name: "b" }'

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_the_names_of_pycaffes_native_module():
    from demitasse._caffe import BlobVec, BoolVec, DtypeVec, IntVec, LayerVec, NetVec, RawBlobVec, StringVec

    net, blobs = build(*CLASSIFIER), BlobVec()
    blobs.add_blob(2, 3)
    assert blobs[0].data.shape == (2, 3)
    assert type(net.params["fc"]) is BlobVec
    assert isinstance(blobs, BlobVec)
    assert isinstance(net.layers, LayerVec)
    assert not any(kind() for kind in (BoolVec, DtypeVec, IntVec, NetVec, RawBlobVec, StringVec))
    assert demitasse._caffe.SolverParameter(base_lr=1).base_lr == 1
    assert isinstance(net.layers[0].spec, demitasse._caffe.LayerParameter)


def test_none_bytes_and_numpy_numbers_as_arguments():
    Path("né.prototxt").write_text(source("x", 1, 3) + linear("fc", "x", settings='include { stage: "s" }'))
    path = os.fsencode("né.prototxt")
    net = Net(path, np.int64(TEST), level=None, stages=[b"s"], weights=None)
    net.save(b"w.caffemodel")
    net.save(b"w.h5")
    net.save_hdf5(b"other")
    for weights in (b"w.caffemodel", b"w.h5", [b"other"]):
        loaded = Net(path, TEST, None, ["s"], weights)
        np.testing.assert_array_equal(loaded.params["fc"][0].data, net.params["fc"][0].data)
    with pytest.raises(DemitasseError, match=r"^nowhere: cannot read"):
        net.copy_from(b"nowhere")
    for wrong in (lambda: net.copy_from(3), lambda: net.save(None), lambda: Net(path, TEST, level="1")):
        with pytest.raises(DemitasseError, match="cannot understand"):
            wrong()


def test_a_layers_phase_is_a_number_that_prints_as_its_name():
    phase = build(*CLASSIFIER, phase=TEST).layers[0].phase
    assert (phase, str(phase), f"{phase}", f"{phase:d}") == (1, "TEST", "TEST", "1")


def towers(settings):
    first, second = (linear(top, bottom, 1, settings) for top, bottom in (("ya", "a"), ("yb", "b")))
    named = (
        each.replace('name: "ya"', 'name: "tower"').replace('name: "yb"', 'name: "tower"') for each in (first, second)
    )
    return source("a", 1, 4), source("b", 1, 4), *named


@pytest.mark.parametrize("file", ["w.caffemodel", "w.h5"])
def test_layers_that_share_all_parameters_may_have_one_name(file):
    net = build(*towers(SHARED))
    net.params["tower"][0].data[...] = 3
    net.save(file, diffs=True)
    for other in (build(*towers(SHARED), weights=file), build(*towers(SHARED), share=net)):
        out = other.forward(a=np.ones((1, 4)), b=np.full((1, 4), 2))
        assert (out["ya"].item(), out["yb"].item()) == (12, 24)


def test_namesakes_with_parameters_of_their_own_are_refused():
    for share in (None, build(*towers(SHARED))):
        with pytest.raises(DemitasseError, match="another layer with parameters has this name"):
            build(*towers('param { name: "w" }'), share=share)


def test_data_layers_may_have_one_name():
    block = 'dummy_data_param {{ shape {{ dim: {} }} data_filler {{ type: "uniform" min: 1 max: 2 }} }}'
    out = build(*(layer("DummyData", "data", "", block.format(n), top) for n, top in ((2, "a"), (3, "b")))).forward()
    assert [len(each) for each in out.values()] == [2, 3]
    assert min(each.min() for each in out.values()) >= 1


def test_a_layer_for_testing_alone_shares_the_trained_parameter_wherever_it_stands():
    only = f"{SHARED} include {{ phase: TEST }}"
    lines = source("x", 1, 3), linear("a", "x", 2, only), linear("b", "x", 2, SHARED), linear("c", "x", 2, only)
    training = build(*lines)
    test = build(*lines, phase=TEST, share=training)
    training.params["b"][0].data[...] = 2
    assert [each.tolist() for each in test.forward(x=np.ones((1, 3))).values()] == [[[6, 6]]] * 3


def test_hdf5_weights_of_shared_parameters_load_in_any_order_of_layers():
    lines = source("x", 1, 3), linear("a", "x", 2, 'param { name: "w" }'), linear("b", "x", 2, 'param { name: "w" }')
    (net := build(*lines)).save("w.h5")
    turned = build(lines[0], lines[2], lines[1], weights="w.h5", seed=2)
    np.testing.assert_array_equal(turned.params["b"][0].data, net.params["a"][0].data)


def test_a_backward_pass_that_computes_nothing_says_why(caplog):
    net = build(source("x", 1, 3), linear("fc", "x"), phase=TEST)
    net.forward()
    assert not net.backward(fc=np.ones((1, 3)))["x"].any()
    assert "force_backward: true" in caplog.text


@pytest.mark.parametrize("look", [lambda net, diffs: diffs["x"], lambda net, diffs: net.blobs["x"].diff])
@pytest.mark.parametrize("force", ["true", "false"])
def test_a_withheld_gradient_is_explained_to_whoever_looks(caplog, look, force):
    net = build(f"force_backward: {force}", *CLASSIFIER, phase=TRAIN, engine="reference")
    net.forward(x=np.random.default_rng(0).random((2, 3, 4, 4)))
    diffs = net.backward()
    assert not diffs["label"].any()
    assert net.blobs["conv"].diff.any()
    assert not caplog.text
    assert look(net, diffs).any() == (force == "true") == ("force_backward" not in caplog.text)
