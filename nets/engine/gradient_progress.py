"""Telling how much of the gradient arena a backward pass has completed, so that it can leave for other ranks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Protocol

from ...kernels.ir.layout import Array
from ...kernels.plan.builder import HostCall, Op
from ...kernels.plan.program import Pass
from ..graph.parameter_blob import ParameterBlob

_BYTES_BETWEEN_CALLS = 2 << 20
"""Memory that kernels touch before the listener is called again, so that short kernels stay in one native call."""


class GradientListener(Protocol):
    def advance(self, offset: int) -> None:
        """Hear, throughout a pass, that it will not touch the gradients from this offset on again."""

    def finish(self) -> None:
        """Called after the pass, before the arrays that users hold are refreshed."""


def gradients_end(blobs: Iterable[ParameterBlob]) -> int:
    return max((blob.offset + blob.size for blob in blobs), default=0)


def complete_from(ends: Sequence[int]) -> list[int]:
    """For each stage of a pass, the offset from which gradients are complete after it, given where its own end."""
    return list(accumulate(reversed(ends), max, initial=0))[-2::-1]


def with_listener(backward: Pass, gradients: Array, advance: Callable[[int], None]) -> Pass:
    """A backward pass with the same kernels, and calls of `advance` between them."""
    ops: list[Op] = []
    touched = 0
    for op, offset in zip(backward.ops, complete_from([_end(op, gradients) for op in backward.ops]), strict=True):
        ops.append(op)
        touched += sum(tensor.nbytes for tensor in op.reads + op.writes)
        if touched >= _BYTES_BETWEEN_CALLS:
            ops.append(HostCall("exchange", partial(advance, offset), reads=[]))
            touched = 0
    return Pass(ops, backward.machine, backward.conditions)


def _end(op: Op, gradients: Array) -> int:
    ends = (tensor.root.address + tensor.root.nbytes - gradients.ctypes.data for tensor in op.reads + op.writes)
    return max((end // gradients.itemsize for end in ends if 0 < end <= gradients.nbytes), default=0)
