"""The base of losses whose sum is divided as `loss_param` says."""

from typing import ClassVar

from ...kernels.ir.expr import Expr, where
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute
from ..node import Node

_MODES = pb.LossParameter


class Averaged(Node):
    """The older `normalize` chooses between VALID and BATCH_SIZE, unless `normalization` is given."""

    is_loss = True
    default_mode: ClassVar[int] = _MODES.VALID
    normalization = Attribute[int | None]("loss_param.normalization", optional=True)
    normalize = Attribute[bool | None]("loss_param.normalize", optional=True)
    pre_fixed_normalizer = Attribute[float]("loss_param.pre_fixed_normalizer", at_least=1)

    def fixed_divisor(self, samples: int, terms: int) -> float | None:
        """What the sum of so many terms is divided by, or None if that is the number of them that count."""
        older = {None: self.default_mode, True: _MODES.VALID, False: _MODES.BATCH_SIZE}[self.normalize]
        divisors: dict[int, float | None] = {
            _MODES.VALID: None,
            _MODES.FULL: max(terms, 1),
            _MODES.BATCH_SIZE: max(samples, 1),
            _MODES.PRE_FIXED: self.pre_fixed_normalizer,
            _MODES.NONE: 1,
        }
        return divisors[older if self.normalization is None else self.normalization]


def or_one(count: Expr) -> Expr:
    """Where nothing counts, the loss is 0 / 1."""
    return where(count > 0, count, 1)
