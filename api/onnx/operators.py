"""ONNX's operators as our layers."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import onnx

from ...kernels.layout import Array, ceil_div
from ...proto import DemitasseError
from ...proto import caffe_pb2 as pb
from .call import Call

_LARGEST = float(np.finfo(np.float32).max)
_UNEVEN = "it pads the two sides of an axis differently"


def _window(call: Call, kernel: Sequence[int]) -> tuple[list[int], list[int], list[int], list[int]]:
    """The stride, the dilation, the padding in front, and the size of the result."""
    ones = [1] * len(kernel)
    stride, dilation, size = call.get("strides", ones), call.get("dilations", ones), np.array(call.shape[2:])
    reach, pads = (np.array(kernel) - 1) * dilation + 1, np.reshape(call.get("pads", [0] * 2 * len(kernel)), (2, -1))
    if (mode := call.get("auto_pad", b"")).startswith(b"SAME"):
        total = np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
        pads = np.array([total // 2, total - total // 2])[:: 1 if mode == b"SAME_UPPER" else -1]
    slack = size + pads.sum(0) - reach
    steps = -(-slack // stride) if call.get("ceil_mode", 0) else slack // stride
    steps -= (steps * stride >= size + pads[0]) & bool(call.get("ceil_mode", 0))
    return stride, dilation, pads[0].tolist(), (steps + 1).tolist()


def _conv(call: Call) -> str:
    weights = call.weights()
    stride, dilation, pad, size = _window(call, weights[0].shape[2:])
    y = call.net.convolution(call.name, call.x, weights, stride=stride, pad=pad, dilation=dilation)
    if list(call.net.shapes[y][2:]) != size:
        raise DemitasseError(_UNEVEN)
    return y


def _pool(call: Call) -> str:
    kernel, average = call.get("kernel_shape", None), call.node.op_type == "AveragePool"
    stride, dilation, pad, size = _window(call, kernel)
    if len(kernel) != 2 or set(dilation) != {1}:
        raise DemitasseError("only plain windows over two axes are supported")
    settings: dict[str, Any] = {"pool": "AVE" if average else "MAX"}
    for field, stem, (height, width) in (
        ("kernel_size", "kernel", kernel),
        ("stride", "stride", stride),
        ("pad", "pad", pad),
    ):
        settings |= {field: height} if height == width else {f"{stem}_h": height, f"{stem}_w": width}
    if average and not call.get("count_include_pad", 0):
        settings |= {"avg_include_pad": False} if any(pad) else {}
    elif average and (call.get("pads", [0] * 4) != pad * 2 or call.get("auto_pad", b"").startswith(b"SAME")):
        raise DemitasseError(_UNEVEN)
    if size == [(n + 2 * p - k) // s + 1 for n, p, k, s in zip(call.shape[2:], pad, kernel, stride, strict=True)]:
        settings["round_mode"] = "FLOOR"
    if list(call.net.shapes[y := call.add("Pooling", **settings)][2:]) != size:
        raise DemitasseError(_UNEVEN)
    return y


def _linear(call: Call) -> str:
    matrix, *bias = call.weights()
    if len(call.shape) != 2 or matrix.ndim != 2 or call.get("transA", 0):
        raise DemitasseError("only rows of samples times a matrix are supported")
    matrix = (matrix if call.get("transB", 0) else matrix.T) * call.get("alpha", 1)
    bias = [np.broadcast_to(each, (1, len(matrix)))[0] * call.get("beta", 1) for each in bias]
    return call.net.linear(call.name, call.x, [matrix, *bias])


def _batch_norm(call: Call) -> str:
    return call.net.batch_norm(call.name, call.x, call.weights(), call.get("epsilon", 1e-5))


def _arithmetic(call: Call) -> str:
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


def _of_blobs(call: Call, kind: str, a: str, b: str) -> str:
    shapes = call.net.shapes
    if kind == "Div":
        return call.add("Div", a, b)
    if shapes[a] == shapes[b]:
        settings: dict[str, dict[str, Any]] = {"Add": {}, "Sub": {"coeff": [1, -1]}, "Mul": {"operation": "PROD"}}
        return call.add("Eltwise", a, b, **settings[kind])
    if kind == "Mul":
        return call.add("Mul", a, b)
    raise DemitasseError(f"blobs of shapes {shapes[a]} and {shapes[b]} cannot be added")


def _clip(call: Call) -> str:
    low, high = (float(np.squeeze(call.get(*each))) for each in (("min", -_LARGEST, 1), ("max", _LARGEST, 2)))
    return (
        call.add("ReLU6")
        if (low, high) == (0, 6)
        else call.add("Clip", min=max(low, -_LARGEST), max=min(high, _LARGEST))
    )


def _hard_sigmoid(call: Call) -> str:
    slope, middle = call.get("alpha", 0.2), call.get("beta", 0.5)
    if np.allclose([slope, middle], [1 / 6, 0.5], rtol=1e-6):
        return call.add("HSigmoid")
    return call.add("Clip", call.add("Power", scale=slope, shift=middle), min=0, max=1)


def _prelu(call: Call) -> str:
    (slopes,) = call.weights()
    if slopes.size == 1:
        return call.add("PReLU", weights=[slopes.reshape(())], channel_shared=True)
    return call.add("PReLU", weights=[np.broadcast_to(slopes, (1, call.shape[1], *[1] * len(call.shape[2:]))).ravel()])


def _mean(call: Call) -> str:
    axes, keep = sorted(map(call.axis, call.get("axes", [0], 1))), bool(call.get("keepdims", 1))
    if (axes, len(call.shape)) != ([2, 3], 4):
        return call.add("ReduceMean", axis=axes, keep_dims=keep)
    y = call.add("Pooling", pool="AVE", global_pooling=True)
    return y if keep else call.add("Flatten", y)


def _reshape(call: Call) -> str:
    """Operators that only change the shape. NumPy finds the new one, on an array that takes no memory."""
    x, kind = np.broadcast_to(np.False_, call.shape), call.node.op_type
    if kind == "Reshape":
        shape = x.reshape([extent or x.shape[axis] for axis, extent in enumerate(call.constant(1).tolist())]).shape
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


def _split(call: Call) -> list[str]:
    axis, count = call.axis(call.get("axis", 0)), len(call.node.output)
    points = list(accumulate(call.get("split", [ceil_div(call.shape[axis], count)] * count, 1)))[:-1]
    return _cut(
        call, call.x, axis, points, [index for index in range(count) if call.node.output[index] in call.readers]
    )


def _slice(call: Call) -> str:
    x, starts, ends = call.x, call.get("starts", None, 1), call.get("ends", None, 2)
    if set(call.get("steps", [1], 4)) != {1}:
        raise DemitasseError("steps other than 1 are not supported")
    for axis, start, end in zip(call.get("axes", range(len(starts)), 3), starts, ends, strict=True):
        whole = range(call.shape[axis])
        if (part := whole[start:end]) != whole:
            points, index = [point for point in (part.start, part.stop) if 0 < point < len(whole)], int(part.start > 0)
            x = _cut(call, x, call.axis(axis), points, [index])[index]
    return x


def _cut(call: Call, x: str, axis: int, points: list[int], used: list[int]) -> list[str]:
    parts = call.net.add_many(len(points) + 1, "Slice", call.name, x, axis=axis, slice_point=points)
    if unused := [part for index, part in enumerate(parts) if index not in used]:
        call.net.add_many(0, "Silence", call.name, *unused)
    return parts


def _transpose(call: Call) -> str:
    if (order := call.get("perm", [-1]))[0]:
        raise DemitasseError("it moves the batch")
    return call.add("Permute", order=order)


def _softmax(call: Call) -> str:
    axis = call.axis(call.get("axis", 1 if call.opset < 13 else -1))
    if call.opset < 13 and prod(call.shape[axis + 1 :]) > 1:
        raise DemitasseError("it covers several axes")
    return call.add("Softmax", axis=axis)


def _pad(call: Call) -> str:
    if any(call.get("pads", [], 1)):
        raise DemitasseError("padding is supported only within convolution and pooling")
    return call.x


def _cast(call: Call) -> str:
    if call.get("to", None) not in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE):
        raise DemitasseError("only casts between floats are supported")
    return call.x


def _lrn(call: Call) -> str:
    settings = {"alpha": call.get("alpha", 1e-4), "beta": call.get("beta", 0.75), "k": call.get("bias", 1)}
    return call.add("LRN", local_size=call.get("size", None), **settings)


def _blobs(call: Call) -> list[str]:
    return [call.blob(index) for index in range(len(call.inputs))]


OPERATORS: dict[str, Callable[[Call], str | list[str]]] = {
    **dict.fromkeys(["Add", "Div", "Mul", "Sub"], _arithmetic),
    **dict.fromkeys(["Flatten", "Reshape", "Squeeze", "Unsqueeze"], _reshape),
    "Abs": lambda call: call.add("AbsVal"),
    "AveragePool": _pool,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda call: call.add("Concat", *_blobs(call), axis=call.axis(call.get("axis", 1))),
    "Conv": _conv,
    "Dropout": lambda call: call.add("Dropout", dropout_ratio=call.get("ratio", 0.5, 1)),
    "Elu": lambda call: call.add("ELU", alpha=call.get("alpha", 1)),
    "Exp": lambda call: call.add("Exp"),
    "Gemm": _linear,
    "GlobalAveragePool": lambda call: call.add("Pooling", pool="AVE", global_pooling=True),
    "GlobalMaxPool": lambda call: call.add("Pooling", pool="MAX", global_pooling=True),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda call: call.add("Eltwise", call.x, call.add("HSigmoid"), operation="PROD"),
    "Identity": lambda call: call.x,
    "LeakyRelu": lambda call: call.add("ReLU", negative_slope=call.get("alpha", 0.01)),
    "Log": lambda call: call.add("Log"),
    "LRN": _lrn,
    "MatMul": _linear,
    "Max": lambda call: call.add("Eltwise", *_blobs(call), operation="MAX"),
    "MaxPool": _pool,
    "Pad": _pad,
    "Pow": lambda call: call.add("Power", power=call.constant(1).item()),
    "PRelu": _prelu,
    "ReduceMean": _mean,
    "Relu": lambda call: call.add("ReLU"),
    "Sigmoid": lambda call: call.add("Sigmoid"),
    "Slice": _slice,
    "Softmax": _softmax,
    "Softplus": lambda call: call.add("BNLL"),
    "Split": _split,
    "Sqrt": lambda call: call.add("Power", power=0.5),
    "Sum": lambda call: call.add("Eltwise", *_blobs(call)),
    "Swish": lambda call: call.add("Swish", beta=call.get("alpha", 1)),
    "Tanh": lambda call: call.add("TanH"),
    "Transpose": _transpose,
}
