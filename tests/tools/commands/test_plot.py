"""The axes of `demitasse plot` mark only values that their quantity can take."""

import json
import re
from pathlib import Path

import pytest

from demitasse.tools.main import main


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
