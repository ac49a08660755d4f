"""Changing a blob's type."""

from collections.abc import Sequence

from ...kernels.ir.expr import Expr, cast
from ..declarations import Attribute
from ..dtypes import ANY, DType, Signature
from ..elementwise import Elementwise
from ..registry import register


@register("Cast")
class Cast(Elementwise):
    """x in the type `dst_type`. The gradient passes unchanged between floats, and not at all otherwise.

    Floats round to the nearest. int32 rounds towards zero and stops at the ends of its range; NaN gives 0. bool is
    whether x differs from 0.
    """

    signatures = tuple(Signature((ANY,), (dtype,)) for dtype in DType)
    dst_type = Attribute[str]("cast_param.dst_type", required=True)

    @property
    def target(self) -> DType:
        return self.read_dtype(self.dst_type, "cast_param.dst_type")

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        if self.spec.HasField("dtype") and self.spec.dtype.lower() != self.target:
            raise self.error("dtype and dst_type differ", "dtype", fix="remove dtype")
        return [self.target]

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return cast(xs[0], self.target.numpy)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [dy]
