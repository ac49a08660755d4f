"""A convolution's three passes, each on the kernel that the cost model, or tuning, rates fastest."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from ...codegen.kernel import Machine
from ...ir.expr import Expr, cast, load, total
from ...ir.layout import BLOCK, Dims, aligned_zeros, round_up
from ...ir.tensor import FLOAT, Tensor
from ...plan.builder import Builder
from ...plan.program import Program
from ..channels import ChannelRun
from ..moves import copy_channels
from . import plans
from .direct import Direct, DirectTiling
from .direct_gradient import DirectGradient
from .geometry import Geometry
from .lanewise import Diagonals, Lanewise, LanewiseGradient
from .merging import merged, regrouping
from .packed_weights import PackedWeights
from .plans import Algorithm
from .pointwise import Pointwise
from .weight_gradient import GradientTiling
from .winograd.forward import Winograd, WinogradTiling, WinogradWeights
from .winograd.weight_gradient import WinogradGradient

T = TypeVar("T", bound=DirectTiling | WinogradTiling | GradientTiling)


class ConvolutionPasses:
    """Adds the passes of one convolution to a program. `weights` lie as `layout.Filters` has them.

    If they are `reused` by many passes, as by the steps of a recurrent layer, they are packed once for all.
    """

    def __init__(
        self,
        p: Builder,
        geometry: Geometry,
        weights: Tensor,
        algorithm: Algorithm = Algorithm.AUTO,
        reused: bool = False,
    ) -> None:
        self.p, self.algorithm, self.given, self.geometry = p, algorithm, geometry, merged(geometry, p.machine.target)
        self.machine = p.machine._replace(steady_weights=(reused or p.machine.steady_weights) and not geometry.batched)
        self.weights = p.store(self._rearranged(load(weights), geometry, self.geometry))
        self._packed: dict[DirectTiling | WinogradTiling, Tensor] = {}
        self._joint: dict[Expr, DirectTiling] = {}
        self._regroupings: dict[Expr, Expr] = {}

    def forward(self, x: Expr) -> Expr:
        return self._convolve(x, self.geometry)

    def data_gradient(self, dy: Expr) -> Expr:
        return self._convolve(dy, self.geometry.reversed())

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        p, g, x, dy = self.p, self.geometry, self._aligned(x), self._aligned(dy)
        if g.lanewise:
            dw = _summed(p.run(LanewiseGradient.over(x, dy, g, p.machine), FLOAT))
        elif joint := plans.joint_tiling(g, self.algorithm, self.machine._replace(tuning=None)):
            # If the data gradient follows at once, and both turn out to be needed, the program makes one call of them.
            self._joint[dy] = joint.data
            self._weights_for(joint.data)
            dw = _correlate(p, x, dy, joint.weights)
        else:
            dw = _correlate(p, x, dy, self._choose(plans.gradient_tilings, g))
        return self._rearranged(dw, g, self.given)

    def _choose(self, rank: Callable[[Geometry, Algorithm, Machine], dict[T, float]], g: Geometry) -> T:
        tuning, machine = self.machine.tuning, self.machine._replace(tuning=None)
        ranked = rank(g, self.algorithm, machine)
        problem = rank.__name__, g, self.algorithm, machine
        return tuning.choose(problem, ranked, partial(_trial, g, machine)) if tuning else next(iter(ranked))

    def _rearranged(self, weights: Expr, old: Geometry, new: Geometry) -> Expr:
        return weights if old == new else self.p.run(regrouping(self.p.store(weights), old, new))

    def _convolve(self, source: Expr, g: Geometry) -> Expr:
        p, source = self.p, self._aligned(source)
        if g.lanewise:  # Its weights are few, and it would widen each again and again.
            weights = p.store(cast(cast(load(self.weights), p.machine.precision.dtype), FLOAT))
            if g.inputs > 1:
                weights = p.run(Diagonals(weights, g), FLOAT).data
            return p.run(Lanewise.over(source, weights, g, p.machine), p.activation_type(g.result_dims))
        tiling = (g.backward and self._joint.get(source)) or self._choose(plans.tilings, g)
        results = _multiply(p, source, self._weights_for(tiling), tiling, self.machine)
        return self._regrouped(results, g.outputs, round_up(g.outputs), g.outputs)

    def _weights_for(self, tiling: DirectTiling | WinogradTiling) -> Tensor:
        if tiling not in self._packed:
            self._packed[tiling] = _prepared(self.p, self.weights, tiling, self.machine)
        return self._packed[tiling]

    def _aligned(self, x: Expr) -> Expr:
        """With each group on a new block. Two passes read each operand, so that is done once."""
        if x not in self._regroupings:
            width = x.dims.c // self.geometry.groups
            self._regroupings[x] = self._regrouped(self.p.read_often(x), width, width, round_up(width))
        return self._regroupings[x]

    def _regrouped(self, x: Expr, width: int, old_pitch: int, new_pitch: int) -> Expr:
        """Move groups of `width` channels apart, so that each starts a block, or back together."""
        g = self.geometry
        if g.groups == 1 or g.lanewise or width % BLOCK == 0:
            return x
        runs = [ChannelRun(0, group * old_pitch, width, group * new_pitch) for group in range(g.groups)]
        return copy_channels(self.p, [x], runs, g.groups * new_pitch)


def _prepared(p: Builder, weights: Tensor, tiling: DirectTiling | WinogradTiling, machine: Machine) -> Tensor:
    """What the kernel of that tiling takes, from the forward pass's `weights` in float32."""
    if (
        tiling.micro.packing == 1 or isinstance(tiling, WinogradTiling)
    ) and not tiling.geometry.batched:  # Pairing rounds them by itself.
        weights = p.store(cast(load(weights), machine.precision.dtype))
    if isinstance(tiling, WinogradTiling):
        weights = p.run(WinogradWeights(weights, tiling.winograd), FLOAT).data
    elif tiling.needs_packing and not tiling.packs_in_tasks(machine):
        dtype = weights.dtype if tiling.micro.packing == 1 else FLOAT  # A pair is kept as the bits of a float.
        weights = p.run(PackedWeights(weights, tiling.geometry, tiling.micro), dtype).data
    return weights


def _multiply(
    p: Builder, source: Expr, weights: Tensor, tiling: DirectTiling | WinogradTiling, machine: Machine
) -> Expr:
    kernel: Direct | Winograd
    if isinstance(tiling, WinogradTiling):
        kernel = Winograd(source, weights, tiling)
    else:
        kind = Pointwise if Pointwise.fits(tiling.geometry) else Direct
        kernel = kind(source, weights, tiling, packing=tiling.packs_in_tasks(machine))
    return p.run(kernel, p.activation_type(kernel.dims))


def _correlate(p: Builder, x: Expr, dy: Expr, tiling: GradientTiling) -> Expr:
    parts = p.run((WinogradGradient if tiling.winograd else DirectGradient)(x, dy, tiling), FLOAT)
    return parts if tiling.geometry.batched else _summed(parts)


def _summed(parts: Expr) -> Expr:
    return parts if parts.dims.n == 1 else total(parts.data)


def _trial(
    g: Geometry, machine: Machine, plan: DirectTiling | WinogradTiling | GradientTiling, forward_only: bool
) -> Callable[[], None]:
    """A program of that pass alone, without the formulas that a net would fuse into it."""
    p = Builder(machine)

    def ones(dims: Dims, dtype: np.dtype[Any]) -> Tensor:
        tensor = Tensor(dims._replace(c=round_up(dims.c)), dtype)
        tensor.memory = aligned_zeros(prod(tensor.dims), dtype)
        tensor.memory.fill(1)
        return tensor

    source, results = (load(ones(dims, p.activation_type(dims))) for dims in (g.source_dims, g.result_dims))
    weights = ones(g.forward.weight_dims, FLOAT)
    if isinstance(plan, GradientTiling):
        result = _correlate(p, source, results, plan)
    else:
        result = _multiply(p, source, _prepared(p, weights, plan, machine), plan, machine)
    program = Program(p, [p.store(result)], steady=[weights] * forward_only)
    program.prepare()
    return program.forward
