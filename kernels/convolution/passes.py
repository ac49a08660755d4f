"""A convolution's three passes, each on the kernel that the cost model rates fastest."""

from __future__ import annotations

from enum import Flag, auto
from functools import cache, lru_cache

from ..builder import Builder
from ..channels import Run
from ..expr import Expr, load, total
from ..kernel import Kernel, Machine
from ..layout import BLOCK, round_up
from ..moves import copy_channels
from ..tensor import Tensor
from .direct import Direct, Tiling
from .geometry import Geometry
from .gradient import DirectGradient, Share
from .lanewise import Lanewise, LanewiseGradient
from .merging import Rearrange, merged
from .mosaic import Mosaic
from .transpose import LaneTranspose, Transpose
from .winograd import Winograd, WinogradTiling, WinogradWeights
from .winograd_gradient import WinogradGradient


class Algorithm(Flag):
    DIRECT = auto()
    WINOGRAD = auto()
    AUTO = DIRECT | WINOGRAD


@lru_cache(maxsize=4096)
def _tiling(g: Geometry, allowed: Algorithm, machine: Machine) -> Tiling | WinogradTiling:
    options: list[Tiling | WinogradTiling] = []
    options += Tiling.options(g, machine) if Algorithm.DIRECT in allowed else ()
    options += WinogradTiling.options(g, machine) if Algorithm.WINOGRAD in allowed else ()
    return min(options, key=lambda tiling: tiling.cycles(machine))


@lru_cache(maxsize=4096)
def _share(g: Geometry, allowed: Algorithm, machine: Machine) -> tuple[Share, Mosaic | None]:
    cycles: dict[tuple[Share, Mosaic | None], float] = {}
    for share in DirectGradient.options(g, machine) if Algorithm.DIRECT in allowed else ():
        cycles[share, None] = DirectGradient.cycles(share, machine)
    for share, mosaic in WinogradGradient.options(g, machine) if Algorithm.WINOGRAD in allowed else ():
        cycles[share, mosaic] = WinogradGradient.cycles(share, mosaic, machine)
    return min(cycles, key=cycles.__getitem__)


class Passes:
    """Adds the passes of one convolution to a program. `weights` lie as `layout.Filters` has them."""

    def __init__(self, p: Builder, geometry: Geometry, weights: Tensor, algorithm: Algorithm = Algorithm.AUTO) -> None:
        self.p, self.algorithm, self.given, self.geometry = p, algorithm, geometry, merged(geometry, p.machine.target)
        self.weights = self._rearranged(load(weights), geometry, self.geometry).data
        self._aligned = cache(self._align)  # two passes read each operand

    def forward(self, x: Expr) -> Expr:
        return self._convolve(x, self.weights, self.geometry)

    def data_gradient(self, dy: Expr) -> Expr:
        g, weights = self.geometry, self.weights
        if g.lanewise:
            weights = weights if g.inputs == 1 else self.p.run(LaneTranspose(weights, g)).data
        elif g.groups == g.window.taps == 1:
            tiling = _tiling(g.reversed(), Algorithm.DIRECT, self.p.machine)
            if tiling.bands.count == 1 and isinstance(tiling, Tiling):  # each weight is used by one task alone
                return self.p.run(Direct(self.p.settle(dy), weights, tiling, transposing=True))
        return self._convolve(dy, weights if g.lanewise else self.p.run(Transpose(weights, g)).data, g.reversed())

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        parts = self.p.run(self._gradient_kernel(self._aligned(x), self._aligned(dy)))
        dw = parts if parts.dims.n == 1 else total(parts.data)
        return self._rearranged(dw, self.geometry, self.given)

    def _rearranged(self, weights: Expr, old: Geometry, new: Geometry) -> Expr:
        return weights if old == new else self.p.run(Rearrange.of(self.p.store(weights), old, new))

    def _gradient_kernel(self, x: Expr, dy: Expr) -> Kernel:
        if self.geometry.lanewise:
            return LanewiseGradient.over(x, dy, self.geometry, self.p.machine)
        share, mosaic = _share(self.geometry, self.algorithm, self.p.machine)
        return WinogradGradient(x, dy, share, mosaic) if mosaic else DirectGradient(x, dy, share)

    def _convolve(self, source: Expr, weights: Tensor, g: Geometry) -> Expr:
        p, source = self.p, self._aligned(source)
        if g.lanewise:
            return p.run(Lanewise.over(source, weights, g, p.machine))
        tiling = _tiling(g, self.algorithm, p.machine)
        if isinstance(tiling, Tiling):
            results = p.run(Direct(source, weights, tiling))
        else:
            results = p.run(Winograd(source, p.run(WinogradWeights(weights, tiling.mosaic)).data, tiling))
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
