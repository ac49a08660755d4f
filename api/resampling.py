"""Resizing images of floats as pycaffe does, through scikit-image for 1 or 3 channels and SciPy for other counts.

Each axis is resampled by a matrix with a row for each new pixel and a column for each old one.
"""

import math
from collections.abc import Callable

import numpy as np

from ..kernels.ir.layout import Array


def resize_picture(image: Array, size: tuple[int, int], order: int) -> Array:
    """Pixels are areas. An axis that shrinks is smoothed first, and the result stays within the range of the pixels."""
    places = [(np.arange(new) + 0.5) * old / new - 0.5 for old, new in zip(image.shape, size, strict=False)]
    blurs = [max(0.0, (old / new - 1) / 2) for old, new in zip(image.shape, size, strict=False)]
    if order > 1:  # These overshoot, and the range that counts is that of the smoothed image.
        image = _resample(image, [np.arange(old) for old in image.shape[:2]], blurs, 0)
        resized = _resample(image, places, [0, 0], order, _catmull_rom if order == 3 else None)
        return np.asarray(resized.clip(image.min(), image.max()))
    return _resample(image, places, blurs, order)


def resize_samples(image: Array, size: tuple[int, int], order: int) -> Array:
    """Pixels are points, and the corners stay where they are."""
    places = [np.linspace(0, old - 1, new) for old, new in zip(image.shape, size, strict=False)]
    return _resample(image, places, [0, 0], order)


def _resample(
    image: Array, places: list[Array], blurs: list[float], order: int, kernel: Callable[[Array], Array] | None = None
) -> Array:
    for axis in (0, 1):
        count = image.shape[axis]
        matrix = _weights(count, places[axis], blurs[axis], order, kernel)
        if order > 1 and not kernel:  # A spline passes through the pixels only if it is fitted to them.
            matrix = np.linalg.solve(_weights(count, np.arange(count), 0, order, None).T, matrix.T).T
        image = np.moveaxis(np.tensordot(matrix.astype(image.dtype), image, (1, axis)), 0, axis)
    return image


def _weights(count: int, places: Array, blur: float, order: int, kernel: Callable[[Array], Array] | None) -> Array:
    taps = np.floor(places + (1 - order) / 2).astype(int)[:, None] + np.arange(order + 1)
    distances = places[:, None] - taps
    weights = kernel(distances) if kernel else _b_spline(distances, order)
    radius = int(4 * blur + 0.5)
    offsets = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 * (offsets / (blur or 1)) ** 2)
    matrix = np.zeros((len(places), count))
    columns = _mirrored(taps[..., None] + offsets, count)
    np.add.at(matrix, (np.arange(len(places))[:, None, None], columns), weights[..., None] * bell / bell.sum())
    return matrix


def _mirrored(index: Array, count: int) -> Array:
    period = max(2 * count - 2, 1)
    return np.asarray(np.minimum(index % period, -index % period))


def _b_spline(x: Array, order: int) -> Array:
    if not order:
        return np.ones(x.shape)
    terms = (
        (-1) ** k * math.comb(order + 1, k) * np.maximum(x + (order + 1) / 2 - k, 0) ** order for k in range(order + 2)
    )
    return np.asarray(sum(terms) / math.factorial(order))


def _catmull_rom(x: Array) -> Array:
    x = np.abs(x)
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2)
