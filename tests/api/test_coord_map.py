import numpy as np
import pytest

from demitasse import TEST, Net, NetSpec
from demitasse import layers as L
from demitasse.coord_map import coord_map_from_to, crop

X = L.Input(shape={"dim": [1, 1, 9, 11]})


def test_maps_follow_the_centres_of_windows():
    conv = L.Convolution(X, kernel_size=3, dilation=2, pad=[1, 0])
    pool = L.Pooling(L.ReLU(conv), pooling_param={"kernel_h": 2, "kernel_w": 4, "stride": 2})
    axis, scale, shift = coord_map_from_to(pool, X)
    assert (axis, scale.tolist(), shift.tolist()) == (1, [2], [1.5, 3.5])
    _, scale, shift = coord_map_from_to(X, L.Deconvolution(pool, kernel_size=4, stride=2))
    assert (scale.tolist(), shift.tolist()) == ([1], [0, -2])


def test_crop_aligns_the_pixels():
    n = NetSpec()
    n.x = X
    n.padded = L.Convolution(X, num_output=1, kernel_size=1, pad=[2, 3], weight_filler={"value": 1})
    n.cut = crop(n.padded, X)
    x = np.arange(99.0).reshape(1, 1, 9, 11)
    assert np.array_equal(Net(n.to_proto(), TEST, engine="reference").forward(x=x)["cut"], x)


@pytest.mark.parametrize(
    ("top", "error", "message"),
    [
        (L.Pooling(X, kernel_size=2, stride=2), AssertionError, "different resolutions"),
        (L.Convolution(X, kernel_size=3), AssertionError, r"offsets \[-1"),
        (L.Convolution(X, kernel_size=2, pad=1), AssertionError, r"offsets \[0.5"),
        (L.InnerProduct(X), RuntimeError, "do not come from one blob"),
        (L.Pooling(X, global_pooling=True), RuntimeError, "do not come from one blob"),
    ],
)
def test_what_cannot_be_cropped(top, error, message):
    with pytest.raises(error, match=message):
        crop(top, X)
