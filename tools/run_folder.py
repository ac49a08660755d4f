"""The folder where `train` leaves a run's settings, metrics and result."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

from ..proto import DemitasseError
from ..solvers.snapshots import prepare_folder

SOLVER, METRICS, FINAL = "solver.prototxt", "metrics.jsonl", "final.caffemodel"


def run_name(name: str) -> str:
    """A net's name, made safe as a part of a file's."""
    return re.sub(r"[^\w.+-]+", "_", name).strip("._-")[:40] or "net"


def new_run_folder(name: str) -> Path:
    """Create runs/NAME-N, numbered after all that are there. Two runs that start together get different ones."""
    runs = Path("runs")
    prepare_folder(runs)
    taken = [
        int(found[1]) for path in runs.iterdir() if (found := re.fullmatch(rf"{re.escape(name)}-(\d+)", path.name))
    ]
    numbers = itertools.count(max(taken, default=0) + 1)
    while True:
        folder = runs / f"{name}-{next(numbers)}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def earlier_results(folder: Path) -> list[Path]:
    """The files of an earlier run that a new one would replace. A run that reported nothing leaves none."""
    return [path for path in (folder / METRICS, folder / FINAL) if path.is_file() and path.stat().st_size]


def append_metrics(folder: Path, record: dict[str, Any]) -> None:
    try:
        with (folder / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
    except OSError as error:
        raise DemitasseError(f"cannot write the file: {error.strerror}", at=folder / METRICS) from None
