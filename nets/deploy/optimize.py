"""Writing the rewritten net as a description again, for `convert net --optimize`."""

import copy
from collections.abc import Iterator, Mapping

from ...common.errors import DemitasseError, locate, notice
from ...kernels.ir.layout import Shape
from ...proto import caffe_pb2 as pb
from ..graph.phases import in_state, is_included
from ..graph.rewrites.ops import Names
from ..graph.rewrites.rewriter import rewrite
from ..graph.rewrites.rules import Links
from ..graph.steps import Graph, Step, Value
from ..inspect.check import check_net, natural_phase


def optimize_net(spec: pb.NetParameter, shapes: Mapping[str, Shape] | None = None) -> pb.NetParameter:
    """The net as the commands run it. `shapes` are as for `check_net`.

    A blob that a layer with include or exclude rules names is left alone, so the result serves every state.
    """
    shapes = shapes or {}
    first = natural_phase(spec)
    result = _optimized(spec, first, shapes)
    other = in_state(spec, pb.TEST if first == pb.TRAIN else pb.TRAIN).state
    if any(map(_has_rules, spec.layer)):
        tops = {top for layer in result.layer if is_included(layer, other) for top in layer.top}
        try:
            return _optimized(result, other.phase, {name: shape for name, shape in shapes.items() if name in tops})
        except DemitasseError as error:
            notice(f"layers of the {pb.Phase.Name(other.phase)} phase alone are left as they are: {error.cause}")
    return result


def _optimized(spec: pb.NetParameter, phase: pb.Phase, shapes: Mapping[str, Shape]) -> pb.NetParameter:
    phased = in_state(spec, phase)
    graph = check_net(phased, shapes).graph
    fixed = {name for layer in spec.layer if _has_rules(layer) for name in (*layer.bottom, *layer.top)}
    taken = [name for layer in spec.layer for name in (layer.name, *layer.top)]
    kept = [*graph.ends, *(value for name in fixed for value in graph.values.get(name, ()))]
    writer = _Writer(graph, rewrite(graph.steps, kept, taken, for_file=True).steps, fixed)

    result, own = copy.deepcopy(spec), (step for step in graph.steps if not step.inserted)
    result.ClearField("layer")
    for layer in spec.layer:
        result.layer.extend(writer.layers(next(own)) if is_included(layer, phased.state) else [layer])
    return result


class _Writer:
    """Writes rewritten steps as layers. A bottom names only a blob's latest value, so some tops get new names."""

    def __init__(self, graph: Graph, steps: list[Step], fixed: set[str]) -> None:
        self._outputs, self._fixed, self._links = graph.ends, fixed, Links([*graph.steps, *steps])
        self._fresh = Names([*fixed, *(value.name for value in self._links.maker)]).fresh
        self._standing_for: dict[Step, list[Step]] = {}
        self._last_reader: dict[Value, Step] = {}
        self._always_read: set[Value] = set()
        for step in (step for step in steps if not step.inserted):
            own, bottoms = step.own, [*map(self._links.source, step.bottoms)]
            self._standing_for.setdefault(own, []).append(step)
            self._last_reader.update(dict.fromkeys(bottoms, step))
            self._always_read.update(() if _has_rules(own.node.spec) else bottoms)
        self._names: dict[Value, str] = {}
        self._latest: dict[str, Value] = {}
        self._written: set[Step] = set()

    def layers(self, own: Step) -> Iterator[pb.NodeParameter]:
        """The layers that stand for one of the user's. Call it for each, in order."""
        yield from self._silence(own)
        for step in self._standing_for.get(own, ()):
            self._written.add(step)
            layer = copy.deepcopy(step.node.spec)
            if step.origin:
                layer.MergeFrom(pb.NodeParameter(include=own.node.spec.include, exclude=own.node.spec.exclude))
            layer.bottom[:] = [self._names[self._links.source(bottom)] for bottom in step.bottoms]
            if layer.top:
                layer.top[:] = [self._name(top, layer) for top in step.tops]
            if step.origin and any(weights := [self._loss_weight(top) for top in step.tops]):
                layer.loss_weight[:] = weights
            if step.origin and own.node.spec.propagate_down:
                layer.propagate_down[:] = step.wanted
            yield layer

    def _silence(self, own: Step) -> Iterator[pb.NodeParameter]:
        """A Silence for the blobs whose only reader is gone, so that they become outputs in no state."""
        bottoms = dict.fromkeys(map(self._links.source, own.bottoms))
        unread = [bottom for bottom in bottoms if bottom in self._names and bottom not in self._always_read]
        if unread and not _has_rules(own.node.spec):
            self._always_read.update(unread)
            name = self._fresh(f"{own.node.name}/Silence")
            yield pb.NodeParameter(name=name, type="Silence", bottom=[self._names[bottom] for bottom in unread])

    def _name(self, top: Value, layer: pb.NodeParameter) -> str:
        name, holder = top.name, self._latest.get(top.name)
        if holder and (name not in layer.bottom or self._last_reader[holder] not in self._written):
            if name in self._fixed:
                raise DemitasseError(f'cannot be rewritten in place on "{name}"', at=layer, fix="rename its top")
            name = self._fresh(name)
            if top in self._outputs:
                notice(locate(f'the output "{top.name}" is now "{name}"', at=layer))
        self._names[top], self._latest[name] = name, top
        return name

    def _loss_weight(self, top: Value) -> float:
        return sum(copy.loss_weight for copy in self._links.copies(top))


def _has_rules(layer: pb.NodeParameter) -> bool:
    return bool(layer.include or layer.exclude)
