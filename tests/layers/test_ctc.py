"""CTC: the loss against a sum over all paths and against PyTorch, and greedy decoding."""

import itertools

import numpy as np
import pytest
from layer_checks import run, value_and_gradients

from demitasse.common.errors import DemitasseError


@pytest.mark.parametrize("labels", [[1, 2], [1, 1], [2], [], [1, 2, 2]])
def test_the_loss_sums_over_all_paths(labels):
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], 4)
    total = sum(
        chances[range(4), path].prod()
        for path in itertools.product(range(3), repeat=4)
        if [label for label, _ in itertools.groupby(path) if label] == labels
    )
    (loss,) = run("CtcLoss", "", [np.log(chances)[:, None] + 5, [[*labels, 0, -1]]])
    assert loss == pytest.approx(-np.log(total), rel=1e-5)


@pytest.mark.parametrize(("blank", "steps", "summed"), [(0, 12, False), (5, 12, True), (5, 9, False)])
def test_the_loss_and_its_gradient_are_pytorchs(blank, steps, summed):
    torch = pytest.importorskip("torch")
    random, lengths = np.random.default_rng(0), [5, 0, 1, 3]
    scores = torch.tensor(10 * random.normal(size=(12, 4, 6)), requires_grad=True)
    labels = np.where(np.arange(5) < np.c_[lengths], random.integers(1, 3, (4, 5)), blank)
    logs = scores.log_softmax(2)
    total = torch.nn.functional.ctc_loss(logs, torch.tensor(labels), [steps] * 4, lengths, blank, reduction="sum")
    total.backward()
    settings = f"ctc_loss_param {{ blank_label: {blank} time_step: {steps} sum_gradients: {str(summed).lower()} }}"
    loss, (gradient, _) = value_and_gradients("CtcLoss", settings, [scores.detach().numpy(), labels])
    assert loss == pytest.approx(total.item() / 4)
    np.testing.assert_allclose(gradient, scores.grad.numpy() / (1 if summed else 4), atol=1e-10)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1, 1, 2], r"\[1, 1, 2\] need 4 steps, but the scores have 3"), ([3], "label 3 is not one")],
)
def test_bad_labels(labels, message):
    with pytest.raises(DemitasseError, match=message):
        run("CtcLoss", "", [np.zeros((3, 1, 3)), [labels]])


PATHS = np.eye(4)[[[1, 1, 0, 1, 2], [0, 3, 3, 3, 0], [0, 0, 0, 0, 0]]]
LABELS = [[1, 1, 2], [2, 3, 1], [0, 0, 0]]


def test_greedy_decoding():
    (merged,) = run("CTCGreedyDecoder", "", [PATHS.swapaxes(0, 1)])
    assert merged[..., 0, 0].tolist() == [[1, 1, 2, -1, -1], [3, -1, -1, -1, -1], [-1] * 5]
    settings = "ctc_decoder_param { blank_index: -1 ctc_merge_repeated: false }"
    assert run("CTCGreedyDecoder", settings, [PATHS.swapaxes(0, 1)])[0][1].ravel().tolist() == [0, 0, -1, -1, -1]


def test_measures():
    (measures,) = run("CTCGreedyDecoder", "", [PATHS.swapaxes(0, 1), LABELS])
    assert measures.ravel() == pytest.approx([(1 + 1 / 3 + 1) / 3, 2 / 3])
    assert run("LabelsequenceAccuracy", "", [PATHS, LABELS])[0] == pytest.approx(2 / 3)
