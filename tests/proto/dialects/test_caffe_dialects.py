"""Caffe's oldest format, and Intel Caffe."""

import pytest

from demitasse.common.errors import DemitasseError, locate
from demitasse.proto import read_net, read_solver, to_text


def same(theirs, ours, read=read_net):
    assert to_text(read(theirs)) == to_text(read(ours))


V0 = """layers { top: "x" top: "y" layer { name: "d" type: "images" source: "s" batchsize: 2 shuffle_images: true
                                           meanfile: "m" cropsize: 5 scale: 0.5 } }
layers { bottom: "x" top: "padded" layer { name: "pad" type: "padding" pad: 2 } }
layers { bottom: "padded" top: "c" layer { name: "c" type: "conv" num_output: 3 biasterm: false
         kernelsize: 5 stride: 2 weight_filler { type: "xavier" } blobs_lr: 2 weight_decay: 0 } }
layers { bottom: "c" top: "p" layer { name: "p" type: "pool" pool: AVE kernelsize: 2 } }
layers { bottom: "p" bottom: "y" layer { name: "l" type: "softmax_loss" } }
layers { layer { type: "window_data" det_fg_fraction: 0.5 } }
"""


def test_the_oldest_format():
    ours = """layer { top: "x" top: "y" name: "d" type: "ImageData"
                      image_data_param { source: "s" batch_size: 2 shuffle: true }
                      transform_param { mean_file: "m" crop_size: 5 scale: 0.5 } }
        layer { bottom: "x" top: "c" name: "c" type: "Convolution" param { lr_mult: 2 decay_mult: 0 }
                convolution_param { num_output: 3 bias_term: false kernel_size: 5 stride: 2 pad: 2
                                    weight_filler { type: "xavier" } } }
        layer { bottom: "c" top: "p" name: "p" type: "Pooling" pooling_param { pool: AVE kernel_size: 2 } }
        layer { bottom: "p" bottom: "y" name: "l" type: "SoftmaxWithLoss" }
        layer { type: "WindowData" window_data_param { fg_fraction: 0.5 } }"""
    same(V0, ours)
    conv = read_net(V0).layer[1]
    assert locate("", at=conv, field="convolution_param.kernel_size") == '<net>:5: layer "c" (Convolution)'


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (
            """engine: "MKLDNN" compile_net_state { is_init: false } multinode { model_parallel { layer_from: "a" } }
               layer { engine: "MKL2017" multinode { num_nodes: 2 } eltwise_param { engine: MKLDNN }
                       convolution_param { engine: MKL2017 conv_algorithm: "winograd" }
                       relu_param { engine: CUDNN } }""",
            "layer { eltwise_param {} convolution_param {} relu_param { engine: CUDNN } }",
        ),
        ("layers { type: POOLING pooling_param { engine: MKL2017 } }", 'layer { type: "Pooling" pooling_param {} }'),
        (
            'bn_stats_batch_size: 8 layer { type: "BatchNorm" } layer { type: "ReLU" }',
            'layer { type: "BatchNorm" batch_norm_param { stats_batch_size: 8 } } layer { type: "ReLU" }',
        ),
        (
            """layer { type: "BatchNorm" top: "x" batch_norm_param { filler { value: 0 } } }
               layer { type: "Scale" bottom: "x" scale_param { filler { value: 3 } } }""",
            """layer { type: "BatchNorm" top: "x" batch_norm_param {} }
               layer { type: "Scale" bottom: "x" scale_param { filler { value: 0 } } }""",
        ),
        (
            'layer { name: "n" type: "BatchNorm" top: "x" batch_norm_param { bias_filler { value: 2 } } }',
            """layer { name: "n" type: "BatchNorm" top: "x" batch_norm_param {} }
               layer { name: "n/scale" type: "Scale" bottom: "x" top: "x"
                       scale_param { bias_term: true bias_filler { value: 2 } } }""",
        ),
        (
            'layer { name: "c" top: "x" include { phase: TEST } convolution_param { relu: true negative_slope: 0.5 } }',
            """layer { name: "c" top: "x" include { phase: TEST } convolution_param {} }
               layer { name: "c/relu" type: "ReLU" bottom: "x" top: "x" include { phase: TEST }
                       relu_param { negative_slope: 0.5 } }""",
        ),
        (
            "layer { pooling_param { kernel_size_3d: [1, 2, 3] stride_3d: 2 } }",
            "layer { pooling_param { kernel_shape { dim: [1, 2, 3] } stride_shape { dim: 2 } } }",
        ),
    ],
    ids=["hints", "hints in old layers", "statistics", "filler", "implied scale", "relu", "volumes"],
)
def test_intel_nets(theirs, ours):
    same(theirs, ours)


def test_intel_solvers_and_the_nets_inside_them():
    same(
        'engine: "MKLDNN" net_param { bn_stats_batch_size: 2 layer { type: "BatchNorm" } }',
        'net_param { layer { type: "BatchNorm" batch_norm_param { stats_batch_size: 2 } } }',
        read_solver,
    )


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_net, 'layers { layer { type: "convv" } }', 'did you mean "conv"'),
        (read_net, 'layers { layer { type: "relu"\n stride: 2 } }', ":2: .* takes no stride"),
        (read_net, V0.replace('"conv"', '"lrn"'), ':3: layer "pad" .* only conv and pool'),
        (read_net, "layer { batch_norm_param { relu: true } }", "add a ReLU layer"),
        (read_net, "layer { relu_param { fuse: true } quantization_param {} }", '"fuse" in .*"quantization_param" in'),
        (read_solver, "base_lr: 1\ndisabled_update: true", ":2: disabled_update is not supported"),
    ],
)
def test_what_would_change_results_is_refused(read, text, message):
    with pytest.raises(DemitasseError, match=f"(?s){message}"):
        read(text)
