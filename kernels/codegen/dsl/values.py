"""Integers and floats of the generated code, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Protocol, Self, TypeVar

from llvmlite import ir

from ...ir.layout import BLOCK
from ..target import Target

F32, F64 = ir.FloatType(), ir.DoubleType()
I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
POINTER, VOID = ir.PointerType(), ir.VoidType()


@cache
def vector(element: ir.Type, width: int = BLOCK) -> ir.Type:
    return ir.VectorType(element, width)


@lru_cache(maxsize=4096, typed=True)
def _literal(kind: ir.Type, value: object, _text: str = "") -> Any:
    """Making and printing constants is much of the time to write a kernel. The text tells 0.0 from -0.0."""
    return kind(list(value) if isinstance(value, tuple) else value)


class Operand(Protocol):
    @property
    def ir(self) -> Any: ...


class Emitter:
    """One function being written, as its values see it."""

    def __init__(self, module: ir.Module, name: str, parameters: Sequence[ir.Type], target: Target) -> None:
        self.module, self.target = module, target
        self.function = ir.Function(module, ir.FunctionType(VOID, parameters), name)
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        body = self.function.append_basic_block()
        self.builder.branch(body)
        self.builder.position_at_end(body)

    def integer(self, value: Index) -> Int:
        return value if isinstance(value, Int) else Int(self, _literal(I64, value))

    def constant(self, value: float, width: int = BLOCK) -> Vec:
        return Vec(self, _literal(vector(F32, width), value, repr(value)))

    def lanes_below(self, count: Index) -> Int:
        """True in the first `count` lanes of a block."""
        return Int(self, vector(I32)(list(range(BLOCK)))) < self.integer(count).resized(I32).spread()

    def call(self, name: str, returns: ir.Type, *args: Operand) -> Any:
        """Call an intrinsic, the C library or another function of the module."""
        values = [arg.ir for arg in args]
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(returns, [value.type for value in values]), name)
        return self.builder.call(self.module.globals[name], values)


@dataclass(frozen=True, eq=False)
class IrValue:
    """A scalar or vector of the generated code."""

    k: Emitter
    ir: Any

    @property
    def element(self) -> ir.Type:
        return getattr(self.ir.type, "element", self.ir.type)

    @property
    def width(self) -> int:
        return int(self.ir.type.count)

    def like(self, other: Self | float) -> Self:
        """`other`, with a Python number made a constant of this type."""
        return other if isinstance(other, IrValue) else type(self)(self.k, _literal(self.ir.type, other, repr(other)))

    def _apply(self, instruction: str, other: Self | float, **options: Any) -> Self:
        return type(self)(self.k, getattr(self.k.builder, instruction)(self.ir, self.like(other).ir, **options))

    def shuffle(self, lanes: Sequence[int], other: Self | None = None) -> Self:
        """Pick lanes of this vector followed by `other`."""
        picks = _literal(vector(I32, len(lanes)), tuple(lanes))
        return type(self)(self.k, self.k.builder.shuffle_vector(self.ir, (other or self).ir, picks))

    def spread(self, width: int = BLOCK) -> Self:
        """This scalar in every lane."""
        one = self.k.builder.insert_element(_literal(vector(self.ir.type, width), None), self.ir, _literal(I32, 0))
        return type(self)(self.k, self.k.builder.shuffle_vector(one, one, _literal(vector(I32, width), None)))

    def lane(self, index: int) -> Self:
        return type(self)(self.k, self.k.builder.extract_element(self.ir, I32(index)))

    def with_lane(self, index: int, scalar: Self) -> Self:
        return type(self)(self.k, self.k.builder.insert_element(self.ir, scalar.ir, I32(index)))

    def _convert(self, instruction: str, element: ir.Type) -> Any:
        shaped = vector(element, self.width) if isinstance(self.ir.type, ir.VectorType) else element
        return getattr(self.k.builder, instruction)(self.ir, shaped)


class Int(IrValue):
    """Integers and truth values. Division and shifts are unsigned; comparisons are signed."""

    def __add__(self, other: Index) -> Int:
        return self if other == 0 else self._apply("add", other)

    def __mul__(self, other: Index) -> Int:
        return self if other == 1 else self._apply("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Index) -> Int:
        return self if other == 0 else self._apply("sub", other)

    def __rsub__(self, other: int) -> Int:
        return self.like(other) - self

    def __floordiv__(self, other: Index) -> Int:
        return self if other == 1 else self._apply("udiv", other)

    def __mod__(self, other: Index) -> Int:
        return self._apply("urem", other)

    def __and__(self, other: Index) -> Int:
        return self._apply("and_", other)

    def __or__(self, other: Index) -> Int:
        return self._apply("or_", other)

    def __xor__(self, other: Index) -> Int:
        return self._apply("xor", other)

    def __lshift__(self, other: int) -> Int:
        return self._apply("shl", other)

    def __rshift__(self, other: int) -> Int:
        return self._apply("lshr", other)

    def __lt__(self, other: Index) -> Int:
        return self._compare("<", other)

    def __le__(self, other: Index) -> Int:
        return self._compare("<=", other)

    def __gt__(self, other: Index) -> Int:
        return self._compare(">", other)

    def __ge__(self, other: Index) -> Int:
        return self._compare(">=", other)

    def equals(self, other: Index) -> Int:
        return self._compare("==", other)

    def _compare(self, relation: str, other: Index) -> Int:
        return Int(self.k, self.k.builder.icmp_signed(relation, self.ir, self.like(other).ir))

    def pick(self, yes: V, no: V | float) -> V:
        """`yes` where this is true, else `no`."""
        return type(yes)(self.k, self.k.builder.select(self.ir, yes.ir, yes.like(no).ir))

    def resized(self, element: ir.Type) -> Int:
        return Int(self.k, self._convert("zext" if element.width > self.element.width else "trunc", element))

    def to_float(self, element: ir.Type = F32) -> Vec:
        return Vec(self.k, self._convert("sitofp", element))

    def float_bits(self) -> Vec:
        return Vec(self.k, self._convert("bitcast", F32))

    def paired_bits(self) -> Vec:
        """Lanes of 16 bits, two to a float."""
        return Vec(self.k, self.k.builder.bitcast(self.ir, vector(F32, self.width // 2)))

    def bfloat_bits(self) -> Vec:
        return (self.resized(I32) << 16).float_bits()


class Vec(IrValue):
    """Floats. A product and a sum may fuse into one instruction; nothing is reordered."""

    def __add__(self, other: Vec | float) -> Vec:
        return self._apply("fadd", other, flags=("contract",))

    def __sub__(self, other: Vec | float) -> Vec:
        return self._apply("fsub", other, flags=("contract",))

    def __mul__(self, other: Vec | float) -> Vec:
        return self._apply("fmul", other, flags=("contract",))

    def __truediv__(self, other: Vec | float) -> Vec:
        return self._apply("fdiv", other)

    def __gt__(self, other: Vec | float) -> Int:
        return self._compare(">", other)

    def __ge__(self, other: Vec | float) -> Int:
        return self._compare(">=", other)

    def __lt__(self, other: Vec | float) -> Int:
        return self._compare("<", other)

    def equals(self, other: Vec | float) -> Int:
        return self._compare("==", other)

    def nonzero(self) -> Int:
        """True for NaN too."""
        return Int(self.k, self.k.builder.fcmp_unordered("!=", self.ir, self.like(0.0).ir))

    def _compare(self, relation: str, other: Vec | float) -> Int:
        return Int(self.k, self.k.builder.fcmp_ordered(relation, self.ir, self.like(other).ir))

    def plus_product(self, a: Vec, b: Vec) -> Vec:
        return self._intrinsic("fmuladd", a, b, self)

    def sqrt(self) -> Vec:
        return self._intrinsic("sqrt", self)

    def _intrinsic(self, name: str, *args: Vec) -> Vec:
        suffix = f"v{self.width}{self.element.intrinsic_name}"
        return Vec(self.k, self.k.call(f"llvm.{name}.{suffix}", self.ir.type, *args))

    def resized(self, element: ir.Type) -> Vec:
        if element == self.element:
            return self
        return Vec(self.k, self._convert("fpext" if element == F64 else "fptrunc", element))

    def to_int(self) -> Int:
        return Int(self.k, self._convert("fptosi", I32))

    def bits(self) -> Int:
        return Int(self.k, self._convert("bitcast", I32))

    def half_bits(self) -> Int:
        """Each float as two lanes of 16 bits."""
        return Int(self.k, self.k.builder.bitcast(self.ir, vector(I16, 2 * self.width)))

    def fold(self, combine: Callable[[Vec, Vec], Vec]) -> Vec:
        """All lanes combined, in every lane."""
        value, distance = self, self.width // 2
        while distance:
            value = combine(value, value.shuffle([lane ^ distance for lane in range(self.width)]))
            distance //= 2
        return value


Index = Int | int
V = TypeVar("V", bound=IrValue)
