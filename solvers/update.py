"""The step from gradients to new weights."""

import math
from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from ..common.errors import locate, notice
from ..kernels.codegen.kernel import Machine
from ..kernels.codegen.target import current
from ..kernels.ir.expr import Expr, double, evaluate, given, load, sign, where
from ..kernels.ir.layout import BLOCK, Array, Dims, aligned_zeros
from ..kernels.ir.tensor import DOUBLE, Tensor
from ..kernels.plan.builder import Builder, Op
from ..kernels.plan.program import Pass, Program
from ..kernels.runtime.team import thread_count
from ..nets.graph.parameter_blob import ALIGNMENT, ParameterBlob
from ..nets.graph.steps import Value
from ..nets.net import Net
from ..proto import caffe_pb2 as pb
from .distributed.exchange import Exchange
from .rules import Rule, Terms
from .schedule import momentum_at


class Update:
    """Applies an update rule to a net's weights. `history` holds the rule's state, in arenas laid out like them."""

    def __init__(self, net: Net, param: pb.SolverParameter, rule: Rule, exchange: Exchange) -> None:
        self._parameters, self._param, self._rule, self._exchange = net.parameters, param, rule, exchange
        self.history = [aligned_zeros(net.parameters.values.size) for _ in rule.history]
        self._arenas = [as_pieces(arena) for arena in (net.parameters.values, *self.history)]
        self._gradients = as_pieces(net.parameters.gradients)
        blobs = net.parameters.blobs
        self._lengths = np.array([blob.size // ALIGNMENT for blob in blobs], int)
        self._depth_mults = self._for_pieces(depth_multipliers(net, param))
        self._lr_mults = self._for_pieces([blob.lr_mult for blob in blobs]) * self._depth_mults
        self._decay_mults = self._for_pieces([blob.decay_mult for blob in blobs])
        self._ran = self._for_pieces([1] * len(blobs)) if net.branched else None
        self._terms = np.zeros((len(Terms._fields), 1), np.float32)
        self._squares = aligned_zeros(2 * BLOCK * len(exchange.counted)).view(DOUBLE).reshape(-1, BLOCK)
        self._on_kernels = net.engine_name == "kernels"

    def gradient_norm(self) -> float:
        """The norm of all gradients that learn. The sum is in float64, so it is finite exactly if each of them is."""
        self._parameters.gradient_mirrors.pack()
        if self._on_kernels:
            self._norm_kernels()
        else:
            for squares, span in zip(self._squares, self._exchange.counted, strict=True):
                squares[0] = np.square(self._gradients[span], dtype=DOUBLE).sum()
        return math.sqrt(self._exchange.world.sum(self._squares.sum()))

    def apply(self, iteration: int, rate: float, norm: float, skipped: Collection[ParameterBlob] = ()) -> None:
        """Update all that learns and is not `skipped`, from gradients that are summed over `iter_size` passes."""
        with self._parameters.updating():
            terms = self._terms_at(iteration, rate, norm)
            self._terms[:, 0] = terms
            if self._param.local_lr_auto:
                self._adapt_rates(terms.scale)
            if self._ran is not None:
                self._ran[:] = self._for_pieces([blob not in skipped for blob in self._parameters.blobs])
            (self._kernels if self._on_kernels else self._with_numpy)()
            self._exchange.complete(self._parameters.values)

    def _terms_at(self, iteration: int, rate: float, norm: float) -> Terms[float]:
        param, updates = self._param, iteration + 1
        clipping = param.clip_gradients / norm if 0 <= param.clip_gradients < norm else 1
        return Terms(
            rate=rate,
            scale=clipping / param.iter_size,
            weight_decay=param.weight_decay,
            momentum=momentum_at(param, iteration),
            last_momentum=momentum_at(param, iteration, back=1),
            momentum2=param.momentum2,
            rms_decay=param.rms_decay,
            delta=param.delta,
            correction=math.sqrt(1 - param.momentum2**updates) / (1 - param.momentum**updates),
        )

    def _formulas(self, span: slice, stream: Callable[[Array], Expr], table: Callable[[Array], Expr]) -> list[Expr]:
        """The new contents of the arenas: the weights, then the history."""
        weights, *history = old = [stream(arena[span]) for arena in self._arenas]
        terms = Terms(*map(table, self._terms))
        terms = terms._replace(rate=terms.rate * table(self._lr_mults[span]))
        gradient = stream(self._gradients[span]) * terms.scale
        penalty = sign(weights) if self._param.regularization_type == "L1" else weights
        decay = penalty * (terms.weight_decay * table(self._decay_mults[span]))
        if self._rule.decoupled:
            weights -= decay * terms.rate
        else:
            gradient += decay
        change, history = self._rule.change(gradient, history, terms)
        new = [weights - change, *history]
        if self._ran is None:
            return new
        ran = table(self._ran[span]) > 0
        return [where(ran, *choices) for choices in zip(new, old, strict=True)]

    def _with_numpy(self) -> None:
        for span in self._exchange.updated:
            results = list(map(evaluate, self._formulas(span, given, given)))
            for arena, result in zip(self._arenas, results, strict=True):
                arena[span] = result

    @cached_property
    def _kernels(self) -> Pass:
        """The compiled update, which makes one pass over memory."""

        def add(p: Builder, span: slice, _: int) -> None:
            loads: list[Expr] = []

            def stream(pieces: Array) -> Expr:
                loads.append(load_pieces(pieces))
                return loads[-1]

            formulas = self._formulas(span, stream, p.constant)
            p.write({old.data: new for old, new in zip(loads, formulas, strict=False)})

        return compile_spans(self._exchange.updated, add)

    @cached_property
    def _norm_kernels(self) -> Pass:
        def add(p: Builder, span: slice, index: int) -> None:
            gradient = double(load_pieces(self._gradients[span]))
            p.write({Tensor(Dims(c=BLOCK), DOUBLE, memory=self._squares[index]): p.sum(gradient * gradient)})

        return compile_spans(self._exchange.counted, add)

    def _adapt_rates(self, scale: float) -> None:
        """LARS (You, Gitman and Ginsburg, 2017) as Intel Caffe has it: the ratio takes the place of lr_mult."""
        weights, gradients = self._norms(self._arenas[0]), self._norms(self._gradients) * scale
        rates = [
            blob.lr_mult if blob.lr_mult <= 0 else _trust(weight, gradient, self._param)
            for blob, weight, gradient in zip(self._parameters.blobs, weights, gradients, strict=True)
        ]
        self._lr_mults[:] = self._for_pieces(rates) * self._depth_mults

    def _norms(self, pieces: Array) -> Array:
        """The norm of each blob that learns, in an arena."""
        squares = np.zeros(len(pieces))
        for span in self._exchange.counted:
            # Short sums keep float32 exact enough, and einsum wakes no BLAS threads to compete with ours.
            squares[span] = np.einsum("ij,ij->i", pieces[span], pieces[span])
        return np.sqrt(self._exchange.world.sum(np.add.reduceat(squares, np.cumsum(self._lengths) - self._lengths)))

    def _for_pieces(self, values: list[float]) -> Array:
        """A column with each blob's value for each of its pieces."""
        return np.repeat(np.array(values, np.float32), self._lengths)[:, None]


def depth_multipliers(net: Net, param: pb.SolverParameter) -> list[float]:
    """Each blob's factor on the rate, which falls geometrically with its depth, from 1 to `first_lr_mult`.

    The depth counts the layers with a matrix of weights on the longest way from the blob's layer to an output.
    """
    ahead: dict[Value, int] = {}
    depths: dict[ParameterBlob, int] = {}
    for step in reversed(net.graph.steps):
        depth = max((ahead.get(top, 0) for top in step.tops), default=0)
        ahead |= dict.fromkeys(step.bottoms, depth + any(len(blob.shape) > 1 for blob in step.parameters))
        depths |= {blob: max(depth, depths.get(blob, 0)) for blob in step.parameters}
    deepest = max(depths.values(), default=0)
    if param.first_lr_mult != 1 and not deepest:
        notice(locate("first_lr_mult has no effect: the net is one layer deep", at=param, field="first_lr_mult"))
    return [param.first_lr_mult ** (depths[blob] / max(deepest, 1)) for blob in net.parameters.blobs]


def as_pieces(arena: Array) -> Array:
    return arena.reshape(-1, ALIGNMENT)


def load_pieces(pieces: Array) -> Expr:
    """Load pieces of an arena into a formula, each piece as an image."""
    return load(Tensor(Dims(len(pieces), BLOCK, ALIGNMENT // BLOCK), memory=pieces))


def compile_spans(spans: list[slice], add: Callable[[Builder, slice, int], None]) -> Pass:
    machine, calls = Machine(current(), thread_count()), list[Op]()
    for index, span in enumerate(spans):
        if span.stop > span.start:
            p = Builder(machine)  # One for all would join spans of equal length into a call with too many streams.
            add(p, span, index)
            calls += Program(p).forward.ops
    return Pass(calls, machine)


def _trust(weight: float, gradient: float, param: pb.SolverParameter) -> float:
    """The factor on a blob's rate, from the norms of its weights and its gradient."""
    return param.local_gw_ratio * weight / (gradient + param.weight_decay * weight) if weight and gradient else 1.0
