"""Resizing and turning CHW images. Bytes stay bytes; anything else becomes float32."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ...proto import caffe_pb2 as pb
from ..source import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_Mode = pb.ResizeParameter


def _cubic(x: Array) -> Array:
    """Keys's kernel with a = -0.75, as in OpenCV."""
    return np.where(x < 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (((x - 5) * x + 8) * x - 4))


# The radius of each kernel, and its weight at a distance.
_KERNELS: dict[int, tuple[int, Callable[[Array], Array]]] = {
    _Mode.LINEAR: (1, lambda x: 1 - x),
    _Mode.CUBIC: (2, _cubic),
    _Mode.LANCZOS4: (4, lambda x: np.sinc(x) * np.sinc(x / 4)),
}
_PILLOW_FILTERS = {_Mode.LINEAR: "BILINEAR", _Mode.CUBIC: "BICUBIC", _Mode.LANCZOS4: "LANCZOS", _Mode.AREA: "BOX"}


def resize(image: Array, height: int, width: int, mode: int = _Mode.LINEAR, *, antialias: bool = False) -> Array:
    """Resize as OpenCV does, with half-pixel centres and no smoothing; or, with `antialias`, as Pillow does."""
    _, rows, columns = image.shape
    if (rows, columns) == (height, width):
        return image
    if mode == _Mode.NEAREST:
        return image[:, np.arange(height)[:, None] * rows // height, np.arange(width) * columns // width]
    if antialias or mode == _Mode.AREA:
        from PIL.Image import Resampling

        method = Resampling[_PILLOW_FILTERS[mode]]  # type: ignore[index]
        return _each_channel(image, lambda plane: plane.resize((width, height), method))
    if height * columns <= rows * width:  # The smaller intermediate.
        resized = _interpolate(_interpolate(image, 1, height, mode), 2, width, mode)
    else:
        resized = _interpolate(_interpolate(image, 2, width, mode), 1, height, mode)
    return np.clip(resized + 0.5, 0, 255).astype(np.uint8) if image.dtype == np.uint8 else resized


def resize_mask(mask: Array, height: int, width: int) -> Array:
    """Take the value under the centre of each new pixel, so that no two are mixed and none shifts."""
    _, rows, columns = mask.shape
    down, across = (2 * np.arange(new) + 1 for new in (height, width))
    return mask[:, down[:, None] * rows // (2 * height), across * columns // (2 * width)]


def rotate(image: Array, degrees: float, *, mask: bool = False) -> Array:
    """Turn anticlockwise about the centre: bilinearly, unless it is a mask. The size stays, and the corners are 0."""
    from PIL.Image import Resampling

    method = Resampling.NEAREST if mask else Resampling.BILINEAR
    return _each_channel(image, lambda plane: plane.rotate(degrees, method))


def _each_channel(image: Array, change: Callable[["Image"], "Image"]) -> Array:
    from PIL.Image import fromarray

    planes = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
    return np.stack([np.asarray(change(fromarray(plane))) for plane in planes])


def _interpolate(image: Array, axis: int, count: int, mode: int) -> Array:
    radius, kernel = _KERNELS[mode]
    places = (np.arange(count) + 0.5) * image.shape[axis] / count - 0.5
    taps = np.floor(places).astype(np.intp) + np.arange(1 - radius, radius + 1)[:, None]
    weights = kernel(np.abs(taps - places))
    weights = (weights / weights.sum(axis=0)).astype(np.float32).reshape(-1, count, *[1] * (2 - axis))
    terms = (image.take(tap, axis, mode="clip") * weight for tap, weight in zip(taps, weights, strict=True))
    total: Array = next(terms)
    for term in terms:
        total += term
    return total.astype(np.float32, copy=False)
