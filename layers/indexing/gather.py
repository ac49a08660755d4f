"""Embed, BatchReindex and Filter, which pick rows, and the base of all layers that read indices."""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np

from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, as_expr, broadcast, equal, floor, where
from ...kernels.ir.layout import Array, Dims, Matrix, Shape
from ...kernels.ir.tensor import FLOAT
from ...kernels.ops.indexed import MOST_PLACES, gather, scatter
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder, HostCall
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..mirror import Storage
from ..node import Arrays, Clock, Exprs, Gradients, LoweredViews, Node, Parameter, Shapes, Views, register


class IndexReader(Node):
    """The base of layers that read a bottom as labels or indices. They refuse bad ones, which Caffe does not."""

    def index_limits(self, bottoms: Shapes) -> dict[int, int]:
        """For each bottom that holds only indices, by position: a count below which all are valid."""
        return {}

    def indices(self, values: Array, count: int, bottom: int, noun: str, of: str, fix: str | None = None) -> Array:
        """`values` as integers from 0 to `count` - 1. A refusal reads "`noun` 3 is not one of the 3 `of`"."""
        good = (values >= 0) & (values < count) & (values == np.floor(values))
        if not good.all():
            raise self.error(
                f"{noun} {values[~good].flat[0]:g} is not one of the {count} {of}",
                f"bottom[{bottom}]",
                expected=f"a whole number from 0 to {count - 1}",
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

        def backward(dys: Exprs) -> list[Expr | None]:
            dy, first = p.read_often(dys[0]), broadcast(as_expr(0), Dims(y.dims.n))
            dw = scatter(p, dy, places, weights.dims, adding=True, images=first, dtype=FLOAT)
            return [None, dw, *(p.sum(dy) for _ in bias)]

        return LoweredViews([View(y, axes)], backward)

    def _rows(self, words: Array) -> Array:
        return self.indices(words, self.input_dim, 0, "index", "rows", "number the words from 0, or raise input_dim")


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
