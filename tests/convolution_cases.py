"""A convolution with random operands, and its results by the NumPy definition."""

import numpy as np
from kernel_checks import assert_close, computed, normal, stored

from demitasse.kernels.ir.layout import Filters
from demitasse.kernels.ops.convolution.geometry import Geometry
from demitasse.kernels.ops.convolution.passes import ConvolutionPasses
from demitasse.layers.vision.window import Window


class Case:
    def __init__(self, shape, outputs, kernel, stride=(1, 1), pad=(0, 0), dilation=(1, 1), groups=1):
        self.window, (n, c, *size) = Window(kernel, stride, pad, dilation), shape
        top = self.window.outputs(size)
        self.geometry = Geometry(n, groups, c // groups, outputs // groups, self.window.for_kernels(size, top))
        shapes = shape, (outputs, c // groups, *kernel), (n, outputs, *top)
        self.x, self.w, self.dy = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes))
        self.layout = Filters(self.w.shape, 1 if self.geometry.lanewise else groups)

    def expected(self):
        n, groups, top = self.geometry.n, self.geometry.groups, self.dy.shape[2:]
        columns = self.window.gather(self.x.astype(float), top).reshape(n, groups, -1, np.prod(top))
        w, dy = self.w.reshape(groups, self.geometry.outputs, -1), self.dy.reshape(n, groups, -1, np.prod(top))
        dx = self.window.scatter((w.mT @ dy.astype(float)).reshape(*self.x.shape[:2], -1, *top), self.x.shape[2:])
        return (w @ columns).reshape(self.dy.shape), dx, (dy @ columns.mT).sum(0).reshape(self.w.shape)

    def lowered(self, p, algorithm):
        three, x, dy = (
            ConvolutionPasses(p, self.geometry, stored(self.w, self.layout).data, algorithm),
            stored(self.x),
            stored(self.dy),
        )
        return three.forward(x), three.data_gradient(dy), three.weight_gradient(x, dy)

    def check(self, p, algorithm, tolerance=1e-5):
        formulas, dw = self.lowered(p, algorithm), np.empty_like(self.w)
        y, dx, gradient, sums = computed(p, *formulas, p.sum(formulas[0] * formulas[0]))
        self.layout.unpack(gradient.buffer.reshape(self.layout.stored), dw)
        assert np.count_nonzero(gradient.buffer) == np.count_nonzero(dw)
        expected = self.expected()
        for got, wanted in zip((y.read(), dx.read(), dw), expected, strict=True):
            assert_close(got, wanted, tolerance)
        assert_close(sums.read().ravel(), np.square(expected[0]).sum((0, 2, 3)), tolerance)
