"""Whatever is fused, and by whichever algorithm and target, kernels agree with the reference engine."""

import itertools

import pytest
from net_texts import build
from random_graphs import RandomGraph, disagreements

from demitasse.kernels import jit
from demitasse.kernels.kernel import Call
from demitasse.kernels.target import TARGETS, X86
from demitasse.nets import engine_pool

CASES = itertools.product(("avx512", "avx2", "generic"), ("DIRECT", "WINOGRAD"), range(4))


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
@pytest.mark.parametrize("keep", [[], None], ids=["fused", "unfused"])
def test_engines_agree(seed, case, keep, monkeypatch):
    target, algotype, threads = case
    monkeypatch.setenv("DEMITASSE_TARGET", target)
    monkeypatch.setenv("DEMITASSE_THREADS", str(threads + 1))
    graph = RandomGraph(seed, algotype)
    assert not disagreements(graph, keep), "\n".join(graph.lines)


@pytest.mark.skipif(not X86, reason="compiles for x86")
@pytest.mark.parametrize("name", TARGETS)
def test_kernels_compile_for_the_real_processors_without_library_calls(name, monkeypatch):
    monkeypatch.setattr(engine_pool, "current", lambda: TARGETS[name])
    for seed in range(3):
        program = build(*RandomGraph(seed).lines, keep=[], engine="kernels").engine.program
        for op in program.forward.ops + program.backward.ops:
            assert not isinstance(op, Call) or "\tcall" not in jit.assembly(op.module, TARGETS[name]), op.kernel.title
