"""GxM's nets. A hand-fused node becomes a chain of plain layers, which the engine fuses again.

GxM names parameters after a node's top, since the names of nodes may repeat. So the layers that hold them are
TOP, TOP/bn and TOP/scale, and that is how a checkpoint's files find them.
"""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from ...common.errors import DemitasseError
from .. import caffe_pb2 as pb
from . import gxm_pb2 as gxm
from .gxm_data import DATA_TYPES, translate_data
from .gxm_node import GxmNode, Pair, choose_from, window_fields

BATCH_NORM_SUFFIX, SCALE_SUFFIX = "/bn", "/scale"
_WEIGHT_FILLERS = {
    "XAVIER": ("xavier", "variance_norm"),
    "msra": ("msra", "variance_norm"),
    "Gaussian": ("gaussian", "std"),
    "CAFFE": ("gaussian", "std"),
    "RANDOM01": ("uniform", None),
    "constant": ("constant", "value"),
}
_IN_PLACE = ("Scale", "ReLU")  # Not BatchNorm: a top of its own marks a fused convolution, whose checkpoints differ.


class _Chain(GxmNode):
    """The layers of one node, each reading the one before, and the height and width that they have reached."""

    def __init__(self, node: gxm.NodeParameter, block: str, size: Pair) -> None:
        super().__init__(node, block)
        self.size = size
        self.layers: list[pb.NodeParameter] = []
        self.silenced: list[str] = []  # Blobs that the layers make beside their results.

    def add(self, kind: str, suffix: str | None = None, **fields: Any) -> pb.NodeParameter:
        """Append a layer, named after the top if there is a `suffix`, and otherwise after the node.

        Any bottoms and tops among the fields come after those that `connect` gives it.
        """
        layer = self.layer(kind, **fields)
        if suffix is not None:
            layer.name = self.node.top[0] + suffix
        self.layers.append(layer)
        return layer

    def expect(self, bottoms: int) -> None:
        """Refuse other than so many bottoms and one top."""
        if (len(self.node.bottom), len(self.node.top)) != (bottoms, 1):
            found = f"{len(self.node.bottom)} and {len(self.node.top)}"
            raise self.error("wrong number of bottoms or tops", "bottom", found=found, expected=f"{bottoms} and 1")

    def connect(self) -> list[pb.NodeParameter]:
        """Name the blobs between the layers, so that the last one makes the node's tops."""
        node, tops = self.node, self.node.top[:]
        for index, layer in reversed(list(enumerate(self.layers))):
            layer.top[:] = [*tops, *layer.top]
            if index == 0:
                layer.bottom[:] = node.bottom if len(self.layers) == 1 else node.bottom[:1]
            else:
                tops = tops if layer.type in _IN_PLACE else [f"{node.top[0]}/before_{layer.name.rpartition('/')[2]}"]
                layer.bottom[:] = [*tops, *layer.bottom]
            if not node.propagate_down and (index == 0 or layer.type == "Eltwise"):
                layer.propagate_down[:] = [index > 0 and position == 0 for position in range(len(layer.bottom))]
        if self.is_bfloat16 and self.layers[-1].type != "SoftmaxWithLoss":
            self.layers[-1].dtype = "bfloat16"
        if self.silenced:
            self.add("Silence", "/silence", bottom=self.silenced)
        return self.layers


def translate(net: gxm.NTGParameter) -> pb.NetParameter:
    """Translate a GxM net into our schema."""
    result = pb.NetParameter(name=net.name or None, origin=net.origin)
    sizes: dict[str, Pair] = {}
    for node in net.node:
        if node.tensors:
            cause = "weights inside the net are not supported"
            raise DemitasseError(cause, at=node, field="tensors", fix="load a checkpoint")
        if node.type in DATA_TYPES:
            layers, size = translate_data(node)
        elif node.type in _NODES:
            block, build = _NODES[node.type]
            chain = _Chain(node, block, sizes.get(node.bottom[0] if node.bottom else "", (1, 1)))
            if getattr(chain.settings, "ndims", 2) != 2:
                raise chain.error("only images are supported", f"{block}.ndims", expected="ndims: 2")
            if node.type == "Accuracy":
                _name_accuracy(node, sizes)
            build(chain)
            layers, size = chain.connect(), chain.size
        else:
            raise DemitasseError("unknown type of node", at=node, field="type", **choose_from(node.type, list(TYPES)))
        result.layer.extend(layers)
        sizes.update(dict.fromkeys(node.top, size))
    return result


def _name_accuracy(node: gxm.NodeParameter, taken: Collection[str]) -> None:
    """Give an Accuracy node a top of its own. GxM ignores it, so it may be missing or repeated."""
    name = (node.top or [node.name])[0]
    if name in taken:
        name += f"_top{node.accuracy_param.top_k}"
    node.top[:1] = [f"{name}_{node.origin.line}" if name in taken else name]


def _convolution(chain: _Chain) -> None:
    chain.expect(1)
    layer = _add_convolution(chain, "pad", "stride")
    _add_bias(chain, layer, "convolution_param")
    if chain.is_bfloat16:  # Even before a ReLU, since it also tells the layout of a checkpoint's weights.
        layer.dtype = "bfloat16"
    if chain.settings.fusedReLU:
        chain.add("ReLU", "/relu")


def _fused_batch_norm(chain: _Chain) -> None:
    settings = chain.node.fused_bnorm_param
    chain.expect(1 + settings.eltwise)
    rates = pb.ParamSpec(lr_mult=settings.lr_mult, decay_mult=settings.decay_mult)
    _add_batch_norm(chain, rates, settings.relu, "stride")


def _fused_convolution(chain: _Chain) -> None:
    chain.expect(1 + chain.settings.eltwise)
    _add_convolution(chain, "ipad", "c_stride").convolution_param.bias_term = False
    _add_batch_norm(chain, _rates(chain, 1), chain.settings.relu_fwd, "bn_stride")


def _fully_connected(chain: _Chain) -> None:
    chain.expect(1)
    settings = chain.node.fc_param
    if settings.num_timesteps or settings.activation_term:
        raise chain.error("num_timesteps and activation_term are not supported", "fc_param")
    fields = {"num_output": settings.num_output, "weight_filler": _weight_filler(chain)}
    layer = chain.add("InnerProduct", "", inner_product_param=fields, param=[_rates(chain, 0)])
    _add_bias(chain, layer, "inner_product_param")
    chain.add("Reshape", "/reshape", reshape_param={"shape": {"dim": [0, 0, 1, 1]}})
    chain.size = (1, 1)


def _pooling(chain: _Chain) -> None:
    kernel, stride, pad = chain.pair("kernel_size", "kernel"), chain.pair("stride"), chain.pair("pad")
    chain.add("Pooling", pooling_param=_window(kernel, stride, pad, chain.settings.pool))
    chain.size = _sizes(_pooled, chain.size, kernel, stride, pad)


def _loss(chain: _Chain) -> None:
    chain.add("SoftmaxWithLoss", loss_weight=chain.node.loss_weight[:1])


def _accuracy(chain: _Chain) -> None:
    chain.add("Accuracy", accuracy_param={"top_k": chain.settings.top_k, "ties_lose": True})


def _eltwise(chain: _Chain) -> None:
    operation = gxm.EltwiseParameter.EltwiseOp.Name(chain.settings.op).removeprefix("EL")
    chain.add("Eltwise", eltwise_param={"operation": operation})


_Build: TypeAlias = Callable[[_Chain], None]


def _alike(*names: str) -> _Build:
    """Make the translation of a type that Caffe has too, with these settings under the same names."""

    def build(chain: _Chain) -> None:
        fields = {name: getattr(chain.settings, name) for name in names if chain.settings.HasField(name)}
        chain.add(chain.node.type, None, **{chain.block: fields} if fields else {})

    return build


_NODES: dict[str, tuple[str, _Build]] = {
    "Accuracy": ("accuracy_param", _accuracy),
    "Concat": ("concat_param", _alike()),
    "Convolution": ("convolution_param", _convolution),
    "Dropout": ("dropout_param", _alike("dropout_ratio")),
    "Eltwise": ("eltwise_param", _eltwise),
    "FullyConnected": ("fc_param", _fully_connected),
    "FusedBatchNorm": ("fused_bnorm_param", _fused_batch_norm),
    "FusedConvBN": ("fused_conv_bn_param", _fused_convolution),
    "LRN": ("lrn_param", _alike("local_size", "alpha", "beta")),
    "Pooling": ("pooling_param", _pooling),
    "ReLU": ("relu_param", _alike("negative_slope")),
    "SoftmaxWithLoss": ("softmax_param", _loss),
    "Split": ("split_param", _alike()),
}
TYPES = (*DATA_TYPES, *_NODES)


def _add_convolution(chain: _Chain, pad_name: str, stride_name: str) -> pb.NodeParameter:
    kernel, stride, pad = chain.pair("kernel_size", "kernel"), chain.pair(stride_name), chain.pair(pad_name)
    dilation = chain.pair("dilation")
    fields = {
        "num_output": chain.settings.num_output,
        "group": chain.settings.group if chain.settings.HasField("group") else None,
        "dilation": chain.settings.dilation,
        "weight_filler": _weight_filler(chain),
        **window_fields(kernel, stride, pad, listed=True),
    }
    chain.size = _sizes(_convolved, chain.size, kernel, stride, pad, dilation)
    return chain.add("Convolution", "", convolution_param=fields, param=[_rates(chain, 0)])


def _add_bias(chain: _Chain, layer: pb.NodeParameter, block: str) -> None:
    if chain.settings.bias_term:
        getattr(layer, block).bias_filler.value = chain.settings.bias_filler.value
        layer.param.append(_rates(chain, 1))
    else:
        getattr(layer, block).bias_term = False


def _add_batch_norm(chain: _Chain, rates: pb.ParamSpec, relu: bool, stride_name: str) -> None:
    node, settings, stride = chain.node, chain.settings, chain.pair(stride_name)
    fields = {"moving_average_fraction": settings.mmf, "eps": settings.eps}
    chain.add("BatchNorm", BATCH_NORM_SUFFIX, batch_norm_param=fields)
    scale = {"bias_term": True, "filler": {"value": 0 if "bn3" in node.name else 1}}
    chain.add("Scale", SCALE_SUFFIX, scale_param=scale, param=[rates, rates])
    if settings.eltwise:
        chain.add("Eltwise", "/sum", bottom=node.bottom[1:])
    if relu:
        chain.add("ReLU", "/relu")
    if stride != (1, 1):
        _add_subsampling(chain, stride)


def _add_subsampling(chain: _Chain, stride: Pair) -> None:
    """Keep every stride-th row and column, but not one that starts a partial step."""
    chain.add("Pooling", "/stride", pooling_param=_window((1, 1), stride, (0, 0), pb.PoolingParameter.AVE))
    size = _sizes(lambda extent, step: extent // max(step, 1), chain.size, stride)
    for axis, extent, kept, step in zip((2, 3), chain.size, size, stride, strict=True):
        if kept > 0 and kept * step < extent:
            layer = chain.add("Slice", f"/trim{axis}", slice_param={"axis": axis, "slice_point": [min(kept, 2**31)]})
            layer.top.append(f"{layer.name}/rest")
            chain.silenced += layer.top
    chain.size = size


def _window(kernel: Pair, stride: Pair, pad: Pair, method: int) -> dict[str, Any]:
    return {"pool": method, "round_mode": "CEIL_UNPADDED", **window_fields(kernel, stride, pad)}


def _rates(chain: _Chain, index: int) -> pb.ParamSpec:
    """The multipliers of the weights (0) or of the node's other parameters (1)."""
    if index < len(chain.node.param):
        return pb.ParamSpec(lr_mult=chain.node.param[index].lr_mult, decay_mult=chain.node.param[index].decay_mult)
    return pb.ParamSpec(lr_mult=1, decay_mult=1 - index)


def _weight_filler(chain: _Chain) -> dict[str, Any]:
    filler = chain.settings.weight_filler
    if filler.type not in _WEIGHT_FILLERS:
        field = f"{chain.block}.weight_filler.type"
        raise chain.error("unknown filler", field, **choose_from(filler.type, list(_WEIGHT_FILLERS)))
    kind, setting = _WEIGHT_FILLERS[filler.type]
    return {"type": kind} | ({setting: getattr(filler, setting)} if setting else {})


# Sizes are followed only to tell where a stride leaves a remainder. The layers refuse a stride of 0 later.


def _sizes(rule: Callable[..., int], *pairs: Pair) -> Pair:
    height, width = map(rule, *pairs)
    return height, width


def _convolved(extent: int, kernel: int, stride: int, pad: int, dilation: int) -> int:
    return (extent + 2 * pad - dilation * (kernel - 1) - 1) // max(stride, 1) + 1


def _pooled(extent: int, kernel: int, stride: int, pad: int) -> int:
    if pad:
        return _convolved(extent, kernel, stride, pad, 1)
    return (min(extent - kernel + stride, extent) - 1) // max(stride, 1) + 1
