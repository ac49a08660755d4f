"""`demitasse predict`, `test` and `plot`."""

import csv
import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from mpi_jobs import mpich, succeed
from net_texts import build, layer, linear, source
from PIL import Image

from demitasse import TEST, Net
from demitasse.tools.main import main

NAMES = ["=1+1", "cat, \x1b[31mred", "$dog_$"]
NET = """name: "colours"
layer { name: "data" type: "ImageData" top: "data" top: "label"
  transform_param { scale: 0.01 crop_size: 4 mean_value: [10, 20, 30] }
  image_data_param { source: "photos" batch_size: 4 new_height: 6 new_width: 5 shuffle: true } }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
layer { name: "top-1" type: "Accuracy" bottom: "fc" bottom: "label" top: "top-1" include { phase: TEST } }
"""
DEPLOY = ["predict", "--net", "deploy.prototxt"]


@pytest.fixture(autouse=True)
def _photos(in_tmp_path, monkeypatch):
    """Three noisy red, green and blue images in the folders a, b and c."""
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    random = np.random.default_rng(0)
    for label, folder in enumerate("abc"):
        Path("photos", folder).mkdir(parents=True)
        for index in range(3):
            pixels = random.integers(50, size=(7 + index, 8, 3)) + 200 * np.eye(3)[label]
            Image.fromarray(np.uint8(pixels)).save(f"photos/{folder}/{index}.png")
    Path("colours.prototxt").write_text(NET)
    Path("names.txt").write_text("\r\n".join(NAMES))


@pytest.fixture
def say(capsys):
    def run(*words, status=0):
        assert main(list(words)) == status
        said = capsys.readouterr()
        return said.err if status else said.out

    return run


@pytest.fixture
def trained(say):
    say("train", "--net", "colours.prototxt", "--max-iter", "10", "--seed", "1", "--out", "run")


@pytest.mark.usefixtures("trained")
def test_a_run_predicts_by_name_without_its_data(say):
    shutil.move("photos", "new")
    Path("new/album.png").mkdir()
    found = json.loads(say("predict", "--net", "run", "--json", "--top", "2", "--batch-size", "4", "new"))
    assert [each["image"] for each in found] == [f"new/{folder}/{i}.png" for folder in "abc" for i in range(3)]
    assert [each["top"][0]["class"] for each in found] == list("aaabbbccc")
    assert all(0 < each["top"][1]["score"] < each["top"][0]["score"] < 1 for each in found)


@pytest.mark.usefixtures("trained")
def test_extracted_blobs_are_those_of_the_test_phase(say):
    names = say("predict", "--net", "colours.prototxt", "--weights", "run", "--blob", "fc", "--out", "fc.npy", "photos")
    Path("ordered.prototxt").write_text(NET.replace("shuffle: true", "").replace("batch_size: 4", "batch_size: 9"))
    expected = Net("ordered.prototxt", TEST, "run/final.caffemodel").forward("fc")["fc"]
    np.testing.assert_allclose(np.load("fc.npy"), expected, atol=1e-5)
    assert names.split()[3] == "photos/b/0.png"


@pytest.mark.usefixtures("trained")
def test_layers_that_a_blob_does_not_need_are_not_missed(say, caplog):
    caplog.clear()
    say("predict", "--net", "run", "--blob", "data", "--out", "data.npy", "photos")
    assert np.load("data.npy").shape == (9, 3, 4, 4)
    assert not caplog.messages


@pytest.mark.usefixtures("trained")
def test_names_stay_text(say):
    words = "predict", "--net", "run", "--labels", "names.txt", "photos/a/0.png"
    rows = list(csv.DictReader(say(*words, "--csv").splitlines()))
    assert (rows[0]["class"], rows[0]["rank"], len(rows)) == ("'=1+1", "1", 3)
    assert "\x1b" not in say(*words) + str([*(row["class"] for row in rows)]) + say(*words, "--csv")
    assert {each["class"] for each in json.loads(say(*words, "--json"))[0]["top"]} == set(NAMES)


@pytest.mark.usefixtures("trained")
def test_a_bad_image_does_not_stop_the_others(capsys):
    Path("empty.png").touch()
    assert main(["predict", "--net", "run", "empty.png", "none.png", "photos/a/0.png"]) == 1
    out, err = capsys.readouterr()
    assert out.startswith("photos/a/0.png\n")
    assert err.count("error: ") == 2
    assert main(["predict", "--net", "run", "--out", "x.npy", "photos/a/0.png", "empty.png"]) == 1
    assert not Path("x.npy").exists()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [[30, 20, 10], [60, 50, 40]]),
        ("--rgb --mean 1,2,3 --scale 1/2", [[4.5, 9, 13.5], [19.5, 24, 28.5]]),
        ("--resize 1x4 --scale 1,2,3", [[37.5, 55, 52.5], [52.5, 85, 97.5]]),
    ],
)
def test_flags_prepare_images_for_a_deploy_net(say, flags, expected):
    Image.fromarray(np.uint8([[[10, 20, 30], [40, 50, 60]]])).save("two.png")
    Path("deploy.prototxt").write_text(source("x", 10, 3, 1, 2) + layer("ReLU", "y", "x"))
    say(*DEPLOY, *flags.split(), "--out", "y.npy", "two.png")
    np.testing.assert_allclose(np.load("y.npy")[0, :, 0].T, expected, atol=1.5 if "resize" in flags else 0)


def test_a_reshape_may_fix_the_batch_size(say):
    reshape = layer("Reshape", "y", "x", "reshape_param { shape { dim: [2, -1] } }")
    Path("deploy.prototxt").write_text(source("x", 2, 3, 1, 1) + reshape)
    say(*DEPLOY, "--out", "y.npy", "photos")
    assert np.load("y.npy").argmax(1).tolist() == [2, 2, 2, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ([linear("a", "x")], "", "needs weights"),
        ([linear("a", "x"), linear("b", "a")], "--weights w", 'layer "b" (InnerProduct): the layer has no weights'),
        ([linear("a", "x")], "--weights w --blob A", 'did you mean "a"'),
        ([layer("ReLU", "y", "x")], "", "not a list of scores"),
        ([], "--resize 1", "smaller than the input of 2x2"),
        ([], "--mean 1,2", "2 mean values"),
        ([source("other", 1, 3, 2, 2), layer("Eltwise", "y", "x other")], "", "needs other inputs"),
    ],
)
def test_what_cannot_be_predicted(say, lines, flags, message):
    build(source("x", 1, 3, 2, 2), linear("a", "x")).save("w")
    Path("deploy.prototxt").write_text("\n".join([source("x", 1, 3, 2, 2), *lines]))
    assert say(*DEPLOY, *flags.split(), "photos", status=1).count(message) == 1


def test_a_guessed_size_gets_a_notice(say, caplog):
    settings = 'data_param { source: "gone" batch_size: 2 } transform_param { crop_size: 4 force_gray: true }'
    Path("deploy.prototxt").write_text(layer("Data", "x", settings=settings))
    say(*DEPLOY, "--out", "x.npy", "photos/a")
    assert np.load("x.npy").shape == (3, 1, 4, 4)
    assert "is a guess" in caplog.text


@pytest.mark.usefixtures("trained")
def test_each_sample_is_tested_once_and_counted_by_class(say):
    shutil.move("photos/a/0.png", "photos/b/red.png")
    record = json.loads(say("test", "--net", "run", "--per-class", "--confusion", "matrix.csv"))
    assert record["outputs"]["top-1"] == pytest.approx(8 / 9)
    assert record["confusion"] == [[2, 0, 0], [1, 3, 0], [0, 0, 3]]
    assert record["classes"][1] == {"name": "b", "samples": 4, "accuracy": 0.75, "f1": 6 / 7}
    assert Path("matrix.csv").read_text() == "label,a,b,c\na,2,0,0\nb,1,3,0\nc,0,0,3\n"
    assert ["1", "b", "4", "75.0%", "0.857", "1", "3", "0"] in [
        line.split() for line in say("test", "--net", "run").splitlines()
    ]


@pytest.mark.usefixtures("trained")
def test_ranks_add_up_their_confusion(say):
    words = "test", "--net", "run", "--per-class"
    together = succeed([*mpich(), "-n", 2, sys.executable, "-m", "demitasse.tools", *words]).out
    assert json.loads(together)["confusion"] == json.loads(say(*words))["confusion"]


def test_caffes_spellings_and_many_classes(say):
    staged = NET.replace("num_output: 3", "num_output: 30").replace("phase: TEST", 'stage: "b" min_level: 2')
    Path("staged.prototxt").write_text(
        staged.replace('"label" top: "loss"', '"label" top: "loss" loss_param { ignore_label: 0 }')
    )
    Net("staged.prototxt", TEST).save("w")
    words = "test", "-model", "staged.prototxt", "-weights=w", "-gpu", "0"
    said = say(*words, "-iterations", "2", "-stage", "a,b", "-level", "2")
    assert said.startswith("Tested on 8 samples")
    assert "top-1 0\n" in said
    rows = [line.split() for line in say(*words).splitlines() if "0.0%  " in line]
    assert rows == [["b", "3", "0.0%", "0.000", "29"], ["c", "3", "0.0%", "0.000", "29"]]  # The last of equals wins.


@pytest.mark.usefixtures("trained")
def test_check_and_draw_take_a_run(say):
    assert say("check", "--net", "run") == say("check", "--net", "colours.prototxt")
    assert say("draw", "--net", "run") == say("draw", "--net", "colours.prototxt")


@pytest.mark.usefixtures("trained")
def test_plot(say):
    pytest.importorskip("matplotlib")
    with open("run/metrics.jsonl", "a") as file:
        print(json.dumps({"iter": 10, "phase": "test", "top-1": 0.5, "loss": None}), file=file)
    shutil.copytree("run", "_$<x^$")
    say("plot", "run", "_$<x^$", "--log", "--epochs", "--out", "both.svg")
    texts = {each.text for each in ElementTree.parse("both.svg").iterfind(".//{*}text")}
    assert {"run", "_$<x^$", "loss", "accuracy", "learning rate", "train", "test top-1", "epoch"} <= texts
    say("plot", "run")
    assert Image.open("run/plot.png").format == "PNG"
    assert ".png or .svg" in say("plot", "run", "--out", "plot.txt", status=1)
    Path("run/metrics.jsonl").write_text("")
    assert "nothing yet" in say("plot", "run", status=1)
