"""The flags of `demitasse export`."""

import argparse

from . import COUNT, examples
from .check import add_shapes
from .predict import add_preparation
from .test import add_trained

SUMMARY = "write a trained net as ONNX"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write a net and its weights as one ONNX file. A training net needs no changes."
    parser.epilog = examples(
        "demitasse export --net runs/pets-1 --out pets.onnx",
        "demitasse export --net deploy.prototxt --weights fcn.caffemodel --shape data=1,3,480,640 --out fcn.onnx",
    )
    add_trained(parser)
    add = parser.add_argument
    add("--out", required=True, metavar="FILE", help="the .onnx file to write")
    add(
        "--blob",
        action="append",
        default=[],
        metavar="NAME",
        help="an output, in place of the net's answer; repeatable",
    )
    add("--batch-size", type=COUNT, metavar="N", help="fix the batch size (default: any)")
    add_shapes(parser)
    add_preparation(parser)
