"""Resize, and the base of all layers that interpolate."""

from collections.abc import Callable
from functools import partial
from math import ceil

import numpy as np

from ...kernels.ir.layout import Array, Shape, ceil_div
from ...kernels.ops.resampling import SparseMatrix, multiplied, resample
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..axis_settings import spatial_axes
from ..node import Arrays, Attribute, Exprs, Gradients, Lowered, Node, Port, Shapes, T, register

_Settings = pb.ResizeLayerParameter
_ROUNDINGS: dict[int, Callable[[Array], Array]] = {
    _Settings.ROUND_PREFER_FLOOR: lambda places: np.ceil(places - 0.5),
    _Settings.ROUND_PREFER_CEIL: lambda places: np.floor(places + 0.5),
    _Settings.FLOOR: np.floor,
    _Settings.CEIL: np.ceil,
}
_MODES_THAT_READ = {
    "coordinates": ("NEAREST", "LINEAR", "CUBIC"),
    "rounding": ("NEAREST",),
    "cubic_coeff": ("CUBIC",),
    "antialias": ("LINEAR", "CUBIC"),
    "exclude_outside": ("LINEAR", "CUBIC"),
}


class Resampling(Node):
    """A layer that multiplies its first bottom by a fixed matrix along each of some axes."""

    def axes(self, bottoms: Shapes) -> list[int]:
        raise NotImplementedError

    def matrix(self, x: Shape, axis: int, new: int) -> SparseMatrix:
        """The share of each place of x in each of the `new` places along one of the `axes`."""
        raise NotImplementedError

    def matrices(self, bottoms: Shapes) -> dict[int, SparseMatrix]:
        (top,) = self.reshape(bottoms)
        return {axis: self.matrix(bottoms[0], axis, top[axis]) for axis in self.axes(bottoms)}

    def forward(self, inputs: Arrays) -> list[Array]:
        return [multiplied(inputs[0], self.matrices([x.shape for x in inputs]))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dx = multiplied(top_diffs[0], self.matrices([x.shape for x in inputs]), transposed=True)
        return [dx, *[None] * len(inputs[1:])]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        matrices, (top,) = self.matrices(bottoms), self.reshape(bottoms)
        return Lowered(
            [resample(p, inputs[0], bottoms[0], matrices)],
            lambda dys: [resample(p, dys[0], top, matrices, transposed=True), *[None] * len(inputs[1:])],
        )


@register("Resize")
class Resize(Resampling):
    """x with another extent along each `axis`, by default all after the channels, as ONNX's Resize.

    The new extents are `size`, or those of a second bottom, or the old ones times `scale`, rounded down. Each setting
    has one value for all the axes, or one for each. If there is no `scale`, it is new / old. By `coordinates`, place i
    of the top lies in x at:

    - HALF_PIXEL: (i + 0.5) / scale - 0.5. PYTORCH_HALF_PIXEL gives 0 for an extent of 1, and HALF_PIXEL_SYMMETRIC
      shifts the places so that the centres meet.
    - ALIGN_CORNERS: i * (old - 1) / (new - 1).
    - ASYMMETRIC: i / scale. With `rounding: FLOOR`, this is PyTorch's "nearest".

    NEAREST rounds that place by `rounding`. LINEAR and CUBIC mix the 2 or 4 values around it, or with `antialias`
    1 / scale times as many when shrinking. Beyond the border they repeat the edge, unless `exclude_outside`. AREA is
    PyTorch's adaptive average pooling: the mean from floor(i * old / new) up to ceil((i + 1) * old / new).
    """

    bottoms = (Port("x"), Port("like", optional=True, differentiable=False))
    pure = True
    axis = Attribute[tuple[int, ...]]("resize_param.axis")
    size = Attribute[Shape]("resize_param.size", at_least=1)
    scale = Attribute[tuple[float, ...]]("resize_param.scale", above=0, at_most=2**31)
    mode = Attribute[int]("resize_param.mode")
    coordinates = Attribute[int]("resize_param.coordinates")
    rounding = Attribute[int]("resize_param.rounding")
    cubic_coeff = Attribute[float]("resize_param.cubic_coeff")
    antialias = Attribute[bool]("resize_param.antialias")
    exclude_outside = Attribute[bool]("resize_param.exclude_outside")

    def setup(self, bottoms: Shapes) -> None:
        if bool(self.size or self.scale) == bool(bottoms[1:]):
            expected = "either size or scale (one or both), or a second bottom"
            raise self.error("the new size must be given in exactly one way", "resize_param", expected=expected)
        for name, modes in _MODES_THAT_READ.items():
            field, mode = _Settings.DESCRIPTOR.fields_by_name[name], _Settings.Mode.Name(self.mode)
            if mode not in modes and getattr(self, name) != field.default_value:
                self.warn(f"{name} has no effect in the mode {mode}", f"resize_param.{name}")

    def axes(self, bottoms: Shapes) -> list[int]:
        return spatial_axes(self, self.axis, bottoms[0], "resize_param.axis")

    def scales(self, x: Shape) -> dict[int, float]:
        """The given scales, by axis."""
        return self._by_axis("scale", self.scale, x)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, like = bottoms[0], bottoms[-1]
        if len(like) != len(x):
            raise self.shape_error("wrong number of axes", 1, like, f'{len(x)}, like "{self.spec.bottom[0]}"')
        new = {axis: like[axis] for axis in self.axes(bottoms)}
        new |= {axis: int(x[axis] * scale) for axis, scale in self.scales(x).items()}
        new |= self._by_axis("size", self.size, x)
        top = tuple(new.get(axis, extent) for axis, extent in enumerate(x))
        if 0 in new.values():
            raise self.error("scale leaves nothing", "resize_param.scale", found=f"{x} becomes {top}")
        if any(abs(x[axis] * scale - top[axis]) > 1 for axis, scale in self.scales(x).items()):
            found = f"size {self.size} and scale {self.scale} for {x}"
            raise self.error("size and scale disagree", "resize_param.scale", found=found, fix="keep one of them")
        return [top]

    def matrix(self, x: Shape, axis: int, new: int) -> SparseMatrix:
        old = x[axis]
        if self.mode == _Settings.AREA:
            return _means(old, new)
        scale = self.scales(x).get(axis, new / old)
        places = self._places(old, new, scale)
        if self.mode == _Settings.NEAREST:  # A place that should be whole, or a half, may have missed that by a bit.
            return interpolation(_ROUNDINGS[self.rounding](places.round(9)), old)
        kernel, radius = (partial(_cubic, a=self.cubic_coeff), 2) if self.mode == _Settings.CUBIC else (_tent, 1)
        stretch = max(1 / scale, 1) if self.antialias else 1
        return interpolation(places, old, kernel, radius, stretch, exclude_outside=self.exclude_outside)

    def _by_axis(self, name: str, values: tuple[T, ...], x: Shape) -> dict[int, T]:
        axes = self.axes([x])
        each = values and self.one_for_each(f"values for {name}", f"resize_param.{name}", values, len(axes), "axes")
        return dict(zip(axes, each, strict=False))

    def _places(self, old: int, new: int, scale: float) -> Array:
        index = np.arange(new)
        if self.coordinates == _Settings.ALIGN_CORNERS:
            return index * (old - 1) / max(new - 1, 1)
        if self.coordinates == _Settings.ASYMMETRIC or (self.coordinates == _Settings.PYTORCH_HALF_PIXEL and new == 1):
            return index / scale
        shift = (old - new / scale) / 2 if self.coordinates == _Settings.HALF_PIXEL_SYMMETRIC else 0
        return shift + (index + 0.5) / scale - 0.5


def _tent(distance: Array) -> Array:
    return np.asarray(1 - distance)


def _cubic(d: Array, a: float) -> Array:
    """The kernel of Keys (1981), at distances up to 2."""
    weights: Array = (d - 1) * np.where(d <= 1, ((a + 2) * d - 1) * d - 1, a * (d - 2) ** 2)
    return weights


def interpolation(
    places: Array,
    old: int,
    kernel: Callable[[Array], Array] = _tent,
    radius: int = 1,
    stretch: float = 1,
    *,
    exclude_outside: bool = False,
) -> SparseMatrix:
    """Weighted means of the `old` values around each place. By default, the interpolation is linear."""
    reach = ceil(radius * stretch)
    columns = np.floor(places).astype(int)[:, None] + np.arange(1 - reach, 1 + reach)
    distances, nearest = np.abs(columns - places[:, None]) / stretch, columns.clip(0, old - 1)
    counted = (distances < radius) & ((columns == nearest) | (not exclude_outside))
    return _normalised(old, nearest, np.where(counted, kernel(distances), 0))


def _means(old: int, new: int) -> SparseMatrix:
    index = np.arange(new)[:, None]
    columns = index * old // new + np.arange(ceil_div(old, new) + 1)
    return _normalised(old, columns, columns * new < (index + 1) * old)


def _normalised(old: int, columns: Array, weights: Array) -> SparseMatrix:
    """The matrix whose row i has `weights[i]`, scaled to a sum of 1, at `columns[i]`."""
    rows, taps = weights.nonzero()
    return SparseMatrix((len(columns), old), rows, columns[rows, taps], weights[rows, taps] / weights.sum(1)[rows])
