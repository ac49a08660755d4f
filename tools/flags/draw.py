"""The flags of `demitasse draw`."""

import argparse

from . import examples
from .check import add_net

SUMMARY = "draw a net with its shapes, before or after fusion"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Draw a net with the shapes of its blobs. A .png, .svg or .pdf needs Graphviz; a .dot does not.\n"
        "It needs no data, and never imports the module of a Python layer."
    )
    parser.epilog = examples(
        "demitasse draw --net lenet --out lenet.png",
        "demitasse draw --net deploy.prototxt --fused --direction LR --out fused.svg",
    )
    add_net(parser)
    add = parser.add_argument
    add("--out", metavar="FILE", help="a .png, .svg, .pdf or .dot (default: print the .dot)")
    add("--fused", action="store_true", help="rewrite the net, and put the layers that share a kernel in one box")
    directions = ("TB", "BT", "LR", "RL")
    add("--direction", "--rankdir", type=str.upper, choices=directions, default="TB", help="default: top to bottom")
