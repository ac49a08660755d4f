"""pycaffe's `caffe.draw`: pictures of a NetParameter, which need not be valid. `demitasse draw` adds shapes."""

import os
from typing import Any

from ..common.errors import DemitasseError
from ..common.files import StrPath, write_atomically
from ..nets.graph.phases import is_included
from ..proto import caffe_pb2 as pb
from .picture import BOX_STYLE, EDGE_STYLE, Picture, colour_of, of_description, quoted, title

_LEARNING = ("Convolution", "Deconvolution", "InnerProduct")


def draw_net(
    caffe_net: pb.NetParameter, rankdir: str, ext: str = "png", phase: Any = None, display_lrm: bool = False
) -> bytes:
    """Draw a net in the format `ext`: all layers, or those of `phase`. `display_lrm` adds their lr_mult."""
    return _picture(caffe_net, rankdir, phase, display_lrm).render(ext)


def draw_net_to_file(
    caffe_net: pb.NetParameter, filename: StrPath, rankdir: str = "LR", phase: Any = None, display_lrm: bool = False
) -> None:
    """Write the picture in the format that the extension names. .dot and .raw need no Graphviz."""
    extension = os.fsdecode(filename).rpartition(".")[2].lower()
    write_atomically(filename, draw_net(caffe_net, rankdir, extension, phase, display_lrm))


def get_pydot_graph(
    caffe_net: pb.NetParameter, rankdir: str, label_edges: bool = True, phase: Any = None, display_lrm: bool = False
) -> Any:
    """Return the picture of a net as a `pydot.Dot`."""
    try:
        import pydot
    except ImportError:
        raise DemitasseError("get_pydot_graph needs pydot", fix="pip install 'demitasse[plot]'") from None
    picture = _picture(caffe_net, rankdir, phase, display_lrm)
    graph = pydot.Dot(quoted([picture.name or "net"]), graph_type="digraph", rankdir=rankdir)
    for index, box in enumerate(picture.boxes):
        graph.add_node(pydot.Node(f"n{index}", None, **BOX_STYLE, **box.attributes))
    for start, end, label in picture.edges:
        graph.add_edge(pydot.Edge(f"n{start}", f"n{end}", None, **EDGE_STYLE, label=quoted([label] * label_edges)))
    return graph


def get_layer_label(layer: pb.NodeParameter, rankdir: str, display_lrm: bool = False) -> str:
    """The text of a layer's box, quoted for Graphviz: one line if the picture runs up or down."""
    lines = _lines(layer, display_lrm)
    return quoted([" ".join(lines)] if rankdir in ("TB", "BT") else lines)


def get_edge_label(layer: pb.NodeParameter) -> str:
    """A data layer's batch size, or another's number of outputs; otherwise an empty quoted string."""
    if layer.type == "Data":
        return f"Batch {layer.data_param.batch_size}"
    outputs = layer.convolution_param.num_output or layer.inner_product_param.num_output
    return f"{outputs}" if layer.type in _LEARNING else '""'


def get_layer_lr_mult(layer: pb.NodeParameter) -> tuple[float, float]:
    """Return the lr_mult of the weights and of the bias of a Convolution, Deconvolution or InnerProduct."""
    if layer.type not in _LEARNING or len(layer.param) > 2:
        raise ValueError(f'the layer "{layer.name}" does not have just weights and a bias')
    weights, bias, *_ = *(param.lr_mult for param in layer.param), 1.0, 1.0
    return weights, bias


def get_pooling_types_dict() -> dict[int, str]:
    return {number: name for name, number in pb.PoolingParameter.PoolMethod.items()}


def choose_color_by_layertype(layertype: str) -> str:
    return colour_of(layertype)


def _picture(net: pb.NetParameter, rankdir: str, phase: Any, display_lrm: bool) -> Picture:
    layers = [layer for layer in net.layer if phase is None or is_included(layer, pb.NetState(phase=phase))]
    return of_description(Picture(net.name, rankdir), layers, lambda layer: _lines(layer, display_lrm))


def _lines(layer: pb.NodeParameter, display_lrm: bool) -> list[str]:
    lines = [layer.name, title(layer)]
    if display_lrm and layer.type in _LEARNING:
        lines.append("lr mult: {:g}, {:g}".format(*get_layer_lr_mult(layer)))
    return lines
