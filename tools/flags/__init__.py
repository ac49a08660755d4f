"""Each command's flags and help: a module with its `SUMMARY` and a function to `define` them. Here is what they share.

Only the standard library is imported, so that --help is quick.
"""

import argparse
import math
import sys
from collections.abc import Callable

NET_HELP = "a net's .prototxt, or the name of a net that comes with demitasse, such as lenet"


def add_machine(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--threads", type=COUNT, metavar="N", help="threads for the kernels (default: the cores that we may use)")
    add("--engine", choices=("kernels", "reference"), help="reference runs the layers' NumPy definitions")
    add("--gpu", action=_NoGpu, metavar="ID", help="has no effect; accepted for Caffe's scripts")


class _NoGpu(argparse.Action):
    def __call__(self, *_: object) -> None:
        print("note: --gpu has no effect: every layer runs on the CPU", file=sys.stderr)


def add_precision(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--precision", choices=("fp32", "bf16"), help="bf16 halves the memory of feature maps (default: fp32)")
    tune = "first time kernels for up to S seconds (default: 60), and remember the best for this processor"
    add("--tune", type=POSITIVE, nargs="?", const=60.0, metavar="S", help=tune)


def add_state(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--stage", type=names, action="extend", default=[], metavar="A,B", help="stages for the net's include rules")
    add("--level", type=LEVEL, metavar="N", help="the level for the net's include rules")


def add_exchange(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("under mpirun").add_argument
    add("--sync-bn", action="store_true", default=None, help="take batch-norm statistics from the batches of all ranks")
    add("--compress", choices=("none", "bf16"), help="send gradients as bfloat16, in half the bytes")
    add("--shard-update", choices=("auto", "on", "off"), help="let each rank update only a part of the weights")
    add("--stall-timeout", type=SECONDS, metavar="S", help="name a rank that others wait S seconds for (default: 600)")


def examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  {line}" for line in lines)


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def number(kind: Callable[[str], float], allowed: Callable[[float], bool], expected: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if allowed(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f'expected {expected}, not "{text}"')

    return parse


COUNT = number(int, lambda n: 0 < n < 2**31, "a whole number from 1 to 2147483647")
LEVEL = number(int, lambda n: abs(n) < 2**31, "a whole number")
SEED = number(int, lambda n: 0 <= n < 2**63, "a whole number from 0 to 2**63 - 1")
SECONDS = number(float, lambda x: 0 <= x < 1e9, "seconds, or 0 for no limit")
POSITIVE = number(float, lambda x: 0 < x < math.inf, "a number above 0")
