"""Folding batch norm and scales into the weights of the layer before them, in nets that only run forward.

The new weights are formulas of the parameters alone, so a program computes them again only when those change.
"""

from collections.abc import Collection, Sequence

from ....kernels.ir.expr import Expr, as_expr, load
from ....kernels.ir.layout import BLOCK, Filters
from ....kernels.ir.tensor import Tensor
from ..steps import Step, Value


def find_folds(steps: Sequence[Step], kept: Collection[Value]) -> dict[Step, list[Step]]:
    """For each step whose weights can do the work of the steps after it too, those steps. `kept` values survive."""
    readers = {bottom: step for step in steps for bottom in step.bottoms if bottom not in kept}
    folds: dict[Step, list[Step]] = {}
    for step in filter(_takes_scales, steps):
        last = step
        while (reader := readers.get(last.tops[0])) and _is_affine(reader):
            folds.setdefault(step, []).append(last := reader)
    return folds


def folded_affine(bias: Sequence[Expr], absorbed: Sequence[tuple[Step, Sequence[Expr]]]) -> tuple[Expr, Expr]:
    """The factor of each channel's weights, and its new bias. Each absorbed step comes with its parameters."""
    scale, shift = as_expr(1), bias[0] if bias else as_expr(0)
    for step, parameters in absorbed:
        affine = step.node.channel_affine(parameters, step.bottoms[0].shape)
        assert affine
        scale, shift = scale * affine[0], shift * affine[0] + affine[1]
    return scale, shift


def _is_affine(step: Step) -> bool:
    parameters = [load(Tensor(blob.layout.dims)) for blob in step.parameters]
    return step.node.channel_affine(parameters, step.bottoms[0].shape) is not None


def _takes_scales(step: Step) -> bool:
    """Whether the step is a product in which channel c of the only top comes from lane c of the weights."""
    if not step.node.weights_by_output or len(step.bottoms) > 1:
        return False
    layout, top = step.parameters[0].layout, step.tops[0].shape
    if isinstance(layout, Filters):
        fits = len(top) == len(layout.shape) <= 4 and (layout.groups == 1 or top[1] // layout.groups % BLOCK == 0)
    else:
        fits = len(top) == 2
    return fits and layout == step.declared[0].layout
