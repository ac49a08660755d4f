"""Walking through an ONNX classifier. What depends only on constants and shapes is computed on the way."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import text_format
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from ...kernels.layout import Array, Shape
from ...proto import DemitasseError
from ...proto import caffe_pb2 as pb
from ...proto.limits import BLOB_VALUES
from .call import Call
from .classifier import IMAGES, Classifier
from .operators import OPERATORS
from .preprocessing import fitted

_FOLDED = {
    *("Constant", "ConstantOfShape", "Identity", "Cast", "CastLike"),
    *("Concat", "Expand", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze", "Where"),
    *("Add", "Div", "Equal", "Floor", "Mod", "Mul", "Neg", "Reciprocal", "Sqrt", "Sub"),
}
"""Operators that are computed here when all their inputs are constants."""
_MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What operators raise on inputs and attributes that make no sense."""


def read_onnx(path: Path, size: tuple[int, int] | None) -> Classifier:
    model, constants = _load(path)
    graph = model.graph
    inputs = [each for each in graph.input if each.name not in constants]
    net = Classifier(path.stem, _image_shape(inputs, size, path))
    nodes = _needed(graph)
    _check_operators(nodes, set(constants), path)
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=1)
    tensors: dict[str, str | Array] = {**constants, inputs[0].name: IMAGES}
    readers = Counter(name for node in nodes for name in node.input)
    for node in nodes:
        try:
            call = Call(net, node, [tensors[name] if name else None for name in node.input], opset, readers)
            tensors.update(zip(node.output, results := _results(call), strict=False))
            if node.input and results[0] is call.inputs[0]:  # Two names for one blob share their readers.
                readers[node.output[0]] += readers[node.input[0]] - 1
        except (DemitasseError, *_MALFORMED) as error:
            cause = error.cause if isinstance(error, DemitasseError) else f"it is malformed ({error!r})"
            details = {field: getattr(error, field, None) for field in ("found", "expected", "fix")}
            name = node.name or node.output[0]
            raise DemitasseError(f'cannot import "{name}" ({node.op_type}): {cause}', at=path, **details) from None
    _find_scores(net, tensors.get(graph.output[0].name), path)
    _read_metadata(net, {each.key: each.value for each in model.metadata_props}, path)
    return net


def _load(path: Path) -> tuple[onnx.ModelProto, dict[str, Array]]:
    try:
        model = onnx.load(path, format="protobuf")
        if not model.graph.output:
            raise ValueError("it has no outputs")
        return model, {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    except OSError as error:
        raise DemitasseError(f"cannot read the model: {error.strerror or error}", at=path) from None
    except (DecodeError, onnx.checker.ValidationError, *_MALFORMED) as error:
        expected = "an .onnx or .safetensors file, a folder with one, or a name such as timm/resnet18.a1_in1k"
        raise DemitasseError("this is not an ONNX model", at=path, found=str(error), expected=expected) from None


def _image_shape(inputs: list[onnx.ValueInfoProto], size: tuple[int, int] | None, path: Path) -> Shape:
    """An open batch size counts as 2, so that it cannot be taken for an axis of 1."""
    shapes = [[max(dim.dim_value, 0) for dim in each.type.tensor_type.shape.dim] for each in inputs]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (1, 3):
        found = f"inputs of shapes {[[extent or '?' for extent in shape] for shape in shapes]}"
        raise DemitasseError(
            "this is not an image classifier", at=path, found=found, expected="one of (N, 3 or 1, H, W)"
        )
    batch, channels, *own = shapes[0]
    if not size and 0 in own:
        raise DemitasseError("the model leaves the size of its images open", at=path, fix="give it, as in --size 224")
    shape = (batch or 2, channels, *(size or own))
    BLOB_VALUES.check(int(np.prod(shape, dtype=object)), "the model's input", at=path)
    return shape


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """For the first output."""
    wanted, needed = {graph.output[0].name}, []
    for node in reversed(graph.node):
        if not wanted.isdisjoint(filter(None, node.output)):
            wanted.update(node.input)
            needed.append(node)
    return needed[::-1]


def _check_operators(nodes: list[onnx.NodeProto], constants: set[str], path: Path) -> None:
    """Refuse all that we lack in one error."""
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
def _results(call: Call) -> list[str] | list[Array]:
    kind, inputs = call.node.op_type, call.inputs
    if kind == "Shape":
        shape = call.net.shapes[inputs[0]] if isinstance(inputs[0], str) else call.constant(0).shape
        return [np.array(shape[call.get("start", 0) : call.get("end", None)], np.int64)]
    if any(isinstance(each, str) for each in inputs):
        tops = OPERATORS[kind](call)
        return [tops] if isinstance(tops, str) else tops
    if kind not in _FOLDED:
        raise DemitasseError("all its inputs are constants")
    return _computed(call)


def _computed(call: Call) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    node = call.node
    given = {name: each for name, each in zip(node.input, call.inputs, strict=True) if name}
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (given, node.output))
    evaluator = ReferenceEvaluator(helper.make_graph([node], "constant", inputs, outputs), opsets={"": call.opset})
    return list(map(np.asarray, evaluator.run(None, given)))


def _find_scores(net: Classifier, output: str | Array | None, path: Path) -> None:
    """Training needs the scores before the softmax, as rows."""
    shape = net.shapes[output] if isinstance(output, str) else ()
    if not isinstance(output, str) or len(shape) < 2 or shape[0] != net.shapes[IMAGES][0] or set(shape[2:]) - {1}:
        found, expected = f"an output of shape {shape}", "(N, classes)"
        raise DemitasseError("this is not an image classifier", at=path, found=found, expected=expected)
    makers = {top: layer for layer in net.layers for top in layer.top}
    while output in makers and makers[output].type in ("Softmax", "Flatten", "Reshape") and len(net.layers) > 1:
        last = makers[output]
        if net.shapes[last.bottom[0]][:2] != shape[:2] or last.softmax_param.axis != 1:
            break
        net.layers.remove(last)
        output = last.bottom[0]
    net.scores = output if len(net.shapes[output]) == 2 else net.add("Flatten", "scores", output)


def _read_metadata(net: Classifier, metadata: dict[str, str], path: Path) -> None:
    """What `demitasse export` wrote."""
    try:
        if "transform_param" in metadata:
            stated = text_format.Parse(metadata["transform_param"], pb.TransformationParameter())
            net.transform, net.transform_is_known = fitted(stated, net.shapes[IMAGES][1:]), True
        if "class_names" in metadata:
            net.classes = list(map(str, json.loads(metadata["class_names"])))
    except (text_format.ParseError, *_MALFORMED) as error:
        raise DemitasseError(f"cannot read the model's metadata: {error}", at=path) from None
