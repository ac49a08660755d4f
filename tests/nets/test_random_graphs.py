"""Whatever is fused, and by whichever algorithm and target, kernels agree with the reference engine."""

import itertools

import pytest
from random_graphs import RandomGraph, disagreements

CASES = itertools.product(("avx512", "avx2", "generic"), ("DIRECT", "WINOGRAD"), range(4))


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
@pytest.mark.parametrize("keep", [[], None], ids=["fused", "unfused"])
def test_engines_agree(seed, case, keep, monkeypatch):
    target, algotype, threads = case
    monkeypatch.setenv("DEMITASSE_TARGET", target)
    monkeypatch.setenv("DEMITASSE_THREADS", str(threads + 1))
    graph = RandomGraph(seed, algotype)
    assert not disagreements(graph, keep), "\n".join(graph.lines)
