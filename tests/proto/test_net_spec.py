import copy

import numpy as np
import pytest
from google.protobuf import text_format

from demitasse import TEST, DemitasseError, Net, NetSpec, to_proto
from demitasse import layers as L
from demitasse import params as P
from demitasse.proto import caffe_pb2 as pb


def wiring(net):
    return [(layer.name, list(layer.bottom), list(layer.top)) for layer in net.layer]


def test_names_and_order():
    n = NetSpec()
    n.x, n["a/b"] = L.Input(shape={"dim": [2, 3]}, ntop=2)
    n.relu = L.ReLU(L.InnerProduct(n.x, num_output=3), in_place=True)
    n.sum = L.Eltwise(L.TanH(n.relu), L.TanH(n["a/b"]))
    n.quiet = L.Silence(n.sum, ntop=0)
    assert wiring(n.to_proto()) == [
        ("x", [], ["x", "a/b"]),
        ("InnerProduct1", ["x"], ["InnerProduct1"]),
        ("relu", ["InnerProduct1"], ["InnerProduct1"]),
        ("TanH1", ["InnerProduct1"], ["TanH1"]),
        ("TanH2", ["a/b"], ["TanH2"]),
        ("sum", ["TanH1", "TanH2"], ["sum"]),
        ("quiet", ["sum"], []),
    ]
    assert "relu" in n
    assert not hasattr(n, "other")
    assert copy.deepcopy(n).to_proto() == n.to_proto()
    assert Net(n.sum.to_proto(), TEST).blobs["Eltwise1"].shape == (2, 3)


def test_an_empty_block_is_set_unless_it_is_a_filler():
    data, scale = L.Scale(L.Data(transform_param={"random_resized_crop": {}}), filler={}).to_proto().layer
    assert data.transform_param.HasField("random_resized_crop")
    assert not scale.scale_param.HasField("filler")


def test_settings_find_their_places():
    x = L.Data(source="db", backend=P.Data.LMDB, include={"phase": TEST}, transform_param={"mean_value": np.ones(2)})
    y = L.Convolution(x, name="c", num_output=8 / 2, kernel_size=(3, 1), pad=np.int64(1), param=[{"lr_mult": 2}, {}])
    z = L.SoftmaxWithLoss(L.Pooling(y, pool="AVE"), x, ignore_label=3, loss_weight=0.5, propagate_down=[1, 0])
    expected = """
        layer { name: "Data1" type: "Data" top: "Data1" include { phase: TEST }
          transform_param { mean_value: [1, 1] } data_param { source: "db" backend: LMDB } }
        layer { name: "c" type: "Convolution" bottom: "Data1" top: "Convolution1" param { lr_mult: 2 } param {}
          convolution_param { num_output: 4 kernel_size: [3, 1] pad: 1 } }
        layer { name: "Pooling1" type: "Pooling" bottom: "Convolution1" top: "Pooling1" pooling_param { pool: AVE } }
        layer { name: "SoftmaxWithLoss1" type: "SoftmaxWithLoss" bottom: ["Pooling1", "Data1"] top: "SoftmaxWithLoss1"
          loss_weight: 0.5 propagate_down: [true, false] loss_param { ignore_label: 3 } }"""
    assert to_proto(z) == text_format.Parse(expected, pb.NetParameter())


def test_a_net_may_be_deeper_than_the_stack():
    top = L.Input()
    for _ in range(3000):
        top = L.ReLU(top)
    assert top.to_proto().layer[-1].name == "ReLU3000"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_outputs": 3}, r'(?s)layer "Convolution1".*no setting "num_outputs".*did you mean "num_output"'),
        ({"weight_filler": {"typ": "xavier"}}, 'did you mean "type"'),
        ({"num_output": 2.5}, "cannot set num_output to 2.5"),
        ({"num_output": [1, 2]}, "cannot set num_output"),
        ({"weight_filler": "xavier"}, "a dict of settings is needed"),
        ({"in_place": True}, "needs a bottom for each top"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(DemitasseError, match=message):
        L.Convolution(**settings).to_proto()


def test_several_tops_are_not_taken_for_one():
    n = NetSpec()
    n.both = L.Input(ntop=2)
    with pytest.raises(TypeError, match="ReLU input 0 is not a Top"):
        L.ReLU(n.both)
    with pytest.raises(DemitasseError, match='"both" in the NetSpec is not a top'):
        n.to_proto()


def test_the_methods_of_ssd_give_way_to_tops():
    n = NetSpec()
    n.x = L.Input()
    n.vals = L.ReLU(n.x)
    n.update("vals", {"negative_slope": 2})
    assert (n.keys(), n.vals, n.to_proto().layer[1].relu_param.negative_slope) == (["x", "vals"], n["vals"], 2)
