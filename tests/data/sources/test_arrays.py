"""HDF5 and NumPy files."""

import os
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, write_hdf5

from demitasse.common.errors import DemitasseError
from demitasse.data.numpy_files import FileRows

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ROWS = np.arange(24).reshape(6, 2, 2)
LABELS = np.arange(6)


def hdf5(text, options="batch_size: 4", more="", **keywords):
    Path("list").write_text(text)
    return feed_for("HDF5Data", f'hdf5_data_param {{ source: "list" {options} }} {more}', **keywords)


def numpy(options, more="", **keywords):
    return feed_for("NumpyData", f"numpy_data_param {{ batch_size: 4 {options} }} {more}", **keywords)


@pytest.mark.parametrize("text", ["a.h5\nmy b.h5", "file\r\n a.h5\r\n\r\n'my b.h5'", "a.h5 c.h5"])
def test_hdf5_files_follow_each_other(text):
    write_hdf5("a.h5", data=ROWS[:3].astype(">f8"), label=LABELS[:3])
    for name in ("my b.h5", "c.h5"):
        write_hdf5(name, "gzip", data=ROWS[3:].astype("u1"), label=LABELS[3:])
    feed = hdf5(text)
    assert (feed.size, feed.shapes) == (6, [(4, 2, 2), (4,)])
    for wanted in ([0, 1, 2, 3], [4, 5, 0, 1]):
        data, labels = feed.next()
        np.testing.assert_array_equal(data, np.float32(ROWS[wanted]), strict=True)
        assert labels.tolist() == wanted


def test_hdf5_shuffles_the_files_and_the_rows_of_each():
    for file in range(2):
        write_hdf5(f"{file}.h5", label=LABELS[3 * file :][:3])
    feed = hdf5("0.h5\n1.h5", "batch_size: 3600 shuffle: true", "data_param { prefetch: 0 }", tops=["label"])
    epochs = feed.next()[0].reshape(-1, 2, 3)
    assert (np.sort(epochs.reshape(-1, 6)) == LABELS).all()
    assert (np.ptp(epochs // 3, axis=2) == 0).all()
    assert len(np.unique(epochs, axis=0)) == 2 * 6 * 6


def test_an_hdf5_file_may_be_the_source_and_be_transformed():
    write_hdf5("a.h5", data=ROWS, label=LABELS)
    feed = feed_for("HDF5Data", 'hdf5_data_param { source: "a.h5" batch_size: 1 } transform_param { scale: 2 }')
    assert feed.next()[0].tolist() == [[[[0, 2], [4, 6]]]]


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"data": ROWS, "labels": LABELS}, 'did you mean "labels"'),
        ({"data": ROWS, "label": LABELS[:5]}, "do not pair up"),
        ({"data": ROWS, "label": 3}, "do not pair up"),
        ({"data": ROWS, "label": [b"cat"] * 6}, "does not hold numbers"),
        ({"data": ROWS[:, 0], "label": LABELS}, 'differ in the shape of "data"'),
    ],
)
def test_every_hdf5_file_is_checked_at_the_start(datasets, message):
    write_hdf5("a.h5", data=ROWS, label=LABELS)
    write_hdf5("b.h5", **datasets)
    with pytest.raises(DemitasseError, match=message):
        hdf5("a.h5\nb.h5")


def test_missing_and_cut_hdf5_files_are_named():
    write_hdf5("cut.h5", data=ROWS, label=LABELS)
    os.truncate("cut.h5", os.path.getsize("cut.h5") - 8)
    for text, message in [("cut.h5", "cut.h5: cannot read"), ("\nno.h5", r'"no.h5" \(.*list:2'), ("", "no samples")]:
        with pytest.raises(DemitasseError, match=message):
            hdf5(text)


@pytest.mark.parametrize(
    "options", ['source: ["x.npy", "y.npy"]', 'source: "a.npz"', 'source: "b.npz" key: ["x", "y"]']
)
def test_numpy_files(options):
    np.save("x.npy", np.asfortranarray(ROWS))
    np.save("y.npy", LABELS)
    np.savez("a.npz", data=ROWS, label=LABELS)
    np.savez_compressed("b.npz", x=ROWS, y=LABELS)
    data, labels = numpy(options).next()
    np.testing.assert_array_equal(data, np.float32(ROWS[:4]), strict=True)
    assert (labels.tolist(), data.flags.c_contiguous) == ([0, 1, 2, 3], True)


def test_numpy_images_with_their_channels_last():
    np.save("x.npy", ROWS.reshape(6, 1, 2, 2))
    feed = numpy('source: "x.npy" channels_last: true', "transform_param { mean_value: [0, 10] }", tops=["x"])
    assert feed.next()[0][0].tolist() == [[[0, 2]], [[-9, -7]]]


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_large_arrays_stay_in_their_file_which_may_be_cut_meanwhile(name, monkeypatch):
    monkeypatch.setattr(FileRows, "LEAST_BYTES", 1)
    np.save("x.npy", ROWS.astype(">i2"))
    write_hdf5("x.h5", x=ROWS)
    more = {"more": "data_param { prefetch: 0 }", "tops": ["x"]}
    feed = numpy('source: "x.npy"', **more) if name == "x.npy" else hdf5(name, **more)
    np.testing.assert_array_equal([feed.next()[0] for _ in range(2)], [ROWS[:4], ROWS[[4, 5, 0, 1]]])
    os.truncate(name, 0)
    with pytest.raises(DemitasseError, match="changed while in use"):
        feed.next()


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_pickles_are_never_loaded(name):
    np.save("x.npy", np.array([Trap()]))
    np.savez("x.npz", x=np.array([Trap()]))
    with pytest.raises(DemitasseError, match="Python objects"):
        numpy(f'source: "{name}"', tops=["x"])
    assert not os.path.exists("ran")


@pytest.mark.parametrize(
    ("options", "more", "message"),
    [
        ("", "", "source.* is missing"),
        ('source: "y.npy"', "", "2 tops for 1 arrays"),
        ('source: "net.prototxt"', "", "not a .npy or .npz"),
        ('source: "a.npz"', "", 'no array named "data"'),
        ('source: "y.npy" key: "y"', "", "key needs"),
        ('source: ["y.npy", "y.npy"]', "transform_param { mirror: true }", "only images"),
    ],
)
def test_bad_numpy_sources(options, more, message):
    np.save("y.npy", LABELS)
    np.savez("a.npz", LABELS)
    with pytest.raises(DemitasseError, match=message):
        numpy(options, more)
