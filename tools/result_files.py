"""Writing a blob's values or a confusion matrix to a file, in the format that its name asks for."""

import io
import json
import sys
from collections.abc import Iterator

import numpy as np

from ..common.errors import DemitasseError, notice, printable
from ..common.files import atomic_path, write_atomically
from ..common.limits import Limit
from ..data.images.decoding import encode
from ..data.preparation import value_range
from ..kernels.ir.layout import Array
from ..nets.deploy.confusion import Confusion
from ..proto.record_pb2 import ModelOutput
from .output_names import output_format
from .printing import as_csv

FORMATS = ".npy", ".npz", ".csv", ".json", ".png"


def extract(results: list[tuple[str, Array]], blob: str, meaning: int, path: str, *, rgb: bool) -> None:
    """Write a blob's values for each image, and list the images. `rgb` is the order of the net's channels."""
    kind, content, (files, arrays) = output_format(path, FORMATS), io.BytesIO(), zip(*results, strict=True)
    if kind == ".npy":
        np.save(content, _stacked(results, blob, meaning), allow_pickle=False)
    elif kind == ".npz":
        np.savez(content, *arrays)
    elif kind == ".json":
        lists = [np.ma.masked_invalid(array).tolist() for array in arrays]  # JSON has null for what is not finite.
        entries = [{"image": file, "values": each} for file, each in zip(files, lists, strict=True)]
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


MATRIX_FORMATS = ".csv", ".tsv", ".txt", ".json", ".npy"
MATRIX_CLASSES = Limit(2**15, "classes", "leave out --confusion; --per-class gives each class's accuracy")


def write_matrix(path: str, confusion: Confusion, names: list[str]) -> None:
    """Write a row for each label and a column for each prediction, a row at a time: the matrix may be huge."""
    kind = output_format(path, MATRIX_FORMATS)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        if kind == ".npy":
            file.writelines(_as_npy(confusion))
        else:
            pieces = _as_json(confusion, names) if kind == ".json" else _as_table(confusion, names, kind)
            file.writelines(piece.encode(errors="replace") for piece in pieces)


def _as_npy(confusion: Confusion) -> Iterator[bytes]:
    header = {"descr": "<i8", "fortran_order": False, "shape": (confusion.classes,) * 2}
    np.lib.format.write_array_header_1_0(start := io.BytesIO(), header)
    yield start.getvalue()
    for counts in confusion.rows():
        row = np.zeros(confusion.classes, "<i8")
        row[list(counts)] = list(counts.values())
        yield row.tobytes()


def _as_json(confusion: Confusion, names: list[str]) -> Iterator[str]:
    yield f'{{"classes": {json.dumps(names)}, "confusion": ['
    for label, row in enumerate(_joined(confusion, ",")):
        yield f"{',' * bool(label)}\n[{row[1:]}]"
    yield "]}\n"


def _as_table(confusion: Confusion, names: list[str], kind: str) -> Iterator[str]:
    separator = "\t" if kind == ".tsv" else ","
    cells = [as_csv([[name]]).removesuffix("\n") for name in names]
    yield separator.join(["label", *cells]) + "\n"
    for cell, row in zip(cells, _joined(confusion, separator), strict=True):
        yield f"{cell}{row}\n"


def _joined(confusion: Confusion, separator: str) -> Iterator[str]:
    """Each row's counts, with the separator before each."""
    zero = f"{separator}0"
    for counts in confusion.rows():
        pieces, done = [], 0
        for column, count in sorted(counts.items()):
            pieces.append(f"{zero * (column - done)}{separator}{count}")
            done = column + 1
        yield "".join(pieces) + zero * (confusion.classes - done)
