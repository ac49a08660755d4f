"""Writing a confusion matrix a row at a time. With many classes it is huge, and nearly all zeros."""

import io
import json
from collections.abc import Iterator

import numpy as np

from ..common.files import atomic_path
from ..common.limits import Limit
from ..nets.deploy.confusion import Confusion
from .formats import output_format
from .printing import as_csv

MATRIX_FORMATS = ".csv", ".tsv", ".txt", ".json", ".npy"
MATRIX_CLASSES = Limit(2**15, "classes", "leave out --confusion; --per-class gives each class's accuracy")


def write_matrix(path: str, confusion: Confusion, names: list[str]) -> None:
    """A row for each label, and a column for each prediction."""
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
