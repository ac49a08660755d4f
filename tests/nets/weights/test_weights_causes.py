"""Weights load if they are sound and fit float32. A refusal names its true cause."""

import gzip
import io
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from net_texts import build, linear, source

from demitasse import DemitasseError
from demitasse.proto import array_to_blob, write_binary
from demitasse.proto import caffe_pb2 as pb
from demitasse.solvers.snapshots.state_files import read_snapshot

NET = source("x", 1, 1), linear("fc", "x", 1).replace("num_output", "bias_term: false num_output")

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def loaded(path):
    return build(*NET, engine="reference", weights=path).params["fc"][0].data.item()


def as_doubles(value):
    blob = pb.BlobProto(shape={"dim": [1, 1]}, double_data=[value])
    write_binary("w", pb.NetParameter(layer=[{"name": "fc", "blobs": [blob]}]))
    return loaded("w")


def as_hdf5(value, **options):
    with h5py.File("w", "w", **options) as file:
        file["data/fc/0"] = np.full((1, 1), value)
    return loaded("w")


def as_nvidia_raw_data(value, kind=0):
    content = np.array(value, ["<f8", "<f4", "<f2"][kind]).tobytes()
    blob = pb.BlobProto(shape={"dim": [1, 1]})
    blob.MergeFromString(bytes([10 << 3, kind, 12 << 3 | 2, len(content)]) + content)
    write_binary("w", pb.NetParameter(layer=[{"name": "fc", "blobs": [blob]}]))
    return loaded("w")


def as_gxm_text(value):
    Path("w").mkdir(exist_ok=True)
    Path("w/fc_fp_wt").write_text(f"{value}\n")
    return loaded("w")


def as_inline_text(value):
    line = NET[1].replace(
        "inner_product_param", f"blobs {{ shape {{ dim: [1, 1] }} data: {value} }} inner_product_param"
    )
    return build(NET[0], line, engine="reference").params["fc"][0].data.item()


@pytest.mark.parametrize("load", [as_doubles, as_hdf5, as_nvidia_raw_data, as_gxm_text, as_inline_text])
def test_weights_beyond_float32_are_refused(load):
    assert load(-3.4028235e38) == np.finfo(np.float32).min
    assert load(np.inf) == np.inf
    with pytest.raises(DemitasseError, match=r"beyond the range of float32\n  found: +-1e\+39"):
        load(-1e39)


def test_an_array_beyond_float32_is_not_stored():
    with pytest.raises(DemitasseError, match="beyond the range of float32"):
        array_to_blob([1e39])


@pytest.mark.parametrize("kind", [1, 2])
def test_nvidia_caffes_narrower_types(kind):
    assert as_nvidia_raw_data(1.5, kind) == 1.5


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_hdf5_file_that_the_script_has_open(mode):
    as_hdf5(2)
    with h5py.File("w", mode) as file:
        if mode == "r+":
            file["data/fc/0"][...] = 3
        assert loaded("w") == file["data/fc/0"][0, 0]


def test_an_hdf5_file_with_a_user_block():
    assert as_hdf5(2, userblock_size=1024) == 2


def written(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def keras(buffer):
    with h5py.File(buffer, "w") as file:
        file["model_weights/dense/kernel"] = np.ones(3)


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (written(keras), '"model_weights" at the top'),
        (written(lambda file: np.savez(file, np.ones(3))), "a zip archive"),
        (written(lambda file: np.save(file, np.ones(3))), "a NumPy array"),
        (gzip.compress(b"weights"), "compressed"),
        (pickle.dumps([1.0]), "pickle"),
        (b"\2\0\0\0\0\0\0\0{}", "safetensors"),
        (b"\x08\x07\x12\x01x\x3a\x03\x12\x01g", "ONNX"),
        (pb.SolverState(iter=5, learned_net="a.caffemodel").SerializeToString(), "a solver's state"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=range(9),
)
def test_a_sound_file_of_another_kind_is_named_and_not_called_damaged(content, found):
    Path("w").write_bytes(content)
    with pytest.raises(DemitasseError, match=found) as error:
        loaded("w")
    assert "damaged" not in str(error.value)


@pytest.mark.parametrize("content", [written(keras), gzip.compress(b"state")], ids=["HDF5", "gzip"])
def test_nor_is_it_called_a_damaged_snapshot(content):
    Path("state").write_bytes(content)
    with pytest.raises(DemitasseError, match="is not a snapshot file") as error:
        read_snapshot(b"state")
    assert "damaged" not in str(error.value)
