"""Scale, Bias and Axpy: multiplication by a smaller blob, and addition of one."""

from typing import ClassVar

from ...kernels.ir.expr import Expr, Operand, as_expr
from ...kernels.ir.layout import Layout, Shape
from ...proto import caffe_pb2 as pb
from ..elementwise import Broadcasting
from ..node import Attribute, Exprs, Parameter, Port, Shapes, register


class _Affine(Broadcasting):
    """The base of Scale and Bias. The operand is the second bottom if there is one, and otherwise a parameter."""

    operand: ClassVar[str]
    axis: Attribute[int]
    num_axes: Attribute[int]

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.small_shape = bottoms[1] if bottoms[1:] else self._learned_shape(bottoms[0])
        self.declared = self.parameters(Layout(self.small_shape))[len(bottoms) - 1 :]
        return self.declared

    def parameters(self, layout: Layout) -> list[Parameter]:
        """The operand, and any others of its shape."""
        raise NotImplementedError

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x = bottoms[0]
        for shape in [*bottoms[1:], *(parameter.shape for parameter in self.declared)]:
            first = self.first_axis(x, shape)
            if x[first : first + len(shape)] != shape:
                cause = f"the {self.operand} does not fit the bottom"
                raise self.shape_error(cause, 0, x, f"{shape} from axis {first} on")
        return [x]

    def first_axis(self, x: Shape, small: Shape) -> int:
        """The axis of x that the operand's first lines up with."""
        return self.resolve_axis(self.axis, x, f"{self.operand}_param.axis") if small else 0

    def small_axes(self, bottoms: Shapes) -> range:
        small = bottoms[1] if bottoms[1:] else self.small_shape
        first = self.first_axis(bottoms[0], small)
        return range(first, first + len(small))

    def learns_per_channel(self, x: Shape) -> bool:
        return len(self.spec.bottom) == 1 and self.small_axes([x]) == range(1, 2)

    def _learned_shape(self, x: Shape) -> Shape:
        if not self.num_axes:
            return ()
        rest = x[self.resolve_axis(self.axis, x, f"{self.operand}_param.axis") :]
        if self.num_axes > len(rest):
            expected = f"{self.num_axes} axes from axis {self.axis} on"
            raise self.shape_error("num_axes reaches past the last axis", 0, x, expected)
        return rest if self.num_axes == -1 else rest[: self.num_axes]


@register("Scale")
class Scale(_Affine):
    """y = x * scale + bias, where scale and bias match the axes of x from `axis` on, and repeat along the others.

    The scale is the second bottom if there is one, and otherwise a parameter of `num_axes` axes that starts at 1.
    """

    bottoms = (Port("x"), Port("scale", optional=True))
    operand = "scale"
    axis = Attribute[int]("scale_param.axis")
    num_axes = Attribute[int]("scale_param.num_axes", at_least=-1)
    filler = Attribute[pb.FillerParameter | None]("scale_param.filler", optional=True)
    bias_term = Attribute[bool]("scale_param.bias_term")
    bias_filler = Attribute[pb.FillerParameter]("scale_param.bias_filler")

    def parameters(self, layout: Layout) -> list[Parameter]:
        scale = Parameter("scale", layout, self.filler or {"value": 1})
        return [scale] + [Parameter("bias", layout, self.bias_filler)] * self.bias_term

    def formula(self, xs: Exprs) -> Expr:
        x, scale, *bias = xs
        return sum(bias, x * scale)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        x, scale, *bias = xs
        return [dy * scale, dy * x, *(dy for _ in bias)]

    def channel_affine(self, parameters: Exprs, x: Shape) -> tuple[Expr, Operand] | None:
        return (parameters[0], parameters[1] if self.bias_term else 0) if self.learns_per_channel(x) else None


@register("Bias")
class Bias(_Affine):
    """y = x + bias, where the bias matches the axes of x from `axis` on, and repeats along the others.

    The bias is the second bottom if there is one, and otherwise a parameter of `num_axes` axes.
    """

    bottoms = (Port("x"), Port("bias", optional=True))
    operand = "bias"
    axis = Attribute[int]("bias_param.axis")
    num_axes = Attribute[int]("bias_param.num_axes", at_least=-1)
    filler = Attribute[pb.FillerParameter]("bias_param.filler")

    def parameters(self, layout: Layout) -> list[Parameter]:
        return [Parameter("bias", layout, self.filler)]

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] + xs[1]

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy, dy]

    def channel_affine(self, parameters: Exprs, x: Shape) -> tuple[Expr, Operand] | None:
        return (as_expr(1), parameters[0]) if self.learns_per_channel(x) else None


@register("Axpy")
class Axpy(Broadcasting):
    """a * x + y, where a has one value for each channel of each image: (N, C) or (N, C, 1, 1). From SENet's Caffe."""

    bottoms = (Port("a"), Port("x"), Port("y"))
    tops = (Port("z"),)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        a, x, y = bottoms
        if y != x:
            raise self.shape_error("bottom shapes differ", 2, y, f'{x}, like "{self.spec.bottom[1]}"')
        if a[:2] != x[:2] or set(a[2:]) - {1}:
            raise self.shape_error("the scale does not fit", 0, a, f"{x[:2]}, perhaps followed by axes of 1")
        return [x]

    def small_axes(self, bottoms: Shapes) -> range:
        return range(2)

    def formula(self, xs: Exprs) -> Expr:
        a, x, y = xs
        return x * a + y

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        a, x, _ = xs
        return [dy * x, dy * a, dy]
