"""Scaled dot-product attention (Vaswani et al., 2017)."""

import math
from collections.abc import Sequence

import numpy as np

from ...kernels.codegen.random import draws
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import broadcast, load, survives, where
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.attention import AttentionPasses, AttentionSizes, ScoreTerms
from ...kernels.ops.broadcasting import reduce
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ..dtypes import FLOATS, DType, Signature
from ..elementwise import padded, summed_to
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, LoweredViews, Node, Port, Shapes, Views, register
from .heads import head_shape, heads_as_channels, join_heads, split_heads


@register("Attention")
class Attention(Node):
    """y = softmax(scale * q k' + mask) v, for each head.

    q, k and v are all (B, T, H * d), with H given by `num_heads`, or all (B, H, T, d), and y has the form of q. k and v
    may have another length than q, and v another head size. They may have fewer heads, `kv_heads`, of which each serves
    a run of consecutive heads of q. `scale` is 1 / sqrt(d) by default.

    The mask broadcasts to (B, H, Tq, Tk). One of bool is true where a query may attend to a key, and one of floats is
    added to the scores. `causal` also hides key j from query i where j > i. A query that sees no key gives zeros.
    In training, `dropout_ratio` drops probabilities, as Dropout would.
    """

    bottoms = (Port("q"), Port("k"), Port("v"), Port("mask", optional=True))
    fusion = Fusion.CONVOLUTION
    signatures = (Signature((FLOATS, FLOATS, FLOATS, (*FLOATS, DType.BOOL)), (DType.FLOAT32,)),)
    num_heads = Attribute[int | None]("attention_param.num_heads", optional=True, at_least=1)
    kv_heads = Attribute[int | None]("attention_param.kv_heads", optional=True, at_least=1)
    scale = Attribute[float | None]("attention_param.scale", optional=True)
    causal = Attribute[bool]("attention_param.causal")
    dropout_ratio = Attribute[float]("attention_param.dropout_ratio", at_least=0, below=1)
    boolean_mask = False
    """There is a mask, and it is of bool."""
    survivors: Array = np.ones((), bool)
    """The probabilities that dropout spared in the last forward pass on NumPy."""

    @property
    def drops(self) -> bool:
        return self.training and self.dropout_ratio > 0

    def score_scale(self, head_size: int) -> float:
        return float(head_size**-0.5) if self.scale is None else self.scale

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        self.boolean_mask = DType.BOOL in bottoms[3:]
        return super().top_types(bottoms)

    def sizes(self, bottoms: Shapes) -> AttentionSizes:
        """The extents of the work, checked."""
        q_name, k_name = self.spec.bottom[:2]
        batch, heads, queries, size = head_shape(self, 0, bottoms[0], self.num_heads, "num_heads")
        for index in (1, 2):
            if len(bottoms[index]) != len(bottoms[0]):
                expected = f'{len(bottoms[0])} axes, like "{q_name}"'
                raise self.shape_error("q, k and v differ in form", index, bottoms[index], expected)
        given = self.kv_heads or (heads if len(bottoms[0]) == 3 else None)
        setting = "kv_heads" if self.kv_heads else "num_heads"
        k, v = (head_shape(self, index, bottoms[index], given, setting) for index in (1, 2))
        if heads % k[1]:
            raise self.shape_error("the heads of k do not divide those of q", 1, bottoms[1], f"a divisor of {heads}")
        if (k[0], k[3]) != (batch, size):
            expected = f'a batch of {batch} and heads of size {size}, like "{q_name}"'
            fix = "set kv_heads if k and v have fewer heads" if k[0] == batch and len(bottoms[0]) == 3 else None
            raise self.shape_error("k does not fit q", 1, bottoms[1], expected, fix)
        if v[:3] != k[:3]:
            expected = f'a batch of {batch}, {k[1]} heads and {k[2]} tokens, like "{k_name}"'
            raise self.shape_error("v does not fit k", 2, bottoms[2], expected)
        return AttentionSizes(batch, heads, k[1], queries, k[2], size, v[3])

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        sizes = self.latest = self.sizes(bottoms)
        for mask in bottoms[3:]:
            if len(mask) > 4 or any(m not in (1, s) for m, s in zip(padded(mask, 4), sizes.scores, strict=True)):
                expected = f"each axis, counted from the last, to be 1 or as in (B, H, Tq, Tk) = {sizes.scores}"
                fix = "reshape a mask of each sample's keys to (B, 1, 1, Tk)"
                raise self.shape_error("the mask does not fit the scores", 3, mask, expected, fix)
        if len(bottoms[0]) == 3:
            return [(sizes.batch, sizes.queries, sizes.heads * sizes.value_size)]
        return [(sizes.batch, sizes.heads, sizes.queries, sizes.value_size)]

    def forward(self, inputs: Arrays) -> list[Array]:
        q, k, v = self._heads(inputs)
        probabilities = self._probabilities(q, k, inputs[3:])
        if self.drops:
            numbers = draws(self.key(probabilities.size), probabilities.shape)
            self.survivors = numbers >= int(self.dropout_ratio * 2**32)
        return [join_heads(self._dropped(probabilities) @ v, inputs[0].ndim)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        sizes, (q, k, v) = self.sizes([x.shape for x in inputs]), self._heads(inputs)
        probabilities, dy = self._probabilities(q, k, inputs[3:]), split_heads(top_diffs[0], sizes.heads)
        weighted = probabilities * self._dropped(dy @ v.mT)
        dscores = weighted - probabilities * weighted.sum(-1, keepdims=True)
        dproducts = dscores * self.score_scale(sizes.head_size)
        dk, dv = (
            repeated.reshape(sizes.batch, sizes.kv_heads, -1, *repeated.shape[2:]).sum(2)
            for repeated in (dproducts.mT @ q, self._dropped(probabilities).mT @ dy)
        )
        dmask = [None if self.boolean_mask else summed_to(dscores, mask.shape) for mask in inputs[3:]]
        return [*(join_heads(dx, inputs[0].ndim) for dx in (dproducts @ k, dk, dv)), *dmask]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        sizes = self.sizes([x.shape for x in inputs])
        operands = [x.to(p, heads_as_channels(x.shape)) for x in inputs[:3]]
        scores = AxisMap.of(sizes.scores, [0, 1], [2], [3])
        terms = ScoreTerms(self.score_scale(sizes.head_size), self.causal)
        for x in inputs[3:]:
            mask, (samples, heads, _, _) = x.to(p, scores.resized(shape := padded(x.shape, 4))).values, shape
            added = where(load(p.store(mask)), 0, -math.inf) if self.boolean_mask else p.read_often(mask)
            added = broadcast(added, added.dims._replace(c=sizes.queries))
            terms = terms._replace(mask=added, mask_steps=(heads * (samples > 1), int(heads > 1)))
        if self.drops:
            drawn = survives(self.lower_key(p, math.prod(sizes.scores)), scores, int(self.dropout_ratio * 2**32))
            terms = terms._replace(dropout=where(drawn, 1 / (1 - self.dropout_ratio), 0))
        passes = AttentionPasses(p, [x.values for x in operands], sizes, terms)

        def backward(dys: Exprs) -> list[View]:
            *gradients, dscores = passes.gradients(dys[0])
            dmask = [reduce(p, View(dscores, scores), padded(x.shape, 4)).reshaped(x.shape) for x in inputs[3:]]
            return [*map(View.holding, operands, gradients), *dmask]

        (top,) = self.reshape([x.shape for x in inputs])
        return LoweredViews([View(passes.forward(), heads_as_channels(top))], backward)

    def operations(self, top: Shape) -> int:
        sizes = self.latest
        return 2 * sizes.pairs(self.causal) * (sizes.head_size + sizes.value_size)

    def _heads(self, inputs: Arrays) -> list[Array]:
        """q, k and v as (B, H, T, d), with each head of k and v repeated for the heads of q that it serves."""
        sizes = self.sizes([x.shape for x in inputs])
        shared = [split_heads(x, sizes.kv_heads).repeat(sizes.heads // sizes.kv_heads, 1) for x in inputs[1:3]]
        return [split_heads(inputs[0], sizes.heads), *shared]

    def _probabilities(self, q: Array, k: Array, masks: Arrays) -> Array:
        scores = q @ k.mT * self.score_scale(q.shape[3])
        for mask in masks:
            scores = np.where(mask, scores, -np.inf) if self.boolean_mask else scores + mask
        if self.causal:
            scores = np.where(np.tri(scores.shape[2], scores.shape[3]) > 0, scores, -np.inf)
        highest = scores.max(-1, keepdims=True)
        powers: Array = np.exp(scores - np.where(highest == -np.inf, 0, highest))
        powers /= np.maximum(powers.sum(-1, keepdims=True), 1)  # the sum is less only where it is 0
        return powers

    def _dropped(self, x: Array) -> Array:
        return np.where(self.survivors, x / (1 - self.dropout_ratio), 0) if self.drops else x
