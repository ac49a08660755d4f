"""The folder where `train` leaves a run: what is in it, and how to read it."""

import json
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.errors import DemitasseError
from ..common.files import StrPath, read_bytes, write_atomically
from ..layers.registry import layer_types

SOLVER, NET, METRICS, INDEX = "solver.prototxt", "net.prototxt", "metrics.jsonl", "run.json"
FINAL, BEST = "final", "best"
"""The stems of the files of weights."""


@dataclass
class Run:
    """A run folder. All but `folder` is the content of its run.json, where paths count from the folder."""

    folder: Path
    name: str = ""
    net_file: str = NET
    test_net_file: str = ""
    """The first test net, if it is described apart."""
    classes: list[str] | None = None
    epoch: float | None = None
    """The updates in an epoch."""
    seed: int | None = None
    snapshot_prefix: str = ""
    superseded: list[str] = field(default_factory=list)
    """The snapshots that a return to an earlier one has left behind, and that have not been taken again."""
    finished_at: int | None = None
    """The iteration of the final weights."""
    out_of_patience: int = 0
    """The patience, if it has run out."""
    plugins: dict[str, str] = field(default_factory=dict)
    """The file of each type of layer that a plugin added."""

    @property
    def net(self) -> Path:
        """The net's file. Its plugins must be loaded: a folder never makes us run code that it names."""
        if missing := [kind for kind in self.plugins if kind not in layer_types()]:
            fix = "add " + " ".join(dict.fromkeys(f"--plugin {shlex.quote(self.plugins[kind])}" for kind in missing))
            raise DemitasseError(f"this run needs a plugin, for {', '.join(missing)}", at=self.folder, fix=fix)
        return self.folder / self.net_file

    @property
    def test_net(self) -> Path:
        """The description whose TEST phase scores and predicts."""
        return self.folder / (self.test_net_file or self.net_file)

    @property
    def prefix(self) -> str:
        return os.path.join(self.folder, self.snapshot_prefix)

    @property
    def weights(self) -> Path:
        """The best weights if they were kept, or else the final ones, or else the newest snapshot's."""
        best, final = self.weights_named(BEST), self.weights_named(FINAL)
        left = {name.replace(".solverstate", ".caffemodel") for name in self.superseded}
        newest = [path for path in snapshot_files(self.prefix, "caffemodel") if path.name not in left][-1:]
        if found := best + (newest + final if self.finished_at is None else final + newest):
            return found[0]
        raise DemitasseError("this run has saved no weights yet", at=self.folder)

    def weights_named(self, stem: str) -> list[Path]:
        return [path for end in ("", ".h5") if (path := self.folder / f"{stem}.caffemodel{end}").is_file()]

    def metrics(self) -> list[dict[str, Any]]:
        """The reports so far. A line that a crash has cut short is left out."""
        path, records = self.folder / METRICS, []
        for line in read_bytes(path, "metrics").splitlines() if path.exists() else ():
            record = _json(line)
            if isinstance(record, dict) and isinstance(record.get("iter"), int) and "phase" in record:
                records.append(record)
        return records

    def save(self) -> None:
        content = {name: value for name, value in vars(self).items() if name != "folder"}
        write_atomically(self.folder / INDEX, json.dumps(content, indent=2).encode() + b"\n")


_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("name", "net_file", "test_net_file", "snapshot_prefix"), str),
    **dict.fromkeys(("seed", "finished_at", "out_of_patience"), int),
    **dict.fromkeys(("classes", "superseded"), list),
    "epoch": (int, float),
    "plugins": dict,
}


def is_run(path: StrPath) -> bool:
    return any(os.path.isfile(Path(path, name)) for name in (INDEX, METRICS))


def read_run(path: StrPath) -> Run:
    """Read a run folder. One without a run.json, as older versions left them, has only its metrics and weights."""
    folder = Path(path)
    if not is_run(folder):
        raise DemitasseError("this is not a run folder", at=path, expected=f"a folder from train, with a {METRICS}")
    if not (folder / INDEX).is_file():
        return Run(folder, name=folder.resolve().name)
    content = _json(read_bytes(folder / INDEX, "run's"))
    if isinstance(content, dict):
        known = {name: value for name, value in content.items() if name in _TYPES and value is not None}
        names = [name for value in known.values() if isinstance(value, list) for name in value]
        names += [name for value in known.values() if isinstance(value, dict) for name in value.values()]
        if all(isinstance(known[name], _TYPES[name]) for name in known) and all(isinstance(x, str) for x in names):
            return Run(folder, **known)
    raise DemitasseError("this file is damaged, or is not from train", at=folder / INDEX, fix="move it out of the way")


def _json(content: bytes) -> object:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def snapshot_files(prefix: str, kind: str = r"best\.caffemodel|caffemodel|solverstate") -> dict[Path, int]:
    """The files under a prefix, each with its iteration, oldest first."""
    folder, stem = os.path.split(prefix)
    pattern = re.compile(rf"{re.escape(stem)}_iter_([0-9]+)\.({kind})(\.h5)?")
    found = ((pattern.fullmatch(path.name), path) for path in Path(folder).glob("*_iter_*"))
    return {path: iteration for iteration, path in sorted((int(match[1]), path) for match, path in found if match)}
