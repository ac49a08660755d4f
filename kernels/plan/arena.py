"""The memory plan: every tensor gets a place in one arena, shared with those whose lives it does not overlap."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..codegen.kernel import Call
from ..ir.layout import Array, aligned_zeros, round_up
from ..ir.tensor import Tensor
from .builder import HostCall, Op

SKEW = 5 * 64
"""Bytes after each tensor, so that equal indices of equally large tensors fall on different sets of the cache."""
MOST_FITTED = 2048
"""Fitting tensors into gaps takes quadratic time, so only the largest get it. In most nets that is all of them."""


@dataclass
class _Life:
    """Tensors that succeed each other in one place, from the first op that needs it to the last."""

    tensors: list[Tensor]
    first: int
    last: int


def place(ops: Sequence[Op], lasting: Collection[Tensor], approve: Callable[[int], None]) -> Array:
    """Give memory to the tensors that have none, and return the arena. The `lasting` roots share theirs with none."""
    lives: dict[Tensor, _Life] = {root: _Life([root], 0, len(ops)) for root in lasting if root.memory is None}
    for index, op in enumerate(ops):
        for root in (tensor.root for tensor in op.reads + op.writes):
            if root.memory is None and root not in lasting:
                lives.setdefault(root, _Life([root], index, index)).last = index
    for index, op in enumerate(ops):
        if isinstance(op, Call):
            _reuse_in_place(op, index, lives, lasting)

    ordered = sorted((life for root, life in lives.items() if root is life.tensors[0]), key=_size, reverse=True)
    offsets = _first_fit(ordered[:MOST_FITTED])
    offsets += _by_size(ordered[MOST_FITTED:], _end(offsets, ordered))
    approve(size := _end(offsets, ordered))
    arena = aligned_zeros(size, np.uint8)
    for offset, life in zip(offsets, ordered, strict=True):
        for tensor in life.tensors:
            tensor.memory = arena[offset : offset + tensor.nbytes]
        if life.last < len(ops) and not isinstance(last := ops[life.last], HostCall):
            last.frees.append(life.tensors[-1])
    return arena


def _size(life: _Life) -> int:
    return round_up(life.tensors[0].nbytes, 64) + SKEW


def _end(offsets: Sequence[int], lives: Sequence[_Life]) -> int:
    return max((offset + _size(life) for offset, life in zip(offsets, lives, strict=False)), default=0)


def _reuse_in_place(call: Call, index: int, lives: dict[Tensor, _Life], lasting: Collection[Tensor]) -> None:
    """A result overwrites a tensor that dies as it is read element by element: those lines are already in the cache."""
    scattered = {tensor.root for tensor in call.operands} | {t.root for t in call.reads if t.parent}
    dying = [t for t in call.reads if t in lives and lives[t].last == index and t not in scattered]
    for tensor in call.stores:
        if tensor in lives and tensor not in lasting and lives[tensor].first == index:
            alike = (t for t in dying if (t.dims, t.dtype, t.plain) == (tensor.dims, tensor.dtype, tensor.plain))
            if old := next(alike, None):
                dying.remove(old)
                call.overwrites.append(tensor)
                lives[old].tensors.append(tensor)
                lives[old].last, lives[tensor] = lives[tensor].last, lives[old]


def _first_fit(lives: Sequence[_Life]) -> list[int]:
    """For each in turn, the lowest offset that is free throughout its life."""
    first, last, size = np.array([(life.first, life.last, _size(life)) for life in lives], np.int64).reshape(-1, 3).T
    offset = np.zeros_like(size)
    for i in range(len(lives)):
        others = np.flatnonzero((first[:i] <= last[i]) & (last[:i] >= first[i]))
        others = others[np.argsort(offset[others])]
        free_from = np.maximum.accumulate(np.append(0, offset[others] + size[others]))
        offset[i] = free_from[np.argmax(np.append(offset[others] - free_from[:-1] >= size[i], True))]
    return [int(at) for at in offset]


def _by_size(lives: Sequence[_Life], end: int) -> list[int]:
    """Each takes the place of a dead one of its own size, or else a new place from `end` on."""
    offsets = [0] * len(lives)
    places: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # heaps of last use and offset
    for index, life in sorted(enumerate(lives), key=lambda pair: pair[1].first):
        alike = places[_size(life)]
        if alike and alike[0][0] < life.first:
            offsets[index] = heapq.heappop(alike)[1]
        else:
            offsets[index], end = end, end + _size(life)
        heapq.heappush(alike, (life.last, offsets[index]))
    return offsets
