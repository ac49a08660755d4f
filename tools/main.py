"""The entry points: `demitasse`, and `train`, which is short for `demitasse train`."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout

from .arguments import main_parser, train_parser

_FOR_MANY_RANKS = ("run", "scale", "test", "train")


def main(argv: Sequence[str] | None = None) -> int:
    """Run `demitasse` with these arguments, or the process's, and return its exit status."""
    return _run(main_parser().parse_args(_own_arguments() if argv is None else argv))


def train(argv: Sequence[str] | None = None) -> int:
    """Run `train` with these arguments, or the process's, and return its exit status."""
    return _run(train_parser().parse_args(_own_arguments() if argv is None else argv))


def _own_arguments() -> list[str]:
    """Under an ASCII locale, Python can neither open nor print a name with an accent. So start again in UTF-8."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    return sys.argv[1:]


def _run(args: argparse.Namespace) -> int:
    from ..cluster import SharedError, World, join
    from ..proto import DemitasseError

    world = World()
    try:
        world = join()
        if world.ranks > 1 and args.command not in _FOR_MANY_RANKS:
            if args.command in ("bench", "time"):
                fix = "leave out mpirun, or use: demitasse scale"
                raise SharedError(f"{args.command} measures one process", fix=fix)
            raise SharedError("this command runs in one process", fix="leave out mpirun")
        if args.threads:
            from ..kernels.team import set_threads

            set_threads(args.threads)
        with redirect_stdout(io.StringIO()) if world.rank else nullcontext():
            status: int = importlib.import_module(f".{args.command}", __package__).run(args)
        sys.stdout.flush()
    except (DemitasseError, MemoryError) as error:
        message = str(error) if isinstance(error, DemitasseError) else "there is not enough memory; try a smaller batch"
        world.abort(message if isinstance(error, SharedError) else f"rank {world.rank}: {message}")
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        world.abort("interrupted", 128 + signal.SIGINT)
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader has gone, as in `| head`. Without this, the flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
