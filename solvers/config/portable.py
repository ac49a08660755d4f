"""Solvers and nets in a form that means the same when saved in another folder."""

import copy
import os

from ...common.errors import Located
from ...common.files import native_path, path_text, search_path
from ...proto import caffe_pb2 as pb
from ...proto.origins import nets_in

_LAYER_PATHS = {
    "data_param": ("source",),
    "hdf5_data_param": ("source",),
    "idx_data_param": ("images", "labels"),
    "image_data_param": ("source",),
    "infogain_loss_param": ("source",),
    "transform_param": ("mean_file",),
    "window_data_param": ("source",),
}


def portable(param: pb.SolverParameter) -> pb.SolverParameter:
    """A copy in which the paths of nets, weights and data are absolute. Names from the zoo stay as they are."""
    param = copy.deepcopy(param)
    for field in filter(param.HasField, ("net", "train_net")):
        found = _absolute(getattr(param, field), param)
        if os.path.isfile(native_path(found)):
            setattr(param, field, found)
    param.test_net[:] = [_absolute(path, param) for path in param.test_net]
    param.weights[:] = [_absolute(path.strip(), param) for paths in param.weights for path in paths.split(",")]
    for net in nets_in(param):
        make_portable(net)
    return param


def make_portable(net: pb.NetParameter) -> None:
    """Make the paths of the net's data absolute."""
    for layer in net.layer:
        for block, fields in _LAYER_PATHS.items():
            settings = getattr(layer, block)
            for field in filter(settings.HasField, fields):
                setattr(settings, field, _absolute(getattr(settings, field), layer))
        for index, path in enumerate(layer.numpy_data_param.source):
            layer.numpy_data_param.source[index] = _absolute(path, layer)
        for settings in (layer.image_data_param, layer.window_data_param):
            if settings.root_folder:
                folder, prefix = os.path.split(settings.root_folder)  # A plain prefix, which may end in part of a name.
                settings.root_folder = os.path.join(folder and _absolute(folder, layer), prefix)


def _absolute(path: str, at: Located) -> str:
    return next((path_text(place.absolute()) for place in search_path(path, at) if os.path.exists(place)), path)
