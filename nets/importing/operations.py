"""The operations with weights or windows: products, convolution, pooling, norms, attention and recurrence.

Where a layer has a place for a weight, it takes a `Weight`, or an array that stays fixed. A computed one costs more
layers.
"""

from collections.abc import Sequence
from math import isclose, prod
from typing import Any, NamedTuple

import numpy as np

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array, Shape
from ...layers.dtypes import DType
from ...proto.dialects.gxm_node import window_fields
from . import moves
from .arithmetic import add, affine, convert, elementwise, mul, number, reduce, sub, where
from .symbols import Operand, Symbol, apply, apply_many, dtype_of
from .weight import Weight

_HIDDEN = -1e4
"""Added to a score, so much or less leaves its key no share in a softmax, even if scores differ by thousands."""


class Sliding(NamedTuple):
    """How a window moves, with a number for each spatial axis."""

    stride: Sequence[int]
    pad: Sequence[int]
    pad_end: Sequence[int]
    dilation: Sequence[int]


def stored(x: Operand) -> Weight | Array:
    if isinstance(x, Symbol):
        raise DemitasseError("its weights must be stored in the model, and not be inputs or results")
    return x


def reshaped(x: Operand, shape: Shape) -> Weight | Array:
    return stored(moves.reshape(x, shape))


def matmul(a: Operand, b: Operand) -> Operand:
    """a @ b. With a stored matrix as b, it is a linear layer."""
    if isinstance(b, Symbol) or len(b.shape) != 2 or not dtype_of(b).is_float:
        return apply("MatMul", a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return apply("MatMul", a, b)
    axis = None if len(a.shape) == 2 else -1
    return apply(
        "InnerProduct", a, weights=[stored(moves.swap_axes(b))], num_output=b.shape[1], bias_term=False, axis=axis
    )


def linear(x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
    """x @ weights' + bias, along the last axis."""
    y = matmul(x, moves.swap_axes(weights))
    return y if bias is None else add(y, bias)


def einsum(equation: str, operands: Sequence[Operand]) -> Operand:
    """NumPy's einsum, as products from left to right. No operand may have a letter twice."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [len(x.shape) - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    dots = "".join(map(chr, range(0x100, 0x100 + max(spans))))  # Letters for the axes of an ellipsis.
    terms = [term.replace("...", dots[len(dots) - span :]) for term, span in zip(terms, spans, strict=True)]
    once = "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    result = result.replace("...", dots) if arrow else dots + once
    if any(len(set(term)) < len(term) for term in terms):
        raise DemitasseError("a diagonal is not supported", found=equation)

    def arranged(x: Operand, term: str, *groups: str) -> Operand:
        """x summed along the letters that no group has, with its axes in the order of the groups'."""
        letters = "".join(groups)
        x = reduce("ReduceSum", x, [axis for axis, letter in enumerate(term) if letter not in letters], keep=False)
        return moves.transpose(x, [[each for each in term if each in letters].index(letter) for letter in letters])

    a, term = operands[0], terms[0]
    for index, (b, other) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
        needed = "".join([result, *terms[index:]])
        stack, inner = ("".join(c for c in term if c in other and (c in needed) == kept) for kept in (True, False))
        rows, columns = ("".join(c for c in s if c not in t and c in needed) for s, t in ((term, other), (other, term)))
        a, b, n = arranged(a, term, stack, rows, inner), arranged(b, other, stack, inner, columns), len(stack)
        height, width = a.shape[n : n + len(rows)], b.shape[n + len(inner) :]
        y = matmul(
            moves.reshape(a, (*a.shape[:n], prod(height), -1)), moves.reshape(b, (*b.shape[:n], -1, prod(width)))
        )
        a, term = moves.reshape(y, y.shape[:n] + height + width), stack + rows + columns
    return arranged(a, term, result)


def convolution(x: Operand, filters: Operand, bias: Operand | None, sliding: Sliding, group: int) -> Operand:
    count, planes, *kernel = filters.shape
    settings = _window_settings(kernel, sliding)
    if not isinstance(filters, Symbol):
        return _filtered("Convolution", x, filters, bias, num_output=count, group=group, **settings)
    taps = apply("Im2col", x, **settings)
    batch, _, *size = taps.shape
    rows = moves.reshape(filters, (group, count // group, planes * prod(kernel)))
    y = matmul(rows, moves.reshape(taps, (batch, group, rows.shape[2], prod(size))))
    return per_channel(moves.reshape(y, (batch, count, *size)), None, bias)


def deconvolution(
    x: Operand, filters: Operand, bias: Operand | None, sliding: Sliding, group: int, output_padding: Sequence[int]
) -> Operand:
    _, planes, *kernel = filters.shape
    settings = _window_settings(kernel, sliding) | {"output_padding": output_padding if any(output_padding) else None}
    return _filtered("Deconvolution", x, stored(filters), bias, num_output=planes * group, group=group, **settings)


def _window_settings(kernel: Sequence[int], sliding: Sliding) -> dict[str, Any]:
    if {len(sizes) for sizes in sliding} != {len(kernel)}:
        raise DemitasseError(f"its strides, pads and dilations are not for the {len(kernel)} axes of its kernel")
    defaults = {"stride": [1], "pad": [0], "dilation": [1]}
    given = {"kernel_size": kernel, **sliding._asdict()}
    settings = {name: list(sizes[:1] if len(set(sizes)) == 1 else sizes) for name, sizes in given.items()}
    defaults["pad_end"] = settings["pad"]
    return {name: sizes for name, sizes in settings.items() if sizes != defaults.get(name)}


def _filtered(
    kind: str, x: Operand, filters: Weight | Array, bias: Operand | None, group: int, **settings: Any
) -> Operand:
    own = [] if bias is None or isinstance(bias, Symbol) else [bias]
    settings |= {"group": None if group == 1 else group, "bias_term": None if own else False}
    y = apply(kind, x, weights=[filters, *own], **settings)
    return y if own else per_channel(y, None, bias)


def pool(
    x: Operand, kernel: Sequence[int], sliding: Sliding, *, average: bool, ceil: bool = False, counts_pad: bool = True
) -> Operand:
    """Pooling over one to three axes. With `ceil`, a last window may overhang if it starts within x."""
    listed = _window_settings(kernel, sliding)
    settings: dict[str, Any] = {name: listed.get(name) for name in ("pad_end", "dilation")}
    sizes = kernel, sliding.stride, sliding.pad
    if len(kernel) == 2:
        settings |= window_fields(*sizes)
    else:
        settings |= {
            f"{name}_shape": {"dim": each} for name, each in zip(("kernel", "stride", "pad"), sizes, strict=True)
        }
    padded = any(sliding.pad) or any(sliding.pad_end)
    # Caffe's own rounding differs only where its last window would be empty.
    rounding = "FLOOR" if not ceil else None if padded or np.less_equal(sliding.stride, kernel).all() else "CEIL_INSIDE"
    counting = False if average and padded and not counts_pad else None
    return apply(
        "Pooling", x, pool="AVE" if average else "MAX", round_mode=rounding, avg_include_pad=counting, **settings
    )


def per_channel(x: Operand, scale: Operand | None, bias: Operand | None) -> Operand:
    """x * scale + bias, with a value of each for each channel."""
    scale, bias = (None if y is None else moves.with_trailing_ones(y, len(x.shape) - 1) for y in (scale, bias))
    return scaled_and_shifted(x, scale, bias)


def scaled_and_shifted(x: Operand, scale: Operand | None, bias: Operand | None) -> Operand:
    """x * scale + bias. After a norm, weights will become that layer's own."""
    x = x if scale is None else mul(x, scale)
    return x if bias is None else add(x, bias)


def batch_norm(
    x: Operand, scale: Operand, bias: Operand, mean: Operand, variance: Operand, eps: float, momentum: float = 0.1
) -> Operand:
    """A BatchNorm, with its statistics as a long run would leave them, and then a Scale that is named after it."""
    if any(isinstance(each, Symbol) for each in (scale, bias, mean, variance)):
        gain = mul(scale, affine(variance, shift=eps, power=-0.5))
        return per_channel(x, gain, sub(bias, mul(mean, gain)))
    memory, statistics = 1 / momentum, (stored(mean), stored(variance), np.ones(1, np.float32))
    sums = [each.times(memory) if isinstance(each, Weight) else each * memory for each in statistics]
    y = apply("BatchNorm", x, weights=sums, moving_average_fraction=1 - momentum, eps=eps)
    return apply("Scale", y, weights=[stored(scale), stored(bias)], bias_term=True, param=[{"decay_mult": 0}] * 2)


def layer_norm(x: Operand, axis: int, eps: float, *, kind: str = "LayerNorm") -> Operand:
    """A LayerNorm or RMSNorm of the axes from `axis` on, as yet without a scale and a bias."""
    axis = moves.axis_of(x, axis) - len(x.shape)
    bias_term = None if kind == "RMSNorm" else False
    return apply(kind, x, axis=None if axis == -1 else axis, eps=eps, scale_term=False, bias_term=bias_term)


def group_norm(x: Operand, groups: int | None, eps: float) -> Operand:
    """A GroupNorm, or without `groups` an InstanceNorm, as yet without a scale and a bias."""
    kind = "InstanceNorm" if groups is None else "GroupNorm"
    return apply(kind, x, group=groups, eps=eps, scale_term=False, bias_term=False)


def additive(mask: Operand) -> Operand:
    """What a mask adds to the scores. One of bool is true where a query may attend to a key."""
    return where(mask, 0.0, -np.inf) if dtype_of(mask) is DType.BOOL else convert(mask, DType.FLOAT32)


def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    dropout: float = 0,
) -> Operand:
    """Attention of (B, H, T, d), or of one head (B, T, d). The mask broadcasts to (B, H, Tq, Tk).

    A constant mask that only hides keys becomes `causal` if it is that, and otherwise bool.
    """
    mask = None if mask is None else moves.unexpanded(mask)
    if isinstance(mask, np.ndarray):
        shown = np.atleast_1d(mask if mask.dtype == bool else mask == 0)
        if mask.dtype == bool or (not causal and shown.any(-1).all() and (shown | (mask <= _HIDDEN)).all()):
            past = np.tri(q.shape[-2], k.shape[-2], dtype=bool)
            is_causal = not shown.all() and bool((shown == past).all())
            mask, causal = None if is_causal or shown.all() else shown, causal or is_causal
    usual = scale is None or isclose(scale, q.shape[-1] ** -0.5, rel_tol=3e-7)
    settings: dict[str, Any] = {
        "scale": None if usual else scale,
        "causal": causal or None,
        "dropout_ratio": dropout or None,
    }
    return apply("Attention", q, k, v, *([] if mask is None else [mask]), **settings)


def dropout(x: Operand, ratio: float) -> Operand:
    return apply("Dropout", x, dropout_ratio=ratio) if ratio else x


def prelu(x: Operand, slopes: Operand) -> Operand:
    """x where it is positive, and x * slopes elsewhere. The slopes broadcast."""
    shape = (1,) * (len(x.shape) - len(slopes.shape)) + slopes.shape
    if not isinstance(slopes, Symbol) and len(shape) == len(x.shape):
        if prod(shape) == 1:
            return apply("PReLU", x, weights=[reshaped(slopes, ())], channel_shared=True)
        if shape[1:2] == x.shape[1:2] == (prod(shape),):
            return apply("PReLU", x, weights=[reshaped(slopes, shape[1:2])])
    return where(elementwise("Less", np.zeros((), np.float32), x), x, mul(x, slopes))


def in_gate_order(weights: Operand, order: Sequence[int]) -> Weight | Array:
    """Rows of a recurrent layer's weights, with the gates in ours: i, f, o, g for LSTM, and r, u, n for GRU."""
    return moves.moved(stored(weights), lambda x: x.reshape(len(order), -1)[list(order)].reshape(x.shape))


def recurrence(
    kind: str, x: Operand, weights: Sequence[Weight | Array], initial: Sequence[Operand | None], **settings: Any
) -> list[Operand]:
    """An LSTM, GRU or RNN on (T, N, I). It gives h at each step, then each last state.

    The weights are in the layer's order. An initial state is (directions, N, size), or None for zeros.
    """
    given = [state for state in initial if state is not None and number(state) != 0]
    states = [np.zeros(given[0].shape, np.float32) if state is None else state for state in initial] if given else []
    settings |= {"expose_hidden": bool(states) or None, "output_layer": False if kind == "RNN" else None}
    return apply_many(1 + len(initial), kind, x, *states, weights=weights, **settings)
