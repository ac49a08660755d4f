"""The nets that a solver names: reading each in its state, and making their paths absolute."""

import copy
import os
from functools import lru_cache
from pathlib import Path

from ...common.errors import DemitasseError, Located, locate, notice
from ...common.files import path_text, read_bytes, search_path
from ...nets.graph.phases import in_state
from ...nets.inspect.inputs import data_layers
from ...nets.lookup import find_net
from ...proto import caffe_pb2 as pb
from ...proto import read_net
from ...proto.dialects.forks import DIALECT_VARIABLE
from ...proto.origins import nets_in

_TRAIN_NET_FIELDS = ("net", "net_param", "train_net", "train_net_param")


def train_net_field(param: pb.SolverParameter) -> str:
    """The one field that gives the training net."""
    fields = [field.name for field, _ in param.ListFields() if field.name in _TRAIN_NET_FIELDS]
    if len(fields) != 1:
        raise DemitasseError(
            "the solver names more than one training net" if fields else "the solver names no net",
            at=param,
            field=fields[-1] if fields else None,
            found=" and ".join(fields),
            expected="one of " + ", ".join(_TRAIN_NET_FIELDS),
        )
    return fields[0]


def read_train_net(param: pb.SolverParameter) -> pb.NetParameter:
    """A copy of the training net's description, as it is written."""
    field = train_net_field(param)
    source: str | pb.NetParameter = getattr(param, field)
    return _read(find_net(source, param, field), param.dialect) if isinstance(source, str) else copy.deepcopy(source)


def _read(path: Path, dialect: str) -> pb.NetParameter:
    """Read a net's file through a cache: a run asks for it many times."""
    if not path.is_file():
        return read_net(path, dialect)
    return copy.deepcopy(_parsed(path, dialect, read_bytes(path, "net"), os.environ.get(DIALECT_VARIABLE)))


@lru_cache(maxsize=4)
def _parsed(path: Path, dialect: str, *rest_of_key: object) -> pb.NetParameter:
    return read_net(path, dialect)


def train_spec(param: pb.SolverParameter) -> pb.NetParameter:
    """The training net, in its state."""
    return in_state(read_train_net(param), pb.TRAIN, param.train_state, own_phase_wins=True)


def specs_to_test(param: pb.SolverParameter) -> list[pb.NetParameter]:
    """The test nets in their states, in Caffe's order: those inline, those in files, then those from `net`."""
    files = [find_net(path, param, f"test_net[{index}]") for index, path in enumerate(param.test_net)]
    specs = [*param.test_net_param, *(_read(file, param.dialect) for file in files)]
    if param.HasField("net") or param.HasField("net_param"):
        spec = read_train_net(param)
        count = len(param.test_iter) or len(param.test_state)
        if param.test_interval and not count and not specs:
            count = int(bool(data_layers(in_state(spec, pb.TEST, own_phase_wins=True))))
        specs += [spec] * (count - len(specs))
    for field in ("test_iter", "test_state"):
        if (given := len(getattr(param, field))) not in (0, len(specs)):
            expected = f"none, or one for each of the {len(specs)} test nets"
            fix = None if specs else "add a test_net, or write net in place of train_net"
            raise DemitasseError(
                f"wrong number of {field}", at=param, field=field, found=f"{given}", expected=expected, fix=fix
            )
    if param.test_interval and not specs:
        notice(locate("test_interval has no effect: there is no data to test on", at=param, field="test_interval"))
    states = param.test_state or [pb.NetState()] * len(specs)
    return [in_state(spec, pb.TEST, state, own_phase_wins=True) for spec, state in zip(specs, states, strict=True)]


def separate_test_spec(param: pb.SolverParameter) -> pb.NetParameter | None:
    """A copy of the first test net, if the training net is described apart from it."""
    separate = train_net_field(param).startswith("train_") and (param.test_net or param.test_net_param)
    return specs_to_test(param)[0] if separate else None


_LAYER_PATHS = {
    "annotated_data_param": ("label_map_file",),
    "data_param": ("source",),
    "detection_evaluate_param": ("name_size_file",),
    "hdf5_data_param": ("source",),
    "idx_data_param": ("images", "labels"),
    "image_data_param": ("source",),
    "text_data_param": ("source", "tokenizer"),
    "infogain_loss_param": ("source",),
    "transform_param": ("mean_file",),
    "video_data_param": ("source",),
    "window_data_param": ("source",),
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
        for settings in (layer.image_data_param, layer.video_data_param, layer.window_data_param):
            if settings.root_folder:
                folder, prefix = os.path.split(settings.root_folder)  # A plain prefix, which may end in part of a name.
                settings.root_folder = os.path.join(folder and _absolute(folder, layer), prefix)


def _absolute(path: str, at: Located) -> str:
    return next((path_text(place.absolute()) for place in search_path(path, at) if os.path.exists(place)), path)
