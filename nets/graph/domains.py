"""Which values a net accepts in each blob, so that data can be made up for it."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from ...kernels.ir.layout import Array, Shape
from ...layers.detection.objects import ObjectReader
from ...layers.detection.roi_pooling import RegionReader
from ...layers.indexing.gather import IndexReader
from ...layers.recurrent.recurrent import Recurrent
from .steps import Graph, Step, Value


class Below(NamedTuple):
    """Whole numbers from 0 to below `bound`."""

    bound: int
    strict: bool = True
    """Whether fractions are refused."""

    def draw(self, shape: Shape, random: Generator) -> Array:
        return random.integers(max(self.bound, 1), size=shape)


class Positive(NamedTuple):
    """Numbers from `least` to 1: fit for a logarithm, a divisor, a probability or a weight."""

    least: float = 0.1

    def draw(self, shape: Shape, random: Generator) -> Array:
        return random.uniform(self.least, 1, shape)


class Boxes(NamedTuple):
    """Rows of an image's number, x1, y1, x2 and y2."""

    images: int
    height: float
    width: float

    def draw(self, shape: Shape, random: Generator) -> Array:
        if prod(shape) % 5:  # The columns are joined on the way.
            return np.zeros(shape)
        corners = np.sort(random.random((prod(shape) // 5, 2, 2)), axis=1) * (self.width, self.height)
        return np.column_stack([random.integers(self.images, size=len(corners)), corners.reshape(-1, 4) // 1]).reshape(
            shape
        )


class Objects(NamedTuple):
    """Rows as AnnotatedData gives them, all of one class."""

    images: int
    label: int

    def draw(self, shape: Shape, random: Generator) -> Array:
        rows = np.zeros((prod(shape) // 8, 8))
        rows[:, 0], rows[:, 1] = np.arange(len(rows)) % self.images, self.label
        rows[:, 3:7] = np.sort(random.random((len(rows), 2, 2)), axis=1).reshape(-1, 4)
        return rows.reshape(shape)


Domain: TypeAlias = Below | Positive | Boxes | Objects
_FLAGS = Below(2, strict=False)

# These hand on the values of their bottoms, or of the first so many, unchanged.
_MOVERS: dict[str, int | None] = {
    **dict.fromkeys(("Concat", "Filter", "SelectInput")),
    **dict.fromkeys(("BatchReindex", "Cast", "Crop", "Flatten", "Interp", "Permute", "Reshape", "SelectOutput"), 1),
    **dict.fromkeys(("Slice", "Split", "Squeeze", "Tile"), 1),
    **dict.fromkeys(("Gather", "GatherElements", "Pad", "StridedSlice"), 1),
}


def _boxes(step: Step) -> Boxes:
    assert isinstance(step.node, RegionReader)
    (images, _, height, width), scale = step.bottoms[0].shape, step.node.spatial_scale or 1
    return Boxes(images, height / scale, width / scale)


def _objects(step: Step, images: int) -> Objects:
    assert isinstance(step.node, ObjectReader)
    return Objects(images, int(not step.node.background_label_id))


# What layers ask of their bottoms, by position, beyond their `index_limits`.
_DEMANDS: dict[str, Callable[[Step], dict[int, Domain]]] = {
    "DetectionEvaluate": lambda step: {1: _objects(step, 1)},
    "Div": lambda _: {1: Positive()},
    "Filter": lambda _: {-1: _FLAGS},
    "GkDropOut": lambda _: {1: Positive(0)},
    "InfogainLoss": lambda _: {2: Positive()},
    "Log": lambda _: {0: Positive()},
    "LSTMUnit": lambda _: {2: _FLAGS},
    "MultiBoxLoss": lambda step: {3: _objects(step, step.bottoms[0].shape[0])},
    "MultinomialLogisticLoss": lambda _: {0: Positive()},
    "Pow": lambda _: {0: Positive()},
    "Power": lambda step: {0: Positive()} if step.node.spec.power_param.power not in range(100) else {},
    **dict.fromkeys(("PSROIPooling", "ROIAlign", "ROIPooling"), lambda step: {1: _boxes(step)}),
    "SelectInput": lambda step: {-1: Below(len(step.bottoms) - 1)},
    "SelectOutput": lambda step: {1: Below(len(step.tops))},
    **dict.fromkeys(("SigmoidCrossEntropyLoss", "SigmoidCrossEntropyBalanceLoss"), lambda _: {1: _FLAGS}),
    "SigmoidDiceLoss": lambda _: {1: _FLAGS},
    "SmoothL1Loss": lambda _: {2: Positive(), 3: Positive()},
    "SoftmaxWithLoss": lambda _: {2: Positive()},
}


def find_domains(graph: Graph) -> dict[Value, Domain]:
    """The values that layers accept, traced back through those that only move them. Any other value is free."""
    domains: dict[Value, Domain] = {}
    for step in reversed(graph.steps):
        node = step.node
        limits = node.index_limits([bottom.shape for bottom in step.bottoms]) if isinstance(node, IndexReader) else {}
        demands: dict[int, Domain] = {index: Below(limit) for index, limit in limits.items()}
        if isinstance(node, Recurrent) and node.marked:
            demands[1] = _FLAGS
        if node.type in _DEMANDS:
            demands |= _DEMANDS[node.type](step)
        if node.type in _MOVERS and (passed := [domains[top] for top in step.tops if top in domains]):
            domains |= dict.fromkeys(step.bottoms[: _MOVERS[node.type]], min(passed, key=_narrowness))
        domains |= {step.bottoms[index]: domain for index, domain in demands.items() if index < len(step.bottoms)}
    return domains


def read_as_indices(graph: Graph) -> set[Value]:
    return {value for value, domain in find_domains(graph).items() if isinstance(domain, Below) and domain.strict}


def _narrowness(domain: Domain) -> tuple[int, int]:
    return (0, domain.bound) if isinstance(domain, Below) else (1 + isinstance(domain, Positive), 0)
