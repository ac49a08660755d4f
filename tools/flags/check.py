"""The flags of `demitasse check`."""

import argparse

from . import add_state, examples

SUMMARY = "validate a net, and list its layers, shapes and sizes"


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Validate a net, and print its layers, shapes, parameters, operations and memory.\n"
        "It needs no data, allocates no blobs, and never imports the module of a Python layer."
    )
    parser.epilog = examples(
        "demitasse check --net lenet",
        "demitasse check --net train_val.prototxt --phase test --shape data=1,3,224,224 --json",
    )
    add_net(parser)
    parser.add_argument("--explain", action="store_true", help="list each rewrite, applied or refused, with the reason")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_net(parser: argparse.ArgumentParser) -> None:
    """The flags that choose a net and give it shapes."""
    add = parser.add_argument
    add("--net", "--model", required=True, metavar="FILE", help="a .prototxt, a run folder, or a name such as lenet")
    add("--phase", type=str.lower, choices=("train", "test"), help="default: train if that has a loss, otherwise test")
    add_shapes(parser)
    add_state(parser)


def add_shapes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="BLOB=N,C,H,W",
        help="the shape of an input, or of a top of a data layer or Python layer; BLOB= is a scalar; may be repeated",
    )


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, extents = text.rpartition("=")
    try:
        shape = tuple(int(extent) for extent in extents.split(",")) if extents else ()
        if name and all(extent > 0 for extent in shape):
            return name, shape
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'expected a blob and its extents, as in data=1,3,224,224, not "{text}"')
