"""An imported image classifier as our layers and weights, and what its output means."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from .... import layers
from ....common.errors import DemitasseError
from ....kernels.ir.layout import Array, Shape
from ....layers.node import Clock
from ....layers.registry import layer_types
from ....nets.graph.rewrites.ops import Names
from ....proto import caffe_pb2 as pb
from ....proto.record_pb2 import ImagePreparation, ModelOutput
from .preprocessing import for_photos

IMAGES = "data"
_DEFAULTS = {"group": 1, "stride": 1, "pad": 0, "dilation": 1}
_MEMORY = 10
"""Batches over which batch norm's statistics fade, as in PyTorch."""
_SHAPING = {"Flatten", "Reshape", "Dropout"}
_MEANINGS = {"Softmax": ModelOutput.CLASSES, "Sigmoid": ModelOutput.LABELS}
_BOUNDED = {*_MEANINGS, "TanH", "HSigmoid", "Exp", "Log", "Div"}
_RECTIFIED = {"ReLU", "ReLU6", "Clip", "BNLL", "AbsVal"}


class ImportedNet:
    """A net under construction. Each layer is checked as it is added, so the shapes of all blobs are known."""

    def __init__(self, name: str, images: Shape) -> None:
        self.name = name
        self.layers: list[pb.NodeParameter] = []
        self.weights: dict[str, list[Array]] = {}
        self.shapes, self.image_shape = {IMAGES: images}, images[1:]
        self.scores = IMAGES
        """The blob of shape (N, classes), before any softmax or sigmoid."""
        self.meaning = ModelOutput.CLASSES
        """The scores go through a softmax for CLASSES, a sigmoid for LABELS, and nothing for VALUES."""
        self.meaning_is_known = True
        self.transform = for_photos(images[1:])
        """How a data layer must treat images, in TEST."""
        self.mean: Array | None = None
        """The mean image, in BGR, if the transform subtracts one."""
        self.assumed = {ImagePreparation.NORMALIZATION} | ({ImagePreparation.ORDER} if images[1] == 3 else set())
        """What the model does not state of its images."""
        self.classes: list[str] | None = None
        self._names = Names(["", IMAGES, "label", "loss", "accuracy", "prob"])

    def add(self, kind: str, name: str, *bottoms: str, weights: Sequence[Array] = (), **settings: Any) -> str:
        """Add a layer with one top, and return the name that both have. Settings are given as to NetSpec."""
        return self.add_many(1, kind, name, *bottoms, weights=weights, **settings)[0]

    def add_many(
        self, tops: int, kind: str, name: str, *bottoms: str, weights: Sequence[Array] = (), **settings: Any
    ) -> list[str]:
        names = [self._names.fresh(name) for _ in range(max(tops, 1))]
        spec = pb.NodeParameter(name=names[0], type=kind, bottom=bottoms, top=names[:tops])
        getattr(layers, kind)(ntop=0, **settings).configure(spec)
        node, shapes = layer_types()[kind](spec, pb.TEST, Clock()), [self.shapes[bottom] for bottom in bottoms]
        if (declared := [each.shape for each in node.setup(shapes) or ()]) != (
            found := [each.shape for each in weights]
        ):
            raise node.error("the weights do not fit the layer", found=f"shapes {found}", expected=f"{declared}")
        self.shapes.update(zip(spec.top, node.reshape(shapes), strict=True))
        self.layers.append(spec)
        if weights:
            self.weights[spec.name] = list(weights)
        return names

    def convolution(self, name: str, x: str, weights: Sequence[Array], **window: Sequence[int]) -> str:
        """Add a Convolution. `window` has the stride, pad and dilation for each axis."""
        _, planes, *kernel = weights[0].shape
        settings: dict[str, Any] = {"group": self.shapes[x][1] // planes}
        for field, sizes in {"kernel_size": kernel, **window}.items():
            settings[field] = sizes[0] if len(set(sizes)) == 1 else sizes
        given = {field: value for field, value in settings.items() if value != _DEFAULTS.get(field)}
        return self.product("Convolution", name, x, weights, **given)

    def batch_norm(self, name: str, x: str, arrays: Sequence[Array], eps: float) -> str:
        """Add a BatchNorm and a Scale from the scale, shift, mean and variance, as a long run would leave them."""
        sums = [each * _MEMORY for each in (*arrays[2:], np.ones(1, np.float32))]
        x = self.add("BatchNorm", name, x, weights=sums, moving_average_fraction=1 - 1 / _MEMORY, eps=eps)
        undecayed = [{"decay_mult": 0}] * 2
        return self.add("Scale", f"{name}.scale", x, weights=arrays[:2], bias_term=True, param=undecayed)

    @cached_property
    def head(self) -> pb.NodeParameter:
        """The last layer with weights, which must have an output for each class."""
        head, classes = next((each for each in self.layers[::-1] if each.name in self.weights), None), self.class_count
        if head is None or head.type not in ("Convolution", "InnerProduct") or self.shapes[head.name][1] != classes:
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
        head = self.head
        settings = head.convolution_param if head.type == "Convolution" else head.inner_product_param
        settings.num_output = classes
        settings.weight_filler.CopyFrom(pb.FillerParameter(type="gaussian", std=0.01))
        if self.meaning == ModelOutput.VALUES and prod(self.shapes[head.name][1:]) == self.class_count:
            # What followed it made the old answer out of the scores.
            del self.layers[self.layers.index(head) + 1 :]
            self.scores = head.name if len(self.shapes[head.name]) == 2 else self.add("Flatten", "scores", head.name)
        del self.weights[head.name]
        self.shapes[self.scores], self.classes = (self.shapes[self.scores][0], classes), None

    def reorder_classes(self, order: Sequence[int]) -> None:
        """Make class `order[i]` the i-th. One score for two classes changes its sign."""
        head = self.head
        if head.convolution_param.group > 1 or (self.class_count == 1 and self.meaning != ModelOutput.LABELS):
            raise DemitasseError("cannot put the model's classes into the order of the data's", at=head)
        arrays = self.weights[head.name]
        arrays[:] = [-array if self.class_count == 1 else array[list(order)] for array in arrays]
        self.classes = self.classes and [self.classes[number] for number in order]

    def product(self, kind: str, name: str, x: str, weights: Sequence[Array], **settings: Any) -> str:
        """Add a Convolution or an InnerProduct, with as many outputs as its weights have, and perhaps a bias."""
        settings |= {"num_output": len(weights[0]), "weight_filler": {"type": "msra"}}
        return self.add(kind, name, x, weights=weights, **settings | ({} if weights[1:] else {"bias_term": False}))


def find_scores(net: ImportedNet, output: str | Array | None, path: Path) -> None:
    """Find the blob of raw scores and their meaning, and remove any final softmax or sigmoid."""
    shape = net.shapes[output] if isinstance(output, str) else ()
    if not isinstance(output, str) or shape[:1] != net.shapes[IMAGES][:1] or sum(n > 1 for n in shape[1:]) > 1:
        found, expected = f"an output of shape {shape}", "(N, classes)"
        raise DemitasseError("this is not an image classifier", at=path, found=found, expected=expected)
    count, makers = prod(shape[1:]), {top: layer for layer in net.layers for top in layer.top}
    chain = []  # From the output back, while each layer has just these values.
    while (layer := makers.get(output)) and len(layer.bottom) == 1 and prod(net.shapes[layer.bottom[0]][1:]) == count:
        if layer.type not in {*_SHAPING, *_MEANINGS, "Log"}:
            break
        chain.append(layer)
        output = layer.bottom[0]
    acting = [layer for layer in chain if layer.type not in _SHAPING]
    kinds = [layer.type for layer in acting]
    over_classes = all(net.shapes[x.name][x.softmax_param.axis] == count > 1 for x in acting if x.type == "Softmax")
    if kinds in (["Softmax"], ["Log", "Softmax"], ["Sigmoid"], ["Log", "Sigmoid"]) and over_classes:
        net.meaning = _MEANINGS[kinds[-1]]
    elif kinds == ["Softmax"] and count == 1:
        raise DemitasseError("the model ends in a softmax of one value, which is 1 for every image", at=path)
    elif kinds:
        output, chain, net.meaning = chain[0].name, [], ModelOutput.VALUES
    elif _is_finished(output, makers):
        net.meaning = ModelOutput.VALUES
    else:
        net.meaning, net.meaning_is_known = ModelOutput.CLASSES if count > 1 else ModelOutput.LABELS, False
    net.layers = [layer for layer in net.layers if layer not in chain]
    if len(net.shapes[output]) != 2 or output == IMAGES:
        kind, settings = ("Flatten", {}) if net.shapes[output][1:] else ("Reshape", {"shape": {"dim": [0, -1]}})
        output = net.add(kind, "scores", output, weights=(), **settings)
    net.scores = output


def _is_finished(blob: str, makers: dict[str, pb.NodeParameter]) -> bool:
    """Whether a blob has been squashed since the last weights, or rectified, and so holds no raw scores."""
    if blob in makers and makers[blob].type in _RECTIFIED:
        return True
    waiting, seen = [blob], set()
    while waiting:
        layer = makers.get(waiting.pop())
        if layer and layer.name not in seen and layer.type not in ("Convolution", "InnerProduct"):
            if layer.type in _BOUNDED:
                return True
            seen.add(layer.name)
            waiting += layer.bottom
    return False
