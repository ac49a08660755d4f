"""An imported image classifier as our layers and weights, and what its output means."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from pathlib import Path

from ....common.errors import DemitasseError
from ....kernels.ir.layout import Array, Shape
from ....layers.dtypes import DType
from ....layers.registry import make_spec
from ....nets.graph.rewrites.ops import Names
from ....nets.importing import moves
from ....nets.importing.description import Description, describe
from ....nets.importing.symbols import Symbol, name_layers
from ....proto import caffe_pb2 as pb
from ....proto.record_pb2 import ImagePreparation, ModelOutput
from .graph import OnnxGraph
from .preprocessing import for_photos

IMAGES = "data"
RESERVED = "label", "loss", "accuracy", "prob"
_PRODUCTS = "Convolution", "InnerProduct"
_SHAPING = {"Flatten", "Reshape", "Dropout"}
_MEANINGS = {"Softmax": ModelOutput.CLASSES, "Sigmoid": ModelOutput.LABELS}
_BOUNDED = {*_MEANINGS, "TanH", "HSigmoid", "Exp", "Log", "LogSoftmax", "Div"}
_RECTIFIED = {"ReLU", "ReLU6", "Clip", "BNLL", "AbsVal"}


class NoClassifierError(DemitasseError):
    """The model may be sound, but does not give a row of scores for each image."""


class ImportedNet:
    """The layers between a batch of images and their scores, with the weights and the shapes of all blobs."""

    def __init__(self, description: Description) -> None:
        self.name, self.along_batch, self.tensors = description.spec.name, description.along_batch, description.tensors
        self.layers = [layer for layer in description.spec.layer if layer.type != "Input"]
        self.weights, self.shapes = description.arrays, description.shapes
        self.image_shape = self.shapes[IMAGES][1:]
        (self.scores,) = description.outputs
        """The blob of shape (N, classes), before any softmax or sigmoid."""
        self.meaning = ModelOutput.CLASSES
        """The scores go through a softmax for CLASSES, a sigmoid for LABELS, and nothing for VALUES."""
        self.meaning_is_known = True
        self.transform = for_photos(self.image_shape)
        """How a data layer must treat images, in TEST."""
        self.mean: Array | None = None
        """The mean image, in BGR, if the transform subtracts one."""
        self.assumed = {ImagePreparation.NORMALIZATION, *[ImagePreparation.ORDER] * (self.image_shape[0] == 3)}
        """What the model does not state of its images."""
        self.classes: list[str] | None = None
        self.pretrained = True
        """If not, the weights are random."""
        for layer in self.layers:
            if layer.type in _PRODUCTS:
                _product_settings(layer).weight_filler.type = "msra"

    def take_scores(self, blob: str) -> None:
        """Make the scores of a blob with a value for each class of each image, whatever its other axes."""
        shape = self.shapes[blob]
        if len(shape) != 2 or blob == IMAGES:
            name = Names([*self.shapes, *(layer.name for layer in self.layers)]).fresh("scores")
            kind, settings = ("Flatten", {}) if shape[1:] else ("Reshape", {"shape": {"dim": [0, -1]}})
            self.layers.append(make_spec(kind, name, [blob], [name], settings))
            self.shapes[blob := name] = (shape[0], prod(shape[1:]))
        self.scores = blob

    @cached_property
    def head(self) -> pb.NodeParameter:
        """The last layer with weights, which must have an output for each class."""
        head, classes = next((each for each in self.layers[::-1] if each.name in self.weights), None), self.class_count
        if head is None or head.type not in _PRODUCTS or self.shapes[head.top[0]][1] != classes:
            raise DemitasseError(
                "cannot tell which layer makes the classes",
                at=head,
                expected=f"a Convolution or InnerProduct with {classes} outputs as the last layer with weights",
            )
        return head

    @property
    def class_count(self) -> int:
        return self.shapes[self.scores][1]

    def replace_head(self, classes: int) -> None:
        """Leave the last layer without weights, to be learned for so many classes."""
        head = self._untied_head()
        settings = _product_settings(head)
        settings.num_output = classes
        settings.weight_filler.CopyFrom(pb.FillerParameter(type="gaussian", std=0.01))
        if self.meaning == ModelOutput.VALUES and prod(self.shapes[head.top[0]][1:]) == self.class_count:
            # What followed it made the old answer out of the scores.
            del self.layers[self.layers.index(head) + 1 :]
            self.take_scores(head.top[0])
        del self.weights[head.name]
        for tensor in self.tensors:
            if any(part.layer == head.name for part in tensor.part):
                tensor.shape[0] = classes
        self.shapes[self.scores], self.classes = (self.shapes[self.scores][0], classes), None

    def reorder_classes(self, order: Sequence[int]) -> None:
        """Make class `order[i]` the i-th. One score for two classes changes its sign."""
        head = self._untied_head()
        if head.convolution_param.group > 1 or (self.class_count == 1 and self.meaning != ModelOutput.LABELS):
            raise DemitasseError("cannot put the model's classes into the order of the data's", at=head)
        arrays = self.weights[head.name]
        arrays[:] = [-array if self.class_count == 1 else array[list(order)] for array in arrays]
        self.classes = self.classes and [self.classes[number] for number in order]

    def _untied_head(self) -> pb.NodeParameter:
        """The last layer, with weights of its own that have a row for each class."""
        head = self.head
        del head.param[:]
        if head.inner_product_param.transpose:
            head.inner_product_param.ClearField("transpose")
            self.weights[head.name][0], self.tensors = self.weights[head.name][0].T, []
        return head


def _product_settings(layer: pb.NodeParameter) -> pb.ConvolutionParameter | pb.InnerProductParameter:
    return layer.convolution_param if layer.type == "Convolution" else layer.inner_product_param


def read_classifier(
    graph: OnnxGraph, shapes: Mapping[str, Shape], size: Shape | None, usual_size: Shape | None
) -> ImportedNet:
    """Import a model's first output. `size` replaces its image size, and `usual_size` stands in if that is open."""
    declared = [[n if isinstance(n, int) else 0 for n in shapes.get(x, graph.declared_shape(x))] for x in graph.inputs]
    if len(declared) != 1 or len(declared[0]) != 4 or {declared[0][1], declared[0][3]}.isdisjoint((1, 3)):
        found = f"inputs of shapes {[[extent or '?' for extent in shape] for shape in declared]}"
        expected = "one input of (N, 3 or 1, H, W) or (N, H, W, 3 or 1)"
        raise NoClassifierError("this is not an image classifier", at=graph.path, found=found, expected=expected)
    (name,), channels_last = graph.inputs, declared[0][1] not in (1, 3)
    batch, channels, *own = (declared[0][axis] for axis in ((0, 3, 1, 2) if channels_last else range(4)))
    if not size and 0 in own and not (size := usual_size):
        fix = f"give it, as in --size 224, or the whole shape with --shape {name}=..."
        raise DemitasseError("the model leaves the size of its images open", at=graph.path, fix=fix)
    # An open batch counts as 2, which no axis of 1 can be taken for.
    images = graph.source(name, IMAGES, (batch or 2, channels, *(size or own)), DType.FLOAT32)
    x = moves.transpose(images, [0, 2, 3, 1]) if channels_last else images
    name_layers([x], "channels_last")
    (scores,) = graph.translate({name: x}, graph.outputs[:1], by_module=False)
    if (
        not isinstance(scores, Symbol)
        or scores.shape[:1] != images.shape[:1]
        or sum(n > 1 for n in scores.shape[1:]) > 1
    ):
        found = f"an output of shape {scores.shape}"
        raise NoClassifierError("this is not an image classifier", at=graph.path, found=found, expected="(N, classes)")
    return _scoring(describe(graph.name, [images], [scores], reserved=RESERVED), graph.path)


def as_classifier(model: Description, path: Path | None) -> ImportedNet:
    """A net from one batch of images to their scores, with its input renamed. The description is left as it is."""
    images, scores = ([model.shapes[name] for name in names] for names in (model.inputs, model.outputs))
    takes_images = len(images) == 1 and len(images[0]) == 4 and images[0][1] in (1, 3)
    if not takes_images or len(scores) != 1 or scores[0][:1] != images[0][:1] or sum(n > 1 for n in scores[0][1:]) > 1:
        found = f"inputs of shapes {images}, and outputs of {scores}"
        expected = "one input of (N, 3 or 1, H, W), and one output of (N, classes)"
        raise NoClassifierError("this is not an image classifier", at=path, found=found, expected=expected)
    return _scoring(with_usual_names(model), path)


def with_usual_names(model: Description) -> Description:
    """A copy of a net whose first input is IMAGES, and which leaves the RESERVED names free."""
    spec, names = copy.deepcopy(model.spec), Names(model.shapes)
    renamed = {name: names.fresh(name) for name in (IMAGES, *RESERVED)} | {model.inputs[0]: IMAGES}
    for blobs in (blobs for layer in spec.layer for blobs in (layer.bottom, layer.top)):
        blobs[:] = [renamed.get(name, name) for name in blobs]
    shapes = {renamed.get(name, name): shape for name, shape in model.shapes.items()}
    outputs = [renamed.get(name, name) for name in model.outputs]
    return replace(model, spec=spec, shapes=shapes, outputs=outputs)


def _scoring(model: Description, path: Path | None) -> ImportedNet:
    if model.along_batch:
        found = f'layer "{model.along_batch}" works along the batch'
        raise NoClassifierError("the model does not score each image by itself", at=path, found=found)
    _find_scores(net := ImportedNet(model), path)
    return net


def _find_scores(net: ImportedNet, path: Path | None) -> None:
    """Find the blob of raw scores and their meaning, and remove any final softmax or sigmoid."""
    output, shape = net.scores, net.shapes[net.scores]
    count, makers = prod(shape[1:]), {top: layer for layer in net.layers for top in layer.top}
    chain = []  # From the output back, while each layer has just these values.
    while (layer := makers.get(output)) and len(layer.bottom) == 1 and prod(net.shapes[layer.bottom[0]][1:]) == count:
        if layer in chain or layer.type not in {*_SHAPING, *_MEANINGS, "Log", "LogSoftmax"}:
            break
        chain.append(layer)
        output = layer.bottom[0]
    acting = [layer for layer in chain if layer.type not in _SHAPING]
    kinds = [kind for layer in acting for kind in {"LogSoftmax": ["Log", "Softmax"]}.get(layer.type, [layer.type])]
    over_classes = all(net.shapes[x.top[0]][x.softmax_param.axis] == count > 1 for x in acting if "Softmax" in x.type)
    if kinds in (["Softmax"], ["Log", "Softmax"], ["Sigmoid"], ["Log", "Sigmoid"]) and over_classes:
        net.meaning = _MEANINGS[kinds[-1]]
    elif kinds == ["Softmax"] and count == 1:
        raise DemitasseError("the model ends in a softmax of one value, which is 1 for every image", at=path)
    elif kinds:
        output, chain, net.meaning = chain[0].top[0], [], ModelOutput.VALUES
    elif _is_finished(output, makers):
        net.meaning = ModelOutput.VALUES
    else:
        net.meaning, net.meaning_is_known = ModelOutput.CLASSES if count > 1 else ModelOutput.LABELS, False
    net.layers = [layer for layer in net.layers if layer not in chain]
    net.take_scores(output)


def _is_finished(blob: str, makers: dict[str, pb.NodeParameter]) -> bool:
    """Whether a blob has been squashed since the last weights, or rectified, and so holds no raw scores."""
    if blob in makers and makers[blob].type in _RECTIFIED:
        return True
    waiting, seen = [blob], set()
    while waiting:
        layer = makers.get(waiting.pop())
        if layer and layer.name not in seen and layer.type not in _PRODUCTS:
            if layer.type in _BOUNDED:
                return True
            seen.add(layer.name)
            waiting += layer.bottom
    return False
