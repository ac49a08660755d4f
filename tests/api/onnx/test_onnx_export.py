"""ONNX Runtime gives what we give."""

import os

import numpy as np
import pytest
from net_texts import build, layer, source
from onnx_checks import assert_runs_alike, run_onnx

from demitasse import TEST, DemitasseError, Net
from demitasse.api.onnx import to_onnx
from demitasse.api.onnx.exporter.writer import TRANSLATIONS
from demitasse.nets.deploy.deploy_form import deploy
from demitasse.proto import read_net

IMAGE, VOLUME = (2, 4, 7, 6), (2, 2, 4, 5, 3)
REGIONS = np.array([[1, 0.5, 1.2, 11, 13], [0, -7, 3, 4.5, 30], [0, 3, 3, 2, 3.1]])
STATES = np.arange(18).reshape(2, 3, 3) / 9


def case(kind, block="", settings="", bottoms=(IMAGE,), tops="y"):
    return pytest.param(
        kind, f"{block}_param {{ {settings} }}" if block else "", bottoms, tops, id=f"{kind} {settings}"
    )


SIMPLE = "AbsVal BNLL ELU Sigmoid TanH HSigmoid ReLU ReLU6 Swish PReLU Exp Dropout Flatten BatchNorm BN Softmax MVN"
CASES = [
    *map(case, SIMPLE.split()),
    case("Normalize", "norm", "across_spatial: true"),
    *map(case, ["LRN", "SimpleMean", "ZerosLike", "Upsample", "ArgMax", "Reduction", "Bias"]),
    case("ReLU", "relu", "negative_slope: 0.2"),
    case("Clip", "clip", "min: -0.5 max: 1"),
    case("Swish", "swish", "beta: 2"),
    case("Log", "log", "shift: 20 base: 2"),
    case("Power", "power", "power: 3 scale: 2 shift: 1"),
    case("Power", "power", "scale: 0 shift: 2"),
    case("Threshold", "threshold", "threshold: 0.3"),
    case("Dropout", "dropout", "scale_train: false"),
    *(case("Cast", "cast", f'dst_type: "{dtype}"') for dtype in ("int32", "bool", "float16")),
    case("Eltwise", "eltwise", "coeff: [1, -2]", [IMAGE] * 2),
    case("Eltwise", "eltwise", "operation: MAX", [IMAGE] * 3),
    *(case(kind, bottoms=[IMAGE, (4, 1, 6)]) for kind in ("Mul", "Div", "LessEqual")),
    case("Scale", "scale", "bias_term: true num_axes: 2"),
    case("Scale", "scale", "num_axes: 0"),
    case("Scale", "scale", "axis: 0", [IMAGE, (2, 4)]),
    case("Axpy", bottoms=[(2, 4), IMAGE, IMAGE]),
    case("PNorm", "pnorm", "p: 2 group: 2", [(2, 6)]),
    case("Convolution", "convolution", "num_output: 6 kernel_size: [3, 2] pad: 1 stride: 2 dilation: 2 group: 2"),
    case("Convolution", "convolution", "num_output: 3 kernel_size: 2 axis: 2 bias_term: false", [IMAGE] * 2, "y z"),
    case("NdConvolution", "convolution", "num_output: 3 kernel_size: 2", [VOLUME]),
    case("Deconvolution", "convolution", "num_output: 6 kernel_size: 4 pad: 1 stride: 2 group: 2"),
    *(case(kind, "convolution", "kernel_size: 3") for kind in ("ConvolutionDepthwise", "DepthwiseConvolution")),
    case("InnerProduct", "inner_product", "num_output: 3"),
    case("InnerProduct", "inner_product", "num_output: 3 axis: 2 transpose: true bias_term: false"),
    case("InnerProduct", "inner_product", "num_output: 3 axis: -1"),
    case("InnerProduct", "inner_product", "num_output: 3 axis: -1 transpose: true bias_term: false", [(2, 3, 4)]),
    case("MatMul", bottoms=[IMAGE, (4, 6, 3)]),
    case("MatMul", bottoms=[IMAGE, (6,)]),
    case("Attention", "attention", "num_heads: 4 kv_heads: 2 causal: true", [(2, 3, 8), (2, 5, 4), (2, 5, 6)]),
    case("Attention", "attention", "scale: 0.3 dropout_ratio: 0.5", [IMAGE, *[(2, 1, 5, 6)] * 2, (2, 1, 1, 5)]),
    case("Rotary", "rotary", "num_heads: 2 rotary_dim: 4 base: 10", [(2, 3, 10)]),
    case("Rotary", "rotary", "interleaved: true", [IMAGE, (2, 7, 3), (7, 3)]),
    *map(case, ["LayerNorm", "RMSNorm", "InstanceNorm", "LogSoftmax"]),
    case("LayerNorm", "layer_norm", "axis: 2 scale_term: false eps: 0.5"),
    case("RMSNorm", "rms_norm", "axis: 1 bias_term: true eps: 0.5"),
    case("GroupNorm", "group_norm", "group: 2 eps: 0.5"),
    case("GroupNorm", "group_norm", "group: 2 scale_term: false", [(2, 6)]),
    case("InstanceNorm", "instance_norm", "bias_term: false", [(2, 3, 4)]),
    case("Pooling", "pooling", "kernel_size: 3 stride: 2"),
    case("Pooling", "pooling", "kernel_size: 2 stride: 2 pad: 1", tops="y mask"),
    case("Pooling", "pooling", "global_pooling: true"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 pad: 1"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 stride: 2"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1 avg_include_pad: false"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 1 stride: 2"),
    case("NdPooling", "pooling", "kernel_shape { dim: [1, 2, 2] } stride_shape { dim: [1, 2, 2] }", [VOLUME]),
    case("SPP", "spp", "pyramid_height: 2 pool: AVE"),
    case("LRN", "lrn", "norm_region: WITHIN_CHANNEL local_size: 3"),
    case("BN", "bn", "bn_mode: LEARN"),
    case("BN", "bn", "bn_mode: INFERENCE"),
    case("MVN", "mvn", "across_channels: true eps: 0.1", [(2, 5)]),
    case("Normalize", "norm", "across_spatial: false channel_shared: false"),
    case("Interp", "interp", "zoom_factor: 3 pad_beg: -1"),
    case("Interp", "interp", "height: 1 width: 4"),
    *map(case, ["GELU", "Mish", "Erf", "Sin", "Cos", "Floor", "Ceil", "ReduceMax"]),
    case("GELU", "gelu", "approximate: TANH"),
    *(case(kind, bottoms=[IMAGE, (4, 1, 6)]) for kind in ("Add", "Sub", "Maximum", "Minimum", "Less", "Equal")),
    case("Pow", bottoms=[IMAGE, np.array([0, 1, 2, 3, -1, 4])]),
    case("ReduceMin", "reduce_min", "axis: [1, -1] keep_dims: true"),
    case("CumSum", "cum_sum", "axis: -2 exclusive: true reverse: true"),
    case("Gather", "gather", "axis: 2", [IMAGE, np.array([[6, -7, 1]])]),
    case("GatherElements", "gather_elements", "axis: -1", [(2, 5), np.array([[4, -1, 0], [1, 1, -5]])]),
    case("StridedSlice", "strided_slice", "axis: [1, -1] step: [2, -1]"),
    case("StridedSlice", "strided_slice", "axis: [2, 0] start: [-2, 1] stop: [0, 9] step: [-2, 1]"),
    case("Pad", "pad", "axis: [1, 3] pad: [1, -2] pad_end: 3 value: 1.5"),
    *(case("Pad", "pad", f"pad: {pad} mode: {mode}") for pad in (2, [-1, 9]) for mode in ("REFLECT", "EDGE", "WRAP")),
    *(case("Resize", "resize", f"scale: 2 mode: {mode}") for mode in ("NEAREST", "LINEAR", "CUBIC", "AREA")),
    case("Resize", "resize", "scale: 3 coordinates: ASYMMETRIC rounding: FLOOR"),
    case("Resize", "resize", "size: [3, 11] mode: CUBIC exclude_outside: true cubic_coeff: -0.5"),
    case("Resize", "resize", "size: [3, 11] mode: LINEAR coordinates: ALIGN_CORNERS"),
    case("Resize", "resize", "size: 1 mode: LINEAR coordinates: PYTORCH_HALF_PIXEL"),
    case("Resize", "resize", "scale: 0.6 mode: LINEAR antialias: true"),
    case("Resize", "resize", "axis: 1 size: 7"),
    *(case("Resize", "resize", "scale: 2 mode: LINEAR", [shape]) for shape in (VOLUME, (2, 3, 5))),
    case("PixelShuffle", "pixel_shuffle", "factor: 2"),
    case("PixelUnshuffle", "pixel_unshuffle", "factor: 2", [(2, 3, 4, 6)]),
    case("Convolution", "convolution", "num_output: 3 kernel_size: 3 stride: 2 pad: [0, 2] pad_end: [2, 0]"),
    case("Deconvolution", "convolution", "num_output: 3 kernel_size: 3 stride: 2 pad_end: [2, 0] output_padding: 1"),
    case("Pooling", "pooling", "kernel_size: 2 dilation: [3, 2] stride: 2 pad: 1 pad_end: 0", tops="y mask"),
    case("Pooling", "pooling", "kernel_size: 2 dilation: 3 pad: 2"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 dilation: 2 stride: 2 pad: 1 round_mode: CEIL_INSIDE"),
    case("Pooling", "pooling", "pool: AVE kernel_size: 3 pad_end: [1, 2]"),
    case("Reshape", "reshape", "shape { dim: [0, 2, -1] }"),
    case("Squeeze", bottoms=[(2, 1, 3)]),
    case("Permute", "permute", "order: [2, 0]"),
    case("Concat", "concat", "axis: 0", [IMAGE] * 2),
    case("Slice", "slice", "slice_point: 1", tops="y z"),
    case("Slice", "slice", "axis: -1", tops="y z"),
    case("Split", tops="y z"),
    case("Crop", "crop", "offset: [1, 2]", [IMAGE, (2, 1, 3, 3)]),
    case("Tile", "tile", "axis: 2 tiles: 2"),
    case("ShuffleChannel", "shuffle_channel", "group: 2", [(2, 6, 2, 3)]),
    case("ArgMax", "argmax", "top_k: 2 out_max_val: true"),
    case("ArgMax", "argmax", "axis: 1", [np.zeros((2, 3))]),
    case("Reduction", "reduction", "operation: ASUM axis: 2 coeff: 2"),
    case("ReduceSum", "reduce_sum", "axis: [1, -1] keep_dims: true"),
    case("ReduceMean", "reduce_mean", "axis: 2"),
    case("PriorBox", "prior_box", "min_size: 2", [IMAGE] * 2),
    case("Embed", "embed", "input_dim: 5 num_output: 3", [np.array([[4, 0], [1, 1]])]),
    case("BatchReindex", bottoms=[IMAGE, np.array([1, 1, 0])]),
    case("Upsample", bottoms=[(2, 1, 1, 2), np.array([[[[5, 2]]], [[[0, 7]]]])]),
    case("ROIAlign", "roi_align", "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5", [IMAGE, REGIONS]),
    case("ROIAlign", "roi_align", "pooled_h: 3 pooled_w: 1 sampling_ratio: 2", [IMAGE, REGIONS]),
    case("ROIPooling", "roi_pooling", "pooled_h: 2 pooled_w: 3", [IMAGE, np.array([[1, 0, 1, 4, 5]])]),
    case("LSTM", "recurrent", "num_output: 3", [(2, 3, 2, 2), np.array([[0, 0, 0], [1, 0, 1]]), (3, 5)]),
    case("RNN", "recurrent", "num_output: 4 expose_hidden: true", [(2, 3, 2), np.ones((2, 3)), (1, 3, 4)], "y h"),
    case("LSTM", "recurrent", "num_output: 3 peephole: true direction: BIDIRECTIONAL", [(2, 3, 4)], "y h c"),
    case("RNN", "recurrent", "num_output: 3 activation: RELU output_layer: false bias_term: false", [(2, 3, 4)]),
    case("GRU", "recurrent", "num_output: 3 hidden_bias_term: true direction: REVERSE", [(2, 3, 4), 1 - np.eye(2, 3)]),
    case("GRU", "recurrent", "num_output: 3 reset_after: false direction: 2 expose_hidden: true", [(3, 3, 4), STATES]),
    case("SelectOutput", bottoms=[IMAGE, np.array([0])]),
    case("SelectInput", bottoms=[IMAGE, IMAGE, IMAGE, np.array([1])]),
    case("Const", "const", "value: [1, 2]", []),
    case("Parameter", "parameter", "shape { dim: 3 }", []),
]


def randomize(net, random):
    for blob in net.parameters.blobs:
        blob.data[...] = random.uniform(0.5, 2, blob.shape) if blob.statistic else random.normal(size=blob.shape)


@pytest.mark.parametrize(("kind", "settings", "bottoms", "tops"), CASES)
def test_layers_at_another_batch_size(kind, settings, bottoms, tops, caplog):
    random = np.random.default_rng(0)
    shapes = {f"x{index}": each if isinstance(each, tuple) else each.shape for index, each in enumerate(bottoms)}
    inputs = [source(name, *shape) for name, shape in shapes.items()]
    net = build(*inputs, layer(kind, "it", " ".join(shapes), settings, tops), phase=TEST, engine="reference")
    randomize(net, random)
    model, arrays = to_onnx(net), {}
    for (name, shape), given in zip(shapes.items(), bottoms, strict=True):
        larger = (6, *shape[1:]) if shape[0] == 2 and given is not STATES else shape
        arrays[name] = random.normal(0, 2, larger) if given is shape else np.resize(given, larger)
    assert_runs_alike(model, net, arrays)
    assert not caplog.messages


def test_masks():
    lines = [source("x", 2, 5), source("z", 5), layer("Less", "a", "x z"), layer("LogicalNot", "b", "a")]
    lines += [layer("Equal", "c", "x x"), layer("LogicalOr", "d", "b a"), layer("Where", "y", "b x z")]
    net, random = build(*lines, phase=TEST, engine="reference"), np.random.default_rng(0)
    assert_runs_alike(to_onnx(net), net, {"x": random.normal(size=(3, 5)), "z": random.normal(size=5)})


def test_every_translation_has_a_case():
    assert set(TRANSLATIONS) - {each.values[0] for each in CASES} == {"DetectionOutput", "SqueezeGrad"}  # as Squeeze


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ("code_type: CENTER_SIZE keep_top_k: 9 confidence_threshold: 0.2 nms_param { top_k: 12 }", 3),
        ("share_location: false background_label_id: -1 variance_encoded_in_target: true", 3),
        ("code_type: CORNER_SIZE background_label_id: 1 keep_top_k: 500", 3),
        ("code_type: CENTER_SIZE objectness_score: 0.5", 5),
        ("confidence_threshold: 2", 3),
    ],
)
def test_detections(settings, count):
    widths = {"offsets": 12 if "share" in settings else 4, "scores": 3, "objectness": 2, "moves": 4}
    names, random = list(widths)[: count - 1], np.random.default_rng(0)
    bottoms = " ".join([*names[:2], "priors", *names[2:]])
    net = build(
        source("image", 1, 1, 4, 5),
        *(source(name, 1, 20 * widths[name]) for name in names),
        layer("PriorBox", "priors", "image image", "prior_box_param { min_size: 3 variance: [0.1, 0.2, 0.3, 0.4] }"),
        layer("DetectionOutput", "y", bottoms, f"detection_output_param {{ num_classes: 3 {settings} }}"),
        phase=TEST,
        engine="reference",
    )
    inputs = {name: random.random((3, 20 * widths[name])) / (1 + 4 * (name == "offsets")) for name in names}
    assert_runs_alike(to_onnx(net), net, inputs | {"image": np.zeros((3, 1, 4, 5))})


def test_a_boolean_mask_may_hide_every_key():
    mask = source("mask", 3, 3)[:-1] + 'dtype: "bool" }'
    net = build(source("x", 2, 3, 4), mask, layer("Attention", "y", "x x x mask"), phase=TEST, engine="reference")
    inputs = {"x": np.random.default_rng(0).normal(size=(2, 3, 4)), "mask": np.tri(3, k=-1, dtype=bool)}
    assert_runs_alike(to_onnx(net), net, inputs)
    assert not net.blobs["y"].data[:, 0].any()


def test_a_scale_joins_the_batch_norm_before_it_unless_that_is_shown():
    text = source("x", 2, 3), layer("BatchNorm", "a", "x"), layer("Scale", "b", "a", "scale_param { bias_term: true }")
    net, x = build(*text, phase=TEST, engine="reference"), np.random.default_rng(0).normal(size=(2, 3))
    randomize(net, np.random.default_rng(1))
    for outputs, operators in (["b"], {"BatchNormalization"}), (["a", "b"], {"BatchNormalization", "Mul", "Add"}):
        model = to_onnx(net, outputs)
        assert {node.op_type for node in model.graph.node} - {"Identity"} == operators
        assert_runs_alike(model, net, {"x": x})


def test_an_output_in_place_on_the_input_gets_another_name():
    model = to_onnx(build(source("x", 2), layer("ReLU", "x", "x"), phase=TEST))
    assert {name: list(y) for name, y in run_onnx(model, {"x": [-1, 2]}).items()} == {"x_1": [0, 2]}


def test_a_net_tied_to_its_batch_size_keeps_it(caplog):
    net = build(source("x", 4, 3), layer("Reshape", "y", "x", "reshape_param { shape { dim: [2, 6] } }"), phase=TEST)
    assert [dim.dim_value for dim in to_onnx(net).graph.input[0].type.tensor_type.shape.dim] == [4, 3]
    assert 'layer "y" (Reshape): takes no other batch size' in caplog.text


def test_layers_that_cannot_be_exported_are_named():
    columns = layer("Im2col", "columns", "y", "convolution_param { kernel_size: 1 }")
    net = build(source("x", 2, 3, 1), source("s", 2), layer("Filter", "y", "x s"), columns, phase=TEST)
    with pytest.raises(DemitasseError, match=r'(?s)net.prototxt:3: .*Filter \(layer "y"\), Im2col .*--blob x'):
        to_onnx(net)
    net = build(
        source("x", 1, 1, 2, 2), layer("Pooling", "y", "x", "pooling_param { pool: STOCHASTIC kernel_size: 2 }")
    )
    with pytest.raises(DemitasseError, match=r'layer "y".*stochastic pooling cannot be exported'):
        to_onnx(net)


def calibrate(net, inputs):
    """Random weights under which every layer's values are of order 1, so that outputs depend on inputs."""
    random = np.random.default_rng(0)
    net.forward(end=net.graph.steps[len(net.inputs) - 1].node.name, **inputs)
    for index, step in enumerate(net.graph.steps):
        blobs, top = step.node.blobs, step.node.spec.top[:1]
        filters = bool(blobs) and step.node.operations(step.tops[0].shape) > 0
        for blob in blobs:
            values = random.random(blob.shape, np.float32)
            if len(blob.shape) > 1 and step.node.type != "BN":
                blob.data[...] = (values - 0.5) * np.sqrt(12 * blob.shape[0] / blob.count)
            else:
                blob.data[...] = (
                    (values - 0.5) / 5 if blob.name.endswith(("bias", "shift", "mean")) else values / 2 + 0.5
                )
        if filters and step.node.type != "LSTM":
            net._forward(index, index)
            blobs[0].data[...] /= np.sqrt(np.square(net.blobs[top[0]].data).mean())
        net._forward(index, index)


SHORT = ["community/mtcnn_onet_deploy", "caffe/examples/cifar10/cifar10_full", "caffe/examples/siamese/mnist_siamese"]
LONG = [
    *(f"caffe/examples/{name}" for name in ("cifar10/cifar10_quick", "mnist/lenet", "net_surgery/conv")),
    "caffe/examples/net_surgery/bvlc_caffenet_full_conv",
    *(f"caffe/models/bvlc_{name}/deploy" for name in ("alexnet", "googlenet", "reference_caffenet")),
    *(f"caffe/models/{name}/deploy" for name in ("bvlc_reference_rcnn_ilsvrc13", "finetune_flickr_style")),
    *(f"intel/models/intel_optimized_models/benchmark/{name}/deploy" for name in ("mobilenet_v2", "resnext_50")),
    *(f"community/{name}_deploy" for name in ("c3d", "colorization", "densenet121", "lrcn_lstm", "mobilenet_v2")),
    *(f"community/{name}_deploy" for name in ("pspnet50", "resnet50", "se_resnet50", "shufflenet_v2")),
    *(f"community/{name}_deploy" for name in ("vgg16_v1_layers", "waifu2x_unet")),
    *(f"community/{name}" for name in ("fcn8s_train", "squeezenet_v1_1_train_val", "vdsr_train_val")),
]
SHAPES = {"community/fcn8s_train": (3, 60, 70), "community/vdsr_train_val": (1, 41, 41)}


@pytest.mark.parametrize("name", SHORT + LONG * bool(os.environ.get("DEMITASSE_TEST_LONG")))
def test_the_zoo(shared, name):
    spec = read_net(shared / "zoo" / f"{name}.prototxt")
    deployed = deploy(spec, batch_size=None if "lrcn" in name else 1, shape=SHAPES.get(name))
    net, random = Net(deployed.spec, TEST, engine="reference"), np.random.default_rng(1)

    def draw():
        inputs = {name: random.standard_normal(net.blobs[name].shape, np.float32) for name in net.inputs}
        if "clip_markers" in inputs:  # Ten clips begin, so that no state is carried in from the pass before.
            inputs["clip_markers"].flat = np.arange(160) >= 10
        return inputs

    calibrate(net, draw())
    scores = [step.node.spec.bottom[0] for step in net.graph.steps if step.node.type == "Softmax"]
    first = net.blobs[deployed.outputs[0]].data.copy()
    error = assert_runs_alike(to_onnx(net, deployed.outputs + scores), net, draw())
    change = np.abs(net.blobs[deployed.outputs[0]].data - first).max() / np.abs(first).max()
    print(f"{name}: error {error:.1e}, where another input changes the output by {change:.1e}")
    assert change > 1e-3
