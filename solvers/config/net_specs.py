"""The nets that a solver names, each with the state that it is built in."""

import copy
from functools import lru_cache
from pathlib import Path

from ...common.errors import DemitasseError, locate, notice
from ...common.files import read_bytes
from ...nets.graph.phases import in_state
from ...nets.inspect.inputs import data_layers
from ...nets.lookup import find_net
from ...proto import caffe_pb2 as pb
from ...proto import read_net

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
    return _read(find_net(source, param, field)) if isinstance(source, str) else copy.deepcopy(source)


def _read(path: Path) -> pb.NetParameter:
    """A run asks for its net many times, but parses it once."""
    return copy.deepcopy(_parsed(path, read_bytes(path, "net"))) if path.is_file() else read_net(path)


@lru_cache(maxsize=4)
def _parsed(path: Path, content: bytes) -> pb.NetParameter:
    return read_net(path)


def train_spec(param: pb.SolverParameter) -> pb.NetParameter:
    """The training net, in its state."""
    return in_state(read_train_net(param), pb.TRAIN, param.train_state, own_phase_wins=True)


def specs_to_test(param: pb.SolverParameter) -> list[pb.NetParameter]:
    """The test nets in their states, in Caffe's order: those inline, those in files, then those from `net`."""
    files = [find_net(path, param, f"test_net[{index}]") for index, path in enumerate(param.test_net)]
    specs = [*param.test_net_param, *map(_read, files)]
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
