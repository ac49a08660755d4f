"""What writing a net for Caffe needs to know of its graph."""

from collections.abc import Mapping

from ...kernels.ir.layout import Shape
from ...proto import DemitasseError
from ...proto import caffe_pb2 as pb
from ..graph.phases import in_state
from .check import UnknownShapeError, check_net


def shapes_in_phases(spec: pb.NetParameter, given: Mapping[str, Shape] | None = None) -> list[dict[str, Shape]]:
    """The blobs' shapes in each phase in which the net is valid, or none if they depend on data or on stages.

    `given` are as for `check_net`.
    """
    rules = [rule for layer in spec.layer for rule in (*layer.include, *layer.exclude)]
    if any(field.name != "phase" for rule in rules for field, _ in rule.ListFields()):
        return []
    shapes, errors = [], []
    for phase in (pb.TRAIN, pb.TEST):
        try:
            shapes.append(check_net(in_state(spec, phase), given).blobs)
        except UnknownShapeError:
            return []
        except DemitasseError as error:
            errors.append(error)
    if not shapes:
        raise errors[0]
    return shapes
