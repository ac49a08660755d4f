"""The flags of `demitasse convert idx`."""

import argparse

from . import examples
from .convert_images import add_database

SUMMARY = "put files in MNIST's format into an LMDB database"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write a pair of IDX files, gzipped or not, to an LMDB database, in their own order."
    parser.epilog = examples("demitasse convert idx train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz train_lmdb")
    parser.add_argument("images", help="an IDX file of shape (N, H, W) or (N, C, H, W)")
    parser.add_argument("labels", help="an IDX file of shape (N)")
    add_database(parser, "the database's folder")
    parser.add_argument("--classes", metavar="FILE", help="the names of the classes, one on each line")
