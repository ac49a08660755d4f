"""What a rewrite by pattern states, the list of all of them, and our own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..steps import Value
from .ops import Ops


@dataclass(frozen=True)
class Refusal:
    reason: str


class Rewrite:
    """Replaces the layers that match a pattern by others that give the same top.

    `pattern(op, a, b)` returns calls such as `op.Mul(op.Exp(a), b)`. A keyword is a setting that the layer must have.
    `guard(a, b)` and `replacement(op, a, b)` get the values that the variables matched, and as keywords the layers
    that the pattern names, as in `op.Exp(a, name="inner")`. A guard changes nothing.
    """

    pattern: Callable[..., Value]
    guard: Callable[..., Refusal | None] = staticmethod(lambda *values, **layers: None)
    replacement: Callable[..., Value]


R = TypeVar("R", bound=type[Rewrite])

REWRITES: list[Rewrite] = []


def register_rewrite(cls: R) -> R:
    """A class decorator that applies a rewrite to every net. Those registered earlier are tried first."""
    REWRITES.append(cls())
    return cls


@register_rewrite
class MergePowers(Rewrite):
    """(scale * x + shift), then a pure power, is what one Power computes."""

    def pattern(self, op: Ops, x: Value) -> Value:
        return op.Power(op.Power(x, name="inner"), name="outer")

    def guard(self, x: Value, inner: Any, outer: Any) -> Refusal | None:
        if inner.power != 1:
            return Refusal(f'"{inner.name}" has the power {inner.power:g}, not 1')
        if (outer.scale, outer.shift) != (1, 0):
            return Refusal(f'"{outer.name}" has a scale or a shift of its own')
        return None

    def replacement(self, op: Ops, x: Value, inner: Any, outer: Any) -> Value:
        return op.Power(x, scale=inner.scale, shift=inner.shift, power=outer.power)
