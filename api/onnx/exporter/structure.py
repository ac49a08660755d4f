"""Exporting the layers that reshape, index and reduce."""

import numpy as np
from onnx import TensorProto

from ....layers.activations.dropout import Dropout
from ....layers.indexing.argmax import ArgMax
from ....layers.indexing.gather import Embed
from ....layers.indexing.reduction import Reduction
from ....layers.indexing.slices import Pad, StridedSlice
from ....layers.node import Node
from ....layers.operators.axes import CumSum, ReduceMax, ReduceSum
from ....layers.structure.concat import Slice
from ....layers.structure.crop import Crop
from ....proto import caffe_pb2 as pb
from .writer import TRANSLATIONS, GraphWriter, merged, translates

TRANSLATIONS.update(
    dict.fromkeys(["Flatten", "Reshape", "Squeeze", "SqueezeGrad"], lambda w, _: w.reshape(w.x, w.before, w.after)),
    BatchReindex=lambda w, _: w.op("Gather", w.x, _indices(w, w.bottoms[1])),
    Concat=lambda w, node: w.op("Concat", *w.bottoms, axis=node.resolved_axis(w.step.bottoms[0].shape)),
    LogSoftmax=lambda w, node: w.op("LogSoftmax", w.x, axis=node.axis),
    Gather=lambda w, node: w.op("Gather", w.x, _indices(w, w.bottoms[1]), axis=node.axis),
    GatherElements=lambda w, node: w.op("GatherElements", w.x, _indices(w, w.bottoms[1]), axis=node.axis),
    Parameter=lambda w, _: w.constant(w.parameters[0]),
    Permute=lambda w, node: w.op("Transpose", w.x, perm=node.axes(len(w.before))),
    SelectOutput=lambda w, node: [w.x] * len(node.top_ports),
    SimpleMean=lambda w, _: w.op("GlobalAveragePool", w.x),
    Softmax=lambda w, node: w.op("Softmax", w.x, axis=node.axis),
    Split=lambda w, node: [w.x] * len(node.top_ports),
)


@translates("Const", "PriorBox")
def _constant(w: GraphWriter, node: Node) -> str:
    w.fixed(w.after)
    return w.constant(node.forward([np.zeros(bottom.shape, np.float32) for bottom in w.step.bottoms])[0])


@translates("Dropout")
def _dropout(w: GraphWriter, node: Dropout) -> str:
    if node.drops:
        raise w.refuse("dropout in the TRAIN phase" if node.training else "sample_weights_test")
    return w.x if node.factor == 1 else w.op("Mul", w.x, node.factor)


@translates("Slice")
def _slice(w: GraphWriter, node: Slice) -> list[str]:
    tops, axis = w.step.tops, node.resolved_axis(w.step.bottoms[0].shape)
    sizes = tuple(w.extents[top][axis] for top in tops)
    split = [w.integers(w.fixed(sizes))] if node.slice_point else []
    return w.ops(len(tops), "Split", w.x, *split, axis=axis)


@translates("Crop")
def _crop(w: GraphWriter, node: Crop) -> str:
    axes = [axis for axis, extent in enumerate(w.after) if extent != w.before[axis]]
    starts = [node.corner(w.step.bottoms[0].shape)[axis] for axis in axes]
    ends = np.add(starts, w.fixed(tuple(w.after[axis] for axis in axes))).tolist()
    return w.op("Slice", w.x, *map(w.integers, (starts, ends, axes))) if axes else w.x


@translates("StridedSlice")
def _strided_slice(w: GraphWriter, node: StridedSlice) -> str:
    parts, far = [node.slices(w.step.bottoms[0].shape)[axis] for axis in node.axis], 2**62
    steps = [part.step or 1 for part in parts]
    starts = [
        (0 if step > 0 else -1) if part.start is None else part.start for part, step in zip(parts, steps, strict=True)
    ]
    stops = [
        (far if step > 0 else -far) if part.stop is None else part.stop for part, step in zip(parts, steps, strict=True)
    ]
    return w.op("Slice", w.x, *map(w.integers, (starts, stops, node.axis, steps)))


@translates("Pad")
def _pad(w: GraphWriter, node: Pad) -> str:
    """Export a Pad. What opset 17 or the runtimes lack, such as wrapping, becomes a Gather along each axis."""
    x, mode = w.step.bottoms[0].shape, pb.PadParameter.Mode.Name(node.mode).lower()
    pads = np.transpose(node.margins(x))
    if mode == "constant" or (mode != "wrap" and ((pads >= 0) & (pads < x)).all()):
        return w.op("Pad", w.x, w.integers(pads.ravel().tolist()), node.value, mode=mode)
    y = w.x
    for axis in np.flatnonzero(pads.any(0)).tolist():
        w.fixed((w.before[axis],))
        y = w.op("Gather", y, w.constant(node.picks(x)[axis].indices, np.int64), axis=axis)
    return y


@translates("CumSum")
def _cum_sum(w: GraphWriter, node: CumSum) -> str:
    return w.op("CumSum", w.x, w.integers(node.axis), exclusive=int(node.exclusive), reverse=int(node.reverse))


@translates("Tile")
def _tile(w: GraphWriter, node: Node) -> str:
    x, y, added = w.step.bottoms[0].shape, w.step.tops[0].shape, (1,) * (len(w.after) - len(w.before))
    return w.op("Tile", w.reshape(w.x, w.before, added + w.before), w.integers(np.floor_divide(y, added + x).tolist()))


@translates("ShuffleChannel")
def _shuffle_channel(w: GraphWriter, node: Node) -> str:
    (channels,), group = w.fixed(w.before[1:2]), node.spec.shuffle_channel_param.group
    groups = w.reshape(w.x, w.before, (w.before[0], group, channels // group, merged(w.before[2:])))
    return w.reshape(w.op("Transpose", groups, perm=[0, 2, 1, 3]), (), w.after)


@translates("SelectInput")
def _select_input(w: GraphWriter, node: Node) -> str:
    """Export a SelectInput as Where operators: every branch is computed, and one is kept."""
    y, *others, mask = w.bottoms
    for index, x in enumerate(others, 1):
        y = w.op("Where", w.op("Equal", w.op("Squeeze", mask), index), x, y)
    return y


@translates("Embed")
def _embed(w: GraphWriter, node: Embed) -> str:
    weights, *bias = w.parameters
    return w.op("Gather", sum(bias, weights), _indices(w, w.x))


@translates("ArgMax")
def _argmax(w: GraphWriter, node: ArgMax) -> str:
    """Export an ArgMax as a TopK of the reversed values, since on ties Caffe takes the last and ONNX the first."""
    x, extents, axis = w.x, w.before, node.axis
    if axis is None:
        x, extents, axis = w.op("Flatten", x), (extents[0], merged(extents[1:])), 1
    (count,) = w.fixed((extents[axis],))
    backwards = w.op("Gather", x, w.integers(range(count)[::-1]), axis=axis)
    values, places = w.ops(2, "TopK", backwards, w.integers([node.top_k]), axis=axis)
    indices = w.op("Sub", count - 1, w.op("Cast", places, to=TensorProto.FLOAT))
    if node.axis is not None:
        return values if node.out_max_val else indices
    return w.reshape(w.op("Concat", indices, values, axis=1) if node.out_max_val else indices, (), w.after)


@translates("Reduction")
def _reduction(w: GraphWriter, node: Reduction) -> str:
    name = pb.ReductionParameter.ReductionOp.Name(node.operation)
    kind = {"SUM": "ReduceSum", "MEAN": "ReduceMean", "ASUM": "ReduceL1", "SUMSQ": "ReduceSumSquare"}[name]
    y = _reduce(w, kind, list(range(len(w.after), len(w.before))), keep=False)
    return y if node.coeff == 1 else w.op("Mul", y, node.coeff)


@translates("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
def _reduce_axes(w: GraphWriter, node: ReduceSum | ReduceMax) -> str:
    return _reduce(w, node.type, list(node.axis or range(len(w.before))), keep=node.keep_dims)


def _reduce(w: GraphWriter, kind: str, axes: list[int], *, keep: bool) -> str:
    if kind == "ReduceSum":
        return w.op(kind, w.x, w.integers(axes), keepdims=int(keep))
    return w.op(kind, w.x, keepdims=int(keep), axes=axes or None)


def _indices(w: GraphWriter, x: str) -> str:
    return w.op("Cast", x, to=TensorProto.INT64)
