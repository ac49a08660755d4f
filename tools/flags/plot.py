"""The flags of `demitasse plot`."""

import argparse

from . import examples

SUMMARY = "draw the loss, accuracy and rate of runs"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Draw how training went, for one run or several together. A run may still be going."
    parser.epilog = examples("demitasse plot runs/lenet-1", "demitasse plot runs/lenet-* --log --out lenet.svg")
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="run folders")
    add("--out", "-o", metavar="FILE", help="a .png or .svg (default: plot.png, in the run's folder if there is one)")
    add("--log", action="store_true", help="draw the loss on a logarithmic scale")
    add("--epochs", action="store_true", help="count epochs, not iterations")
