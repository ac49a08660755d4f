"""Turning a training net into its deploy form: an Input in place of the data, and answers in place of losses."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from ...common.errors import DemitasseError, locate, notice, suggestion
from ...data import open_feed
from ...kernels.ir.layout import Shape
from ...layers.losses.faces import Margin
from ...layers.node import Clock
from ...layers.registry import check_types, layer_types
from ...layers.sources import DataLayer
from ...proto import caffe_pb2 as pb
from ..graph.phases import included_layers
from ..graph.steps import needed_for
from ..graph.wiring import build_graph
from ..inspect.check import check_net

_ACTIVATIONS = {
    **dict.fromkeys(("DiceLoss", "InfogainLoss", "SoftmaxWithLoss"), "Softmax"),
    **dict.fromkeys(("SigmoidCrossEntropyLoss", "SigmoidCrossEntropyBalanceLoss", "SigmoidDiceLoss"), "Sigmoid"),
}
"""What these losses apply to their scores first."""
_SCORED = {*_ACTIVATIONS, "EuclideanLoss", "HingeLoss", "L1Loss", "SmoothL1Loss"}
"""The losses whose first bottom is the net's answer."""


class Deployed(NamedTuple):
    spec: pb.NetParameter
    """Only the layers that the outputs need, with no rules, losses or data layers. The first is the Input."""
    input: str
    outputs: list[str]
    """The main one first."""
    source: pb.NodeParameter | None
    """The data layer that the input replaces, for `data.Preprocessor` and `data.class_names`."""


def deploy(
    spec: pb.NetParameter, *, batch_size: int | None = 1, shape: Shape | None = None, blobs: Sequence[str] = ()
) -> Deployed:
    """The deploy form of a training net, in the level and stages of its state. A deploy net stays much as it is.

    `shape` is that of one sample; for it and for `batch_size`, None keeps the net's own. The outputs are `blobs` or, by
    default, what the net learned to predict: for each label, the scores of its weightiest loss as probabilities.
    """
    source, layers = _split(spec)
    name = source.top[0]
    own = () if shape and batch_size else shape_of(source)
    entry = pb.NodeParameter(name=source.name, type="Input", top=[name], origin=source.origin)
    dtype = source.dtype if source.type == "Input" else None
    entry.MergeFrom(pb.NodeParameter(dtype=dtype or None, exported_type=source.exported_type or None))
    entry.input_param.shape.add(dim=((batch_size,) if batch_size else own[:1]) + (shape or own[1:]))
    body, scorers, known = [], [], {name}
    for layer in [*_other_inputs(source), *_without_margins(layers)]:
        if layer_types()[layer.type].is_loss or layer.type == "Accuracy" or not known.issuperset(layer.bottom):
            scorers.append(layer)
            known.difference_update(layer.top)
        elif layer.top and not reads_data(layer):
            body.append(_bare(layer))
            known.update(layer.top)
    silenced = {bottom for layer in layers if layer.type == "Silence" for bottom in layer.bottom}
    detections = [layer.top[0] for layer in body if layer.type == "DetectionOutput" and scorers]
    answers = detections or _add_answers(body, scorers, known)
    outputs = list(blobs) or answers or [end for end in _ends(body) if end not in silenced] or [name]
    if not (blobs or answers) and (losses := [each for each in scorers if each.bottom and each.type in _SCORED]):
        text = f'the scores "{losses[0].bottom[0]}" need more than "{name}", so the output is "{outputs[0]}"'
        notice(locate(f"{text}; for the scores, use a deploy net that has an Input for each", at=losses[0]))
    for output in outputs:
        if output not in known:
            raise DemitasseError(
                f'the net computes no blob "{output}" from its samples alone',
                at=spec,
                expected=f"one of {', '.join(sorted(known))}" if len(known) <= 12 else None,
                fix=suggestion(output, known),
            )
    needed = needed_for(outputs, body, lambda layer: (layer.bottom, layer.top))
    result = pb.NetParameter(name=spec.name, layer=[entry, *needed], origin=spec.origin)
    result.state.phase = pb.TEST
    return Deployed(result, name, outputs, source if issubclass(layer_types()[source.type], DataLayer) else None)


def source_of(spec: pb.NetParameter) -> pb.NodeParameter:
    """The layer whose first top holds the samples: a data layer, an Input, or a Python layer without bottoms."""
    return _split(spec)[0]


def shape_of(source: pb.NodeParameter) -> Shape:
    """The shape of a source's batches. Its data is opened only if the settings do not tell."""
    if source.type in ("AnnotatedData", "Data", "IdxData"):  # Only the data tells the channels for certain.
        with suppress(DemitasseError), closing(open_feed(source, train=False, seed=0)) as feed:
            return feed.shapes[0]
    alone = pb.NetParameter(layer=[_bare(source)], state=pb.NetState(phase="TEST"))
    return check_net(alone).blobs[source.top[0]]


def _split(spec: pb.NetParameter) -> tuple[pb.NodeParameter, list[pb.NodeParameter]]:
    """The source and the other layers: those of TEST or, if nothing feeds that phase, those of TRAIN."""
    spec = copy.deepcopy(spec)
    for phase in (pb.TEST, pb.TRAIN):
        spec.state.phase = phase
        check_types(layers := included_layers(spec))
        for index, layer in enumerate(layers):
            if layer.top and (layer.type == "Input" or reads_data(layer)):
                build_graph(spec, Clock())  # A misspelt bottom must not pass for a label.
                return layers.pop(index), layers
    raise DemitasseError("the net has no input and no data layer", at=spec, fix="does it need --stage or --level?")


def reads_data(layer: pb.NodeParameter) -> bool:
    return issubclass(layer_types()[layer.type], DataLayer) or (layer.type == "Python" and not layer.bottom)


def _other_inputs(source: pb.NodeParameter) -> list[pb.NodeParameter]:
    """An Input for the further tops of this one, as an `input:` header makes them."""
    if source.type != "Input" or len(source.top) < 2:
        return []
    shapes = source.input_param.shape
    return [
        pb.NodeParameter(name=top, type="Input", top=[top], input_param={"shape": shapes[index:][:1] or shapes[:1]})
        for index, top in list(enumerate(source.top))[1:]
    ]


def _without_margins(layers: list[pb.NodeParameter]) -> Iterator[pb.NodeParameter]:
    """A margin needs the label, so its scores pass on unchanged: the scale and the softmax after it still apply."""
    for layer in layers:
        if not issubclass(layer_types()[layer.type], Margin):
            yield layer
        elif layer.top[0] != layer.bottom[0]:
            scores, top = layer.bottom[:1], layer.top[:1]
            yield pb.NodeParameter(name=layer.name, type="Split", bottom=scores, top=top, origin=layer.origin)


def _bare(layer: pb.NodeParameter) -> pb.NodeParameter:
    layer = copy.deepcopy(layer)
    for field in ("include", "exclude", "loss_weight", "propagate_down"):
        layer.ClearField(field)
    return layer


def weightiest_first(losses: list[pb.NodeParameter]) -> list[pb.NodeParameter]:
    """Of equals, the later one goes first."""
    return sorted(losses, key=lambda loss: (loss.loss_weight or [1])[0])[::-1]


def _add_answers(body: list[pb.NodeParameter], scorers: list[pb.NodeParameter], known: set[str]) -> list[str]:
    """For each label, the scores that are compared with it, after their loss's activation. Auxiliary heads lose."""
    computed = {top for layer in body if layer.bottom for top in layer.top}
    losses = [layer for layer in scorers if layer_types()[layer.type].is_loss or any(layer.loss_weight)]
    accuracies = [layer for layer in scorers if layer.type == "Accuracy"]
    answers: dict[tuple[str, ...], str] = {}
    for scorer in [*weightiest_first(losses), *reversed(accuracies)]:
        scores = next((bottom for bottom in scorer.bottom if bottom in computed), None)
        labels = tuple(bottom for bottom in scorer.bottom[:2] if bottom != scores)
        if scores is None or labels in answers:
            continue
        answers[labels] = scores
        if kind := "Softmax" if scorer.type == "Accuracy" else _ACTIVATIONS.get(scorer.type):
            answers[labels] = _activated(body, known, kind, scores, scorer)
    return list(dict.fromkeys(answers.values()))


def _activated(body: list[pb.NodeParameter], known: set[str], kind: str, scores: str, scorer: pb.NodeParameter) -> str:
    """The top of the activation of this `kind` after the scores, which is added if the net has none."""
    for layer in body:
        if layer.type == kind and scores in (*layer.bottom, *layer.top):
            return layer.top[0]
    taken = known | {layer.name for layer in body}
    name = next(name for index in itertools.count(1) if (name := f"prob{index if index > 1 else ''}") not in taken)
    body.append(pb.NodeParameter(name=name, type=kind, bottom=[scores], top=[name], origin=scorer.origin))
    for block in (scorer.softmax_param, scorer.infogain_loss_param, scorer.accuracy_param):
        if block.HasField("axis"):
            body[-1].softmax_param.axis = block.axis
    known.add(name)
    return name


def _ends(body: list[pb.NodeParameter]) -> list[str]:
    """The computed blobs that no layer reads, last first."""
    ends: dict[str, None] = {}
    for layer in body:
        for bottom in layer.bottom:
            ends.pop(bottom, None)
        ends |= dict.fromkeys(layer.top if layer.bottom else ())
    return list(ends)[::-1]
