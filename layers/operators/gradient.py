"""Operators whose backward pass is another operator."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..dtypes import FLOATS, alike
from ..node import Lowered, Node
from ..registry import layer_types, make_spec


def gradient_node(node: Node, kind: str, **settings: Any) -> Any:
    """A layer of the type `kind`, outside any graph, to do the backward pass of `node`."""
    cls = layer_types()[kind]
    spec = make_spec(kind, node.name, [port.name for port in cls.bottoms], ["dx"], settings)
    return cls(spec, node.phase, node.clock)


class Linear(Node):
    """A linear map of one bottom, whose gradient is its transpose: the layer of the type `transpose`."""

    signatures = alike(FLOATS)
    pure = True
    transpose: ClassVar[str]

    def transpose_settings(self, x: Shape) -> dict[str, Any]:
        return {}

    def lower_top(self, p: Builder, x: Expr, shape: Shape) -> Expr:
        raise NotImplementedError

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        shape = inputs[0].shape
        return [self._transposed(shape).forward(top_diffs)[0].reshape(shape)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        (x,), (shape,), (top,) = inputs, bottoms, self.reshape(bottoms)
        transposed = self._transposed(shape)
        return Lowered(
            [self.lower_top(p, x, shape)], lambda dys: [reshape(p, transposed.lower_top(p, dys[0], top), x.dims)]
        )

    def _transposed(self, x: Shape) -> "Linear":
        node: Linear = gradient_node(self, self.transpose, **self.transpose_settings(x))
        return node
