"""Tables as spreadsheets and scripts save them: CSV with any usual separator, or JSON lines."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice, suggestion
from ..images.decoding import EXTENSIONS
from ..source import Array
from .classes import class_numbers
from .lists import decoded_text, normal_form

SUFFIXES = ".csv", ".tsv", ".jsonl", ".ndjson"
TEXT_HEADINGS = "text", "sentence", "review", "message", "content", "comment", "body", "question", "tweet"
TARGET_HEADINGS = "label", "labels", "class", "category", "target", "tags", "topic", "sentiment", "intent"
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SEPARATORS = "\t;,|"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SPACED = re.compile(r"(?<=\d)[ '](?=\d{3}(?!\d))")
_MOST_TITLES, _ROWS_FOR_LAYOUT = 20, 200
_LARGEST = float(np.finfo(np.float32).max)

Row = tuple[int, list[str]]  # The line that it starts on, and its cells.


@dataclass
class Table:
    """Cells of text under headings. A column without one is "column 1", "column 2" and so on."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    """Where each row starts."""

    def heading(self, name: str) -> str:
        """The table's own spelling of a heading, which may differ in letter case."""
        headings = list(self.columns)
        if (place := class_numbers([name], headings)[0]) is None:
            found = ", ".join(headings)[:300]
            raise DemitasseError(
                f'there is no column "{name}"', at=self.path, found=found, fix=suggestion(name, headings)
            )
        return headings[place]

    def filled(self, name: str) -> list[str]:
        """A column in which no cell may be empty."""
        cells = self.columns[self.heading(name)]
        if "" in cells:
            raise self.error(cells.index(""), f'"{name}" is empty', fix="fill it in, or remove the row")
        return cells

    def numbers(self, name: str) -> Array:
        """A column's numbers. Its commas may be decimal points or separate thousands, if only one reading fits."""
        cells = self.filled(name)
        texts = [_SPACED.sub("", unicodedata.normalize("NFKC", x)).replace("\N{MINUS SIGN}", "-") for x in cells]
        if commas := [row for row, text in enumerate(texts) if "," in text]:
            are_thousands = all(_THOUSANDS.fullmatch(texts[row]) for row in commas)
            dotted = [text for text in texts if "." in text]
            swapped = [text.translate(str.maketrans(",.", ".,")) for text in dotted]
            if are_thousands and any("." in texts[row] for row in commas):
                texts = [text.replace(",", "") for text in texts]
            elif not are_thousands and all(map(_THOUSANDS.fullmatch, swapped)):
                texts = [text.replace(".", "").replace(",", ".") for text in texts]
            else:
                cause = f'cannot tell whether the comma of "{cells[commas[0]]}" in "{name}" is a decimal point'
                raise self.error(commas[0], cause, fix="save the numbers with a decimal point, and no other separator")
        for row, text in enumerate(texts):
            if not NUMBER.fullmatch(text) or abs(float(text)) > _LARGEST:
                cause = f'"{cells[row][:80]}" in "{name}" is not a number that can be used'
                raise self.error(row, cause, fix="write it as -12.5, without a unit")
        return np.array(texts, np.float64)

    def error(self, row: int, cause: str, **details: str | None) -> DemitasseError:
        return DemitasseError(cause, at=self.path, line=self.lines[row], **details)


def is_image_name(cell: str) -> bool:
    return cell.lower().endswith(EXTENSIONS)


def read_table(path: Path) -> Table:
    """Read a table, without its empty rows and columns, and without any title above its headings."""
    text = decoded_text(path, "table")
    is_json = "json" in path.suffix.lower() or re.match(r'[\s\[]*\{\s*"', text)
    headings, rows = _json_rows(text, path) if is_json else _csv_rows(text, path)
    if not rows:
        raise DemitasseError("the table has no rows", at=path, expected="a row of headings, and one for each sample")
    columns = {}
    for place in range(max(len(cells) for _, cells in rows)):
        cells = [row[place] if place < len(row) else "" for _, row in rows]
        heading = normal_form(headings[place]) if place < len(headings) else ""
        if heading in columns:
            raise DemitasseError(f'two columns have the heading "{heading}"', at=path, fix="rename one")
        if any(cells):
            columns[heading or f"column {place + 1}"] = cells
    return Table(path, columns, [line for line, _ in rows])


def _json_rows(text: str, path: Path) -> tuple[list[str], list[Row]]:
    def cell(value: object) -> str:
        if isinstance(value, list):
            return "".join(f"{cell(each)}|" for each in value)
        return "" if value is None else normal_text(value) if isinstance(value, str) else json.dumps(value)

    def normal_text(value: str) -> str:
        return value.encode(errors="replace").decode().strip()  # JSON can spell half of a surrogate pair.

    def parsed(content: str) -> object:
        try:
            return json.loads(content, strict=False) if content.strip() else {}
        except (ValueError, RecursionError):
            return None

    objects, whole = {}, parsed(text)  # In one JSON list, the places of the objects stand for their lines.
    contents = map(json.dumps, whole) if isinstance(whole, list) else io.StringIO(text, newline=None)
    for line, content in enumerate(contents, 1):
        entry = parsed(content)
        if not isinstance(entry, dict):
            expected = 'one on each line, such as {"text": "Well done", "label": "praise"}'
            raise DemitasseError("this is no JSON object", at=path, line=line, found=content[:80], expected=expected)
        if entry:
            objects[line] = {normal_text(key): cell(value) for key, value in entry.items()}
    keys = list(dict.fromkeys(key for entry in objects.values() for key in entry))
    return keys, [(line, [entry.get(key, "") for key in keys]) for line, entry in objects.items()]


def _csv_rows(text: str, path: Path) -> tuple[list[str], list[Row]]:
    text = re.sub(r'\A"?sep=.\"?(?=[\r\n])', "", text)  # A hint for Excel.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator = max(_SEPARATORS, key=lambda each: _evenness(text, each))
    separator = separator if _evenness(text, separator) else ","
    try:
        rows = _split(text, path, separator)
    except DemitasseError:
        if separator != "\t":
            raise
        rows = _split(text, path, separator, csv.QUOTE_NONE)  # Scripts write tabs around text as it is.
    if not rows:
        return [], []
    start = _first_sample(rows)
    headings = rows[start - 1][1] if start and _width(rows[start - 1]) >= min(2, _usual_width(rows)) else []
    for line, cells in rows[: start - bool(headings)]:
        notice(locate(f'"{" ".join(cells).strip()[:80]}" is taken for a title', at=path, line=line))
    samples = [row for row in rows[start:] if row[1] != headings]  # Joined files repeat their headings.
    width = len(headings) or _usual_width(rows)
    for line, cells in samples:
        if len(cells) > width:
            fix = f'put quotes around a cell that holds a "{separator}", and give each column a heading'
            raise DemitasseError(f"this row has {len(cells)} cells, not {width}", at=path, line=line, fix=fix)
    return headings, samples


def _evenness(text: str, separator: str) -> float:
    """The share of the first rows that this separator cuts into the same number of cells, or 0 if few are cut."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(cells) for _, cells in zip(range(_ROWS_FOR_LAYOUT), reader, strict=False) if cells)
    share = max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)
    return share if share > 1 / 3 else 0


def _split(text: str, path: Path, separator: str, quoting: int = csv.QUOTE_MINIMAL) -> list[Row]:
    """The rows that are not empty, each up to its last cell that is not."""
    lines = (re.sub(r'(?<=") +(?=[\r\n]*\Z)', "", line) for line in io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            rows += [(line, cells)] * bool(cells)
            line = reader.line_num + 1
    except csv.Error:
        fix = 'put quotes around the whole cell, and double those inside it: "a ""good"" film"'
        raise DemitasseError("a quote in this row does not end with its cell", at=path, line=line, fix=fix) from None
    return rows


def _width(row: Row) -> int:
    return sum(map(bool, row[1]))


def _usual_width(rows: list[Row]) -> int:
    return max(Counter(len(cells) for _, cells in rows[::-1]).items(), key=lambda pair: pair[1])[0]


def _first_sample(rows: list[Row]) -> int:
    """The number of rows before the samples. Only a table of images can do without headings."""
    has_image = [any(map(is_image_name, cells)) for _, cells in rows[:_ROWS_FOR_LAYOUT]]
    start = [*has_image, True].index(True)
    if start <= _MOST_TITLES and 2 * sum(has_image) > len(has_image) - start and (sum(has_image) > 1 or start <= 1):
        return start
    top, usual = rows[:_MOST_TITLES], {*TEXT_HEADINGS, *TARGET_HEADINGS}
    named = [k for k, (_, cells) in enumerate(top) if len(usual.intersection(map(str.casefold, cells))) > 1]
    wide = [k for k, row in enumerate(top) if _width(row) >= min(2, _usual_width(rows))]
    return [*named, *wide, 0][0] + 1
