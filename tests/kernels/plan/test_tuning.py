"""Tuning, with a made-up clock wherever a result depends on it."""

import pytest
from convolution_cases import Case
from kernel_checks import builder

from demitasse.kernels.ops.convolution import plans
from demitasse.kernels.ops.convolution.plans import Algorithm
from demitasse.kernels.plan import tuning
from demitasse.kernels.plan.tuning import Tuning

PLANS = {"model's": 10, "slow": 11, "fast": 12, "hardly faster": 13}
SECONDS = {"model's": 1.0, "slow": 2.0, "fast": 0.5, "hardly faster": 0.495}


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path))


@pytest.fixture
def timed(monkeypatch):
    """The plans that were set up for timing."""
    monkeypatch.setattr(tuning, "_seconds", lambda run: run())
    return []


def choose(tuner, timed):
    return tuner.choose("problem", PLANS, lambda plan, _: timed.append(plan) or (lambda: SECONDS[plan]))


def test_a_clear_winner_is_chosen_and_remembered(timed):
    first, second = Tuning(), Tuning()
    assert (choose(first, timed), first.measure(100), choose(first, timed)) == ("model's", 1, "fast")
    timed.clear()
    assert (choose(second, timed), second.measure(100), choose(second, timed)) == ("model's", 1, "fast")
    assert not timed


def test_the_budget_is_kept(timed):
    tuner = Tuning()
    choose(tuner, timed)
    assert (tuner.measure(0), timed) == (0, [])


def test_choices_carry_over_without_timing_and_unknown_ones_are_passed_over(timed):
    tuner = Tuning()
    choose(tuner, timed)
    tuner.measure(100)
    assert choose(Tuning(dict(tuner.choices)), timed) == "fast"
    assert choose(Tuning(dict.fromkeys(tuner.choices, "of another version")), timed) == "model's"


def test_real_plans_run_and_any_winner_is_right(monkeypatch):
    for name in ("tilings", "gradient_tilings"):  # without their memory, which other tests share
        monkeypatch.setattr(plans, name, getattr(plans, name).__wrapped__)
    monkeypatch.setattr(plans, "EACH_KIND", 1)
    monkeypatch.setattr(plans, "WORTH_TIMING", 3)
    monkeypatch.setattr(tuning, "_is_faster", lambda rival, holder: [rival(), holder()])
    case, machine = Case((2, 33, 6, 7), 24, (3, 3), pad=(1, 1)), builder().machine._replace(tuning=Tuning())
    for p in (builder(), builder()):
        p.machine = machine
        case.check(p, Algorithm.AUTO, 3e-5)
        assert machine.tuning.measure(100) > 0
