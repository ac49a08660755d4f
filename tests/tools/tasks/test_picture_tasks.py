"""Segmentation, detection and image to image: from generated files to a model, a score, pictures and an ONNX file."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from mpi_jobs import mpich, succeed
from onnx_checks import run_onnx
from picture_files import NAMES, save, scenes, write_boxes, write_masks, write_pairs
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from sklearn.metrics import jaccard_score
from task_files import tutorial_commands, write_onnx

from demitasse.data import Preprocessor
from demitasse.data.images.drawing import palette
from demitasse.proto import read_net
from demitasse.tools.main import main

MODEL = "timm/resnet18.a1_in1k"
"""A folder of this name stands in for the hub's model."""


@pytest.fixture(autouse=True)
def _model(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")  # Compiling would take longer than training.
    random, halving = np.random.default_rng(0), "Conv<strides=[2, 2], pads=[1, 1, 1, 1]>"
    graph = f"""(float[N, 3, H, W] x) => (float[N, 5] y) {{ a = {halving}(x, u) b = Relu(a) c = {halving}(b, v)
        d = Relu(c) g = GlobalAveragePool(d) f = Flatten(g) y = MatMul(f, w) }}"""
    shapes = {"u": (16, 3, 3, 3), "v": (16, 16, 3, 3), "w": (16, 5)}
    write_onnx(f"{MODEL}/model.onnx", graph, **{name: random.normal(0, 0.2, shape) for name, shape in shapes.items()})
    scenes(1, seed=5, size=(75, 50))[0][0].save("new.jpg")


@pytest.fixture
def say(capsys):
    def run(command, status=0):
        words = shlex.split(command) if isinstance(command, str) else command
        assert main(words) == status, capsys.readouterr().err
        said = capsys.readouterr()
        return said.err if status else said.out

    return run


def follow(say, heading, epochs):
    """Run the tutorial's commands, with a shorter training and always on the tiny model."""
    first, train, *others = commands = tutorial_commands(heading)
    assert [words[0] for words in commands] == ["import", "train", "test", "predict", "export"]
    commands = [first[0], MODEL, *first[2:]], [*train, "--seed", "1", "--epochs", f"{epochs}"], *others
    return {words[0]: say(words) for words in commands}


def from_onnx(name, file):
    sample = Preprocessor(read_net(f"{name}/net.prototxt").layer[1])(file)
    (answer,) = run_onnx(onnx.load(f"{name}.onnx"), {"data": [sample]}).values()
    return answer[0]


def pixels(path):
    return np.asarray(Image.open(path))


def test_segmentation(say):
    write_masks("roads", 20)
    (mask := Image.open("roads/masks/0.png").copy()).paste(255, (0, 0, 9, 9))
    mask.save("roads/masks/0.png")
    said = follow(say, "Masks", 25)
    assert "segmentation, since the images have masks" in said["import"]
    assert "255 counts for none" in said["import"]
    assert NAMES[1] in said["test"]
    assert [Image.open(f"masks/new.{kind}.png").size for kind in ("mask", "overlay")] == [(75, 50)] * 2

    write_masks("other", 5, seed=1, size=(90, 61))
    tested = json.loads(say("test --net roads-run --data other --per-class --mistakes worst.png"))
    say("predict --net roads-run other/images --out found")
    truth, found = ([pixels(name.format(k)) for k in range(5)] for name in ("other/masks/{}.png", "found/{}.mask.png"))
    expected = jaccard_score(np.ravel(truth), np.ravel(found), average=None)
    assert [each["iou"] for each in tested["classes"]] == pytest.approx(expected)
    assert tested["mean_iou"] == pytest.approx(expected.mean())
    assert expected.min() > 0.6  # A constant answer has 0 for all classes but one.

    say("predict --net roads-run roads/images/0.jpg --out one.png")
    assert np.array_equal(from_onnx("roads-model", "roads/images/0.jpg").argmax(0), pixels("one.png"))
    (shares,) = json.loads(say("predict --net roads-run roads/images/0.jpg --json"))
    assert shares["disc"] == pytest.approx((pixels("one.png") == 1).mean())
    assert "would replace" in say("predict --net roads-run one.png --out one.png", 1)
    assert "--top is not for" in say("predict --net roads-run new.jpg --top 2", 1)


def test_detection(say):
    write_boxes("signs", "YOLO", 30)
    said = follow(say, "Boxes", 25)
    assert "60 boxes in YOLO's format" in said["import"]
    assert Image.open("boxes/new.boxes.png").size == (75, 50)
    (found,) = json.loads(Path("boxes/new.boxes.json").read_text())
    assert [found] == json.loads(say("predict --net signs-run new.jpg --json"))
    rows = from_onnx("signs-model", "new.jpg")[0]
    rows = rows[np.argsort(-rows[:, 2])][: len(found["boxes"])]
    ours = [[box[key] for key in ("index", "score", "xmin", "ymin", "xmax", "ymax")] for box in found["boxes"]]
    np.testing.assert_allclose(np.c_[rows[:, 1:3], rows[:, 3:].clip(0, 1) * [75, 50, 75, 50]], ours, atol=1e-3)

    coco = write_boxes("other", "COCO", 10, seed=1)
    command = "test --net signs-run --data other/annotations/instances.json --json"
    tested = json.loads(say(f"{command} --mistakes worst.png"))
    assert tested["map50"] > 0.6
    say("predict --net signs-run other/images --min-score 0 --out all.json")
    if scores := by_pycocotools(coco, json.loads(Path("all.json").read_text())):
        assert [tested[name] for name in ("map", "map50", "map75")] == pytest.approx(scores)
    together = succeed([*mpich(), "-n", 2, sys.executable, "-m", "demitasse.tools", *command.split()]).out
    assert json.loads(together)["map"] == pytest.approx(tested["map"])


def by_pycocotools(coco, answers):
    try:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    except ImportError:
        return None
    ids, results = {each["name"]: each["id"] for each in coco["categories"]}, []
    for answer in answers:
        for x in answer["boxes"]:
            box = [x["xmin"], x["ymin"], x["xmax"] - x["xmin"], x["ymax"] - x["ymin"]]
            image = int(Path(answer["image"]).stem)
            results.append({"image_id": image, "category_id": ids[x["class"]], "bbox": box, "score": x["score"]})
    (truth := COCO()).dataset = {"info": {}, **coco}
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(results), "bbox")
    for step in judge.evaluate, judge.accumulate, judge.summarize:
        step()
    return list(judge.stats[:3])


def test_image_to_image(say):
    write_pairs("scans", 12, size=(32, 24))
    assert "image-to-image, since" in follow(say, "Images from images", 25)["import"]
    assert Image.open("cleaned/new.png").size == (75, 50)

    write_pairs("other", 3, seed=1, size=(42, 21))  # Wider than a tile, and lower.
    say("predict --net scans-run other/inputs --out found")

    def ratio(folder):
        files = ([f"{name}/{k}.png" for name in ("other/targets", folder)] for k in range(3))
        return np.mean([peak_signal_noise_ratio(*map(pixels, pair)) for pair in files])

    assert json.loads(say("test --net scans-run --data other --json"))["mean_psnr"] == pytest.approx(ratio("found"))
    assert ratio("found") > ratio("other/inputs") + 1

    save("tile.png", pixels("scans/inputs/0.png")[:, :24])
    say("predict --net scans-run tile.png --out one.png")
    expected = from_onnx("scans-model", "tile.png").transpose(1, 2, 0).clip(0, 1) * 255
    np.testing.assert_allclose(pixels("one.png"), expected, atol=0.51)
    assert "add --out" in say("predict --net scans-run new.jpg", 1)


@pytest.mark.parametrize("model", ["unet", "resnet8", "convnext"])
def test_nets_of_the_zoo_take_each_head(model, say):
    write_masks("a", 3)
    write_boxes("b", "VOC", 3)
    write_pairs("c", 3)
    for data, answer in ("a", "prob"), ("b", "detections"), ("c", "image"):
        say(f"import {model} --data {data} --size 32 --out {data}-model")
        shape = json.loads(say(f"check --net {data}-model/deploy.prototxt --json"))["blobs"][answer]
        assert shape == ([1, 1, 1, 7] if data == "b" else [1, 3, 32, 32])


def test_refusals(say):
    write_masks("a", 3)
    assert "does not end in feature maps" in say("import vit --data a --size 224 --out m", 1)
    assert "does not take images" in say("import mlp --data a --out m", 1)
    assert "--classes is not for" in say("import unet --data a --classes 3 --out m", 1)
    assert "no images with boxes" in say("import unet --data a --task detection --out m", 1)
    Path("a/masks").rename("a/gt")
    assert "--task segmentation or --task image-to-image" in say("import unet --data a --out m", 1)
    save("a/gt/1.png", np.ones((4, 4)))
    assert "another size than its image" in say("import unet --data a --task segmentation --out m", 1)


def test_only_the_head_learns_when_frozen(say):
    write_masks("a", 3)
    say(f"import {MODEL} --data a --freeze --test-share 0 --out m")
    layers = read_net("m/net.prototxt").layer
    assert [[x.lr_mult for x in layer.param] for layer in layers if layer.type == "Convolution"][:3] == [[0], [0], []]
    assert [layer.type for layer in layers].count("MaskData") == 1


@pytest.mark.parametrize("write", [write_masks, write_pairs, lambda root, count: write_boxes(root, "COCO", count)])
def test_the_sheet_of_samples(write, say):
    write("a", 3)
    say(f"import {MODEL} --data a --out m")
    say("draw --net m/net.prototxt --samples 9 --out sheet.png")
    sheet = pixels("sheet.png").reshape(-1, 3).astype(int)
    assert (np.abs(sheet - (220, 70, 30)).max(1) < 40).sum() > 2000  # The discs are red.
    assert [(sheet == color).all(1).any() for color in palette(3)[1:]] == [write is not write_pairs] * 2
    assert "no data layer" in say("draw --net m/deploy.prototxt --samples 9", 1)
