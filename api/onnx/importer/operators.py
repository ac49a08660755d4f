"""Translating each ONNX operator into our layers."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from operator import methodcaller
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from ....common.errors import DemitasseError
from ....kernels.ir.layout import Array, Shape, ceil_div
from ....proto import caffe_pb2 as pb
from ....proto.dialects.gxm_node import window_fields
from .classifier import ImportedNet

_LARGEST = float(np.finfo(np.float32).max)
_RENAMED = {"Abs": "AbsVal", "Relu": "ReLU", "Softplus": "BNLL", "Tanh": "TanH"}
_UNEVEN = "it pads the two sides of an axis differently"


@dataclass
class OnnxNode:
    """A node being imported. Each input is the name of a blob, a constant, or None if it is left out."""

    net: ImportedNet
    node: onnx.NodeProto
    inputs: list[str | Array | None]
    opset: int
    readers: Counter[str]
    """How many nodes read each tensor."""

    @property
    def name(self) -> str:
        """The layer's name: PyTorch's "/layer1/layer1.0/conv1/Conv" becomes "layer1.0/conv1/Conv"."""
        return re.sub(r"([^/]+)/(?=\1\.)", "", self.node.name or self.node.output[0]).strip("/")

    @property
    def x(self) -> str:
        return self.blob(0)

    @property
    def shape(self) -> Shape:
        return self.net.shapes[self.x]

    def blob(self, index: int) -> str:
        if not isinstance(blob := self.inputs[index], str):
            raise DemitasseError(f"its input {index + 1} is a constant")
        return blob

    def blobs(self) -> list[str]:
        return [self.blob(index) for index in range(len(self.inputs))]

    def constant(self, index: int) -> Array:
        if not isinstance(array := self.inputs[index], np.ndarray):
            raise DemitasseError(f"its input {index + 1} is not a constant")
        return array

    def weights(self) -> list[Array]:
        """Return all inputs but the first, as float32 constants."""
        return [self.constant(i).astype(np.float32) for i, each in enumerate(self.inputs) if i and each is not None]

    def get(self, name: str, default: Any, index: int | None = None) -> Any:
        """An attribute, which later versions of the operator may take as the input at `index`."""
        if index and index < len(self.inputs) and self.inputs[index] is not None:
            return self.constant(index).tolist()
        return next((onnx.helper.get_attribute_value(a) for a in self.node.attribute if a.name == name), default)

    def axis(self, axis: int) -> int:
        if axis in (0, -len(self.shape)):
            raise DemitasseError("it works along the batch")
        return range(len(self.shape))[axis]

    def input_shapes(self) -> list[Shape]:
        return [self.net.shapes[x] if isinstance(x, str) else x.shape for x in self.inputs if x is not None]

    def describe(self) -> str:
        """Describe the node's inputs and attributes, for an error."""
        attributes = ", ".join(each.name for each in self.node.attribute)
        shapes = ", ".join(map(str, self.input_shapes()))
        return f"inputs of shapes {shapes}" + (f", with {attributes}" if attributes else "")

    def add(self, kind: str, *bottoms: str, **settings: Any) -> str:
        """Add a layer on these bottoms, or on the first input, and return its top."""
        return self.net.add(kind, self.name, *(bottoms or [self.x]), **settings)


def _window(call: OnnxNode, kernel: Sequence[int]) -> tuple[list[int], list[int], list[int], list[int]]:
    """The stride, the dilation, the padding in front, and the size of the result."""
    ones = [1] * len(kernel)
    stride, dilation, size = call.get("strides", ones), call.get("dilations", ones), np.array(call.shape[2:])
    reach, pads = (np.array(kernel) - 1) * dilation + 1, np.reshape(call.get("pads", [0] * 2 * len(kernel)), (2, -1))
    if (mode := call.get("auto_pad", b"")).startswith(b"SAME"):
        total = np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
        pads = np.array([total // 2, total - total // 2])[:: 1 if mode == b"SAME_UPPER" else -1]
    if call.get("ceil_mode", 0) not in (0, 1):
        raise DemitasseError("its ceil_mode is neither 0 nor 1")
    slack = size + pads.sum(0) - reach
    steps = -(-slack // stride) if call.get("ceil_mode", 0) else slack // stride
    steps -= (steps * stride >= size + pads[0]) & bool(call.get("ceil_mode", 0))
    return stride, dilation, pads[0].tolist(), (steps + 1).tolist()


def _conv(call: OnnxNode) -> str:
    weights = call.weights()
    stride, dilation, pad, size = _window(call, weights[0].shape[2:])
    y = call.net.convolution(call.name, call.x, weights, stride=stride, pad=pad, dilation=dilation)
    if list(call.net.shapes[y][2:]) != size:
        raise DemitasseError(_UNEVEN)
    return y


def _pool(call: OnnxNode) -> str:
    kernel, average = call.get("kernel_shape", None), call.node.op_type == "AveragePool"
    stride, dilation, pad, size = _window(call, kernel)
    if len(kernel) != 2 or set(dilation) != {1}:
        raise DemitasseError("only plain windows over two axes are supported")
    settings = {"pool": "AVE" if average else "MAX", **window_fields(kernel, stride, pad)}
    if call.node.output[1:] and call.readers[call.node.output[1]]:
        raise DemitasseError("its output of indices is not supported")
    if average and not call.get("count_include_pad", 0):
        settings |= {"avg_include_pad": False} if any(pad) else {}
    elif average and (call.get("pads", [0] * 4) != pad * 2 or call.get("auto_pad", b"").startswith(b"SAME")):
        raise DemitasseError(_UNEVEN)
    if size == [(n + 2 * p - k) // s + 1 for n, p, k, s in zip(call.shape[2:], pad, kernel, stride, strict=True)]:
        settings["round_mode"] = "FLOOR"
    if list(call.net.shapes[y := call.add("Pooling", **settings)][2:]) != size:
        raise DemitasseError(_UNEVEN)
    return y


def _linear(call: OnnxNode) -> str:
    matrix, *bias = call.weights()
    if len(call.shape) != 2 or matrix.ndim != 2 or call.get("transA", 0):
        raise DemitasseError("only rows of samples times a matrix are supported")
    matrix = (matrix if call.get("transB", 0) else matrix.T) * call.get("alpha", 1)
    bias = [np.broadcast_to(each, (1, len(matrix)))[0] * call.get("beta", 1) for each in bias]
    return call.net.product("InnerProduct", call.name, call.x, [matrix, *bias])


def _batch_norm(call: OnnxNode) -> str:
    if call.get("training_mode", 0):
        raise DemitasseError("it uses the statistics of the batch", fix="export the model after model.eval()")
    return call.net.batch_norm(call.name, call.x, call.weights(), call.get("epsilon", 1e-5))


def align_inputs(call: OnnxNode) -> None:
    """Reshape the second input of an operator before opset 7, whose `axis` says where it broadcasts."""
    if call.opset < 7 and call.get("broadcast", 0) and (axis := call.get("axis", None)) is not None:
        whole, part = call.input_shapes()
        ones = (1,) * (len(whole) - range(len(whole))[axis] - len(part))
        if not isinstance(second := call.inputs[1], str):
            call.inputs[1] = call.constant(1).reshape(part + ones)
        elif axis:
            raise DemitasseError("it lines the batch up with another axis")
        elif ones:
            call.inputs[1] = call.add("Reshape", second, shape={"dim": [0] * len(part) + list(ones)})


def _arithmetic(call: OnnxNode) -> str:
    kind, (a, b) = call.node.op_type, call.inputs
    if isinstance(a, str) and isinstance(b, str):
        return _of_blobs(call, kind, a, b)
    first = isinstance(a, str)
    x = call.blob(not first)
    values: Array = call.constant(first).astype(np.float32)
    if kind == "Sub":
        x, values = (x, -values) if first else (call.add("Power", x, scale=-1), values)
    if kind == "Div":
        x, values = (x, 1 / values) if first else (call.add("Power", x, power=-1), values)
    shape, shifts = call.net.shapes[x], kind in ("Add", "Sub")
    if np.broadcast_shapes(values.shape, (1, *shape[1:])) != (1, *shape[1:]):
        raise DemitasseError(f"a constant of shape {values.shape} enlarges a blob of {shape}")
    last = call.net.layers[-1] if call.net.layers else pb.NodeParameter()
    alone = last.top == [x] and call.readers[call.node.input[not first]] == 1
    if shifts and alone and last.type == "InnerProduct" and not last.inner_product_param.bias_term:
        last.inner_product_param.ClearField("bias_term")
        call.net.weights[x].append(np.broadcast_to(values, (1, shape[1]))[0])
        return x
    if values.size == 1:
        return call.add("Power", x, **{"shift" if shifts else "scale": values.item()})
    values = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
    start, *_, stop = [axis for axis, extent in enumerate(values.shape) if extent > 1] * 2
    values = np.broadcast_to(values.reshape(values.shape[start : stop + 1]), shape[start : stop + 1])
    fixed = {"axis": start, "num_axes": values.ndim, "param": {"lr_mult": 0, "decay_mult": 0}}
    return call.add("Bias" if shifts else "Scale", x, weights=[values], **fixed)


def _of_blobs(call: OnnxNode, kind: str, a: str, b: str) -> str:
    shapes = call.net.shapes
    if shapes[a] == shapes[b] and kind != "Div":
        settings: dict[str, dict[str, Any]] = {"Add": {}, "Sub": {"coeff": [1, -1]}, "Mul": {"operation": "PROD"}}
        return call.add("Eltwise", a, b, **settings[kind])
    if len(shapes[a]) != len(shapes[b]):
        raise DemitasseError("it lines the batch up with another axis")
    if kind in ("Mul", "Div"):
        return call.add(kind, a, b)
    raise DemitasseError(f"adding blobs of different shapes, {shapes[a]} and {shapes[b]}, is not supported")


def _pow(call: OnnxNode) -> str:
    """Import Pow. Each run of equal exponents along an axis becomes a slice with a Power of its own."""
    if not isinstance(call.inputs[0], str):
        return call.add("Exp", call.blob(1), base=_single(call.constant(0)))
    exponents = call.constant(1)
    if np.broadcast_shapes(exponents.shape, call.shape) != call.shape:
        raise DemitasseError(f"a constant of shape {exponents.shape} enlarges a blob of {call.shape}")
    if (exponents == exponents.flat[0]).all():
        return call.add("Power", power=_single(exponents))
    axis, *others = [axis - exponents.ndim for axis, extent in enumerate(exponents.shape) if extent > 1]
    if others:
        raise DemitasseError("exponents that vary along several axes are not supported")
    powers, axis = exponents.ravel().tolist(), call.axis(axis)
    starts = [index for index, power in enumerate(powers) if not index or power != powers[index - 1]]
    parts = _cut(call, call.x, axis, starts[1:], list(range(len(starts))))
    raised = [call.add("Power", part, power=powers[start]) for part, start in zip(parts, starts, strict=True)]
    return call.add("Concat", *raised, axis=axis)


def _single(constant: Array) -> float:
    if (constant != constant.flat[0]).any():
        raise DemitasseError("a constant with different values is not supported here")
    return float(constant.flat[0])


def _extreme(call: OnnxNode) -> str:
    """Import Max or Min. A constant input becomes a Clip."""
    sign, blobs = 1 if call.node.op_type == "Max" else -1, [x for x in call.inputs if isinstance(x, str)]
    y = blobs[0]
    if len(blobs) > 1:
        y = call.add("Eltwise", *(x if sign > 0 else call.add("Power", x, scale=-1) for x in blobs), operation="MAX")
        y = y if sign > 0 else call.add("Power", y, scale=-1)
    for constant in (x for x in call.inputs if isinstance(x, np.ndarray)):
        low, high = sorted((np.clip(_single(constant), -_LARGEST, _LARGEST), sign * _LARGEST))
        y = call.add("Clip", y, min=float(low), max=float(high))
    return y


def _clip(call: OnnxNode) -> str:
    low, high = (float(np.squeeze(call.get(*each))) for each in (("min", -_LARGEST, 1), ("max", _LARGEST, 2)))
    if (low, high) == (0, 6):
        return call.add("ReLU6")
    return call.add("Clip", min=max(low, -_LARGEST), max=min(high, _LARGEST))


def _hard_sigmoid(call: OnnxNode) -> str:
    slope, middle = call.get("alpha", 0.2), call.get("beta", 0.5)
    if np.allclose([slope, middle], [1 / 6, 0.5], rtol=1e-6):
        return call.add("HSigmoid")
    return call.add("Clip", call.add("Power", scale=slope, shift=middle), min=0, max=1)


def _prelu(call: OnnxNode) -> str:
    (slopes,) = call.weights()
    if call.opset < 7 and slopes.ndim == 1:  # Then a vector was for the channels.
        slopes = slopes.reshape(-1, *[1] * len(call.shape[2:]))
    if slopes.size == 1:
        return call.add("PReLU", weights=[slopes.reshape(())], channel_shared=True)
    return call.add("PReLU", weights=[np.broadcast_to(slopes, (1, call.shape[1], *[1] * len(call.shape[2:]))).ravel()])


def _mean(call: OnnxNode) -> str:
    if not (given := call.get("axes", [], 1)) and call.get("noop_with_empty_axes", 0):
        return call.x
    axes, keep = sorted(map(call.axis, given or [0])), bool(call.get("keepdims", 1))
    if (axes, len(call.shape)) != ([2, 3], 4):
        return call.add("ReduceMean", axis=axes, keep_dims=keep)
    y = call.add("Pooling", pool="AVE", global_pooling=True)
    return y if keep else call.add("Flatten", y)


def _reshape(call: OnnxNode) -> str:
    """Operators that only change the shape. NumPy finds the new one, on an array that takes no memory."""
    x, kind = np.broadcast_to(np.False_, call.shape), call.node.op_type
    if kind == "Reshape":
        shape = x.reshape([extent or x.shape[axis] for axis, extent in enumerate(call.get("shape", None, 1))]).shape
    elif kind == "Flatten":
        shape = (prod(x.shape[: call.get("axis", 1)]), prod(x.shape[call.get("axis", 1) :]))
    elif kind == "Unsqueeze":
        shape = np.expand_dims(x, call.get("axes", None, 1)).shape
    else:
        shape = x.squeeze(tuple(call.get("axes", [i for i, n in enumerate(x.shape) if i and n == 1], 1))).shape
    if shape[:1] != x.shape[:1]:
        raise DemitasseError(f"it changes the batch, from {x.shape} to {shape}")
    if shape == x.shape:
        return call.x
    if len(shape) == 2:
        return call.add("Flatten")
    dims = [0, *shape[1:]]
    dims[int(np.argmax(dims))] = -1  # In a classifier's head, that axis holds the classes, whose number may change.
    return call.add("Reshape", shape={"dim": dims})


def _split(call: OnnxNode) -> list[str]:
    axis, count = call.axis(call.get("axis", 0)), len(call.node.output)
    points = list(accumulate(call.get("split", [ceil_div(call.shape[axis], count)] * count, 1)))[:-1]
    used = [index for index, name in enumerate(call.node.output) if name in call.readers]
    return _cut(call, call.x, axis, points, used)


def _slice(call: OnnxNode) -> str:
    x, starts, ends = call.x, call.get("starts", None, 1), call.get("ends", None, 2)
    if set(call.get("steps", [1], 4)) != {1}:
        raise DemitasseError("steps other than 1 are not supported")
    for axis, start, end in zip(call.get("axes", range(len(starts)), 3), starts, ends, strict=True):
        whole = range(call.shape[axis])
        if (part := whole[start:end]) != whole:
            points, index = [point for point in (part.start, part.stop) if 0 < point < len(whole)], int(part.start > 0)
            x = _cut(call, x, call.axis(axis), points, [index])[index]
    return x


def _cut(call: OnnxNode, x: str, axis: int, points: list[int], used: list[int]) -> list[str]:
    parts = call.net.add_many(len(points) + 1, "Slice", call.name, x, axis=axis, slice_point=points)
    if unused := [part for index, part in enumerate(parts) if index not in used]:
        call.net.add_many(0, "Silence", call.name, *unused)
    return parts


def _transpose(call: OnnxNode) -> str:
    if (order := call.get("perm", [-1]))[0]:
        raise DemitasseError("it moves the batch")
    return call.add("Permute", order=order)


def _softmax(call: OnnxNode) -> str:
    axis = call.axis(call.get("axis", 1 if call.opset < 13 else -1))
    if call.opset < 13 and prod(call.shape[axis + 1 :]) > 1:
        raise DemitasseError("it covers several axes")
    y = call.add("Softmax", axis=axis)
    return y if call.node.op_type == "Softmax" else call.add("Log", y)


def _pad(call: OnnxNode) -> str:
    if any(call.get("pads", call.get("paddings", []), 1)):
        raise DemitasseError("padding is supported only within convolution and pooling")
    return call.x


def _cast(call: OnnxNode) -> str:
    if call.get("to", None) not in (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, b"FLOAT"):
        raise DemitasseError("only casts between floats are supported")
    return call.x


def _lrn(call: OnnxNode) -> str:
    settings = {"alpha": call.get("alpha", 1e-4), "beta": call.get("beta", 0.75), "k": call.get("bias", 1)}
    return call.add("LRN", local_size=call.get("size", None), **settings)


OPERATORS: dict[str, Callable[[OnnxNode], str | list[str]]] = {
    **dict.fromkeys(["Add", "Div", "Mul", "Sub"], _arithmetic),
    **dict.fromkeys(["Flatten", "Reshape", "Squeeze", "Unsqueeze"], _reshape),
    **dict.fromkeys(["LogSoftmax", "Softmax"], _softmax),
    **dict.fromkeys(["Max", "Min"], _extreme),
    **dict.fromkeys(["AveragePool", "MaxPool"], _pool),
    **dict.fromkeys(["Gemm", "MatMul"], _linear),
    **{name: methodcaller("add", kind) for name, kind in _RENAMED.items()},
    **{name: methodcaller("add", name) for name in ("Exp", "Log", "Sigmoid")},
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda call: call.add("Concat", *call.blobs(), axis=call.axis(call.get("axis", 1))),
    "Conv": _conv,
    "Dropout": lambda call: call.add("Dropout", dropout_ratio=call.get("ratio", 0.5, 1)),
    "Elu": lambda call: call.add("ELU", alpha=call.get("alpha", 1)),
    "GlobalAveragePool": lambda call: call.add("Pooling", pool="AVE", global_pooling=True),
    "GlobalMaxPool": lambda call: call.add("Pooling", pool="MAX", global_pooling=True),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda call: call.add("Eltwise", call.x, call.add("HSigmoid"), operation="PROD"),
    "Identity": lambda call: call.x,
    "LeakyRelu": lambda call: call.add("ReLU", negative_slope=call.get("alpha", 0.01)),
    "LRN": _lrn,
    "Neg": lambda call: call.add("Power", scale=-1),
    "Pad": _pad,
    "Pow": _pow,
    "PRelu": _prelu,
    "Reciprocal": lambda call: call.add("Power", power=-1),
    "ReduceMean": _mean,
    "Slice": _slice,
    "Split": _split,
    "Sqrt": lambda call: call.add("Power", power=0.5),
    "Sum": lambda call: call.add("Eltwise", *call.blobs()) if call.inputs[1:] else call.x,
    "Swish": lambda call: call.add("Swish", beta=call.get("alpha", 1)),
    "Transpose": _transpose,
}
