"""Saying with BVLC Caffe's layers and fields what we have other words for. Each rule keeps the results."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .. import caffe_pb2 as pb
from .gxm_node import Pair, per_axis

Shapes: TypeAlias = Sequence[Mapping[str, tuple[int, ...]]]
"""Of the blobs by name, in each phase. Empty if only the data can tell."""
Layers: TypeAlias = list[pb.NodeParameter]

_LISTS = {"kernel_shape": "kernel_size", "stride_shape": "stride", "pad_shape": "pad"}


def respell(layer: pb.NodeParameter, shapes: Shapes) -> Layers:
    """The layers that stand for this one, which may be changed and be among them."""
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
    """A layer for the same phases. Its top, unless given, has its name."""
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
    """Caffe 1.0 always rounds sizes up. Where that adds a row, a Crop cuts it off."""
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
    height, width = (min(k + s - 1, 2**32 - 1) if floors or p else max(k, s) for k, s, p in axes)
    sizes = [known[layer.bottom[0]][2:] for known in shapes if layer.bottom[0] in known]
    if (height, width) == kernel or (
        sizes and all(_same(size, kernel, (height, width), stride, pad) for size in sizes)
    ):
        return [layer]
    if len(layer.top) > 1:  # The positions of the maxima would need cropping too.
        settings.round_mode = settings.FLOOR if floors else settings.CEIL_UNPADDED
        return [layer]
    window = per_axis((height, width), "kernel_size", "kernel") | per_axis(stride, "stride", "stride")
    window |= per_axis(pad, "pad", "pad")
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


def _same(size: Sequence[int], kernel: Pair, wider: Pair, stride: Pair, pad: Pair) -> bool:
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
