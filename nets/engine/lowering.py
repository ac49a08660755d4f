"""From steps to the calls of a program. Each step adds its kernels or, if it has none, its NumPy definition."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from ...kernels.codegen.kernel import Machine
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, as_expr, cast, load, rounded, where
from ...kernels.ir.layout import Array, Dims, Layout, Matrix, Shape
from ...kernels.ir.tensor import DOUBLE, FLOAT, INT, Tensor
from ...kernels.ops.convolution.packed_weights import transposed
from ...kernels.ops.indexed import SparseRows
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder, HostCall, Op
from ...kernels.plan.program import Condition
from ...layers.branches import TRUNK, Branch
from ...layers.dtypes import DType
from ...layers.mirror import Storage
from ...layers.node import Lowered, LoweredViews, in_standard_layout
from ..graph.parameter_blob import ParameterBlob
from ..graph.rewrites.folding import find_folds, folded_affine
from ..graph.steps import Step, Value
from .base import Subgraph


class Lowering:
    """Adds a subgraph's steps to a `Builder`. The values that it shows end up in `data` and `diffs`.

    Steps on a branch share no call with others, so that their calls can be skipped. What passes between branches is
    stored, and the gradient from a branch that did not run counts as zero.
    """

    def __init__(self, part: Subgraph, machine: Machine) -> None:
        self.part, self.p = part, Builder(machine)
        self.data: dict[Value, Tensor] = {}
        self.diffs: dict[Value, Tensor] = {}
        self.conditions: dict[Op, Condition] = {}
        self.fallbacks: set[Step] = set()
        self.folded: dict[Step, Step] = {}
        """The steps that became part of another's weights."""
        self.weights = {blob: Tensor(blob.layout.dims, memory=blob.values) for blob in part.parameters}
        self._gradients: dict[ParameterBlob, Tensor] = {}
        self._values: dict[Value, View] = {}
        self._lowered: dict[Step, LoweredViews] = {}
        self._made_on = dict.fromkeys(part.inputs, TRUNK)
        self._made_on |= {top: part.branches[step] for step in part.steps for top in step.tops}

    def forward(self, inputs: Mapping[Value, Tensor], *, folding: bool) -> None:
        """Lower the forward pass. `folding` moves batch norm and scales into weights, and rules out a backward one."""
        p, part, values = self.p, self.part, self._values
        values |= {value: View.standard(load(x), value.shape) for value, x in inputs.items()}
        readers = {bottom: step for step in part.steps for bottom in step.bottoms}
        folds = find_folds(part.steps, part.shown) if folding else {}
        self.folded = {step: host for host, absorbed in folds.items() for step in absorbed}
        self.data = {value: tensor for value, tensor in inputs.items() if value in part.shown}
        for step in part.steps:
            p.owner, branch = step, part.branches[step]
            with self._on(branch):
                parameters = self._parameters(step)
                if step in folds:  # The scale is stored first, which zeroes its unused lanes.
                    scale, shift = folded_affine(parameters[1:], [(s, self._parameters(s)) for s in folds[step]])
                    parameters = [load(p.store(parameters[0] * load(p.store(scale)))), load(p.store(shift))]
                lowered = self._lowered[step] = self._lower(step, parameters)
                for top, (x, axes) in zip(step.tops, lowered.tops, strict=True):
                    assert (x.dims, top.shape) == (axes.dims, axes.shape), step.node
                    x = p.add_result(x if top.dtype is DType.FLOAT32 else cast(x, top.dtype.numpy))
                    values[top] = View(x if part.branches[readers.get(top, step)] == branch else load(p.store(x)), axes)
            for top in step.tops:
                if top in part.shown:
                    own = part.branches.get(top, branch)  # A SelectOutput's tops keep their contents unless picked.
                    with self._on(own):
                        self.data[top] = self._own_tensor(values[top].to_standard(p), copy=own != branch)
                    if own != branch:
                        values[top] = View.standard(load(self.data[top]), top.shape)

    def backward(self, seeds: Mapping[Value, Tensor], accumulating: Expr) -> None:
        """Lower the backward pass. Parameter gradients add to the arena's if `accumulating`, or else replace them."""
        p, part, values = self.p, self.part, self._values
        gradients = {value: View.standard(load(tensor), value.shape) for value, tensor in seeds.items()}
        self.diffs = {value: tensor for value, tensor in seeds.items() if value in part.shown_diffs}
        p.pinned.update(self.data.values())
        p.begin_backward()
        for step in reversed(part.steps):
            if not any(step.wanted):
                continue
            p.owner, branch = step, part.branches[step]
            with self._on(branch):
                tops = zip(step.tops, self._lowered[step].tops, strict=True)
                dys = [gradients.get(top, y.holding(as_expr(0))).to(p, y.axes).values for top, y in tops]
                targets: list[Value | ParameterBlob] = [*step.bottoms, *step.parameters]
                for target, dx, wanted in zip(targets, self._lowered[step].backward(dys), step.wanted, strict=True):
                    if not wanted:
                        continue
                    assert dx is not None, step.node
                    if not isinstance(target, Value):
                        self._learn(target, dx, accumulating)
                        continue
                    assert not isinstance(dx, SparseRows)
                    gradient, axes = dx if isinstance(dx, View) else (dx, values[target].axes)
                    gradient = p.add_result(gradient)
                    if left := Branch(branch - self._made_on[target]):
                        gradient = where(left.formula(), load(p.store(gradient)), 0)
                    gradients[target] = View(gradient, axes)
            for bottom in step.bottoms:
                if bottom in part.shown_diffs:
                    with self._on(self._made_on[bottom]):
                        self.diffs[bottom] = self._own_tensor(gradients[bottom].to_standard(p))

    @contextmanager
    def _on(self, branch: Branch) -> Iterator[None]:
        self.p.enter(branch or None)
        start = len(self.p.ops)
        yield
        if branch:
            self.conditions |= dict.fromkeys(self.p.ops[start:], branch)

    def _learn(self, blob: ParameterBlob, gradient: View | Expr | SparseRows, accumulating: Expr) -> None:
        """Write a parameter's gradient to the arena. A shared parameter's later gradients add to its first."""
        first = blob not in self._gradients
        tensor = self._gradients.setdefault(blob, Tensor(blob.layout.dims, memory=blob.gradients))
        if isinstance(gradient, SparseRows):
            return gradient.add_to(self.p, tensor, accumulating if first else as_expr(1))
        flat = gradient.to(self.p, _flat(gradient.shape)).values if isinstance(gradient, View) else gradient
        return self.p.write({tensor: flat + (where(accumulating, load(tensor), 0) if first else load(tensor))})

    def _lower(self, step: Step, parameters: Sequence[Expr]) -> LoweredViews:
        inputs = [self._values[bottom] for bottom in step.bottoms]
        if step in self.folded:
            return LoweredViews(inputs)
        shapes = chain((own.shape for own in step.declared), [step.tops[0].shape[1:2]] if step.tops else [])
        inputs += [View(x, _flat(shape)) for x, shape in zip(parameters, shapes, strict=False)]  # A fold adds a bias.
        layouts = [(blob.layout, own.layout) for blob, own in zip(step.parameters, step.declared, strict=True)]
        tied = [len(step.bottoms) + index for index, pair in enumerate(layouts) if _are_transposes(*pair)]
        as_declared = len(tied) == sum(stored != own for stored, own in layouts)
        too_wide = step.node.most_ports and len(step.bottoms) + len(step.tops) > step.node.most_ports
        if as_declared and not too_wide and (lowered := _lower_tied(self.p, step, inputs, tied)):
            return lowered
        self.fallbacks.add(step)
        tops = [top.shape for top in step.tops]
        lowered = in_standard_layout(
            self.p, inputs, len(step.bottoms), lambda p, xs, _: on_numpy(p, step, xs), lambda _: tops
        )
        assert lowered
        return lowered

    def _parameters(self, step: Step) -> list[Expr]:
        return [load(self.weights[blob]) for blob in step.parameters]

    def _own_tensor(self, x: Expr, *, copy: bool = False) -> Tensor:
        """Store x in a tensor that only this pass writes to."""
        tensor = self.p.store(x)
        if copy or tensor.root.memory is not None:
            tensor = self.p.tensor(x.dims, tensor.dtype)
            self.p.write({tensor: x})
        return tensor


def _are_transposes(a: Layout, b: Layout) -> bool:
    """Whether they hold one matrix, each with another axis in blocks, like an embedding and a head tied to it."""
    if not (isinstance(a, Matrix) and isinstance(b, Matrix)):
        return False
    return a.shape == b.shape and a.transposed != b.transposed and a.stored[2] == b.stored[2] == 1


def _lower_tied(p: Builder, step: Step, inputs: Sequence[View], tied: Sequence[int]) -> LoweredViews | None:
    """Lower a step, with the inputs at the `tied` places transposed on their way in, and their gradients back."""
    own = [x._replace(values=transposed(p, x.values)) if index in tied else x for index, x in enumerate(inputs)]
    if not (lowered := step.node.lower_views(p, own)):
        return None

    def backward(dys: Sequence[Expr]) -> list[View | Expr | SparseRows | None]:
        gradients = list(lowered.backward(dys))
        for index in tied:
            dw = gradients[index]
            assert isinstance(dw, Expr | SparseRows)
            gradients[index] = transposed(p, dw if isinstance(dw, Expr) else dw.dense(p, own[index].values.dims))
        return gradients

    return LoweredViews(lowered.tops, backward)


def _flat(shape: Shape) -> AxisMap:
    """How a plain parameter lies: with a channel for each value."""
    return AxisMap.of(shape, [], range(len(shape)))


class _Place(NamedTuple):
    """A tensor as the layer sees it. A parameter brings the layout of its blob."""

    tensor: Tensor
    shape: Shape
    layout: Layout | None = None

    def read(self) -> Array:
        return self._storage().read(DOUBLE if self.tensor.dtype == INT else FLOAT).reshape(self.shape)

    def write(self, array: Array) -> None:
        if self.layout:
            self.tensor.buffer.fill(0)
        if self.tensor.dtype != FLOAT:
            array = np.asarray(rounded(array, self.tensor.dtype))
        storage = self._storage()
        storage.write(array.reshape(storage.layout.shape))

    def _storage(self) -> Storage:
        if self.layout is None:
            return Storage(self.tensor.buffer, self.tensor.layout(self.shape))
        stored = self.layout.stored
        return Storage(self.tensor.buffer.reshape(-1)[: prod(stored)].reshape(stored), self.layout)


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
