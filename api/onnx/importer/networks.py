"""Translating ONNX's operators for neural networks: products, windows, norms, attention and recurrence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....common.errors import DemitasseError
from ....kernels.ir.layout import Array
from ....layers.dtypes import DType
from ....nets.importing import arithmetic, moves, operations
from ....nets.importing.arithmetic import add, affine, binary, elementwise, where
from ....nets.importing.operations import Sliding
from ....nets.importing.symbols import Operand, apply, dtype_of, made_by
from ....nets.importing.weight import Weight
from .node import OnnxNode, Translation, is_uniform

_GATES = {"LSTM": [0, 2, 1, 3], "GRU": [1, 0, 2], "RNN": [0]}
"""ONNX's, in our order."""
_ACTIVATIONS = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "RNN": [b"Tanh"]}


def _gemm(call: OnnxNode) -> Operand:
    a, b, bias = call.x, call.weight(1), call.optional_weight(2)
    a, b = (moves.swap_axes(x) if call.get(flag, 0) else x for x, flag in ((a, "transA"), (b, "transB")))
    alpha, beta = call.get("alpha", 1), call.get("beta", 1)
    if not (isinstance(b, Weight) and isinstance(bias, Weight | None)):
        return add(affine(operations.matmul(a, b), alpha), 0 if bias is None else arithmetic.mul(bias, beta))
    y = operations.matmul(a, b if alpha == 1 else Weight.of(f"{b.name}*alpha", b.values * alpha))
    return (
        y
        if bias is None or not beta
        else add(y, bias if beta == 1 else Weight.of(f"{bias.name}*beta", bias.values * beta))
    )


def _sliding(call: OnnxNode, kernel: Sequence[int]) -> Sliding:
    ones, size = [1] * len(kernel), np.array(call.shape[2:])
    stride, dilation = call.get("strides", ones), call.get("dilations", ones)
    if min(stride + dilation, default=1) < 1:
        raise DemitasseError("a stride or a dilation is less than 1")
    pads, mode = np.reshape(call.get("pads", [0] * 2 * len(kernel)), (2, -1)), call.get("auto_pad", "")
    reach, total = (np.array(kernel) - 1) * dilation + 1, None
    if call.kind == "ConvTranspose":
        if wanted := call.get("output_shape", (size * stride).tolist() if mode.startswith("SAME") else None):
            total = (size - 1) * stride + call.get("output_padding", 0) + reach - wanted[-len(size) :]
    elif mode.startswith("SAME"):
        total = np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
    if total is not None:
        pads = np.array([total // 2, total - total // 2])[:: 1 if mode == "SAME_UPPER" else -1]
    return Sliding(stride, pads[0].tolist(), pads[1].tolist(), dilation)


def _conv(call: OnnxNode) -> Operand:
    filters, bias = call.weight(1), call.optional_weight(2)
    sliding, group = _sliding(call, filters.shape[2:]), call.get("group", 1)
    if call.kind == "Conv":
        return operations.convolution(call.x, filters, bias, sliding, group)
    end = np.subtract(sliding.pad_end, call.get("output_padding", 0))
    sliding = sliding._replace(pad_end=np.maximum(end, 0).tolist())
    return operations.deconvolution(call.x, filters, bias, sliding, group, np.maximum(-end, 0).tolist())


def _pool(call: OnnxNode) -> Operand:
    if any(call.used[1:]):
        raise DemitasseError("its output of indices is not supported")
    kernel, counts_pad = call.get("kernel_shape", None), bool(call.get("count_include_pad", 0))
    ceil, average = call.choice("ceil_mode", {0: False, 1: True}), call.kind == "AveragePool"
    sliding = _sliding(call, kernel)
    if average and ceil and counts_pad and max(sliding.dilation) > 1:
        raise DemitasseError(
            "ONNX and its runtimes disagree on what count_include_pad counts, with ceil_mode and dilations"
        )
    return operations.pool(call.x, kernel, sliding, average=average, ceil=ceil, counts_pad=counts_pad)


def _batch_norm(call: OnnxNode) -> Operand:
    """Whatever its training_mode, the layer uses the batch's statistics in the TRAIN phase, and only then."""
    scale, bias, mean, variance = map(call.weight, range(1, 5))
    return operations.batch_norm(call.x, scale, bias, mean, variance, call.get("epsilon", 1e-5))


def _layer_norm(call: OnnxNode) -> list[Operand]:
    axis, eps = moves.axis_of(call.x, call.get("axis", -1)), call.get("epsilon", 1e-5)
    y = operations.layer_norm(call.x, axis, eps, kind=call.kind.removesuffix("alization"))
    y = operations.scaled_and_shifted(y, call.weight(1), call.optional_weight(2))
    if not any(call.used[1:]):
        return [y]
    axes = range(axis, len(call.shape))
    mean = arithmetic.reduce("ReduceMean", call.x, axes, keep=True)
    variance = arithmetic.reduce("ReduceMean", affine(arithmetic.sub(call.x, mean), power=2), axes, keep=True)
    return [y, mean, affine(variance, shift=eps, power=-0.5)]


def _group_norm(call: OnnxNode) -> Operand:
    y = operations.group_norm(call.x, call.get("num_groups", None), call.get("epsilon", 1e-5))
    given = call.values[1:3]
    if made_by(call.x, "Reshape") and all(x is not None and is_uniform(x) for x in given):
        return operations.per_channel(y, *given)  # The ones and zeros with which PyTorch makes a GroupNorm of it.
    scale, bias = call.weight(1), call.weight(2)
    if (repeats := call.shape[1] // scale.shape[0]) > 1:  # In opset 18, there was one of each for a group.
        scale, bias = (moves.reshape(moves.tile(moves.unsqueeze(x, [1]), [repeats]), [-1]) for x in (scale, bias))
    return operations.per_channel(y, scale, bias)


def _lrn(call: OnnxNode) -> Operand:
    settings = {"alpha": call.get("alpha", 1e-4), "beta": call.get("beta", 0.75), "k": call.get("bias", 1)}
    return apply("LRN", call.x, local_size=call.get("size", None), **settings)


def _prelu(call: OnnxNode) -> Operand:
    slopes = call.weight(1)
    by_channel = call.opset < 7 and len(slopes.shape) == 1
    return operations.prelu(call.x, moves.with_trailing_ones(slopes, len(call.shape) - 1) if by_channel else slopes)


def _heads(x: Operand, count: int) -> Operand:
    """(B, T, H * d) as (B, H, T, d)."""
    return x if len(x.shape) == 4 else moves.swap_axes(moves.reshape(x, (*x.shape[:2], count, -1)), 1, 2)


def _attention(call: OnnxNode) -> list[Operand]:
    q = _heads(call.x, call.get("q_num_heads", None))
    k, v = (_heads(call.input(index), call.get("kv_num_heads", None)) for index in (1, 2))
    fresh = k.shape[2]
    if call.optional(4) is not None:
        k, v = moves.concat([call.input(4), k], 2), moves.concat([call.input(5), v], 2)
    masks, scale = _attention_masks(call, q.shape[2], k.shape[2], k.shape[2] - fresh), call.get("scale", None)
    mask = masks[0] if len(masks) == 1 else None
    for each in masks if masks[1:] else ():
        mask = add(0 if mask is None else mask, operations.additive(each))
    stages: list[Operand] = []
    if call.get("softcap", 0) or any(call.used[3:]):
        y, stages = _attention_in_stages(
            q, k, v, mask, q.shape[3] ** -0.5 if scale is None else scale, call.get("softcap", 0)
        )
    else:
        y = operations.attention(q, k, v, mask, scale=scale)
    y = y if len(call.shape) == 4 else moves.reshape(moves.swap_axes(y, 1, 2), (*call.shape[:2], -1))
    return [y, k, v, *stages[call.get("qk_matmul_output_mode", 0) :][:1]]


def _attention_masks(call: OnnxNode, queries: int, keys: int, past: int) -> list[Operand]:
    """The given mask, and those for padding, causality and a window."""
    masks, places = [], np.arange(keys)
    first: Operand = np.array(past)
    if call.optional(3) is not None:
        mask = call.fixed(3)
        hidden = np.asarray(False if dtype_of(mask) is DType.BOOL else np.float32(-np.inf))
        masks.append(moves.concat([mask, moves.expand(hidden, (*mask.shape[:-1], keys - mask.shape[-1]))], -1))
    if call.optional(6) is not None:
        lengths = moves.reshape(call.input(6), (-1, 1, 1, 1))
        masks.append(binary("Less", places, lengths))
        first = add(lengths, -queries)
    left, right = (
        call.get("left_window_size", -1),
        0 if call.choice("is_causal", {0: False, 1: True}) else call.get("right_window_size", -1),
    )
    own = add(first, np.arange(queries)[:, None])
    masks += [binary("LessEqual", own, places + left)] if left >= 0 else []
    return masks + ([binary("LessEqual", places - right, own)] if right >= 0 else [])


def _attention_in_stages(
    q: Operand, k: Operand, v: Operand, mask: Operand | None, scale: float, cap: float
) -> tuple[Operand, list[Operand]]:
    """The result, and the scores as they are at first, after the cap, after the mask and after the softmax."""
    shared = np.arange(q.shape[1]) // (q.shape[1] // k.shape[1])
    k, v = moves.gather(k, shared, 1), moves.gather(v, shared, 1)
    scores = affine(operations.matmul(q, moves.swap_axes(k)), scale)
    capped = affine(elementwise("TanH", affine(scores, 1 / cap)), cap) if cap else scores
    masked = capped
    sees: Operand = np.asarray(True)
    if mask is not None:
        masked = add(capped, added := operations.additive(mask))
        sees = binary("Less", -np.inf, arithmetic.reduce("ReduceMax", added, [-1], keep=True))
    chances = where(sees, apply("Softmax", where(sees, masked, 0.0), axis=-1), 0.0)
    return operations.matmul(chances, v), [scores, capped, masked, chances]


def _rotary(call: OnnxNode) -> Operand:
    tables = [call.fixed(1), call.fixed(2)]
    if (positions := call.optional(3)) is not None:
        if (small := moves.unexpanded(positions)).shape[1:] == positions.shape[1:]:
            positions = small
        tables = [moves.gather(table, positions, 0) for table in tables]
    settings: dict[str, Any] = {
        "num_heads": call.get("num_heads", None) if len(call.shape) == 3 else None,
        "rotary_dim": call.get("rotary_embedding_dim", 0) or None,
        "interleaved": bool(call.get("interleaved", 0)) or None,
    }
    return apply("Rotary", call.x, *tables, **settings)


def _recurrence(call: OnnxNode) -> list[Operand]:
    kind, batch_first = call.kind, call.get("layout", 0)
    x, *initial = (
        moves.swap_axes(each, 0, 1) if batch_first and each is not None else each
        for each in (call.x, *map(call.optional, (5, 6) if kind == "LSTM" else (5,)))
    )
    assert x is not None
    count, size = call.input(2).shape[::2]
    settings: dict[str, Any] = {
        "direction": call.choice("direction", {"forward": None, "reverse": "REVERSE", "bidirectional": "BIDIRECTIONAL"})
    }
    activations = call.get("activations", _ACTIVATIONS[kind] * count)
    if kind == "RNN" and set(activations) == {b"Relu"}:
        settings["activation"] = "RELU"
    elif (
        activations[: count * len(_ACTIVATIONS[kind])] != _ACTIVATIONS[kind] * count
        or call.get("clip", None)
        or call.get("input_forget", 0)
    ):
        raise DemitasseError("only the usual activations are supported, without clip or input_forget")
    if call.optional(4) is not None and (call.values[4] is None or (call.constant(4) != x.shape[0]).any()):
        raise DemitasseError("sequences of different lengths are not supported", fix="export it without packing them")
    biased, peepholes = call.optional(3) is not None, call.optional_weight(7)
    weights: list[Weight | Array] = []
    for index in map(np.asarray, range(count)):
        w_x, w_h = (moves.gather(call.weight(place), index, 0) for place in (1, 2))
        biases = moves.split(moves.gather(call.weight(3), index, 0), 0, [w_x.shape[0]] * 2) if biased else []
        weights += [operations.in_gate_order(each, _GATES[kind]) for each in (w_x, *biases[:1], w_h, *biases[1:])]
        if peepholes is not None:
            enter, show, keep = map(operations.stored, moves.split(moves.gather(peepholes, index, 0), 0, [size] * 3))
            weights += [enter, keep, show]
    settings |= {"hidden_bias_term": True} if biased else {"bias_term": False}
    settings |= {"peephole": True} if peepholes is not None else {}
    settings |= {"reset_after": False} if kind == "GRU" and not call.get("linear_before_reset", 0) else {}
    y, *finals = operations.recurrence(kind, x, weights, initial, num_output=size, **settings)
    y = moves.transpose(moves.reshape(y, (*y.shape[:2], count, size)), (1, 0, 2, 3) if batch_first else (0, 2, 1, 3))
    return [y, *(moves.swap_axes(each, 0, 1) if batch_first else each for each in finals)]


def _global_pool(call: OnnxNode) -> Operand:
    return apply("Pooling", call.x, pool="MAX" if call.kind == "GlobalMaxPool" else "AVE", global_pooling=True)


NETWORKS: dict[str, Translation] = {
    **dict.fromkeys(_GATES, _recurrence),
    **dict.fromkeys(["AveragePool", "MaxPool"], _pool),
    **dict.fromkeys(["Conv", "ConvTranspose"], _conv),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], _global_pool),
    **dict.fromkeys(["GroupNormalization", "InstanceNormalization"], _group_norm),
    **dict.fromkeys(["LayerNormalization", "RMSNormalization"], _layer_norm),
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "Einsum": lambda call: operations.einsum(call.get("equation", None), call.operands),
    "Gemm": _gemm,
    "LRN": _lrn,
    "MatMul": lambda call: operations.matmul(call.x, call.input(1)),
    "PRelu": _prelu,
    "RotaryEmbedding": _rotary,
}
