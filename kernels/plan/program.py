"""A builder's calls, pruned, given memory and compiled."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import groupby
from typing import Protocol

from ..codegen.kernel import Call, Machine
from ..ir.expr import as_expr
from ..ir.layout import BLOCK, Array, Dims
from ..ir.tensor import Tensor
from ..runtime.loop import Loop
from ..runtime.team import Segment
from ..runtime.team_code import GROUP
from . import arena
from .builder import Builder, HostCall, Op


class Condition(Protocol):
    def taken(self) -> bool:
        """Whether the ops under it are to run now."""


class Pass:
    """Ops in order. Each run of calls and loops between host calls is one native call.

    An op with a condition is skipped unless that holds when its turn comes.
    """

    def __init__(self, ops: Sequence[Op], machine: Machine, conditions: Mapping[Op, Condition] | None = None) -> None:
        self.ops, self.machine, self.conditions = ops, machine, conditions or {}

    @cached_property
    def _parts(self) -> list[tuple[Condition | None, Callable[[], None]]]:
        parts: list[tuple[Condition | None, Callable[[], None]]] = []
        for (_, condition), group in groupby(self.ops, lambda op: (isinstance(op, HostCall), self.conditions.get(op))):
            ops = list(group)
            calls = [op for op in ops if not isinstance(op, HostCall)]
            runs = [Segment(calls, self.machine)] if calls else [op.run for op in ops if isinstance(op, HostCall)]
            parts += [(condition, run) for run in runs]
        return parts

    def __call__(self) -> None:
        for condition, run in self._parts:
            if condition is None or condition.taken():
                run()


class Program:
    """`forward` and `backward` share one arena, in which the `kept` tensors stay readable.

    Work on `steady` tensors alone moves to `prepare`, which need run again only when they have changed. Unless
    `repeatable`, the backward pass overwrites what it needs from the forward pass. `approve` hears the size of the
    arena before that is allocated, and may raise.
    """

    def __init__(
        self,
        p: Builder,
        kept: Iterable[Tensor] = (),
        *,
        steady: Collection[Tensor] = (),
        repeatable: bool = False,
        conditions: Mapping[Op, Condition] | None = None,
        approve: Callable[[int], None] = lambda _: None,
    ) -> None:
        conditions = conditions or {}
        lasting = dict.fromkeys(tensor.root for tensor in kept)
        late = set(p.ops[len(p.ops) if p.backward_start is None else p.backward_start :])
        ops = _needed(p.ops, set(lasting))
        early = _steady_calls(ops, steady) if steady else {}
        forward = [op for op in ops if op not in late and op not in early]
        written = {tensor.root for op in ops for tensor in op.writes}
        forward = _independent_first(forward, written, conditions)
        backward = [op for op in ops if op in late and op not in early]
        lasting |= _passed_on(early, forward + backward)
        passing = _passing(ops, lasting)
        forward, backward = (p.nest_producers(part, passing, conditions) for part in (forward, backward))
        if p.machine.threads > GROUP:  # It costs memory and cache, which a few threads would not win back.
            forward, backward = (_spaced(part, conditions) for part in (forward, backward))
        self.owners = {op: list(p.owners[op]) for op in (*early, *forward, *backward)}
        if repeatable:
            lasting |= _passed_on(forward, backward)
        self.arena = arena.place([*early, *forward, *backward], lasting, approve)
        self.prepare = Pass(list(early), p.machine)
        self.forward, self.backward = (Pass(part, p.machine, conditions) for part in (forward, backward))


def first_touch(zeros: Array, machine: Machine) -> None:
    """Let each thread write its share of a new float32 array, which puts those pages into its own node's memory."""
    if pages := zeros.size // 1024:
        p = Builder(machine)
        p.write({Tensor(Dims(pages, BLOCK, 1024 // BLOCK), memory=zeros[: pages * 1024]): as_expr(0)})
        Program(p).forward()


def _passing(ops: Sequence[Op], lasting: Collection[Tensor]) -> set[Tensor]:
    """The tensors that one op makes for one other."""
    uses = Counter(tensor.root for op in ops for tensor in (*op.reads, *op.writes))
    return {tensor for tensor, count in uses.items() if count == 2 and tensor.memory is None and tensor not in lasting}


def _needed(ops: Sequence[Op], wanted: set[Tensor]) -> list[Op]:
    """The ops without the results that nobody reads. What they read joins the `wanted` roots.

    Tensors with memory of their own are read outside.
    """
    needed = []

    def is_wanted(tensor: Tensor) -> bool:
        return tensor.root in wanted or tensor.root.memory is not None

    for op in reversed(ops):
        if isinstance(op, Call):
            op.stores = {tensor: formula for tensor, formula in op.stores.items() if is_wanted(tensor)}
            op.sums = {tensor: formula for tensor, formula in op.sums.items() if is_wanted(tensor)}
        elif isinstance(op, Loop):
            body, known = op.calls, -1
            while known < len(wanted):  # A call may serve an earlier one, in the next turn.
                known = len(wanted)
                op.calls = [call for call in _needed([*map(copy, body)], wanted) if isinstance(call, Call)]
        if isinstance(op, HostCall) or op.writes:
            needed.append(op)
            wanted.update(tensor.root for tensor in op.reads)
    return needed[::-1]


def _independent_first(ops: Sequence[Op], written: set[Tensor], conditions: Mapping[Op, Condition]) -> list[Op]:
    """Host calls that need no result go first, to split no native call: of all, or of the run under their condition."""

    def waits(op: Op) -> bool:
        return isinstance(op, Call) or bool(op.writes) or not written.isdisjoint(tensor.root for tensor in op.reads)

    ordered = [op for _, run in groupby(ops, conditions.get) for op in sorted(run, key=waits)]
    return sorted(ordered, key=lambda op: op in conditions or waits(op))


def _spaced(ops: Sequence[Op], conditions: Mapping[Op, Condition]) -> list[Op]:
    """A call without products that serves the next one, say with weights, moves ahead of the call before it.

    Threads then need not wait for its last tasks, nor perhaps for those of that other call.
    """
    spaced = list(ops)
    for index in range(len(ops) - 2):
        before, call, after = spaced[index : index + 3]
        if isinstance(before, Call) and isinstance(call, Call) and not call.kernel.operations:
            made, used = _roots(call.writes), _roots(call.reads)
            free = made.isdisjoint(_roots(before.arguments)) and used.isdisjoint(_roots(before.writes))
            if free and made & _roots(after.reads) and conditions.get(before) == conditions.get(call):
                spaced[index : index + 2] = call, before
    return spaced


def _roots(tensors: Iterable[Tensor]) -> set[Tensor]:
    return {tensor.root for tensor in tensors}


def _steady_calls(ops: Sequence[Op], steady: Collection[Tensor]) -> dict[Op, None]:
    known = set(steady).difference(tensor for op in ops for tensor in op.writes)
    calls: dict[Op, None] = {}
    for op in ops:
        own_results = all(tensor.memory is None and not tensor.parent for tensor in op.writes)
        if isinstance(op, Call) and own_results and all(tensor.constant or tensor.root in known for tensor in op.reads):
            calls[op] = None
            known.update(op.writes)
    return calls


def _passed_on(earlier: Iterable[Op], later: Iterable[Op]) -> dict[Tensor, None]:
    written = {tensor.root for op in earlier for tensor in op.writes}
    return {tensor.root: None for op in later for tensor in op.reads if tensor.root in written}
