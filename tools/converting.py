"""What the commands that write databases share."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ..data.convert.lmdb_writer import DataSet, write_data_set
from ..proto import printable
from .formats import check_folder_name


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Give a function to count samples with. A terminal shows a bar, and a log a line for each tenth of a long job."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    shown = sys.stderr.isatty()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not shown) as bar:
        task = bar.add_task("reading", total=total)
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if shown:
                bar.update(task, completed=done)
            elif 10 * done // total > 10 * (done - count) // total and (bar.tasks[0].elapsed or 0) > 5:
                print(f"{done:,} of {total:,}", file=sys.stderr)

        yield advance


def write(data: DataSet, args: argparse.Namespace) -> int:
    """Write the databases where the arguments say, and report them."""
    check_folder_name(out := Path(args.out), "an LMDB database")
    with _terminable(), progress(sum(part.size for part in data.parts)) as advance:
        counts = write_data_set(data, out, overwrite=args.overwrite, advance=lambda: advance(1))
    for part, count in zip(data.parts, counts, strict=True):
        left_out = f" ({part.size - count:,} left out)" if count < part.size else ""
        print(f"{printable(str(out / part.name))}: {count:,} record{'s' * (count != 1)}{left_out}")
    if data.classes:
        names = ", ".join(data.classes[:10]) + ", ..." * (len(data.classes) > 10)
        print(f"{len(data.classes):,} classes, numbered from 0: {printable(names)}")
    return 0


@contextlib.contextmanager
def _terminable() -> Iterator[None]:
    """Let SIGTERM unwind as Ctrl-C does, so that the unfinished files are removed."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
