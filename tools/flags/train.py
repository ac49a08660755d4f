"""The flags of `demitasse train`."""

import argparse

from . import COUNT, NET_HELP, POSITIVE, SEED, add_exchange, add_machine, examples

SUMMARY = "train a net"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Train a net with default settings, or as a solver file says. Ctrl-C saves a snapshot and stops."
    )
    parser.epilog = examples(
        f"{parser.prog} --net lenet",
        f"{parser.prog} --net net.prototxt --epochs 30 --lr 0.05 --set weight_decay=1e-4",
        f"{parser.prog} --solver solver.prototxt --out run --snapshot run/net_iter_5000.solverstate",
        f"mpirun -n 4 {parser.prog} --net net.prototxt --global-batch 256",
    )
    add = parser.add_argument
    add("--net", metavar="FILE", help=f"{NET_HELP}; replaces the solver's net")
    add("--solver", metavar="FILE", help="a solver's .prototxt")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--weights", metavar="FILE", help="start from this .caffemodel, or several, with commas between")
    start("--snapshot", metavar="FILE", help="resume from this .solverstate")
    add("--out", metavar="DIR", help="the folder for results and snapshots (default: a new runs/NAME-N)")
    add("--overwrite", action="store_true", help="allow replacing an earlier run's results")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--max-iter", type=COUNT, metavar="N", help="train until N updates are done")
    length("--epochs", type=POSITIVE, metavar="N", help="train until the data has been seen N times")
    batch = parser.add_mutually_exclusive_group().add_argument
    batch("--batch-size", type=COUNT, metavar="N", help="replace the batch size of the training data, on each rank")
    batch("--global-batch", type=COUNT, metavar="N", help="divide N samples for each update among the ranks")
    add("--lr", type=POSITIVE, metavar="RATE", help="the learning rate, base_lr")
    add("--seed", type=SEED, metavar="N", help="the seed of all that is random (default: a new one)")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="set any solver field; may be repeated")
    add_machine(parser)
    add_exchange(parser)
