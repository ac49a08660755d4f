"""Deriving the deploy form."""

import pytest
from net_texts import layer, linear, source

from demitasse import DemitasseError
from demitasse.nets.deploy.deploy_form import deploy
from demitasse.nets.inspect.check import check_net
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.parser import parse


def data(phase, tops="x label"):
    return layer(
        "Data", "data", "", f'include {{ phase: {phase} }} data_param {{ source: "gone" batch_size: 8 }}', tops
    )


def loss(name, bottoms, settings="", kind="SoftmaxWithLoss"):
    return layer(kind, name, bottoms, settings)


def derive(*lines, **options):
    return deploy(parse("\n".join(lines), pb.NetParameter(), "net.prototxt"), **options)


AUXILIARY = linear("a", "x"), linear("side", "a"), linear("b", "a"), loss("l1", "b label")
AUXILIARY += loss("l2", "side label", "loss_weight: 0.3"), layer("Accuracy", "accuracy", "side label")
TWO_TASKS = layer("Slice", "slice", "label", tops="u v"), linear("a", "x"), linear("b", "x")
TWO_TASKS += loss("l1", "a u", kind="SigmoidCrossEntropyLoss"), loss("l2", "v b", "loss_weight: 0.5", "EuclideanLoss")
MARGIN = linear("a", "x"), layer("Eltwise", "margin", "a label"), loss("l", "margin label")


@pytest.mark.parametrize(
    ("lines", "layers", "outputs"),
    [
        ([data("TRAIN"), data("TEST"), *AUXILIARY], "data a b prob:Softmax", "prob"),
        ([data("TRAIN"), *AUXILIARY], "data a b prob:Softmax", "prob"),
        ([source("x", 8, 3), source("label", 8), *AUXILIARY], "x a b prob:Softmax", "prob"),
        ([data("TEST"), *AUXILIARY, layer("Softmax", "own", "b")], "data a b own:Softmax", "own"),
        ([data("TEST"), linear("prob", "x"), loss("l", "prob label")], "data prob prob2:Softmax", "prob2"),
        ([data("TEST"), *TWO_TASKS], "data a b prob:Sigmoid", "prob b"),
        ([data("TEST", "x"), linear("a", "x"), loss("l", "a x", kind="EuclideanLoss")], "data a", "a"),
        ([data("TEST"), *MARGIN], "data a", "a"),
        ([source("x", 8, 3), source("y", 1, 3), linear("a", "x"), layer("Eltwise", "b", "x y")], "x y a b", "b a"),
    ],
)
def test_what_remains(lines, layers, outputs):
    deployed = derive(*lines, shape=(3,))
    kinds = [f"{each.name}:{each.type}" if each.type.startswith("S") else each.name for each in deployed.spec.layer]
    assert (kinds, deployed.input, deployed.outputs) == (layers.split(), "x", outputs.split())
    assert check_net(deployed.spec).blobs[deployed.outputs[0]] == (1, 3)


def test_any_blob_that_needs_no_label_can_be_the_output():
    deployed = derive(source("x", 8, 5), source("label", 8), *AUXILIARY, blobs=["side"], batch_size=None)
    assert check_net(deployed.spec).blobs == {"x": (8, 5), "a": (8, 3), "side": (8, 3)}
    with pytest.raises(DemitasseError, match='no blob "margin" from its samples alone'):
        derive(data("TEST"), *MARGIN, blobs=["margin"], shape=(3,))


def test_a_misspelt_bottom_is_not_taken_for_a_label():
    with pytest.raises(DemitasseError, match='"aa"'):
        derive(source("x", 8, 3), linear("a", "x"), linear("b", "aa"))


def test_scores_that_need_a_second_input_are_not_replaced_in_silence(caplog):
    arrays = layer("HDF5Data", "data", "", 'hdf5_data_param { source: "gone" batch_size: 8 }', "x mask label")
    lines = arrays, linear("a", "x"), layer("Eltwise", "b", "a mask"), loss("l", "b label")
    assert derive(*lines, shape=(3,)).outputs == ["a"]
    assert 'the scores "b" need more than "x", so the output is "a"' in caplog.text
