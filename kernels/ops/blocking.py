"""Copying between strided float32 arrays, wherever they lie, and their blocked layouts, on all threads."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..codegen.access import Epilogue, Task
from ..codegen.dsl import I64, Index, Pointer
from ..codegen.kernel import Call, Kernel, Machine
from ..codegen.target import current
from ..gemm.packing import exchange
from ..ir.layout import BLOCK, LINE, Array, Dims, Filters, Layout, Matrix, ceil_div
from ..ir.tensor import FLOAT, Tensor
from ..runtime.team import Segment, thread_count

T = TypeVar("T")
COLUMNS_EACH = {True: 1024, False: 64}
"""Of a task, by whether they are neighbours in the array. If not, each is a stream for the processor to follow."""
LEAST_COPIED = 1 << 22
"""Floats that one thread copies in about a millisecond."""
_RUN = COLUMNS_EACH[False] * BLOCK


class Panels(NamedTuple):
    """An array as (groups, lanes, columns), where 16 lanes of a column are one line of its blocked form."""

    groups: int
    lanes: int
    steps: tuple[int, int, int]
    """Between neighbours in the array, in floats, along each of the three."""
    lines: Array
    """Of each column, counted from the start of its block."""

    @staticmethod
    def of(layout: Layout, strides: Sequence[int]) -> "Panels | None":
        """For an array with these strides, in floats. None if its columns are not evenly spaced."""
        shape = layout.shape
        if isinstance(layout, Matrix):
            (lanes, count), (lane_step, step) = (each[:: -1 if layout.transposed else 1] for each in (shape, strides))
            channel, pixel = np.divmod(np.arange(count), pixels := count // layout.channels)
            return Panels(1, lanes, (0, lane_step, step), (channel // BLOCK * pixels + pixel) * BLOCK + channel % BLOCK)
        if isinstance(layout, Filters):
            groups, lanes, first = layout.groups, shape[0] // layout.groups, 1
            steps, lines = (lanes * strides[0], strides[0]), np.arange(prod(shape[1:])).reshape(-1, shape[1]).T.ravel()
        else:
            groups, lanes, first = shape[0], shape[1], 2
            steps, lines = (strides[0], strides[1]), np.arange(prod(shape[2:]))
        offsets = np.tensordot(strides[first:], np.indices(shape[first:]), 1).ravel()
        order = offsets.argsort(kind="stable")
        step = int(offsets[order[1]]) if len(order) > 1 else 1
        is_even = np.array_equal(offsets[order], np.arange(len(order)) * step)
        return Panels(groups, lanes, (*steps, step), lines[order]) if is_even else None


class _Job(NamedTuple, Generic[T]):
    """The words that describe a task: some columns of one block."""

    array: T
    offset: T
    block: T
    """Its address."""
    lanes: T
    lane_step: T
    columns: T
    column_step: T
    lines: T
    """Where those of its columns begin in the table."""


@dataclass(frozen=True)
class BlockingKernel(Kernel):
    """All that it copies is in its tables, so one piece of code serves every array."""

    jobs: Tensor
    lines: Tensor
    addresses: Tensor
    to_blocks: bool

    @property
    def dims(self) -> Dims:
        return Dims()

    @property
    def tasks(self) -> int:
        assert self.jobs.memory is not None
        return self.jobs.memory.size // len(_Job._fields)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        words = Pointer(k, k.base[self.jobs].ir, I64) + task * len(_Job._fields)
        job = _Job(*((words + word).integer() for word in range(len(_Job._fields))))
        array = (Pointer(k, k.base[self.addresses].ir, I64) + job.array).pointer() + job.offset
        block, width = (words + _Job._fields.index("block")).pointer(), k.target.lanes

        def line(column: Index) -> Pointer:
            return block + k.entry(self.lines, job.lines + column) * BLOCK

        def ends(in_array: T, in_block: T) -> tuple[T, T]:
            return (in_array, in_block) if self.to_blocks else (in_block, in_array)

        whole, zero = job.lanes.equals(BLOCK), k.integer(0)
        copied = (whole & job.lane_step.equals(1)).pick(job.columns, zero)
        transposed = (whole & job.column_step.equals(1) & copied.equals(0)).pick(job.columns // width * width, zero)
        for column in k.range(copied):
            source, to = ends(array + job.column_step * column, line(column))
            to.store(source.load())
        for column in k.range(0, transposed, width):
            for lane in k.range(0, BLOCK, width):
                rows = [array + (job.lane_step * (lane + i) + column) for i in range(width)]
                sources, places = ends(rows, [line(column + i) + lane for i in range(width)])
                for to, values in zip(places, exchange([source.load(width) for source in sources]), strict=True):
                    to.store(values)
        for column in k.range(copied + transposed, job.columns):
            for lane in k.range(job.lanes):
                source, to = ends(array + (job.lane_step * lane + job.column_step * column), line(column) + lane)
                to.store(source.scalar())


class Blocking:
    """Copies arrays into blocked `buffers`, or back. Unused lanes are left alone."""

    def __init__(
        self, panels: Sequence[Panels], buffers: Sequence[Array], machine: Machine, *, to_blocks: bool
    ) -> None:
        starts = np.cumsum([0, *(len(each.lines) for each in panels)])
        jobs = np.concatenate([*map(_jobs, range(len(panels)), panels, buffers, starts)])
        self._addresses = Tensor.table(np.zeros(len(panels)))
        lines = Tensor.table(np.concatenate([each.lines for each in panels]))
        self._run = Segment([Call(BlockingKernel(Tensor.table(jobs), lines, self._addresses, to_blocks))], machine)

    def __call__(self, addresses: Sequence[int]) -> None:
        """Copy the arrays that begin at these addresses."""
        assert self._addresses.memory is not None
        self._addresses.memory[:] = addresses
        self._run()


def copied_by_team(source: Array, target: Array) -> bool:
    """Copy a large run of floats, such as a batch of photos, on all threads. Gives False for any other pair."""
    if target.size < LEAST_COPIED or source.size != target.size or np.may_share_memory(source, target):
        return False
    if not all(each.dtype == FLOAT and each.flags.c_contiguous for each in (source, target)):
        return False
    source, target, whole = source.reshape(-1), target.reshape(-1), target.size - target.size % _RUN
    _copier(target.ctypes.data, whole, Machine(current(), thread_count()))([source.ctypes.data])
    target[whole:] = source[whole:]
    return True


@lru_cache(maxsize=8)
def _copier(address: int, size: int, machine: Machine) -> Blocking:
    """It does not keep the array at that address alive, and serves whichever lies there when it is asked for."""
    runs = np.ctypeslib.as_array((ctypes.c_float * size).from_address(address)).reshape(-1, _RUN)
    panels = Panels(len(runs), BLOCK, (_RUN, 1, BLOCK), np.arange(_RUN // BLOCK))
    return Blocking([panels], [runs], machine, to_blocks=True)


def _jobs(number: int, panels: Panels, buffer: Array, first_line: int) -> Array:
    """A row for each task, in the order of the array's memory."""
    (group_step, lane_step, column_step), count = panels.steps, len(panels.lines)
    each, blocks = COLUMNS_EACH[column_step == 1], ceil_div(panels.lanes, BLOCK)
    group, lane, column = np.ogrid[: panels.groups, 0 : panels.lanes : BLOCK, 0:count:each]
    block_bytes = buffer.size // (panels.groups * blocks * BLOCK) * LINE
    job = _Job(
        np.asarray(number),
        group * group_step + lane * lane_step + column * column_step,
        buffer.ctypes.data + group * buffer.strides[0] + lane // BLOCK * block_bytes,
        np.minimum(panels.lanes - lane, BLOCK),
        np.asarray(lane_step),
        np.minimum(count - column, each),
        np.asarray(column_step),
        first_line + column,
    )
    rows = np.stack(np.broadcast_arrays(*job), -1).reshape(-1, len(job))
    return np.asarray(rows[rows[:, 1].argsort(kind="stable")])
