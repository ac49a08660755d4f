"""`demitasse plot` draws every scalar, and its axes mark only values that their quantity can take."""

import json
import re
from pathlib import Path

import pytest

from demitasse.tools.main import main
from demitasse.tools.runs.plots import curves_of


def marks(records, *flags):
    Path("run").mkdir()
    Path("run/metrics.jsonl").write_text("".join(json.dumps({"phase": "test"} | each) + "\n" for each in records))
    assert main(["plot", "run", "--out", "p.svg", *flags]) == 0
    return re.findall(r">([-\N{MINUS SIGN}\d.,]+%?)</text>", Path("p.svg").read_text("utf-8"))


@pytest.mark.parametrize("values", [[1, 1], [0, 0], [0, 1], [0.999, 1], [1]])
def test_accuracy_stays_between_0_and_100(values):
    shown = marks([{"iter": i, "accuracy": value, "loss": 0} for i, value in enumerate(values)])
    assert not [mark for mark in shown if not mark[0].isdigit()]
    assert 100 * max(values) <= max(float(mark[:-1]) for mark in shown if mark.endswith("%")) <= 100


def test_an_accuracy_in_percent_is_not_multiplied_again():
    shown = marks([{"iter": 1, "accuracy": 80}, {"iter": 2, "accuracy": 90}])
    assert shown == ["1", "2", "80", "82", "84", "86", "88", "90"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_loss_with_no_logarithm_keeps_a_linear_scale():
    assert "\N{MINUS SIGN}2.0" in marks([{"iter": 1, "loss": -1}, {"iter": 2, "loss": -2}], "--log")


def test_every_scalar_output_gets_a_curve():
    training = {"phase": "train", "loss": 2, "box_loss": 1, "average_loss": 3, "accuracy": 0.5, "lr": 0.1, "wait_ms": 1}
    marks([{"iter": 1, "psnr": 20, "each": [1, 2], **training}, {"iter": 1, "psnr": 21, "loss": 2}])
    assert {(curve.panel, curve.name): points[0][1] for curve, points in curves_of("run", False).items()} == {
        ("loss", "train"): 3,
        ("loss", "train loss"): 2,
        ("loss", "train box_loss"): 1,
        ("loss", "test"): 2,
        ("accuracy", "train"): 0.5,
        ("psnr", "train"): 20,
        ("psnr", "test"): 21,
        ("learning rate", "train"): 0.1,
    }
    assert ">psnr</text>" in Path("p.svg").read_text("utf-8")
