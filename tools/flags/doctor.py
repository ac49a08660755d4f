"""The flags of `demitasse doctor`."""

import argparse

from . import examples

SUMMARY = "report the processor, target, threads, MPI and cache"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Report what demitasse finds on this machine, and run a small kernel to see that it works."
    parser.epilog = examples("demitasse doctor", "demitasse doctor --json")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
