"""Activations with a corner or a step: ReLU and its variants, AbsVal, Clip and Threshold."""

from ...kernels.ir.expr import Expr, as_expr, exp, maximum, sign, where
from ...kernels.ir.layout import Shape
from ...proto import caffe_pb2 as pb
from ..elementwise import Broadcasting, Elementwise, absolute, clip
from ..node import Attribute, Exprs, Parameter, Shapes, register


@register("ReLU")
class ReLU(Elementwise):
    """y = x where x > 0, and negative_slope * x elsewhere."""

    negative_slope = Attribute[float]("relu_param.negative_slope")

    def formula(self, xs: Exprs) -> Expr:
        (x,) = xs
        return where(x > 0, x, x * self.negative_slope) if self.negative_slope else maximum(x, 0)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        positive = (y if self.negative_slope >= 0 else xs[0]) > 0
        return [where(positive, dy, dy * self.negative_slope if self.negative_slope else 0)]


@register("PReLU")
class PReLU(Broadcasting):
    """y = x where x > 0, and slope * x elsewhere (He et al., 2015).

    The slope is learned, for each channel or once if `channel_shared`. Without a `filler` it starts at 0.25.
    """

    filler = Attribute[pb.FillerParameter | None]("prelu_param.filler", optional=True)
    channel_shared = Attribute[bool]("prelu_param.channel_shared")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.slope_shape = () if self.channel_shared else bottoms[0][1:2]
        return [Parameter("slope", self.slope_shape, self.filler or {"value": 0.25})]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if len(x) < 2:
            raise self.shape_error("the bottom has no channels", 0, x, "(N, C, ...)")
        if self.slope_shape not in ((), x[1:2]):
            raise self.shape_error("the bottom no longer fits the slopes", 0, x, f"{self.slope_shape[0]} channels")
        return [x]

    def small_axes(self, bottoms: Shapes) -> range:
        return range(1, 1 + len(self.slope_shape))

    def formula(self, xs: Exprs) -> Expr:
        x, slope = xs
        return where(x > 0, x, x * slope)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        x, slope = xs
        return [where(x > 0, dy, dy * slope), where(x > 0, 0, dy * x)]


@register("ELU")
class ELU(Elementwise):
    """y = x where x > 0, and alpha * (exp(x) - 1) elsewhere (Clevert et al., 2016)."""

    alpha = Attribute[float]("elu_param.alpha")

    def formula(self, xs: Exprs) -> Expr:
        (x,) = xs
        return where(x > 0, x, (exp(x) - 1) * self.alpha)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [where((y if self.alpha >= 0 else xs[0]) > 0, dy, dy * (y + self.alpha))]


@register("AbsVal")
class AbsVal(Elementwise):
    """y = |x|. The gradient at 0 is 0."""

    def formula(self, xs: Exprs) -> Expr:
        return absolute(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * sign(xs[0])]


@register("Clip")
class Clip(Elementwise):
    """y = x, held between `min` and `max`. The gradient passes where min <= x <= max."""

    low = Attribute[float]("clip_param.min", required=True)
    high = Attribute[float]("clip_param.max", required=True)

    def setup(self, bottoms: Shapes) -> None:
        if self.low > self.high:
            raise self.error("min is above max", "clip_param.min", found=f"min {self.low:g}, max {self.high:g}")

    def formula(self, xs: Exprs) -> Expr:
        return clip(xs[0], self.low, self.high)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [where((xs[0] >= self.low) & (xs[0] <= self.high), dy, 0)]


@register("Threshold")
class Threshold(Elementwise):
    """y = 1 where x > threshold, and 0 elsewhere. The gradient is 0; Caffe has none."""

    threshold = Attribute[float]("threshold_param.threshold")

    def formula(self, xs: Exprs) -> Expr:
        return where(xs[0] > self.threshold, 1, 0)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [as_expr(0)]
