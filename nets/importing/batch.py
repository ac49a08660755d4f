"""Letting a net that was imported at one batch size take any other.

The batch is followed from the first axis of the inputs through every layer. That is sound as long as no layer works
along it, for then each sample is computed as it would be alone. Where one does, the net keeps its batch size.
"""

from collections.abc import Sequence
from math import prod

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Shape
from ...layers.dtypes import DType
from ...layers.elementwise import Elementwise
from . import moves
from .symbols import BatchAxis, Layer, Operand, Symbol, apply, cast, dtype_of, layers_for, name_layers

_ANY_LENGTH = "Concat", "CumSum", "LogSoftmax", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Softmax"
"""These do what the model does along an axis, however long it is."""
_ALONG_AXIS = *_ANY_LENGTH, "ArgMax", "Gather", "GatherElements", "Pad", "Resize", "Slice", "StridedSlice"
_RECURRENT = "GRU", "LSTM", "RNN"


def free_batch(inputs: Sequence[Symbol], outputs: Sequence[Operand]) -> Layer | None:
    """Change the layers that would hold the batch to its size. Returns the first that works along it, if any."""
    batch = next((x.shape[:1] for x in inputs if x.shape), None)
    for x in inputs:
        x.batch = BatchAxis(0) if x.shape[:1] == batch else None
    tied = [layer for layer in layers_for(outputs) if batch and not _follow(layer, batch[0])]
    return tied[0] if tied else None


def batch_of(x: Operand) -> BatchAxis | None:
    return x.batch if isinstance(x, Symbol) else None


def _follow(layer: Layer, size: int) -> bool:
    """Find the batch in a layer's tops. Returns whether the samples stay apart."""
    batched = [(x, batch) for x in layer.bottoms if (batch := batch_of(x))]
    if not batched:
        return True
    x, batch = batched[0]
    if layer.kind == "Reshape":
        return _follow_reshape(layer, batch, size)
    if any(each.axis in _axes_at_work(layer, y) or each.outer != batch.outer for y, each in batched):
        if layer.kind not in _ANY_LENGTH or x.shape[batch.axis] != size:
            layer.bottoms = [_pinned(y, layer) if batch_of(y) else y for y in layer.bottoms]
        return False
    if layer.kind in ("Concat", *_RECURRENT):
        layer.bottoms = [y if batch_of(y) else _repeated(y, x, layer) for y in layer.bottoms]
    try:
        doubled = layer.node.reshape([_doubled(y) for y in layer.bottoms])
    except DemitasseError:  # So the net itself refuses another batch size.
        return False
    for top, shape in zip(layer.tops, doubled, strict=True):
        axes = [axis for axis, extent in enumerate(shape) if extent != top.shape[axis]]
        top.batch = BatchAxis(axes[0], batch.outer) if len(axes) == 1 else None
    return all(top.batch for top in layer.tops)


def _doubled(x: Operand) -> Shape:
    batch = batch_of(x)
    return tuple(2 * extent if batch and axis == batch.axis else extent for axis, extent in enumerate(x.shape))


def _axes_at_work(layer: Layer, x: Operand) -> Sequence[int]:
    """The axes of a bottom along which the layer mixes or picks values."""
    kind, axes = layer.kind, range(len(x.shape))
    if kind in ("Gather", "GatherElements") and x is not layer.x:
        return ()
    if kind in _ALONG_AXIS:
        given = layer.node.axis
        return ([axes[axis] for axis in given] or axes[2:]) if isinstance(given, tuple) else [axes[given]]
    if kind in ("InnerProduct", "LayerNorm", "RMSNorm"):
        return axes[layer.node.axis :]
    if kind == "Tile":
        return [axis for axis in axes if layer.node.multiples[axis] > 1]
    if kind == "MatMul":
        return axes[-1:] if x is layer.x else axes[-2:][:1]
    if kind == "Attention":
        return axes[-2:]
    if kind in _RECURRENT:
        return [axis for axis in axes if axis != 1]
    return () if isinstance(layer.node, Elementwise) or kind in ("Div", "Dropout", "Embed", "Permute") else axes[1:]


def _follow_reshape(layer: Layer, batch: BatchAxis, size: int) -> bool:
    """Leave open the axis that holds the batch. Of the places where a batch of 1 fits, this takes the likeliest."""
    before, (top,) = layer.x.shape, layer.tops
    outer, after = prod(before[: batch.axis]) * batch.outer, top.shape
    ends = [(prod(after[:axis]), prod(after[: axis + 1])) for axis in range(len(after))]
    axes = [axis for axis, (start, stop) in enumerate(ends) if not (outer % start or stop % (outer * size))]
    if not axes:
        return False
    axis = min(axes, key=lambda axis: (after[axis] != size, axis == len(after) - 1, ends[axis][0] != outer))
    top.batch, dims = BatchAxis(axis, outer // ends[axis][0]), list(after)
    stays = axis == batch.axis and after[axis] == before[axis]
    if stays and axis == 0 and len(after) == 2 <= len(before):
        layer.kind, layer.settings = "Flatten", {}
        return True
    dims[axis] = 0 if stays else -1
    if stays and sum(extent > 1 for extent in dims) == 1:  # In a classifier's head, the number of classes may change.
        dims[dims.index(max(dims))] = -1
    layer.settings = {"shape": {"dim": dims}}
    return True


def _pinned(x: Operand, reader: Layer) -> Operand:
    """x through a Reshape that takes no other batch size."""
    top = apply("Reshape", x, shape={"dim": x.shape})
    name_layers([top], f"{reader.name}/fixed_batch", reader.number)
    return top


def _repeated(x: Operand, like: Operand, reader: Layer) -> Operand:
    """x with a copy for each sample of `like`, if it is the same for all, as a class token or a first state is."""
    batch, small = batch_of(like), moves.unexpanded(x)
    assert batch
    if small.shape[batch.axis] > 1 or not (others := [axis for axis in range(len(x.shape)) if axis != batch.axis]):
        return x
    corner = apply("StridedSlice", like, axis=others, start=[0] * len(others), stop=[1] * len(others))
    zeros = apply("ZerosLike", corner, propagate_down=[False])
    one = moves.expand(small, [1 if axis == batch.axis else extent for axis, extent in enumerate(x.shape)])
    dtype = DType.INT32 if dtype_of(x) is DType.BOOL else dtype_of(x)
    top = cast(apply("Add", cast(zeros, dtype), cast(one, dtype)), dtype_of(x))
    for y in (corner, zeros, top):
        assert isinstance(y, Symbol)
        y.batch = batch
    name_layers([top], f"{reader.name}/for_each_sample", reader.number)
    return top
