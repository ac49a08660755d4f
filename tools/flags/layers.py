"""The flags of `demitasse layers`."""

import argparse

from . import examples

SUMMARY = "list the types of layers, or describe one"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "List the types of layers, or give the bottoms, tops, settings and dtypes of one."
    parser.epilog = examples("demitasse layers", "demitasse layers Convolution", "demitasse layers Cast --json")
    parser.add_argument("type", nargs="?", metavar="TYPE", help="a layer's type, such as Pooling")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print the type's entry as JSON, or all entries by their type")
    add("--markdown", action="store_true", help="print the layer reference, or the type's part of it")
