"""What a rewrite states, and the list of all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ..steps import Value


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
