"""`train` with a GxM net and solver."""

import json
from pathlib import Path

import mpi_jobs
import numpy as np
import pytest
from data_files import raw_datum, write_lmdb
from gxm_files import SOLVER, images

from demitasse.proto import blob_to_array, read_weights
from demitasse.tools.main import train

NET = (
    images("LMDBData", "num_train_files: 8 num_test_files: 4", "orig_size: 2 channels: 1 scale_values: 0.01")
    + """node { name: "fc" type: "FullyConnected" bottom: "data" top: "fc" fc_param { num_output: 2 bias_term: false } }
    node { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
    node { name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" }"""
)
FLAGS = ["--net", "net.prototxt", "--solver", "solver.prototxt", "--engine", "reference"]


@pytest.fixture(autouse=True)
def _project(in_tmp_path):
    """The label tells which row of the image is bright."""
    for name, count in (("train", 8), ("test", 4)):
        write_lmdb(name, [raw_datum(np.uint8([np.eye(2)[i % 2, :, None] * [90, 10 * i]]), i % 2) for i in range(count)])
    Path("net.prototxt").write_text(NET)
    Path("solver.prototxt").write_text(SOLVER)


def scores(folder):
    records = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return {record["iter"]: record["accuracy"] for record in records if record["phase"] == "test"}


def final_weights(folder):
    return blob_to_array(read_weights(f"{folder}/final.caffemodel")["fc"][0])


def test_each_epoch_ends_with_a_test_and_a_snapshot():
    assert train(FLAGS) == 0
    (folder,) = Path("runs").iterdir()
    assert scores(folder) == {4: 1, 8: 1}
    assert len(list(Path("weights").glob("*.solverstate"))) == 2


def test_two_ranks_do_what_one_does_with_twice_the_batch():
    result = mpi_jobs.run([*mpi_jobs.mpich(), "-n", 2, *mpi_jobs.TRAIN, *FLAGS, "--out", "two"], DEMITASSE_THREADS="1")
    assert result.status == 0, result.err
    Path("net.prototxt").write_text(NET.replace("batch_size: 2", "batch_size: 4"))
    assert train([*FLAGS, "--out", "one"]) == 0
    assert scores("two") == {2: 1, 4: 1}
    np.testing.assert_allclose(final_weights("two"), final_weights("one"), rtol=1e-5)


@pytest.mark.parametrize(
    ("folder", "file"),
    [
        ("weights", "weights/fc_fp_wt"),
        ("checkpoints", "checkpoints_fc_fp_wt"),
        ("checkpoints/", "checkpoints__fc_fp_wt"),
        ("out/of/this/run", "out/of/this_run_fc_fp_wt"),
    ],
)
def test_a_checkpoint_of_gxm_resumes_with_its_momentum(folder, file):
    Path(folder).mkdir(parents=True)
    weights, history = np.arange(8, dtype=np.float32).reshape(4, 2), np.full((4, 2), 2, np.float32)
    weights.tofile(file)
    history.tofile(f"{file}_history")
    Path("checkpoint").write_text("0 0.1 1")
    settings = 'max_epochs: 2 learning_rate: 1e-12 momentum: 0.5 lr_policy: "fixed"'
    Path("solver.prototxt").write_text(f'{settings} checkpoint_dir: "{folder}" load_checkpoint: true')
    assert train([*FLAGS, "--out", "run"]) == 0
    assert max(scores("run")) == 8
    np.testing.assert_allclose(final_weights("run"), (weights - history * 15 / 16).T, atol=1e-6)


def test_load_checkpoint_says_when_there_is_none(caplog):
    Path("solver.prototxt").write_text(SOLVER + " load_checkpoint: true")
    assert train([*FLAGS, "--out", "run"]) == 0
    assert "has no checkpoint to load yet" in caplog.text


def test_accents_under_an_ascii_locale():
    Path("train").rename("entraîné")
    Path("le réseau").write_text('name: "réseau"\n' + NET.replace('"train"', '"entraîné"'), "utf-8")
    Path("solver.prototxt").write_text(SOLVER.replace("weights", "poids é"), "utf-8")
    command = [*mpi_jobs.TRAIN, "--net", "le réseau", *FLAGS[2:]]
    result = mpi_jobs.run(command, LC_ALL="C")
    assert result.status == 0, result.err
    assert "réseau" in result.out
    assert len(list(Path("poids é").glob("*.solverstate"))) == 2
