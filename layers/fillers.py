"""The initial values of parameters."""

import math

import numpy as np
from numpy.random import SFC64, Generator

from ..common.errors import suggestion
from ..kernels.codegen.random import Key
from ..kernels.ir.layout import Array, Shape
from ..proto import caffe_pb2 as pb
from .node import Node, Parameter

_FILLERS = "bilinear constant gabor gaussian gaussian_unitball msra positive_unitball uniform xavier".split()  # noqa: SIM905


def check_filler(node: Node, parameter: Parameter) -> None:
    """Refuse a filler that `fill` could not honour."""
    filler, shape, what = parameter.filler, parameter.shape, f"the filler of the {parameter.name}"
    if filler.type not in _FILLERS:
        expected, fix = f"one of {', '.join(_FILLERS)}", suggestion(filler.type, _FILLERS)
        raise node.error(f'{what} has the unknown type "{filler.type}"', expected=expected, fix=fix)
    if not all(map(math.isfinite, (filler.value, filler.min, filler.max, filler.mean, filler.std, filler.scale))):
        raise node.error(f"{what} has a setting that is not finite")
    if filler.sparse != -1 and filler.type != "gaussian":
        raise node.error(f"{what} cannot be sparse", fix='remove sparse, or use type: "gaussian"')
    if not -1 <= filler.sparse <= _outputs(shape):
        expected = f"0 to {_outputs(shape)}, the number of outputs"
        raise node.error(f"{what} has sparse out of range", found=f"{filler.sparse}", expected=expected)
    if filler.type == "uniform" and filler.min > filler.max:
        raise node.error(f"{what} has min above max", found=f"min {filler.min:g}, max {filler.max:g}")
    if filler.type == "gaussian" and filler.std < 0:
        raise node.error(f"{what} has a negative std", found=f"{filler.std:g}")
    if filler.type in ("bilinear", "gabor") and (len(shape) != 4 or shape[2] != shape[3]):
        raise node.error(f"{what} cannot be {filler.type}", found=f"shape {shape}", expected="square 2-D filters")


def fill(filler: pb.FillerParameter, shape: Shape, seed: int, name: str, index: int) -> Array:
    """The float32 values of parameter `index` of layer `name`. Other layers have no influence on them."""
    random = Generator(SFC64(Key.of(seed, f"{name}/filler", index)))
    match filler.type:
        case "constant":
            return np.full(shape, filler.value, np.float32)
        case "uniform":
            return _stretch(random.random(shape, np.float32), filler.max - filler.min, filler.min)
        case "xavier":  # Uniform, with variance 1 / fan.
            limit = math.sqrt(3 / _fan(filler, shape))
            return _stretch(random.random(shape, np.float32), 2 * limit, -limit)
        case "msra":  # Normal, with variance 2 / fan, times `scale`.
            deviation = filler.scale * math.sqrt(2 / _fan(filler, shape))
            return _stretch(random.standard_normal(shape, np.float32), deviation, 0)
        case "gaussian":  # With `sparse`, each input keeps that many non-zero weights on average.
            values = _stretch(random.standard_normal(shape, np.float32), filler.std, filler.mean)
            if filler.sparse >= 0:
                values *= random.random(shape, np.float32) < filler.sparse / _outputs(shape)
            return values
        case "gaussian_unitball":  # NormFace's: each output's weights point in a random direction, with length 1.
            rows = random.standard_normal(shape, np.float32).reshape(_outputs(shape), -1)
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            return rows.reshape(shape)
        case "positive_unitball":  # Positive weights that sum to 1 for each output.
            rows = _stretch(random.random(shape, np.float32), -1, 1).reshape(_outputs(shape), -1)
            rows /= rows.sum(axis=1, keepdims=True)
            return rows.reshape(shape)
        case "bilinear":  # The tent that interpolates an image enlarged by half the filter's size, rounded up.
            size = shape[-1]
            tent = 1 - np.abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
            return np.full(shape, np.outer(tent, tent), np.float32)
        case "gabor":
            return _gabor(shape, random)
    raise AssertionError(f"check_filler refuses {filler.type}")


def _gabor(shape: Shape, random: Generator) -> Array:
    """Waves under a bell, each of unit norm: half alike in all channels, and half opposing them.

    Intel Caffe has hand-picked banks for three sizes of layer. These are drawn, so they suit any.
    """
    count, channels, size, _ = shape
    y, x = (np.indices((size, size)) - (size - 1) / 2) / size
    angle, phase, turns = random.random((3, count, 1, 1, 1))
    along = x * np.cos(np.pi * angle) + y * np.sin(np.pi * angle)
    waves = np.exp(-8 * (x * x + y * y)) * np.cos(2 * np.pi * (along * (0.5 + turns * size / 4) + phase))
    colours = np.ones((count, channels, 1, 1))
    colours[count // 2 :] = random.standard_normal(colours[count // 2 :].shape)
    filters = waves * colours
    return np.asarray(filters / np.sqrt(np.square(filters).sum((1, 2, 3), keepdims=True)), np.float32)


def _stretch(values: Array, factor: float, offset: float) -> Array:
    values *= factor
    if offset:
        values += offset
    return values


def _outputs(shape: Shape) -> int:
    return math.prod(shape[:1])


def _fan(filler: pb.FillerParameter, shape: Shape) -> float:
    fan_in, fan_out = math.prod(shape[1:]), _outputs(shape) * math.prod(shape[2:])
    fans = {filler.FAN_IN: fan_in, filler.FAN_OUT: fan_out, filler.AVERAGE: (fan_in + fan_out) / 2}
    return fans[filler.variance_norm]
