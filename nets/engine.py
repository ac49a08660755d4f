"""What runs a graph, and how one is chosen."""

import importlib
import os
from collections.abc import Mapping
from typing import Protocol

from ..layers.blob import Blob
from ..proto import DemitasseError
from .completion import GradientListener
from .graph import Graph
from .parameters import Parameters

_ENGINES = {"kernels": (".kernel_engine", "KernelEngine"), "reference": (".reference_engine", "ReferenceEngine")}


class Engine(Protocol):
    """Runs one graph at one set of shapes. The net packs the mirrors before each pass and refreshes them after."""

    def __init__(self, graph: Graph, parameters: Parameters, kept: Mapping[str, Blob]) -> None:
        """Bind the mirrors of the `kept` blobs to storage that no pass reuses for anything else.

        A blob's data shows the last value of its name and feeds the first; its diff shows the first and feeds the
        last. A mirror left unbound reads as zeros, or as what the user wrote.
        """

    def forward(self) -> None:
        """Compute every top from those of the source layers, which stay as they are."""

    def backward(self, accumulate: bool, listener: GradientListener | None = None) -> None:
        """Compute the wanted gradients from those of the graph's ends, which stay as they are.

        The gradients of parameters are added to what the arena holds if `accumulate`, and replace it otherwise.
        The `listener` hears of them as they become complete.
        """


def choose_engine(name: str | None) -> str:
    """The engine that the caller names, or else the environment, or else the default."""
    chosen = name or os.environ.get("DEMITASSE_ENGINE") or "kernels"
    if chosen not in _ENGINES:
        where = "" if name else " in DEMITASSE_ENGINE"
        raise DemitasseError(f'unknown engine "{chosen}"{where}', expected=" or ".join(_ENGINES))
    return chosen


def engine_class(name: str) -> type[Engine]:
    """Imported on first use, since LLVM is slow to load."""
    module, attribute = _ENGINES[name]
    found: type[Engine] = getattr(importlib.import_module(module, __package__), attribute)
    return found
