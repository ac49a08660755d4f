"""Lists and class folders, as people write and arrange them."""

import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, write_image

from demitasse.common.errors import DemitasseError
from demitasse.data import class_names
from demitasse.data.sources.classes import read_names
from demitasse.proto import read_net

pytestmark = pytest.mark.usefixtures("in_tmp_path")

CLEAN = "Set 1/a.png 3\nSet 1/café 2.png 0\n"


@pytest.fixture(autouse=True)
def _images(in_tmp_path):
    write_image("Set 1/a.png", [[1]])
    write_image("Set 1/café 2.png", [[2]])


def batch(text, options="", more="", **keywords):
    Path("list").write_bytes(text if isinstance(text, bytes) else text.encode())
    settings = f'image_data_param {{ source: "list" batch_size: 2 is_color: false {options} }} {more}'
    data, *labels = feed_for("ImageData", settings, **keywords).next()
    return data.ravel().tolist(), *(top.tolist() for top in labels)


def folders(source):
    return feed_for("ImageData", f'image_data_param {{ source: "{source}" batch_size: 3 is_color: false }}')


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \r\n\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.upper(),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("Set", "\ufeffSet") + "\x1a",
        CLEAN.replace("png ", "png\t"),
        CLEAN.replace("png ", "png, "),
        "Training set\n\nfile label\n" + CLEAN,
        'sep=;\n"path";"label";\n"Set 1/a.png";"3";\n;;\n"Set 1/café 2.png";"0";',
    ],
)
def test_ways_of_saving_a_list(text):
    assert batch(text) == ([1, 2], [3, 0])


@pytest.mark.parametrize("name", ["½", "São猫", "IMG_001°", "€"])
def test_short_utf_8_is_never_taken_for_windows_1252(name):
    Path("names").write_bytes(name.encode())
    assert read_names(Path("names")) == [name]


def test_quoted_fields_are_read_as_csv():
    write_image('a, "b".png', [[7]])
    assert batch('"a, ""b"".png",1\nSet 1/a.png,2') == ([7, 1], [1, 2])


def test_a_binary_file_is_no_list():
    with pytest.raises(DemitasseError, match="this is not a list file"):
        batch(Path("Set 1/a.png").read_bytes())


def test_accents_under_the_c_locale():
    batch(CLEAN)
    write_image("é/ü/ñ.png", [[5]])
    text = 'layer { name: "b" type: "ImageData" top: "b" image_data_param { source: "é" is_color: false } }'
    Path("net.prototxt").write_bytes(Path("net.prototxt").read_bytes() + text.encode())
    script = """if True:
        from demitasse.data import class_names, open_feed
        from demitasse.proto import read_net
        layers = read_net("net.prototxt").layer
        print(ascii([[open_feed(n, train=True, seed=0).next()[0].sum().item(), class_names(n)] for n in layers]))"""
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120)
    assert done.stdout.strip() == ascii([[3.0, None], [5.0, ["ü"]]]), done.stderr


def test_letter_case_is_not_guessed_between_two_files():
    write_image("Set 1/A.png", [[9]])
    assert batch("Set 1/A.png 0\nSet 1/a.png 0")[0] == [9, 1]
    with pytest.raises(DemitasseError, match="cannot find"):
        batch("Set 1/a.PNG 0")


def test_a_missing_file_is_refused_at_the_start_unless_it_may_be_skipped():
    text = CLEAN * 50 + "gone.png 1"
    with pytest.raises(DemitasseError, match=r'cannot find "gone.png" \(.*list:101\)'):
        batch(text)
    assert batch(text, more="feed_param { skip_damaged: true }")[0] == [1, 2]


def test_several_labels_fill_one_top_or_one_each():
    text = "Set 1/a.png 1 -2.5 3\nSet 1/café 2.png 4 5 6e1"
    assert batch(text)[1:] == ([[1, -2.5, 3], [4, 5, 60]],)
    assert batch(text, tops="xabc")[1:] == ([1, 4], [-2.5, 5], [3, 60])
    assert batch(text, "skip_columns: 2")[1:] == ([3, 60],)
    assert batch(text, tops=["x"])[0] == [1, 2]
    with pytest.raises(DemitasseError, match=r"list:1: this line ends in 3 labels, where 2 are expected"):
        batch(text, tops="xab")


def test_a_number_at_the_end_of_a_files_name_is_no_label():
    write_image("scan 7", [[7]])
    assert batch("scan 7 1\nSet 1/a.png 2") == ([7, 1], [1, 2])
    assert batch("Set 1/a.png 2\nscan 7 1") == ([1, 7], [2, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Set 1/a.png cat", '1: the label "cat" is not a number'),
        ("Set 1/a.png 1\nSet 1/a.png 1 2", "2: this line ends in 2 labels, where 1"),
        ("Set 1/a.png 1 2\nSet 1/a.png 1", "2: this line ends in 1 labels, where 2"),
        ("Set 1/a.png 1e99", "1: a label is too large"),
        ("Set 1/a.png;3,6", "1: .*label"),
        (CLEAN + "file label", '3: the label "label"'),
    ],
)
def test_doubtful_labels_are_refused(text, message):
    with pytest.raises(DemitasseError, match=f"list:{message}"):
        batch(text)


def test_raw_files():
    Path("x").write_bytes(bytes(range(6)))
    Path("short").write_bytes(bytes(5))
    options, shape = "raw: true skip_columns: 3", "feed_param { shape { dim: [3, 1, 2] } }"
    assert batch("x 1 2 6 9", options, shape) == ([0, 3, 1, 4, 2, 5] * 2, [9, 9])
    with pytest.raises(DemitasseError, match=r'"short" .* has the wrong size'):
        batch("short 1 2 6 9", options, shape)
    with pytest.raises(DemitasseError, match="do not tell their shape"):
        batch("x 1 2 6 9", options)


def test_class_folders(caplog):
    for value, name in enumerate(["dog/deep/c.PNG", "cat/b.png", "cat/a.png", "cat/.d.png", ".cache/e.png", "f.png"]):
        write_image(f"pets/{name}", [[value]])
    Path("pets/cat/notes.txt").touch()
    os.symlink("..", "pets/dog/deep/up")
    feed = folders("pets")
    assert [top.ravel().tolist() for top in feed.next()] == [[2, 1, 0], [0, 0, 1]]
    assert (feed.size, class_names(read_net("net.prototxt").layer[0])) == (3, ["cat", "dog"])
    assert "2 files are left out" in caplog.text


def test_classes_are_numbered_by_value_or_by_a_file():
    for name in ("10", "2", "1"):
        write_image(f"digits/{name}/x.png", [[int(name)]])
    np.testing.assert_array_equal(folders("digits").next()[0].ravel(), [1, 2, 10])
    Path("digits/labels.txt").write_text("10\n7\n2\n1\n")
    assert folders("digits").next()[1].tolist() == [3, 2, 0]
    Path("digits/labels.txt").write_text("10\n")
    with pytest.raises(DemitasseError, match='the class folder "1" is not named'):
        folders("digits")


def test_other_arrangements_of_folders_are_refused():
    for part in ("train", "val"):
        write_image(f"both/{part}/cat/x.png", [[0]])
    with pytest.raises(DemitasseError, match=r"(?s)not classes.*both/train"):
        folders("both")
    with pytest.raises(DemitasseError, match="no class folders"):
        folders("Set 1")
