"""Folders of images with masks, targets or boxes, laid out as labelling tools do."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for
from picture_files import NAMES, PALETTE, save, scenes, write_boxes, write_pairs
from PIL import Image

from demitasse import DemitasseError
from demitasse.data.sources.annotations import read_yolo
from demitasse.data.sources.box_files import BoxFiles, holds_boxes
from demitasse.data.sources.folders import MASKS, TARGETS, holds_pairs
from demitasse.data.sources.mask_classes import find_classes
from demitasse.data.sources.mask_list import MaskList
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def touch(*paths):
    for path in paths:
        save(f"set/{path}", "")


def pairs(**holdout):
    source = MaskList(layer(**holdout))
    paths = ([source.path(k, of_label=x) for x in (False, True)] for k in range(source.size))
    return [tuple(each.relative_to(Path("set").absolute()).as_posix() for each in pair) for pair in paths]


def layer(source="set", class_name=(), **holdout):
    blocks = {"target_param": {"class_name": class_name}, "holdout_param": holdout or None}
    return pb.NodeParameter(image_data_param={"source": source}, **blocks)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}/1.jpg", "masks/{}/1.png"),
        ("{}/Images/Café 1.JPG", "{}/Labels/cafe\u0301 1.png"),
        ("{}_images/a/1.jpg", "{}_masks/a/1_mask.png"),
        ("{}2017/1.jpg", "{}2017/1-mask.png"),
        ("img_dir/{}/image_1.jpg", "ann_dir/{}/mask_1.png"),
    ],
)
def test_layouts(image, mask):
    touch(*(path.format(part) for path in (image, mask) for part in ("train", "val", "test")), "images/.DS_Store")
    for name in "train", "test":
        assert pairs(test=name == "test") == [(image.format(name), mask.format(name))]
    assert (holds_pairs(Path("set"), MASKS), holds_pairs(Path("set"), TARGETS)) == (True, False)


def test_the_lists_of_voc(caplog):
    touch(*(f"JPEGImages/{k}.jpg" for k in range(3)), "SegmentationObject/0.png")
    touch("SegmentationClass/0.png", "SegmentationClass/1.png")
    save("set/ImageSets/Segmentation/val.txt", "0\n")
    save("set/ImageSets/Main/val.txt", "1\n")
    assert pairs(test=True) == [("JPEGImages/0.jpg", "SegmentationClass/0.png")]
    assert "1 of the images have no mask, and are left out, such as JPEGImages/2.jpg" in caplog.text


def test_a_share_is_held_out():
    touch(*(f"{kind}/{k}.png" for k in range(30) for kind in ("images", "masks")))
    training, held_out = pairs(test=False), pairs(test=True)
    assert len(held_out) == 6
    assert sorted(training + held_out) == sorted(pairs()) == sorted(pairs(test=True, share=1))


def test_class_folders_are_no_pairs():
    touch("mask/1.jpg", "no_mask/1.jpg", "plain/1.jpg", "notes.txt")
    assert not holds_pairs(Path("set"), MASKS)
    assert not holds_boxes(Path("set"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["images/1.jpg", "masks/2.png"], "masks/2.png: this mask has no image"),
        (["images/1.jpg", "images/1.png", "masks/1.png"], "suits several images"),
        (["images/1.jpg", "masks/1.png", "masks/1_mask.png"], "more than one mask"),
        (["images/1.jpg"], "no images with masks"),
        (["images/1.jpg", "masks/1.png"], "too few samples"),
    ],
)
def test_refused_layouts(files, message):
    touch(*files)
    with pytest.raises(DemitasseError, match=message):
        pairs(test=False)


def with_palette(values):
    (image := Image.fromarray(np.uint8(values))).putpalette(PALETTE)
    return image


@pytest.mark.parametrize(
    ("mask", "files", "names", "classes", "ignored"),
    [
        (with_palette([[0, 2, 255]]), {}, ["0", "1", "2"], [0, 2, 255], 255),
        ([[0, 1, 2]], {"classes.txt": "a\nb"}, ["background", "a", "b"], [0, 1, 2], None),
        ([[0, 255, 0]], {}, ["background", "object"], [0, 1, 0], None),
        ([[3, 251, 255]], {"labels.txt": "crack"}, ["background", "crack"], [0, 1, 1], None),
        ([[0, 255, 128]], {"labels.txt": "a\nb\nc"}, ["a", "b", "c"], [0, 2, 1], None),
        ([[(255, 0, 0), (0, 0, 0), (0, 0, 9)]], {}, ["#000000", "#000009", "#ff0000"], [2, 0, 1], None),
        ([[(9, 0, 0), (0, 0, 0)]], {"labelmap.txt": "# x\nsky:9,0,0::\nsea:0,0,0::"}, ["sky", "sea"], [0, 1], None),
    ],
)
def test_how_masks_mark_classes(mask, files, names, classes, ignored):
    for name, content in {"masks/1.png": mask, "images/1.png": np.zeros((1, len(classes))), **files}.items():
        save(f"set/{name}", content)
    found = find_classes([Path("set/masks/1.png")], Path("set"))
    (node := layer()).mask_param.CopyFrom(found.settings)
    assert (found.names, found.ignored) == (names, ignored)
    assert MaskList(node).read(np.array([0]))[1][0].ravel().tolist() == classes


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("1.png", [[0, 7]], "1.png: this mask has the class 7"),
        ("1.png", [[0, 0]], "the masks mark nothing"),
        ("1.jpg", [[0, 2]], "JPEG blurs"),
        ("1.png", [[(9, 0, 0), (0, 9, 0)]], "cannot tell which colour"),
    ],
)
def test_refused_masks(name, mask, message):
    save(name, mask)
    save("labels.txt", "a\nb\nc")
    with pytest.raises(DemitasseError, match=message):
        find_classes([Path(name)], Path())


def test_targets_move_with_their_images():
    write_pairs("set", 4)
    shutil.copytree("set/inputs", "set/targets", dirs_exist_ok=True)
    transform = "crop_size: 24 random_resized_crop {} rotation: 20 mirror: true bgr2rgb: true"
    settings = f'image_data_param {{ source: "set" batch_size: 4 }} transform_param {{ {transform} }}'
    images, targets = feed_for("PairData", settings).next()
    np.testing.assert_allclose(targets * 255, images, atol=1e-4)


def boxes(source="set", **settings):
    files = BoxFiles(layer(source, **settings))
    tables = files.read(np.arange(files.size))[1][0]
    return [[(files.classes[int(x[0])], *np.rint(x[2:6] * [56, 40, 56, 40])) for x in table] for table in tables]


@pytest.mark.parametrize("kind", ["VOC", "COCO", "YOLO"])
def test_each_format_gives_the_same_boxes(kind):
    write_boxes("set", kind, 3)
    expected = [[(NAMES[label], *corners) for label, *corners in objects] for *_, objects in scenes(3)]
    assert holds_boxes(Path("set"))
    assert boxes() == boxes(class_name=["background", "other", *NAMES[::-1]]) == expected
    assert kind != "COCO" or boxes("set/annotations/instances.json") == expected
    with pytest.raises(DemitasseError, match=r'the class "disc" in 0\.png is not one of the net'):
        boxes(class_name=["background", NAMES[1]])


def test_a_batch_of_boxes():
    write_boxes("set", "YOLO", 2)
    save("set/labels/0.txt", "")
    save("set/labels/1.txt", "1 .5 .25 .5 .25")
    images, objects = feed_for("BoxData", 'image_data_param { source: "set" batch_size: 2 }').next()
    assert (images.shape, objects.tolist()) == ((2, 3, 40, 56), [[[[1, 2, 0, 0.25, 0.125, 0.75, 0.375, 0]]]])


def test_the_parts_of_coco():
    for part, count in ("train", 3), ("val", 2):
        write_boxes("new", "COCO", count)
        save(f"set/annotations/captions_{part}2017.json", "{}")
        Path("new/images").rename(f"set/{part}2017")
        Path("new/annotations/instances.json").rename(f"set/annotations/instances_{part}2017.json")
    files = BoxFiles(layer(test=True))
    assert [files.path(k).parent.name for k in range(files.size)] == ["val2017"] * 2


@pytest.mark.parametrize(
    "line",
    [
        "1 .5 .25 .5 .25",
        "1.0\t0,5\t0,25\t0,5\t0,25",
        "1;0,5;0,25;0,5;0,25;",
        "1,0.5,0.25,0.5,0.25",
        "1, 0.5, 0.25, 0.5, 0.25",
        "1 .25 .125 .75 .2 .5 .375",
    ],
)
def test_lines_of_yolo(line):
    save("1.txt", f"\ufeff\r\n{line}\r\n")
    assert read_yolo(Path("1.txt"), ["a", "b"]).objects == [("b", (0.25, 0.125, 0.75, 0.375), 0)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 .5 .5 .2", r"0\.txt:1: this line is no box"),
        ("0 .5 .5 .2 .2 .9", "no box"),
        ("0 20 20 8 8", "not fractions"),
        ("2 .5 .5 .2 .2", "the class 2 has no name"),
        ("0 .5 .5 -.2 .2", "ends before it begins"),
        ("0 1.4 .5 .2 .2", "lies outside"),
    ],
)
def test_refused_lines_of_yolo(line, message):
    write_boxes("set", "YOLO", 1)
    save("set/labels/0.txt", line)
    with pytest.raises(DemitasseError, match=message):
        boxes()


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("annotations", {"category_id": 5}, "annotation 1 has image_id 0, category_id 5"),
        ("images", {"file_name": "gone.png"}, 'cannot find the image "gone.png"'),
        ("images", {"width": 40, "height": 56}, "EXIF"),
    ],
)
def test_refused_files_of_coco(key, change, message):
    (coco := write_boxes("set", "COCO", 1))[key][0] |= change
    save("set/annotations/instances.json", json.dumps(coco))
    with pytest.raises(DemitasseError, match=message):
        boxes()
