"""The flags of `demitasse scale`."""

import argparse

from . import COUNT, NET_HELP, add_exchange, add_machine, examples

SUMMARY = "time training steps under mpirun, and project them to many nodes"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Under mpirun, time the ranks' step beside that of independent processes, and beside a model."
    parser.epilog = examples("mpirun -n 2 demitasse scale --net resnet50")
    add = parser.add_argument
    add("--net", required=True, metavar="FILE", help=NET_HELP)
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size, on each rank")
    add("--rounds", type=COUNT, default=7, metavar="N", help="take the median of N runs (default: 7)")
    add("--torch-python", metavar="PYTHON", help="also time DistributedDataParallel, in this Python with PyTorch")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="set a solver field; may be repeated")
    add("--json", action="store_true", help="print one JSON object")
    add_machine(parser)
    add_exchange(parser)
