"""Reading the net that a command line names."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from ..nets.graph.phases import in_state
from ..nets.inspect.check import natural_phase
from ..nets.inspect.inputs import set_batch_size
from ..nets.lookup import find_net
from ..proto import caffe_pb2 as pb
from ..proto import read_net
from .runs.folder import is_run, read_run


def read_spec(
    path: Path, phase: pb.Phase, batch_size: int | None, stages: Iterable[str] = (), level: int | None = None
) -> pb.NetParameter:
    """The net in `phase`, whatever its file says, and with another batch size or level and more stages if given."""
    spec = in_state(read_net(path), phase, pb.NetState(stage=stages, level=level))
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
