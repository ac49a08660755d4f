"""The step from gradients to new weights."""

import math

import numpy as np

from ..kernels.expr import Expr, Operand, evaluate, given, sign
from ..kernels.layout import aligned_zeros
from ..nets.net import Net
from ..nets.parameters import ALIGNMENT
from ..proto import caffe_pb2 as pb


class Update:
    """SGD with momentum over a net's arenas. `history` is a third arena, laid out like them."""

    def __init__(self, net: Net, param: pb.SolverParameter) -> None:
        self._parameters, self._param = net.parameters, param
        self._learned = [blob for blob in net.parameters.blobs if blob.lr_mult]
        self.history = aligned_zeros(net.parameters.values.size)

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
            for blob in self._learned:
                history = self.history[blob.offset : blob.offset + blob.size]
                operands = given(blob.values), given(blob.gradients), given(history)
                formulas = self.rule(*operands, rate * blob.lr_mult, self._param.weight_decay * blob.decay_mult, scale)
                blob.values[:], history[:] = map(evaluate, formulas)

    def _clipping(self) -> float:
        """The factor that brings the norm of all gradients down to `clip_gradients`."""
        limit = self._param.clip_gradients
        if limit < 0:
            return 1.0
        # Short sums keep float32 exact enough, and einsum wakes no BLAS threads to compete with ours.
        pieces = self._parameters.gradients.reshape(-1, ALIGNMENT)
        norm = math.sqrt(np.einsum("ij,ij->i", pieces, pieces).sum(dtype=np.float64))
        return limit / norm if norm > limit else 1.0
