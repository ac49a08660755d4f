"""The flags of `demitasse predict`."""

import argparse
import math
import re

from . import COUNT, add_machine, examples
from .test import add_trained

SUMMARY = "classify images with a trained net, or extract features"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Print the most likely classes of images. A training net needs no changes: its losses are left out,\n"
        "and images are prepared as its data layer prepares them for a test."
    )
    parser.epilog = examples(
        "demitasse predict --net runs/pets-1 cat.jpg",
        "demitasse predict --net runs/pets-1 --blob pool5 --out features.npy photos/",
        "demitasse predict --net deploy.prototxt --weights trained.caffemodel --mean 104,117,123 --resize 256 cat.jpg",
    )
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE", help="image files, or folders to search for them")
    add_trained(parser)
    add("--top", type=COUNT, default=5, metavar="N", help="how many classes to show for each image (default: 5)")
    add("--blob", metavar="NAME", help="the blob to use (default: the net's answer)")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print a JSON list with an object for each image")
    form("--csv", action="store_true", help="print a row for each image and class")
    form("--out", metavar="FILE", help="write the blob as .npy, .npz, .csv, .json or .png, and list the images")
    add("--batch-size", type=COUNT, default=16, metavar="N", help="images in one pass (default: 16)")
    add_machine(parser)
    add_preparation(parser)


def add_preparation(parser: argparse.ArgumentParser) -> None:
    text = "By default as in training. If the model does not say: stretched to the input, BGR, from 0 to 255."
    group = parser.add_argument_group("preprocessing", text)
    add, order = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--resize", type=_size, metavar="N|HxW", help="resize the shorter side, or both, then crop the centre")
    order("--rgb", action="store_true", help="order the channels red, green, blue")
    order("--bgr", action="store_true", help="order them blue, green, red")
    add("--range", type=_range, metavar="A,B", help="the values of black and white, as in 0,1 or --range=-1,1")
    add("--mean", metavar="A,B,C|FILE", help="subtract these values, or the image in a .binaryproto or .npy file")
    add("--scale", type=_factors, metavar="A[,B,C]", help="then multiply by these, as in 0.017 or 1/255")


def _size(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d{0,4}(x[1-9]\d{0,4})?", text):
        raise argparse.ArgumentTypeError(f'expected a size such as 256 or 256x320, not "{text}"')
    return [int(side) for side in text.split("x")]


def _range(text: str) -> list[float]:
    if len(ends := _factors(text)) != 2 or not 1e-30 < abs(ends[1] - ends[0]) < 1e30:
        raise argparse.ArgumentTypeError(f'expected two different numbers, such as 0,1, not "{text}"')
    return ends


def _factors(text: str) -> list[float]:
    try:
        parts = [part.partition("/") for part in text.split(",")]
        if all(map(math.isfinite, factors := [float(above) / float(below or 1) for above, _, below in parts])):
            return factors
    except (ValueError, ZeroDivisionError):
        pass
    raise argparse.ArgumentTypeError(f'expected numbers such as 0.017 or 1/255, not "{text}"')
