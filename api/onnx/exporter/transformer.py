"""Exporting attention, rotary positions and their norms. Opset 17 has only LayerNorm, so the rest is spelled out."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from ....kernels.ir.layout import Shape
from ....layers.attention.attention import Attention
from ....layers.attention.rotary import Rotary
from ....layers.normalization.layer_norms import GroupNorm, InstanceNorm, LayerNorm
from .writer import TRANSLATIONS, GraphWriter, Operand, translates

TRANSLATIONS["MatMul"] = lambda w, _: w.op("MatMul", *w.bottoms)


@translates("Attention")
def _attention(w: GraphWriter, node: Attention) -> str:
    if node.drops:
        raise w.refuse("dropout in the TRAIN phase")
    sizes, (q, k, v, *masks) = node.sizes([bottom.shape for bottom in w.step.bottoms]), w.bottoms
    q, k, v = _split_heads(w, q, sizes.heads), _split_heads(w, k, sizes.kv_heads), _split_heads(w, v, sizes.kv_heads)
    if sizes.kv_heads < sizes.heads:
        served = w.integers((np.arange(sizes.heads) * sizes.kv_heads // sizes.heads).tolist())
        k, v = (w.op("Gather", x, served, axis=1) for x in (k, v))
    scores = w.op("Mul", w.op("MatMul", q, w.op("Transpose", k, perm=[0, 1, 3, 2])), node.score_scale(sizes.head_size))
    for mask in masks:
        added = w.op("Where", w.op("Cast", mask, to=TensorProto.BOOL), 0, -np.inf) if node.boolean_mask else mask
        scores = w.op("Add", scores, added)
    if node.causal:
        hidden = w.op("Expand", -np.inf, w.op("Shape", scores, start=2))
        scores = w.op("Add", scores, w.op("Trilu", hidden, w.integers(1)))
    probabilities = w.op("Softmax", scores, axis=-1)
    if masks:  # A query that sees no key gives zeros.
        blind = w.op("Equal", w.op("ReduceMax", scores, axes=[-1]), -np.inf)
        probabilities = w.op("Where", blind, 0, probabilities)
    return _join_heads(w, w.op("MatMul", probabilities, v))


@translates("Rotary")
def _rotary(w: GraphWriter, node: Rotary) -> str:
    """Export a Rotary as x * cos + partner * sin, where the tables are spread over all of a head's values."""
    shape = w.step.bottoms[0].shape
    (_, heads, _, size), pairs = node.heads(shape), node.pairs(shape)
    first, second = (
        np.arange(2 * pairs).reshape(pairs, 2).T if node.interleaved else np.arange(2 * pairs).reshape(2, -1)
    )
    partner, column, sign = np.arange(size), np.full(size, pairs), np.zeros(size)
    partner[first], partner[second], sign[first], sign[second] = second, first, -1, 1
    column[first] = column[second] = np.arange(pairs)
    tables: Sequence[Operand] = w.bottoms[1:] or [function(node.angles(shape)) for function in (np.cos, np.sin)]
    ranks = [len(bottom.shape) for bottom in w.step.bottoms[1:]] or [2, 2]

    def spread(table: Operand, rank: int) -> str:
        """(…, 1, T, d), with 1 for the values that do not turn."""
        padded = w.op("Pad", table, w.integers([0] * (2 * rank - 1) + [1]), 1)
        return w.op("Unsqueeze", w.op("Gather", padded, w.integers(column.tolist()), axis=-1), w.integers([-3]))

    x, (cos, sin) = _split_heads(w, w.x, heads), map(spread, tables, ranks)
    partners = w.op("Gather", x, w.integers(partner.tolist()), axis=-1)
    return _join_heads(w, w.op("Add", w.op("Mul", x, cos), w.op("Mul", partners, w.op("Mul", sin, sign))))


def _split_heads(w: GraphWriter, x: str, heads: int) -> str:
    if len(w.before) == 4:
        return x
    return w.op("Transpose", w.op("Reshape", x, w.integers([0, 0, heads, -1])), perm=[0, 2, 1, 3])


def _join_heads(w: GraphWriter, x: str) -> str:
    if len(w.before) == 4:
        return x
    return w.op("Reshape", w.op("Transpose", x, perm=[0, 2, 1, 3]), w.integers([0, 0, -1]))


@translates("LayerNorm", "RMSNorm")
def _layer_norm(w: GraphWriter, node: LayerNorm) -> str:
    first = node.affine_axes(w.step.bottoms[0].shape).start
    if node.centres:
        ones = [] if node.scale_term else [np.ones(w.fixed(w.before[first:]))]
        return w.op("LayerNormalization", w.x, *ones, *w.parameters, axis=first - len(w.before), epsilon=node.eps)
    mean = w.op("ReduceMean", w.op("Pow", w.x, 2), axes=list(range(first - len(w.before), 0)))
    return _affine(w, node, w.op("Div", w.x, w.op("Sqrt", w.op("Add", mean, node.eps))), node.affine_shape)


@translates("GroupNorm", "InstanceNorm")
def _group_norm(w: GraphWriter, node: GroupNorm | InstanceNorm) -> str:
    """Export a norm as InstanceNormalization, with a group for a channel."""
    w.fixed(w.before[1:2])
    groups = node.groups(w.step.bottoms[0].shape)
    if node.type == "InstanceNorm" and w.before[2:] and node.scale_term and node.bias_term:
        return w.op("InstanceNormalization", w.x, *w.parameters, epsilon=node.eps)
    x = w.op("Reshape", w.x, w.integers([0, groups, -1]))
    y = w.op("InstanceNormalization", x, np.ones(groups), np.zeros(groups), epsilon=node.eps)
    return _affine(w, node, w.op("Reshape", y, w.op("Shape", w.x)), node.affine_shape + (1,) * len(w.before[2:]))


def _affine(w: GraphWriter, node: LayerNorm | GroupNorm | InstanceNorm, y: str, shape: Shape) -> str:
    for kind, parameter in zip(["Mul"] * node.scale_term + ["Add"] * node.bias_term, w.parameters, strict=True):
        y = w.op(kind, y, parameter.reshape(shape))
    return y
