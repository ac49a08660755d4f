"""Data types in kernels, against NumPy's and ml_dtypes' own conversions."""

import numpy as np
import pytest
from kernel_checks import TARGETS, builder, computed, normal, stored

from demitasse.kernels.codegen.random import Key, fractions
from demitasse.kernels.ir.axis_map import AxisMap
from demitasse.kernels.ir.expr import cast, evaluate, given, load, uniform, where
from demitasse.kernels.ir.layout import Dims
from demitasse.kernels.ir.tensor import BOOL, FLOAT, HALF, INT, WORD, Tensor, bfloat

EDGES = [0, -0.0, 65504, 65519, 65520, 2**-24, 2**-25, 1.5 * 2**-24, 6.1e-5, 1 + 2**-8, 1 + 2**-11, 3.4e38, 2**31]


def plain(array):
    return load(Tensor(Dims.of(array.shape), array.dtype, plain=True, memory=array))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [HALF, bfloat(), BOOL, INT])
def test_casts_round_and_store_as_numpy_does(dtype, target):
    x = np.concatenate([EDGES, [np.inf, np.nan], np.exp(normal(1000) * 8)])
    x = np.concatenate([x, -x]).astype(FLOAT).reshape(2, 29, 5, 7)
    narrow, wide = computed(builder(target), cast(stored(x), dtype), cast(stored(x), dtype) * 2.0)
    wanted = evaluate(cast(given(x), dtype))
    assert narrow.dtype == dtype
    np.testing.assert_array_equal(narrow.read().astype(wanted.dtype), wanted)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(wide.read(), wanted.astype(FLOAT) * 2)


def test_integers_are_cut_and_bounded():
    x = np.array([1.9, -1.9, 1e20, -1e20, np.nan])
    assert evaluate(cast(given(x), INT)).tolist() == [1, -1, 2**31 - 1, -(2**31), 0]


@pytest.mark.parametrize("dtype", [HALF, bfloat()])
def test_every_narrow_float_widens_exactly(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, 1, 256, 256)
    np.testing.assert_array_equal(computed(builder(), cast(plain(x), FLOAT))[0].read(), x.astype(FLOAT))


def test_large_integers_compare_exactly_and_truths_are_numbers():
    a = np.array([2**30, 2**30 + 1, -5], INT).reshape(1, 3, 1, 1)
    below = plain(a) <= plain(np.full_like(a, 2**30))
    mask = plain(np.array([True, True, False]).reshape(a.shape))
    results = computed(builder(), cast(below, BOOL), cast(below & mask, INT), below * 3.0, where(mask, 1, 2))
    assert [t.read().ravel().tolist() for t in results] == [[1, 0, 1], [1, 0, 0], [3, 0, 3], [1, 1, 2]]


def test_uniform_draws_are_those_of_numpy():
    key, dims = Key.of(7, "noise", 3), Dims(3, 21, 2, 3)
    (drawn,) = computed(
        builder(), uniform(Tensor(Dims(), WORD, plain=True, memory=np.array(key, WORD)), AxisMap.standard(dims))
    )
    np.testing.assert_array_equal(drawn.read(), fractions(key, dims))
    assert 0.4 < drawn.read().mean() < 0.6
