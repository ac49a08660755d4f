"""The flags and help of every command. Only the standard library is imported, so that --help is quick."""

import argparse
import math
from collections.abc import Callable
from typing import Any, NoReturn

_NET_HELP = "a net's .prototxt, or the name of a net that comes with demitasse, such as lenet"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)
        self.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")

    def error(self, message: str) -> NoReturn:
        from ..cluster.launch import leave_to_first_rank

        leave_to_first_rank(2)
        self.exit(2, f"error: {message}\nsee: {self.prog} --help\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print("demitasse", version("demitasse"))
        except PackageNotFoundError:
            print("demitasse, from a checkout that is not installed")
        parser.exit()


def main_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="demitasse", description="Train Caffe nets on CPUs.")
    parser.epilog = _examples("demitasse train --net lenet", "demitasse train --help")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, define in (
        ("train", "train a net", _train),
        ("test", "score a trained net", _test),
        ("time", "time each layer of a net, and its whole step", _time),
        ("bench", "time training steps beside PyTorch's", _bench),
        ("scale", "time training steps under mpirun, and project them to many nodes", _scale),
    ):
        define(commands.add_parser(name, help=summary))
    return parser


def train_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="train")
    parser.set_defaults(command="train")
    _train(parser)
    return parser


def _train(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Train a net with default settings, or as a solver file says. Ctrl-C saves a snapshot and stops."
    )
    parser.epilog = _examples(
        f"{parser.prog} --net lenet",
        f"{parser.prog} --net net.prototxt --epochs 30 --lr 0.05 --set weight_decay=1e-4",
        f"{parser.prog} --solver solver.prototxt --out run --snapshot run/net_iter_5000.solverstate",
        f"mpirun -n 4 {parser.prog} --net net.prototxt --global-batch 256",
    )
    add = parser.add_argument
    add("--net", metavar="FILE", help=f"{_NET_HELP}; replaces the solver's net")
    add("--solver", metavar="FILE", help="a solver's .prototxt")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--weights", metavar="FILE", help="start from this .caffemodel, or several, with commas between")
    start("--snapshot", metavar="FILE", help="resume from this .solverstate")
    add("--out", metavar="DIR", help="the folder for results and snapshots (default: a new runs/NAME-N)")
    add("--overwrite", action="store_true", help="allow replacing an earlier run's results")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--max-iter", type=_COUNT, metavar="N", help="train until N updates are done")
    length("--epochs", type=_POSITIVE, metavar="N", help="train until the data has been seen N times")
    batch = parser.add_mutually_exclusive_group().add_argument
    batch("--batch-size", type=_COUNT, metavar="N", help="replace the batch size of the training data, on each rank")
    batch("--global-batch", type=_COUNT, metavar="N", help="divide N samples for each update among the ranks")
    add("--lr", type=_POSITIVE, metavar="RATE", help="the learning rate, base_lr")
    add("--seed", type=_SEED, metavar="N", help="the seed of all that is random (default: a new one)")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="set any solver field; may be repeated")
    _add_machine(parser)
    _add_exchange(parser)


def _test(parser: argparse.ArgumentParser) -> None:
    parser.description = "Average the outputs of a net's TEST phase over its data."
    parser.epilog = _examples("demitasse test --net lenet --weights runs/lenet-1/final.caffemodel")
    add = parser.add_argument
    add("--net", required=True, metavar="FILE", help=_NET_HELP)
    add("--weights", required=True, metavar="FILE", help="a .caffemodel, or several, with commas between")
    add("--iterations", type=_COUNT, metavar="N", help="the number of batches (default: enough to cover the data)")
    add("--batch-size", type=_COUNT, metavar="N", help="replace the batch size")
    add("--json", action="store_true", help="print one JSON object")
    _add_machine(parser)


def _time(parser: argparse.ArgumentParser) -> None:
    parser.description = "Time each layer's forward and backward pass, name its kernels, and time the whole step."
    parser.epilog = _examples("demitasse time --net lenet", "demitasse time --net deploy.prototxt --phase test --json")
    add = parser.add_argument
    add("--net", required=True, metavar="FILE", help=_NET_HELP)
    add("--phase", type=str.lower, choices=("train", "test"), default="train", help="test times only the forward pass")
    add("--batch-size", type=_COUNT, metavar="N", help="replace the batch size")
    add("--iterations", type=_COUNT, metavar="N", help="take the best of N runs (default: 3 to 50, by their length)")
    add("--json", action="store_true", help="print one JSON object")
    _add_machine(parser)


def _bench(parser: argparse.ArgumentParser) -> None:
    parser.description = "Time a float32 SGD step on random data, here and in PyTorch at its best, in alternating runs."
    parser.epilog = _examples(
        "demitasse bench", "demitasse bench resnet50 net.prototxt --torch-python ~/torch-env/bin/python"
    )
    add = parser.add_argument
    add("nets", nargs="*", metavar="NET", help="a net's .prototxt, or a name such as resnet50 (default: nine nets)")
    add("--torch-python", metavar="PYTHON", help="a Python that has PyTorch (default: this one)")
    add("--compile", action="store_true", help="also try torch.compile, which needs a C++ compiler")
    add("--batch-size", type=_COUNT, metavar="N", help="replace the batch size")
    add("--rounds", type=_COUNT, default=2, metavar="N", help="runs of each contender (default: 2)")
    add("--seconds", type=_POSITIVE, default=2, metavar="S", help="the least length of a run (default: 2)")
    add("--json", action="store_true", help="print one JSON object")
    _add_machine(parser)


def _scale(parser: argparse.ArgumentParser) -> None:
    parser.description = "Under mpirun, time the ranks' step beside that of independent processes, and beside a model."
    parser.epilog = _examples("mpirun -n 2 demitasse scale --net resnet50")
    add = parser.add_argument
    add("--net", required=True, metavar="FILE", help=_NET_HELP)
    add("--batch-size", type=_COUNT, metavar="N", help="replace the batch size, on each rank")
    add("--rounds", type=_COUNT, default=7, metavar="N", help="take the median of N runs (default: 7)")
    add("--torch-python", metavar="PYTHON", help="also time DistributedDataParallel, in this Python with PyTorch")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="set a solver field; may be repeated")
    add("--json", action="store_true", help="print one JSON object")
    _add_machine(parser)
    _add_exchange(parser)


def _add_machine(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--threads", type=_COUNT, metavar="N", help="threads for the kernels (default: the cores that we may use)")
    add("--engine", choices=("kernels", "reference"), help="reference runs the layers' NumPy definitions")


def _add_exchange(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("under mpirun").add_argument
    add("--sync-bn", action="store_true", default=None, help="take batch-norm statistics from the batches of all ranks")
    add("--compress", choices=("none", "bf16"), help="send gradients as bfloat16, in half the bytes")
    add("--shard-update", choices=("auto", "on", "off"), help="let each rank update only a part of the weights")
    add("--stall-timeout", type=_SECONDS, metavar="S", help="name a rank that others wait S seconds for (default: 600)")


def _examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  {line}" for line in lines)


def _number(kind: Callable[[str], float], allowed: Callable[[float], bool], expected: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if allowed(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f'expected {expected}, not "{text}"')

    return parse


_COUNT = _number(int, lambda n: 0 < n < 2**31, "a whole number from 1 to 2147483647")
_SEED = _number(int, lambda n: 0 <= n < 2**63, "a whole number from 0 to 2**63 - 1")
_SECONDS = _number(float, lambda x: 0 <= x < 1e9, "seconds, or 0 for no limit")
_POSITIVE = _number(float, lambda x: 0 < x < math.inf, "a number above 0")
