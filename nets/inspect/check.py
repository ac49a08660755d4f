"""Validating and measuring a net from its description alone: no data, no arrays, and none of the user's code."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ...common.errors import DemitasseError, suggestion
from ...kernels.ir.layout import Shape
from ...layers.node import Clock
from ...layers.python import Python
from ...layers.registry import layer_types
from ...layers.sources import DataLayer, SourceLayer
from ...proto import caffe_pb2 as pb
from ..graph.branching import find_branches
from ..graph.gradients import choose_gradients
from ..graph.phases import in_state, included_layers
from ..graph.steps import Graph, Step, Value
from ..graph.wiring import build_graph
from ..weights.parameters import ParameterStore


class UnknownShapeError(DemitasseError):
    """The net may be valid, but only its data or its Python code knows the shape of a top."""


class MemoryNeeds(NamedTuple):
    """The bytes of a net, if each blob is stored on its own. Fusion and reuse need less."""

    parameters: int
    blobs: int
    gradients: int


@dataclass
class NetSummary:
    graph: Graph
    counts: dict[Step, int]
    """The user's own steps, each with the learned values of which it is the first user."""
    memory: MemoryNeeds

    @property
    def parameters(self) -> int:
        """Learned values, frozen ones included and shared ones once. Statistics do not count."""
        return sum(self.counts.values())

    @property
    def values(self) -> dict[str, Value]:
        """The blobs that the description names."""
        return {top.name: top for step in self.counts for top in step.tops if step.node.spec.top}

    @property
    def blobs(self) -> dict[str, Shape]:
        return {name: value.shape for name, value in self.values.items()}

    @property
    def operations(self) -> int:
        return sum(map(operations, self.counts))


def operations(step: Step) -> int:
    """Multiplications and additions in the matrix products of a forward pass."""
    return sum(step.node.operations(top.shape) for top in step.tops)


def natural_phase(spec: pb.NetParameter) -> pb.Phase:
    """The phase in the description's state; without one, TRAIN if there is then a loss, and otherwise TEST."""
    if spec.state.HasField("phase"):
        return spec.state.phase
    training = in_state(spec, pb.TRAIN)
    losses = {name for name, kind in layer_types().items() if kind.is_loss}
    learns = any(layer.type in losses or any(layer.loss_weight) for layer in included_layers(training))
    return pb.TRAIN if learns else pb.TEST


def check_net(spec: pb.NetParameter, shapes: Mapping[str, Shape] | None = None) -> NetSummary:
    """Raise what building the net in `spec.state` would, as far as that depends on no other file.

    `shapes` stand in for the tops of data layers and Python layers, and replace those of inputs.
    """
    shapes = shapes or {}
    graph = build_graph(spec, Clock())
    _check_names(graph, shapes)
    for step in graph.steps:
        if isinstance(step.node, SourceLayer | Python):
            step.node.shapes = _top_shapes(step, shapes)
        graph.infer_shapes([step])
    find_branches(graph)
    choose_gradients(graph, force=spec.force_backward)
    # Only its own code knows what parameters a Python layer has.
    blobs = ParameterStore(Graph([step for step in graph.steps if not isinstance(step.node, Python)])).blobs

    counts, uncounted = {}, {blob for blob in blobs if not blob.statistic}
    for step in graph.steps:
        if not step.inserted:
            counts[step] = sum(blob.count for blob in uncounted.intersection(step.parameters))
            uncounted.difference_update(step.parameters)
    return NetSummary(graph, counts, _memory(graph, sum(blob.count for blob in blobs)))


def _check_names(graph: Graph, shapes: Mapping[str, Shape]) -> None:
    known = [top.name for step in graph.steps if isinstance(step.node, SourceLayer | Python) for top in step.tops]
    for name in shapes.keys() - known:
        raise DemitasseError(
            f'cannot set the shape of "{name}"',
            found="a blob that the net computes" if name in graph.values else "no such blob in this phase",
            expected="a top of an input, a data layer or a Python layer: " + (", ".join(known) or "the net has none"),
            fix=suggestion(name, known),
        )


def _top_shapes(step: Step, given: Mapping[str, Shape]) -> list[Shape]:
    node, names = step.node, [top.name for top in step.tops]
    if isinstance(node, DataLayer):
        known = _fed_shapes(node, given)
    elif isinstance(node, SourceLayer):
        known = dict(zip(names, node.shapes, strict=True))
    else:  # A Python layer that works in place keeps the shape.
        known = {name: bottom.shape for name, bottom in zip(node.spec.bottom, step.bottoms, strict=True)}
    shapes = {**known, **given}
    if missing := [name for name in names if name not in shapes]:
        knower = "the data, which cannot be read here," if isinstance(node, DataLayer) else "the layer's Python code"
        raise UnknownShapeError(
            f"only {knower} can tell the shape of " + ", ".join(f'"{name}"' for name in missing),
            at=node.spec,
            field="top",
            fix="give " + " ".join(f"--shape {name}=N,..." for name in missing) + ", with an extent for each axis",
        )
    return [shapes[name] for name in names]


def _fed_shapes(node: DataLayer, given: Mapping[str, Shape]) -> dict[str, Shape]:
    """A data layer's shapes: from its settings or, where those do not tell and the data is here, from that."""
    tops = node.spec.top
    shapes = {name: shape for name, shape in zip(tops, node.known_shapes(), strict=False) if shape is not None}
    if set(tops) - shapes.keys() - given.keys():
        with suppress(DemitasseError), closing(node.open()) as feed:
            shapes = dict(zip(tops, feed.shapes, strict=False))
    if data := given.get(tops[0]):  # The labels follow the batch size of the data.
        batch = shapes.get(tops[0], shapes.get(tops[-1], ()))[:1]
        shapes = {
            name: data[:1] + shape[1:] if shape and shape[:1] == batch else shape for name, shape in shapes.items()
        }
    return shapes


def _memory(graph: Graph, parameters: int) -> MemoryNeeds:
    firsts = [top for step in graph.steps if not step.inserted for top in step.tops if top is graph.values[top.name][0]]
    learning = {blob for step in graph.steps for blob in step.learning}
    gradients = sum(prod(top.shape) for top in firsts if top.has_gradient) + sum(blob.count for blob in learning)
    return MemoryNeeds(4 * parameters, sum(prod(top.shape) * top.dtype.itemsize for top in firsts), 4 * gradients)


def shapes_in_phases(spec: pb.NetParameter, given: Mapping[str, Shape] | None = None) -> list[dict[str, Shape]]:
    """The blobs' shapes in each phase in which the net is valid, or none if they depend on data or on stages.

    `given` are as for `check_net`.
    """
    rules = [rule for layer in spec.layer for rule in (*layer.include, *layer.exclude)]
    if any(field.name != "phase" for rule in rules for field, _ in rule.ListFields()):
        return []
    shapes, errors = [], []
    for phase in (pb.TRAIN, pb.TEST):
        try:
            shapes.append(check_net(in_state(spec, phase), given).blobs)
        except UnknownShapeError:
            return []
        except DemitasseError as error:
            errors.append(error)
    if not shapes:
        raise errors[0]
    return shapes
