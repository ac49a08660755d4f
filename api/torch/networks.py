"""Translating PyTorch's operators for neural networks: products, windows, norms, attention, recurrence and losses."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...common.errors import DemitasseError
from ...layers.dtypes import DType
from ...nets.importing import moves, operations
from ...nets.importing.arithmetic import add, affine, binary, convert, div, elementwise, mul, reduce, sub, where
from ...nets.importing.operations import Sliding
from ...nets.importing.symbols import Operand, Symbol, apply, dtype_of, made_by
from .pointwise import Table, negation, reduced
from .structure import resize

_GATES = {"LSTM": [0, 1, 3, 2], "GRU": [0, 1, 2], "RNN": [0]}
"""PyTorch's, in our order."""
_NONE, _MEAN = 0, 1
"""PyTorch's numbers for a loss's `reduction`."""


def _matmul(_: Any, a: Operand, b: Operand) -> Operand:
    if not dtype_of(a).is_float:
        raise DemitasseError("products of integers are not supported")
    return operations.matmul(a, b)


def _linear(_: Any, x: Operand, weights: Operand, bias: Operand | None) -> Operand:
    y = operations.matmul(x, moves.transpose(weights, range(len(weights.shape))[::-1]))
    return y if bias is None else add(y, bias)


def _addmm(out: Any, bias: Operand, a: Operand, b: Operand, beta: float, alpha: float) -> Operand:
    y = affine(_matmul(out, a, b), alpha)
    return add(y, affine(bias, beta)) if beta else y


def _for_each(count: int, *sizes: Sequence[int] | int) -> list[list[int]]:
    """Settings with a number for each spatial axis."""
    return [np.broadcast_to(size, count).tolist() for size in sizes]


def _convolution(out: Any, x: Operand, filters: Operand, bias: Operand | None, *settings: Any) -> Operand:
    *sizes, transposed, output_padding, group = settings
    stride, pad, dilation, output_padding = _for_each(len(x.shape) - 2, *sizes, output_padding)
    if transposed:
        return operations.deconvolution(x, filters, bias, Sliding(stride, pad, pad, dilation), group, output_padding)
    return operations.convolution(x, filters, bias, Sliding(stride, pad, pad, dilation), group)


def _batched(x: Operand, count: int) -> Operand:
    """x with an axis for the samples, if it has only channels and `count` spatial ones."""
    return moves.reshape(x, (-1, *x.shape[-count - 1 :]))


def _max_pool(count: int, _: Any, x: Operand, kernel: Any, stride: Any, pad: Any, dilation: Any, ceil: bool) -> Operand:
    kernel, stride, pad, dilation = _for_each(count, kernel, stride or kernel, pad, dilation)
    return operations.pool(_batched(x, count), kernel, Sliding(stride, pad, pad, dilation), average=False, ceil=ceil)


def _avg_pool(count: int, _: Any, x: Operand, kernel: Any, stride: Any, pad: Any, *settings: Any) -> Operand:
    ceil, counts_pad, *divisor = settings
    if any(divisor):
        raise DemitasseError("divisor_override is not supported")
    kernel, stride, pad, dilation = _for_each(count, kernel, stride or kernel, pad, 1)
    sliding = Sliding(stride, pad, pad, dilation)
    return operations.pool(_batched(x, count), kernel, sliding, average=True, ceil=ceil, counts_pad=counts_pad)


def _adaptive_avg_pool(count: int, out: Any, x: Operand, _: Sequence[int]) -> Operand:
    if tuple(out.shape) == x.shape:
        return x
    if prod(out.shape[-count:]) == 1:
        return reduced("ReduceMean", x, range(-count, 0))
    return resize(out, x, count, mode="AREA")


def _batch_norm(out: Any, x: Operand, scale: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Operand:
    training, momentum, eps, _ = settings
    if training and not 0 < momentum <= 1 and mean is not None:
        raise DemitasseError("its momentum must be above 0, and at most 1")
    given = [(scale, 1), (bias, 0), (mean, 0), (variance, 1)]
    scale, bias, mean, variance = (np.full(x.shape[1], fill, np.float32) if y is None else y for y, fill in given)
    if training and isinstance(mean, Symbol):
        raise DemitasseError("its statistics must be stored in the model")
    computed = training and any(isinstance(y, Symbol) for y in (scale, bias))
    own = [np.full(x.shape[1], fill, np.float32) for fill in (1, 0)] if computed else [scale, bias]
    y = operations.batch_norm(x, own[0], own[1], mean, variance, eps, momentum if 0 < momentum <= 1 else 1)
    if not training and (scaling := made_by(y, "Scale")) and (norm := made_by(scaling.x, "BatchNorm")):
        norm.settings["use_global_stats"] = True
    return operations.per_channel(y, scale, bias) if computed else y


def _instance_norm(out: Any, x: Operand, scale: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Operand:
    uses_input, _, eps, _ = settings
    if not uses_input:
        return _batch_norm(out, x, scale, bias, mean, variance, *settings)
    if mean is not None:
        raise DemitasseError("running statistics are not supported")
    return operations.per_channel(operations.group_norm(x, None, eps), scale, bias)


def _group_norm(_: Any, x: Operand, groups: int, scale: Any, bias: Any, eps: float, cudnn: bool) -> Operand:
    return operations.per_channel(operations.group_norm(x, groups, eps), scale, bias)


def _layer_norm(_: Any, x: Operand, shape: Sequence[int], scale: Any, bias: Any, eps: float, cudnn: bool) -> Operand:
    return operations.scaled_and_shifted(operations.layer_norm(x, -len(shape), eps), scale, bias)


def _rms_norm(_: Any, x: Operand, shape: Sequence[int], scale: Any, eps: float | None) -> Operand:
    y = operations.layer_norm(x, -len(shape), 2**-23 if eps is None else eps, kind="RMSNorm")
    return operations.scaled_and_shifted(y, scale, None)


def _weight_norm(_: Any, direction: Operand, length: Operand, axis: int) -> Operand:
    others = [each for each in range(len(direction.shape)) if each != axis]
    squares = reduce("ReduceSum", affine(direction, power=2), others, keep=True)
    return mul(direction, mul(length, affine(squares, power=-0.5)))


def _attention(out: Any, q: Operand, k: Operand, v: Operand, mask: Operand | None, *settings: Any) -> Operand:
    dropout, causal, scale, _ = settings
    if len(out.shape) > 4 or len(q.shape) != len(out.shape):
        raise DemitasseError("it is supported for up to four axes")
    q, k, v = (moves.reshape(x, (1,) * (4 - len(x.shape)) + x.shape) for x in (q, k, v))
    return operations.attention(q, k, v, mask, scale=scale, causal=causal, dropout=dropout)


def _recurrence(kind: str, _: Any, x: Operand, hx: Any, params: Sequence[Operand], *settings: Any, **own: Any) -> Any:
    biased, depth, dropout, training, both, batch_first = settings
    states, count, each = hx if kind == "LSTM" else [hx], 1 + both, 2 + 2 * biased
    if len(params) != depth * count * each:
        raise DemitasseError("proj_size is not supported")
    own |= {"num_output": states[0].shape[2], "direction": "BIDIRECTIONAL" if both else None}
    own |= {"hidden_bias_term": True} if biased else {"bias_term": False}
    x, finals = moves.swap_axes(x, 0, int(batch_first)), []
    for level in range(depth):
        rows = range(level * count, (level + 1) * count)
        ordered = [params[row * each + place] for row in rows for place in ((0, 2, 1, 3) if biased else (0, 1))]
        weights = [
            operations.in_gate_order(y, _GATES[kind]) if kind == "LSTM" else operations.stored(y) for y in ordered
        ]
        initial = [moves.cut(state, 0, slice(rows.start, rows.stop)) for state in states]
        x = operations.dropout(x, dropout if training and level else 0)
        x, *last = operations.recurrence(kind, x, weights, initial, **own)
        finals.append(last)
    return [moves.swap_axes(x, 0, int(batch_first)), *(moves.concat(parts, 0) for parts in zip(*finals, strict=True))]


def _loss(terms: Operand, reduction: int, count: Operand | None = None) -> Operand:
    if reduction == _NONE:
        return terms
    total = reduced("ReduceSum", terms)
    return div(total, prod(terms.shape) if count is None else count) if reduction == _MEAN else total


def _nll(
    _: Any, logs: Operand, target: Operand, weights: Any, reduction: int, ignored: int, smoothing: float = 0
) -> Any:
    """Not SoftmaxWithLoss, which caps each term, and gives 0 where PyTorch divides by no labels."""
    logs = logs if logs.shape[1:] else moves.reshape(logs, (1, -1))
    classes, rank = logs.shape[1], len(logs.shape)
    spread = logs if weights is None else operations.per_channel(logs, weights, None)
    if dtype_of(target).is_float:
        shares = affine(moves.reshape(target, logs.shape), 1 - smoothing, smoothing / classes)
        return _loss(affine(reduced("ReduceSum", mul(spread, shares), 1), -1), reduction)
    labels = moves.reshape(target, (logs.shape[0], 1, *logs.shape[2:]))
    counted = negation(binary("Equal", labels, ignored))
    table = moves.reshape(np.ones(classes, np.float32) if weights is None else weights, (classes, 1))
    share = moves.gather(table, where(counted, labels, 0), 0)  # This refuses labels that are no class.
    share = where(counted, moves.reshape(share, labels.shape), 0.0)
    hits = binary("Equal", moves.with_trailing_ones(np.arange(classes), rank - 1), labels)
    terms = mul(reduced("ReduceSum", where(hits, logs, 0.0), 1), affine(share, smoothing - 1))
    if smoothing:
        terms = sub(terms, where(counted, affine(reduced("ReduceMean", spread, 1), smoothing), 0.0))
    return _loss(terms, reduction, reduced("ReduceSum", share))


def _cross_entropy(out: Any, scores: Operand, *settings: Any) -> Any:
    return _nll(out, apply("LogSoftmax", scores, axis=min(len(scores.shape) - 1, 1)), *settings)


def _binary_cross_entropy(_: Any, x: Operand, target: Operand, weights: Any, positive: Any, reduction: int) -> Operand:
    surprise = elementwise("BNLL", affine(x, -1))
    surprise = surprise if positive is None else mul(surprise, add(mul(sub(positive, 1), target), 1))
    terms = add(mul(sub(1, target), x), surprise)
    return _loss(terms if weights is None else mul(terms, weights), reduction)


def _smooth_l1(_: Any, x: Operand, target: Operand, reduction: int, beta: float) -> Operand:
    size = elementwise("AbsVal", convert(sub(x, target), DType.FLOAT32))
    near = affine(affine(size, power=2), 0.5 / beta) if beta else size
    return _loss(where(binary("Less", size, beta), near, sub(size, beta / 2)), reduction)


NETWORKS: Table = {
    **{f"adaptive_avg_pool{count}d": partial(_adaptive_avg_pool, count) for count in (1, 2, 3)},
    **{f"avg_pool{count}d": partial(_avg_pool, count) for count in (1, 2, 3)},
    **{f"max_pool{count}d": partial(_max_pool, count) for count in (1, 2, 3)},
    "addmm.default baddbmm.default": _addmm,
    "batch_norm": _batch_norm,
    "binary_cross_entropy_with_logits": _binary_cross_entropy,
    "bmm.default dot matmul mm.default mv": _matmul,
    "convolution": _convolution,
    "cross_entropy_loss": _cross_entropy,
    "group_norm": _group_norm,
    "gru.input": partial(_recurrence, "GRU"),
    "huber_loss": lambda *args: affine(_smooth_l1(*args), args[-1]),
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    "linear": _linear,
    "lstm.input": partial(_recurrence, "LSTM"),
    "mse_loss": lambda _, x, target, reduction: _loss(affine(sub(x, target), power=2), reduction),
    "nll_loss_nd": _nll,
    "_prelu_kernel": lambda _, x, slopes: operations.prelu(x, slopes),
    "rms_norm": _rms_norm,
    "rnn_relu.input": partial(_recurrence, "RNN", activation="RELU"),
    "rnn_tanh.input": partial(_recurrence, "RNN"),
    "scaled_dot_product_attention": _attention,
    "smooth_l1_loss": _smooth_l1,
    "_weight_norm": _weight_norm,
}
