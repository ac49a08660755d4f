"""The flags of `demitasse time`."""

import argparse

from . import COUNT, NET_HELP, add_machine, add_precision, add_state, examples

SUMMARY = "time each layer of a net, and its whole step"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Time each layer's forward and backward pass, name its kernels, and time the whole step."
    parser.epilog = examples("demitasse time --net lenet", "demitasse time --net deploy.prototxt --phase test --json")
    add = parser.add_argument
    add("--net", "--model", required=True, metavar="FILE", help=NET_HELP)
    add("--phase", type=str.lower, choices=("train", "test"), default="train", help="test times only the forward pass")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--iterations", type=COUNT, metavar="N", help="take the best of N runs (default: 3 to 50, by their length)")
    add("--json", action="store_true", help="print one JSON object")
    add_state(parser)
    add_precision(parser)
    add_machine(parser)
