"""Classes, labels, regression and text: from a table to a model, a score, a prediction and an ONNX file."""

import csv
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from data_files import write_image
from mpi_jobs import mpich, succeed
from onnx_checks import run_onnx
from PIL import Image
from sklearn import metrics
from task_files import tutorial_commands, write_colour_model, write_onnx, write_tokenizer, write_word_model

from demitasse.data import Preprocessor
from demitasse.data.images.drawing import sheet
from demitasse.nets.deploy.record import read_record
from demitasse.proto import read_net
from demitasse.tools.main import main

NAMES = "=red", "green", "blue"
COLOURS = np.random.default_rng(0).integers(256, size=(60, 3))
FILES = [f"photos/{index:02}.png" for index in range(len(COLOURS))]
MODEL = "timm/resnet18.a1_in1k"
"""A folder of this name stands in for the hub's model."""


@pytest.fixture(autouse=True)
def _photos(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    for file, colour in zip([*FILES, "new.jpg"], [*COLOURS, (250, 240, 10)], strict=True):
        write_image(file, np.broadcast_to(colour, (6, 9, 3)))
    write_colour_model(f"{MODEL}/model.onnx")


@pytest.fixture
def say(capsys):
    def run(command, status=0):
        words = shlex.split(command) if isinstance(command, str) else command
        assert main([*words, *["--seed", "1"] * (words[0] == "train")]) == status, capsys.readouterr().err
        said = capsys.readouterr()
        return said.err if status else said.out

    return run


def write_table(path, headings, *columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([headings.split(","), *zip(*columns, strict=True)])


def follow(say, heading):
    commands = tutorial_commands(heading)
    assert [words[0] for words in commands] == ["import", "train", "test", "predict", "export"]
    return {words[0]: say(words) for words in commands}


def from_onnx(name):
    prepare = Preprocessor(read_net(f"{name}/net.prototxt").layer[1])
    (answers,) = run_onnx(onnx.load(f"{name}.onnx"), {"data": [prepare(file) for file in FILES]}).values()
    return answers


def scores_of(tested, key):
    return [entry[key] for entry in tested["classes"]]


def test_classes_from_a_table(say):
    labels = [NAMES[k] for k in COLOURS.argmax(1)]
    write_table("t.csv", "id,file,colour", range(60), FILES, labels)
    assert 'task:    classes, since "colour" names a class' in say(f"import {MODEL} --data t.csv --freeze --out m")
    say("train --solver m/solver.prototxt --out run")
    assert read_record("run/final.caffemodel").task == "classes"
    assert "Tested on 12 samples" in say("test --net run")
    assert json.loads(say("test --net run --json"))["accuracy"] > 0.8

    labels[:9] = ["green"] * 9
    write_table("other.csv", "Class,path", labels, FILES)
    tested = json.loads(say("test --net run --data other.csv --per-class --mistakes worst.csv"))
    best = [each["top"][0]["class"] for each in json.loads(say("predict --net run --json photos"))]
    assert scores_of(tested, "f1") == pytest.approx(metrics.f1_score(labels, best, average=None))
    assert tested["mean_f1"] == pytest.approx(metrics.f1_score(labels, best, average="macro"))
    rows = list(csv.DictReader(Path("worst.csv").read_text().splitlines()))
    wrong = {file for file, a, b in zip(FILES, labels, best, strict=True) if a != b}
    assert {row["sample"].split('"')[1] for row in rows} == wrong
    assert (errors := [float(row["error"]) for row in rows]) == sorted(errors, reverse=True)
    assert any(row["answer"].startswith("'=red") for row in rows)

    say("test --net run --data other.csv --mistakes worst.png")
    worst = COLOURS[FILES.index(rows[0]["sample"].split('"')[1])]
    assert Image.open("worst.png").getpixel((50, 50)) == tuple(worst)


def test_captions_have_accents():
    acute, grave = (sheet([([Image.new("RGB", (9, 9))], text)]).tobytes() for text in "éè")
    assert acute != grave


def test_other_class_folders_are_matched_by_name(say):
    for index, colour in enumerate(COLOURS):
        write_image(f"all/{NAMES[colour.argmax()]}/{index}.png", np.broadcast_to(colour, (6, 9, 3)))
    write_image("some/Green/a.png", np.broadcast_to((0, 255, 0), (5, 5, 3)))
    say("convert images all data")
    for data, flags in ("data", ""), ("all", "--test-share 0.5"):
        say(f"import {MODEL} --data {data} {flags} --freeze --out {data}-model")
        say(f"train --solver {data}-model/solver.prototxt --out {data}-run")
        tested = json.loads(say(f"test --net {data}-run --data some --per-class"))
        assert tested["confusion"] == [[0, 0, 0], [0, 0, 0], [0, 0, 1]]
        assert "Tested on 60 samples" in say(f"test --net {data}-run --data data")
    assert "no test data" in say("test --net data-run", status=1)
    Path("some/Green").rename("some/grean")
    assert 'did you mean "green"' in say("test --net all-run --data some", status=1)


def test_the_folder_of_an_import_predicts_and_tests(say):
    Path(MODEL, "config.json").write_text(json.dumps({"label_names": NAMES}))
    say(f"import {MODEL} --out m")
    assert json.loads(say("predict --net m --json new.jpg"))[0]["top"][2]["class"] == "blue"
    write_table("t.csv", "file,colour", ["new.jpg"], ["blue"])
    assert json.loads(say("test --net m --data t.csv --json"))["accuracy"] == 0
    say("import lenet --classes 2 --out fresh")
    assert "train it first" in say("predict --net fresh new.jpg", status=1)


def test_labels(say):
    truths = COLOURS > 128
    write_table("tags.csv", "photo,tags", FILES, [";".join(np.array(NAMES)[row]) for row in truths])
    printed = follow(say, "Several labels for each photo")
    assert "task:    labels" in printed["import"]
    assert "=red|green" in printed["predict"]
    assert json.loads(say("test --net tags-run --json"))["mean_average_precision"] > 0.9

    names, truths = sorted(NAMES), truths[:, np.argsort(NAMES)] ^ (np.arange(60) % 7 == 0)[:, None]
    write_table("other.csv", "photo,tags", FILES, ["|".join(np.array(names)[row]) for row in truths])
    tested = json.loads(say("test --net tags-run --data other.csv --per-class"))
    chances = np.array(
        [[row[name] for name in names] for row in json.loads(say("predict --net tags-run --json photos"))]
    )
    assert scores_of(tested, "f1") == pytest.approx(metrics.f1_score(truths, chances > 0.5, average=None))
    assert tested["mean_average_precision"] == pytest.approx(metrics.average_precision_score(truths, chances))
    np.testing.assert_allclose(from_onnx("tags"), chances, atol=1e-5)
    assert say("predict --net tags-run --csv new.jpg").startswith("image,labels,'=red,blue,green\nnew.jpg,'=red|green,")


def test_equal_scores_share_their_precision():
    from demitasse.tools.tasks.labels import LabelMetrics

    answers, truths = np.random.default_rng(0).integers(3, size=(2, 40)) - 1.0
    found = LabelMetrics.scores(None, answers, truths)["average_precision"]
    assert found == pytest.approx(metrics.average_precision_score(truths > 0, answers))


@pytest.mark.parametrize("columns", [1, 2])
def test_regression(say, columns):
    values = (COLOURS @ [[100, 0], [0, 0.001], [-50, 0.002]] + [50000, 0])[:, :columns]
    write_table("ages.csv", ",".join(["photo", "a", "b"][: 1 + columns]), FILES, *values.T)
    assert follow(say, "Numbers from photos")["predict"].startswith("image,a")
    assert json.loads(say("test --net ages-run --json"))["mean_r2"] > 0.7

    command = "test --net ages-run --data ages.csv --per-class --mistakes worst.png"
    tested = json.loads(say(command))
    say("predict --net ages-run --out p.csv photos")
    answers = np.loadtxt("p.csv", delimiter=",", skiprows=1, usecols=range(1, 1 + columns), ndmin=2)
    errors = metrics.mean_absolute_error(values, answers, multioutput="raw_values")
    assert scores_of(tested, "absolute_error") == pytest.approx(errors, rel=1e-3)
    assert tested["mean_r2"] == pytest.approx(metrics.r2_score(values, answers))
    np.testing.assert_allclose(from_onnx("ages"), answers, rtol=1e-4)
    if columns == 2:
        together = succeed([*mpich(), "-n", 2, sys.executable, "-m", "demitasse.tools", *command.split()]).out
        assert json.loads(together)["mean_r2"] == pytest.approx(tested["mean_r2"])


def write_reviews():
    random = np.random.default_rng(0)
    words = [[("bad", "good")[k % 2], *random.choice(["film", "plot", "a"], 1 + k % 5)] for k in range(60)]
    texts, labels = [" ".join(each) for each in words], ["no", "yes"] * 30
    write_table("reviews.csv", "stars,review,label", range(60), texts, labels)
    return texts, labels


def test_text(say):
    write_word_model("sentence-transformers/all-MiniLM-L6-v2")
    texts, labels = write_reviews()
    assert 'task:    text, since "review" holds texts' in follow(say, "Classes of texts")["import"]
    assert json.loads(say("test --net reviews-run --json"))["accuracy"] > 0.9

    labels[:5] = ["yes"] * 5
    Path("other.jsonl").write_text(
        "\n".join(json.dumps({"text": a, "y": b}) for a, b in zip(texts, labels, strict=True))
    )
    tested = json.loads(say("test --net reviews-run --data other.jsonl --per-class"))
    assert "no images to draw" in say("test --net reviews-run --mistakes worst.png", status=1)
    Path("reviews").rename("moved")  # The run has the tokenizer in its record.
    predicted = json.loads(say("predict --net reviews-run --json reviews.csv"))
    assert [each["text"] for each in predicted] == texts
    best = [each["top"][0]["class"] for each in predicted]
    assert scores_of(tested, "f1") == pytest.approx(metrics.f1_score(labels, best, average=None))
    assert say(["predict", "--net", "reviews-run", "--csv", "=good"]).splitlines()[1].startswith("'=good,1,1,yes")

    model = onnx.load("reviews.onnx")
    content = {each.key: each.value for each in model.metadata_props}["tokenizer"]
    tokens = [each.ids for each in pytest.importorskip("tokenizers").Tokenizer.from_str(content).encode_batch(texts)]
    chances = run_onnx(model, {"input_ids": tokens})["prob"]
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT64
    np.testing.assert_allclose(chances.max(1), [each["top"][0]["score"] for each in predicted], atol=1e-5)


def test_a_classifier_of_texts_keeps_its_classes_or_gets_new_ones(say):
    graph = """(int64[N, 4] x) => (float[N, 3] y) {
        w = Gather(e, x) m = ReduceMean<axes=[1], keepdims=0>(w) s = MatMul(m, v) y = Softmax(s) }"""
    write_onnx("own/model.onnx", graph, e=np.eye(8) * 9, v=np.eye(8)[:, [2, 3, 4]])
    Path("own/config.json").write_text(json.dumps({"id2label": {"0": "yes", "1": "no", "2": "maybe"}}))
    write_reviews()
    assert "--tokenizer" in say("import own --task text --out m", status=1)
    write_tokenizer("own/tokenizer.json")
    say("import own --task text --out m")
    assert json.loads(say("predict --net m --json bad"))[0]["top"][0]["class"] == "no"
    assert "maybe" in say("test --net m --data reviews.csv")
    say("import own --data reviews.csv --out fresh")
    say("train --solver fresh/solver.prototxt --max-iter 2 --out run")
    assert len(json.loads(say("predict --net run --json bad"))[0]["top"]) == 2


def test_a_net_of_the_zoo_learns_from_a_table(say):
    write_table("t.csv", "file,light", FILES, COLOURS @ [0.3, 0.59, 0.11])
    assert "task:    regression" in say("import lenet --data t.csv --size 16 --out m")
    say("train --solver m/solver.prototxt --epochs 8 --out run")
    assert json.loads(say("test --net run --json"))["mean_r2"] > 0.5


@pytest.mark.parametrize(
    ("headings", "rows", "flags", "words"),
    [
        ("a,b", ["1,0", "1,1", "0,0"], "", "task:    labels"),
        ("a,b", ["1,20", "3,1", "7,0"], "", "task:    regression"),
        ("label", ["3", "5", "3"], "", "task:    classes"),
        ("a,b", ["x,2.5", "z,1", "x,3"], "--target B", "task:    regression"),
        ("age", ["3", "5", "3"], "", "--task classes or --task regression"),
        ("seen", ["sun", "", "sea"], "", "is empty on line 3"),
        ("seen", ["sun", "sun sea", "sea"], "", "--task classes or --task labels"),
        ("a,b", ["u,2.5", "z,1", "u,3"], "", "give --target"),
        ("price", ["$3", "$5", "$3"], "", 't.csv:2: "$3" in "price" is not a number'),
        ("a", ["u", "z", "u"], "--target c", 'no column "c"'),
        ("a", ["u", "z", "u"], "--task text", "not for the images"),
        ("a", ["u", "z", "u"], "--length 9", '--length is not for the task "classes"'),
    ],
)
def test_the_task_is_stated_or_the_doubt_named(say, headings, rows, flags, words):
    Path("t.csv").write_text("\n".join([f"file,{headings}", *map(",".join, zip(FILES, rows, strict=False))]))
    refused = not words.startswith("task:")
    assert words in say(f"import {MODEL} --data t.csv --out m {flags}", status=int(refused))
    assert Path("m").exists() != refused
