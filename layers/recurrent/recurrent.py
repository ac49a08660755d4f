"""What LSTM and RNN share: their settings, their hidden state, and the walk through time in both directions."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from ...kernels.codegen.window import PlaneWindow
from ...kernels.ir.expr import Expr, as_expr, broadcast, equal, evaluate, given, load, tanh, where
from ...kernels.ir.layout import Array, Dims, Filters, Shape
from ...kernels.ir.tensor import Tensor
from ...kernels.ops import moves
from ...kernels.ops.convolution.geometry import Geometry
from ...kernels.ops.convolution.passes import ConvolutionPasses
from ...kernels.ops.scan import Scan, State
from ...kernels.plan.builder import Builder, HostCall
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..node import Arrays, Clock, Exprs, Gradients, Lowered, Node, Parameter, Shapes

T = TypeVar("T")

_SCRATCH = 1 << 16
"""Values of one state, over several steps, for which NumPy works out derivatives at once."""


class _Inputs(NamedTuple, Generic[T]):
    """A layer's bottoms and parameters, or their gradients. The lists are empty where it has no such thing."""

    x: T
    cont: T
    static: Sequence[T]
    initial: Sequence[T]
    w_x: T
    bias: T
    w_static: Sequence[T]
    w_h: T
    head: Sequence[T]

    def in_order(self) -> list[T]:
        return [*self[:2], *self.static, *self.initial, self.w_x, self.bias, *self.w_static, self.w_h, *self.head]


def continued(x: Expr, cont: Expr) -> Expr:
    """x * cont, where a new sequence forgets even inf and NaN."""
    return where(equal(cont, 0), 0, x * cont)


class Recurrent(Node):
    """Each step computes z = W_x x + bias + W_static static + W_h (cont * h), and from it the new states, h first."""

    bottoms = (Port("x"), Port("cont", differentiable=False), Port("static or state", optional=True, repeated=True))
    tops = (Port("y"), Port("state", optional=True, repeated=True))
    num_output = Attribute[int]("recurrent_param.num_output", required=True, at_least=1)
    weight_filler = Attribute[pb.FillerParameter]("recurrent_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("recurrent_param.bias_filler")
    expose_hidden = Attribute[bool]("recurrent_param.expose_hidden")

    gates: ClassVar[int]
    """Parts of z, each of `num_output` values."""
    states: ClassVar[int]
    has_head: ClassVar[bool] = False
    """The top is tanh(W_o h + b_o), and not h itself."""

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        self.hidden, self.exposed = HiddenState(clock), self.states * self.expose_hidden
        self.statics = len(spec.bottom) - 2 - self.exposed
        fix = "give states as bottoms and tops if expose_hidden is true, and otherwise not"
        if self.statics not in (0, 1):
            expected = f"x, cont, perhaps a static input, and {self.exposed} states"
            raise self.error(
                "wrong number of bottoms", "bottom", found=f"{len(spec.bottom)}", expected=expected, fix=fix
            )
        if len(spec.top) != 1 + self.exposed:
            expected = f"y and {self.exposed} states"
            raise self.error("wrong number of tops", "top", found=f"{len(spec.top)}", expected=expected, fix=fix)

    @staticmethod
    def cell(z: Exprs, others: Exprs, cont: Expr) -> list[Expr]:
        """The new states, from the gates and the old states other than h."""
        raise NotImplementedError

    @staticmethod
    def advance(z: Array, others: Array, states: Array) -> None:
        """`cell` in NumPy, since evaluating formulas step by step is slow. `others` are already multiplied by cont."""
        raise NotImplementedError

    @staticmethod
    def cell_gradients(z: Exprs, others: Exprs, cont: Expr, dy: Exprs) -> list[Expr]:
        """The gradients of the gates and then of `others`, from those of the new states."""
        raise NotImplementedError

    @property
    def carried(self) -> list[Array]:
        return self.hidden.get()

    @carried.setter
    def carried(self, states: list[Array]) -> None:
        self.hidden.set(states)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        size, width = self.num_output, self.gates * self.num_output
        self.widths = self._widths(bottoms)

        def weights(name: str, *shape: int) -> Parameter:
            return Parameter(name, Filters(shape), self.weight_filler)

        head = [weights("output weights", size, size), Parameter("output bias", (size,), self.bias_filler)]
        return [
            weights("weights", width, self.widths[0]),
            Parameter("bias", (width,), self.bias_filler),
            *(weights("static weights", width, inputs) for inputs in self.widths[1:]),
            weights("hidden weights", width, size),
            *head * self.has_head,
        ]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, cont = bottoms[:2]
        if len(x) < 3:
            raise self.shape_error("too few axes", 0, x, "(steps, streams, ...)", "put a Reshape layer before this one")
        if cont != x[:2]:
            raise self.shape_error("cont does not fit x", 1, cont, f"{x[:2]}, a value for each step of each stream")
        if self.statics and (len(bottoms[2]) < 2 or bottoms[2][0] != x[1]):
            raise self.shape_error("the static input does not fit x", 2, bottoms[2], f"({x[1]}, ...), for the streams")
        for index, width, declared in zip((0, 2), self._widths(bottoms), self.widths, strict=False):
            if width != declared:
                expected = f"{declared} values for each stream"
                raise self.shape_error("the bottom no longer fits the weights", index, bottoms[index], expected)
        state = (1, x[1], self.num_output)
        for index in range(2 + self.statics, len(bottoms)):
            if bottoms[index] != state:
                raise self.shape_error("the state does not fit", index, bottoms[index], f"{state}")
        return [(*x[:2], self.num_output), *[state] * self.exposed]

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * (self.gates * (self.widths[0] + self.num_output) + self.has_head * self.num_output)

    def forward(self, inputs: Arrays) -> list[Array]:
        a = self._named(inputs)
        _, states = self._walk(a)
        if not self.exposed:
            self.hidden.arrays(states[-1].shape)[1] = states[-1]
        h = states[1:, 0]
        return [np.tanh(h @ a.head[0].T + a.head[1]) if a.head else h, *states[-1, : self.exposed, None]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        a, dh, dhead = self._named(inputs), top_diffs[0], []
        z, states = self._walk(a)
        if a.head:
            do = dh * (1 - tops[0] ** 2)
            dh, dhead = do @ a.head[0], [_outer(do, states[1:, 0]), do.sum(axis=(0, 1))]
        later, dz = np.concatenate(top_diffs[1:]) if self.exposed else np.zeros_like(states[0]), np.empty_like(z)
        cont, span, whole = (
            a.cont[..., None],
            max(_SCRATCH // max(dh[0].size, 1), 1),
            (a.cont == 1).all(axis=1).tolist(),
        )
        by_gate = np.moveaxis(dz.reshape(*z.shape[:2], self.gates, self.num_output), 2, 1)
        for first in reversed(range(0, len(z), span)):
            part = slice(first, min(first + span, len(z)))
            derivatives = self._derivatives(z[part], states[part], cont[part])
            for t in reversed(range(part.start, part.stop)):
                later[0] += dh[t]
                gradients = (derivatives[t - first] * later).sum(axis=1)
                by_gate[t], later[1:] = gradients[: self.gates], gradients[self.gates :]
                later[0] = dz[t] @ a.w_h
                if not whole[t]:
                    later = _continued(later, cont[t])
        before, over_time = _continued(states[:-1, 0], cont), dz.sum(axis=0)
        return _Inputs[Array | None](
            x=(dz @ a.w_x).reshape(a.x.shape),
            cont=None,
            static=[(over_time @ w).reshape(a.static[0].shape) for w in a.w_static],
            initial=[*later[: self.exposed, None]],
            w_x=_outer(dz, a.x),
            bias=over_time.sum(axis=0),
            w_static=[_outer(over_time, static) for static in a.static],
            w_h=_outer(dz, before),
            head=dhead,
        ).in_order()

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        """Each pass is a loop over time. Every product but W_h h takes all the steps at once."""
        a, (steps, streams), size = self._named(inputs), bottoms[1], self.num_output
        rows, state, width = steps * streams, Dims(streams, size), self.gates * size
        x, cont = moves.reshape(p, a.x, Dims(rows, self.widths[0])), moves.reshape(p, a.cont, Dims(rows))
        static = [moves.reshape(p, each, Dims(streams, self.widths[1])) for each in a.static]
        of_x, of_h, *of_static = (MatrixProduct(p, weights, width) for weights in (a.w_x, a.w_h, *a.w_static))
        fixed = _stored(p, [of_static[0].forward(each) for each in static])
        if self.exposed:
            initial, ends = [moves.reshape(p, each, state) for each in a.initial], []
        else:
            shape = (self.states, streams, size)
            p.add(HostCall("state", partial(self.hidden.begin, shape), reads=[]))
            starts, ends = ([Tensor(state, plain=True, memory=m) for m in side] for side in self.hidden.arrays(shape))
            initial = [*map(load, starts)]
        scan = Scan(p, steps, streams)
        from_x, go = scan.over(of_x.forward(x) + a.bias), scan.over(cont)
        states = [State(scan, each) for each in initial]
        with scan.step():
            old_h, *others = (each.old for each in states)
            total = sum(fixed, of_h.forward(continued(old_h, go)) + from_x)
            z = _stored(p, moves.cut(p, total, [state] * self.gates, 1))
            for each, new in zip(states, self.cell(z, others, go), strict=True):
                each.set(new)
        finals = [each.final() for each in states]
        if ends:
            p.write(dict(zip(ends, finals, strict=True)))
        y = h = moves.images_of(p, states[0].history(), streams, rows)
        if a.head:
            of_head = MatrixProduct(p, a.head[0], size)
            y = p.read_often(tanh(of_head.forward(h) + a.head[1]))

        def backward(dys: Exprs) -> list[Expr | None]:
            dh, dhead = moves.reshape(p, dys[0], y.dims), []
            if a.head:
                do = p.read_often(dh * (1 - y * y))
                dh, dhead = of_head.data_gradient(do), [of_head.weight_gradient(h, do), p.sum(do)]
            later = [moves.reshape(p, dy, state) for dy in dys[1:]] or [broadcast(as_expr(0), state)] * self.states
            kept = [*map(scan.stacked, z)], [each.history() for each in states[1:]]
            dz, dinitial = self._back_through_time(of_h, *kept, cont, dh, later)
            before = continued(moves.images_of(p, states[0].history(), 0, rows), cont)
            over_time = [
                moves.reshape(p, p.sum(moves.reshape(p, dz, Dims(steps, streams * width))), Dims(streams, width))
                for _ in static
            ]
            return _Inputs[Expr | None](
                x=moves.reshape(p, of_x.data_gradient(dz), a.x.dims),
                cont=None,
                static=[moves.reshape(p, of_static[0].data_gradient(each), a.static[0].dims) for each in over_time],
                initial=[moves.reshape(p, dx, each.dims) for dx, each in zip(dinitial, a.initial, strict=False)],
                w_x=of_x.weight_gradient(x, dz),
                bias=p.sum(dz),
                w_static=[of_static[0].weight_gradient(static[0], each) for each in over_time],
                w_h=of_h.weight_gradient(before, dz),
                head=dhead,
            ).in_order()

        tops = zip([y, *finals], self.reshape(bottoms), strict=False)
        return Lowered([moves.reshape(p, top, Dims.of(shape)) for top, shape in tops], backward)

    def _back_through_time(
        self, of_h: "MatrixProduct", z: Exprs, others: Exprs, cont: Expr, dh: Expr, dfinal: Exprs
    ) -> tuple[Expr, list[Expr]]:
        """The gradients of z at every step and of the initial states, from those of h at every step and of the final.

        A turn of the loop takes a step's product and then the cell of the step before, so that the two are one kernel.
        """
        p, streams = of_h.p, dfinal[0].dims.n
        earlier, sequences = cont.dims.n // streams - 1, [cont, dh, *z, *others]

        def through_cell(later: Exprs, go: Expr, from_top: Expr, *kept: Expr) -> list[Expr]:
            dy = [later[0] + from_top, *later[1:]]
            gradients = _stored(p, self.cell_gradients(kept[: self.gates], kept[self.gates :], go, dy))
            return [moves.concatenate(p, gradients[: self.gates]), *gradients[self.gates :]]

        def through_product(go: Expr, dz: Expr, *dothers: Expr) -> list[Expr]:
            return [continued(of_h.data_gradient(dz), go), *dothers]

        scan = Scan(p, earlier, streams, reverse=True)
        slices, next_go = [*map(scan.over, sequences)], scan.over(cont, start=1)
        last = [moves.images_of(p, each, earlier * streams, streams) for each in sequences]
        states = [State(scan, each) for each in through_cell(dfinal, *last)]
        with scan.step():
            later = through_product(next_go, *(each.old for each in states))
            for each, new in zip(states, through_cell(later, *slices), strict=True):
                each.set(new)
        first_go = moves.images_of(p, cont, 0, streams)
        return states[0].history(), through_product(first_go, *(each.final() for each in states))

    def _widths(self, bottoms: Shapes) -> list[int]:
        """How many values a stream has in a step of x, and in the static input."""
        return [prod(bottoms[0][2:]), *(prod(shape[1:]) for shape in bottoms[2 : 2 + self.statics])]

    def _named(self, inputs: Sequence[T]) -> _Inputs[T]:
        (x, cont, *more), (w_x, bias, *weights) = inputs[: len(self.spec.bottom)], inputs[len(self.spec.bottom) :]
        n = self.statics
        return _Inputs(x, cont, more[:n], more[n:], w_x, bias, weights[:n], weights[n], weights[n + 1 :])

    def _derivatives(self, z: Array, states: Array, cont: Array) -> Array:
        """The derivatives of each new state by each gate and by each old state other than h, for several steps.

        They are (steps, gates + others, states, streams, size): `cell_gradients` is linear in the states' gradients.
        """
        others = [given(_continued(states[:, index], cont)) for index in range(1, self.states)]
        gates, units = [*map(given, np.split(z, self.gates, axis=2))], np.eye(self.states).tolist()
        columns = [self.cell_gradients(gates, others, as_expr(1), [*map(as_expr, unit)]) for unit in units]
        return np.moveaxis(np.array([[*map(evaluate, row)] for row in zip(*columns, strict=True)], z.dtype), 2, 0)

    @np.errstate(over="ignore")  # The sigmoid of a very negative number is 1 / inf.
    def _walk(self, a: _Inputs[Array]) -> tuple[Array, Array]:
        """The gates at each step, and the states before each step and after the last."""
        steps, streams = a.cont.shape
        z = (a.x.reshape(steps * streams, -1) @ a.w_x.T + a.bias).reshape(steps, streams, -1)
        for static, weights in zip(a.static, a.w_static, strict=True):
            z += static.reshape(streams, -1) @ weights.T
        states = np.empty((steps + 1, self.states, streams, self.num_output), z.dtype)
        if not self.exposed:
            self.hidden.begin(states.shape[1:])
        states[0] = np.concatenate(a.initial) if self.exposed else self.hidden.arrays(states.shape[1:])[0]
        for t, whole in enumerate((a.cont == 1).all(axis=1).tolist()):
            old = states[t] if whole else _continued(states[t], a.cont[t, :, None])
            z[t] += old[0] @ a.w_h.T
            self.advance(z[t], old[1:], states[t + 1])
        return z, states


def _stored(p: Builder, xs: Exprs) -> list[Expr]:
    return [load(p.store(x)) for x in xs]


def _continued(x: Array, cont: Array) -> Array:
    """`continued` in NumPy."""
    kept: Array = np.where(cont == 0, 0, x) * cont
    return kept


def _outer(dy: Array, x: Array) -> Array:
    """The gradient of the weights of a product over the last axis of dy."""
    rows = dy.reshape(-1, dy.shape[-1])
    dw: Array = rows.T @ x.reshape(len(rows), -1)
    return dw


class HiddenState:
    """The states that a layer keeps between passes: a pass reads `start` and writes `end`.

    A pass may be repeated, so only a new one moves `end` to `start`.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._arrays: dict[Shape, Array] = {}
        """Kernels planned for a shape hold the addresses of its arrays."""
        self._shape: Shape | None = None
        self._begun: int | None = None

    def arrays(self, shape: Shape) -> Array:
        """`start` and `end`, for states of (count, streams, size)."""
        if shape not in self._arrays:
            self._arrays[shape] = np.zeros((2, *shape), np.float32)
        return self._arrays[shape]

    def begin(self, shape: Shape) -> None:
        """Start a pass. Another number of streams starts from zeros."""
        start, end = arrays = self.arrays(shape)
        if shape != self._shape:
            arrays.fill(0)
        elif self._begun != self._clock.passes:
            start[...] = end
        self._shape, self._begun = shape, self._clock.passes

    def get(self) -> list[Array]:
        """Copies of the states that the next pass starts from."""
        return [] if self._shape is None else list(self.arrays(self._shape)[1].copy())

    def set(self, states: list[Array]) -> None:
        self._shape, self._begun = np.shape(states) if states else None, None
        if self._shape:
            self.arrays(self._shape)[1] = states


class MatrixProduct:
    """y = x W', for any number of rows. W lies as `layout.Filters` has it."""

    def __init__(self, p: Builder, weights: Expr, outputs: int) -> None:
        self.p, self.weights, self.inputs, self.outputs = p, p.store(weights), weights.dims.h, outputs
        self._by_rows: dict[int, ConvolutionPasses] = {}

    def forward(self, x: Expr) -> Expr:
        return self._passes(x.dims.n).forward(x)

    def data_gradient(self, dy: Expr) -> Expr:
        return self._passes(dy.dims.n).data_gradient(dy)

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        return self._passes(x.dims.n).weight_gradient(x, dy)

    def _passes(self, rows: int) -> ConvolutionPasses:
        if rows not in self._by_rows:
            geometry = Geometry(rows, 1, self.inputs, self.outputs, PlaneWindow.pointwise(Dims()))
            self._by_rows[rows] = ConvolutionPasses(self.p, geometry, self.weights, reused=True)
        return self._by_rows[rows]
