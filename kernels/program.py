"""A builder's calls, pruned, given memory and compiled."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import groupby

from . import memory
from .builder import Builder, HostCall, Op
from .kernel import Call, Machine
from .team import Segment
from .tensor import Tensor


class Pass:
    """Ops in order. Each run of calls between host calls is one native call."""

    def __init__(self, ops: Sequence[Op], machine: Machine) -> None:
        self.ops, self.machine = ops, machine

    @cached_property
    def _parts(self) -> list[Callable[[], None]]:
        parts: list[Callable[[], None]] = []
        for _, group in groupby(self.ops, key=type):
            ops = list(group)
            calls = [op for op in ops if isinstance(op, Call)]
            parts += [Segment(calls, self.machine)] if calls else [op.run for op in ops if isinstance(op, HostCall)]
        return parts

    def __call__(self) -> None:
        for part in self._parts:
            part()


class Program:
    """`forward` and `backward` share one arena, in which the `kept` tensors stay readable.

    Work on `steady` tensors alone moves to `prepare`, which need run again only when they have changed. Unless
    `repeatable`, the backward pass overwrites what it needs from the forward pass.
    """

    def __init__(
        self, p: Builder, kept: Iterable[Tensor] = (), *, steady: Collection[Tensor] = (), repeatable: bool = False
    ) -> None:
        lasting = dict.fromkeys(tensor.root for tensor in kept)
        late = set(p.ops[len(p.ops) if p.backward_start is None else p.backward_start :])
        ops = _needed(p.ops, lasting)
        early = _steady_calls(ops, steady) if steady else {}
        forward = [op for op in ops if op not in late and op not in early]
        written = {tensor.root for op in ops for tensor in op.writes}
        forward.sort(key=lambda op: not _is_independent(op, written))  # so that they split no native call
        backward = [op for op in ops if op in late and op not in early]
        lasting |= _passed_on(early, forward + backward)
        if repeatable:
            lasting |= _passed_on(forward, backward)
        self.arena = memory.place([*early, *forward, *backward], lasting)
        self.prepare, self.forward, self.backward = (Pass(part, p.machine) for part in (list(early), forward, backward))
        self.owners = {op: list(p.owners[op]) for op in ops}


def _needed(ops: Sequence[Op], kept: Iterable[Tensor]) -> list[Op]:
    """The ops without the results that nobody reads. Tensors with memory of their own are read outside."""
    wanted, needed = set(kept), []

    def is_wanted(tensor: Tensor) -> bool:
        return tensor.root in wanted or tensor.root.memory is not None

    for op in reversed(ops):
        if isinstance(op, Call):
            op.stores = {tensor: formula for tensor, formula in op.stores.items() if is_wanted(tensor)}
            op.sums = {tensor: formula for tensor, formula in op.sums.items() if is_wanted(tensor)}
        if isinstance(op, HostCall) or op.writes:
            needed.append(op)
            wanted.update(tensor.root for tensor in op.reads)
    return needed[::-1]


def _is_independent(op: Op, written: set[Tensor]) -> bool:
    return isinstance(op, HostCall) and not op.writes and written.isdisjoint(tensor.root for tensor in op.reads)


def _steady_calls(ops: Sequence[Op], steady: Collection[Tensor]) -> dict[Op, None]:
    known = set(steady).difference(tensor for op in ops for tensor in op.writes)
    calls: dict[Op, None] = {}
    for op in ops:
        own_results = all(tensor.memory is None and not tensor.parent for tensor in op.writes)
        if isinstance(op, Call) and own_results and all(tensor.root in known for tensor in op.reads):
            calls[op] = None
            known.update(op.writes)
    return calls


def _passed_on(earlier: Iterable[Op], later: Iterable[Op]) -> dict[Tensor, None]:
    written = {tensor.root for op in earlier for tensor in op.writes}
    return {tensor.root: None for op in later for tensor in op.reads if tensor.root in written}
