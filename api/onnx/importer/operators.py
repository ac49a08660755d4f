"""The table from ONNX's operators to their translations, with those that are element-wise or reduce."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ....layers.dtypes import DType
from ....nets.importing import arithmetic, moves, operations
from ....nets.importing.arithmetic import LARGEST, add, affine, binary, convert, elementwise, mul, where
from ....nets.importing.symbols import Operand, Symbol, apply, dtype_of, made_by
from .networks import NETWORKS
from .node import OnnxNode, Translation, blob_type
from .structure import STRUCTURE

_RENAMED = {"Abs": "AbsVal", "Not": "LogicalNot", "Relu": "ReLU", "Softplus": "BNLL", "Tanh": "TanH"}
_RENAMED |= {name: name for name in ("Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Mish", "Sigmoid", "Sin")}
_SELU = {"alpha": 1.67326319217681884765625, "gamma": 1.05070102214813232421875}


def _unary(kind: str, call: OnnxNode) -> Operand:
    return elementwise(kind, call.x)


def _lined_up(call: OnnxNode, second: Operand) -> Operand:
    """The second input. Before opset 7, `axis` said where it broadcasts."""
    if call.opset < 7 and call.get("broadcast", 0) and (axis := call.get("axis", None)) is not None:
        return moves.with_trailing_ones(second, len(call.shape) - moves.axis_of(call.x, axis))
    return second


def _binary(function: Callable[[Operand, Operand], Operand]) -> Translation:
    return lambda call: function(call.x, _lined_up(call, call.input(1)))


def _with_fixed(function: Callable[[Operand, Operand], Operand]) -> Translation:
    """An operator whose second input, if it is stored, is a mean, a deviation or an exponent, and not a weight."""
    return lambda call: function(call.x, _lined_up(call, call.fixed(1)))


def _add(call: OnnxNode) -> Operand:
    operands = call.operands
    for index in 0, 1:
        if made_by(operands[1 - index], "InnerProduct") and operands[index].shape == operands[1 - index].shape[-1:]:
            operands[index] = call.weight(index)  # A bias, whatever its values.
    return add(operands[0], _lined_up(call, operands[1]))


def _div(a: Operand, b: Operand) -> Operand:
    return arithmetic.div(a, b) if dtype_of(a).is_float else arithmetic.div_truncated(a, b)


def _pow(a: Operand, b: Operand) -> Operand:
    y = arithmetic.power(a, b)
    return y if dtype_of(a).is_float else convert(affine(y, 1 + 2**-21), dtype_of(a))  # As in a quotient of integers.


def _clip(call: OnnxNode) -> Operand:
    if dtype_of(call.x).is_float and not any(isinstance(bound, Symbol) for bound in call.inputs[1:]):
        bounds = call.get("min", -LARGEST, 1), call.get("max", LARGEST, 2)
        return arithmetic.clip(call.x, *(float(np.squeeze(bound)) for bound in bounds))
    y = call.x if call.optional(1) is None else arithmetic.maximum(call.x, call.fixed(1))
    return y if call.optional(2) is None else arithmetic.minimum(y, call.fixed(2))


def _hard_sigmoid(call: OnnxNode) -> Operand:
    slope, middle = call.get("alpha", 0.2), call.get("beta", 0.5)
    if np.allclose([slope, middle], [1 / 6, 0.5], rtol=1e-6):
        return elementwise("HSigmoid", call.x)
    return arithmetic.clip(affine(call.x, slope, middle), 0, 1)


def _selu(call: OnnxNode) -> Operand:
    alpha, gamma = (call.get(name, default) for name, default in _SELU.items())
    return affine(elementwise("ELU", call.x, alpha=alpha), gamma)


def _sign(call: OnnxNode) -> Operand:
    return convert(where(binary("Less", call.x, 0), -1, binary("Less", 0, call.x)), dtype_of(call.x))


def _is_inf(call: OnnxNode) -> Operand:
    signs = {"detect_positive": np.inf, "detect_negative": -np.inf}
    tests = [binary("Equal", call.x, value if call.get(name, 1) else np.nan) for name, value in signs.items()]
    return elementwise("LogicalOr", *tests)


def _softmax(call: OnnxNode) -> Operand:
    axis = moves.axis_of(call.x, call.get("axis", 1 if call.opset < 13 else -1))
    is_one_axis = call.opset >= 13 or set(call.shape[axis + 1 :]) <= {1}  # Earlier, it covered all from `axis` on.
    rows = call.x if is_one_axis else moves.reshape(call.x, (*call.shape[:axis], -1))
    return moves.reshape(apply(call.kind, rows, axis=axis), call.shape)


def _reduction(kind: str, before: Callable[[Operand], Operand] = lambda x: x, power: float = 1) -> Translation:
    def translate(call: OnnxNode) -> Operand:
        axes = call.axes([]) or ([] if call.get("noop_with_empty_axes", 0) else list(range(len(call.shape))))
        y = arithmetic.reduce(kind, before(call.x), axes, keep=bool(call.get("keepdims", 1)))
        return y if power == 1 else convert(affine(y, power=power), dtype_of(call.x))

    return translate


def _square(x: Operand) -> Operand:
    return affine(x, power=2) if dtype_of(x).is_float else mul(x, x)


def _lp_normalization(call: OnnxNode) -> Operand:
    p, axis = call.choice("p", {2: 2, 1: 1}), call.get("axis", -1)
    total = arithmetic.reduce("ReduceSum", _square(call.x) if p == 2 else _unary("AbsVal", call), [axis], keep=True)
    return mul(call.x, affine(where(binary("Equal", total, 0), 1.0, total), power=-1 / p))


def _extreme_place(call: OnnxNode) -> Operand:
    """Import ArgMax or ArgMin. Of equal values, our layer takes the last."""
    axis, x = call.get("axis", 0), affine(call.x, 1 if call.kind == "ArgMax" else -1)
    if call.get("select_last_index", 0):
        places = apply("ArgMax", x, axis=axis)
    else:
        places = affine(apply("ArgMax", moves.cut(x, axis, slice(None, None, -1)), axis=axis), -1, x.shape[axis] - 1)
    return convert(places if call.get("keepdims", 1) else moves.squeeze(places, [axis]), DType.INT32)


def _cumulative_sum(call: OnnxNode) -> Operand:
    flags: dict[str, Any] = {name: bool(call.get(name, 0)) or None for name in ("exclusive", "reverse")}
    return apply("CumSum", call.x, axis=int(call.constant(1).item()), **flags)


def _dropout(call: OnnxNode) -> list[Operand]:
    """The layer drops values in the TRAIN phase. The mask is that of a test."""
    y = operations.dropout(call.x, float(np.squeeze(call.get("ratio", 0.5, 1))))
    return (
        [y, moves.expand(np.asarray(True if call.opset >= 10 else np.float32(1)), call.shape)]
        if any(call.used[1:])
        else [y]
    )


OPERATORS: dict[str, Translation] = {
    **STRUCTURE,
    **NETWORKS,
    **{name: partial(_unary, kind) for name, kind in _RENAMED.items()},
    **{kind: _binary(partial(binary, kind)) for kind in ("Equal", "Less")},
    **{kind: _reduction(kind) for kind in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")},
    **dict.fromkeys(["ArgMax", "ArgMin"], _extreme_place),
    **dict.fromkeys(["LogSoftmax", "Softmax"], _softmax),
    "Add": _add,
    "And": _binary(partial(binary, "LogicalAnd")),
    "Cast": lambda call: convert(call.x, blob_type(call.get("to", None))),
    "CastLike": lambda call: convert(call.x, dtype_of(call.input(1))),
    "Clip": _clip,
    "CumSum": _cumulative_sum,
    "Div": _with_fixed(_div),
    "Dropout": _dropout,
    "Elu": lambda call: elementwise("ELU", call.x, alpha=call.get("alpha", 1)),
    "Gelu": lambda call: elementwise(
        "GELU", call.x, approximate=call.choice("approximate", {"none": None, "tanh": "TANH"})
    ),
    "Greater": _binary(lambda a, b: binary("Less", b, a)),
    "GreaterOrEqual": _binary(lambda a, b: binary("LessEqual", b, a)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda call: mul(call.x, elementwise("HSigmoid", call.x)),
    "IsInf": _is_inf,
    "IsNaN": lambda call: elementwise("LogicalNot", binary("Equal", call.x, call.x)),
    "LeakyRelu": lambda call: elementwise("ReLU", call.x, negative_slope=call.get("alpha", 0.01)),
    "LessOrEqual": _binary(partial(binary, "LessEqual")),
    "LpNormalization": _lp_normalization,
    "Max": lambda call: reduce(arithmetic.maximum, call.operands),
    "Mean": lambda call: affine(reduce(add, call.operands), 1 / len(call.inputs)),
    "Min": lambda call: reduce(arithmetic.minimum, call.operands),
    "Mul": _binary(mul),
    "Neg": lambda call: mul(call.x, -1),
    "Or": _binary(partial(binary, "LogicalOr")),
    "Pow": _with_fixed(_pow),
    "Reciprocal": lambda call: affine(call.x, power=-1),
    "ReduceL1": _reduction("ReduceSum", partial(elementwise, "AbsVal")),
    "ReduceL2": _reduction("ReduceSum", _square, 0.5),
    "ReduceSumSquare": _reduction("ReduceSum", _square),
    "Selu": _selu,
    "Sign": _sign,
    "Softsign": lambda call: arithmetic.div(call.x, add(_unary("AbsVal", call), 1)),
    "Sqrt": lambda call: affine(call.x, power=0.5),
    "Sub": _with_fixed(arithmetic.sub),
    "Sum": lambda call: reduce(add, call.operands),
    "Swish": lambda call: elementwise("Swish", call.x, beta=call.get("alpha", 1)),
    "Where": lambda call: where(*call.operands),
    "Xor": _binary(lambda a, b: elementwise("LogicalNot", binary("Equal", a, b))),
}
