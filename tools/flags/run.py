"""The flags of `demitasse run`."""

import argparse

from . import add_machine, examples

SUMMARY = "run a Python script that says `import caffe`"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Run a script as python would, with `import caffe` giving demitasse."
    parser.epilog = examples("demitasse run classify.py cat.jpg scores.npy", "demitasse run -m unittest discover")
    add = parser.add_argument
    add("-m", dest="module", action="store_true", help="SCRIPT is the name of a module, as for python -m")
    add_machine(parser)
    add("script", metavar="SCRIPT", help="a Python file; flags of this command come before it")
    add("arguments", nargs=argparse.REMAINDER, metavar="...", help="the script's own arguments").required = False
