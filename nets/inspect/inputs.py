"""Changing how a net is fed: another batch size, or made-up data."""

import copy
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from ...common.errors import DemitasseError
from ...data import class_names
from ...data.feed import count_batches
from ...kernels.ir.layout import Shape
from ...layers.node import Clock
from ...layers.registry import layer_types
from ...layers.sources import DataLayer
from ...proto import caffe_pb2 as pb
from ..graph.domains import Below, find_domains
from ..graph.phases import included_layers
from ..net import Net
from .check import check_net


def data_layers(spec: pb.NetParameter) -> list[pb.NodeParameter]:
    """The layers that a feed fills, in the net's state."""
    return [node.spec for node in _fed_nodes(spec)]


def epoch_batches(spec: pb.NetParameter, ranks: int = 1) -> float | None:
    """The forward passes of each rank that see the data once, or None if the net reads no data set."""
    lengths = []
    for node in _fed_nodes(spec):
        if size := node.spec.feed_param.epoch_size:
            views = 1 if node.training else node.spec.transform_param.test_views
            lengths.append(count_batches(node.spec, size * views, node.batch_size, ranks))
        elif node.type not in ("DummyData", "MemoryData"):
            with closing(node.open()) as feed:
                lengths.append(count_batches(node.spec, feed.size, feed.batch_size, ranks))
    return max(lengths, default=None)


def set_batch_size(spec: pb.NetParameter, size: int) -> None:
    """Change the data layers of the net's state, and the first axis of its inputs that have the batch there."""
    nodes = _fed_nodes(spec)
    inputs = [layer for layer in included_layers(spec) if layer.type == "Input"]
    shapes = [shape.dim for layer in inputs for shape in layer.input_param.shape if shape.dim]
    if not nodes and not shapes:
        raise DemitasseError("cannot set the batch size: the net has no data layer and no input", at=spec)
    before = (nodes[0].batch_size if nodes else shapes[0][0]) if shapes else None
    for node in nodes:
        node.batch_size = size
    for dims in shapes:
        if dims[0] == before:
            dims[0] = size


def with_inputs_for_data(spec: pb.NetParameter, net: Net) -> pb.NetParameter:
    """A copy of the description that `net` was built from, with an Input layer in the place of each data layer."""
    return _with_inputs(spec, {name: blob.shape for name, blob in net.blobs.items()})


def with_made_up_data(spec: pb.NetParameter, shapes: Mapping[str, Shape] | None = None) -> pb.NetParameter:
    """A copy that needs no data: in its state, data layers and Python layers without bottoms are Input layers.

    `shapes` replace the shapes of their tops, and are needed where the settings do not tell those.
    """
    return _with_inputs(spec, check_net(spec, shapes).blobs)


def label_classes(net: Net) -> dict[str, int]:
    """For each blob that is read as labels or indices, the bound that suits all its readers."""
    return {value.name: domain.bound for value, domain in find_domains(net.graph).items() if isinstance(domain, Below)}


def fill_inputs(net: Net) -> None:
    """Give every input random values that its readers accept: labels, indices, boxes, and otherwise normal ones."""
    domains, random = find_domains(net.graph), np.random.default_rng(net.clock.rank)
    for name in net.inputs:
        data, domain = net.blobs[name].data, domains.get(net.graph.values[name][0])
        data[...] = domain.draw(data.shape, random) if domain else random.standard_normal(data.shape, np.float32)


def _fed_nodes(spec: pb.NetParameter) -> list[DataLayer]:
    kinds = {name: kind for name, kind in layer_types().items() if issubclass(kind, DataLayer)}
    layers = (layer for layer in included_layers(spec) if layer.type in kinds)
    return [kinds[layer.type](layer, spec.state.phase, Clock()) for layer in layers]


def _with_inputs(spec: pb.NetParameter, shapes: Mapping[str, Shape]) -> pb.NetParameter:
    spec = copy.deepcopy(spec)
    sources = [layer for layer in included_layers(spec) if layer.type in ("Input", "Python") and not layer.bottom]
    for layer in (*data_layers(spec), *sources):
        for field, _ in layer.ListFields():
            if field.name.endswith("_param"):
                layer.ClearField(field.name)
        layer.type = "Input"
        layer.input_param.shape.extend(pb.BlobShape(dim=shapes[top]) for top in layer.top)
    return spec


def classes_of(spec: pb.NetParameter) -> list[str] | None:
    """The names of the classes, if the net's data has them."""
    return next(filter(None, map(class_names, data_layers(spec))), None)
