"""The base of layers that are a formula of their bottoms, element by element."""

from collections.abc import Sequence

from ..kernels.builder import Builder
from ..kernels.expr import Expr, evaluate, given
from ..kernels.layout import Array, Shape
from .declarations import Fusion
from .node import Lowered, Node


class Elementwise(Node):
    """A subclass states its formula and derivatives once, and both engines use that statement."""

    fusion = Fusion.ELEMENTWISE

    def formula(self, xs: Sequence[Expr]) -> Expr:
        raise NotImplementedError

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        """One for each bottom. Prefer `y` to `xs`: the next layer usually needs it anyway, so it costs no memory."""
        raise NotImplementedError

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        for index, shape in enumerate(bottoms):
            if shape != bottoms[0]:
                raise self.shape_error(
                    "bottom shapes differ",
                    index,
                    shape,
                    expected=f'{bottoms[0]}, like "{self.spec.bottom[0]}"',
                    fix="check num_output, stride and pad of the layers that make them",
                )
        return [bottoms[0]]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [evaluate(self.formula([given(x) for x in inputs]))]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        gradients = self.gradients([given(x) for x in inputs], given(tops[0]), given(top_diffs[0]))
        return [evaluate(gradient) for gradient in gradients]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        y = self.formula(inputs)
        return Lowered([y], lambda dys: self.gradients(inputs, y, p.settle(dys[0]) if inputs[1:] else dys[0]))
