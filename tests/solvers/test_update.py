from pathlib import Path

import numpy as np
import pytest
from training_files import solver_for

# The loss is the sum of the outputs, so each row of the weights' gradient is the input, and the bias's is 1.
LINEAR = """
layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 1 dim: 3 } } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 1
  param { lr_mult: 1 decay_mult: 2 } param { lr_mult: %s decay_mult: 0.5 }
  inner_product_param { num_output: 2 weight_filler { type: "gaussian" } bias_filler { value: -1 } } }
"""
X = np.array([1.0, -2.0, 0.5])


@pytest.mark.parametrize("bias_rate", [0, 3])
@pytest.mark.parametrize(
    ("kind", "iter_size", "clip"), [("L2", 1, -1), ("L1", 1, -1), ("L2", 3, -1), ("L2", 3, 2), ("L2", 1, 100)]
)
def test_steps_follow_caffes_arithmetic(kind, iter_size, clip, bias_rate):
    Path("net.prototxt").write_text(LINEAR % bias_rate)
    text = f'regularization_type: "{kind}" iter_size: {iter_size} clip_gradients: {clip} weight_decay: 0.1 gamma: 0.5'
    solver = solver_for(text, lr_policy='"exp"')
    solver.net.blobs["x"].data[...] = X
    held = [blob.data for blob in solver.net.params["fc"]]
    weights, histories = [np.float64(array) for array in held], [0, 0]
    sums = [np.tile(X, (2, 1)) * iter_size, np.ones(2) * iter_size * bool(bias_rate)]
    scale = min(1, clip / np.sqrt(sum((g**2).sum() for g in sums))) if clip >= 0 else 1
    for iteration in range(4):
        for i, (lr_mult, decay_mult) in enumerate([(1, 2), (bias_rate, 0.5)]):
            penalty = np.sign(weights[i]) if kind == "L1" else weights[i]
            gradient = sums[i] * scale / iter_size + 0.1 * decay_mult * penalty
            histories[i] = 0.9 * histories[i] + 0.05 * 0.5**iteration * lr_mult * gradient
            weights[i] = weights[i] - histories[i]
    solver.step(4)
    for array, expected in zip(held, weights, strict=True):
        np.testing.assert_allclose(array, expected, atol=2e-6)  # A few float32 roundings of values near 1.


@pytest.mark.parametrize("bias_rate", [0, 3])
def test_lars_replaces_lr_mult_by_a_ratio_of_norms(bias_rate):
    Path("net.prototxt").write_text(LINEAR % bias_rate)
    solver = solver_for("local_lr_auto: true local_gw_ratio: 0.2 weight_decay: 0.1 iter_size: 2")
    solver.net.blobs["x"].data[...] = X
    held = [blob.data for blob in solver.net.params["fc"]]
    weights, histories = [np.float64(array) for array in held], [0, 0]
    for _ in range(3):
        for i, (gradient, decay_mult) in enumerate([(np.tile(X, (2, 1)), 2), (np.ones(2), 0.5)][: 1 + bool(bias_rate)]):
            norm = np.linalg.norm(weights[i])
            rate = 0.05 * 0.2 * norm / (np.linalg.norm(gradient) + 0.1 * norm)
            histories[i] = 0.9 * histories[i] + rate * (gradient + 0.1 * decay_mult * weights[i])
            weights[i] = weights[i] - histories[i]
    solver.step(3)
    for array, expected in zip(held, weights, strict=True):
        np.testing.assert_allclose(array, expected, atol=2e-6)
