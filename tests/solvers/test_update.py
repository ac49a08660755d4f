from pathlib import Path

import numpy as np
import pytest
from training_files import solver_for, write_solver

import demitasse as caffe
from demitasse.solvers import rules

# The loss is the sum of the outputs, so each row of the weights' gradient is the input, and the bias's is 1.
LINEAR = """
layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 1 dim: 3 } } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 1
  param { lr_mult: 1 decay_mult: 2 } param { lr_mult: %s decay_mult: 0.5 }
  inner_product_param { num_output: 2 weight_filler { type: "gaussian" } bias_filler { value: -1 } } }
"""
X = np.array([1.0, -2.0, 0.5])
ROUNDING = 2e-6  # A few float32 roundings of values near 1.


def linear(text, bias_rate=3, **changes):
    """The solver, its weights and bias as live arrays, and copies of them in float64."""
    Path("net.prototxt").write_text(LINEAR % bias_rate)
    solver = solver_for(text, **changes)
    solver.net.blobs["x"].data[...] = X
    held = [blob.data for blob in solver.net.params["fc"]]
    return solver, held, [np.float64(array) for array in held]


def assert_near(held, weights):
    for array, expected in zip(held, weights, strict=True):
        np.testing.assert_allclose(array, expected, atol=ROUNDING)


@pytest.mark.parametrize("bias_rate", [0, 3])
@pytest.mark.parametrize(
    ("kind", "iter_size", "clip"), [("L2", 1, -1), ("L1", 1, -1), ("L2", 3, -1), ("L2", 3, 2), ("L2", 1, 100)]
)
def test_steps_follow_caffes_arithmetic(kind, iter_size, clip, bias_rate):
    text = f'regularization_type: "{kind}" iter_size: {iter_size} clip_gradients: {clip} weight_decay: 0.1 gamma: 0.5'
    solver, held, weights = linear(text, bias_rate, lr_policy='"exp"')
    histories = [0, 0]
    sums = [np.tile(X, (2, 1)) * iter_size, np.ones(2) * iter_size * bool(bias_rate)]
    scale = min(1, clip / np.sqrt(sum((g**2).sum() for g in sums))) if clip >= 0 else 1
    for iteration in range(4):
        for i, (lr_mult, decay_mult) in enumerate([(1, 2), (bias_rate, 0.5)]):
            penalty = np.sign(weights[i]) if kind == "L1" else weights[i]
            gradient = sums[i] * scale / iter_size + 0.1 * decay_mult * penalty
            histories[i] = 0.9 * histories[i] + 0.05 * 0.5**iteration * lr_mult * gradient
            weights[i] = weights[i] - histories[i]
    solver.step(4)
    assert_near(held, weights)


def change(kind, g, a, b, rate, t):
    """What a rule takes from the weights, and its two histories. Momentum is 0.9, other decays 0.8, delta 0.01."""
    if kind in ("SGD", "Nesterov"):
        v = 0.9 * a + rate * g
        return v if kind == "SGD" else 1.9 * v - 0.9 * a, v, b
    if kind in ("AdaGrad", "RMSProp"):
        a = a + g**2 if kind == "AdaGrad" else 0.8 * a + 0.2 * g**2
        return rate * g / (np.sqrt(a) + 0.01), a, b
    if kind == "AdaDelta":
        a = 0.9 * a + 0.1 * g**2
        step = g * np.sqrt((b + 0.01) / (a + 0.01))
        return rate * step, a, 0.9 * b + 0.1 * step**2
    a, b = 0.9 * a + 0.1 * g, 0.8 * b + 0.2 * g**2
    return rate * np.sqrt(1 - 0.8**t) / (1 - 0.9**t) * a / (np.sqrt(b) + 0.01), a, b


@pytest.mark.parametrize("engine", ["kernels", "reference"])
@pytest.mark.parametrize("kind", rules.RULES)
def test_each_rule_follows_its_formula(kind, engine, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", engine)
    text = f'type: "{kind}" weight_decay: 0.1 delta: 0.01 momentum2: 0.8 rms_decay: 0.8'
    solver, held, weights = linear(text, momentum=None if kind in ("AdaGrad", "RMSProp") else 0.9)
    assert type(solver) is getattr(caffe.solvers, f"{kind}Solver")
    for i, (gradient, lr_mult, decay_mult) in enumerate([(np.tile(X, (2, 1)), 1, 2), (np.ones(2), 3, 0.5)]):
        a = b = 0
        for t in range(1, 5):
            rate, decay = 0.05 * lr_mult, 0.1 * decay_mult * weights[i]
            step, a, b = change(kind, gradient + decay * (kind != "AdamW"), a, b, rate, t)
            weights[i] = weights[i] - step - rate * decay * (kind == "AdamW")
    solver.step(4)
    assert_near(held, weights)
    assert np.count_nonzero(solver.net.parameters.values) == 8  # Unused lanes stay zero.
    if engine == "kernels":
        assert len(solver._update._kernels.ops) == 1


@pytest.mark.parametrize("kind", ["SGD", "Nesterov"])
def test_momentum_correction_follows_the_rate_during_warm_up(kind):
    solver, held, weights = linear(f'type: "{kind}" momentum_correction: true warmup_iter: 4 warmup_start_lr: 0.01')
    rates = [0.01, 0.02, 0.03, 0.04, 0.05, 0.05]
    factors = [(1, 1), (2, 1), (3 / 2, 2), (4 / 3, 3 / 2), (1, 1), (1, 1)]
    for i, gradient in enumerate([np.tile(X, (2, 1)), np.full(2, 3.0)]):
        v = 0
        for rate, (c1, c2) in zip(rates, factors, strict=True):
            v, before = 0.9 * c1 * v + rate * gradient, v
            weights[i] = weights[i] - (v if kind == "SGD" else (1 + 0.9 * c1) * v - 0.9 * c2 * before)
    solver.step(6)
    assert_near(held, weights)


@pytest.mark.parametrize("bias_rate", [0, 3])
def test_lars_replaces_lr_mult_by_a_ratio_of_norms(bias_rate):
    solver, held, weights = linear("local_lr_auto: true local_gw_ratio: 0.2 weight_decay: 0.1 iter_size: 2", bias_rate)
    histories = [0, 0]
    for _ in range(3):
        for i, (gradient, decay_mult) in enumerate([(np.tile(X, (2, 1)), 2), (np.ones(2), 0.5)][: 1 + bool(bias_rate)]):
            norm = np.linalg.norm(weights[i])
            rate = 0.05 * 0.2 * norm / (np.linalg.norm(gradient) + 0.1 * norm)
            histories[i] = 0.9 * histories[i] + rate * (gradient + 0.1 * decay_mult * weights[i])
            weights[i] = weights[i] - histories[i]
    solver.step(3)
    assert_near(held, weights)


def test_callbacks_surround_the_passes_and_may_change_gradients_and_settings():
    solver, held, weights = linear("", momentum=0)
    seen = []

    def on_start():
        seen.append(("start", solver.iter))
        solver.param.base_lr = 0.25

    def on_gradients_ready():
        seen.append(("ready", solver.net.params["fc"][1].diff.tolist()))
        solver.net.params["fc"][0].diff[...] = 2

    solver.add_callback(on_start, on_gradients_ready)
    solver.step(2)
    assert seen == [("start", 0), ("ready", [1, 1]), ("start", 1), ("ready", [1, 1])]
    assert_near(held, [weights[0] - 1, weights[1] - 1.5])


def test_apply_update_follows_a_scripts_own_passes():
    stepped, expected, _ = linear("weight_decay: 0.1")
    stepped.step(2)
    solver, held, _ = linear("weight_decay: 0.1")
    for _ in range(2):
        solver.net.clear_param_diffs()
        solver.net.forward()
        solver.net.backward()
        solver.apply_update()
    assert (solver.iter, solver.lr) == (2, pytest.approx(0.05))
    assert_near(held, expected)


def test_share_weights_lends_the_parameters():
    solver, net = caffe.get_solver(write_solver()), caffe.Net("net.prototxt", caffe.TEST)
    solver.share_weights(net)
    solver.step(1)
    np.testing.assert_array_equal(net.params["fc"][0].data, solver.net.params["fc"][0].data)
