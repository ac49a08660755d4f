"""The replay against schedules that can be worked out by hand, and the command on a small net."""

import json
import math

import pytest

from demitasse.kernels.runtime import team
from demitasse.tools.benchmark import projection
from demitasse.tools.benchmark.replay import Node, ReplayedCall, replay
from demitasse.tools.main import main


def node(threads, bandwidth=math.inf, barrier=0.0, **more):
    return Node(threads, bandwidth, barrier, **more)


@pytest.mark.parametrize(
    ("tasks", "threads", "seconds"),
    [([1] * 7, 1, 7), ([1] * 64, 64, 1), ([1] * 65, 64, 2), ([1] * 3, 64, 1), ([5, 1, 1, 1, 1, 1], 2, 5)],
)
def test_threads_help_with_the_shares_of_others(tasks, threads, seconds):
    call = ReplayedCall(tasks, 0, 0)
    assert replay([call], node(threads)) == seconds
    assert call.waiting == pytest.approx(seconds - sum(tasks) / threads)


def test_only_a_call_that_depends_on_another_waits_for_it():
    def seconds(waits_for):
        return replay([ReplayedCall([4], 0, 0), ReplayedCall([1] * 4, 0, waits_for)], node(2, barrier=0.25))

    assert (seconds(0), seconds(1)) == (4.5, 6.5)


def test_memory_holds_back_the_calls_that_ask_for_too_much():
    calls = [ReplayedCall([1] * 4, 300, 0), ReplayedCall([1] * 4, 99, 1)]
    assert replay(calls, node(4, bandwidth=100)) == pytest.approx(4)
    assert [call.memory for call in calls] == pytest.approx([2, 0])


def test_what_a_core_moved_faster_than_memory_could_came_from_a_cache():
    assert replay([ReplayedCall([1] * 2, 1000, 0)], node(2, bandwidth=100, core_bandwidth=60)) == pytest.approx(1.2)


@pytest.fixture
def scale(monkeypatch, capsys):
    monkeypatch.setattr(team, "_chosen", None)
    monkeypatch.setattr(projection, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(projection, "peak_bandwidth", lambda threads: 20.0 * threads)

    def run(*flags, net="mlp"):
        status = main(["scale", "--net", net, "--threads", "1", "--rounds", "2", *flags])
        return status, capsys.readouterr()

    return run


RECURRENT = """
layer { name: "in" type: "Input" top: "x" top: "cont"
  input_param { shape { dim: 5 dim: 2 dim: 8 } shape { dim: 5 dim: 2 } } }
layer { name: "rnn" type: "RNN" bottom: "x" bottom: "cont" top: "y" loss_weight: 1 recurrent_param { num_output: 8 } }
"""


def test_the_parts_of_a_projected_step_add_up(scale, tmp_path):
    (tmp_path / "net.prototxt").write_text(RECURRENT)
    status, printed = scale("--project-threads", "12", "--bandwidth", "0.001", "--json", net=f"{tmp_path}/net.prototxt")
    step = json.loads(printed.out)["projection"]
    parts = sum(call[part] for call in step["calls"] for part in ("work_ms", "memory_ms", "waiting_ms"))
    assert not status
    assert step["ms"] == pytest.approx(step["serial_ms"] + parts)
    assert step["ms"] - step["serial_ms"] >= sum(call["nbytes"] for call in step["calls"]) / 1e3 * 0.999
    assert {(call["layer"], call["part"]) for call in step["calls"]} >= {("rnn", "backward"), ("", "update")}


def test_the_projection_is_labelled_and_names_calls(scale):
    status, printed = scale("--project-threads", "4", "--batch-size", "3")
    measured, projected = printed.out.split("PROJECTION, not a measurement: 4 cores")
    assert not status
    assert "mlp in batches of 3, measured" in measured
    assert "backward" in projected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--bandwidth 100", "--bandwidth has no effect without"),
        ("--project-threads 8 --sync-bn", "--sync-bn has no effect with --project"),
        ("--project-threads 8 --engine reference", "no tasks"),
        ("--project-threads 5000", "at most 1024"),
        ("--project-threads 8 --threads 1000", "cannot be checked"),
    ],
)
def test_flags_that_do_not_fit_are_refused(scale, flags, cause):
    status, printed = scale(*flags.split())
    assert status
    assert cause in printed.err
