"""The flags of `demitasse test`."""

import argparse

from . import COUNT, add_machine, add_state, examples

SUMMARY = "score a trained net"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Average the outputs of a net's TEST phase over its data, and score each class."
    parser.epilog = examples(
        "demitasse test --net runs/lenet-1",
        "demitasse test --model train_val.prototxt --weights trained.caffemodel --iterations 100",
    )
    add_trained(parser)
    add = parser.add_argument
    add("--iterations", type=COUNT, metavar="N", help="the number of batches (default: each sample exactly once)")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--json", action="store_true", help="print the outputs as one JSON object")
    add("--per-class", action="store_true", help="print JSON with each class's accuracy and the confusion matrix too")
    add("--confusion", metavar="FILE", help="write the confusion matrix as .csv, .tsv, .json or .npy")
    add_machine(parser)


def add_trained(parser: argparse.ArgumentParser) -> None:
    """The flags that name a trained net."""
    add = parser.add_argument
    add("--net", "--model", required=True, metavar="FILE", help="a .prototxt, a run folder, or a name such as lenet")
    add("--weights", metavar="FILE", help="a .caffemodel, or several with commas between (default: the run's)")
    add("--labels", metavar="FILE", help="the names of the classes, one on each line (default: the model's)")
    add_state(parser)
