"""The backend of `torch.compile`: a plan for each set of shapes that one of Dynamo's graphs meets often."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from ...common.errors import DemitasseError, notice, suggestion
from .graphs import is_number, trace_graph
from .partition import Partitioner

OPTIONS = {"strict": False, "compile_after": 50}
AT_ONCE, MOST_PLANS = 2, 32
"""Of one graph's shapes: so many are compiled when they first come, as a batch and a smaller last one; and in all."""
MOST_SHAPES = 4096
"""For which calls are counted."""


def compile_graph(
    module: Any, _examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """The function that Dynamo calls in place of its graph. Nothing is compiled before its first call."""
    if mode:
        raise DemitasseError(f'the backend has no mode "{mode}"', fix="leave mode out")
    for name, value in (options := {**OPTIONS, **(options or {})}).items():
        if name not in OPTIONS:
            expected = " or ".join(OPTIONS)
            raise DemitasseError(f'unknown option "{name}"', expected=expected, fix=suggestion(name, OPTIONS))
        if type(value) is not type(OPTIONS[name]):
            raise DemitasseError(f"{name} cannot be {value!r}", expected=f"a value such as {OPTIONS[name]}")
    return CompiledGraph(module, **options).run


class CompiledGraph:
    """Runs a graph by the plan for its present shapes or, until those have come often enough, in PyTorch."""

    def __init__(self, module: Any, strict: bool, compile_after: int) -> None:
        self._module, self._strict, self._compile_after = module, strict, compile_after
        self._numbers = list(map(is_number, module.graph.find_nodes(op="placeholder")))
        self._plans: dict[Hashable, Callable[..., Any]] = {}
        self._calls = Counter[Hashable]()

    def run(self, *args: Any) -> Any:
        key = torch.get_num_threads(), *map(_signature, args, self._numbers)
        if key not in self._plans:
            if not self._is_worth_compiling(key):
                notice(f"demitasse: shapes vary, so each runs in PyTorch until it has come {self._compile_after} times")
                return self._module(*args)
            self._plans[key] = self._plan(args)
        return self._plans[key](*args)

    def _is_worth_compiling(self, key: Hashable) -> bool:
        if len(self._calls) > MOST_SHAPES:
            self._calls.clear()
        self._calls[key] += 1
        return len(self._plans) < (MOST_PLANS if self._calls[key] > self._compile_after else AT_ONCE)

    def _plan(self, args: Sequence[Any]) -> Any:
        try:
            cut = Partitioner(self._module, trace_graph(self._module, args), args)
        except DemitasseError as error:
            self._report(f"a whole graph, because of {error.cause}")
            return self._module
        if cut.lacking:
            self._report(", ".join(cut.lacking))
        return cut.module

    def _report(self, what: str) -> None:
        if self._strict:
            fix = 'leave out options={"strict": True}, or compute these outside the compiled module'
            raise DemitasseError("some operators would run in PyTorch", found=what, fix=fix)
        notice(f"demitasse leaves to PyTorch: {what}")


def _signature(x: Any, is_number: bool) -> Hashable:
    """What may differ between calls and matters to a plan. Dynamo's guards hold all else fixed."""
    if isinstance(x, torch.Tensor):
        return x.item() if is_number else (x.shape, x.stride())
    return x if isinstance(x, int | float) else None
