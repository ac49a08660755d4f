"""Translating a net into the JSON from which torch_worker.py builds the same computation.

"tensors" are the inputs and parameters; "learned" names those that are updated. Each of "steps" applies an "op", with
"options", to named "inputs", and names its "output". "losses" gives the weight of each value that counts as a loss.
"optimizer" is a class of torch.optim, with its options.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Shape, ceil_div
from ...layers.activations.relu import ReLU
from ...layers.attention.attention import Attention
from ...layers.node import Node
from ...layers.normalization.layer_norms import GroupNorm, InstanceNorm, LayerNorm
from ...layers.normalization.lrn import LRN
from ...layers.resizing.resize import Resize
from ...layers.structure.concat import Slice
from ...layers.vision.convolution import Convolution
from ...layers.vision.pooling import Pooling
from ...nets.graph.parameter_blob import ParameterBlob
from ...nets.graph.steps import Graph, Step, Value
from ...nets.inspect.check import operations
from ...proto import caffe_pb2 as pb

Translation = tuple[str, dict[str, Any]]
"""The name of an operation in torch_worker.py or in PyTorch, and its keyword arguments."""

# A ReLU must not overwrite the output of these: their gradient needs it, or it is a view of their input.
_KEEP_OUTPUT = {"attention", "leaky_relu", "log_softmax", "relu", "sigmoid", "softmax", "tanh"}
_KEEP_OUTPUT |= {"crop", "detach", "item", "permute", "reshape"}
# Settings beyond Caffe's that the translations honour, or that do not change the work.
_MATCHED = {"algotype", "ceil_mode", "stats_batch_size", "ties_lose"}
OPTIMIZERS: dict[str, dict[str, float]] = {"SGD": {"momentum": 0.9}, "Adam": {}, "AdamW": {}}
"""The update rules that PyTorch has in a fused form, with the options that make them those of `timing_solver`."""


@dataclass
class TorchOp:
    op: str
    options: dict[str, Any]
    inputs: list[str]
    output: str


class TorchModel:
    """A net's graph as PyTorch operations. `labels` gives the class count of each input of labels."""

    def __init__(self, graph: Graph, labels: Mapping[str, int], rule: str) -> None:
        self.optimizer = rule, OPTIMIZERS[rule]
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
        return {
            "tensors": self.tensors,
            "learned": learned,
            "steps": steps,
            "losses": self.losses,
            "optimizer": self.optimizer,
        }

    def _add(self, step: Step) -> list[str]:
        """Translate a layer, and give the names of its outputs."""
        spec, inputs = step.node.spec, [self._names[bottom] for bottom in step.bottoms]
        for index, propagates in enumerate(spec.propagate_down):
            inputs[index] = inputs[index] if propagates else self._append("detach", {}, [inputs[index]])
        if spec.type == "Input":
            return [self._input(top) for top in step.tops]
        if spec.type == "Split":
            return inputs * len(step.tops)
        if spec.type == "Silence":
            return []
        if isinstance(step.node, Slice):
            axis = step.node.resolved_axis(step.bottoms[0].shape)
            options = {"split_size_or_sections": [top.shape[axis] for top in step.tops], "dim": axis}
            parts = self._append("split", options, inputs)
            return [self._append("item", {"index": index}, [parts]) for index in range(len(step.tops))]
        if spec.type == "Parameter":
            return [self._parameter(step, 0, step.parameters[0])]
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
        filler, place = step.declared[index].filler, (step.node.type, len(step.bottoms) + index)
        fill = "ones" if filler.value or place in (("Scale", 1), ("BatchNorm", 2)) else "normal"
        std = prod(blob.shape[1:]) ** -0.5 if not index and (operations(step) or filler.type != "constant") else 0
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


def _attention(step: Step, node: Attention) -> Translation:
    if step.bottoms[3:]:
        raise _no_match(step, "a mask", "bottom[3]")
    sizes = node.sizes([bottom.shape for bottom in step.bottoms])
    options = {"is_causal": node.causal, "scale": node.scale, "dropout_p": node.dropout_ratio}
    return "attention", {"heads": sizes.heads, "kv_heads": sizes.kv_heads, **options}


def _layer_norm(step: Step, node: LayerNorm) -> Translation:
    shape = step.bottoms[0].shape
    options = {"normalized_shape": shape[node.affine_axes(shape)]}
    return _norm(step, node, "layer_norm" if node.centres else "rms_norm", options)


def _group_norm(step: Step, node: GroupNorm | InstanceNorm) -> Translation:
    return _norm(step, node, "group_norm", {"num_groups": node.groups(step.bottoms[0].shape)})


def _norm(step: Step, node: LayerNorm | GroupNorm | InstanceNorm, name: str, options: dict[str, Any]) -> Translation:
    if node.bias_term and not (node.centres and node.scale_term):
        raise _no_match(step, "a bias in RMSNorm, or without a scale", "type")
    terms = ["weight"] * node.scale_term + ["bias"] * node.bias_term
    return "norm", {"name": name, "terms": terms, "eps": node.eps, **options}


def _resize(step: Step, node: Resize) -> Translation:
    settings, before, after = node.spec.resize_param, step.bottoms[0].shape, step.tops[0].shape
    whole = all(before[axis] * scale == after[axis] for axis, scale in node.scales(before).items())
    if len(before) != 4 or before[:2] != after[:2] or step.bottoms[1:] or not whole:
        raise _no_match(step, "a resizing that is not of images to a given size", "resize_param")
    if node.mode == settings.LINEAR and node.coordinates <= settings.ALIGN_CORNERS and not node.antialias:
        return "interpolate", {"size": after[2:], "mode": "bilinear", "align_corners": bool(node.coordinates)}
    if (node.mode, node.coordinates, node.rounding) == (settings.NEAREST, settings.ASYMMETRIC, settings.FLOOR):
        return "interpolate", {"size": after[2:], "mode": "nearest"}
    raise _no_match(step, "this mode of resizing", "resize_param.mode")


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
    "Add": lambda step, node: ("add", {}),
    "Attention": _attention,
    "BatchNorm": _batch_norm,
    "Concat": lambda step, node: ("concat", {"axis": node.resolved_axis(step.bottoms[0].shape)}),
    "Convolution": _convolution,
    "Crop": lambda step, node: ("crop", {"corner": node.corner(step.bottoms[0].shape), "size": step.tops[0].shape}),
    "Deconvolution": _convolution,
    "Dropout": lambda step, node: ("dropout", {"p": node.spec.dropout_param.dropout_ratio}),
    "Eltwise": _eltwise,
    "Embed": lambda step, node: ("embed", {}),
    "Flatten": lambda step, node: ("reshape", {"shape": step.tops[0].shape}),
    "GELU": lambda step, node: ("gelu", {"approximate": "tanh" if node.spec.gelu_param.approximate else "none"}),
    "GroupNorm": _group_norm,
    "InnerProduct": lambda step, node: ("linear", {"axis": len(step.tops[0].shape) - 1, "transpose": node.transpose}),
    "InstanceNorm": _group_norm,
    "LayerNorm": _layer_norm,
    "LogSoftmax": lambda step, node: ("log_softmax", {"dim": node.axis}),
    "LRN": _lrn,
    "MatMul": lambda step, node: ("matmul", {}),
    "Mul": lambda step, node: ("mul", {}),
    "Permute": lambda step, node: ("permute", {"dims": node.axes(len(step.bottoms[0].shape))}),
    "Pooling": _pooling,
    "ReduceMean": lambda step, node: ("mean", {"dim": list(node.axis) or None, "keepdim": node.keep_dims}),
    "ReLU": _relu,
    "Reshape": lambda step, node: ("reshape", {"shape": step.tops[0].shape}),
    "Resize": _resize,
    "RMSNorm": _layer_norm,
    "Scale": _scale,
    "Sigmoid": lambda step, node: ("sigmoid", {}),
    "Softmax": lambda step, node: ("softmax", {"dim": node.spec.softmax_param.axis}),
    "SoftmaxWithLoss": _softmax_loss,
    "Swish": lambda step, node: ("silu", {}) if node.beta == 1 else ("swish", {"beta": node.beta}),
    "TanH": lambda step, node: ("tanh", {}),
    "ZerosLike": lambda step, node: ("zeros_like", {}),
}
