"""The parser of the command line, and the flags that several commands share. It needs only the standard library."""

import argparse
import difflib
import math
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from .. import __version__

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """An argument parser that takes Caffe's spellings of flags, and suggests the right word for a misspelt one."""

    def __init__(self, **options: Any) -> None:
        self.flags: list[str] = []
        self.commands: Any = None
        self._switches: set[str] = set()
        self._passes_on = False  # Whether the last arguments belong to another program.
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)
        version = f"demitasse {__version__}"
        self.add_argument("--version", action="version", version=version, help="show the version and exit")
        self.set_defaults(plugin=[], threads=None, dialect=None)

    def add_argument(self, *names: str, group: Any = None, **options: Any) -> Any:
        self.flags += [name for name in names if name.startswith("-")]
        self._passes_on |= options.get("nargs") == argparse.REMAINDER
        return group.add_argument(*names, **options) if group else super().add_argument(*names, **options)

    def add_switch(self, name: str, meaning: str) -> None:
        """Add a flag that is on or off. As in Caffe, it may also be `--name=true`, `--name=false` or `--noname`."""
        self._switches.add(name)
        self.add_argument(name, type=_switch, nargs="?", default=False, metavar="BOOL", help=meaning)

    def examples(self, *lines: str) -> None:
        """End the help with these command lines."""
        self.epilog = "examples:\n" + "\n".join(f"  {line}" for line in lines)

    def section(self, title: str, text: str | None = None) -> partial[argparse.Action]:
        """Give a function that adds flags under this heading of the help."""
        return partial(self.add_argument, group=self.add_argument_group(title, text))

    def exclusive(self, section: partial[argparse.Action] | None = None) -> partial[argparse.Action]:
        """Give a function that adds flags of which only one may be used."""
        parent = section.keywords["group"] if section else self
        return partial(self.add_argument, group=parent.add_mutually_exclusive_group())

    def add_command(self, name: str, doc: str | None, **defaults: object) -> "Parser":
        """Add a subcommand. The first line of the docstring `doc` becomes its summary in the list of commands."""
        self.commands = self.commands or self.add_subparsers(required=True, metavar="COMMAND")
        summary = (doc or "").partition("\n")[0].removesuffix(".")
        command: Parser = self.commands.add_parser(name, help=summary[:1].lower() + summary[1:])
        command.set_defaults(**defaults)
        return command

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self.commands:
            if args and not args[0].startswith("-") and args[0] not in self.commands.choices:
                self.error(f'there is no command "{args[0]}"{_guess(args[0], self.commands.choices)}')
        elif not self._passes_on:
            end = args.index("--") if "--" in args else len(args)
            args = [*map(self._respelled, args[:end]), *args[end:]]
        return super().parse_known_args(args, namespace)

    def _respelled(self, word: str) -> str:
        """Take Caffe's `-sigint_effect` for `--sigint-effect`, and refuse a flag that is unknown either way."""
        if not (match := re.fullmatch(r"(--?([a-zA-Z][\w-]*))(=.*)?", word, re.DOTALL)):
            return word
        name = match[2].replace("_", "-")
        if name.startswith("no") and f"--{name[2:]}" in self._switches and not match[3]:
            return f"--{name[2:]}=false"
        if not (flag := next((flag for flag in self.flags if flag.lstrip("-") == name), None)):
            self.error(f"unknown flag {match[1]}{_guess('--' + name, self.flags)}")
        return flag + (match[3] or "=true" * (flag in self._switches))

    def error(self, message: str) -> NoReturn:
        from ..cluster.joining import leave_to_first_rank

        leave_to_first_rank(2)
        self.exit(2, f"error: {message}\nsee: {self.prog} --help\n")


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "t", "yes", "y", "1", "false", "f", "no", "n", "0"):
        raise argparse.ArgumentTypeError(f'"{text}" is not true or false')
    return text[0] in "tTyY1"


def _guess(word: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {guess}?" for guess in difflib.get_close_matches(word.lower(), list(known), n=1))


NET_HELP = "a net's .prototxt, or the name of a net that comes with demitasse, such as lenet"


def add_machine(parser: Parser) -> None:
    add = parser.add_argument
    add("--threads", type=COUNT, metavar="N", help="threads for the kernels (default: the cores that we may use)")
    add("--engine", choices=("kernels", "reference"), help="reference runs the layers' NumPy definitions")
    add("--gpu", action=_NoGpu, metavar="ID", help="has no effect; accepted for Caffe's scripts")


class _NoGpu(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, value: object, flag: object = None) -> None:
        namespace.gpu = value
        print("note: --gpu has no effect: every layer runs on the CPU", file=sys.stderr)


def add_precision(parser: Parser) -> None:
    add = parser.add_argument
    add("--precision", choices=("fp32", "bf16"), help="bf16 halves the memory of feature maps (default: fp32)")
    tune = "first time kernels for up to S seconds (default: 60), and remember the best for this processor"
    add("--tune", type=POSITIVE, nargs="?", const=60.0, metavar="S", help=tune)


def add_state(parser: Parser) -> None:
    add = parser.add_argument
    stages = "stages for the net's include rules"
    add("--stage", type=re.compile("[^,]+").findall, action="extend", default=[], metavar="A,B", help=stages)
    add("--level", type=LEVEL, metavar="N", help="the level for the net's include rules")
    add_plugin(parser)
    add_dialect(parser)


def add_plugin(parser: Parser) -> None:
    text = "a Python file that adds layers; may be repeated"
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE", help=text)


def add_dialect(parser: Parser) -> None:
    text = "the fork of Caffe that the net was written for, such as hed; caffe for none (default: as its types reveal)"
    parser.add_argument("--dialect", metavar="FORK", help=text)


def add_exchange(parser: Parser) -> None:
    add = parser.section("under mpirun")
    add("--sync-bn", action="store_true", default=None, help="take batch-norm statistics from the batches of all ranks")
    add("--compress", choices=("none", "bf16"), help="send gradients as bfloat16, in half the bytes")
    add("--shard-update", choices=("auto", "on", "off"), help="let each rank update only a part of the weights")
    add("--stall-timeout", type=SECONDS, metavar="S", help="name a rank that others wait S seconds for (default: 600)")


def checked(parse: Callable[[str], T], allowed: Callable[[T], object], expected: str) -> Callable[[str], T]:
    """Make the type of a flag: its text must parse, and the value must be allowed."""

    def convert(text: str) -> T:
        with suppress(ValueError, ZeroDivisionError):
            if allowed(value := parse(text)):
                return value
        raise argparse.ArgumentTypeError(f'expected {expected}, not "{text}"')

    return convert


def _sides(text: str) -> list[int]:
    return [int(side) for side in re.split("[xX,]", text, maxsplit=1)]


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, extents = text.rpartition("=")
    return name, tuple(map(int, extents.split(","))) if extents else ()


def fractions(text: str) -> list[float]:
    return [float(above) / float(below or 1) for above, _, below in (part.partition("/") for part in text.split(","))]


COUNT = checked(int, lambda n: 0 < n < 2**31, "a whole number from 1 to 2147483647")
LEVEL = checked(int, lambda n: abs(n) < 2**31, "a whole number")
SEED = checked(int, lambda n: 0 <= n < 2**63, "a whole number from 0 to 2**63 - 1")
SECONDS = checked(float, lambda x: 0 <= x < 1e9, "seconds, or 0 for no limit")
POSITIVE = checked(float, lambda x: 0 < x < math.inf, "a number above 0")


def add_net(parser: Parser) -> None:
    """Add the flags that choose a net and give it shapes."""
    add = parser.add_argument
    add("--net", "--model", required=True, metavar="FILE", help="a .prototxt, a run folder, or a name such as lenet")
    add("--phase", type=str.lower, choices=("train", "test"), help="default: train if that has a loss, otherwise test")
    add_shapes(parser)
    add_state(parser)


def add_shapes(parser: Parser, text: str = "") -> None:
    text = (
        text or "the shape of an input, or of a top of a data layer or Python layer; BLOB= is a scalar; may be repeated"
    )
    parser.add_argument("--shape", type=_SHAPE, action="append", default=[], metavar="BLOB=N,C,H,W", help=text)


def add_trained(parser: Parser) -> None:
    """Add the flags that name a trained net."""
    add = parser.add_argument
    add(
        "--net",
        "--model",
        required=True,
        metavar="FILE",
        help="a folder from train or import, a .prototxt, or a name such as lenet",
    )
    add("--weights", metavar="FILE", help="a .caffemodel, or several with commas between (default: the folder's)")
    add("--labels", metavar="FILE", help="the names of the classes, one on each line (default: the model's)")
    add_state(parser)


def add_preparation(parser: Parser) -> None:
    text = "By default as in training. If the model does not say: stretched to the input, BGR, from 0 to 255."
    add = parser.section("preprocessing", text)
    order = parser.exclusive(add)
    add("--resize", type=_RESIZE, metavar="N|HxW", help="resize the shorter side, or both, then crop the centre")
    order("--rgb", action="store_true", help="order the channels red, green, blue")
    order("--bgr", action="store_true", help="order them blue, green, red")
    add("--range", type=_RANGE, metavar="A,B", help="the values of black and white, as in 0,1 or --range=-1,1")
    add("--mean", metavar="A,B,C|FILE", help="subtract these values, or the image in a .binaryproto or .npy file")
    add("--scale", type=_FACTORS, metavar="A[,B,C]", help="then multiply by these, as in 0.017 or 1/255")


SIZE = checked(
    lambda text: tuple(_sides(text) * 2)[:2],
    lambda size: 0 < min(size) <= max(size) < 2**31,
    "a height and a width, such as 256x256",
)
_RESIZE = checked(_sides, lambda sides: 0 < min(sides) <= max(sides) < 10**5, "a size such as 256 or 256x320")
_SHAPE = checked(
    _named_shape, lambda blob: blob[0] and min(blob[1], default=1) > 0, "a blob and its extents, as in data=1,3,224,224"
)
_FACTORS = checked(fractions, lambda factors: all(map(math.isfinite, factors)), "numbers such as 0.017 or 1/255")
_RANGE = checked(
    _FACTORS,
    lambda ends: len(ends) == 2 and 1e-30 < abs(ends[1] - ends[0]) < 1e30,
    "two different numbers, such as 0,1",
)
