"""Caffe's oldest format, `layers { layer { ... } }`, in which all types shared one flat list of settings."""

from ...common.errors import DemitasseError, suggestion
from .. import caffe_pb2 as pb
from ..origins import move_lines

# Each type that has settings: its later name, its block, and the settings that go there.
_TYPES = {
    "concat": ("CONCAT", "concat_param", "concat_dim"),
    "conv": (
        "CONVOLUTION",
        "convolution_param",
        "num_output biasterm weight_filler bias_filler pad kernelsize group stride",
    ),
    "data": ("DATA", "data_param", "source batchsize rand_skip"),
    "dropout": ("DROPOUT", "dropout_param", "dropout_ratio"),
    "hdf5_data": ("HDF5_DATA", "hdf5_data_param", "source batchsize"),
    "images": ("IMAGE_DATA", "image_data_param", "source batchsize rand_skip shuffle_images new_height new_width"),
    "infogain_loss": ("INFOGAIN_LOSS", "infogain_loss_param", "source"),
    "innerproduct": ("INNER_PRODUCT", "inner_product_param", "num_output biasterm weight_filler bias_filler"),
    "lrn": ("LRN", "lrn_param", "local_size alpha beta k"),
    "pool": ("POOLING", "pooling_param", "pool pad kernelsize stride"),
    "window_data": (
        "WINDOW_DATA",
        "window_data_param",
        "source batchsize det_fg_threshold det_bg_threshold det_fg_fraction det_context_pad det_crop_mode",
    ),
}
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


def upgrade_v0(net: pb.NetParameter) -> None:
    """Turn any such layers into those of the next format, `layers { ... }`, in place."""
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
    later_type, own_block, own = _TYPES.get(kind, (kind.upper(), "", ""))
    new = pb.V1LayerParameter(type=later_type)
    new.MergeFrom(old)
    new.ClearField("layer")
    for field, value in old.layer.ListFields():
        name = _RENAMED.get(field.name, field.name.removeprefix("det_"))
        if field.name in _UNMOVED:
            new.MergeFrom(pb.V1LayerParameter(**{name: value}))
        elif field.name in _TRANSFORM or field.name in own.split():
            block = "transform_param" if field.name in _TRANSFORM else own_block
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
