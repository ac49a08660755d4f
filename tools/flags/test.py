"""The flags of `demitasse test`."""

import argparse

from . import COUNT, NET_HELP, add_machine, examples

SUMMARY = "score a trained net"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Average the outputs of a net's TEST phase over its data."
    parser.epilog = examples("demitasse test --net lenet --weights runs/lenet-1/final.caffemodel")
    add = parser.add_argument
    add("--net", required=True, metavar="FILE", help=NET_HELP)
    add("--weights", required=True, metavar="FILE", help="a .caffemodel, or several, with commas between")
    add("--iterations", type=COUNT, metavar="N", help="the number of batches (default: enough to cover the data)")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--json", action="store_true", help="print one JSON object")
    add_machine(parser)
