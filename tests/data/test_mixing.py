"""Mixup, CutMix and random erasing, and the loss of mixed samples."""

import numpy as np
import pytest
from data_files import feed_for
from net_texts import ENGINES, build, layer, linear
from scipy import special, stats

from demitasse.common.errors import DemitasseError

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def settings(transform, batch=2000, labels=None):
    """Four images, each of which is its own class number throughout."""
    images = np.float32(np.arange(4).reshape(4, 1, 1, 1) + np.zeros((2, 12, 16)))
    np.savez("x.npz", data=images, label=np.arange(4) if labels is None else labels)
    return f'numpy_data_param {{ source: "x.npz" batch_size: {batch} }} transform_param {{ {transform} }}'


def feed(transform, batch=2000, labels=None, **options):
    return feed_for("NumpyData", settings(transform, batch, labels), **options)


@pytest.mark.parametrize("way", ["mixup: 0.4", "cutmix: 1", "mixup: 0.4 cutmix: 1"])
def test_a_label_has_the_shares_of_its_image(way):
    mixing = feed(f"mix {{ {way} }}")
    (images, labels), (partners, shares) = mixing.next(), mixing.partners.T
    assert (labels.tolist(), partners.tolist()) == ([0, 1, 2, 3] * 500, [1, 0, 3, 2] * 500)
    np.testing.assert_allclose(images.mean((1, 2, 3)), labels + (partners - labels) * shares, atol=1e-5)
    cut = np.ptp(images, (1, 2, 3)) > 0
    assert cut.mean() == pytest.approx({"mixup: 0.4": 0, "cutmix: 1": 1}.get(way, 0.5), abs=0.04)
    assert set(images[cut].flat) <= {0, 1, 2, 3}


def test_shares_are_the_smaller_side_of_a_beta_distribution():
    (mixing := feed("mix { mixup: 0.4 prob: 0.7 }")).next()
    shares = mixing.partners[:, 1]
    assert (shares > 0).mean() == pytest.approx(0.7, abs=0.04)
    assert stats.kstest(shares[shares > 0], lambda x: 2 * stats.beta.cdf(x, 0.4, 0.4)).pvalue > 0.01


def test_rows_of_targets_are_mixed_like_their_images():
    images, rows = feed("mix { mixup: 1 cutmix: 1 }", 50, np.eye(4)).next()
    np.testing.assert_allclose(images.mean((1, 2, 3)), rows @ np.arange(4), atol=1e-5)
    assert (rows.max(1) < 1).mean() > 0.9


def test_erasing_zeroes_one_box_in_all_channels():
    erased = feed("mean_value: -1 random_erasing { prob: 0.6 min_area: 0.1 max_area: 0.2 }").next()[0] == 0
    np.testing.assert_array_equal(erased[:, 0], erased[:, 1])
    boxes = erased[erased.any((1, 2, 3)), 0]
    heights, widths = boxes.any(2).sum(1), boxes.any(1).sum(1)
    np.testing.assert_array_equal(boxes.sum((1, 2)), heights * widths)
    assert (len(boxes) / 2000, boxes.mean()) == (pytest.approx(0.6, abs=0.04), pytest.approx(0.15, abs=0.005))
    assert (heights / widths).min() < 0.4 < 2.5 < (heights / widths).max()
    assert boxes.any(0).all()


def test_testing_neither_mixes_nor_erases():
    images, labels = feed("mean_value: -1 mix { mixup: 1 } random_erasing {}", 8, train=False).next()
    assert (labels + 1 == images.T).all()


def test_ranks_of_an_odd_batch_see_the_samples_of_one_rank():
    transform = "mix { mixup: 1 cutmix: 1 } random_erasing {} pad: 1"
    whole, ranks = feed(transform, 6), [feed(transform, 3, rank=rank, ranks=2) for rank in range(2)]
    for _ in range(2):
        parts = zip(*([*each.next(), each.partners] for each in ranks), strict=True)
        for joined, wanted in zip(map(np.concatenate, parts), [*whole.next(), whole.partners], strict=True):
            np.testing.assert_array_equal(joined, wanted)


def classifier(kind, loss_settings="", **options):
    data = layer("NumpyData", "in", "", settings("scale: 0.01 mix { mixup: 1 cutmix: 1 }", 6), tops="data label")
    ends = layer(kind, "loss", "fc label", loss_settings), layer("Accuracy", "accuracy", "fc label")
    return build(data, linear("fc", "data", 4), *ends, **options)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("gamma", [0, 2])
def test_the_loss_is_that_of_each_class_by_its_share(engine, gamma):
    weighting = "class_weighting: [1, 2, 3, 4] weight_by_label_freqs: true"
    net = classifier(
        "SoftmaxWithLoss", f"loss_param {{ label_smoothing: 0.1 focal_gamma: {gamma} {weighting} }}", engine=engine
    )

    def expected(scores):
        p, (partners, shares) = special.softmax(scores, 1), net.feeds["in"].partners.T
        terms = -np.log(p) * (1 - p) ** gamma
        own, other = (
            (0.9 * terms[range(6), np.intp(x)] + 0.1 * terms.mean(1)) * (x + 1)
            for x in (net.blobs["label"].data, partners)
        )
        return np.mean((1 - shares) * own + shares * other)

    for _ in range(2):
        loss, scores = net.forward()["loss"], np.float64(net.blobs["fc"].data)
        net.backward()
        assert loss == pytest.approx(expected(scores), rel=1e-5)
        slopes = [
            (expected(scores + step) - expected(scores - step)) / 2e-5 for step in 1e-5 * np.eye(24).reshape(24, 6, 4)
        ]
        np.testing.assert_allclose(net.blobs["fc"].diff.ravel(), slopes, atol=1e-5)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: feed("mix {}"), "needs mixup or cutmix"),
        (lambda: feed("mix { mixup: -1 }"), "mix.mixup is out of range"),
        (lambda: feed("mix { mixup: 1 }", 1), "batch_size of 2"),
        (lambda: feed("mix { mixup: 1 }", labels=np.zeros((4, 12, 16))), "cannot mix this layer's labels"),
        (lambda: feed("random_erasing { min_area: 0.5 }"), "min_area is out of range"),
        (lambda: classifier("HingeLoss"), "cannot take the labels of mixed samples"),
        (lambda: classifier("SoftmaxWithLoss", "loss_param { ignore_label: 0 }"), "a part of a mixed sample"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(DemitasseError, match=message):
        attempt()
