"""Every layer's backward pass is the derivative of its forward pass."""

import numpy as np
import pytest
from layer_checks import check_gradients, make, run

from demitasse import TEST
from demitasse.layers.registry import layer_types
from demitasse.layers.vision import convolution_passes, pooling

IMAGE = (2, 4, 5, 7)
VOLUME = (2, 2, 3, 4, 3)
STATE, CONT = (1, 2, 3), [[0, 1], [1, 0.5], [1, 0]]
BOTH_WAYS = "num_output: 3 direction: BIDIRECTIONAL expose_hidden: true hidden_bias_term: true"
LABELS = [[0, 2], [1, 1], [2, 0]]


def case(kind, block="", settings="", bottoms=(IMAGE,), **options):
    text = f"{block}_param {{ {settings} }}" if block else ""
    return pytest.param(kind, text, bottoms, options, id=f"{kind} {settings}")


def conv(settings, *bottoms):
    return case("Convolution", "convolution", settings, bottoms or [IMAGE], tops=len(bottoms) or 1)


CASES = [
    case("ReLU"),
    case("ReLU", "relu", "negative_slope: 0.1"),
    case("ReLU", "relu", "negative_slope: -0.5"),
    case("TanH"),
    case("AbsVal"),
    case("BNLL"),
    case("Clip", "clip", "min: -0.5 max: 1"),
    case("ELU", "elu", "alpha: 0.7"),
    case("ELU", "elu", "alpha: -0.7"),
    case("Exp", "exp", "base: 3 scale: 0.5 shift: -1"),
    case("Log", "log", "base: 3 scale: 0.5 shift: 1", positive=True),
    case("Power", "power", "scale: -2 shift: 1"),
    case("Power", "power", "power: 3 scale: -2 shift: 1"),
    case("Power", "power", "power: -2 scale: -2", positive=True),
    case("Power", "power", "power: 0.3 shift: 1", positive=True),
    case("Power", "power", "power: 2 scale: 0 shift: 3"),
    case("Sigmoid"),
    case("Swish", "swish", "beta: 1.5"),
    case("Threshold"),
    case("GELU"),
    case("Mish"),
    case("PReLU"),
    case("PReLU", "prelu", "channel_shared: true"),
    case("Bias", "bias", "num_axes: 2"),
    case("Bias", "bias", "axis: -1", [IMAGE, (7,)]),
    case("Axpy", bottoms=[(2, 4, 1, 1), IMAGE, IMAGE]),
    case("Dropout", "dropout", "dropout_ratio: 0.3"),
    case("Dropout", "dropout", "per_sample: true", [(6, 2, 3)]),
    case("Dropout", phase=TEST),
    case("Dropout", "dropout", "sample_weights_test: true", phase=TEST),
    case("Dropout", "dropout", "scale_train: false", phase=TEST),
    case("Eltwise", "eltwise", "coeff: [1, -2, 0.5]", [IMAGE] * 3),
    case("Eltwise", "eltwise", "operation: PROD", [IMAGE] * 3),
    case("Eltwise", "eltwise", "operation: MAX", [IMAGE] * 3),
    case("Scale", "scale", "bias_term: true"),
    case("Scale", "scale", "axis: 2 num_axes: -1"),
    case("Scale", "scale", "num_axes: 0 bias_term: true"),
    case("Scale", "scale", "axis: 0 bias_term: true", [IMAGE, (2, 4)]),
    case("InnerProduct", "inner_product", "num_output: 3"),
    case("InnerProduct", "inner_product", "num_output: 3 axis: -2 transpose: true bias_term: false"),
    case("MatMul", bottoms=[(2, 1, 3, 4), (3, 4, 2)]),
    case("MatMul", bottoms=[(4,), (2, 4, 3)]),
    case("MatMul", bottoms=[(2, 3, 4), (4,)]),
    case("MatMul", bottoms=[(4,), (4,)]),
    case("Attention", "attention", "num_heads: 4 kv_heads: 2 causal: true", [(2, 3, 8), (2, 5, 4), (2, 5, 6)]),
    case("Attention", "attention", "scale: 0.3 dropout_ratio: 0.4", [(2, 2, 3, 4), *[(2, 1, 5, 4)] * 2, (2, 1, 5)]),
    case("Rotary", "rotary", "num_heads: 2 rotary_dim: 4 base: 10", [(2, 3, 10)]),
    case("Rotary", "rotary", "interleaved: true", [(2, 2, 3, 4), (2, 3, 2), (3, 2)]),
    conv("num_output: 3 kernel_size: 3 pad: 1"),
    conv("num_output: 6 kernel_h: 2 kernel_w: 3 stride_h: 2 stride_w: 3 pad_w: 2 group: 2"),
    conv("num_output: 4 kernel_size: 2 dilation: [2, 3] group: 4 bias_term: false"),
    conv("num_output: 3 kernel_size: 3 stride: 2", IMAGE, IMAGE),
    conv("num_output: 3 kernel_size: 2 axis: 2"),
    conv("num_output: 3 kernel_size: 2 pad: [0, 1, 0]", VOLUME),
    conv("num_output: 3 kernel_size: 1", (2, 5)),
    case("Deconvolution", "convolution", "num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2"),
    case("Deconvolution", "convolution", "num_output: 2 kernel_size: 2 stride: 3 dilation: 2", [VOLUME] * 2, tops=2),
    case("NdConvolution", "convolution", "num_output: 3 kernel_shape { dim: [2, 1, 3] }", [VOLUME]),
    case("ConvolutionDepthwise", "convolution", "kernel_size: 3"),
    case("DepthwiseConvolution", "convolution", "kernel_size: 3 group: 4 num_output: 8"),
    case("ShuffleChannel", "shuffle_channel", "group: 2", [(2, 6, 2)]),
    case("NdPooling", "pooling", "kernel_shape { dim: [1, 2, 2] } stride: 2", [VOLUME]),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 pad: 1 avg_include_pad: false", [VOLUME]),
    case("Pooling", "pooling", "kernel_size: 3 stride: 2 pad: 1", tops=2),
    case("Pooling", "pooling", "kernel_size: 2 stride: 2 round_mode: FLOOR"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 stride_h: 3 stride_w: 2 pad: 1"),
    case("Pooling", "pooling", "pool: AVE global_pooling: true"),
    case("Pooling", "pooling", "pool: STOCHASTIC kernel_size: 3 stride: 2", positive=True),
    case("Pooling", "pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", positive=True, phase=TEST),
    case("BatchNorm"),
    case("BatchNorm", bottoms=[(6,)]),
    case("BatchNorm", "batch_norm", "use_global_stats: true"),
    case("LRN", "lrn", "local_size: 3 k: 2"),
    case("LRN", "lrn", "norm_region: WITHIN_CHANNEL beta: 0.6"),
    case("Softmax"),
    case("Softmax", "softmax", "axis: -1"),
    case("SoftmaxWithLoss", bottoms=[(3, 4, 2), LABELS], tops=2),
    case("SoftmaxWithLoss", "loss", "ignore_label: 1", [(3, 4, 2), LABELS]),
    case("SoftmaxWithLoss", "softmax", "axis: 2", [(3, 2, 4), LABELS]),
    case("Accuracy", bottoms=[(3, 4, 2), LABELS]),
    case("Concat", bottoms=[IMAGE, (2, 1, 5, 7)]),
    case("Concat", "concat", "axis: -1", [(2, 3), (2, 1), (2, 2)]),
    case("Split", tops=3),
    case("Slice", "slice", "axis: -1 slice_point: [1, 5]", tops=3),
    case("Crop", "crop", "offset: [1, 3]", [IMAGE, (1, 1, 3, 4)]),
    case("Flatten"),
    case("Reshape", "reshape", "shape { dim: [0, -1, 2] }"),
    case("Parameter", "parameter", "shape { dim: [2, 3] }", []),
    case("Silence", tops=0),
    case("LSTM", "recurrent", "num_output: 3", [(3, 2, 2, 2), CONT]),
    case("LSTM", "recurrent", "num_output: 3 expose_hidden: true", [(3, 2, 4), CONT, (2, 5), STATE, STATE], tops=3),
    case("RNN", "recurrent", "num_output: 3", [(3, 2, 4), CONT, (2, 5, 2)]),
    case("RNN", "recurrent", "num_output: 3 expose_hidden: true", [(3, 2, 4), CONT, STATE], tops=2),
    case("LSTM", "recurrent", "num_output: 3 peephole: true direction: REVERSE", [(3, 2, 4), CONT], tops=2),
    case("LSTM", "recurrent", f"{BOTH_WAYS} bias_term: false", [(3, 2, 4), (2, 2, 3), (2, 2, 3)], tops=3),
    case("RNN", "recurrent", "num_output: 3 activation: RELU output_layer: false", [(3, 2, 4)]),
    case("GRU", "recurrent", BOTH_WAYS, [(3, 2, 4), CONT, (2, 5), (2, 2, 3)], tops=2),
    case("GRU", "recurrent", f"{BOTH_WAYS} reset_after: false", [(3, 2, 4), (2, 2, 3)], tops=2),
    case("LSTMUnit", bottoms=[STATE, (1, 2, 12), [[0, 0.5]]], tops=2),
]


@pytest.mark.parametrize(("kind", "settings", "bottoms", "options"), CASES)
def test_gradients(kind, settings, bottoms, options):
    check_gradients(kind, settings, bottoms, **options)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Convolution", "convolution_param { num_output: 2 kernel_size: 3 pad: 1 group: 2 }"),
        ("Deconvolution", "convolution_param { num_output: 2 kernel_size: 3 stride: 2 }"),
        ("Pooling", "pooling_param { kernel_size: 2 pool: STOCHASTIC }"),
    ],
)
def test_work_in_several_pieces(monkeypatch, kind, settings):
    random = np.random.default_rng(0)
    arrays = [random.random(IMAGE)], [random.random(each.shape) for each in make(kind, settings, [IMAGE])[1]]
    whole = run(kind, settings, *arrays)
    for module in (convolution_passes, pooling):
        monkeypatch.setattr(module, "_SCRATCH", 1)
    np.testing.assert_allclose(run(kind, settings, *arrays), whole, rtol=1e-6)
    check_gradients(kind, settings, [IMAGE], positive=True)


@pytest.mark.parametrize("folder", ["activations", "arithmetic", "attention", "recurrent", "structure", "vision"])
def test_every_layer_has_a_case(folder):
    kinds = {name for name, kind in layer_types().items() if f".{folder}." in kind.__module__}
    assert kinds <= {each.values[0] for each in CASES}
