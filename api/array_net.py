"""Rewriting any net to learn from two arrays: its inputs, its last layer, its loss and its fillers."""

from contextlib import suppress
from math import prod
from typing import NamedTuple

from ..common.errors import DemitasseError, locate, notice
from ..kernels.ir.layout import Shape
from ..layers.registry import check_types, layer_types
from ..nets.deploy.deploy_form import reads_data, shape_of, weightiest_first
from ..nets.graph.phases import in_state, included_layers
from ..nets.inspect.check import check_net
from ..proto import caffe_pb2 as pb

CLASSES, LABELS, REGRESSION = "classes", "labels", "regression"
LOSSES = {
    CLASSES: ("SoftmaxWithLoss", "InfogainLoss", "MultinomialLogisticLoss", "HingeLoss", "DiceLoss"),
    LABELS: ("SigmoidCrossEntropyLoss", "SigmoidCrossEntropyBalanceLoss", "SigmoidDiceLoss"),
    REGRESSION: ("EuclideanLoss", "L1Loss", "SmoothL1Loss"),
}
"""The losses of each task. A net without one gets the first."""
_TASKS = {kind: task for task, kinds in LOSSES.items() for kind in kinds}
_WEIGHTED = {
    "InnerProduct": "inner_product_param",
    "Embed": "embed_param",
    **dict.fromkeys(("Convolution", "Deconvolution"), "convolution_param"),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), "recurrent_param"),
}


class ArrayNet(NamedTuple):
    spec: pb.NetParameter
    """Its first layer is an Input of samples and targets."""
    loss: pb.NodeParameter
    """The weightiest."""
    head: pb.NodeParameter | None
    """The last layer with weights before that loss."""


def task_of(spec: pb.NetParameter) -> str | None:
    """What the net's weightiest loss, or else a final Softmax, says that it learns."""
    layers = included_layers(in_state(spec, pb.TRAIN))
    if losses := _losses(layers):
        return _TASKS[losses[0].type]
    return CLASSES if layers and layers[-1].type == "Softmax" else None


def for_arrays(
    spec: pb.NetParameter, task: str, samples: Shape, targets: Shape, classes: int, *, pretrained: bool
) -> ArrayNet:
    """The net for batches of these shapes. If `pretrained`, a last layer of another size gets another name."""
    spec = in_state(spec, pb.TRAIN)
    check_types(spec.layer)
    _replace_sources(spec, samples, targets)
    if not _losses(included_layers(spec)):
        _add_loss(spec, task)
    layers = included_layers(spec)
    for layer in spec.layer:
        if (block := _WEIGHTED.get(layer.type)) and not getattr(layer, block).HasField("weight_filler"):
            getattr(layer, block).weight_filler.type = "xavier"
    losses = _losses(layers)
    heads = [_head(layers, loss) for loss in losses]
    if task == CLASSES or not _is_sound(spec):
        for head in filter(None, heads):
            settings = getattr(head, _WEIGHTED[head.type])
            wanted = classes if task == CLASSES else _outputs_for(head, targets)
            if settings.num_output != wanted:
                settings.num_output = wanted
                head.name += "/new" * pretrained
    return ArrayNet(spec, losses[0], heads[0])


def _losses(layers: list[pb.NodeParameter]) -> list[pb.NodeParameter]:
    """Those that compare scores with targets."""
    return weightiest_first([layer for layer in layers if layer.type in _TASKS and len(layer.bottom) > 1])


def _is_source(layer: pb.NodeParameter) -> bool:
    return layer.type == "Input" or reads_data(layer)


def _replace_sources(spec: pb.NetParameter, samples: Shape, targets: Shape) -> None:
    """Put one Input in place of the data layers of all phases."""
    sources = [layer for layer in included_layers(spec) if _is_source(layer)]
    tops = [top for layer in sources for top in layer.top]
    if len(tops) not in (1, 2):
        expected = "one for the samples, and perhaps one for the targets"
        raise DemitasseError(
            f"the net has {len(tops)} inputs", at=spec, found=", ".join(tops) or None, expected=expected
        )
    first = sources[0]
    if first.HasField("transform_param"):
        notice(locate("arrays go into the net as they are: transform_param has no effect on them", at=first))
    entry = pb.NodeParameter(name=first.name, type="Input", top=[*tops, "targets"][:2], origin=first.origin)
    entry.input_param.shape.add(dim=samples[:1] + _sample_shape(first, samples[1:]))
    entry.input_param.shape.add(dim=targets)
    others = [layer for layer in spec.layer if not _is_source(layer) and layer.type != "Accuracy"]
    spec.CopyFrom(
        pb.NetParameter(
            name=spec.name,
            default_solver=spec.default_solver or None,
            origin=spec.origin,
            state=spec.state,
            layer=[entry, *others],
        )
    )


def _sample_shape(source: pb.NodeParameter, given: Shape) -> Shape:
    """The arrays' own shape, unless the net's shows that they are flattened, or lack an axis of one channel."""
    with suppress(DemitasseError):  # The layer's own data need not exist.
        own = shape_of(source)[1:]
        if len(given) == 1 and prod(own) == given[0]:
            return own
        if len(own) == len(given) + 1 > 2:
            return (1, *given)
    return given


def _add_loss(spec: pb.NetParameter, task: str) -> None:
    layers = included_layers(spec)
    if strange := [layer for layer in layers if layer_types()[layer.type].is_loss]:
        cause = "this loss does not tell what the net predicts"
        raise DemitasseError(cause, at=strange[0], expected=", ".join(_TASKS), fix="train it with a Solver")
    last = layers[-1]
    if not last.bottom or not last.top:
        raise DemitasseError("the net's last layer computes no scores", at=last)
    loss = pb.NodeParameter(name="fitted loss", type=LOSSES[task][0], top=["fitted loss"], origin=last.origin)
    loss.bottom[:] = last.top[0], layers[0].top[1]
    if (task, last.type) in ((CLASSES, "Softmax"), (LABELS, "Sigmoid")):  # The loss applies it by itself.
        loss.bottom[0] = last.bottom[0]
        if last.HasField("softmax_param"):
            loss.softmax_param.CopyFrom(last.softmax_param)
        spec.layer.remove(last)
    spec.layer.append(loss)


def _head(layers: list[pb.NodeParameter], loss: pb.NodeParameter) -> pb.NodeParameter | None:
    blob = loss.bottom[0]
    for layer in reversed(layers):
        if blob in layer.top and layer.bottom:
            if layer.type in _WEIGHTED:
                return layer
            blob = layer.bottom[0]
    return None


def _outputs_for(head: pb.NodeParameter, targets: Shape) -> int:
    """The `num_output` that gives a score for each target."""
    if head.type == "InnerProduct":
        return prod(targets[head.inner_product_param.axis :]) if targets[1:] else 1
    return targets[1] if len(targets) in (2, 4, 5) else 1


def _is_sound(spec: pb.NetParameter) -> bool:
    with suppress(DemitasseError):
        check_net(spec)
        return True
    return False
