"""Layers on kernels against their definitions, on blobs that are not images: other ranks and other axes."""

import numpy as np
import pytest
from net_texts import build, layer, source

FILLERS = 'weight_filler { type: "gaussian" } bias_filler { type: "gaussian" }'
SCALE = 'bias_term: true filler { type: "gaussian" } bias_filler { type: "gaussian" }'
CASES = [
    ("ReLU", "", [()]),
    ("TanH", "", [(37,)]),
    ("Dropout", "", [(2, 3, 2, 5, 3)]),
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
]


@pytest.mark.parametrize(("kind", "settings", "shapes"), CASES)
def test_engines_agree(kind, settings, shapes):
    names = [f"x{index}" for index in range(len(shapes))]
    inputs = [source(name, *shape) for name, shape in zip(names, shapes, strict=True)]
    seen = []
    for engine in ("kernels", "reference"):
        net = build(*inputs, layer(kind, "y", " ".join(names), settings), "force_backward: true", engine=engine)
        normal = np.random.default_rng(0).standard_normal
        y = net.forward(**{name: normal(net.blobs[name].shape) for name in names})["y"]
        diffs = net.backward(y=normal(y.shape)).values()
        seen.append([y, *diffs, *(array for blob in net.parameters.blobs for array in (blob.data, blob.diff))])
    for got, wanted in zip(*seen, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5)
