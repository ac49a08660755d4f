"""Attention's kernels against the layer's definition."""

import numpy as np
import pytest
from kernel_checks import assert_close, normal
from net_texts import build, layer, source

from demitasse.kernels.codegen.target import current
from demitasse.kernels.ops.attention import AttentionSizes

SELF, CAUSAL = AttentionSizes(2, 3, 3, 83, 83, 32, 32), "causal: true"
CASES = {
    "one of each": (AttentionSizes(1, 1, 1, 1, 1, 1, 1), "", None),
    "causal": (AttentionSizes(1, 2, 2, 141, 141, 48, 48), CAUSAL, None),
    "long": (AttentionSizes(1, 1, 1, 20, 333, 16, 80), "", None),
    "grouped, fewer keys": (AttentionSizes(2, 4, 2, 70, 19, 10, 17), f"{CAUSAL} scale: 0.4", None),
    "padded keys, dropout": (SELF, "dropout_ratio: 0.3", ("bool", 2, 1, 1, 83)),
    "learned bias": (AttentionSizes(2, 3, 1, 18, 35, 16, 16), CAUSAL, ("float32", 3, 18, 35)),
    "queries without keys": (AttentionSizes(2, 2, 2, 17, 3, 16, 16), "", ("bool", 2, 2, 17, 3)),
}


def attention_net(sizes, settings, mask, **options):
    batch, heads, kv_heads, queries, keys, size, value_size = sizes
    lines = [source("q", batch, heads, queries, size), source("k", batch, kv_heads, keys, size)]
    lines += [source("v", batch, kv_heads, keys, value_size), "force_backward: true"]
    if mask:
        lines.append(
            layer("Input", "mask", "", f'dtype: "{mask[0]}" input_param {{ shape {{ dim: {list(mask[1:])} }} }}')
        )
    bottoms = "q k v mask" if mask else "q k v"
    return build(*lines, layer("Attention", "y", bottoms, f"attention_param {{ {settings} }}"), **options)


def passes(case, **options):
    net = attention_net(*CASES[case], **options)
    inputs = {name: normal(*net.blobs[name].shape, seed=i) for i, name in enumerate(net.inputs)}
    y = net.forward(**{name: x > 0 if net.blobs[name].data.dtype == bool else x for name, x in inputs.items()})["y"]
    net.backward(y=normal(*y.shape))
    return [y, *(net.blobs[name].diff for name in net.inputs if net.blobs[name].data.dtype != bool)]


@pytest.mark.parametrize(
    ("case", "target", "precision"),
    [
        *((case, "", "fp32") for case in CASES),
        *((case, "amx", "bf16") for case in ("causal", "grouped, fewer keys", "padded keys, dropout")),
        *(("causal", target, "fp32") for target in ("amx", "avx512", "avx2", "neon")),
        ("learned bias", "avx512bf16", "bf16"),
    ],
)
def test_both_passes(case, target, precision, monkeypatch):
    """In bfloat16, q, k, v, the probabilities and the scores' gradient each round by 2^-9."""
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    monkeypatch.setenv("DEMITASSE_TARGET", target)
    for got, wanted in zip(passes(case, precision=precision), passes(case, engine="reference"), strict=True):
        assert_close(np.append(got, 1), np.append(wanted, 1), 1e-5 if precision == "fp32" else 0.02)


@pytest.mark.parametrize(
    ("case", "target", "precision"),
    [("causal", "", "fp32"), ("grouped, fewer keys", "", "fp32"), ("padded keys, dropout", "amx", "bf16")],
)
def test_a_gradient_in_parts_where_the_heads_are_fewer_than_the_threads(case, target, precision, monkeypatch):
    monkeypatch.setenv("DEMITASSE_THREADS", "16")
    calls = attention_net(*CASES[case]).engine.program.backward.ops
    assert next(call.kernel.parts for call in calls if call.kernel.title == "attention gradient") > 1
    test_both_passes(case, target, precision, monkeypatch)


def test_memory_grows_with_the_tokens_and_not_with_their_square():
    def floats(tokens):
        net = attention_net(AttentionSizes(1, 2, 2, tokens, tokens, 64, 64), CAUSAL, None, keep=[])
        engine = net.engine
        calls = [op for part in (engine.program.forward, engine.program.backward) for op in part.ops]
        return engine.nbytes // 4 + max(call.module("kernel", current())[1] for call in calls)

    assert floats(8192) <= 16 * floats(512)
