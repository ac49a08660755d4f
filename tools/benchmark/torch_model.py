"""Translating a net into the JSON from which torch_worker.py builds the same computation.

"tensors" are the inputs and parameters; "learned" names those that are updated. Each of "steps" applies an "op", with
"options", to named "inputs", and names its "output". "losses" gives the weight of each value that counts as a loss.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Shape, ceil_div
from ...layers.activations.relu import ReLU
from ...layers.node import Node
from ...layers.normalization.lrn import LRN
from ...layers.vision.convolution import Convolution
from ...layers.vision.pooling import Pooling
from ...nets.graph.parameter_blob import ParameterBlob
from ...nets.graph.steps import Graph, Step, Value
from ...nets.inspect.check import operations
from ...proto import caffe_pb2 as pb

Translation = tuple[str, dict[str, Any]]
"""The name of an operation in torch_worker.py or in PyTorch, and its keyword arguments."""

# A ReLU must not overwrite the output of these: their gradient needs it, or it is a view of their input.
_KEEP_OUTPUT = {"crop", "detach", "leaky_relu", "relu", "reshape", "sigmoid", "softmax", "tanh"}
# Settings beyond Caffe's that the translations honour, or that do not change the work.
_MATCHED = {"algotype", "ceil_mode", "stats_batch_size", "ties_lose"}


@dataclass
class TorchOp:
    op: str
    options: dict[str, Any]
    inputs: list[str]
    output: str


class TorchModel:
    """A net's graph as PyTorch operations. `labels` gives the class count of each input of labels."""

    def __init__(self, graph: Graph, labels: Mapping[str, int]) -> None:
        self.tensors: dict[str, dict[str, Any]] = {}
        self.steps: list[TorchOp] = []
        self.losses: dict[str, float] = {}
        self.flops = 0
        """The operations in a training step's matrix products, counted as in direct convolution."""
        self._labels = labels
        self._names: dict[Value | ParameterBlob, str] = {}
        for step in graph.steps:
            self._names.update(zip(step.tops, self._add(step), strict=False))
        for end in graph.losses:
            self.losses[self._names[end]] = self.losses.get(self._names[end], 0) + end.loss_weight
        self._fold_scales()
        self._work_in_place()

    def to_json(self) -> dict[str, Any]:
        learned = [name for name, tensor in self.tensors.items() if tensor["gradient"]]
        steps = [vars(step) for step in self.steps]
        return {"tensors": self.tensors, "learned": learned, "steps": steps, "losses": self.losses}

    def _add(self, step: Step) -> list[str]:
        """Translate a layer, and give the names of its outputs."""
        spec, inputs = step.node.spec, [self._names[bottom] for bottom in step.bottoms]
        for index, propagates in enumerate(spec.propagate_down):
            inputs[index] = inputs[index] if propagates else self._append("detach", {}, [inputs[index]])
        if spec.type == "Input":
            return [self._input(top) for top in step.tops]
        if spec.type == "Split":
            return inputs * len(step.tops)
        if spec.type not in _TRANSLATIONS:
            raise _no_match(step, "this type of layer", "type")
        if len(step.tops) > 1:
            raise _no_match(step, "a second top", "top[1]")
        if added := _added_settings(spec):
            raise _no_match(step, added[0], added[0])
        self.flops += operations(step) * (1 + sum(step.wanted[:2]))  # Forward, and the gradients of input and weights.
        used = step.parameters[:2]  # PyTorch has no use for BatchNorm's third blob.
        parameters = [self._parameter(step, index, blob) for index, blob in enumerate(used)]
        return [self._append(*_TRANSLATIONS[spec.type](step, step.node), inputs + parameters)]

    def _input(self, top: Value) -> str:
        classes = self._labels.get(top.name)
        fill = {"fill": "normal", "std": 1} if classes is None else {"fill": "labels", "classes": classes}
        self.tensors[f"input:{top.name}"] = {"shape": top.shape, "gradient": False, **fill}
        return f"input:{top.name}"

    def _parameter(self, step: Step, index: int, blob: ParameterBlob) -> str:
        """Declare a layer's blob, or find the one that it shares. Weights are random, factors 1, and the rest 0."""
        if step.declared[index].shape != blob.shape:
            raise _no_match(step, "a shared blob with two shapes", "param")
        name = self._names.setdefault(blob, f"{step.node.name}:{index}")
        fill = "ones" if (step.node.type, len(step.bottoms) + index) in (("Scale", 1), ("BatchNorm", 2)) else "normal"
        std = prod(blob.shape[1:]) ** -0.5 if operations(step) and not index else 0
        self.tensors.setdefault(name, {"shape": blob.shape, "fill": fill, "std": std, "gradient": blob.lr_mult != 0})
        return name

    def _append(self, op: str, options: dict[str, Any], inputs: list[str]) -> str:
        self.steps.append(TorchOp(op, options, inputs, f"value {len(self.steps)}"))
        return self.steps[-1].output

    def _sole_source(self, step: TorchOp) -> TorchOp | None:
        """The step that made this one's first input, if nothing else reads that."""
        value = step.inputs[0]
        readers = sum(other.inputs.count(value) for other in self.steps) + (value in self.losses)
        return next((other for other in self.steps if other.output == value), None) if readers == 1 else None

    def _fold_scales(self) -> None:
        """Join each BatchNorm with a following per-channel Scale: they are one operation in PyTorch."""
        for step in [step for step in self.steps if step.op == "scale" and step.inputs[1] in self.tensors]:
            source, shape = self._sole_source(step), step.options["shape"]
            per_channel = len(shape) > 1 and self.tensors[step.inputs[1]]["shape"] == (shape[1],) == (prod(shape),)
            if source and source.op == "batch_norm" and len(source.inputs) == 3 and per_channel:
                source.inputs, source.output = source.inputs + step.inputs[1:], step.output
                self.steps.remove(step)

    def _work_in_place(self) -> None:
        for step in self.steps:
            if step.op == "relu" and (source := self._sole_source(step)) and source.op not in _KEEP_OUTPUT:
                step.options["inplace"] = True


def _no_match(step: Step, what: str, field: str) -> DemitasseError:
    fix = "`demitasse time` times the net without PyTorch"
    return step.node.error(f"the PyTorch side has no match for {what}", field, fix=fix)


def _added_settings(node: pb.NodeParameter) -> list[str]:
    """List the settings beyond Caffe's that change what a layer computes, and that no translation here reads."""
    blocks = [(block.name, settings) for block, settings in node.ListFields() if block.name.endswith("_param")]
    added = [(name, f.name) for name, settings in blocks for f, _ in settings.ListFields() if f.number >= 10000]
    return [f"{block}.{name}" for block, name in added if name not in _MATCHED]


def _convolution(step: Step, node: Convolution) -> Translation:
    if len(step.bottoms[0].shape) != 4 or node.channel_axis != 1:
        raise _no_match(step, "a convolution that is not over NCHW images", "convolution_param.axis")
    _, stride, pad, dilation = node.window
    options = {"stride": stride, "padding": pad, "dilation": dilation, "groups": node.group}
    return "conv_transpose2d" if node.transposed else "conv2d", options


def _pooling(step: Step, node: Pooling) -> Translation:
    settings, shape = node.spec.pooling_param, step.bottoms[0].shape
    if settings.pool == settings.STOCHASTIC:
        raise _no_match(step, "stochastic pooling", "pooling_param.pool")
    if settings.global_pooling and settings.pool == settings.AVE:
        return "adaptive_avg_pool2d", {"output_size": 1}
    kernel, stride, pad, _ = window = node.window(shape)
    ceil = step.tops[0].shape[2:] != window.outputs(shape[2:])
    for size, k, s, p in zip(shape[2:], kernel, stride, pad, strict=True):
        if 2 * p > k:
            raise _no_match(step, "a pad of more than half the kernel", "pooling_param.pad")
        if ceil and not any(pad) and ceil_div(size - k, s) * s >= size:
            raise _no_match(step, "a last window that lies outside the image", "pooling_param.stride")
    options = {"kernel_size": kernel, "stride": stride, "padding": pad, "ceil_mode": ceil}
    return "max_pool2d" if settings.pool == settings.MAX else "avg_pool2d", options


def _relu(step: Step, node: ReLU) -> Translation:
    return ("leaky_relu", {"negative_slope": node.negative_slope}) if node.negative_slope else ("relu", {})


def _batch_norm(step: Step, node: Node) -> Translation:
    settings, training = node.spec.batch_norm_param, not node.spec.batch_norm_param.use_global_stats
    run = settings.stats_batch_size if training and settings.stats_batch_size else step.bottoms[0].shape[0]
    return "batch_norm", {"training": training, "eps": settings.eps, "run": run}


def _scale(step: Step, node: Node) -> Translation:
    axes, factor = len(step.bottoms[0].shape), (step.bottoms[1:] or step.parameters)[0].shape
    axis = node.spec.scale_param.axis % axes
    return "scale", {"shape": [*[1] * axis, *factor, *[1] * (axes - axis - len(factor))]}


def _eltwise(step: Step, node: Node) -> Translation:
    settings = node.spec.eltwise_param
    if settings.operation == settings.SUM:
        return "weighted_sum", {"coefficients": list(settings.coeff) or [1] * len(step.bottoms)}
    return "product" if settings.operation == settings.PROD else "maximum", {}


def _lrn(step: Step, node: LRN) -> Translation:
    options = {"size": node.local_size, "alpha": node.alpha, "beta": node.beta}
    if node.across_channels:
        return "local_response_norm", {**options, "k": node.k}
    return "lrn_within_channel", options


def _classes_second(shape: Shape, axis: int) -> list[int]:
    axis %= len(shape)
    inner = prod(shape[axis + 1 :])
    return [prod(shape[:axis]), shape[axis], *([inner] if inner > 1 else [])]


def _softmax_loss(step: Step, node: Node) -> Translation:
    settings, shape = node.spec.loss_param, _classes_second(step.bottoms[0].shape, node.spec.softmax_param.axis)
    mode = settings.normalization
    if settings.HasField("normalize") and not settings.HasField("normalization"):
        mode = settings.VALID if settings.normalize else settings.BATCH_SIZE
    divisor = {settings.FULL: prod(shape) // shape[1], settings.BATCH_SIZE: shape[0], settings.NONE: 1}.get(mode)
    ignore = settings.ignore_label if settings.HasField("ignore_label") else -100
    return "softmax_loss", {"shape": shape, "ignore": ignore, "divisor": divisor}


def _accuracy(step: Step, node: Node) -> Translation:
    shape = _classes_second(step.bottoms[0].shape, node.spec.accuracy_param.axis)
    return "accuracy", {"shape": shape, "top_k": node.spec.accuracy_param.top_k}


_TRANSLATIONS: dict[str, Callable[[Step, Any], Translation]] = {
    "Accuracy": _accuracy,
    "BatchNorm": _batch_norm,
    "Concat": lambda step, node: ("concat", {"axis": node.resolved_axis(step.bottoms[0].shape)}),
    "Convolution": _convolution,
    "Crop": lambda step, node: ("crop", {"corner": node.corner(step.bottoms[0].shape), "size": step.tops[0].shape}),
    "Deconvolution": _convolution,
    "Dropout": lambda step, node: ("dropout", {"p": node.spec.dropout_param.dropout_ratio}),
    "Eltwise": _eltwise,
    "Flatten": lambda step, node: ("reshape", {"shape": step.tops[0].shape}),
    "InnerProduct": lambda step, node: ("linear", {"axis": len(step.tops[0].shape) - 1, "transpose": node.transpose}),
    "LRN": _lrn,
    "Pooling": _pooling,
    "ReLU": _relu,
    "Reshape": lambda step, node: ("reshape", {"shape": step.tops[0].shape}),
    "Scale": _scale,
    "Sigmoid": lambda step, node: ("sigmoid", {}),
    "Softmax": lambda step, node: ("softmax", {"dim": node.spec.softmax_param.axis}),
    "SoftmaxWithLoss": _softmax_loss,
    "TanH": lambda step, node: ("tanh", {}),
}
