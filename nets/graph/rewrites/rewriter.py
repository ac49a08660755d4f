"""One sweep that expands, folds and rewrites, and another that removes what is dead.

The given steps and values are never changed: the result shares those that it does not replace.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress
from math import prod
from typing import NamedTuple, cast

import numpy as np

from ....kernels.ir.expr import rounded
from ....layers.composite import Composite
from ....layers.dtypes import DType
from ....layers.sources import SourceLayer
from ..steps import Step, Value
from .ops import Names, Replacement
from .rules import REWRITES, Links, Match, Refusal, find

MOST_FOLDED = 4096
"""Values in a constant that is computed while the net is built."""
_MOST_ROUNDS = 32
"""Times that the steps which stand for one layer may be replaced in turn."""


class Event(NamedTuple):
    rewrite: str
    layers: list[str]
    applied: bool
    reason: str
    """Why it was refused, or what came of it."""


class Rewritten(NamedTuple):
    steps: list[Step]
    events: list[Event]


def rewrite(
    steps: Sequence[Step], kept: Collection[Value], taken: Iterable[str] = (), *, for_file: bool = False
) -> Rewritten:
    """The steps to run in place of these, which have their shapes and gradients.

    The `kept` values, which must include the results, survive with their data and gradients. A bottom that none of
    the steps makes is an input. New names differ from those of the steps and from the `taken` ones.
    `for_file` leaves composites with parameters whole, since weights are stored under their names.
    """
    rewriter = _Rewriter(steps, set(kept), taken, for_file)
    living = rewriter.living(rewriter.sweep(steps))
    return Rewritten(living + rewriter.lost_gradients(living), rewriter.events)


class _Rewriter:
    def __init__(self, steps: Sequence[Step], kept: set[Value], taken: Iterable[str], for_file: bool) -> None:
        self.kept, self.links, self.for_file = kept, Links(steps), for_file
        self.names = Names([*taken, *(step.node.name for step in steps), *(top.name for top in self.links.maker)])
        self.events: list[Event] = []
        self.done: dict[Step, None] = {}

    def sweep(self, steps: Sequence[Step]) -> list[Step]:
        """Expand, fold and rewrite each step. New steps get their turn too, so rewrites build on each other."""
        pending = [(step, 0) for step in reversed(steps)]
        while pending:
            step, rounds = pending.pop()
            new = self._expanded(step) or self._folded(step) or self._rewritten(step)
            if not new:
                self.done[step] = None
                continue
            if rounds == _MOST_ROUNDS:
                fix = f"give {self.events[-1].rewrite} a guard that refuses its own result"
                raise step.own.node.error("the rewrites of this layer never end", fix=fix)
            self.links.add(new)
            pending += [(each, rounds + 1) for each in reversed(new)]
        return list(self.done)

    def living(self, steps: list[Step]) -> list[Step]:
        """The steps without those whose tops nothing needs. A Silence lasts as long as all its bottoms do."""
        needed, alive = set(self.kept), set()
        for step in reversed(steps):
            if _must_run(step) or not needed.isdisjoint(step.tops):
                alive.add(step)
                needed.update(step.bottoms)
        living, gone = [], set[Value]()
        for step in steps:
            if step in alive or (not step.tops and gone.isdisjoint(step.bottoms)):
                living.append(step)
                continue
            gone.update(step.tops)
            if step.tops and not step.inserted:
                self._note("dead-node removal", [step], "nothing uses its tops")
        return living

    def lost_gradients(self, steps: list[Step]) -> list[Step]:
        """Steps that give zeros to the values which expect a gradient from a reader that is gone."""
        served = {bottom for step in steps for bottom in compress(step.bottoms, step.wanted)}
        expecting = self.kept.union(*(step.tops for step in steps if any(step.wanted))) - served
        readers = [(value, step) for value, step in self.links.reader.items() if value in expecting]
        return [Replacement(step, self.names).zero_gradient(value) for value, step in readers if value.has_gradient]

    def _expanded(self, step: Step) -> list[Step]:
        if not isinstance(step.node, Composite) or (self.for_file and step.declared):
            return []
        op = Replacement(step, self.names)
        results = cast(Sequence[Value], step.node.expand(op, step.bottoms))
        return self._replace(f"expansion of {step.node.type}", [step], op.finish(results))

    def _folded(self, step: Step) -> list[Step]:
        if not step.node.pure or _must_run(step) or step.inserted or step.declared or not step.bottoms or not step.tops:
            return []
        sources = [self.links.source(bottom) for bottom in step.bottoms]
        constants = [maker.node for maker in map(self.links.maker.get, sources) if maker and maker.node.type == "Const"]
        if len(constants) < len(sources):
            return []
        if kept := [value for value in sources + step.bottoms if value in self.kept]:
            return self._refuse("constant folding", [step], Refusal(f'"{kept[0].name}" is kept'))
        if (count := max(prod(value.shape) for value in sources + step.tops)) > MOST_FOLDED:
            return self._refuse("constant folding", [step], Refusal(f"{count:,} values are over {MOST_FOLDED:,}"))
        with np.errstate(all="ignore"):
            arrays = step.node.forward([node.forward([])[0] for node in constants])
        op, results = Replacement(step, self.names), []
        for top, array in zip(step.tops, arrays, strict=True):
            values = rounded(array, top.dtype.numpy).ravel()
            values = values[:1] if values.tobytes() == values[:1].tobytes() * len(values) else values  # 0 is not -0.
            results.append(op.Const(value=values.tolist(), shape={"dim": top.shape}, dtype=top.dtype))
        return self._replace("constant folding", [step], op.finish(results))

    def _rewritten(self, step: Step) -> list[Step]:
        for rule in REWRITES:
            if match := find(rule, step, self.links):
                name, steps = type(rule).__name__, list(match.steps)
                if refusal := rule.guard(*match.values, **match.layers) or next(self._obstacles(match), None):
                    self._refuse(name, steps, refusal)
                    continue
                op = Replacement(step, self.names)
                return self._replace(name, steps, op.finish([rule.replacement(op, *match.values, **match.layers)]))
        return []

    def _obstacles(self, match: Match) -> Iterator[Refusal]:
        """The reasons against any rewrite of a match: what would be lost with its steps."""
        *inner, _ = match.steps
        for step in match.steps:
            if step.declared or _must_run(step):
                yield Refusal(f'"{step.node.name}" has parameters or effects')
            if inner and step.node.spec.propagate_down:
                yield Refusal(f'"{step.node.name}" sets propagate_down')
        for (top,) in (step.tops for step in inner):
            for copy in self.links.copies(top):
                reader = self.links.reader.get(copy)
                if reader and not reader.inserted and reader not in match.steps:
                    yield Refusal(f'"{top.name}" is also read by "{reader.own.node.name}"')
                if copy.loss_weight:
                    yield Refusal(f'"{top.name}" has a loss weight')
            if not self.kept.isdisjoint(self.links.copies(top)):
                yield Refusal(f'"{top.name}" is kept')
            if any(value in match.values for value in self.links.copies(top)):
                yield Refusal(f'"{top.name}" is also an operand of the pattern')
            if top.dtype.is_float and top.dtype is not DType.FLOAT32:
                yield Refusal(f'"{top.name}" is rounded to {top.dtype}')

    def _replace(self, name: str, old: Sequence[Step], new: list[Step]) -> list[Step]:
        """Record that `new` replaces the last of `old`, and drop the others with the Splits of their tops."""
        for step in old[:-1]:
            for copy in self.links.copies(step.tops[0]):
                self.done.pop(self.links.maker[copy], None)
        self._note(name, old, "became " + ", ".join(dict.fromkeys(s.node.type for s in new if not s.inserted)))
        return new

    def _refuse(self, name: str, steps: Sequence[Step], refusal: Refusal) -> list[Step]:
        self._note(name, steps, refusal.reason, applied=False)
        return []

    def _note(self, name: str, steps: Sequence[Step], reason: str, *, applied: bool = True) -> None:
        self.events.append(Event(name, [step.node.name for step in steps], applied, reason))


def _must_run(step: Step) -> bool:
    node = step.node
    has_effects = node.has_effects or node.dynamic or node.updates_statistics or isinstance(node, SourceLayer)
    return has_effects or not (step.tops or node.pure)
