"""A node of an ONNX graph that is being imported."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ....kernels.ir.layout import Array, Shape
from ....proto import DemitasseError
from .classifier import Classifier


@dataclass
class Call:
    """One node, with each input as the name of a blob, as a constant, or None if it is left out."""

    net: Classifier
    node: onnx.NodeProto
    inputs: list[str | Array | None]
    opset: int
    readers: Counter[str]
    """How many nodes read each tensor."""

    @property
    def name(self) -> str:
        """PyTorch's "/layer1/layer1.0/conv1/Conv" becomes "layer1.0/conv1/Conv"."""
        return re.sub(r"([^/]+)/(?=\1\.)", "", self.node.name or self.node.output[0]).strip("/")

    @property
    def x(self) -> str:
        return self.blob(0)

    @property
    def shape(self) -> Shape:
        return self.net.shapes[self.x]

    def blob(self, index: int) -> str:
        if not isinstance(blob := self.inputs[index], str):
            raise DemitasseError(f"its input {index + 1} is a constant")
        return blob

    def constant(self, index: int) -> Array:
        if not isinstance(array := self.inputs[index], np.ndarray):
            raise DemitasseError(f"its input {index + 1} is not a constant")
        return array

    def weights(self) -> list[Array]:
        """All inputs but the first."""
        return [self.constant(i).astype(np.float32) for i, each in enumerate(self.inputs) if i and each is not None]

    def get(self, name: str, default: Any, index: int | None = None) -> Any:
        """An attribute, which later versions of the operator may take as the input at `index`."""
        if index and index < len(self.inputs) and self.inputs[index] is not None:
            return self.constant(index).tolist()
        return next((onnx.helper.get_attribute_value(a) for a in self.node.attribute if a.name == name), default)

    def axis(self, axis: int) -> int:
        if axis in (0, -len(self.shape)):
            raise DemitasseError("it works along the batch")
        return range(len(self.shape))[axis]

    def input_shapes(self) -> list[Shape]:
        return [self.net.shapes[x] if isinstance(x, str) else x.shape for x in self.inputs if x is not None]

    def describe(self) -> str:
        """Its inputs and attributes, for an error."""
        attributes = ", ".join(each.name for each in self.node.attribute)
        return f"inputs of shapes {', '.join(map(str, self.input_shapes()))}" + f", with {attributes}" * bool(
            attributes
        )

    def add(self, kind: str, *bottoms: str, **settings: Any) -> str:
        """A layer on these bottoms, or on the first input."""
        return self.net.add(kind, self.name, *(bottoms or [self.x]), **settings)
