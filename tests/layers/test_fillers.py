"""Initial values."""

import numpy as np
import pytest
from layer_checks import make

from demitasse import DemitasseError
from demitasse.kernels.ir.layout import Layout
from demitasse.layers.fillers import check_filler, fill
from demitasse.layers.node import Parameter
from demitasse.proto import caffe_pb2 as pb

SHAPE = (200, 50, 2, 2)  # Fans of 200 in and 800 out.


def filled(shape=SHAPE, seed=1, name="conv", index=0, **settings):
    values = fill(pb.FillerParameter(**settings), shape, seed, name, index)
    assert (values.shape, values.dtype) == (shape, np.float32)
    return values


@pytest.mark.parametrize(
    ("settings", "mean", "variance"),
    [
        ({}, 0, 0),
        ({"value": 2}, 2, 0),
        ({"type": "uniform", "min": -1, "max": 5}, 2, 3),
        ({"type": "gaussian", "mean": 1, "std": 3}, 1, 9),
        ({"type": "xavier"}, 0, 1 / 200),
        ({"type": "msra", "scale": 3}, 0, 18 / 200),
        ({"type": "xavier", "variance_norm": "FAN_OUT"}, 0, 1 / 800),
        ({"type": "msra"}, 0, 2 / 200),
        ({"type": "msra", "variance_norm": "AVERAGE"}, 0, 2 / 500),
    ],
)
def test_moments(settings, mean, variance):
    values = filled(**settings)
    # Both bounds are over four standard errors of 40,000 draws.
    assert values.mean() == pytest.approx(mean, abs=0.025 * variance**0.5)
    assert values.var() == pytest.approx(variance, rel=0.03)
    filled((), **settings)


def test_sparse():
    assert (filled(type="gaussian", sparse=20) != 0).sum(axis=0).mean() == pytest.approx(20, abs=1.5)


def test_positive_unitball():
    values = filled(type="positive_unitball")
    assert values.min() > 0
    np.testing.assert_allclose(values.sum(axis=(1, 2, 3)), 1, rtol=1e-5)


@pytest.mark.parametrize("tent", [[1], [0.5, 1, 0.5], [0.25, 0.75, 0.75, 0.25]])
def test_bilinear(tent):
    assert (filled((2, 1, len(tent), len(tent)), type="bilinear") == np.outer(tent, tent)).all()


@pytest.mark.parametrize("other", [{"seed": 2}, {"name": "conv2"}, {"index": 1}])
def test_values_follow_seed_layer_and_index(other):
    assert np.array_equal(filled(type="msra"), filled(type="msra"))
    assert not np.array_equal(filled(type="msra"), filled(type="msra", **other))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "Xavier"}, 'did you mean "xavier"'),
        ({"type": "xavier", "sparse": 1}, "cannot be sparse"),
        ({"type": "gaussian", "sparse": 4}, "sparse out of range"),
        ({"type": "gaussian", "std": -1}, "negative std"),
        ({"type": "uniform", "min": 2}, "min above max"),
        ({"type": "bilinear"}, "square"),
        ({"value": float("inf")}, "not finite"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(DemitasseError, match=message):
        check_filler(make("ReLU")[0], Parameter("weights", Layout((3, 4)), pb.FillerParameter(**settings)))


def test_gabor_filters_are_distinct_local_and_half_gray():
    filters = filled((8, 3, 11, 11), type="gabor")
    rows = filters.reshape(8, -1)
    np.testing.assert_allclose(np.square(rows).sum(1), 1, rtol=1e-5)
    assert np.linalg.matrix_rank(rows) == 8
    assert np.square(filters[..., 2:-2, 2:-2]).sum() > 0.8 * 8  # in 40% of the area
    assert [bool((each == each[0]).all()) for each in filters] == [True] * 4 + [False] * 4
