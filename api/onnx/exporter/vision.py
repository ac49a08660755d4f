"""Exporting convolution, inner product, pooling, normalisation and resizing."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from onnx import TensorProto

from ....kernels.ir.layout import Array
from ....kernels.ops.pooling import LOWEST
from ....layers.arithmetic.inner_product import InnerProduct
from ....layers.normalization.batch_norm import BatchNorm, BatchStatistics
from ....layers.normalization.bn import BN
from ....layers.normalization.lrn import LRN
from ....layers.normalization.sample_norms import MVN, Normalize
from ....layers.resizing.interp import Interp
from ....layers.resizing.resize import Resize
from ....layers.resizing.spp import SPP
from ....layers.resizing.upsample import Upsample
from ....layers.vision.convolution import Convolution
from ....layers.vision.pooling import AVE, MAX, Pooling
from ....proto import caffe_pb2 as pb
from .writer import GraphWriter, merged, translates


@translates("Convolution", "ConvolutionDepthwise", "DepthwiseConvolution", "NdConvolution", "Deconvolution")
def _convolution(w: GraphWriter, node: Convolution) -> list[str]:
    kind, axis = "ConvTranspose" if node.transposed else "Conv", node.channel_axis
    (kernel, stride, pad, dilation), parameters = node.window, [w.constant(each) for each in w.parameters]
    if not kernel:
        raise w.refuse("a convolution without spatial axes")
    settings = {"kernel_shape": kernel, "strides": stride, "dilations": dilation, "group": node.group}
    settings["pads"] = pad + tuple(max(end, 0) for end in node.end_pad)
    if min(node.end_pad) < 0:
        settings["output_padding"] = tuple(max(-end, 0) for end in node.end_pad)
    before, after = ((merged(extents[:axis]), *extents[axis:]) for extents in (w.before, w.after))
    ys = [w.op(kind, w.reshape(x, w.before, before), *parameters, **settings) for x in w.bottoms]
    return [w.reshape(y, after, w.after) for y in ys]


@translates("InnerProduct")
def _inner_product(w: GraphWriter, node: InnerProduct) -> str:
    axis, (weights, *bias) = len(w.after) - 1, w.parameters
    weights = node.normalized(weights)[0] if node.normalize else weights
    if len(w.before) == len(w.after) > 2:
        y = w.op("MatMul", w.x, weights if node.transpose else weights.T)
        return w.op("Add", y, *bias) if bias else y
    rows = w.x if (axis, len(w.before)) == (1, 2) else w.op("Flatten", w.x, axis=axis)
    y = w.op("Gemm", rows, weights, *bias, transB=int(not node.transpose))
    return w.reshape(y, (merged(w.after[:-1]), node.num_output), w.after)


@translates("Pooling", "NdPooling")
def _pooling(w: GraphWriter, node: Pooling) -> list[str]:
    """Export a pooling. An overhanging last window gets padding, since runtimes disagree about ceil_mode."""
    x, mask = w.step.bottoms[0].shape, bool(node.top_ports[1:])
    if node.pool not in (MAX, AVE):
        raise w.refuse("stochastic pooling")
    if node.global_pooling and not mask:
        return [w.op("GlobalMaxPool" if node.pool == MAX else "GlobalAveragePool", w.x)]
    window = kernel, stride, pad, dilation = node.window(x)
    ends = np.maximum((np.subtract(node.outputs(x), 1) * stride + window.reach) - x[2:] - pad, 0)
    ends = np.where(window.outputs(x[2:], node.end_pad) == np.array(node.outputs(x)), node.end_pad, ends)
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": stride}
    settings |= {"dilations": dilation} if max(dilation) > 1 else {}
    pads, inside = [*pad, *ends.tolist()], bool(np.less(np.maximum(pad, ends), kernel).all())

    def padded(fill: float) -> str:
        return w.op("Pad", w.x, w.integers([0, 0, *pad, 0, 0, *ends]), fill)

    if node.pool == AVE:
        areas = node.areas(x)
        if "dilations" in settings:  # which AveragePool has only since opset 19
            return [
                w.op(
                    "Mul", w.op("Conv", w.x, np.ones((x[1], 1, *kernel)), pads=pads, group=x[1], **settings), 1 / areas
                )
            ]
        if inside and tuple(ends) == node.end_pad and (areas == prod(kernel)).all():
            return [w.op("AveragePool", w.x, pads=pads, count_include_pad=1, **settings)]
        if inside and (areas == window.gather(np.ones((1, 1, *x[2:])), node.outputs(x)).sum(2)).all():
            return [w.op("AveragePool", w.x, pads=pads, **settings)]
        return [w.op("Mul", w.op("AveragePool", padded(0), **settings), prod(kernel) / areas)]
    if not mask:
        return [w.op("MaxPool", w.x, pads=pads, **settings) if inside else w.op("MaxPool", padded(LOWEST), **settings)]
    if not inside:
        raise w.refuse("the mask of a window outside the image")
    y, places = w.ops(2, "MaxPool", w.x, pads=pads, **settings)
    return [y, w.op("Cast", w.op("Mod", places, w.integers(prod(x[2:]))), to=TensorProto.FLOAT)]


@translates("SPP")
def _spp(w: GraphWriter, node: SPP) -> str:
    grids = [_pooling(w, level)[0] for level in node.levels(w.step.bottoms[0].shape)]
    return w.op("Concat", *(w.op("Flatten", grid) for grid in grids), axis=1) if grids[1:] else grids[0]


@translates("BatchNorm")
def _batch_norm(w: GraphWriter, node: BatchNorm) -> str:
    means, variances, weight = w.parameters
    factor = 1 / weight[0] if weight[0] else 0
    affine = w.constant(np.ones(node.channels)), w.constant(np.zeros(node.channels))
    w.affines[w.step.tops[0]] = affine
    return _standardise(w, node, affine, [means * factor, variances * factor], node.eps)


@translates("BN")
def _bn(w: GraphWriter, node: BN) -> str:
    scale, shift, *moments = (each.ravel() for each in w.parameters)
    if node.top_ports[1:]:
        raise w.refuse("a top for the batch's moments")
    affine = w.constant(scale), w.constant(shift)
    return _standardise(w, node, affine, moments, node.epsilon)


def _standardise(
    w: GraphWriter, node: BatchStatistics, affine: Sequence[str], moments: Sequence[Array], eps: float
) -> str:
    if len(w.before) < 2 or (node.uses_batch and node.spec.batch_norm_param.stats_batch_size):
        raise w.refuse("this form of batch norm")
    x = w.x
    if node.uses_batch:
        axes = [0, *range(2, len(w.before))]
        centred = w.op("Sub", x, w.op("ReduceMean", x, axes=axes))
        variance = w.op("ReduceMean", w.op("Mul", centred, centred), axes=axes)
        x = w.op("Div", centred, w.op("Sqrt", w.op("Add", variance, eps)))
    if node.uses_batch or not moments:
        moments, eps = [np.zeros(node.channels), np.ones(node.channels)], 0
    return w.op("BatchNormalization", x, *affine, *moments, epsilon=float(eps))


@translates("LRN")
def _lrn(w: GraphWriter, node: LRN) -> str:
    size = node.local_size
    if node.across_channels:
        return w.op("LRN", w.x, size=size, alpha=node.alpha, beta=node.beta, bias=node.k)
    squares = w.op("Mul", w.x, w.x)
    mean = w.op("AveragePool", squares, kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=1)
    return w.op("Mul", w.x, w.op("Pow", w.op("Add", w.op("Mul", mean, node.alpha), 1), -node.beta))


@translates("MVN")
def _mvn(w: GraphWriter, node: MVN) -> str:
    whole = (*w.before, *[1] * (4 - len(w.before)))
    x, axes = w.reshape(w.x, w.before, whole), range(1 if node.across_channels else 2, len(whole))
    y = w.op("Sub", x, w.op("ReduceMean", x, axes=axes))
    if node.normalize_variance:
        y = w.op("Div", y, w.op("Add", w.op("Sqrt", w.op("ReduceMean", w.op("Mul", y, y), axes=axes)), node.eps))
    return w.reshape(y, whole, w.after)


@translates("Normalize")
def _normalize(w: GraphWriter, node: Normalize) -> str:
    squares = w.op("ReduceSumSquare", w.x, axes=range(1, len(w.before) if node.across_spatial else 2))
    unit = w.op("Div", w.x, w.op("Sqrt", w.op("Add", squares, node.eps)))
    return w.op("Mul", unit, w.parameters[0].reshape(-1, *[1] * len(w.before[2:]))) if node.scale_term else unit


@translates("Interp")
def _interp(w: GraphWriter, node: Interp) -> str:
    x = w.x
    if node.pad_beg or node.pad_end:
        x = w.op("Pad", x, w.integers([0, 0, node.pad_beg, node.pad_beg, 0, 0, node.pad_end, node.pad_end]))
    sizes = w.op("Concat", w.op("Shape", x, end=2), w.integers(w.fixed(w.after[2:])), axis=0)
    return w.op("Resize", x, "", "", sizes, mode="linear", coordinate_transformation_mode="align_corners")


@translates("Resize")
def _resize(w: GraphWriter, node: Resize) -> str:
    """Export a Resize as ONNX's where opset 17 and the runtimes have it, and else as weighted sums of Gathers."""
    bottoms, y = [bottom.shape for bottom in w.step.bottoms], w.x
    x, top, matrices = bottoms[0], w.step.tops[0].shape, node.matrices(bottoms)
    w.fixed(tuple(extents[axis] for axis in matrices for extents in (w.before, w.after)))
    mode, coordinates, rounding = (
        names.Name(value).lower()
        for names, value in (
            (pb.ResizeLayerParameter.Mode, node.mode),
            (pb.ResizeLayerParameter.Coordinates, node.coordinates),
            (pb.ResizeLayerParameter.Rounding, node.rounding),
        )
    )
    # Runtimes find the nearest place in float32, which may miss unless the scale is whole.
    known = {"nearest": not np.mod(top, x).any(), "linear": len(x) <= 5, "cubic": len(x) == 4, "area": False}[mode]
    exact = all(x[axis] * scale == top[axis] for axis, scale in node.scales(x).items())
    if known and exact and min(matrices) > 1 and not node.antialias:
        sizes = w.op("Concat", w.op("Shape", y, end=2), w.integers(w.fixed(w.after[2:])), axis=0)
        settings: dict[str, Any] = {"coordinate_transformation_mode": coordinates.removesuffix("_symmetric")}
        if mode == "cubic":
            settings |= {"cubic_coeff_a": node.cubic_coeff, "exclude_outside": int(node.exclude_outside)}
        return w.op("Resize", y, "", "", sizes, mode=mode, nearest_mode=rounding, **settings)
    for axis, matrix in matrices.items():
        columns, shares = matrix.equal_rows()
        taps = w.op("Gather", y, w.constant(columns, np.int64), axis=axis)
        terms = w.op("Mul", taps, shares.reshape(*shares.shape, *[1] * len(x[axis + 1 :])))
        y = w.op("ReduceSum", terms, w.integers([axis + 1]), keepdims=0)
    return y


@translates("Upsample")
def _upsample(w: GraphWriter, node: Upsample) -> str:
    if not w.bottoms[1:]:
        scales = [1, 1, *node.factors]
        return w.op("Resize", w.x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    channels, height, width = w.fixed(w.after[1:])
    values, mask = (w.reshape(x, w.before, (*w.before[:2], merged(w.before[2:]))) for x in w.bottoms)
    planes, places = w.zeros(w.x, 0, [channels, height * width]), w.op("Cast", mask, to=TensorProto.INT64)
    return w.reshape(w.op("ScatterElements", planes, places, values, axis=2), (), w.after)
