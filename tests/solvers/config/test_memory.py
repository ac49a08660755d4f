"""A solver's nets, on all the ranks of a host, must fit in memory together."""

import re

import pytest
from net_texts import layer, linear, source

from demitasse import DemitasseError, SGDSolver
from demitasse.cluster import World
from demitasse.kernels.runtime import capacity
from demitasse.solvers.building import check_memory

LIMIT = 10**8


def solver(batch, tests=""):
    """A sample takes a megabyte or so in each of the blobs and gradients."""
    convolution = layer("Convolution", "c", "x", "convolution_param { num_output: 256 kernel_size: 1 }")
    net = " ".join([source("x", batch, 1, 32, 32), convolution, linear("y", "c", 1, "loss_weight: 1")])
    return SGDSolver(f'net_param {{ {net} }} base_lr: 0.1 lr_policy: "fixed" solver_mode: CPU {tests}')


class Pair(World):
    """Rank 0 of two on one host. The other has these limits."""

    ranks, neighbours = 2, (0, 1)

    def __init__(self, *others):
        self._others = list(others)

    def gather(self, value):
        return [value, self._others]


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(capacity, "memory_limit", lambda: LIMIT)
    monkeypatch.setattr(capacity, "memory_limits", lambda: {"machine": 10 * LIMIT, "cgroup 1": LIMIT})


def test_test_nets_count_too():
    tests = "test_iter: [1, 1, 1] test_interval: 1"
    solver(20)
    with pytest.raises(DemitasseError, match="do not fit in memory together") as refusal:
        solver(20, tests)
    fitting = int(re.match(r"batches of (\d+) and", refusal.value.fix)[1])
    assert 3 < fitting < 20
    assert len(solver(fitting, tests).test_nets) == 3


def test_ranks_count_under_the_limits_that_they_share():
    alone = solver(20)
    check_memory(Pair("machine", "cgroup 2"), alone.param, [alone.net])
    with pytest.raises(DemitasseError, match=r"on each of 2 ranks(.|\n)*fewer ranks"):
        check_memory(Pair("machine", "cgroup 1"), alone.param, [alone.net])
