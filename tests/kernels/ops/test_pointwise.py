"""The 1x1 convolutions that do a neighbour's work, under tilings that the cost model might never choose."""

import random
from dataclasses import replace

import numpy as np
import pytest
from convolution_cases import Case
from kernel_checks import TARGETS, assert_close, builder, normal, stored

from demitasse.kernels.codegen.kernel import Machine, Precision
from demitasse.kernels.codegen.target import for_host
from demitasse.kernels.ir.expr import load, maximum
from demitasse.kernels.ops.convolution import plans
from demitasse.kernels.ops.convolution.direct import DirectTiling
from demitasse.kernels.ops.convolution.geometry import Geometry
from demitasse.kernels.ops.convolution.passes import ConvolutionPasses
from demitasse.kernels.ops.convolution.plans import Algorithm
from demitasse.kernels.ops.convolution.pointwise import JointTiling
from demitasse.kernels.plan.program import Program
from demitasse.layers.vision.window import Window


@pytest.fixture
def choose(monkeypatch, request):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    return random.Random(request.node.name).choice


def run(p, *formulas):
    """Their tensors, and the titles of the calls that made them."""
    tensors = [p.store(formula) for formula in formulas]
    program = Program(p, tensors)
    program.forward()
    return tensors, [call.kernel.title for call in program.forward.ops]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", [Case((5, 70, 6, 7), 88, (1, 1)), Case((2, 16, 9, 3), 17, (1, 1))])
def test_both_gradients(case, target, choose, monkeypatch):
    monkeypatch.setattr(plans, "joint_tiling", lambda g, _, machine: choose([*JointTiling.options(g, machine)]))
    p, (_, wanted_dx, wanted_dw), dw = builder(target), case.expected(), np.empty_like(case.w)
    passes, dy = ConvolutionPasses(p, case.geometry, stored(case.w, case.layout).data), stored(case.dy)
    gradient, dx = passes.weight_gradient(stored(case.x / 2) * 2, dy), passes.data_gradient(dy)
    (dx, sums, gradient), titles = run(p, dx, p.sum(dx), gradient)
    case.layout.unpack(gradient.buffer.reshape(case.layout.stored), dw)
    assert "both gradients" in titles
    for got, wanted in ((dx.read(), wanted_dx), (dw, wanted_dw), (sums.read().ravel(), wanted_dx.sum((0, 2, 3)))):
        assert_close(got, wanted)


def test_a_gradient_that_nobody_reads_is_not_computed_with_the_other():
    case, p = Case((8, 32, 24, 24), 32, (1, 1)), builder("avx2")
    passes, dy = ConvolutionPasses(p, case.geometry, stored(case.w, case.layout).data), stored(case.dy)
    assert plans.joint_tiling(case.geometry, Algorithm.AUTO, p.machine)
    dw, _ = passes.weight_gradient(stored(case.x), dy), passes.data_gradient(dy)
    assert run(p, dw)[1] == ["direct weight gradient", "elementwise"]


@pytest.mark.parametrize(
    ("shape", "stride", "target", "precision"),
    [
        *(((5, 70, 6, 7), (1, 1), target, "fp32") for target in (*TARGETS, "amx")),
        ((2, 33, 8, 7), (2, 2), "avx2", "fp32"),
        ((3, 5, 10, 9), (3, 2), "avx512", "fp32"),
        ((2, 48, 7, 5), (1, 1), "amx", "bf16"),
    ],
)
def test_storing(shape, stride, target, precision, choose, monkeypatch):
    case, p, shortcut = Case(shape, 40, (1, 1), stride), builder(target), normal(*shape, seed=5)
    p.machine = machine = p.machine._replace(precision=Precision(precision))
    cramped = machine._replace(target=replace(machine.target, processor=replace(machine.processor, l2=12 << 10)))
    options = [t for t in DirectTiling.options(case.geometry, cramped) if t.stages_once(machine)]
    tiling = choose([t for t in options if t.micro.packing == 2] or options)
    monkeypatch.setattr(plans, "tilings", lambda *_: {tiling: 0})
    passes = ConvolutionPasses(p, case.geometry, stored(case.w, case.layout).data, reused=True)
    passes.forward(stored(case.x))  # It packs the weights, which would come between the two calls.
    total = maximum(stored(case.x) + stored(shortcut), 0)
    x = load(p.store(total, p.machine.precision.dtype))
    (x, y), titles = run(p, x, passes.forward(x))
    case.x, tolerance = np.maximum(case.x + shortcut, 0), 1e-5 if precision == "fp32" else 0.01
    assert titles[-1] == "storing direct"
    assert_close(x.read().astype(float), case.x, tolerance)
    assert_close(y.read().astype(float), case.expected()[0], tolerance)


@pytest.mark.parametrize(("channels", "side", "kernel"), [(64, 56, 1), (256, 14, 3), (1024, 7, 1), (512, 7, 3)])
def test_partial_sums_stay_smaller_than_the_operands_on_any_number_of_threads(channels, side, kernel):
    window = Window((kernel,) * 2, (1, 1), (kernel // 2,) * 2, (1, 1)).for_kernels((side,) * 2, (side,) * 2)
    g, machine = Geometry(32, 1, channels, channels, window), Machine(for_host("avx2"), 1024)
    tilings = [*plans.gradient_tilings(g, Algorithm.AUTO, machine), *(t for _, t in JointTiling.options(g, machine))]
    assert max(t.parts for t in tilings) * (channels * kernel) ** 2 <= max(
        64 * channels * side**2, (channels * kernel) ** 2
    )
