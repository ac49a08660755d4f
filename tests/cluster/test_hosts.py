"""Sixteen ranks on eight hosts, whose cables delay and lose packets. As a script, this file is one of the ranks."""

import pickle
import sys
import time
from pathlib import Path

import pytest
import replicas
from hosts import OVER_TCP, if_possible, switched_hosts
from mpi_jobs import finish, mpich, script, started

from demitasse.cluster import join, plan
from demitasse.nets.engine import gradient_progress

pytestmark = pytest.mark.cluster

HOSTS, RANKS = 8, 16
DELAY, LOSS = 0.001, 0.005
SIZES = {"GLOBAL_BATCH": RANKS, "STEPS": 10}
STAGES = {
    "default": [(2, "memory"), (4, "messages"), (2, "messages")],
    "sharded messages": [(4, "messages"), (4, "messages")],
}
"""For each way of training, the size and the medium of the groups through which a bucket must pass."""


@pytest.fixture
def hosts(request):
    with if_possible(switched_hosts(HOSTS, delay=DELAY, loss=request.param)) as made:
        yield made


def mpirun(hosts):
    return hosts.mpirun(*mpich(), [RANKS // HOSTS] * HOSTS)


@pytest.mark.parametrize("hosts", [LOSS], indirect=True)
def test_sixteen_ranks_match_one_process(hosts, monkeypatch):
    for name, value in SIZES.items():
        monkeypatch.setattr(replicas, name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path(replicas.__file__).parent), prepend=":")
    replicas.train("default", RANKS)  # This compiles most of the ranks' kernels, once and not sixteen times.
    with started([*mpirun(hosts), sys.executable, __file__], **OVER_TCP) as job:
        ended = finish(job, 240)
    assert ended.status == 0, ended.err
    results, expected = replicas.load(RANKS), replicas.train("default", 1)
    for way in STAGES:
        replicas.check(results, way, expected)
    assert all(result["stages"] == STAGES for result in results)
    assert sum(map(hosts.retransmissions, hosts.names)) > 0
    assert min(hosts.round_trips(hosts.names[0])) > 4 * DELAY  # Two cables, there and back.


# Without loss: TCP repeats a lost request to connect only after a second, which is as long as the roll call lasts.
@pytest.mark.parametrize("hosts", [0], indirect=True)
def test_a_cut_link_ends_the_job_and_names_the_host(hosts):
    text = """
solver.step(2)
demitasse.cluster.join().set_timeout(4)  # Starting sixteen ranks on a few cores may take longer.
solver.step(2)
solver.rank or print("training", flush=True)
solver.step(10**6)
"""
    with started([*mpirun(hosts), *script(text)], DEMITASSE_ENGINE="reference", **OVER_TCP) as job:
        assert any("training" in line for line in job.stdout), job.stderr.read()
        hosts.cut(hosts.names[5])
        result = finish(job, 20)
    assert result.status == 1
    assert result.err.count("error: ") == 1
    assert "ranks 10, 11 have stalled" in result.err
    assert f"no answer from host {hosts.names[5]}\n" in result.err
    deadline = time.monotonic() + 20
    while any("python" in command for name in hosts.names for command in hosts.commands(name)):
        assert time.monotonic() < deadline, "ranks have outlived the job"
        time.sleep(0.2)


def train_as_a_rank():
    world = join()
    from demitasse.cluster.allreduce import Group  # It loads MPI.

    plan.BUCKET_BYTES, plan.MOST_MEMBERS, gradient_progress._BYTES_BETWEEN_CALLS = 16384, 4, 0
    vars(replicas).update(SIZES)
    result, groups, scatter = {"stages": {}}, {}, Group.scatter

    def recorded(group, arena, *args, **settings):
        groups[group] = len(group._members), "memory" if group._sees(arena) else "messages"
        return scatter(group, arena, *args, **settings)

    Group.scatter = recorded
    for way in STAGES:
        groups.clear()
        result[way] = replicas.train(way, RANKS)
        result["stages"][way] = list(groups.values())
    Path(f"rank-{world.rank}.pickle").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    train_as_a_rank()
