"""Estimates in cycles, by which tilings and algorithms are chosen. They never depend on a clock."""

from ...codegen.kernel import Machine
from ...ir.layout import LINE, ceil_div

TASK = 500.0
"""Claiming a task and warming up to it."""
LATENCY = 200.0
"""Waiting for the first line of a run that nothing has prefetched."""


def streaming(size: float, machine: Machine) -> float:
    """Cycles lost in one sweep over `size` bytes that a core sweeps again and again."""
    cpu = machine.processor
    missing = min(1, max(0, 2 * size / cpu.l2 - 0.5))
    return size / LINE * (missing * cpu.l3_cycles if size <= cpu.l3 else cpu.memory_cycles)


def beyond_l1(size: float, sweeps: float, machine: Machine) -> float:
    """Cycles lost in sweeps over `size` bytes that were meant for the first-level cache."""
    cpu = machine.processor
    return sweeps * size / LINE * cpu.l2_cycles * min(1, max(0, size / cpu.l1 - 0.25)) / 3


def preparing(size: float, machine: Machine) -> float:
    """Cycles for a call that makes so many bytes of weights for the next one."""
    return 0 if machine.steady_weights else size / LINE * 2 * machine.processor.memory_cycles / machine.threads


def spilling(lines: float, written: float, machine: Machine) -> float:
    """Cycles lost in writing so many lines of scratch, where so many `lines` want to stay in the cache."""
    return written * machine.processor.l3_cycles * max(0, 1 - machine.processor.l2 / 2 / (lines * LINE))


def restaged(tasks: int, splits: int, machine: Machine) -> float:
    """The share of tasks that stage their band. A thread does so for each of its own, and one that it helps with."""
    return min(1, 1 / splits + 1.5 * (machine.threads - 1) / tasks)


def elapsed(tasks: int, cycles: float, machine: Machine) -> float:
    """Whole rounds of tasks. Cores are never equally fast, so part of a task is lost at the end."""
    return (ceil_div(tasks, machine.threads) + (0.15 if machine.threads > 1 else 0)) * (cycles + TASK)
