"""The step from gradients to new weights."""

import math
from functools import cached_property

import numpy as np

from ..kernels.builder import Builder, Op
from ..kernels.expr import Expr, Operand, evaluate, given, load, sign
from ..kernels.kernel import Machine
from ..kernels.layout import BLOCK, Array, Dims, aligned_zeros
from ..kernels.program import Pass, Program
from ..kernels.target import current
from ..kernels.team import thread_count
from ..kernels.tensor import Tensor
from ..nets.net import Net
from ..nets.parameters import ALIGNMENT
from ..proto import caffe_pb2 as pb
from .exchange import Exchange


class Update:
    """SGD with momentum over a net's arenas. `history` is a third arena, laid out like them."""

    def __init__(self, net: Net, param: pb.SolverParameter, exchange: Exchange) -> None:
        self._parameters, self._param, self._exchange = net.parameters, param, exchange
        self.history = aligned_zeros(net.parameters.values.size)
        arenas, blobs = (net.parameters.values, net.parameters.gradients, self.history), net.parameters.blobs
        self._arenas = [arena.reshape(-1, ALIGNMENT) for arena in arenas]
        self._pieces = pieces = [blob.size // ALIGNMENT for blob in blobs]
        self._lr_mults = np.repeat(np.array([blob.lr_mult for blob in blobs], np.float32), pieces)[:, None]
        self._decay_mults = np.repeat(np.array([blob.decay_mult for blob in blobs], np.float32), pieces)[:, None]
        self._rate, self._scale = np.zeros((2, 1), np.float32)
        self._on_kernels = net.engine_name == "kernels"

    def rule(
        self, weights: Expr, gradient: Expr, history: Expr, rate: Operand, decay: Operand, scale: Operand
    ) -> tuple[Expr, Expr]:
        """The new weights and history. As in Caffe, the rate applies before the momentum. Zeros stay zeros."""
        penalty = sign(weights) if self._param.regularization_type == "L1" else weights
        history = history * self._param.momentum + (gradient * scale + penalty * decay) * rate
        return weights - history, history

    def apply(self, rate: float) -> None:
        """Update every blob that learns, from gradients that are summed over `iter_size` passes."""
        with self._parameters.updating():
            scale = self._clipping() / self._param.iter_size
            self._rate[0], self._scale[0] = rate, scale
            if self._param.local_lr_auto:
                self._adapt_rates(scale)
            (self._kernels if self._on_kernels else self._with_numpy)()
            self._exchange.complete(self._parameters.values)

    def _with_numpy(self) -> None:
        for span in self._exchange.updated:
            arenas = [arena[span] for arena in self._arenas]
            tables = self._rate, self._scale, self._lr_mults[span], self._decay_mults[span]
            arenas[0][:], arenas[2][:] = map(evaluate, self._formulas(*map(given, (*arenas, *tables))))

    @cached_property
    def _kernels(self) -> Pass:
        """One memory pass, with each piece of the arenas as an image."""
        machine = Machine(current(), thread_count())
        calls: list[Op] = []
        for span in self._exchange.updated:
            p = Builder(machine)  # One for all would join spans of equal length into a call with too many streams.
            dims = Dims(span.stop - span.start, BLOCK, ALIGNMENT // BLOCK)
            arenas = [Tensor(dims, memory=arena[span]) for arena in self._arenas]
            tables = self._rate, self._scale, self._lr_mults[span], self._decay_mults[span]
            formulas = self._formulas(*map(load, arenas), *map(p.constant, tables))
            p.write(dict(zip(arenas[::2], formulas, strict=True)))
            calls += Program(p).forward.ops
        return Pass(calls, machine)

    def _formulas(self, *operands: Expr) -> tuple[Expr, Expr]:
        weights, gradient, history, rate, scale, lr_mult, decay_mult = operands
        return self.rule(weights, gradient, history, rate * lr_mult, decay_mult * self._param.weight_decay, scale)

    def _clipping(self) -> float:
        """The factor that brings the norm of all gradients down to `clip_gradients`."""
        limit = self._param.clip_gradients
        if limit < 0:
            return 1.0
        norm = math.hypot(*self._norms(self._parameters.gradients))
        return limit / norm if norm > limit else 1.0

    def _adapt_rates(self, scale: float) -> None:
        """LARS (You, Gitman and Ginsburg, 2017) as Intel Caffe has it: the ratio takes the place of lr_mult."""
        weights, gradients = self._norms(self._parameters.values), self._norms(self._parameters.gradients) * scale
        rates = [
            blob.lr_mult if blob.lr_mult <= 0 else _trust(weight, gradient, self._param)
            for blob, weight, gradient in zip(self._parameters.blobs, weights, gradients, strict=True)
        ]
        self._lr_mults[:, 0] = np.repeat(rates, self._pieces) if rates else 0

    def _norms(self, arena: Array) -> Array:
        """Of each blob that learns."""
        pieces = arena.reshape(-1, ALIGNMENT)
        squares = np.zeros(len(pieces))
        for span in self._exchange.counted:
            # Short sums keep float32 exact enough, and einsum wakes no BLAS threads to compete with ours.
            squares[span] = np.einsum("ij,ij->i", pieces[span], pieces[span])
        firsts = np.array([blob.offset // ALIGNMENT for blob in self._parameters.blobs], int)
        return np.sqrt(self._exchange.world.sum(np.add.reduceat(squares, firsts)))


def _trust(weight: float, gradient: float, param: pb.SolverParameter) -> float:
    """The factor on a blob's rate, from the norms of its weights and its gradient."""
    return param.local_gw_ratio * weight / (gradient + param.weight_decay * weight) if weight and gradient else 1.0
