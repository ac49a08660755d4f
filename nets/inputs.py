"""Changing how a net is fed: another batch size, or made-up data."""

import copy

import numpy as np

from ..layers.losses.labelled import Labelled
from ..layers.registry import layer_types
from ..layers.sources import Fed
from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from .net import Net
from .rules import included_layers


def data_layers(spec: pb.NetParameter) -> list[pb.NodeParameter]:
    """The layers that read a data set, in the net's state."""
    fed = {name for name, kind in layer_types().items() if issubclass(kind, Fed)}
    return [layer for layer in included_layers(spec) if layer.type in fed]


def set_batch_size(spec: pb.NetParameter, size: int) -> None:
    """Change the data layers of the net's state, and the first axis of its inputs that have the batch there."""
    layers = data_layers(spec)
    inputs = [layer for layer in included_layers(spec) if layer.type == "Input"]
    shapes = [shape.dim for layer in inputs for shape in layer.input_param.shape if shape.dim]
    settings = [getattr(layer, layer_types()[layer.type].attributes()["settings"].path) for layer in layers]
    if not settings and not shapes:
        raise DemitasseError("cannot set the batch size: the net has no data layer and no input", at=spec)
    before = settings[0].batch_size if settings else shapes[0][0]
    for block in settings:
        block.batch_size = size
    for dims in shapes:
        if dims[0] == before:
            dims[0] = size


def with_inputs_for_data(spec: pb.NetParameter, net: Net) -> pb.NetParameter:
    """A copy of the description that `net` was built from, with an Input layer in the place of each data layer."""
    spec = copy.deepcopy(spec)
    for layer in data_layers(spec):
        stand_in = pb.NodeParameter(name=layer.name, type="Input", top=layer.top, origin=layer.origin)
        stand_in.input_param.shape.extend(pb.BlobShape(dim=net.blobs[top].shape) for top in layer.top)
        layer.CopyFrom(stand_in)
    return spec


def label_classes(net: Net) -> dict[str, int]:
    """For each blob that is read as labels, the number of classes that all its readers have."""
    classes: dict[str, int] = {}
    for step in net.graph.steps:
        if isinstance(step.node, Labelled):
            name, count = step.node.spec.bottom[1], step.node.extents(step.bottoms[0].shape)[1]
            classes[name] = min(count, classes.get(name, count))
    return classes


def fill_inputs(net: Net) -> None:
    """Give every input random values: valid labels where they are read as such, otherwise standard normal."""
    classes, random = label_classes(net), np.random.default_rng(net.clock.rank)
    for name in net.inputs:
        blob = net.blobs[name]
        if name in classes:
            blob.data[...] = random.integers(classes[name], size=blob.shape)
        else:
            random.standard_normal(dtype=np.float32, out=blob.data)
