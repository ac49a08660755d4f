"""Classify images with a trained net, or extract features."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.errors import DemitasseError, printable
from ..arguments import (
    COUNT,
    Parser,
    add_machine,
    add_preparation,
    add_trained,
    examples,
)
from ..output_names import output_format
from ..printing import as_csv, table

if TYPE_CHECKING:
    from ...data import Preprocessor
    from ...kernels.ir.layout import Array
    from ...nets.deploy.predictor import Predictor
    from ..named_nets import TrainedModel


def define(parser: Parser) -> None:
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
    from ..image_preparation import preprocessor_for
    from ..named_nets import read_trained
    from ..result_files import FORMATS, extract

    trained, files = read_trained(args), _image_files(args.images)
    if args.out and output_format(args.out, FORMATS) == ".png":
        _check_picture(files, args.out)
    failed: list[str] = []
    prepare = preprocessor_for(trained, args)
    samples = _samples(prepare, files, None if args.out else failed)
    if not (first := next(samples, None)):
        return 1
    predictor = Predictor(trained.spec, first[1].shape, min(args.batch_size, len(files)), args.blob, args.engine)
    trained.load_into(predictor.net)
    results = predictor.run(itertools.chain([first], samples))
    if args.out:
        extract(list(results), predictor.output, predictor.meaning, args.out, rgb=gives_rgb(prepare.image))
    elif predictor.meaning == ModelOutput.BOXES:
        _show(_boxes(results, trained.classes or []), "boxes", args)
    else:
        _show(_ranked(results, trained, predictor, args.top), "top", args)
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
        inside = (
            file for file in Path(path).rglob("*") if file.name.lower().endswith(EXTENSIONS) and not file.is_dir()
        )
        found = [str(file) for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts)]
        if not found:
            raise DemitasseError("there are no images in this folder", at=path)
        files += sorted(found)
    return files


def _samples(prepare: Preprocessor, files: list[str], failed: list[str] | None) -> Iterator[tuple[str, Array]]:
    """Prepare each image. Given `failed`, a file at fault is reported, listed and skipped. A bad setting ends all."""
    from ..image_preparation import report_assumptions

    for file in files:
        try:
            sample = prepare(file)
        except DemitasseError as error:
            if failed is None or printable(file) not in str(error).partition("\n")[0]:
                raise
            print(f"error: {error}", file=sys.stderr)
            failed.append(file)
        else:
            report_assumptions(prepare, of_size=prepare.has_resized)
            yield file, sample


Rows = tuple[str, list[tuple[Any, ...]]]
"""An image, and for each of its best classes or boxes the class's number and name, the score, and any corners."""


def _ranked(results: Iterable[tuple[str, Array]], trained: TrainedModel, net: Predictor, count: int) -> Iterator[Rows]:
    import numpy as np

    from ...proto.record_pb2 import ModelOutput

    names: list[str] = []
    blob = net.output
    for file, result in results:
        if result.squeeze().ndim > 1:
            found, fix = f"the shape {result.shape} for each image", "write it to a file with --out FILE.npy"
            raise DemitasseError(f'"{blob}" is not a list of scores', found=found, fix=fix)
        if not np.isfinite(scores := result.ravel()).all():
            raise DemitasseError(f'"{blob}" is not finite for this image', at=file, fix="check the weights")
        if net.meaning == ModelOutput.LABELS and len(scores) == 1 and len(trained.classes or ()) == 2:
            scores = np.r_[1 - scores, scores]
        names = names if len(names) == len(scores) else trained.names(len(scores))
        best = np.argsort(scores, kind="stable")[::-1][:count]
        yield file, [(int(index), names[index], float(f"{scores[index]:.7g}")) for index in best]


def _boxes(results: Iterable[tuple[str, Array]], names: list[str]) -> Iterator[Rows]:
    """List all detections of each image, the best first."""
    import numpy as np

    for file, result in results:
        if not np.isfinite(result).all():
            raise DemitasseError("the detections are not finite for this image", at=file, fix="check the weights")
        rows = sorted((row for row in result.reshape(-1, 7).tolist() if row[1] >= 0), key=lambda row: -row[2])
        found = [(int(k), [float(f"{x:.7g}") for x in numbers]) for _, k, *numbers in rows]
        yield file, [(k, names[k] if k < len(names) else f"{k}", *numbers) for k, numbers in found]


def _show(images: Iterable[Rows], kind: str, args: argparse.Namespace) -> None:
    """Print the "top" classes or the "boxes" of each image as JSON, CSV or a table. In CSV, classes have a rank."""
    ranked = kind == "top"
    fields = ["index", "class", "score", *([] if ranked else ["xmin", "ymin", "xmax", "ymax"])]
    if args.json:
        named = ((file, [dict(zip(fields, row, strict=True)) for row in rows]) for file, rows in images)
        print(json.dumps([{"image": file, kind: rows} for file, rows in named]))
    elif args.csv:
        print(",".join(["image", *["rank"] * ranked, *fields]))
        for file, rows in images:
            print(as_csv([file, *[rank] * ranked, *row] for rank, row in enumerate(rows, 1)), end="")
    else:
        for file, rows in images:
            lines = [["", f"{row[2]:.4f}", row[1], " ".join(f"{x:.4f}" for x in row[3:])] for row in rows]
            print(printable(file), table(lines, "<><<") if lines else "  nothing found", sep="\n", flush=True)
