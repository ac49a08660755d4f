"""A model says what it eats and what it answers, through convert, import, train, predict, test and export."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from data_files import raw_datum, write_hdf5, write_image, write_lmdb
from google.protobuf import text_format
from net_texts import layer, linear, source
from onnx import numpy_helper
from onnx_checks import run_onnx

from demitasse import TEST, Net
from demitasse.common.errors import notice
from demitasse.data import Preprocessor
from demitasse.nets.deploy.record import read_record
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.record_pb2 import ModelOutput
from demitasse.tools.main import main

COLOURS = {"red": (250, 10, 20), "green": (10, 250, 20), "blue": (20, 10, 250)}
PIXELS = np.random.default_rng(0).integers(256, size=(2, 4, 4, 3), dtype=np.uint8)
HEAD = linear("fc", "data") + layer("SoftmaxWithLoss", "loss", "fc label")
DEPLOY = source("data", 1, 3, 4, 4) + linear("fc", "data") + layer("Softmax", "prob", "fc")


@pytest.fixture(autouse=True)
def _photos(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        for index in range(2):
            write_image(f"photos/{name}/{index}.png", random.normal(colour, 3, (9, 12, 3)).clip(0, 255))
    write_image("a.png", PIXELS[0])


@pytest.fixture
def say(capsys, caplog):
    def run(command, status=0):
        notice.cache_clear()
        caplog.clear()
        assert main(command.split()) == status, capsys.readouterr().err
        said = capsys.readouterr()
        return said.err if status else said.out

    return run


def train(say, kind, settings, flags=""):
    Path("net.prototxt").write_text(layer(kind, "in", "", settings, "data label") + HEAD)
    say(f"train --net net.prototxt --max-iter 2 --lr 0.00001 --out run {flags}")


def fed(say, flags="--net run", image="a.png"):
    say(f"predict {flags} --blob data --out fed.npy {image}")
    return np.load("fed.npy")[0]


def best(say, flags, colour):
    return json.loads(say(f"predict {flags} --json photos/{colour}/0.png"))[0]["top"]


@pytest.mark.parametrize("snapshots", ["BINARYPROTO", "HDF5"])
def test_the_weights_alone_repeat_every_step(say, caplog, snapshots):
    say("convert images photos data --shorter-side 6 --gray --store png --keep-order")
    np.save("mean.npy", np.random.default_rng(0).uniform(0, 99, (3, 6, 8)))
    transform = 'force_color: true crop_size: 4 mean_file: "mean.npy" scale: 0.01'
    settings = f'data_param {{ source: "data" batch_size: 1 }} transform_param {{ {transform} }}'
    train(say, "Data", settings, f"--set snapshot_format={snapshots}")
    wanted = Net("net.prototxt", TEST).forward(["data"])["data"][0]
    shutil.copy(next(Path("run").glob("*_iter_2.caffemodel*")), "weights")
    shutil.rmtree("data")
    Path("mean.npy").unlink()
    Path("deploy.prototxt").write_text(DEPLOY)
    for flags in "--net run", "--net deploy.prototxt --weights weights":
        np.testing.assert_array_equal(fed(say, flags, "photos/blue/0.png"), wanted)
        assert {each["class"] for each in best(say, flags, "red")} == set(COLOURS)
        assert not caplog.messages
    assert read_record("weights").output[0].meaning == ModelOutput.CLASSES


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x, "RGB (see --bgr)"),
        (lambda x: x / 255, "from 0 to 1 "),
        (lambda x: x / 127.5 - 1, "(see --range)"),
        (lambda x: x * np.uint16(257), "from 0 to 6.554e+04"),
    ],
)
def test_arrays_give_their_order_and_range(say, caplog, change, words):
    pixels = PIXELS.copy()
    pixels[1, 0, 0] = 0, 255, 0
    np.savez("d.npz", data=(stored := change(pixels)), label=[0, 1])
    settings = 'numpy_data_param { source: "d.npz" batch_size: 2 channels_last: true }'
    train(say, "NumpyData", f"{settings} transform_param {{ mean_value: [0.1, 0.2, 0.3] scale: 0.001 }}")
    Path("d.npz").unlink()
    wanted = (stored[0] - [0.1, 0.2, 0.3]).transpose(2, 0, 1) * 0.001
    np.testing.assert_allclose(fed(say), wanted, rtol=1e-5, atol=1e-8)
    assert words in caplog.text

    say("export --net run --out m.onnx")
    assert words in caplog.text
    stated = {each.key: each.value for each in onnx.load("m.onnx").metadata_props}["transform_param"]
    for_files = pb.NodeParameter(transform_param=text_format.Parse(stated, pb.TransformationParameter()))
    np.testing.assert_allclose(Preprocessor(for_files)("a.png"), wanted, rtol=1e-4, atol=1e-7)


def test_flags_settle_what_was_assumed(say, caplog):
    write_hdf5("d.h5", data=PIXELS.transpose(0, 3, 1, 2) / 255, label=[0, 1])
    train(say, "HDF5Data", 'hdf5_data_param { source: "d.h5" batch_size: 2 }')
    rgb = PIXELS[0].transpose(2, 0, 1) / 255
    np.testing.assert_allclose(fed(say), rgb[::-1], rtol=1e-6)
    assert "BGR (see --rgb)" in caplog.text
    for flags, wanted in ("--rgb --scale 1/255", rgb), ("--bgr --range=-1,1", 2 * rgb[::-1] - 1):
        np.testing.assert_allclose(fed(say, f"--net run {flags}"), wanted, atol=1e-6)
        assert not caplog.messages
    assert "images: RGB, 4x4, 0 to 1\n" in say("export --net run --rgb --out m.onnx")


def test_a_database_from_elsewhere_leaves_order_and_resizing_open(say, caplog):
    write_lmdb("db", [raw_datum(image.transpose(2, 0, 1)) for image in PIXELS])
    train(say, "Data", 'data_param { source: "db" batch_size: 2 }')
    fed(say)
    assert ("see --rgb" in caplog.text, "see --resize" in caplog.text) == (True, False)
    fed(say, "--net run --bgr", "photos/red/0.png")
    assert ("see --rgb" in caplog.text, "see --resize" in caplog.text) == (False, True)


def test_a_gray_database_is_exported_with_one_channel(say):
    say("convert images photos data --gray --resize 6")
    train(say, "Data", 'data_param { source: "data" batch_size: 2 } transform_param { crop_size: 4 }')
    Net("net.prototxt", TEST).save("bare")
    for weights in "run", "bare":
        assert "data (batch, 1, 4, 4)" in say(f"export --net net.prototxt --weights {weights} --out m.onnx")


def test_test_notices_data_unlike_that_of_training(say, caplog):
    settings = 'image_data_param { source: "photos" batch_size: 2 } transform_param { crop_size: 4 scale: 0.01 }'
    train(say, "ImageData", settings)
    say("test --net run")
    assert not caplog.messages
    Path("other.prototxt").write_text(Path("net.prototxt").read_text().replace("scale: 0.01", "bgr2rgb: true"))
    say("test --net other.prototxt --weights run")
    assert "differ from those of training in the order of the channels and scale" in caplog.text
    shutil.rmtree("photos/green")
    assert '"red" as class 1' in say("test --net run", status=1)
    Path("photos/labels.txt").write_text("blue\ngreen\nred")
    say("test --net run")


def write_model(tail="y = Identity(s)", rows=slice(None), **metadata):
    """Its scores `s` are the mean red, green and blue, or some of those."""
    text = f"""<ir_version: 8, opset_import: ["": 17]> g (float[N, 3, 4, 4] x) => (float[N, K] y) {{
        g = GlobalAveragePool(x) f = Flatten(g) s = Gemm<transB=1>(f, w) {tail} }}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(numpy_helper.from_array(np.eye(3, dtype=np.float32)[rows], "w"))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "m.onnx")
    return model


IMPORTED = "--net m/deploy.prototxt --weights m/weights.caffemodel"


@pytest.mark.parametrize(
    ("tail", "rows", "then"),
    [
        ("y = Softmax(s)", 3, None),
        ("y = LogSoftmax(s)", 3, np.exp),
        ("p = Softmax(s) y = Log(p)", 3, np.exp),
        ("p = Sigmoid(s) y = Flatten(p)", 3, None),
        ("y = Sigmoid(s)", 1, None),
        ("y = Identity(s)", 1, lambda y: 1 / (1 + np.exp(-y))),
        ("k = Constant<value_ints=[1]>() y = Squeeze(s, k)", 1, lambda y: 1 / (1 + np.exp(-y))),
        ("y = Identity(s)", 3, lambda y: np.exp(y) / np.exp(y).sum()),
        ("y = Tanh(s)", 3, None),
        ("y = Relu(s)", 1, None),
        ("k = Constant<value_float=100.0>() p = Softmax(s) y = Mul(p, k)", 3, None),
    ],
)
def test_an_imported_model_answers_as_its_last_operator_means(say, tail, rows, then):
    model = write_model(tail, slice(rows))
    say("convert images photos data/train")
    say("convert images photos data/test")
    say("import m.onnx --out m")
    wanted = run_onnx(model, {"x": [fed(say, IMPORTED)]})["y"].ravel()
    for flags in IMPORTED, IMPORTED.replace("deploy", "net"):
        say(f"predict {flags} --out y.npy a.png")
        np.testing.assert_allclose(np.load("y.npy")[0], then(wanted) if then else wanted, rtol=1e-5)
    if rows > 1:
        say("train --solver m/solver.prototxt --max-iter 1 --out run")
    say("import m.onnx --data photos --freeze --out fresh")
    say("train --solver fresh/solver.prototxt --max-iter 20 --out tuned")
    top = best(say, "--net tuned", "red")
    assert (top[0]["class"], sum(each["score"] for each in top)) == ("red", pytest.approx(1))


@pytest.mark.parametrize(
    "metadata",
    [
        {"class_names": '["red", "Green", "blue"]'},
        {"class_names": '{"2": "blue", "0": "red", "1": "green"}'},
        {"names": "{0: 'red', 1: 'green', 2: 'blue'}"},
        {"labels": "red,green,blue"},
    ],
)
@pytest.mark.parametrize("tail", ["y = Softmax(s)", "y = Sigmoid(s)"])
def test_a_kept_head_is_matched_to_the_data_by_name(say, metadata, tail):
    write_model(tail, **metadata)
    shutil.rmtree("photos/green")
    say("import m.onnx --data photos --keep-head --out m")
    say("train --solver m/solver.prototxt --max-iter 1 --out run")
    for flags in IMPORTED, "--net run":
        top = best(say, flags, "red")
        assert (top[0]["class"], best(say, flags, "blue")[0]["class"], len(top)) == ("red", "blue", 3)
    assert json.loads(say(f"test --net {scored()} --weights run --json"))["a"] == 1
    Path("photos/red").rename("photos/rde")
    assert '"rde"' in say("import m.onnx --data photos --keep-head --out other", status=1)


def test_training_warns_of_data_that_came_later_in_another_order(say, caplog):
    write_model(class_names='["red", "green", "blue"]')
    say("import m.onnx --out m")
    say("convert images photos data --test-share 0.5")
    say("train --solver m/solver.prototxt --max-iter 1 --out run")
    assert '"blue" as class 0, the initial weights as 2' in caplog.text


def test_columns_of_labels_are_matched_by_name_too(say):
    write_model("y = Sigmoid(s)", class_names='["red", "green", "blue"]')
    Path("list.txt").write_text("photos/red/0.png 0 0 1\nphotos/blue/0.png 1 0 0")
    Path("labels.txt").write_text("blue\ngreen\nred")
    say("import m.onnx --data list.txt --keep-head --out m")
    say("train --solver m/solver.prototxt --max-iter 1 --out run")
    assert best(say, "--net run", "red")[0] == {"index": 2, "class": "red", "score": pytest.approx(0.9, abs=0.02)}


def scored():
    """The imported net, tested on its training data."""
    text = Path("m/net.prototxt").read_text().replace("TRAIN", "TEST", 1).replace('top: "accuracy"', 'top: "a"')
    Path("scored.prototxt").write_text(text)
    return "scored.prototxt"


@pytest.mark.parametrize("names", ['["red"]', '["other", "red"]'])
def test_one_score_keeps_its_class(say, names):
    write_model(rows=slice(1), class_names=names)
    shutil.rmtree("photos/green")
    Path("photos/blue").rename("photos/other")
    Path("photos/labels.txt").write_text("red\nother")
    say("import m.onnx --data photos --keep-head --out m")
    assert [best(say, IMPORTED, name)[0]["class"] for name in ("red", "other")] == ["red", "other"]
    assert json.loads(say(f"test --net {scored()} --weights m/weights.caffemodel --json"))["a"] == 1


def test_a_mean_image_and_a_range_come_back_from_onnx(say):
    np.savez("d.npz", data=PIXELS / 255, label=[0, 1])
    np.save("mean.npy", np.random.default_rng(0).random((3, 4, 4)))
    settings = 'numpy_data_param { source: "d.npz" batch_size: 2 channels_last: true }'
    train(say, "NumpyData", f'{settings} transform_param {{ mean_file: "mean.npy" }}')
    wanted = fed(say)
    Path("mean.npy").unlink()
    say("export --net run --out m.onnx")
    say("import m.onnx --out m")
    for flags in IMPORTED, "--net m/net.prototxt --weights m/weights.caffemodel --scale 1/255":
        np.testing.assert_allclose(fed(say, flags), wanted, atol=1e-6)
