"""The kinds of model that `import` reads. Each gives itself as it is, as an image classifier, or for texts."""

import argparse
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from ..api.onnx.importer.array_training import ArrayData
from ..api.onnx.importer.classifier import ImportedNet, NoClassifierError, as_classifier, with_usual_names
from ..api.onnx.importer.metadata import apply_config, read_metadata, stated_names
from ..api.onnx.importer.model_files import Pretrained
from ..api.onnx.importer.preprocessing import uncropped
from ..api.onnx.importer.resnet import is_plain_resnet
from ..common.errors import DemitasseError
from ..kernels.ir.layout import Shape
from ..nets.deploy.deploy_form import deploy, shape_of, source_of
from ..nets.deploy.record import read_record
from ..nets.importing.description import Description
from ..nets.importing.saved import describe_net, read_saved
from ..nets.lookup import packaged_nets
from ..nets.net import Net
from ..nets.zoo.models import encoder
from ..proto import caffe_pb2 as pb
from ..proto import read_net

_BATCH = 2
"""Of the images that a model is traced with: no axis of 1 can be taken for it."""
_LEAST_PHOTO = 96
"""Smaller images are taken to be framed already, as digits are, and are neither cropped nor mirrored."""


class FoundModel(ABC):
    own_flags: tuple[str, ...] = ()
    """The flags of classifiers that it obeys as it is, too."""
    pretrained = True
    """If not, its weights are random."""

    @abstractmethod
    def describe(self) -> Description:
        """The model with its own inputs and outputs."""

    @abstractmethod
    def classifier(self) -> ImportedNet:
        """The model as an image classifier, or else a NoClassifierError."""

    def image_net(self) -> ImportedNet:
        """The model as a net from images to its first output, whatever that is."""
        with suppress(NoClassifierError):
            return self.classifier()
        model = self.describe()
        if [(len(shape := model.shapes[name]), shape[1:2]) for name in model.inputs] not in ([(4, (1,))], [(4, (3,))]):
            found = f"inputs of shapes {[model.shapes[name] for name in model.inputs]}"
            raise DemitasseError("the model does not take images", found=found, expected="one of (N, 3 or 1, H, W)")
        net = ImportedNet(with_usual_names(replace(model, outputs=model.outputs[:1])))
        net.pretrained, net.assumed = self.pretrained, net.assumed if self.pretrained else set()
        return net

    def for_text(self, length: int, words: int, classes: int | None) -> Description:
        """The model for so many tokens, if it leaves that open. `classes` asks for its library's head, if any."""
        return self.describe()

    def tokenizer(self) -> Path | None:
        """The tokenizer.json that comes with it."""
        return None

    def class_names(self, count: int) -> list[str] | None:
        """The names that its config gives to so many classes."""
        return None


def find_model(args: argparse.Namespace, arrays: ArrayData | None) -> FoundModel:
    if Path(args.source).suffix.lower() in (".prototxt", ".pbtxt"):
        return _SavedNet(args)
    if args.weights:
        raise DemitasseError("--weights is for a .prototxt: other models hold their own", fix="leave it out")
    if args.source in packaged_nets("zoo") and not os.path.exists(args.source):
        return _ZooNet(args)
    found = Pretrained(args.source)
    if not found.library or (is_plain_resnet(found.config) and not (arrays or args.as_is or args.shape)):
        return _WithoutPyTorch(found, args, arrays)
    if not find_spec(found.library):
        fix = f"pip install {found.library}; or write the model as ONNX, and import that"
        raise DemitasseError(f"cannot build this model without {found.library}", at=args.source, fix=fix)
    return (_Timm if found.library == "timm" else _Transformer)(found, args, arrays)


class _SavedNet(FoundModel):
    def __init__(self, args: argparse.Namespace) -> None:
        if not args.weights:
            raise DemitasseError("the net needs weights", at=args.source, fix="add --weights FILE")
        if args.shape or args.size:
            raise DemitasseError("a saved net keeps the shapes of its Input layers", fix="leave out --shape and --size")
        self._path, self._weights = Path(args.source), Path(args.weights)
        self._description = read_saved(self._path, self._weights)

    def describe(self) -> Description:
        return self._description

    def tokenizer(self) -> Path | None:
        return path if (path := self._path.with_name("tokenizer.json")).is_file() else None

    def classifier(self) -> ImportedNet:
        net = as_classifier(self._description, self._path)
        if record := read_record(self._weights):
            read_metadata(net, {"model_record": text_format.MessageToString(record)}, self._weights)
            net.classes = list(record.output[0].class_name) or None
        return net


class _ZooNet(FoundModel):
    """A net of the zoo, without its data layers and its loss."""

    pretrained = False

    def __init__(self, args: argparse.Namespace) -> None:
        for flag in ("freeze", "keep_head", "shape"):
            if getattr(args, flag):
                cause = f"--{flag.replace('_', '-')} is for pretrained models, and the zoo's nets have no weights"
                raise DemitasseError(cause, fix="leave it out")
        self._args, self._path = args, packaged_nets("zoo")[args.source]

    def describe(self) -> Description:
        return self._untrained(read_net(self._path))

    def classifier(self) -> ImportedNet:
        net = as_classifier(self.describe(), self._path)
        net.pretrained, net.assumed = False, set()
        if min(net.image_shape[1:]) < _LEAST_PHOTO:
            net.transform = uncropped(net.transform, net.image_shape)
        return net

    def for_text(self, length: int, words: int, classes: int | None) -> Description:
        if self._args.source != "encoder":
            raise DemitasseError(
                "this net of the zoo does not classify texts", fix="import encoder, or a pretrained model"
            )
        return self._untrained(encoder(words=words, length=length, dropout=0.1))

    def _untrained(self, spec: pb.NetParameter) -> Description:
        source = source_of(spec)
        sample = (1, 28, 28) if source.type == "IdxData" else shape_of(source)[1:]  # Its files need not be installed.
        if self._args.size and len(sample) == 3:
            sample = (sample[0], *self._args.size)
        scores = [layer.bottom[0] for layer in spec.layer if layer.type == "SoftmaxWithLoss"][-1:]
        deployed = deploy(spec, batch_size=_BATCH, shape=sample, blobs=scores).spec
        deployed.ClearField("state")
        return describe_net(deployed, Net(deployed, pb.TEST, engine="reference", seed=0))


class _Pretrained(FoundModel):
    def __init__(self, found: Pretrained, args: argparse.Namespace, arrays: ArrayData | None) -> None:
        self._found, self._args, self._arrays = found, args, arrays
        self._given, self._stored = dict(args.shape), arrays.shapes if arrays else {}

    def tokenizer(self) -> Path | None:
        return self._found.tokenizer()

    def class_names(self, count: int) -> list[str] | None:
        return stated_names(self._found.config, (count,), self._found.config_file or self._found.weights)

    def _with_names(self, net: ImportedNet) -> ImportedNet:
        """A classifier that keeps its last layer gets timm's names for it, if it has no others."""
        keeps_head = self._args.keep_head or not (self._args.data or self._args.classes)
        if keeps_head and not net.classes and self._found.library == "timm" and find_spec("timm"):
            from ..api.torch.hub import timm_class_names

            net.classes = timm_class_names({"num_classes": net.class_count})
        return net


class _WithoutPyTorch(_Pretrained):
    """ONNX, and plain ResNets."""

    def describe(self) -> Description:
        if not (graph := self._found.graph):
            raise self._needs_config("--as-is and arrays")
        declared = {name: graph.declared_shape(name) for name in graph.inputs if name in self._stored}
        stored = {
            name: (shape[0] if isinstance(shape[0], int) else self._stored[name][0], *self._stored[name][1:])
            for name, shape in declared.items()
            if any(isinstance(extent, str) for extent in shape)
        }
        return graph.describe(stored | self._given)

    def classifier(self) -> ImportedNet:
        if self._given and not self._found.graph:
            raise self._needs_config("--shape and --as-is")
        return self._with_names(self._found.classifier(self._args.size, self._given))

    def for_text(self, length: int, words: int, classes: int | None) -> Description:
        if graph := self._found.graph:
            declared = {name: graph.declared_shape(name) for name in graph.inputs}
            for name, shape in declared.items():
                if len(shape) == 2:
                    own = zip(shape, (_BATCH, length), strict=True)
                    self._given[name] = tuple(x if isinstance(x, int) else wanted for x, wanted in own)
        return self.describe()

    def _needs_config(self, what: str) -> DemitasseError:
        cause = f"{what} are for ONNX models, and for those with a config.json"
        return DemitasseError(cause, at=self._args.source, fix="give the size of the images with --size")


class _Built(_Pretrained):
    """A model that its library builds in PyTorch."""

    @cached_property
    def _recipe(self) -> dict[str, Any]:
        return self._found.image_recipe()

    @property
    def _images(self) -> Shape:
        channels, *size = map(int, self._recipe.get("input_size", (3, 224, 224)))
        return _BATCH, channels, *(self._args.size or size)

    @cached_property
    def _description(self) -> Description:
        description = self._trace()
        description.spec.force_backward = True
        return description

    @abstractmethod
    def _trace(self) -> Description: ...

    def describe(self) -> Description:
        return self._description

    def classifier(self) -> ImportedNet:
        path, config = self._found.config_file or self._found.weights, self._found.config
        net = as_classifier(self._description, Path(self._args.source))
        names = {"id2label": None} if self._args.classes else {}
        apply_config(net, config | names | {"pretrained_cfg": self._recipe}, path)
        return self._with_names(net)


class _Timm(_Built):
    def _trace(self) -> Description:
        from ..api.torch.hub import describe_timm

        if other := self._given.keys() - {"x"}:
            raise DemitasseError(f'the model has no input "{min(other)}"', expected='"x"')
        return describe_timm(
            self._found.config, self._found.weights, (self._stored | self._given).get("x", self._images)
        )


class _Transformer(_Built):
    own_flags = ("--classes",)

    def _trace(self) -> Description:
        from ..api.torch.hub import build_transformer, describe_transformer

        args, config, arrays = self._args, self._found.config, self._arrays
        classifies = "ForImageClassification" in str(config.get("architectures"))
        # Image files tell their classes later. Until then, a backbone gets a last layer of any size.
        classes = args.classes or (2 if args.data and not (arrays or classifies or args.keep_head) else None)
        each_token = bool(arrays and arrays.labels.shape[1:] == arrays.shapes.get("input_ids", (0, 0))[1:])
        model = build_transformer(config, self._found.weights, classes, each_token=each_token)
        images = {"pixel_values": self._images} if model.main_input_name == "pixel_values" and not arrays else {}
        return describe_transformer(model, images | self._given, self._stored)

    def for_text(self, length: int, words: int, classes: int | None) -> Description:
        from ..api.torch.hub import build_transformer, describe_transformer

        config = self._found.config
        if not (
            "ForSequenceClassification" in str(config.get("architectures"))
            and (self._args.keep_head or not self._args.data)
        ):
            config = {
                key: value for key, value in config.items() if key not in ("architectures", "id2label", "label2id")
            }
        model = build_transformer(config, self._found.weights, classes, each_token=False)
        return describe_transformer(model, {"input_ids": (_BATCH, length)}, {})
