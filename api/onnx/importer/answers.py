"""What the last operators of an imported model say of its answer."""

from math import prod
from pathlib import Path

from ....kernels.ir.layout import Array
from ....proto import DemitasseError
from ....proto import caffe_pb2 as pb
from ....proto.record_pb2 import ModelOutput
from .classifier import IMAGES, Classifier

_SHAPING = {"Flatten", "Reshape", "Dropout"}
_MEANINGS = {"Softmax": ModelOutput.CLASSES, "Sigmoid": ModelOutput.LABELS}
_BOUNDED = {*_MEANINGS, "TanH", "HSigmoid", "Exp", "Log", "Div"}
_RECTIFIED = {"ReLU", "ReLU6", "Clip", "BNLL", "AbsVal"}


def find_scores(net: Classifier, output: str | Array | None, path: Path) -> None:
    """Training needs the scores as rows, before the softmax or the sigmoid. The deploy net puts that back."""
    shape = net.shapes[output] if isinstance(output, str) else ()
    if not isinstance(output, str) or shape[:1] != net.shapes[IMAGES][:1] or sum(n > 1 for n in shape[1:]) > 1:
        found, expected = f"an output of shape {shape}", "(N, classes)"
        raise DemitasseError("this is not an image classifier", at=path, found=found, expected=expected)
    count, makers = prod(shape[1:]), {top: layer for layer in net.layers for top in layer.top}
    chain = []  # From the output back, while each layer has just these values.
    while (layer := makers.get(output)) and len(layer.bottom) == 1 and prod(net.shapes[layer.bottom[0]][1:]) == count:
        if layer.type not in {*_SHAPING, *_MEANINGS, "Log"}:
            break
        chain.append(layer)
        output = layer.bottom[0]
    acting = [layer for layer in chain if layer.type not in _SHAPING]
    kinds = [layer.type for layer in acting]
    over_classes = all(net.shapes[x.name][x.softmax_param.axis] == count > 1 for x in acting if x.type == "Softmax")
    if kinds in (["Softmax"], ["Log", "Softmax"], ["Sigmoid"], ["Log", "Sigmoid"]) and over_classes:
        net.meaning = _MEANINGS[kinds[-1]]
    elif kinds == ["Softmax"] and count == 1:
        raise DemitasseError("the model ends in a softmax of one value, which is 1 for every image", at=path)
    elif kinds:
        output, chain, net.meaning = chain[0].name, [], ModelOutput.VALUES
    elif _is_finished(output, makers):
        net.meaning = ModelOutput.VALUES
    else:
        net.meaning, net.meaning_is_known = ModelOutput.CLASSES if count > 1 else ModelOutput.LABELS, False
    net.layers = [layer for layer in net.layers if layer not in chain]
    if len(net.shapes[output]) != 2 or output == IMAGES:
        output = net.add("Flatten", "scores", output) if net.shapes[output][1:] else _as_column(net, output)
    net.scores = output


def _as_column(net: Classifier, blob: str) -> str:
    return net.add("Reshape", "scores", blob, shape={"dim": [0, -1]})


def _is_finished(blob: str, makers: dict[str, pb.NodeParameter]) -> bool:
    """Whether the values are no raw scores: since the last weights they have been squashed, or rectified at the end."""
    if blob in makers and makers[blob].type in _RECTIFIED:
        return True
    waiting, seen = [blob], set()
    while waiting:
        layer = makers.get(waiting.pop())
        if layer and layer.name not in seen and layer.type not in ("Convolution", "InnerProduct"):
            if layer.type in _BOUNDED:
                return True
            seen.add(layer.name)
            waiting += layer.bottom
    return False
