import math

import pytest

from demitasse.proto import caffe_pb2 as pb
from demitasse.solvers.schedule import learning_rate


@pytest.mark.parametrize(
    ("policy", "settings", "factors"),
    [
        ("fixed", {}, {0: 1, 99: 1}),
        ("step", {"gamma": 0.5, "stepsize": 4}, {3: 1, 4: 0.5, 9: 0.25}),
        ("multistep", {"gamma": 0.5, "stepvalue": [2, 5]}, {1: 1, 2: 0.5, 4: 0.5, 5: 0.25, 99: 0.25}),
        ("multistep", {"gamma": 0.5, "stepvalue": [3, 3, 1]}, {2: 1, 3: 0.5, 4: 0.25, 5: 0.125}),
        ("step", {"gamma": 0.5, "stepsize": 4, "warmup_iter": 5, "warmup_start_lr": 1}, {0: 0.5, 4: 0.9, 5: 0.5}),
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
