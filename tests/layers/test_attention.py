"""Known values of attention, rotary positions, MatMul and the norms that go with them, and what they refuse."""

import re

import numpy as np
import pytest
from layer_checks import make, run
from net_texts import ENGINES, build, layer, source

from demitasse import TEST, DemitasseError

TOKENS, HEADS = (2, 3, 8), (2, 4, 3, 2)
each_engine = pytest.mark.parametrize("engine", ENGINES)


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


def test_scores_are_scaled_and_masks_added():
    q, k, v = [[[np.log(3), 0, 0, 0]]], [[[2, 0, 0, 0], [0, 0, 0, 0]]], [[[8], [4]]]
    for settings, mask, expected in [("", [], 7), ("scale: 1", [], 7.6), ("", [np.log([1, 9])], 5)]:
        np.testing.assert_allclose(
            run("Attention", f"attention_param {{ {settings} }}", [q, k, v, *mask]), expected, 1e-6
        )


def test_the_two_forms_agree_and_shared_heads_serve_runs():
    q, k, v = normal(HEADS, (2, 2, 5, 2), (2, 2, 5, 3))
    (y,) = run("Attention", "", [q, k.repeat(2, 1), v.repeat(2, 1)])
    *flat, expected = (x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for x in (q, k, v, y))
    np.testing.assert_allclose(
        run("Attention", "attention_param { num_heads: 4 kv_heads: 2 }", flat)[0], expected, 1e-5
    )


@each_engine
def test_a_causal_mask_starts_at_the_top_left_and_a_blind_query_gives_zeros(engine):
    mask = source("mask", 4)[:-1] + 'dtype: "bool" }'
    attention = layer("Attention", "y", "q v v mask", "attention_param { causal: true }")
    net = build(source("q", 1, 3, 1), source("v", 1, 4, 1), mask, attention, "force_backward: true", engine=engine)
    y = net.forward(q=np.zeros((1, 3, 1)), v=np.reshape([1, 2, 4, 8], (1, 4, 1)), mask=np.arange(4) > 0)["y"]
    np.testing.assert_allclose(y.ravel(), [0, 2, 3], 1e-6)
    diffs = net.backward(y=np.ones_like(y))
    np.testing.assert_allclose([*diffs["q"].flat, *diffs["v"].flat], [0, 0, 1, 0, 1.5, 0.5, 0], atol=1e-6)


@each_engine
def test_attention_drops_what_a_dropout_layer_of_its_name_would(engine):
    attention = layer("Attention", "y", "q q v", "attention_param { dropout_ratio: 0.25 }")
    lines, inputs = (
        (source("q", 2, 3, 5, 1), source("v", 2, 3, 5, 5), attention),
        {"v": np.tile(np.eye(5), (2, 3, 1, 1))},
    )
    dropout = build(source("v", 2, 3, 5, 5), layer("Dropout", "y", "v", "dropout_param { dropout_ratio: 0.25 }"))
    expected = dropout.forward(v=np.full((2, 3, 5, 5), 0.2))["y"]
    inputs["q"] = np.zeros((2, 3, 5, 1))
    np.testing.assert_allclose(build(*lines, engine=engine).forward(**inputs)["y"], expected, 1e-6)
    np.testing.assert_allclose(build(*lines, phase=TEST, engine=engine).forward(**inputs)["y"], 0.2, 1e-6)


@pytest.mark.parametrize(("interleaved", "expected"), [("false", [-3, -2, 1, -4, 5]), ("true", [-2, 1, -3, -4, 5])])
def test_rotary_pairs(interleaved, expected):
    settings = f"rotary_param {{ rotary_dim: 4 interleaved: {interleaved} }}"
    (y,) = run("Rotary", settings, [[[[1, 2, 3, 4, 5]]], [[0, -1]], [[1, 0]]])  # a quarter turn, and a half
    assert y.ravel().tolist() == expected


def test_rotary_angles_fall_with_the_pair():
    (y,) = run("Rotary", "rotary_param { base: 100 }", [np.tile([1, 1, 0, 0], (1, 3, 1))])
    np.testing.assert_allclose(y[0, 2], [*np.cos([2, 0.2]), *np.sin([2, 0.2])], 1e-6)


def test_norms_scale_and_shift_their_own_axes():
    x, parameters = [[[1, 3], [5, 7]]], [[1, 10], [0, 100]]
    for kind, settings, expected in [
        ("LayerNorm", "layer_norm_param { eps: 0 }", [-1, 110, -1, 110]),
        ("InstanceNorm", "instance_norm_param { eps: 0 }", [-1, 1, 90, 110]),
        ("GroupNorm", "group_norm_param { group: 1 eps: 4 }", [-1, -1 / 3, 100 + 10 / 3, 110]),
        ("RMSNorm", "rms_norm_param { eps: 44 bias_term: true }", [1 / 7, 100 + 30 / 7, 5 / 9, 100 + 70 / 9]),
    ]:
        np.testing.assert_allclose(np.ravel(run(kind, settings, [x], parameters)), expected, 1e-6, err_msg=kind)


@pytest.mark.parametrize(
    ("kind", "settings", "shapes", "message"),
    [
        ("MatMul", "", [(2, 3), (2, 3)], "3 rows"),
        ("MatMul", "", [(2, 1, 3), (3, 3, 1)], "do not broadcast"),
        ("MatMul", "", [(3,), ()], "no scalar"),
        ("Attention", "", [(2, 3)] * 3, "three or four axes"),
        ("Attention", "", [TOKENS, HEADS, HEADS], "differ in form"),
        ("Attention", "attention_param { num_heads: 3 }", [TOKENS] * 3, "num_heads does not divide"),
        ("Attention", "attention_param { num_heads: 2 }", [HEADS] * 3, "remove num_heads"),
        ("Attention", "attention_param { num_heads: 4 }", [TOKENS, (2, 3, 4), (2, 3, 4)], "set kv_heads"),
        ("Attention", "", [HEADS, (2, 3, 3, 2), (2, 3, 3, 2)], "a divisor of 4"),
        ("Attention", "", [TOKENS, TOKENS, (2, 4, 8)], "v does not fit k"),
        ("Attention", "", [TOKENS] * 3 + [(2, 3)], "(B, 1, 1, Tk)"),
        ("Rotary", "", [(2, 3, 5)], "odd size"),
        ("Rotary", "rotary_param { rotary_dim: 4 }", [HEADS], "at most 2"),
        ("Rotary", "", [TOKENS, (3, 4)], "1 or 3"),
        ("Rotary", "", [TOKENS, (3, 4), (3, 8)], "sin does not fit"),
        ("Rotary", "rotary_param { base: 10 }", [TOKENS, (3, 4), (3, 4)], "remove base"),
        ("LayerNorm", "layer_norm_param { axis: 3 }", [TOKENS], "no axis 3"),
        ("GroupNorm", "group_norm_param { group: 2 }", [TOKENS], "a multiple of 2"),
        ("InstanceNorm", "", [(3,)], "needs channels"),
    ],
)
def test_refusals(kind, settings, shapes, message):
    with pytest.raises(DemitasseError, match=rf'(?s)layer "it".*{re.escape(message)}'):
        make(kind, settings, shapes)


def test_a_norm_keeps_the_shape_of_its_parameters():
    node, _ = make("LayerNorm", "", [TOKENS])
    assert node.reshape([(5, 7, 8)]) == [(5, 7, 8)]
    with pytest.raises(DemitasseError, match="no longer fits"):
        node.reshape([(2, 3, 4)])
