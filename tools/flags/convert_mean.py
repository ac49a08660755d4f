"""The flags of `demitasse convert mean`."""

import argparse

from . import examples
from .convert_images import add_reading, size

SUMMARY = "compute the mean of a set of images"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print the mean and the scale of each channel, and perhaps write the mean image."
    parser.epilog = examples("demitasse convert mean data/train", "demitasse convert mean train_lmdb mean.binaryproto")
    add = parser.add_argument
    add("source", help="a database, a list of images or a folder of class folders")
    add("out", nargs="?", help="a .binaryproto or .npy file for the mean image")
    add("--overwrite", action="store_true", help="replace an earlier file")
    add("--resize", type=size, metavar="HxW", help="resize image files, as new_height and new_width do")
    add_reading(parser)
