"""Classify images with a trained net, or extract features."""

import argparse
import itertools
import os
from pathlib import Path

from ...common.errors import DemitasseError
from ..arguments import COUNT, Parser, add_machine, add_preparation, add_trained
from ..output_names import output_format


def define(parser: Parser) -> None:
    parser.description = (
        "Print the most likely classes of images. A training net needs no changes: its losses are left out,\n"
        "and images are prepared as its data layer prepares them for a test."
    )
    parser.examples(
        "demitasse predict --net runs/pets-1 cat.jpg",
        "demitasse predict --net runs/pets-1 --blob pool5 --out features.npy photos/",
        "demitasse predict --net deploy.prototxt --weights trained.caffemodel --mean 104,117,123 --resize 256 cat.jpg",
    )
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE", help="image files, or folders to search for them")
    add_trained(parser)
    add("--top", type=COUNT, default=5, metavar="N", help="how many classes to show for each image (default: 5)")
    add("--blob", metavar="NAME", help="the blob to use (default: the net's answer)")
    form = parser.exclusive()
    form("--json", action="store_true", help="print a JSON list with an object for each image")
    form("--csv", action="store_true", help="print a row for each image and class")
    form("--out", metavar="FILE", help="write the blob as .npy, .npz, .csv, .json or .png, and list the images")
    add("--batch-size", type=COUNT, default=16, metavar="N", help="images in one pass (default: 16)")
    add_machine(parser)
    add_preparation(parser)


def run(args: argparse.Namespace) -> int:
    from ...data.preparation import gives_rgb
    from ...nets.deploy.predictor import Predictor
    from ...proto.record_pb2 import ModelOutput
    from ..image_preparation import prepared_images, preprocessor_for
    from ..named_nets import read_trained
    from ..predictions import FORMATS, detections, extract, show, top_classes

    trained, files = read_trained(args), _image_files(args.images)
    if args.out and output_format(args.out, FORMATS) == ".png":
        _check_picture(files, args.out)
    failed: list[str] = []
    prepare = preprocessor_for(trained, args)
    samples = prepared_images(prepare, files, None if args.out else failed)
    if not (first := next(samples, None)):
        return 1
    predictor = Predictor(trained.spec, first[1].shape, min(args.batch_size, len(files)), args.blob, args.engine)
    trained.load_into(predictor.net)
    results = predictor.run(itertools.chain([first], samples))
    if args.out:
        extract(list(results), predictor.output, predictor.meaning, args.out, rgb=gives_rgb(prepare.image))
    elif predictor.meaning == ModelOutput.BOXES:
        show(detections(results, trained.classes or []), "boxes", args)
    else:
        show(top_classes(results, trained, predictor, args.top), "top", args)
    return 1 if failed else 0


def _check_picture(files: list[str], out: str) -> None:
    if len(files) > 1:
        fix = "give one image at a time, or write a .npy or .npz file"
        raise DemitasseError(f"a .png file holds the result for one image, not for {len(files)}", at=out, fix=fix)
    if os.path.exists(out) and os.path.exists(files[0]) and os.path.samefile(out, files[0]):
        raise DemitasseError("--out would replace the image", at=out)


def _image_files(paths: list[str]) -> list[str]:
    from ...data.images.decoding import EXTENSIONS

    files = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        inside = (x for x in Path(path).rglob("*") if x.name.lower().endswith(EXTENSIONS) and not x.is_dir())
        found = [str(file) for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts)]
        if not found:
            raise DemitasseError("there are no images in this folder", at=path)
        files += sorted(found)
    return files
