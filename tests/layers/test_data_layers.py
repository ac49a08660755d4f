"""The data layers that need a net around them, and what every data layer's settings tell."""

import h5py
import numpy as np
import pytest

from demitasse import TEST, TRAIN, Net
from demitasse.common.errors import DemitasseError
from demitasse.layers.node import Clock
from demitasse.layers.registry import layer_types
from demitasse.proto import parse_net

pytestmark = pytest.mark.usefixtures("in_tmp_path")

DOUBLE = 'layer { name: "twice" type: "Eltwise" bottom: "x" bottom: "x" top: "twice" }'
MEMORY = "memory_data_param { batch_size: 2 channels: 1 height: 1 width: 2 }"


@pytest.fixture(params=["reference", "kernels"])
def engine(request):
    return request.param


def net_of(kind, settings, more="", **keywords):
    text = f'layer {{ name: "in" type: "{kind}" top: "x" top: "y" {settings} }} {more}'
    return Net(parse_net(text), TRAIN, seed=1, **keywords)


def node_of(kind, settings, clock=None):
    spec = parse_net(f'layer {{ name: "in" type: "{kind}" top: "x" top: "y" {settings} }}').layer[0]
    return layer_types()[kind](spec, TEST, clock or Clock())


def test_constant_dummy_tops_are_filled_once_and_random_ones_at_each_pass(engine):
    fillers = 'data_filler { value: 3 } data_filler { type: "uniform" min: 5 max: 6 }'
    settings = f"dummy_data_param {{ num: 2 channels: [1, 50] height: 1 width: 1 {fillers} }}"
    net = net_of("DummyData", settings, DOUBLE, engine=engine)
    assert net.blobs["x"].data.ravel().tolist() == [3, 3]
    net.blobs["x"].data[1] = 4
    first, second = ({name: top.copy() for name, top in net.forward().items()} for _ in range(2))
    assert first["twice"].ravel().tolist() == second["twice"].ravel().tolist() == [6, 8]
    assert (first["y"].shape, set(np.floor(first["y"]).flat)) == ((2, 50, 1, 1), {5})
    assert not np.isin(first["y"], second["y"]).any()
    net.blobs["x"].reshape(1)
    net.blobs["x"].data[...] = 9
    assert net.forward()["twice"].tolist() == [18]


@pytest.mark.parametrize(
    ("loss", "shape", "held"), [("SoftmaxWithLoss", "2", 0), ("SigmoidCrossEntropyLoss", "[2, 3]", 0.25)]
)
def test_a_constant_that_serves_as_labels_loses_its_fraction(loss, shape, held):
    """Intel Caffe's benchmark nets have one filler for both tops."""
    settings = f"data_filler {{ value: 0.25 }} shape {{ dim: [2, 3] }} shape {{ dim: {shape} }}"
    reader = f'layer {{ name: "loss" type: "{loss}" bottom: "x" bottom: "y" top: "loss" }}'
    net = net_of("DummyData", f"dummy_data_param {{ {settings} }}", reader)
    assert net.forward()["loss"] > 0
    assert (set(net.blobs["x"].data.flat), set(net.blobs["y"].data.flat)) == ({0.25}, {held})


def test_dummy_ranks_draw_what_one_process_draws():
    def draw(batch, rank, ranks):
        shapes = f"shape {{ dim: [{batch}, 3] }} shape {{ dim: {batch} }}"
        settings = f'dummy_data_param {{ {shapes} data_filler {{ type: "gaussian" }} classes: [0, 4] }}'
        feed = node_of("DummyData", settings, Clock(rank=rank, ranks=ranks)).open()
        return np.stack([np.column_stack(feed.next()) for _ in range(2)])

    whole = draw(40, 0, 1)
    np.testing.assert_array_equal(np.concatenate([draw(20, 0, 2), draw(20, 1, 2)], axis=1), whole)
    assert set(whole[:, :, 3].flat) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("shape { dim: 1 } num: 1", "both given"),
        ("num: 1 channels: 1 height: 1", "wrong number of values for width"),
        ("shape { dim: 1 } data_filler {} data_filler {} data_filler {}", "wrong number of values for data_filler"),
        ("shape { dim: -1 }", "a top is empty"),
        ('shape { dim: 1 } data_filler { type: "gausian" }', 'did you mean "gaussian"'),
    ],
)
def test_bad_dummy_data(settings, message):
    with pytest.raises(DemitasseError, match=message):
        net_of("DummyData", f"dummy_data_param {{ {settings} }}")


def test_memory_data_reads_the_scripts_own_arrays(engine):
    net = net_of("MemoryData", MEMORY, DOUBLE, engine=engine)
    with pytest.raises(DemitasseError, match="set_input_arrays"):
        net.forward()
    data, labels = np.arange(6.0).reshape(3, 1, 1, 2), np.arange(3)
    net.set_input_arrays(data, labels)
    assert net.forward()["twice"].ravel().tolist() == [0, 2, 4, 6]
    data[0] = 7
    assert net.forward()["twice"].ravel().tolist() == [8, 10, 14, 14]
    net.set_input_arrays(data, labels.reshape(3, 1, 1, 1) + 5)
    assert net.forward()["y"].tolist() == [[[[5]]], [[[6]]]]


@pytest.mark.parametrize(("data", "labels"), [((2, 2), (2,)), ((2, 1, 1, 2), (3,)), ((2, 1, 1, 2), (2, 2))])
def test_memory_data_refuses_other_shapes(data, labels):
    with pytest.raises(DemitasseError, match="do not suit the layer"):
        net_of("MemoryData", MEMORY).set_input_arrays(np.zeros(data), np.zeros(labels))


@pytest.mark.parametrize("keep", [None, []])
def test_hdf5_output_adds_the_rows_of_each_pass(engine, keep):
    more = 'layer { name: "o" type: "HDF5Output" bottom: "twice" bottom: "y" hdf5_output_param { file_name: "o.h5" } }'
    for _ in range(2):
        net = net_of(
            "Input", "input_param { shape { dim: [1, 2] } shape { dim: 1 } }", DOUBLE + more, engine=engine, keep=keep
        )
        for value in (1, 2):
            net.forward(x=[[value, 0]], y=[value])
    with h5py.File("o.h5") as file:
        assert (file["data"].shape, file["label"].shape) == ((2, 2, 1, 1), (2, 1, 1, 1))
        assert (file["data"][:].ravel().tolist(), file["label"][:].ravel().tolist()) == ([2, 0, 4, 0], [1, 2])


@pytest.mark.parametrize(
    ("kind", "settings", "shapes"),
    [
        ("Data", "data_param { batch_size: 2 }", [None, (2,)]),
        ("Data", "data_param { batch_size: 2 } transform_param { crop_size: 5 }", [(2, 3, 5, 5), (2,)]),
        ("Data", "data_param { batch_size: 2 } feed_param { shape { dim: [1, 4, 5] } }", [(2, 1, 4, 5), (2,)]),
        ("ImageData", "image_data_param { new_height: 4 new_width: 5 label_count: 6 }", [(1, 3, 4, 5), (1, 6)]),
        (
            "ImageData",
            "image_data_param { new_height: 4 new_width: 4 } transform_param { shorter_side: 2 }",
            [None, (1,)],
        ),
        ("WindowData", "window_data_param { batch_size: 2 } transform_param { crop_size: 5 }", [(2, 3, 5, 5), (2,)]),
        ("HDF5Data", "hdf5_data_param { batch_size: 2 }", [None, None]),
        ("MemoryData", MEMORY, [(2, 1, 1, 2), (2,)]),
    ],
)
def test_shapes_that_the_settings_tell(kind, settings, shapes):
    assert node_of(kind, settings).known_shapes() == shapes
