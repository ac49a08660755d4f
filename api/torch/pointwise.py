"""Translating PyTorch's element-wise operators and reductions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...common.errors import DemitasseError
from ...layers.dtypes import DType
from ...nets.importing import arithmetic, moves, operations
from ...nets.importing.arithmetic import add, affine, binary, convert, div, elementwise, mul, sub, where
from ...nets.importing.symbols import Operand, apply, dtype_of

Table: TypeAlias = dict[str, Callable[..., Any]]
"""Under operators' names, with spaces between them: a function of the fake result and then all the arguments.

It gives the values of each result, in any shape and type. A name without an overload is for all that are not
composite, and for the default one. The forms that work in place need no entry.
"""

_LAYERS = {"abs": "AbsVal", "hardsigmoid": "HSigmoid", "relu": "ReLU", "silu": "Swish", "tanh": "TanH"}
_LAYERS |= {kind.lower(): kind for kind in ("Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Mish", "Sigmoid", "Sin")}


def floats(x: Operand) -> Operand:
    return convert(x, DType.FLOAT32)


def detach(x: Operand) -> Operand:
    """The values of x, without a gradient."""
    return x if isinstance(x, np.ndarray) else apply("Split", x, propagate_down=[False])


def negation(x: Operand) -> Operand:
    return elementwise("LogicalNot", convert(x, DType.BOOL))


def _unary(kind: str, _: Any, x: Operand) -> Operand:
    if kind == "AbsVal" and not dtype_of(x).is_float:
        return arithmetic.maximum(x, mul(x, -1))
    return elementwise(kind, floats(x))


def _logical(kind: str, _: Any, a: Operand | float, b: Operand | float) -> Operand:
    a, b = (convert(arithmetic.promoted(x)[0], DType.BOOL) for x in (a, b))
    return negation(binary("Equal", a, b)) if kind == "Xor" else elementwise(kind, a, b)


def _bitwise(logical: Callable[..., Operand], out: Any, *operands: Operand) -> Operand:
    if out.dtype.itemsize > 1 or any(dtype_of(x) is not DType.BOOL for x in arithmetic.promoted(*operands)):
        raise DemitasseError("it is supported for truth values only")
    return logical(out, *operands)


def _less(a: Operand | float, b: Operand | float, kind: str = "Less") -> Operand:
    return binary(kind, *arithmetic.promoted(a, b, 0)[:2])


def _scaled(x: Operand | float, factor: float) -> Operand | float:
    return x if factor == 1 else mul(x, factor)


def _div(_: Any, a: Operand, b: Operand, rounding: str | None = None) -> Operand:
    if rounding:
        raise DemitasseError("rounding_mode is not supported")
    return div(a, b)


def _pow(out: Any, a: Operand | float, b: Operand | float) -> Operand:
    if not out.is_floating_point():
        raise DemitasseError("powers of integers are not supported")
    return arithmetic.power(a, b)


def _clamp(_: Any, x: Operand, low: Operand | float | None, high: Operand | float | None) -> Operand:
    """A value on a bound keeps its gradient."""
    x = x if low is None else where(_less(x, low), low, x)
    return x if high is None else where(_less(high, x), high, x)


def _hardtanh(_: Any, x: Operand, low: float, high: float) -> Operand:
    """A value on a bound loses its gradient."""
    if (low, high) == (0, 6):
        return elementwise("ReLU6", floats(x))
    return where(_less(high, x, "LessEqual"), high, where(_less(x, low, "LessEqual"), low, x))


def _elu(_: Any, x: Operand, alpha: float, scale: float, input_scale: float) -> Operand:
    if input_scale <= 0:
        raise DemitasseError("input_scale must be positive")
    return affine(elementwise("ELU", affine(x, input_scale), alpha=alpha * input_scale), scale / input_scale)


def _softplus(_: Any, x: Operand, beta: float, threshold: float) -> Operand:
    y = affine(elementwise("BNLL", affine(x, beta)), 1 / beta)
    return y if threshold >= 17 else where(_less(threshold, affine(x, beta)), x, y)  # From there on, they are equal.


def _glu(_: Any, x: Operand, axis: int) -> Operand:
    a, b = moves.split(x, axis, [x.shape[axis] // 2] * 2)
    return mul(a, elementwise("Sigmoid", b))


def _dropout(_: Any, x: Operand, ratio: float, training: bool | None) -> Operand:
    return operations.dropout(x, ratio if training else 0)


def _bernoulli(out: Any, _: Operand, chance: float, generator: object) -> Operand:
    """The mask of stochastic depth, as a dropout of ones. In TEST it is its mean, so that its division undoes it."""
    if generator is not None:
        raise DemitasseError("a generator is not supported")
    kept = operations.dropout(np.ones(out.shape, np.float32), 1 - chance)
    return where(_less(1, kept), 1.0, affine(kept, chance))


def _axes(x: Operand, dims: Sequence[int] | int | None) -> list[int]:
    """The axes that a reduction names, which are all if it names none."""
    given = [dims] if isinstance(dims, int) else dims
    return list(given if given and x.shape else range(len(x.shape)))


def reduced(kind: str, x: Operand, dims: Sequence[int] | int | None = None) -> Operand:
    """The reduced axes remain, as axes of 1."""
    return arithmetic.reduce(kind, x, _axes(x, dims), keep=True)


def _summable(out: Any, x: Operand) -> Operand:
    return convert(x, DType.FLOAT32 if out.is_floating_point() else DType.INT32)


def _sum(kind: str, out: Any, x: Operand, dims: Any = None, *_: Any) -> Operand:
    return reduced(kind, _summable(out, x), dims if isinstance(dims, list) else None)


def _truth(kind: str, _: Any, x: Operand, dims: Sequence[int] | int | None = None, keep: bool = False) -> Operand:
    return x if dims == [] else reduced(kind, convert(x, DType.BOOL), dims)


def _argmax(sign: int, _: Any, x: Operand, dim: int | None, keep: bool = False) -> Operand:
    """Of equal values, our layer takes the last, and PyTorch the first."""
    x, axis = (moves.reshape(x, [1, -1]), 1) if dim is None or not x.shape else (x, dim)
    backwards = moves.cut(affine(x, sign), axis, slice(None, None, -1))
    return convert(affine(apply("ArgMax", backwards, axis=axis), -1, x.shape[axis] - 1), DType.INT32)


def _max_along(sign: int, out: Any, x: Operand, dim: int, keep: bool) -> list[Operand]:
    x = x if x.shape else moves.reshape(x, [1])
    places = _argmax(sign, out, x, dim)
    return [apply("GatherElements", x, places, axis=dim), places]


def _var_mean(_: Any, x: Operand, dims: Sequence[int] | None, correction: float | None, keep: bool) -> list[Operand]:
    count, mean = math.prod(x.shape[axis] for axis in _axes(x, dims)), reduced("ReduceMean", x, dims)
    if (freedom := count - (1 if correction is None else correction)) <= 0:
        raise DemitasseError("it has no degrees of freedom")
    return [affine(reduced("ReduceMean", affine(sub(x, mean), power=2), dims), count / freedom), mean]


def _norm(_: Any, x: Operand, order: float, dims: Sequence[int] | None, keep: bool, dtype: object) -> Operand:
    if order not in (1, 2):
        raise DemitasseError("only the orders 1 and 2 are supported")
    terms = affine(x, power=2) if order == 2 else elementwise("AbsVal", x)
    return affine(reduced("ReduceSum", terms, dims), power=1 / order)


def _logsumexp(_: Any, x: Operand, dims: Sequence[int], keep: bool) -> Operand:
    top = detach(reduced("ReduceMax", floats(x), dims))
    top = where(binary("Equal", elementwise("AbsVal", top), np.inf), 0.0, top)
    return add(elementwise("Log", reduced("ReduceSum", elementwise("Exp", sub(x, top)), dims)), top)


def _along(kind: str, out: Any, x: Operand, dim: int, *_: Any) -> Operand:
    return apply(kind, moves.reshape(_summable(out, x), x.shape or [1]), axis=dim)


POINTWISE: Table = {
    **{name: partial(_unary, kind) for name, kind in _LAYERS.items()},
    "add": lambda _, a, b, alpha: add(a, _scaled(b, alpha)),
    "addcdiv": lambda _, x, a, b, value: add(x, _scaled(div(a, b), value)),
    "addcmul": lambda _, x, a, b, value: add(x, _scaled(mul(a, b), value)),
    "all": partial(_truth, "ReduceMin"),
    "amax max.default": lambda _, x, dims=None, keep=False: reduced("ReduceMax", x, dims),
    "amin min.default": lambda _, x, dims=None, keep=False: reduced("ReduceMin", x, dims),
    "any": partial(_truth, "ReduceMax"),
    "argmax": partial(_argmax, 1),
    "argmin": partial(_argmax, -1),
    "bernoulli.p bernoulli.float": _bernoulli,
    "bitwise_and": partial(_bitwise, partial(_logical, "LogicalAnd")),
    "bitwise_not": partial(_bitwise, lambda _, x: negation(x)),
    "bitwise_or": partial(_bitwise, partial(_logical, "LogicalOr")),
    "bitwise_xor": partial(_bitwise, partial(_logical, "Xor")),
    "celu": lambda out, x, alpha: _elu(out, x, alpha, 1, 1 / alpha),
    "clamp": _clamp,
    "clamp_max": lambda out, x, high: _clamp(out, x, None, high),
    "clamp_min": lambda out, x, low: _clamp(out, x, low, None),
    "cumsum": partial(_along, "CumSum"),
    "detach": lambda _, x: detach(x),
    "div": _div,
    "dropout": _dropout,
    "elu": _elu,
    "eq": lambda _, a, b: binary("Equal", a, b),
    "ge": lambda _, a, b: _less(b, a, "LessEqual"),
    "gelu": lambda _, x, approximate: elementwise("GELU", x, approximate="TANH" if approximate == "tanh" else None),
    "glu": _glu,
    "gt": lambda _, a, b: _less(b, a),
    "hardswish": lambda _, x: mul(x, elementwise("HSigmoid", x)),
    "hardtanh": _hardtanh,
    "isinf": lambda _, x: binary("Equal", elementwise("AbsVal", floats(x)), np.inf),
    "isnan": lambda _, x: negation(binary("Equal", x, x)),
    "le": lambda _, a, b: _less(a, b, "LessEqual"),
    "leaky_relu": lambda _, x, slope: elementwise("ReLU", x, negative_slope=slope),
    "lerp": lambda _, a, b, share: add(a, mul(sub(b, a), share)),
    "linalg_vector_norm": _norm,
    "log_sigmoid": lambda _, x: affine(elementwise("BNLL", affine(x, -1)), -1),
    "_log_softmax": partial(_along, "LogSoftmax"),
    "logical_and": partial(_logical, "LogicalAnd"),
    "logical_not": lambda _, x: negation(x),
    "logical_or": partial(_logical, "LogicalOr"),
    "logical_xor": partial(_logical, "Xor"),
    "logsumexp": _logsumexp,
    "lt": lambda _, a, b: _less(a, b),
    "masked_fill": lambda _, x, mask, value: where(mask, convert(arithmetic.promoted(value)[0], dtype_of(x)), x),
    "max.dim": partial(_max_along, 1),
    "maximum": lambda _, a, b: binary("Maximum", a, b),
    "mean": partial(_sum, "ReduceMean"),
    "min.dim": partial(_max_along, -1),
    "minimum": lambda _, a, b: binary("Minimum", a, b),
    "mul": lambda _, a, b: mul(a, b),
    "ne": lambda _, a, b: negation(binary("Equal", a, b)),
    "neg": lambda _, x: mul(x, -1),
    "pow": _pow,
    "reciprocal": lambda _, x: affine(x, power=-1),
    "rsqrt": lambda _, x: affine(x, power=-0.5),
    "rsub": lambda _, a, b, alpha: sub(b, _scaled(a, alpha)),
    "_softmax": partial(_along, "Softmax"),
    "softplus": _softplus,
    "sqrt": lambda _, x: affine(x, power=0.5),
    "std.correction": lambda *args: affine(_var_mean(*args)[0], power=0.5),
    "sub": lambda _, a, b, alpha: sub(a, _scaled(b, alpha)),
    "sum": partial(_sum, "ReduceSum"),
    "threshold": lambda _, x, bound, value: where(_less(x, bound, "LessEqual"), value, x),
    "var.correction": lambda *args: _var_mean(*args)[0],
    "var_mean.correction": _var_mean,
    "where.self": lambda _, condition, a, b: where(condition, a, b),
}
