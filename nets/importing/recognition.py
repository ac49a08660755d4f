"""Putting together the layers that an exporter took apart.

A rule looks back from one layer, and gives an equal value from fewer layers, or None. Those that it bypasses remain
only if something else reads them. Unlike the rewrites of a running net, these may move weights from layer to layer.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise, permutations
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from ...layers.elementwise import padded
from . import arithmetic, moves, operations
from .symbols import Layer, Operand, Symbol, apply, layers_for, made_by, name_layers, rewritten
from .weight import Weight

_NORMS = "LayerNorm", "RMSNorm", "GroupNorm", "InstanceNorm"
_NAMED_BY_TYPE = "Attention", "GELU", "LayerNorm", "RMSNorm", "GroupNorm", "Mish"
_TANH_GELU = math.sqrt(2 / math.pi) * Polynomial([0, 1, 0, 0.044715])


def recognize(outputs: Sequence[Operand]) -> list[Operand]:
    """The same outputs, from whole layers, none of which repeats another."""
    seen: dict[object, Sequence[Operand]] = {}

    def improve(layer: Layer) -> Sequence[Operand]:
        is_unique = layer.weights or layer.kind == "Input" or "dropout_ratio" in layer.settings
        key = (
            layer if is_unique else (layer.kind, repr(layer.settings), len(layer.tops), *map(_identity, layer.bottoms))
        )
        if key not in seen:
            top: Operand = layer.tops[0]
            while isinstance(top, Symbol) and (better := _recognized(top.layer)) is not None:
                _name_like(better, layer)
                top = better
            seen[key] = [top, *layer.tops[1:]]
        return seen[key]

    return _with_slices_joined(rewritten(outputs, improve))


def _name_like(x: Operand, last: Layer) -> None:
    """Name new layers after the last of their parts, as "norm/LayerNorm" after "norm/Div"."""
    scope, slash, end = last.name.rpartition("/")
    if (whole := made_by(_unscaled(x)[0], *_NAMED_BY_TYPE)) and (slash or end == last.kind):
        name_layers(whole.tops, scope if scope.endswith(whole.kind) else f"{scope}{slash}{whole.kind}", last.number)
    name_layers([x], last.name, last.number)


def _identity(x: Operand) -> object:
    return (x.shape, x.dtype, x.tobytes()) if isinstance(x, np.ndarray) and x.size < 64 else id(x)


def _recognized(layer: Layer) -> Operand | None:
    return next((y for rule in _RULES.get(layer.kind, ()) if (y := rule(layer)) is not None), None)


def _with_slices_joined(outputs: list[Operand]) -> list[Operand]:
    """Make one Slice of those that take different parts of one tensor, as an unbind is exported."""
    layers = layers_for(outputs)
    read = {id(x) for x in (*outputs, *(x for layer in layers for x in layer.bottoms))}
    spans: dict[Symbol, tuple[int, int]] = {}
    groups: dict[tuple[int, int], list[Symbol]] = defaultdict(list)
    for layer in (layer for layer in layers if layer.kind == "Slice"):
        ends = pairwise([0, *layer.node.slice_point, layer.x.shape[layer.node.axis]])
        spans |= zip(layer.tops, ends, strict=True)
        groups[id(layer.x), layer.node.axis] += [top for top in layer.tops if id(top) in read]
    group_of = {top.layer: tops for tops in groups.values() for top in tops}
    parts: dict[Symbol, Operand] = {}

    def join(layer: Layer) -> Sequence[Operand]:
        tops = group_of.get(layer, [])
        if tops and tops[0].layer is layer is not tops[-1].layer:
            points = sorted({0, layer.x.shape[layer.node.axis], *(end for top in tops for end in spans[top])})
            pieces = list(pairwise(points))
            if all(spans[top] in pieces for top in tops):
                whole = moves.split(layer.x, layer.node.axis, np.diff(points).tolist())
                parts.update({top: whole[pieces.index(spans[top])] for top in tops})
        return [parts.get(top, top) for top in layer.tops]

    return rewritten(outputs, join)


# What rules see through


def _unscaled(x: Operand) -> tuple[Operand, float]:
    """(y, c), where x = c * y."""
    factor = 1.0
    while (layer := made_by(x, "Power")) and set(layer.settings) == {"scale"}:
        x, factor = layer.x, factor * layer.node.scale
    return x, factor


def _unpowered(x: Operand) -> tuple[Operand, float]:
    """(y, p), where x = y ^ p for positive y."""
    exponent = 1.0
    while (layer := made_by(x, "Power")) and set(layer.settings) == {"power"}:
        x, exponent = layer.x, exponent * layer.node.power
    return x, exponent


def _polynomial(y: Operand, x: Operand, depth: int = 6) -> Polynomial | None:
    """y as a polynomial of x, if a few sums and products make it."""
    if y is x:
        return Polynomial([0, 1])
    if not depth or not (layer := made_by(y, "Power", "Add", "Mul")):
        return None
    terms = [term for bottom in layer.bottoms if (term := _polynomial(bottom, x, depth - 1)) is not None]
    if len(terms) < len(layer.bottoms):
        return None
    if layer.kind == "Power":
        node = layer.node
        return (node.scale * terms[0] + node.shift) ** int(node.power) if node.power in (1, 2, 3) else None
    return terms[0] + terms[1] if layer.kind == "Add" else terms[0] * terms[1]


def _agree(found: Polynomial | None, wanted: Polynomial) -> bool:
    if found is None or found.degree() != wanted.degree():
        return False
    return np.allclose(found.coef, wanted.coef, rtol=1e-5, atol=0)


def _mean_axes(x: Operand) -> tuple[Operand | None, tuple[int, ...]]:
    """What x is the mean of, and the axes of 1 that this left."""
    layer = made_by(x, "ReduceMean")
    return (layer.x, layer.node.axis) if layer and layer.node.keep_dims else (None, ())


# The rules


def _activation(layer: Layer) -> Operand | None:
    """x times a gate that is a function of x: SiLU, Mish, and GELU in either form."""
    for a, gate in permutations(layer.bottoms):
        x, factor = _unscaled(a)
        if sigmoid := made_by(gate, "Sigmoid"):
            inner, beta = _unscaled(sigmoid.x)
            if inner is x:
                beta /= factor
                return apply("Swish", a, beta=None if math.isclose(beta, 1) else beta) if factor else None
        if (tanh := made_by(gate, "TanH")) and (softplus := made_by(tanh.x, "BNLL")) and softplus.x is a:
            return apply("Mish", a)
        curve = gate
        while power := made_by(curve, "Power"):
            curve = power.x
        if (squash := made_by(curve, "Erf", "TanH")) and (outer := _polynomial(gate, curve)) is not None:
            inner_wanted = Polynomial([0, math.sqrt(0.5)]) if squash.kind == "Erf" else _TANH_GELU
            if _agree(outer, Polynomial([1, 1]) * outer.coef[0]) and _agree(_polynomial(squash.x, x), inner_wanted):
                gelu = apply("GELU", x, approximate=None if squash.kind == "Erf" else "TANH")
                return arithmetic.affine(gelu, 2 * factor * outer.coef[0])
    return None


def _merged(layer: Layer) -> Operand | None:
    """Two scalings, reshapings or permutations in a row, which another rule has brought together."""
    if not made_by(layer.x, layer.kind):
        return None
    if layer.kind == "Reshape":
        return moves.reshape(layer.x, layer.tops[0].shape)
    if layer.kind == "Permute":
        return moves.transpose(layer.x, layer.node.order)
    x, factor = _unscaled(layer.tops[0])
    return x if x is not layer.tops[0] and math.isclose(factor, 1, rel_tol=1e-7) else None


def _norm(layer: Layer) -> Operand | None:
    """x / sqrt(mean(x²) + eps) is RMSNorm; and LayerNorm if x is another tensor less its mean."""
    for x, divisor in permutations(layer.bottoms) if layer.kind == "Mul" else [layer.bottoms]:
        total, exponent = _unpowered(divisor)
        shifted = made_by(total, "Power")
        if exponent != (0.5 if layer.kind == "Div" else -0.5) or not shifted or set(shifted.settings) != {"shift"}:
            continue
        squares, axes = _mean_axes(shifted.x)
        if squares is None or shifted.node.shift < 0 or not _agree(_polynomial(squares, x, 1), Polynomial([0, 0, 1])):
            continue
        centred = made_by(x, "Sub")
        mean_of, mean_axes = _mean_axes(centred.bottoms[1]) if centred else (None, ())
        kind, x = ("LayerNorm", centred.x) if centred and mean_of is centred.x and mean_axes == axes else ("RMSNorm", x)
        order = [axis for axis in range(len(x.shape)) if axis not in axes] + list(axes)
        y = operations.layer_norm(moves.transpose(x, order), -len(axes), shifted.node.shift, kind=kind)
        return moves.transpose(y, np.argsort(order).tolist())
    return None


def _group_norm(layer: Layer) -> Operand | None:
    """An InstanceNorm between two Reshapes, which made a channel of each group."""
    norm, shape = made_by(layer.x, "InstanceNorm"), layer.tops[0].shape
    if not norm or norm.weights or not (grouping := made_by(norm.x, "Reshape")) or grouping.x.shape != shape:
        return None
    batch, groups = norm.x.shape[:2]
    if len(shape) < 2 or batch != shape[0] or shape[1] % groups:
        return None
    return operations.group_norm(grouping.x, groups, norm.node.eps)


def _own_weights(layer: Layer) -> Operand | None:
    """A learned bias after a product or a norm, or a learned scale after a norm, is that layer's own."""
    kinds, term = (_NORMS, "scale_term") if layer.kind == "Mul" else ((*_NORMS, "InnerProduct"), "bias_term")
    for y, weight in permutations(layer.bottoms):
        maker = made_by(y, *kinds)
        if not maker or not isinstance(weight, Weight) or y.shape != layer.tops[0].shape:
            continue
        axes = maker.node.affine_axes(y.shape) if maker.kind in _NORMS else slice(len(y.shape) - 1, len(y.shape))
        wanted = (1,) * axes.start + y.shape[axes] + (1,) * len(y.shape[axes.stop :])
        if padded(weight.shape, len(y.shape)) == wanted and not (maker.node.bias_term or getattr(maker.node, term)):
            is_default = maker.kind != "RMSNorm" or term == "scale_term"
            weights = [*maker.weights, operations.reshaped(weight, y.shape[axes])]
            name = layer.name if maker.number == layer.number else maker.name  # Parts of one operator get its name.
            return maker.changed(name, weights=weights, **{term: None if is_default else True})
    return None


def _unflattened(layer: Layer) -> Operand | None:
    """A product of rows or matrices that were stacked along one axis only for its sake."""
    product, shape = made_by(layer.x, "InnerProduct", "MatMul"), layer.tops[0].shape
    if not product or not made_by(product.x, "Reshape"):
        return None
    kept = 1 if product.kind == "InnerProduct" else 2
    stack, stacked = shape[:-kept], layer.x.shape[:1]
    if not stack or shape[-kept:] != layer.x.shape[1:] or any(x.shape[:-kept] != stacked for x in product.bottoms):
        return None
    bottoms = [moves.reshape(x, stack + x.shape[1:]) for x in product.bottoms]
    return product.changed(product.name, *bottoms, axis=-1 if kept == 1 else None)


def _attention(layer: Layer) -> Operand | None:
    """softmax(q k' * scale + masks) v, with any dropout between the two."""
    (chances, v), ratio = layer.bottoms, 0.0
    if dropout := made_by(chances, "Dropout"):
        chances, ratio = dropout.x, dropout.node.dropout_ratio
    softmax = made_by(_unguarded(chances), "Softmax")
    if not softmax or len(chances.shape) not in (3, 4) or softmax.node.axis not in (-1, len(chances.shape) - 1):
        return None
    scores, scale, masks = softmax.x, 1.0, list[Operand]()
    while not (product := made_by(scores, "MatMul")):
        if (unscaled := _unscaled(scores))[0] is not scores:
            scores, scale = unscaled[0], scale * unscaled[1]
        elif scale > 0 and (unmasked := _unmasked(scores)):
            scores = unmasked[0]
            masks.append(arithmetic.mul(unmasked[1], scale))
        else:
            return None
    (q, q_scale), (keys, k_scale) = map(_unscaled, product.bottoms)
    if scores.shape != chances.shape or not q.shape[:-2] == keys.shape[:-2] == v.shape[:-2] == scores.shape[:-2]:
        return None
    restacked = made_by(keys, "Reshape")
    matrices = restacked.x if restacked and restacked.x.shape[-2:] == keys.shape[-2:] else keys
    k, late_scale = _unscaled(moves.reshape(moves.swap_axes(matrices), (*v.shape[:-1], q.shape[-1])))
    mask: Operand | None = None
    for each in masks:
        mask = each if mask is None else arithmetic.add(mask, each)
    if mask is not None and len(q.shape) == len(mask.shape) == 3:
        mask = moves.unsqueeze(moves.unexpanded(mask), [1])
    return operations.attention(q, k, v, mask, scale=scale * q_scale * k_scale * late_scale, dropout=ratio)


def _of_tokens(layer: Layer) -> Operand | None:
    """Attention splits projections into heads by itself, and then their gradients need no copies."""
    q, k, v = map(_as_tokens, layer.bottoms[:3])
    if q is None or k is None or v is None:
        return None
    name_layers([q, k, v], f"{layer.name}/tokens", layer.number)
    (batch, heads, length, size), kv_heads = layer.tops[0].shape, layer.bottoms[1].shape[1]
    settings: dict[str, Any] = {"num_heads": heads, "kv_heads": None if kv_heads == heads else kv_heads}
    y = layer.changed(layer.name, q, k, v, *layer.bottoms[3:], **settings)
    return moves.swap_axes(moves.reshape(y, (batch, length, heads, size)), 1, 2)


def _as_tokens(x: Operand) -> Operand | None:
    """The (B, T, H * d) of which x is the (B, H, T, d): a whole projection, or a part that an unbind took of one."""
    if len(x.shape) != 4:
        return None
    (batch, heads, length, size), reshaping = x.shape, made_by(x, "Reshape")
    if (swap := made_by(x, "Permute")) and tuple(swap.node.order) == (0, 2, 1, 3):
        return moves.reshape(swap.x, (batch, length, heads * size))
    if not (reshaping and reshaping.x.shape == (1, *x.shape) and (cut := made_by(reshaping.x, "Slice"))):
        return None
    if cut.node.axis or not (swap := made_by(cut.x, "Permute")) or tuple(swap.node.order) != (2, 0, 3, 1, 4):
        return None
    place = next(start for start, top in zip([0, *cut.node.slice_point], cut.tops, strict=True) if top is reshaping.x)
    return moves.split(moves.reshape(swap.x, (batch, length, -1)), 2, [heads * size] * cut.x.shape[0])[place]


def _unguarded(x: Operand) -> Operand:
    """The softmax, if x is one with zeros for the queries that see no key. Attention gives those by itself."""
    choice = made_by(x, "Where")
    if (
        not choice
        or arithmetic.number(choice.bottoms[1]) != 0
        or not (softmax := made_by(choice.bottoms[2], "Softmax"))
    ):
        return x
    (y,), negation = softmax.tops, made_by(choice.x, "LogicalNot")
    if not (equal := made_by(negation.x if negation else choice.x, "Equal")):
        return x
    a, b = equal.bottoms
    if negation:  # It tests for NaN.
        return y if a is b is y else x
    highest = made_by(a, "ReduceMax")
    of_rows = highest and highest.x is softmax.x and a.shape == (*y.shape[:-1], 1)
    return y if of_rows and isinstance(b, np.ndarray) and np.isneginf(b).all() else x


def _unmasked(x: Operand, depth: int = 4) -> tuple[Operand, Operand] | None:
    """The scores before their last mask, and what that mask adds."""

    def are_scores(y: Operand) -> bool:
        y = _unscaled(y)[0]
        return y.shape == x.shape and bool(made_by(y, "MatMul") or (depth and _unmasked(y, depth - 1)))

    if total := made_by(x, "Add"):
        return next(((scores, mask) for scores, mask in permutations(total.bottoms) if are_scores(scores)), None)
    if choice := made_by(x, "Where"):
        condition, *branches = choice.bottoms
        for scores, fill in permutations(branches):
            # Adding so much less leaves nothing of a score in float32, so that it is the same as replacing it.
            if isinstance(fill, np.ndarray) and fill.max() <= -1e9 and are_scores(scores):
                return scores, arithmetic.where(condition, *(0.0 if y is scores else fill for y in branches))
    return None


_RULES: dict[str, list[Callable[[Layer], Operand | None]]] = {
    "Add": [_own_weights],
    "Attention": [_of_tokens],
    "Div": [_norm],
    "MatMul": [_attention],
    "Mul": [_own_weights, _activation, _norm],
    "Permute": [_merged],
    "Power": [_merged],
    "Reshape": [_merged, _group_norm, _unflattened],
}
