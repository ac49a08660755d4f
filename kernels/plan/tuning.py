"""Choosing among a convolution's plans by timing them. Without this, the cost model's first choice stands."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ..codegen import cache

T = TypeVar("T")
Run = Callable[[], None]

MARGIN = 0.97
"""A rival must take less than this share of the time, so that noise seldom decides."""
ROUNDS, ROUND_SECONDS = 3, 0.004


@dataclass
class _Problem(Generic[T]):
    plans: Mapping[T, float]
    """With their estimated cycles, the model's choice first."""
    trial: Callable[[T, bool], Run]
    uses: int = 0
    tried: int = 1
    """Plans that have been timed, or need not be."""

    @property
    def promise(self) -> float:
        """What the next trial may save, in no particular unit."""
        return self.uses * next(iter(self.plans.values())) / self.tried if self.tried < len(self.plans) else 0


@dataclass(eq=False)
class Tuning:
    """`choices` has a digest of the plan for each digest of a problem, and holds for one processor."""

    choices: dict[str, str] = field(default_factory=dict)
    _problems: dict[str, _Problem[Any]] = field(default_factory=dict)

    def choose(self, problem: object, plans: Mapping[T, float], trial: Callable[[T, bool], Run]) -> T:
        """`trial(plan, forward_only)` makes something to time, if `measure` gets to this problem."""
        key = _digest(problem)
        self._problems.setdefault(key, _Problem(plans, trial)).uses += 1
        return self._chosen(key)  # type: ignore[no-any-return]

    def measure(self, seconds: float, *, forward_only: bool = False) -> int:
        """Time plans for the problems met so far, the largest first. Gives the number that now differ from the model.

        What earlier calls on this processor found is taken over, and what they did not get to comes next.
        """
        end, memory = time.monotonic() + seconds, "forward" if forward_only else "training"
        known: dict[str, tuple[str, int]] = json.loads(cache.read(memory, ".tuning") or "{}")
        for key in known.keys() & self._problems.keys():
            self.choices[key], self._problems[key].tried = known[key]
        while self._problems and time.monotonic() < end:
            key, problem = max(self._problems.items(), key=lambda item: item[1].promise)
            if not problem.promise:
                break
            holder, rival = self._chosen(key), list(problem.plans)[problem.tried]
            wins = _is_faster(problem.trial(rival, forward_only), problem.trial(holder, forward_only))
            problem.tried += 1
            self.choices[key] = _digest(rival if wins else holder)
            known[key] = self.choices[key], problem.tried
            cache.write(memory, json.dumps(known).encode(), ".tuning")
        return sum(self._chosen(key) != next(iter(problem.plans)) for key, problem in self._problems.items())

    def _chosen(self, key: str) -> Any:
        plans = self._problems[key].plans
        return next((plan for plan in plans if _digest(plan) == self.choices.get(key)), next(iter(plans)))


def _digest(described: object) -> str:
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _is_faster(rival: Run, holder: Run) -> bool:
    """In each of a few rounds, since the machine's speed drifts from one to the next."""
    for run in (rival, holder):
        run()  # This compiles, and touches the memory.
    return all(_seconds(rival) < MARGIN * _seconds(holder) for _ in range(ROUNDS))


def _seconds(run: Run) -> float:
    best, end = math.inf, time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < end or best == math.inf:
        run()
        best = min(best, time.perf_counter() - start)
    return best
