"""Exporting a net as an ONNX model: its inputs, outputs and free batch axis."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....common.errors import DemitasseError, locate, notice
from ....layers.elementwise import Elementwise
from ....layers.node import Node
from ....nets.graph.rewrites.ops import Names
from ....nets.graph.rewrites.rewriter import rewrite
from ....nets.graph.steps import Step, Value, needed_for
from ....nets.net import Net
from . import detection, recurrent, structure, transformer, vision  # noqa: F401  Each registers its translations.
from .elementwise import by_formula
from .writer import TRANSLATIONS, Extents, GraphWriter

OPSET, IR_VERSION = 17, 8
"""Of 2022: new enough for all that we write, and old enough for every runtime in use."""
_MOST_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the graph.
_FLOAT = onnx.TensorProto.FLOAT
_TYPES = "float32", "bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))


def to_onnx(
    net: Net, outputs: Sequence[str] = (), *, free_batch: bool = True, metadata: Mapping[str, str] | None = None
) -> onnx.ModelProto:
    """The forward pass of a net that is fed by Input layers, with its present weights and shapes.

    `outputs` are blobs; by default, the net's own outputs. With `free_batch`, the first axis of the inputs is open.
    """
    net.reshape()
    graph, outputs = net.graph, list(dict.fromkeys(outputs or net.outputs))
    if unknown := [name for name in outputs if name not in graph.values]:
        raise DemitasseError(f'the net has no blob named "{unknown[0]}"')
    inputs, ends = [graph.values[name][0] for name in net.inputs], [graph.values[name][-1] for name in outputs]
    needed = needed_for(ends, graph.steps, lambda step: (step.bottoms, step.tops))
    steps = rewrite([step for step in needed if step.node.type != "Input"], ends).steps
    _check_types([step.node for step in steps])
    extents = _extents(steps, inputs, free_batch=free_batch)

    names = Names([""])
    w, tensors = GraphWriter(extents, names), [names.fresh(value.name) for value in (*inputs, *ends)]
    types = {top: _exported_type(step.node) for step in graph.steps for top in step.tops}
    for value, name in zip(inputs, tensors, strict=False):
        w.tensors[value] = name if types[value] == _FLOAT else names.fresh(f"{name}/float")
        w.nodes += [helper.make_node("Cast", [name], [w.tensors[value]], to=_FLOAT)] * (types[value] != _FLOAT)
    for step in steps:
        w.write(step, TRANSLATIONS.get(step.node.type, by_formula))
        for top in set(step.tops).intersection(ends):
            w.affines.pop(top, None)
    for end, name in zip(ends, tensors[len(inputs) :], strict=True):
        if types[end] == _FLOAT:
            w.nodes.append(helper.make_node("Identity", [w.tensors[end]], [name]))
        else:
            w.nodes.append(helper.make_node("Cast", [w.tensors[end]], [name], to=types[end]))
    if sum(array.nbytes for array in w.constants.values()) > _MOST_BYTES:
        raise DemitasseError("the weights are over 2 GB, which one ONNX file cannot hold")

    ports = [_port(name, x, types[x], extents, inputs) for name, x in zip(tensors, (*inputs, *ends), strict=True)]
    listed = {step.tops[0] for step in steps if step.node.type == "DetectionOutput"}
    for port in (port for port, end in zip(ports[len(inputs) :], ends, strict=True) if end in listed):
        port.type.tensor_type.shape.dim[2].dim_param = "detections"
    body = helper.make_graph(w.nodes, net.name or "net", ports[: len(inputs)], ports[len(inputs) :])
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="demitasse")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in w.constants.items())
    helper.set_model_props(model, dict(metadata or {}))
    return model


def _exported_type(node: Node) -> int:
    name = node.spec.exported_type or "float32"
    if name not in _TYPES:
        raise node.error(f'exported_type cannot be "{name}"', "exported_type", expected=f"one of {', '.join(_TYPES)}")
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def _check_types(nodes: Sequence[Node]) -> None:
    """Refuse, in one error, all the layer types that cannot be exported."""
    refused = [node for node in nodes if not (node.type in TRANSLATIONS or isinstance(node, Elementwise))]
    if refused:
        first, lacking = refused[0], {node.type: node for node in reversed(refused)}
        blobs = " ".join(f"--blob {name}" for name in first.spec.bottom)
        raise first.error(
            "this type of layer cannot be exported to ONNX",
            "type",
            found=", ".join(f'{kind} (layer "{node.name}")' for kind, node in sorted(lacking.items())),
            fix=blobs and f"export the net up to it, with {blobs}",
        )


def _extents(steps: Sequence[Step], inputs: Sequence[Value], *, free_batch: bool) -> dict[Value, Extents]:
    """Return each value's shape, with None for the axes that change when the batch doubles."""
    own: dict[Value, Extents] = {top: top.shape for top in (*inputs, *(top for step in steps for top in step.tops))}
    if not (free_batch and inputs and (batch := inputs[0].shape[:1])):
        return own
    doubled = {x: (2 * batch[0], *x.shape[1:]) if x.shape[:1] == batch else x.shape for x in inputs}
    try:
        for step in steps:
            doubled.update(zip(step.tops, step.node.reshape([doubled[x] for x in step.bottoms]), strict=True))
    except DemitasseError:
        notice(locate(f"takes no other batch size, so that of the model stays {batch[0]}", at=step.node.spec))
        return own
    return {x: tuple(a if a == b else None for a, b in zip(x.shape, doubled[x], strict=False)) for x in own}


def _port(
    name: str, value: Value, dtype: int, extents: Mapping[Value, Extents], inputs: Sequence[Value]
) -> onnx.ValueInfoProto:
    pairs = zip(extents[value], value.shape, strict=True)
    shape = [size if free is not None else "batch" if size == inputs[0].shape[0] else None for free, size in pairs]
    return helper.make_tensor_value_info(name, dtype, shape)
