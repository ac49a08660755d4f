"""Choosing a task: by its name, by the user's files, or by a trained model's record."""

from importlib import import_module

from ...common.errors import DemitasseError
from ..named_nets import TrainedModel
from . import TASKS
from .base import Task
from .user_data import UserData

_DEFAULT = "classes"


def task_named(name: str) -> Task:
    if name not in TASKS:
        fix = "correct the net's task, or upgrade demitasse"
        raise DemitasseError(f'there is no task "{name}"', expected=f"one of {', '.join(TASKS)}", fix=fix)
    task: Task = import_module(f".{name.replace('-', '_')}", __package__).TASK
    return task


def task_of(trained: TrainedModel) -> Task:
    """A net that states no task is treated as a classifier, as far as its layers allow."""
    return task_named(trained.task or _DEFAULT)


def infer_task(data: UserData | None) -> tuple[Task, str | None]:
    """The task of these files, and the reason. Those that no task claims are a classifier's: folders, lists or LMDB."""
    reasons = {name: reason for name in TASKS if data and (reason := task_named(name).recognise(data))}
    if data and len(reasons) > 1:
        found = "; ".join(dict.fromkeys(reasons.values()))
        fix = "give " + " or ".join(f"--task {name}" for name in reasons)
        raise DemitasseError("the data suits several tasks", at=data.path, found=found, fix=fix)
    name = next(iter(reasons), _DEFAULT)
    return task_named(name), reasons.get(name)
