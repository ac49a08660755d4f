"""Layers that resample, permute or pick by index, and losses with labels: kernels against the NumPy definitions."""

import itertools

import numpy as np
import pytest
from kernel_checks import TARGETS, assert_close
from net_texts import build, layer, source

from demitasse.common.errors import DemitasseError
from demitasse.proto import array_to_blob

RANDOM = np.random.default_rng(0)
FILLERS = 'weight_filler { type: "gaussian" } bias_filler { type: "gaussian" }'
REGIONS = [[1, 0, 0, 10, 8], [0, 3, 1, 30, 2], [1, -9, -9, -5, 4], [1, 4, 4, 4, 4], [0, 7, 6, 2, 1], [1, 2, 1, 9, 7]]
GRID = "roi_pooling_param { pooled_h: 2 pooled_w: 3 }"


def whole(count, *shape):
    return RANDOM.integers(count, size=shape)


def embed(rows, outputs, more=FILLERS):
    return f"embed_param {{ input_dim: {rows} num_output: {outputs} {more} }}"


CASES = [
    ("Interp", "interp_param { zoom_factor: 8 }", [(2, 21, 5, 7)]),
    ("Interp", "interp_param { shrink_factor: 3 pad_beg: -1 pad_end: -2 }", [(3, 1, 17, 14)]),
    ("Interp", "interp_param { height: 1 width: 40 }", [(1, 3, 6, 1)]),
    ("Interp", "", [(2, 32, 1, 1), (1, 1, 70, 9)]),
    *(("Permute", f"permute_param {{ order: {list(axes)} }}", [(2, 19, 17, 3)]) for axes in ((0, 2, 3), (3, 2, 1, 0))),
    ("Permute", "permute_param { order: [0, 1, 3] }", [(2, 3, 4, 5)]),
    ("Permute", "permute_param { order: [2, 1, 0] }", [(18, 1, 5)]),
    ("Permute", "permute_param { order: 1 }", [(5, 33)]),
    ("Permute", "permute_param { order: [4, 0, 3] }", [(2, 17, 3, 2, 4)]),
    ("Permute", "permute_param { order: [0, 2, 3] }", [(2, 17, 1, 1)]),
    ("Embed", embed(7, 19), [whole(7, 5, 18)]),
    ("Embed", embed(5000, 32, 'bias_term: false weight_filler { type: "gaussian" }'), [whole(5000, 40)]),
    ("Embed", embed(3, 1), [whole(3, 2, 3, 2, 2)]),
    ("Embed", embed(1, 5), [whole(1, 1)]),
    ("Embed", embed(4, 17), [whole(4, 3, 1, 1, 1)]),
    ("Upsample", "", [(2, 19, 3, 5), whole(60, 2, 19, 3, 5)]),
    ("Upsample", "upsample_param { upsample_h: 91 upsample_w: 53 }", [(1, 3, 4, 2), whole(91 * 53, 1, 3, 4, 2)]),
    ("Upsample", "upsample_param { pad_out_h: true }", [(3, 1, 2, 2), whole(12, 3, 1, 2, 2)]),
    ("ROIPooling", GRID, [(3, 19, 9, 11), np.array(REGIONS)]),
    ("ROIPooling", GRID, [whole(2, 2, 1, 9, 11), np.array(REGIONS)]),
    ("ROIPooling", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }", [(2, 32, 70, 40), np.array(REGIONS[:1])]),
    ("HingeLoss", "", [(5, 3, 2, 3), whole(18, 5)]),
    ("HingeLoss", "hinge_loss_param { norm: L2 }", [(1, 1), whole(1, 1)]),
    ("MultinomialLogisticLoss", "", [RANDOM.random((4, 35)), whole(35, 4, 1)]),
    ("InfogainLoss", "loss_param { ignore_label: 19 }", [(3, 19, 2, 3), whole(20, 3, 2, 3), (1, 1, 19, 19)]),
    ("InfogainLoss", "infogain_loss_param { axis: 2 }", [(2, 3, 5), whole(5, 6), (5, 5)]),
    ("ContrastiveLoss", "contrastive_loss_param { margin: 7 }", [(9, 5, 2, 2), (9, 20), whole(2, 9)]),
    ("ContrastiveLoss", "contrastive_loss_param { legacy_version: true }", [(9, 1), (9, 1), whole(2, 9)]),
]


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")


def net_of(lines, arrays, **options):
    inputs = [source(name, *np.shape(array)) for name, array in arrays.items()]
    net = build(*inputs, *lines, "force_backward: true", **options)
    assert options["engine"] == "reference" or not net.engine.lowering.fallbacks
    return net


def one_layer(kind, settings, bottoms):
    random = np.random.default_rng(0)
    arrays = {f"x{i}": random.normal(size=each) if isinstance(each, tuple) else each for i, each in enumerate(bottoms)}
    return [layer(kind, "y", " ".join(arrays), settings)], arrays


def results(lines, arrays, **options):
    net = net_of(lines, arrays, **options)
    y = net.forward(**arrays)["y"]
    diffs = net.backward(y=np.random.default_rng(1).normal(size=y.shape)).values()
    for blob in net.parameters.blobs:
        assert np.count_nonzero(blob.gradients) == np.count_nonzero(blob.diff), "unused lanes must be zero"
    return [y, *diffs, *(blob.diff for blob in net.parameters.blobs)]


def compare(lines, arrays, tolerance=1e-5, **options):
    got, wanted = results(lines, arrays, engine="kernels", **options), results(lines, arrays, engine="reference")
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(np.nan_to_num(b)).max())


@pytest.mark.parametrize(("case", "target"), list(zip(CASES, itertools.cycle(TARGETS))))
def test_engines_agree(case, target, monkeypatch):
    monkeypatch.setenv("DEMITASSE_TARGET", target)
    compare(*one_layer(*case))


def test_infogain_from_a_file(tmp_path):
    (path := tmp_path / "gains").write_bytes(array_to_blob(RANDOM.random((1, 1, 17, 17))).SerializeToString())
    compare(*one_layer("InfogainLoss", f'infogain_loss_param {{ source: "{path}" }}', [(4, 17), whole(17, 4)]))


def test_regions_with_nan_infinity_and_huge_corners():
    x = RANDOM.choice([np.nan, -np.inf, -np.inf, -1, -2], (2, 3, 9, 11))
    compare(*one_layer("ROIPooling", GRID, [x, np.array([*REGIONS, [0, -3e38, -3e38, 3e38, 3e38]])]))


@pytest.mark.parametrize(
    "lines",
    [
        [layer("Interp", "z", "c", "interp_param { zoom_factor: 2 }")],
        [layer("Permute", "z", "c", "permute_param { order: [0, 2, 3] }")],
        [layer("ROIPooling", "z", "c regions", GRID)],
        [
            layer("Pooling", "pool", "c", "pooling_param { pool: MAX kernel_size: 2 stride: 2 }", "pool mask"),
            layer("Upsample", "z", "pool mask"),
        ],
    ],
    ids=["Interp", "Permute", "ROIPooling", "Upsample"],
)
@pytest.mark.parametrize("keep", [None, ["y"]])
def test_in_bfloat16(lines, keep):
    """The maps are whole numbers, which rounding cannot reorder, and have more pixels than bfloat16 can count."""
    settings = 'convolution_param { num_output: 19 kernel_size: 1 weight_filler { type: "constant" value: 1 } }'
    arrays = {"x": whole(50, 2, 3, 24, 30), "regions": np.array(REGIONS) * [1, 2, 2, 2, 2]}
    lines = [layer("Convolution", "c", "x", settings), *lines, layer("Power", "y", "z", "power_param { scale: 2 }")]
    keep = keep and [*keep, *arrays]
    compare(lines, arrays, tolerance=0.02, precision="bf16", keep=keep)


@pytest.mark.parametrize("bad", [-1, 0.5, 4, 1e30, np.nan])
@pytest.mark.parametrize(
    ("kind", "settings", "bottoms"),
    [
        ("Embed", embed(4, 3), [np.zeros(2)]),
        ("Upsample", "", [(1, 17, 1, 1), np.zeros((1, 17, 1, 1))]),
        ("ROIPooling", GRID, [(4, 2, 3, 3), np.zeros((1, 5))]),
        ("HingeLoss", "", [(2, 4), np.zeros(2)]),
        ("InfogainLoss", "", [(2, 4), np.zeros(2), (4, 4)]),
    ],
)
def test_bad_indices_are_refused_alike_and_never_followed(kind, settings, bottoms, bad):
    lines, good = one_layer(kind, settings, bottoms)
    name, messages = "x1" if "x1" in good else "x0", []
    wrong = good[name].copy()
    wrong.flat[0] = bad
    for engine in ("reference", "kernels"):
        net = net_of(lines, good, engine=engine)
        with pytest.raises(DemitasseError, match="is not one of the 4") as refusal:
            net.forward(**good | {name: wrong})
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    net.forward(**good)
    net.blobs[name].data[...] = wrong  # after the check
    assert all(np.isfinite(diff).all() for diff in net.backward().values())


@pytest.mark.parametrize("tied", [False, True])
def test_an_embedding_may_be_shared(tied):
    """With a second Embed, or as the weights of the InnerProduct that scores the words, which then runs on NumPy."""
    shared, words = 'param { name: "w" }', whole(21, 6)
    kind, settings = ("InnerProduct", "inner_product_param { num_output: 21 }") if tied else ("Embed", embed(21, 19))
    lines = source("x", 6), layer("Embed", "e", "x", f"{embed(21, 19)} {shared} loss_weight: 2")
    gradients = []
    for engine in ("reference", "kernels"):
        net = build(
            *lines, layer(kind, "y", "e" if tied else "x", f"{settings} {shared} loss_weight: 1"), engine=engine
        )
        net.forward(x=words)
        net.backward()
        gradients.append(net.params["e"][0].diff)
    np.testing.assert_allclose(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("head_first", [False, True])
def test_an_embedding_tied_to_a_head(head_first, monkeypatch):
    """The second pass adds to the gradients, and the third replaces them."""
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    tie, words = 'param { name: "table" }', whole(37, 3, 2, 9)
    head = f"{tie} inner_product_param {{ num_output: 37 axis: -1 {FILLERS} }}"
    lines = [source("words", 2, 9), layer("Embed", "x", "words", f"{tie} {embed(37, 20)}")]
    lines += [layer("InnerProduct", "scores", "x", head), layer("TanH", "loss", "scores", "loss_weight: 1")]
    if head_first:
        ones = layer("Const", "ones", "", "const_param { shape { dim: [1, 20] } value: 1 }")
        lines = [ones, layer("InnerProduct", "first", "ones", head), *lines]

    def gradients(engine):
        net, seen = build(*lines, engine=engine), []
        for batch, accumulate in zip(words, (False, True, False), strict=True):
            net.forward(words=batch)
            net.run_backward(accumulate=accumulate)
            seen.append(net.params["x"][0].diff.copy())
        assert engine == "reference" or not net.engine.lowering.fallbacks
        return np.array(seen)

    assert_close(gradients("kernels"), gradients("reference"), 1e-4)
