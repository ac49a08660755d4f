"""The training net of any imported model, for data that has an array for each of its inputs and one of labels."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ....common.errors import DemitasseError
from ....common.files import path_text
from ....data.numpy_files import no_such_array, npz_names, read_npz
from ....data.sources.classes import TEST_NAMES
from ....kernels.ir.layout import Array, Shape
from ....layers.dtypes import DType
from ....layers.registry import make_spec
from ....nets.graph.rewrites.ops import Names
from ....nets.importing.description import Description
from ....nets.inspect.check import check_net
from ....proto import caffe_pb2 as pb
from .fine_tuning import TrainingData, batch_size

IGNORED = -100
"""The label that counts for nothing, as in PyTorch."""
_LOSSES = {"classes": "SoftmaxWithLoss", "labels": "SigmoidCrossEntropyLoss", "values": "EuclideanLoss"}


class ArrayData(NamedTuple):
    files: TrainingData
    shapes: dict[str, Shape]
    """Of a batch of each array but the labels."""
    key: str
    labels: Array


def find_arrays(path: Path) -> ArrayData | None:
    """Describe a .npz file, or a folder with train.npz and perhaps test.npz. Other data gives None."""
    path, test = Path(os.path.abspath(path)), None
    if os.path.isfile(path / "train.npz"):
        path, test = path / "train.npz", next(filter(os.path.isfile, [path / f"{x}.npz" for x in TEST_NAMES]), None)
    elif path.suffix.lower() != ".npz":
        return None
    names = npz_names(path)
    if not (key := next((name for name in ("label", "labels") if name in names), None)):
        raise no_such_array("label", names, path, 'save the targets as "label" or "labels"')
    arrays = dict(zip(names, read_npz(path, names), strict=True))
    if not (labels := arrays.pop(key)).ndim or not labels.size:
        raise DemitasseError(f'"{key}" has no samples', at=path, found=f"{labels.shape}")
    files = TrainingData(path, test, len(labels))
    return ArrayData(files, {name: (batch_size(files), *x.shape[1:]) for name, x in arrays.items()}, key, labels)


def training_net(model: Description, data: ArrayData, answers: str | None) -> tuple[pb.NetParameter, str]:
    """The net, and the type of its loss on the model's first output. `answers` chooses that, or else the labels do."""
    inputs, body = model.inputs, [layer for layer in model.spec.layer if layer.type != "Input"]
    for name in inputs:
        if name not in data.shapes:
            raise no_such_array(name, list(data.shapes), data.files.train, "save an array for each input, by its name")
        if (found := data.shapes[name][1:]) != (expected := model.shapes[name][1:]):
            cause = f'the samples of "{name}" do not fit the model'
            raise DemitasseError(cause, at=data.files.train, found=f"{found}", expected=f"{expected}")
    names = Names([name for layer in model.spec.layer for name in (layer.name, *layer.top)])
    dtypes = {name: values[0].dtype for name, values in check_net(model.spec).graph.values.items() if name in inputs}
    tops = {name: name if dtypes[name] is DType.FLOAT32 else names.fresh(f"{name}/stored") for name in inputs}
    spec, reader, label = pb.NetParameter(name=model.spec.name), names.fresh("data"), names.fresh("label")
    size = batch_for(model, batch_size(data.files))
    for phase, path in (pb.TRAIN, data.files.train), (pb.TEST, data.files.test):
        if path:
            layer = spec.layer.add(name=reader, type="NumpyData", top=[*tops.values(), label])
            layer.include.add(phase=phase)
            settings = {"source": [path_text(path)], "key": [*inputs, data.key], "shuffle": phase == pb.TRAIN}
            layer.numpy_data_param.MergeFrom(pb.NumpyDataParameter(batch_size=size, **settings))  # type: ignore[arg-type]
    for name, top in tops.items():
        if top != name:
            spec.layer.append(make_spec("Cast", name, [top], [name], {"dst_type": dtypes[name]}))
    spec.layer.extend(body)

    def add(kind: str, stem: str, **settings: Any) -> None:
        name = names.fresh(stem)
        spec.layer.add(name=name, type=kind, bottom=[scores, label], top=[name], **settings)

    scores, *others = model.outputs
    if others:
        spec.layer.add(name=names.fresh("unused"), type="Silence", bottom=others)
    answers = answers or ("classes" if data.labels.dtype.kind in "iu" else "values")
    axis = _class_axis(scores, model.shapes[scores], data, answers)
    if answers == "classes":
        add(_LOSSES[answers], "loss", softmax_param={"axis": axis}, loss_param={"ignore_label": IGNORED})
        add("Accuracy", "accuracy", accuracy_param={"axis": axis, "ignore_label": IGNORED}, include=[{"phase": "TEST"}])
    else:
        add(_LOSSES[answers], "loss")
    return spec, _LOSSES[answers]


def batch_for(model: Description, wanted: int) -> int:
    """The batch size that is wanted, if the model takes it, or else its own."""
    shapes = {name: (wanted, *model.shapes[name][1:]) for name in model.inputs}
    try:
        fits = not model.along_batch and check_net(model.spec, shapes).blobs[model.outputs[0]][:1] == (wanted,)
    except DemitasseError:
        fits = False
    return wanted if fits else model.shapes[model.inputs[0]][0]


def _class_axis(name: str, scores: Shape, data: ArrayData, answers: str) -> int:
    """Check the labels against the scores. Classes lie along the last axis, as for tokens, or else the second."""
    labels, at = data.labels, data.files.train
    axes = [axis for axis in (len(scores) - 1, 1) if scores[1:axis] + scores[axis + 1 :] == labels.shape[1:]]
    if not (axes and scores[1:] if answers == "classes" else scores[1:] in (labels.shape[1:], (*labels.shape[1:], 1))):
        raise DemitasseError(
            f'the labels do not fit the model\'s output, "{name}"',
            at=at,
            found=f"{labels.shape[1:]} for each sample, and an output of {scores[1:]}",
            expected="a class for each row of scores" if answers == "classes" else "a number for each score",
            fix="--answers chooses the loss, and --classes gives a model from the hub a new last layer",
        )
    if answers != "classes":
        return 0
    if (wrong := labels[(labels != IGNORED) & ((labels < 0) | (labels >= scores[axes[0]]))]).size:
        expected = f"0 to {scores[axes[0]] - 1}, or {IGNORED} for none"
        raise DemitasseError("a label is no class of the model", at=at, found=f"{wrong[0]}", expected=expected)
    return axes[0]
