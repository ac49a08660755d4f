"""Flatten and Reshape: the same values in the same order, under another shape."""

from math import prod

from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..dtypes import MOVES
from ..node import Arrays, Attribute, Gradients, LoweredViews, Node, Shapes, Views, register


class Reshaping(Node):
    """A layer that keeps the values and their order. A subclass only says what the shape of the top is."""

    signatures = MOVES
    pure = True

    def forward(self, inputs: Arrays) -> list[Array]:
        return [inputs[0].reshape(self.reshape([inputs[0].shape])[0])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [top_diffs[0].reshape(inputs[0].shape)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        return LoweredViews([inputs[0].reshaped(self.reshape([inputs[0].shape])[0])], lambda dys: dys)


@register("Flatten")
class Flatten(Reshaping):
    """The axes from `axis` to `end_axis`, both included, become one."""

    axis = Attribute[int]("flatten_param.axis")
    end_axis = Attribute[int]("flatten_param.end_axis")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        first = self.resolve_axis(self.axis, x, "flatten_param.axis")
        last = self.resolve_axis(self.end_axis, x, "flatten_param.end_axis")
        if last < first:
            raise self.error("end_axis comes before axis", "flatten_param.end_axis", found=f"axes {first} to {last}")
        return [(*x[:first], prod(x[first : last + 1]), *x[last + 1 :])]


@register("Reshape")
class Reshape(Reshaping):
    """`num_axes` axes from `axis` on are replaced by `shape`, in which 0 copies an axis and -1 takes what is left.

    A negative `axis` counts from past the end, so -1 appends.
    """

    shape = Attribute[pb.BlobShape]("reshape_param.shape")
    axis = Attribute[int]("reshape_param.axis")
    num_axes = Attribute[int]("reshape_param.num_axes", at_least=-1)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), dims, field = bottoms, list(self.shape.dim), "reshape_param.shape"
        if dims.count(-1) > 1 or min(dims, default=0) < -1:
            raise self.error("the shape is not valid", field, found=f"{dims}", expected="sizes, 0s and at most one -1")
        first = self.axis if self.axis >= 0 else len(x) + 1 + self.axis
        stop = len(x) if self.num_axes == -1 else first + self.num_axes
        if not 0 <= first <= stop <= len(x):
            expected = f"room for axis {self.axis} and num_axes {self.num_axes}"
            raise self.shape_error("the axes to replace are not all there", 0, x, expected)
        if 0 in dims[len(x) - first :]:
            raise self.shape_error("a 0 in the shape has no axis to copy", 0, x, f"an axis for each 0 of {dims}")
        top = [*x[:first], *(dim or x[first + index] for index, dim in enumerate(dims)), *x[stop:]]
        whole, known = (abs(prod(filter(None, shape))) for shape in (x, top))  # a batch may be empty
        if -1 in top and whole % known == 0:
            top[top.index(-1)] = whole // known if all(x) or not all(top) else 0
        if -1 in top or prod(top) != prod(x):
            raise self.error(
                "the shape does not hold the values of the bottom",
                field,
                found=f'{tuple(top)} for "{self.spec.bottom[0]}", which is {x}',
                expected=f"{prod(x)} values in all",
                fix="write 0 for an axis that stays as it is, such as the batch, and -1 for one that takes the rest",
            )
        return [tuple(top)]
