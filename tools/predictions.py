"""Printing a net's predictions for some images, or writing them in the format that a file's name asks for."""

import argparse
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..common.errors import DemitasseError, notice, printable
from ..common.files import write_atomically
from ..data.images.decoding import encode
from ..data.preparation import value_range
from ..kernels.ir.layout import Array
from ..nets.deploy.predictor import Predictor
from ..proto.record_pb2 import ModelOutput
from .named_nets import TrainedModel
from .output_names import output_format
from .printing import as_csv, table

FORMATS = ".npy", ".npz", ".csv", ".json", ".png"
_TOP, _WIDEST = 5, 8
Rows = tuple[str, list[tuple[Any, ...]]]
"""An image, and for each of its best classes or boxes the class's number and name, the score, and any corners."""


def extract(
    results: list[tuple[str, Array]], blob: str, meaning: int, path: str, *, rgb: bool, key: str = "image"
) -> None:
    """Write a blob's values for each image, and list the images. `rgb` is the order of the net's channels."""
    kind, content, (files, arrays) = output_format(path, FORMATS), io.BytesIO(), zip(*results, strict=True)
    if kind == ".npy":
        np.save(content, _stacked(results, blob, meaning), allow_pickle=False)
    elif kind == ".npz":
        np.savez(content, *arrays)
    elif kind == ".json":
        lists = [np.ma.masked_invalid(array).tolist() for array in arrays]  # JSON has null for what is not finite.
        entries = [{key: file, "values": each} for file, each in zip(files, lists, strict=True)]
        content.write(json.dumps(entries).encode())
    elif kind == ".csv":
        width = 7 if meaning == ModelOutput.BOXES else None
        rows = ([file, *row] for file, array in results for row in array.reshape(-1, width or array.size))
        content.write(as_csv(rows).encode(errors="replace"))
    else:
        content.write(encode(_picture(arrays[0], blob, meaning, rgb=rgb), lossy=False))
    write_atomically(path, content.getvalue())
    print("\n".join(map(printable, files)))
    shapes = {array.shape for array in arrays}
    shape = f"of shape {(len(arrays), *min(shapes))}" if len(shapes) == 1 else f"for {len(arrays)} images"
    print(printable(f'Wrote "{blob}", {shape}, to {path}'), file=sys.stderr)


def _stacked(results: list[tuple[str, Array]], blob: str, meaning: int) -> Array:
    if meaning == ModelOutput.BOXES:  # Filled up with rows of -1, which is how the layer says that it found nothing.
        most = max(array.size for _, array in results)
        rows = [np.pad(array.ravel(), (0, most - array.size), constant_values=-1) for _, array in results]
        return np.array(rows).reshape(len(rows), *results[0][1].shape[:-2], -1, 7)
    for file, result in results:
        if result.shape != results[0][1].shape:
            found = f'{results[0][1].shape} for "{results[0][0]}", {result.shape} for "{file}"'
            fix = "write a .npz file, which has an array for each image"
            raise DemitasseError(f'"{blob}" has several shapes', found=found, fix=fix)
    return np.array([result for _, result in results])


def _picture(values: Array, blob: str, meaning: int, *, rgb: bool) -> Array:
    """Turn a blob into gray or BGR bytes. A mask of several classes has the number of the best at each pixel."""
    if meaning not in (ModelOutput.MASK, ModelOutput.IMAGE) or len(values) > 256 or not np.isfinite(values).all():
        found, fix = f"the shape {values.shape}", "write it to a .npy file"
        raise DemitasseError(f'"{blob}" is not an image or a mask of finite values', found=found, fix=fix)
    if meaning == ModelOutput.MASK and len(values) > 1:
        return np.asarray(values.argmax(0)[None], np.uint8)
    black, white = value_range(values)
    notice(f'the picture shows the values of "{blob}" from {black:.4g} to {white:.4g}; a .npy file keeps them exactly')
    pixels = (values[:: -1 if rgb else 1] - black) * (255 / (white - black))
    return np.asarray(np.clip(np.rint(pixels), 0, 255), np.uint8)


def top_classes(
    results: Iterable[tuple[str, Array]], trained: TrainedModel, net: Predictor, count: int | None
) -> Iterator[Rows]:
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
        best = np.argsort(scores, kind="stable")[::-1][: count or _TOP]
        yield file, [(int(index), names[index], float(f"{scores[index]:.7g}")) for index in best]


def detections(results: Iterable[tuple[str, Array]], names: list[str]) -> Iterator[Rows]:
    """List all detections of each image, the best first."""
    for file, result in results:
        if not np.isfinite(result).all():
            raise DemitasseError("the detections are not finite for this image", at=file, fix="check the weights")
        rows = sorted((row for row in result.reshape(-1, 7).tolist() if row[1] >= 0), key=lambda row: -row[2])
        found = [(int(k), [float(f"{x:.7g}") for x in numbers]) for _, k, *numbers in rows]
        yield file, [(k, names[k] if k < len(names) else f"{k}", *numbers) for k, numbers in found]


def show(images: Iterable[Rows], kind: str, args: argparse.Namespace, key: str = "image") -> None:
    """Print the "top" classes or the "boxes" of each image as JSON, CSV or a table. In CSV, classes have a rank."""
    ranked = kind == "top"
    fields = ["index", "class", "score", *([] if ranked else ["xmin", "ymin", "xmax", "ymax"])]
    if args.json:
        named = ((file, [dict(zip(fields, row, strict=True)) for row in rows]) for file, rows in images)
        print(json.dumps([{key: file, kind: rows} for file, rows in named]))
    elif args.csv:
        print(",".join([key, *["rank"] * ranked, *fields]))
        for file, rows in images:
            print(as_csv([file, *[rank] * ranked, *row] for rank, row in enumerate(rows, 1)), end="")
    else:
        for file, rows in images:
            lines = [["", f"{row[2]:.4f}", row[1], " ".join(f"{x:.4f}" for x in row[3:])] for row in rows]
            print(printable(file), table(lines, "<><<") if lines else "  nothing found", sep="\n", flush=True)


def show_table(headings: list[str], rows: Iterable[list[Any]], args: argparse.Namespace) -> None:
    """Print a row for each image, or write it to --out. A terminal gets only the first of many columns."""
    kind = output_format(args.out, FORMATS) if args.out else ".json" if args.json else ".csv" if args.csv else None
    rows = [[float(f"{x:.7g}") if isinstance(x, float) else x for x in row] for row in rows]
    for row in rows:
        if not all(math.isfinite(x) for x in row if isinstance(x, float)):
            raise DemitasseError("the answer is not finite for this image", at=row[0], fix="check the weights")
    if kind == ".json":
        text = json.dumps([dict(zip(headings, row, strict=True)) for row in rows]) + "\n"
    else:
        rows = [["|".join(x) if isinstance(x, list) else x for x in row] for row in rows]
        cells = [[f"{x:.6g}" if isinstance(x, float) else x for x in row[:_WIDEST]] for row in (headings, *rows)]
        sides = "".join(">" if isinstance(x, float) else "<" for x in rows[0][:_WIDEST])
        text = as_csv([headings, *rows]) if kind else table(cells, sides) + "\n"
        if not kind and len(headings) > _WIDEST:
            notice(f"{len(headings) - _WIDEST} more columns are left out; --csv prints all")
    if args.out:
        write_atomically(args.out, text.encode(errors="replace"))
        print(printable(f"Wrote {len(rows)} rows to {args.out}"), file=sys.stderr)
    else:
        print(text, end="")
