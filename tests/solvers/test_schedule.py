import math

import pytest
from training_files import solver_for, weights_of

from demitasse import DemitasseError
from demitasse.proto import caffe_pb2 as pb
from demitasse.solvers.schedule import Plateau, learning_rate


@pytest.mark.parametrize(
    ("policy", "settings", "factors"),
    [
        ("fixed", {}, {0: 1, 99: 1}),
        ("step", {"gamma": 0.5, "stepsize": 4}, {3: 1, 4: 0.5, 9: 0.25}),
        ("multistep", {"gamma": 0.5, "stepvalue": [2, 5]}, {1: 1, 2: 0.5, 4: 0.5, 5: 0.25, 99: 0.25}),
        ("multistep", {"gamma": 0.5, "stepvalue": [3, 3, 1]}, {2: 1, 3: 0.5, 4: 0.25, 5: 0.125}),
        ("step", {"gamma": 0.5, "stepsize": 4, "warmup_iter": 5, "warmup_start_lr": 1}, {0: 0.5, 4: 0.9, 5: 0.5}),
        ("multifixed", {"stagelr": [1, 4], "stageiter": [2, 5]}, {0: 0.5, 2: 0.5, 3: 2, 9: 2}),
        ("exp", {"gamma": 0.5}, {0: 1, 3: 0.125}),
        ("inv", {"gamma": 0.5, "power": 2}, {0: 1, 2: 0.25}),
        ("poly", {"power": 0.5, "max_iter": 8}, {0: 1, 6: 0.5, 8: 0, 9: 0}),
        ("poly", {"power": 1, "max_iter": 99, "decay_iter": 4, "min_lr": 1}, {0: 1, 2: 0.75, 4: 0.5, 9: 0.5}),
        ("cosine", {"max_iter": 6}, {0: 1, 2: 0.75, 3: 0.5, 6: 0, 7: 0}),
        ("sigmoid", {"gamma": -1, "stepsize": 5}, {5: 0.5, 7: 1 / (1 + math.exp(2)), 10**6: 0}),
    ],
)
def test_policy(policy, settings, factors):
    param = pb.SolverParameter(base_lr=2, lr_policy=policy, **settings)
    assert {i: learning_rate(param, i) / 2 for i in factors} == pytest.approx(factors)


def test_a_plateau_is_a_window_without_a_new_lowest_loss():
    plateau = Plateau(pb.SolverParameter(lr_policy="plateau", plateau_winsize=[2, 3]))
    losses = [5, 6, 4, 4, 7, 7, 3, 7, 7, 7, 7, 7, 7, 7]
    assert [i for i, loss in enumerate(losses) if plateau.reached(i, [loss])] == [4, 9]


def test_plateaus_lower_the_rate_and_survive_resuming():
    text = "gamma: 0.5 plateau_winsize: [2, 2, 2] average_loss: 2 max_iter: 14 snapshot: 1 display: 1"
    whole = solver_for(text, lr_policy='"plateau"', base_lr=2**-12)
    whole.solve()
    rates = [report.rate for report in whole.listener.reports]
    assert sorted(set(rates)) == [2**-15, 2**-14, 2**-13, 2**-12]
    resumed = solver_for(text, lr_policy='"plateau"', base_lr=2**-12)
    at = rates.index(2**-13) + 2
    resumed.solve(f"solver_iter_{at}.solverstate")
    assert [report.rate for report in resumed.listener.reports] == rates[at:]
    assert weights_of(resumed.net) == weights_of(whole.net)


def test_stages_need_no_base_lr_but_must_pair_up():
    assert solver_for("stagelr: 0.25 stageiter: 9", lr_policy='"multifixed"', base_lr=None).lr == 0.25
    with pytest.raises(DemitasseError, match="do not pair up"):
        solver_for("stagelr: [1, 2] stageiter: 9", lr_policy='"multifixed"')
