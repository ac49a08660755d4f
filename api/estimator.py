"""`Estimator`: a net that is fitted to arrays, by the conventions of scikit-learn."""

import copy
import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError, suggestion
from ..common.files import StrPath
from ..kernels.ir.layout import Array
from ..nets.arguments import read_description
from ..nets.deploy.deploy_form import deploy
from ..nets.net import Net
from ..proto import caffe_pb2 as pb
from ..proto import set_field
from ..solvers import Listener, Solver
from ..solvers.config.defaults import add_defaults, count_iterations, set_epochs
from .array_net import CLASSES, LABELS, LOSSES, REGRESSION, ArrayNet, for_arrays, task_of

_OWN = ("net", "task", "batch_size", "epochs", "random_state")
_REFUSED = {
    **dict.fromkeys(("net_param", "train_net", "train_net_param"), "give the net as the first argument"),
    **dict.fromkeys(("iter_size", "epoch_iter"), "set batch_size"),
    **dict.fromkeys(
        ("resume", "snapshot", "snapshot_epochs", "snapshot_minutes"), "pickle the fitted estimator, or save its net_"
    ),
}
"""Solver settings that arrays cannot honour, each with what to do instead."""
_IGNORED = -1
"""The index of a target that the loss's `ignore_label` leaves out."""


class Estimator:
    """Fits a net to arrays of samples and targets. It works in scikit-learn's pipelines and searches.

    `net` is a description, as for `Net`, and `settings` are fields of a solver. `task` is "classes", "labels" or
    "regression"; by default the net's loss tells, or else the type of the targets. After `fit`, `net_` is the trained
    net in its deploy form, and a classifier has `classes_`.
    """

    def __init__(
        self,
        net: StrPath | pb.NetParameter = "mlp",
        *,
        task: str | None = None,
        batch_size: int = 32,
        epochs: float | None = None,
        random_state: int | None = None,
        **settings: Any,
    ) -> None:
        self.net, self.task, self.batch_size, self.epochs, self.random_state = (
            net,
            task,
            batch_size,
            epochs,
            random_state,
        )
        vars(self).update(settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, by name."""
        return {name: value for name, value in vars(self).items() if name == name.strip("_")}

    def set_params(self, **params: Any) -> Self:
        """Change arguments, for the next `fit`."""
        known = [*_OWN, *pb.SolverParameter.DESCRIPTOR.fields_by_name]
        for name in params.keys() - known:
            raise DemitasseError(f'an Estimator has no setting "{name}"', fix=suggestion(name, known))
        vars(self).update(params)
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train from the start. The first axis of both arrays counts the samples."""
        spec, samples, given = read_description(self.net), _numbers(X, "X"), np.asarray(y)
        _check_lengths(samples, given)
        task, batch = self._task_for(spec, given), min(_positive("batch_size", self.batch_size, Integral), len(samples))
        classes, targets = _encoded(task, given, spec)
        pretrained = bool(self.get_params().get("weights"))
        shapes = ((batch, *array.shape[1:]) for array in (samples, targets))
        made = for_arrays(spec, task, next(shapes), next(shapes), len(classes), pretrained=pretrained)
        mean, spread = np.zeros((), np.float32), np.ones((), np.float32)
        if standardises := task == REGRESSION and not pretrained and _is_affine(made):
            mean, spread = targets.mean(axis=0), np.where(np.ptp(targets, axis=0), targets.std(axis=0), 1)
        loss = copy.deepcopy(made.loss)
        for layer in made.spec.layer:
            if task == CLASSES and _left_out(layer):
                layer.loss_param.ignore_label = _IGNORED
        solver = Solver(self._settings(made.spec, math.ceil(len(samples) / batch)), keep=[], alone=True)
        _train(solver, samples, (targets - mean) / spread)
        with solver.averaged():
            if standardises and made.head:  # The last layer takes over the conversion to the targets' own units.
                weights, bias = solver.net.params[made.head.name]
                weights.data *= np.broadcast_to(np.reshape(spread, (-1, 1)), weights.shape)
                bias.data = bias.data * np.ravel(spread) + np.ravel(mean)
            deployed = deploy(made.spec, batch_size=batch)
            shared = Net(
                deployed.spec, pb.TEST, keep=deployed.outputs, share=solver.net, precision=solver.param.precision
            )
            self.net_ = copy.copy(shared)  # It owns its weights, so the solver's memory is freed.
        self.task_, self.n_features_in_, self.n_iter_ = task, samples.shape[1], solver.iter
        self._output, self._loss, self._target_shape = deployed.outputs[0], loss, targets.shape[1:]
        vars(self).pop("classes_", None)
        if task != REGRESSION:
            self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest classes, the labels that are more likely than not, or the values; shaped as the targets."""
        scores = self._scores(X)
        if self.task_ == REGRESSION:
            return scores
        if self.task_ == LABELS and self._target_shape:
            return (scores > 0.5).astype(int)
        return np.asarray(self.classes_[scores.argmax(axis=-1)])

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each of `classes_`, on the last axis."""
        scores = self._scores(X)
        if self.task_ == REGRESSION or self._loss.type == "HingeLoss":
            raise DemitasseError(f"a net with a {self._loss.type} gives no probabilities", fix="call predict")
        return scores

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The accuracy, for which all of a sample's labels must be right; or the mean R² of a regression's outputs."""
        found, truth = self.predict(X), np.asarray(y)
        if found.size != truth.size or len(found) != len(truth):
            raise DemitasseError("y has the wrong shape", found=f"{truth.shape}", expected=f"{found.shape}")
        found, truth = found.reshape(len(found), -1), truth.reshape(len(found), -1)
        if self.task_ == LABELS:
            return float((found == truth).all(axis=1).mean())
        if self.task_ == CLASSES:
            left_out = _left_out(self._loss)
            return float((found == truth)[~np.isin(truth, left_out)].mean())
        truth = _numbers(truth, "y").astype(np.float64)
        error, variance = np.square(found - truth).mean(axis=0), truth.var(axis=0)
        return float(np.mean(1 - np.divide(error, variance, out=np.sign(error), where=variance > 0)))

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r:.60}" for name, value in self.get_params().items() if value is not None)
        return f"Estimator({given})"

    def __sklearn_tags__(self) -> Any:
        """What scikit-learn asks of an estimator. One whose task is still open counts as a classifier."""
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

        targets = TargetTags(required=True, multi_output=True)
        if (vars(self).get("task_") or self.task or task_of(read_description(self.net))) == REGRESSION:
            return Tags("regressor", targets, regressor_tags=RegressorTags())
        return Tags("classifier", targets, classifier_tags=ClassifierTags(multi_label=True))

    def _task_for(self, spec: pb.NetParameter, targets: Array) -> str:
        if self.task is not None and self.task not in LOSSES:
            raise DemitasseError("cannot understand the task", found=repr(self.task), expected=", ".join(LOSSES))
        own = task_of(spec)
        if own and self.task and own != self.task:
            raise DemitasseError(f'the task is "{self.task}", but the net ends as one for "{own}"', at=spec)
        if chosen := own or self.task:
            return chosen
        if targets.dtype.kind == "f":
            return REGRESSION
        return LABELS if targets.ndim == 2 and targets.shape[1] > 1 and np.isin(targets, (0, 1)).all() else CLASSES

    def _settings(self, spec: pb.NetParameter, epoch: int) -> pb.SolverParameter:
        param = pb.SolverParameter(train_net_param=spec, epoch_iter=epoch, display=0, snapshot=0)
        param.snapshot_after_train = False
        given = {name: value for name, value in self.get_params().items() if name not in _OWN}
        for name, value in {"random_seed": self.random_state, **given}.items():
            if name in _REFUSED:
                raise DemitasseError(f"an Estimator cannot honour {name}", fix=_REFUSED[name])
            if value is not None:
                set_field(param, f"{name}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}")
        if self.epochs is not None:
            if param.HasField("max_iter"):
                raise DemitasseError("both epochs and max_iter are given", fix="leave one out")
            set_epochs(param, _positive("epochs", self.epochs, Real))
        count_iterations(param, 1)
        add_defaults(param)
        return param

    def _scores(self, X: ArrayLike) -> Array:
        """The net's main output, shaped as the targets, with a further axis for any classes."""
        if "net_" not in vars(self):
            raise DemitasseError("the estimator has not been fitted", fix="call fit(X, y) first")
        samples, name = _numbers(X, "X"), self.net_.inputs[0]
        shape = self.net_.blobs[name].shape[1:]
        if samples.shape[1] != self.n_features_in_ or samples[0].size != math.prod(shape):
            raise DemitasseError(
                "the samples differ from those of fit", found=f"{samples.shape[1:]}", expected=f"{shape}"
            )
        scores = self.net_.forward_all([self._output], **{name: samples.reshape(-1, *shape)})[self._output]
        if self.task_ == CLASSES:
            axis = (
                self._loss.infogain_loss_param if self._loss.type == "InfogainLoss" else self._loss.softmax_param
            ).axis
            return np.moveaxis(scores, axis, -1).reshape(len(samples), *self._target_shape, -1)
        scores = scores.reshape(len(samples), *self._target_shape)
        return np.stack([1 - scores, scores], axis=1) if self.task_ == LABELS and not self._target_shape else scores


def _positive(name: str, value: Any, kind: type[Any]) -> Any:
    if not (isinstance(value, kind) and 0 < value < math.inf):
        whole = "whole " * (kind is Integral)
        raise DemitasseError(f"cannot understand {name}", found=repr(value), expected=f"a {whole}number above zero")
    return value


def _numbers(given: ArrayLike, name: str) -> Array:
    """As float32. Samples that are single numbers become rows."""
    try:
        array = np.asarray(given).astype(np.float32, casting="unsafe", copy=False)
    except (TypeError, ValueError) as error:
        raise DemitasseError(f"{name} is not a dense array of numbers: {error}") from None
    if not array.ndim or not array.size:
        raise DemitasseError(f"{name} has no samples", found=f"the shape {array.shape}")
    if not (finite := np.isfinite(array).reshape(len(array), -1).all(axis=1)).all():
        raise DemitasseError(f"{name}[{finite.argmin()}] has a value that is missing or infinite")
    return array[:, None] if array.ndim == 1 and name == "X" else array


def _check_lengths(samples: Array, targets: Array) -> None:
    if targets.shape[:1] != samples.shape[:1]:
        raise DemitasseError(f"X has {len(samples)} samples, but y has the shape {targets.shape}")


def _left_out(loss: pb.NodeParameter) -> list[int]:
    return [loss.loss_param.ignore_label] * loss.loss_param.HasField("ignore_label")


def _encoded(task: str, targets: Array, spec: pb.NetParameter) -> tuple[Array, Array]:
    """The classes, and the targets as the loss takes them."""
    if task == REGRESSION:
        return np.arange(0), _numbers(targets, "y")
    if task == LABELS and targets.ndim > 1:
        return np.arange(targets.shape[1]), _numbers(targets, "y")
    if targets.dtype.kind == "f" and (_numbers(targets, "y") % 1).any():
        raise DemitasseError("y has fractions, which are not classes", fix='use a net for the task "regression"')
    counted = ~np.isin(targets, [label for layer in spec.layer if task == CLASSES for label in _left_out(layer)])
    try:
        classes, indices = np.unique(targets[counted], return_inverse=True)
    except TypeError:
        raise DemitasseError("y mixes kinds of value, such as names and missing ones") from None
    if len(classes) < 2 or (task == LABELS and len(classes) > 2):
        raise DemitasseError(f"y has {len(classes)} distinct values", expected="two" + " or more" * (task == CLASSES))
    encoded = np.full(targets.shape, _IGNORED, np.float32)
    encoded[counted] = indices
    return classes, encoded


def _is_affine(made: ArrayNet) -> bool:
    """Whether the scores come straight from a matrix and a bias, which can undo any scaling of the targets."""
    head = made.head
    if head is None or head.type != "InnerProduct" or head.inner_product_param.axis != 1:
        return False
    readers = [layer for layer in made.spec.layer if {head.top[0], made.spec.layer[0].top[1]} & {*layer.bottom}]
    return readers == [made.loss] and head.inner_product_param.bias_term and not head.inner_product_param.transpose


def _train(solver: Solver, *arrays: Array) -> None:
    """Each batch takes the next samples of an endless series of shuffles."""
    blobs = [solver.net.blobs[name] for name in solver.net.inputs]

    def shuffled() -> Iterator[int]:
        random = np.random.default_rng(solver.net.clock.seed)
        while True:
            yield from random.permutation(len(arrays[0]))

    order = shuffled()

    def feed() -> None:
        chosen = np.fromiter(order, np.intp, blobs[0].shape[0])
        for blob, array in zip(blobs, arrays, strict=True):
            blob.data_mirror.write(array[chosen].reshape(blob.shape))

    if not solver.param.display:
        solver.listener = Listener()
    solver.add_callback(feed)
    solver.solve()
