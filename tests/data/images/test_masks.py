"""A mask goes wherever its image goes."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, write_hdf5
from net_texts import layer

from demitasse import get_solver
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MASKS = np.random.default_rng(0).integers(1, 200, size=(16, 8, 6), dtype=np.uint8)
NUMPY = 'numpy_data_param { source: "d.npz" batch_size: 16 shuffle: true }'


def batch(kind, settings, transform, **options):
    with closing(feed_for(kind, f"{settings} transform_param {{ {transform} }}", **options)) as feed:
        tops = feed.next()
        assert [top.shape for top in tops] == feed.shapes
        return tops


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("kind", ["NumpyData", "HDF5Data"])
@pytest.mark.parametrize(
    "transform",
    [
        "mirror: true",
        "crop_h: 5 crop_w: 3 mirror: true",
        "pad: 2 test_views: 10",
        "shorter_side: 7 max_shorter_side: 12 crop_size: 5 interpolation: NEAREST",
        "crop_size: 4 random_resized_crop {} interpolation: NEAREST mirror: true",
    ],
)
def test_a_copy_of_the_image_stays_one(kind, transform, train):
    np.savez("d.npz", data=MASKS[:, None], label=MASKS)
    write_hdf5("d.h5", data=MASKS[:, None], label=MASKS[:, None])
    settings = NUMPY if kind == "NumpyData" else 'hdf5_data_param { source: "d.h5" batch_size: 16 }'
    images, masks = batch(kind, settings, f"{transform} scale: 2 mean_value: 1", train=train)
    np.testing.assert_array_equal(images / 2 + 1, masks.reshape(images.shape))


def test_channels_may_come_last():
    np.savez("d.npz", data=(pixels := np.stack([MASKS, MASKS + 1, MASKS + 2], -1)), label=pixels)
    images, targets = batch("NumpyData", NUMPY.replace("}", "channels_last: true }"), "crop_size: 4 mirror: true")
    np.testing.assert_array_equal(images.transpose(0, 2, 3, 1), targets)


def test_classes_are_never_mixed_and_do_not_shift():
    halves = np.tile(np.repeat(np.uint8([10, 200]), 10), (16, 20, 1))
    np.savez("d.npz", data=halves, label=halves)
    images, masks = batch("NumpyData", NUMPY, "resize_h: 31 resize_w: 34 rotation: 30 crop_size: 12 mirror: true")
    assert set(np.unique(masks)) - {0} == {10, 200}
    assert np.mean((images[:, 0] > 105) == (masks == 200)) > 0.97


@pytest.mark.parametrize(("shape", "warned"), [((4, 3), True), ((48,), True), ((), False), ((5, 1, 1), False)])
def test_other_maps_stay_as_they_are_with_a_warning(shape, warned, caplog):
    np.savez("d.npz", data=MASKS, label=np.zeros((16, *shape)))
    assert batch("NumpyData", NUMPY, "mirror: true")[1].shape == (16, *shape)
    assert ("does not get their crop" in caplog.text) == warned


@pytest.mark.parametrize(
    ("of_images", "of_masks", "warned"),
    [
        ("transform_param { mirror: true }", "", True),
        ("transform_param { mirror: true }", "transform_param { mirror: true }", True),
        ("transform_param { mirror: true }", 'transform_param { mirror: true } feed_param { random_name: "x" }', False),
        ("transform_param { scale: 2 }", "", False),
    ],
)
def test_two_layers_that_draw_apart_get_a_warning(of_images, of_masks, warned, caplog):
    np.save("d.npy", MASKS[:, None])
    reading = 'numpy_data_param { source: "d.npy" batch_size: 2 }'
    Path("net.prototxt").write_text(
        layer("NumpyData", "x", "", f"{reading} {of_images}")
        + layer("NumpyData", "mask", "", f"{reading} {of_masks}")
        + layer("Scale", "y", "x")
        + layer("EuclideanLoss", "loss", "y mask")
    )
    get_solver(pb.SolverParameter(net="net.prototxt", base_lr=0.1, lr_policy="fixed"), engine="reference")
    assert ("random_name" in caplog.text) == warned
