"""Translating Intel Caffe: hints on engines are dropped, and what changes results becomes our own fields."""

from typing import Any

from ...common.errors import DemitasseError, locate, notice
from .. import caffe_pb2 as pb
from ..origins import move_lines, nets_in
from . import intel_pb2
from .old_caffe import upgrade_layers

_VOLUME_FIELDS = {"kernel_size_3d": "kernel_shape", "stride_3d": "stride_shape", "pad_3d": "pad_shape"}


def translate_solver(solver: pb.SolverParameter, additions: intel_pb2.SolverParameter) -> None:
    """Apply the additions that were read beside a solver."""
    if additions.disabled_update:
        cause = "disabled_update is not supported"
        raise DemitasseError(cause, at=solver, field="disabled_update", fix="set base_lr to 0 instead")
    for net, added in zip(nets_in(solver), nets_in(additions), strict=True):
        translate_net(net, added)


def translate_net(net: pb.NetParameter, additions: intel_pb2.NetParameter) -> None:
    """Apply the additions that were read beside a net."""
    upgrade_layers(net)
    added = [*additions.layers, *additions.layer]
    if len(added) > len(net.layer):  # The oldest format's padding layers are gone. It predates the fork.
        return
    if additions.multinode.compress_layer_type_list.layer_type:
        text = 'gradients are sent whole; compress: "bf16" in the solver halves them'
        notice(locate(text, at=net, field="multinode.compress_layer_type_list"))
    layers = []
    for index, (node, extra) in enumerate(zip(net.layer, added, strict=True)):
        layers.append(node)
        if node.type == "BatchNorm":
            if additions.HasField("bn_stats_batch_size"):
                node.batch_norm_param.stats_batch_size = additions.bn_stats_batch_size
            layers += _learned_part(node, extra.batch_norm_param, net.layer[index + 1 : index + 2])
        _volume(node, extra.pooling_param)
        layers += _activation(node, extra)
    if len(layers) > len(net.layer):
        net.ClearField("layer")
        net.layer.extend(layers)


def _learned_part(
    node: pb.NodeParameter, extra: intel_pb2.BatchNormParameter, following: list[pb.NodeParameter]
) -> list[pb.NodeParameter]:
    """Move the scale and shift that Intel's BatchNorm holds to a Scale layer, and return it if it is new."""
    fillers = [name for name in ("filler", "bias_filler") if extra.HasField(name)]
    if not fillers and not (extra.HasField("use_weight_bias") and extra.use_weight_bias):
        return []
    scales = [each for each in following if each.type == "Scale" and each.bottom == node.top]
    scale = scales[0] if scales else _in_place(node, "Scale")
    if not scales:
        scale.scale_param.bias_term = extra.bias_term
        scale.param.extend(node.param[3:])
        del node.param[3:]
    for name in fillers:
        getattr(scale.scale_param, name).CopyFrom(getattr(extra, name))
    return [] if scales else [scale]


def _volume(node: pb.NodeParameter, extra: intel_pb2.PoolingParameter) -> None:
    for theirs, ours in _VOLUME_FIELDS.items():
        if sizes := list(getattr(extra, theirs)):
            getattr(node.pooling_param, ours).dim[:] = sizes
            move_lines(node.origin, f"pooling_param.{theirs}", f"pooling_param.{ours}")
        plain = theirs.removesuffix("_3d")
        if later := list(getattr(extra, plain)):
            if node.pooling_param.HasField(ours):
                cause, fix = f"{plain} and {theirs if sizes else ours} are both given", "keep one of the two forms"
                raise DemitasseError(cause, at=node, field=f"pooling_param.{plain}", fix=fix)
            getattr(node.pooling_param, ours).dim[:] = [getattr(node.pooling_param, plain), *later]
            node.pooling_param.ClearField(plain)
            move_lines(node.origin, f"pooling_param.{plain}", f"pooling_param.{ours}")


def _activation(node: pb.NodeParameter, extra: intel_pb2.NodeParameter) -> list[pb.NodeParameter]:
    """The ReLU that `relu: true` stands for."""
    if extra.batch_norm_param.relu:
        fix = "remove it, and add a ReLU layer"
        raise DemitasseError("a fused ReLU is not supported here", at=node, field="batch_norm_param.relu", fix=fix)
    relus = []
    for settings in (extra.convolution_param, extra.inner_product_param):
        if settings.relu:
            relus.append(_in_place(node, "ReLU"))
            relus[-1].relu_param.negative_slope = settings.negative_slope
    return relus


def _in_place(node: pb.NodeParameter, kind: str) -> pb.NodeParameter:
    """A layer that continues `node`, in the nets that have it."""
    inherited: dict[str, Any] = {"include": node.include, "exclude": node.exclude, "origin": node.origin}
    return pb.NodeParameter(name=f"{node.name}/{kind.lower()}", type=kind, bottom=node.top, top=node.top, **inherited)
