"""What the recurrent layers share: their ports, their directions, and every product that takes all steps at once."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from operator import add
from typing import ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...kernels.ir.expr import Expr, as_expr, broadcast, load, tanh
from ...kernels.ir.layout import Array, Dims, Filters, Shape
from ...kernels.ir.tensor import Tensor
from ...kernels.ops import moves
from ...kernels.ops.scan import Scan, State
from ...kernels.plan.builder import Builder, HostCall
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..node import Arrays, Clock, Exprs, Gradients, Lowered, Node, Parameter, Shapes
from .hidden_state import HiddenState
from .timeline import UNBROKEN, Timeline, slice_of

T = TypeVar("T")


class Weights(NamedTuple, Generic[T]):
    """The parameters of one direction, or their gradients. A list is empty where the layer has no such thing."""

    w_x: Sequence[T]
    bias: Sequence[T]
    w_static: Sequence[T]
    w_h: Sequence[T]
    hidden_bias: Sequence[T]
    peepholes: Sequence[T]
    head: Sequence[T]

    def in_order(self) -> list[T]:
        return [each for group in self for each in group]


class StepGradients(NamedTuple, Generic[T]):
    """The gradients of what the steps of one direction read."""

    drive: T
    initial: Sequence[T]
    w_h: T
    hidden_bias: Sequence[T]
    peepholes: Sequence[T] = ()


ThroughTime: TypeAlias = Callable[[T, Sequence[T]], StepGradients[T]]
"""The backward pass of the steps. It takes the gradients of h at every step, and of the final states."""


class _Direction(NamedTuple, Generic[T]):
    """The results of one direction. `backward` gives the gradients of x and any static input, then the others."""

    y: T
    finals: Sequence[T]
    backward: Callable[[T, Sequence[T]], tuple[Sequence[T], Sequence[T], Weights[T]]]


class Recurrent(Node):
    """Each step makes new states, h first, from the old ones and its *drive*: W_x x + bias + W_static static."""

    bottoms = (
        Port("x"),
        Port("cont", optional=True, differentiable=False),
        Port("static or state", optional=True, repeated=True),
    )
    tops = (Port("y"), Port("state", optional=True, repeated=True))
    num_output = Attribute[int]("recurrent_param.num_output", required=True, at_least=1)
    weight_filler = Attribute[pb.FillerParameter]("recurrent_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("recurrent_param.bias_filler")
    expose_hidden = Attribute[bool]("recurrent_param.expose_hidden")
    direction = Attribute[int]("recurrent_param.direction")
    bias_term = Attribute[bool]("recurrent_param.bias_term")
    hidden_bias_term = Attribute[bool]("recurrent_param.hidden_bias_term")

    gates: ClassVar[int]
    """Parts of the drive, each of `num_output` values."""
    states: ClassVar[int]
    peephole: bool | Attribute[bool] = False
    output_layer: bool | Attribute[bool] = False
    """The top is tanh(W_o h + b_o), and not h itself."""

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        self.hidden, self.exposed = HiddenState(clock), self.states * self.expose_hidden
        self.reversals = [[False], [True], [False, True]][self.direction]
        """Whether each direction runs from the last step to the first."""
        others = len(spec.bottom) - self.exposed
        if others not in (1, 2, 3):
            expected = f"x, perhaps cont and then a static input, and {self.exposed} states"
            fix = "give states as bottoms if expose_hidden is true, and otherwise not"
            raise self.error(
                "wrong number of bottoms", "bottom", found=f"{len(spec.bottom)}", expected=expected, fix=fix
            )
        self.marked, self.statics = others > 1, int(others > 2)
        if not self.marked:
            self.bottom_ports[1:] = [self.bottoms[-1]] * self.exposed
        allowed = range(1, 2 + self.states)
        self.check_count("tops", "top", len(spec.top), allowed, f"y, and up to {self.states} final states")

    def walk(self, drive: Array, cont: Array, initial: Array, w: Weights[Array]) -> tuple[Array, ThroughTime[Array]]:
        """The states before each step and after the last: (steps + 1, states, streams, size), and the way back.

        The drive and the markers are (steps, streams, …), in the order in which the steps run.
        """
        raise NotImplementedError

    def lower_steps(
        self, time: Timeline, scan: Scan, drive: Expr, cont: Expr, states: Sequence[State], w: Weights[Expr]
    ) -> ThroughTime[Expr]:
        """Lower the step of `scan`, which sets the states. `drive` is that of one step, and `cont` of all."""
        raise NotImplementedError

    @property
    def carried(self) -> list[Array]:
        return self.hidden.get()

    @carried.setter
    def carried(self, states: list[Array]) -> None:
        self.hidden.set(states)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.widths = self._widths(bottoms)
        directions = [self._declared("reverse " * index) for index in range(len(self.reversals))]
        self._group_sizes = [*map(len, directions[0])]
        return [parameter for each in directions for parameter in each.in_order()]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x = bottoms[0]
        if len(x) < 3:
            raise self.shape_error("too few axes", 0, x, "(steps, streams, ...)", "put a Reshape layer before this one")
        if self.marked and bottoms[1] != x[:2]:
            expected = f"{x[:2]}, a value for each step of each stream"
            fix = "set expose_hidden if it is an initial state" if len(bottoms[1]) == 3 and not self.exposed else None
            raise self.shape_error("cont does not fit x", 1, bottoms[1], expected, fix)
        if self.statics and (len(bottoms[2]) < 2 or bottoms[2][0] != x[1]):
            raise self.shape_error("the static input does not fit x", 2, bottoms[2], f"({x[1]}, ...), for the streams")
        for index, width, declared in zip((0, 2), self._widths(bottoms), self.widths, strict=False):
            if width != declared:
                expected = f"{declared} values for each stream"
                raise self.shape_error("the bottom no longer fits the weights", index, bottoms[index], expected)
        state = (len(self.reversals), x[1], self.num_output)
        for index in range(len(bottoms) - self.exposed, len(bottoms)):
            if bottoms[index] != state:
                raise self.shape_error("the state does not fit", index, bottoms[index], f"{state}")
        return [(*x[:2], state[0] * self.num_output), *[state] * (len(self.spec.top) - 1)]

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * (self.gates * (self.widths[0] + self.num_output) + self.output_layer * self.num_output)

    def split_bottoms(self, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """x with any static input, the markers if there are any, and the initial states if there are any."""
        x, *others = inputs[: len(self.spec.bottom)]
        first_state = self.marked + self.statics
        return [x, *others[self.marked : first_state]], others[: self.marked], others[first_state:]

    def split_parameters(self, parameters: Sequence[T]) -> list[Weights[T]]:
        """Those of each direction."""
        rest = iter(parameters)
        return [Weights(*([next(rest) for _ in range(size)] for size in self._group_sizes)) for _ in self.reversals]

    def forward(self, inputs: Arrays) -> list[Array]:
        ys, finals, _ = zip(*self._directions(inputs), strict=True)
        if self._carries(self.reversals[0]):
            self.hidden.arrays(finals[0].shape)[1] = finals[0]
        return [np.concatenate(ys, 2), *np.stack(finals, 1)[: len(self.spec.top) - 1]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        gradients, dys = [], np.split(top_diffs[0], len(self.reversals), 2)
        for index, direction in enumerate(self._directions(inputs)):
            dfinals = [each[index] for each in top_diffs[1:]] + [np.zeros_like(direction.finals[0])] * self.states
            gradients.append(direction.backward(dys[index], dfinals[: self.states]))
        return self._joined(gradients, np.stack)

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        """Each direction is a loop over time in each pass."""
        (steps, streams), count, size = bottoms[0][:2], len(self.reversals), self.num_output
        (sources, markers, initial), rows, state = self.split_bottoms(inputs), steps * streams, Dims(streams, size)
        xs = [moves.reshape(p, x, Dims(*dims)) for x, *dims in zip(sources, (rows, streams), self.widths, strict=False)]
        cont = moves.reshape(p, markers[0], Dims(rows)) if markers else UNBROKEN

        def of_direction(states: Exprs, index: int) -> list[Expr]:
            stacked = (moves.reshape(p, each, Dims(count * streams, size)) for each in states)
            given = [moves.images_of(p, each, index * streams, streams) for each in stacked]
            return given + [broadcast(as_expr(0), state)] * (self.states - len(given))

        directions = [
            self._lower_direction(Timeline(p, steps, streams, reverse), xs, cont, of_direction(initial, index), w)
            for index, (reverse, w) in enumerate(zip(self.reversals, self._weights(inputs), strict=True))
        ]

        def backward(dys: Exprs) -> list[Expr | None]:
            dy = moves.cut(p, moves.reshape(p, dys[0], Dims(rows, count * size)), [Dims(rows, size)] * count, 1)
            gradients = [each.backward(dy[i], of_direction(dys[1:], i)) for i, each in enumerate(directions)]
            pairs = zip(self._joined(gradients, partial(moves.stack, p)), inputs, strict=True)
            return [None if dx is None else moves.reshape(p, dx, x.dims) for dx, x in pairs]

        finals = [moves.stack(p, [each.finals[i] for each in directions]) for i in range(len(self.spec.top) - 1)]
        tops = zip([moves.concatenate(p, [each.y for each in directions]), *finals], self.reshape(bottoms), strict=True)
        return Lowered([moves.reshape(p, top, Dims.of(shape)) for top, shape in tops], backward)

    def _lower_direction(
        self, time: Timeline, xs: Exprs, cont: Expr, initial: Exprs, w: Weights[Expr]
    ) -> _Direction[Expr]:
        p, size, width, ends = time.p, self.num_output, self.gates * self.num_output, []
        products = [time.product(each, width, x.dims.n) for each, x in zip((*w.w_x, *w.w_static), xs, strict=True)]
        fixed = time.stored([products[1].forward(static) for static in xs[1:]])
        if self._carries(time.reverse):
            shape, dims = (self.states, time.streams, size), initial[0].dims
            p.add(HostCall("state", partial(self.hidden.begin, shape), reads=[]))
            starts, ends = ([Tensor(dims, plain=True, memory=m) for m in side] for side in self.hidden.arrays(shape))
            initial = [*map(load, starts)]
        scan, cont = Scan(p, time.steps, time.streams, reverse=time.reverse), time.markers(cont)
        drive = sum(fixed, slice_of(scan, sum(w.bias, products[0].forward(xs[0]))))
        states = [State(scan, each) for each in initial]
        through_time = self.lower_steps(time, scan, drive, cont, states, w)
        finals = [each.final() for each in states]
        if ends:
            p.write(dict(zip(ends, finals, strict=True)))
        y = h = time.after(states[0])
        if w.head:
            of_head = time.product(w.head[0], size, time.rows)
            y = p.read_often(tanh(of_head.forward(h) + w.head[1]))

        def backward(dh: Expr, dfinals: Exprs) -> tuple[Exprs, Exprs, Weights[Expr]]:
            dhead = []
            if w.head:
                do = p.read_often(dh * (1 - y * y))
                dh, dhead = of_head.data_gradient(do), [of_head.weight_gradient(h, do), p.sum(do)]
            d = through_time(dh, dfinals)
            dzs = [d.drive]
            for _ in fixed:
                over_time = p.sum(moves.reshape(p, d.drive, Dims(time.steps, time.streams * width)))
                dzs.append(moves.reshape(p, over_time, Dims(time.streams, width)))
            dxs = [each.data_gradient(dz) for each, dz in zip(products, dzs, strict=True)]
            dw = [each.weight_gradient(x, dz) for each, x, dz in zip(products, xs, dzs, strict=True)]
            dbias = [p.sum(d.drive) for _ in w.bias]
            return dxs, d.initial, Weights(dw[:1], dbias, dw[1:], [d.w_h], d.hidden_bias, d.peepholes, dhead)

        return _Direction(y, finals, backward)

    def _directions(self, inputs: Arrays) -> list[_Direction[Array]]:
        sources, markers, initial = self.split_bottoms(inputs)
        x, directions = sources[0], []
        cont, shape = (
            markers[0] if markers else np.ones(x.shape[:2], x.dtype),
            (self.states, x.shape[1], self.num_output),
        )
        for index, (reverse, w) in enumerate(zip(self.reversals, self._weights(inputs), strict=True)):
            start = np.stack([each[index] for each in initial]) if initial else np.zeros(shape, x.dtype)
            if self._carries(reverse):
                self.hidden.begin(shape)
                start[...] = self.hidden.arrays(shape)[0]
            directions.append(self._direction(sources, cont, start, w, reverse=reverse))
        return directions

    def _direction(
        self, sources: Arrays, cont: Array, initial: Array, w: Weights[Array], *, reverse: bool
    ) -> _Direction[Array]:
        (x, *statics), (steps, streams), order = sources, cont.shape, slice(None, None, -1 if reverse else 1)
        fixed = [static.reshape(streams, -1) @ each.T for static, each in zip(statics, w.w_static, strict=True)]
        drive = sum([*w.bias, *fixed], (x.reshape(steps * streams, -1) @ w.w_x[0].T).reshape(steps, streams, -1))
        if reverse:
            cont = np.concatenate([cont[1:], np.ones_like(cont[:1])])
        with np.errstate(over="ignore"):  # The sigmoid of a very negative number is 1 / inf.
            states, through_time = self.walk(drive[order], cont[order, :, None], initial, w)
        h = states[1:, 0][order]
        y = np.tanh(h @ w.head[0].T + w.head[1]) if w.head else h

        def backward(dh: Array, dfinals: Arrays) -> tuple[Arrays, Arrays, Weights[Array]]:
            dhead = []
            if w.head:
                do = dh * (1 - y * y)
                dh, dhead = do @ w.head[0], [outer(do, h), do.sum(axis=(0, 1))]
            d = through_time(dh[order], dfinals)
            dzs = d.drive[order], d.drive.sum(axis=0)
            triples = list(zip(sources, (*w.w_x, *w.w_static), dzs, strict=False))
            dxs = [(dz @ each).reshape(source.shape) for source, each, dz in triples]
            dw, dbias = [outer(dz, source) for source, _, dz in triples], [dzs[1].sum(axis=0) for _ in w.bias]
            return dxs, d.initial, Weights(dw[:1], dbias, dw[1:], [d.w_h], d.hidden_bias, d.peepholes, dhead)

        return _Direction(y, states[-1], backward)

    def _joined(
        self, gradients: Sequence[tuple[Sequence[T], Sequence[T], Weights[T]]], stack: Callable[[Sequence[T]], T]
    ) -> list[T | None]:
        """The gradients of the layer's inputs, from those of each direction."""
        sources, initial, weights = zip(*gradients, strict=True)
        dx, *dstatic = (reduce(add, parts) for parts in zip(*sources, strict=True))
        dinitial = [stack([each[state] for each in initial]) for state in range(self.exposed)]
        return [dx, *[None] * self.marked, *dstatic, *dinitial, *(dw for each in weights for dw in each.in_order())]

    def _carries(self, reverse: bool) -> bool:
        """Whether a direction starts from the states that the last pass left."""
        return self.marked and not self.exposed and not reverse

    def _weights(self, inputs: Sequence[T]) -> list[Weights[T]]:
        return self.split_parameters(inputs[len(self.spec.bottom) :])

    def _widths(self, bottoms: Shapes) -> list[int]:
        """How many values a stream has in a step of x, and in the static input."""
        return [prod(bottoms[0][2:]), *(prod(shape[1:]) for shape in bottoms[2 : 2 + self.statics])]

    def _declared(self, prefix: str) -> Weights[Parameter]:
        size, width = self.num_output, self.gates * self.num_output

        def weights(name: str, *shape: int) -> Parameter:
            return Parameter(prefix + name, Filters(shape), self.weight_filler)

        def bias(name: str, count: int) -> Parameter:
            return Parameter(prefix + name, (count,), self.bias_filler)

        return Weights(
            w_x=[weights("weights", width, self.widths[0])],
            bias=[bias("bias", width)] * self.bias_term,
            w_static=[weights("static weights", width, inputs) for inputs in self.widths[1:]],
            w_h=[weights("hidden weights", width, size)],
            hidden_bias=[bias("hidden bias", width)] * self.hidden_bias_term,
            peepholes=[bias(f"{gate} peephole", size) for gate in ("input", "forget", "output")] * self.peephole,
            head=[weights("output weights", size, size), bias("output bias", size)] * self.output_layer,
        )


def outer(dy: Array, x: Array) -> Array:
    """The gradient of the weights of a product over the last axis of dy."""
    rows = dy.reshape(-1, dy.shape[-1])
    dw: Array = rows.T @ x.reshape(len(rows), -1)
    return dw
