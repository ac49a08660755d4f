"""The flags of `demitasse convert images`, and those that it shares with the other converters of data."""

import argparse
import re

from . import COUNT, SEED, examples, number

SUMMARY = "put class folders, or a list of images, into an LMDB database"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write images to an LMDB database, in random order and with the names of their classes."
    parser.epilog = examples(
        "demitasse convert images photos data --shorter-side 256 --test-share 0.1",
        "demitasse convert images train.txt train_lmdb --root images --resize 256x256",
    )
    add = parser.add_argument
    add("source", help="a folder with a folder of images for each class, or a list of `path label` lines")
    add_database(parser, "the database's folder; with --test-share, the folder for two databases, train and test")
    sizes = parser.add_mutually_exclusive_group().add_argument
    sizes("--resize", type=size, metavar="HxW", help="give every image this height and width")
    sizes("--shorter-side", type=COUNT, metavar="N", help="resize, keeping the proportions")
    share = number(float, lambda x: 0 <= x < 1, "a number from 0 to below 1")
    add("--test-share", type=share, default=0, metavar="X", help="set this share of each class aside for testing")
    add("--store", choices=("raw", "jpeg", "png"), help="default: raw with --resize, otherwise each file's own kind")
    add("--classes", metavar="FILE", help="the names of the classes, one on each line, in the order of their numbers")
    add("--keep-order", action="store_true", help="do not shuffle")
    add("--seed", type=SEED, default=0, metavar="N", help="for the shuffle and the split (default: 0)")
    add("--skip-damaged", action="store_true", help="leave out, with a warning, images that cannot be read")
    add_reading(parser)


def add_database(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("out", help=meaning)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier database, once the new one is whole"
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--root", metavar="DIR", help="the folder that a list's paths start from")
    add("--gray", action="store_true", help="one channel, in place of blue, green and red")
    add("--threads", type=COUNT, metavar="N", help="threads that decode (default: the cores that we may use)")


def size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,8})(?:[xX,]([1-9]\d{0,8}))?", text)):
        raise argparse.ArgumentTypeError(f'expected a height and a width, such as 256x256, not "{text}"')
    return int(match[1]), int(match[2] or match[1])
