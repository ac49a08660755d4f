"""`from_onnx` on models of any kind: each operator against ONNX Runtime, then names, shapes, weights and refusals."""

import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from fuzzing import LONG, fuzz
from onnx import numpy_helper
from onnx_checks import assert_close, run_onnx

from demitasse import TEST, TRAIN, DemitasseError, Net
from demitasse.api.onnx import from_onnx, to_onnx
from demitasse.api.onnx.importer.operators import OPERATORS
from demitasse.api.onnx.importer.tensors import ON_CONSTANTS, ON_SEQUENCES
from demitasse.proto import read_net, read_weights, to_text
from demitasse.tools.main import main

pytestmark = pytest.mark.usefixtures("in_tmp_path")

RANDOM = np.random.default_rng(0)
INPUTS = {"x": np.float32(RANDOM.normal(size=(2, 4, 6))), "n": RANDOM.integers(-3, 4, (2, 4))}
SHAPES = {"v": (6,), "u": (6,), "c": (4,), "d": (4,), "m": (6, 6), "table": (7, 6), "f": (4, 2, 3), "half": (4, 3)}
SHAPES |= {
    f"{kind}{name}": (2, gates * 3, *rest)
    for kind, gates in (("l", 4), ("g", 3), ("r", 1))
    for name, rest in (("w", [6]), ("r", [3]))
}
SHAPES |= {"lb": (2, 24), "gb": (2, 18), "peep": (2, 9), "state": (2, 1, 3)}
WEIGHTS = {name: np.float32(RANDOM.normal(0, 0.5, shape)) for name, shape in SHAPES.items()}


def model_of(body, opset=23, inputs="float[N, 4, 6] x, int64[N, 4] n", outputs="y"):
    """A model from ONNX's text form, in which a literal such as `#[1, 2]` or `#0.5` stands for a Constant."""
    constants = []

    def constant(match):
        kind = ("float" if "." in match[1] else "int") + "s" * match[1].startswith("[")
        constants.append(f"k{len(constants)} = Constant<value_{kind}={match[1]}>()")
        return f"k{len(constants) - 1}"

    body = re.sub(r"#(\[.*?\]|[-\d.e]+)", constant, body)
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> g ({inputs}) => ({outputs})'
    text = f"{header} {{ {' '.join(constants)} {body} }}"
    model = onnx.parser.parse_model(text)
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in WEIGHTS.items() if name in read)
    return onnx.shape_inference.infer_shapes(model)


def imported(model, **options):
    return from_onnx(model, shapes={"x": (2, 4, 6)}, engine="reference", **options)


def kinds(net):
    return Counter(layer.type for layer in net.layers if layer.type not in ("Input", "Silence", "Split"))


def assert_as_runtime(model, net, inputs=INPUTS):
    for name, array in inputs.items():
        net.blobs[name].reshape(*array.shape)
    found, wanted = net.forward(**inputs), run_onnx(model, inputs)
    assert found.keys() == wanted.keys()
    for name, array in wanted.items():
        assert_close(found[name].astype(float), array.astype(float), 1e-5)


def summed(*calls):
    return (
        " ".join(f"s{k} = {call}" for k, call in enumerate(calls))
        + f" y = Sum({', '.join(f's{k}' for k in range(len(calls)))})"
    )


HEADS = "h = Reshape(x, #[0, 2, 2, 6]) "
FOR_EACH_SAMPLE = [
    summed(*(f"{name}(x)" for name in ("Abs", "Ceil", "Cos", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid"))),
    summed(
        *(f"{name}(x)" for name in ("HardSwish", "Identity", "LeakyRelu", "Mish", "Neg", "Relu", "Selu", "Sigmoid"))
    ),
    summed(
        *(f"{name}(x)" for name in ("Sign", "Sin", "Softplus", "Softsign", "Tanh", "Dropout", "Softmax", "LogSoftmax"))
    ),
    "p = Exp(x) " + summed("Log(p)", "Sqrt(p)", "Reciprocal(p)", "Pow(p, x)", "Pow(#2.0, x)", "Div(v, p)", "Sub(v, x)"),
    summed(
        "Max(x, v)", "Min(x, #0.5)", "Mean(x, v, u)", "Clip(x, #-0.5, #1.0)", "PRelu(x, v)", "CumSum<reverse=1>(x, #2)"
    ),
    "a = Less(x, v) b = Greater(x, u) p = And(a, b) q = Or(a, b) r = Xor(p, q) s = Not(r) y = Where(s, x, #2.0)",
    "a = LessOrEqual(n, #0) b = GreaterOrEqual(n, #0) y = Equal(a, b)",
    "p = Log(x) q = Div(x, #0.0) a = IsNaN(p) b = IsInf<detect_negative=0>(q) y = Concat<axis=1>(a, b)",
    "p = Mul(n, #49) q = Div(p, #7) r = Abs(q) s = Pow(r, #2) t = Sub(s, n) y = Clip(t, #0, #300)",
    "p = Mul(x, #3.0) q = Cast<to=7>(p) r = Transpose<perm=[0, 2, 1]>(q) y = CastLike(r, x)",
    summed(*(f"Reduce{name}(x, #[1])" for name in ("L1", "L2", "Max", "Mean", "Min", "Sum", "SumSquare"))),
    "p = Floor(x) a = ArgMax<axis=1>(p) b = ArgMin<axis=1, select_last_index=1>(p) y = Add(a, b)",
    summed(
        "LpNormalization<p=1>(x)",
        "LayerNormalization(x, v, u)",
        "RMSNormalization(x, v)",
        "InstanceNormalization(x, c, d)",
    ),
    "e = Exp(d) " + summed("GroupNormalization<num_groups=2>(x, c, d)", "BatchNormalization(x, c, d, c, e)"),
    "p = Slice(x, #[-1, 1], #[-99, 3], #[2, 1], #[-2, 1]) a, b = Split<axis=2>(p, #[1, 2]) y = Tile(b, #[1, 2, 3])",
    """p = Unsqueeze(x, #[1]) q = Expand(p, #[3, 1, 6]) r = Trilu<upper=0>(q, #1)
       s = Gather<axis=1>(r, #-1) y = Flatten(s)""",
    "p = Abs(n) q = Gather(table, p) i = Unsqueeze(n, #[2]) r = GatherElements<axis=2>(x, i) y = Mul(q, r)",
    "p = Gather<axis=2>(x, #[5, 0, 0]) q = Gather<axis=1>(p, #[2]) y = Squeeze(q, #[1])",
    'p = Pad(x, #[0, 1, -1, 0, 0, 2], #0.5) y = Pad<mode="reflect">(p, #[2, 1], , #[-1])',
    'p = Resize<mode="linear">(x, , #[1.0, 1.0, 1.5]) y = Resize<axes=[2], nearest_mode="ceil">(p, , , #[4])',
    HEADS + 'p = SpaceToDepth<blocksize=2>(h) q = DepthToSpace<blocksize=2, mode="CRD">(p) y = LRN<size=3>(q)',
    """p = Conv<group=2, auto_pad="SAME_UPPER", strides=[2]>(x, f, c)
       y = ConvTranspose<strides=[2], output_padding=[1]>(p, f)""",
    """p = MaxPool<kernel_shape=[2], dilations=[2], pads=[0, 1]>(x)
       y = AveragePool<kernel_shape=[2], strides=[3], ceil_mode=1>(p)""",
    summed("GlobalAveragePool(x)", "GlobalMaxPool(x)"),
    'p = Einsum<equation="bij,jk->bki">(x, m) q = Einsum<equation="...ji,...ik">(p, x) y = MatMul(q, v)',
    "p = Reshape(x, #[-1, 6]) q = Gemm<alpha=2.0, beta=0.5>(p, m, v) y = Reshape(q, #[-1, 4, 6])",
    """s = Shape<start=2>(x) b = Equal(s, #[6])
       y = If<then_branch = a () => (p) { p = Relu(x) }, else_branch = e () => (q) { q = Neg(x) }>(b)""",
    "p = Abs(n) q = Slice(p, #[0], #[1], #[1]) y = GatherND(table, q)",
    """s = SplitToSequence<axis=2>(x, #4) p = SequenceAt(s, #-1) t = SplitToSequence<axis=1, keepdims=0>(p)
       y = SequenceAt(t, #1)""",
    "s = Shape(n) i = Expand(#[3, 0, 1, 1], s) p = Gather(table, i) y = Add(x, p)",
    "y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, x, x)",
    HEADS + "k = Slice(h, #[0], #[1], #[1]) y, p, q = Attention<softcap=2.0>(h, k, k, , k, k)",
    "p = Abs(n) y = RotaryEmbedding<num_heads=1>(x, half, half, p)",
    """t = Transpose<perm=[1, 0, 2]>(x) b = Shape<end=1>(x) to = Concat<axis=0>(#[2], b, #[3]) h = Expand(state, to)
       a, p, q = LSTM<hidden_size=3, direction="bidirectional">(t, lw, lr, lb, , h, , peep)
       g = GRU<hidden_size=3, direction="bidirectional">(t, gw, gr, gb)
       r = RNN<hidden_size=3, direction="bidirectional">(t, rw, rr)
       y = Sum(a, g, r, q)""",
]
ALONG_THE_BATCH = [
    "y = Slice(x, #[1], #[2], #[0])",
    "p = Reshape(x, #[3, 16]) y = Relu(p)",
    "i = Reshape(#[1, -1, 0, 2], #[2, 2]) p = GatherND(x, i) q = Neg(p) y = ScatterND(x, i, q)",
    "p = Transpose(x) q = Flatten(p) y = Softmax(q)",
    "p = Slice(x, #[0, 0], #[2, 3], #[0, 2]) y = Conv(x, p)",
    """s = Shape(x) z = ConstantOfShape(s) p = ReduceProd<keepdims=0>(s) q = Size(x) r = Mod(p, #5) i = Range(#0, q, r)
       j = Reshape(i, #[2, 4, 2]) a = NonZero(j) b = ScatterElements(i, #[1], #[7]) e = Reshape(#[3], #[1, 1])
       g = ScatterND(b, e, #[9]) h = Reshape(g, #[2, 4, 2]) w = Cast<to=1>(h) o = Round(w)
       y = Concat<axis=2>(x, o, z)""",
]


@pytest.mark.parametrize("body", FOR_EACH_SAMPLE)
def test_operators_at_any_batch_size_and_exported_again(body):
    model = model_of(body)
    net = imported(model)
    assert_as_runtime(model, net)
    assert_as_runtime(model, net, {name: np.concatenate([x, x[:1] // 2]) for name, x in INPUTS.items()})
    assert_as_runtime(to_onnx(net), net)


@pytest.mark.parametrize("body", ALONG_THE_BATCH)
def test_a_net_that_depends_on_its_batch_size_refuses_another(body):
    model = model_of(body)
    assert_as_runtime(model, net := imported(model))
    net.blobs["x"].reshape(4, 4, 6)
    with pytest.raises(DemitasseError):
        net.forward()


def test_every_operator_has_a_case():
    text = " ".join(FOR_EACH_SAMPLE + ALONG_THE_BATCH)
    lacking = {kind for kind in {*OPERATORS, *ON_CONSTANTS, *ON_SEQUENCES} if not re.search(rf"= {kind}[(<]", text)}
    assert lacking == {"Constant", "Swish", "Upsample"}  # The first is in most, and the others are of other opsets.


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "p = Unsqueeze<axes=[1]>(x) q = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(p) y = Softmax<axis=2>(q)"),
        (9, "p = Slice<starts=[1], ends=[3], axes=[1]>(x) q = Pad<pads=[0, 0, 1, 0, 0, 1]>(p) y = Clip<max=0.5>(q)"),
        (11, "p, q = Split<axis=2, split=[2, 4]>(x) y = ReduceSum<axes=[1], keepdims=0>(q)"),
        (24, "y = Swish<alpha=2.0>(x)"),
    ],
)
def test_other_opsets(opset, body):
    assert_as_runtime(model := model_of(body, opset), imported(model))


SCORES = HEADS + "t = Transpose<perm=[0, 1, 3, 2]>(h) s = MatMul(h, t) "
ONES = "o = ConstantOfShape<value=bool[1]{1}>(#[2, 2]) "
NORM = "a = ReduceMean(x, #[{0}]) b = Sub(x, a) p = Mul(b, b) q = ReduceMean(p, #[{0}]) r = Add(q, #0.01) s = Sqrt(r) "


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("p = MatMul(x, m) y = Add(v, p)", "InnerProduct"),
        ("p = Reshape(x, #[-1, 6]) q = Gemm(p, m, v) y = Reshape(q, #[-1, 4, 6])", "InnerProduct"),
        ("p = Mul(x, #1.702) q = Sigmoid(p) y = Mul(q, x)", "Swish"),
        ("p = Softplus(x) q = Tanh(p) y = Mul(x, q)", "Mish"),
        ("p = Div(x, #1.4142135) q = Erf(p) r = Add(q, #1.0) s = Mul(x, r) y = Mul(s, #0.5)", "GELU"),
        ("p = Mul(x, #0.70710678) q = Erf(p) r = Add(#1.0, q) s = Mul(x, #0.5) y = Mul(s, r)", "GELU"),
        ("p = Mul(x, #0.8) q = Erf(p) r = Add(#1.0, q) y = Mul(x, r)", "Power Erf Power Eltwise"),
        (
            """a = Mul(x, x) b = Mul(a, #0.044715) e = Add(b, #1.0) p = Mul(x, #0.79788456) q = Mul(p, e) r = Tanh(q)
               s = Add(r, #1.0) t = Mul(s, #0.5) y = Mul(x, t)""",
            "GELU",
        ),
        (NORM.format(-1) + "t = Div(b, s) w = Mul(t, v) y = Add(w, u)", "LayerNorm"),
        (NORM.format(1) + "e = Sub(x, a) y = Div(e, s)", "Permute LayerNorm Permute"),
        (NORM.format(-1) + "y = Div(x, s)", "ReduceMean Sub Eltwise ReduceMean Power Power Div"),
        (
            "p = Pow(x, #2.0) q = ReduceMean(p, #[2]) r = Add(q, #0.1) s = Pow(r, #-0.5) t = Mul(s, x) y = Mul(v, t)",
            "RMSNorm",
        ),
        (
            """p = Reshape(x, #[0, 2, -1]) q = InstanceNormalization(p, #[1.0, 1.0], #[0.0, 0.0]) s = Shape(x)
               r = Reshape(q, s) a = Unsqueeze(c, #[1]) y = Mul(r, a)""",
            "GroupNorm",
        ),
        (SCORES + "p = Div(s, #3.0) q = Softmax(p) r = Dropout(q, #0.1) y = MatMul(r, h)", "Reshape Attention"),
        (
            SCORES + ONES + "b = Trilu<upper=0>(o) p = Where(b, s, #-1.0e9) q = Softmax(p) y = MatMul(q, h)",
            "Reshape Attention",
        ),
        (
            SCORES
            + """a = Reshape(n, #[0, 2, 1, 2]) b = Less(a, #0) p = Where(b, #-3.0e38, s) e = Mul(p, #0.5)
            q = Softmax(e) r = IsNaN(q) w = Where(r, #0.0, q) y = MatMul(w, h)""",
            "Reshape Reshape Const Less Const Const Where Power Attention",
        ),
        (SCORES + "q = Softmax<axis=2>(s) y = MatMul(q, h)", "Reshape Permute MatMul Softmax MatMul"),
        ("t = Transpose<perm=[0, 2, 1]>(x) s = MatMul(x, t) q = Softmax(s) y = MatMul(q, x)", "Attention"),
        ("a = Slice(x, #[0], #[2], #[2]) b = Slice(x, #[4], #[6], #[2]) y = Mul(a, b)", "Slice Eltwise"),
    ],
)
def test_layers_that_were_taken_apart_are_recognised_and_lookalikes_are_not(body, wanted):
    model = model_of(body)
    assert_as_runtime(model, net := imported(model))
    assert kinds(net) == Counter(wanted.split())


def test_inputs_and_outputs_keep_their_names_and_types():
    body = "a = Relu(x) b = Identity(a) e = Tanh(a) s = Shape<start=1>(x) g = Less(x, #0.0) w = Identity(x)"
    model = model_of(body, outputs="a, b, e, s, g, w")
    net = imported(model)
    assert (net.inputs, net.outputs) == (["x", "n"], sorted("abesgw"))
    assert_as_runtime(model, net)

    def types(model):
        return {each.name: each.type.tensor_type.elem_type for each in (*model.graph.input, *model.graph.output)}

    assert types(to_onnx(net)) == types(model)


def test_tied_weights_are_one_parameter_whichever_way_round():
    body = "p = Abs(n) a = Gather(m, p) t = Transpose(m) b = MatMul(a, t) e = MatMul(b, m) g = Add(e, v) y = Mul(g, v)"
    net = imported(model := model_of(body), phase=TRAIN)
    assert_as_runtime(model, net)
    assert sorted(blob.shape for blob in net.parameters.blobs) == [(6,), (6, 6)]


def test_weights_that_cannot_stay_tied_or_factored_are_named(caplog):
    imported(model_of("t = Slice(table, #[0], #[4]) p = Abs(n) a = Gather(table, p) y = Add(a, t)"))
    assert '"table" is used in different arrangements' in caplog.text
    imported(model_of("w = Mul(f, f) y = Conv<group=2>(x, w)"))
    assert "computes the weights of a Conv" in caplog.text


@pytest.mark.parametrize(
    ("name", "values", "learns"),
    [
        ("places", RANDOM.normal(size=(4, 6)), True),
        ("gain", np.ones((4, 6)), True),
        ("a.pe", RANDOM.normal(size=(4, 6)), False),
        ("k", np.tri(4, 6), False),
        ("k", np.tri(4, 6) * -1e9, False),
        ("k", np.arange(24).reshape(4, 6), False),
        ("k", np.cos(np.arange(24).reshape(4, 6)) * np.tri(4, 6), False),
    ],
)
def test_only_weights_learn(name, values, learns):
    model = model_of(f'y = Add(x, "{name}")')
    model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    assert [(blob.lr_mult, blob.decay_mult) for blob in imported(model).parameters.blobs] == [(learns, learns)]


def test_open_axes():
    model = model_of("p = Cast<to=1>(n) y = ReduceSum(p, #[1])", inputs="float[N, T, 6] x, int64[N, T] n")
    assert from_onnx(model, shapes={"x": (3, 5, 6)}).blobs["n"].shape == (3, 5)
    assert from_onnx(model_of("y = Relu(x)")).blobs["x"].shape == (1, 4, 6)
    for shapes, message in (
        (None, r'"x" is \(N, T, 6\), "n" is \(N, T\).*--shape x=1,128,6'),
        ({"z": (1,)}, 'no input named "z"'),
        ({"x": (3, 5)}, "wrong number of axes"),
        ({"x": (3, 0, 6)}, "whole numbers from 1 up"),
        ({"x": 3}, "whole numbers from 1 up"),
    ):
        with pytest.raises(DemitasseError, match=f"(?s){message}"):
            from_onnx(model, shapes=shapes)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Tan(x) b = NonZero(a) y = own.F(b)", r'Tan \("a"\), NonZero \("b"\), own.F \("y"\)'),
        ("p = Reshape(n, #[-1]) y = Reshape(x, p)", r'"y" \(Reshape\): its input 2 must be a constant'),
        ("y = ConvTranspose(x, x)", "its weights must be stored in the model"),
        ("y = Slice(x, #[0], #[0])", 'the output "y" is empty'),
        ("p = Cast<to=8>(x) y = Identity(p)", "the type STRING is not supported"),
        ("y = ConstantOfShape(#[100000, 100000])", "its result is too large"),
        ("y = Range(#0, #100000000000, #1)", "its result is too large"),
        ("y = Tile(x, #[100000, 100000, 100000])", "is too large"),
        ('y = Resize<mode="other">(x, , #[1.0, 1.0, 2.0])', 'its mode "other" is not supported'),
    ],
)
def test_refusals(body, message):
    with pytest.raises(DemitasseError, match=f"(?s){message}"):
        imported(model_of(body))


def test_damaged_models_give_our_errors():
    def read(content):
        Path("damaged.onnx").write_bytes(content)
        from_onnx("damaged.onnx", engine="reference")

    count = 10000 if LONG else 300
    assert 0 < fuzz(read, [model_of(body).SerializeToString() for body in FOR_EACH_SAMPLE], count) < count


def test_altered_models_are_imported_right_or_refused():
    """With one operator, input or attribute changed, many are still valid."""
    compared, bodies = 0, [body for body in FOR_EACH_SAMPLE if "Cast" not in body and "#49" not in body]  # No overflow.
    for index in range(4000 if LONG else 150):
        rng, model = random.Random(index), model_of(bodies[index % len(bodies)])
        model.graph.ClearField("value_info")
        model.graph.output[0].ClearField("type")
        node = model.graph.node[place := rng.randrange(len(model.graph.node))]
        numbers = [each for each in node.attribute if each.type in (each.INT, each.INTS)]
        if numbers and rng.random() < 0.7:
            attribute, value = rng.choice(numbers), rng.choice([-3, -1, 0, 1, 2, 3, 5, 2**40])
            attribute.i, attribute.ints[:] = value, [value if rng.random() < 0.5 else n for n in attribute.ints]
            attribute.ClearField("i" if attribute.ints else "ints")
        elif node.input and rng.random() < 0.6:
            node.input[rng.randrange(len(node.input))] = rng.choice(
                [*INPUTS, *(n.output[0] for n in model.graph.node[:place])]
            )
        else:
            node.op_type = rng.choice(sorted(OPERATORS))
        try:
            net = imported(model)
            if max(blob.count for blob in net.blobs.values()) > 10**5:
                continue
            with np.errstate(all="ignore"):
                found = net.forward(**INPUTS)["y"]
        except DemitasseError:
            continue
        try:
            wanted = run_onnx(model, INPUTS)["y"]
        except Exception:  # It refuses more than we need to.
            continue
        if all(np.isfinite(blob.data).all() for blob in net.blobs.values()) and np.abs(wanted).max() < 2**20:
            np.testing.assert_allclose(
                np.float64(found),
                np.float64(wanted),
                1e-3,
                1e-3,
                strict=True,
                err_msg=onnx.printer.to_text(model.graph),
            )
            compared += 1
    assert compared > 20


def succeed(command):
    assert main(command.split()) == 0


def test_the_command_writes_a_net_that_trains_and_exports(capsys, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    body = """p = Abs(n) a = Gather(table, p) b = Add(a, x) e = Trilu(b) g = ReduceMean<keepdims=0>(e, #[1])
              y = MatMul(g, m)"""
    onnx.save(model := model_of(body, inputs="float[N, T, 6] x, int64[N, T] n"), "text.onnx")
    for flags, message in ("", "--shape x=1,128,6"), ("--shape n=2,4 --freeze", "leave out --freeze"):
        assert main(f"import text.onnx --out model {flags}".split()) == 1
        assert message in capsys.readouterr().err
    assert not Path("model").exists()
    succeed("import text.onnx --shape n=2,4 --out model")
    assert "input:   n, 2 x 4 int32" in capsys.readouterr().out
    assert_as_runtime(model, Net("model/deploy.prototxt", TEST, "model/weights.caffemodel"))
    spec = read_net("model/deploy.prototxt")
    assert max(len(layer.const_param.value) for layer in spec.layer) == 1  # The triangle is with the weights.

    for layer in spec.layer[:2]:
        layer.type, layer.dummy_data_param.shape.add().dim[:] = "DummyData", layer.input_param.shape[0].dim
        layer.dummy_data_param.data_filler.add(value=1)
        layer.ClearField("input_param")
    spec.layer.add(
        name="loss",
        type="Reduction",
        bottom=["y"],
        top=["loss"],
        loss_weight=[1],
        reduction_param={"operation": "SUMSQ"},
    )
    Path("net.prototxt").write_text(to_text(spec))
    succeed("train --net net.prototxt --weights model/weights.caffemodel --max-iter 3 --out run")
    before, after = read_weights("model/weights.caffemodel"), read_weights("run/final.caffemodel")
    assert {name: before[name] != after[name] for name in before} == {
        "a": True,
        "e/constant/Parameter": False,
        "y": True,
    }
    succeed("export --net model/deploy.prototxt --weights run/final.caffemodel --out again.onnx")
    again = onnx.load("again.onnx")
    assert [each.type for each in again.graph.input][1].tensor_type.elem_type == onnx.TensorProto.INT64
    assert_as_runtime(again, Net("model/deploy.prototxt", TEST, "run/final.caffemodel"))


def test_a_classifier_may_be_kept_as_it_is():
    onnx.save(model_of("p = Flatten(x) y = Softmax(p)", inputs="float[N, 3, 2, 2] x"), "a.onnx")
    succeed("import a.onnx --as-is --out model")
    net = Net("model/deploy.prototxt", TEST)
    assert (net.inputs, net.outputs, len(list(Path("model").iterdir()))) == (["x"], ["y"], 2)
