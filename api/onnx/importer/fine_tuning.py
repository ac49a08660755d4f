"""The nets and the solver with which an imported classifier is used and trained."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from ....common.errors import DemitasseError
from ....common.files import path_text
from ....data import class_names, open_feed
from ....data.preparation import conversion_note
from ....data.sources.records import holds_database
from ....nets.graph.rewrites.ops import Names
from ....nets.importing.description import weights_message
from ....nets.inspect.check import check_net
from ....proto import array_to_blob
from ....proto import caffe_pb2 as pb
from ....proto.record_pb2 import ImagePreparation, ModelInput, ModelOutput, ModelRecord
from .classifier import IMAGES, ImportedNet
from .preprocessing import augmented

EPOCHS, LEAST_UPDATES = 10, 100
"""A handful of photos still needs that many updates: it gets smaller batches, and then more epochs."""
SMALLEST_BATCH, LARGEST_BATCH = 8, 32
_TESTS = 10
_FROM_SCRATCH = 3
"""A net that starts from random weights trains so many times as long."""
_ACTIVATIONS = {ModelOutput.CLASSES: "Softmax", ModelOutput.LABELS: "Sigmoid"}
_LOSSES = {
    ModelOutput.CLASSES: "SoftmaxWithLoss",
    ModelOutput.LABELS: "SigmoidCrossEntropyLoss",
    ModelOutput.VALUES: "EuclideanLoss",
}


class TrainingData(NamedTuple):
    """The data to fine-tune on: databases, folders of class folders, or lists of images."""

    train: Path
    test: Path | None = None
    samples: int | None = None
    """For training, if they are at hand."""
    classes: list[str] | None = None
    labels: int = 1
    """For each image."""
    rgb: bool = False
    """Whether it is stored so, unlike image files."""
    targets: pb.TargetParameter | None = None
    """The columns to read, if the data is a table."""
    test_share: float = 0
    """Of the training data, to be held out as the test data."""

    def layers(self, kind: str, tops: Sequence[str]) -> Iterator[tuple[pb.NodeParameter, Path]]:
        """A data layer for each phase that has data, still without the settings of its type, and its source."""
        for phase, source in (pb.TRAIN, self.train), (pb.TEST, self.train if self.test_share else self.test):
            if source:
                layer = pb.NodeParameter(
                    name=IMAGES, type=kind, top=tops, include=[{"phase": phase}], target_param=self.targets
                )
                if self.test_share:
                    layer.holdout_param.share, layer.holdout_param.test = self.test_share, phase == pb.TEST
                yield layer, source


NO_DATA = TrainingData(Path("data/train"), Path("data/test"))
"""Where `convert images PHOTOS data` would put it."""


def inspect_data(data: TrainingData, net: ImportedNet) -> TrainingData:
    """Open the data, and fill in what it tells of itself."""
    layers, found = _data_layers(net, data), []
    for layer in layers:
        layer.transform_param.ClearField("mean_file")  # It is yet to be written.
        with closing(open_feed(layer, train=False, seed=0)) as feed:
            found.append((feed.size, math.prod(feed.shapes[1][1:])))
    (samples, labels), note = found[0], conversion_note(layers[0])
    rgb = bool(note and note.bgr2rgb)
    return data._replace(samples=samples, classes=class_names(layers[0]), labels=labels, rgb=rgb)


def training_net(net: ImportedNet, data: TrainingData, *, freeze: bool) -> pb.NetParameter:
    """The training net without its loss. With `freeze` only the last layer learns; else a fresh one, 10x faster."""
    spec = pb.NetParameter(name=net.name, layer=[*_data_layers(net, data), *net.layers])
    for layer in spec.layer:
        if freeze and layer.name in net.weights and layer.name != net.head.name:
            del layer.param[:]
            layer.param.extend(pb.ParamSpec(lr_mult=0, decay_mult=0) for _ in net.weights[layer.name])
            if layer.type == "BatchNorm":
                layer.batch_norm_param.use_global_stats = True
        elif (
            not freeze
            and net.pretrained
            and layer.type in ("Convolution", "InnerProduct")
            and layer.name not in net.weights
        ):
            has_bias = layer.convolution_param.bias_term and layer.inner_product_param.bias_term
            layer.param.extend(pb.ParamSpec(lr_mult=10) for _ in range(1 + has_bias))
    return spec


def add_loss_and_accuracy(spec: pb.NetParameter, net: ImportedNet, data: TrainingData) -> None:
    """Add the loss that suits the scores' meaning and, where an image has one class, the accuracy."""
    names, count = Names([name for layer in spec.layer for name in (layer.name, *layer.top)]), net.class_count

    def add(kind: str, name: str, *bottoms: str, **settings: Any) -> str:
        name = names.fresh(name)
        spec.layer.add(name=name, type=kind, bottom=bottoms, top=[name], **settings)
        return name

    target, scores, in_test = "label", net.scores, [{"phase": pb.TEST}]
    if net.meaning != ModelOutput.CLASSES and data.labels == 1 < count:  # max(1 - |label - k|, 0), for each class k.
        target = add("Reshape", "label_column", target, reshape_param={"shape": {"dim": [0, 1]}})
        target = add("Tile", "label_row", target, tile_param={"axis": 1, "tiles": count})
        numbers = add("Const", "class_offsets", const_param={"value": [-k for k in range(count)]})
        target = add("AbsVal", "label_distance", add("Bias", "label_offset", target, numbers))
        target = add("ReLU", "one_hot", add("Power", "label_nearness", target, power_param={"scale": -1, "shift": 1}))
    add(_LOSSES[net.meaning], "loss", scores, target)
    if count == 1 and net.meaning == ModelOutput.LABELS:
        against = add("Power", "against", scores, power_param={"scale": -1}, include=in_test)
        scores = add("Concat", "both_classes", against, scores, include=in_test)
    if data.labels == 1 and (count > 1 or net.meaning == ModelOutput.LABELS):
        add("Accuracy", "accuracy", scores, "label", include=in_test)


def deploy_net(net: ImportedNet) -> pb.NetParameter:
    """Build the deploy net, with the original model's input, and check that it is tied to no batch size."""
    shape = net.image_shape
    entry = pb.NodeParameter(name=IMAGES, type="Input", top=[IMAGES], input_param={"shape": [{"dim": (1, *shape)}]})
    spec = pb.NetParameter(name=net.name, layer=[entry, *net.layers])
    if activation := _ACTIVATIONS.get(net.meaning):
        spec.layer.add(name="prob", type=activation, bottom=[net.scores], top=["prob"])
    if (found := check_net(spec, {IMAGES: (3, *shape)}).blobs[net.scores]) != (3, net.class_count):
        raise DemitasseError("the model does not give a row of scores for each image", found=f"{found} for 3 images")
    return spec


def weights_of(net: ImportedNet) -> pb.NetParameter:
    """Build the content of the .caffemodel, with the record that spares the deploy net any preprocessing flags."""
    image = ImagePreparation(channels=net.image_shape[0], transform=net.transform, assumed=sorted(net.assumed))
    if net.mean is not None:
        image.mean.CopyFrom(array_to_blob(net.mean))
    record = ModelRecord(input=[ModelInput(name=IMAGES, shape=net.image_shape, image=image)])
    name = "prob" if net.meaning in _ACTIVATIONS else net.scores
    record.output.add(name=name, meaning=net.meaning, class_name=net.classes)
    return weights_message(net.name, net.layers, net.weights, net.tensors, record)


def solver(
    net: Path, weights: Path | None, data: TrainingData, *, freeze: bool, pretrained: bool = True
) -> pb.SolverParameter:
    """Build a solver with absolute paths. It uses AdamW, which needs no learning rate tuned for each model."""
    epochs = max(EPOCHS, math.ceil(LEAST_UPDATES * batch_size(data) / data.samples)) if data.samples else EPOCHS
    epochs *= 1 if pretrained else _FROM_SCRATCH
    param = pb.SolverParameter(
        net=path_text(os.path.abspath(net)),
        weights=[path_text(os.path.abspath(weights))] if weights else [],
        type="AdamW",
        base_lr=1e-2 if freeze else 1e-4 if pretrained else 1e-3,
        momentum=0.9,
        weight_decay=0.01,
        lr_policy="cosine",
        max_epochs=epochs,
        display=10,
        average_loss=10,
        snapshot_epochs=epochs // _TESTS,
        snapshot_keep=2,
        solver_mode=pb.SolverParameter.CPU,
    )
    if not pretrained:
        param.warmup_epochs = 1
    if data.test or data.test_share:
        param.test_epochs, param.test_initialization = epochs // _TESTS, False
    return param


def batch_size(data: TrainingData) -> int:
    if not data.samples:
        return LARGEST_BATCH
    return min(max(data.samples * EPOCHS // LEAST_UPDATES, SMALLEST_BATCH), LARGEST_BATCH, data.samples)


def _data_layers(net: ImportedNet, data: TrainingData) -> list[pb.NodeParameter]:
    layers, color = [], net.image_shape[0] == 3
    for layer, source in data.layers("Data", [IMAGES, "label"]):
        phase = layer.include[0].phase
        layer.transform_param.CopyFrom(augmented(net.transform) if phase == pb.TRAIN else net.transform)
        if data.rgb:
            layer.transform_param.bgr2rgb = not net.transform.bgr2rgb
        settings: Any = layer.data_param
        if data is NO_DATA or holds_database(source):
            setattr(layer.transform_param, "force_color" if color else "force_gray", True)
        else:
            layer.type, settings = "ImageData", layer.image_data_param
            settings.is_color = color
        settings.source, settings.batch_size, settings.shuffle = path_text(source), batch_size(data), phase == pb.TRAIN
        layers.append(layer)
    return layers
