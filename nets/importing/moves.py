"""Operations that only move values. A constant gives a constant, and a weight stays one where no value repeats."""

from collections.abc import Callable, Sequence
from itertools import accumulate, combinations, pairwise
from math import prod

import numpy as np

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array, Shape
from ...layers.dtypes import DType
from ...layers.elementwise import padded
from .symbols import Operand, Symbol, apply, apply_many, cast, check_constant, dtype_of, made_by
from .weight import Weight


def moved(x: Weight | Array, move: Callable[[Array], Array]) -> Weight | Array:
    return Weight.moved(move, x) if isinstance(x, Weight) else np.asarray(move(x))


def shaped_like(x: Operand) -> Array:
    """An array of the shape of x that takes no memory, for NumPy to work out a new shape with."""
    return np.broadcast_to(np.False_, x.shape)


def axis_of(x: Operand, axis: int) -> int:
    """The axis counted from the front."""
    if not -len(x.shape) <= axis < len(x.shape):
        raise DemitasseError(f"there is no axis {axis}", found=f"an input of shape {x.shape}")
    return axis % len(x.shape)


def reshape(x: Operand, shape: Sequence[int]) -> Operand:
    """x in a shape that may have one -1."""
    shape = shaped_like(x).reshape(shape).shape
    if earlier := made_by(x, "Reshape"):
        x = x if shape == x.shape else earlier.x
    if shape == x.shape:
        return x
    if isinstance(x, Symbol):
        return apply("Reshape", x, shape={"dim": shape})
    return moved(x, lambda array: array.reshape(shape))


def unsqueeze(x: Operand, axes: Sequence[int]) -> Operand:
    return reshape(x, np.expand_dims(shaped_like(x), tuple(axes)).shape)


def squeeze(x: Operand, axes: Sequence[int]) -> Operand:
    return reshape(x, shaped_like(x).squeeze(tuple(axes)).shape)


def transpose(x: Operand, order: Sequence[int]) -> Operand:
    axes = [axis_of(x, axis) for axis in order]
    if sorted(axes) != (unchanged := list(range(len(x.shape)))):
        raise DemitasseError(f"{list(order)} is no order of {len(x.shape)} axes")
    if earlier := made_by(x, "Permute"):
        x, axes = earlier.x, [earlier.node.order[axis] for axis in axes]
    if axes == unchanged:
        return x
    return apply("Permute", x, order=axes) if isinstance(x, Symbol) else moved(x, lambda array: array.transpose(axes))


def swap_axes(x: Operand, first: int = -2, second: int = -1) -> Operand:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return transpose(x, order)


def tile(x: Operand, multiples: Sequence[int]) -> Operand:
    """Copies of x end to end, as np.tile makes them."""
    rank = max(len(x.shape), len(multiples))
    x, multiples = reshape(x, padded(x.shape, rank)), padded(tuple(multiples), rank)
    if isinstance(x, np.ndarray):
        check_constant(x.shape + multiples)
        return np.tile(x, multiples)
    return x if set(multiples) <= {1} else apply("Tile", x, multiples=multiples)


def expand(x: Operand, shape: Sequence[int]) -> Operand:
    """x broadcast with the shape."""
    shape = np.broadcast_shapes(x.shape, tuple(shape))
    if isinstance(x, np.ndarray):
        check_constant(shape)
        return np.broadcast_to(x, shape)
    return tile(x, [whole // own for whole, own in zip(shape, padded(x.shape, len(shape)), strict=True)])


def unexpanded(x: Operand) -> Operand:
    """The least that is known to broadcast to x. It has as many axes."""
    if isinstance(x, np.ndarray):
        for axis in range(x.ndim):
            first = x[(slice(None),) * axis + (slice(1),)]
            x = first if not x.strides[axis] or (x == first).all() else x
    elif (layer := made_by(x, "Tile")) and all(own in (1, n) for own, n in zip(layer.x.shape, x.shape, strict=True)):
        return unexpanded(layer.x)
    return x


def concat(parts: Sequence[Operand], axis: int) -> Operand:
    axis = axis_of(parts[0], axis)
    parts = [part for part in parts if 0 not in part.shape] or parts[:1]
    arrays, weights = [x for x in parts if isinstance(x, np.ndarray)], [x for x in parts if isinstance(x, Weight)]
    if len(parts) == 1:
        return parts[0]
    if len(arrays) == len(parts):
        check_constant(*(part.shape for part in parts))
        return np.concatenate(arrays, axis)
    if len(weights) == len(parts) and not any(a.overlaps(b) for a, b in combinations(weights, 2)):
        return Weight.moved(lambda *values: np.concatenate(values, axis), *weights)
    return apply("Concat", *parts, axis=axis)


def split(x: Operand, axis: int, sizes: Sequence[int]) -> list[Operand]:
    axis = axis_of(x, axis)
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise DemitasseError(f"parts of {list(sizes)} do not make up axis {axis} of {x.shape}")
    if not isinstance(x, Symbol):
        return [cut(x, axis, slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]
    kept = list(filter(None, sizes))
    parts = iter(
        apply_many(len(kept), "Slice", x, axis=axis, slice_point=[*accumulate(kept)][:-1]) if kept[1:] else [x]
    )
    return [next(parts) if size else cut(x, axis, slice(0)) for size in sizes]


def cut(x: Operand, axis: int, part: slice) -> Operand:
    """What Python's slice takes along an axis. Nothing at all is a constant."""
    axis = axis_of(x, axis)
    index, whole = (slice(None),) * axis + (part,), range(x.shape[axis])
    if (taken := whole[part]) == whole:
        return x
    if not taken:
        return cast(np.zeros(shaped_like(x)[index].shape), dtype_of(x))
    if not isinstance(x, Symbol):
        return moved(x, lambda array: array[index])
    if taken.step == 1 or len(taken) == 1:
        return split(x, axis, [taken.start, len(taken), len(whole) - taken.start - len(taken)])[1]
    stop = taken[-1] + 1 if taken.step > 0 else taken[-1] - len(whole) - 1
    return apply("StridedSlice", x, axis=[axis], start=[taken.start], stop=[stop], step=[taken.step])


def gather(x: Operand, indices: Operand, axis: int) -> Operand:
    """What np.take gives. Rows of a table become an Embed."""
    axis = axis_of(x, axis)
    shape, count = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.shape[axis]
    if isinstance(indices, np.ndarray):
        if indices.size and not -count <= indices.min() <= indices.max() < count:
            raise DemitasseError(f"an index is outside axis {axis} of {x.shape}")
        indices = np.asarray(indices % max(count, 1))
        if isinstance(x, np.ndarray):
            check_constant(shape)
            return np.asarray(x.take(indices, axis))
        if (small := unexpanded(indices)).shape != indices.shape:  # As for each sample of a batch.
            return expand(gather(x, small, axis), shape)
        first = int(indices.flat[0])
        is_run = np.array_equal(indices.ravel(), np.arange(first, first + indices.size))
        if is_run and (isinstance(x, Symbol) or not indices.shape):
            return reshape(cut(x, axis, slice(first, first + indices.size)), shape)
    if isinstance(x, Symbol) or axis or len(x.shape) < 2 or not dtype_of(x).is_float:
        return apply("Gather", x, indices, axis=axis)
    table = moved(x, lambda array: array.reshape(count, -1))
    settings = {"input_dim": count, "num_output": prod(x.shape[1:]), "bias_term": False}
    return reshape(apply("Embed", cast(indices, DType.INT32), weights=[table], **settings), shape)


def with_trailing_ones(x: Operand, rank: int) -> Operand:
    """x with axes of 1 after its own, so that a vector for the channels broadcasts."""
    shape: Shape = x.shape + (1,) * (rank - len(x.shape))
    return reshape(x, shape)
