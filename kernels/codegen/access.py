"""How kernels touch tensors: by reading through a formula, and by handing results to formulas.

This is all of fusion. A convolution that reads `relu(normalise(x))` and hands its result to a sum of squares has
done the work of three more layers, without a memory pass for any of them.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from ..ir.axis_map import Factor, merged
from ..ir.expr import Expr
from ..ir.layout import BLOCK, Dims, round_up
from ..ir.tensor import DOUBLE, INT, Tensor
from . import functions
from .dsl import F32, F64, I32, I64, POINTER, Code, Index, Int, Pointer, RunningSum, Vec, least, unravel, vector
from .formats import FORMATS
from .random import scramble
from .target import Target

_SIGN = 1 << 31  # flipped, so that signed comparisons order draws as unsigned numbers

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Vec.equals,
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "where": lambda condition, yes, no: _truth(condition).pick(yes, no),
    "fraction": lambda draw: ((draw ^ _SIGN) >> 8).to_float() * 2.0**-24,
    "positive": lambda x: x,
    "float64": lambda x: x.resized(F64),
    "sqrt": Vec.sqrt,
    "rsqrt": functions.rsqrt,
    "floor": functions.floor,
    "exp": lambda x: functions.exp(x.resized(F32)),
    "log": lambda x: functions.log(x.resized(F32)),
    "tanh": lambda x: functions.tanh(x.resized(F32)),
    "sin": functions.sin,
    "cos": lambda x: functions.sin(x, half_turns=0.5),
    "erf": lambda x: functions.erf(x.resized(F32)),
    "gelu": lambda x: functions.gelu(x.resized(F32)),
    "gelu_slope": lambda x: functions.gelu_slope(x.resized(F32)),
}


def _truth(value: Vec | Int) -> Int:
    return value.nonzero() if isinstance(value, Vec) else value


def _number(value: Any) -> Any:
    """A truth as 0 or 1; anything else as it is."""
    return value.pick(value.k.constant(1.0), 0.0) if value.element == ir.IntType(1) else value


def _position(index: Index, factors: Sequence[Factor]) -> Index:
    """As `AxisMap.positions`."""
    coordinates = unravel(index, *(extent for extent, _ in merged(factors)[1:]))
    return sum(coordinate * stride for coordinate, (_, stride) in zip(coordinates, merged(factors), strict=False))


def argument_table(tensors: Sequence[Tensor]) -> list[int]:
    """Their addresses, and then their image strides: slices of unlike tensors, as in a DenseNet, share their code."""
    return [tensor.address for tensor in tensors] + [tensor.image_stride for tensor in tensors]


class Task(Code):
    """The function `(argument table, task index, scratch memory)` of a kernel."""

    def __init__(self, name: str, tensors: Sequence[Tensor], target: Target) -> None:
        super().__init__(ir.Module(), name, [POINTER, I64, POINTER], target)
        addresses, index, scratch = self.function.args
        table = Pointer(self, addresses, I64)
        self.index, self._scratch, self.scratch_size = Int(self, index), Pointer(self, scratch), BLOCK
        self.read_ahead = 0
        """Bytes by which each access to a feature map fetches ahead. If not 0, nothing else prefetches them."""
        self.uncached: Collection[Tensor] = ()
        """Results that are written past the caches."""
        self.base = {
            tensor: (table + i).pointer(FORMATS[tensor.dtype.name].element) for i, tensor in enumerate(tensors)
        }
        self.image_stride: dict[Tensor, Index] = {
            tensor: (table + len(tensors) + i).integer() if tensor.sliced else tensor.image_stride
            for i, tensor in enumerate(tensors)
        }

    def scratch(self, floats: int) -> Pointer:
        """Memory of this thread's own, with undefined contents."""
        start = self.scratch_size
        self.scratch_size += round_up(floats)
        return self._scratch + start

    @contextmanager
    def unless_staged(self, number: Index) -> Iterator[None]:
        """Skip the work inside if this thread's last task of the call did it for the same `number`.

        The first word of the scratch remembers that; the team sets it to -1 before each call.
        """
        last = Pointer(self, self._scratch.ir, I64)
        with self.when(last.integer().equals(number) ^ 1):
            last.store(self.integer(number))
            yield

    def entry(self, table: Tensor, index: Index) -> Int:
        return (Pointer(self, self.base[table].ir, I64) + index).integer()

    def address(self, tensor: Tensor, n: Index, block: Index, pixel: Index) -> Pointer:
        """Where a block begins. An axis of extent 1 broadcasts."""
        dims, pitch = tensor.dims, 1 if tensor.plain else BLOCK
        image = n * self.image_stride[tensor] if dims.n > 1 else 0
        plane = block * (dims.pixels * BLOCK) if dims.blocks > 1 else 0
        return self.base[tensor] + plane + image + (pixel * pitch if dims.pixels > 1 else 0)


class _BlockEvaluator:
    """Evaluates formulas in one block of channels. What depends on the channel alone is computed on entry."""

    def __init__(self, k: Task, dims: Dims, block: Index, formulas: Iterable[Expr]) -> None:
        self.k, self.dims, self.block = k, dims, block
        self.channels = k.integer(block * BLOCK).resized(I32).spread() + Int(k, vector(I32)(list(range(BLOCK))))
        self.invariant: dict[Expr, Any] = {}
        self._results: set[Expr] = set()
        for formula in formulas:
            varying: set[Expr] = set()
            for node in formula.nodes():
                if node.op == "result":
                    self._results.add(node)
                if node.op == "result" or node.varies or varying.intersection(node.args):
                    varying.add(node)
                else:
                    self.evaluate(node, 0, 0, self.invariant)

    def given(self, results: Sequence[Vec]) -> dict[Expr, Any]:
        """What is known at a pixel where the kernel has computed `results`."""
        return self.invariant | {node: results[node.data] for node in self._results}

    def evaluate(self, node: Expr, n: Index, pixel: Index, known: dict[Expr, Any]) -> Any:
        if node not in known:
            if node.args:
                known[node] = self._apply(node, [self.evaluate(arg, n, pixel, known) for arg in node.args])
            else:
                known[node] = self._leaf(node, n, pixel)
        return known[node]

    def _apply(self, node: Expr, args: list[Any]) -> Any:
        if node.op == "draw":
            low, high, first = ((self.k.base[node.data] + i).integer().spread() for i in range(3))
            return scramble(first + args[0], low, high) ^ _SIGN
        conditions = {"where": 1, "logical_and": 2}.get(node.op, 0)
        args[conditions:] = map(_number, args[conditions:])
        if node.op == "cast":
            return FORMATS[node.data.name].decode(FORMATS[node.data.name].encode(args[0]))
        if any(arg.element == F64 for arg in args):
            args = [arg.resized(F64) if isinstance(arg, Vec) else arg for arg in args]
        return _OPERATIONS[node.op](*args)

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
                total = RunningSum(k, node.data.dims.n, F64 if node.data.dtype in (DOUBLE, INT) else F32)
                for image in k.range(node.data.dims.n):
                    total.add(self._load(node.data, image, pixel))
                return total.value
            case "position":
                images, channels, rows, columns = node.data
                start = k.integer(_position(n, images) + _position(pixel, rows + columns))
                return start.resized(I32).spread() + _position(self.channels, channels)
        raise AssertionError(f"no code for {node.op}")

    def _lanes(self, tensor: Tensor, start: Pointer) -> list[Pointer]:
        """Where each lane of a plain tensor lies. Lanes past the last channel fall on it."""
        dims = tensor.dims
        last = dims.c - 1 - self.block * BLOCK if dims.c > BLOCK and dims.c % BLOCK else BLOCK
        return [start + least(lane, last) * dims.pixels for lane in range(min(dims.c, BLOCK))]

    def _load(self, tensor: Tensor, n: Index, pixel: Index) -> Vec:
        start = self.k.address(tensor, n, self.block, pixel)
        self._fetch_ahead(tensor, start)
        scattered = tensor.plain and (tensor.dims.pixels > 1 or tensor.dims.c % BLOCK)
        value: Any = start.stored().spread() if scattered or tensor.dims.c == 1 else start.stored(BLOCK)
        if scattered:
            for lane, address in enumerate(self._lanes(tensor, start)[1:], 1):
                value = value.with_lane(lane, address.stored())
        return FORMATS[tensor.dtype.name].decode(value)

    def store(self, tensor: Tensor, n: Index, pixel: Index, value: Vec) -> None:
        start, encode = self.k.address(tensor, n, self.block, pixel), FORMATS[tensor.dtype.name].encode
        if tensor.plain:
            value = encode(_number(value))
            for lane, address in reversed(list(enumerate(self._lanes(tensor, start)))):
                address.store(value.lane(lane))  # backwards, so that the last channel's own lane lands last
        elif tensor in self.k.uncached:
            start.stream(encode(self.masked(_number(value))))
        else:
            self._fetch_ahead(tensor, start)
            start.store(encode(self.masked(_number(value))))

    def _fetch_ahead(self, tensor: Tensor, start: Pointer) -> None:
        if self.k.read_ahead and tensor.dims.pixels > 1 and streams([tensor], self.dims):
            (start + self.k.read_ahead // tensor.dtype.itemsize).prefetch(level=1)

    def masked(self, value: Vec, fill: float = 0.0) -> Vec:
        """`value` with `fill` in its unused lanes."""
        return (self.channels < self.dims.c).pick(value, fill) if self.dims.c % BLOCK else value


def reader(k: Task, source: Expr, block: Index, unused: float = 0.0, element: ir.Type = F32) -> Callable[..., Vec]:
    """Gives `read(image, pixel, *results)`: that block of `source`, with `unused` in lanes past the last channel."""
    here = _BlockEvaluator(k, source.dims, block, [source])
    clean = source.op == "load" and not source.data.plain and source.dims.c > 1 and unused == 0

    def read(n: Index, pixel: Index, *results: Vec) -> Vec:
        value: Vec = _number(here.evaluate(source, n, pixel, here.given(results))).resized(element)
        return value if clean else here.masked(value, unused)

    return read


def streams(tensors: Iterable[Tensor], dims: Dims) -> list[Tensor]:
    """Those that are as large as `dims` and blocked: the ones worth prefetching."""
    return [tensor for tensor in dict.fromkeys(tensors) if tensor.dims == dims and not tensor.plain]


class Epilogue:
    """Takes a kernel's results, and stores and sums the formulas of them that its call asks for."""

    def __init__(self, k: Task, dims: Dims, stores: Mapping[Tensor, Expr], sums: Mapping[Tensor, Expr]) -> None:
        self.k, self.dims, self.stores, self.sums = k, dims, stores, sums
        self.formulas = [*stores.values(), *sums.values()]
        self.streams = streams([*(t for formula in self.formulas for t in formula.tensors), *stores], dims)

    @contextmanager
    def block(self, block: Index, piece: Index) -> Iterator[Callable[..., None]]:
        """Gives `put(image, pixel, *results)`."""
        here = _BlockEvaluator(self.k, self.dims, block, self.formulas)
        terms = self.dims.n * self.dims.pixels
        totals = {t: RunningSum(self.k, terms // t.dims.n, FORMATS[t.dtype.name].element) for t in self.sums}

        def put(n: Index, pixel: Index, *results: Vec) -> None:
            known = here.given(results)
            for formula in self.formulas:
                here.evaluate(formula, n, pixel, known)
            for tensor, formula in self.stores.items():
                rounds_twice = formula.op == "cast" and formula.data == tensor.dtype
                here.store(tensor, n, pixel, known[formula.args[0] if rounds_twice else formula])
            for tensor, formula in self.sums.items():
                totals[tensor].add(_number(known[formula]))

        yield put
        for tensor, total in totals.items():
            here.store(tensor, piece, 0, total.value)
