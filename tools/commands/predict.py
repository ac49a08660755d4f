"""Give a trained net's answers for images or texts, or extract features."""

import argparse

from ...common.errors import DemitasseError
from ..arguments import COUNT, Parser, add_machine, add_preparation, add_trained, checked


def define(parser: Parser) -> None:
    parser.description = (
        "Print a model's answers, such as classes. A training net needs no changes: its losses are left out,\n"
        "and images are prepared as its data layer prepares them for a test."
    )
    parser.examples(
        "demitasse predict --net runs/pets-1 cat.jpg",
        "demitasse predict --net runs/pets-1 --blob pool5 --out features.npy photos/",
        "demitasse predict --net deploy.prototxt --weights trained.caffemodel --mean 104,117,123 --resize 256 cat.jpg",
    )
    add = parser.add_argument
    add(
        "images", nargs="+", metavar="INPUT", help="image files or folders; for a model of text, texts or files of them"
    )
    add_trained(parser)
    add("--top", type=COUNT, metavar="N", help="how many classes to show for each image (default: 5)")
    least = checked(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")
    add("--min-score", type=least, metavar="X", help="the least score of a detected object (default: 0.3)")
    add("--blob", metavar="NAME", help="the blob to use (default: the net's answer)")
    form = parser.exclusive()
    form("--json", action="store_true", help="print a JSON list with an object for each image")
    form("--csv", action="store_true", help="print a row for each image and class")
    form(
        "--out",
        metavar="PATH",
        help="a folder for masks, boxes or images; or the blob as .npy, .npz, .csv, .json or .png",
    )
    add("--batch-size", type=COUNT, default=16, metavar="N", help="images in one pass (default: 16)")
    add_machine(parser)
    add_preparation(parser)


def run(args: argparse.Namespace) -> int:
    from ..named_nets import read_trained
    from ..tasks.choice import task_of

    trained = read_trained(args)
    task = task_of(trained)
    for flag in ("top", "min_score"):
        if getattr(args, flag) is not None and flag not in task.predict_flags:
            raise DemitasseError(f'--{flag.replace("_", "-")} is not for the task "{task.name}"', fix="leave it out")
    return task.predict(trained, args)
