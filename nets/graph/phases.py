"""Which layers of a net's description belong to a phase, level and set of stages."""

import copy

from ...common.errors import DemitasseError
from ...proto import caffe_pb2 as pb


def in_state(
    spec: pb.NetParameter, phase: pb.Phase, state: pb.NetState | None = None, *, own_phase_wins: bool = False
) -> pb.NetParameter:
    """A copy of the net in `phase`, with `state` merged over that: its level and phase replace, and stages add up.

    With `own_phase_wins`, as for the nets of Caffe's solvers, a phase in the net's own state goes before `phase`.
    """
    spec = copy.deepcopy(spec)
    if not (own_phase_wins and spec.state.HasField("phase")):
        spec.state.phase = phase
    spec.state.MergeFrom(state or pb.NetState())
    return spec


def included_layers(spec: pb.NetParameter) -> list[pb.NodeParameter]:
    """The layers whose rules admit `spec.state`."""
    return [layer for layer in spec.layer if is_included(layer, spec.state)]


def is_included(layer: pb.NodeParameter, state: pb.NetState) -> bool:
    if layer.include and layer.exclude:
        raise DemitasseError(
            "the layer has both include and exclude rules", at=layer, field="exclude", fix="keep one kind"
        )
    if layer.include:
        return any(_matches(rule, state) for rule in layer.include)
    return not any(_matches(rule, state) for rule in layer.exclude)


def _matches(rule: pb.NetStateRule, state: pb.NetState) -> bool:
    return (
        (not rule.HasField("phase") or state.phase == rule.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )
