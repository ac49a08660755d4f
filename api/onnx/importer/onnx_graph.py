"""Reading an ONNX classifier node by node, folding what depends only on constants and shapes."""

import math
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from ....common.errors import DemitasseError, notice
from ....common.files import read_bytes
from ....common.limits import BLOB_VALUES, MESSAGE_BYTES, Limit
from ....kernels.ir.layout import Array, Shape
from ....nets.graph.steps import needed_for
from .classifier import IMAGES, ImportedNet, find_scores
from .metadata import read_metadata
from .operators import OPERATORS, OnnxNode, align_inputs

_FOLDED = {
    *("Constant", "ConstantOfShape", "Identity", "Cast", "CastLike", "Flatten", "ReduceProd"),
    *("Concat", "Expand", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze", "Where"),
    *("Add", "Div", "Equal", "Floor", "Mod", "Mul", "Neg", "Reciprocal", "Sqrt", "Sub"),
    *("Abs", "Ceil", "Clip", "Exp", "Log", "Max", "Min", "Pow", "ReduceMean", "Relu", "Sigmoid", "Sum", "Tanh"),
}
"""Operators that are computed here when all their inputs are constants."""
_FAILURES = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What operators raise on inputs and attributes that they were not written for, whether or not ONNX allows those."""
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
_CONSTANT_VALUES = Limit(2**28, "values")


def read_onnx(path: Path, size: Shape | None, usual_size: Shape | None = None) -> ImportedNet:
    """Import an ONNX file. `size` replaces its image size, and `usual_size` stands in if that is open."""
    model, constants = _load(path)
    graph = model.graph
    inputs = [each for each in graph.input if each.name not in constants]
    shape, channels_last = _image_shape(inputs, size, usual_size, path)
    net = ImportedNet(path.stem, shape)
    nodes = needed_for([graph.output[0].name], graph.node, lambda node: (node.input, filter(None, node.output)))
    _check_operators(nodes, set(constants), path)
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=1)
    images = net.add("Permute", "channels_last", IMAGES, order=[0, 2, 3, 1]) if channels_last else IMAGES
    tensors: dict[str, str | Array] = {**constants, inputs[0].name: images}
    readers = Counter([graph.output[0].name, *(name for node in nodes for name in node.input)])
    for node in nodes:
        place = f'cannot import "{node.name or node.output[0]}" ({node.op_type})'
        if missing := [name for name in node.input if name and name not in tensors]:
            cause = f'{place}: its input "{missing[0]}" is not supported'
            raise _invalid(model, path) or DemitasseError(cause, at=path)
        call = OnnxNode(net, node, [tensors[name] if name else None for name in node.input], opset, readers)
        try:
            tensors.update(zip(node.output, results := _results(call), strict=False))
            if node.input and results[0] is call.inputs[0]:  # Two names for one blob share their readers.
                readers[node.output[0]] += readers[node.input[0]] - 1
        except DemitasseError as error:
            cause = f"{place}: {error.cause}"
            raise DemitasseError(cause, at=path, found=error.found, expected=error.expected, fix=error.fix) from None
        except (*_FAILURES, MemoryError):
            cause = f"{place}: this use of the operator is not supported"
            raise _invalid(model, path) or DemitasseError(cause, at=path, found=call.describe()) from None
    if graph.output[0].name not in tensors and (invalid := _invalid(model, path)):
        raise invalid
    find_scores(net, tensors.get(graph.output[0].name), path)
    if len(graph.output) > 1:
        notice(f'the model has {len(graph.output)} outputs, of which only the first, "{graph.output[0].name}", is kept')
    read_metadata(net, {each.key: each.value for each in model.metadata_props}, path)
    return net


def _load(path: Path) -> tuple[onnx.ModelProto, dict[str, Array]]:
    content, model = read_bytes(path, "model", MESSAGE_BYTES), onnx.ModelProto()
    with suppress(DecodeError):
        model = onnx.ModelProto.FromString(content)
    if not model.graph.output:
        raise _unreadable(content, path)
    if not all(isinstance(name, str) for name in _names(model)):
        raise DemitasseError("the model breaks the rules of ONNX", at=path, found="a name that is not UTF-8")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, *_INVALID, *_FAILURES):
        entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
        found = ", ".join(sorted({entry.value for entry in entries if entry.key == "location"})[:3])
        cause = "the model keeps its weights in another file, which is missing, cut short, a link or outside its folder"
        raise DemitasseError(cause, at=path, found=found, fix="put that file beside it") from None
    if model.functions and not _invalid(model, path):
        model = onnx.inliner.inline_local_functions(model)
    constants = {}
    for tensor in model.graph.initializer:
        try:
            constants[tensor.name] = numpy_helper.to_array(tensor)
        except (OSError, *_INVALID, *_FAILURES):
            found = f'the values of "{tensor.name}" do not suit its type or its shape, {tuple(tensor.dims)}'
            raise DemitasseError("the model is damaged", at=path, found=found) from None
    return model, constants


def _names(model: onnx.ModelProto) -> list[str]:
    """List every name in a model. Protobuf gives bytes for one that is not UTF-8."""
    graph = model.graph
    names = [each.name for each in (*graph.input, *graph.output)] + [each.name for each in graph.initializer]
    names += [text for each in model.metadata_props for text in (each.key, each.value)]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output, *(a.name for a in node.attribute)]
    return names


def _unreadable(content: bytes, path: Path) -> DemitasseError:
    if content.startswith(b"version https://git-lfs"):
        return DemitasseError("this is Git LFS's pointer to a model", at=path, fix="fetch the model with: git lfs pull")
    if content[4:8] == b"ORTM" or b"ir_version" in content[:200] or b"irVersion" in content[:200]:
        cause = "only ONNX's binary format is supported, not its text forms or ONNX Runtime's own"
        return DemitasseError(cause, at=path, fix="give the .onnx file, or write one with onnx.save")
    if content[:1] == b"\x08":  # Its first field is the version.
        return DemitasseError("this ONNX model is damaged or cut short", at=path, fix="copy or download it again")
    expected = "an .onnx or .safetensors file, a folder with one, or a name such as timm/resnet18.a1_in1k"
    found = None if content else "an empty file"
    return DemitasseError("this is not an ONNX model", at=path, found=found, expected=expected)


def _invalid(model: onnx.ModelProto, path: Path) -> DemitasseError | None:
    """The error for a model that ONNX's own checker refuses. It is too strict to ask before something has failed."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (*_INVALID, UnicodeError) as error:
        found = str(error) if isinstance(error, _INVALID) else "text that is not UTF-8"
        found = " ".join(re.sub(r"\[\w+Error\]|Inference error\(s\):", "", found).split())[:300]
        return DemitasseError("the model breaks the rules of ONNX", at=path, found=found)
    except _FAILURES:  # It is too large for the checker.
        pass
    return None


def _image_shape(
    inputs: list[onnx.ValueInfoProto], size: Shape | None, usual_size: Shape | None, path: Path
) -> tuple[Shape, bool]:
    """Return the input's NCHW shape, and whether it is stored NHWC. An open batch counts as 2, unlike a unit axis."""
    shapes = [[max(dim.dim_value, 0) for dim in each.type.tensor_type.shape.dim] for each in inputs]
    if len(shapes) != 1 or len(shapes[0]) != 4 or {shapes[0][1], shapes[0][3]}.isdisjoint((1, 3)):
        raise DemitasseError(
            "only a model with one input of gray or colour images can be imported",
            at=path,
            found=f"inputs of shapes {[[extent or '?' for extent in shape] for shape in shapes]}",
            expected="(N, 3 or 1, H, W) or (N, H, W, 3 or 1)",
        )
    channels_last = shapes[0][1] not in (1, 3)
    batch, channels, *own = (shapes[0][axis] for axis in ((0, 3, 1, 2) if channels_last else range(4)))
    if not size and 0 in own and not (size := usual_size):
        raise DemitasseError("the model leaves the size of its images open", at=path, fix="give it, as in --size 224")
    shape = (batch or 2, channels, *(size or own))
    BLOB_VALUES.check(math.prod(shape), "the model's input", at=path)
    return shape, channels_last


def _check_operators(nodes: list[onnx.NodeProto], constants: set[str], path: Path) -> None:
    """Refuse, in one error, all the operators that cannot be imported."""
    lacking: dict[str, str] = {}
    for node in nodes:
        kind = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        if kind == "Shape" or (kind in _FOLDED and constants.issuperset(filter(None, node.input))):
            constants.update(node.output)
        elif kind not in OPERATORS:
            lacking.setdefault(kind, node.name or node.output[0])
    if lacking:
        raise DemitasseError(
            "the model has operators that cannot be imported",
            at=path,
            found=", ".join(f'{kind} ("{name}")' for kind, name in lacking.items()),
            expected=f"only {', '.join(sorted(OPERATORS))}",
        )


@np.errstate(all="ignore", divide="raise")
def _results(call: OnnxNode) -> list[str] | list[Array]:
    kind, inputs = call.node.op_type, call.inputs
    if kind == "Shape":
        shape = call.net.shapes[inputs[0]] if isinstance(inputs[0], str) else call.constant(0).shape
        return [np.array(shape[call.get("start", 0) : call.get("end", None)], np.int64)]
    align_inputs(call)
    if any(isinstance(each, str) for each in inputs):
        tops = OPERATORS[kind](call)
        return [tops] if isinstance(tops, str) else tops
    if kind not in _FOLDED:
        raise DemitasseError("computing it on constants alone is not supported")
    return _computed(call)


def _computed(call: OnnxNode) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    node = onnx.NodeProto(op_type=call.node.op_type, input=call.node.input, output=call.node.output)
    aligned = call.get("broadcast", None) is not None
    node.attribute.extend(() if aligned else call.node.attribute)
    if node.op_type in ("ConstantOfShape", "Expand"):
        _CONSTANT_VALUES.check(math.prod(map(int, call.constant(len(node.input) - 1))), "its result")
    given = {name: each for name, each in zip(node.input, call.inputs, strict=True) if name}
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (given, node.output))
    evaluator = ReferenceEvaluator(helper.make_graph([node], "constant", inputs, outputs), opsets={"": call.opset})
    return list(map(np.asarray, evaluator.run(None, given)))
