"""WindowData."""

from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, write_image

from demitasse.common.errors import DemitasseError
from demitasse.proto import array_to_blob, write_binary

pytestmark = pytest.mark.usefixtures("in_tmp_path")

IMAGE = np.arange(1, 65).reshape(8, 8)


def windows(boxes, options="", transform="", batch=1, head="# 0\nmy image.png\n3\n8\n8\n"):
    write_image("in/my image.png", IMAGE)
    Path("windows").write_text(head + "\n".join([str(len(boxes)), *boxes]))
    settings = f'window_data_param {{ source: "windows" root_folder: "in/" batch_size: {batch} {options} }}'
    return feed_for("WindowData", f"{settings} transform_param {{ crop_size: 4 {transform} }}")


def test_batches_hold_background_then_foreground():
    boxes = ["7 0.9 0 0 3 3", "8 0.6 1 0 4 3", "9 0.4 2 0 5 3", "9 0.1 3 0 6 3"]
    data, labels = windows(boxes, "bg_threshold: 0.3 fg_fraction: 0.76 cache_images: true", batch=40).next()
    pairs = list(zip(data[:, 0, 0, 0].tolist(), labels.tolist(), strict=True))
    assert (set(pairs[:10]), set(pairs[10:])) == ({(4, 0)}, {(1, 7), (2, 8)})


def test_a_window_is_warped_less_the_centre_of_the_mean():
    write_binary("mean", array_to_blob(np.pad(np.ones((1, 3, 4, 4)), [(0, 0), (0, 0), (1, 1), (1, 1)])))
    data, _ = windows(["0 0 0 2 7 5"], transform='mean_file: "mean" scale: 2').next()
    np.testing.assert_array_equal(data[0, 0], 2 * (IMAGE[2:6, 1::2] - 1))


def test_context_beyond_the_image_is_zero_and_is_mirrored_too():
    data, _ = windows(["0 0 0 0 1 1"], "context_pad: 1 fg_fraction: 0", "mean_value: 100 mirror: true", 20).next()
    plain = np.zeros((4, 4))
    plain[1:, 1:] = np.array([[3, 4, 5], [13, 15, 16], [24, 25, 27]]) - 100
    assert {image.tobytes() for image in data[:, 0]} == {np.float32(plain[:, ::way]).tobytes() for way in (1, -1)}


def test_square_windows_take_their_longer_side():
    square, same = windows(["0 0 2 3 5 4"], 'crop_mode: "square"').next(), windows(["0 0 2 2 6 6"]).next()
    np.testing.assert_array_equal(square[0], same[0])


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        (["1 1 0 0 3 3"], "", "below bg_threshold"),
        (["0 0 0 0 3 3"], "fg_fraction: 1", "fg_threshold or more"),
        (["0 1 0 0 3 3"], "fg_fraction: 1", "class below 1"),
        (["0 0 3 0 0 3"], "", "windows:1: .*malformed"),
        (["0 0 0 0 3"], "", "malformed"),
        (["0 0 9 9 12 12"], "", "lies outside"),
        ([], 'crop_mode: "round"', "crop_mode is"),
        ([], "context_pad: 2", "leaves no room"),
    ],
)
def test_bad_windows(boxes, options, message):
    with pytest.raises(DemitasseError, match=message):
        windows(boxes, options).next()


def test_every_image_must_exist():
    with pytest.raises(DemitasseError, match=r'cannot find "gone.png" \(.*windows:1\)'):
        windows(["0 0 0 0 3 3"], head="# 0 gone.png 3 8 8 ")
