"""Types through a net: casts, constants, draws, and ordinary layers stored narrow."""

import numpy as np
import pytest
from net_texts import CLASSIFIER, ENGINES, build, layer, source
from typed_nets import typed

from demitasse import TEST, DemitasseError
from demitasse.layers.dtypes import FLOATS, DType

pytestmark = pytest.mark.parametrize("engine", ENGINES)


@pytest.mark.parametrize("given", DType)
def test_cast_between_any_two(engine, given):
    x = np.array([0, 1, -2.75, 0.3, 300.7, 1027]).astype(given.numpy)
    casts = [layer("Cast", f"to_{each}", "x", f'cast_param {{ dst_type: "{each}" }}') for each in DType]
    net = build("force_backward: true", typed("x", x.shape, given), *casts, engine=engine)
    tops = net.forward(x=x)
    for each in DType:
        assert tops[f"to_{each}"].dtype == each.numpy
        assert tops[f"to_{each}"].tolist() == x.astype(np.float64).astype(each.numpy).tolist()
    diff = net.backward(**dict.fromkeys(tops, np.full(6, 1 / 3)))["x"]
    assert diff.dtype == np.float32
    np.testing.assert_allclose(diff, given.is_float, rtol=1e-6)  # a third from each float, and nothing rounded


def test_int32_is_exact_and_saturates(engine):
    net = build(
        source("x", 4),
        layer("Cast", "n", "x", 'cast_param { dst_type: "int32" }'),
        layer("Const", "c", settings='dtype: "int32" const_param { value: [16777216, 16777217, 16777218] }'),
        layer("Const", "d", settings='dtype: "int32" const_param { value: 16777217 }'),
        layer("LessEqual", "below", "d c"),
        engine=engine,
    )
    tops = net.forward(x=[1e20, -np.inf, np.nan, -1.9])
    assert (tops["n"].tolist(), tops["below"].tolist()) == ([2**31 - 1, -(2**31), 0, -1], [False, True, True])


@pytest.mark.parametrize("dtype", DType)
def test_const(engine, dtype):
    settings = {"a": "value: 1", "b": "value: [1, 0, 1]", "c": "value: 1 shape { dim: [2, 3] }"}
    lines = [layer("Const", name, "", f'dtype: "{dtype}" const_param {{ {text} }}') for name, text in settings.items()]
    tops = build(*lines, engine=engine).forward()
    assert {top.dtype for top in tops.values()} == {dtype.numpy}
    assert [top.tolist() for top in tops.values()] == [1, [1, 0, 1], [[1] * 3] * 2]


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_draws_afresh_below_one(engine, dtype):
    lines = source("x", 4, 20, 100), layer("Uniform", "u", "x", f'dtype: "{dtype}"')
    net = build(*lines, engine=engine)
    first, second = (net.forward()["u"].astype(np.float64) for _ in range(2))
    assert (net.blobs["u"].data.dtype, first.shape) == (dtype.numpy, (4, 20, 100))
    assert 0 <= first.min() < 0.01 < 0.99 < first.max() < 1
    assert abs(first.mean() - 0.5) < 0.015  # four standard errors
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.045
    assert np.array_equal(first, build(*lines, engine="reference").forward()["u"])


@pytest.mark.parametrize("dtype", FLOATS)
def test_composites_keep_their_type_and_round_once(engine, dtype):
    x, u = (np.array([values]).astype(dtype.numpy) for values in ([0.3, 1.1, 0.7, 0.9], [0.125, 0.9, 0.5, 0.95]))
    net = build(
        typed("x", x.shape, dtype),
        typed("u", u.shape, dtype),
        layer("Div", "quotient", "x u"),
        layer("ZerosLike", "zeros", "x"),
        layer("GkDropOut", "drop", "x u", "gk_dropout_param { keep_prob: 0.7 }", tops="dropped mask"),
        layer("PNorm", "norm", "x", "pnorm_param { p: 2 group: 4 }"),
        layer("ExpMean", "mean", "x", "exp_mean_param { p: 1 first: 0 last: 1 decay: 0.5 }"),
        engine=engine,
        keep=[],
    )
    tops, x, u = net.forward(x=x, u=u), x.astype(np.float64), u.astype(np.float64)
    expected = {
        "quotient": x / u,
        "zeros": 0 * x,
        "dropped": x / 0.7 * (u <= 0.7),
        "mask": u <= 0.7,
        "norm": np.linalg.norm(x, keepdims=True),
        "mean": (np.exp(x) + 2 * np.exp(x / 2)) / 2,
    }
    for name, top in tops.items():
        assert top.dtype == dtype.numpy
        np.testing.assert_allclose(top.astype(np.float64), expected[name].astype(dtype.numpy).astype(float), rtol=1e-6)


@pytest.mark.parametrize("dtype", [DType.INT32, DType.BOOL])
def test_zeros_like_of_other_types(engine, dtype):
    zeros = build(typed("x", [2], dtype), layer("ZerosLike", "y", "x"), engine=engine).forward(x=[1, 1])["y"]
    assert (zeros.dtype, zeros.tolist()) == (dtype.numpy, [0, 0])


def test_ordinary_layers_store_and_read_bfloat16_and_int32_labels(engine):
    x, _, conv, *rest = CLASSIFIER
    narrow = build(x, typed("label", [2], "int32"), conv[:-1] + 'dtype: "bfloat16" }', *rest, engine=engine)
    wide = build(*CLASSIFIER, engine="reference")
    for net in narrow, wide:
        net.forward(x=np.random.default_rng(0).normal(size=(2, 3, 4, 4)), label=[2, 1])
        net.backward()
    for name in "conv", "fc":
        ours, exact = narrow.params[name][0].diff, wide.params[name][0].diff
        assert 0 < np.abs(ours - exact).max() < 0.05 * np.abs(exact).max()


def test_a_name_cannot_change_between_floats_and_others(engine):
    with pytest.raises(DemitasseError, match="type would change from float32 to bool"):
        build(source("x", 2), layer("LessEqual", "y", "x x", tops="x"), phase=TEST, engine=engine)
