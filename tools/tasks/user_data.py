"""The files that --data names: which are for training and for tests, and what the columns of a table hold."""

import argparse
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ...common.errors import DemitasseError
from ...data.sources.box_files import holds_boxes
from ...data.sources.classes import NAMES_FILE, TEST_NAMES, read_names
from ...data.sources.records import holds_database
from ...data.sources.tables import SUFFIXES, TARGET_HEADINGS, TEXT_HEADINGS, Table, is_image_name, read_table
from ...data.sources.targets import MARKS, distinct_names, plain
from ...proto import caffe_pb2 as pb

_TEST_SHARE = 0.2
_IDENTIFIER = re.compile(r"(.*[ _])?(id|idx|index)|unnamed: \d+|#", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[^\w\s]?")
_SPREADSHEETS = ".xls", ".xlsx", ".ods", ".numbers", ".parquet"


def find_parts(path: Path) -> tuple[Path, Path | None]:
    """The training data and any test data: train and test (or val) in a folder, or else the path itself."""
    path = Path(os.path.abspath(path))
    if path.suffix.lower() in _SPREADSHEETS:
        raise DemitasseError(f"{path.suffix} files are not read", at=path, fix="save the table as CSV")
    train = path / "train"
    has_classes = os.path.isdir(train) and (holds_database(train) or any(train.glob("[!.]*/")))
    for suffix in ("",) if has_classes else (*SUFFIXES, "", ".npz"):
        if os.path.exists(path / f"train{suffix}"):
            return path / f"train{suffix}", next(
                filter(os.path.exists, [path / f"{x}{suffix}" for x in TEST_NAMES]), None
            )
    return path, None


def input_column(table: Table, name: str | None) -> str:
    """The column of images, or else that of texts: by its heading, or the one with the most words."""
    if name:
        return table.heading(name)
    if images := [heading for heading, cells in table.columns.items() if _mostly(map(is_image_name, cells))]:
        return images[0]
    if named := [heading for heading in table.columns if heading.casefold() in TEXT_HEADINGS]:
        return max(named, key=lambda heading: sum(map(len, table.columns[heading])))
    words = {heading: sum(len(cell.split()) for cell in cells) for heading, cells in table.columns.items()}
    if words[longest := max(words, key=words.__getitem__)] < 2 * len(table.lines) and len(words) > 1:
        fix = "name it with --input; paths need their extensions. For a table of numbers, use demitasse.Estimator"
        found = ", ".join(words)[:300]
        raise DemitasseError("no column holds image files or texts", at=table.path, found=found, fix=fix)
    return longest


def other_columns(table: Table, own: pb.TargetParameter) -> pb.TargetParameter:
    """The columns of inputs and of classes in a table to test on: those of training, if it has them."""
    headings = {heading.casefold(): heading for heading in table.columns}
    source = input_column(table, headings.get(own.input_column.casefold()))
    others = [heading for heading in table.columns if heading != source]
    named = [headings[name] for name in (*map(str.casefold, own.column), *TARGET_HEADINGS) if name in headings]
    if not named and len(others) != 1:
        expected = f'a column "{[*own.column, "label"][0]}"'
        raise DemitasseError("cannot tell which column has the classes", at=table.path, expected=expected)
    return pb.TargetParameter(input_column=source, column=[*named, *others][:1])


def _mostly(truths: Iterable[object]) -> bool:
    counted = list(map(bool, truths))
    return 2 * sum(counted) > len(counted)


class UserData:
    """What `import --data` names."""

    def __init__(self, path: Path, args: argparse.Namespace) -> None:
        self.path, self._args = path, args
        self.train, self.test = find_parts(path)

    def test_share(self, *, is_table: bool) -> float:
        """The share of the training data to hold out. A table without test data gives some unasked."""
        share: float | None = self._args.test_share
        if self.test and share:
            raise DemitasseError("--test-share is for data without a test set", at=self.test, fix="leave it out")
        return _TEST_SHARE * (is_table and not self.test) if share is None else share

    @cached_property
    def table(self) -> Table | None:
        """The training data, if it is a table. A list of paths and numbers stays a list where its classes are known."""
        args, suffix = self._args, self.train.suffix.lower()
        if suffix == ".json" and holds_boxes(self.train):
            return None
        if not (args.input or args.target or args.task not in (None, "classes")):
            if suffix not in SUFFIXES or not self.train.is_file():
                return None
            if suffix in (".csv", ".tsv") and (args.classes or args.keep_head or args.answers or self._names_file):
                table = read_table(self.train)
                paths, *others = table.columns.values()
                return None if is_image_name(paths[0]) and all(_AMOUNT.fullmatch(x[0]) for x in others) else table
        return None if self.train.is_dir() else read_table(self.train)

    def require_table(self, task: str) -> Table:
        if not self.table:
            expected = "a CSV or JSON lines file, or a folder with train.csv and test.csv"
            raise DemitasseError(f'the task "{task}" needs a table', at=self.path, expected=expected)
        if self.has_images == (task == "text"):
            cause = f'the task "{task}" is not for the {"images" if self.has_images else "texts"} in "{self.input}"'
            raise DemitasseError(cause, at=self.train, fix="give another --task, or name the column with --input")
        return self.table

    @cached_property
    def input(self) -> str:
        assert self.table
        return input_column(self.table, self._args.input)

    @cached_property
    def has_images(self) -> bool:
        """Whether there is a table whose input is the paths of images."""
        return bool(self.table and _mostly(map(is_image_name, self.table.columns[self.input])))

    @cached_property
    def targets(self) -> dict[str, list[str]]:
        """The columns to learn: those of --target, or one with a heading such as "label", or all but identifiers."""
        table = self.table
        assert table
        if given := self._args.target:
            headings = [
                table.heading(x) for each in given for x in ([each] if each in table.columns else each.split(","))
            ]
        else:
            numbering = [list(map(str, range(first, first + len(table.lines)))) for first in (0, 1)]
            headings = [
                heading
                for heading, cells in table.columns.items()
                if heading != self.input and not (heading == "column 1" and cells in numbering)
            ]
            headings = [heading for heading in headings if not _IDENTIFIER.fullmatch(heading)] or headings
            headings = [heading for heading in headings if heading.casefold() in TARGET_HEADINGS] or headings
        if not headings or self.input in headings:
            raise DemitasseError(f'there is no column to learn beside "{self.input}"', at=table.path)
        return {heading: table.columns[heading] for heading in headings}

    @cached_property
    def kinds(self) -> dict[str, str]:
        """For each kind of target that the columns may hold (classes, labels or regression), the reason."""
        columns = {heading: [plain(cell).casefold() for cell in cells] for heading, cells in self.targets.items()}
        (heading, cells), several = next(iter(columns.items())), len(columns) > 1
        names = ", ".join(f'"{name}"' for name in list(columns)[:6]) + ", ..." * (len(columns) > 6)
        amounts = all(_mostly(map(_AMOUNT.fullmatch, each)) for each in columns.values())
        if several and all(_mostly(map(MARKS.__contains__, each)) and len(set(each)) <= 6 for each in columns.values()):
            if not (amounts and any(set(each) - set(MARKS) for each in columns.values())):
                return {"labels": f"{names} say yes or no"}
            return dict.fromkeys(("labels", "regression"), f"{names} hold mostly 0 and 1")
        if several and not amounts:
            raise DemitasseError("cannot tell which columns to learn", at=self.train, found=names, fix="give --target")
        if amounts:
            if (
                several
                or not all(re.fullmatch(r"-?\d*", cell) for cell in cells)
                or len(set(cells)) > max(100, len(cells) / 2)
            ):
                return {"regression": f"{names} {'hold' if several else 'holds'} numbers"}
            if set(cells) <= {"0", "1", ""} or heading.casefold() in ("label", "class", "category"):
                return {"classes": f"{names} numbers the classes"}
            return dict.fromkeys(("classes", "regression"), f"{names} holds whole numbers")
        if any("|" in cell or ";" in cell for cell in cells):
            return {"labels": f"{names} lists labels"}
        if "" in (alone := set(cells)):
            line = self.table and self.table.lines[cells.index("")]
            return dict.fromkeys(("classes", "labels"), f"{names} is empty on line {line}, as only labels may be")
        if any("," in cell or (" " in cell and alone.issuperset(cell.split())) for cell in cells):
            return dict.fromkeys(("classes", "labels"), f"some cells of {names} may list several names")
        return {"classes": f"{names} names a class"}

    def classes(self, names: list[str] | None = None) -> pb.TargetParameter:
        """The settings for a column of classes, which are `names` or else those that it has."""
        assert self.table
        column, *others = self.targets
        if others:
            found = ", ".join(self.targets)[:300]
            raise DemitasseError(
                "cannot tell which column has the classes", at=self.train, found=found, fix="give --target"
            )
        if not names:
            names = distinct_names(map(plain, self.table.filled(column)), self.table)
            if self._names_file and all(map(str.isdecimal, names)):
                names = read_names(self._names_file)
            if len(names) < 2 or len(names) == len(self.table.lines) > 10:
                found, fix = f"{len(names):,} in {len(self.table.lines):,} rows", "name another column with --target"
                raise DemitasseError(f'"{column}" does not look like classes', at=self.train, found=found, fix=fix)
        return pb.TargetParameter(input_column=self.input, column=[column], class_name=names)

    def summary(self, targets: pb.TargetParameter | None) -> dict[str, str]:
        """What `import` prints of the data."""
        share = self.test_share(is_table=bool(targets))
        lines = {"columns": f"{', '.join(targets.column)[:300]} from {targets.input_column}"} if targets else {}
        return lines | {
            "tests": f"on {share:.0%} of the samples"
            if share
            else f"on {self.test}"
            if self.test
            else "none; see --test-share"
        }

    @property
    def _names_file(self) -> Path | None:
        return path if (path := self.train.with_name(NAMES_FILE)).is_file() else None
