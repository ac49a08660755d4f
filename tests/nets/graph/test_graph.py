"""Rules, wiring and the choice of gradients. Nothing here runs a pass."""

import cProfile
import os
import re

import pytest
from net_texts import CLASSIFIER, build, layer, linear, source

from demitasse import TEST, TRAIN, DemitasseError, Net
from demitasse.proto import parse_net

X = source("x", 2, 3)


def wanted(*lines):
    return {step.node.name: step.wanted for step in build(*lines).graph.steps}


@pytest.mark.parametrize(
    ("rules", "options", "included"),
    [
        ("include { phase: TEST }", {}, False),
        ("include { phase: TEST }", {"phase": TEST}, True),
        ("exclude { phase: TEST }", {"phase": TEST}, False),
        ("include { min_level: 1 max_level: 2 }", {"level": 2}, True),
        ("include { min_level: 1 max_level: 2 }", {"level": 3}, False),
        ('include { stage: "a" stage: "b" }', {"stages": ["a"]}, False),
        ('include { stage: "a" } include { stage: "b" }', {"stages": ["b"]}, True),
        ('include { not_stage: "a" }', {"stages": ["a"]}, False),
    ],
)
def test_rules(rules, options, included):
    assert ("y" in build(X, layer("ReLU", "y", "x", rules), **options).blobs) == included


def test_splits_have_caffes_names():
    net = build(*CLASSIFIER)
    assert [node.name for node in net.layers if node.type == "Split"] == ["label_label_0_split", "fc_fc_0_split"]
    assert list(net.blobs)[4:] == ["conv", "fc", "fc_fc_0_split_0", "fc_fc_0_split_1", "loss", "accuracy"]
    assert (net.inputs, net.outputs) == (["x", "label"], ["accuracy", "loss"])
    assert len(net.graph.values["conv"]) == 3
    bottoms = [bottom for step in net.graph.steps for bottom in step.bottoms]
    assert len(bottoms) == len(set(bottoms))


def test_a_loss_weight_counts_as_a_reader():
    net = build(X, layer("ReLU", "y", "x", "loss_weight: 0.5"), layer("TanH", "z", "y"))
    assert net.outputs == ["y_y_0_split_0", "z"]
    assert {name: weight for name, weight in net.blob_loss_weights.items() if weight} == {"y_y_0_split_0": 0.5}


def test_a_loss_needs_no_top():
    net = build(X, source("label", 2), *(layer("SoftmaxWithLoss", name, "x label", tops="") for name in "ab"))
    assert (net.outputs, len(net.graph.losses)) == ([], 2)


def test_layers_of_one_name_draw_differently():
    net = build(X, *[layer("Dropout", "drop", "x", tops="x")] * 2)
    assert net.layers[1].key(6) != net.layers[2].key(6)


def test_gradients_lie_between_a_loss_and_what_learns():
    steps = wanted(*CLASSIFIER, linear("spare", "conv"))
    assert steps["conv"] == [False, True, True]
    assert steps["norm"] == [True, False, False, False]
    assert steps["loss"] == [True, False]
    assert not any(steps["accuracy"] + steps["spare"] + steps["label_label_0_split"])


def test_frozen_layers_and_propagate_down_cut_gradients_unless_forced():
    frozen = "param { lr_mult: 0 } param { lr_mult: 0 }"
    lines = [
        X,
        linear("a", "x"),
        linear("b", "a", settings=f"{frozen} propagate_down: false"),
        linear("c", "b", settings="param { lr_mult: 0 }"),
        linear("d", "c", settings=f"{frozen} loss_weight: 1"),
    ]
    steps = wanted(*lines)
    assert not any(steps["a"] + steps["b"])
    assert (steps["c"], steps["d"]) == ([True, False, True], [True, False, False])
    assert all(map(all, wanted("force_backward: true", *lines).values()))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([layer("Relu", "y", "x"), layer("Warp", "z", "y")], 'did you mean "ReLU" for "Relu"'),
        ([layer("Relu", "y", "x"), layer("Warp", "z", "y")], '"Warp" (layer "z")'),
        ([layer("ReLU", "y", "X")], 'did you mean "x"'),
        ([layer("ReLU", "y", "z"), layer("ReLU", "z", "x")], "move that layer"),
        ([layer("ReLU", "y", "z"), layer("ReLU", "z", "x", "include { phase: TEST }")], "its rules"),
        ([source("x", 1)], 'already a top named "x"'),
        ([layer("Split", "y", "x", tops="x x")], 'already a top named "x"'),
        ([layer("InnerProduct", "y", "x", "inner_product_param { num_output: 1 }", tops="x")], "cannot work in place"),
        ([layer("ReLU", "y", "x", "include { phase: TEST } exclude { phase: TRAIN }")], "both include and exclude"),
        ([layer("ReLU", "y", "x", "loss_weight: [1, 2]")], "wrong number of loss weights"),
        ([layer("ReLU", "y", "x", "loss_weight: nan")], "not finite"),
        ([layer("ReLU", "y", "x", "propagate_down: [true, true]")], "wrong number of propagate_down"),
        ([layer("SoftmaxWithLoss", "y", "x n", "propagate_down: [true, true]")], "labels have no gradient"),
        ([layer("ReLU", "y", "x", "param { lr_mult: 1 }")], "too many param blocks"),
    ],
)
def test_errors_name_file_line_and_layer(lines, message):
    with pytest.raises(DemitasseError, match=re.escape(message)) as caught:
        build(X, source("n", 2), *lines)
    assert str(caught.value).startswith('net.prototxt:3: layer "')


def test_a_phase_without_layers_is_refused():
    with pytest.raises(DemitasseError, match="no layers in the TRAIN phase"):
        build(layer("Input", "x", settings="include { phase: TEST }"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([source("big", 2**20, 2**21)], 'the top "big", of shape (1048576, 2097152), is too large'),
        ([source("deep", *[1] * 33)], "at most 32 axes"),
        ([source("wide", 1, 2**20), linear("fc", "wide", 2**21)], 'the parameter "weights", of shape'),
    ],
)
def test_blobs_past_the_limits_are_refused(lines, message):
    with pytest.raises(DemitasseError, match=re.escape(message)):
        build(*lines)


def _calls_to_build(blocks):
    """Of a net with every way to be slow: a blob that all read, names in place, one name for all, and rewrites."""
    block = (
        linear("fc{0}", "x"),
        layer("Power", "same", "y", "power_param { scale: 2 }", tops="y"),
        layer("Div", "same", "fc{0} y", tops="y"),
        layer("ReLU", "out{0}", "y", "loss_weight: 1"),
    )
    lines = (line.replace("{0}", str(index)) for index in range(blocks) for line in block)
    spec, profile = parse_net("\n".join([X, source("y", 2, 3), *lines])), cProfile.Profile()
    profile.runcall(lambda: Net(spec, TRAIN, engine="reference").engine)
    return sum(entry.callcount for entry in profile.getstats())


def test_building_is_linear():
    _calls_to_build(1)
    blocks = 2500 if os.environ.get("DEMITASSE_TEST_LONG") else 300  # either is deeper than Python may recurse
    assert _calls_to_build(blocks) < 10.5 * _calls_to_build(blocks // 10)
