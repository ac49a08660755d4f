"""Reading settings that name several axes of a bottom."""

from collections.abc import Sequence

from ..kernels.ir.layout import Shape
from .node import Node


def distinct_axes(node: Node, axes: Sequence[int], x: Shape, field: str) -> list[int]:
    """The axes, counted from the front."""
    resolved = [node.resolve_axis(axis, x, field) for axis in axes]
    if len(set(resolved)) < len(axes):
        raise node.error("an axis is given twice", field, found=f'{list(axes)}, and "{node.spec.bottom[0]}" is {x}')
    return resolved


def spatial_axes(node: Node, axes: Sequence[int], x: Shape, field: str) -> list[int]:
    """As `distinct_axes`. None means all those after the channels."""
    if not axes and len(x) < 3:
        raise node.shape_error("the bottom has no spatial axes", 0, x, "(N, C, H, W) or the like", f"give {field}")
    return distinct_axes(node, axes or range(2, len(x)), x, field)
