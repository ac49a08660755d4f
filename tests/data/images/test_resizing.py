"""The quick ways to decode, to resize and to draw give exactly what the plain ones do."""

import io

import numpy as np
import pytest
from data_files import encoded
from PIL import Image

from demitasse.data.images.decoding import decode
from demitasse.data.images.interleaved import as_picture, to_array
from demitasse.data.images.resizing import resize, rotate
from demitasse.data.order import Order
from demitasse.proto import caffe_pb2 as pb

MODES = [pb.ResizeParameter.LINEAR, pb.ResizeParameter.CUBIC, pb.ResizeParameter.LANCZOS4]
RGBA = np.random.default_rng(0).integers(0, 256, (23, 31, 4), np.uint8)
CROPS = [np.s_[:], np.s_[:, 5:, 7:], np.s_[:, 2:9, :11], np.s_[:, -1:, -1:]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("channels", [1, 3, 7])
def test_bytes_are_resized_as_floats_are(mode, channels):
    image = np.random.default_rng(1).choice(np.uint8([0, 3, 128, 255]), (channels, 23, 31))  # Edges overshoot.
    for part in (image, image[::-1, 3:, ::-2], image[:, :1, :1]):
        for size in ((9, 40), (40, 9), (1, 2)):
            expected = np.clip(resize(part.astype(np.float32), *size, mode) + 0.5, 0, 255).astype(np.uint8)
            np.testing.assert_array_equal(resize(part, *size, mode), expected, strict=True)


@pytest.mark.parametrize("order", [[2, 1, 0], [2, 1, 0, 3]])
def test_a_picture_becomes_planes_of_blue_green_and_red(order):
    picture = Image.fromarray(RGBA[:, :, : len(order)])
    np.testing.assert_array_equal(to_array(picture), RGBA.transpose(2, 0, 1)[order], strict=True)


@pytest.mark.parametrize("mode", [*MODES, pb.ResizeParameter.AREA])
@pytest.mark.parametrize("crop", CROPS)
def test_decoded_channels_change_together_as_they_do_apart(mode, crop):
    together = to_array(Image.fromarray(RGBA[:, :, :3]))[crop]
    apart = together.copy()
    assert as_picture(together) is not None
    assert as_picture(apart) is None
    for size in ((9, 40), (40, 9)):
        np.testing.assert_array_equal(*(resize(each, *size, mode, antialias=True) for each in (together, apart)))
    np.testing.assert_array_equal(rotate(together, 17), rotate(apart, 17))


def test_a_picture_never_reaches_past_its_memory():
    assert as_picture(RGBA.copy().transpose(2, 0, 1)[2::-1, 5:, 7:]) is None


def test_one_draw_equals_that_of_an_array():
    order, counters = Order(5, seed=2**64 - 1, name="in"), [0, 1, 2**40 + 3, 2**63 - 1]
    assert [order.draw("x", each) for each in counters] == order.draws("x", np.array(counters)).tolist()


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0, "comment": "x"}, {"keep_rgb": True, "icc_profile": b"x"}]
)
def test_a_plain_jpeg_is_decoded_directly_to_pillows_pixels(options, monkeypatch):
    content = encoded(RGBA[:, :, :3], "JPEG", **options)
    expected = np.asarray(Image.open(io.BytesIO(content))).transpose(2, 0, 1)[::-1]
    monkeypatch.delattr(Image, "open")
    np.testing.assert_array_equal(decode(content, color=True, node=None, sample="it"), expected, strict=True)
