"""The fields of transform_param that Caffe 1.0 lacks."""

import numpy as np
import pytest
from data_files import feed_for
from PIL import Image

from demitasse.common.errors import DemitasseError
from demitasse.data.images.resizing import resize
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")

GRID = np.arange(1, 21, dtype=np.uint8).reshape(1, 4, 5)
PLACES = np.float32(np.indices((60, 80)))  # Each pixel tells its row and its column.
ORANGE = np.uint8([40, 100, 160]).reshape(3, 1, 1)


def feed(image, transform, batch=1, **keywords):
    np.save("x.npy", image[None])
    settings = f'numpy_data_param {{ source: "x.npy" batch_size: {batch} }}\ntransform_param {{ {transform} }}'
    return feed_for("NumpyData", settings, tops=["x"], **keywords)


def samples(image, transform, count=1, **keywords):
    return feed(image, transform, count, **keywords).next()[0]


def test_a_padded_crop_takes_every_shift_in_training_and_none_in_testing():
    padded = np.pad(GRID[0], 1) - 7.0
    shifts = {padded[top : top + 4, left : left + 5].astype("f4").tobytes() for top in range(3) for left in range(3)}
    assert {image.tobytes() for image in samples(GRID, "pad: 1 mean_value: 7", 200)} == shifts
    np.testing.assert_array_equal(samples(GRID, "pad: 1", train=False)[0], GRID)


def test_a_mean_image_is_padded_and_moved_with_its_image():
    np.save("mean.npy", GRID)
    assert not samples(GRID, 'pad: 2 crop_h: 6 crop_w: 5 mirror: true mean_file: "mean.npy"', 50).any()


def test_channels_are_reversed_before_their_means_and_scales():
    transform = "bgr2rgb: true mean_value: [60, 0, 30] scale_value: [1, 2, 3] scale: 0.5"
    assert samples(ORANGE, transform).ravel().tolist() == [50, 100, 15]


def test_views_are_the_centre_and_the_corners_each_with_its_mirror():
    source = feed(GRID, "crop_h: 2 crop_w: 3 test_views: 10", 12, train=False)
    assert source.size == 10
    assert source.next()[0][:, 0, 0, 0].tolist() == [7, 9, 1, 3, 3, 5, 11, 13, 13, 15, 7, 9]
    assert feed(GRID, "test_views: 10").size == 1


@pytest.mark.parametrize(
    ("transform", "train", "sizes"),
    [
        ("shorter_side: 7", True, {(7, 8)}),
        ("shorter_side: 7 max_shorter_side: 8", True, {(7, 8), (8, 10)}),
        ("shorter_side: 7 max_shorter_side: 8", False, {(7, 8)}),
        (
            "random_resize_param { min_size: 7 max_size: 8 resize_param { interp_mode: CUBIC } }",
            True,
            {(7, 8), (8, 10)},
        ),
        ("resize_h: 2 resize_w: 9", False, {(2, 9)}),
    ],
)
def test_sizes(transform, train, sizes):
    source = feed(GRID, transform, train=train)
    assert {source.next()[0].shape[2:] for _ in range(20)} == sizes


def test_an_image_of_the_crops_size_may_be_kept():
    transform = "crop_h: 4 crop_w: 5 shorter_side: 9 random_resized_crop {} keep_crop_sized: true"
    assert (samples(GRID, transform, 5) == GRID).all()


@pytest.mark.parametrize(
    "box",
    [
        "random_resized_crop { min_area: 0.1 max_area: 0.3 min_aspect: 0.5 max_aspect: 0.6 }",
        "random_aspect_ratio_param { min_area_ratio: 0.1 max_area_ratio: 0.3 aspect_ratio_change: 0.7071 }",
    ],
)
def test_random_boxes_span_their_areas_aspects_and_places(box):
    crops = samples(PLACES, f"crop_size: 64 {box}", 300)
    first, last = crops[:, :, 0, 0], crops[:, :, -1, -1]
    height, width = (last - first + 1).T
    areas, aspects = height * width / (60 * 80), width / height
    assert (areas.min(), areas.max()) == pytest.approx((0.1, 0.3), abs=0.015)  # Sides are whole pixels.
    assert (aspects.min(), aspects.max()) == pytest.approx((0.5, 2), rel=0.06)
    assert (first.min(axis=0).tolist(), last.max(axis=0).tolist()) == ([0, 0], [59, 79])


@pytest.mark.parametrize(("box", "train"), [("min_area: 1", True), ("", False)])
def test_without_a_box_the_shorter_side_is_resized(box, train):
    crops = samples(PLACES, f"crop_size: 30 random_resized_crop {{ {box} }}", 9, train=train)
    assert (crops[:, 0, :, 0] == np.arange(0.5, 60, 2)).all()


def test_rotation_turns_both_ways_and_only_in_training():
    crops = samples(PLACES, "rotation: 30 crop_size: 60", 100)
    angles = np.degrees(np.arcsin(crops[:, 0, 30, 31] - crops[:, 0, 30, 30]))
    assert (angles.min(), angles.max()) == pytest.approx((-30, 30), abs=2)
    assert (samples(PLACES, "rotation: 30 color_jitter { contrast: 1 }", train=False) == PLACES).all()


def test_brightness_scales_and_stays_within_bytes():
    colors = samples(ORANGE, "color_jitter { brightness: 0.8 }", 200)[:, :, 0, 0]
    factors = colors[:, :1] / 40
    assert (factors.min(), factors.max()) == pytest.approx((0.2, 1.8), abs=0.05)
    np.testing.assert_allclose(colors, np.minimum(factors * ORANGE.ravel(), 255), rtol=1e-5)


def test_contrast_keeps_the_mean():
    images = samples(GRID + 100, "color_jitter { contrast: 0.5 }", 200)
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), 110.5, rtol=1e-5)
    factors = np.ptp(images, axis=(1, 2, 3)) / 19
    assert (factors.min(), factors.max()) == pytest.approx((0.5, 1.5), abs=0.03)


def test_saturation_and_hue_keep_the_brightness():
    luma = [0.114, 0.587, 0.299]
    gray = ORANGE.ravel() @ luma
    saturated, turned = (
        samples(ORANGE, f"color_jitter {{ {x}: 0.5 }}", 200)[:, :, 0, 0] for x in ("saturation", "hue")
    )
    np.testing.assert_allclose(np.concatenate([saturated, turned]) @ luma, gray, rtol=2e-3)  # Blue dips below 0.
    factors = (saturated - gray) / (ORANGE.ravel() - gray)
    assert (factors.min(), factors.max(), np.ptp(factors, axis=1).max()) == pytest.approx((0.5, 1.5, 0), abs=0.03)
    assert set(turned.argmax(axis=1)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("mode", "row"),
    [
        ("NEAREST", [0, 0, 0, 100, 100, 40]),
        ("LINEAR", [0, 0, 17, 83, 70, 40]),
        ("CUBIC", [0, 0, 15, 91, 79, 35]),
        ("LANCZOS4", [4, 0, 16, 92, 82, 32]),
    ],
)
def test_interpolation_is_opencvs(mode, row):
    """The rows are what cv2.resize gives."""
    assert resize(np.uint8([[[0, 0, 100, 40]]]), 1, 6, getattr(pb.ResizeParameter, mode))[0, 0].tolist() == row


def test_antialiasing_is_pillows():
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    expected = np.asarray(Image.fromarray(pixels).resize((9, 6), Image.Resampling.BICUBIC)).transpose(2, 0, 1)
    transform = "shorter_side: 6 interpolation: CUBIC antialias: true"
    np.testing.assert_array_equal(samples(pixels.transpose(2, 0, 1), transform)[0], expected)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("crop_h: 2", "go together"),
        ("crop_size: 2 crop_h: 2 crop_w: 2", "both given"),
        ("crop_h: 7 crop_w: 2 pad: 1", "the crop of 7x2 is larger"),
        ("scale_value: [1, 2]", "2 scale values"),
        ("scale: nan", "not a finite number"),
        ("shorter_side: 2 resize_h: 2 resize_w: 2", "give either"),
        ("max_shorter_side: 2", "give either"),
        ("shorter_side: 3 max_shorter_side: 2", "max_shorter_side is out of range"),
        ("random_resized_crop {}", "needs a size"),
        ("crop_size: 2 random_resized_crop { min_area: 8 }", "min_area is out of range"),
        ("color_jitter { hue: 18 }", "hue is out of range"),
        ("rotation: -5", "rotation is out of range"),
        ("test_views: 11", "test_views is out of range"),
    ],
)
def test_bad_settings_are_refused_in_either_phase(transform, message):
    for train in (True, False):
        with pytest.raises(DemitasseError, match=rf"^net.prototxt:3: .*{message}"):
            feed(GRID, transform, train=train)
