"""A layer's NumPy definition, run in the middle of a program of kernels."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...kernels.ir.expr import Expr, load, rounded
from ...kernels.ir.layout import Array, Dims, Layout, Shape
from ...kernels.ir.tensor import FLOAT, INT, Tensor
from ...kernels.plan.builder import Builder, HostCall
from ...layers.node import Lowered
from ..graph.steps import Step


class _Place(NamedTuple):
    """A tensor as the layer sees it. A parameter brings the layout of its blob."""

    tensor: Tensor
    shape: Shape
    layout: Layout | None = None

    def read(self) -> Array:
        layout, buffer = self._storage()
        array = np.empty(layout.shape, np.float64 if self.tensor.dtype == INT else np.float32)
        layout.unpack(buffer, array)
        return array.reshape(self.shape)

    def write(self, array: Array) -> None:
        layout, buffer = self._storage()
        if self.layout:
            self.tensor.buffer.fill(0)
        if self.tensor.dtype != FLOAT:
            array = np.asarray(rounded(array, self.tensor.dtype))
        layout.pack(array.reshape(layout.shape), buffer)

    def _storage(self) -> tuple[Layout, Array]:
        if self.layout is None:
            return self.tensor.layout(self.shape), self.tensor.buffer
        stored = self.layout.stored
        return self.layout, self.tensor.buffer.reshape(-1)[: prod(stored)].reshape(stored)


def on_numpy(p: Builder, step: Step, inputs: Sequence[Expr]) -> Lowered:
    node, count = step.node, len(step.bottoms)
    bottoms = [_Place(p.store(x), bottom.shape) for x, bottom in zip(inputs, step.bottoms, strict=False)]
    parameters = zip(inputs[count:], step.declared, step.parameters, strict=True)
    places = bottoms + [_Place(x.data, own.shape, blob.layout) for x, own, blob in parameters]
    statistics = [count + i for i, own in enumerate(step.declared) if own.statistic and node.updates_statistics]
    tops = [_Place(p.tensor(Dims.of(top.shape), top.dtype.numpy), top.shape) for top in step.tops]

    @np.errstate(all="ignore")  # Infinities and NaNs are results, for the solver to judge.
    def forward() -> None:
        arrays = [place.read() for place in places]
        for top, array in zip(tops, node.forward(arrays), strict=True):
            top.write(array)
        for index in statistics:
            places[index].write(arrays[index])

    def lower_backward(dys: Sequence[Expr]) -> list[Expr]:
        top_diffs = [top._replace(tensor=p.store(dy)) for top, dy in zip(tops, dys, strict=True)]
        gradients = [place._replace(tensor=Tensor(place.tensor.dims, plain=place.tensor.plain)) for place in places]

        @np.errstate(all="ignore")
        def backward() -> None:
            arrays = node.backward(*([place.read() for place in group] for group in (places, tops, top_diffs)))
            for gradient, array in zip(gradients, arrays, strict=True):
                if array is not None:
                    gradient.write(array)

        p.add(HostCall("NumPy", backward, _tensors(places + tops + top_diffs), _tensors(gradients)))
        return [load(gradient.tensor) for gradient in gradients]

    p.add(HostCall("NumPy", forward, _tensors(places), _tensors(tops + [places[index] for index in statistics])))
    return Lowered([load(top.tensor) for top in tops], lower_backward)


def _tensors(places: Sequence[_Place]) -> list[Tensor]:
    return [place.tensor for place in places]
