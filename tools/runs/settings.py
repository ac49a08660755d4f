"""From the flags of `train` to a solver's settings."""

import argparse
import os
import secrets

from ...cluster import World
from ...common.errors import DemitasseError, notice
from ...nets.inspect.inputs import set_batch_size
from ...nets.lookup import find_net, packaged_nets
from ...proto import caffe_pb2 as pb
from ...proto import read_solver, set_field
from ...solvers.config.defaults import IN_EPOCHS, add_defaults, count_iterations, set_epochs
from ...solvers.config.net_specs import read_train_net, train_net_field, train_spec

_FIELDS_WITH_FLAGS = """base_lr random_seed snapshot_keep tune_seconds weights max_iter patience keep_best monitor
    snapshot_minutes precision sync_bn compress shard_update stall_timeout dialect"""
_FLAG_NAMES = {"base_lr": "lr", "random_seed": "seed", "snapshot_keep": "keep_snapshots", "tune_seconds": "tune"}


def settings_from(args: argparse.Namespace, world: World) -> pb.SolverParameter:
    """The solver file, if any, changed by --set and then by the other flags. Without a file, defaults fill the rest."""
    if not args.net and not args.solver:
        raise DemitasseError("there is nothing to train", fix="give --net or --solver, as in: train --net lenet")
    for flag in ("weights", "snapshot"):
        if getattr(args, flag) == "":  # As a shell variable that is not set leaves it. Caffe goes on too.
            notice(f"--{flag} is empty, so it has no effect")
    param = read_solver(args.solver) if args.solver else pb.SolverParameter()
    if args.net:
        _replace_net(param, args.net)
    for assignment in assignments_of(args):
        set_field(param, assignment)
        if in_epochs := IN_EPOCHS.get(assignment.partition("=")[0].strip()):
            param.ClearField(in_epochs)
    if args.stage or args.level is not None:
        param.train_state.MergeFrom(pb.NetState(stage=args.stage, level=args.level))
    if args.batch_size or args.global_batch:
        _replace_batch_size(param, args.batch_size or _share_of(args.global_batch, world.ranks, param.iter_size))
    if args.epochs:
        set_epochs(param, args.epochs, world.ranks)
    if not (args.as_caffe or param.HasField("train_accuracy")):
        param.train_accuracy = True
    count_iterations(param, world.ranks)
    if not args.solver:
        add_defaults(param, world.ranks)
    if not param.HasField("max_iter"):
        raise DemitasseError("max_iter is missing", at=param, fix="add it, or give --max-iter or --epochs")
    world.set_timeout(param.stall_timeout)
    if (args.resume or param.resume) and not (args.out or param.snapshot_prefix):
        raise DemitasseError("there is no place to resume from", fix="name the run's folder with --out")
    return param


def assignments_of(args: argparse.Namespace) -> list[str]:
    """List the solver settings in a command line as FIELD=VALUE: those of --set, then the flags, which win."""
    given = {field: getattr(args, _FLAG_NAMES.get(field, field), None) for field in _FIELDS_WITH_FLAGS.split()}
    given["weights"] = given["weights"] or None
    return [*args.set, *(f"{field}={value}" for field, value in given.items() if value is not None)]


def _share_of(samples: int, ranks: int, iter_size: int) -> int:
    parts = ranks * max(iter_size, 1)
    if samples % parts:
        among = f"{ranks} ranks" + f" with iter_size {iter_size}" * (iter_size > 1)
        fix = f"use a multiple of {parts}, such as {samples + -samples % parts}"
        if fewer := [count for count in range(1, ranks) if samples % (count * max(iter_size, 1)) == 0]:
            fix += f"; or keep the batch, and start only {fewer[-1]} of the ranks"
        raise DemitasseError(f"--global-batch {samples} cannot be divided equally among {among}", fix=fix)
    return samples // parts


def _replace_net(param: pb.SolverParameter, name: str) -> None:
    path = find_net(name)
    only_training = param.HasField("train_net") or param.HasField("train_net_param")
    for field in ("net", "net_param", "train_net", "train_net_param"):
        param.ClearField(field)
    source = name if path == packaged_nets("zoo").get(name) else os.fspath(path)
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


def choose_seed(param: pb.SolverParameter, args: argparse.Namespace, world: World, stored: int | None) -> None:
    """Name the seed in the settings, so that they repeat the run. A snapshot brings its own, as `stored`."""
    fresh = world.broadcast(secrets.randbits(31))
    if stored is not None:
        if args.seed not in (None, stored):
            cause = f"--seed is {args.seed}, but the snapshot continues a run with seed {stored}"
            raise DemitasseError(cause, fix="leave --seed out")
        param.random_seed = stored % 2**63
    elif param.random_seed < 0:
        param.random_seed = fresh
