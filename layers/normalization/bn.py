"""Batch normalisation with its scale and shift, as the PSPNet and SegNet forks have it."""

from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, Operand, load, sqrt
from ...kernels.ir.layout import Array, Layout, Shape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Gradients, Lowered, Parameter, Port, Shapes, register
from .batch_norm import BatchStatistics

_SEGNET = {"scale_filler", "shift_filler", "bn_mode"}
_PSPNET = {"slope_filler", "bias_filler", "momentum", "frozen"}


@register("BN")
class BN(BatchStatistics):
    """y = scale * (x - mean) / sqrt(variance + eps) + shift, for each channel. Parameters are (1, C, 1, 1).

    PSPNet's keeps running averages, which decay by `momentum`. It uses them in testing, and also in training if
    `frozen`, when nothing is learned.

    `scale_filler`, `shift_filler` or `bn_mode` selects SegNet's, which keeps none and has an eps of 1e-9. In either
    phase, LEARN uses the batch, and two more tops can receive its moments; INFERENCE only scales and shifts.

    Without a filler the scale starts at 1, where both forks start it at 0.
    """

    tops = (Port("y"), *(Port(name, optional=True, differentiable=False) for name in ("mean", "variance")))
    slope_filler = Attribute[pb.FillerParameter | None]("bn_param.slope_filler", optional=True)
    bias_filler = Attribute[pb.FillerParameter | None]("bn_param.bias_filler", optional=True)
    momentum = Attribute[float]("bn_param.momentum", at_least=0, at_most=1)
    eps = Attribute[float]("bn_param.eps", at_least=0)
    frozen = Attribute[bool]("bn_param.frozen")
    scale_filler = Attribute[pb.FillerParameter | None]("bn_param.scale_filler", optional=True)
    shift_filler = Attribute[pb.FillerParameter | None]("bn_param.shift_filler", optional=True)
    bn_mode = Attribute[int]("bn_param.bn_mode")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        given = {field.name for field, _ in self.spec.bn_param.ListFields()}
        keeps_averages = given.isdisjoint(_SEGNET)
        self.updates_statistics = keeps_averages and self.training and not self.frozen
        self.uses_batch = self.updates_statistics if keeps_averages else self.bn_mode == pb.BNParameter.LEARN
        self.epsilon = self.eps if keeps_averages or "eps" in given else 1e-9
        if given & _SEGNET and given & _PSPNET:
            expected = f"PSPNet's {', '.join(sorted(_PSPNET))}, or SegNet's {', '.join(sorted(_SEGNET))}"
            raise self.error("bn_param mixes the settings of two forks", "bn_param", expected=expected)
        if self.top_ports[1:] and (keeps_averages or not self.uses_batch):
            raise self.error("only SegNet's bn_mode: LEARN has moments to give as tops", "top[1]")
        if self.frozen:
            self.spec.param.extend(pb.ParamSpec() for _ in range(2 - len(self.spec.param)))
            for param in self.spec.param[:2]:
                param.lr_mult = param.decay_mult = 0
        self.channels = prod(bottoms[0][1:2])
        layout = Layout((1, self.channels, 1, 1))
        return [
            Parameter("scale", layout, self.slope_filler or self.scale_filler or {"value": 1}),
            Parameter("shift", layout, self.bias_filler or self.shift_filler),
            Parameter("mean", layout, statistic=True),
            Parameter("variance", layout, {"value": float(self.frozen)}, statistic=True),
        ][: 4 if keeps_averages else 2]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return super().reshape(bottoms) + [(1, self.channels, 1, 1)] * len(self.top_ports[1:])

    def forward(self, inputs: Arrays) -> list[Array]:
        x, scale, shift, *averages = inputs
        plain, _, moments = self._standardised(inputs)
        if self.updates_statistics:
            for average, moment in zip(averages, moments, strict=True):
                average += (1 - self.momentum) * (moment.reshape(average.shape) - average)
        y = (plain * scale.reshape(-1, 1) + shift.reshape(-1, 1)).reshape(x.shape)
        tops = [y, *(moment.reshape(scale.shape) for moment in moments)]
        return [top.astype(x.dtype) for top in tops[: len(self.top_ports)]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (x, scale, *_), dy = inputs, self._by_channel(top_diffs[0])
        plain, gain, _ = self._standardised(inputs)
        dx = self._through_moments(dy, plain) * gain * scale.reshape(-1, 1)
        sums = [terms.sum((0, 2), np.float64).astype(x.dtype).reshape(scale.shape) for terms in (dy * plain, dy)]
        return [dx.astype(x.dtype).reshape(x.shape), *sums, *[None] * len(inputs[3:])]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, scale, shift, *averages = inputs
        moments = self._lower_batch_moments(p, x) if self.uses_batch else averages
        if self.updates_statistics:
            for average, moment in zip(averages, moments, strict=True):
                p.write({average.data: average + (moment - average) * (1 - self.momentum)})
        gain: Operand = load(p.store(1 / sqrt(moments[1] + self.epsilon))) if moments else 1
        plain = (x - load(p.store(moments[0]))) * gain if moments else x

        def backward(dys: Exprs) -> list[Expr | None]:
            dy = p.read_often(dys[0])
            sums = p.sum(dy * plain), p.sum(dy)
            return [self._lower_through_moments(p, dy, plain) * (scale * gain), *sums, *[None] * len(averages)]

        return Lowered([plain * scale + shift, *moments][: len(self.top_ports)], backward)

    def channel_affine(self, parameters: Exprs, x: Shape) -> tuple[Expr, Operand] | None:
        if self.uses_batch:
            return None
        scale, shift, *averages = parameters
        if not averages:
            return scale, shift
        gain = scale / sqrt(averages[1] + self.epsilon)
        return gain, shift - averages[0] * gain

    def _standardised(self, inputs: Arrays) -> tuple[Array, Array | float, Arrays]:
        """x before its scale and shift, the factor that took it there, and the mean and variance used, if any."""
        x = inputs[0]
        moments = self._batch_moments(x) if self.uses_batch else [each.reshape(-1, 1) for each in inputs[3:]]
        if not moments:
            return self._by_channel(x), 1, moments
        gain = 1 / np.sqrt(moments[1] + self.epsilon)
        return (self._by_channel(x) - moments[0]) * gain, gain, moments
