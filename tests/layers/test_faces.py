"""The centre loss and the margins, against their papers' formulas."""

import numpy as np
import pytest
from layer_checks import make, run, value_and_gradients
from net_texts import ENGINES, build, layer, source

from demitasse import TEST, Net
from demitasse.common.errors import DemitasseError
from demitasse.layers.node import Clock
from demitasse.nets.deploy.deploy_form import deploy
from demitasse.proto import read_net

RANDOM = np.random.default_rng(0)
X, WEIGHTS, LABELS = RANDOM.normal(size=(40, 2)), RANDOM.normal(size=(5, 2)), RANDOM.integers(4, size=40)
CENTRES = "center_loss_param { num_output: 5 }"


def center_loss(x):
    return value_and_gradients("CenterLoss", CENTRES, [x, LABELS, WEIGHTS], parameters=1, dy=0.5)


def test_the_center_loss_and_the_step_of_its_centres():
    loss, (dx, _, steps) = center_loss(X)
    assert loss == pytest.approx(
        np.mean([(x - WEIGHTS[k]) @ (x - WEIGHTS[k]) / 2 for x, k in zip(X, LABELS, strict=True)])
    )
    expected = [(WEIGHTS[k] - X[k == LABELS]).sum(0) / (1 + sum(k == LABELS)) for k in range(5)]
    np.testing.assert_allclose(steps, expected, atol=1e-12)
    change = 1e-6 * np.random.default_rng(1).normal(size=X.shape)
    assert (dx * change).sum() == pytest.approx(
        0.5 * (center_loss(X + change)[0] - center_loss(X - change)[0]) / 2, 1e-6
    )


def test_the_center_loss_is_pytorchs_squared_error():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, requires_grad=True)
    expected = torch.nn.functional.mse_loss(x, torch.tensor(WEIGHTS[LABELS]), reduction="sum") / (2 * len(X))
    (0.5 * expected).backward()
    loss, (dx, *_) = center_loss(X)
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(dx, x.grad.numpy())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("m", "kind"), [(1, "SINGLE"), (2, "DOUBLE"), (3, "TRIPLE"), (4, "QUADRUPLE")])
def test_spherefaces_layer_is_the_papers_formula(m, kind, engine):
    torch = pytest.importorskip("torch")
    block = f"margin_inner_product_param {{ num_output: 5 type: {kind} base: 8 gamma: 1.5 iteration: 1 }}"
    margin = layer("MarginInnerProduct", "fc", "x label", block, tops="y lambda")
    net = build(source("x", 40, 2), source("label", 40), margin, "force_backward: true", engine=engine)
    net.params["fc"][0].data[...] = WEIGHTS
    tops, dy = net.forward(x=X, label=LABELS), np.random.default_rng(1).normal(size=(40, 5))
    assert tops["lambda"] == pytest.approx([2])  # 8 / (1 + 1.5 * 2)

    x, weights = (torch.tensor(array, requires_grad=True) for array in (X, WEIGHTS))
    cosines = torch.cosine_similarity(x[:, None], weights, 2)
    turns = torch.floor(m * cosines.acos() / np.pi)
    assert turns.unique().tolist() == list(range(m))
    psi = (-1) ** turns * torch.cos(m * cosines.acos()) - 2 * turns
    y = x.norm(dim=1, keepdim=True) * torch.where(torch.eye(5)[LABELS] > 0, (2 * cosines + psi) / 3, cosines)
    y.backward(torch.tensor(dy))
    dx = net.backward(**{"y": dy, "lambda": np.zeros(1)})["x"]
    for got, expected in ((tops["y"], y), (dx, x.grad), (net.params["fc"][0].diff, weights.grad)):
        np.testing.assert_allclose(got, expected.detach().numpy(), atol=1e-4)  # Float32, and slopes of up to 16.


def test_angular_margin_of_a_right_angle():
    settings = "margin_inner_product_param { type: DOUBLE base: 0 lambda_min: 1 }"
    (y,) = run("AngularMargin", settings, [[[0, 3]], [0], [[0, 3]]])
    assert y.tolist() == [[-1.5, 3]]


def test_arcfaces_margin_adds_to_the_angle_until_that_passes_pi():
    scores = np.c_[np.cos([0, 1, 3]), [0.25] * 3]
    y, (dscores, _) = value_and_gradients("CosinAddm", "", [scores, [0] * 3], dy=np.ones((3, 2)))
    np.testing.assert_allclose(y, np.c_[[np.cos(0.5), np.cos(1.5), np.cos(3) - np.sin(0.5) / 2], [0.25] * 3])
    np.testing.assert_allclose(dscores, [[1, 1], [np.sin(1.5) / np.sin(1), 1], [1, 1]])


def test_the_additive_margin_spares_low_scores_and_testing():
    bottoms, settings = [[[0.75, 0.5], [0.5, 0.125]], [0, 1]], "label_specific_add_param { bias: -0.25 }"
    assert run("LabelSpecificAdd", settings, bottoms)[0].tolist() == [[0.5, 0.5], [0.5, 0.125]]
    assert run("LabelSpecificAdd", settings, bottoms, phase=TEST)[0].tolist() == bottoms[0]


@pytest.mark.parametrize(("passes", "bias"), [(1, -0.1), (11, -0.2), (500, -0.4)])
def test_the_additive_margin_follows_its_schedule(passes, bias):
    settings = "label_specific_add_param { bias_base: 0 bias_gamma: -0.01 bias_min: -0.4 iteration: 10 }"
    (clock := Clock(seed=1)).passes = passes
    y, used = run("LabelSpecificAdd", settings, [[[1, 1]], [1]], tops=2, clock=clock)
    assert [*y[0], *used] == pytest.approx([1, 1 + bias, bias])


@pytest.mark.parametrize(("kind", "settings"), [("CenterLoss", CENTRES), ("LabelSpecificAdd", "")])
def test_a_label_beyond_the_classes_is_refused(kind, settings):
    node, parameters = make(kind, settings, [(1, 5), (1,)])
    with pytest.raises(DemitasseError, match="label 5 is not one of the 5 classes"):
        node.forward([np.zeros((1, 5)), np.array([5.0]), *(np.zeros(each.shape) for each in parameters)])


@pytest.mark.parametrize("top", ["cosines", "lowered"])
def test_a_deployed_net_has_the_scale_but_not_the_margin(top):
    lines = [
        layer("ImageData", "in", "", "image_data_param { new_height: 1 new_width: 1 }", tops="x label"),
        layer("Flatten", "cosines", "x"),
        layer("LabelSpecificAdd", "margin", "cosines label", "label_specific_add_param { bias: -0.35 }", tops=top),
        layer("Power", "scaled", top, "power_param { scale: 30 }"),
        layer("SoftmaxWithLoss", "loss", "scaled label"),
    ]
    net = Net(deploy(read_net("\n".join(lines))).spec, TEST, engine="reference")
    prob = net.forward(x=np.log([1, 2, 5]).reshape(1, 3, 1, 1) / 30)["prob"]
    np.testing.assert_allclose(prob, [[1 / 8, 2 / 8, 5 / 8]], rtol=1e-5)
