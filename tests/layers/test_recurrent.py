"""Known values of the recurrent layers, and the state that they keep between passes."""

import math

import numpy as np
import pytest
from layer_checks import make, run
from net_texts import ENGINES, build, layer, source

from demitasse import TEST, DemitasseError
from demitasse.kernels.runtime.loop import Loop
from demitasse.nets.inspect.profile import profile
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.dialects.bvlc import for_caffe
from demitasse.proto.parser import parse

X = np.random.default_rng(0).normal(size=(4, 2, 3))


def lstm(steps, engine="reference", **options):
    settings = 'recurrent_param { num_output: 5 weight_filler { type: "gaussian" } }'
    lines = source("x", steps, 2, 3), source("cont", steps, 2), layer("LSTM", "h", "x cont", settings)
    return build(*lines, "force_backward: true", engine=engine, **options)


def step(net, x, cont=1):
    return net.forward(x=x, cont=np.full(x.shape[:2], cont))["h"].copy()


def test_a_unit_orders_its_gates_as_caffe_does():
    gates = np.log([1, 3, 1 / 3, 2])  # i = 1/2, f = 3/4, o = 1/4, g = 3/5
    c, h = run("LSTMUnit", "", [[[[2], [math.nan]]], [[gates, gates]], [[1, 0]]], tops=2)
    np.testing.assert_allclose([c.ravel(), h.ravel()], [[1.8, 0.3], np.tanh([1.8, 0.3]) / 4], rtol=1e-6)


def test_rnn_values():
    parameters = [[[2]], [0.5], [[-1]], [[3]], [1]]
    (y,) = run("RNN", "recurrent_param { num_output: 1 }", [[[[1]], [[0]], [[0]]], [[0], [1], [0]]], parameters)
    h = np.tanh([2.5, 0.5 - math.tanh(2.5), 0.5])
    np.testing.assert_allclose(y.ravel(), np.tanh(3 * h + 1), rtol=1e-5)


@pytest.mark.parametrize(("reset_after", "candidate"), [("true", 1 + (3 * 2 + 4) / 4), ("false", 1 + 3 * 2 / 4 + 4)])
def test_gru_values(reset_after, candidate):
    settings = (
        f"recurrent_param {{ num_output: 1 expose_hidden: true hidden_bias_term: true reset_after: {reset_after} }}"
    )
    parameters = [[0], [0], [0.1]], np.log([1 / 3, 3, 1]), [[0], [0], [0.3]], [0, 0, 0.4]  # r = 1/4, u = 3/4
    (y,) = run("GRU", settings, [[[[1]]], [[[2]]]], parameters)
    np.testing.assert_allclose(y, [[[2 * 3 / 4 + math.tanh(candidate / 10) / 4]]], rtol=1e-6)


def test_each_direction_walks_each_sequence_from_its_own_end():
    settings = "recurrent_param { num_output: 1 activation: RELU output_layer: false direction: BIDIRECTIONAL }"
    x, cont, adding = np.reshape([1, 2, 4, 8, 16], (5, 1, 1)), [[0], [1], [0], [1], [1]], [[[1]], [0], [[1]]]
    y, h = run("RNN", settings, [x, cont], adding * 2, tops=2)
    assert (y[:, 0].T.tolist(), h.ravel().tolist()) == ([[1, 3, 4, 12, 28], [3, 2, 28, 24, 16]], [28, 3])


@pytest.mark.parametrize("engine", ENGINES)
def test_without_markers_each_pass_starts_from_zero(engine):
    settings = 'recurrent_param { num_output: 5 weight_filler { type: "gaussian" } }'
    net = build(source("x", 4, 2, 3), layer("LSTM", "h", "x", settings), engine=engine)
    for _ in range(2):
        np.testing.assert_allclose(net.forward(x=X)["h"], step(lstm(4), X), atol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sequence_may_span_passes_with_backward_ones_between(engine):
    whole, net = step(lstm(4), X), lstm(2, engine, keep=[])
    first = step(net, X[:2])
    gradients = [net.backward(h=np.ones_like(first))["x"].copy() for _ in range(2)]  # the second repeats the forward
    np.testing.assert_array_equal(*gradients)
    np.testing.assert_allclose([*first, *step(net, X[2:])], whole, atol=1e-6)
    np.testing.assert_allclose(step(net, X[:2], cont=[[0], [1]]), first, atol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_state_can_be_saved_and_put_back(engine):
    net, other = lstm(2, engine, keep=[]), lstm(2, engine, keep=[])
    node, twin = (each.graph.steps[-1].node for each in (net, other))
    assert node.carried == []
    first, saved, second = step(net, X[:2]), node.carried, step(net, X[2:])
    twin.carried, node.carried = saved, []
    np.testing.assert_array_equal(step(other, X[2:]), second)
    np.testing.assert_array_equal(step(net, X[:2]), first)


def test_the_state_outlasts_a_new_length_but_not_a_new_number_of_streams():
    whole, net = step(lstm(4), X), lstm(1, phase=TEST)
    step(net, X[:1])
    for x, expected in ((X[1:], whole[1:]), (X[:, :1], whole[:, :1])):
        net.blobs["x"].reshape(*x.shape)
        net.blobs["cont"].reshape(*x.shape[:2])
        np.testing.assert_allclose(step(net, x), expected, atol=1e-6)


def test_the_program_does_not_grow_with_the_steps():
    def loops(steps):
        program = lstm(steps, "kernels", keep=[]).engine.program
        ops = [*program.forward.ops, *program.backward.ops]
        assert len(ops) < 30
        return [(op.turns, len(op.calls)) for op in ops if isinstance(op, Loop)]

    (_, forward), (_, backward) = loops(10)
    assert loops(100_000) == [(100_000, forward), (99_999, backward)]


def test_a_profile_counts_every_step_of_a_loop():
    calls = [call for each in profile(lstm(7, "kernels"), 1) for call in each.calls if call.title.startswith("loop")]
    assert [call.operations for call in calls] == [turns * 2 * (2 * 5 * 20) for turns in (7, 6)]


def test_a_unit_needs_four_gates():
    with pytest.raises(DemitasseError, match=r"expected: \(1, 2, 12\)"):
        make("LSTMUnit", "", [(1, 2, 3), (1, 2, 3), (1, 2)], tops=2)


@pytest.mark.parametrize(
    ("bottoms", "tops", "fits"), [("x cont", "y", True), ("x", "y", False), ("x cont", "y h", False)]
)
def test_caffe_takes_only_its_own_ports(bottoms, tops, fits):
    spec = parse(f'default_solver: "AdamW" {layer("LSTM", "it", bottoms, tops=tops)}', pb.NetParameter(), "")
    converted = for_caffe(spec, [])
    assert (not converted.foreign, converted.net.HasField("default_solver")) == (fits, False)
