"""Every layer's backward pass is the derivative of its forward pass."""

import pytest
from layer_checks import check_gradients

from demitasse import TEST
from demitasse.layers.registry import layer_types
from demitasse.layers.vision import convolution

IMAGE = (2, 4, 5, 7)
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
    case("Dropout", "dropout", "dropout_ratio: 0.3"),
    case("Dropout", phase=TEST),
    case("Eltwise", "eltwise", "coeff: [1, -2, 0.5]", [IMAGE] * 3),
    case("Eltwise", "eltwise", "operation: PROD", [IMAGE] * 3),
    case("Eltwise", "eltwise", "operation: MAX", [IMAGE] * 3),
    case("Scale", "scale", "bias_term: true"),
    case("Scale", "scale", "axis: 2 num_axes: -1"),
    case("Scale", "scale", "num_axes: 0 bias_term: true"),
    case("Scale", "scale", "axis: 0 bias_term: true", [IMAGE, (2, 4)]),
    case("InnerProduct", "inner_product", "num_output: 3"),
    case("InnerProduct", "inner_product", "num_output: 3 axis: -2 transpose: true bias_term: false"),
    conv("num_output: 3 kernel_size: 3 pad: 1"),
    conv("num_output: 6 kernel_h: 2 kernel_w: 3 stride_h: 2 stride_w: 3 pad_w: 2 group: 2"),
    conv("num_output: 4 kernel_size: 2 dilation: [2, 3] group: 4 bias_term: false"),
    conv("num_output: 3 kernel_size: 3 stride: 2", IMAGE, IMAGE),
    conv("num_output: 3 kernel_size: 2 axis: 2"),
    conv("num_output: 3 kernel_size: 2 pad: [0, 1, 0]", (2, 2, 3, 4, 3)),
    conv("num_output: 3 kernel_size: 1", (2, 5)),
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
]


@pytest.mark.parametrize(("kind", "settings", "bottoms", "options"), CASES)
def test_gradients(kind, settings, bottoms, options):
    check_gradients(kind, settings, bottoms, **options)


def test_convolution_in_several_pieces(monkeypatch):
    monkeypatch.setattr(convolution, "_SCRATCH", 1)
    check_gradients("Convolution", "convolution_param { num_output: 3 kernel_size: 3 }", [IMAGE])


def test_every_layer_that_computes_has_a_case():
    assert {each.values[0] for each in CASES} == {name for name, kind in layer_types().items() if kind.bottoms}
