"""Imported models give what they gave before, and refusals name their cause."""

import json
import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import safetensors.numpy
from fuzzing import LONG, fuzz
from onnx import numpy_helper
from onnx_checks import assert_close, run_onnx

from demitasse import TEST, DemitasseError, Net
from demitasse.api.onnx import read_model, to_onnx
from demitasse.api.onnx.importer import fine_tuning
from demitasse.api.onnx.importer.operators import OPERATORS
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import write_binary

pytestmark = pytest.mark.usefixtures("in_tmp_path")

X = np.random.default_rng(0).normal(size=(3, 3, 9, 8)).astype(np.float32)
WEIGHTS = {
    "w": (6, 3, 3, 3),
    "b": (6,),
    "depthwise": (6, 1, 3, 3),
    "c": (6, 1, 1),
    "m": (6, 4),
    "m_t": (4, 6),
    "b4": (4,),
}
POOLED = "g = GlobalAveragePool(t) y = Flatten(g)"
BODIES = [
    # As PyTorch writes MobileNet v3, EfficientNet, DenseNet and ShuffleNet.
    f"""d = Conv<group=6, pads=[2, 2, 2, 2], dilations=[2, 2]>(a, depthwise) h = HardSwish(d) s = GlobalAveragePool(h)
        q = HardSigmoid<alpha=0.16666667>(s) e = Mul(q, h) t = Add(e, a) {POOLED}""",
    """s = Sigmoid(a) h = Mul(a, s) r = ReduceMean<axes=[-1, -2], keepdims=0>(h) d = Dropout(r)
       y = Gemm<transB=1, alpha=2.0, beta=0.5>(d, m_t, b4)""",
    f"""n = BatchNormalization<epsilon=0.1>(a, b, b, b, positive) r = Relu(n) j = Concat<axis=1>(a, r)
        z = Constant<value_ints=[0, 0, 0, 0, 0, 0, 0, 0]>() p = Pad(j, z)
        t = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(p) {POOLED}""",
    f"""n = Shape<end=1>(a) rest = Constant<value_ints=[2, 3, 5, 4]>() to = Concat<axis=0>(n, rest) r = Reshape(a, to)
        p = Transpose<perm=[0, 2, 1, 3, 4]>(r) back = Shape(a) s = Reshape(p, back) u, t = Split<axis=1>(s) {POOLED}""",
    f"""one = Constant<value_ints=[1]>() end = Constant<value_ints=[-2]>() t = Slice(a, one, end, one) {POOLED}""",
    """p = MaxPool<kernel_shape=[3, 2], strides=[3, 2], ceil_mode=1>(a)
       q = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(p) y = Flatten(q)""",
    """p = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(a)
       q = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(p) y = Flatten(q)""",
    f"""lo = Constant<value_float=0.0>() hi = Constant<value_float=6.0>() p = Clip(a, lo, hi) q = Clip(a, , hi)
        r = HardSigmoid(a) s = LeakyRelu(a) u = Elu(a) v = PRelu(a, c) k = Tanh(a) l = LRN<size=3>(k)
        o = Sum(p, q, r, s, u, v, l) t = Max(o, a) {POOLED}""",
    f"""k = Constant<value_float=3.0>() p = Softplus(a) q = Log(p) r = Sub(k, q) s = Mul(r, c) u = Sub(s, c)
        v = Div(u, k) e = Sqrt(p) f = Div(v, e) i = Pow(f, k) j = Abs(i) l = Sub(j, a) o = Div(k, p) n = Tanh(l)
        h = Exp(n) t = Add(h, o) {POOLED}""",
    """g = GlobalMaxPool(a) axes = Constant<value_ints=[2, 3]>() s = Squeeze(g, axes) p = MatMul(s, m) q = Add(b4, p)
       f = Cast<to=1>(q) u = Unsqueeze(f, axes) i = Identity(u) v = Softmax<axis=1>(i) y = Flatten(v)""",
    """g = GlobalMaxPool(a) f = Flatten(g) p = MatMul(f, m) i = Identity(p) q = Add(i, b4) y = Mul(q, p)""",
    f"""k = Constant<value_float=0.5>() p = Sigmoid(a) e = Abs(c) q = Pow(p, e) r = Pow(k, a) s = Neg(q)
        u = Reciprocal(p) v = Min(s, r, k) h = Max(k, a) l = LogSoftmax<axis=1>(a) t = Sum(u, v, h, l) {POOLED}""",
]


def write_onnx(body, inputs="float[N, 3, 9, 8] x"):
    """A model in which `a` is a first convolution's result, of (N, 6, 5, 4)."""
    first = "a = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(x, w, b)"
    text = f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => (float[N, K] y) {{ {first} {body} }}'
    model, random = onnx.parser.parse_model(text), np.random.default_rng(1)
    arrays = {name: random.normal(0, 0.5, shape) for name, shape in WEIGHTS.items()} | {"positive": np.arange(6)}
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(each), name) for name, each in arrays.items())
    onnx.save(model, "model.onnx")
    return model


def deployed(model):
    write_binary("weights", fine_tuning.weights_of(model))
    return Net(fine_tuning.deploy_net(model), TEST, "weights", engine="reference")


def answer(model, x, blob=None):
    net = deployed(model)
    net.blobs["data"].reshape(*x.shape)
    return net.forward([model.scores], data=x)[blob or model.scores]


@pytest.mark.parametrize("body", BODIES)
def test_operators(body):
    wanted = run_onnx(write_onnx(body), {"x": X})["y"]
    assert_close(answer(read_model("model.onnx"), X, "prob" if " Softmax" in body else None), wanted, 1e-5)


def test_blobs_have_the_names_of_earlier_imports():
    write_onnx(BODIES[0])
    assert [top for layer in read_model("model.onnx").layers for top in layer.top] == [
        *"adh",
        "h_1",
        *"sqetg",
        "scores",
    ]


@pytest.mark.parametrize("body", BODIES[:7])
def test_what_we_export_comes_back(body):
    wanted = run_onnx(write_onnx(body), {"x": X})["y"]
    onnx.save(to_onnx(deployed(read_model("model.onnx"))), "again.onnx")
    assert_close(answer(read_model("again.onnx"), X), wanted, 1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"e = Tan(a) t = Acos(e) {POOLED}", r'operators that cannot be imported.*Tan \("e"\), Acos \("t"\)'),
        (f"t = Conv(a, w, b4) {POOLED}", "the weights do not fit"),
        (f"t = Softmax<axis=0>(a) {POOLED}", 'not score each image by itself.*"t" works along the batch'),
        (f"t = MaxPool(a) {POOLED}", "breaks the rules of ONNX.*kernel_shape"),
        (f"t = Relu(nothing) {POOLED}", "breaks the rules of ONNX.*nothing"),
        ("y = Relu(a)", r"not an image classifier.*\(2, 6, 5, 4\)"),
    ],
)
def test_refusals(body, message):
    write_onnx(body)
    with pytest.raises(DemitasseError, match=f"(?s)model.onnx: .*{message}"):
        read_model("model.onnx")


def test_an_open_image_size_must_be_given():
    model = write_onnx(BODIES[0], "float[N, 3, H, W] x")
    with pytest.raises(DemitasseError, match="--size"):
        read_model("model.onnx")
    assert_close(answer(read_model(".", (9, 8)), X), run_onnx(model, {"x": X})["y"], 1e-5)


def test_damaged_models_give_our_errors():
    def read(content):
        Path("damaged.onnx").write_bytes(content)
        fine_tuning.deploy_net(read_model("damaged.onnx"))

    seeds = [write_onnx(body).SerializeToString() for body in BODIES]
    assert 0 < fuzz(read, seeds, 300) < 300


def altered(model, rng):
    """With one operator, input, attribute or version changed. Such a model is often still valid."""
    nodes = model.graph.node
    node = nodes[index := rng.randrange(len(nodes))]
    numbers = [each for each in node.attribute if each.type in (each.INT, each.INTS)]
    match rng.randrange(6):
        case 0 if node.input:
            node.op_type = rng.choice(sorted(OPERATORS))
        case 1 | 2 if node.input:
            known = ["x", *WEIGHTS, *(name for earlier in nodes[:index] for name in earlier.output)]
            node.input[rng.randrange(len(node.input))] = rng.choice(known)
        case 3 | 4 if numbers:
            attribute, value = rng.choice(numbers), rng.choice([-3, -1, 0, 1, 2, 3, 5, 2**40])
            if attribute.ints:
                attribute.ints[rng.randrange(len(attribute.ints))] = value
            else:
                attribute.i = value
        case 5:
            model.opset_import[0].version = rng.choice([1, 6, 7, 11, 13, 18, 21])
        case _:
            name, value = rng.choice(ATTRIBUTES)
            node.attribute.append(onnx.helper.make_attribute(name, value))
    return model


ATTRIBUTES = [("axis", -1), ("axis", 2), ("ceil_mode", 1), ("count_include_pad", 1), ("dilations", [2, 1])]
ATTRIBUTES += [("auto_pad", "SAME_UPPER"), ("auto_pad", "SAME_LOWER"), ("pads", [0, 0, 1, 1]), ("transB", 1)]


def import_as_runtime_does(model):
    """Whether it was imported. If so it gives ONNX Runtime's values; if not, the reason is a true and plain one."""
    onnx.save(model, "altered.onnx")
    try:
        net = read_model("altered.onnx")
        with np.errstate(all="ignore"):
            found = answer(net, X, "prob" if net.meaning_is_known and net.meaning else None)
    except DemitasseError as error:
        assert not re.search(r"\w+Error\b|malformed|damaged", str(error))  # noqa: PT017
        return False
    try:
        wanted = run_onnx(model, {"x": X})["y"]
    except Exception:  # It refuses more than we need to.
        return True
    if np.isfinite(wanted).all() and not any(node.op_type in ("Log", "LogSoftmax") for node in model.graph.node[-2:]):
        assert_close(found, wanted.reshape(found.shape), 1e-3)
    return True


def test_altered_models_are_imported_right_or_refused_plainly():
    count = 4000 if LONG else 100
    models = (altered(write_onnx(BODIES[index % len(BODIES)]), random.Random(index)) for index in range(count))
    assert 0 < sum(map(import_as_runtime_does, models)) < count


def small_resnet(bottleneck):
    """The weights of a ResNet or ResNeXt with five blocks, and the same model in ONNX's text form."""
    random, weights, lines = np.random.default_rng(0), {}, []

    def unit(x, convolution, norm, shape, stride=1, group=1):
        weights[f"{convolution}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        fields = [f"{norm}.{field}" for field in ("weight", "bias", "running_mean", "running_var")]
        weights.update({field: random.uniform(0.5, 1, shape[0]) for field in fields})
        window = f"group={group}, strides={[stride] * 2}, pads={[shape[2] // 2] * 4}"
        lines.append(f'"{convolution}" = Conv<{window}>("{x}", "{convolution}.weight")')
        lines.append(f'"{norm}" = BatchNormalization("{convolution}", {json.dumps(fields)[1:-1]})')
        return norm

    def relu(x):
        lines.append(f'"{x}+" = Relu("{x}")')
        return f"{x}+"

    x = relu(unit("x", "conv1", "bn1", (4, 3, 7, 7), 2))
    lines.append(f'p = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>("{x}")')
    x = "p"
    for name, stride in ("layer1.0", 1), ("layer2.0", 2), ("layer2.1", 1), ("layer3.0", 2), ("layer4.0", 2):
        plain = [((4, 4, 3, 3), stride), ((4, 4, 3, 3),)]
        y, units = x, [((6, 4, 1, 1),), ((6, 3, 3, 3), stride, 2), ((4, 6, 1, 1),)] if bottleneck else plain
        for i, settings in enumerate(units, 1):
            y = unit(y if i == 1 else relu(y), f"{name}.conv{i}", f"{name}.bn{i}", *settings)
        x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", (4, 4, 1, 1), 2) if stride > 1 else x
        lines.append(f'"{name}" = Add("{x}", "{y}")')
        x = relu(name)
    weights |= {"fc.weight": random.normal(size=(5, 4)), "fc.bias": random.normal(size=5)}
    lines.append(f'g = GlobalAveragePool("{x}") f = Flatten(g) y = Gemm<transB=1>(f, "fc.weight", "fc.bias")')
    header = '<ir_version: 8, opset_import: ["": 17]> g (float[N, 3, H, W] x) => (float[N, 5] y)'
    model = onnx.parser.parse_model(f"{header} {{ {' '.join(lines)} }}")
    weights = {name: np.float32(array) for name, array in weights.items()}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return weights, model


@pytest.mark.parametrize(("bottleneck", "prefix"), [(False, ""), (True, "module.")])
def test_resnets_from_their_weights_alone(bottleneck, prefix):
    weights, model = small_resnet(bottleneck)
    weights["bn1.num_batches_tracked"] = np.array(7)
    safetensors.numpy.save_file({prefix + name: array for name, array in weights.items()}, "net.safetensors")
    x = np.random.default_rng(0).normal(size=(2, 3, 70, 50)).astype(np.float32)
    assert_close(answer(read_model("net.safetensors", (70, 50)), x), run_onnx(model, {"x": x})["y"], 1e-5)


def test_a_config_gives_the_preprocessing():
    safetensors.numpy.save_file(small_resnet(False)[0], "model.safetensors")
    recipe = {
        "input_size": [3, 64, 64],
        "crop_pct": 0.8,
        "mean": [0.2, 0.4, 0.6],
        "std": [0.5],
        "interpolation": "bicubic",
    }
    Path("config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": recipe}))
    transform = read_model(".").transform
    assert (transform.crop_size, transform.shorter_side, transform.bgr2rgb, transform.antialias) == (64, 80, True, True)
    assert transform.interpolation == pb.ResizeParameter.CUBIC
    np.testing.assert_allclose([*transform.mean_value, *transform.scale_value], [51, 102, 153, 2 / 255])
    Path("config.json").write_text('{"architecture": "resnetblur50"}')
    with pytest.raises(DemitasseError, match=r"(?s)cannot build.*resnetblur50"):
        read_model(".")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer1.0.se.fc1.weight": np.ones(1)}, '1 more tensors, such as "layer1.0.se.fc1.weight"'),
        ({"layer2.0.bn1.bias": None}, 'no "layer2.0.bn1.bias"'),
        ({"conv1.weight": np.ones((4, 3, 3, 3))}, "7x7 filters"),
    ],
)
def test_other_weights_are_refused(change, message):
    weights = {name: array for name, array in (small_resnet(False)[0] | change).items() if array is not None}
    safetensors.numpy.save_file(weights, "net.safetensors")
    with pytest.raises(DemitasseError, match=f"(?s)not the weights of a timm or torchvision ResNet.*{message}"):
        read_model("net.safetensors")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.pth", "pickles"), ("a.onnx", "not an ONNX model"), ("a.safetensors", "not a safetensors file")],
)
def test_other_files_are_refused(name, message):
    Path(name).write_text("some text")
    with pytest.raises(DemitasseError, match=message):
        read_model(name)


def small_model(body, opset, inputs="float[N, 3, 3, 3] x", **constants):
    text = f'<ir_version: 8, opset_import: ["": {opset}, "own": 1]> g ({inputs}) => (float[N, K] y) {body}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(x), name) for name, x in constants.items())
    onnx.save(model, "model.onnx")
    return model


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("t = Mul<broadcast=1, axis=1>(x, k)", lambda x, k: x * k[:, None, None]),
        ("t = Sub<broadcast=1, axis=2>(x, k)", lambda x, k: x - k[:, None]),
        ("t = Add<broadcast=1>(x, k)", lambda x, k: x + k),
        ("a = Abs(x) t = Pow<broadcast=1, axis=1>(a, k)", lambda x, k: abs(x) ** k[:, None, None]),
        ("t = PRelu(x, k)", lambda x, k: np.where(x < 0, x * k[:, None, None], x)),
        (
            "g = GlobalMaxPool(x) f = Flatten(g) t = Mul<broadcast=1, axis=0>(x, f)",
            lambda x, k: x * x.max((2, 3), keepdims=True),
        ),
    ],
)
def test_old_opsets_line_inputs_up_by_axis(line, wanted):
    x, k = X[:, :, :3, :3], np.float32([1, 2, 3])
    small_model(f"{{ {line} y = Flatten(t) }}", 6, k=k)
    assert_close(answer(read_model("model.onnx"), x), wanted(x, k).reshape(3, -1), 1e-5)


def test_channels_may_come_last_and_nodes_in_functions():
    function = '<domain: "own", opset_import: ["": 17]> F (a) => (b) { b = Transpose<perm=[0, 3, 1, 2]>(a) }'
    model = small_model(f"{{ t = own.F(x) {POOLED} }} {function}", 17, "float[N, 9, 8, 3] x")
    assert_close(answer(read_model("model.onnx"), X), run_onnx(model, {"x": X.transpose(0, 2, 3, 1)})["y"], 1e-5)


def test_a_missing_part_is_named():
    model = write_onnx(BODIES[0])
    Path("cut.onnx").write_bytes(model.SerializeToString()[:-99])
    with pytest.raises(DemitasseError, match="damaged or cut short"):
        read_model("cut.onnx")
    onnx.save(model, "two.onnx", save_as_external_data=True, location="two.data", size_threshold=0)
    read_model("two.onnx")
    Path("two.data").unlink()
    with pytest.raises(DemitasseError, match=r"(?s)its weights in another file.*two\.data"):
        read_model("two.onnx")


@pytest.mark.parametrize("name", ["resnet18.safetensors", "net.onnx"])
@pytest.mark.parametrize("nested", [True, False])
def test_a_config_describes_the_one_model_beside_it(name, nested):
    weights, model = small_resnet(False)
    safetensors.numpy.save_file(weights, name) if name.endswith("s") else onnx.save(model, name)
    recipe = {"input_size": [3, 32, 32], "crop_pct": 1, "mean": [0.5], "std": [0.5], "crop_mode": "squash"}
    config = {"architecture": "resnet18", "label_names": list("abcde")}
    Path("config.json").write_text(json.dumps(config | ({"pretrained_cfg": recipe} if nested else recipe)))
    for net in map(read_model, (".", name)):
        found = net.transform.crop_size, net.transform.resize_h, net.transform.mean_value, net.classes, net.assumed
        assert found == (32, 32, [127.5], list("abcde"), set())
