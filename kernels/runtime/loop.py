"""Calls that a program repeats, each time on other slices of their tensors."""

from dataclasses import dataclass, field

import numpy as np

from ..codegen.kernel import Call
from ..ir.layout import Array
from ..ir.tensor import Tensor


@dataclass(eq=False)
class Loop:
    """Runs its calls in order, `turns` times. The memory plan and the program see it as one op."""

    turns: int
    calls: list[Call] = field(default_factory=list)
    cursors: dict[Tensor, range] = field(default_factory=dict)
    """Views that move, with the number of the slice of their parent that they are at each turn.

    A slice has the view's images. Numbers wrap around, so a parent of two slices holds only the last two values.
    """
    frees: list[Tensor] = field(default_factory=list)
    """What is dead after the last turn, by the memory plan."""

    @property
    def title(self) -> str:
        return f"loop of {' and '.join(dict.fromkeys(call.kernel.title for call in self.calls))}"

    @property
    def operations(self) -> int:
        return self.turns * sum(call.kernel.operations for call in self.calls)

    @property
    def traffic(self) -> int:
        return sum(tensor.nbytes for tensor in self.reads + self.writes)

    @property
    def reads(self) -> list[Tensor]:
        return self._swept([tensor for call in self.calls for tensor in call.reads])

    @property
    def writes(self) -> list[Tensor]:
        return self._swept([tensor for call in self.calls for tensor in call.writes])

    def cursor(self, tensor: Tensor) -> Tensor | None:
        """The cursor that the tensor is, or lies in."""
        return tensor if tensor in self.cursors else tensor.parent and self.cursor(tensor.parent)

    def shifts(self, cursor: Tensor) -> Array:
        """The bytes to add to a cursor's address at each turn."""
        slices = self.cursors[cursor]
        offsets = slice_offset(cursor, np.arange(slices.start, slices.stop, slices.step))
        return np.asarray((offsets - cursor.offset) * cursor.dtype.itemsize)

    def seek(self, turn: int) -> None:
        """Move the cursors themselves, for Python to see a turn's tensors."""
        for cursor, slices in self.cursors.items():
            cursor.offset = int(slice_offset(cursor, slices[turn]))

    def _swept(self, tensors: list[Tensor]) -> list[Tensor]:
        """The tensors, with each that moves replaced by the whole that it moves through."""
        return list(dict.fromkeys(((cursor := self.cursor(t)) and cursor.parent) or t for t in tensors))


def slice_offset(view: Tensor, number: int | Array) -> int | Array:
    """The `offset` at which a view of some images is that slice of its parent."""
    assert view.parent
    return number * view.dims.n % view.parent.dims.n * view.parent.image_stride
