"""What segmentation, detection and image to image share: folders of labelled images, and a head on a backbone."""

from __future__ import annotations

import argparse
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from ...common.errors import DemitasseError
from ...common.files import path_text
from ...data.opening import open_source
from ...data.source import SampleSource
from ...data.sources.folders import PictureSource
from ...kernels.ir.layout import Array, Shape
from ...nets.deploy.deploy_form import deploy
from ...nets.deploy.record import derive_record
from ...nets.importing.description import weights_message
from ...nets.inspect.check import check_net
from ...nets.zoo.heads import Backbone, find_backbone
from ...proto import caffe_pb2 as pb
from ..named_nets import IMPORTED_NET, IMPORTED_WEIGHTS, TrainedModel
from .base import IMAGE_FLAGS, Project, Task
from .user_data import UserData, find_parts

if TYPE_CHECKING:
    from ..imported_models import FoundModel

_BATCH_SIZE, _EPOCHS, _TESTS = 8, 30, 10
_RATE, _PRETRAINED_SHARE = 2e-3, 0.1
"""A fresh head learns at the rate, and pretrained layers at a share of it."""


class Labelling(NamedTuple):
    """What a task has found out about the user's files."""

    description: str
    head: Callable[[Backbone, pb.TransformationParameter, Shape], list[pb.NodeParameter]]
    """Gives the net's layers, for this treatment of images of this (C, H, W)."""
    sizes: Array
    """The height and width of each image."""


class SpatialTask(Task):
    import_flags = (*IMAGE_FLAGS, "freeze", "test_share")
    test_flags = ("mistakes",)
    predict_flags: ClassVar[tuple[str, ...]] = ()
    layer_type: ClassVar[str]
    least_updates: ClassVar[int] = 500

    @abstractmethod
    def holds(self, path: Path) -> bool:
        """Whether this is a folder or a file of the task's data."""

    @abstractmethod
    def inspect(self, layer: pb.NodeParameter) -> Labelling:
        """Read all the data of a layer, and complete its settings with the classes and how they are marked."""

    @abstractmethod
    def usual_size(self, sizes: Array) -> Shape:
        """The height and width at which the net is to see images of these sizes."""

    @abstractmethod
    def prepare(self, layer: pb.NodeParameter, size: Shape, sizes: Array, *, train: bool) -> None:
        """Give a data layer its resizing and, for training, its augmentation."""

    def build(self, model: FoundModel, data: UserData | None, args: argparse.Namespace) -> Project:
        from ...api.onnx.importer.preprocessing import describe, normalize
        from .image_classifier import apply_preprocessing

        if not data:
            raise DemitasseError(f'the task "{self.name}" needs --data')
        template = pb.NodeParameter(name="data", type=self.layer_type, top=["data", "label"])
        template.image_data_param.source = path_text(data.path.absolute())
        found, share = self.inspect(template), self._test_share(template, args)
        size = args.size = tuple(args.size or self.usual_size(found.sizes))
        net = model.image_net()
        apply_preprocessing(net, args)
        if net.mean is not None:  # A mean image suits only one size.
            means = net.mean[0].mean(axis=(1, 2))[:: -1 if net.transform.bgr2rgb else 1] / 255
            normalize(net.transform, len(means), means.tolist())
        for field, value in net.transform.ListFields():
            if field.name in ("mean_value", "scale_value"):
                getattr(template.transform_param, field.name).extend(value)
            elif field.name in ("scale", "bgr2rgb"):
                setattr(template.transform_param, field.name, value)
        shape, template.image_data_param.is_color = (net.image_shape[0], *size), net.image_shape[0] == 3
        layers = found.head(find_backbone(net.layers, net.shapes, net.scores), template.transform_param, shape)
        readers = list(self._readers(template, size, found.sizes, share))
        training = pb.NetParameter(name=net.name, layer=[*readers, *layers], task=self.name)
        for layer in training.layer[len(readers) :]:
            if net.pretrained and layer.name in net.weights and layer in net.layers:
                _slow_down(layer, len(net.weights[layer.name]), 0 if args.freeze else _PRETRAINED_SHARE)
        deployed, counts = deploy(training, shape=shape).spec, [source_for(layer).size for layer in readers]
        deployed.ClearField("state")
        try:
            parameters = check_net(deployed).parameters
        except DemitasseError as error:
            cause, fix = f"the model does not take images of {size[0]}x{size[1]}", "give another --size, such as 256"
            raise DemitasseError(cause, at=args.source, found=str(error).splitlines()[0], fix=fix) from None
        kept = {
            layer.name: net.weights[layer.name] for layer in layers if layer in net.layers and layer.name in net.weights
        }
        weights = weights_message(net.name, deployed.layer[1:], kept, (), derive_record(training))
        summary = {
            "model": f"{net.name} with a new head, {parameters:,} parameters" + "; only the head learns" * args.freeze,
            "data": f"{counts[0]:,} images to train on, and {sum(counts[1:]):,} to test on",
            "labels": found.description,
            "images": describe(readers[-1].transform_param, shape),
        }
        if names := list(template.target_param.class_name):
            summary["classes"] = ", ".join(names[:20]) + f", and {len(names) - 20:,} more" * (len(names) > 20)
        return Project(training, deployed, self._solver(counts, args), weights, summary, names)

    def test_layer(self, trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
        if data.is_dir() and not self.holds(data) and find_parts(data.parent)[1] == data:
            data = data.parent  # The labels lie beside this part's images.
        layer.image_data_param.source = path_text(data)
        layer.holdout_param.share, layer.holdout_param.test = 1, True
        layer.ClearField("annotated_data_param")
        if layer.transform_param.HasField("random_resized_crop"):
            layer.transform_param.ClearField("random_resized_crop")

    def _test_share(self, layer: pb.NodeParameter, args: argparse.Namespace) -> float | None:
        """The share to hold out, or None if the data has its own part for tests."""
        if not source_for(layer).has_test_part:
            return pb.HoldoutParameter().share if args.test_share is None else float(args.test_share)
        if args.test_share is not None:
            raise DemitasseError("--test-share is for data without a test set", at=args.data, fix="leave it out")
        return None

    def _readers(
        self, template: pb.NodeParameter, size: Shape, sizes: Array, share: float | None
    ) -> Iterator[pb.NodeParameter]:
        for phase in (pb.TRAIN, pb.TEST)[: 1 + (share != 0)]:
            layer = pb.NodeParameter(include=[{"phase": phase}])
            layer.MergeFrom(template)
            if share != 0:
                layer.holdout_param.CopyFrom(pb.HoldoutParameter(share=share, test=phase == pb.TEST))
            layer.image_data_param.batch_size, layer.image_data_param.shuffle = _BATCH_SIZE, phase == pb.TRAIN
            self.prepare(layer, size, sizes, train=phase == pb.TRAIN)
            yield layer

    def _solver(self, counts: list[int], args: argparse.Namespace) -> pb.SolverParameter:
        from ...api.onnx.importer.fine_tuning import TrainingData, solver

        files = Path(args.out, IMPORTED_NET), Path(args.out, IMPORTED_WEIGHTS)
        param = solver(*files, TrainingData(Path(args.data)), freeze=False)
        param.max_epochs = epochs = max(_EPOCHS, math.ceil(self.least_updates * _BATCH_SIZE / counts[0]))
        param.base_lr, param.warmup_iter, param.snapshot_epochs = _RATE, 20, epochs // _TESTS
        if counts[1:]:
            param.test_epochs, param.test_initialization = epochs // _TESTS, False
        return param


def source_for(layer: pb.NodeParameter) -> PictureSource:
    """The files of a task's data layer."""
    if not isinstance(source := open_source(layer), PictureSource):
        raise DemitasseError("this task needs a layer that reads image files", at=layer, fix="remove the net's task")
    return source


def all_samples(source: SampleSource) -> Iterator[tuple[Array, Array]]:
    """Each image and its label, as they are stored."""
    for index in range(source.size):
        (image,), ((label,),) = source.read(np.array([index]))
        yield image, label


def size_within(sizes: Array, side: int) -> Shape:
    """A size with the images' usual proportions and at most side x side pixels, which a net can halve several times."""
    usual = np.median(sizes, axis=0)
    usual *= min(side / math.sqrt(usual.prod()), 1)
    step = 32 if usual.min() >= 96 else 8
    return tuple(max(round(each / step), 2) * step for each in usual.tolist())


def _slow_down(layer: pb.NodeParameter, blobs: int, share: float) -> None:
    """Have a layer learn at a share of its rate. With none, batch norm keeps its statistics too."""
    if layer.type == "BatchNorm" and not share:
        layer.batch_norm_param.use_global_stats = True
    elif layer.type != "BatchNorm":
        layer.param.extend(pb.ParamSpec() for _ in range(blobs - len(layer.param)))
        for param in layer.param:
            param.lr_mult *= share
