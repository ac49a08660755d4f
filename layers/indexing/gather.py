"""Layers that pick rows or elements by index, and the base of all layers that read indices."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np

from ...data import Feed
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, broadcast, equal, floor, load, where
from ...kernels.ir.layout import Array, Matrix, Shape
from ...kernels.ir.tensor import FLOAT
from ...kernels.ops.along import as_rows, exactly
from ...kernels.ops.indexed import MOST_PLACES, SparseRows, gather, scatter
from ...kernels.ops.moves import crop
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder, HostCall
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..dtypes import ANY, NUMBERS, Signature
from ..mirror import Storage
from ..node import Arrays, Clock, Exprs, Gradients, LoweredViews, Node, Parameter, Shapes, Views, register


class IndexReader(Node):
    """The base of layers that read a bottom as labels or indices. They refuse bad ones, which Caffe does not."""

    feed: Feed | None = None

    def use_feed(self, feed: Feed) -> None:
        self.feed = feed

    def sample(self, bottom: int, row: int, rows: int) -> str | None:
        """Say which sample a row of a bottom is from, if that comes straight from the net's data."""
        name = self.feed and self.feed.sample_in(self.spec.bottom[bottom], row, rows)
        return f"in {name}" if name else None

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        """For each bottom that holds only indices, by position: a count below which all are valid."""
        return {}

    def indices(
        self, values: Array, count: int, bottom: int, noun: str, of: str, fix: str | None = None, least: int = 0
    ) -> Array:
        """`values` as integers from `least` to `count` - 1. A refusal reads "`noun` 3 is not one of the 3 `of`"."""
        good = (values >= least) & (values < count) & (values == np.floor(values))
        if not good.all():
            raise self.error(
                f"{noun} {values[~good].flat[0]:g} is not one of the {count} {of}",
                f"bottom[{bottom}]",
                found=self.sample(bottom, np.argwhere(~good)[0, 0], len(values)) if values.ndim else None,
                expected=f"a whole number from {least} to {count - 1}",
                fix=fix,
            )
        return values.astype(np.intp)


def check_values(p: Builder, x: Expr, check: Callable[[Array], object]) -> None:
    """Have each forward pass show the values of `x` to `check`, which may raise. It suits small blobs."""
    stored = p.store(x)
    storage = cache(lambda: Storage(stored.buffer, stored.layout(stored.dims)))  # It has no memory yet.

    def run() -> None:
        check(storage().read(stored.dtype))

    p.add(HostCall("label check", run, reads=[stored]))


def check_indices(p: Builder, x: Expr, count: int, refuse: Callable[[Array], object]) -> None:
    """Have a kernel test that `x` holds whole numbers below `count`, and show it to `refuse` only if it does not."""
    stored = p.store(x, FLOAT)
    faults = p.store(p.sum(where((x >= 0) & (x < count) & equal(x, floor(x)), 0, 1)))

    def run() -> None:
        if faults.buffer.any():
            refuse(stored.read())

    p.add(HostCall("index check", run, reads=[stored, faults]))


@register("Embed")
class Embed(IndexReader):
    """y = W[index] + b for each index, in a new last axis. W is (input_dim, num_output)."""

    bottoms = (Port("indices", differentiable=False),)
    num_output = Attribute[int]("embed_param.num_output", required=True, at_least=1)
    input_dim = Attribute[int]("embed_param.input_dim", required=True, at_least=1)
    bias_term = Attribute[bool]("embed_param.bias_term")
    weight_filler = Attribute[pb.FillerParameter]("embed_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("embed_param.bias_filler")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        layout = Matrix((self.input_dim, self.num_output), self.input_dim, transposed=True)
        weights = Parameter("weights", layout, self.weight_filler)
        return [weights] + [Parameter("bias", (self.num_output,), self.bias_filler)] * self.bias_term

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [(*bottoms[0], self.num_output)]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {0: self.input_dim}

    def forward(self, inputs: Arrays) -> list[Array]:
        words, weights, *bias = inputs
        return [sum(bias, weights[self._rows(words)])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (words, weights, *bias), dy = inputs, top_diffs[0].reshape(-1, self.num_output)
        gradient = np.zeros_like(weights)
        np.add.at(gradient, self._rows(words).ravel(), dy)
        return [None, gradient, *(dy.sum(0) for _ in bias)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews | None:
        """Gather from an image whose pixels are the rows of W. Its channels are the last axis of the top."""
        if self.input_dim > MOST_PLACES:
            return None
        (words, *parameters), (top,) = inputs, self.reshape([inputs[0].shape])
        (weights, *bias), axes = (x.values for x in parameters), AxisMap.standard(top)
        axes = axes.with_channels(range(len(words.shape), len(top)))
        places = words.to(p, axes.resized((*words.shape, 1))).values
        check_values(p, places, self._rows)
        y = sum(bias, gather(p, weights, places, self.num_output))

        def backward(dys: Exprs) -> list[SparseRows | Expr | None]:
            dy = p.read_often(dys[0])
            return [None, SparseRows(dy, places), *(p.sum(dy) for _ in bias)]

        return LoweredViews([View(y, axes)], backward)

    def _rows(self, words: Array) -> Array:
        return self.indices(words, self.input_dim, 0, "index", "rows", "number the words from 0, or raise input_dim")


@register("GatherElements")
class GatherElements(IndexReader):
    """Each index picks one element along `axis`: for axis 1, y[i, j, k] = x[i, indices[i, j, k], k].

    The top has the shape of the indices, which on the other axes are no larger than x. A negative index counts from
    the end. This is PyTorch's `gather`.
    """

    bottoms = (Port("x"), Port("indices", differentiable=False))
    signatures = tuple(Signature(((dtype,), NUMBERS), (dtype,)) for dtype in ANY)
    pure = True
    axis = Attribute[int]("gather_elements_param.axis")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x, indices), axis = bottoms, self.resolved_axis(bottoms[0])
        if len(indices) != len(x) or np.delete(np.greater(indices, x), axis).any():
            expected = f'{len(x)} axes, and except along axis {axis} no more than "{self.spec.bottom[0]}", {x}'
            raise self.shape_error("the indices do not fit", 1, indices, expected)
        return [indices]

    def resolved_axis(self, x: Shape) -> int:
        return self.resolve_axis(self.axis, x, type(self).axis.path)

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: bottoms[0][self.axis]}

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.asarray(inputs[0][self._chosen(inputs)])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dx = np.zeros_like(inputs[0])
        np.add.at(dx, self._chosen(inputs), top_diffs[0])
        return [dx, None]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews | None:
        """With the axis as the pixels of an image, the indices are places."""
        (x, indices), axis = inputs, self.resolved_axis(inputs[0].shape)
        if (count := x.shape[axis]) > MOST_PLACES // 2:
            return None
        part, index_axes, top = self._layouts(x.shape, indices.shape, axis)
        index, corner, rows = indices.to(p, index_axes).values, (0,) * len(part), as_rows(part, [axis])
        check_indices(p, index + count, 2 * count, lambda values: self._checked(values - count, count))
        wrapped = load(p.store(where(index < 0, index + count, index), FLOAT))
        places = broadcast(wrapped, index.dims._replace(n=rows.dims.n))

        def fitted(view: View, shape: Shape) -> View:
            if view.shape == shape:
                return view
            return View.standard(crop(p, view.to_standard(p), view.shape, corner, shape), shape)

        def pick(values: Expr) -> Expr:
            return gather(p, fitted(x.holding(values), part).to(p, rows).values, places, rows.dims.c)

        def backward(dys: Exprs) -> list[View | None]:
            return [fitted(View(scatter(p, dys[0], places, rows.dims, adding=True), rows), x.shape), None]

        return LoweredViews([View(exactly(p, x.values, pick), top)], backward)

    def _layouts(self, x: Shape, indices: Shape, axis: int) -> tuple[Shape, AxisMap, AxisMap]:
        """The part of x that the indices reach, and how kernels see the indices and the top."""
        return (*indices[:axis], x[axis], *indices[axis + 1 :]), as_rows(indices, [axis]), as_rows(indices, [axis])

    def _chosen(self, inputs: Arrays) -> tuple[Any, ...]:
        x, indices = inputs
        places: list[Array] = list(np.indices(indices.shape, sparse=True))
        places[self.axis] = self._checked(indices, x.shape[self.axis])
        return tuple(places)

    def _checked(self, values: Array, count: int) -> Array:
        return self.indices(values, count, 1, "index", f"places along axis {self.axis}", least=-count)


@register("Gather")
class Take(GatherElements):
    """Each index picks a slice along `axis`: for axis 1, y[i, ..., k] = x[i, indices[...], k].

    The axes of the indices take the place of `axis`. A negative index counts from the end. This is NumPy's `take`
    and PyTorch's `index_select`. For the rows of a learned table, Embed is faster.
    """

    axis = Attribute[int]("gather_param.axis")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x, indices), axis = bottoms, self.resolved_axis(bottoms[0])
        return [(*x[:axis], *indices, *x[axis + 1 :])]

    def _layouts(self, x: Shape, indices: Shape, axis: int) -> tuple[Shape, AxisMap, AxisMap]:
        top = as_rows(self.reshape([x, indices])[0], range(axis, axis + len(indices)))
        return x, AxisMap.of(indices, [], [], range(len(indices))), top

    def _chosen(self, inputs: Arrays) -> tuple[Any, ...]:
        x, indices = inputs
        return *[slice(None)] * (self.axis % x.ndim), self._checked(indices, x.shape[self.axis])


@register("BatchReindex")
class BatchReindex(IndexReader):
    """y[i] = x[indices[i]], along the first axis. An index may repeat, and its gradients then add up."""

    bottoms = (Port("x"), Port("indices", differentiable=False))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, indices = bottoms
        if not x:
            raise self.shape_error("a scalar has no samples", 0, x, "at least one axis")
        if len(indices) != 1:
            raise self.shape_error("the indices must be a list", 1, indices, "one axis")
        return [(*indices, *x[1:])]

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        return {1: bottoms[0][0]}

    def forward(self, inputs: Arrays) -> list[Array]:
        return [inputs[0][self._chosen(inputs)]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dx = np.zeros_like(inputs[0])
        np.add.at(dx, self._chosen(inputs), top_diffs[0])
        return [dx, None]

    def _chosen(self, inputs: Arrays) -> Array:
        return self.indices(inputs[1], len(inputs[0]), 1, "index", "samples")


@register("Filter")
class Filter(Node):
    """Each top has those samples of its bottom whose value in the last bottom, the selector, is not 0.

    So the batch size of the tops changes from pass to pass, and may be 0. Before the first pass it is the bottoms'.
    """

    bottoms = (Port("x"), Port("x or selector", repeated=True))
    tops = (Port("y", repeated=True),)
    dynamic = True

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        self.bottom_ports[-1] = Port("selector", differentiable=False)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        expected = f"{len(bottoms) - 1}, one for each bottom but the selector"
        self.check_count("tops", "top", len(self.spec.top), [len(bottoms) - 1], expected)
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        *xs, selector = bottoms
        if not selector or prod(selector[1:]) != 1:
            raise self.shape_error("the selector must have one value for each sample", len(xs), selector, "(N, 1…)")
        for index, x in enumerate(xs):
            if x[:1] != selector[:1]:
                raise self.shape_error("the selector does not match the batch", index, x, f"{selector[0]} samples")
        return xs

    def forward(self, inputs: Arrays) -> list[Array]:
        if np.isnan(inputs[-1]).any():
            raise self.error("the selector holds a NaN", f"bottom[{len(inputs) - 1}]", expected="0 or another number")
        return [x[inputs[-1].ravel() != 0] for x in inputs[:-1]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        gradients = [np.zeros_like(x) for x in inputs[:-1]]
        for dx, dy in zip(gradients, top_diffs, strict=True):
            dx[inputs[-1].ravel() != 0] = dy
        return [*gradients, None]
