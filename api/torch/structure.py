"""Translating PyTorch's operators that move, pick, pad and resize values."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...common.errors import DemitasseError
from ...nets.importing import arithmetic, moves
from ...nets.importing.arithmetic import add, binary, mul, where
from ...nets.importing.symbols import Operand, apply
from .pointwise import Table, detach


def _permute(_: Any, x: Operand, order: Sequence[int]) -> Operand:
    return moves.transpose(x, order)


def _cat(_: Any, parts: Sequence[Operand], axis: int) -> Operand:
    return moves.concat(arithmetic.promoted(*(x for x in parts if 0 not in x.shape)), axis)


def _stack(out: Any, parts: Sequence[Operand], axis: int) -> Operand:
    return _cat(out, [moves.unsqueeze(x, [axis]) for x in parts], axis)


def _flip(_: Any, x: Operand, axes: Sequence[int]) -> Operand:
    return reduce(lambda y, axis: moves.cut(y, axis, slice(None, None, -1)), axes if x.shape else (), x)


def _roll(_: Any, x: Operand, shifts: Sequence[int], axes: Sequence[int]) -> Operand:
    x = x if axes and x.shape else moves.reshape(x, [-1])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        last = shift % x.shape[axis]
        x = moves.concat(moves.split(x, axis, [x.shape[axis] - last, last])[::-1], axis)
    return x


def _triangle(order: int, _: Any, x: Operand, diagonal: int) -> Operand:
    rows, columns = np.ogrid[: x.shape[-2], : x.shape[-1]]
    return where(order * (columns - rows - diagonal) >= 0, x, False)


def _unfold(_: Any, x: Operand, axis: int, size: int, step: int) -> Operand:
    x = x if x.shape else moves.reshape(x, [1])
    axis = moves.axis_of(x, axis)
    y = moves.gather(x, np.arange(0, x.shape[axis] - size + 1, step)[:, None] + np.arange(size), axis)
    return moves.transpose(y, [*range(axis + 1), *range(axis + 2, len(y.shape)), axis + 1])


def _index(_: Any, x: Operand, indices: Sequence[Operand | None]) -> Operand:
    """NumPy's advanced indexing: the indexed axes become one, and the indices one for that."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, others = min(given), [axis for axis in range(len(x.shape)) if axis not in given]
    place = first if max(given) - first < len(given) else 0
    flat = given[first]
    for axis, index in list(given.items())[1:]:
        flat = add(mul(flat, x.shape[axis]), where(binary("Less", index, 0), add(index, x.shape[axis]), index))
    x = moves.transpose(x, [*others[:place], *given, *others[place:]])
    x = moves.reshape(x, (*x.shape[:place], -1, *x.shape[place + len(given) :]))
    return moves.gather(x, flat, place) if isinstance(flat, np.ndarray) else apply("Gather", x, flat, axis=place)


def _gather(_: Any, x: Operand, axis: int, indices: Operand, sparse: bool) -> Operand:
    if sparse:
        raise DemitasseError("sparse gradients are not supported")
    return apply("GatherElements", *(moves.reshape(y, y.shape or [1]) for y in (x, indices)), axis=axis)


def _embedding(_: Any, table: Operand, indices: Operand, padding: int, by_frequency: bool, sparse: bool) -> Operand:
    if by_frequency or sparse:
        raise DemitasseError("scale_grad_by_freq and sparse are not supported")
    y = moves.gather(table, indices, 0)
    return y if padding < 0 else where(binary("Equal", moves.unsqueeze(indices, [-1]), padding), detach(y), y)


def _pad(_: Any, x: Operand, pads: Sequence[int], mode: str = "constant", value: float | None = None) -> Operand:
    """The pads come in pairs, from the last axis on."""
    axes = [len(x.shape) - 1 - pair for pair in range(len(pads) // 2)]
    margins = sorted(each for each in zip(axes, pads[::2], pads[1::2], strict=True) if any(each[1:]))
    if not margins:
        return x
    if mode != "constant" and min(pads) < 0:
        raise DemitasseError("only constant padding may be negative")
    axes, before, after = map(list, zip(*margins, strict=True))
    kind = {"constant": None, "reflect": "REFLECT", "replicate": "EDGE", "circular": "WRAP"}[mode]
    return apply("Pad", x, axis=axes, pad=before, pad_end=after, mode=kind, value=value or None)


def resize(out: Any, x: Operand, count: int, scales: Sequence[float | None] = (), **settings: Any) -> Operand:
    """x with the extents that `out` has along its last `count` axes. Given scales decide where values come from."""
    axes = range(len(x.shape) - count, len(x.shape))
    sizes = [out.shape[axis] for axis in axes]
    whole = [new / x.shape[axis] for axis, new in zip(axes, sizes, strict=True)]
    given = [scale or ratio for scale, ratio in zip(scales, whole, strict=False)]
    if given and given != whole and settings.get("mode") != "CUBIC" and {1, 2} & set(whole):
        raise DemitasseError("its scales are not those of its sizes")  # PyTorch may or may not use them then.
    return apply(
        "Resize", x, axis=list(axes), size=sizes, scale=given if given and given != whole else None, **settings
    )


def _nearest(settings: dict[str, str], out: Any, x: Operand, size: Sequence[int], *scales: float | None) -> Operand:
    return resize(out, x, len(size), scales, **settings)


def _interpolate(mode: str, out: Any, x: Operand, size: Sequence[int], corners: bool, *scales: float | None) -> Operand:
    return resize(
        out, x, len(size), () if corners else scales, mode=mode, coordinates="ALIGN_CORNERS" if corners else None
    )


def _shuffle_pixels(kind: str, _: Any, x: Operand, factor: int) -> Operand:
    return apply(kind, moves.reshape(x, (-1, *x.shape[-3:])), factor=factor)


def _shuffle_channels(_: Any, x: Operand, groups: int) -> Operand:
    return apply("ShuffleChannel", x, group=groups)


def _im2col(_: Any, x: Operand, *sizes: Sequence[int]) -> Operand:
    settings: dict[str, Any] = dict(zip(("kernel_size", "dilation", "pad", "stride"), sizes, strict=True))
    return apply("Im2col", moves.reshape(x, (-1, *x.shape[-3:])), **settings)


def _filled(value: float, out: Any, *_: Any) -> Operand:
    return np.broadcast_to(np.asarray(value), out.shape)


def _copied(out: Any, _: Operand, source: Operand | float, *options: Any) -> Operand:
    return moves.expand(arithmetic.promoted(source)[0], out.shape)


def each_rank(*names: str) -> str:
    return " ".join(name.format(rank) for name in names for rank in (1, 2, 3))


STRUCTURE: Table = {
    "alias clone lift_fresh lift_fresh_copy squeeze _to_copy _unsafe_view unsqueeze": lambda _, x, *options: x,
    "view.default _reshape_alias": lambda _, x, *options: x,
    "empty empty_like empty_strided new_empty new_zeros zero zeros_like": partial(_filled, 0),
    "new_ones ones_like": partial(_filled, 1),
    "full_like": lambda out, _, value, *options: _filled(value, out),
    "new_full": lambda out, _, size, value, *options: _filled(value, out),
    "cat": _cat,
    "channel_shuffle": _shuffle_channels,
    "constant_pad_nd": lambda out, x, pads, value: _pad(out, x, pads, value=value),
    "copy fill": _copied,
    "embedding": _embedding,
    "expand": lambda out, x, *options: moves.expand(x, out.shape),
    "flip": _flip,
    "gather": _gather,
    "im2col": _im2col,
    "index": _index,
    "index_select": lambda _, x, axis, indices: apply("Gather", moves.reshape(x, x.shape or [1]), indices, axis=axis),
    "pad": _pad,
    "permute": _permute,
    "pixel_shuffle": partial(_shuffle_pixels, "PixelShuffle"),
    "pixel_unshuffle": partial(_shuffle_pixels, "PixelUnshuffle"),
    "repeat": lambda _, x, multiples: moves.tile(x, multiples),
    "roll": _roll,
    "select": lambda _, x, axis, index: moves.gather(x, np.asarray(index), axis),
    "slice": lambda _, x, axis, *part: moves.cut(x, axis, slice(*part)),
    "split split_with_sizes unsafe_split": lambda out, x, _, axis: moves.split(x, axis, [y.shape[axis] for y in out]),
    "stack": _stack,
    "t": lambda _, x: moves.transpose(x, range(len(x.shape))[::-1]),
    "transpose": lambda _, x, first, second: moves.swap_axes(x, first, second) if x.shape else x,
    "tril": partial(_triangle, -1),
    "triu": partial(_triangle, 1),
    "unbind": lambda out, x, axis: moves.split(x, axis, [1] * len(out)),
    "unfold": _unfold,
    "upsample_bicubic2d": partial(_interpolate, "CUBIC"),
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": partial(_interpolate, "LINEAR"),
    each_rank("upsample_nearest{}d"): partial(_nearest, {"coordinates": "ASYMMETRIC", "rounding": "FLOOR"}),
    each_rank("_upsample_nearest_exact{}d"): partial(_nearest, {"rounding": "ROUND_PREFER_CEIL"}),
}
