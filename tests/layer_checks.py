"""Making a layer from text, running its definition, and the gradient check that all layers share."""

import numpy as np

from demitasse.api.gradient_check import compare_slopes
from demitasse.layers.node import Clock
from demitasse.layers.registry import layer_types
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.parser import parse


def make(kind, settings="", shapes=((2, 3),), *, tops=1, phase=pb.TRAIN, clock=None):
    """A node that is set up for bottoms of these shapes, and the parameters that it declares."""
    spec = parse(settings, pb.NodeParameter(), "layer.prototxt")
    spec.name, spec.type = "it", kind
    spec.bottom.extend(f"x{index}" for index in range(len(shapes)))
    spec.top.extend(f"y{index}" for index in range(tops))
    node = layer_types()[kind](spec, phase, clock or Clock(seed=1))
    parameters = node.setup(shapes) or []
    node.reshape(shapes)
    return node, parameters


def value_and_gradients(kind, settings, inputs, *, parameters=0, dy=1.0, **options):
    """The first top and all gradients, in float64. The last `parameters` of the inputs are the layer's own."""
    inputs = [np.array(array, np.float64) for array in inputs]
    node, _ = make(kind, settings, [array.shape for array in inputs[: len(inputs) - parameters]], **options)
    tops = node.forward(inputs)
    return tops[0], node.backward(inputs, tops, [np.asarray(dy)])


def run(kind, settings, bottoms, parameters=(), **options):
    """The tops, which must have the promised shapes and stay float32."""
    inputs = [np.array(array, np.float32) for array in (*bottoms, *parameters)]
    shapes = [array.shape for array in inputs[: len(bottoms)]]
    node, _ = make(kind, settings, shapes, **options)
    tops = node.forward(inputs)
    assert [top.shape for top in tops] == node.reshape(shapes)
    assert all(top.dtype == np.float32 for top in tops)
    return tops


def check_gradients(kind, settings, bottoms, *, positive=False, **options):
    """Compare each input's gradient with a central difference along a random direction, in float64.

    A bottom is given by its shape, or as an array if its values matter.
    """
    random = np.random.default_rng(0)

    def draw(shape, positive=False):
        return np.asarray(random.uniform(0.5, 2, shape) if positive else random.normal(size=shape))

    inputs = [draw(each, positive) if isinstance(each, tuple) else np.array(each, np.float64) for each in bottoms]
    node, parameters = make(kind, settings, [array.shape for array in inputs], **options)
    inputs += [draw(parameter.shape, parameter.statistic) for parameter in parameters]
    learned = [port.differentiable for port in node.bottom_ports] + [not each.statistic for each in parameters]

    tops = node.forward(inputs)
    weights = [draw(top.shape) * port.differentiable for top, port in zip(tops, node.top_ports, strict=True)]
    before = [array.copy() for array in inputs]
    gradients = node.backward(inputs, tops, weights)
    assert all(map(np.array_equal, inputs, before))
    assert [gradient is not None for gradient in gradients] == learned

    checked = {index: (f"input {index}", gradients[index]) for index in np.flatnonzero(learned)}
    compare_slopes(node, node.forward, inputs, weights, checked, tolerance=1e-6)
