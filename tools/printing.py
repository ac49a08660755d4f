"""Tables, CSV and lines of results, as several commands print them. Nothing heavy loads with this module."""

from __future__ import annotations

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ..common.errors import printable

if TYPE_CHECKING:
    from ..cluster import World
    from ..kernels.ir.layout import Array

_MOST_PRINTED, _MOST_RECORDED = 10, 1000


def outputs_as_text(outputs: Mapping[str, Array]) -> str:
    """Each output's name and values; of a large one, the mean."""

    def show(array: Array) -> str:
        if array.size > _MOST_PRINTED:
            return f"{array.mean():.4g} (mean of {array.size:,})"
        return " ".join(f"{value:.4g}" for value in array.flat)

    return "  ".join(f"{printable(name)} {show(array)}" for name, array in outputs.items())


def outputs_as_json(outputs: Mapping[str, Array]) -> dict[str, object]:
    """Each output as a number or a flat list; of a very large one, the mean. JSON has null for what is not finite."""

    def show(array: Array) -> object:
        values = [array.mean()] if array.size > _MOST_RECORDED else array.flat
        numbers = [float(f"{value:.7g}") if math.isfinite(value) else None for value in values]
        return numbers[0] if len(numbers) == 1 else numbers

    return {name: show(array) for name, array in outputs.items()}


def machine(engine: str) -> str:
    """Describe the engine, as in "avx2 kernels, 2 threads"."""
    from ..kernels.codegen.target import current
    from ..kernels.runtime.team import thread_count

    if engine == "reference":
        return "the reference engine"
    return f"{current().name} kernels, {thread_count()} thread{'s' * (thread_count() != 1)}"


def placement(world: World, engine: str) -> str:
    """Describe the ranks, as in "4 ranks on 2 hosts, each with avx2 kernels, 8 threads". All must call it."""
    kinds = Counter(world.gather(machine(engine)))
    if world.ranks == 1:
        return machine(engine)
    parts = [f"{'each' if count == world.ranks else count} with {kind}" for kind, count in kinds.items()]
    return f"{world.ranks} ranks on {world.hosts} host{'s' * (world.hosts != 1)}, {'; '.join(parts)}"


def table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Columns of text. `alignment` has a < or a > for each. What a terminal would obey is spelt out."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = [zip(row, alignment, widths, strict=True) for row in rows]
    return "\n".join("  ".join(f"{text:{side}{width}}" for text, side, width in row).rstrip() for row in cells)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()
