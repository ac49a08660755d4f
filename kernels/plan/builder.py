"""Collects the calls of a program, and decides where each formula is computed.

Layers hand each other formulas, not tensors. A formula costs nothing until something needs it, and then it is
  1. finished by the kernel that produced its newest operand, as that stores its results; or
  2. evaluated by the kernel that reads it, as that stages its source; or, failing both,
  3. given an element-wise call, which later formulas of the same extents may join.
Once the program is known, a call may move into the staging of the next, which hides its wait for memory.
"""

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..codegen.kernel import Call, Kernel, Machine
from ..ir.expr import Expr, cast, load, result, total
from ..ir.layout import Array, Dims
from ..ir.tensor import BYTE, DOUBLE, FLOAT, Tensor
from ..runtime.loop import Loop
from .elementwise import ElementwiseKernel
from .sums import KnownSums, varying_part

MOST_NODES = 48
"""In a formula left pending; a call takes on three times as many. This bounds compile time and register spills."""
CHEAP_NODES = 16
"""Operations per element that cost less than a trip to memory."""
_DEAR = {"exp", "log", "tanh", "sqrt", "rsqrt", "divide", "draw", "total", "sin", "cos", "erf", "gelu", "gelu_slope"}


@dataclass(eq=False)
class HostCall:
    """Python in the middle of a program."""

    title: str
    run: Callable[[], None]
    reads: list[Tensor]
    writes: list[Tensor] = field(default_factory=list)


Op = Call | Loop | HostCall


class Builder:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.ops: list[Op] = []
        self.backward_start: int | None = None
        self.owner: Hashable = None
        """On whose behalf work is being added."""
        self.owners: dict[Op, dict[Hashable, None]] = {}
        """Whose work each call does, beginning with the one that added it."""
        self.pinned: set[Tensor] = set()
        """Tensors that must stay where they are, and contiguous."""
        self._authors: dict[Expr, Hashable] = {}
        self._stored: dict[Expr, Expr] = {}
        self._sums = KnownSums()
        self._written: dict[Tensor, int] = {}
        self._used: dict[Tensor, int] = {}
        self._read_often: set[Tensor] = set()
        self._recomputable: dict[Expr, list[Tensor]] = {}
        self._transient: set[Expr] = set()
        self._scope: Hashable = None
        self._scopes: dict[Hashable, tuple[dict[Expr, Expr], KnownSums]] = {}
        self._fence = 0
        """No formula joins an op before this one."""

    def enter(self, scope: Hashable) -> None:
        """Go on with work that may be skipped apart from that of other scopes, so shares no call or result with it."""
        if scope != self._scope:
            self._scopes[self._scope] = self._stored, self._sums
            self._stored, self._sums = self._scopes.get(scope) or ({}, KnownSums())
            self._scope, self._fence = scope, len(self.ops)

    @contextmanager
    def repeating(self, loop: Loop) -> Iterator[None]:
        """Make the calls that are added inside the body of a loop. Those that no turn changes run once, before it."""
        outside = self.ops, self._written, self._used, self._fence
        self.ops, self._written, self._used, self._fence = [], {}, {}, 0
        yield
        body, (self.ops, self._written, self._used, self._fence) = self.ops, outside
        changing: set[Tensor] = set()
        for call in body:
            assert isinstance(call, Call), "a loop holds only kernels"
            if any(loop.cursor(tensor) or tensor.root in changing for tensor in call.arguments):
                changing.update(tensor.root for tensor in call.writes)
                loop.calls.append(call)
            else:
                self.add(call, self.owners[call])
        owners = {owner: None for call in loop.calls for owner in self.owners.pop(call)}
        if loop.turns:
            self.add(loop, owners)

    def run(self, kernel: Kernel, dtype: np.dtype[Any] | None = None) -> Expr:
        """Add a kernel, and give its result, which by default is as narrow as its operands."""
        call, contributors = self._call(kernel)
        tensor = self.tensor(kernel.dims, self._like(call.operands, kernel.dims) if dtype is None else dtype)
        call.stores[tensor] = result(kernel.dims)
        self.add(call, contributors)
        return load(tensor)

    def add_into(self, tensor: Tensor, kernel: Kernel) -> None:
        """Add a kernel whose results, which need not cover `tensor`, are added to that."""
        call, contributors = self._call(kernel)
        call.stores[tensor] = load(tensor) + result(kernel.dims)
        self.add(call, contributors)
        self._fence = len(self.ops)

    def second_result(self, first: Expr, dtype: np.dtype[Any]) -> Expr:
        """The other result of the kernel that gave `first`."""
        index, tensor = self._written[first.data], self.tensor(first.dims, dtype)
        self._attach(index, {tensor: result(first.dims, 1)}, {})
        return load(tensor)

    def add(self, op: Op, contributors: Mapping[Hashable, None] | None = None) -> None:
        self.ops.append(op)
        self.owners[op] = {self.owner: None, **(contributors or {})}
        self._note(len(self.ops) - 1, op.reads, op.writes)

    def tensor(self, dims: Dims, dtype: np.dtype[Any] = FLOAT, *, plain: bool = False) -> Tensor:
        return Tensor(dims, dtype, plain or (dims.c == 1 and dtype != BYTE))

    def activation_type(self, dims: Dims) -> np.dtype[Any]:
        """Scores, and sums over pixels or channels, stay float32: they are small, and losses need their digits."""
        return self.machine.precision.dtype if dims.c > 1 and dims.pixels > 1 else FLOAT

    def constant(self, array: Array) -> Expr:
        """A small plain array. Kernels see later changes to one that is contiguous float32."""
        return load(Tensor(Dims.of(array.shape), plain=True, memory=np.ascontiguousarray(array, FLOAT)))

    def view(self, tensor: Tensor, of: Iterable[Tensor]) -> Expr:
        """Declare that `tensor` is the memory of others."""
        self._written[tensor] = max(self._written.get(other, -1) for other in of)
        return load(tensor)

    def store(self, x: Expr, dtype: np.dtype[Any] | None = None) -> Tensor:
        """Put `x` in memory, where every later use finds it."""
        resolved = self._resolve(x, {})
        if resolved.op != "load":
            if dtype is None:
                dtype = x.dtype if x.op == "cast" else self._like(resolved.tensors, x.dims)
            tensor = self.tensor(x.dims, dtype)
            if self._scope is None and not self._is_epilogue(resolved) and x.varies and _is_cheap(resolved, tensors=2):
                self._recomputable[x] = _streamed(resolved)
            asking, self.owner = self.owner, self._authors.get(x, self.owner)
            self.write({tensor: x})
            self.owner = asking
            resolved = self._stored[x] = load(tensor)
        stored: Tensor = resolved.data
        return stored

    def once(self, x: Expr, purpose: Hashable, make: Callable[[], Expr]) -> Expr:
        """What `make` derives from `x`, which is shared by all who ask with the same purpose."""
        key = Expr("derived", x, data=purpose)
        if key not in self._stored:
            self._stored[key] = make()
        return self._stored[key]

    def read_often(self, x: Expr) -> Expr:
        """Prepare `x` to be read several times: store it if that is free, or if computing it again costs more.

        The backward pass tolerates two tensors in a formula, since each of its values is read only twice.
        """
        resolved = self._resolve(x, {})
        cheap = _is_cheap(resolved, tensors=1 if self.backward_start is None else 2)
        if resolved.op == "load" or self._is_epilogue(resolved) or not cheap:
            self._read_often.add(self.store(x))
        return x

    def read_once(self, x: Expr) -> Expr:
        """Prepare `x` to be read once: store it only if that is free."""
        if self._is_epilogue(self._resolve(x, {})):
            self.store(x)
        return x

    def forward_only(self, x: Expr) -> None:
        """Do not keep `x` for the backward pass, which can compute it again from operands that it needs anyway."""
        if self._scope is None:
            self._transient.add(x)

    def add_result(self, x: Expr) -> Expr:
        """Credit `x` to the present owner, and store it if it has grown too large."""
        if x.args:
            self._authors.setdefault(x, self.owner)
        self._cut_chains(x)
        if len(list(self._resolve(x, {}).nodes())) > MOST_NODES:
            self.store(x)
        return x

    def write(self, values: Mapping[Tensor, Expr]) -> None:
        """Assign to tensors of equal extents, all at once. No pending formula may read their old contents."""
        contributors: dict[Hashable, None] = {}
        stores = {tensor: self._resolve(value, contributors) for tensor, value in values.items()}
        dims, after = next(iter(values)).dims, max(self._used.get(tensor, -1) for tensor in values)
        self._attach(self._home(stores.values(), dims, after=after), stores, contributors)

    def sum(self, x: Expr) -> Expr:
        """The sum over images and pixels, in a fixed order."""
        contributors: dict[Hashable, None] = {}
        resolved = self._resolve(x, contributors)
        dtype = _sum_type(resolved)
        if (known := self._sums.find(resolved, x.dims)) is not None:
            # One derived from sums in float64 would make every formula that reads it float64 too, at half the speed.
            return cast(known, FLOAT) if dtype == FLOAT and any(t.dtype == DOUBLE for t in known.tensors) else known
        term = varying_part(resolved)
        index = self._home([term], x.dims, summing=True)
        call = self.ops[index]
        assert isinstance(call, Call)
        partial = self.tensor(Dims(call.kernel.pieces, x.dims.c), dtype)
        self._attach(index, {partial: term}, contributors, summing=True)
        self._sums.add(term, load(self.store(total(partial), dtype)))
        return self.sum(x)

    def partial_sums(self, x: Expr) -> Expr:
        """Sums over the pixels of `x`, for which each of its images has an equal run of images."""
        contributors: dict[Hashable, None] = {}
        term = self._resolve(x, contributors)
        index, call = self._producer([term], x.dims)
        if not (call and call.kernel.pieces_within_images):
            last = self._open(len(self.ops) - 1, x.dims)
            if not (
                last and last.sums and isinstance(last.kernel, ElementwiseKernel) and last.kernel.bands.images == 1
            ):
                self.add(last := Call(ElementwiseKernel.over(x.dims, self.machine, by_image=True)))
            index, call = len(self.ops) - 1, last
        partial = self.tensor(Dims(call.kernel.pieces, x.dims.c), _sum_type(term))
        self._attach(index, {partial: term}, contributors, summing=True)
        return load(partial)

    def begin_backward(self) -> None:
        """End the forward pass. Cheap values whose operands are kept for this pass anyway will be computed again."""
        self.enter(None)
        self.backward_start = self._fence = len(self.ops)
        for x, operands in self._recomputable.items():
            tensor = self._stored[x].data
            if operands and self._read_often.issuperset(operands) and tensor not in self.pinned and not tensor.parent:
                self._read_often.discard(tensor)
                del self._stored[x]
        for x in self._transient & self._stored.keys():
            if (tensor := self._stored[x].data) not in self.pinned and not tensor.parent:
                del self._stored[x]

    def nest_producers(self, ops: Sequence[Op], passing: Set[Tensor], apart: Container[Op]) -> list[Op]:
        """With one call for two neighbours, where a kernel can do both. Only the next op reads a `passing` tensor."""
        done = list(ops[:1])
        for op in ops[1:]:
            last = done[-1]
            if last not in apart and op not in apart and (both := self._nested(last, op, passing)):
                self.owners[both], done[-1] = self.owners[op] | self.owners[last], both
            else:
                done.append(op)
        return done

    def _call(self, kernel: Kernel) -> tuple[Call, dict[Hashable, None]]:
        """With the kernel's formulas resolved, and those whose work they contain."""
        contributors: dict[Hashable, None] = {}
        changes = {name: self._resolve_field(value, contributors) for name, value in vars(kernel).items()}
        return Call(replace(kernel, **changes)), contributors  # type: ignore[type-var]

    def _nested(self, first: Op, second: Op, passing: Set[Tensor]) -> Call | None:
        if not (isinstance(first, Call) and isinstance(second, Call) and len(first.writes) == len(first.stores) == 1):
            return None
        ((tensor, formula),) = first.stores.items()
        kernel = second.kernel.after(first.kernel, tensor, formula, self.machine)
        if not kernel and tensor in passing:
            kernel = first.kernel.inside(second.kernel, tensor, formula, self.machine)
        both = kernel and Call(kernel, second.stores, second.sums)
        overwrites = {each.root for each in first.reads} & {each.root for each in (tensor, *second.writes)}
        return None if not both or overwrites or tensor.root in {each.root for each in both.reads} else both

    def _like(self, operands: Iterable[Tensor], dims: Dims) -> np.dtype[Any]:
        """In bfloat16 training, what is computed from narrow feature maps is narrow too."""
        narrow = any(tensor.dtype == self.machine.precision.dtype for tensor in operands)
        return self.activation_type(dims) if narrow else FLOAT

    def _cut_chains(self, x: Expr) -> None:
        """Store the partial results of a very deep formula, such as the sum of a thousand bottoms."""
        depths: dict[Expr, int] = {}
        pending = [x]
        while pending:
            args = () if pending[-1] in self._stored else pending[-1].args
            if unknown := [arg for arg in args if arg not in depths]:
                pending += unknown
                continue
            node = pending.pop()
            depths[node] = 1 + max((depths[arg] for arg in args), default=0)
            if depths[node] > MOST_NODES and node.dims == x.dims and node.op in ("add", "multiply", "where"):
                self.store(node, FLOAT)
                depths[node] = 0

    def _resolve_field(self, value: object, contributors: dict[Hashable, None]) -> Any:
        """A kernel's field, with each formula in it resolved."""
        if type(value) is tuple:
            return tuple(self._resolve_field(each, contributors) for each in value)
        return self._resolve(value, contributors) if isinstance(value, Expr) else value

    def _resolve(self, x: Expr, contributors: dict[Hashable, None]) -> Expr:
        """`x` in terms of what is in memory, noting whose formulas it still contains."""
        pending, seen = [x], set()
        while pending:
            node = pending.pop()
            if node not in seen and node not in self._stored:
                seen.add(node)
                pending += node.args
                if node in self._authors:
                    contributors[self._authors[node]] = None
        return x.replace(self._stored)

    def _producer(self, formulas: Iterable[Expr], dims: Dims) -> tuple[int, Call | None]:
        """The last op that the formulas wait for, and its call if they could join that."""
        reads = [tensor for formula in formulas for tensor in formula.tensors]
        newest = max((self._written.get(tensor, -1) for tensor in reads), default=-1)
        call = self._open(newest, dims)
        whole = call and all(tensor in call.stores for tensor in reads if self._written.get(tensor) == newest)
        return newest, call if whole else None

    def _open(self, index: int, dims: Dims) -> Call | None:
        op = self.ops[index] if index >= self._fence else None
        if not isinstance(op, Call) or op.kernel.dims != dims or len(op.writes) >= MOST_NODES:
            return None
        nodes = {node for formula in (*op.stores.values(), *op.sums.values()) for node in formula.nodes()}
        return op if len(nodes) < 3 * MOST_NODES else None

    def _is_epilogue(self, x: Expr) -> bool:
        """Whether `x` can be stored in place of a kernel's result that nothing else has asked for."""
        _, call = self._producer([x], x.dims)
        raw = [t for t in x.tensors if call and call.stores.get(t) is result(x.dims)]
        return bool(raw) and raw[0] not in self._read_often

    def _home(self, formulas: Collection[Expr], dims: Dims, *, after: int = -1, summing: bool = False) -> int:
        """The call that is to compute the formulas; a new one if need be."""
        newest, call = self._producer(formulas, dims)
        if call and newest > after and (call.kernel.pieces or not summing):
            return newest
        large = dims.n * dims.pixels > 1  # small work of unrelated owners is not worth a kernel of its own shape
        for index in range(max(newest + (call is None), after, len(self.ops) - 4, 0), len(self.ops)):
            other = self._open(index, dims)
            if other and isinstance(other.kernel, ElementwiseKernel) and (large or self.owner in self.owners[other]):
                return index
        terms = [node.data.dims.n for formula in formulas for node in formula.nodes() if node.op == "total"]
        self.add(Call(ElementwiseKernel.over(dims, self.machine, terms=max(terms, default=1))))
        return len(self.ops) - 1

    def _attach(
        self,
        index: int,
        formulas: Mapping[Tensor, Expr],
        contributors: Mapping[Hashable, None],
        *,
        summing: bool = False,
    ) -> None:
        call = self.ops[index]
        assert isinstance(call, Call)
        in_hand = {load(tensor): formula for tensor, formula in call.stores.items()}
        inlined = {tensor: formula.replace(in_hand) for tensor, formula in formulas.items()}
        (call.sums if summing else call.stores).update(inlined)
        self.owners[call] |= {**contributors, self.owner: None}
        self._note(index, [tensor for formula in inlined.values() for tensor in formula.tensors], list(inlined))

    def _note(self, index: int, reads: list[Tensor], writes: list[Tensor]) -> None:
        self._written.update(dict.fromkeys(writes, index))
        self._used.update({tensor: max(index, self._used.get(tensor, -1)) for tensor in reads + writes})


def _sum_type(x: Expr) -> np.dtype[Any]:
    return DOUBLE if any(node.op == "float64" for node in x.nodes()) else FLOAT


def _streamed(x: Expr) -> list[Tensor]:
    return [tensor for tensor in x.tensors if tensor.dims == x.dims and tensor.dtype.itemsize > 1 and x.varies]


def _is_cheap(x: Expr, *, tensors: int) -> bool:
    work = [node.op for node in x.nodes() if node.dims == x.dims and node.op != "load"]
    return len(work) <= CHEAP_NODES and _DEAR.isdisjoint(work) and len(_streamed(x)) <= tensors
