"""Reading an ONNX file, and saying what is wrong with one that cannot be read."""

import re
from contextlib import suppress
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from ....common.errors import DemitasseError
from ....common.files import read_bytes
from ....common.limits import MESSAGE_BYTES
from ....kernels.ir.layout import Array

FAILURES = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What code raises on inputs and attributes that it was not written for, whether or not ONNX allows those."""
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)


def load(path: Path) -> onnx.ModelProto:
    """The model in a file, with any weights that it keeps in others."""
    content, model = read_bytes(path, "model", MESSAGE_BYTES), onnx.ModelProto()
    with suppress(DecodeError):
        model = onnx.ModelProto.FromString(content)
    if not model.graph.output:
        raise _unreadable(content, path)
    if not all(isinstance(name, str) for name in _names(model)):
        raise DemitasseError("the model breaks the rules of ONNX", at=path, found="a name that is not UTF-8")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, *_INVALID, *FAILURES):
        entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
        found = ", ".join(sorted({entry.value for entry in entries if entry.key == "location"})[:3])
        cause = "the model keeps its weights in another file, which is missing, cut short, a link or outside its folder"
        raise DemitasseError(cause, at=path, found=found, fix="put that file beside it") from None
    return model


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with the nodes of its own functions in place of their calls."""
    return onnx.inliner.inline_local_functions(model) if model.functions and not invalid(model, None) else model


def array_of(tensor: onnx.TensorProto, path: Path | None) -> Array:
    if external_data_helper.uses_external_data(tensor):
        raise DemitasseError(f'the values of "{tensor.name}" are in another file', at=path, fix="give the model's path")
    try:
        return numpy_helper.to_array(tensor)
    except (*_INVALID, *FAILURES):
        found = f'the values of "{tensor.name}" do not suit its type or its shape, {tuple(tensor.dims)}'
        raise DemitasseError("the model is damaged", at=path, found=found) from None


def _names(model: onnx.ModelProto) -> list[str]:
    """List every name in a model. Protobuf gives bytes for one that is not UTF-8."""
    graph = model.graph
    names = [each.name for each in (*graph.input, *graph.output)] + [each.name for each in graph.initializer]
    names += [graph.name, *(dim.dim_param for each in graph.input for dim in each.type.tensor_type.shape.dim)]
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


def invalid(model: onnx.ModelProto, path: Path | None) -> DemitasseError | None:
    """The error for a model that ONNX's own checker refuses. It is too strict to ask before something has failed."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (*_INVALID, UnicodeError) as error:
        found = str(error) if isinstance(error, _INVALID) else "text that is not UTF-8"
        found = " ".join(re.sub(r"\[\w+Error\]|Inference error\(s\):", "", found).split())[:300]
        return DemitasseError("the model breaks the rules of ONNX", at=path, found=found)
    except FAILURES:  # It is too large for the checker.
        pass
    return None
