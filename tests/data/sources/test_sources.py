"""Databases, image lists and IDX files, whole and damaged."""

import os
import shutil
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from data_files import encoded, feed_for, raw_datum, write_idx, write_leveldb, write_lmdb
from PIL import Image

from demitasse.common.errors import DemitasseError
from demitasse.data import class_names
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net

pytestmark = pytest.mark.usefixtures("in_tmp_path")

RED = encoded([[[255, 0, 0]]])
DOT = raw_datum([[[7]]])


def database(options="", batch=1, transform="", source="db"):
    settings = f'data_param {{ source: "{source}" batch_size: {batch} {options} }} transform_param {{ {transform} }}'
    return feed_for("Data", settings)


def image_list(text, options="", **keywords):
    Path("list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return feed_for("ImageData", f'image_data_param {{ source: "list.txt" {options} }}', **keywords)


def image(content, options=""):
    Path("image").write_bytes(content)
    return image_list("image 0", options).next()[0][0]


def idx(images="images.gz", labels="labels", options=""):
    return feed_for("IdxData", f'idx_data_param {{ images: "{images}" labels: "{labels}" batch_size: 3 {options} }}')


def test_raw_float_and_encoded_records_mix():
    floats = pb.Datum(channels=1, height=1, width=1, float_data=[-0.5], label=1)
    write_lmdb("db", [DOT, floats, pb.Datum(data=encoded([[9]]), encoded=True, label=2)])
    data, labels = database(batch=3).next()
    assert (data.ravel().tolist(), labels.tolist()) == ([7, -0.5, 9], [0, 1, 2])


@pytest.mark.parametrize(
    ("options", "transform", "pixels"),
    [
        ("", "force_gray: true", [76, 9]),
        ("", "force_color: true", [0, 0, 255, 9, 9, 9]),
        ("force_encoded_color: true", "", [0, 0, 255, 9, 9, 9]),
    ],
)
def test_encoded_records_take_the_channels_asked_for(options, transform, pixels):
    write_lmdb("db", [pb.Datum(data=content, encoded=True) for content in (RED, encoded([[9]]))])
    assert database(options, 2, transform).next()[0].ravel().tolist() == pixels


def test_sizes_vary_only_in_a_batch_of_one():
    write_lmdb("db", [DOT, raw_datum(np.ones((1, 2, 3)))])
    single = database()
    assert [single.next()[0].shape for _ in range(2)] == [(1, 1, 1, 1), (1, 1, 2, 3)]
    with pytest.raises(DemitasseError, match=r"record '00001' of db is \(1, 2, 3\)"):
        database(batch=2).next()


@pytest.mark.parametrize(
    "record", [b"\xff\xff", b"", pb.Datum(channels=1, height=1, width=1, data=b"ab"), pb.Datum(encoded=True)]
)
def test_a_bad_record_fails_its_own_batch(record):
    write_lmdb("db", [DOT, DOT, record, DOT])
    feed = database()
    assert [feed.next()[0].item() for _ in range(2)] == [7, 7]
    with pytest.raises(DemitasseError, match="record '00002' of db"):
        feed.next()
    assert feed.position == 2


def test_a_database_opens_twice_and_without_a_lock():
    write_lmdb("db", [DOT])
    os.remove("db/lock.mdb")
    os.symlink("db", "link")
    feeds = [database(), database("backend: LMDB", source="link"), database(source="db/data.mdb")]
    assert [feed.next()[0].item() for feed in feeds] == [7, 7, 7]
    assert os.listdir("db") == ["data.mdb"]


def test_a_database_reopens_while_a_dropped_feed_lets_go_of_it():
    write_lmdb("db", [DOT])
    assert {database().next()[0].item() for _ in range(200)} == {7}


def test_a_rebuilt_database_is_read_afresh():
    write_lmdb("db", [DOT])
    old = database()
    shutil.rmtree("db")
    write_lmdb("db", [DOT, DOT])
    assert (old.size, database().size) == (1, 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "not a database"),
        ({"CURRENT": b""}, "cannot read the database"),
        ({"data.mdb": b"x" * 9000}, "cannot read the database"),
    ],
)
def test_other_folders_are_refused(files, message):
    os.mkdir("db")
    for name, content in files.items():
        Path("db", name).write_bytes(content)
    with pytest.raises(DemitasseError, match=message):
        database()


def test_bad_databases_are_refused():
    write_lmdb("empty", [])
    write_lmdb("cut", [raw_datum(np.ones((3, 99, 99)))] * 9)
    os.truncate("cut/data.mdb", os.path.getsize("cut/data.mdb") // 2)
    with pytest.raises(DemitasseError, match="holds no samples"):
        database(source="empty")
    with pytest.raises(DemitasseError, match="cut short"):
        database(source="cut")


@pytest.mark.parametrize(("write", "wrong"), [(write_lmdb, "LEVELDB"), (write_leveldb, "LMDB")])
def test_the_format_is_detected(write, wrong, caplog):
    write("db", [DOT, raw_datum([[[8]]])])
    assert database(batch=3).next()[0].ravel().tolist() == [7, 8, 7]
    assert not caplog.text
    assert database(f"backend: {wrong}").next()[0].item() == 7
    assert "whatever backend says" in caplog.text


def test_a_leveldb_opens_twice_and_is_never_written_to(monkeypatch):
    write_leveldb("db", [DOT, raw_datum([[[8]]])])
    before = {file: file.read_bytes() for file in Path("db").iterdir()}
    os.mkdir("temporary")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    feeds = [database("prefetch: 0", batch=2) for _ in range(2)]
    assert [feed.next()[0].ravel().tolist() for feed in feeds] == [[7, 8], [7, 8]]
    del feeds
    assert {file: file.read_bytes() for file in Path("db").iterdir()} == before
    assert not os.listdir("temporary")


def test_a_leveldb_needs_its_extra(monkeypatch):
    write_leveldb("db", [DOT])
    for name in ("plyvel", "plyvel_next"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(DemitasseError, match=r"demitasse\[leveldb\]"):
        database()


def test_damaged_records_may_be_skipped(caplog):
    write_lmdb("db", [b"\xff", raw_datum([[[1]]], 1), b"", raw_datum([[[3]]], 3)])
    feed = feed_for("Data", 'data_param { source: "db" batch_size: 4 } feed_param { skip_damaged: true }')
    data, labels = feed.next()
    assert data.ravel().tolist() == labels.tolist()
    assert (labels[1::2].tolist(), set(labels) <= {1, 3}) == ([1, 3], True)
    assert all(caplog.text.count(f"record '0000{index}'") == 1 for index in (0, 2))
    write_lmdb("ruined", [b"\xff"] * 3)
    with pytest.raises(DemitasseError, match="so are 100 others"):
        feed_for("Data", 'data_param { source: "ruined" batch_size: 4 } feed_param { skip_damaged: true }')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_list_layout(encoding):
    Path("my café.png").write_bytes(RED)
    feed = image_list('my café.png\t1  \r\n\r\n "my café.png"   3.5'.encode(encoding), "batch_size: 3")
    data, labels = feed.next()
    assert (data[0].ravel().tolist(), labels.tolist()) == ([0, 0, 255], [1, 3.5, 1])


@pytest.mark.parametrize("line", ["a.png cat", "a.png nan", "a.png 3,6", "a.png,1", "a.png"])
def test_bad_labels_name_their_line(line):
    with pytest.raises(DemitasseError, match=r"list.txt:3: .*label"):
        image_list(f"a.png 1\n\n{line}")


def test_labels_are_optional_without_a_label_top():
    Path("my cat.png").write_bytes(RED)
    assert image_list("my cat.png", tops=["data"]).size == 1


def test_images_are_found_beside_the_list_even_after_a_change_of_folder():
    Path("set/images").mkdir(parents=True)
    Path("set/images/n1.png").write_bytes(RED)
    Path("set/list.txt").write_text("1.png 4")
    feed = feed_for("ImageData", 'image_data_param { source: "set/list.txt" root_folder: "images/n" }')
    os.chdir("set/images")
    assert feed.next()[1].item() == 4


def test_missing_and_empty_images_name_their_line():
    Path("empty.jpg").touch()
    with pytest.raises(DemitasseError, match=r'cannot find "absent.jpg" \(.*list.txt:2\)'):
        image_list("\nabsent.jpg 0")
    with pytest.raises(DemitasseError, match=r'cannot decode "empty.jpg" \(.*list.txt:1\)\n  found:    it is empty'):
        image_list("empty.jpg 0")


def test_a_truncated_jpeg_warns(caplog):
    content = encoded(np.random.default_rng(0).integers(256, size=(64, 64)), "JPEG")
    np.testing.assert_array_equal(image(content[: len(content) // 2])[:, :8], image(content)[:, :8])
    assert "is cut short" in caplog.text


@pytest.mark.parametrize(
    ("picture", "kind", "bgr"),
    [
        (Image.new("1", (1, 1), 1), "PNG", [255, 255, 255]),
        (Image.new("LA", (1, 1), (9, 0)), "PNG", [9, 9, 9]),
        (Image.new("P", (1, 1), (1, 2, 3)), "PNG", [3, 2, 1]),
        (Image.new("RGBA", (1, 1), (1, 2, 3, 0)), "PNG", [3, 2, 1]),
        (Image.new("CMYK", (1, 1), (0, 255, 255, 0)), "TIFF", [0, 0, 255]),
        (Image.new("I;16", (1, 1), 0x8040), "PNG", [128, 128, 128]),
    ],
)
def test_kinds_of_pixel(picture, kind, bgr):
    assert image(encoded(picture, kind)).ravel().tolist() == bgr


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_an_image_past_the_limit_is_refused_by_its_header(side):
    header = b"IHDR" + struct.pack(">II", side, side) + RED[24:29]
    with pytest.raises(DemitasseError, match="more pixels than the limit"):
        image(RED[:12] + header + struct.pack(">I", zlib.crc32(header)) + RED[33:])
    with pytest.raises(DemitasseError, match="too large"):
        image(RED, f"new_height: {side} new_width: {side}")


def test_photographs_are_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: a quarter turn clockwise.
    assert image(encoded([[1, 2]], exif=exif), "is_color: false").tolist() == [[[1], [2]]]


@pytest.mark.parametrize(
    ("row", "resized"), [([0, 100], [0, 25, 75, 100]), ([0, 10, 200, 90, 50, 30], [10, 50]), ([0, 10, 20, 40], [5, 30])]
)
def test_resizing_is_bilinear_without_smoothing(row, resized):
    options = f"is_color: false new_height: 2 new_width: {len(resized)}"
    assert image(encoded([row]), options).tolist() == [[resized, resized]]


def test_resizing_needs_both_sizes():
    with pytest.raises(DemitasseError, match="go together"):
        image(RED, "new_width: 4")


@pytest.mark.parametrize(("name", "dtype", "shape"), [("i.gz", "u1", (3, 2, 4)), ("i", "f4", (3, 2, 1, 4))])
def test_idx_files(name, dtype, shape):
    images = np.arange(24, dtype=dtype).reshape(shape)
    write_idx(name, images)
    write_idx("labels", np.int16([300, 1, 2]))
    data, labels = idx(name).next()
    np.testing.assert_array_equal(data, images.reshape(3, -1, *shape[-2:]))
    assert labels.tolist() == [300, 1, 2]
    Path("labels.txt").write_text("Ankle boot\r\nBag\r\n")
    assert class_names(read_net("net.prototxt").layer[0]) == ["Ankle boot", "Bag"]


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        ("labels", "images", r"an array of shape \(2,\)"),
        ("images", "labels", "3 images in images, 2 labels in labels"),
        ("images", "", "idx_data_param.labels is missing"),
        ("net.prototxt", "labels", "an IDX file"),
        ("cut", "labels", "expected: 28 bytes"),
        ("cut.gz", "labels", "damaged gzip"),
    ],
)
def test_bad_idx_files(images, labels, message):
    write_idx("labels", np.uint8([0, 1]))
    for name in ("images", "cut", "cut.gz"):
        write_idx(name, np.ones((3, 2, 2), np.uint8))
    for name in ("cut", "cut.gz"):
        os.truncate(name, 20)
    with pytest.raises(DemitasseError, match=message):
        idx(images, labels)
