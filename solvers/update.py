"""The step from gradients to new weights."""

import math
from functools import cached_property

import numpy as np

from ..kernels.builder import Builder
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


class Update:
    """SGD with momentum over a net's arenas. `history` is a third arena, laid out like them."""

    def __init__(self, net: Net, param: pb.SolverParameter) -> None:
        self._parameters, self._param = net.parameters, param
        self.history = aligned_zeros(net.parameters.values.size)
        arenas, blobs = (net.parameters.values, net.parameters.gradients, self.history), net.parameters.blobs
        self._arenas = [arena.reshape(-1, ALIGNMENT) for arena in arenas]
        pieces = [blob.size // ALIGNMENT for blob in blobs]
        self._lr_mults = np.repeat(np.array([blob.lr_mult for blob in blobs], np.float32), pieces)[:, None]
        self._decay_mults = np.repeat(np.array([blob.decay_mult for blob in blobs], np.float32), pieces)[:, None]
        self._spans = _spans(self._lr_mults)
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
            self._rate[0], self._scale[0] = rate, self._clipping() / self._param.iter_size
            (self._kernels if self._on_kernels else self._with_numpy)()

    def _with_numpy(self) -> None:
        for span in self._spans:
            arenas = [arena[span] for arena in self._arenas]
            tables = self._rate, self._scale, self._lr_mults[span], self._decay_mults[span]
            arenas[0][:], arenas[2][:] = map(evaluate, self._formulas(*map(given, (*arenas, *tables))))

    @cached_property
    def _kernels(self) -> Pass:
        """One memory pass, with each piece of the arenas as an image."""
        p = Builder(Machine(current(), thread_count()))
        for span in self._spans:
            dims = Dims(span.stop - span.start, BLOCK, ALIGNMENT // BLOCK)
            arenas = [Tensor(dims, memory=arena[span]) for arena in self._arenas]
            tables = self._rate, self._scale, self._lr_mults[span], self._decay_mults[span]
            formulas = self._formulas(*map(load, arenas), *map(p.constant, tables))
            p.write(dict(zip(arenas[::2], formulas, strict=True)))
        return Program(p).forward

    def _formulas(self, *operands: Expr) -> tuple[Expr, Expr]:
        weights, gradient, history, rate, scale, lr_mult, decay_mult = operands
        return self.rule(weights, gradient, history, rate * lr_mult, decay_mult * self._param.weight_decay, scale)

    def _clipping(self) -> float:
        """The factor that brings the norm of all gradients down to `clip_gradients`."""
        limit = self._param.clip_gradients
        if limit < 0:
            return 1.0
        # Short sums keep float32 exact enough, and einsum wakes no BLAS threads to compete with ours.
        pieces = self._parameters.gradients.reshape(-1, ALIGNMENT)
        norm = math.sqrt(np.einsum("ij,ij->i", pieces, pieces).sum(dtype=np.float64))
        return limit / norm if norm > limit else 1.0


def _spans(learning: Array) -> list[slice]:
    """The runs of pieces that learn. A short gap, such as batch-norm statistics, is cheaper to cover than to skip."""
    pieces = np.flatnonzero(learning)
    runs = np.split(pieces, np.flatnonzero(np.diff(pieces) > 64) + 1)
    return [slice(int(run[0]), int(run[-1]) + 1) for run in runs if run.size]
