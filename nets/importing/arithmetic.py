"""Element-wise operations, which broadcast as NumPy's do, and reductions. They take Python's numbers too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...kernels.ir.layout import Array
from ...layers.dtypes import DType
from .moves import axis_of, expand, reshape, unexpanded
from .symbols import Operand, apply, cast, check_constant, dtype_of, made_by

LARGEST = float(np.finfo(np.float32).max)
_IN_NUMPY: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Equal": np.equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Where": np.where,
}
"""For constants, whose integers may need all their 64 bits."""


def elementwise(kind: str, /, *operands: Operand, **settings: Any) -> Operand:
    """An element-wise layer. It works on its operands as they were before any broadcasting, which follows it."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    small = [unexpanded(x) for x in operands]
    if kind in _IN_NUMPY and all(isinstance(x, np.ndarray) for x in small):
        check_constant(shape)
        with np.errstate(all="ignore"):
            return expand(np.asarray(_IN_NUMPY[kind](*small)), shape)
    return expand(cast(small[0], settings["dst_type"]) if kind == "Cast" else apply(kind, *small, **settings), shape)


def convert(x: Operand, dtype: DType) -> Operand:
    """x in another type. Floats round towards zero."""
    if (earlier := made_by(x, "Cast")) and dtype_of(x).is_float and dtype_of(earlier.x) is dtype:
        return earlier.x
    return x if dtype_of(x) is dtype else elementwise("Cast", x, dst_type=dtype)


def promoted(*values: Operand | float) -> list[Operand]:
    """The values in one type: float if any is one, else int32 if any is one."""
    operands = [np.asarray(x) if isinstance(x, int | float | np.generic) else x for x in values]
    dtype = min(map(dtype_of, operands), key=list(DType).index)
    return [cast(x, dtype) if isinstance(x, np.ndarray) else convert(x, dtype) for x in operands]


def binary(kind: str, a: Operand | float, b: Operand | float) -> Operand:
    """A layer of two bottoms of one type, such as Less."""
    return elementwise(kind, *promoted(a, b))


def number(x: Operand) -> float | None:
    """The one value that a constant has everywhere, if it is finite."""
    small = unexpanded(x) if isinstance(x, np.ndarray) else None
    return float(small.item()) if isinstance(small, np.ndarray) and small.size == 1 and np.isfinite(small) else None


def affine(x: Operand, scale: float = 1, shift: float = 0, power: float = 1) -> Operand:
    """(scale * x + shift) ^ power, in float32."""
    x = convert(x, DType.FLOAT32)
    layer = made_by(x, "Power") if not shift and power == 1 else None
    if layer and set(layer.settings) == {"scale"} and 1e-30 < abs(both := scale * layer.settings["scale"]) < 1e30:
        x, scale = layer.x, both
    given = {"power": power, "scale": scale, "shift": shift}
    settings = {name: value for name, value in given.items() if value != (name != "shift")}
    return elementwise("Power", x, **settings) if settings else x


def _with_number(a: Operand, b: Operand, operation: Callable[[Operand, float], Operand]) -> Operand | None:
    """The operation's result, if b is one number and a holds floats that are not constant."""
    if isinstance(a, np.ndarray) or not dtype_of(a).is_float or (value := number(b)) is None:
        return None
    return expand(operation(a, value), b.shape)


def _commuting(kind: str, a: Operand | float, b: Operand | float, by: Callable[[Operand, float], Operand]) -> Operand:
    a, b = promoted(a, b)
    for x, other in (a, b), (b, a):
        if (y := _with_number(x, other, by)) is not None:
            return y
    return elementwise(kind, a, b)


def add(a: Operand | float, b: Operand | float) -> Operand:
    return _commuting("Add", a, b, lambda x, value: affine(x, shift=value))


def mul(a: Operand | float, b: Operand | float) -> Operand:
    return _commuting("Mul", a, b, affine)


def maximum(a: Operand | float, b: Operand | float) -> Operand:
    return _commuting("Maximum", a, b, lambda x, value: clip(x, value, LARGEST))


def minimum(a: Operand | float, b: Operand | float) -> Operand:
    return _commuting("Minimum", a, b, lambda x, value: clip(x, -LARGEST, value))


def sub(a: Operand | float, b: Operand | float) -> Operand:
    a, b = promoted(a, b)
    if isinstance(b, np.ndarray):
        return add(a, mul(b, -1))
    y = _with_number(b, a, lambda x, value: affine(x, -1, value))
    return elementwise("Sub", a, b) if y is None else y


def div(a: Operand | float, b: Operand | float) -> Operand:
    """The true quotient, in floats."""
    a, b, _ = promoted(a, b, 1.0)
    if isinstance(b, np.ndarray) and not isinstance(a, np.ndarray):
        return mul(a, div(1, b))
    y = _with_number(b, a, lambda x, value: affine(affine(x, power=-1), value))
    return elementwise("Div", a, b) if y is None else y


def div_truncated(a: Operand, b: Operand) -> Operand:
    """The quotient of integers, rounded towards zero. Unless both are constants, it is exact for |a| up to 2^20."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        check_constant(np.broadcast_shapes(a.shape, b.shape))
        return np.asarray((a - np.fmod(a, b)) // b)
    return convert(affine(div(a, b), 1 + 2**-21), DType.INT32)  # A whole quotient may have been rounded down.


def power(a: Operand | float, b: Operand | float) -> Operand:
    """a ^ b, in floats."""
    a, b, _ = promoted(a, b, 1.0)
    if (y := _with_number(a, b, lambda x, value: affine(x, power=value))) is not None:
        return y
    if (base := number(a)) is not None and base > 0 and not isinstance(b, np.ndarray):
        return expand(elementwise("Exp", b, base=base), a.shape)
    return elementwise("Pow", a, b)


def clip(x: Operand, low: float, high: float) -> Operand:
    """x held between two numbers. If they cross, the upper one wins."""
    low, high = (min(max(bound, -LARGEST), LARGEST) for bound in (min(low, high), high))
    return elementwise("ReLU6", x) if (low, high) == (0, 6) else elementwise("Clip", x, low=low, high=high)


def where(condition: Operand, a: Operand | float, b: Operand | float) -> Operand:
    a, b = promoted(a, b)
    if (always := number(condition)) is not None:
        return expand(a if always else b, np.broadcast_shapes(condition.shape, a.shape, b.shape))
    return elementwise("Where", convert(condition, DType.BOOL), a, b)


def reduce(kind: str, x: Operand, axes: Sequence[int], *, keep: bool) -> Operand:
    """ReduceSum, ReduceMean, ReduceMax or ReduceMin along these axes. With `keep`, they remain as axes of 1."""
    axes = sorted(axis_of(x, axis) for axis in axes)
    if not axes:
        return x
    if (kind, axes, len(x.shape)) == ("ReduceMean", [2, 3], 4):
        y = apply("Pooling", x, pool="AVE", global_pooling=True)
        return y if keep else reshape(y, x.shape[:2])
    return apply(kind, x, axis=axes, keep_dims=keep)
