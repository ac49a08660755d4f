"""Forks' own types become our layers, and a fork's change to a stock layer is never lost in silence."""

import copy
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, raw_datum, write_lmdb
from net_texts import ENGINES, build, layer, source

from demitasse import TEST, Net
from demitasse.common.errors import DemitasseError
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net, read_solver
from demitasse.proto.dialects.forks import DIALECT_VARIABLE, DIALECTS, translate
from demitasse.solvers.config.net_specs import train_spec
from demitasse.tools.main import main

X = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)


def edge_net(data="ImageLabelmapData", crop="Crop", stride=2):
    """A side output as HED has it. Its offset is 4 from the padding, and 1 from the deconvolution."""
    return "\n".join(
        [
            layer(data, "in", "", "input_param { shape { dim: [1, 1, 8, 8] } }" * (data == "Input"), tops="data label"),
            layer("Convolution", "conv", "data", "convolution_param { num_output: 1 kernel_size: 3 pad: 5 }"),
            layer("Pooling", "pool", "conv", "pooling_param { kernel_size: 2 stride: 2 }"),
            layer(
                "Deconvolution", "up", "pool", f"convolution_param {{ num_output: 1 kernel_size: 4 stride: {stride} }}"
            ),
            layer(crop, "crop", "up data"),
            layer("SigmoidCrossEntropyLoss", "loss", "crop label"),
        ]
    )


def meaning(net):
    """The crop's offsets, and the weight of the negatives if the loss is balanced."""
    crop, loss = net.layer[-2:]
    return crop.crop_param.offset, "Balance" in loss.type and round(loss.balance_param.negative_weight, 3)


@pytest.mark.parametrize(
    ("text", "dialect", "expected", "said"),
    [
        (edge_net(), None, ([5, 5], 1), 'ImageLabelmapData reveals the dialect "hed"'),
        (edge_net(crop="AutoCrop"), None, ([5, 5], 1.1), 'AutoCrop reveals the dialect "rcf"'),
        (edge_net("Input"), None, ([], False), "HED and early FCN would crop at [5, 5]"),
        (edge_net("Input"), "hed", ([5, 5], 1), ""),
        (edge_net("Input"), "fcn", ([5, 5], False), ""),
        (edge_net(), "caffe", ([], False), ""),
        (edge_net("Input") + 'dialect: "hed"', "fcn", ([5, 5], 1), '"fcn" has no effect'),
    ],
    ids=range(7),
)
def test_a_dialect_is_chosen_or_revealed(text, dialect, expected, said, caplog):
    net = read_net(text, dialect)
    assert meaning(net) == expected
    assert said in caplog.text if said else not caplog.text
    translate(again := copy.deepcopy(net))
    assert again == net


@pytest.mark.usefixtures("in_tmp_path")
def test_the_flag_and_the_solver_choose_too(monkeypatch, capsys):
    Path("net.prototxt").write_text(edge_net("Input"))
    assert meaning(train_spec(read_solver('net: "net.prototxt"\ndialect: "hed"'))) == ([5, 5], 1)
    monkeypatch.setenv(DIALECT_VARIABLE, "")  # So that it is restored.
    assert not main(["convert", "net", "net.prototxt", "-", "--exact", "--dialect", "fcn"])
    assert "offset: 5" in capsys.readouterr().out
    assert main(["check", "--net", "net.prototxt", "--dialect", "head"]) == 1
    assert 'there is no dialect "head"' in capsys.readouterr().err


def test_dss_has_heds_data_layer_but_caffes_crop_and_loss(caplog):
    net = read_net(edge_net().replace('top: "label"', 'top: "label" image_data_param { normalize: true }'))
    assert (meaning(net), net.layer[0].mask_param.values) == (([], False), pb.MaskParameter.BINARY)
    assert 'reveals the dialect "dss"' in caplog.text


def test_segnets_accuracy_skips_the_void_label(caplog):
    lines = [
        layer("DenseImageData", "in", "", tops="x label"),
        layer("SoftmaxWithLoss", "loss", "x label", "loss_param { ignore_label: 11 }"),
        layer("Accuracy", "accuracy", "x label"),
    ]
    assert read_net("\n".join(lines)).layer[2].accuracy_param.ignore_label == 11
    assert "Accuracy takes the loss's ignore_label" in caplog.text


def test_a_crop_between_two_resolutions_is_refused():
    with pytest.raises(DemitasseError, match=r'(?s):5: layer "crop".*cannot align.*2 times the resolution'):
        read_net(edge_net(stride=4))


def test_the_manual_lists_every_dialect():
    manual = (Path(__file__).parents[3] / "docs/forks.md").read_text(encoding="utf-8")
    assert [name for name in DIALECTS if f"| `{name}` |" not in manual] == []


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("Flip", "", X[..., ::-1]),
        ("Flip", "flip_param { flip_width: false flip_height: true }", X[:, :, ::-1]),
        ("Flip", "flip_param { flip_width: false }", X),
        ("Reverse", "reverse_param { axis: 1 }", X[:, ::-1]),
        ("Transpose", "transpose_param { dim: [3, 0, 2, 1] }", X.transpose(3, 0, 2, 1)),
        ("Normalize", "normalize_param {}", X / np.sqrt(np.square(X).sum(1, keepdims=True) + 1e-6)),
    ],
)
def test_other_spellings(kind, settings, expected):
    net = build(source("x", *X.shape), layer(kind, "y", "x", settings), engine="reference")
    np.testing.assert_allclose(net.forward(x=X)["y"], expected, rtol=1e-5)
    assert not net.params


@pytest.mark.parametrize("engine", ENGINES)
def test_a_unit_vector_times_its_length_is_the_identity(engine):
    x, dy = X.reshape(2, 2, -1)
    norm = layer("Normalize", "norm", "x", "normalize_param { bp_norm: true }", tops="unit length")
    net = build(
        source("x", *x.shape), norm, layer("ChannelScale", "y", "unit length"), "force_backward: true", engine=engine
    )
    np.testing.assert_allclose(net.forward(x=x)["y"], x, atol=1e-5)
    np.testing.assert_allclose(net.backward(y=dy)["x"], dy, atol=1e-5)


def test_c3ds_windows():
    window = "kernel_size: 3 kernel_depth: 2 pad: 1 temporal_stride: 2"
    net = build(
        source("x", 1, 2, 8, 6, 6),
        layer("Convolution3D", "conv", "x", f"convolution3d_param {{ num_output: 4 {window} }}"),
        layer("Pooling3D", "y", "conv", "pooling3d_param { kernel_size: 2 kernel_depth: 1 stride: 2 }"),
        engine="reference",
    )
    assert (net.params["conv"][0].data.shape, net.blobs["y"].data.shape) == ((4, 2, 2, 3, 3), (1, 4, 4, 3, 3))


def test_tsns_gather_passes_its_bottoms_on():
    gather = layer("Gather", "gather", "x k", tops="y label")
    net = Net("\n".join([source("x", *X.shape), source("k", 2), gather]), TEST, dialect="tsn", engine="reference")
    tops = net.forward(x=X, k=np.array([3, 4]))
    assert (tops["y"].tolist(), tops["label"].tolist()) == (X.tolist(), [3, 4])


@pytest.mark.usefixtures("in_tmp_path")
def test_caffe_ocrs_lstm_has_its_bias_last():
    arrays = [np.random.default_rng(k).normal(size=shape) for k, shape in enumerate([(8, 5), (8, 2), (8,)])]
    blobs = [pb.BlobProto(shape={"dim": array.shape}, data=array.ravel()) for array in arrays]
    Path("w.caffemodel").write_bytes(pb.NetParameter(layer=[{"name": "y", "blobs": blobs}]).SerializeToString())
    settings = "lstm_param { num_output: 2 } param { lr_mult: 1 } param { lr_mult: 2 } param { lr_mult: 3 }"
    text = source("x", 3, 4, 5) + "\n" + layer("Lstm", "y", "x", settings)
    assert [spec.lr_mult for spec in read_net(text).layer[1].param] == [1, 3, 2]
    for blob, k in zip(Net(text, TEST, "w.caffemodel", engine="reference").params["y"], (0, 2, 1), strict=True):
        np.testing.assert_allclose(blob.data, arrays[k], rtol=1e-6)


def test_warpctcs_markers_go_and_its_gradient_is_summed():
    lines = [
        layer("Data", "in", "", tops="x label"),
        layer("ContinuationIndicator", "cont"),
        layer("LSTM", "y", "x cont"),
        layer("WarpCTCLoss", "loss", "y label", "ctc_loss_param { blank_index: 4 }"),
    ]
    data, lstm, loss = read_net("\n".join(lines)).layer
    assert (data.data_param.label_sequence, lstm.bottom, loss.type) == (True, ["x"], "CtcLoss")
    assert loss.ctc_loss_param == pb.CtcLossParameter(blank_label=4, sum_gradients=True)


@pytest.mark.usefixtures("in_tmp_path")
def test_records_with_several_labels():
    image = raw_datum(np.zeros((1, 2, 2)))
    image.ClearField("label")
    rows = [1, 2, 3], [4, 5, 0], [6]
    write_lmdb("db", [image.SerializeToString() + pb.DatumLabels(label=row).SerializeToString() for row in rows])
    feed = feed_for("Data", 'data_param { source: "db" batch_size: 2 label_sequence: true }')
    assert feed.next()[1].tolist() == [*rows[:2]]
    with pytest.raises(DemitasseError, match="has 1 labels, and the first record 3"):
        feed.next()
    feed.close()


@pytest.mark.parametrize("engine", ENGINES)
def test_bayesian_segnet_drops_in_testing(engine):
    dropout = layer("Dropout", "y", "x", "dropout_param { sample_weights_test: true }")
    net = build(source("x", 2, 50), dropout, phase=TEST, engine=engine)
    first, second = (net.forward(x=np.ones((2, 50)))["y"].copy() for _ in range(2))
    assert set(first.ravel()) == {0, 2}
    assert (first != second).any()
