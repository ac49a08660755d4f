"""The entry points: `demitasse`, and `train`, which is short for `demitasse train`."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from .arguments import main_parser, train_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run `demitasse` with these arguments, or the process's, and return its exit status."""
    return _run(main_parser().parse_args(argv))


def train(argv: Sequence[str] | None = None) -> int:
    """Run `train` with these arguments, or the process's, and return its exit status."""
    return _run(train_parser().parse_args(argv))


def _run(args: argparse.Namespace) -> int:
    from ..proto import DemitasseError

    try:
        if args.threads:
            from ..kernels.team import set_threads

            set_threads(args.threads)
        status: int = importlib.import_module(f".{args.command}", __package__).run(args)
        sys.stdout.flush()
    except DemitasseError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: there is not enough memory; try a smaller batch", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader has gone, as in `| head`. Without this, the flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
