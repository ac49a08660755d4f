"""Layers on kernels against their definitions, on awkward ranks, axes and sizes."""

import numpy as np
import pytest
from net_texts import build, layer, source

FILLERS = 'weight_filler { type: "gaussian" } bias_filler { type: "gaussian" }'
SCALE = 'bias_term: true filler { type: "gaussian" } bias_filler { type: "gaussian" }'


def conv(settings):
    return f"convolution_param {{ {settings} {FILLERS} }}"


def recurrent(settings):
    return f"recurrent_param {{ {settings} {FILLERS} }}"


# The type, its settings, the shapes of the bottoms, and the number of tops if there are several.
CASES = [
    ("ReLU", "", [()]),
    ("TanH", "", [(37,)]),
    ("Dropout", "", [(2, 3, 2, 5, 3)]),
    ("Dropout", "dropout_param { per_sample: true }", [(7, 19, 3)]),
    ("Dropout", "dropout_param { per_sample: true }", [(7,)]),
    ("Dropout", "dropout_param { dropout_ratio: 0 }", [(3, 1)]),
    ("Eltwise", "eltwise_param { operation: MAX }", [(2, 19, 3)] * 3),
    ("BatchNorm", "", [(9,)]),
    ("BatchNorm", "", [(1, 20, 1, 1)]),
    ("BatchNorm", "", [(2, 17, 2, 3, 2)]),
    ("Softmax", "softmax_param { axis: 0 }", [(21,)]),
    ("Softmax", "softmax_param { axis: 2 }", [(2, 16, 18, 3)]),
    ("Softmax", "", [(3, 1, 2, 2)]),
    ("Scale", f"scale_param {{ axis: 0 num_axes: -1 {SCALE} }}", [(2, 5, 3)]),
    ("Scale", f"scale_param {{ axis: 3 {SCALE} }}", [(2, 20, 3, 17)]),
    ("Scale", f"scale_param {{ num_axes: 0 {SCALE} }}", [(2, 20, 3, 1)]),
    ("Scale", f"scale_param {{ axis: 0 {SCALE} }}", [(1, 20, 3, 2)]),
    ("Scale", "scale_param { axis: 0 }", [(3, 32, 2, 2), (3, 32)]),
    ("Scale", "scale_param { axis: 0 }", [(2, 5, 2, 2), (2, 5, 2, 2)]),
    ("Scale", "", [(2, 5, 2, 2), ()]),
    ("Concat", "concat_param { axis: 0 }", [(3,), (1,), (18,)]),
    ("Concat", "concat_param { axis: 2 }", [(2, 16, 1, 3), (2, 16, 4, 3)]),
    ("Concat", "", [(2, 16, 2, 1, 3), (2, 3, 2, 1, 3)]),
    ("Concat", "", [(2, 5)]),
    ("InnerProduct", f"inner_product_param {{ num_output: 1 {FILLERS} }}", [(3, 1)]),
    ("InnerProduct", f"inner_product_param {{ num_output: 18 axis: 0 {FILLERS} }}", [(16, 5, 2)]),
    ("InnerProduct", f"inner_product_param {{ num_output: 4 axis: 2 transpose: true {FILLERS} }}", [(2, 3, 30, 2, 2)]),
    ("InnerProduct", f"inner_product_param {{ num_output: 20 axis: 2 {FILLERS} }}", [(3, 1, 32)]),
    ("Convolution", f"convolution_param {{ num_output: 3 kernel_size: 3 stride: 2 {FILLERS} }}", [(2, 5, 11)]),
    ("Convolution", f"convolution_param {{ num_output: 17 kernel_size: 2 axis: 0 {FILLERS} }}", [(4, 5, 6)]),
    ("Convolution", f"convolution_param {{ num_output: 2 kernel_size: 2 {FILLERS} }}", [(2, 3, 3, 4, 3)]),
    ("Pooling", "pooling_param { global_pooling: true }", [(2, 3, 19, 17)]),
    ("Pooling", "pooling_param { kernel_size: 1 stride: 3 pool: AVE }", [(1, 1, 5, 6)]),
    ("Pooling", "pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }", [(1, 18, 8, 6)]),
    ("LRN", "lrn_param { alpha: 1 }", [(2, 1, 3, 2)]),
    ("PReLU", 'prelu_param { filler { type: "gaussian" } }', [(2, 19, 3)]),
    ("PReLU", "prelu_param { channel_shared: true }", [(3, 17)]),
    ("Bias", "bias_param { axis: 2 }", [(2, 3, 4, 5), (4, 5)]),
    ("Axpy", "", [(2, 19, 1, 1), (2, 19, 3, 2), (2, 19, 3, 2)]),
    ("Power", "power_param { scale: 0 shift: 3 power: 2 }", [(2, 3, 2)]),
    ("Dropout", "phase: TEST dropout_param { scale_train: false }", [(2, 3)]),
    ("Reshape", "reshape_param { shape { dim: [-1, 16, 0] } }", [(2, 32, 3)]),
    ("Flatten", "flatten_param { axis: 0 }", [(2, 5, 3)]),
    ("Slice", "slice_param { axis: 0 slice_point: [1, 4] }", [(5, 17, 2)], 3),
    ("Slice", "slice_param { slice_point: [16, 19] }", [(2, 20, 2, 2)], 3),
    ("Slice", "slice_param { axis: 2 }", [(2, 18, 4, 2, 3)], 2),
    ("Concat", "concat_param { axis: 0 }", [(1, 19, 2), (2, 19, 2)]),
    ("Crop", "crop_param { axis: 0 offset: [1, 3, 0, 2, 1] }", [(3, 20, 2, 4, 3), (2, 17, 1, 2, 2)]),
    ("ShuffleChannel", "shuffle_channel_param { group: 3 }", [(2, 39, 2, 3)]),
    ("Deconvolution", conv("num_output: 3 kernel_size: 7 stride: 5 pad: 2"), [(2, 5, 3, 2)]),
    ("Deconvolution", conv("num_output: 5 group: 5 kernel_size: [3, 16] stride: [4, 8] pad: 1"), [(1, 5, 2, 3)]),
    ("NdConvolution", conv("num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2"), [(2, 4, 4, 3, 5)]),
    ("NdPooling", "pooling_param { kernel_shape { dim: [2, 3, 2] } stride: 2 pad: 1 }", [(2, 17, 3, 4, 5)]),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 3 pad: 1 avg_include_pad: false }", [(1, 3, 2, 4, 3)]),
    ("Pooling", "pooling_param { global_pooling: true }", [(2, 3, 2, 3, 4)], 2),
    ("Pooling", "pooling_param { kernel_size: 3 stride: 2 }", [(2, 3, 8)], 2),
    ("LSTM", recurrent("num_output: 16 expose_hidden: true"), [(3, 2, 5), (3, 2), (2, 3), *[(1, 2, 16)] * 2], 3),
    ("RNN", recurrent("num_output: 1"), [(2, 3, 2, 2), (2, 3)]),
    ("LSTM", recurrent("num_output: 5"), [(1, 3, 4), (1, 3)]),
    ("LSTM", recurrent("num_output: 1 expose_hidden: true"), [(4, 1, 3), (4, 1), *[(1, 1, 1)] * 2], 3),
    ("RNN", recurrent("num_output: 20 expose_hidden: true"), [(5, 2, 3), (5, 2), (2, 4), (1, 2, 20)], 2),
    ("LSTM", recurrent("num_output: 3 peephole: true direction: BIDIRECTIONAL"), [(3, 2, 5), (3, 2)], 2),
    ("RNN", recurrent("num_output: 3 activation: RELU output_layer: false direction: REVERSE"), [(3, 2, 5)]),
    ("GRU", recurrent("num_output: 16 hidden_bias_term: true bias_term: false"), [(3, 2, 5), (3, 2), (2, 3)]),
    ("GRU", recurrent("num_output: 5 reset_after: false direction: 2 expose_hidden: true"), [(3, 2, 5), (2, 2, 5)], 2),
    ("LSTMUnit", "", [(1, 2, 3), (1, 2, 12), (1, 2)], 2),
]


def check_engines_agree(kind, settings, shapes, tops=1):
    """Over two passes, for the layers that keep a state."""
    xs, ys = [f"x{index}" for index in range(len(shapes))], [f"y{index}" for index in range(tops)]
    inputs = [source(name, *shape) for name, shape in zip(xs, shapes, strict=True)]
    lines = *inputs, layer(kind, "y", " ".join(xs), settings, " ".join(ys)), "force_backward: true"
    seen = []
    for engine in ("kernels", "reference"):
        net, normal = build(*lines, engine=engine), np.random.default_rng(0).standard_normal
        for _ in range(2):
            outputs = net.forward(**{name: normal(net.blobs[name].shape) for name in xs})
            diffs = net.backward(**{name: normal(y.shape) for name, y in outputs.items()})
        parameters = (array for blob in net.parameters.blobs for array in (blob.data, blob.diff))
        seen.append([*outputs.values(), *diffs.values(), *parameters])
        assert engine == "reference" or not net.engine.lowering.fallbacks
    for got, wanted in zip(*seen, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5 * max(1, np.abs(wanted).max()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_engines_agree(case):
    check_engines_agree(*case)
