"""Exporting the layers of detectors: pooling over regions, and the decoding and suppression of boxes."""

import numpy as np
from onnx import TensorProto

from ....layers.detection.roi_averaging import ROIAlign
from ....layers.detection.roi_pooling import ROIPooling
from ....layers.detection.ssd import DetectionOutput
from .writer import GraphWriter, translates

_NO_SCORE = float(np.finfo(np.float32).min)


@translates("ROIPooling")
def _roi_pooling(w: GraphWriter, node: ROIPooling) -> str:
    regions = w.op("Flatten", w.bottoms[1])
    return w.op("MaxRoiPool", w.x, regions, pooled_shape=w.fixed(w.after[2:]), spatial_scale=node.spatial_scale)


@translates("ROIAlign")
def _roi_align(w: GraphWriter, node: ROIAlign) -> str:
    regions = w.op("Flatten", w.bottoms[1])
    images = w.op("Cast", _pick(w, regions, 0, axis=1), to=TensorProto.INT64)
    return w.op(
        "RoiAlign",
        *(w.x, _pick(w, regions, [1, 2, 3, 4], axis=1), images),
        output_height=node.grid[0],
        output_width=node.grid[1],
        sampling_ratio=max(node.sampling_ratio, 0),
        spatial_scale=node.spatial_scale,
        coordinate_transformation_mode="output_half_pixel",
    )


@translates("DetectionOutput")
def _detection_output(w: GraphWriter, node: DetectionOutput) -> str:
    """Export a DetectionOutput. Each class of each image is one list for NonMaxSuppression, in falling order."""
    if node.nms_param.eta != 1 and node.nms_param.nms_threshold > 0.5:
        raise w.refuse("suppression with an eta below 1")
    labels = [label for label in range(node.num_classes) if label != node.background_label_id]
    count = int(np.prod(w.step.bottoms[2].shape[2:])) // 4
    each = count if node.top_k is None else min(count, node.top_k)
    if not (labels and each and node.keep_top_k):
        raise w.refuse("a layer that can detect nothing")
    scores, boxes = _candidates(w, node, labels, count, each)
    least = _NO_SCORE if node.confidence_threshold is None else node.confidence_threshold
    lists = _shaped(w, boxes, -1, each, 4), _shaped(w, scores, -1, 1, each)
    chosen = w.op("NonMaxSuppression", *lists, w.integers([each]), [node.nms_param.nms_threshold], [least])
    nothing = w.op("Expand", _NO_SCORE, w.op("Shape", lists[1]))
    kept = _shaped(w, w.op("ScatterND", nothing, chosen, w.op("GatherND", lists[1], chosen)), -1, len(labels) * each)
    if 0 < node.keep_top_k < len(labels) * each:
        best, places = w.ops(2, "TopK", kept, w.integers([node.keep_top_k]))
        kept = w.op("ScatterElements", w.op("Expand", _NO_SCORE, w.op("Shape", kept)), places, best, axis=1)

    found = w.op("Transpose", w.op("NonZero", w.op("Greater", kept, _NO_SCORE)))
    rows = w.op(
        "Concat",
        w.op("Cast", _pick(w, found, [0], axis=1), to=TensorProto.FLOAT),
        w.op("Gather", np.repeat(labels, each), _pick(w, found, [1], axis=1)),
        w.op("Unsqueeze", w.op("GatherND", kept, found), w.integers([1])),
        w.op("GatherND", _shaped(w, boxes, -1, len(labels) * each, 4), found),
        axis=1,
    )
    # If nothing is found at all, each image has a row of its number and six times -1.
    none = w.op("Cast", w.op("Equal", w.op("Size", found), w.integers(0)), to=TensorProto.INT64)
    blanks = w.op("Mul", _pick(w, w.op("Shape", kept), 0, axis=0), none)
    images = w.op("Unsqueeze", w.op("Range", 0, w.op("Cast", blanks, to=TensorProto.FLOAT), 1), w.integers([1]))
    rows = w.op("Concat", rows, w.op("Pad", images, w.integers([0, 0, 0, 6]), -1), axis=0)
    return _shaped(w, rows, 1, 1, -1, 7)


def _candidates(w: GraphWriter, node: DetectionOutput, labels: list[int], count: int, each: int) -> tuple[str, str]:
    """The scores (N, labels, each) and the boxes (N, labels, each, 4) of each class's best priors."""
    offsets, scores, priors, *refining = w.bottoms
    corners, variances = (_pick(w, _shaped(w, priors, -1, count, 4), index, axis=0) for index in (0, 1))
    scores = w.op("Transpose", _shaped(w, scores, -1, count, node.num_classes), perm=[0, 2, 1])
    if refining:
        objectness = _pick(w, _shaped(w, refining[0], -1, 1, count, 2), 1, axis=3)
        scores = w.op("Where", w.op("Less", objectness, node.objectness_score), _NO_SCORE, scores)
    for moves in refining[1:]:
        corners = _decoded(w, node, _shaped(w, moves, -1, 1, count, 4), corners, variances)
    slots = 1 if node.share_location else node.num_classes
    offsets = w.op("Transpose", _shaped(w, offsets, -1, count, slots, 4), perm=[0, 2, 1, 3])
    boxes = _decoded(w, node, offsets, corners, variances)
    scores, places = w.ops(2, "TopK", _pick(w, scores, labels, axis=1), w.integers([each]))
    places = w.op("Add", places, w.constant(np.c_[labels] % slots * count, np.int64))
    return scores, w.op(
        "GatherND", _shaped(w, boxes, -1, slots * count, 4), w.op("Unsqueeze", places, w.integers([3])), batch_dims=1
    )


def _decoded(w: GraphWriter, node: DetectionOutput, offsets: str, priors: str, variances: str) -> str:
    """The operators of `geometry.decode`."""
    if not node.variance_encoded_in_target:
        offsets = w.op("Mul", offsets, variances)
    if node.coding == "CORNER":
        return w.op("Add", priors, offsets)
    low, high = _pick(w, priors, [0, 1, 0, 1]), _pick(w, priors, [2, 3, 2, 3])
    sides = w.op("Sub", high, low)
    if node.coding == "CORNER_SIZE":
        return w.op("Add", priors, w.op("Mul", offsets, sides))
    halves = w.op("Mul", w.op("Exp", _pick(w, offsets, [2, 3, 2, 3])), [-0.5, -0.5, 0.5, 0.5])
    shares = w.op("Add", w.op("Add", _pick(w, offsets, [0, 1, 0, 1]), 0.5), halves)
    return w.op("Add", low, w.op("Mul", shares, sides))


def _pick(w: GraphWriter, x: str, indices: int | list[int], axis: int = -1) -> str:
    return w.op("Gather", x, w.integers(indices), axis=axis)


def _shaped(w: GraphWriter, x: str, *shape: int) -> str:
    return w.op("Reshape", x, w.integers(shape))
