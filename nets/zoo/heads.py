"""Heads that turn the feature maps of any convolutional net into a mask, an image or boxes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ... import layers as L
from ...common.errors import DemitasseError
from ...kernels.ir.layout import Shape
from ...proto import caffe_pb2 as pb
from ...proto.net_spec import NetSpec, Top
from ..graph.rewrites.ops import Names
from ..graph.steps import needed_for
from .sketch import Sketch

_IN_TEST = {"phase": pb.TEST}
_NEAR_ZERO = {"type": "gaussian", "std": 0.01}
_LINEAR = pb.ResizeLayerParameter.LINEAR
_PRIOR_SIDES, _PRIORS = (2.5, 3.5), 6
"""In strides. Each side gives a square and two oblongs of 2:1, so that any object overlaps some prior by a half."""
_CONVOLUTIONS = "Convolution", "Deconvolution"


class Backbone(NamedTuple):
    """The layers of a net that compute its feature maps from the blob "data"."""

    layers: list[pb.NodeParameter]
    maps: dict[int, str]
    """The last blob of each stride, in the order in which they are computed."""


def find_backbone(layers: Sequence[pb.NodeParameter], shapes: Mapping[str, Shape], output: str) -> Backbone:
    """Cut off what makes a net's own answer: a classifier's pooling, or the last convolution of one like U-Net."""
    size, body = shapes["data"][2:], _needed([output], layers)
    convolutions = [layer for layer in body if layer.type in _CONVOLUTIONS]
    if convolutions and _stride(shapes[output], size) in (1, 2, 4):
        body = _needed(convolutions[-1].bottom[:1], body[: body.index(convolutions[-1])])
    # Attention's weights and maps with the channels last have four axes too.
    convolved = {shapes[layer.top[0]] for layer in convolutions}
    maps: dict[int, str] = {}
    for top in (top for layer in body for top in layer.top if shapes[top] in convolved):
        if stride := _stride(shapes[top], size):
            maps.pop(stride, None)
            maps[stride] = top
    kept = _needed(list(maps.values()), body)
    if not maps or any(layer.type == "Attention" and layer not in kept for layer in body):
        fix = "take a convolutional model, such as timm/resnet18.a1_in1k or the zoo's unet"
        raise DemitasseError("the model does not end in feature maps, which this task needs", fix=fix)
    return Backbone(kept, maps)


def _needed(blobs: Sequence[str], layers: Sequence[pb.NodeParameter]) -> list[pb.NodeParameter]:
    return needed_for(blobs, layers, lambda layer: (layer.bottom, layer.top))


def _stride(shape: Shape, size: Shape) -> int | None:
    """The power of two by which a map is smaller than its image. Convolutions without padding lose a margin too."""
    if len(shape) != 4 or min(shape[2:]) < 2 or shape[2] > size[0]:
        return None
    stride = 1 << round(math.log2(size[0] / shape[2]))
    fits = all(abs(own - side / stride) <= 1 + 0.1 * own for own, side in zip(shape[2:], size, strict=True))
    return stride if fits else None


class _Head(Sketch):
    """The layers after a backbone. They read `data`, `label`, and the map of each stride as "map STRIDE"."""

    def __init__(self, backbone: Backbone) -> None:
        NetSpec.__init__(self)
        names = ["data", "label", *(f"map {stride}" for stride in backbone.maps)]
        self.tops.update(zip(names, L.Input(ntop=len(names)), strict=True))

    def pyramid(self, strides: Sequence[int]) -> dict[int, Top]:
        """Carry the first map's meaning down to the finer ones, as a feature pyramid does (Lin et al., 2017)."""
        x = self.unit(f"head/{strides[0]}", self[f"map {strides[0]}"], width := _width(strides[0]), kernel=1)
        levels = {strides[0]: x}
        for stride in strides[1:]:
            name, source = f"head/{stride}", self.tops.get(f"map {stride}", self.data)
            if width != (width := _width(stride)):
                x = self.unit(f"{name}/narrow", x, width, kernel=1)
            side = self.unit(f"{name}/side", source, width, kernel=3 if source is self.data else 1)
            x = self.add(f"{name}/sum", L.Eltwise(self.add(f"{name}/up", L.Resize(x, side, mode=_LINEAR)), side))
            levels[stride] = x = self.unit(name, x, width)
        return levels

    def decoded(self, backbone: Backbone, finest: int) -> dict[int, Top]:
        """Features by stride, from the last map to about the `finest`. A net like U-Net has only its last."""
        *_, last = backbone.maps
        finer = sorted({stride for stride in (*backbone.maps, 1) if finest <= stride < last}, reverse=True)
        return self.pyramid([last, *finer]) if finer else {last: self[f"map {last}"]}

    def answer(self, name: str, x: Top, outputs: int, kernel: int = 1, **more: object) -> Top:
        settings = {"num_output": outputs, "kernel_size": kernel, "pad": kernel // 2}
        return self.add(name, L.Convolution(x, weight_filler=_NEAR_ZERO, **settings, **more))

    def after(self, backbone: Backbone) -> list[pb.NodeParameter]:
        """The layers of the backbone that the head needs, and then the head's, under names that are free."""
        entry, *layers = self.to_proto().layer
        names = dict(zip(entry.top, ["data", "label", *backbone.maps.values()], strict=True))
        body = _needed([names[name] for layer in layers for name in layer.bottom if name in names], backbone.layers)
        free = Names(name for layer in body for name in (layer.name, *layer.top))
        for layer in layers:
            names[layer.name] = free.fresh(layer.name)
            layer.name = names[layer.name]
            for blobs in (layer.bottom, layer.top):
                blobs[:] = [names[name] for name in blobs]
        return [*body, *layers]


def _width(stride: int) -> int:
    return 64 if stride > 2 else 32


def segmenter(backbone: Backbone, classes: int, ignored: int | None) -> list[pb.NodeParameter]:
    """Scores of each class at each pixel, with their loss. Pixels with the `ignored` label do not count."""
    n, ignoring = _Head(backbone), {} if ignored is None else {"ignore_label": ignored}
    scores = None
    # Each level adds its own scores, as in FCN (Long et al., 2015). Through the pyramid alone, a short run learns the
    # outlines of objects but not their classes. Each score sums few weights, which therefore learn faster.
    for stride, features in n.decoded(backbone, finest=2).items():
        own = n.answer(name := f"head/{stride}/scores", features, classes, param=[{"lr_mult": 10}] * 2)
        if scores:
            own = n.add(f"{name}/sum", L.Eltwise(n.add(f"{name}/up", L.Resize(scores, own, mode=_LINEAR)), own))
        scores = own
    if stride > 1:
        scores = n.add("scores", L.Resize(scores, n.data, mode=_LINEAR))
    n.loss = L.SoftmaxWithLoss(scores, n.label, **({"loss_param": ignoring} if ignoring else {}))
    n.accuracy = L.Accuracy(scores, n.label, include=_IN_TEST, **ignoring)
    return n.after(backbone)


def restorer(backbone: Backbone, channels: int, gain: Sequence[float], bias: Sequence[float]) -> list[pb.NodeParameter]:
    """An image from 0 to 1, with its loss. The net learns its difference from the input, data * gain + bias."""
    n = _Head(backbone)

    def by_channel(name: str, values: Sequence[float]) -> Top:
        return n.add(f"head/{name}", L.Const(value=values, shape={"dim": (1, len(values), 1, 1)}))

    given = n.add("head/scaled", L.Mul(n.data, by_channel("gain", gain)))
    given = n.add("head/input", L.Add(given, by_channel("bias", bias)))
    if len(gain) > channels:
        given = n.add("head/gray", L.ReduceMean(given, axis=1, keep_dims=True))
    change = n.answer("head/change", n.decoded(backbone, finest=1)[1], channels, kernel=3)
    # Changes are small beside features of unit variance. Damping lets them learn at the rate of the other layers.
    n.image = L.Add(n.add("head/damped", L.Power(change, scale=0.1)), given)
    n.loss = L.EuclideanLoss(n.image, n.label)

    def in_test(name: str, kind: Any, *bottoms: Top, **settings: object) -> Top:
        return n.add(name, kind(*bottoms, include=_IN_TEST, **settings))

    squares = in_test("psnr/squares", L.Power, in_test("psnr/errors", L.Sub, n.image, n.label), power=2)
    means = in_test("psnr/means", L.Reduction, squares, operation=pb.ReductionParameter.MEAN, axis=1)
    logarithms = in_test("psnr/logarithms", L.Log, means, base=10, shift=1e-10)
    in_test("psnr", L.Reduction, logarithms, operation=pb.ReductionParameter.MEAN, coeff=-10)
    return n.after(backbone)


def detector(backbone: Backbone, classes: int, size: Shape) -> list[pb.NodeParameter]:
    """SSD's boxes (Liu et al., 2016) on a feature pyramid, with their loss. The `classes` include the background."""
    n, finest = _Head(backbone), 8 if max(size) > 128 else 4
    stride = max(backbone.maps)
    levels = n.pyramid(sorted((each for each in backbone.maps if each >= min(finest, stride)), reverse=True))
    while stride < finest or _PRIOR_SIDES[-1] * stride < 0.7 * max(size):
        levels[2 * stride] = n.unit(f"head/{2 * stride}", levels[stride], _width(2 * stride), stride=2)
        stride *= 2
    parts: dict[str, list[Top]] = {"offsets": [], "scores": [], "priors": []}
    for stride in sorted(each for each in levels if each >= finest):
        for kind, count in ("offsets", 4), ("scores", classes):
            x = n.answer(name := f"head/{stride}/{kind}", levels[stride], _PRIORS * count, kernel=3)
            parts[kind].append(
                n.add(f"{name}/flat", L.Flatten(n.add(f"{name}/last", L.Permute(x, order=[0, 2, 3, 1]))))
            )
        shapes = {"min_size": [side * stride for side in _PRIOR_SIDES], "aspect_ratio": 2, "flip": True}
        priors = L.PriorBox(levels[stride], n.data, variance=[0.1, 0.1, 0.2, 0.2], **shapes)
        parts["priors"].append(n.add(f"head/{stride}/priors", priors))
    offsets, scores, priors = (n.add(kind, L.Concat(*x, axis=1 + (kind == "priors"))) for kind, x in parts.items())
    common = {"num_classes": classes, "code_type": pb.PriorBoxParameter.CENTER_SIZE}
    n.loss = L.MultiBoxLoss(offsets, scores, priors, n.label, use_difficult_gt=False, **common)
    rows = n.add("scores/rows", L.Reshape(scores, shape={"dim": (0, -1, classes)}, include=_IN_TEST))
    chances = n.add("chances", L.Softmax(rows, axis=2, include=_IN_TEST))
    limits = {"nms_param": {"nms_threshold": 0.45, "top_k": 400}, "keep_top_k": 100, "confidence_threshold": 0.02}
    n.detections = L.DetectionOutput(offsets, chances, priors, include=_IN_TEST, **common, **limits)
    n.voc_map = L.DetectionEvaluate(
        n.detections, n.label, num_classes=classes, evaluate_difficult_gt=False, include=_IN_TEST
    )
    return n.after(backbone)
