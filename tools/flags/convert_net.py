"""The flags of `demitasse convert net`."""

import argparse

from . import examples
from .check import add_shapes

SUMMARY = "write a net of any dialect as a current Caffe net"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Write a GxM, Intel Caffe or old Caffe net as one that BVLC Caffe loads. Settings that Caffe lacks are said "
        "with its own layers, or else dropped or kept with a warning. Layers keep their names, so weights still fit."
    )
    parser.epilog = examples(
        "demitasse convert net gxm.prototxt caffe.prototxt",
        "demitasse convert net deploy.prototxt rewritten.prototxt --optimize",
    )
    add = parser.add_argument
    add("source", metavar="IN", help="a .prototxt file, or the name of a net in the zoo")
    add("target", metavar="OUT", help="the .prototxt file to write, or - for the standard output")
    add("--exact", action="store_true", help="keep every setting as demitasse spells it, even if Caffe lacks it")
    add("--optimize", action="store_true", help="apply the rewrites that `demitasse check --explain` lists")
    add_shapes(parser)
