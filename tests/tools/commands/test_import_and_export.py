"""From a folder of photos and a pretrained model to a trained net, a prediction and an ONNX file."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from mpi_jobs import unavailable
from net_texts import build, layer, linear, source
from onnx_checks import run_onnx
from PIL import Image

from demitasse import TEST, Net
from demitasse.api.onnx import to_onnx
from demitasse.data import Preprocessor
from demitasse.proto import blob_to_array, read_net, read_weights
from demitasse.proto import caffe_pb2 as pb
from demitasse.tools.main import main

COLOURS = {"blue": (40, 60, 200), "green": (50, 190, 60), "red": (210, 50, 40)}


@pytest.fixture(autouse=True)
def _photos_and_model(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        Path("photos", name).mkdir(parents=True)
        for index in range(8):
            pixels = random.normal(colour, 15, (12 + index, 16, 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}/{index}.jpg")
    conv = 'convolution_param { num_output: 8 kernel_size: 3 weight_filler { type: "msra" } }'
    net = build(
        source("x", 1, 3, 8, 8),
        layer("Convolution", "conv", "x", conv),
        layer("BatchNorm", "norm", "conv"),
        layer("Pooling", "pool", "norm", "pooling_param { pool: AVE global_pooling: true }"),
        linear("fc", "pool", 7),
        layer("Softmax", "p", "fc"),
        phase=TEST,
    )
    for blob in net.params["norm"]:
        blob.data[...] = 1
    onnx.save(to_onnx(net), "pretrained.onnx")


def succeed(command):
    assert main(command.split()) == 0


def layers_that_changed(run):
    before, after = read_weights("model/weights.caffemodel"), read_weights(f"{run}/final.caffemodel")
    arrays = ({name: [blob_to_array(blob) for blob in each[name]] for name in before} for each in (before, after))
    before, after = arrays
    return {name for name in before if not all(map(np.array_equal, before[name], after[name]))}


def test_a_frozen_model_learns_its_head_and_comes_back_from_onnx(capsys):
    succeed("convert images photos data --test-share 0.25")
    succeed("import pretrained.onnx --data data --freeze --out model")
    succeed("train --solver model/solver.prototxt --out run --seed 1")
    succeed("export --net run --out colours.onnx")
    assert "prob (batch, 3)" in capsys.readouterr().out
    assert not layers_that_changed("run")

    model = onnx.load("colours.onnx")
    prepare = Preprocessor(read_net("model/net.prototxt").layer[1])
    chances = run_onnx(model, {"data": [prepare(f"photos/{name}/0.jpg") for name in COLOURS]})["prob"]
    assert list(chances.argmax(1)) == [0, 1, 2]

    succeed("import colours.onnx --out again")
    assert Path("again/labels.txt").read_text().split() == list(COLOURS)
    first, second = (read_net(f"{folder}/net.prototxt").layer[1] for folder in ("model", "again"))
    assert first.transform_param == second.transform_param


def test_every_layer_learns_from_class_folders_unless_frozen():
    succeed("import pretrained.onnx --data photos --out model")
    succeed("train --solver model/solver.prototxt --out run --max-iter 2")
    assert layers_that_changed("run") == {"conv", "norm", "norm.scale"}
    assert blob_to_array(read_weights("run/final.caffemodel")["fc"][0]).shape == (3, 8)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("", [(1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225]),
        ("--channels bgr", [(0.2 - 0.406) / 0.225, -0.456 / 0.224, (1 - 0.485) / 0.229]),
        ("--mean 0.5 --std 1,0.5,0.1", [0.5, -1, -3]),
    ],
)
def test_data_layers_give_what_the_model_expects(flags, wanted, caplog):
    Image.new("RGB", (30, 20), (255, 0, 51)).save("plain.png")
    succeed(f"import pretrained.onnx --out model {flags}")
    image = Preprocessor(read_net("model/net.prototxt").layer[1])("plain.png")
    np.testing.assert_allclose(image, np.broadcast_to(np.reshape(wanted, (3, 1, 1)), (3, 8, 8)), rtol=1e-5)
    assert ("ImageNet" in caplog.text) == ("--mean" not in flags)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import pretrained.onnx --out model", "--overwrite"),
        ("import missing.onnx --out new", "cannot read the model"),
        ("import pretrained.onnx --out new --data photos --classes 2", "more classes than the net's 2"),
        ("import pretrained.onnx --out new --data nowhere", "cannot find"),
        ("import pretrained.onnx --out new --mean 0.1,0.2", "one for each channel"),
        ("import pretrained.onnx --out pretrained.onnx/new", "cannot make the folder"),
        ("import pretrained.onnx --out new --answers classes --classes 1", "a softmax needs several scores"),
        ("export --net model/deploy.prototxt --out new", "needs weights"),
        ("export --net model/net.prototxt --weights model/weights.caffemodel --out new", 'layer "fc"'),
        ("export --net model/net.prototxt --out model/net.prototxt", "would replace"),
    ],
)
def test_refusals_write_nothing(command, message, capsys):
    succeed("import pretrained.onnx --classes 4 --out model")
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("flags", "settings", "words"),
    [
        ("--resize 10x12", "crop_size: 8", "BGR, resized to 10x12, the middle 8x8"),
        ("--shorter-side 10", "crop_size: 8 bgr2rgb: true", "RGB, shorter side 10, the middle 8x8"),
        ("--resize 10x20", "crop_size: 8 random_resized_crop {}", "BGR, resized to 8x16, the middle 8x8"),
    ],
)
def test_export_states_all_that_predict_does_to_an_image(flags, settings, words, capsys):
    succeed(f"convert images photos data {flags}")
    data = layer("Data", "data", "", f'data_param {{ source: "data" batch_size: 2 }} transform_param {{ {settings} }}')
    Path("net.prototxt").write_text(data + layer("ReLU", "y", "data"))
    succeed("export --net net.prototxt --out a.onnx")
    assert f"images: {words}, 0 to 255" in capsys.readouterr().out
    stated = {each.key: each.value for each in onnx.load("a.onnx").metadata_props}["transform_param"]
    anew = pb.NodeParameter(transform_param=text_format.Parse(stated, pb.TransformationParameter()))
    ours, theirs = (Preprocessor(each)("photos/red/0.jpg") for each in (read_net("net.prototxt").layer[0], anew))
    # Two resizings become one, which smooths the noise a little differently.
    assert np.abs(ours - theirs).mean() <= (8 if "random" in settings else 0)


def test_export_of_chosen_blobs_and_shapes():
    succeed("import pretrained.onnx --out model")
    flags = "--blob pool --blob conv --shape data=1,3,5,6 --batch-size 4"
    succeed(f"export --net model/deploy.prototxt --weights model/weights.caffemodel {flags} --out a.onnx")
    outputs = onnx.load("a.onnx").graph.output
    shapes = {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in outputs}
    assert shapes == {"pool": [4, 8, 1, 1], "conv": [4, 8, 3, 4]}


def test_resnet18_from_the_hub_gives_pytorchs_scores(capsys):
    if main(["import", "timm/resnet18.a1_in1k", "--size", "64", "--out", "model"]):
        assert "Hugging Face hub" in capsys.readouterr().err
        unavailable("the Hugging Face hub is out of reach")
    net = Net("model/deploy.prototxt", TEST, "model/weights.caffemodel")
    scores = net.forward(["fc"], data=np.sin(np.arange(3 * 64 * 64) / 7, dtype=np.float32).reshape(1, 3, 64, 64))["fc"]
    # From timm's own model, on PyTorch 2.13.
    np.testing.assert_allclose(scores[0, ::200], [-6.169643, -4.608238, -5.350165, -5.092168, -6.721637], atol=1e-4)
