"""`demitasse convert images`, `idx`, `cifar` and `mean`, and predicting on images as they were converted."""

import os
import re
import tarfile
from pathlib import Path

import lmdb
import numpy as np
import pytest
from data_files import feed_for, write_idx, write_image

from demitasse.data import Preprocessor, class_names
from demitasse.data.convert import lmdb_writer
from demitasse.proto import blob_to_array, read_binary, read_net
from demitasse.proto import caffe_pb2 as pb
from demitasse.tools.main import main

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PHOTOS = np.random.default_rng(0).integers(256, size=(12, 8, 12, 3), dtype=np.uint8)
BGR = PHOTOS[..., ::-1].transpose(0, 3, 1, 2)


@pytest.fixture(autouse=True)
def _photos(in_tmp_path):
    for index, photo in enumerate(PHOTOS):
        write_image(f"photos/{'cat' if index < 8 else 'dög'}/{index:02}.png", photo)


def convert(line):
    return main(["convert", *line.split()])


def read(source, transform=""):
    """All samples, all labels, and the layer."""
    settings = f'data_param {{ source: "{source}" batch_size: 99 }} transform_param {{ {transform} }}'
    feed = feed_for("Data", settings, train=False)
    data, labels = feed.next()
    return data[: feed.size], labels[: feed.size].tolist(), read_net("net.prototxt").layer[0]


def records(source):
    with lmdb.open(source, readonly=True, lock=False) as environment, environment.begin() as transaction:
        return {key.decode(): pb.Datum.FromString(value) for key, value in transaction.cursor()}


@pytest.mark.parametrize("flags", ["", "--store raw", "--resize 8x12 --store png --threads 3"])
def test_class_folders_keep_their_pixels_and_names(flags):
    assert convert(f"images photos db --keep-order {flags}") == 0
    data, labels, node = read("db")
    np.testing.assert_array_equal(data, BGR)
    assert (labels, class_names(node)) == ([0] * 8 + [1] * 4, ["cat", "dög"])


def test_a_split_takes_its_share_of_each_class_and_repeats(capsys):
    for out, flags in {"a": "--threads 1", "b": "--threads 2", "c": "--seed 1"}.items():
        assert convert(f"images photos {out} --test-share 0.25 {flags}") == 0
    assert "a/train: 9 records\na/test: 3 records\n2 classes" in capsys.readouterr().out
    assert records("a/train") == records("b/train") != records("c/train")
    train, test = ([key[-6:] for key in records(f"a/{part}")] for part in ("train", "test"))
    assert (len({*train, *test}), sorted(read("a/test")[1])) == (12, [0, 0, 1])
    assert train != sorted(train)


def test_files_are_stored_as_they_are_only_if_they_need_no_change():
    write_image("set/a/1.jpg", PHOTOS[0], "JPEG")
    write_image("set/a/2.jpg", PHOTOS[0, :, :, 0], "JPEG")
    write_image("set/a/3.png", np.dstack([PHOTOS[0], PHOTOS[1, :, :, 0]]))
    assert convert("images set db --keep-order") == convert("images set gray --gray") == 0
    assert next(iter(records("db").values())).data == Path("set/a/1.jpg").read_bytes()
    assert (read("db")[0].shape, read("gray")[0].shape) == ((3, 3, 8, 12), (3, 1, 8, 12))


@pytest.mark.parametrize("flags", ["--shorter-side 4", "--resize 5x4", "--resize 6 --gray", ""])
def test_prediction_prepares_an_image_as_conversion_and_the_layer_did(flags):
    assert convert(f"images photos db --keep-order {flags}") == 0
    data, _, node = read("db", "crop_size: 3 mean_value: 9 scale: 0.5")
    node.transform_param.mirror = True
    np.testing.assert_array_equal(Preprocessor(node)("photos/cat/01.png"), data[1])


def test_prediction_without_the_data_resizes_for_the_crop():
    node = pb.NodeParameter(type="Data", transform_param=pb.TransformationParameter(crop_size=20, force_gray=True))
    assert Preprocessor(node)("photos/cat/01.png").shape == (1, 20, 20)


def test_a_label_without_a_name_gets_a_notice(caplog):
    Path("list").write_text("photos/cat/00.png 1\nphotos/cat/01.png 2")
    Path("names").write_text("dog\ncat\n")
    assert convert("images list db --classes names") == 0
    assert "label 2 has no name: there are 2 class names" in caplog.text


def test_a_list_and_a_file_of_classes():
    Path("list").write_text("cat/00.png 5\ndög/09.png 2")
    Path("names").write_text("bird\ndög\ncat\n")
    assert convert("images list a --root photos --keep-order") == convert("images photos b --classes names") == 0
    assert (read("a")[1], sorted(read("b")[1]), len(class_names(read("b")[2]))) == ([5, 2], [1] * 4 + [2] * 8, 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("images absent out", 'error: cannot find "absent"'),
        ("images photos photos/out", "among the class folders"),
        ("images fractions out", "whole labels only"),
        ("images several out", "one label for each image"),
        ("images photos several/out", "cannot write the database"),
        ("images photos several --overwrite", "holds more than a database"),
        ("images photos . --overwrite", "holds more than a database"),
        ("idx several several out", "cannot read images"),
        ("cifar photos out", "pickles"),
        ("cifar several out", "cannot read the archive"),
        ("mean photos several", "give --overwrite"),
        ("mean photos absent/mean", "cannot write a file here"),
    ],
)
def test_refusals_leave_everything_as_it_was(line, message, capsys):
    Path("fractions").write_text("photos/cat/00.png 0.5")
    Path("several").write_text("photos/cat/00.png 1 2")
    before = set(Path().rglob("*"))
    assert convert(line) == 1
    assert message in capsys.readouterr().err
    assert set(Path().rglob("*")) == before


def test_a_database_is_replaced_only_on_request_and_by_a_whole_one(capsys, caplog):
    assert convert("images photos db") == 0
    before, files = records("db"), sorted(os.listdir())
    Path("photos/dög/11.png").write_bytes(b"")
    assert (convert("images photos db"), convert("images photos db --overwrite")) == (1, 1)
    assert re.search(r"(?s)give --overwrite.*11.png.*--skip-damaged", capsys.readouterr().err)
    assert (records("db"), sorted(os.listdir())) == (before, files)
    assert convert("images photos db --overwrite --skip-damaged") == 0
    assert (len(records("db")), sorted(os.listdir())) == (11, files)
    assert "11.png" in caplog.text


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_idx_in_several_transactions_and_beyond_the_first_map(dtype, monkeypatch):
    monkeypatch.setattr(lmdb_writer, "_TRANSACTION_BYTES", 100_000)
    images = np.random.default_rng(0).integers(256, size=(5, 250, 250)).astype(dtype)
    write_idx("images.gz", images)
    write_idx("labels", np.uint8([4, 3, 2, 1, 0]))
    assert convert("idx images.gz labels db") == 0
    np.testing.assert_array_equal(read("db")[0][:, 0], images)
    assert read("db")[1] == [4, 3, 2, 1, 0]


def test_cifar_10_stays_rgb_and_prediction_knows():
    image = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    os.mkdir("bin")
    for label, name in enumerate([*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]):
        Path(f"bin/{name}.bin").write_bytes(bytes([label]) + image.tobytes())
    Path("bin/batches.meta.txt").write_text("airplane\nautomobile\n\n")
    with tarfile.open("cifar.tar.gz", "w:gz") as archive:
        archive.add("bin")
    assert convert("cifar cifar.tar.gz db") == 0
    data, labels, node = read("db/train")
    assert (labels, class_names(node), (data == image).all()) == ([0, 1, 2, 3, 4], ["airplane", "automobile"], True)
    write_image("x.png", image.transpose(1, 2, 0))
    np.testing.assert_array_equal(Preprocessor(node)("x.png"), image)


def test_cifar_100_has_two_labels(capsys):
    for name in ("train.bin", "test.bin"):
        Path(name).write_bytes(bytes([3, 70]) + bytes(3072))
    assert convert("cifar . fine") == convert("cifar . coarse --coarse") == 0
    assert (read("fine/test")[1], read("coarse/test")[1]) == ([70], [3])
    os.truncate("test.bin", 3000)
    assert convert("cifar . cut") == 1
    assert "test.bin is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["photos", "db"])
def test_the_mean_and_the_printed_settings_normalise(source, capsys):
    assert convert("images photos db") == convert(f"mean {source} m.npy") == convert(f"mean {source} mean") == 0
    blob = read_binary("mean", pb.BlobProto, "mean")
    np.testing.assert_allclose(blob_to_array(blob), BGR.mean(axis=0, keepdims=True), rtol=1e-6)
    np.testing.assert_array_equal(np.load("m.npy"), blob_to_array(blob)[0])
    data = read("db", capsys.readouterr().out.rpartition("{")[2].rstrip("}\n"))[0]
    np.testing.assert_allclose([data.mean(axis=(0, 2, 3)), data.std(axis=(0, 2, 3))], [[0] * 3, [1] * 3], atol=1e-4)


def test_images_of_several_sizes_have_a_mean_image_only_when_resized(capsys):
    write_image("photos/cat/small.png", PHOTOS[0, :3])
    assert [convert(f"mean photos {rest}") for rest in ("", "mean", "mean --resize 4")] == [0, 1, 0]
    assert "small.png" in capsys.readouterr().err
