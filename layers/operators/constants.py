"""Operators that make values from their settings."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...kernels.codegen.random import fractions
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import as_expr, broadcast, floor, rounded, uniform
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..dtypes import ANY, FLOATS, DType, Signature
from ..node import Arrays, Attribute, Exprs, Fusion, Lowered, Node, Port, Shapes, register


class Generated(Node):
    fusion = Fusion.ELEMENTWISE
    tops = (Port("y", differentiable=False),)

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        allowed = [signature.tops[0] for signature in self.signatures]
        self.dtype = self.read_dtype(self.spec.dtype or "float32", "dtype", allowed)
        return [self.dtype]

    def checked_shape(self, shape: pb.BlobShape, field: str) -> Shape:
        if any(extent < 1 for extent in shape.dim):
            raise self.error("the top is empty", field, found=f"{tuple(shape.dim)}", expected="1 or more on each axis")
        return tuple(shape.dim)


@register("Const")
class Const(Generated):
    """A constant of the layer's `dtype`: one `value` for all elements, or one for each.

    Without a `shape` it is a scalar, or a vector if there are several values.
    """

    bottoms = ()
    signatures = tuple(Signature((), (dtype,)) for dtype in DType)
    pure = True
    shape = Attribute[pb.BlobShape | None]("const_param.shape", optional=True)
    value = Attribute[tuple[float, ...]]("const_param.value", required=True, finite=False)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        field, count = "const_param.value", len(self.value)
        if not self.dtype.is_float and (wrong := np.flatnonzero(self._values() != self.value)).size:
            raise self.error(f"a value is no {self.dtype}", field, found=f"{self.value[wrong[0]]:.12g}")
        if self.shape is None:
            return [(count,) if count > 1 else ()]
        shape = self.checked_shape(self.shape, "const_param.shape")
        self.check_count("values", field, count, (1, prod(shape)), f"1 or {prod(shape)}")
        return [shape]

    def forward(self, inputs: Arrays) -> list[Array]:
        values, (shape,) = self._values(), self.reshape([])
        return [np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered | None:
        values, (shape,) = self._values(), self.reshape([])
        if self.dtype is DType.INT32 and abs(values).max() > 2**24:  # The constants of kernels are float32.
            return None
        if len(values) == 1:
            return Lowered([broadcast(as_expr(values[0]), Dims.of(shape))])
        return Lowered([p.constant(values.reshape(shape))])

    def _values(self) -> Array:
        return rounded(np.array(self.value), self.dtype.numpy)


@register("Uniform")
class Uniform(Generated):
    """Fresh draws from [0, 1) for each pass, in the layer's `dtype`: of the given `shape`, or of a bottom's.

    Ranks draw different values. Without either shape, the top is a scalar.
    """

    bottoms = (Port("like", optional=True, differentiable=False),)
    signatures = tuple(Signature((ANY,), (dtype,)) for dtype in FLOATS)
    shape = Attribute[pb.BlobShape]("uniform_param.shape")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if bottoms and self.spec.uniform_param.HasField("shape"):
            raise self.error("a shape and a bottom are both given", "uniform_param.shape", fix="keep one of them")
        return [bottoms[0] if bottoms else self.checked_shape(self.shape, "uniform_param.shape")]

    def forward(self, inputs: Arrays) -> list[Array]:
        (shape,) = self.reshape([x.shape for x in inputs])
        return [np.asarray(np.floor(fractions(self.key(prod(shape)), shape) * self._steps) / self._steps)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        (shape,) = self.reshape(bottoms)
        u = uniform(self.lower_key(p, prod(shape)), AxisMap.standard(shape))
        return Lowered([u if self.dtype is DType.FLOAT32 else floor(u * self._steps) * (1 / self._steps)])

    @property
    def _steps(self) -> int:
        """How many different draws there are. The type holds each exactly, so none rounds up to 1."""
        return {DType.FLOAT16: 2**11, DType.BFLOAT16: 2**8}.get(self.dtype, 2**24)


@register("ContinuationIndicator")
class ContinuationIndicator(Generated):
    """Markers for recurrent layers whose sequences all start with the pass: (time_step, batch_size), 0 and then 1."""

    bottoms = ()
    signatures = (Signature((), (DType.FLOAT32,)),)
    time_step = Attribute[int]("continuation_indicator_param.time_step", required=True, at_least=1)
    batch_size = Attribute[int]("continuation_indicator_param.batch_size", required=True, at_least=1)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [(self.time_step, self.batch_size)]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [(np.indices((self.time_step, self.batch_size))[0] > 0).astype(np.float32)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        return Lowered([p.constant(self.forward([])[0])])
