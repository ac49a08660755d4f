"""Padding that differs between the ends of an axis, output padding, and dilated pooling."""

import os
import random
import re

import numpy as np
import pytest
from kernel_checks import TARGETS
from layer_checks import check_gradients, make, run
from operator_checks import assert_engines_give

from demitasse import DemitasseError
from demitasse.kernels.ops.convolution import unfolding

ROW = [[[1, 2, 4, 8, 16]]]


def block(kind, settings):
    return f"{'pooling' if kind == 'Pooling' else 'convolution'}_param {{ {settings} }}"


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("Convolution", "pad_end: 2", [21, 42, 84, 168, 16, 0]),
        ("Convolution", "pad: 1 pad_end: 0 stride: 2", [10, 42, 168]),
        ("Deconvolution", "stride: 2 pad: 3 pad_end: 0 output_padding: 1", [20, 4, 40, 8, 80, 16, 160, 0]),
        ("Pooling", "dilation: 3 pad_end: 1", [8, 16, 4]),
        ("Pooling", "pool: AVE stride: 2 pad_end: 1", [1.5, 6, 8]),
        ("Pooling", "pool: AVE dilation: 2 pad: 1 pad_end: 0 avg_include_pad: false", [2, 2.5, 5, 10]),
        ("Pooling", "pool: AVE dilation: 2 stride: 3 pad: 1", [1, 10]),
        ("Pooling", "stride: 5 round_mode: CEIL_INSIDE", [2]),
        ("Pooling", "stride: 2 round_mode: CEIL_INSIDE", [2, 8, 16]),
    ],
)
def test_known_values(kind, settings, expected):
    learned = kind != "Pooling"
    text = block(kind, f"kernel_size: 2 {settings} " + "num_output: 1 bias_term: false" * learned)
    assert run(kind, text, [ROW], [[[[1, 10]]]] * learned)[0].tolist() == [[expected]]


@pytest.mark.parametrize("seed", range(300 if os.environ.get("DEMITASSE_TEST_LONG") else 12))
def test_kernels_and_gradients(seed, monkeypatch):
    draw, kind = random.Random(seed), ("Convolution", "Deconvolution", "Pooling")[seed % 3]
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    monkeypatch.setenv("DEMITASSE_TARGET", draw.choice(TARGETS))
    monkeypatch.setattr(unfolding, "_pays", lambda *_: seed % 2)
    axes, channels = draw.choice([1, 2, 2, 2, 3]), draw.choice([3, 16, 20])
    kernel, stride, dilation = draw.choice([1, 2, 3, 3]), draw.choice([1, 1, 2, 3]), draw.choice([1, 1, 2])
    most = (kernel - 1) * dilation if kind == "Pooling" else 3
    pad, end = ([draw.randint(0, most) for _ in range(axes)] for _ in range(2))
    settings = f"kernel_size: {kernel} stride: {stride} dilation: {dilation} pad_shape {{ dim: {pad} }} pad_end: {end} "
    if kind == "Pooling":
        settings += f"pool: {draw.choice(['MAX', 'AVE'])} round_mode: {draw.choice(['FLOOR', 'CEIL_INSIDE'])}"
    else:
        group = draw.choice([1, 1, channels])
        winograd = axes > 1 and kernel > 1 and stride == dilation == group == 1
        settings += f'num_output: {channels} group: {group} weight_filler {{ type: "msra" }} '
        settings += "algotype: WINOGRAD " * winograd
        settings += f"output_padding: {draw.randrange(max(stride, dilation))}" * (kind == "Deconvolution")
    shape = (2, channels, *(draw.randint(7, 9) for _ in range(axes)))
    check_gradients(kind, block(kind, settings), [shape])
    assert_engines_give(None, kind, block(kind, settings), [np.random.default_rng(0).normal(size=shape)], 1e-4)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("Convolution", "num_output: 1 kernel_size: 1 pad_end: [1, 2, 3]", "wrong number of values for pad_end"),
        ("Convolution", "num_output: 1 kernel_size: 1 pad_end: 100000", "reaches far beyond the input"),
        ("Convolution", "num_output: 1 kernel_size: 6 pad_end: 1", "padding by (0, 0) before and (1, 1) after"),
        ("Deconvolution", "num_output: 1 kernel_size: 1 output_padding: 1", "smaller than the stride or the dilation"),
        ("Pooling", "kernel_size: 2 pad_end: 2", "pad must be smaller than the kernel"),
        ("Pooling", "global_pooling: true dilation: 2", "no dilation"),
    ],
)
def test_refusals(kind, settings, message):
    with pytest.raises(DemitasseError, match=rf'(?s)layer "it".*{re.escape(message)}'):
        make(kind, block(kind, settings), [(1, 1, 4, 4)])
