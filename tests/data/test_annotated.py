"""`demitasse convert annoset` and AnnotatedData."""

import colorsys
import struct
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, raw_datum, write_lmdb
from detection_files import voc, write_detection_set

from demitasse import DemitasseError
from demitasse.data import class_names
from demitasse.data.images.colors import distort
from demitasse.data.sources.annotations import read_annotations
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net
from demitasse.tools.main import main

SAMPLERS = "batch_sampler { sampler { min_scale: 0.4 min_aspect_ratio: 0.5 max_aspect_ratio: 2 } max_sample: 2 }"
SIZE = "resize_param { height: 60 width: 70 %s }"


@pytest.fixture(autouse=True)
def _set(in_tmp_path):
    write_detection_set(6)


def feed(transform, annotated="", batch=6, source="db", **options):
    blocks = f"transform_param {{ {transform} }} annotated_data_param {{ {annotated} }}"
    return feed_for("AnnotatedData", f'data_param {{ source: "{source}" batch_size: {batch} }} {blocks}', **options)


@pytest.mark.parametrize(
    ("transform", "batch"),
    [
        (SIZE % "interp_mode: [LINEAR, AREA, NEAREST, CUBIC]" + "expand_param { prob: 0.7 max_expand_ratio: 2 }", 6),
        (SIZE % "resize_mode: FIT_LARGE_SIZE_AND_PAD pad_value: [255, 0, 0]", 6),
        (SIZE % "resize_mode: FIT_SMALL_SIZE" + "crop_size: 50 pad: 3", 6),
        ("crop_size: 50 random_resized_crop { min_area: 0.3 }", 6),
        ("shorter_side: 50 expand_param { max_expand_ratio: 2 }", 1),
    ],
)
def test_boxes_follow_their_objects(transform, batch):
    batches, checked = feed(f"{transform} mirror: true", SAMPLERS, batch), 0
    for _ in range(24 // batch):
        images, labels = batches.next()
        for image, label, _, *corners, _ in labels[labels[..., 0] >= 0]:
            plane = images[int(image), 3 - int(label)]
            box = np.multiply(corners, plane.shape[::-1] * 2)
            if min(box[2:] - box[:2]) > 4:
                rows, columns = np.nonzero(plane > 127)
                np.testing.assert_allclose(
                    box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5
                )
                checked += 1
    assert checked > 15


def test_boxes_turn_with_their_objects():
    batches, checked = feed("resize_h: 60 resize_w: 70 rotation: 40 mirror: true"), 0
    for _ in range(4):
        images, labels = batches.next()
        for image, label, _, *corners, _ in labels[labels[..., 0] >= 0]:
            if min(corners) > 0 and max(corners) < 1:
                rows, columns = np.nonzero(images[int(image), 3 - int(label)] > 127)
                seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
                np.testing.assert_allclose(np.multiply(corners, [70, 60] * 2), seen, atol=2)
                checked += 1
    assert checked > 10


def test_batches_depend_only_on_the_seed_and_the_position():
    transform = (
        SIZE % "" + "mirror: true expand_param { max_expand_ratio: 3 } distort_param { hue_prob: 1 hue_delta: 9 }"
    )
    whole, half = feed(transform, SAMPLERS), feed(transform, SAMPLERS, 3, rank=1, ranks=2)
    (first, _), (images, labels), half.position = whole.next(), whole.next(), 6
    ours, our_labels = half.next()
    assert np.array_equal(ours, images[3:])
    assert np.array_equal(our_labels[0, 0], labels[labels[..., 0] >= 3] - np.eye(8)[0] * 3)
    assert half.last_samples().tolist() == [3, 4, 5]
    assert not np.array_equal(first, images)


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def record(*corners):
    """The bytes that SSD writes for a gray 4x4 image with one difficult object, the fifth of class 2."""
    box = b"".join(struct.pack("<Bf", number << 3 | 5, x) for number, x in enumerate(corners, 1)) + b"\x30\x01"
    group = b"\x08\x02" + field(2, b"\x08\x05" + field(2, box))
    return field(1, raw_datum(np.full((1, 4, 4), 9)).SerializeToString()) + b"\x10\x00" + field(3, group)


@pytest.mark.parametrize(
    ("transform", "row"),
    [
        ("", [0, 2, 5, 0, 0.25, 0.375, 1, 1]),
        ("crop_size: 2", [0, 2, 5, 0, 0, 0.25, 1, 1]),
        ("crop_size: 2 emit_constraint {}", [-1] * 8),
        ("crop_size: 2 emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.2 }", [0, 2, 5, 0, 0, 0.25, 1, 1]),
        ("crop_size: 2 emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.3 }", [-1] * 8),
        (SIZE % "resize_mode: FIT_SMALL_SIZE height_scale: 35 width_scale: 70", [0, 2, 5, 0, 0.5, 0.375, 2, 1]),
    ],
)
def test_the_records_of_ssd(transform, row):
    write_lmdb("theirs", [record(0, 0.25, 0.375, 1.5)])
    images, labels = feed(transform, batch=1, source="theirs", train=False).next()
    assert (set(images.ravel()), labels.tolist()) == ({9}, [[[row]]])


def test_bad_records_are_named(caplog):
    write_lmdb("bad", [record(30, 30, 60, 60), record(0, 0, np.nan, 1), raw_datum(np.ones((1, 4, 4)))])
    batches = feed("", batch=1, source="bad")
    assert "record '00000' of bad has a box (30, 30, 60, 60) that is empty or outside its image" in caplog.text
    for batches.position, message in (1, "'00001' of bad has a box .* not finite"), (2, "'00002' .* not an Annotated"):
        with pytest.raises(DemitasseError, match=message):
            batches.next()


@pytest.mark.parametrize(
    ("transform", "annotated", "message"),
    [
        ("crop_size: 9 fix_crop: true", "", "boxes cannot follow fix_crop"),
        ("resize_param { height: 5 }", "", "height and width go together"),
        ("resize_param {}", "", "needs a height and a width"),
        ("distort_param { contrast_lower: 2 contrast_upper: 1 }", "", "contrast_lower is out of range"),
        ("expand_param { max_expand_ratio: 0.5 }", "", "max_expand_ratio is out of range"),
        ("", "batch_sampler { sampler { max_scale: 2 } }", "scale is out of range"),
        ("", "", "differ in shape"),
    ],
)
def test_refusals(transform, annotated, message):
    with pytest.raises(DemitasseError, match=message):
        feed(transform, annotated).next()


@pytest.mark.parametrize("order", [0, 0.9])
def test_distortion_is_that_of_hsv(order):
    image = np.random.default_rng(0).integers(256, size=(3, 20, 1), dtype=np.uint8)
    image[:, 0] = 7
    sizes = {"brightness_delta": 40, "contrast_upper": 2, "saturation_upper": 2, "hue_delta": 60}
    settings = pb.DistortionParameter(**sizes, **{f"{name.split('_')[0]}_prob": 0.5 for name in sizes})
    got = distort(image, settings, np.array([0, 0.25, 0, 0.6, 0, 0.7, 0, 0.1, order, 0, 0, 0, 0]))
    before, after = (1, 1.2) if order else (1.2, 1)
    for pixel, result in zip(image[::-1, :, 0].T, got[::-1, :, 0].T, strict=True):
        hue, saturation, value = colorsys.rgb_to_hsv(*((pixel - 20.0).clip(0) * before).clip(0, 255))
        expected = np.multiply(colorsys.hsv_to_rgb((hue - 48 / 180) % 1, min(saturation * 1.4, 1), value), after)
        np.testing.assert_allclose(result, expected.clip(0, 255), atol=0.51)


def convert(content, flags=""):
    Path("set/one").write_text(content)
    Path("one.txt").write_text('"my 0.png"\tone\r\n')
    return main(f"convert annoset set/ one.txt one --label_map_file=map.prototxt {flags}".split())


@pytest.mark.parametrize(
    ("content", "flags", "shape"),
    [
        (voc([("green", 12, 10.0, 24, 40)]), "--gray=True --encoded=False --encode_type= --max_dim=24", (1, 20, 24)),
        (voc([("green", 2, 2, 4, 8)], "<size><width>8</width><height>8</height></size>"), "--min_dim 80", (3, 80, 96)),
        ('{"annotation": [{"category_id": "green", "bbox": [12, 10, 12, 30]}]}', "--label_type=json", (3, 40, 48)),
        ("2 12 10 24 40\n", "--label_type=txt --resize_height=5 --resize_width=6 --encode_type=jpg", (3, 5, 6)),
    ],
)
def test_each_kind_of_annotation(content, flags, shape):
    assert convert(content, flags) == 0
    images, labels = feed("", batch=1, source="one").next()
    assert (images.shape[1:], labels.ravel().tolist()) == (shape, [0, 2, 0, 0.25, 0.25, 0.5, 1, 0])
    assert class_names(read_net("net.prototxt").layer[0]) == ["background", "red", "grün"]


@pytest.mark.parametrize(
    ("content", "flags", "status", "message"),
    [
        (
            voc([("gren", 1, 1, 5, 5)]),
            "--skip-damaged",
            1,
            'the class "gren" is unknown\n  fix:      did you mean "green"',
        ),
        (voc([("red", 50, 1, 60, 5)]), "", 1, 'the box (50, 1, 60, 5) of "red" lies outside its image of 48x40'),
        (voc([("red", 50, 1, 60, 5)]), "--skip-damaged", 0, "lies outside its image of 48x40; it is left out"),
        (voc([("red", 9, 1, 5, 5)]), "", 1, "ends before it begins"),
        (voc([("red", 9, 1, 9, 5)]), "", 0, "is empty"),
        (voc([("red", 9, 1, 60, 5)]), "", 0, "reaches outside its image"),
        (voc([("red", 9, "", 60, 5)]), "", 1, "no 'bndbox/ymin'"),
        (voc([("red", 9, "nan", 60, 5)]), "", 1, "not finite"),
        ("<annotation>", "", 1, "cannot read these annotations as xml"),
        ("[1]", "--label_type=json", 1, "cannot read these annotations as json"),
        ("1 1 1 5 5\n1 2", "--label_type=txt", 1, "2 values on line 2"),
        ("7 1 1 5 5", "--label_type=txt", 1, 'the class "7" is unknown'),
    ],
)
def test_bad_annotations_name_their_file(content, flags, status, message, capsys, caplog):
    assert convert(content, flags) == status
    said = capsys.readouterr().err + caplog.text
    assert "set/one: " in said
    assert message in said
    assert Path("one").exists() != status


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_annotations_as_editors_save_them(encoding):
    text = '\r\n<?xml version="1.0" encoding="utf-8"?>\r\n' + voc([(" grün\r\n", 1, 2, 3, 4)]) + "\r\n"
    Path("saved.xml").write_bytes(text.encode(encoding))
    assert read_annotations(Path("saved.xml"), "xml").objects == [("grün", (1, 2, 3, 4), False)]


def test_records_with_one_label():
    Path("plain.txt").write_text("my 0.png 4\nmy 3.png 7\n")
    assert main(["convert", "annoset", "set", "plain.txt", "plain"]) == 0
    assert feed("", batch=2, source="plain").next()[1].tolist() == [[[[4]]], [[[7]]]]


def test_other_layers_resize_alike_and_say_what_they_skip(caplog):
    write_lmdb("plain", [raw_datum([[[1, 2, 3]]])])
    fit = "resize_param { height: 3 width: 3 resize_mode: FIT_LARGE_SIZE_AND_PAD pad_mode: REPEAT_NEAREST }"
    batches = feed_for(
        "Data", f'data_param {{ source: "plain" batch_size: 1 }} transform_param {{ {fit} expand_param {{}} }}'
    )
    assert batches.next()[0].tolist() == [[[[1, 2, 3]] * 3]]
    assert "expand_param has no effect" in caplog.text
