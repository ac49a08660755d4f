"""Types of forks that are other spellings of our layers, and their translations.

A field that a translation leaves in the fork's block gets the usual notice that it has no effect.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from ...common.errors import DemitasseError
from .. import caffe_pb2 as pb
from ..coord_map import Map, UndefinedMapException, compose, coord_map
from ..net_spec import Function
from ..origins import move_lines

Layers = list[pb.NodeParameter]


def translate_types(net: pb.NetParameter) -> None:
    """Replace each layer of such a type, in place."""
    align_crops(net, lambda node: node.type == "AutoCrop")
    replace_layers(net, lambda node: node.type in TRANSLATIONS, _translated)
    sequences = set()
    for node in net.layer:
        if node.type == "CtcLoss":
            move(node, "ctc_loss_param", "ctc_loss_param", blank_index="blank_label")
            sequences.update(node.bottom[1:])
    for node in net.layer:
        if node.type == "Data" and sequences.intersection(node.top[1:]):
            node.data_param.label_sequence = True
    _drop_markers(net)


def replace_layers(
    net: pb.NetParameter, chosen: Callable[[pb.NodeParameter], bool], change: Callable[[pb.NodeParameter], Layers]
) -> None:
    """Put in the place of each chosen layer those that `change` gives for it."""
    if any(map(chosen, net.layer)):
        layers = [each for node in net.layer for each in (change(node) if chosen(node) else [node])]
        net.ClearField("layer")
        net.layer.extend(layers)


def companion(node: pb.NodeParameter, role: str, kind: str, **fields: Any) -> pb.NodeParameter:
    """A further layer, named after this one and with its phases and its place in the file."""
    shared: dict[str, Any] = {"include": node.include, "exclude": node.exclude, "origin": node.origin}
    return pb.NodeParameter(name=f"{node.name}/{role}", type=kind, **shared | fields)


def move(node: pb.NodeParameter, old: str, new: str, alike: Iterable[str] = (), **renamed: str) -> None:
    """Move fields, with their lines, from one block to another. Those that are `alike` keep their names."""
    names = {name: name for name in alike} | renamed
    for field, value in getattr(node, old).ListFields():
        if name := names.get(field.name):
            block = getattr(node, new)
            block.MergeFrom(type(block)(**{name: value}))
            getattr(node, old).ClearField(field.name)
            move_lines(node.origin, f"{old}.{field.name}", f"{new}.{name}")
            if not getattr(node, old).ListFields():
                node.ClearField(old)


def align_crops(net: pb.NetParameter, chosen: Callable[[pb.NodeParameter], bool]) -> None:
    """Make the chosen layers Crops whose offsets put the first bottom over the second, as early FCN's Crop did."""
    if not any(map(chosen, net.layer)):
        return
    maps: dict[str, Map] = {}
    for node in net.layer:
        if chosen(node):
            node.type = "Crop"
            node.crop_param.offset[:] = _aligning_offsets(node, maps)
        own = compose(_step(node), maps.get(node.bottom[0], _UNMOVED)) if node.bottom else _UNMOVED
        maps |= dict.fromkeys(node.top, own)


_UNMOVED: Map = (None, 1, 0)


def _step(node: pb.NodeParameter) -> Map:
    """The map of positions from a layer's first bottom to its tops."""
    blocks = ("convolution_param", "crop_param", "pooling_param")
    settings = {name: MessageToDict(getattr(node, name), preserving_proto_field_name=True) for name in blocks}
    try:
        _, scale, shift = coord_map(Function(node.type, (), settings))
    except UndefinedMapException:
        return _UNMOVED
    return None, np.resize(scale, 2), np.resize(shift, 2)


def _aligning_offsets(node: pb.NodeParameter, maps: dict[str, Map]) -> list[int]:
    if len(node.bottom) != 2:
        return []  # The layer says what is wrong.
    (_, scale, shift), (_, wanted_scale, wanted_shift) = (maps.get(name, _UNMOVED) for name in node.bottom)
    offsets = np.resize(shift - wanted_shift, 2)
    if not np.allclose(scale, wanted_scale):
        found = f"the first has {np.resize(scale / wanted_scale, 2)[0]:g} times the resolution of the second"
        raise DemitasseError("cannot align the bottoms", at=node, found=found, fix="check the strides before them")
    if not (offsets.min() > -1e-6 and np.allclose(offsets, offsets.round())):
        found, fix = f"offsets of {offsets[0]:g} and {offsets[1]:g}", "change the pad of a layer before them"
        raise DemitasseError("cannot align the bottoms", at=node, found=found, expected="whole numbers from 0", fix=fix)
    return [round(offset) for offset in offsets]


def _drop_markers(net: pb.NetParameter) -> None:
    """Drop a ContinuationIndicator that only recurrent layers read: they need none, and it fixes the batch size."""
    for markers in [node for node in net.layer if node.type == "ContinuationIndicator"]:
        readers = [node for node in net.layer if set(markers.top) & set(node.bottom)]
        if readers and all(node.type in ("LSTM", "RNN") and node.bottom[1:] == markers.top[:] for node in readers):
            for node in readers:
                del node.bottom[1], node.propagate_down[1:]
            net.layer.remove(markers)


def _translated(node: pb.NodeParameter) -> Layers:
    node.type, change = TRANSLATIONS[node.type]
    return [node, *((change and change(node)) or ())]


def _dense_image_data(node: pb.NodeParameter) -> None:
    block = "dense_image_data_param"
    alike = "source", "batch_size", "rand_skip", "shuffle", "new_height", "new_width", "is_color", "root_folder"
    move(node, block, "image_data_param", alike)
    move(node, block, "transform_param", ["mirror"], crop_height="crop_h", crop_width="crop_w")
    move(node, block, "mask_param", label_divide_factor="shrink")


def _image_labelmap_data(node: pb.NodeParameter) -> None:
    if not node.mask_param.HasField("values"):
        node.mask_param.values = pb.MaskParameter.BINARY


def _volume(node: pb.NodeParameter, old: str, new: str, alike: Iterable[str]) -> None:
    """C3D states the depth of a window apart from its side."""
    given: Any = getattr(node, old)
    for shape, depth, side in (
        ("kernel_shape", "kernel_depth", "kernel_size"),
        ("stride_shape", "temporal_stride", "stride"),
        ("pad_shape", "temporal_pad", "pad"),
    ):
        if shape == "kernel_shape" and not (given.kernel_depth and given.kernel_size):
            raise DemitasseError(f"{old} needs a kernel_size and a kernel_depth", at=node, field=old)
        getattr(getattr(node, new), shape).dim[:] = [getattr(given, depth, 0), *[getattr(given, side)] * 2]
        move_lines(node.origin, f"{old}.{side}", f"{new}.{shape}")
    move(node, old, new, alike)
    node.ClearField(old)


def _convolution_3d(node: pb.NodeParameter) -> None:
    alike = "num_output", "bias_term", "group", "weight_filler", "bias_filler"
    _volume(node, "convolution3d_param", "convolution_param", alike)


def _margin_inner_product(node: pb.NodeParameter) -> Layers:
    """The product keeps the name, and so the weights. Apart from the margin, it needs no labels to predict."""
    if len(node.bottom) != 2 or not node.top:
        raise DemitasseError("MarginInnerProduct needs features and labels as bottoms, and a top", at=node)
    move(node, "margin_inner_product_param", "inner_product_param", ("num_output", "weight_filler", "axis"))
    margin, scores = pb.NodeParameter(), f"{node.top[0]}/plain"
    margin.CopyFrom(node)
    margin.name, margin.type = f"{node.name}/margin", "AngularMargin"
    margin.bottom[:] = scores, node.bottom[1], node.bottom[0]
    margin.propagate_down[:] = [True, False, node.propagate_down[0]] if node.propagate_down else []
    for field in ("inner_product_param", "param", "blobs"):
        margin.ClearField(field)
    for field in ("margin_inner_product_param", "loss_weight"):
        node.ClearField(field)
    del node.bottom[1:], node.propagate_down[1:]
    node.top[:] = [scores]
    node.inner_product_param.normalize, node.inner_product_param.bias_term = True, False
    return [margin]


def _reversal(node: pb.NodeParameter, block: str, axes: list[int]) -> None:
    node.strided_slice_param.MergeFrom(pb.StridedSliceParameter(axis=axes or [0], step=[-1] * len(axes) or [1]))
    node.ClearField(block)


def _flip(node: pb.NodeParameter) -> None:
    _reversal(node, "flip_param", [2] * node.flip_param.flip_height + [3] * node.flip_param.flip_width)


def _lstm(node: pb.NodeParameter) -> None:
    """This Lstm has its bias last, where Caffe's LSTM has it between the two weights."""
    move(node, "lstm_param", "recurrent_param", ("num_output", "weight_filler", "bias_filler"))
    if len(node.param) > 1:
        node.param.insert(1, node.param.pop() if node.param[2:] else pb.ParamSpec())


TRANSLATIONS: dict[str, tuple[str, Callable[[pb.NodeParameter], Layers | None] | None]] = {
    "AutoCrop": ("Crop", None),
    "ChannelScale": ("Mul", None),
    "Convolution3D": ("Convolution", _convolution_3d),
    "CTCLoss": ("CtcLoss", None),
    "DenseImageData": ("MaskData", _dense_image_data),
    "Flip": ("StridedSlice", _flip),
    "ImageLabelmapData": ("MaskData", _image_labelmap_data),
    "Lstm": ("LSTM", _lstm),
    "MarginInnerProduct": ("InnerProduct", _margin_inner_product),
    "Pooling3D": ("Pooling", lambda node: _volume(node, "pooling3d_param", "pooling_param", ["pool"])),
    "Reverse": ("StridedSlice", lambda node: _reversal(node, "reverse_param", [node.reverse_param.axis])),
    "Transpose": ("Permute", lambda node: move(node, "transpose_param", "permute_param", dim="order")),
    "WarpCTCLoss": ("CtcLoss", None),
}
"""For each type: ours, and what changes the layer's settings and gives any layers that must follow it."""
