"""The focal and Dice losses, beside their definitions in plain NumPy."""

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, source
from scipy.special import expit, softmax

from demitasse.common.errors import DemitasseError

RANDOM = np.random.default_rng(0)
SCORES, LABELS = 2 * RANDOM.normal(size=(2, 3, 4, 5)), RANDOM.integers(3, size=(2, 4, 5))
ONE_HOT = np.moveaxis(np.eye(3)[LABELS], 3, 1)
VOID = RANDOM.random(LABELS.shape) < 0.2

each_engine = pytest.mark.parametrize("engine", ENGINES)


def loss_of(kind, settings, scores, labels, engine):
    inputs = source("x", *np.shape(scores)), source("t", *np.shape(labels)), "force_backward: true"
    net = build(*inputs, layer(kind, "y", "x t", f"loss_param {{ {settings} }}"), engine=engine)
    return float(net.forward(x=scores, t=labels)["y"]), net.backward()["x"]


def dice(probabilities, smoothing):
    pairs = [(probabilities[n, c][~VOID[n]], ONE_HOT[n, c][~VOID[n]]) for n in range(2) for c in range(3)]
    return np.mean([1 - (2 * p @ t + smoothing) / (p.sum() + t.sum() + smoothing) for p, t in pairs])


RIGHT = softmax(SCORES, 1)[ONE_HOT == 1]
HITS = np.where(ONE_HOT, expit(SCORES), expit(-SCORES))
CASES = [
    ("SoftmaxWithLoss", "focal_gamma: 1.7", LABELS, np.mean(-((1 - RIGHT) ** 1.7) * np.log(RIGHT))),
    (
        "SigmoidCrossEntropyLoss",
        "focal_gamma: 2 focal_alpha: 0.25 normalization: FULL",
        ONE_HOT,
        np.mean(-np.where(ONE_HOT, 0.25, 0.75) * (1 - HITS) ** 2 * np.log(HITS)),
    ),
    ("DiceLoss", "ignore_label: 255", np.where(VOID, 255, LABELS), dice(softmax(SCORES, 1), 1)),
    (
        "SigmoidDiceLoss",
        "ignore_label: -1 dice_smoothing: 0.5",
        np.where(VOID[:, None], -1, ONE_HOT),
        dice(expit(SCORES), 0.5),
    ),
]


@each_engine
@pytest.mark.parametrize(("kind", "settings", "labels", "expected"), CASES, ids=[case[0] for case in CASES])
def test_values_and_certain_scores(kind, settings, labels, expected, engine):
    assert loss_of(kind, settings, SCORES, labels, engine)[0] == pytest.approx(expected, rel=1e-5)
    right, wrong = (loss_of(kind, settings, size * (2 * ONE_HOT - 1), labels, engine) for size in (200, -200))
    assert right[0] == pytest.approx(0, abs=1e-6) == np.abs(right[1]).max()
    assert 0.8 < wrong[0] < 200
    assert np.isfinite(wrong[1]).all()


@each_engine
@pytest.mark.parametrize(
    ("kind", "scores", "labels", "message"),
    [
        ("DiceLoss", SCORES[:, :1], LABELS, "use SigmoidDiceLoss"),
        ("DiceLoss", SCORES[:, :, 0, 0], [0, 1], "no map"),
        ("DiceLoss", SCORES, LABELS + 1, "label 3 is not one of the 3 classes"),
        ("SigmoidDiceLoss", SCORES, LABELS, "do not match"),
        ("SigmoidDiceLoss", SCORES, 255 * ONE_HOT, "a target is 255"),
    ],
)
def test_refusals(kind, scores, labels, message, engine):
    with pytest.raises(DemitasseError, match=message):
        loss_of(kind, "", scores, labels, engine)
