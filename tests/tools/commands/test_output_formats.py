"""Each file that a command writes has the format of its name."""

import csv
import json
import time
from pathlib import Path

import numpy as np
import pytest
from data_files import write_image
from net_texts import layer, source
from PIL import Image

from demitasse import TEST, Net
from demitasse.tools.main import main

PIXELS = np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype=np.uint8)
PREDICT = "predict --net deploy.prototxt a.png"


@pytest.fixture(autouse=True)
def _files(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    write_image("a.png", PIXELS)
    write_image("photos/a/0.png", PIXELS)
    Path("deploy.prototxt").write_text(source("x", 1, 3, 4, 4) + layer("ReLU", "y", "x") + layer("Softmax", "p", "y"))
    write_scores(3)


def write_scores(classes):
    np.savez("d.npz", x=np.eye(2, classes, 1), label=[1, classes - 1])
    data = layer("NumpyData", "in", "", 'numpy_data_param { source: "d.npz" batch_size: 2 }', "x label")
    Path("scores.prototxt").write_text(data + layer("Accuracy", "accuracy", "x label"))


def succeed(command):
    assert main(command.split()) == 0


@pytest.mark.parametrize(
    "command",
    [
        f"{PREDICT} --out new.jpg",
        f"{PREDICT} --out new.h5",
        f"{PREDICT} a.png --out new.png",
        "test --net scores.prototxt --confusion new.xlsx",
        "test --net scores.prototxt --confusion new.PNG",
        "export --net deploy.prototxt --out new.caffemodel",
        "convert mean photos new.png",
        "convert mean photos new.npz",
        "convert net deploy.prototxt new.onnx",
        "convert images photos new.h5",
        "import none.onnx --out new.caffemodel",
        "train --net lenet --out new.caffemodel",
        "draw --net deploy.prototxt --out new.jpg",
    ],
)
def test_other_formats_are_refused(command, capsys):
    assert main(command.split()) == 1
    assert command.split()[-1] in capsys.readouterr().err
    assert not list(Path().glob("new*"))


def test_a_blob_in_each_format():
    for name in ("y.npy", "y.npz", "y.csv", "y.json", "y.png", "y.features"):
        succeed(f"{PREDICT} --blob y --rgb --out {name}")
    wanted = PIXELS.transpose(2, 0, 1)
    (row,) = csv.reader(Path("y.csv").read_text().splitlines())
    assert (row[0], list(map(float, row[1:]))) == ("a.png", wanted.ravel().tolist())
    assert json.loads(Path("y.json").read_text()) == [{"image": "a.png", "values": wanted.tolist()}]
    with np.load("y.npz") as arrays, Image.open("y.png", formats=["PNG"]) as picture:
        for found in np.load("y.npy")[0], np.load("y.features")[0], arrays["arr_0"], np.transpose(picture, (2, 0, 1)):
            np.testing.assert_array_equal(found, wanted)


def test_a_mask_is_a_picture_of_class_numbers():
    succeed(f"{PREDICT} --rgb --out mask.png")
    with Image.open("mask.png") as mask:
        np.testing.assert_array_equal(mask, PIXELS.argmax(2))


def test_a_confusion_matrix_in_each_format():
    for name in ("m.csv", "m.tsv", "m.json", "m.npy"):
        succeed(f"test --net scores.prototxt --confusion {name}")
    assert Path("m.csv").read_text() == "label,0,1,2\n0,0,0,0\n1,0,1,0\n2,0,0,1\n"
    assert Path("m.tsv").read_text() == Path("m.csv").read_text().replace(",", "\t")
    assert (
        json.loads(Path("m.json").read_text())["confusion"] == np.load("m.npy").tolist() == np.diag([0, 1, 1]).tolist()
    )


def test_a_large_matrix_is_written_quickly_and_a_huge_one_refused(capsys):
    write_scores(10_000)
    start = time.process_time()
    succeed("test --net scores.prototxt --confusion m.csv")
    assert time.process_time() - start < 10  # A cell at a time takes minutes.
    with open("m.csv", "rb") as file:
        file.seek(-20_005, 2)
        assert file.read() == b"9999,0,0,1" + b",0" * 9997 + b"\n"
    Path("m.csv").unlink()
    write_scores(40_000)
    assert main(["test", "--net", "scores.prototxt", "--confusion", "m.csv"]) == 1
    assert "at most 32,768 classes" in capsys.readouterr().err


def test_images_may_differ_in_their_number_of_detections(capsys):
    def pointwise(name, count, value):
        return layer("Convolution", name, "x", f"convolution_param {{ num_output: {count} kernel_size: 1 {value} }}")

    suppression = "code_type: CENTER_SIZE confidence_threshold: 0.5 nms_param { nms_threshold: 0.5 }"
    Path("ssd.prototxt").write_text(
        source("x", 1, 1, 2, 2)
        + pointwise("shifts", 4, "")
        + pointwise("scores", 2, "weight_filler { value: 0.003 }")
        + layer("Permute", "last", "scores", "permute_param { order: [0, 2, 3, 1] }")
        + layer("PriorBox", "priors", "x x", "prior_box_param { min_size: 1 variance: 0.1 }")
        + layer(
            "DetectionOutput",
            "boxes",
            "shifts last priors",
            f"detection_output_param {{ num_classes: 2 {suppression} }}",
        )
    )
    Net("ssd.prototxt", TEST).save("w")
    for count in (0, 1, 3):
        write_image(f"seen/{count}.png", 255 * (np.arange(4) < count).reshape(2, 2))
    command = "predict --net ssd.prototxt --weights w seen"
    succeed(f"{command} --json")
    found = json.loads(capsys.readouterr().out)
    assert [len(each["boxes"]) for each in found] == [0, 1, 3]
    box = {"index": 1, "class": "1", "score": pytest.approx(0.765), "xmin": 0, "ymin": 0, "xmax": 0.5, "ymax": 0.5}
    assert found[1]["boxes"] == [box]
    succeed(command)
    assert capsys.readouterr().out.count("0.7650") == 4
    succeed(f"{command} --out boxes.npy")
    assert np.load("boxes.npy")[:, 0, :, 1].tolist() == [[-1, -1, -1], [1, -1, -1], [1, 1, 1]]
