"""From an importer's graph to a net: its layers in their final forms and with their names, and their weights."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np

from ...common.errors import notice
from ...kernels.ir.layout import Array, Shape
from ...layers.dtypes import DType
from ...layers.elementwise import padded
from ...layers.registry import make_spec
from ...proto import array_to_blob
from ...proto import caffe_pb2 as pb
from ...proto.record_pb2 import ModelRecord, RecordedWeights, SourceTensor
from ..graph.rewrites.ops import Names
from ..net import Net
from . import moves, operations
from .batch import batch_of, free_batch
from .recognition import recognize
from .symbols import Layer, Operand, Symbol, apply, dtype_of, layers_for, name_layers, rewritten
from .weight import Weight

MOST_LISTED = 16
"""Values of a constant that the prototxt holds. A larger one goes with the weights."""
_ELTWISE: dict[str, dict[str, Any]] = {"Add": {}, "Sub": {"coeff": [1, -1]}, "Mul": {"operation": "PROD"}}
_INT32 = np.iinfo(np.int32)


@dataclass
class Description:
    """An imported net, which Input layers feed."""

    spec: pb.NetParameter
    parameters: dict[str, list[Weight | Array]]
    """By layer. An array is a constant. Weights that are tied appear with each of their layers."""
    shapes: dict[str, Shape]
    """By blob."""
    outputs: list[str]
    along_batch: str | None
    """The first layer that works along the batch, if any does. The net may then take no other batch size."""
    tensors: list[SourceTensor] = field(default_factory=list)
    """Of the PyTorch module that it was made from, if it was."""

    @property
    def inputs(self) -> list[str]:
        return [top for layer in self.spec.layer if layer.type == "Input" for top in layer.top]

    @property
    def arrays(self) -> dict[str, list[Array]]:
        """The values of the parameters, by layer."""
        return {
            name: [x.values if isinstance(x, Weight) else x.astype(np.float32, copy=False) for x in parameters]
            for name, parameters in self.parameters.items()
        }

    def net(self, phase: int, *, weights: Any = None, **options: Any) -> Net:
        """The net with the model's weights, or with those that `weights` or `share` replace."""
        net = Net(self.spec, phase, **options)
        own = set(net.parameters.blobs)
        for name, arrays in self.arrays.items():
            for blob, array in zip(net.parameters.steps[name].parameters, arrays, strict=True):
                if blob in own and blob not in net.parameters.loaded:
                    blob.data_mirror.write(array.reshape(blob.shape))
                    net.parameters.loaded.add(blob)
        net.graph.record = RecordedWeights(tensor=self.tensors).SerializeToString()
        if weights is not None:
            net.copy_from(weights)
        return net


def weights_message(
    name: str,
    layers: Iterable[pb.NodeParameter],
    arrays: dict[str, list[Array]],
    tensors: Sequence[SourceTensor],
    record: ModelRecord | None = None,
) -> pb.NetParameter:
    """The content of a .caffemodel."""
    message = pb.NetParameter(name=name)
    for layer in layers:
        message.layer.add(name=layer.name, type=layer.type).blobs.extend(map(array_to_blob, arrays.get(layer.name, ())))
    message.MergeFromString(RecordedWeights(record=record, tensor=tensors).SerializeToString())
    return message


def describe(
    name: str,
    inputs: Sequence[Symbol],
    outputs: Sequence[Operand],
    output_names: Sequence[str] = (),
    reserved: Iterable[str] = (),
    *,
    as_traced: bool = False,
) -> Description:
    """The net that computes the outputs. It uses up the graph.

    Inputs keep their names, and outputs get `output_names`. Any other blob is named after its layer, but never as in
    `reserved`. A net `as_traced` keeps its batch size, and its caller adds up the gradients of weights that overlap.
    """
    outputs = recognize(outputs)
    along_batch = None if as_traced else free_batch(inputs, outputs)
    sources = _Sources()
    outputs = rewritten(outputs, lambda layer: _final_form(layer, sources))
    ends = _ends(inputs, [sources.symbol(x, "output", 0) for x in outputs])
    layers = list(dict.fromkeys([*(x.layer for x in inputs), *layers_for(ends)]))

    blobs = {x: x.layer.name for x in inputs} | dict(zip(ends, output_names, strict=False))
    read = {id(x) for x in (*ends, *(x for layer in layers for x in layer.bottoms))}
    names, spec = Names(["", *reserved, *blobs.values()]), pb.NetParameter(name=name)
    for layer in layers:
        is_port = layer.kind == "Input" or blobs.get(layer.tops[0]) == layer.name
        stem, layer.name = layer.name, layer.name if is_port else names.fresh(layer.name)
        for index, top in enumerate(layer.tops):
            if top not in blobs:
                blobs[top] = names.fresh(stem) if index else layer.name
    _tie_weights(layers, warns=not as_traced)
    for layer in layers:
        bottoms, tops = [blobs[x] for x in layer.bottoms if isinstance(x, Symbol)], [blobs[top] for top in layer.tops]
        spec.layer.append(make_spec(layer.kind, layer.name, bottoms, tops, layer.settings))
        if unread := [blobs[top] for top in layer.tops if id(top) not in read]:
            spec.layer.add(name=names.fresh(f"{layer.name}/unused"), type="Silence", bottom=unread)
    parameters = {layer.name: layer.weights for layer in layers if layer.weights}
    shapes = {blob: x.shape for x, blob in blobs.items()}
    return Description(spec, parameters, shapes, [blobs[x] for x in ends], along_batch.name if along_batch else None)


def _ends(inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> list[Symbol]:
    """A top for each output that is nothing else, since a net's outputs are the blobs that no layer reads."""
    uses = Counter([*inputs, *outputs, *(x for layer in layers_for(outputs) for x in layer.bottoms)])
    ends = []
    for x in outputs:
        end = apply("Split", x) if uses[x] > 1 else x
        assert isinstance(end, Symbol)
        name_layers([end], f"{x.layer.name}/output")
        ends.append(end)
    return ends


class _Sources:
    """Makes the layers whose tops are constants and weights, each once."""

    def __init__(self) -> None:
        self._made: dict[object, Operand] = {}

    def symbol(self, x: Operand, reader: str, number: int) -> Symbol:
        key = (x.shape, dtype_of(x), x.tobytes()) if isinstance(x, np.ndarray) else x
        if not isinstance(x, Symbol) and key not in self._made:
            top = self._made[key] = self._parameter(x) if isinstance(x, Weight) else self._constant(x)
            name_layers([top], x.name if isinstance(x, Weight) else f"{reader}/constant", number)
        symbol = self._made.get(key, x)
        assert isinstance(symbol, Symbol)
        return symbol

    def _constant(self, x: Array) -> Operand:
        dtype, small = dtype_of(x), np.asarray(moves.unexpanded(x))
        if small.size > 1 and x.size > MOST_LISTED and (dtype is not DType.INT32 or np.abs(x).max() <= 2**24):
            top = self._parameter(x)
            return top if dtype.is_float else apply("Cast", top, dst_type=dtype)
        values = (small if small.size == 1 else x).astype(np.float64).ravel()
        values = values if dtype.is_float else values.clip(_INT32.min, _INT32.max)
        shape = {"dim": x.shape} if x.shape else None
        return apply("Const", value=values.tolist(), shape=shape, dtype=None if dtype.is_float else dtype)

    def _parameter(self, x: Weight | Array) -> Operand:
        return apply("Parameter", weights=[x], shape={"dim": x.shape})


def _final_form(layer: Layer, sources: _Sources) -> Sequence[Operand]:
    """The layer with nothing but tops as its bottoms, and as Caffe writes it where Caffe can."""
    (top, *_), better = layer.tops, None
    if layer.kind in _ELTWISE and top.dtype.is_float:
        if all(isinstance(x, Symbol) and (x.shape, x.batch) == (top.shape, top.batch) for x in layer.bottoms):
            better = apply("Eltwise", *layer.bottoms, **_ELTWISE[layer.kind])
        elif layer.kind != "Sub":
            better = next(_scale_or_bias(layer), None)
    if isinstance(better, Symbol):
        better.batch = top.batch
        return [better]
    layer.bottoms = [sources.symbol(x, layer.name, layer.number) for x in layer.bottoms]
    return layer.tops


def _scale_or_bias(layer: Layer) -> Iterator[Operand]:
    """The layer as a Scale or a Bias, if one operand is stored values for a run of the other's axes."""
    for x, stored in permutations(layer.bottoms):
        if isinstance(x, Symbol) and not isinstance(stored, Symbol) and x.shape == layer.tops[0].shape:
            shape, batch = padded(stored.shape, len(x.shape)), batch_of(x)
            axes = [axis for axis, extent in enumerate(shape) if extent > 1]
            run = range(axes[0], axes[-1] + 1) if axes else range(0)
            if all(shape[axis] == x.shape[axis] for axis in run) and not (batch and batch.axis in run):
                kind, weight = "Bias" if layer.kind == "Add" else "Scale", shape[run.start : run.stop]
                yield apply(kind, x, weights=[operations.reshaped(stored, weight)], axis=run.start, num_axes=len(run))


def _tie_weights(layers: Sequence[Layer], *, warns: bool) -> None:
    """Give the layers their `param` blocks, which fix constants and share tied weights."""
    placed: dict[str, list[tuple[Weight, dict[str, Any]]]] = defaultdict(list)
    names = Names([""])
    # An InnerProduct can take its weights either way round, so the others choose first.
    for layer in sorted((each for each in layers if each.weights), key=lambda each: each.kind == "InnerProduct"):
        blocks = layer.settings["param"] = [dict(block) for block in layer.settings.get("param", ())]
        blocks += [{} for _ in layer.weights[len(blocks) :]]
        for index, (weight, block) in enumerate(zip(layer.weights, blocks, strict=True)):
            if layer.kind == "BatchNorm":  # Each layer gathers statistics of its own.
                break
            if not isinstance(weight, Weight):
                block |= {"lr_mult": 0, "decay_mult": 0}
                continue
            forms = [weight, *[Weight.moved(np.transpose, weight)] * (layer.kind == "InnerProduct" and not index)]
            earlier = [use for source in weight.sources for use in placed[source]]
            tied = next(((form, *use) for form in forms for use in earlier if form.is_tied_to(use[0])), None)
            if not tied:
                if warns and any(weight.overlaps(other) for other, _ in earlier):
                    notice(f'"{weight.name}" is used in different arrangements, which will learn apart')
                placed[weight.name].append((weight, block))
                continue
            form, first, first_block = tied
            first_block["name"] = block["name"] = first_block.get("name") or names.fresh(weight.name)
            block.pop("decay_mult", None)
            block |= {"share_mode": "PERMISSIVE"} if form.shape != first.shape else {}
            if form is not weight:
                layer.weights[0], layer.settings["transpose"] = form, True
    for layer in layers:
        while layer.settings.get("param") and not layer.settings["param"][-1]:
            layer.settings["param"].pop()
