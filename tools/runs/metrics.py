"""A run's record of its reports: metrics.jsonl, and TensorBoard's events."""

import importlib.util
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...common.errors import DemitasseError, locate, notice
from ...common.files import write_atomically
from ...nets.run_folder import METRICS, Run
from ...solvers import Listener, Report, Solver
from ...solvers.snapshots.store import remove
from ..printing import outputs_as_json

Record = dict[str, Any]


class Recorder(Listener):
    """Keeps a run's folder up to date with a solver that goes on from `iteration`, on rank 0.

    `tested` tells whether the test of that iteration has been reported already.
    """

    background_snapshots = True

    def __init__(self, run: Run, solver: Solver, iteration: int, *, tested: bool, tensorboard: bool = False) -> None:
        self._run, self._ranks, self._test_nets = run, solver.ranks, len(solver.test_nets)
        self._log = MetricsLog(run, iteration, tested=tested, tensorboard=tensorboard)

    def on_report(self, report: Report) -> None:
        record: Record = {"iter": report.iter, "phase": report.phase}
        if report.phase == "train":
            extras: Record = {"lr": float(f"{report.rate:.7g}"), "average_loss": float(f"{report.loss:.7g}")}
            if self._ranks > 1:
                extras["wait_ms"] = round(report.waited * 1e3, 3)
        else:
            extras = {"test_net": report.test_net} if self._test_nets > 1 else {}
        # A blob keeps its name unless a key of ours has it.
        outputs = outputs_as_json(report.outputs)
        outputs = {f"blob/{name}" if name in record | extras else name: value for name, value in outputs.items()}
        self._log.append(record | outputs | extras)

    def on_snapshot(self, state: Path) -> None:
        self._log.flush(sync=True)  # A run that resumes from here will not make these reports again.
        if state.name in self._run.superseded:
            self._run.superseded.remove(state.name)
            with suppress(DemitasseError):  # At worst, a run resumes from the snapshot before.
                self._run.save()

    def finish(self, iteration: int, *, out_of_patience: int) -> None:
        """Mark the run as finished, once its final weights are saved."""
        self._log.flush(sync=True)
        self._run.finished_at, self._run.out_of_patience = iteration, out_of_patience
        self._run.save()

    def close(self) -> None:
        self._log.close()


class MetricsLog:
    """Writes metrics.jsonl. It drops the reports after `iteration`, and its test unless `tested`: those come again."""

    def __init__(self, run: Run, iteration: int, *, tested: bool, tensorboard: bool) -> None:
        self._path = run.folder / METRICS
        kept = [r for r in run.metrics() if (r["iter"], r["phase"] == "test") <= (iteration, tested)]
        content = b"".join(map(_line, kept))
        write_atomically(self._path, content)
        self._length, self._unwritten = len(content), b""
        self._events = _Events(run.folder) if tensorboard else None
        if self._events:
            self._events.add(*kept)

    def append(self, record: Record) -> None:
        self._unwritten += _line(record)
        self.flush()
        if self._events:
            self._events.add(record)

    def flush(self, *, sync: bool = False) -> None:
        """Write the pending lines. What a full disk refuses waits for the next time."""
        with _surviving(self._path), open(self._path, "ab") as file:
            if file.tell() > self._length:
                file.truncate(self._length)
            file.write(self._unwritten)
            file.flush()
            self._length, self._unwritten = self._length + len(self._unwritten), b""
            if sync:
                os.fsync(file.fileno())

    def close(self) -> None:
        self.flush(sync=True)
        if self._events:
            self._events.close()


class _Events:
    """Writes TensorBoard's events to a new file. tensorboardX's SummaryWriter would block for ever on a full disk."""

    def __init__(self, folder: Path) -> None:
        from tensorboardX.record_writer import RecordWriter

        remove(event_files(folder))
        self.path = folder.absolute() / f"events.out.tfevents.{int(time.time())}.demitasse"
        write_atomically(self.path, b"")  # For its error message.
        self._file = RecordWriter(str(self.path))
        self._write(file_version="brain.Event:2")

    def add(self, *records: Record) -> None:
        for record in records:
            group = f"{record['phase']}{record.get('test_net', '')}"
            names = [key for key, x in record.items() if isinstance(x, int | float) and key not in ("iter", "test_net")]
            values = [{"tag": f"{group}/{name}", "simple_value": record[name]} for name in names]
            with _surviving(self.path):
                self._write(step=record["iter"], summary={"value": values})

    def close(self) -> None:
        with _surviving(self.path):
            self._file.close()

    def _write(self, **fields: object) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._file.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()


def check_tensorboard() -> None:
    if not importlib.util.find_spec("tensorboardX"):
        raise DemitasseError("--tensorboard needs the package tensorboardX", fix="pip install 'demitasse[plot]'")


def event_files(folder: Path) -> list[Path]:
    return list(folder.glob("events.out.tfevents.*.demitasse"))


def _line(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


@contextmanager
def _surviving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        notice(locate(f"cannot write the file: {error.strerror}; training goes on", at=path))
