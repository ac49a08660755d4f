"""The kernels that move memory, against NumPy."""

import numpy as np
import pytest
from kernel_checks import TARGETS, assert_close, builder, computed, normal, stored

from demitasse.kernels.codegen.bands import Bands
from demitasse.kernels.ir.layout import Dims
from demitasse.kernels.ir.tensor import BYTE
from demitasse.kernels.ops import moves
from demitasse.kernels.ops.channels import ChannelReduction, ChannelWindow
from demitasse.kernels.ops.pooling import LOWEST, Pool, Unpool
from demitasse.layers.vision.window import Window

each_target = pytest.mark.parametrize("target", TARGETS)


@each_target
@pytest.mark.parametrize("channels", [1, 5, 32, 37])
def test_across_channels(channels, target):
    p, x = builder(target), -np.abs(normal(3, channels, 5, 7))
    kernels = [ChannelReduction.over(stored(x), p.machine, maximum=maximum) for maximum in (False, True)]
    total, highest, near = computed(p, *map(p.run, [*kernels, ChannelWindow.over(stored(x), 35, p.machine)]))
    assert_close(total.read(), x.sum(1, keepdims=True))
    assert_close(highest.read(), x.max(1, keepdims=True))
    assert_close(near.read(), np.stack([x[:, max(c - 17, 0) : c + 18].sum(1) for c in range(channels)], 1))


@each_target
@pytest.mark.parametrize("counts", [(3, 1, 20), (24, 24), (16, 32, 5), (16, 1)])
def test_joining_and_cutting(counts, target):
    p, parts = builder(target), [normal(2, count, 3, 2, seed=i) for i, count in enumerate(counts)]
    whole, starts = moves.concatenate(p, [stored(part) * 2 for part in parts]), np.cumsum([0, *counts]).tolist()
    cut = [moves.channels_of(p, whole, start, count) for start, count in zip(starts, counts, strict=False)]
    for got, wanted in zip(computed(p, whole, *cut), [np.concatenate(parts, 1), *parts], strict=True):
        np.testing.assert_array_equal(got.read(), wanted * 2)


@pytest.mark.parametrize("dims", [(1, 96, 5, 4), (3, 32, 20, 1), (6, 20, 4, 4), (1920, 1, 1, 1), (1, 1920, 1, 1)])
def test_reshaping(dims):
    p, x = builder(), normal(3, 32, 4, 5)
    np.testing.assert_array_equal(
        computed(p, moves.reshape(p, stored(x), Dims(*dims)) * 2)[0].read(), x.reshape(dims) * 2
    )


@each_target
@pytest.mark.parametrize("maximum", [False, True])
@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "top"),
    [((3, 3), (2, 2), (1, 1), (6, 4)), ((2, 1), (3, 2), (0, 0), (3, 4)), ((5, 7), (1, 1), (2, 0), (10, 1))],
)
def test_pooling_in_bands_of_a_few_rows(kernel, stride, pad, top, maximum, target):
    p, x, dy = builder(target), normal(2, 19, 10, 7).round(), normal(2, 19, *top)  # rounded, so that there are ties
    window = Window(kernel, stride, pad, (1, 1))
    axes, taps = window.for_kernels(x.shape[2:], top), window.gather(x, top, LOWEST if maximum else 0)
    y = p.run(Pool(Dims(*dy.shape), Bands(2, top[0], 1, 2), stored(x), axes, maximum))
    choice = p.second_result(y, BYTE) if maximum else None
    y, dx = computed(p, y, p.run(Unpool(Dims(*x.shape), Bands(2, 10, 1, 3), stored(dy), axes, choice)))
    chosen = np.arange(taps.shape[2])[:, None, None] == taps.argmax(2, keepdims=True) if maximum else np.ones_like(taps)
    assert_close(y.read(), taps.max(2) if maximum else taps.sum(2))
    assert_close(dx.read(), window.scatter(chosen * dy[:, :, None], x.shape[2:]))
