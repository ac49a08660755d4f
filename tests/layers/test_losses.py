"""The losses: values worked by hand, and the labels that they refuse."""

import math

import numpy as np
import pytest
from layer_checks import make, run, value_and_gradients
from net_texts import ENGINES, build, layer, source

from demitasse.common.errors import DemitasseError
from demitasse.proto import array_to_blob, write_binary

LN2, LN3 = math.log(2), math.log(3)
QUARTERS = [[0, LN3], [0, LN3]]  # scores whose softmax is 1/4, 3/4
FIRST, SECOND = 2 * LN2, 2 * LN2 - LN3  # their losses for labels 0 and 1
PAIRS = [[[3, 4], [0.6, 0.8], [3, 4]], np.zeros((3, 2)), [1, 0, 0]]


def loss(settings):
    return f"loss_param {{ {settings} }}"


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "wanted"),
    [
        ("EuclideanLoss", "", [[[1], [5]], [0, 2]], 10 / 4),
        ("SmoothL1Loss", "", [[[0.5, -3]], [[0, 0]]], 0.125 + 2.5),
        ("SmoothL1Loss", "smooth_l1_loss_param { sigma: 2 }", [[[0.1, 1]], [[0, 0]], [[2, 1]], [[1, 4]]], 0.08 + 3.5),
        ("SmoothL1Loss", loss("normalization: NONE"), [[[2], [3]], [0, 0]], 4),
        ("SigmoidCrossEntropyLoss", "", [[[0, LN3, -200]], [[0.3, 1, 1]]], LN2 + SECOND + 200),
        ("SigmoidCrossEntropyLoss", loss("ignore_label: -1 normalize: true"), [[[0, 9, 0]], [[0, -1, 1]]], LN2),
        ("HingeLoss", "", [[[0.5, 2], [-3, 0]], [0, 1]], (0.5 + 3 + 1) / 2),
        ("HingeLoss", "hinge_loss_param { norm: L2 }", [[[0.5, 2]], [0]], 0.25 + 9),
        ("MultinomialLogisticLoss", "", [[[0.25, 0.75], [0, 1]], [1, 0]], (SECOND + 20 * math.log(10)) / 2),
        ("ContrastiveLoss", "contrastive_loss_param { margin: 3 }", PAIRS, (25 + 4) / 6),
        ("ContrastiveLoss", "contrastive_loss_param { margin: 3 legacy_version: true }", PAIRS, (25 + 2) / 6),
        ("InfogainLoss", "", [QUARTERS, [0, 0], [[1, 2], [5, 7]]], FIRST + 2 * SECOND),
        ("SoftmaxWithLoss", loss("label_smoothing: 0.2"), [QUARTERS, [0, 0]], 0.9 * FIRST + 0.1 * SECOND),
        ("SoftmaxWithLoss", loss("class_weighting: [3, 5]"), [QUARTERS, [0, 1]], (3 * FIRST + 5 * SECOND) / 2),
        ("SoftmaxWithLoss", loss("class_weighting: [3, 5] weight_by_label_freqs: false"), [QUARTERS, [0, 0]], FIRST),
        ("SoftmaxWithLoss", "", [QUARTERS, [0, 1], [0.1, 0.3]], (FIRST + 3 * SECOND) / 4),
        ("SoftmaxWithLoss", loss("ignore_label: 1"), [QUARTERS, [0, 1], [0, 9]], 0),
        ("SoftmaxWithLoss", loss("normalization: PRE_FIXED pre_fixed_normalizer: 8"), [QUARTERS, [0, 0]], FIRST / 4),
        ("Accuracy", "accuracy_param { ties_lose: true }", [[[1, 1, 0], [1, 1, 0], [2, 1, 1]], [0, 1, 0]], 1 / 3),
        ("Accuracy", "accuracy_param { ties_lose: true top_k: 2 }", [[[1, 1, 0], [1, 1, 1]], [0, 2]], 1 / 2),
    ],
)
def test_values(kind, settings, bottoms, wanted):
    np.testing.assert_allclose(run(kind, settings, bottoms)[0], wanted, rtol=1e-6)


def test_infogain_from_a_file(in_tmp_path):
    write_binary("gains", array_to_blob([[[[1, 2], [5, 7]]]]))
    settings = 'infogain_loss_param { source: "gains" }'
    np.testing.assert_allclose(run("InfogainLoss", settings, [QUARTERS, [1, 1]])[0], 5 * FIRST + 7 * SECOND, rtol=1e-6)
    with pytest.raises(DemitasseError, match="3 by 3 values"):
        make("InfogainLoss", settings, [(2, 3), (2,)])


@pytest.mark.parametrize(
    ("kind", "rest"),
    [
        ("SoftmaxWithLoss", [(0,)]),
        ("Accuracy", [(0,)]),
        ("HingeLoss", [(0,)]),
        ("MultinomialLogisticLoss", [(0,)]),
        ("EuclideanLoss", [(0, 3)]),
        ("SigmoidCrossEntropyLoss", [(0, 3)]),
        ("ContrastiveLoss", [(0, 3), (0,)]),
    ],
)
def test_a_loss_over_no_samples_is_zero(kind, rest):
    assert run(kind, "", [np.zeros(shape) for shape in [(0, 3), *rest]])[0] == 0


def net_of(kind, settings, shapes, engine):
    names = [f"x{index}" for index in range(len(shapes))]
    inputs = [source(name, *shape) for name, shape in zip(names, shapes, strict=True)]
    return build(*inputs, layer(kind, "it", " ".join(names), settings), engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("kind", "settings", "shapes", "bottom", "complaint"),
    [
        ("SoftmaxWithLoss", "", [(2, 3), (2,)], 1, "label {} is not one of the 3 classes"),
        ("SoftmaxWithLoss", loss("ignore_label: 255"), [(2, 3), (2,)], 1, "label {} is not one of the 3 classes"),
        ("Accuracy", "", [(2, 3), (2,)], 1, "label {} is not one of the 3 classes"),
        ("HingeLoss", "", [(2, 3), (2,)], 1, "label {} is not one of the 3 classes"),
        ("MultinomialLogisticLoss", "", [(2, 3), (2,)], 1, "label {} is not one of the 3 classes"),
        ("InfogainLoss", "", [(2, 3), (2,), (3, 3)], 1, "label {} is not one of the 3 classes"),
        ("Embed", "embed_param { input_dim: 3 num_output: 2 }", [(2,)], 0, "index {} is not one of the 3 rows"),
        ("BatchReindex", "", [(3, 2), (2,)], 1, "index {} is not one of the 3 samples"),
        ("Upsample", "upsample_param { upsample_h: 1 upsample_w: 3 }", [(1, 1, 1, 2)] * 2, 1, "{} is not one of the 3"),
        ("ROIPooling", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }", [(3, 1, 2, 2), (1, 5)], 1, "image {} is not"),
    ],
)
def test_labels_and_indices_must_be_in_range(engine, kind, settings, shapes, bottom, complaint):
    net = net_of(kind, settings, shapes, engine)
    assert net.layers[-1].index_limits(shapes) == {bottom: 3}
    for label in (3, -1, 1.5, math.nan, math.inf):
        net.blobs[f"x{bottom}"].data.flat[0] = label
        with pytest.raises(DemitasseError, match=f'layer "it".*{complaint.format(label)}'):
            net.forward()
    net.blobs[f"x{bottom}"].data.flat[0] = 2
    assert np.isfinite(net.forward()["it"]).all()


@pytest.mark.parametrize("label", [-1, 0.9, math.nan, math.inf])
def test_a_pair_is_similar_or_not(label):
    with pytest.raises(DemitasseError, match=f"label {label} is not one of the 2 classes"):
        run("ContrastiveLoss", "", [[[0]], [[1]], [label]])


@pytest.mark.parametrize("engine", ENGINES)
def test_sigmoid_targets_outside_the_unit_range_draw_a_warning(engine, caplog):
    net = net_of("SigmoidCrossEntropyLoss", loss("ignore_label: 255"), [(1, 3)] * 2, engine)
    net.forward(x1=[0, 0.5, 255])
    assert not caplog.messages
    net.forward(x1=[0, -1, 255])
    assert 'layer "it"' in caplog.text
    assert "outside 0 to 1" in caplog.text


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("settings", ["", "top_k: 3", "ties_lose: true"])
def test_nan_is_never_correct(engine, settings):
    net = net_of("Accuracy", f"accuracy_param {{ {settings} }}", [(4, 3), (4,)], engine)
    scores = [[math.nan, 0, 0], [9, math.nan, 0], [math.nan] * 3, [9, 0, 0]]
    assert net.forward(x0=scores, x1=[0, 0, 2, 0])["it"] == 0.25


@pytest.mark.parametrize("engine", ENGINES)
def test_the_lowest_distance_may_rank_first(engine):
    net = net_of("Accuracy", "accuracy_param { min_is_better: true }", [(4, 3), (4,)], engine)
    assert net.forward(x0=[[1, 2, 3]] * 4, x1=[0, 0, 0, 2])["it"] == 0.75


def test_l1_and_balanced_losses_by_hand():
    assert run("L1Loss", "", [[[1, -2], [0, 4]], [[0, 1], [0, 0]]])[0] == 4
    # The one edge weighs 3/4, and each of the three others 1/4. The faint pixel does not count.
    (loss,) = run("SigmoidCrossEntropyBalanceLoss", "", [[[0, 0, 0, 0, 9]], [[1, 0, 0, 0, 0.25]]])
    assert loss == pytest.approx(1.5 * np.log(2))


@pytest.mark.parametrize("kind", ["L1Loss", "SigmoidCrossEntropyBalanceLoss"])
def test_l1_and_balanced_losses_are_pytorchs(kind):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(0)
    x, targets = torch.tensor(random.normal(size=(3, 50)), requires_grad=True), random.choice([0, 0, 0.3, 1], (3, 50))
    if kind == "L1Loss":
        settings, total = "", torch.nn.functional.l1_loss(x, torch.tensor(targets), reduction="sum")
    else:
        shares = np.c_[[np.mean(row[row != 0.3]) for row in targets]]
        weights = torch.tensor((targets == 1) * (1 - shares) + (targets == 0) * 1.25 * shares)
        total = torch.nn.functional.binary_cross_entropy_with_logits(x, torch.tensor(targets), weights, reduction="sum")
        settings = "balance_param { negative_weight: 1.25 }"
    (total / 3).backward()
    loss, (gradient, *_) = value_and_gradients(kind, settings, [x.detach().numpy(), targets])
    assert loss == pytest.approx(total.item() / 3)
    np.testing.assert_allclose(gradient, x.grad.numpy(), atol=1e-9)
