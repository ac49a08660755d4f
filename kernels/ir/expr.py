"""Element-wise formulas. One statement serves both engines: NumPy evaluates it, and kernels are generated from it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from .axis_map import AxisMap
from .layout import Array, Dims
from .tensor import DOUBLE, FLOAT, INT, Tensor


class Expr:
    """A node of a formula. Equal formulas are one object, so a shared part is computed once.

    Operands broadcast: each has either all or one of the images, of the channels and of the pixels.
    """

    op: str
    args: tuple[Expr, ...]
    data: Any
    dims: Dims

    __array_ufunc__ = None  # so that `numpy_scalar * expr` reaches __rmul__
    _known: ClassVar[WeakValueDictionary[Hashable, Expr]] = WeakValueDictionary()
    _lock = threading.Lock()
    os.register_at_fork(after_in_child=lambda: setattr(Expr, "_lock", threading.Lock()))  # its holder may be gone

    def __new__(cls, op: str, *operands: Operand, data: Hashable = None, dims: Dims | None = None) -> Expr:
        args = tuple(map(as_expr, operands))
        dims = dims or Dims(*map(max, zip(Dims(), *(arg.dims for arg in args), strict=True)))
        key = (op, tuple(map(id, args)), data, dims)
        with cls._lock:
            self = cls._known.get(key)
            if self is None:
                self = cls._known[key] = super().__new__(cls)
                self.op, self.args, self.data, self.dims = op, args, data, dims
        return self

    def __add__(self, other: Operand) -> Expr:
        return self if _equals(other, 0) else Expr("add", self, other)

    def __mul__(self, other: Operand) -> Expr:
        return self if _equals(other, 1) else Expr("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Operand) -> Expr:
        return Expr("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return Expr("subtract", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return self if _equals(other, 1) else Expr("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return Expr("divide", other, self)

    def __neg__(self) -> Expr:
        return self * -1

    def __gt__(self, other: Operand) -> Expr:
        return Expr("greater", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return Expr("greater", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return Expr("greater_equal", self, other)

    def __le__(self, other: Operand) -> Expr:
        return Expr("greater_equal", other, self)

    def __and__(self, other: Expr) -> Expr:
        return Expr("logical_and", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a formula has no truth value; use where()")

    def __pow__(self, exponent: float) -> Expr:
        """For a positive base. Multiples of a quarter use square roots, which are faster and more exact."""
        if exponent < 0:
            return 1 / self**-exponent
        if exponent * 4 % 1 or not 0 < exponent <= 4:
            return exp(log(self) * exponent)
        whole, quarters = divmod(int(exponent * 4), 4)
        first, *rest = [self] * whole + [sqrt(self)] * (quarters // 2) + [sqrt(sqrt(self))] * (quarters % 2)
        for factor in rest:
            first *= factor
        return first

    def nodes(self) -> Iterator[Expr]:
        """Every part once, operands first."""
        seen: dict[Expr, None] = {}
        _add_nodes(self, seen)
        return iter(seen)

    @property
    def varies(self) -> bool:
        """Whether it has more than one value for a channel."""
        return self.dims.n * self.dims.pixels > 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which it is stored."""
        return self.data.dtype if self.op == "load" else self.data if self.op == "cast" else FLOAT

    @cached_property
    def tensors(self) -> list[Tensor]:
        """What the formula reads."""
        return list(dict.fromkeys(node.data for node in self.nodes() if isinstance(node.data, Tensor)))

    def replace(self, parts: Mapping[Expr, Expr]) -> Expr:
        """The formula with each outermost part found in `parts` exchanged."""
        return _replaced(self, parts, {})


# These are not closures: one that calls itself is a cycle, which would keep tensors until the collector runs.


def _add_nodes(node: Expr, seen: dict[Expr, None]) -> None:
    for arg in node.args:
        if arg not in seen:
            _add_nodes(arg, seen)
    seen[node] = None


def _replaced(node: Expr, parts: Mapping[Expr, Expr], done: dict[Expr, Expr]) -> Expr:
    if node in parts:
        return parts[node]
    if node.args and node not in done:
        args = [_replaced(arg, parts, done) for arg in node.args]
        done[node] = Expr(node.op, *args, data=node.data, dims=node.dims)
    return done.get(node, node)


Operand = Expr | float


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Expr("constant", data=float(value))


def _equals(value: Operand, number: float) -> bool:
    return not isinstance(value, Expr) and value == number


def where(condition: Expr, yes: Operand, no: Operand) -> Expr:
    return Expr("where", condition, yes, no)


def equal(a: Operand, b: Operand) -> Expr:
    return Expr("equal", a, b)


def maximum(a: Expr, b: Operand) -> Expr:
    """The larger; `a` if either is NaN."""
    return where(a < b, b, a)


def minimum(a: Expr, b: Operand) -> Expr:
    """The smaller; `a` if either is NaN."""
    return where(a > b, b, a)


def sign(x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -1, 0))


def sqrt(x: Expr) -> Expr:
    return Expr("sqrt", x)


def rsqrt(x: Expr) -> Expr:
    """1 / sqrt(x), which some processors have at a third of the cost."""
    return Expr("rsqrt", x)


def floor(x: Expr) -> Expr:
    return Expr("floor", x)


def exp(x: Expr) -> Expr:
    return Expr("exp", x)


def log(x: Expr) -> Expr:
    return Expr("log", x)


def tanh(x: Expr) -> Expr:
    return Expr("tanh", x)


def sin(x: Expr) -> Expr:
    return Expr("sin", x)


def cos(x: Expr) -> Expr:
    return Expr("cos", x)


def erf(x: Expr) -> Expr:
    return Expr("erf", x)


def gelu(x: Expr) -> Expr:
    """x times the normal distribution function of x."""
    return Expr("gelu", x)


def gelu_slope(x: Expr) -> Expr:
    """The derivative of `gelu`."""
    return Expr("gelu_slope", x)


def double(x: Expr) -> Expr:
    """`x` in float64, and with it everything computed from it until that is stored."""
    return Expr("float64", x)


def cast(x: Expr, dtype: DTypeLike) -> Expr:
    """`x` rounded to a type, in which it is also stored. A bool counts as 0 or 1, and an int32 as a float64.

    Floats round to the nearest. Integers round towards zero and stop at the ends of their range; NaN gives 0.
    """
    dtype = np.dtype(dtype)
    return x if x.op in ("cast", "load") and x.dtype == dtype else Expr("cast", x, data=dtype)


def load(tensor: Tensor) -> Expr:
    return Expr("load", data=tensor, dims=tensor.dims)


def total(tensor: Tensor) -> Expr:
    """The sum of a tensor's images, added in order."""
    return Expr("total", data=tensor, dims=tensor.dims._replace(n=1))


def broadcast(x: Expr, dims: Dims) -> Expr:
    return x if x.dims == dims else Expr("positive", x, dims=dims)


def result(dims: Dims, index: int = 0) -> Expr:
    """A value that a kernel has just computed, in the formulas that finish it."""
    return Expr("result", data=index, dims=dims)


def channel_index(count: int) -> Expr:
    return Expr("channel", dims=Dims(c=count))


def survives(key: Tensor, axes: AxisMap, threshold: int) -> Expr:
    """Whether each element's draw reaches `threshold`. `key` holds a `random.Key`."""
    return Expr("greater_equal", _draw(key, axes), Expr("word", data=threshold))


def uniform(key: Tensor, axes: AxisMap) -> Expr:
    """Each element's draw, as `random.fractions` gives it."""
    return Expr("fraction", _draw(key, axes))


def _draw(key: Tensor, axes: AxisMap) -> Expr:
    return Expr("draw", Expr("position", data=axes.roles, dims=axes.dims), data=key)


class _Given:
    """An array, told apart by identity."""

    def __init__(self, array: Array) -> None:
        self.array = array


def given(array: Array) -> Expr:
    """A NumPy array as the operand of a formula to `evaluate`."""
    return Expr("given", data=_Given(array))


def _special() -> Any:
    """SciPy's special functions, loaded on first use: they are slow to import."""
    from scipy import special

    return special


_BEYOND_NUMPY: dict[str, Callable[[Any], Any]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": lambda x: _special().erf(x),
    "gelu": lambda x: np.maximum(x, -40) * _special().ndtr(x),  # The limits keep infinity from meeting zero.
    "gelu_slope": lambda x: _special().ndtr(x) + np.clip(x, -40, 40) * np.exp(x * x / -2) / (2 * np.pi) ** 0.5,
}


def evaluate(formula: Expr) -> Array:
    """Compute a formula of `given` arrays with NumPy."""
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):  # where() computes both of its sides
        for node in formula.nodes():
            if node.op == "cast":
                values[node] = rounded(values[node.args[0]], node.data)
            elif node.args:
                function: Callable[..., Any] = _BEYOND_NUMPY.get(node.op) or getattr(np, node.op)
                values[node] = function(*(values[arg] for arg in node.args))
            else:
                values[node] = node.data.array if node.op == "given" else node.data
    return np.asarray(values[formula])


def rounded(array: Array, dtype: np.dtype[Any]) -> Array:
    """What `cast` computes, with NumPy."""
    if dtype == INT:
        return np.nan_to_num(np.asarray(array, DOUBLE)).clip(-(2**31), 2**31 - 1).astype(INT).astype(DOUBLE)
    with np.errstate(all="ignore"):
        return np.asarray(array, FLOAT).astype(dtype).astype(FLOAT)
