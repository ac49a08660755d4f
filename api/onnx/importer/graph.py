"""Translating an ONNX model node by node, and computing what depends only on constants and shapes."""

import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from ....common.errors import DemitasseError
from ....common.files import StrPath, as_path
from ....common.limits import AXES, BLOB_VALUES
from ....kernels.ir.layout import Shape
from ....layers.dtypes import DType
from ....nets.arguments import check_names
from ....nets.graph.steps import needed_for
from ....nets.importing.description import Description, describe
from ....nets.importing.symbols import Operand, Symbol, name_layers, source
from ....nets.net import Net
from ....proto import caffe_pb2 as pb
from .loading import FAILURES, array_of, invalid, load, without_functions
from .node import OnnxNode, blob_type, type_name
from .operators import OPERATORS
from .tensors import ON_CONSTANTS, ON_SEQUENCES, Tensors

_STANDARD = "", "ai.onnx"


def from_onnx(
    model: StrPath | onnx.ModelProto,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    phase: int = pb.TEST,
    **net_options: Any,
) -> Net:
    """A net with the layers and weights of an ONNX model, whose inputs and outputs keep their names.

    `shapes` gives inputs their shapes, by name, where the model leaves more than the first axis open. `net_options` are
    those of `Net`. `backward` takes the outputs' gradients, and needs no loss.
    """
    return OnnxGraph(model).describe(shapes or {}).net(phase, **net_options)


class OnnxGraph:
    """A model, checked as far as can be without shapes."""

    def __init__(self, model: StrPath | onnx.ModelProto) -> None:
        self.path: Path | None = None
        if not isinstance(model, onnx.ModelProto):
            self.path = Path(as_path(model, "the model"))
            model = load(self.path)
        self.model = without_functions(model)
        graph = self.model.graph
        if not graph.output:
            raise DemitasseError("the model has no outputs")
        self.name = self.path.stem if self.path else graph.name
        self.opset = max((each.version for each in self.model.opset_import if each.domain in _STANDARD), default=1)
        self.initializers = {tensor.name: array_of(tensor, self.path) for tensor in graph.initializer}
        self.inputs = {each.name: each.type.tensor_type for each in graph.input if each.name not in self.initializers}
        self.outputs = list(dict.fromkeys(each.name for each in graph.output))

    def declared_shape(self, name: str) -> list[int | str]:
        """An input's shape, with a name or "?" for each open axis."""
        return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in self.inputs[name].shape.dim]

    def describe(self, shapes: Mapping[str, Sequence[int]]) -> Description:
        """The whole model as a net."""
        inputs = {name: self.source(name, name, shape) for name, shape in self.input_shapes(shapes).items()}
        outputs = self.translate(inputs, self.outputs, by_module=True)
        description = describe(self.name, list(inputs.values()), outputs, self.outputs)
        description.spec.force_backward = True
        ports = {each.name: each.type.tensor_type.elem_type for each in self.model.graph.output}
        ports |= {name: tensor.elem_type for name, tensor in self.inputs.items()}
        for layer in description.spec.layer:
            for kind in (ports[top] for top in layer.top if top in ports):
                if type_name(kind).startswith(("BOOL", "INT", "UINT")):
                    layer.exported_type = type_name(kind).lower()
        return description

    def source(self, name: str, blob: str, shape: Shape, dtype: DType | None = None) -> Symbol:
        """One of the model's inputs as this blob, by default of its own type."""
        try:
            AXES.check(len(shape), "it")
            BLOB_VALUES.check(math.prod(shape), "it")
            return source(blob, shape, dtype or blob_type(self.inputs[name].elem_type))
        except DemitasseError as error:
            raise self._placed(f'the input "{name}"', error) from None

    def input_shapes(self, given: Mapping[str, Sequence[int]], batch: int = 1) -> dict[str, Shape]:
        """The shape of every input. Axes of one name have one extent, and an open first axis is otherwise `batch`."""
        check_names(given, self.inputs, "input")
        shapes, extents = {name: _checked_shape(name, shape) for name, shape in given.items()}, dict[Any, int]()
        for name, shape in shapes.items():
            declared = self.declared_shape(name)
            if self.inputs[name].HasField("shape") and len(declared) != len(shape):
                cause = f'the shape of "{name}" has the wrong number of axes'
                raise DemitasseError(cause, at=self.path, found=f"{shape}", expected=_listed(declared))
            extents |= {dim: n for dim, n in zip(declared, shape, strict=False) if isinstance(dim, str) and dim != "?"}
        open_inputs = []
        for name in (name for name in self.inputs if name not in shapes):
            dims = [extents.get(dim, dim) for dim in self.declared_shape(name)]
            dims[:1] = [dim if isinstance(dim, int) else batch for dim in dims[:1]]
            shapes[name] = tuple(dim for dim in dims if isinstance(dim, int))
            open_inputs += [name] * (len(shapes[name]) < len(dims) or not self.inputs[name].HasField("shape"))
        if open_inputs:
            name, dims = open_inputs[0], self.declared_shape(open_inputs[0]) or ["?", "?"]
            example = tuple(dim if isinstance(dim, int) else 128 if axis else 1 for axis, dim in enumerate(dims))
            raise DemitasseError(
                "the model leaves the shapes of its inputs open",
                at=self.path,
                found=", ".join(f'"{name}" is {_listed(self.declared_shape(name))}' for name in open_inputs),
                fix=f"give them, as in --shape {name}={','.join(map(str, example))} or shapes={ ({name: example}) }",
            )
        return {name: shapes[name] for name in self.inputs}

    def translate(self, inputs: Mapping[str, Operand], outputs: Sequence[str], *, by_module: bool) -> list[Operand]:
        """These outputs, from these inputs.

        Layers are named after their nodes or, `by_module`, after PyTorch's modules and their own types.
        """
        nodes = needed_for(outputs, self.model.graph.node, lambda node: (_reads(node), filter(None, node.output)))
        self._check_operators(nodes)
        tensors = Tensors(self.model, self.opset, self.initializers, inputs)
        read, waiting = {*outputs, *(name for node in nodes for name in _reads(node))}, nodes[::-1]
        while waiting:
            node = waiting.pop()
            place = f'"{node.name or "".join(node.output[:1])}" ({node.op_type})'
            if missing := [name for name in node.input if name and not tensors.has(name, node)]:
                cause = f'cannot import {place}: its input "{missing[0]}" is not supported'
                raise invalid(self.model, self.path) or DemitasseError(cause, at=self.path)
            call = tensors.call(node, [name in read for name in node.output])
            try:
                if node.op_type == "If":
                    waiting += reversed(_chosen_branch(call))
                else:
                    name_layers(tensors.add_results(call), _layer_name(node, by_module=by_module), alike=not by_module)
            except DemitasseError as error:
                raise self._placed(place, error) from None
            except (*FAILURES, MemoryError):
                cause = f"cannot import {place}: this use of the operator is not supported"
                refusal = DemitasseError(cause, at=self.path, found=call.describe())
                raise invalid(self.model, self.path) or refusal from None
        for name in outputs:
            if name not in tensors.operands or 0 in tensors.operands[name].shape:
                cause = f'the output "{name}" is empty or not supported'
                raise invalid(self.model, self.path) or DemitasseError(cause, at=self.path)
        return [tensors.operands[name] for name in outputs]

    def _check_operators(self, nodes: Sequence[onnx.NodeProto]) -> None:
        """Refuse, in one error, all the operators that cannot be imported."""
        lacking, constants, supported = dict[str, str](), set(self.initializers), {*OPERATORS, *ON_SEQUENCES}
        for node in _with_branches(nodes):
            kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
            on_constants = kind in ("Shape", "Size") or constants.issuperset(filter(None, node.input))
            constants.update(node.output if on_constants else ())
            if kind not in supported and not (kind in (*ON_CONSTANTS, "If") and on_constants):
                lacking.setdefault(kind, node.name or "".join(node.output[:1]))
        if lacking:
            raise DemitasseError(
                "the model has operators that cannot be imported",
                at=self.path,
                found=", ".join(f'{kind} ("{name}")' for kind, name in lacking.items()),
                expected=f"only {', '.join(sorted(supported))}",
            )

    def _placed(self, place: str, error: DemitasseError) -> DemitasseError:
        cause = f"cannot import {place}: {error.cause}"
        return DemitasseError(cause, at=self.path, found=error.found, expected=error.expected, fix=error.fix)


def _with_branches(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, with those of both branches before each If."""
    for node in nodes:
        for attribute in node.attribute if node.op_type == "If" else ():
            yield from _with_branches(_inlined(attribute.g, node))
        yield node


def _reads(node: onnx.NodeProto) -> list[str]:
    return [name for each in _with_branches([node]) for name in each.input if name]


def _chosen_branch(call: OnnxNode) -> list[onnx.NodeProto]:
    return _inlined(call.get("then_branch" if call.constant(0).item() else "else_branch", None), call.node)


def _inlined(branch: onnx.GraphProto, node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The nodes that make the outputs of an If by one of its branches."""
    constants = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in branch.initializer]
    ends = zip(branch.output, node.output, strict=False)
    return [*constants, *branch.node, *(helper.make_node("Identity", [end.name], [name]) for end, name in ends)]


def _checked_shape(name: str, shape: Sequence[int]) -> Shape:
    try:
        extents = tuple(map(operator.index, shape))
    except TypeError:
        extents = (0,)
    if min(extents, default=1) < 1:
        raise DemitasseError(f'cannot use the shape of "{name}"', found=f"{shape}", expected="whole numbers from 1 up")
    return extents


def _listed(dims: Sequence[int | str]) -> str:
    return f"({', '.join(map(str, dims))})"


def _layer_name(node: onnx.NodeProto, *, by_module: bool) -> str:
    """PyTorch's "/layer1/layer1.0/conv1/Conv" becomes "layer1.0/conv1/Conv". Its newer exporter notes the module."""
    for note in node.metadata_props if by_module else ():
        if note.key == "pkg.torch.onnx.name_scopes" and (scopes := re.findall("'(.*?)'", str(note.value))[:-1]):
            return f"{scopes[-1]}/{node.op_type}".strip("/")
    return re.sub(r"([^/]+)/(?=\1\.)", "", node.name or node.output[0]).strip("/") or node.op_type
