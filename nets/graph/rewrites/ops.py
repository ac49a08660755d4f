"""Building the steps of a replacement."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ....layers.composite import Composite, Ops, make_part
from ..gradients import inherit_gradients
from ..steps import Step, Value
from ..wiring import split


class Names:
    """Hands out names that a net does not have."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken, self._tries = set(taken), Counter[str]()

    def fresh(self, base: str) -> str:
        name = base
        while name in self._taken:
            self._tries[base] += 1
            name = f"{base}_{self._tries[base]}"
        self._taken.add(name)
        return name


class Replacement(Ops):
    """Collects the steps that are to make the tops of `old`."""

    def __init__(self, old: Step, names: Names) -> None:
        self._old, self._origin, self._names = old, old.own, names
        self._steps: list[Step] = []

    def add(self, kind: str, /, *bottoms: Value, **settings: Any) -> Value:
        top = Value(self._names.fresh(f"{self._origin.node.name}/{kind}"))
        step = Step(make_part(self._origin.node, kind, top.name, bottoms, settings), list(bottoms), [top])
        step.infer()
        if step.declared:
            self._lend_parameters(step)
        self._steps.append(step)
        return top

    def finish(self, results: Sequence[Value]) -> list[Step]:
        """The steps in order, with `results` become the very tops of the old step."""
        tops = self._old.tops
        if (found := [result.shape for result in results]) != (expected := [top.shape for top in tops]):
            raise self._origin.node.error("a rewrite gave wrong shapes", found=f"{found}", expected=f"{expected}")
        end = Step(self._old.node, [self._fitted(result, top) for result, top in zip(results, tops, strict=True)], [])
        steps = self._with_splits(end)
        renamed = dict(zip(end.bottoms, tops, strict=True))
        for step in steps:
            step.tops, step.origin = [renamed.get(top, top) for top in step.tops], self._origin
            step.inserted &= set(tops).isdisjoint(step.tops)
            if tops[0] in step.tops:
                step.node.name = step.node.spec.name = self._old.node.name
        inherit_gradients(steps)
        return steps

    def zero_gradient(self, value: Value) -> Step:
        """A step that does nothing but give the value a gradient of zero."""
        self.add("Power", value, scale=0)
        return replace(self._steps[-1], wanted=[True], inserted=True, origin=self._origin)

    def _lend_parameters(self, step: Step) -> None:
        """Give a part of a composite the next of its parameters."""
        old, start = self._old, sum(len(each.declared) for each in self._steps)
        if not isinstance(old.node, Composite):
            raise self._origin.node.error(f"a rewrite cannot add a {step.node.type} layer, which has parameters")
        own = slice(start, start + len(step.declared))
        if (needed := [each.shape for each in step.declared]) != (held := [each.shape for each in old.declared[own]]):
            cause = f"the parameters of its {step.node.type} layer do not fit these bottoms"
            raise self._origin.node.error(cause, found=f"shapes {held}", expected=f"{needed}")
        step.parameters = old.parameters[own]
        step.node.blobs = list(step.parameters)
        step.wanted = [False] * len(step.bottoms) + old.wanted[len(old.bottoms) :][own]

    def _fitted(self, result: Value, top: Value) -> Value:
        """A value of the top's type that one of the new steps makes."""
        if result.dtype != top.dtype:
            return self.add("Cast", result, dst_type=top.dtype)
        return result if any(result in step.tops for step in self._steps) else self.add("Split", result)

    def _with_splits(self, end: Step) -> list[Step]:
        """Put a Split before the first reader of each value that has several."""
        readers: dict[Value, list[tuple[Step, int]]] = {}
        for step in [*self._steps, end]:
            for index, bottom in enumerate(step.bottoms):
                readers.setdefault(bottom, []).append((step, index))
        steps = []
        for step in [*self._steps, end]:
            for bottom in list(step.bottoms):
                if len(uses := readers.pop(bottom, [])) > 1:
                    name, *copies = (self._names.fresh(f"{bottom.name}_split") for _ in range(len(uses) + 1))
                    steps.append(split(bottom, name, copies, uses, step.node))
                    steps[-1].infer()
            steps.append(step)
        return steps[:-1]
