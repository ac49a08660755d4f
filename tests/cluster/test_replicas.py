"""R ranks of batch B do what one process of batch R * B does."""

import sys

import pytest
import replicas
from hosts import OVER_TCP, if_possible, two_hosts
from mpi_jobs import OPEN_MPI_LIBRARY, mpich, open_mpi, succeed

SCRIPT = [sys.executable, replicas.__file__]


def check_job(launcher, ranks, ways, one_process, **environment):
    succeed([*launcher, *SCRIPT, *ways], **environment)
    results = replicas.load(ranks)
    for way in ways:
        replicas.check(results, way, one_process(way))
    return results[0]


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_match_one_process(ranks, one_process):
    ways = [way for way in replicas.WAYS if "local batch norm" not in way]
    results = check_job([*mpich(), "-n", ranks], ranks, ways, one_process)
    assert replicas.error(results["bf16"], results["messages"]) > 1e-5
    assert replicas.error(results["no overlap"], results["default"]) == 0


@pytest.mark.parametrize("way", ["local batch norm", "recipes, local batch norm"])
def test_local_batch_norm_differs_but_replicas_do_not(way, one_process):
    succeed([*mpich(), "-n", 2, *SCRIPT, way])
    first, second = (each[way] for each in replicas.load(2))
    assert replicas.error(first, second) == 0
    assert replicas.error(first, one_process(way)) > 1e-3


def test_open_mpi(one_process):
    ways = ["default", "sharded messages", "large batch", "bf16"]
    check_job([*open_mpi(), "-n", 3], 3, ways, one_process, **OPEN_MPI_LIBRARY)


def test_a_few_calls_between_kernels_move_megabytes_over_tcp():
    """Each MPI call moves 64 KB. This bucket of 4 MB needs 3 turns, and over 30 with two calls in each."""
    text = """
import time, numpy as np
from demitasse.cluster import join, plan
world, plan.BUCKET_BYTES = join(), 2**30
from demitasse.cluster.allreduce import AllReduce, SharedArena
rows = np.full((4096, 256), world.rank, np.float32)
allreduce = AllReduce(world, SharedArena(rows, {}), [slice(0, len(rows))])
world.any(False)
for turn in range(16):
    time.sleep(0.03)
    allreduce.advance(0)
assert (rows == 0.5).all()
"""
    with if_possible(two_hosts()) as hosts:
        succeed([*hosts.mpirun(*mpich(), (1, 1)), sys.executable, "-c", text], **OVER_TCP)


@pytest.mark.parametrize(("ranks", "rate"), [((1, 1), "20mbit"), ((2, 2), None), ((2, 1), None)])
def test_two_hosts_over_tcp(ranks, rate, one_process):
    ways = ["default", "large batch", "sharded bf16"]
    with if_possible(two_hosts(rate)) as hosts:
        results = check_job(hosts.mpirun(*mpich(), ranks), sum(ranks), ways, one_process, **OVER_TCP)
        assert hosts.bytes_sent(hosts.names[0]) > replicas.STEPS * sum(
            array.nbytes for array in results["default"]["gradients"]
        )
    assert replicas.error(results["sharded bf16"], results["default"]) > 1e-5
