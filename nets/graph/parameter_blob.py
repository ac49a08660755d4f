"""One parameter, and its place in a net's arenas."""

from __future__ import annotations

import copy
import math

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array, round_up
from ...layers.blob import Blob
from ...layers.mirror import Mirror, MirrorGroup
from ...layers.node import Node, Parameter

ALIGNMENT = 256
"""Each parameter starts at a multiple of this many floats, so that a pass over an arena can go in such pieces."""


class ParameterBlob(Blob):
    """One parameter, however many layers share it. It takes `size` floats from `offset` on, in both arenas."""

    values: Array
    gradients: Array
    """Its part of each arena, flat. Floats that the layout does not use are zero."""

    def __init__(self, name: str, declared: Parameter, offset: int, data: MirrorGroup, diffs: MirrorGroup) -> None:
        super().__init__(name, declared.shape, data, diffs)
        self.layout, self.statistic = declared.layout, declared.statistic
        self.offset, self.size = offset, round_up(math.prod(self.layout.stored), ALIGNMENT)
        self._multipliers: dict[str, float] = {}
        self._shared: Array | None = None
        self._plain: tuple[int, Array] | None = None

    @property
    def lr_mult(self) -> float:
        return 0.0 if self.statistic else self._multipliers.get("lr_mult", 1.0)

    @property
    def decay_mult(self) -> float:
        return 0.0 if self.statistic else self._multipliers.get("decay_mult", 1.0)

    def reshape(self, *dims: int) -> None:
        if dims != self.shape:
            raise DemitasseError(f'cannot reshape the parameter "{self.name}"', fix="change its layer's settings")

    def stored_in(self, arena: Array) -> Array:
        """This parameter's part of an arena, such as a solver's history, in the shape that `layout` packs."""
        return arena[self.offset : self.offset + math.prod(self.layout.stored)].reshape(self.layout.stored)

    def plain(self) -> Array:
        """A copy of the values in logical order. It is made again only if they, or the copy, may have changed."""
        version = self.data_mirror.group.version
        if self.statistic or not self._plain or self._plain[0] != version:  # Layers write to statistics.
            self._plain = version, self.data_mirror.read()
        return self._plain[1]

    def place(self, values: Array, gradients: Array) -> None:
        part = slice(self.offset, self.offset + self.size)
        self.values, self.gradients = values[part], gradients[part]
        self.data_mirror.bind(self.stored_in(values), self.layout)
        self.diff_mirror.bind(self.stored_in(gradients), self.layout)

    def share_values(self, other: Blob) -> None:
        """Have the values of a blob outside these arenas from now on, whichever of the two is written to.

        Both treat the one array as a script's, and convert it to their layouts at each pass.
        """
        self._shared = other.data_mirror.owner()
        self.data_mirror.follow(self._shared)

    def vacate(self) -> ParameterBlob:
        """Hand the place in the arenas to a new blob, and keep the present values apart, for whoever holds this one."""
        heir, values = copy.copy(self), self.data_mirror.owner()
        self.data_mirror, self.diff_mirror, self._shared = Mirror(self.shape), Mirror(self.shape), None
        self.data_mirror.follow(values)
        return heir

    def adopt_multipliers(self, node: Node, index: int) -> None:
        """Take `lr_mult` and `decay_mult` from a layer. Layers that share the parameter and set one must agree."""
        for field, value in node.spec.param[index].ListFields():
            if field.name not in ("lr_mult", "decay_mult"):
                continue
            path = f"param[{index}].{field.name}"
            if not math.isfinite(value):
                raise node.error(f"{field.name} is not finite", path)
            if self.statistic and value and field.name == "lr_mult":
                node.warn("lr_mult has no effect on statistics", "param")
            if (earlier := self._multipliers.setdefault(field.name, value)) != value:
                expected = f'{earlier:g}, as for "{self.name}"'
                raise node.error(
                    f"a shared parameter has another {field.name}", path, found=f"{value:g}", expected=expected
                )
