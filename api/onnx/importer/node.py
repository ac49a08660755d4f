"""An ONNX node, as the translation of its operator sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ....common.errors import DemitasseError
from ....kernels.ir.layout import Array, Shape
from ....layers.dtypes import DType
from ....nets.importing.symbols import Operand
from ....nets.importing.weight import Weight

_FLOATS, _INTEGERS = ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16"), ("INT8", "INT16", "INT32", "INT64")
_TYPES = {
    "BOOL": DType.BOOL,
    **dict.fromkeys(_FLOATS, DType.FLOAT32),
    **dict.fromkeys([*_INTEGERS, *(f"U{name}" for name in _INTEGERS)], DType.INT32),
}
_NEED_WEIGHTS = "BatchNormalization", "Conv", "ConvTranspose", "GRU", "LSTM", "RNN"


def is_uniform(values: Array) -> bool:
    return values.size > 0 and values.flat[0] == values.flat[-1] and bool(np.all(values == values.flat[0]))


def type_name(number: int) -> str:
    return onnx.TensorProto.DataType.Name(number) if number in onnx.TensorProto.DataType.values() else f"{number}"


def blob_type(onnx_type: int | str) -> DType:
    """The type of the blobs that stand for one of ONNX's."""
    name = onnx_type if isinstance(onnx_type, str) else type_name(onnx_type)
    if name not in _TYPES:
        raise DemitasseError(f"the type {name} is not supported")
    return _TYPES[name]


@dataclass
class OnnxNode:
    """A node being imported. An input that is left out is None."""

    node: onnx.NodeProto
    opset: int
    producer: str
    inputs: list[Operand | None]
    values: list[Array | None]
    """Of each input that depends on none of the model's. It may be a weight, or computed from some."""
    used: list[bool]
    """For each output, whether anything reads it."""
    as_weight: Callable[[str, bool], Operand]
    """What `weight` gives for an input, by its name."""

    @property
    def kind(self) -> str:
        return self.node.op_type

    @property
    def x(self) -> Operand:
        return self.input(0)

    @property
    def shape(self) -> Shape:
        return self.x.shape

    @property
    def operands(self) -> list[Operand]:
        return [x for x in self.inputs if x is not None]

    def optional(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int) -> Operand:
        if (x := self.optional(index)) is None:
            raise LookupError(index)
        return x

    def constant(self, index: int) -> Array:
        if (array := self.values[index]) is None:
            raise DemitasseError(f"its input {index + 1} must be a constant, and not depend on the model's inputs")
        return array

    def weight(self, index: int) -> Operand:
        """An input in a place that holds weights, where stored floats learn unless the model says otherwise.

        One that is computed from weights is folded into a new weight, if the operator's layer needs one.
        """
        return self.as_weight(self.node.input[index], self.kind in _NEED_WEIGHTS)

    def optional_weight(self, index: int) -> Operand | None:
        return None if self.optional(index) is None else self.weight(index)

    def fixed(self, index: int) -> Operand:
        """An input in a place that holds no weights."""
        return x.values if isinstance(x := self.input(index), Weight) else x

    def get(self, name: str, default: Any, index: int | None = None) -> Any:
        """An attribute, which later versions of the operator may take as the input at `index`."""
        if index and self.optional(index) is not None:
            return self.constant(index).tolist()
        given = (
            onnx.helper.get_attribute_value(each) for each in self.node.attribute if each.name == name and each.type
        )
        value = next(given, default)
        return value.decode() if isinstance(value, bytes) else value

    def choice(self, name: str, choices: dict[Any, Any]) -> Any:
        """What an attribute's value stands for. The first choice is its default."""
        if (value := self.get(name, next(iter(choices)))) not in choices:
            raise DemitasseError(f'its {name} "{value}" is not supported', expected=", ".join(map(str, choices)))
        return choices[value]

    def axes(self, default: Any = None) -> list[int]:
        return list(np.ravel(self.get("axes", default, 1)).tolist())

    def describe(self) -> str:
        """Describe the node's inputs and attributes, for an error."""
        attributes = ", ".join(each.name for each in self.node.attribute)
        shapes = ", ".join(str(x.shape) for x in self.operands)
        return f"inputs of shapes {shapes}" + (f", with {attributes}" if attributes else "")


Translation = Callable[[OnnxNode], Operand | list[Operand]]
"""Gives a node's outputs, or the first of them."""
