"""Upgrading Caffe's older formats: V0 `layers { layer {} }`, V1 `layers {}`, and retired fields."""

from ...common.errors import DemitasseError, suggestion
from .. import caffe_pb2 as pb
from ..origins import move_lines, nets_in
from ..plugins import replace_types
from . import forks

# Other old type names only change their case: INNER_PRODUCT is InnerProduct.
_SPELLINGS = "AbsVal", "ArgMax", "BNLL", "HDF5Data", "HDF5Output", "Im2col", "LRN", "MVN", "ReLU", "TanH"
_IRREGULAR_TYPES = {name.upper(): name for name in _SPELLINGS} | {"NONE": "", "SOFTMAXLOSS": "SoftmaxWithLoss"}
PARAM_SPEC_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
"""The lists in a block of `layers`, each with the field of `param` that has replaced it."""
_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")  # In the order of SolverType.
# Each V0 type that has settings, and those that go to its block. The block is named after the later type.
_TYPES = {
    "concat": "concat_dim",
    "conv": "num_output biasterm weight_filler bias_filler pad kernelsize group stride",
    "data": "source batchsize rand_skip",
    "dropout": "dropout_ratio",
    "hdf5_data": "source batchsize",
    "images": "source batchsize rand_skip shuffle_images new_height new_width",
    "infogain_loss": "source",
    "innerproduct": "num_output biasterm weight_filler bias_filler",
    "lrn": "local_size alpha beta k",
    "pool": "pool pad kernelsize stride",
    "window_data": "source batchsize det_fg_threshold det_bg_threshold det_fg_fraction det_context_pad det_crop_mode",
}
_LATER_TYPES = {"conv": "convolution", "images": "image_data", "innerproduct": "inner_product", "pool": "pooling"}
_PLAIN_TYPES = (
    *("accuracy", "bnll", "euclidean_loss", "flatten", "hdf5_output", "im2col", "multinomial_logistic_loss"),
    *("relu", "sigmoid", "softmax", "softmax_loss", "split", "tanh"),
)
_UNMOVED = ("name", "blobs", "blobs_lr", "weight_decay", "hdf5_output_param")
_TRANSFORM = ("scale", "meanfile", "cropsize", "mirror")
_RENAMED = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
    "shuffle_images": "shuffle",
}


def upgrade_net(net: pb.NetParameter, dialect: str | None = None) -> None:
    """Bring a net to the current format, and from its fork's `dialect` to ours, in place. A current net stays."""
    upgrade_layers(net)
    replace_types(net)
    if net.input or net.input_shape or net.input_dim:
        net.layer.insert(0, _input_layer(net))
        for name in ("input", "input_shape", "input_dim"):
            net.ClearField(name)
    for node in net.layer:
        _gather_transform(node)
    forks.translate(net, dialect)


def upgrade_layers(net: pb.NetParameter) -> None:
    """Turn the older `layers` into `layer`, in place."""
    if net.layers and net.layer:
        fix = 'write each as "layer"'
        raise DemitasseError('the net mixes "layer" with the older "layers"', at=net, field="layers", fix=fix)
    upgrade_v0(net)
    net.layer.extend(_from_v1(old) for old in net.layers)
    net.ClearField("layers")


def upgrade_solver(solver: pb.SolverParameter) -> None:
    """Bring a solver, and the nets inside it, to the current format, in place."""
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            cause = "type and the older solver_type are both given"
            raise DemitasseError(cause, at=solver, field="solver_type", fix="keep only type")
        solver.type = _SOLVER_TYPES[solver.solver_type]
        solver.ClearField("solver_type")
        move_lines(solver.origin, "solver_type", "type")
    for net in nets_in(solver):
        upgrade_net(net, solver.dialect)


def _from_v1(old: pb.V1LayerParameter) -> pb.NodeParameter:
    kept = {field.name: value for field, value in old.ListFields() if field.name not in PARAM_SPEC_FIELDS}
    regular = pb.V1LayerParameter.LayerType.Name(old.type).title().replace("_", "")
    kept["type"] = _IRREGULAR_TYPES.get(regular.upper(), regular)
    node = pb.NodeParameter(**kept)
    for old_name, name in PARAM_SPEC_FIELDS.items():
        for index, value in enumerate(getattr(old, old_name)):
            setattr(node.param[index] if index < len(node.param) else node.param.add(), name, value)
    return node


def _input_layer(net: pb.NetParameter) -> pb.NodeParameter:
    count, dims = len(net.input), net.input_dim
    if (len(net.input_shape), len(dims)) not in ((count, 0), (0, 4 * count)):
        raise DemitasseError(
            "the net's inputs and their shapes do not pair up",
            at=net,
            field="input",
            found=f"{count} input, {len(net.input_shape)} input_shape and {len(dims)} input_dim",
            expected="one input_shape, or four input_dim, for each input",
        )
    shapes = list(net.input_shape) or [pb.BlobShape(dim=dims[i : i + 4]) for i in range(0, len(dims), 4)]
    origin = pb.Origin(file=net.origin.file, line=net.origin.field_lines.get("input"))
    return pb.NodeParameter(name="input", type="Input", top=net.input, input_param={"shape": shapes}, origin=origin)


def _gather_transform(node: pb.NodeParameter) -> None:
    transform = node.transform_param
    for block in ("data_param", "image_data_param", "window_data_param"):
        settings = getattr(node, block)
        for name in filter(settings.HasField, ("scale", "mean_file", "crop_size", "mirror")):
            value = getattr(settings, name)
            if transform.HasField(name) and getattr(transform, name) != value:
                raise DemitasseError(
                    f"{block} and transform_param disagree on {name}",
                    at=node,
                    field=f"{block}.{name}",
                    fix="keep only the one in transform_param",
                )
            setattr(transform, name, value)
            settings.ClearField(name)
            move_lines(node.origin, f"{block}.{name}", f"transform_param.{name}")


def upgrade_v0(net: pb.NetParameter) -> None:
    """Turn V0 layers, whose types all share one flat list of settings, into V1 layers, in place."""
    if not any(old.HasField("layer") for old in net.layers):
        return
    layers = []
    paddings: dict[str, pb.V1LayerParameter] = {}  # By top. Padding was a layer of its own.
    for old in net.layers:
        for padding in [paddings[name] for name in old.bottom if name in paddings]:
            if old.layer.type not in ("conv", "pool") or len(old.bottom) != 1 or len(padding.bottom) != 1:
                raise _error(padding, "padding takes one bottom, and only conv and pool layers can read its top")
            old.layer.pad, old.bottom[0] = padding.layer.pad, padding.bottom[0]
        for name in old.top:
            paddings.pop(name, None)
        if old.layer.type == "padding":
            paddings.update(dict.fromkeys(old.top, old))
        else:
            layers.append(_to_v1(old) if old.HasField("layer") else old)
    net.ClearField("layers")
    net.layers.extend(layers)


def _to_v1(old: pb.V1LayerParameter) -> pb.V1LayerParameter:
    kind = old.layer.type
    if kind not in _TYPES and kind not in _PLAIN_TYPES:
        raise _error(old, "this format has no such type", "layer.type", suggestion(kind, [*_TYPES, *_PLAIN_TYPES]))
    later_type = _LATER_TYPES.get(kind, kind)
    new = pb.V1LayerParameter(type=later_type.upper())
    new.MergeFrom(old)
    new.ClearField("layer")
    for field, value in old.layer.ListFields():
        name = _RENAMED.get(field.name, field.name.removeprefix("det_"))
        if field.name in _UNMOVED:
            new.MergeFrom(pb.V1LayerParameter(**{name: value}))
        elif field.name in _TRANSFORM or field.name in _TYPES.get(kind, "").split():
            block = "transform_param" if field.name in _TRANSFORM else f"{later_type}_param"
            settings = getattr(new, block)
            is_list = settings.DESCRIPTOR.fields_by_name[name].is_repeated
            settings.MergeFrom(type(settings)(**{name: [value] if is_list else value}))
            move_lines(new.origin, f"layer.{field.name}", f"{block}.{name}")
        elif field.name != "type":
            raise _error(old, f"this type takes no {field.name}", f"layer.{field.name}", "remove it")
    return new


def _error(old: pb.V1LayerParameter, cause: str, field: str | None = None, fix: str | None = None) -> DemitasseError:
    at = pb.NodeParameter(name=old.layer.name, type=old.layer.type, origin=old.origin)
    return DemitasseError(cause, at=at, field=field, fix=fix)
