"""Writing a net for BVLC Caffe, whose parser stops at the first field that it does not know."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field

from google.protobuf.message import Message

from .. import caffe_pb2 as pb
from ..origins import without_origins
from .respell import Layers, Shapes, respell, scale_channels

_OUR_NUMBERS = 10000  # Of fields and enum values that Caffe lacks.
_CAFFE_TYPES = frozenset(
    """
    AbsVal Accuracy ArgMax BNLL BatchNorm BatchReindex Bias Clip Concat ContrastiveLoss Convolution Crop Data
    Deconvolution Dropout DummyData ELU Eltwise Embed EuclideanLoss Exp Filter Flatten HDF5Data HDF5Output HingeLoss
    Im2col ImageData InfogainLoss InnerProduct Input LRN LSTM LSTMUnit Log MVN MemoryData MultinomialLogisticLoss PReLU
    Parameter Pooling Power Python RNN ReLU Reduction Reshape SPP Scale Sigmoid SigmoidCrossEntropyLoss Silence Slice
    Softmax SoftmaxWithLoss Split Swish TanH Threshold Tile WindowData
    """.split()  # noqa: SIM905
)
# Without these fields a net computes the same function of its input and weights. What changes instead is said.
_LOSSES = {
    "ties in Accuracy are settled in Caffe's way": ["accuracy_param.ties_lose"],
    "batch-norm statistics cover the whole batch": ["batch_norm_param.stats_batch_size"],
    "Caffe chooses the algorithm": ["convolution_param.algotype"],
    "made-up labels are all 0": ["dummy_data_param.classes"],
    "the order of the data, its epochs and its sharing among ranks are Caffe's": ["data_param.shuffle", "feed_param"],
    "testing sees the centre crop only": ["transform_param.test_views"],
    "training only crops and mirrors": [
        f"transform_param.{name}"
        for name in ("color_jitter", "rotation", "random_resized_crop", "random_aspect_ratio_param", "max_shorter_side")
    ],
    "listed images are resized to squares, and those in a database not at all": [
        f"transform_param.{name}"
        for name in ("shorter_side", "random_resize_param", "interpolation", "antialias", "keep_crop_sized")
    ],
}
_DISPENSABLE = {name: effect for effect, names in _LOSSES.items() for name in names}


@dataclass
class Conversion:
    net: pb.NetParameter
    dropped: dict[str, set[str]] = field(default_factory=dict)
    """For each change in behaviour, the settings whose loss causes it."""
    foreign: dict[str, list[str]] = field(default_factory=dict)
    """The types and fields that Caffe lacks and the net cannot do without, each with the layers that have it."""

    def drop(self, setting: str, effect: str) -> None:
        self.dropped.setdefault(effect, set()).add(setting)


def for_caffe(net: pb.NetParameter, shapes: Shapes) -> Conversion:
    """The net in Caffe's own words, as far as they go. Layers with weights keep their names."""
    result = Conversion(copy.deepcopy(without_origins(net)))
    layers = [each for layer in result.net.layer for each in respell(layer, shapes)]
    layers = _in_float32(_with_channel_scales(layers), result)
    for layer in layers:
        if layer.type == "ImageData" and layer.image_data_param.raw:
            _make_input(layer)
            result.drop("image_data_param.raw", "the data layers are Input layers, to be fed or replaced")
        needed = [name for name in _foreign(layer) if name not in _DISPENSABLE]
        for name in needed:
            result.foreign.setdefault(name, []).append(layer.name)
        if not needed:
            _simplify(layer, result)
    result.net.ClearField("layer")
    result.net.layer.extend(layers)
    return result


def _foreign(layer: pb.NodeParameter) -> Iterator[str]:
    if layer.type not in _CAFFE_TYPES:
        yield f'type "{layer.type}"'
    else:
        yield from _foreign_fields(layer, "")


def _foreign_fields(message: Message, prefix: str) -> Iterator[str]:
    for spec, value in message.ListFields():
        values = value if spec.is_repeated else [value]
        if spec.number >= _OUR_NUMBERS or (spec.enum_type and max(values) >= _OUR_NUMBERS):
            yield prefix + spec.name
        elif spec.message_type:
            for part in values:
                yield from _foreign_fields(part, f"{prefix}{spec.name}.")


def _make_input(layer: pb.NodeParameter) -> None:
    batch, stored, transform = layer.image_data_param.batch_size, layer.feed_param.shape.dim[:], layer.transform_param
    crop = [side or transform.crop_size for side in (transform.crop_h, transform.crop_w)]
    shapes = [[batch, *stored[:1], *(crop if all(crop) else stored[1:])], [batch]]
    layer.input_param.shape.extend(pb.BlobShape(dim=shape) for shape in shapes[: len(layer.top)])
    layer.type = "Input"
    for block in ("image_data_param", "transform_param", "feed_param"):
        layer.ClearField(block)


def _simplify(layer: pb.NodeParameter, result: Conversion) -> None:
    """Drop what is dispensable, and put in its place the nearest thing that Caffe has."""
    transform, images, dummy = layer.transform_param, layer.image_data_param, layer.dummy_data_param
    side = transform.shorter_side or transform.random_resize_param.min_size
    if layer.type == "ImageData" and side and not images.new_height:
        images.new_height = images.new_width = side
    if dummy.classes:
        given = list(dummy.data_filler) or [pb.FillerParameter()]
        fillers = [pb.FillerParameter() if count else given[i % len(given)] for i, count in enumerate(dummy.classes)]
        dummy.ClearField("data_filler")
        dummy.data_filler.extend(fillers)
    if layer.convolution_param.weight_filler.type == "gabor":
        layer.convolution_param.weight_filler.type = "xavier"
        result.drop('filler "gabor"', 'weights start from "xavier"')
    for name in list(_foreign_fields(layer, "")):
        block, _, setting = name.rpartition(".")
        (getattr(layer, block) if block else layer).ClearField(setting)
        result.drop(name, _DISPENSABLE[name])


def _in_float32(layers: Layers, result: Conversion) -> Layers:
    """Without bfloat16 storage, unless there are operators that depend on types."""
    kept = [each for each in layers if not (each.cast_param.dst_type == "bfloat16" and each.top == each.bottom)]
    if any(layer.type not in _CAFFE_TYPES or layer.dtype not in ("", "float32", "bfloat16") for layer in kept):
        return layers
    if len(kept) < len(layers) or any(layer.dtype == "bfloat16" for layer in kept):
        result.drop("dtype", "blobs are stored in float32")
    for layer in kept:
        layer.ClearField("dtype")
    return kept


def _with_channel_scales(layers: Layers) -> Layers:
    """Caffe's data layers have one scale for all channels. Others go after them, and readers read the result."""
    makers = [layer for layer in layers if layer.transform_param.scale_value and layer.top]
    if not makers:
        return layers
    name, scales = makers[0].top[0], list(makers[0].transform_param.scale_value)
    first = [layer for layer in layers if name in layer.top and name not in layer.bottom]
    if any(list(layer.transform_param.scale_value) != scales for layer in first):
        return layers
    for layer in first:
        layer.transform_param.ClearField("scale_value")
    end, scaled = max(map(layers.index, first)) + 1, f"{name}/scaled"
    for layer in layers[end:]:
        for names in (layer.bottom, layer.top):
            names[:] = [scaled if each == name else each for each in names]
    return [*layers[:end], *scale_channels(name, scales, scaled), *layers[end:]]
