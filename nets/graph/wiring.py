"""From layers that name their blobs to a graph."""

import math
from collections import Counter
from collections.abc import Iterator

from ...common.errors import DemitasseError, suggestion
from ...common.limits import LAYERS
from ...layers.node import Clock, Node
from ...layers.registry import check_types, layer_types
from ...proto import caffe_pb2 as pb
from .phases import included_layers
from .steps import Graph, Step, Value


def build_graph(spec: pb.NetParameter, clock: Clock) -> Graph:
    """The graph of the layers that belong to `spec.state`, as yet without shapes."""
    LAYERS.check(len(spec.layer), "this net", at=spec)
    layers = included_layers(spec)
    if not layers:
        raise DemitasseError(f"the net has no layers in the {pb.Phase.Name(spec.state.phase)} phase", at=spec)
    if not layer_types().keys() >= {layer.type for layer in layers}:
        check_types(spec.layer)  # Those of other phases too, so that one error lists all.
    nodes = [layer_types()[layer.type](layer, spec.state.phase, clock) for layer in layers]
    uses: Counter[str] = Counter()
    for node in nodes:  # Caffe lets layers share a name. They must not share their draws.
        node.stream += f"#{uses[node.name]}" if uses[node.name] else ""
        uses[node.name] += 1
    return Graph(list(_with_splits(_connect(nodes, spec))))


def _connect(nodes: list[Node], spec: pb.NetParameter) -> list[Step]:
    """Give each top a new value, and each bottom the latest value of its name."""
    latest: dict[str, Value] = {}
    unnamed = 0
    steps = []
    for node in nodes:
        for index, name in enumerate(node.spec.bottom):
            if name not in latest:
                fix = _advise_on_bottom(name, latest, spec)
                raise node.error(f'no earlier layer makes the bottom "{name}"', f"bottom[{index}]", fix=fix)
        bottoms = [latest[name] for name in node.spec.bottom]
        names, rewritable = list(node.spec.top), set(node.spec.bottom)
        if not names and node.is_loss:
            unnamed += 1
            names = ["(automatic)" if unnamed == 1 else f"(automatic {unnamed})"]
        for index, (name, weight) in enumerate(zip(names, _loss_weights(node), strict=True)):
            if name in latest and name not in rewritable:
                fix = "rename one of them, or give them include rules for different phases"
                raise node.error(f'there is already a top named "{name}"', f"top[{index}]", fix=fix)
            rewritable.discard(name)
            latest[name] = Value(name, loss_weight=weight)
        steps.append(Step(node, bottoms, [latest[name] for name in names]))
    return steps


def _advise_on_bottom(name: str, made: dict[str, Value], spec: pb.NetParameter) -> str:
    for layer in spec.layer:
        if name in layer.top and name not in layer.bottom:
            if layer.include or layer.exclude:
                phase = pb.Phase.Name(spec.state.phase)
                return f'layer "{layer.name}" makes it: check that its rules admit this net ({phase}), and its place'
            return f'layer "{layer.name}" makes it: move that layer before this one'
    return suggestion(name, made) or "add a layer with this top, such as an Input layer"


def _loss_weights(node: Node) -> list[float]:
    given, count = list(node.spec.loss_weight), len(node.top_ports)
    expected = f"none, or one for each of the {count} tops"
    node.check_count("loss weights", "loss_weight", len(given), (0, count), expected)
    if not all(map(math.isfinite, given)):
        raise node.error("a loss weight is not finite", "loss_weight")
    return given or [float(node.is_loss and index == 0) for index in range(count)]


def _with_splits(steps: list[Step]) -> Iterator[Step]:
    """Put a Split, with Caffe's names, after each value that is used twice. A loss weight counts as the first use."""
    readers: dict[Value, list[tuple[Step, int]]] = {top: [] for step in steps for top in step.tops}
    taken, clashes = {value.name for value in readers}, 0
    for step in steps:
        for index, bottom in enumerate(step.bottoms):
            readers[bottom].append((step, index))
    for step in steps:
        yield step
        for index, top in enumerate(step.tops):
            weighted = bool(top.loss_weight)
            if (uses := weighted + len(readers[top])) < 2:
                continue
            name = usual = f"{top.name}_{step.node.name}_{index}_split"
            while any(f"{name}_{use}" in taken for use in range(uses)):
                clashes += 1
                name = f"{usual}{clashes}"
            names = [f"{name}_{use}" for use in range(uses)]
            taken.update(names)
            fan = split(top, name, names, readers[top], step.node)
            fan.tops[0].loss_weight, top.loss_weight = top.loss_weight, 0.0
            # Lists of objects change their length with each batch, which must not make the whole net compile again.
            fan.node.dynamic = not step.bottoms and all(reader.node.dynamic for reader, _ in readers[top])
            yield fan


def split(value: Value, name: str, tops: list[str], readers: list[tuple[Step, int]], like: Node) -> Step:
    """A Split of `value`. Its last tops become the bottoms of `readers`, each given as a step and a position."""
    copies = [Value(top) for top in tops]
    for (reader, position), copy in zip(reversed(readers), reversed(copies), strict=False):
        reader.bottoms[position] = copy
    spec = pb.NodeParameter(name=name, type="Split", bottom=[value.name], top=tops)
    return Step(layer_types()["Split"](spec, like.phase, like.clock), [value], copies, inserted=True)
