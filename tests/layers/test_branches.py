"""SelectOutput and SelectInput, against nets that have only the layers of the branches taken."""

import itertools

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, linear, source

from demitasse import TEST, TRAIN, DemitasseError, Layer
from demitasse.kernels.codegen import jit

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
SHARED = 'param { name: "w" } param { name: "b" }'
engines = pytest.mark.parametrize("engine", ENGINES)


def mask(name):
    return layer("Input", name, settings='dtype: "int32"')


START = "force_backward: true", source("x", 4, 3), linear("h", "x")
END = linear("out", "y", settings="loss_weight: 1")
NESTED = (
    *START,
    mask("outer"),
    mask("inner"),
    layer("SelectOutput", "fork", "h outer", tops="skip run other"),
    linear("a", "run"),
    layer("BatchNorm", "norm", "a", tops="a"),
    layer("SelectOutput", "inner_fork", "a inner", tops="a0 a1"),
    linear("b", "a0", settings=SHARED),
    layer("Eltwise", "c", "a1 x", "eltwise_param { operation: PROD }"),
    layer("SelectInput", "inner_join", "b c inner", tops="joined"),
    layer("Dropout", "drop", "joined"),
    linear("d", "other", settings=f"{SHARED} loss_weight: 0.5"),
    layer("SelectInput", "join", "skip drop d outer", tops="y"),
    END,
)


def straight(outer, inner):
    """The same net with only the layers that run."""
    a = linear("a", "h"), layer("BatchNorm", "norm", "a", tops="a")
    middle = layer("Eltwise", "c", "a x", "eltwise_param { operation: PROD }") if inner else linear("b", "a")
    return [
        [layer("Split", "copy", "h", tops="y")],
        [*a, middle, layer("Dropout", "drop", "c" if inner else "b", tops="y")],
        [linear("d", "h", settings="loss_weight: 0.5"), layer("Split", "copy", "d", tops="y")],
    ][outer]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)  # Batch norm of four values magnifies rounding.


@engines
@pytest.mark.parametrize(("keep", "phase"), [(None, TRAIN), ([], TRAIN), ([], TEST)])
def test_only_the_branches_taken_run(engine, keep, phase):
    net = build(*NESTED, keep=keep, engine=engine, phase=phase)
    for blob, value in zip(net.params["norm"], (0.1, 2, 1), strict=True):
        blob.data[...] = value
    for outer, inner in itertools.product((1, 0, 2, 1), (0, 1)):
        oracle = build(*START, *straight(outer, inner), END, engine="reference", phase=phase)
        oracle.clock.passes = net.clock.passes
        for name, blobs in oracle.params.items():
            for blob, ours in zip(blobs, net.params[name], strict=True):
                blob.data[...] = ours.data
        before = net.parameters.values.copy()
        net.blobs["outer"].data[...], net.blobs["inner"].data[...] = outer, inner
        for each in (net, oracle):
            each.blobs["x"].data[...] = X
        close(net.run_forward(), oracle.run_forward())
        for each in (net, oracle):
            each.run_backward(accumulate=False)
        close(net.blobs["x"].diff, oracle.blobs["x"].diff)
        ran = {
            blob: its
            for name, blobs in oracle.params.items()
            for blob, its in zip(net.params[name], blobs, strict=True)
        }
        assert set(net.skipped_parameters()) == set(net.parameters.blobs) - set(ran)
        for blob, its in ran.items():
            close(blob.diff, its.diff)
            close(blob.data, its.data)
        for blob in net.skipped_parameters():
            assert not blob.gradients.any()
            assert np.array_equal(blob.stored_in(before), blob.stored_in(net.parameters.values))


@engines
def test_other_tops_are_left_untouched_and_the_gradient_is_picked(engine):
    net = build(START[0], source("x", 4, 3), mask("m"), layer("SelectOutput", "s", "x m", tops="a b c"), engine=engine)
    net.blobs["c"].data[...] = 7
    net.forward(x=X, m=0)
    out = net.forward(x=X + 1, m=1)
    for name, expected in {"a": X, "b": X + 1, "c": 7}.items():
        close(out[name], expected)
    close(net.backward(a=X, b=2 * X, c=3 * X)["x"], 2 * X)


@engines
def test_select_input_alone_picks_a_bottom(engine):
    lines = START[0], source("a", 4, 3), source("b", 4, 3), source("m", 1), layer("SelectInput", "y", "a b m")
    net = build(*lines, engine=engine)
    for choice, x in enumerate((X, np.full_like(X, np.nan))):
        np.testing.assert_array_equal(net.forward(a=X, b=np.full_like(X, np.nan), m=choice)["y"], x)
        diffs = net.backward(y=X)
        close(diffs["a"], X * (choice == 0))
        close(diffs["b"], X * (choice == 1))


class Counting(Layer):
    calls = 0

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        self.calls += 1
        top[0].data[...] = 2 * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        self.calls += 1
        bottom[0].diff[...] = 2 * top[0].diff


@engines
def test_a_branch_may_hold_a_python_layer(engine):
    double = layer("Python", "p", "run", f'python_param {{ module: "{__name__}" layer: "Counting" }}')
    fork, join = layer("SelectOutput", "fork", "x m", tops="skip run"), layer("SelectInput", "y", "skip r m")
    net = build(*START[:2], mask("m"), fork, double, layer("ReLU", "r", "p"), join, keep=[], engine=engine)
    for choice in (0, 1, 0):
        close(net.forward(x=X, m=choice)["y"], np.maximum(2 * X, 0) if choice else X)
        close(net.backward(y=np.ones_like(X))["x"], 2 * (X > 0) if choice else 1)
    assert net.layer_dict["p"].calls == 2


def test_a_new_combination_of_masks_compiles_nothing(monkeypatch):
    net = build(*NESTED, keep=[], engine="kernels")
    net.forward(x=X, outer=0, inner=0)
    net.backward()
    program = net.engine.program
    monkeypatch.delattr(jit, "function")
    assert np.isfinite(net.forward(outer=1, inner=1)["out"]).all()
    assert net.backward()["x"].any()
    assert net.engine.program is program


@engines
def test_a_bad_mask_is_refused_and_the_net_goes_on(engine):
    net = build(*NESTED, engine=engine)
    for bad in (3, -1):
        with pytest.raises(DemitasseError, match=rf'layer "fork".*mask {bad} picks none of the 3 branches'):
            net.forward(x=X, outer=bad)
    assert np.isfinite(net.forward(outer=0, inner=5)["out"]).all()


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (layer("Eltwise", "y", "a b"), 'different branches of "fork"'),
        (layer("SelectInput", "y", "b a m"), 'picks "b", whose branch did not run'),
        (layer("SelectInput", "y", "a b x"), "the mask is not one number"),
        (layer("SelectInput", "y", "a wide m"), "bottom shapes differ"),
    ],
)
def test_misuse(last, message):
    lines = source("x", 4, 3), source("wide", 4, 5), mask("m"), layer("SelectOutput", "fork", "x m", tops="a b")
    with pytest.raises(DemitasseError, match=message):
        build(*lines, last, engine="reference").forward()


def test_a_loop_over_time_is_skipped_with_its_branch():
    lines = (
        "force_backward: true",
        source("x", 4, 2, 3),
        source("cont", 4, 2),
        mask("mask"),
        layer("SelectOutput", "fork", "x mask", tops="skip run"),
        layer("LSTM", "h", "run cont", 'recurrent_param { num_output: 3 weight_filler { type: "gaussian" } }'),
        layer("SelectInput", "y", "skip h mask"),
    )
    nets, random = [build(*lines, engine=engine, keep=[]) for engine in ENGINES], np.random.default_rng(0)
    for taken in (1, 0, 1):  # The state waits while the branch is skipped.
        x, dy = random.normal(size=(2, 4, 2, 3))
        close(*(net.forward(x=x, cont=np.ones((4, 2)), mask=np.array(taken))["y"] for net in nets))
        close(*(net.backward(y=dy)["x"] for net in nets))
