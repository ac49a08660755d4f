"""The flags of `demitasse convert cifar`."""

import argparse

from . import examples
from .convert_images import add_database

SUMMARY = "put CIFAR-10 or CIFAR-100 into LMDB databases"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Write the binary version of CIFAR-10 or CIFAR-100 to two LMDB databases, in RGB as Caffe does."
    )
    parser.epilog = examples("demitasse convert cifar cifar-10-binary.tar.gz cifar10")
    parser.add_argument("source", help="the downloaded .tar.gz, or the folder that holds its .bin files")
    add_database(parser, "the folder for the databases train and test")
    parser.add_argument("--coarse", action="store_true", help="use the 20 coarse classes of CIFAR-100")
