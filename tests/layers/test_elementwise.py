"""Element-wise layers on both engines: known values, the edges of their ranges, and fusion."""

from math import e, inf, log, nan

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, source

from demitasse.kernels.codegen.kernel import Call

# The type, its settings, x, y and dy/dx.
CASES = [
    ("AbsVal", "", [-2, 0, 3], [2, 0, 3], [-1, 0, 1]),
    ("BNLL", "", [-30, 0, 200], [e**-30, log(2), 200], [e**-30, 0.5, 1]),
    ("Clip", "min: -1 max: 2", [-3, 2, nan], [-1, 2, nan], [0, 1, 0]),
    ("ELU", "alpha: 2", [-log(2), 0, 200], [-1, 0, 200], [1, 2, 1]),
    ("Exp", "base: 2 scale: 3 shift: 1", [-inf, 0, 1], [0, 2, 16], [0, 6 * log(2), 48 * log(2)]),
    ("Log", "base: 2 scale: 2 shift: 2", [-1, 3, -2], [-inf, 3, nan], [inf, 0.25 / log(2), -1 / log(2)]),
    ("Power", "power: 3 scale: 2 shift: -1", [-1, 0.5, 2], [-27, 0, 27], [54, 0, 54]),
    ("Power", "power: -1", [-2, 0, 4], [-0.5, inf, 0.25], [-0.25, -inf, -1 / 16]),
    ("Power", "power: 41", [-1, 0, -2], [-1, 0, -(2.0**41)], [41, 0, 41 * 2.0**40]),
    ("Power", "power: 0.5", [-1, 0, 4], [nan, 0, 2], [nan, 0, 0.25]),
    ("Power", "power: 2 scale: 0 shift: -3", [inf, nan, 1], [9, 9, 9], [0, 0, 0]),
    ("Power", "power: 0", [inf, nan, 0], [1, 1, 1], [0, 0, 0]),
    ("Sigmoid", "", [-200, log(3), 200], [0, 0.75, 1], [0, 3 / 16, 0]),
    ("Swish", "beta: 2", [-200, 0, 200], [0, 0, 200], [0, 0.5, 1]),
    ("Threshold", "threshold: 1", [0, 1, 2], [0, 0, 1], [0, 0, 0]),
    ("PReLU", "", [-2, 0, 3], [-0.5, 0, 3], [0.25, 0.25, 1]),
    ("Bias", "filler { value: 2 }", [-2, 0, 3], [0, 2, 5], [1, 1, 1]),
]


def element(kind, name, bottom, settings="", **options):
    return layer(kind, name, bottom, f"{kind.lower()}_param {{ {settings} }}" if settings else "", **options)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("kind", "settings", "x", "y", "slope"), CASES)
def test_values_and_slopes(engine, kind, settings, x, y, slope):
    net = build(source("x", 1, 3), element(kind, "y", "x", settings), "force_backward: true", engine=engine)
    np.testing.assert_allclose(net.forward(x=np.array([x]))["y"][0], y, rtol=1e-5)  # a few roundings of float32
    np.testing.assert_allclose(net.backward(y=np.ones((1, 3)))["x"][0], slope, rtol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_working_in_place_leaves_the_gradient_right(engine):
    lines = source("x", 1), layer("Sigmoid", "y", "x"), element("Power", "twice", "y", "scale: 2", tops="y")
    net = build(*lines, "force_backward: true", engine=engine)
    net.forward(x=np.ones(1))
    assert net.backward(y=np.ones(1))["x"] == pytest.approx(2 * e / (1 + e) ** 2)


def test_a_chain_is_one_kernel_in_each_pass():
    kinds = [("AbsVal", ""), ("Power", "power: 2 shift: 1"), ("Log", ""), ("Swish", ""), ("ELU", ""), ("BNLL", "")]
    kinds += [("Clip", "min: 0 max: 2"), ("Exp", "scale: -1"), ("Sigmoid", ""), ("TanH", "")]
    lines = [element(kind, f"x{i + 1}", f"x{i}", settings) for i, (kind, settings) in enumerate(kinds)]
    x, seen = np.random.default_rng(0).normal(size=(2, 19, 3, 3)), []
    for engine in ("reference", "kernels"):
        net = build(source("x0", *x.shape), *lines, "force_backward: true", engine=engine, keep=[])
        seen.append([net.forward(x0=x)["x10"], net.backward(x10=x)["x0"]])
    np.testing.assert_allclose(*seen, atol=1e-6)
    program = net.engine.program
    assert [[type(op) for op in each.ops] for each in (program.forward, program.backward)] == [[Call], [Call]]
