"""Choosing the folder of a run: a new one, or that of the run which it continues."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ...common.errors import DemitasseError
from ...nets.run_folder import INDEX, read_run, snapshot_files
from ...solvers.snapshots.store import prepare_folder


def run_name(name: str) -> str:
    """A net's name, made safe as a part of a file's."""
    return re.sub(r"[^\w.+-]+", "_", name).strip("._-")[:40] or "net"


def runs_folder() -> Path:
    """The place for new run folders."""
    return Path(os.environ.get("DEMITASSE_RUNS") or "runs")


def continued_run(runs: Path, prefix: str, seed: int | None, iteration: int) -> Path | None:
    """The folder of the run that a snapshot continues: the one that holds it, or the latest in `runs` that took it.

    A run that has saved later weights is not continued, since those would be lost.
    """
    others = sorted(runs.glob(f"*/{INDEX}"), key=os.path.getmtime, reverse=True)
    for folder in (Path(prefix).parent, *(index.parent for index in others)):
        with suppress(DemitasseError):
            run = read_run(folder)
            if seed is not None and run.seed == seed and os.path.realpath(run.prefix) == os.path.realpath(prefix):
                saved = [
                    at for path, at in snapshot_files(prefix, "solverstate").items() if path.name not in run.superseded
                ]
                return folder if iteration in saved and max(*saved, run.finished_at or 0) == iteration else None
    return None


def new_run_folder(name: str, runs: Path) -> Path:
    """Create runs/NAME-N, numbered after all that are there. Two runs that start together get different ones."""
    prepare_folder(runs)
    found = (re.fullmatch(rf"{re.escape(name)}-(\d+)", path.name) for path in runs.iterdir())
    number = max((int(match[1]) for match in found if match), default=0)
    while True:
        number += 1
        with suppress(FileExistsError):
            (folder := runs / f"{name}-{number}").mkdir()
            return folder
