"""Dialects: forks that give a layer another meaning under the same name, and the marks by which a net reveals them.

A translation states the fork's meaning in our own fields. So it changes nothing when it is applied a second time.
"""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ...common.errors import DemitasseError, Place, locate, notice, suggestion
from .. import caffe_pb2 as pb
from .fork_types import Layers, align_crops, companion, replace_layers, translate_types

DIALECT_VARIABLE = "DEMITASSE_DIALECT"
_CTC_LOSSES = ("CtcLoss", "CTCLoss", "WarpCTCLoss")


class Dialect(NamedTuple):
    marks: tuple[str, ...]
    """The types, blocks, and fields as "block.field", that only this fork has."""
    translate: Callable[[pb.NetParameter], None]
    effect: str
    """What the translation does, for the notice."""


def translate(net: pb.NetParameter, dialect: str | None = None) -> None:
    """Translate a net in place: from its own dialect, or else `dialect`, the environment's, or the one that it reveals.

    The net then names its dialect, and no other can be chosen: a translation cannot be undone.
    """
    asked = dialect or os.environ.get(DIALECT_VARIABLE)
    if net.dialect and asked and asked != net.dialect:
        notice(
            locate(f'this net names the dialect "{net.dialect}", so "{asked}" has no effect', at=net, field="dialect")
        )
    if name := net.dialect or asked:
        _named(name, net).translate(net)
    elif not (name := _reveal(net)):
        _doubt(net)
    if name:
        net.dialect = name
    translate_types(net)


def set_dialect(name: str) -> None:
    """Choose the dialect of nets that name none, in this process and in those that it starts."""
    _named(name, None)
    os.environ[DIALECT_VARIABLE] = name


def _named(name: str, at: Place) -> Dialect:
    if name not in DIALECTS:
        expected, fix = f"one of {', '.join(sorted(DIALECTS))}", suggestion(str(name), DIALECTS)
        raise DemitasseError(f'there is no dialect "{name}"', at=at, field="dialect", expected=expected, fix=fix)
    return DIALECTS[name]


def _reveal(net: pb.NetParameter) -> str | None:
    """Apply the first dialect whose marks the net has and which makes a difference, and say so."""
    marks = {mark: node for node in reversed(net.layer) for mark in _marks(node)}
    if "ImageLabelmapData" in marks and "crop_param.offset" in marks:  # HED's Crop takes no settings.
        marks["crop_param beside ImageLabelmapData"] = marks["crop_param.offset"]
    for name, dialect in DIALECTS.items():
        if mark := next((mark for mark in dialect.marks if mark in marks), None):
            before, place = copy.deepcopy(net), copy.deepcopy(marks[mark])
            dialect.translate(net)
            if net != before:
                text = f'{mark} reveals the dialect "{name}", so {dialect.effect}; --dialect chooses another'
                notice(locate(text, at=place))
                return name
    return None


def _marks(node: pb.NodeParameter) -> Iterator[str]:
    yield node.type
    blocks = "crop_param", "image_data_param", "inner_product_param", "normalize_param", "video_data_param"
    for block in filter(node.HasField, blocks):
        yield block
        yield from (f"{block}.{field.name}" for field, _ in getattr(node, block).ListFields())


def _doubt(net: pb.NetParameter) -> None:
    """Point out what a fork would compute otherwise, in a net that reveals none."""
    crops = [node for node in net.layer if node.type == "Crop"]
    if crops and not any(node.HasField("crop_param") for node in crops):
        aligned = pb.NetParameter(layer=net.layer)
        with suppress(DemitasseError):  # Then the net is not from such a fork.
            align_crops(aligned, _is_bare_crop)
            for node in [node for node in aligned.layer if any(node.crop_param.offset)][:1]:
                text = f"this crops at 0, as in Caffe, where HED and early FCN would crop at {node.crop_param.offset}"
                notice(locate(f"{text}: choose with --dialect hed, fcn or caffe", at=node))
    for node in net.layer:
        if _is_bare_norm(node):
            text = "this is SSD's Normalize, which learns a scale, where that of AM-Softmax and NormFace has none"
            notice(locate(f"{text}: choose with --dialect happynear or caffe", at=node))
        if node.type in _CTC_LOSSES and not node.ctc_loss_param.HasField("sum_gradients"):
            text = "the gradient is that of the batch's mean, where forks on warp-ctc take that of its sum"
            notice(locate(f"{text}: choose with --dialect warpctc or caffe", at=node))


def _fill_in(block: Any, **values: Any) -> None:
    """Set those fields that the net has left out."""
    for name, value in values.items():
        if not block.HasField(name):
            setattr(block, name, value)


def _is_bare_crop(node: pb.NodeParameter) -> bool:
    return node.type == "Crop" and not node.HasField("crop_param")


def _balance(net: pb.NetParameter, negative_weight: float | None = None) -> None:
    for node in net.layer:
        if node.type == "SigmoidCrossEntropyLoss":
            node.type = "SigmoidCrossEntropyBalanceLoss"
            node.MergeFrom(pb.NodeParameter(balance_param={"negative_weight": negative_weight}))


def _hed(net: pb.NetParameter) -> None:
    _balance(net)
    align_crops(net, _is_bare_crop)


def _rcf(net: pb.NetParameter) -> None:
    _balance(net, negative_weight=1.1)
    for node in net.layer:
        if node.type == "ImageLabelmapData":
            _fill_in(node.mask_param, values=pb.MaskParameter.FAINT)


def _dss(net: pb.NetParameter) -> None:
    for node in net.layer:
        if node.type == "ImageLabelmapData":
            is_binary = node.image_data_param.normalize
            _fill_in(node.mask_param, values=pb.MaskParameter.BINARY if is_binary else pb.MaskParameter.CLASSES)
            node.image_data_param.ClearField("normalize")


def _segnet(net: pb.NetParameter) -> None:
    """SegNet's nets tell only the loss which label is void. Its Accuracy checks no labels, where ours must."""
    losses = (node for node in net.layer if node.loss_param.HasField("ignore_label"))
    voids = {labels: node.loss_param.ignore_label for node in losses for labels in node.bottom[1:2]}
    for node in net.layer:
        if node.type == "Accuracy" and node.bottom and node.bottom[-1] in voids:
            _fill_in(node.accuracy_param, ignore_label=voids[node.bottom[-1]])
        if node.loss_param.class_weighting:
            _fill_in(node.loss_param, weight_by_label_freqs=False)
        if node.type == "BN" and not node.bn_param.ListFields():
            node.bn_param.bn_mode = pb.BNParameter.LEARN


def _is_bare_norm(node: pb.NodeParameter) -> bool:
    return node.type == "Normalize" and not node.HasField("norm_param")


def _unit_norm(node: pb.NodeParameter) -> Layers:
    """A second top is the length, which is the product of the bottom with the first."""
    given = node.normalize_param
    if given.normalize_type != "L2":
        cause, field = f'the norm "{given.normalize_type}" is not supported', "normalize_param.normalize_type"
        raise DemitasseError(cause, at=node, field=field, expected='"L2"')
    node.norm_param.MergeFrom(pb.NormalizeParameter(across_spatial=False, scale_term=False, eps=1e-6))
    layers = [node]
    if len(node.top) == 2 and len(node.bottom) == 1 and node.bottom[0] not in node.top:
        length, summing = node.top.pop(), {"axis": [1], "keep_dims": True}
        factors, terms = [*node.bottom, *node.top], [f"{length}/terms"]
        weights, node.loss_weight[1:] = node.loss_weight[1:], []
        layers += [
            companion(node, "terms", "Mul", bottom=factors, top=terms, propagate_down=[given.bp_norm] * 2),
            companion(node, "length", "ReduceSum", bottom=terms, top=[length], reduce_sum_param=summing),
        ]
        layers[-1].loss_weight[:] = weights
    given.ClearField("normalize_type")
    given.ClearField("bp_norm")
    return layers


def _warpctc(net: pb.NetParameter) -> None:
    for node in net.layer:
        if node.type in _CTC_LOSSES:
            _fill_in(node.ctc_loss_param, sum_gradients=True)


def _passed_on(node: pb.NodeParameter) -> Layers:
    """TSN's Gather and Scatter move samples between ranks. Ours keep their own, with the same gradients."""
    pairs = zip(node.bottom, node.top, strict=True)
    return [companion(node, top, "Split", bottom=[bottom], top=[top]) for bottom, top in pairs if bottom != top]


def _tsn(net: pb.NetParameter) -> None:
    replace_layers(
        net, lambda node: node.type in ("Gather", "Scatter") and len(node.bottom) == len(node.top), _passed_on
    )
    for video in (node.video_data_param for node in net.layer if node.type == "VideoData"):
        _fill_in(video, use_temporal_jitter=True, stack_frames=True, modality=video.FLOW)
        if video.modality == video.FLOW:
            _fill_in(video, name_pattern="flow_%c_%04d.jpg")


def _c3d(net: pb.NetParameter) -> None:
    for node in net.layer:
        if node.type == "VideoData":
            _fill_in(node.video_data_param, name_pattern="%06d.jpg")


DIALECTS = {
    "caffe": Dialect((), lambda _: None, ""),
    "fcn": Dialect((), partial(align_crops, chosen=_is_bare_crop), ""),
    "dss": Dialect(
        ("image_data_param.normalize",), _dss, "Crop and SigmoidCrossEntropyLoss are Caffe's, and not those of HED"
    ),
    "rcf": Dialect(
        ("AutoCrop", "crop_param beside ImageLabelmapData"),
        _rcf,
        "SigmoidCrossEntropyLoss balances its classes, and skips faint edges",
    ),
    "hed": Dialect(
        ("ImageLabelmapData",), _hed, "Crop aligns its bottoms, and SigmoidCrossEntropyLoss balances its classes"
    ),
    "segnet": Dialect(
        ("DenseImageData",),
        _segnet,
        "BN keeps no averages, class weights need weight_by_label_freqs, and Accuracy takes the loss's ignore_label",
    ),
    "happynear": Dialect(
        ("LabelSpecificAdd", "CosinAddm", "Flip", "inner_product_param.normalize", "normalize_param"),
        partial(replace_layers, chosen=_is_bare_norm, change=_unit_norm),
        "Normalize learns no scale, and takes each pixel alone",
    ),
    "warpctc": Dialect(
        ("ContinuationIndicator", "LabelsequenceAccuracy", "CTCGreedyDecoder", "Lstm"),
        _warpctc,
        "the gradient of the CTC loss is summed over the batch",
    ),
    "tsn": Dialect(
        ("video_data_param.modality", "video_data_param.num_segments"),
        _tsn,
        "VideoData's list counts each folder's frames, and they are stacked as channels",
    ),
    "c3d": Dialect(
        ("video_data_param.use_image", "Convolution3D", "Pooling3D"), _c3d, "frames have names like 000001.jpg"
    ),
}
"""In the order in which marks are sought: DSS and RCF have HED's too."""
