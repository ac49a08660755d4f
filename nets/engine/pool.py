"""A net's engines, kept by shape, and the choice between running on NumPy and compiling."""

from collections.abc import Hashable
from math import prod

from ...common.errors import DemitasseError
from ...kernels.codegen.kernel import Machine, Precision
from ...kernels.codegen.target import current
from ...kernels.ir.layout import Array
from ...kernels.plan.program import first_touch
from ...kernels.plan.tuning import Tuning
from ...kernels.runtime.capacity import memory_limit
from ...kernels.runtime.cores import spans_nodes
from ...kernels.runtime.team import thread_count
from ...layers.declarations import Fusion
from ..weights.parameters import ParameterStore
from .base import Engine, Subgraph
from .budget import Budget, unfused_bytes
from .kernel_engine import KernelEngine
from .reference_engine import ReferenceEngine

MOST_ENGINES, MOST_MEMORY = 64, 0.2
"""Limits on idle engines: their number, and their share of memory. One that goes is not compiled again."""
MOST_SHAPES = 4096
"""Shapes for which the time spent on NumPy is remembered."""

# Rough seconds on one core. Only their ratios matter, and no clock is read, so that the choice is repeatable.
_COMPILE_KERNEL = 0.08
_NUMPY_STEP, _NUMPY_ELEMENT, _NUMPY_OPERATION = 5e-5, 4e-9, 2e-11


class EnginePool:
    """Gives each subgraph an engine: NumPy for a new shape, until the time spent would have paid for compiling.

    That never costs much more than twice what the better choice would have. The first shape of a part is compiled.
    """

    def __init__(self, name: str, precision: str, parameters: ParameterStore, budget: Budget) -> None:
        if precision not in ("fp32", "bf16"):
            raise DemitasseError(f'unknown precision "{precision}"', expected="fp32 or bf16")
        if precision == "bf16" and name == "reference":
            raise DemitasseError("the reference engine has no bf16 precision", fix="use fp32, or the kernels")
        self.always_compiles = False
        self.tuning: Tuning | None = None
        self._name, self._precision, self._parameters, self._budget = name, Precision(precision), parameters, budget
        self._engines: dict[Hashable, KernelEngine] = {}
        """The one used last comes last."""
        self._owed: dict[Hashable, float] = {}
        self._started: set[Hashable] = set()

    def engine(
        self, span: Hashable, part: Subgraph, held: Engine | None = None, *, force_compile: bool = False
    ) -> Engine:
        """The engine for one pass over `part` at its present shapes. `held` is the caller's last one for those."""
        if held and not isinstance(held, ReferenceEngine):
            return held
        key = span, *(value.shape for value in part.inputs)
        if engine := self._engines.pop(key, None):
            self._engines[key] = engine
            return engine
        if self._compiles(part) and (force_compile or self._worth_compiling(span, key, part)):
            engine = self._planned(part)
            self._make_room(engine.nbytes)
            self._engines[key] = engine
            return engine
        return held or self.reference(part)

    def reference(self, part: Subgraph) -> ReferenceEngine:
        self._budget.approve(unfused_bytes(part))
        return ReferenceEngine(part.rewritten())

    def measure(self, part: Subgraph) -> int:
        """The bytes that an engine would take. Planning one touches none of them, and compiles nothing."""
        return self._planned(part).nbytes if self._compiles(part) else unfused_bytes(part)

    def spread(self, weights: Array) -> None:
        """Share a new arena among the NUMA nodes, before one thread fills it. Kernels are the first to touch others."""
        if self._name == "kernels" and spans_nodes():
            first_touch(weights, Machine(current(), thread_count()))

    def forget(self) -> None:
        self._engines.clear()

    def _compiles(self, part: Subgraph) -> bool:
        values = (value for step in part.steps for value in (*step.bottoms, *step.tops))
        static = not any(step.node.dynamic for step in part.steps)
        return self._name == "kernels" and static and all(prod(value.shape) for value in values)

    def _planned(self, part: Subgraph) -> KernelEngine:
        self._budget.approve_planning(part)
        machine = Machine(current(), thread_count(), self._precision, self.tuning)
        return KernelEngine(part.rewritten(), self._parameters, machine, self._budget.approve)

    def _worth_compiling(self, span: Hashable, key: Hashable, part: Subgraph) -> bool:
        at_once = self.always_compiles or self._precision is not Precision.FP32 or span not in self._started
        at_once = at_once or not self._budget.allows(2 * unfused_bytes(part))  # NumPy needs room for temporaries too.
        self._started.add(span)
        owed = self._owed.pop(key) if key in self._owed else _compile_seconds(part)
        self._owed[key] = owed = 0 if at_once else owed - _numpy_seconds(part)
        if len(self._owed) > MOST_SHAPES:
            del self._owed[next(iter(self._owed))]
        return owed <= 0

    def _make_room(self, size: int) -> None:
        while engines := self._engines:
            idle = sum(engine.nbytes for engine in engines.values())
            few = len(engines) < MOST_ENGINES and idle <= MOST_MEMORY * memory_limit()
            if few and self._budget.allows(idle + size):
                return
            del engines[next(iter(engines))]


def _compile_seconds(part: Subgraph) -> float:
    """The estimated time to compile the forward pass. A backward pass would multiply both estimates alike."""
    joining = (step.node.fusion is Fusion.ELEMENTWISE or step.inserted for step in part.steps)
    return _COMPILE_KERNEL * max(sum(not joins for joins in joining), 1)


def _numpy_seconds(part: Subgraph) -> float:
    steps = [step for step in part.steps if not step.inserted]
    elements = sum(prod(value.shape) for step in steps for value in (*step.bottoms, *step.tops))
    operations = sum(step.node.operations(top.shape) for step in steps for top in step.tops)
    return len(steps) * _NUMPY_STEP + elements * _NUMPY_ELEMENT + operations * _NUMPY_OPERATION
