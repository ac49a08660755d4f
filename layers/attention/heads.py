"""The two forms of a blob of heads: (B, T, H * d), as a projection makes it, and (B, H, T, d)."""

from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.layout import Array, Shape
from ..node import Node


def head_shape(node: Node, index: int, shape: Shape, heads: int | None, setting: str) -> Shape:
    """(B, H, T, d) of a layer's bottom in either form, where `heads` is the value of `setting`, if it has one."""
    if len(shape) == 4:
        if heads not in (None, shape[1]):
            expected = f"(B, {heads}, T, d)"
            raise node.shape_error(f"{setting} does not fit the bottom", index, shape, expected, f"remove {setting}")
        return shape
    if len(shape) != 3:
        raise node.shape_error(f"{node.type} needs three or four axes", index, shape, "(B, T, H * d) or (B, H, T, d)")
    (batch, tokens, width), heads = shape, heads or 1
    if width % heads:
        raise node.shape_error(f"{setting} does not divide the last axis", index, shape, f"(B, T, {heads} * d)")
    return (batch, heads, tokens, width // heads)


def split_heads(x: Array, heads: int) -> Array:
    """An array of either form as (B, H, T, d)."""
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(x: Array, rank: int) -> Array:
    """An array of (B, H, T, d) in the form that has `rank` axes."""
    return x if rank == 4 else x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def heads_as_channels(shape: Shape) -> AxisMap:
    """The layout in which kernels take either form: that of a projection's top."""
    return AxisMap.of(shape, [0], [1, 3], [2]) if len(shape) == 4 else AxisMap.of(shape, [0], [2], [1])
