"""The nets and the solver with which an imported classifier is used and trained."""

import math
import os
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from ...data import class_names, open_feed
from ...data.records import holds_database
from ...nets.check import check_net
from ...proto import DemitasseError, array_to_blob, path_text
from ...proto import caffe_pb2 as pb
from .classifier import IMAGES, Classifier
from .preprocessing import augmented

EPOCHS, LEAST_UPDATES = 10, 100
"""A handful of photos still needs that many updates: it gets smaller batches, and then more epochs."""
SMALLEST_BATCH, LARGEST_BATCH = 8, 32
_TESTS = 10


class Data(NamedTuple):
    """Databases, folders of class folders, or lists of images."""

    train: Path
    test: Path | None = None
    samples: int | None = None
    """For training, if they are at hand."""
    classes: list[str] | None = None


NO_DATA = Data(Path("data/train"), Path("data/test"))
"""Where `convert images PHOTOS data` would put it."""


def find_data(path: Path, net: Classifier) -> Data:
    """A folder with train and test (or val) in it, or the training data alone. Both are opened, and so checked."""
    path = Path(os.path.abspath(path))
    tests = [path / name for name in ("test", "val", "valid", "validation") if os.path.exists(path / name)]
    data = Data(path / "train", next(iter(tests), None)) if os.path.exists(path / "train") else Data(path)
    layers, sizes = _data_layers(net, data), []
    for layer in layers:
        with closing(open_feed(layer, train=False, seed=0)) as feed:
            sizes.append(feed.size)
    return data._replace(samples=sizes[0], classes=class_names(layers[0]))


def training_net(net: Classifier, data: Data, *, freeze: bool) -> pb.NetParameter:
    """With `freeze`, only the last layer learns. Otherwise a fresh one learns ten times as fast as the rest."""
    spec = pb.NetParameter(name=net.name, layer=[*_data_layers(net, data), *net.layers])
    for layer in spec.layer:
        if freeze and layer.name in net.weights and layer.name != net.head.name:
            del layer.param[:]
            layer.param.extend(pb.ParamSpec(lr_mult=0, decay_mult=0) for _ in net.weights[layer.name])
            if layer.type == "BatchNorm":
                layer.batch_norm_param.use_global_stats = True
        elif not freeze and layer.type in ("Convolution", "InnerProduct") and layer.name not in net.weights:
            has_bias = layer.convolution_param.bias_term and layer.inner_product_param.bias_term
            layer.param.extend(pb.ParamSpec(lr_mult=10) for _ in range(1 + has_bias))
    judged: dict[str, Any] = {"bottom": [net.scores, "label"]}
    spec.layer.add(name="loss", type="SoftmaxWithLoss", top=["loss"], **judged)
    spec.layer.add(name="accuracy", type="Accuracy", top=["accuracy"], include=[{"phase": pb.TEST}], **judged)
    return spec


def deploy_net(net: Classifier) -> pb.NetParameter:
    """It takes what the original model takes. Checking it at another batch size shows that it is tied to none."""
    shape = net.shapes[IMAGES][1:]
    spec = pb.NetParameter(name=net.name, layer=[{"name": IMAGES, "type": "Input", "top": [IMAGES]}])
    spec.layer[0].input_param.shape.add(dim=(1, *shape))
    spec.layer.extend(net.layers)
    spec.layer.add(name="prob", type="Softmax", bottom=[net.scores], top=["prob"])
    if (found := check_net(spec, {IMAGES: (3, *shape)}).blobs[net.scores]) != (3, net.class_count):
        raise DemitasseError("the model does not give a row of scores for each image", found=f"{found} for 3 images")
    return spec


def weights_of(net: Classifier) -> pb.NetParameter:
    """The content of a .caffemodel."""
    message = pb.NetParameter(name=net.name)
    for layer in net.layers:
        if arrays := net.weights.get(layer.name):
            message.layer.add(name=layer.name, type=layer.type).blobs.extend(map(array_to_blob, arrays))
    return message


def solver(net: Path, weights: Path, data: Data, *, freeze: bool) -> pb.SolverParameter:
    """AdamW, since it needs no rate found for each model. Paths are absolute, so that it runs from any folder."""
    epochs = EPOCHS
    if data.samples:
        epochs = max(epochs, math.ceil(LEAST_UPDATES * _batch_size(data) / data.samples))
    param = pb.SolverParameter(
        net=path_text(os.path.abspath(net)),
        weights=[path_text(os.path.abspath(weights))],
        type="AdamW",
        base_lr=1e-2 if freeze else 1e-4,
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
    if data.test:
        param.test_epochs, param.test_initialization = epochs // _TESTS, False
    return param


def _batch_size(data: Data) -> int:
    if not data.samples:
        return LARGEST_BATCH
    return min(max(data.samples * EPOCHS // LEAST_UPDATES, SMALLEST_BATCH), LARGEST_BATCH, data.samples)


def _data_layers(net: Classifier, data: Data) -> list[pb.NodeParameter]:
    layers, color = [], net.shapes[IMAGES][1] == 3
    for phase, source in (pb.TRAIN, data.train), (pb.TEST, data.test):
        if source is None:
            continue
        layer = pb.NodeParameter(name=IMAGES, type="Data", top=[IMAGES, "label"], include=[{"phase": phase}])
        layer.transform_param.CopyFrom(augmented(net.transform) if phase == pb.TRAIN else net.transform)
        settings: Any = layer.data_param
        if data is NO_DATA or holds_database(source):
            setattr(layer.transform_param, "force_color" if color else "force_gray", True)
        else:
            layer.type, settings = "ImageData", layer.image_data_param
            settings.is_color = color
        settings.source, settings.batch_size, settings.shuffle = path_text(source), _batch_size(data), phase == pb.TRAIN
        layers.append(layer)
    return layers
