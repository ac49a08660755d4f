"""Every convolution kernel against the NumPy definition, under tilings that the cost model might never choose."""

import copy
import random
import re
from dataclasses import replace
from itertools import product

import convolution_cases
import kernel_checks
import numpy as np
import pytest
from convolution_cases import Case
from kernel_checks import TARGETS, assert_close, builder, computed

from demitasse.kernels.codegen.kernel import Precision
from demitasse.kernels.codegen.target import for_host
from demitasse.kernels.ir.expr import rounded
from demitasse.kernels.ir.tensor import bfloat
from demitasse.kernels.ops.convolution import plans, unfolding
from demitasse.kernels.ops.convolution.plans import Algorithm
from demitasse.kernels.ops.convolution.winograd.forward import WinogradTiling
from demitasse.kernels.ops.convolution.winograd.tiles import LINE_TILES, SQUARE_TILES, WinogradTiles
from demitasse.kernels.ops.convolution.winograd.transforms import transforms

DIRECT = {
    "one of everything": Case((1, 1, 1, 1), 1, (1, 1)),
    "first layer": Case((3, 3, 13, 11), 20, (5, 5), (2, 2), (2, 2)),
    "pointwise": Case((5, 70, 3, 5), 88, (1, 1)),
    "pointwise, strided": Case((2, 33, 8, 7), 72, (1, 1), (2, 2)),
    "pointwise, padded": Case((2, 16, 3, 4), 8, (1, 1), (2, 1), (1, 2)),
    "matrix product": Case((13, 200, 1, 1), 50, (1, 1)),
    "oblong, strided": Case((2, 40, 9, 12), 24, (3, 2), (2, 3), (1, 0)),
    "dilated, strided": Case((1, 17, 11, 9), 32, (3, 3), (2, 1), (2, 3), (2, 2)),
    "whole-block groups": Case((2, 64, 5, 5), 32, (3, 3), pad=(1, 1), groups=2),
    "odd groups": Case((2, 18, 7, 6), 30, (3, 3), pad=(1, 1), groups=3),
    "odd groups, kept apart": Case((1, 120, 4, 3), 72, (3, 3), pad=(1, 1), groups=3),
    "groups of three": Case((2, 72, 4, 5), 72, (3, 3), pad=(1, 1), groups=24),
    "depthwise": Case((3, 24, 9, 7), 24, (3, 3), pad=(1, 1), groups=24),
    "depthwise, strided": Case((1, 40, 10, 11), 40, (5, 3), (2, 2), (2, 1), groups=40),
    "depthwise, multiplied": Case((2, 5, 6, 6), 10, (3, 3), groups=5),
    "groups of two": Case((2, 18, 5, 6), 18, (3, 3), dilation=(2, 2), pad=(2, 2), groups=9),
    "groups of four, strided": Case((2, 24, 10, 9), 24, (3, 3), (2, 2), (1, 1), groups=6),
    "depthwise, wide": Case((1, 3, 8, 40), 3, (6, 34), pad=(1, 2), groups=3),
    "half a line of pairs more": Case((2, 48, 3, 37), 48, (2, 3), pad=(0, 1)),
    "groups of eight": Case((1, 32, 7, 7), 32, (3, 3), pad=(1, 1), groups=4),
}
WINOGRAD = {
    "3x3": Case((3, 20, 9, 14), 50, (3, 3), pad=(1, 1)),
    "3x3, unpadded": Case((1, 3, 6, 3), 8, (3, 3)),
    "3x3, overpadded": Case((2, 16, 2, 4), 16, (3, 3), pad=(3, 2)),
    "3x3, groups": Case((2, 48, 7, 7), 96, (3, 3), pad=(1, 1), groups=2),
    "7x7": Case((2, 20, 9, 8), 17, (7, 7), pad=(3, 3)),
    "5x5": Case((4, 33, 8, 11), 24, (5, 5), pad=(2, 2)),
    "5x5, unpadded": Case((2, 32, 12, 12), 80, (5, 5)),
    "2x2": Case((1, 17, 9, 6), 8, (2, 2), pad=(1, 0)),
    "4x4": Case((2, 12, 11, 10), 20, (4, 4), pad=(2, 1)),
    "6x6": Case((1, 5, 9, 13), 16, (6, 6), pad=(3, 3)),
    "a row of 7": Case((2, 20, 3, 17), 33, (1, 7), pad=(1, 3)),
    "a column of 3": Case((3, 33, 9, 2), 20, (3, 1)),
}


@pytest.fixture
def any_tiling(monkeypatch, request):
    """Choose at random among the options, with caches so small that channels are staged in chunks."""
    choices = random.Random(request.node.name)

    def any_one(options, *_):
        return {choices.choice([o for o in options if o.micro.packing == 2] or options): 0}

    monkeypatch.setattr(plans, "_shortlist", any_one)
    for name in ("tilings", "gradient_tilings"):
        search = getattr(plans, name).__wrapped__

        def cramped(geometry, allowed, machine, search=search):
            processor = replace(machine.processor, l1=8 << 10, l2=12 << 10)
            return search(geometry, allowed, machine._replace(target=replace(machine.target, processor=processor)))

        monkeypatch.setattr(plans, name, cramped)


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize("target", [*TARGETS, "amx"])
@pytest.mark.parametrize("name", DIRECT)
def test_direct(name, target, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", str(int(target == "amx")))
    DIRECT[name].check(builder(target), Algorithm.DIRECT)


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize("one_sign", [False, True])
def test_float32_on_amx_is_as_exact_as_on_the_vector_units(one_sign):
    """With operands of one sign, a bias in the products that are left out would add up."""
    case = Case((2, 96, 6, 8), 96, (1, 1))
    if one_sign:
        case.x, case.w, case.dy = map(abs, (case.x, case.w, case.dy))

    def error(target):
        y = computed(p := builder(target), case.lowered(p, Algorithm.DIRECT)[0])[0]
        assert max(op.kernel.speed for op in p.ops) > 1 or target != "amx"
        return np.linalg.norm(y.read() - case.expected()[0])

    assert error("amx") < 1.5 * error("avx2")


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", WINOGRAD)
def test_winograd(name, target):
    """The largest tiles magnify rounding about thirtyfold."""
    p = builder(target)
    WINOGRAD[name].check(p, Algorithm.WINOGRAD, tolerance=3e-5)
    assert sum(bool(re.match(r"winograd \d", op.kernel.title)) for op in p.ops) == 3


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize("target", [*TARGETS, "amx"])
def test_winograd_point_by_point(target, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    options = WinogradTiling.options
    monkeypatch.setattr(WinogradTiling, "options", lambda *problem: [t for t in options(*problem) if t.by_point])
    Case((2, 288 - 14 * (target == "amx"), 9, 7), 320, (3, 3), pad=(1, 1), groups=2).check(
        builder(target), Algorithm.WINOGRAD, tolerance=3e-5
    )


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize(
    "case",
    [
        Case((3, 20, 12, 10), 50, (5, 5)),
        Case((5, 64, 8, 7), 32, (7, 7), pad=(1, 2), groups=2),
        Case((1, 3, 4, 13), 17, (1, 7)),
        Case((2, 16, 7, 5), 16, (5, 1), pad=(0, 1)),
    ],
)
def test_a_data_gradient_whose_tiles_cover_the_top(case, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    options, p = WinogradTiles.options, builder()
    monkeypatch.setattr(
        WinogradTiles, "options", lambda g: [m for m in options(g) if m.scatters == g.window.down.backward]
    )
    case.check(p, Algorithm.WINOGRAD, tolerance=3e-5)


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize(
    ("kernel", "size"),
    [
        *(((r, r), (sizes[-1], sizes[-1])) for r, sizes in SQUARE_TILES.items()),
        *(((1, r), (1, sizes[-1])) for r, sizes in LINE_TILES.items()),
    ],
)
def test_the_largest_tiles_keep_the_documented_accuracy(kernel, size, monkeypatch):
    monkeypatch.setattr(WinogradTiles, "options", lambda geometry: [WinogradTiles(geometry, size)])
    Case((2, 32, 19, 18), 32, kernel).check(builder(), Algorithm.WINOGRAD, tolerance=3e-5)


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize(
    ("case", "target"),
    [
        (Case((2, 3, 31, 27), 20, (11, 11), (4, 4), (0, 2)), "avx2"),
        (Case((3, 1, 9, 12), 8, (7, 7), (2, 2), (3, 3)), "avx512"),
        (Case((1, 15, 14, 9), 33, (5, 4), (3, 2), (1, 4)), "generic"),
    ],
)
def test_unfolded(case, target, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    monkeypatch.setattr(convolution_cases, "ConvolutionPasses", unfolding.UnfoldedPasses)
    case.check(builder(target), Algorithm.AUTO, tolerance=3e-5)


@pytest.mark.parametrize(("algorithm", "unfolds"), [(Algorithm.AUTO, True), (Algorithm.DIRECT, False)])
def test_a_large_strided_first_layer_is_unfolded_unless_told_otherwise(algorithm, unfolds, monkeypatch):
    monkeypatch.setattr(convolution_cases, "ConvolutionPasses", unfolding.fastest_passes)
    Case((4, 3, 131, 131), 80, (12, 12), (4, 4)).lowered(p := builder("avx2"), algorithm)
    assert [op.kernel.title for op in p.ops].count("unfold") == unfolds


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize(
    ("name", "target"), [*product(DIRECT, ["avx512bf16", "amx"]), *product([*DIRECT][1::3], ["avx2"]), ("5x5", "avx2")]
)
def test_bfloat16(name, target, monkeypatch):
    """From operands that are bfloat16 already, the only loss is in storing a feature map."""
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    case, p, dw = copy.copy((DIRECT | WINOGRAD)[name]), builder(target), np.empty_like((DIRECT | WINOGRAD)[name].w)
    case.x, case.w, case.dy = (rounded(array, bfloat()) for array in (case.x, case.w, case.dy))
    p.machine = p.machine._replace(precision=Precision.BF16)
    y, dx, gradient = computed(p, *case.lowered(p, Algorithm.DIRECT if name in DIRECT else Algorithm.WINOGRAD))
    case.layout.unpack(gradient.buffer.reshape(case.layout.stored), dw)
    *maps, wanted_dw = case.expected()
    for got, wanted in zip((y, dx), maps, strict=True):
        assert (got.dtype == bfloat()) == (got.dims.pixels > 1)
        np.testing.assert_allclose(got.read().astype(float), wanted, rtol=2**-8, atol=3e-5 * np.abs(wanted).max())
    assert_close(dw, wanted_dw, 3e-5)
    plans = [getattr(op.kernel, "tiling", None) for op in p.ops]
    paired = [plan for plan in plans if plan and plan.micro.packing == 2]
    assert len(paired) == 3 * (target != "avx2" and not case.geometry.lanewise)


@pytest.mark.usefixtures("any_tiling")
@pytest.mark.parametrize("target", ["amx", "avx512bf16"])
@pytest.mark.parametrize("name", ["first layer", "pointwise", "oblong, strided", "matrix product"])
def test_the_emulation_of_bfloat16_instructions(name, target, monkeypatch):
    """On processors that have them too."""
    emulated = replace(for_host(target), emulated=True)
    monkeypatch.setattr(kernel_checks, "for_host", lambda _: emulated)
    test_bfloat16(name, target, monkeypatch)


@pytest.mark.parametrize("target", TARGETS)
def test_a_few_rows_transpose_their_weights_as_they_go(target):
    p = builder(target)
    Case((3, 330, 1, 1), 500, (1, 1)).check(p, Algorithm.AUTO)
    assert "transpose" not in [op.kernel.title for op in p.ops]


def test_winograd_keeps_no_transposed_copy_of_its_weights():
    p = builder()
    Case((1, 20, 6, 6), 150, (3, 3)).check(p, Algorithm.WINOGRAD)
    assert "transpose" not in [op.kernel.title for op in p.ops]


@pytest.mark.parametrize(("m", "r"), [(m, r) for table in (SQUARE_TILES, LINE_TILES) for r in table for m in table[r]])
def test_the_transforms_are_exact(m, r):
    data, taps, result = (np.array(matrix, object) for matrix in transforms(m, r))
    d, g = np.arange(m + r - 1) ** 3 - 7, np.array([3, -1, 4, 1, -5, 9, 2][:r])
    assert list(result @ ((taps @ g) * (data @ d))) == list(np.correlate(d, g))


@pytest.mark.parametrize("threads", [2, 8])
def test_one_small_image_has_a_task_for_every_thread(threads):
    p = builder(threads=threads)
    Case((1, 512, 7, 7), 512, (3, 3), pad=(1, 1)).lowered(p, Algorithm.AUTO)
    assert min(op.kernel.tasks for op in p.ops) >= threads
