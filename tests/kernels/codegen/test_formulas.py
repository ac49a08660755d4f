"""Formulas as kernels, against NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import TARGETS, assert_close, builder, computed, normal, stored

from demitasse.kernels.codegen import access
from demitasse.kernels.codegen.random import Key, draws
from demitasse.kernels.ir import expr
from demitasse.kernels.ir.axis_map import AxisMap
from demitasse.kernels.ir.layout import Dims
from demitasse.kernels.ir.tensor import WORD, Tensor, bfloat
from demitasse.kernels.ops.pooling import sum_to
from demitasse.kernels.plan import elementwise

SPECIAL = [
    0,
    1,
    -1,
    0.5,
    -2.5,
    1e-4,
    -1e-20,
    0.316,
    0.317,
    88.7,
    89,
    -87,
    -200,
    3e7,
    -3e9,
    1e38,
    np.inf,
    -np.inf,
    np.nan,
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "floor", "sqrt"])
def test_functions_are_right_to_a_few_units_in_the_last_place(name, target):
    x = np.concatenate([SPECIAL, normal(1000) * 10, np.exp(normal(1000) * 10)]).astype(np.float32).reshape(1, -1, 1, 1)
    (y,) = computed(builder(target), getattr(expr, name)(stored(x)))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y.read(), getattr(np, name)(x.astype(float)).astype(np.float32), rtol=6e-7)


@pytest.mark.parametrize("target", TARGETS)
def test_the_reciprocal_root(target):
    x = np.concatenate([SPECIAL, np.exp(normal(1000) * 10)]).astype(np.float32).reshape(1, -1, 1, 1)
    (y,) = computed(builder(target), expr.rsqrt(stored(x)))
    np.testing.assert_allclose(y.read(), expr.evaluate(expr.rsqrt(expr.given(x.astype(float)))), rtol=3e-7)


@pytest.mark.parametrize("exponent", [-0.75, 0.5, 2, -1, 0.6, 0])
def test_powers(exponent):
    x = np.abs(normal(2, 17, 3, 1)) + 0.1
    assert_close(computed(builder(), stored(x) ** exponent)[0].read(), x**exponent)
    assert_close(expr.evaluate(expr.given(x) ** exponent), x**exponent)


def test_operands_broadcast():
    p, arrays = builder(), [normal(*shape) for shape in [(3, 20, 2, 5), (1, 20, 1, 1), (3, 20, 1, 1), (3, 1, 2, 5)]]
    (x, channel, plane), pixel = map(stored, arrays[:3]), p.constant(arrays[3])
    assert_close(computed(p, x * channel + plane - pixel)[0].read(), arrays[0] * arrays[1] + arrays[2] - arrays[3])


def test_draws_are_those_of_numpy():
    key, dims = Key.of(7, "drop", 3, first=2**32 - 100), Dims(3, 21, 2, 3)
    drawn = expr.survives(Tensor(Dims(), WORD, plain=True, memory=np.array(key, WORD)), AxisMap.standard(dims), 3 << 30)
    wanted = draws(key, dims) >= 3 << 30
    assert 0.15 < wanted.mean() < 0.35
    np.testing.assert_array_equal(computed(builder(), expr.where(drawn, 1, 0))[0].read(), wanted)


def test_sums_in_float64_survive_a_large_mean():
    p, x = builder(), normal(4, 5, 30, 30) + 1e4
    wide = expr.double(stored(x))
    mean = p.sum(wide) / 3600
    assert_close(computed(p, p.sum(wide * wide) / 3600 - mean * mean)[0].read().ravel(), x.var((0, 2, 3), float))


def test_sums_that_follow_from_others_are_not_computed():
    p, x, factor = builder(), normal(4, 20, 3, 3), normal(1, 20, 1, 1)
    operand = stored(x)
    _, scaled = computed(p, p.sum(operand), p.sum((operand - 2) * stored(factor)))
    assert_close(scaled.read().ravel(), ((x - 2) * factor).sum((0, 2, 3)))
    assert sum(len(op.sums) for op in p.ops) == 1


def test_the_kernel_in_the_docs():
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    names = {**vars(elementwise), **vars(access), "Builder": object, "__name__": elementwise.__name__}
    exec(re.search(r"```python\n(@dataclass.*?)```", page, re.DOTALL)[1], names)
    p, x = builder(), normal(2, 17, 3, 5)
    assert_close(computed(p, names["mirror"](p, stored(x) * 2) + 1)[0].read(), x[..., ::-1] * 2 + 1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int32", "bool"])
def test_every_operation_and_sum_takes_every_type(dtype):
    p, x = builder(), np.abs(normal(2, 17, 3, 2)).round() + 1
    typed = expr.load(p.store(expr.cast(stored(x), bfloat() if dtype == "bfloat16" else dtype)))
    x = np.minimum(x, 1) if dtype == "bool" else x
    names = "exp", "log", "tanh", "floor", "sqrt"
    formulas = [getattr(expr, name)(typed * 1.5) for name in names]
    results = computed(p, *formulas, *map(p.sum, formulas))
    for name, each, total in zip(names, results, results[len(names) :], strict=False):
        assert_close(each.read(), getattr(np, name)(x * 1.5))
        assert_close(total.read().ravel(), getattr(np, name)(x * 1.5).sum((0, 2, 3)))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 1, 700, 700), (0, 2, 3)),
        ((1, 2, 1, 400_000), (0, 2, 3)),
        ((2, 1, 700, 700), (2, 3)),
        ((200_000, 1, 1, 2), (0,)),
        ((1, 4_000_000, 1, 1), (1,)),
    ],
)
def test_long_sums_keep_their_digits(shape, axes):
    p, x = builder(), np.random.default_rng(0).integers(200, 256, shape).astype(np.float32)
    wanted = x.sum(axes, float, keepdims=True)
    assert_close(computed(p, sum_to(p, stored(x), Dims(*wanted.shape)))[0].read(), wanted, 2e-6)
