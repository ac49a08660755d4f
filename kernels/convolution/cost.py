"""Estimates in cycles, by which tilings and algorithms are chosen. They never depend on a clock."""

from __future__ import annotations

from ..kernel import Machine
from ..layout import LINE, ceil_div

# Cycles for one line, measured on Zen 3; they only have to rank the choices.
STAGE = 8.0
"""Through a formula, between memory and scratch."""
FAR = 3.0
"""Streamed from beyond the second-level cache, beside arithmetic."""
MEMORY = 12.0
"""Streamed from main memory."""

PAIR = 4.0
"""Joining it with its neighbour into pairs of bfloat16. Counted from the instructions, not measured."""

TILE = 30.0
"""Starting and storing a register tile."""
TASK = 500.0
"""Claiming a task and warming up to it."""

SHARED_CACHE = 4 << 20
"""The part of the last-level cache that a core can count on."""


def streaming(size: float, machine: Machine) -> float:
    """Cycles lost in one sweep over `size` bytes that a core sweeps again and again."""
    return size / LINE * (0 if size <= machine.target.l2 / 2 else FAR if size <= SHARED_CACHE else MEMORY)


def spilling(lines: float, written: float, machine: Machine) -> float:
    """Cycles lost in writing so many lines of scratch, where so many `lines` want to stay in the cache."""
    return written * FAR * max(0, 1 - machine.target.l2 / 2 / (lines * LINE))


def products(rows: int, depth: int, channels: float, width: int, machine: Machine) -> float:
    """A matrix product, in whole register tiles `width` channels wide."""
    height = tile_height(rows, machine.target.rows(width))
    chains = height * ceil_div(width, machine.target.lanes)
    step = max(chains, 8) / 2  # two units, each with a latency of four
    return ceil_div(rows, height) * channels / width * (depth * step + TILE)


def tile_height(rows: int, most: int) -> int:
    """What wastes least, in rows past the end and in starting tiles. Much lower ones would wait for loads."""
    lowest = ceil_div(rows, ceil_div(rows, most))
    return min(
        range(min(lowest, most - most // 5), lowest + 1), key=lambda height: ceil_div(rows, height) * (height + 0.2)
    )


def restaged(tasks: int, splits: int, machine: Machine) -> float:
    """The share of tasks that stage their band. A thread does so for each of its own, and one that it helps with."""
    return min(1, 1 / splits + 1.5 * (machine.threads - 1) / tasks)


def elapsed(tasks: int, cycles: float, machine: Machine) -> float:
    """Whole rounds of tasks. Cores are never equally fast, so part of a task is lost at the end."""
    return (ceil_div(tasks, machine.threads) + (0.15 if machine.threads > 1 else 0)) * (cycles + TASK)
