"""Estimates in cycles, by which tilings and algorithms are chosen. They never depend on a clock."""

from ...codegen.kernel import Machine
from ...ir.layout import LINE, ceil_div

TASK = 500.0
"""Claiming a task and warming up to it."""
LATENCY = 200.0
"""Waiting for the first line of a run that nothing has prefetched."""
NODE_BYTES = 80
"""What a node's memory delivers in a cycle to all its cores together: 200 GB/s at 2.5 GHz."""


def through_memory(lines: float, machine: Machine) -> float:
    """Cycles for a thread to write lines that the next call reads back, while all other threads do the same."""
    return 2 * lines * max(machine.processor.memory_cycles, crowded_line(machine))


def staging(machine: Machine) -> float:
    """Cycles to stage a line. Where many threads do, even one that another has fetched is slow to come."""
    return max(machine.processor.stage_cycles, crowded_line(machine) / 3)


def crowded_line(machine: Machine) -> float:
    """Cycles for a line, at a thread's share of the node's memory."""
    return machine.threads * LINE / NODE_BYTES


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
    return 0 if machine.steady_weights else through_memory(size / LINE / machine.threads, machine)


def spilling(lines: float, written: float, machine: Machine) -> float:
    """Cycles lost in writing so many lines of scratch, where so many `lines` want to stay in the cache."""
    return written * machine.processor.l3_cycles * max(0, 1 - machine.processor.l2 / 2 / (lines * LINE))


def restaged(tasks: int, splits: int, machine: Machine) -> float:
    """The share of tasks that stage their band. A thread does so for each of its own, and one that it helps with."""
    return min(1, 1 / splits + 1.5 * (machine.threads - 1) / tasks)


def rounds(tasks: int, machine: Machine) -> float:
    """The tasks of the thread that ends last. Cores are never equally fast, so part of a task is lost at the end."""
    return ceil_div(tasks, machine.threads) + (0.15 if machine.threads > 1 else 0)


def elapsed(tasks: int, cycles: float, machine: Machine) -> float:
    return rounds(tasks, machine) * (cycles + TASK)
