"""Reading the net that a command line names."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ..nets import bench, zoo
from ..nets.inspect.check import natural_phase
from ..nets.inspect.inputs import set_batch_size
from ..proto import DemitasseError, read_net, suggestion
from ..proto import caffe_pb2 as pb
from ..solvers.config.net_specs import in_state
from .runs.folder import is_run, read_run


def find_net(name: str, shelves: tuple[ModuleType, ...] = (zoo, bench)) -> Path:
    """The file `name` or, failing that, the net of that name on the first of `shelves` that has one."""
    if os.path.exists(name) and not os.path.isdir(name):
        return Path(name)
    for shelf in shelves:
        if found := shelf.find(name):
            return Path(found)
    names = sorted({known for shelf in shelves for known in shelf.names()})
    raise DemitasseError(
        f'there is no net file "{name}"',
        expected="a .prototxt, or one of " + ", ".join(names),
        fix=suggestion(name, names),
    )


def read_spec(
    path: Path, phase: int, batch_size: int | None, stages: Iterable[str] = (), level: int | None = None
) -> pb.NetParameter:
    """The net in `phase`, whatever its file says, and with another batch size or level and more stages if given."""
    spec = read_net(path)
    spec.state.ClearField("phase")
    spec = in_state(spec, phase, pb.NetState(stage=stages, level=level))
    if batch_size:
        set_batch_size(spec, batch_size)
    return spec


def chosen_net(args: argparse.Namespace) -> pb.NetParameter:
    """The net that --net, --phase, --stage and --level describe."""
    spec = read_net(read_run(args.net).net if is_run(args.net) else find_net(args.net))
    spec.state.stage.extend(args.stage)
    if args.level is not None:
        spec.state.level = args.level
    spec.state.phase = {"train": pb.TRAIN, "test": pb.TEST}[args.phase] if args.phase else natural_phase(spec)
    return spec
