"""What runs a part of a graph, and how one is chosen."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable

from ...layers.mirror import Storage
from ...proto import DemitasseError
from ..graph.steps import Value

_NAMES = ("kernels", "reference")

Advance = Callable[[int], None]
"""Hears, throughout a backward pass, from which offset on it will not touch the gradient arena again."""


class Engine(ABC):
    """Runs one part at one set of shapes. It knows nothing of blobs."""

    inputs: dict[Value, Storage]
    seeds: dict[Value, Storage]
    """Where the caller puts the data of the inputs, and the gradients of the outputs. No pass changes them."""

    @abstractmethod
    def forward(self) -> None:
        """Compute the tops of the steps on the branches taken."""

    @abstractmethod
    def repeat(self) -> None:
        """A forward pass that leaves the statistics alone."""

    @abstractmethod
    def backward(self, accumulate: bool, advance: Advance | None = None) -> None:
        """Compute the wanted gradients. Those of parameters are added to the arena's if `accumulate`."""

    @abstractmethod
    def data(self, value: Value) -> Storage:
        """Of a value that the part shows, after a forward pass."""

    @abstractmethod
    def diff(self, value: Value) -> Storage:
        """Of a value whose gradient the part shows, after a backward pass."""


def choose_engine(name: str | None) -> str:
    """The engine that the caller names, or else the environment, or else the default."""
    chosen = name or os.environ.get("DEMITASSE_ENGINE") or "kernels"
    if chosen not in _NAMES:
        where = "" if name else " in DEMITASSE_ENGINE"
        raise DemitasseError(f'unknown engine "{chosen}"{where}', expected=" or ".join(_NAMES))
    return chosen
