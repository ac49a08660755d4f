"""Writing a net for BVLC Caffe, whose parser stops at the first field that it does not know."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from google.protobuf.message import Message

from .. import caffe_pb2 as pb
from ..origins import without_origins
from .gxm_node import Pair, window_fields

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
    "Dropout drops single values": ["dropout_param.per_sample"],
    "testing sees the centre crop only": ["transform_param.test_views"],
    "training only crops and mirrors": [
        f"transform_param.{name}"
        for name in (
            *("color_jitter", "rotation", "random_resized_crop", "random_aspect_ratio_param", "max_shorter_side"),
            *("multi_scale", "scale_ratios", "max_distort", "fix_crop", "more_fix_crop", "random_erasing", "mix"),
        )
    ],
    "listed images are resized to squares, and those in a database not at all": [
        f"transform_param.{name}"
        for name in ("shorter_side", "random_resize_param", "interpolation", "antialias", "keep_crop_sized")
    ],
}
_DISPENSABLE = {name: effect for effect, names in _LOSSES.items() for name in names}
Shapes: TypeAlias = Sequence[Mapping[str, tuple[int, ...]]]
"""Of the blobs by name, in each phase. Empty if only the data can tell."""
Layers: TypeAlias = list[pb.NodeParameter]

_LISTS = {"kernel_shape": "kernel_size", "stride_shape": "stride", "pad_shape": "pad"}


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
    """Translate a net into BVLC Caffe's layers and fields, as far as they go. Layers with weights keep their names."""
    result = Conversion(copy.deepcopy(without_origins(net)))
    layers = [each for layer in result.net.layer for each in respell(layer, shapes)]
    layers = _in_float32(_with_channel_scales(layers), result)
    for layer in layers:
        if layer.type == "ImageData" and layer.image_data_param.raw:
            _make_input(layer)
            result.drop("image_data_param.raw", "the data layers are Input layers, to be fed or replaced")
        foreign = _foreign_fields(layer, "") if layer.type in _CAFFE_TYPES else [f'type "{layer.type}"']
        needed = [name for name in foreign if name not in _DISPENSABLE]
        if layer.type in ("LSTM", "RNN"):
            states = layer.recurrent_param.expose_hidden * (2 if layer.type == "LSTM" else 1)
            if len(layer.bottom) < 2 + states or len(layer.top) != 1 + states:
                needed.append(f"{layer.type} without markers, or with other states as tops than as bottoms")
        for name in needed:
            result.foreign.setdefault(name, []).append(layer.name)
        if not needed:
            _simplify(layer, result)
    if result.net.HasField("default_solver"):
        result.net.ClearField("default_solver")
        result.drop("default_solver", "only the solver file chooses the update rule")
    result.net.ClearField("dialect")  # The layers state its meaning.
    result.net.ClearField("layer")
    result.net.layer.extend(layers)
    return result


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
    """Drop bfloat16 storage from the layers, unless some of them depend on types."""
    kept = [each for each in layers if not (each.cast_param.dst_type == "bfloat16" and each.top == each.bottom)]
    if any(layer.type not in _CAFFE_TYPES or layer.dtype not in ("", "float32", "bfloat16") for layer in kept):
        return layers
    if len(kept) < len(layers) or any(layer.dtype == "bfloat16" for layer in kept):
        result.drop("dtype", "blobs are stored in float32")
    for layer in kept:
        layer.ClearField("dtype")
    return kept


def _with_channel_scales(layers: Layers) -> Layers:
    """Replace a data layer's scale for each channel, which Caffe lacks, with layers after it."""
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


def respell(layer: pb.NodeParameter, shapes: Shapes) -> Layers:
    """Return Caffe layers with the same results as this one, which may be changed and be among them."""
    match layer.type:
        case "Convolution" | "NdConvolution" | "Deconvolution" | "ConvolutionDepthwise" | "DepthwiseConvolution":
            return _convolution(layer, shapes)
        case "Pooling":
            return _pooling(layer, shapes)
        case "Dropout" if layer.dropout_param.HasField("scale_train"):
            return _dropout(layer)
        case "Axpy" if len(layer.bottom) == 3 and layer.top and layer.top[0] not in layer.bottom:
            return _axpy(layer)
        case "ImageData" if layer.image_data_param.label_count == 1:
            layer.image_data_param.ClearField("label_count")
        case "ReLU6":
            layer.type, layer.clip_param.min, layer.clip_param.max = "Clip", 0, 6
    return [layer]


def scale_channels(name: str, scales: Sequence[float], top: str) -> Layers:
    """Layers that multiply each channel of the blob `name` by a number. Scale would add a parameter."""
    parts = [f"{top}/{index}" for index in range(len(scales))]
    powers = [
        pb.NodeParameter(name=part, type="Power", bottom=[f"{part}/in"], top=[part], power_param={"scale": scale})
        for part, scale in zip(parts, scales, strict=True)
    ]
    cut = pb.NodeParameter(name=f"{top}/slice", type="Slice", bottom=[name], top=[f"{part}/in" for part in parts])
    return [cut, *powers, pb.NodeParameter(name=top, type="Concat", bottom=parts, top=[top])]


def _helper(layer: pb.NodeParameter, role: str, kind: str, bottoms: Sequence[str], **fields: Any) -> pb.NodeParameter:
    """Make an extra layer for the same phases as `layer`. Its top, unless given, has its name."""
    name = f"{(layer.top or [layer.name])[0]}/{role}"
    fields = {"top": [name], "include": layer.include, "exclude": layer.exclude} | fields
    return pb.NodeParameter(name=name, type=kind, bottom=bottoms, **fields)


def _convolution(layer: pb.NodeParameter, shapes: Shapes) -> Layers:
    settings = layer.convolution_param
    for ours in filter(settings.HasField, _LISTS):
        getattr(settings, _LISTS[ours])[:] = getattr(settings, ours).dim
        settings.ClearField(ours)
    if layer.type == "NdConvolution":
        layer.type = "Convolution"
    channels = {known[name][1] for known in shapes for name in layer.bottom if name in known}
    if "Depthwise" in layer.type and len(channels) == 1:
        layer.type, settings.group = "Convolution", channels.pop()
        settings.num_output = settings.num_output or settings.group
    return [layer]


def _pooling(layer: pb.NodeParameter, shapes: Shapes) -> Layers:
    """Translate a Pooling that rounds down. Caffe 1.0 rounds up, so a Crop cuts off any extra row."""
    settings = layer.pooling_param
    mixed = settings.round_mode == settings.CEIL_UNPADDED
    if not (mixed or settings.HasField("ceil_mode")) or any(map(settings.HasField, _LISTS)):
        return [layer]
    floors = not settings.ceil_mode or settings.round_mode == settings.FLOOR
    settings.ClearField("ceil_mode")
    settings.ClearField("round_mode")
    if settings.global_pooling or not (mixed or floors):
        return [layer]
    kernel, stride = _pair(settings, "kernel_size", "kernel"), _pair(settings, "stride", "stride")
    pad = _pair(settings, "pad", "pad")
    # Rounding up with this wider kernel gives the size that is wanted, whatever the size of the bottom.
    axes = zip(kernel, stride, pad, strict=True)
    wider = [min(k + s - 1, 2**32 - 1) if floors or p else max(k, s) for k, s, p in axes]
    sizes = [known[layer.bottom[0]][2:] for known in shapes if layer.bottom[0] in known]
    if tuple(wider) == kernel or (sizes and all(_same(size, kernel, wider, stride, pad) for size in sizes)):
        return [layer]
    if len(layer.top) > 1:  # The positions of the maxima would need cropping too.
        settings.round_mode = settings.FLOOR if floors else settings.CEIL_UNPADDED
        return [layer]
    window = window_fields(wider, stride, pad)
    size = _helper(layer, "size", "Pooling", layer.bottom, pooling_param=window, propagate_down=[False])
    uncropped = f"{layer.top[0]}/uncropped"
    crop = _helper(layer, "crop", "Crop", [uncropped, *size.top], top=layer.top, loss_weight=layer.loss_weight)
    layer.top[0] = uncropped
    layer.ClearField("loss_weight")
    return [layer, size, crop]


def _pair(settings: pb.PoolingParameter, both: str, stem: str) -> Pair:
    if settings.HasField(f"{stem}_h") or settings.HasField(f"{stem}_w"):
        return getattr(settings, f"{stem}_h"), getattr(settings, f"{stem}_w")
    return getattr(settings, both), getattr(settings, both)


def _same(size: Sequence[int], kernel: Pair, wider: Sequence[int], stride: Pair, pad: Pair) -> bool:
    """Whether both kernels give one size when rounding up."""
    axes = zip(size, kernel, wider, stride, pad, strict=False)
    return all((k - extent - 2 * p) // s == (w - extent - 2 * p) // s for extent, k, w, s, p in axes)


def _dropout(layer: pb.NodeParameter) -> Layers:
    settings = layer.dropout_param
    scales_in_training = settings.scale_train
    settings.ClearField("scale_train")
    if scales_in_training:
        return [layer]
    fields = {"top": layer.top, "power_param": {"scale": 1 - settings.dropout_ratio}}
    return [layer, _helper(layer, "scale", "Power", layer.top, **fields)]


def _axpy(layer: pb.NodeParameter) -> Layers:
    a, x, y = layer.bottom
    flat = _helper(layer, "factors", "Flatten", [a])
    product = _helper(layer, "product", "Scale", [x, *flat.top], scale_param={"axis": 0})
    if layer.propagate_down:
        flat.propagate_down[:], product.propagate_down[:] = layer.propagate_down[:1], [layer.propagate_down[1], True]
        layer.propagate_down[:] = [True, layer.propagate_down[2]]
    layer.type, layer.bottom[:] = "Eltwise", [*product.top, y]
    return [flat, product, layer]
