"""pycaffe's `coord_map`: how positions in two tops of a NetSpec correspond, and the Crop that aligns them.

A map is (axis, scale, shift): position x becomes scale * x + shift along each axis after `axis`. A map that moves
nothing has the axis None.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..common.errors import DemitasseError
from .net_spec import Function, Top

Map: TypeAlias = tuple[int | None, Any, Any]

PASS_THROUGH_LAYERS = [
    *("AbsVal", "BNLL", "Clip", "ELU", "Exp", "Log", "Power", "PReLU", "ReLU", "ReLU6", "Sigmoid", "Swish", "TanH"),
    *("BatchNorm", "Bias", "Dropout", "Eltwise", "LRN", "MVN", "Scale", "Split", "Threshold"),
]
"""The types that leave every position where it is. Scripts append their own."""

_IDENTITY: Map = (None, 1, 0)


class UndefinedMapException(DemitasseError, RuntimeError):
    """Raised when a layer, or the path between two tops, has no map of positions."""


class AxisMismatchException(DemitasseError):
    """Raised when two maps start at different axes."""


class _Misaligned(DemitasseError, AssertionError):
    """Raised by `crop`, from which pycaffe scripts expect an AssertionError."""


def conv_params(fn: Function) -> tuple[int, Any, Any, Any]:
    """The axis, strides, spans of the window (dilation included) and pads of a convolution or a pooling."""
    settings = _settings(fn, "convolution_param", "pooling_param")

    def sizes(name: str, prefix: str, default: int | None) -> Any:
        pair = [settings.get(f"{prefix}_{side}", default) for side in "hw"]
        given = pair if settings.keys() & {f"{prefix}_h", f"{prefix}_w"} else settings.get(name, default)
        if None in (array := np.atleast_1d(given)).tolist():
            raise UndefinedMapException(f"a {fn.type_name} layer without a kernel size has no map of positions")
        return array

    span = (sizes("kernel_size", "kernel", None) - 1) * sizes("dilation", "dilation", 1) + 1
    return settings.get("axis", 1), sizes("stride", "stride", 1), span, sizes("pad", "pad", 0)


def crop_params(fn: Function) -> tuple[int, Any]:
    """The first axis that a Crop layer cuts, and its offsets."""
    settings = _settings(fn, "crop_param")
    return settings.get("axis", 2), np.atleast_1d(settings.get("offset", 0))


def coord_map(fn: Function) -> Map:
    """The map from a layer's bottom to its top. A window's position is that of its centre."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, np.ones(1), -offset
    if fn.type_name not in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        raise UndefinedMapException(f"a {fn.type_name} layer has no map of positions")
    axis, stride, span, pad = conv_params(fn)
    spreading = axis, stride, (span - 1) / 2 - pad
    return spreading if fn.type_name == "Deconvolution" else inverse(spreading)


def compose(base_map: Map, next_map: Map) -> Map:
    """The map that applies `next_map` first, and `base_map` to the result."""
    axes = {base_map[0], next_map[0]} - {None}
    if len(axes) > 1:
        raise AxisMismatchException(f"cannot join maps that start after the axes {base_map[0]} and {next_map[0]}")
    return axes.pop() if axes else None, base_map[1] * next_map[1], base_map[1] * next_map[2] + base_map[2]


def inverse(coord_map: Map) -> Map:
    axis, scale, shift = coord_map
    return axis, 1 / scale, -shift / scale


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """The map between two tops, by way of the nearest one that both are computed from."""
    origins = dict(_ancestors(top_from))
    for ancestor, onward in _ancestors(top_to):
        if ancestor in origins:
            return compose(onward, inverse(origins[ancestor]))
    raise UndefinedMapException("the tops do not come from one blob through layers that keep positions")


def crop(top_from: Top, top_to: Top) -> Any:
    """A Crop layer that cuts from `top_from` the part that lies over `top_to`."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offsets = -np.atleast_1d(shift)
    if not np.allclose(scale, 1):
        raise _Misaligned("cannot crop: the tops have different resolutions", found=f"a scale of {scale}")
    if offsets.min() < -1e-6 or not np.allclose(offsets, offsets.round()):
        fix = "change the pad of a layer before them"
        raise _Misaligned("cannot crop", found=f"offsets {offsets}", expected="whole numbers, 0 or more", fix=fix)
    settings = {"axis": 2 if axis is None else axis + 1, "offset": offsets.round().astype(int).tolist()}
    return Function("Crop", (top_from, top_to), {"crop_param": settings}).tops[0]


def _settings(fn: Function, *blocks: str) -> Mapping[str, Any]:
    return fn.params | {name: value for block in blocks for name, value in fn.params.get(block, {}).items()}


def _ancestors(top: Top) -> Iterator[tuple[Top, Map]]:
    """The top and those it is computed from, nearest first, each with the map from there to the top."""
    maps, queue = {top: _IDENTITY}, [top]
    for current in queue:
        yield current, maps[current]
        fn = current.fn
        try:
            step = coord_map(fn)
        except UndefinedMapException:
            continue
        for bottom in fn.inputs[:1] if fn.type_name == "Crop" else fn.inputs:
            if bottom not in maps:
                maps[bottom] = compose(maps[current], step)
                queue.append(bottom)
