"""A solver's settings in a form that means the same when saved in another folder."""

import copy
import os

from ..proto import caffe_pb2 as pb
from ..proto import search_path
from ..proto.errors import Located
from ..proto.origins import nets_in

_LAYER_PATHS = {
    "data_param": ("source",),
    "idx_data_param": ("images", "labels"),
    "image_data_param": ("source",),
    "transform_param": ("mean_file",),
}


def portable(param: pb.SolverParameter) -> pb.SolverParameter:
    """A copy in which the paths of nets, weights and data are absolute. Names from the zoo stay as they are."""
    param = copy.deepcopy(param)
    for field in filter(param.HasField, ("net", "train_net")):
        found = _absolute(getattr(param, field), param)
        if os.path.isfile(found):
            setattr(param, field, found)
    param.test_net[:] = [_absolute(path, param) for path in param.test_net]
    param.weights[:] = [_absolute(path.strip(), param) for paths in param.weights for path in paths.split(",")]
    for net in nets_in(param):
        for layer in net.layer:
            for block, fields in _LAYER_PATHS.items():
                settings = getattr(layer, block)
                for field in filter(settings.HasField, fields):
                    setattr(settings, field, _absolute(getattr(settings, field), layer))
            if root := layer.image_data_param.root_folder:
                folder, prefix = os.path.split(root)  # It is a plain prefix, which may end in part of a name.
                layer.image_data_param.root_folder = os.path.join(folder and _absolute(folder, layer), prefix)
    return param


def _absolute(path: str, at: Located) -> str:
    return next((str(place.absolute()) for place in search_path(path, at) if os.path.exists(place)), path)
