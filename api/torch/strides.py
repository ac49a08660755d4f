"""Reading and writing a view of a tensor, which is known only by its sizes, strides and offset."""

from typing import Any

import numpy as np

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array
from ...nets.importing import moves
from ...nets.importing.symbols import Operand


def memory_order(tensor: Any) -> list[int]:
    """The axes, from that with the longest steps."""
    return sorted(range(tensor.ndim), key=tensor.stride, reverse=True)


def is_dense(tensor: Any) -> bool:
    """Whether its elements fill a stretch of memory, each once."""
    step = 1
    for axis in reversed(memory_order(tensor)):
        if tensor.shape[axis] > 1 and tensor.stride(axis) != step:
            return False
        step *= tensor.shape[axis]
    return True


def read(values: Operand, base: Any, view: Any) -> Operand:
    """The values of `view`, given those of the dense tensor `base` in whose memory it lies."""
    if _covers(view, base):
        flat = moves.reshape(moves.transpose(values, memory_order(base)), [view.shape[i] for i in memory_order(view)])
        return moves.transpose(flat, np.argsort(memory_order(view)).tolist())
    if box := _box(base, view):
        for axis, part in enumerate(box):
            values = moves.cut(values, axis, part)
        return moves.reshape(values, view.shape)
    return moves.gather(moves.reshape(values, [-1]), _places(base, view), 0)


def write(values: Operand, base: Any, view: Any, new: Operand) -> Operand:
    """The values of `base`, once `view` has been given the `new` ones."""
    if _covers(view, base):
        return read(new, view, base)
    if isinstance(values, np.ndarray) and isinstance(new, np.ndarray):
        values = values.copy()
        values.flat[_places(base, view)] = new
        return values
    if not (box := _box(base, view)):
        raise DemitasseError("it writes to scattered places of a tensor")

    def replaced(old: Operand, axis: int) -> Operand:
        if axis == len(box):
            return moves.reshape(new, old.shape)
        start, stop = box[axis].start, box[axis].stop
        before, middle, after = moves.split(old, axis, [start, stop - start, old.shape[axis] - stop])
        return moves.concat([before, replaced(middle, axis + 1), after], axis)

    return replaced(values, 0)


def _covers(view: Any, base: Any) -> bool:
    return view.numel() == base.numel() and view.storage_offset() == base.storage_offset() and is_dense(view)


def _box(base: Any, view: Any) -> list[slice] | None:
    """The run that `view` takes of each axis of `base`, if it is such a block, with its axes in the same order."""
    offset = view.storage_offset() - base.storage_offset()
    runs = [(extent, step) for extent, step in zip(view.shape, view.stride(), strict=True) if extent > 1]
    box = []
    for extent, step in zip(base.shape, base.stride(), strict=True):
        start = offset // step % extent
        length = runs.pop(0)[0] if extent > 1 and runs and runs[0][1] == step else 1
        if start + length > extent:
            return None
        box.append(slice(start, start + length))
    return None if runs else box


def _places(base: Any, view: Any) -> Array:
    """For each element of `view`, the flat index of that element in `base`."""
    in_memory = np.arange(base.numel()).reshape(base.shape).transpose(memory_order(base)).ravel()
    steps = (index * step for index, step in zip(np.indices(view.shape, sparse=True), view.stride(), strict=True))
    return np.asarray(in_memory[sum(steps, view.storage_offset() - base.storage_offset())])
