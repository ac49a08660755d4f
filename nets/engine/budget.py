"""Refusing a net that does not fit in memory, before the system kills it."""

from math import prod

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Dims, round_up
from ...kernels.runtime import capacity
from ...kernels.runtime.capacity import gigabytes
from ...layers.sources import SourceLayer
from ...proto import caffe_pb2 as pb
from ..graph.steps import Graph, Value
from .base import Subgraph

SPARE = 0.85
"""The share of the free memory that advice counts on. Python, prefetched batches and the system need the rest."""


class Budget:
    """Checks that blobs fit in the memory that is left beside so many `copies` of the parameters."""

    def __init__(self, graph: Graph, spec: pb.NetParameter, *, copies: int, keeps_all: bool) -> None:
        self._graph, self._file, self._keeps_all = graph, spec.origin.file, keeps_all
        self.copies = copies
        self._fixed = copies * 4 * sum({blob: blob.size for step in graph.steps for blob in step.parameters}.values())

    def allows(self, size: int) -> bool:
        return self._fixed + size <= capacity.memory_limit()

    def approve(self, size: int) -> None:
        """Refuse unless so many bytes of blobs and gradients fit."""
        if not self.allows(size):
            raise self._refusal(size, "")

    def approve_planning(self, part: Subgraph) -> None:
        """Refuse at once what no plan could fit, since planning takes time too."""
        if self.allows(_least_bytes(part)):
            return
        names = {value.name: _blocked_bytes(value) for step in part.steps if not step.inserted for value in step.tops}
        sizes = [*names.values(), *map(_blocked_bytes, part.inputs)]
        raise self._refusal(sum(sizes) * (1 + self._keeps_all) + 2 * max(sizes), "up to ")

    def _refusal(self, size: int, about: str) -> DemitasseError:
        limit = capacity.memory_limit()
        fixed = f"{gigabytes(self._fixed)} for parameters, their gradients and history"
        return DemitasseError(
            "the net does not fit in memory",
            at=self._file,
            found=f"{about}{gigabytes(size)} for blobs, and {fixed}" if size else fixed,
            expected=f"at most {gigabytes(limit)} in all, which is what the machine and its cgroup allow",
            fix=self._advice(size, SPARE * (limit - self._fixed)),
        )

    def _advice(self, size: int, free: float) -> str:
        if free <= 0 or not size:
            step = max(self._graph.steps, key=lambda step: sum(blob.size for blob in step.parameters))
            count = sum(blob.count for blob in step.parameters)
            return f'use fewer parameters: the layer "{step.node.name}" has the most, {count:,}'
        batch = batch_size(self._graph)
        if fitting := int(batch * free / size):
            advice = f"a batch of {fitting} would fit, in place of {batch}; in training, iter_size makes up for it"
        else:
            advice = f"one sample is too large: inputs with {batch * free / size:.2g} times the values would fit"
        return advice + ("; or pass keep=[], so that blobs share memory" if self._keeps_all else "")


def batch_size(graph: Graph) -> int:
    """The batch size of the net's largest input."""
    fed = (top for step in graph.steps if isinstance(step.node, SourceLayer) for top in step.tops)
    return prod(max(fed, key=_bytes, default=Value("")).shape[:1])


def unfused_bytes(part: Subgraph) -> int:
    """The bytes that a subgraph needs with an array for each value, and one for each gradient."""
    values = [*part.inputs, *(top for step in part.steps for top in step.tops)]
    return sum(4 * prod(value.shape) * (1 + value.has_gradient) for value in values)


def _least_bytes(part: Subgraph) -> int:
    """A lower bound for any plan: the inputs and outputs, or a side of each product that learns, in bfloat16."""
    products = [step for step in part.steps if step.node.weights_by_output]
    sides = {step: 2 * min(prod(value.shape) for value in (*step.bottoms, *step.tops)) for step in products}
    learning = sum(size for step, size in sides.items() if step.node.training and step.learning)
    return max(sum(map(_bytes, (*part.inputs, *part.outputs))), learning, *sides.values())


def _bytes(value: Value) -> int:
    return prod(value.shape) * value.dtype.itemsize


def _blocked_bytes(value: Value) -> int:
    dims = Dims.of(value.shape)
    return 4 * prod(dims if dims.c == 1 else dims._replace(c=round_up(dims.c)))
