"""From the flags of `train` to a solver's settings."""

import argparse
import os
import secrets

from ..nets import zoo
from ..nets.inputs import set_batch_size
from ..proto import DemitasseError, read_solver, set_field
from ..proto import caffe_pb2 as pb
from ..solvers.defaults import add_defaults, set_epochs
from ..solvers.net_specs import read_train_net, train_net_field, train_spec
from ..solvers.snapshots import read_state
from .net_option import find_net


def settings_from(args: argparse.Namespace) -> pb.SolverParameter:
    """The solver file, if any, changed by --set and then by the other flags. Without a file, defaults fill the rest."""
    if not args.net and not args.solver:
        raise DemitasseError("there is nothing to train", fix="give --net or --solver, as in: train --net lenet")
    param = read_solver(args.solver) if args.solver else pb.SolverParameter()
    if args.net:
        _replace_net(param, args.net)
    for assignment in args.set:
        set_field(param, assignment)
    flags = {"weights": args.weights, "max_iter": args.max_iter, "base_lr": args.lr, "random_seed": args.seed}
    for field, value in flags.items():
        if value is not None:
            set_field(param, f"{field}={value}")
    if args.batch_size:
        _replace_batch_size(param, args.batch_size)
    if args.epochs:
        set_epochs(param, args.epochs)
    if not args.solver:
        add_defaults(param)
    if not param.HasField("max_iter"):
        raise DemitasseError("max_iter is missing", at=param, fix="add it, or give --max-iter or --epochs")
    _settle_seed(param, args)
    return param


def _replace_net(param: pb.SolverParameter, name: str) -> None:
    path = find_net(name)
    only_training = param.HasField("train_net") or param.HasField("train_net_param")
    for field in ("net", "net_param", "train_net", "train_net_param"):
        param.ClearField(field)
    source = name if path == zoo.find(name) else os.fspath(path)
    set_field(param, f"{'train_net' if only_training else 'net'}={source}")


def _replace_batch_size(param: pb.SolverParameter, size: int) -> None:
    """The changed net moves into the solver, where it is saved with the other settings."""
    field, spec = train_net_field(param), read_train_net(param)
    changed = train_spec(param)
    set_batch_size(changed, size)
    del spec.layer[:]
    spec.layer.extend(changed.layer)
    param.ClearField(field)
    (param.train_net_param if field.startswith("train") else param.net_param).CopyFrom(spec)


def _settle_seed(param: pb.SolverParameter, args: argparse.Namespace) -> None:
    """Name the seed in the settings, so that they repeat the run. A snapshot brings its own."""
    if args.snapshot and (state := read_state(args.snapshot)).HasField("seed"):
        if args.seed not in (None, state.seed):
            cause = f"--seed is {args.seed}, but this snapshot continues a run with seed {state.seed}"
            raise DemitasseError(cause, at=args.snapshot, fix="leave --seed out")
        param.random_seed = state.seed % 2**63
    elif param.random_seed < 0:
        param.random_seed = secrets.randbits(31)
