"""The entry points: `demitasse`, and `train`, which is short for `demitasse train`."""

import argparse
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress

from ..common.errors import DemitasseError, printable
from . import commands
from .arguments import Parser
from .commands import train as train_command
from .process import STDOUT, NamedOutput, flush_or_drop, prepare_streams

_FOR_MANY_RANKS = ("run", "scale", "test", "train")


def main(argv: Sequence[str] | None = None) -> int:
    """Run `demitasse` with these arguments, or the process's, and return its exit status."""
    return execute(main_parser(), argv)


def train(argv: Sequence[str] | None = None) -> int:
    """Run `train` with these arguments, or the process's, and return its exit status."""
    return execute(train_parser(), argv)


def main_parser() -> Parser:
    parser = Parser(prog="demitasse", description="Train Caffe nets on CPUs.")
    parser.examples("demitasse train --net lenet", "demitasse train --help")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f".{found.name}", commands.__name__)
        name = found.name.removesuffix("_").replace("_", "-")
        module.define(parser.add_command(name, module.__doc__, command=name, run=module.run))
    return parser


def train_parser() -> Parser:
    parser = Parser(prog="train")
    parser.set_defaults(command="train", run=train_command.run)
    train_command.define(parser)
    return parser


def execute(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Parse the arguments and run what they ask for. Bad input ends in a message and an exit status."""
    prepare_streams()
    try:
        with redirect_stdout(shown := io.StringIO()):  # argparse would ignore a failure to write the help.
            args = parser.parse_args(sys.argv[1:] if argv is None else argv)
    except SystemExit:
        try:
            print(shown.getvalue(), end="", file=NamedOutput(sys.stdout), flush=True)
        except OSError as error:
            return _fail(error)
        raise
    else:
        return _run(args)
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(ValueError):  # A script may have closed it.
                flush_or_drop(stream)


def _run(args: argparse.Namespace) -> int:
    from ..cluster import SharedError, World, join

    world, output = World(), NamedOutput(sys.stdout)
    try:
        world = join()
        if world.ranks > 1 and args.command not in _FOR_MANY_RANKS:
            if args.command in ("bench", "time"):
                fix = "leave out mpirun, or use: demitasse scale"
                raise SharedError(f"{args.command} measures one process", fix=fix)
            raise SharedError("this command runs in one process", fix="leave out mpirun")
        if args.threads:
            from ..kernels.runtime.team import set_threads

            set_threads(args.threads)
        if args.plugin:
            with world.together():
                _load_plugins(args.plugin)
        if args.dialect:  # Through the environment, it reaches scripts and the processes that they start.
            from ..proto.dialects.forks import set_dialect

            set_dialect(args.dialect)
        if args.command == "run":  # Other commands speak with one voice, but a script decides for itself.
            status: int | None = args.run(args)
        else:
            with redirect_stdout(io.StringIO() if world.rank else output):
                status = args.run(args)
        output.flush()
    except (DemitasseError, MemoryError, OSError, KeyboardInterrupt) as error:
        if isinstance(error, OSError) and hasattr(error, "__notes__"):  # A Python layer's, whose author needs the line.
            raise
        speaker = "" if isinstance(error, SharedError | KeyboardInterrupt) else f"rank {world.rank}: "
        world.abort(speaker + _describe(error), _status(error))
        return _fail(error)
    return status or 0


def _load_plugins(files: Sequence[str]) -> None:
    """Load plugins here, and in the processes that this one starts."""
    from ..layers.registry import PLUGIN_FILES, load_plugin

    for file in files:
        load_plugin(file)
    listed = [os.environ.get(PLUGIN_FILES), *map(os.path.abspath, files)]
    os.environ[PLUGIN_FILES] = os.pathsep.join(filter(None, listed))


def _fail(error: BaseException) -> int:
    """Say what went wrong, and give the exit status. A reader that has seen enough, as `head` has, needs no word."""
    if not (isinstance(error, BrokenPipeError) and error.filename == STDOUT):
        with suppress(OSError):
            print("error: " * isinstance(error, Exception) + _describe(error), file=sys.stderr)
    return _status(error)


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        place = f"cannot write to {STDOUT}" if error.filename == STDOUT else printable(str(error.filename or ""))
        return ": ".join(filter(None, [place, error.strerror]))
    if isinstance(error, MemoryError):
        return "there is not enough memory; try a smaller batch"
    return "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)


def _status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return 128 + signal.SIGINT
    return 128 + signal.SIGPIPE if isinstance(error, BrokenPipeError) else 1
