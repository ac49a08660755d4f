"""Caffe's converters, with their own flags."""

import logging
from pathlib import Path

import lmdb
import numpy as np
import pytest
from data_files import write_idx, write_image
from detection_files import write_detection_set

from demitasse import io
from demitasse.proto import caffe_pb2 as pb
from demitasse.tools import glog
from demitasse.tools.programs.__main__ import main

PIXELS = np.random.default_rng(0).integers(256, size=(6, 4, 8, 3), dtype=np.uint8)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a program in this process, and gives its log."""

    def run(line, status=0):
        monkeypatch.setattr(glog.LOG, "handlers", [])
        monkeypatch.setattr(glog.LOG, "propagate", True)
        capsys.readouterr()
        assert main(*line.split()) == status
        output, log = capsys.readouterr()
        assert not output
        return log

    yield run
    glog.LOG.setLevel(logging.NOTSET)


@pytest.fixture
def _images():
    for index, image in enumerate(PIXELS):
        write_image(f"images/my {index}.png", image)
    Path("list.txt").write_text("".join(f"my {index}.png {index}\n" for index in range(len(PIXELS))))


def records(folder, kind=pb.Datum):
    with lmdb.open(folder, readonly=True, lock=False) as database, database.begin() as transaction:
        return {key.decode(): kind.FromString(value) for key, value in transaction.cursor()}


def pixels(folder):
    return np.array([io.datum_to_array(datum) for datum in records(folder).values()])


@pytest.mark.usefixtures("_images")
def test_images_and_their_mean(run):
    run("convert_imageset --resize_height=0 --resize_width=0 --noshuffle -check_size images/ list.txt db")
    assert [(key, x.label) for key, x in records("db").items()] == [(f"{i:08}_my {i}.png", i) for i in range(6)]
    expected = PIXELS[..., ::-1].transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(pixels("db"), expected)
    for _ in range(2):
        log = run("compute_image_mean -backend=lmdb db mean.mat")
    assert f"mean_value channel [2]: {expected[:, 2].mean():g}" in log
    mean = io.blobproto_to_array(pb.BlobProto.FromString(Path("mean.mat").read_bytes()))
    np.testing.assert_allclose(mean, expected.mean(axis=0)[None], rtol=1e-6)
    assert "there is a database here" in run("convert_imageset images/ list.txt db", 1)


@pytest.mark.usefixtures("_images")
def test_resizing_samples_between_pixels_as_caffe_does(run):
    run("convert_imageset -resize_height 1 -resize_width 2 images/ list.txt db")
    expected = PIXELS[:, 1:3, [[1, 2], [5, 6]], ::-1].mean(axis=(1, 3)).transpose(0, 2, 1)
    np.testing.assert_allclose(pixels("db")[:, :, 0], expected, atol=1)


@pytest.mark.usefixtures("_images")
@pytest.mark.parametrize(("flag", "start"), [("--encoded", b"\x89PNG"), ("--encode_type=jpg", b"\xff\xd8")])
def test_shuffled_gray_and_encoded(run, flag, start):
    assert "not LevelDB" in run(
        f"convert_imageset --shuffle --gray=true {flag} -backend leveldb images list.txt a.leveldb"
    )
    found = records("a.leveldb").values()
    assert sorted(labels := [datum.label for datum in found]) == list(range(6)) != labels
    assert all(datum.data.startswith(start) for datum in found)
    assert pixels("a.leveldb").shape == (6, 1, 4, 8)


@pytest.mark.usefixtures("_images")
def test_bad_images_are_named(run):
    Path("images/my 1.png").write_text("no image")
    Path("images/my 2.png").unlink()
    write_image("images/my 3.png", PIXELS[0, :2])
    log = run("convert_imageset images/ list.txt db")
    assert "my 1.png" in log
    assert "my 2.png" in log
    assert [datum.label for datum in records("db").values()] == [0, 3, 4, 5]
    assert '"my 3.png" is (2, 8)' in run("convert_imageset --check_size images/ list.txt other", 1)


def test_mnist_and_its_pairs(run):
    write_idx("x", np.uint8(np.arange(40).repeat(4).reshape(40, 2, 2)))
    write_idx("y", np.uint8(np.arange(40) % 3))
    run("convert_mnist_data x y db --backend=lmdb")
    assert records("db")["00000005"] == pb.Datum(channels=1, height=2, width=2, data=b"\5" * 4, label=2)
    run("convert_mnist_siamese_data x y pairs")
    first, second = pixels("pairs")[:, :, 0, 0].T
    labels = [datum.label for datum in records("pairs").values()]
    assert labels == list(first % 3 == second % 3)
    assert (len(labels), set(labels)) == (40, {0, 1})


def test_cifar(run):
    for label, name in enumerate([*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]):
        Path(f"{name}.bin").write_bytes(bytes([label]) + bytes(3072))
    run("convert_cifar_data . . lmdb")
    assert {key: x.label for key, x in records("cifar10_train_lmdb").items()} == {f"0000{i}": i for i in range(5)}
    assert [datum.label for datum in records("cifar10_test_lmdb").values()] == [5]


def test_ssd(run):
    write_detection_set(3)
    run(
        "convert_annoset --anno_type=detection --label_type=xml --label_map_file=map.prototxt --check_label=True "
        "--min_dim=0 --max_dim=0 --resize_height=0 --resize_width=0 --backend=lmdb --shuffle=False --check_size=False "
        "--encode_type= --encoded=True --gray=False set/ list.txt again"
    )
    assert records("again", pb.AnnotatedDatum) == records("db", pb.AnnotatedDatum)
    run("get_image_size set list.txt names.txt")
    assert Path("names.txt").read_text().startswith("my 0 40 48\n")
