"""Mixing groups of channels (Zhang et al., 2018)."""

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.channels import ChannelOrder
from ...kernels.plan.builder import Builder
from ..node import Arrays, Attribute, Exprs, Gradients, Lowered, Node, Shapes, register


@register("ShuffleChannel")
class ShuffleChannel(Node):
    """Cuts the channels into `group` runs and interleaves them: with 2 groups, 0 1 2 3 4 5 becomes 0 3 1 4 2 5."""

    pure = True
    group = Attribute[int]("shuffle_channel_param.group", at_least=1)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if len(x) < 2 or x[1] % self.group:
            raise self.shape_error("group must divide the channels", 0, x, f"a multiple of {self.group} on axis 1")
        return [x]

    def order(self, channels: int) -> Array:
        """The channel of the bottom that each of the top comes from."""
        return np.arange(channels).reshape(self.group, -1).T.ravel()

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        return [x[:, self.order(x.shape[1])]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (dy,) = top_diffs
        return [dy[:, self.order(dy.shape[1]).argsort()]]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        order = self.order(bottoms[0][1])
        y = p.run(ChannelOrder.over(p.read_once(inputs[0]), order, p.machine))
        return Lowered([y], lambda dys: [p.run(ChannelOrder.over(p.read_once(dys[0]), order.argsort(), p.machine))])
