"""Folding batch norm and scales into the weights of the layer before them, in nets that only run forward."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ....kernels.ir.expr import Expr, as_expr, load
from ....kernels.ir.layout import BLOCK, Filters
from ....kernels.plan.builder import Builder
from ....layers.declarations import Fusion
from ..steps import Step, Value


def fold(
    p: Builder, step: Step, inputs: list[Expr], readers: Mapping[Value, Step], parameters: Callable[[Step], list[Expr]]
) -> tuple[list[Expr], list[Step]]:
    """The inputs that make `step` do the work of the steps after it too, and those steps.

    `readers` has the one reader of each value that nobody else will look at.
    """
    absorbed: list[Step] = []
    if step.node.fusion is not Fusion.CONVOLUTION or len(step.bottoms) > 1 or not _has_a_lane_per_channel(step):
        return inputs, absorbed
    x, weights, *bias = inputs
    top, scale, shift = step.tops[0], as_expr(1), bias[0] if bias else as_expr(0)
    while (reader := readers.get(top)) and (affine := reader.node.channel_affine(parameters(reader), top.shape)):
        top, scale, shift = reader.tops[0], scale * affine[0], shift * affine[0] + affine[1]
        absorbed.append(reader)
    if not absorbed:
        return inputs, absorbed
    # The scale is stored first, which zeroes its unused lanes.
    return [x, load(p.store(weights * load(p.store(scale)))), load(p.store(shift))], absorbed


def _has_a_lane_per_channel(step: Step) -> bool:
    """Whether channel c of the top comes from lane c of the weights."""
    layout, top = step.parameters[0].layout, step.tops[0].shape
    if isinstance(layout, Filters):
        fits = len(top) == len(layout.shape) <= 4 and (layout.groups == 1 or top[1] // layout.groups % BLOCK == 0)
    else:
        fits = len(top) == 2
    return fits and layout == step.declared[0].layout
