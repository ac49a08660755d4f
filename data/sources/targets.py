"""The targets in a table's columns (a class, several labels, or values), and holding samples out for a test."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ...common.errors import DemitasseError, locate, notice, suggestion
from ...proto import caffe_pb2 as pb
from ..source import Array, Indices
from .classes import class_numbers
from .lists import normal_form
from .tables import Table

MARKS = {"": 0, "0": 0, "no": 0, "n": 0, "false": 0, "1": 1, "yes": 1, "y": 1, "true": 1, "x": 1}
"""How a column says whether a sample has its label."""
_Kind = pb.TargetParameter
_BETWEEN_LABELS = re.compile(r"[|;,]")


def plain(cell: str) -> str:
    """A name without what saving may add: decomposed accents, runs of spaces, or ".0" after a whole number."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(normal_form(cell).split()))


def listed_labels(cells: Sequence[str], known: Iterable[str] = ()) -> list[list[str]]:
    """The labels in each cell. They lie between | ; or commas or, if no cell and no `known` name has those, spaces."""
    by_spaces = not (any(map(_BETWEEN_LABELS.search, cells)) or any(" " in name for name in known))
    parts = (cell.split() if by_spaces else _BETWEEN_LABELS.split(cell) for cell in cells)
    return [[name for part in each if (name := plain(part.strip(" []'\"")))] for each in parts]


def distinct_names(names: Iterable[str], table: Table) -> list[str]:
    """The names in order, numerical if all are numbers. Of those that differ only in letter case, the commonest."""
    spellings: dict[str, str] = {}
    counts = Counter(names)
    for name, _ in counts.most_common():
        if (usual := spellings.setdefault(name.casefold(), name)) != name:
            notice(locate(f'"{name}" is taken for "{usual}"', at=table.path))
    if lone := [name for name in spellings.values() if counts[name] == 1]:
        others = f", like {len(lone) - 1:,} more" * (len(lone) > 1)
        notice(locate(f'"{lone[0][:80]}" has only one sample{others}; is it misspelt?', at=table.path))
    numbered = all(re.fullmatch(r"-?\d{1,18}", name) for name in spellings)
    return sorted(spellings.values(), key=int) if numbered else sorted(spellings.values())


def read_targets(table: Table, node: pb.NodeParameter) -> Array:
    """A row for each sample: the number of its class, 0 or 1 for each label, or its values."""
    settings = node.target_param
    columns, names = settings.column, list(settings.class_name)
    if settings.kind == _Kind.VALUES:
        return np.stack([table.numbers(column) for column in columns], 1).astype(np.float32)
    if settings.kind == _Kind.LABELS and not names:
        return np.array([_marks(table, column) for column in columns], np.float32).T
    if len(columns) != 1 or not names:
        raise DemitasseError("classes need one column, and their names in class_name", at=node, field="target_param")
    if settings.kind == _Kind.CLASS:
        rows = [[plain(cell)] for cell in table.filled(columns[0])]
        return np.array(_numbers(rows, names, table), np.float32)
    targets = np.zeros((len(table.lines), len(names)), np.float32)
    for row, numbers in enumerate(
        _numbers(listed_labels(table.columns[table.heading(columns[0])], names), names, table)
    ):
        targets[row, numbers] = 1
    return targets


def _marks(table: Table, column: str) -> list[int]:
    cells = [plain(cell).casefold() for cell in table.columns[table.heading(column)]]
    if "" in cells and any(cell and not MARKS.get(cell, 1) for cell in cells):  # Then it means unknown, not no.
        table.filled(column)
    for row, cell in enumerate(cells):
        if cell not in MARKS:
            expected = "1 or 0, yes or no, true or false, or x or nothing"
            raise table.error(row, f'"{cell[:80]}" in "{column}" does not say yes or no', expected=expected)
    return [MARKS[cell] for cell in cells]


def _numbers(rows: list[list[str]], names: list[str], table: Table) -> list[list[int]]:
    """The number of each name. A table may give the numbers themselves, if none of the names is one."""
    used = list(dict.fromkeys(name for row in rows for name in row))
    numbers = dict(zip(used, class_numbers(used, names), strict=True))
    if not any(name.isdecimal() for name in names) and set(numbers.values()) == {None}:
        numbers = {f"{number}": number for number in range(len(names))}
    for row, name in ((row, name) for row, each in enumerate(rows) for name in each if numbers.get(name) is None):
        expected = "one of " + ", ".join(names) if len(names) <= 12 else None
        raise table.error(row, f'the model has no class "{name[:80]}"', expected=expected, fix=suggestion(name, names))
    return [[numbers[name] or 0 for name in row] for row in rows]


def chosen_part(node: pb.NodeParameter, keys: Sequence[str], targets: Array) -> Indices:
    """The samples that `holdout_param` leaves to this layer. `keys` are their texts, or the names of their files.

    A hash of the keys decides, so equal samples stay together, and the order of the rows does not matter. Each class
    gives its share, but keeps a sample for training.
    """
    settings = node.holdout_param
    if not node.HasField("holdout_param"):
        return np.arange(len(keys))
    if not 0 < settings.share < 1:
        raise DemitasseError("share must lie between 0 and 1", at=node, field="holdout_param.share")
    by_class = node.target_param.kind == _Kind.CLASS and targets.shape[1] == 1
    groups, held = defaultdict(list), set()
    for key, target in dict(sorted(zip(keys, targets[:, 0].tolist(), strict=True))).items():
        groups[target if by_class else 0].append(key)
    for group in groups.values():
        group.sort(key=lambda key: hashlib.sha256(key.encode(errors="replace")).digest())
        held.update(group[: min(max(round(settings.share * len(group)), 1), len(group) - 1)])
    if not held:
        fix = "add samples, or import with --test-share 0"
        raise DemitasseError("there are too few samples to hold any out for a test", at=node, fix=fix)
    return np.flatnonzero([(key in held) == settings.test for key in keys])
