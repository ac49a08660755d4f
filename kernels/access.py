"""How kernels touch tensors: by reading through a formula, and by handing results to formulas.

This is all of fusion. A convolution that reads `relu(normalise(x))` and hands its result to a sum of squares has
done the work of three more layers, without a memory pass for any of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from . import functions
from .dsl import F32, F64, I8, I32, I64, POINTER, Code, Index, Int, Pointer, Variable, Vec, least, vector
from .expr import Expr
from .layout import BLOCK, Dims, round_up
from .random import scramble
from .target import Target
from .tensor import BYTE, DOUBLE, FLOAT, WORD, Tensor

_ELEMENTS = {FLOAT: F32, DOUBLE: F64, BYTE: I8, WORD: I32}
_SIGN = 1 << 31  # flipped, so that signed comparisons order draws as unsigned numbers

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Vec.equals,
    "logical_and": operator.and_,
    "where": Int.pick,
    "positive": lambda x: x,
    "float64": lambda x: x.resized(F64),
    "sqrt": Vec.sqrt,
    "floor": functions.floor,
    "exp": functions.exp,
    "log": functions.log,
    "tanh": functions.tanh,
}


class Task(Code):
    """The function `(addresses of the tensors, task index, scratch memory)` of a kernel."""

    def __init__(self, name: str, tensors: Sequence[Tensor], target: Target) -> None:
        super().__init__(ir.Module(), name, [POINTER, I64, POINTER], target)
        addresses, index, scratch = self.function.args
        table = Pointer(self, addresses, I64)
        self.index, self._scratch, self.scratch_size = Int(self, index), Pointer(self, scratch), 0
        self.base = {tensor: (table + i).pointer(_ELEMENTS[tensor.dtype]) for i, tensor in enumerate(tensors)}

    def scratch(self, floats: int) -> Pointer:
        """Memory of this thread's own, with undefined contents."""
        start = self.scratch_size
        self.scratch_size += round_up(floats)
        return self._scratch + start

    def address(self, tensor: Tensor, n: Index, block: Index, pixel: Index) -> Pointer:
        """Where a block begins. An axis of extent 1 broadcasts."""
        dims, pitch = tensor.dims, 1 if tensor.plain else BLOCK
        image = n * tensor.image_stride if dims.n > 1 else 0
        plane = block * (dims.pixels * BLOCK) if dims.blocks > 1 else 0
        return self.base[tensor] + plane + image + (pixel * pitch if dims.pixels > 1 else 0)


class _Block:
    """Evaluates formulas in one block of channels. What depends on the channel alone is computed on entry."""

    def __init__(self, k: Task, dims: Dims, block: Index, formulas: Iterable[Expr]) -> None:
        self.k, self.dims, self.block = k, dims, block
        self.channels = k.integer(block * BLOCK).resized(I32).spread() + Int(k, vector(I32)(list(range(BLOCK))))
        self.invariant: dict[Expr, Any] = {}
        for formula in formulas:
            varying: set[Expr] = set()
            for node in formula.nodes():
                if node.op == "result" or node.varies or varying.intersection(node.args):
                    varying.add(node)
                else:
                    self.evaluate(node, 0, 0, self.invariant)

    def evaluate(self, node: Expr, n: Index, pixel: Index, known: dict[Expr, Any]) -> Any:
        if node not in known:
            if node.args:
                args = [self.evaluate(arg, n, pixel, known) for arg in node.args]
                if any(arg.element == F64 for arg in args):
                    args = [arg.resized(F64) if isinstance(arg, Vec) else arg for arg in args]
                known[node] = _OPERATIONS[node.op](*args)
            else:
                known[node] = self._leaf(node, n, pixel)
        return known[node]

    def _leaf(self, node: Expr, n: Index, pixel: Index) -> Vec | Int:
        k = self.k
        match node.op:
            case "constant":
                return k.constant(node.data)
            case "word":
                return Int(k, vector(I32)(node.data ^ _SIGN))
            case "channel":
                return self.channels.to_float()
            case "load":
                return self._load(node.data, n, pixel)
            case "total":
                total = Variable(self._load(node.data, 0, pixel))
                for image in k.range(1, node.data.dims.n):
                    total.value += self._load(node.data, image, pixel)
                return total.value
            case "draw":
                low, high, first = ((k.base[node.data] + i).integer().spread() for i in range(3))
                start = k.integer(n * (node.dims.c * node.dims.pixels) + pixel).resized(I32).spread()
                return scramble(first + start + self.channels * node.dims.pixels, low, high) ^ _SIGN
        raise AssertionError(f"no code for {node.op}")

    def _lanes(self, tensor: Tensor, start: Pointer) -> list[Pointer]:
        """Where each lane of a plain tensor lies. Lanes past the last channel fall on it."""
        dims = tensor.dims
        last = dims.c - 1 - self.block * BLOCK if dims.c > BLOCK and dims.c % BLOCK else BLOCK
        return [start + least(lane, last) * dims.pixels for lane in range(min(dims.c, BLOCK))]

    def _load(self, tensor: Tensor, n: Index, pixel: Index) -> Vec:
        start = self.k.address(tensor, n, self.block, pixel)
        if tensor.dtype == BYTE:
            return start.integer(BLOCK).resized(I32).to_float()
        scattered = tensor.plain and (tensor.dims.pixels > 1 or tensor.dims.c % BLOCK)
        value = start.scalar().spread() if scattered or tensor.dims.c == 1 else start.load()
        if scattered:
            for lane, address in enumerate(self._lanes(tensor, start)[1:], 1):
                value = value.with_lane(lane, address.scalar())
        return value

    def store(self, tensor: Tensor, n: Index, pixel: Index, value: Vec) -> None:
        start = self.k.address(tensor, n, self.block, pixel)
        if tensor.dtype == BYTE:
            start.store(self.masked(value).to_int().resized(I8))
        elif tensor.plain:
            value = value.resized(start.element)
            for lane, address in reversed(list(enumerate(self._lanes(tensor, start)))):
                address.store(value.lane(lane))  # backwards, so that the last channel's own lane lands last
        else:
            start.store(self.masked(value.resized(start.element)))

    def masked(self, value: Vec, fill: float = 0.0) -> Vec:
        """`value` with `fill` in its unused lanes."""
        return (self.channels < self.dims.c).pick(value, fill) if self.dims.c % BLOCK else value


def reader(k: Task, source: Expr, block: Index, unused: float = 0.0) -> Callable[[Index, Index], Vec]:
    """A function from image and pixel to that block of `source`, with `unused` in lanes past the last channel."""
    here = _Block(k, source.dims, block, [source])
    clean = source.op == "load" and not source.data.plain and source.dims.c > 1 and unused == 0

    def read(n: Index, pixel: Index) -> Vec:
        value: Vec = here.evaluate(source, n, pixel, dict(here.invariant)).resized(F32)
        return value if clean else here.masked(value, unused)

    return read


def streams(tensors: Iterable[Tensor], dims: Dims) -> list[Tensor]:
    """Those that are as large as `dims` and blocked: the ones worth prefetching."""
    return [tensor for tensor in dict.fromkeys(tensors) if tensor.dims == dims and not tensor.plain]


class Writer:
    """Takes a kernel's results, and stores and sums the formulas of them that its call asks for."""

    def __init__(self, k: Task, dims: Dims, stores: Mapping[Tensor, Expr], sums: Mapping[Tensor, Expr]) -> None:
        self.k, self.dims, self.stores, self.sums = k, dims, stores, sums
        self.formulas = [*stores.values(), *sums.values()]
        self.streams = streams([*(t for formula in self.formulas for t in formula.tensors), *stores], dims)

    @contextmanager
    def block(self, block: Index, piece: Index) -> Iterator[Callable[..., None]]:
        """Gives `put(image, pixel, *results)`."""
        here = _Block(self.k, self.dims, block, self.formulas)
        results = {node for formula in self.formulas for node in formula.nodes() if node.op == "result"}
        totals = {tensor: Variable(self.k.constant(0.0).resized(_ELEMENTS[tensor.dtype])) for tensor in self.sums}

        def put(n: Index, pixel: Index, *computed: Vec) -> None:
            known = here.invariant | {node: computed[node.data] for node in results}
            for formula in self.formulas:
                here.evaluate(formula, n, pixel, known)
            for tensor, formula in self.stores.items():
                here.store(tensor, n, pixel, known[formula])
            for tensor, formula in self.sums.items():
                totals[tensor].value += known[formula]

        yield put
        for tensor, total in totals.items():
            here.store(tensor, piece, 0, total.value)
