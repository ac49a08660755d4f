"""Rewrites by pattern: what one states, how its pattern is found among the steps, and our own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ....layers.composite import Ops
from ....layers.node import Node
from ....layers.registry import make_spec
from ..steps import Step, Value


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

    def pattern(self, op: Ops, x: Value) -> Any:
        return op.Power(op.Power(x, name="inner"), name="outer")

    def guard(self, x: Value, inner: Any, outer: Any) -> Refusal | None:
        if inner.power != 1:
            return Refusal(f'"{inner.name}" has the power {inner.power:g}, not 1')
        if (outer.scale, outer.shift) != (1, 0):
            return Refusal(f'"{outer.name}" has a scale or a shift of its own')
        return None

    def replacement(self, op: Ops, x: Value, inner: Any, outer: Any) -> Any:
        return op.Power(x, scale=inner.scale, shift=inner.shift, power=outer.power)


class Links:
    """Who makes and who reads each value. The Splits that the net inserted can be seen through."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.maker: dict[Value, Step] = {}
        self.reader: dict[Value, Step] = {}
        self.add(steps)

    def add(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.maker.update(dict.fromkeys(step.tops, step))
            self.reader.update(dict.fromkeys(step.bottoms, step))

    def source(self, value: Value) -> Value:
        """The value of which this one is a copy, or itself."""
        while (maker := self.maker.get(value)) and maker.inserted:
            value = maker.bottoms[0]
        return value

    def copies(self, value: Value) -> Iterator[Value]:
        """The value and all its copies."""
        yield value
        if (reader := self.reader.get(value)) and reader.inserted:
            for top in reader.tops:
                yield from self.copies(top)


class Pattern(NamedTuple):
    """A layer whose bottoms are patterns, or variables by their number."""

    kind: str
    bottoms: tuple[Pattern | int, ...]
    name: str | None
    settings: dict[str, Any]

    def fits(self, step: Step) -> bool:
        node = step.node
        if node.type != self.kind or len(step.bottoms) != len(self.bottoms) or len(step.tops) != 1:
            return False
        wanted = make_spec(self.kind, "", [], [], self.settings)  # so that both sides have been rounded to float32
        return all(node.attributes()[name].read(wanted) == getattr(node, name) for name in self.settings)


class _Describer(Ops):
    def add(self, kind: str, /, *bottoms: Pattern | int, **settings: Any) -> Pattern:
        return Pattern(kind, bottoms, settings.pop("name", None), settings)


@dataclass
class Match:
    steps: dict[Step, None] = field(default_factory=dict)
    """In the order of the net's flow, so that the last makes the result."""
    variables: dict[int, Value] = field(default_factory=dict)
    layers: dict[str, Node] = field(default_factory=dict)

    @property
    def values(self) -> list[Value]:
        return [self.variables[number] for number in sorted(self.variables)]


def find(rule: Rewrite, step: Step, links: Links) -> Match | None:
    """The match of the rule's pattern that ends in `step`."""
    match = Match()
    return match if _matches(_pattern_of(rule), step, links, match, {}) else None


def _matches(pattern: Pattern, step: Step | None, links: Links, match: Match, made_by: dict[int, Step]) -> bool:
    """Whether the pattern ends in `step`. What it covers is added to `match`."""
    if not step or not pattern.fits(step) or made_by.setdefault(id(pattern), step) is not step:
        return False
    for part, bottom in zip(pattern.bottoms, step.bottoms, strict=True):
        if isinstance(part, int):
            if links.source(match.variables.setdefault(part, bottom)) is not links.source(bottom):
                return False
        elif not _matches(part, links.maker.get(links.source(bottom)), links, match, made_by):
            return False
    match.steps[step] = None
    if pattern.name:
        match.layers[pattern.name] = step.node
    return True


@functools.cache
def _pattern_of(rule: Rewrite) -> Pattern:
    pattern: Any = rule.pattern(_Describer(), *range(len(inspect.signature(rule.pattern).parameters) - 1))
    assert isinstance(pattern, Pattern), f"the pattern of {type(rule).__name__} must be a call such as op.Exp(x)"
    return pattern
