"""Fitting nets to arrays."""

import pickle

import numpy as np
import pytest
from net_texts import layer, source
from sklearn import datasets, metrics
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from demitasse import DemitasseError, Estimator

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
QUICK = {"max_iter": 200, "base_lr": 0.005, "random_state": 1}


def dense(name, bottom, outputs):
    return layer("InnerProduct", name, bottom, f"inner_product_param {{ num_output: {outputs} }}")


def ending_in(loss):
    """Without fillers, and with sizes that suit no test's arrays."""
    lines = source("x", 5, 7), source("y", 5), dense("h", "x", 16), layer("ReLU", "r", "h"), dense("s", "r", 9)
    return "\n".join([*lines, layer(loss, "loss", "s y")])


def test_named_classes_are_learned_and_the_estimator_survives_pickling():
    iris = datasets.load_iris()
    names = iris.target_names[iris.target]
    model = Estimator("mlp", **QUICK).fit(iris.data[::2], names[::2])
    probabilities = model.predict_proba(iris.data[1::2])
    assert list(model.classes_) == ["setosa", "versicolor", "virginica"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    accuracy = metrics.accuracy_score(names[1::2], model.predict(iris.data[1::2]))
    assert model.score(iris.data[1::2], names[1::2]) == accuracy > 0.9
    for twin in pickle.loads(pickle.dumps(model)), clone(model).fit(iris.data[::2], names[::2]):
        np.testing.assert_array_equal(twin.predict_proba(iris.data[1::2]), probabilities)


@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_regression_answers_in_the_units_of_its_targets(shape):
    y = 5000 + 300 * X @ np.ones((4, *shape))
    model = Estimator("mlp", **QUICK).fit(X[:150], y[:150])
    assert is_regressor(model)
    assert model.predict(X[150:]).shape == y[150:].shape
    assert model.score(X[150:], y[150:]) == pytest.approx(metrics.r2_score(y[150:], model.predict(X[150:])))
    assert model.score(X[150:], y[150:]) > 0.95


def test_several_labels():
    model = Estimator("mlp", **QUICK).fit(X[:150], X[:150, :2] > 0)
    assert model.predict_proba(X[150:]).shape == (50, 2)
    assert (
        model.score(X[150:], X[150:, :2] > 0) == metrics.accuracy_score(X[150:, :2] > 0, model.predict(X[150:])) > 0.8
    )


@pytest.mark.parametrize("loss", ["SoftmaxWithLoss", "SigmoidCrossEntropyLoss", "HingeLoss"])
def test_a_net_without_fillers_learns_by_its_own_loss(loss):
    y = np.where(X[:, 0] * X[:, 1] > 0, 7, -3)
    model = Estimator(ending_in(loss), type="Adam", base_lr=0.03, epochs=40, random_state=1).fit(X, y)
    assert model.n_iter_ == 40 * 7
    assert model.score(X, y) > 0.9


def test_the_fitted_net_has_the_average_of_the_weights():
    scores = [Estimator("mlp", average_decay=decay, **QUICK).fit(X, X[:, 0]).predict(X) for decay in (0, 0.99)]
    assert 0 < np.abs(scores[0] - scores[1]).max() < 0.1


def test_a_search_over_a_pipeline_finds_the_rate_that_learns():
    wine = datasets.load_wine()
    pipeline = make_pipeline(StandardScaler(), Estimator(ending_in("SoftmaxWithLoss"), max_iter=60, random_state=1))
    search = GridSearchCV(
        pipeline, {"estimator__base_lr": [1e-9, 0.05]}, cv=2, scoring="neg_log_loss", error_score="raise"
    )
    assert is_classifier(pipeline)
    assert search.fit(wine.data, wine.target).best_params_ == {"estimator__base_lr": 0.05}
    assert search.best_estimator_.score(wine.data, wine.target) > 0.95


@pytest.mark.parametrize("shape", [(28, 28), (784,), (1, 28, 28)])
def test_images_may_be_flat_or_lack_their_channel(shape, caplog):
    y = np.arange(32) % 2
    images = (RANDOM.normal(size=(32, 784)) + y[:, None]).reshape(32, *shape)
    model = Estimator("lenet", max_iter=20, random_state=1).fit(images, y)
    assert model.net_.blobs["data"].shape == (32, 1, 28, 28)
    assert model.score(images, y) == 1
    assert "transform_param has no effect" in caplog.text


def test_a_class_for_each_pixel_with_some_left_out():
    convolution = layer("Convolution", "s", "x", "convolution_param { num_output: 21 kernel_size: 1 }")
    loss = layer("SoftmaxWithLoss", "loss", "s y", "loss_param { ignore_label: 0 }")
    images = RANDOM.normal(size=(20, 3, 5, 6))
    masks = (images.argmax(axis=1) + 1) * (RANDOM.random((20, 5, 6)) > 0.3)
    model = Estimator("\n".join([source("x", 1, 1, 9, 9), source("y", 1, 9, 9), convolution, loss]), base_lr=0.3)
    assert list(model.fit(images, masks).classes_) == [1, 2, 3]
    assert model.predict_proba(images).shape == (20, 5, 6, 3)
    assert model.score(images, masks) > 0.95


def test_pretrained_weights_get_a_new_last_layer(tmp_path):
    first = Estimator("mlp", **QUICK).fit(X, X[:, 0] > 0)
    first.net_.save(tmp_path / "first.caffemodel")
    second = Estimator("mlp", weights=tmp_path / "first.caffemodel", max_iter=1, base_lr=1e-9).fit(X, X.argmax(axis=1))
    np.testing.assert_allclose(*(model.net_.params["hidden2"][0].data for model in (first, second)), atol=1e-6)
    assert second.predict_proba(X).shape == (200, 4)


@pytest.mark.parametrize(
    ("settings", "samples", "targets", "message"),
    [
        ({"base_rl": 1}, X, X[:, 0], "base_lr"),
        ({"iter_size": 2}, X, X[:, 0], "set batch_size"),
        ({"batch_size": 0}, X, X[:, 0], "whole number above zero"),
        ({"task": "classes"}, X, X[:, 0], "y has fractions"),
        ({"task": "labels", "net": "lenet"}, X, X[:, 0], 'ends as one for "classes"'),
        ({"net": ending_in("ContrastiveLoss")}, X, X[:, 0], "does not tell what the net predicts"),
        ({}, X, X[1:, 0], r"X has 200 samples, but y has the shape \(199,\)"),
        ({}, [[1], [np.nan]], [0, 1], r"X\[1\] has a value that is missing"),
        ({}, [["a"], ["b"]], [0, 1], "not a dense array of numbers"),
        ({}, [[1], [2]], ["a", None], "y mixes kinds"),
        ({}, [[1], [2]], [1, 1], "1 distinct"),
    ],
)
def test_refusals(settings, samples, targets, message):
    with pytest.raises(DemitasseError, match=message):
        Estimator(**settings).fit(samples, targets)


def test_predictions_need_a_fit_on_samples_of_their_shape():
    with pytest.raises(DemitasseError, match="call fit"):
        Estimator().predict(X)
    with pytest.raises(DemitasseError, match="differ from those of fit"):
        Estimator(max_iter=1).fit(X, X[:, 0]).predict(X[:, :3])
