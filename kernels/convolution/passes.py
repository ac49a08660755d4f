"""A convolution's three passes, each on the kernel that the cost model, or tuning, rates fastest."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from ..builder import Builder
from ..channels import Run
from ..expr import Expr, cast, load, total
from ..kernel import Machine
from ..layout import BLOCK, Dims, aligned_zeros, round_up
from ..moves import copy_channels
from ..program import Program
from ..tensor import FLOAT, Tensor, bfloat
from . import plans
from .direct import Direct, DirectTiling
from .geometry import Geometry
from .gradient import DirectGradient, Share
from .lanewise import Lanewise, LanewiseGradient
from .merging import merged, regrouping
from .pairs import PairedWeights
from .plans import Algorithm
from .transpose import LaneTranspose, Transpose
from .winograd import Winograd, WinogradTiling, WinogradWeights
from .winograd_gradient import WinogradGradient

T = TypeVar("T", bound=DirectTiling | WinogradTiling | Share)


class Passes:
    """Adds the passes of one convolution to a program. `weights` lie as `layout.Filters` has them."""

    def __init__(self, p: Builder, geometry: Geometry, weights: Tensor, algorithm: Algorithm = Algorithm.AUTO) -> None:
        self.p, self.algorithm, self.given, self.geometry = p, algorithm, geometry, merged(geometry, p.machine.target)
        copy = self._rearranged(load(weights), geometry, self.geometry)
        if p.machine.narrow:  # Lane-wise kernels would widen each weight again and again, and have few of them.
            copy = cast(cast(copy, bfloat()), FLOAT if geometry.lanewise else bfloat())
        self.weights = p.store(copy)
        self._aligned = cache(self._align)  # two passes read each operand

    def forward(self, x: Expr) -> Expr:
        return self._convolve(x, self.weights, self.geometry)

    def data_gradient(self, dy: Expr) -> Expr:
        p, g, weights = self.p, self.geometry, self.weights
        if not g.lanewise and g.groups == g.window.taps == 1:
            tiling = self._choose(plans.tilings, g.reversed())
            # Each weight is used by one task alone.
            if tiling.bands.count == 1 and isinstance(tiling, DirectTiling) and not tiling.paired:
                kernel = Direct(p.settle(dy), weights, tiling, transposing=True)
                return p.run(kernel, p.activation_type(kernel.dims))
        if not (g.lanewise and g.inputs == 1):
            weights = p.run((LaneTranspose if g.lanewise else Transpose)(weights, g), weights.dtype).data
        return self._convolve(dy, weights, g.reversed())

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        p, g, x, dy = self.p, self.geometry, self._aligned(x), self._aligned(dy)
        if g.lanewise:
            dw = _summed(p.run(LanewiseGradient.over(x, dy, g, p.machine), FLOAT))
        else:
            dw = _correlate(p, x, dy, self._choose(plans.shares, g))
        return self._rearranged(dw, g, self.given)

    def _choose(self, rank: Callable[[Geometry, Algorithm, Machine], dict[T, float]], g: Geometry) -> T:
        tuning, machine = self.p.machine.tuning, self.p.machine._replace(tuning=None)
        ranked = rank(g, self.algorithm, machine)
        problem = rank.__name__, g, self.algorithm, machine
        return tuning.choose(problem, ranked, partial(_trial, g, machine)) if tuning else next(iter(ranked))

    def _rearranged(self, weights: Expr, old: Geometry, new: Geometry) -> Expr:
        return weights if old == new else self.p.run(regrouping(self.p.store(weights), old, new))

    def _convolve(self, source: Expr, weights: Tensor, g: Geometry) -> Expr:
        p, source = self.p, self._aligned(source)
        if g.lanewise:
            return p.run(Lanewise.over(source, weights, g, p.machine), p.activation_type(g.result_dims))
        results = _multiply(p, source, weights, self._choose(plans.tilings, g))
        return self._regrouped(results, g.outputs, round_up(g.outputs), g.outputs)

    def _align(self, x: Expr) -> Expr:
        width = x.dims.c // self.geometry.groups
        return self._regrouped(self.p.settle(x), width, width, round_up(width))

    def _regrouped(self, x: Expr, width: int, old_pitch: int, new_pitch: int) -> Expr:
        """Move groups of `width` channels apart, so that each starts a block, or back together."""
        g = self.geometry
        if g.groups == 1 or g.lanewise or width % BLOCK == 0:
            return x
        runs = [Run(0, group * old_pitch, width, group * new_pitch) for group in range(g.groups)]
        return copy_channels(self.p, [x], runs, g.groups * new_pitch)


def _multiply(p: Builder, source: Expr, weights: Tensor, tiling: DirectTiling | WinogradTiling) -> Expr:
    kernel: Direct | Winograd
    if isinstance(tiling, WinogradTiling):
        kernel = Winograd(source, p.run(WinogradWeights(weights, tiling.mosaic), FLOAT).data, tiling)
    elif tiling.paired:
        kernel = Direct(source, p.run(PairedWeights(weights, tiling.geometry), FLOAT).data, tiling)
    else:
        kernel = Direct(source, weights, tiling)
    return p.run(kernel, p.activation_type(kernel.dims))


def _correlate(p: Builder, x: Expr, dy: Expr, share: Share) -> Expr:
    return _summed(p.run((WinogradGradient if share.mosaic else DirectGradient)(x, dy, share), FLOAT))


def _summed(parts: Expr) -> Expr:
    return parts if parts.dims.n == 1 else total(parts.data)


def _trial(
    g: Geometry, machine: Machine, plan: DirectTiling | WinogradTiling | Share, forward_only: bool
) -> Callable[[], None]:
    """A program of that pass alone, without the formulas that a net would fuse into it."""
    p = Builder(machine)

    def ones(dims: Dims, dtype: np.dtype[Any]) -> Tensor:
        tensor = Tensor(dims._replace(c=round_up(dims.c)), dtype)
        tensor.memory = aligned_zeros(prod(tensor.dims), dtype)
        tensor.memory.fill(1)
        return tensor

    source, results = (load(ones(dims, p.activation_type(dims))) for dims in (g.source_dims, g.result_dims))
    weights = ones(g.weight_dims, bfloat() if machine.narrow else FLOAT)
    result = _correlate(p, source, results, plan) if isinstance(plan, Share) else _multiply(p, source, weights, plan)
    program = Program(p, [p.store(result)], steady=[weights] * forward_only)
    program.prepare()
    return program.forward
