"""Reading the settings of a GxM node, and making layers and errors that point at its lines."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ...common.errors import DemitasseError, suggestion
from .. import caffe_pb2 as pb
from ..origins import move_lines
from . import gxm_pb2 as gxm

Pair: TypeAlias = tuple[int, int]  # Height and width.


class GxmNode:
    """A GxM node, with the block that holds the settings of its type."""

    def __init__(self, node: gxm.NodeParameter, block: str) -> None:
        self.node, self.block = node, block
        self.settings: Any = getattr(node, block)

    def error(self, cause: str, field: str | None = None, **details: Any) -> DemitasseError:
        """An error at this node. `field` is a path from the node."""
        return DemitasseError(cause, at=self.node, field=field, **details)

    def layer(self, kind: str, **fields: Any) -> pb.NodeParameter:
        """A layer of ours. Errors in its settings point at the lines of those that have the same names here."""
        layer = pb.NodeParameter(name=self.node.name, type=kind, origin=self.node.origin, **fields)
        if block := next((name for name in fields if name.endswith("_param")), None):
            move_lines(layer.origin, self.block, block)
        return layer

    def pair(self, name: str, stem: str | None = None, inner: str | None = None) -> Pair:
        """Read a height and width from the list `name`, or else from `stem`_h and `stem`_w, within block `inner`."""
        settings, stem = getattr(self.settings, inner) if inner else self.settings, stem or name
        values = getattr(settings, name)
        if len(values) > 2:
            field = ".".join(filter(None, (self.block, inner, name)))
            raise self.error(f"too many values of {name}", field, expected="one, or a height and a width")
        if values:
            return values[0], values[-1]
        return getattr(settings, f"{stem}_h", 1), getattr(settings, f"{stem}_w", 1)

    @property
    def is_bfloat16(self) -> bool:
        """Whether the node stores its output so. The retired DFP16 counts as float32."""
        kind = getattr(self.settings, "data_type", gxm.FLOAT)
        if kind not in (gxm.FLOAT, gxm.BF16, gxm.DFP16):
            field, found = f"{self.block}.data_type", gxm.DataType.Name(kind)
            raise self.error("this data_type is not supported", field, found=found, expected="FLOAT or BF16")
        return kind == gxm.BF16


def choose_from(word: str, choices: list[str]) -> dict[str, Any]:
    """The details of an error about a word that is none of the choices."""
    return {"found": f'"{word}"', "expected": ", ".join(choices), "fix": suggestion(word, choices)}


def per_axis(pair: Sequence[int], both: str, stem: str, *, listed: bool = False) -> dict[str, Any]:
    """Caffe's fields for a height and a width: one where they are equal."""
    if pair[0] == pair[1]:
        return {both: [pair[0]] if listed else pair[0]}
    return {f"{stem}_h": pair[0], f"{stem}_w": pair[1]}


def window_fields(*sizes: Sequence[int], listed: bool = False) -> dict[str, Any]:
    """Caffe's fields for a kernel, a stride and a pad. A convolution has them `listed`."""
    fields = zip(sizes, ("kernel_size", "stride", "pad"), ("kernel", "stride", "pad"), strict=True)
    return {name: value for each in fields for name, value in per_axis(*each, listed=listed).items()}
