"""Translating a net into the JSON from which torch_worker.py builds the same computation.

"tensors" are the inputs and parameters; "learned" names those that are updated. Each of "steps" applies an "op", with
"options", to named "inputs", and names its "output". "losses" gives the weight of each value that counts as a loss.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Shape, ceil_div
from ...proto import caffe_pb2 as pb

Node = pb.NodeParameter

# A ReLU must not overwrite the output of these: their gradient needs it, or it is a view of their input.
_KEEP_OUTPUT = {"crop", "detach", "leaky_relu", "relu", "reshape", "sigmoid", "softmax", "tanh"}
# Settings beyond Caffe's that the translations honour, or that do not change the work.
_MATCHED = {"algotype", "ceil_mode", "stats_batch_size", "ties_lose"}


@dataclass
class TorchOp:
    op: str
    inputs: list[str]
    options: dict[str, Any] = field(default_factory=dict)
    output: str = ""


class TorchModel:
    """`nodes` are one phase's layers, fed by Input layers. `labels` gives the class count of each input of labels."""

    def __init__(self, nodes: Sequence[Node], shapes: Mapping[str, Shape], labels: Mapping[str, int]) -> None:
        self.shapes, self.labels = shapes, labels
        self.tensors: dict[str, dict[str, Any]] = {}
        self.steps: list[TorchOp] = []
        self.losses: dict[str, float] = {}
        self.flops = 0
        """Of a step's direct convolutions and inner products."""
        self._values: dict[str, str] = {}  # The latest value of each blob.
        self._with_gradient: set[str] = set()
        for node in nodes:
            self._add(node)
        self._fold_scales()
        self._work_in_place()

    def to_json(self) -> dict[str, Any]:
        learned = [name for name, tensor in self.tensors.items() if tensor["gradient"]]
        steps = [vars(step) for step in self.steps]
        return {"tensors": self.tensors, "learned": learned, "steps": steps, "losses": self.losses}

    def parameter(self, node: Node, index: int, shape: Sequence[int], *, ones: bool = False, std: float = 0) -> str:
        """Declare a layer's blob, or find the one that it shares."""
        spec = node.param[index] if index < len(node.param) else pb.ParamSpec()
        name = f"shared:{spec.name}" if spec.name else f"{node.name}:{index}"
        learns = spec.lr_mult != 0 and node.type != "BatchNorm"
        tensor = {"shape": list(shape), "fill": "ones" if ones else "normal", "std": std, "gradient": learns}
        if self.tensors.setdefault(name, tensor)["shape"] != list(shape):
            raise _no_match(node, "a shared blob with two shapes", "param")
        if self.tensors[name]["gradient"]:
            self._with_gradient.add(name)
        return name

    def count_product(self, node: Node, x: str, weights: str, products: int) -> None:
        """Count the forward pass, and each gradient that is needed."""
        passes = 1 + (x in self._with_gradient) + (weights in self._with_gradient)
        self.flops += passes * 2 * products

    def _add(self, node: Node) -> None:
        inputs = [self._values[name] for name in node.bottom]
        for index, propagates in enumerate(node.propagate_down):
            if not propagates and inputs[index] in self._with_gradient:
                inputs[index] = self._append(TorchOp("detach", [inputs[index]]))
        if node.type == "Input":
            outputs = [self._input(name) for name in node.top]
        elif node.type == "Split":
            outputs = inputs * len(node.top)
        elif node.type not in _TRANSLATIONS:
            raise _no_match(node, "this type of layer", "type")
        elif len(node.top) > 1:
            raise _no_match(node, "a second top", "top[1]")
        elif added := _added_settings(node):
            raise _no_match(node, added[0], added[0])
        else:
            outputs = [self._append(_TRANSLATIONS[node.type](self, node, inputs))]
        self._values.update(zip(node.top, outputs, strict=False))  # A loss may leave its top unnamed.
        weights = node.loss_weight or [float(node.type == "SoftmaxWithLoss")]
        for output, weight in zip(outputs, weights, strict=False):
            if weight:
                self.losses[output] = self.losses.get(output, 0) + weight

    def _input(self, blob: str) -> str:
        fill = {"fill": "labels", "classes": self.labels[blob]} if blob in self.labels else {"fill": "normal", "std": 1}
        self.tensors[f"input:{blob}"] = {"shape": list(self.shapes[blob]), "gradient": False, **fill}
        return f"input:{blob}"

    def _append(self, step: TorchOp) -> str:
        step.output = f"value {len(self.steps)}"
        self.steps.append(step)
        if step.op != "detach" and self._with_gradient.intersection(step.inputs):
            self._with_gradient.add(step.output)
        return step.output

    def _sole_source(self, step: TorchOp) -> TorchOp | None:
        """The step that made this one's first input, if nothing else reads that."""
        value = step.inputs[0]
        readers = sum(other.inputs.count(value) for other in self.steps) + (value in self.losses)
        return next((other for other in self.steps if other.output == value), None) if readers == 1 else None

    def _fold_scales(self) -> None:
        """BatchNorm and a Scale for each channel are one operation in PyTorch."""
        for step in [step for step in self.steps if step.op == "scale" and step.inputs[1] in self.tensors]:
            source, shape = self._sole_source(step), step.options["shape"]
            per_channel = len(shape) > 1 and self.tensors[step.inputs[1]]["shape"] == [shape[1]] == [prod(shape)]
            if source and source.op == "batch_norm" and len(source.inputs) == 3 and per_channel:
                source.inputs, source.output = source.inputs + step.inputs[1:], step.output
                self.steps.remove(step)

    def _work_in_place(self) -> None:
        for step in self.steps:
            if step.op == "relu" and (source := self._sole_source(step)) and source.op not in _KEEP_OUTPUT:
                step.options["inplace"] = True


def _no_match(node: Node, what: str, field: str) -> DemitasseError:
    fix = "`demitasse time` times the net without PyTorch"
    return DemitasseError(f"the PyTorch side has no match for {what}", at=node, field=field, fix=fix)


def _added_settings(node: Node) -> list[str]:
    """Those beyond Caffe's that change what the layer computes, and that no translation here reads."""
    blocks = [(block.name, settings) for block, settings in node.ListFields() if block.name.endswith("_param")]
    added = [
        (name, field.name) for name, settings in blocks for field, _ in settings.ListFields() if field.number >= 10000
    ]
    return [f"{block}.{name}" for block, name in added if name not in _MATCHED]


def _pair(settings: Any, name: str, default: int) -> list[int]:
    """Height and width of the kernel, stride, pad or dilation, in any of their spellings."""
    both = "kernel_size" if name == "kernel" else name
    given = {spec.name: value for spec, value in settings.ListFields()}
    if f"{name}_h" in given or f"{name}_w" in given:
        return [given.get(f"{name}_h", default), given.get(f"{name}_w", default)]
    value = given.get(both, default)
    values = [value] if isinstance(value, int) else list(value)
    return [values[0], values[-1]]


def _convolution(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings, shape = node.convolution_param, net.shapes[node.bottom[0]]
    if len(shape) != 4 or settings.axis % 4 != 1:
        raise _no_match(node, "a convolution that is not over NCHW images", "convolution_param.axis")
    transposed, top = node.type == "Deconvolution", net.shapes[node.top[0]]
    coarse, fine = (shape, top) if transposed else (top, shape)
    filters = [coarse[1], fine[1] // settings.group, *_pair(settings, "kernel", 1)]
    parameters = [net.parameter(node, 0, filters, std=prod(filters[1:]) ** -0.5)]
    parameters += [net.parameter(node, 1, top[1:2])] if settings.bias_term else []
    net.count_product(node, inputs[0], parameters[0], prod(filters[1:]) * prod(coarse))
    geometry = {"stride": _pair(settings, "stride", 1), "padding": _pair(settings, "pad", 0)}
    options = {**geometry, "dilation": _pair(settings, "dilation", 1), "groups": settings.group}
    return TorchOp(node.type.lower(), inputs + parameters, options)


def _inner_product(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings = node.inner_product_param
    terms = prod(net.shapes[node.bottom[0]][settings.axis :])
    matrix = [terms, settings.num_output] if settings.transpose else [settings.num_output, terms]
    parameters = [net.parameter(node, 0, matrix, std=terms**-0.5)]
    parameters += [net.parameter(node, 1, [settings.num_output])] if settings.bias_term else []
    net.count_product(node, inputs[0], parameters[0], terms * prod(net.shapes[node.top[0]]))
    return TorchOp("linear", inputs + parameters, {"axis": settings.axis, "transpose": settings.transpose})


def _pooling(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings, sizes = node.pooling_param, net.shapes[node.bottom[0]][2:]
    if settings.pool == settings.STOCHASTIC:
        raise _no_match(node, "stochastic pooling", "pooling_param.pool")
    op = "max_pool" if settings.pool == settings.MAX else "avg_pool"
    if settings.global_pooling:
        return TorchOp(op, inputs, {"kernel_size": sizes}) if op == "max_pool" else TorchOp("global_avg_pool", inputs)
    kernel, stride, pad = _pair(settings, "kernel", 1), _pair(settings, "stride", 1), _pair(settings, "pad", 0)
    rounded_down = [(size + 2 * p - k) // s + 1 for size, k, s, p in zip(sizes, kernel, stride, pad, strict=True)]
    ceil = list(net.shapes[node.top[0]][2:]) != rounded_down
    for size, k, s, p in zip(sizes, kernel, stride, pad, strict=True):
        if 2 * p > k:
            raise _no_match(node, "a pad of more than half the kernel", "pooling_param.pad")
        if ceil and not any(pad) and ceil_div(size - k, s) * s >= size:
            raise _no_match(node, "a last window that lies outside the image", "pooling_param.stride")
    return TorchOp(op, inputs, {"kernel_size": kernel, "stride": stride, "padding": pad, "ceil_mode": ceil})


def _relu(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    slope = node.relu_param.negative_slope
    return TorchOp("leaky_relu", inputs, {"negative_slope": slope}) if slope else TorchOp("relu", inputs)


def _batch_norm(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings, shape = node.batch_norm_param, net.shapes[node.bottom[0]]
    statistics = [net.parameter(node, 0, shape[1:2]), net.parameter(node, 1, shape[1:2], ones=True)]
    training = not settings.use_global_stats
    run = settings.stats_batch_size if training and settings.stats_batch_size else shape[0]
    return TorchOp("batch_norm", inputs + statistics, {"training": training, "eps": settings.eps, "run": run})


def _scale(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings, shape = node.scale_param, net.shapes[node.bottom[0]]
    axis, learned = settings.axis % len(shape), len(inputs) == 1
    if learned:
        factor = shape[axis:] if settings.num_axes < 0 else shape[axis : axis + settings.num_axes]
        inputs = [*inputs, net.parameter(node, 0, factor, ones=True)]
    else:
        factor = net.shapes[node.bottom[1]]
    bias = [net.parameter(node, int(learned), factor)] if settings.bias_term else []
    return TorchOp("scale", inputs + bias, {"shape": [*[1] * axis, *factor, *[1] * (len(shape) - axis - len(factor))]})


def _eltwise(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings = node.eltwise_param
    if settings.operation == settings.SUM:
        return TorchOp("sum", inputs, {"coefficients": list(settings.coeff) or [1] * len(inputs)})
    return TorchOp("product" if settings.operation == settings.PROD else "maximum", inputs)


def _concat(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings = node.concat_param
    return TorchOp(
        "concat", inputs, {"axis": settings.concat_dim if settings.HasField("concat_dim") else settings.axis}
    )


def _crop(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    size, offsets = net.shapes[node.top[0]], list(node.crop_param.offset) or [0]
    axis = node.crop_param.axis % len(size)
    return TorchOp("crop", inputs[:1], {"corner": ([0] * axis + offsets * len(size))[: len(size)], "size": size})


def _reshape(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    return TorchOp("reshape", inputs, {"shape": net.shapes[node.top[0]]})


def _lrn(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings = node.lrn_param
    options = {"size": settings.local_size, "alpha": settings.alpha, "beta": settings.beta}
    if settings.norm_region == settings.WITHIN_CHANNEL:
        return TorchOp("lrn_within_channel", inputs, options)
    return TorchOp("lrn", inputs, {**options, "k": settings.k})


def _classes_second(shape: Shape, axis: int) -> list[int]:
    axis %= len(shape)
    inner = prod(shape[axis + 1 :])
    return [prod(shape[:axis]), shape[axis], *([inner] if inner > 1 else [])]


def _softmax_loss(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    settings, shape = node.loss_param, _classes_second(net.shapes[node.bottom[0]], node.softmax_param.axis)
    mode = settings.normalization
    if settings.HasField("normalize") and not settings.HasField("normalization"):
        mode = settings.VALID if settings.normalize else settings.BATCH_SIZE
    divisor = {settings.FULL: prod(shape) // shape[1], settings.BATCH_SIZE: shape[0], settings.NONE: 1}.get(mode)
    ignore = settings.ignore_label if settings.HasField("ignore_label") else -100
    return TorchOp("softmax_loss", inputs, {"shape": shape, "ignore": ignore, "divisor": divisor})


def _accuracy(net: TorchModel, node: Node, inputs: list[str]) -> TorchOp:
    shape = _classes_second(net.shapes[node.bottom[0]], node.accuracy_param.axis)
    return TorchOp("accuracy", inputs, {"shape": shape, "top_k": node.accuracy_param.top_k})


_TRANSLATIONS: dict[str, Callable[[TorchModel, Node, list[str]], TorchOp]] = {
    "Accuracy": _accuracy,
    "BatchNorm": _batch_norm,
    "Concat": _concat,
    "Convolution": _convolution,
    "Crop": _crop,
    "Deconvolution": _convolution,
    "Dropout": lambda net, node, inputs: TorchOp("dropout", inputs, {"p": node.dropout_param.dropout_ratio}),
    "Eltwise": _eltwise,
    "Flatten": _reshape,
    "InnerProduct": _inner_product,
    "LRN": _lrn,
    "Pooling": _pooling,
    "ReLU": _relu,
    "Reshape": _reshape,
    "Scale": _scale,
    "Sigmoid": lambda net, node, inputs: TorchOp("sigmoid", inputs),
    "Softmax": lambda net, node, inputs: TorchOp("softmax", inputs, {"dim": node.softmax_param.axis}),
    "SoftmaxWithLoss": _softmax_loss,
    "TanH": lambda net, node, inputs: TorchOp("tanh", inputs),
}
