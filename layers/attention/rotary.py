"""Rotary position embedding (Su et al., 2021)."""

import numpy as np

from ...kernels.ir.expr import Expr, equal, load, where
from ...kernels.ir.layout import Array, Shape
from ...kernels.ir.tensor import FLOAT
from ...kernels.ops.channels import ChannelOrder, ChannelRun
from ...kernels.ops.moves import copy_channels
from ...kernels.plan.builder import Builder
from ..elementwise import padded
from ..node import Arrays, Attribute, Gradients, LoweredViews, Node, Port, Shapes, Views, register
from .heads import head_shape, heads_as_channels, join_heads, split_heads


@register("Rotary")
class Rotary(Node):
    """Turn pairs of each head's values by angles that depend on the token: (a, b) -> (a cos - b sin, a sin + b cos).

    x is (B, T, H * d), with H given by `num_heads`, or (B, H, T, d). The first r = `rotary_dim` values of a head turn,
    by default all d. Pair i is values i and i + r / 2, or with `interleaved` 2i and 2i + 1.

    cos and sin are (T, r / 2) or (B, T, r / 2), and get no gradient. Without them, token t turns pair i by
    t / base^(2i / r).
    """

    bottoms = (Port("x"), *(Port(name, optional=True, differentiable=False) for name in ("cos", "sin")))
    pure = True
    num_heads = Attribute[int | None]("rotary_param.num_heads", optional=True, at_least=1)
    rotary_dim = Attribute[int | None]("rotary_param.rotary_dim", optional=True, at_least=2)
    interleaved = Attribute[bool]("rotary_param.interleaved")
    base = Attribute[float]("rotary_param.base", above=0)

    def setup(self, bottoms: Shapes) -> None:
        self.check_count("bottoms", "bottom", len(bottoms), (1, 3), "1 or 3 (x, cos, sin)")
        if bottoms[1:] and self.spec.rotary_param.HasField("base"):
            raise self.error("base has no use beside cos and sin", "rotary_param.base", fix="remove base")

    def heads(self, x: Shape) -> Shape:
        """(B, H, T, d)."""
        return head_shape(self, 0, x, self.num_heads, "num_heads")

    def pairs(self, x: Shape) -> int:
        """How many pairs of a head turn."""
        size = self.heads(x)[3]
        turned = self.rotary_dim or size
        if turned % 2 or turned > size:
            cause = "rotary_dim does not fit the heads" if self.rotary_dim else "the heads have an odd size"
            expected = f"an even rotary_dim of at most {size}"
            raise self.error(cause, "rotary_param.rotary_dim", found=f"{turned}", expected=expected)
        return turned // 2

    def angles(self, x: Shape) -> Array:
        """The angles that serve without cos and sin: (T, r / 2), in float64."""
        pairs = self.pairs(x)
        return np.outer(np.arange(self.heads(x)[2]), self.base ** -(np.arange(pairs) / pairs))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x = bottoms[0]
        batch, _, tokens, _ = self.heads(x)
        table = (tokens, self.pairs(x))
        for index, shape in enumerate(bottoms[1:], 1):
            if shape not in (table, (1, *table), (batch, *table)):
                cause = f"{self.bottoms[index].name} does not fit x"
                raise self.shape_error(cause, index, shape, f"{table} or {(batch, *table)}")
        return [x]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [self._turned(inputs[0], inputs[1:], 1)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [self._turned(top_diffs[0], inputs[1:], -1), *(None for _ in inputs[1:])]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        """y = x cos + partner sin, where each value's partner is the other of its pair, and sin has its sign."""
        x, (_, heads, _, size) = inputs[0].to(p, heads_as_channels(inputs[0].shape)), self.heads(inputs[0].shape)
        pairs, channel = self.pairs(x.shape), np.arange(heads * size)
        lane, step = channel % size, 1 if self.interleaved else pairs
        turns, is_second = lane < 2 * pairs, lane // step % 2
        partners = np.where(turns, channel + step - 2 * step * is_second, channel)
        signs, angle = np.where(turns, 2 * is_second - 1, 0), (lane // 2 if self.interleaved else lane) % pairs

        def for_each_channel(table: Expr) -> Expr:
            runs = [ChannelRun(0, int(source), 1, to) for to, source in enumerate(angle)]
            return copy_channels(p, [table], runs, len(runs))

        given = [each.to(p, heads_as_channels(padded(each.shape, 3))).values for each in inputs[1:]]
        tables = given or [p.constant(function(self.angles(x.shape)).T[None]) for function in (np.cos, np.sin)]
        cos, sin = map(for_each_channel, tables)
        sign = p.constant(signs[None])
        cos, sin = load(p.store(where(equal(sign, 0), 1, cos), FLOAT)), load(p.store(sin * sign, FLOAT))

        def turned(values: Expr, sin: Expr) -> Expr:
            return values * cos + p.run(ChannelOrder.over(p.read_often(values), partners, p.machine)) * sin

        y = x.holding(turned(x.values, sin))
        return LoweredViews([y], lambda dys: [x.holding(turned(dys[0], -sin)), *(None for _ in inputs[1:])])

    def _turned(self, x: Array, tables: Arrays, direction: int) -> Array:
        tables = tables or [function(self.angles(x.shape)) for function in (np.cos, np.sin)]
        cos, sin = (table.astype(x.dtype)[..., None, :, :] for table in tables)
        pairs, heads = self.pairs(x.shape), split_heads(x, self.heads(x.shape)[1])
        first = np.arange(pairs) * (2 if self.interleaved else 1)
        second = first + (1 if self.interleaved else pairs)
        a, b, y = heads[..., first], heads[..., second], heads.copy()
        y[..., first], y[..., second] = a * cos - b * sin * direction, a * sin * direction + b * cos
        return join_heads(y, x.ndim)
