"""A database and a half-done run, as release 0.1.0 (commit 784b672) wrote them, but with relative paths.

The figures are that release's own, and resumed.caffemodel is what it made of the run with the same flags.
"""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from demitasse.proto import read_weights
from demitasse.tools.main import main


@pytest.fixture(autouse=True)
def _stored(_project):
    shutil.copytree(Path(__file__).with_name("release_0.1.0"), ".", dirs_exist_ok=True)


def output(line, capsys):
    assert main(line.split()) == 0
    return capsys.readouterr().out


def test_the_run_is_scored_on_the_database(capsys):
    assert json.loads(output("test --net run --json", capsys)) == pytest.approx(
        {"accuracy": 0.5, "loss": 0.5502195}, rel=1e-4
    )


def test_the_run_predicts_with_its_class_names(capsys):
    (result,) = json.loads(output("predict --net run red.png --json", capsys))
    scores = {each["class"]: each["score"] for each in result["top"]}
    assert scores == pytest.approx({"red": 0.9054346, "blue": 0.09456545}, rel=1e-4)


def test_the_run_exports_and_plots(capsys):
    output("export --net run --out run.onnx", capsys)
    output("plot run", capsys)
    assert Path("run.onnx").stat().st_size
    assert Path("run/plot.png").stat().st_size


def test_the_run_resumes_with_nothing_lost(capsys):
    metrics = Path("run/metrics.jsonl").read_text()
    with h5py.File("scores.h5") as file:
        scores = file["data"][:]
    flags = "--net net.prototxt --out run --seed 1 --keep-best --set lr_policy=fixed --set snapshot=4 --resume"
    output(f"train {flags} --max-iter 8", capsys)
    ours, theirs = read_weights("run/final.caffemodel"), read_weights("resumed.caffemodel")
    for name, blobs in theirs.items():
        for new, old in zip(ours[name], blobs, strict=True):
            np.testing.assert_allclose(new.data, old.data, rtol=1e-4, atol=1e-6)  # Kernels may round differently.
    assert Path("run/metrics.jsonl").read_text().startswith(metrics)
    with h5py.File("scores.h5") as file:
        assert len(file["data"]) == 2 * len(scores)
        np.testing.assert_array_equal(file["data"][: len(scores)], scores)
