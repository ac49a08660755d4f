from pathlib import Path

import numpy as np
import pytest
from gxm_files import NET, images

from demitasse import TRAIN, Net
from demitasse.nets.inspect.inputs import fill_inputs, with_made_up_data
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net, to_text
from demitasse.tools.main import main

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def convert(text, *flags):
    Path("in.prototxt").write_text(text)
    assert main(["convert", "net", "in.prototxt", "out.prototxt", *flags]) == 0
    return read_net("out.prototxt")


def numbers_in(message):
    """Of the fields and enum values that are set. Caffe's are below 10000."""
    for field, value in message.ListFields():
        for each in value if field.is_repeated else [value]:
            if field.name != "origin":
                yield from [field.number, *numbers_in(each)] if field.message_type else [field.number]
                yield each if field.enum_type else 0


def results(spec):
    """The outputs and the gradients of the weights, for the same weights and inputs."""
    spec.state.phase = pb.TRAIN
    net = Net(with_made_up_data(spec), TRAIN, engine="reference", seed=3)
    fill_inputs(net)
    outputs = net.forward()
    net.backward()
    return outputs | {name: blobs[0].diff for name, blobs in net.params.items()}


FORK = """input: "x" input_dim: [2, 4, 8, 7] input: "a" input_dim: [2, 4, 1, 1]
layer { name: "c" type: "ConvolutionDepthwise" bottom: "x" top: "c"
        convolution_param { num_output: 4 kernel_size: 1 weight_filler { type: "gaussian" std: 4 } } }
layer { name: "n" type: "NdConvolution" bottom: "c" top: "n"
        convolution_param { num_output: 4 kernel_shape { dim: [1, 1] } weight_filler { type: "xavier" } } }
layer { name: "s" type: "Axpy" bottom: "a" bottom: "n" bottom: "x" top: "s" }
layer { name: "r" type: "ReLU6" bottom: "s" top: "r" }
layer { name: "d" type: "Dropout" bottom: "r" top: "d" dropout_param { dropout_ratio: 0.25 scale_train: false } }
layer { name: "p" type: "Pooling" bottom: "d" top: "p" loss_weight: 2
        pooling_param { kernel_size: 3 stride: 2 ceil_mode: false } }
"""


@pytest.mark.parametrize("text", [NET, FORK], ids=["gxm", "fork"])
def test_the_result_has_only_caffes_fields_and_computes_the_same(text, caplog):
    converted = convert(text)
    assert max(numbers_in(converted)) < 10000
    assert "only demitasse" not in caplog.text
    expected, found = results(read_net(text)), results(converted)
    assert sorted(found) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=1e-5, atol=1e-6)


def test_pooling_is_cropped_only_where_caffe_would_round_up():
    crops = [layer.top[0] for layer in convert(NET).layer if layer.type == "Crop"]
    assert crops == ["b/before_trim2", "max"]


def test_scales_of_channels_follow_the_data_and_losses_are_named(caplog):
    text = images(
        "JitterData", 'train_list: "a" test_list: "b" data_type: BF16', "orig_size: 1 scale_values: [2, 4, 8]"
    )
    converted = convert(text + 'node { name: "r" type: "ReLU" bottom: "data" top: "r" }')
    assert max(numbers_in(converted)) < 10000
    assert converted.layer[0].image_data_param.new_height == 256
    assert all(words in caplog.text for words in ("random_resized_crop", "feed_param", "stored in float32"))
    net = Net(with_made_up_data(converted), 1, engine="reference")
    net.blobs["data"].data[...] = 1
    assert net.forward()["r"][0].ravel().tolist() == [0.5, 0.25, 0.125]


def test_raw_images_become_inputs(caplog):
    converted = convert(images("ImageData", 'train_data_info: "a" test_data_info: "b"', "crop_image: true crop_h: 5"))
    assert [shape.dim for shape in converted.layer[1].input_param.shape] == [[2, 3, 5, 227], [2]]
    assert max(numbers_in(converted)) < 10000
    assert "to be fed or replaced" in caplog.text


def test_what_caffe_cannot_say_is_kept_and_named(caplog):
    converted = convert(FORK + 'layer { name: "t" type: "Permute" bottom: "x" top: "t" permute_param { order: 1 } }')
    assert converted.layer[-1].permute_param.order == [1]
    assert 'Caffe lacks type "Permute", of layer "t"' in caplog.text


def test_exact_keeps_everything():
    assert to_text(convert(NET, "--exact")) == to_text(read_net(NET))


def test_optimize_writes_the_rewritten_net():
    text = """input: "x" input_dim: [1, 1, 1, 2]
        layer { name: "a" type: "Power" bottom: "x" top: "a" power_param { scale: 2 shift: 1 } }
        layer { name: "b" type: "Power" bottom: "a" top: "b" power_param { power: 2 } }"""
    assert len(convert(text).layer) == 3
    _, power = convert(text, "--optimize").layer
    assert (power.top, power.power_param) == (["b"], pb.PowerParameter(power=2, scale=2, shift=1))


def test_a_dash_is_the_standard_output(capsys):
    Path("in.prototxt").write_text(NET)
    assert main(["convert", "net", "in.prototxt", "-"]) == 0
    assert capsys.readouterr().out == to_text(convert(NET))


def test_refusals_write_nothing(capsys):
    Path("in.prototxt").write_text(NET.replace('bottom: "fc"', 'bottom: "fcc"'))
    assert main(["convert", "net", "in.prototxt", "out.prototxt"]) == 1
    assert main(["convert", "net", "in.prototxt", "./in.prototxt"]) == 1
    errors = capsys.readouterr().err
    assert ('"fcc"' in errors, "overwrite the original" in errors, Path("out.prototxt").exists()) == (True, True, False)
