"""Rewrites of Power layers."""

from typing import Any

from ..steps import Value
from .ops import Ops
from .rules import Refusal, Rewrite, register_rewrite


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
