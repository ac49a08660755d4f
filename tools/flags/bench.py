"""The flags of `demitasse bench`."""

import argparse

from . import COUNT, POSITIVE, add_machine, add_precision, examples
from .check import add_shapes

SUMMARY = "time training beside PyTorch, or inference beside ONNX Runtime"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Time an SGD step on random data, here and in PyTorch at its best in float32, in alternating runs.\n"
        "A net without a loss gets one. With --inference, time the forward pass here and in ONNX Runtime."
    )
    parser.epilog = examples(
        "demitasse bench",
        "demitasse bench resnet50 net.prototxt --torch-python ~/torch-env/bin/python",
        "demitasse bench resnet50 --inference --batch-size 1",
    )
    add = parser.add_argument
    add("nets", nargs="*", metavar="NET", help="a net's .prototxt, or a name such as resnet50 (default: nine nets)")
    add("--torch-python", metavar="PYTHON", help="a Python that has PyTorch (default: this one)")
    add("--compile", action="store_true", help="also try torch.compile, which needs a C++ compiler")
    add("--inference", action="store_true", help="time the net's deploy form; needs onnxruntime and the onnx extra")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--rounds", type=COUNT, default=2, metavar="N", help="runs of each contender (default: 2)")
    add("--seconds", type=POSITIVE, default=2, metavar="S", help="the least length of a run (default: 2)")
    add("--json", action="store_true", help="print one JSON object")
    add_shapes(parser)
    add_precision(parser)
    add_machine(parser)
