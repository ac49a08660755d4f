"""What needs no MPI: placement, the plan of a reduction, and its arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from demitasse import get_solver
from demitasse.cluster import messages, plan, progress, summing
from demitasse.cluster.model import Bucket, Job, Link, StepModel
from demitasse.cluster.placement import fair_threads, near_cores
from demitasse.kernels.runtime.cores import numa_nodes
from demitasse.nets.engine import gradient_progress


def cores(start, stop):
    return frozenset(range(start, stop))


@pytest.mark.parametrize(
    ("allowed", "quota", "threads"),
    [
        ([cores(0, 8)] * 4, None, [2] * 4),
        ([cores(0, 8)] * 3, None, [2] * 3),
        ([cores(0, 2)] * 3, None, [1] * 3),
        ([cores(0, 6), cores(6, 8)], None, [6, 2]),
        ([cores(0, 6), cores(6, 12)] * 3, None, [2] * 6),
        ([cores(0, 64)] * 2, 6, [3, 3]),
    ],
)
def test_threads_follow_the_binding_and_the_quota(allowed, quota, threads):
    assert [fair_threads(allowed, index, quota) for index in range(len(allowed))] == threads


@pytest.mark.parametrize(
    ("allowed", "bound"),
    [
        ([cores(0, 8)] * 2, [cores(0, 4), cores(4, 8)]),
        ([cores(0, 4)] * 4, [cores(0, 2)] * 2 + [cores(2, 4)] * 2),
        ([cores(0, 8)] * 3, None),
        ([cores(0, 3)] * 2, None),
        ([cores(0, 4), cores(4, 8)], None),
    ],
)
def test_ranks_divide_numa_nodes_where_that_is_even(allowed, bound, tmp_path):
    for core in range(8):
        (tmp_path / f"node{core // 2}/cpu{core}").mkdir(parents=True)
    (tmp_path / "node0/cpulist").touch()
    nodes = numa_nodes(tmp_path)
    assert [near_cores(allowed, index, nodes) for index in range(len(allowed))] == (bound or allowed)
    assert near_cores(allowed, 0, []) == allowed[0]


def test_buckets_cover_the_spans_from_the_end():
    buckets = plan.cut_buckets([slice(0, 6000), slice(7000, 12000)], 1024)
    ends = [(11096, 12000), (7000, 11096), (5440, 6000), (1344, 5440), (320, 1344), (64, 320), (0, 64)]
    assert buckets == [slice(*each) for each in ends]


@pytest.mark.parametrize(("ranks", "sizes"), [(1, []), (6, [6]), (37, [37]), (66, [22, 3]), (1024, [32, 32])])
def test_groups_reach_every_rank_once(ranks, sizes):
    assert plan.group_sizes(ranks) == sizes
    reached = [ranks - 1]
    for stage in range(len(sizes)):
        reached = [member for rank in reached for member in plan.groups_of(rank, range(ranks))[stage]]
    assert sorted(reached) == list(range(ranks))


MODEL = StepModel(10, spread=0, update=0, buckets=[Bucket(300, lead=2), Bucket(100, lead=1)], adding=0)
LINK = Link(latency=0, bandwidth=100)


def test_the_model_hides_what_leaves_early():
    assert MODEL.seconds(LINK, Job(1)) == 10
    assert MODEL.seconds(LINK, Job(2, overlap=False)) == 10 + 4
    assert MODEL.seconds(LINK, Job(2)) == 10 + 2
    assert MODEL.seconds(LINK, Job(2, compress=True)) == 10


def test_the_model_hides_no_work():
    model, fast = replace(MODEL, adding=1 / 200), Link(latency=0, bandwidth=1e9, effort=1 / 100)
    assert model.seconds(fast, Job(2)) == model.seconds(fast, Job(2, overlap=False)) == 10 + 1 + 4
    assert model.seconds(fast, Job(1, sharing=2)) == 10 + 2
    rounding = replace(model, narrowing=1 / 400, widening=1 / 200)
    assert rounding.seconds(fast, Job(2, compress=True)) == pytest.approx(10 + 1 + 2 + 1 + 3)


def test_the_model_shards_the_update_and_then_waits_for_the_weights():
    model = replace(MODEL, update=1)
    assert model.seconds(LINK, Job(2, shard_update="on")) == 10 - 0.5 + 2
    assert model.seconds(LINK, Job(1, sharing=4)) == 10 - 0.75
    assert model.seconds(LINK, Job(1, sharing=4, shard_update="off")) == 10


@pytest.mark.parametrize("ranks", [2, 16, 1024])
def test_the_model_waits_for_the_slowest_rank(ranks):
    slowest = np.random.default_rng(0).normal(10, 1, (2000, ranks)).max(axis=1).mean()
    predicted = replace(MODEL, spread=1).seconds(LINK, Job(1, sharing=ranks))
    assert predicted == pytest.approx(slowest, abs=0.07)  # The error of the sample is 0.02, and Blom's up to 0.03.


@pytest.mark.parametrize(("waiting", "expected"), [([0], 0), ([40], 40), ([40, 30], 70), ([10**6], 512)])
def test_polling_takes_what_has_arrived_and_waits_for_no_more(waiting, expected, monkeypatch):
    """A call moves one piece. Each of `waiting` counts those of a message, which is sent once the last has arrived."""
    clock, pieces, moved, messages = 0, 0, 0, iter(waiting)

    def poll():
        nonlocal clock, pieces, moved
        clock, pieces, moved = (clock + 11, pieces - 1, moved + 1) if pieces else (clock + 1, 0, moved)

    def advance():
        nonlocal pieces
        pieces = pieces or next(messages, 0)
        return False

    monkeypatch.setattr(progress, "perf_counter", lambda: clock)
    progress.ProgressPoller(poll).drain(advance)
    assert moved == expected


def test_bfloat16_rounds_to_nearest_even():
    values = np.float32([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, 0, np.inf, np.nan] * 10000)
    total = np.ones_like(values)
    summing.add(total, [summing.narrow(values, np.empty(values.size, summing.BFLOAT16)), total.copy()], 0.5)
    rounded = np.float32([1, 1 + 2**-6, -1 - 2**-7, 0, np.inf, np.nan] * 10000)
    np.testing.assert_array_equal(total, (rounded + 2) / 2)


@pytest.mark.filterwarnings("error")
def test_every_nan_stays_one_in_bfloat16():
    nans = np.uint32([0x7FFFFFFF, 0xFFFFFFFF, 0x7FFF8000, 0x7F800001, 0xFF800001]).view(np.float32)
    assert np.isnan(summing.widen(summing.narrow(nans, np.empty(5, summing.BFLOAT16)), np.zeros(5, np.float32))).all()


@pytest.mark.parametrize("engine", ["kernels", "reference"])
def test_gradients_are_announced_during_the_pass_and_are_final(engine, monkeypatch):
    monkeypatch.setattr(gradient_progress, "_BYTES_BETWEEN_CALLS", 0)
    net = get_solver("solver.prototxt", keep=[], engine=engine).net
    arena, seen = net.parameters.gradients, []

    class Listener:
        def advance(self, offset):
            seen.append((offset, arena.copy()))

        def finish(self):
            assert all(np.array_equal(then[offset:], arena[offset:]) for offset, then in seen)

    net.run_forward()
    net.run_backward(False, Listener())
    assert any(then[offset:].any() and not then[:offset].any() and offset for offset, then in seen)


def test_messages_keep_their_types():
    value = [{"é\udcff": (1, b"\0\xff"), (2, 3): {"bytes": None}}, 2**63, 0.1, np.float32(0.5), True]
    assert messages.decode(messages.encode(value)) == value
