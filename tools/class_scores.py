"""Reporting each class's accuracy and F1, and the confusion matrix: as text, as JSON, or in a file."""

import io
import json
from collections.abc import Iterator, Sequence

import numpy as np

from ..common.files import atomic_path
from ..common.limits import Limit
from ..nets.deploy.confusion import Confusion
from .output_names import output_format
from .printing import as_csv, table

_WIDEST_MATRIX, _LONGEST_LIST, _LARGEST_RECORDED = 25, 20, 1000  # Classes.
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


def mean_of(scores: Sequence[float | None]) -> float | None:
    """The mean over the classes that have a score."""
    known = [score for score in scores if score is not None]
    return sum(known) / len(known) if known else None


def shown(score: float | None, form: str = ".3f") -> str:
    return "-" if score is None else format(score, form)


def classes_as_json(confusion: Confusion, names: list[str]) -> dict[str, object]:
    entries = zip(names, confusion.samples().tolist(), confusion.accuracies(), confusion.f1_scores(), strict=True)
    return {
        "classes": [
            {"name": name, "samples": count, "accuracy": share, "f1": f1} for name, count, share, f1 in entries
        ],
        "mean_f1": mean_of(confusion.f1_scores()),
        "confusion": confusion.matrix() if len(names) <= _LARGEST_RECORDED else None,
    }


def classes_as_text(confusion: Confusion, names: list[str]) -> list[str]:
    """Describe each class: the whole matrix for few, and for many the weakest, with their usual mistakes."""
    samples, shares, f1 = confusion.samples(), confusion.accuracies(), confusion.f1_scores()
    scored = {k: share for k, share in enumerate(shares) if share is not None}
    if not scored:
        return []
    header = ["class", "samples", "accuracy", "F1"]
    rows = [[name, f"{samples[k]:,}", shown(shares[k], ".1%"), shown(f1[k])] for k, name in enumerate(names)]
    mean = f"Mean accuracy of a class: {mean_of(shares):.1%}; mean F1: {mean_of(f1):.3f}"
    if len(names) <= _WIDEST_MATRIX:
        columns = [f"{k}" for k in range(len(names))]
        body = [[k, *row, *map(str, counts)] for k, row, counts in zip(columns, rows, confusion.matrix(), strict=True)]
        legend = "On the right, how many samples of each class were taken for class 0, 1, ..."
        return ["", table([["", *header, *columns], *body], "><>>>" + ">" * len(names)), "", mean, legend]
    mistakes = {pair[0]: pair[1] for pair, _ in confusion.counts.most_common()[::-1] if pair[0] != pair[1] >= 0}
    weakest = sorted(scored, key=scored.__getitem__)[:_LONGEST_LIST]
    body = [[*rows[k], names[mistakes[k]] if k in mistakes else ""] for k in weakest]
    legend = f"These are the weakest of {len(names):,} classes. --confusion FILE writes the whole matrix."
    return ["", table([[*header, "most often taken for"], *body], "<>>><"), "", mean, legend]
