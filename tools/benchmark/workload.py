"""Any net as something to time. The descriptions given here are fed by Input layers, and may be changed."""

from ...nets.deploy.deploy_form import deploy
from ...nets.graph.phases import included_layers
from ...nets.inspect.check import check_net
from ...proto import caffe_pb2 as pb


def for_training(spec: pb.NetParameter) -> pb.NetParameter:
    """A deploy net gets a softmax loss on its last top, and batch norm that takes the batch's statistics."""
    report = check_net(_with_random_weights(spec))
    if report.graph.losses or not (last := included_layers(spec)[-1]).top:
        return spec
    for layer in spec.layer:
        if layer.type == "BatchNorm":
            layer.batch_norm_param.ClearField("use_global_stats")
    scores = last.top[0]
    if last.type == "Softmax":
        scores = last.bottom[0]
        spec.layer.remove(last)
    shape = report.blobs[scores]
    labels = spec.layer.add(name="made-up labels", type="Input", top=["made-up labels"])
    labels.input_param.shape.add(dim=shape[:1] + shape[2:])
    spec.layer.add(name="made-up loss", type="SoftmaxWithLoss", bottom=[scores, *labels.top], top=["made-up loss"])
    return spec


def for_inference(spec: pb.NetParameter) -> pb.NetParameter:
    return _with_random_weights(deploy(spec, batch_size=None).spec)


def _with_random_weights(spec: pb.NetParameter) -> pb.NetParameter:
    """Deploy nets name no fillers, and a processor may be quicker on zeros."""
    for layer in spec.layer:
        for settings in (layer.convolution_param, layer.inner_product_param):
            if settings.num_output and not settings.HasField("weight_filler"):
                settings.weight_filler.type = "xavier"
    return spec
