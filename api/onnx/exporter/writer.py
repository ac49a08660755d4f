"""An ONNX graph, written one layer at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from ....kernels.ir.layout import Array
from ....nets.graph.rewrites.ops import Names
from ....nets.graph.steps import Step, Value

Extents = tuple[int | None, ...]
"""A shape, with None for an axis that follows the batch size."""
Operand = str | ArrayLike
"""The name of a tensor, or the values of a float32 constant."""
Translation = Callable[["GraphWriter", Any], str | Sequence[str]]
"""Writes the operators of a layer, and gives the names of its tops."""

TRANSLATIONS: dict[str, Translation] = {}


def translates(*kinds: str) -> Callable[[Translation], Translation]:
    def add(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(kinds, translation))
        return translation

    return add


class GraphWriter:
    """Collects the ONNX nodes and constants of a net, layer by layer. Every blob becomes a float32 tensor."""

    def __init__(self, extents: Mapping[Value, Extents], names: Names) -> None:
        self.extents, self.names = extents, names
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        self.tensors: dict[Value, str] = {}
        self.affines: dict[Value, tuple[str, str]] = {}
        """The scale and shift of each BatchNormalization that a Scale layer may still fill in."""
        self.step: Step
        self._layer_names = Names([""])

    @property
    def bottoms(self) -> list[str]:
        return [self.tensors[bottom] for bottom in self.step.bottoms]

    @property
    def parameters(self) -> list[Array]:
        pairs = zip(self.step.parameters, self.step.declared, strict=True)
        return [blob.data_mirror.read().reshape(declared.shape) for blob, declared in pairs]

    @property
    def x(self) -> str:
        return self.bottoms[0]

    @property
    def before(self) -> Extents:
        """The shape of the current layer's first bottom."""
        return self.extents[self.step.bottoms[0]]

    @property
    def after(self) -> Extents:
        """The shape of the current layer's first top."""
        return self.extents[self.step.tops[0]]

    def write(self, step: Step, translation: Translation) -> None:
        """Translate one layer, and give its name to the last operator written."""
        self.step, start = step, len(self.nodes)
        tops = translation(self, step.node)
        self.tensors.update(zip(step.tops, [tops] if isinstance(tops, str) else tops, strict=True))
        for node in self.nodes[start:][-1:]:
            node.name = self._layer_names.fresh(step.node.name)

    def op(self, kind: str, /, *inputs: Operand, **attributes: Any) -> str:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, count: int, kind: str, /, *inputs: Operand, **attributes: Any) -> list[str]:
        """Add an operator with `count` outputs, and return their names."""
        names = self.named(inputs)
        outputs = [self.names.fresh(f"{self.step.node.name}/{kind}") for _ in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def named(self, operands: Sequence[Operand]) -> list[str]:
        return [each if isinstance(each, str) else self.constant(each) for each in operands]

    def constant(self, values: ArrayLike, dtype: type = np.float32) -> str:
        name = self.names.fresh(f"{self.step.node.name}/constant")
        self.constants[name] = np.asarray(values, dtype)
        return name

    def integers(self, values: Sequence[int] | int) -> str:
        return self.constant(values, np.int64)

    def reshape(self, x: str, before: Extents, after: Extents) -> str:
        if before == after:
            return x
        if after.count(None) > 1:
            raise self._tied_to_batch()
        return self.op("Reshape", x, self.integers([-1 if extent is None else extent for extent in after]))

    def zeros(self, like: str, axis: int, rest: Sequence[int]) -> str:
        """Add a tensor of zeros, whose shape is that axis of `like` followed by `rest`."""
        shape = self.op("Concat", self.op("Shape", like, start=axis, end=axis + 1), self.integers(rest), axis=0)
        return self.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.zeros(1, np.float32)))

    def fixed(self, extents: Extents) -> list[int]:
        """Return extents as constants for an operator, refusing any that follow the batch size."""
        if None in extents:
            raise self._tied_to_batch()
        return [extent for extent in extents if extent is not None]

    def refuse(self, what: str) -> Exception:
        return self.step.node.error(f"{what} cannot be exported to ONNX")

    def _tied_to_batch(self) -> Exception:
        return self.step.node.error("cannot be exported with a free batch size", fix="give --batch-size")


def merged(extents: Extents) -> int | None:
    """Return the extent of these axes flattened into one, or None if it follows the batch size."""
    return None if None in extents else int(np.prod(np.array(extents, np.int64)))
