"""Small nets, written one layer to a line."""

from demitasse import TRAIN, Net
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.parser import parse

ENGINES = ["reference", "kernels"]


def layer(kind, name, bottoms="", settings="", tops=None):
    """Bottoms and tops are separated by spaces. The top has the layer's name unless given."""
    ports = [f'bottom: "{each}"' for each in bottoms.split()]
    ports += [f'top: "{each}"' for each in (name if tops is None else tops).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ports)} {settings} }}'


def source(name, *shape):
    return layer("Input", name, settings=f"input_param {{ shape {{ dim: {list(shape)} }} }}")


def linear(name, bottom, outputs=3, settings=""):
    block = f'inner_product_param {{ num_output: {outputs} weight_filler {{ type: "gaussian" }} }}'
    return layer("InnerProduct", name, bottom, f"{block} {settings}")


def build(*lines, phase=TRAIN, seed=1, **options):
    return Net(parse("\n".join(lines), pb.NetParameter(), "net.prototxt"), phase, seed=seed, **options)


CLASSIFIER = (
    source("x", 2, 3, 4, 4),
    source("label", 2),
    layer(
        "Convolution", "conv", "x", 'convolution_param { num_output: 5 kernel_size: 3 weight_filler { type: "msra" } }'
    ),
    layer("BatchNorm", "norm", "conv", tops="conv"),
    layer("ReLU", "relu", "conv", tops="conv"),
    linear("fc", "conv"),
    layer("SoftmaxWithLoss", "loss", "fc label"),
    layer("Accuracy", "accuracy", "fc label"),
)
