import errno
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from demitasse.common.errors import DemitasseError
from demitasse.proto import array_to_blob, blob_to_array, read_weights, write_binary
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")

WEIGHTS = pb.NetParameter(layer=[{"name": "fc", "blobs": [array_to_blob([[1, 2]])]}, {"name": "relu"}])


@pytest.mark.parametrize("shape", [(), (0,), (31,), (32,), (5, 40, 30)])
def test_arrays_come_back(shape):
    array = np.random.default_rng(0).random(shape, np.float32).T
    blob = pb.BlobProto.FromString(array_to_blob(array, diff=-array).SerializeToString())
    assert list(blob.data) == array.ravel().tolist()
    np.testing.assert_array_equal(blob_to_array(blob), array, strict=True)
    np.testing.assert_array_equal(blob_to_array(blob, diff=True), -array, strict=True)


def test_bytes_are_those_of_caffe():
    assert array_to_blob([1.5]).SerializeToString() == b"\x2a\x04" + struct.pack("<f", 1.5) + b"\x3a\x03\x0a\x01\x01"


def test_old_shapes_and_doubles():
    array = blob_to_array(pb.BlobProto(num=1, channels=1, height=1, width=2, double_data=[0.1, 0.2]))
    assert array.tolist() == [[[[0.1, 0.2]]]]


def test_a_blob_must_fill_its_shape():
    with pytest.raises(DemitasseError, match=r"w: a stored blob of shape \(3,\) holds 2 values"):
        blob_to_array(pb.BlobProto(shape={"dim": [3]}, data=[1, 2]), at="w")


FC = {"name": "fc", "blobs": WEIGHTS.layer[0].blobs}


@pytest.mark.parametrize("net", [WEIGHTS, pb.NetParameter(layers=[FC]), pb.NetParameter(layers=[{"layer": FC}])])
def test_current_and_old_weights(net):
    write_binary("w", net)
    assert {name: blob_to_array(blobs[0]).tolist() for name, blobs in read_weights("w").items()} == {"fc": [[1, 2]]}


def test_weights_load_whatever_a_fork_means_by_other_numbers():
    # To us 147 and 148 are the blocks of Swish and Clip, and the net's 6 is its state. Here each holds text.
    layer = pb.NodeParameter(**FC).SerializeToString() + b"\x9a\x09\x03MKL\xa2\x09\x03MKL"
    Path("w").write_bytes(b"\x32\x03MKL\xa2\x06" + bytes([len(layer)]) + layer)
    with pytest.raises(DecodeError):
        pb.NetParameter.FromString(Path("w").read_bytes())
    assert blob_to_array(read_weights("w")["fc"][0]).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "an empty file"),
        (b'layer { name: "fc" }\n', "text that starts"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (WEIGHTS.SerializeToString()[:-3], "cut short"),
        (pb.SolverState(iter=5, history=[array_to_blob([1])]).SerializeToString(), "another kind"),
        (array_to_blob([1]).SerializeToString(), "one blob, such as a mean"),
        (pb.NetParameter(name="a").SerializeToString(), "no layers"),
    ],
)
def test_other_files_are_not_taken_for_weights(content, message):
    Path("w").write_bytes(content)
    with pytest.raises(DemitasseError, match=f"(?s)^w: .*{message}"):
        read_weights("w")


def test_origins_are_not_written():
    write_binary("w", pb.NetParameter(origin={"file": "secret"}, layer=[{"origin": {"file": "secret"}}]))
    assert b"secret" not in Path("w").read_bytes()


def test_a_full_disk_keeps_the_earlier_file(monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("w").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(DemitasseError, match="w: cannot write the file: No space"):
        write_binary("w", WEIGHTS)
    assert os.listdir() == ["w"]
    assert Path("w").read_bytes() == b"earlier"
