"""GxM's solvers, which count in epochs and name no net."""

import glob
import math
import os
from pathlib import Path

from ...common.errors import DemitasseError, locate, notice
from ...common.files import read_text
from .. import caffe_pb2 as pb
from ..origins import move_lines
from . import gxm_pb2 as gxm
from .gxm_node import choose_from

PROGRESS_FILE = Path("checkpoint")  # GxM keeps it in the working directory, not with the weights.
_TYPES = {"SGD": "SGD", "SGD_MC": "SGD", "NESTEROV": "Nesterov", "ADAGRAD": "AdaGrad"}
_POLICIES = {"fixed": "", "step": "gamma stepsize", "multistep": "gamma", "poly": "power", "inv": "gamma power"}
_RENAMED = {
    "learning_rate": "base_lr",
    "max_iter": "decay_iter",
    "step_values": "stepvalue",
    "warmup_lr": "warmup_start_lr",
    "checkpoint_dir": "snapshot_prefix",
    "load_checkpoint": "weights",
}
_DISPLAY = 100  # GxM has no such setting.


def translate(theirs: gxm.SolverParameter) -> pb.SolverParameter:
    """Translate a GxM solver into our schema."""
    solver = pb.SolverParameter(origin=theirs.origin)
    _check(theirs, solver)
    solver.type, solver.base_lr, solver.max_epochs = _TYPES[theirs.type], theirs.learning_rate[0], theirs.max_epochs
    if theirs.type in ("SGD_MC", "NESTEROV"):
        solver.momentum_correction = True
    if theirs.type == "ADAGRAD":
        solver.delta = theirs.delta
    elif theirs.momentum:
        solver.momentum = theirs.momentum[0]
    if theirs.weight_decay:
        solver.weight_decay = theirs.weight_decay[0]
    if theirs.data_type == gxm.BF16:
        solver.precision = "bf16"
    _schedule(theirs, solver)
    solver.test_epochs, solver.test_initialization, solver.snapshot_epochs = 1, False, 1
    solver.display, solver.average_loss, solver.solver_mode = _DISPLAY, _DISPLAY, solver.CPU
    if theirs.checkpoint_dir:
        solver.snapshot_prefix = theirs.checkpoint_dir.rstrip("/") + "/"
    if theirs.load_checkpoint:
        _resume(theirs.checkpoint_dir, solver)
    for old, new in _RENAMED.items():
        move_lines(solver.origin, old, new)
    return solver


def read_progress(path: Path) -> tuple[int, float]:
    """The epochs that GxM has finished, and the divisor of its batch-norm statistics."""
    text = read_text(path, "checkpoint")
    try:
        epoch, _, divisor = map(float, text.split())
    except ValueError:
        epoch = divisor = math.nan
    if not (0 <= epoch < 2**24 and 0 <= divisor < 2**100):
        expected = "three numbers: the last epoch, the rate and the batch-norm divisor"
        raise DemitasseError("this is not GxM's checkpoint file", at=path, found=repr(text[:60]), expected=expected)
    return int(epoch) + 1, divisor


def find_progress(folder: Path) -> Path | None:
    """The progress file of a checkpoint folder: inside it, beside it, or in the working directory."""
    places = (folder / PROGRESS_FILE, folder.parent / PROGRESS_FILE, PROGRESS_FILE)
    return next((place for place in places if os.path.isfile(place)), None)


def find_tensors(folder: Path) -> tuple[Path, str]:
    """The folder that holds a checkpoint's files, and what their names start with.

    GxM turns each slash after the tenth character of a file's path into an underscore. So the files of the folder
    "checkpoints" lie beside it, with names such as checkpoints_conv1_wt.
    """
    places = [(folder, "")]
    for parent in folder.parents:
        start = "_".join(folder.relative_to(parent).parts) + "_"
        places += [(parent, start + "_"), (parent, start)]  # The first is for a name that was given with a last slash.
    return next((place for place in places if _has_weights(*place)), places[0])


def _has_weights(folder: Path, start: str) -> bool:
    return os.path.isdir(folder) and any(folder.glob(f"{glob.escape(start)}*_wt"))


def _check(theirs: gxm.SolverParameter, at: pb.SolverParameter) -> None:
    if not theirs.learning_rate:
        raise DemitasseError("this GxM solver needs a learning_rate", at=at)
    if theirs.max_epochs < 1:
        raise DemitasseError("this GxM solver needs a max_epochs of 1 or more", at=at, field="max_epochs")
    for name, choices in (("type", list(_TYPES)), ("lr_policy", list(_POLICIES))):
        if (word := getattr(theirs, name)) not in choices:
            raise DemitasseError(f"GxM has no such {name}", at=at, field=name, **choose_from(word, choices))
    if theirs.lr_policy == "poly" and theirs.max_iter < 1:
        raise DemitasseError('lr_policy "poly" needs a max_iter of 1 or more', at=at, field="max_iter")
    if theirs.data_type not in (gxm.FLOAT, gxm.BF16, gxm.DFP16):
        raise DemitasseError("this data_type is not supported", at=at, field="data_type", expected="FLOAT or BF16")


def _schedule(theirs: gxm.SolverParameter, solver: pb.SolverParameter) -> None:
    solver.lr_policy = theirs.lr_policy
    for name in filter(theirs.HasField, _POLICIES[theirs.lr_policy].split()):
        setattr(solver, name, getattr(theirs, name))
    if theirs.lr_policy == "poly":
        solver.decay_iter = theirs.max_iter
    if theirs.lr_policy == "multistep":  # GxM's rate falls after the step, and Caffe's at it.
        solver.stepvalue[:] = sorted(min(step + 1, 2**31 - 1) for step in theirs.step_values)
        if not theirs.step_values:
            solver.lr_policy = "fixed"
    if theirs.warmup_lr and theirs.warmup and theirs.warmup_epochs:
        solver.warmup_epochs, solver.warmup_start_lr = theirs.warmup_epochs, theirs.warmup_lr[0]


def _resume(folder: str, solver: pb.SolverParameter) -> None:
    """Set the solver to resume: from our own newest snapshot, or failing that from GxM's files."""
    solver.resume = True
    path = Path(folder)
    place, start = find_tensors(path)
    if not _has_weights(place, start):
        if not (os.path.isdir(path) and any(path.glob("*.solverstate*"))):
            text = f'"{folder}" has no checkpoint to load yet'
            notice(locate(text, at=solver, field="load_checkpoint"))
        return
    if not os.path.isdir(path):
        cause = f'the files "{place / start}*" are a checkpoint, but its folder is missing'
        raise DemitasseError(cause, at=solver, field="checkpoint_dir", fix=f'create the empty folder "{folder}"')
    solver.weights.append(folder)
    if progress := find_progress(path):
        solver.start_epochs = read_progress(progress)[0]
    else:
        text = f'there is no file "{PROGRESS_FILE}" to tell the epoch of these weights, so the run starts at the first'
        notice(locate(text, at=solver, field="load_checkpoint"))
