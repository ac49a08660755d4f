"""`io`, `Classifier` and `Detector`."""

from pathlib import Path

import numpy as np
import pytest
from net_texts import build, layer, source
from PIL import Image

from demitasse import Classifier, DemitasseError, Detector, io
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_blobs_and_records_round_trip():
    array = np.arange(6).reshape(1, 2, 3)
    assert np.array_equal(io.blobproto_to_array(io.array_to_blobproto(array, -array), return_diff=True), -array)
    arrays = io.blobprotovector_str_to_arraylist(io.arraylist_to_blobprotovector_str([array, np.array(2)]))
    assert [each.tolist() for each in arrays] == [array.tolist(), 2]
    assert io.blobproto_to_array(pb.BlobProto(num=1, channels=1, height=1, width=2, data=[1, 2])).shape == (1, 1, 1, 2)
    as_bytes, as_floats = io.array_to_datum(np.uint8(array), 4), io.array_to_datum(array / 2)
    assert (as_bytes.data, as_bytes.label, as_floats.HasField("label")) == (bytes(range(6)), 4, False)
    assert np.array_equal(io.datum_to_array(as_bytes), 2 * io.datum_to_array(as_floats))
    with pytest.raises(ValueError, match="holds 2 values"):
        io.blobproto_to_array(pb.BlobProto(data=[1, 2]))


def test_red_is_first_for_load_image_and_last_for_data_layers():
    Image.new("RGB", (1, 1), "red").save("red.png")
    Path("list.txt").write_text("red.png 0")
    net = build(layer("ImageData", "data", "", 'image_data_param { source: "list.txt" batch_size: 1 }', "data label"))
    assert net.forward()["data"].ravel().tolist() == [0, 0, 255]
    assert io.load_image("red.png").tolist() == [[[1, 0, 0]]]
    np.testing.assert_allclose(io.load_image("red.png", color=False), [[[0.2125]]])


def test_load_image_keeps_sixteen_bits_and_refuses_other_files():
    Image.fromarray(np.uint16([[300, 65535]])).save("depth.png")
    np.testing.assert_allclose(io.load_image("depth.png", color=False).ravel(), [300 / 65535, 1], rtol=1e-6)
    Path("text.png").write_text("hello")
    with pytest.raises(OSError, match=r"text\.png: cannot decode the image"):
        io.load_image("text.png")


# From Caffe 1.0 with scikit-image 0.15 and SciPy 1.5. The other two rows mirror these.
@pytest.mark.parametrize(
    ("channels", "order", "rows"),
    [
        (1, 1, [[1.2911, 2.2552], [1.5359, 1.9492]]),
        (3, 3, [[1.1729, 2.2966], [1.4804, 2.0162]]),
        (2, 1, [[0, 2], [2.6667, 3.3333]]),
        (2, 3, [[0, 2], [2.7407, 3.7037]]),
    ],
)
def test_resizing_matches_pycaffe(channels, order, rows):
    image = np.repeat(np.arange(15).reshape(3, 5, 1) ** 2 % 7, channels, axis=2)
    np.testing.assert_allclose(io.resize_image(image, (4, 2), order)[..., -1], [*rows, *np.flip(rows)], atol=1e-4)


def test_oversample():
    crops = io.oversample([np.arange(20).reshape(4, 5, 1)], (1, 2))
    five = [[0, 1], [3, 4], [15, 16], [18, 19], [6, 7]]
    assert crops.reshape(10, 2).tolist() == five + [crop[::-1] for crop in five]


def test_transformer_steps_and_their_inverse():
    transformer, image = io.Transformer({"x": [5, 3, 1, 1]}), np.float32([[[1, 0.5, 0]]])
    transformer.set_transpose("x", (2, 0, 1))
    transformer.set_channel_swap("x", (1, 2, 0))
    transformer.set_raw_scale("x", 100)
    transformer.set_mean("x", np.array([1, 2, 3]))
    transformer.set_input_scale("x", 2)
    sample = transformer.preprocess("x", image)
    assert sample.tolist() == [[[98]], [[-4]], [[194]]]
    assert transformer.deprocess("x", sample[None]).tolist() == image.tolist() == [[[1, 0.5, 0]]]
    with pytest.raises(ValueError, match="mean does not suit"):
        transformer.set_mean("x", np.ones(2))


def test_a_mean_of_another_size_is_resized_with_a_warning(caplog):
    transformer = io.Transformer({"x": (1, 3, 227, 227)})
    transformer.set_mean("x", np.full((3, 256, 256), 9.0))
    np.testing.assert_allclose(transformer.mean["x"], np.full((3, 227, 227), 9), rtol=1e-6)
    assert caplog.messages == ['the mean is (3, 256, 256), unlike the input "x", so it is resized to (3, 227, 227)']


@pytest.fixture
def averager():
    """The files of a net that gives the mean of each channel."""
    lines = source("data", 3, 3, 4, 4), layer("Pooling", "mean", "data", "pooling_param { pool: AVE kernel_size: 4 }")
    Path("net.prototxt").write_text("\n".join(lines))
    build(*lines).save("weights")
    return "net.prototxt", "weights"


def test_classifier_averages_crops(averager):
    image = np.zeros((6, 6, 3))
    image[0, 0, 0] = 1  # Red, in the two crops from that corner alone.
    classifier = Classifier(*averager, image_dims=(6, 6), mean=np.ones(3), raw_scale=80, channel_swap=(2, 1, 0))
    np.testing.assert_allclose(classifier.predict([image, 2 * image]), [[-1, -1, 0], [-1, -1, 1]], atol=1e-5)
    assert classifier.predict([image], oversample=False).ravel().tolist() == [-1, -1, -1]


def test_detector_scores_windows_and_pads_with_the_mean(averager):
    pixels = np.zeros((8, 16, 3), np.uint8)
    pixels[:, :8, 0] = pixels[:, 8:, 2] = 255
    Image.fromarray(pixels).save("flag.png")
    windows = [(0, 0, 8, 8), (0, 8, 8, 16)]
    found = Detector(*averager).detect_windows(iter([("flag.png", windows)]))
    assert [(each["filename"], each["window"]) for each in found] == [("flag.png", window) for window in windows]
    np.testing.assert_allclose([each["prediction"].ravel() for each in found], [[1, 0, 0], [0, 0, 1]], atol=1e-6)
    crop = Detector(*averager, mean=np.array([0, 5, 0]), context_pad=1).crop(pixels / 255, (0, 0, 3, 3))
    np.testing.assert_allclose([crop[0, 0], crop[2, 2]], [[0, 5, 0], [1, 0, 0]], atol=1e-6)
    with pytest.raises(DemitasseError, match="holds no pixels"):
        Detector(*averager).detect_windows([("flag.png", [(9, 0, 12, 4)])])
