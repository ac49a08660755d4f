"""The flags of `demitasse import`."""

import argparse

from . import COUNT, POSITIVE, examples, number

SUMMARY = "turn a pretrained ONNX or timm model into a net that trains"

_MEAN = number(float, lambda x: 0 <= x <= 1, "a mean of pixels from 0 to 1, such as 0.485")


def define(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write a pretrained image classifier as a training net, a deploy net, weights and a solver."
    parser.epilog = examples(
        "demitasse import timm/resnet18.a1_in1k --data data --freeze --out model",
        "demitasse import mobilenet.onnx --classes 5 --mean 0.5 --std 0.5 --out model",
    )
    add = parser.add_argument
    add("source", metavar="MODEL", help="an ONNX classifier; or a ResNet in safetensors: a file, folder or hub name")
    add("--out", required=True, metavar="FOLDER", help="where to write")
    add("--overwrite", action="store_true", help="replace the files of an earlier import there")
    add = parser.add_argument_group("fine-tuning").add_argument
    add("--data", metavar="PATH", help="what `convert images` wrote, or class folders, or a list; gives --classes")
    add("--classes", type=COUNT, metavar="N", help="replace the last layer with a fresh one for N classes")
    add("--keep-head", action="store_true", help="keep the last layer, for data with the model's own classes")
    add("--freeze", action="store_true", help="train the last layer alone, and keep batch norm's statistics")
    add = parser.add_argument_group(
        "what the model expects (default: what it states, or else as for ImageNet)"
    ).add_argument
    add("--size", type=_size, metavar="N|HxW", help="the size of its images")
    add("--mean", type=_means, default=(), metavar="R,G,B", help="subtracted from pixels of 0 to 1")
    add("--std", type=_deviations, default=(), metavar="R,G,B", help="what they are then divided by")
    add("--channels", choices=("rgb", "bgr"), help="the order of the channels, and of --mean and --std")
    answers = (
        "what its scores mean: classes get a softmax, labels a sigmoid each, and values stay (default: as it ends)"
    )
    parser.add_argument("--answers", choices=("classes", "labels", "values"), help=answers)


def _size(text: str) -> tuple[float, float]:
    height, cross, width = text.lower().partition("x")
    return COUNT(height), COUNT(width if cross else height)


def _means(text: str) -> list[float]:
    return list(map(_MEAN, text.split(",")))


def _deviations(text: str) -> list[float]:
    return list(map(POSITIVE, text.split(",")))
