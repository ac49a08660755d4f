"""Translating Caffe's older spellings, so that no other folder meets them."""

from ..common.errors import DemitasseError
from . import caffe_pb2 as pb
from .dialects.v0 import upgrade_v0
from .origins import move_lines, nets_in

# Other old type names only change their case: INNER_PRODUCT is InnerProduct.
_IRREGULAR_TYPES = {
    "NONE": "",
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
_PARAM_SPEC_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")  # In the order of SolverType.


def upgrade_net(net: pb.NetParameter) -> None:
    """Bring a net to the current format, in place. A current net is left as it is."""
    upgrade_layers(net)
    if net.input or net.input_shape or net.input_dim:
        net.layer.insert(0, _input_layer(net))
        for name in ("input", "input_shape", "input_dim"):
            net.ClearField(name)
    for node in net.layer:
        _gather_transform(node)


def upgrade_layers(net: pb.NetParameter) -> None:
    """Turn the older `layers` into `layer`, in place."""
    if net.layers and net.layer:
        raise DemitasseError(
            'the net mixes "layer" with the older "layers"', at=net, field="layers", fix='write each as "layer"'
        )
    upgrade_v0(net)
    net.layer.extend(_from_v1(old) for old in net.layers)
    net.ClearField("layers")


def upgrade_solver(solver: pb.SolverParameter) -> None:
    """Bring a solver, and the nets inside it, to the current format, in place."""
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            raise DemitasseError(
                "type and the older solver_type are both given", at=solver, field="solver_type", fix="keep only type"
            )
        solver.type = _SOLVER_TYPES[solver.solver_type]
        solver.ClearField("solver_type")
        move_lines(solver.origin, "solver_type", "type")
    for net in nets_in(solver):
        upgrade_net(net)


def _from_v1(old: pb.V1LayerParameter) -> pb.NodeParameter:
    kept = {field.name: value for field, value in old.ListFields() if field.name not in _PARAM_SPEC_FIELDS}
    old_type = pb.V1LayerParameter.LayerType.Name(old.type)
    kept["type"] = _IRREGULAR_TYPES.get(old_type, old_type.title().replace("_", ""))
    node = pb.NodeParameter(**kept)
    for old_name, name in _PARAM_SPEC_FIELDS.items():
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
    return pb.NodeParameter(
        name="input", type="Input", top=net.input, input_param=pb.InputParameter(shape=shapes), origin=origin
    )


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
