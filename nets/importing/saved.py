"""Reading a saved net that Input layers feed, as an importer would describe it."""

from dataclasses import replace

from ...common.errors import DemitasseError
from ...common.files import StrPath
from ...proto import caffe_pb2 as pb
from ...proto import read_net
from ..deploy.record import read_tensors
from ..graph.phases import included_layers
from ..inspect.check import check_net
from ..inspect.inputs import data_layers
from ..net import Net
from .description import Description


def read_saved(path: StrPath, weights: StrPath) -> Description:
    """The layers of a prototxt's TEST phase, with all their weights."""
    spec = read_net(path)
    spec.state.phase = pb.TEST
    spec = pb.NetParameter(name=spec.name, layer=included_layers(spec), force_backward=spec.force_backward or None)
    if found := data_layers(spec):
        fix = "give it to train as it is, or import its deploy form"
        raise DemitasseError("this net has data layers already", at=found[0], fix=fix)
    net = Net(spec, pb.TEST, weights=weights, engine="reference")
    for step in net.parameters.steps.values():
        if not net.parameters.loaded.issuperset(step.parameters):
            raise step.node.error("the layer has no weights", fix="give the weights that were saved with this net")
    return replace(describe_net(spec, net), tensors=read_tensors(weights))


def describe_net(spec: pb.NetParameter, net: Net) -> Description:
    """A net that Input layers feed, with the weights that it has now."""
    steps = net.parameters.steps
    made = [top for layer in spec.layer for top in layer.top]
    return Description(
        spec,
        {
            name: [blob.data_mirror.read().reshape(x.shape) for blob, x in zip(s.parameters, s.declared, strict=True)]
            for name, s in steps.items()
        },
        check_net(spec).blobs,
        sorted(net.outputs, key=made.index),
        along_batch=None,
    )
