"""The ways to compute a pass of a convolution, ranked by the cost model."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from enum import Flag, auto
from functools import lru_cache
from heapq import nsmallest
from typing import TypeVar

from ...codegen.kernel import Machine
from .direct import DirectTiling
from .direct_gradient import DirectGradient
from .geometry import Geometry
from .pointwise import JointTiling
from .weight_gradient import GradientTiling
from .winograd.forward import WinogradTiling
from .winograd.weight_gradient import WinogradGradient

T = TypeVar("T")

EACH_KIND = 4
"""Tilings of one algorithm that are worth timing."""
WORTH_TIMING = 1.4
"""The model is seldom wrong by more than this factor."""


class Algorithm(Flag):
    DIRECT = auto()
    WINOGRAD = auto()
    AUTO = DIRECT | WINOGRAD


@lru_cache(maxsize=4096)
def tilings(g: Geometry, allowed: Algorithm, machine: Machine) -> dict[DirectTiling | WinogradTiling, float]:
    """For the forward pass or the data gradient."""
    options: list[DirectTiling | WinogradTiling] = []
    options += DirectTiling.options(g, machine) if Algorithm.DIRECT in allowed else ()
    options += WinogradTiling.options(g, machine) if Algorithm.WINOGRAD in allowed else ()
    return _shortlist(
        options,
        lambda t: t.cycles(machine),
        lambda t: type(t.micro) if isinstance(t, DirectTiling) else (t.winograd, t.by_point, type(t.micro)),
    )


@lru_cache(maxsize=4096)
def gradient_tilings(g: Geometry, allowed: Algorithm, machine: Machine) -> dict[GradientTiling, float]:
    """For the weight gradient."""
    options: list[GradientTiling] = []
    options += DirectGradient.options(g, machine) if Algorithm.DIRECT in allowed else ()
    options += WinogradGradient.options(g, machine) if Algorithm.WINOGRAD in allowed else ()

    def cycles(tiling: GradientTiling) -> float:
        return (WinogradGradient if tiling.winograd else DirectGradient).cycles(tiling, machine)

    return _shortlist(options, cycles, lambda tiling: tiling.winograd or type(tiling.micro))


@lru_cache(maxsize=4096)
def joint_tiling(g: Geometry, allowed: Algorithm, machine: Machine) -> JointTiling | None:
    """For both gradients, if they take less time in one kernel."""
    rated = {joint: joint.cycles(machine) for joint in JointTiling.options(g, machine)}
    if not rated:
        return None
    apart = min(tilings(g.reversed(), allowed, machine).values()) + min(gradient_tilings(g, allowed, machine).values())
    best = min(rated, key=rated.__getitem__)
    return best if rated[best] < apart else None


def _shortlist(options: Iterable[T], cycles: Callable[[T], float], kind: Callable[[T], Hashable]) -> dict[T, float]:
    """With their cycles: the best of each algorithm, best first; then the second best of each, and so on."""
    kinds: dict[Hashable, list[tuple[float, int, T]]] = defaultdict(list)
    for order, option in enumerate(options):
        kinds[kind(option)].append((cycles(option), order, option))
    ranked = sorted(
        (rank, *entry) for alike in kinds.values() for rank, entry in enumerate(nsmallest(EACH_KIND, alike))
    )
    # The best of each micro-kernel always stays, since the description of this processor may be a guess.
    return {
        option: estimate
        for rank, estimate, _, option in ranked
        if estimate < WORTH_TIMING * ranked[0][1] or (rank == 0 and isinstance(kind(option), type))
    }
