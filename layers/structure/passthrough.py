"""Layers that compute nothing: Split hands a blob on, Parameter shows a parameter, and Silence ends a blob."""

from functools import reduce

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..dtypes import ANY, MOVES, Signature
from ..node import (
    Arrays,
    Attribute,
    Exprs,
    Gradients,
    Lowered,
    LoweredViews,
    Node,
    Parameter,
    Port,
    Shapes,
    Views,
    register,
)
from .reshape import Reshaping


@register("Split")
class Split(Node):
    """Every top is the bottom, whose gradient is the sum of theirs. A net inserts one wherever a blob is read twice."""

    tops = (Port("y", repeated=True),)
    signatures = MOVES
    pure = True

    def forward(self, inputs: Arrays) -> list[Array]:
        return [inputs[0]] * len(self.spec.top)

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [reduce(np.add, top_diffs)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        p.read_often(inputs[0].values)
        return LoweredViews([inputs[0]] * len(self.spec.top), lambda dys: [sum(dys[1:], dys[0])])


@register("Parameter")
class LearnedBlob(Reshaping):
    """The top is a parameter of this `shape`, which starts as `filler` says, or as zeros."""

    bottoms = signatures = ()
    pure = False
    shape = Attribute[pb.BlobShape]("parameter_param.shape")
    filler = Attribute[pb.FillerParameter]("parameter_param.filler")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        if min(self.shape.dim, default=1) < 1:
            found, expected = f"{list(self.shape.dim)}", "at least 1 on each axis"
            raise self.error("the shape is empty", "parameter_param.shape", found=found, expected=expected)
        return [Parameter("values", tuple(self.shape.dim), self.filler)]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [tuple(self.shape.dim)]


@register("Silence")
class Silence(Node):
    """Reads its bottoms and does nothing, so that they are not outputs of the net."""

    bottoms = (Port("x", repeated=True),)
    tops = ()
    signatures = (Signature((ANY,), ()),)
    pure = True

    def forward(self, inputs: Arrays) -> list[Array]:
        return []

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [np.zeros_like(x) for x in inputs]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        return Lowered([])
