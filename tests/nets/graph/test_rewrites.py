"""Each rewrite fires, refuses with its reason, and keeps values and gradients."""

import re

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, linear, source

from demitasse import TEST, TRAIN, DemitasseError, Net
from demitasse.nets.deploy.optimize import optimize_net
from demitasse.nets.graph.rewrites import Refusal, Rewrite, register_rewrite, rewrite, rules
from demitasse.nets.inspect.check import check_net
from demitasse.proto import parse_net, to_text

X = source("x", 2, 6)
FORCED = "force_backward: true"


def power(name, bottom, settings, more="", **options):
    return layer("Power", name, bottom, f"power_param {{ {settings} }} {more}", **options)


def const(name, values, more=""):
    return layer("Const", name, settings=f"const_param {{ value: {values} }} {more}")


def rewritten(*lines, keep=()):
    """The types of the steps that run, and the reasons for what was refused."""
    graph = check_net(parse_net("\n".join(lines))).graph
    steps, events = rewrite(graph.steps, [*graph.ends, *(value for name in keep for value in graph.values[name])])
    types = [step.node.type for step in steps if not step.inserted and step.node.type != "Input"]
    return " ".join(types), [event.reason for event in events if not event.applied]


def passes(net, inputs):
    """The outputs, and the gradients of the inputs."""
    net.always_compiles = True
    outputs = {name: array.astype(np.float32) for name, array in net.forward(**inputs).items()}
    diffs = net.backward(**{name: np.cos(np.arange(y.size)).reshape(y.shape) for name, y in outputs.items()})
    return outputs, {name: diff.copy() for name, diff in diffs.items()}


def check_against(definition, lines, **inputs):
    """On both engines, fused or not, and as the net that `optimize_net` writes."""
    inputs = {name: np.asarray(x, np.float32).astype(np.float64) for name, x in inputs.items()}
    text = "\n".join([FORCED, *(source(name, *x.shape) for name, x in inputs.items()), *lines])
    written = to_text(optimize_net(parse_net(text)))
    nets = [build(text, engine=engine, keep=keep) for engine in ENGINES for keep in (None, [])]
    for net in [*nets, build(written, engine="reference")]:
        outputs, diffs = passes(net, inputs)
        np.testing.assert_allclose(outputs["y"], definition(**inputs), rtol=1e-5, atol=1e-6)
        dy = np.cos(np.arange(outputs["y"].size)).reshape(outputs["y"].shape)
        for name, x in inputs.items():
            step = 1e-6 * np.sin(1 + np.arange(x.size)).reshape(x.shape)
            ahead, behind = (definition(**inputs | {name: x + sign * step}) for sign in (1, -1))
            slope = ((ahead - behind) * dy).sum() / 2
            np.testing.assert_allclose((diffs[name] * step).sum(), slope, rtol=1e-4, atol=1e-11)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def test_div_becomes_mul_by_a_reciprocal():
    lines = [layer("Div", "y", "x b")]
    assert rewritten(X, source("b", 6), *lines) == ("Power Mul", [])
    check_against(lambda x, b: x / b, lines, x=normal(2, 6), b=[-2, 3, 0.5, -0.25, 7, 1])


@pytest.mark.parametrize("engine", ENGINES)
def test_zeros_like_gives_zeros_for_infinities_and_nans(engine):
    lines = [FORCED, source("x", 4), layer("ZerosLike", "y", "x")]
    assert rewritten(*lines) == ("Power", [])
    outputs, diffs = passes(build(*lines, engine=engine), {"x": [np.inf, -np.inf, np.nan, 3]})
    assert outputs["y"].tolist() == diffs["x"].tolist() == [0] * 4


def test_gk_dropout_follows_its_draws():
    lines = [layer("GkDropOut", "drop", "x u", "gk_dropout_param { keep_prob: 0.75 }", tops="y mask")]
    u = np.linspace(0, 0.99, 12).reshape(2, 6)
    assert rewritten(X, source("u", 2, 6), *lines) == ("Const LessEqual Cast Power Split Mul", [])
    check_against(lambda x, u: x / 0.75 * (u <= 0.75), lines, x=normal(2, 6), u=u)
    net = build(source("x", 3), source("u", 3), *lines)
    assert net.forward(x=[3, 3, 3], u=[0.5, 0.75, 0.76])["mask"].tolist() == [1, 1, 0]


@pytest.mark.parametrize(("p", "shape"), [(2, (2, 6)), (3, (2, 6, 2, 3))])
def test_pnorm(p, shape):
    def definition(x):
        return (x**p).reshape(2, 2, 3, *shape[2:]).sum(2) ** (1 / p)

    lines = [layer("PNorm", "y", "x", f"pnorm_param {{ p: {p} group: 3 }}")]
    assert rewritten(source("x", *shape), *lines)[0] == "Power Reshape ReduceSum Power"
    check_against(definition, lines, x=normal(*shape) ** (1 + p % 2))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("p", [2, 0.5])
def test_pnorm_has_a_finite_gradient_on_a_group_of_zeros(engine, p):
    net = build(
        FORCED, source("x", 1, 4), layer("PNorm", "y", "x", f"pnorm_param {{ p: {p} group: 2 }}"), engine=engine
    )
    outputs, diffs = passes(net, {"x": [[0, 0, 3, 4]]})
    assert outputs["y"][0, 0] == 0
    assert diffs["x"][0, :2].tolist() == [0, 0]
    assert np.all(diffs["x"][0, 2:] > 0)


def test_exp_mean():
    def definition(x):
        return np.mean([0.99**-i * np.exp(0.99**i * x**2) for i in (-1, 0, 1)], axis=0)

    lines = [layer("ExpMean", "y", "x", "exp_mean_param { p: 2 first: -1 last: 1 }")]
    assert set(rewritten(X, *lines)[0].split()) == {"Power", "Const", "Mul", "Exp", "Concat", "ReduceMean"}
    check_against(definition, lines, x=normal(2, 3, 2, 2) / 2)


@pytest.mark.parametrize(
    ("kind", "bottoms", "settings", "message"),
    [
        ("GkDropOut", "x x", "", "gk_dropout_param.keep_prob is missing"),
        ("GkDropOut", "x x", "gk_dropout_param { keep_prob: 0 }", "more than 0"),
        ("GkDropOut", "x v", "gk_dropout_param { keep_prob: 1 }", "bottom shapes differ"),
        ("PNorm", "x", "pnorm_param { p: 2 group: 4 }", "the channels do not divide by group"),
        ("PNorm", "x", "pnorm_param { group: 2 }", "pnorm_param.p is missing"),
        ("Div", "x n", "", '"n" is int32'),
        ("Div", "x v", "", "the bottoms do not broadcast"),
        ("ZerosLike", "x x", "", "wrong number of bottoms"),
        ("ExpMean", "x", "exp_mean_param { p: 1 first: 2 last: 1 }", "last is out of range"),
        ("ExpMean", "x", "exp_mean_param { p: 1 first: 0 last: 200 decay: 0.5 }", "beyond the range of float32"),
    ],
)
def test_what_cannot_be_expanded_is_refused(kind, bottoms, settings, message):
    with pytest.raises(DemitasseError, match=re.escape(message)):
        build(X, source("v", 4), const("n", 1, 'dtype: "int32"'), layer(kind, "y", bottoms, settings))


def test_the_net_shows_the_users_own_layers(tmp_path):
    net = build(X, linear("fc", "x", 4), layer("PNorm", "y", "fc", "pnorm_param { p: 2 group: 2 } loss_weight: 1"))
    net.forward(x=normal(2, 6))
    net.backward()
    assert ([each.type for each in net.layers], list(net.blobs)) == (
        ["Input", "InnerProduct", "PNorm"],
        ["x", "fc", "y"],
    )
    assert net.params["fc"][0].diff.all()


INNER, OUTER = power("a", "x", "scale: 2 shift: 1"), power("y", "a", "power: 2")


@pytest.mark.parametrize("inner", ["a", "x"])
def test_powers_merge(inner):
    lines = [power("a", "x", "scale: 2 shift: 1", tops=inner), power("y", inner, "power: 2")]
    assert rewritten(X, *lines) == ("Power", [])
    check_against(lambda x: (2 * x + 1) ** 2, lines, x=normal(2, 6))


def test_rewrites_build_on_each_other():
    lines = [INNER, layer("Div", "y", "b a")]
    assert rewritten(X, source("b", 1), *lines) == ("Power Mul", [])
    check_against(lambda x, b: b / (2 * x + 1), lines, x=normal(2, 6) ** 2, b=[3])


@pytest.mark.parametrize(
    ("lines", "keep", "reason"),
    [
        ([INNER, OUTER, layer("TanH", "other", "a")], [], '"a" is also read by "other"'),
        ([INNER, layer("ZerosLike", "other", "a"), OUTER], [], '"a" is also read by "other"'),
        ([INNER, OUTER], ["a"], '"a" is kept'),
        ([power("a", "x", "scale: 2", "loss_weight: 1"), OUTER], [], '"a" has a loss weight'),
        ([power("a", "x", "scale: 2", 'dtype: "bfloat16"'), OUTER], [], '"a" is rounded to bfloat16'),
        ([power("a", "x", "scale: 2", "propagate_down: false"), OUTER], [], '"a" sets propagate_down'),
        ([power("a", "x", "power: 3"), OUTER], [], '"a" has the power 3, not 1'),
        ([INNER, power("y", "a", "shift: 1")], [], '"y" has a scale or a shift of its own'),
    ],
)
def test_powers_refuse_to_merge(lines, keep, reason):
    types, reasons = rewritten(X, *lines, keep=keep)
    assert types.count("Power") >= 2
    assert reasons[-1] == reason


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("keep", [None, ["a"]])
def test_a_kept_blob_stays_readable(engine, keep):
    net = build(FORCED, source("x", 1), INNER, OUTER, engine=engine, keep=keep)
    passes(net, {"x": [2]})
    assert (net.blobs["a"].data[0], net.blobs["a"].diff[0]) == (5, 10)


CONSTANTS = [const("c", [1, 2, 3]), layer("Tile", "t", "c", "tile_param { multiples: 2 }"), layer("Div", "q", "t t")]


def test_constants_fold():
    lines = [*CONSTANTS[:2], power("s", "t", "shift: 1"), layer("Div", "q", "t s"), layer("Mul", "y", "x q")]
    assert rewritten(X, *lines) == ("Const Mul", [])
    check_against(lambda x: x * np.tile([1 / 2, 2 / 3, 3 / 4], 2), lines, x=normal(2, 6))


def test_folding_keeps_the_sign_of_zero():
    lines = const("c", [1, -1]), const("zero", 0), layer("Mul", "m", "c zero"), power("y", "m", "power: -1")
    assert build(*lines, keep=[], engine="reference").forward()["y"].tolist() == [np.inf, -np.inf]


def test_what_does_not_fold():
    assert rewritten(*CONSTANTS[:2], keep=["c"]) == ("Const Tile", ['"c" is kept'])
    large = layer("Tile", "t", "c", "tile_param { multiples: 2000 }")
    assert rewritten(CONSTANTS[0], large) == ("Const Tile", ["6,000 values are over 4,096"])
    assert rewritten(CONSTANTS[0], layer("Dropout", "d", "c"), layer("Uniform", "u", "c"))[0] == "Const Dropout Uniform"


def test_dead_steps_go_unless_kept_or_with_effects():
    dead = [layer("Exp", "e", "x"), linear("fc", "e"), layer("Silence", "quiet", "fc", tops="")]
    assert rewritten(X, *dead, layer("TanH", "y", "x"))[0] == "TanH"
    assert rewritten(X, *dead, keep=["e"])[0] == "Exp"
    statistics = layer("BatchNorm", "fc", "x", "batch_norm_param { use_global_stats: false }")
    assert rewritten(X, statistics, dead[2])[0] == "BatchNorm Silence"
    check_against(lambda x: np.tanh(x), [*dead, layer("TanH", "y", "x")], x=normal(2, 6))


def test_the_users_graph_is_left_alone():
    graph = check_net(parse_net("\n".join([FORCED, X, INNER, OUTER, *CONSTANTS]))).graph

    def state():
        return [(*step.bottoms, *step.wanted, *(vars(top).copy() for top in step.tops)) for step in graph.steps]

    before = state()
    assert rewrite(graph.steps, graph.ends).steps != graph.steps
    assert state() == before


@pytest.fixture
def _own_rewrites():
    before = list(rules.REWRITES)
    yield
    rules.REWRITES[:] = before


@pytest.mark.usefixtures("_own_rewrites")
def test_patterns_match_settings_and_repeated_variables():
    @register_rewrite
    class Square(Rewrite):
        def pattern(self, op, x):
            return op.Mul(x, x)

        def guard(self, x):
            return Refusal("too small") if x.shape == (1,) else None

        def replacement(self, op, x):
            return op.Power(x, power=2)

    @register_rewrite
    class Identity(Rewrite):
        def pattern(self, op, x):
            return op.Power(op.Power(x, scale=0.1), scale=10)

        def replacement(self, op, x):
            return x

    assert rewritten(X, source("z", 2, 6), layer("Mul", "y", "x z"))[0] == "Mul"
    assert rewritten(source("x", 1), layer("Mul", "y", "x x")) == ("Mul", ["too small"])
    assert rewritten(X, power("a", "x", "scale: 0.1"), power("y", "a", "scale: 5"))[0] == "Power Power"
    lines = [
        layer("Mul", "m", "x x"),
        layer("TanH", "t", "m"),
        power("a", "t", "scale: 0.1"),
        power("y", "a", "scale: 10"),
    ]
    assert rewritten(X, *lines)[0] == "Power TanH Split"
    check_against(lambda x: np.tanh(x * x), lines, x=normal(2, 6))


@pytest.mark.usefixtures("_own_rewrites")
def test_what_a_replacement_ignores_gets_a_gradient_of_zero():
    @register_rewrite
    class Cancel(Rewrite):
        def pattern(self, op, x, b):
            return op.Mul(op.Mul(x, b), op.Power(b, power=-1))

        def replacement(self, op, x, b):
            return x

    lines = [layer("Exp", "e", "b"), layer("Mul", "m", "x e"), layer("Div", "y", "m e")]
    assert rewritten(X, source("b", 6), *lines)[0] == "Split"
    check_against(lambda x, b: x, lines, x=normal(2, 6), b=normal(6))


@pytest.mark.usefixtures("_own_rewrites")
@pytest.mark.parametrize(
    ("replace", "message"),
    [(lambda op, x: op.TanH(x), "never end"), (lambda op, x: op.ReduceSum(x), "a rewrite gave wrong shapes")],
)
def test_a_faulty_rewrite_is_an_error(replace, message):
    methods = {"pattern": lambda self, op, x: op.TanH(x), "replacement": lambda self, op, x: replace(op, x)}
    register_rewrite(type("Faulty", (Rewrite,), methods))
    with pytest.raises(DemitasseError, match=message):
        rewritten(X, layer("TanH", "y", "x"))


def optimized(*lines):
    return optimize_net(parse_net("\n".join(lines)))


def test_the_written_net_keeps_rules_and_loss_weights():
    spec = optimized(
        X,
        const("c", 2, "include { phase: TRAIN }"),
        const("c", 3, "include { phase: TEST }"),
        layer("Div", "y", "x c", "loss_weight: 2 propagate_down: [true, false]"),
        layer("ZerosLike", "z", "y", "include { phase: TEST }"),
        layer("ZerosLike", "w", "y", 'include { stage: "more" }'),
    )
    assert [each.type for each in spec.layer] == ["Input", "Const", "Const", "Power", "Mul", "Power", "ZerosLike"]
    assert list(spec.layer[4].propagate_down) == [True, False]
    for phase, loss in (TRAIN, 72), (TEST, 48):
        net = Net(spec, phase, engine="reference")
        net.blobs["x"].data[...] = 6
        assert (net.run_forward(), "z" in net.blobs) == (pytest.approx(loss), phase == TEST)


def test_the_written_net_renames_what_can_no_longer_work_in_place(caplog):
    lines = [source("x", 1), INNER, layer("ReLU", "relu", "x", tops="x"), OUTER]
    outputs = Net(optimized(*lines), TEST, engine="reference").forward(x=[-2])
    assert {name: y[0] for name, y in outputs.items()} == {"x_1": 0, "y": 9}
    assert 'the output "x" is now "x_1"' in caplog.text


def test_the_written_net_has_no_new_outputs():
    halves = layer("Slice", "cut", "x", tops="a b")
    spec = optimized(X, halves, layer("Exp", "e", "a"), layer("Silence", "quiet", "e", tops=""))
    assert Net(spec, TEST).outputs == ["b"]
    assert [each.type for each in spec.layer] == ["Input", "Slice", "Silence"]


def test_the_written_net_has_no_new_outputs_in_either_phase():
    inputs = [const("c", 1, f"include {{ phase: {phase} }}") for phase in ("TRAIN", "TEST")]
    only_training = layer("TanH", "y", "c", "include { phase: TRAIN } loss_weight: 1")
    spec = optimized(*inputs, only_training, layer("Exp", "e", "c"), layer("Silence", "quiet", "e", tops=""))
    assert "Exp" not in to_text(spec)
    assert [Net(spec, phase).outputs for phase in (TRAIN, TEST)] == [["y"], []]
