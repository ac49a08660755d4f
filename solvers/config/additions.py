"""The layers that a solver's settings add to its training net: stochastic depth, and training accuracy."""

import copy

from ...common.errors import DemitasseError
from ...layers.registry import layer_types
from ...layers.vision.convolution import Convolution
from ...nets.graph.phases import included_layers, is_included
from ...proto import caffe_pb2 as pb


def with_additions(spec: pb.NetParameter, param: pb.SolverParameter) -> pb.NetParameter:
    """A copy of the training net, which is in its state, with the layers that the settings ask for."""
    spec = copy.deepcopy(spec)
    if param.stochastic_depth:
        _add_stochastic_depth(spec, param)
    if param.train_accuracy:
        _add_accuracies(spec)
    return spec


def _add_stochastic_depth(spec: pb.NetParameter, param: pb.SolverParameter) -> None:
    """Drop each residual branch for whole samples, at a rate that rises evenly to the setting (Huang et al., 2016)."""
    branches = _residual_branches(spec)
    if not branches:
        raise DemitasseError(
            "stochastic_depth finds no residual block in the net",
            at=param,
            field="stochastic_depth",
            expected="an Eltwise or Add layer that sums a blob and what layers with weights have made of it",
            fix="remove it, or add Dropout layers with per_sample: true",
        )
    for number, (place, side) in reversed(list(enumerate(branches, 1))):
        join = spec.layer[place]
        branch, name = join.bottom[side], f"{join.name}/stochastic_depth"
        join.bottom[side] = top = branch if branch in join.top else f"{name}{number}"
        drop = pb.NodeParameter(name=name, type="Dropout", bottom=[branch], top=[top], origin=join.origin)
        drop.dropout_param.dropout_ratio = param.stochastic_depth * number / len(branches)
        drop.dropout_param.per_sample = True
        spec.layer.insert(place, drop)


def _residual_branches(spec: pb.NetParameter) -> list[tuple[int, int]]:
    """The place of each sum with a shortcut that has no weights, and which of its bottoms is the other branch."""
    products: dict[str, frozenset[int]] = {}  # For each blob, the layers with a matrix of weights that lead to it.
    found = []
    for place, layer in enumerate(spec.layer):
        if not is_included(layer, spec.state):
            continue
        before = [products.get(bottom, frozenset()) for bottom in layer.bottom]
        is_sum = layer.type == "Add" or (
            layer.type == "Eltwise" and layer.eltwise_param.operation == pb.EltwiseParameter.SUM
        )
        if is_sum and len(before) == 2 and all(before):
            found += [(place, side) for side in (0, 1) if before[side] > before[1 - side]]
        kind = layer_types().get(layer.type, object)
        own = [place] if layer.type in ("Embed", "InnerProduct") or issubclass(kind, Convolution) else []
        products |= dict.fromkeys(layer.top, frozenset(own).union(*before))
    return found


def _add_accuracies(spec: pb.NetParameter) -> None:
    """Bring in the Accuracy layers of other phases that judge the very scores and labels of a SoftmaxWithLoss."""
    taken = {name for layer in included_layers(spec) for name in (layer.name, *layer.top)}
    for accuracy in [copy.deepcopy(layer) for layer in reversed(spec.layer) if layer.type == "Accuracy"]:
        places = [
            i for i, layer in enumerate(spec.layer) if is_included(layer, spec.state) and _judges(accuracy, layer)
        ]
        if places and taken.isdisjoint([accuracy.name, *accuracy.top]) and not any(accuracy.loss_weight):
            taken.update([accuracy.name, *accuracy.top])
            for field in ("include", "exclude", "phase"):
                accuracy.ClearField(field)
            spec.layer.insert(places[0] + 1, accuracy)


def _judges(accuracy: pb.NodeParameter, loss: pb.NodeParameter) -> bool:
    ignored = {
        x.ignore_label if x.HasField("ignore_label") else None for x in (accuracy.accuracy_param, loss.loss_param)
    }
    alike = accuracy.bottom[:] == loss.bottom[:2] and accuracy.accuracy_param.axis == loss.softmax_param.axis
    return loss.type == "SoftmaxWithLoss" and alike and len(ignored) == 1
