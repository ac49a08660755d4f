"""Whatever is fused, and by whichever algorithm and target, kernels agree with the reference engine."""

import itertools
import os
import random
import re

import numpy as np
import pytest
from net_texts import build
from random_graphs import BLOCKS, CORNERS, JUMPS, RandomGraph, bfloat16_disagreements, disagreements, results

from demitasse.kernels.codegen import jit
from demitasse.kernels.codegen.kernel import Call, Machine
from demitasse.kernels.codegen.target import TARGETS, current
from demitasse.kernels.ops.convolution import unfolding
from demitasse.kernels.runtime.team import Segment
from demitasse.nets.engine import pool as engine_pool

CASES = list(itertools.product(("avx512", "avx2", "neon", "generic"), ("DIRECT", "WINOGRAD"), range(1, 5)))


@pytest.mark.parametrize("seed", range(2000 if os.environ.get("DEMITASSE_TEST_LONG") else 36))
def test_engines_agree(seed, monkeypatch):
    """In checked mode. Two graphs in three are fused as far as they can be."""
    target, algotype, threads = random.Random(seed).choice(CASES)
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    monkeypatch.setenv("DEMITASSE_TARGET", target)
    monkeypatch.setenv("DEMITASSE_THREADS", str(threads))
    monkeypatch.setattr(unfolding, "_pays", lambda *_: seed % 2)  # It never does, for graphs so small.
    graph = RandomGraph(seed, algotype)
    assert not disagreements(graph, [] if seed % 3 else None), "\n".join(graph.lines)


@pytest.mark.parametrize(
    "blocks",
    [
        pair
        for pair in itertools.product(dict.fromkeys(BLOCKS), repeat=2)
        if os.environ.get("DEMITASSE_TEST_LONG") or pair[0] == pair[1] or pair == ("normalisation", "operator")
    ],
    ids="-".join,
)
def test_a_block_straight_after_another(blocks):
    """Their formulas and sums merge, which a graph that is drawn freely seldom brings about."""
    graph = RandomGraph(" ".join(blocks), blocks=blocks)
    assert not disagreements(graph, []), "\n".join(graph.lines)


@pytest.mark.parametrize("seed", range(120 if os.environ.get("DEMITASSE_TEST_LONG") else 12))
def test_bfloat16_stays_near_the_reference(seed, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    monkeypatch.setenv("DEMITASSE_TARGET", ("amx", "avx512bf16", "avx2")[seed % 3])
    graph = RandomGraph(seed, without=CORNERS if seed % 4 else JUMPS)
    assert not bfloat16_disagreements(graph, [] if seed % 5 else None), "\n".join(graph.lines)


@pytest.mark.parametrize("seed", range(300 if os.environ.get("DEMITASSE_TEST_LONG") else 4))
def test_calls_may_run_in_any_order_that_their_waits_allow(seed, monkeypatch):
    """First on three groups of threads, and then one call at a time, each as early as it may."""
    monkeypatch.setenv("DEMITASSE_THREADS", "19")
    graph, moved = RandomGraph(seed, blocks=[random.Random(seed).choice(BLOCKS), "concat"]), []
    together, run = results(graph, 0, keep=[], engine="kernels"), Segment.__call__

    def overtaking(segment):
        firsts = [0, *itertools.accumulate(len(loop.calls) for loop in segment.loops)]
        order = sorted(range(len(segment.loops)), key=lambda index: (segment.waits_for[firsts[index]], -index))
        moved.append(order != sorted(order))
        for index in order:
            run(Segment([segment.loops[index]], Machine(current(), 1)))

    monkeypatch.setattr(Segment, "__call__", overtaking)
    for name, array in results(graph, 0, keep=[], engine="kernels").items():
        np.testing.assert_array_equal(array, together[name], name)
    assert any(moved)


@pytest.mark.parametrize("name", TARGETS)
def test_kernels_compile_for_the_real_processors_without_library_calls(name, monkeypatch):
    monkeypatch.setattr(engine_pool, "current", lambda: TARGETS[name])
    for seed in range(3):
        program = build(*RandomGraph(seed).lines, keep=[], engine="kernels").engine.program
        for op in program.forward.ops + program.backward.ops:
            assert not isinstance(op, Call) or not re.search(r"\t(call|bl)", jit.assembly(op.module, TARGETS[name])), (
                op.kernel.title
            )
