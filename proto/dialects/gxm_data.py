"""GxM's four data nodes. Each holds a training and a test set, and becomes a data layer for each phase."""

from collections.abc import Sequence
from typing import Any

from .. import caffe_pb2 as pb
from ..origins import move_lines
from . import gxm_pb2 as gxm
from .gxm_node import GxmNode, Pair, choose_from, per_axis

DATA_TYPES = ("DummyData", "ImageData", "JitterData", "LMDBData")
_TOPS = ["data", "label"]
_TEST_SET = ("test_source", "test_list", "test_data_info")
_XFORM = "data_param.image_xform_param"
_CLASSES = 1000  # Of DummyData's labels.
_ATTEMPTS = 60  # At finding JitterData's random box.


def translate_data(node: gxm.NodeParameter) -> tuple[list[pb.NodeParameter], Pair]:
    """The layers for a data node, and the size of its images."""
    source = GxmNode(node, "dummy_data_param" if node.type == "DummyData" else "data_param")
    if node.bottom or node.top != _TOPS:
        raise source.error('a data node has no bottoms, and the tops "data" and "label", in that order', "top")
    if node.mode == gxm.VAL:
        raise source.error("this mode is not supported", "mode", found="VAL", expected="TRAIN or TEST")
    if node.type == "DummyData":
        layers, size = _dummy(source)
    else:
        name = "crop" if node.data_param.image_xform_param.crop_image else "orig"
        size = source.pair(f"{name}_size", name, "image_xform_param")
        if node.mode == gxm.TEST:
            layers = [_images(source, "test", size)]
        else:
            parts = ["train", "test"] if any(map(node.data_param.HasField, _TEST_SET)) else ["train"]
            layers = [_images(source, part, size) for part in parts]
            for layer, part in zip(layers, parts, strict=True):
                layer.include.add(phase=part.upper())
    for layer in layers:
        layer.top[:] = _TOPS
        if node.mode == gxm.TEST:
            layer.phase = pb.TEST
    if source.is_bfloat16:  # Not the data layer's dtype, which would round the labels too.
        layers.append(source.layer("Cast", bottom=["data"], top=["data"], cast_param={"dst_type": "bfloat16"}))
        layers[-1].name += "/cast"
    return layers, size


def _dummy(source: GxmNode) -> tuple[list[pb.NodeParameter], Pair]:
    settings = source.node.dummy_data_param
    dims = list(settings.shape[0].dim) if settings.shape else []
    if len(dims) not in (4, 5) or min(dims) < 1:
        expected = "samples, N, C, H, W, or the last four, all above 0"
        raise source.error("the shape is wrong", "dummy_data_param.shape", found=f"{dims}", expected=expected)
    *samples, batch, channels, height, width = dims
    filler = settings.data_filler[0] if settings.data_filler else gxm.FillerParameter()
    fillers = {"constant": {"type": "constant", "value": filler.value}, "rand": {"type": "uniform"}}
    if filler.type not in fillers:
        raise source.error("unknown filler", "dummy_data_param.data_filler", **choose_from(filler.type, [*fillers]))
    shapes = [{"dim": [batch, _without_filler(channels), height, width]}, {"dim": [batch]}]
    layer = source.layer(
        "DummyData", dummy_data_param={"shape": shapes, "data_filler": [fillers[filler.type]], "classes": [0, _CLASSES]}
    )
    if samples:
        if samples[0] < batch:
            raise source.error(f"{samples[0]} samples do not fill a batch of {batch}", "dummy_data_param.shape")
        layer.feed_param.epoch_size, layer.feed_param.split_by_rank = samples[0] // batch * batch, True
    return [layer], (height, width)


def _images(source: GxmNode, part: str, size: Pair) -> pb.NodeParameter:
    """The layer that reads the "train" or the "test" set."""
    kind, settings, xform = source.node.type, source.node.data_param, source.node.data_param.image_xform_param
    layer = _READERS[kind](source, part)
    feed, transform = layer.feed_param, layer.transform_param
    feed.interleave = True
    if count := getattr(settings, f"num_{part}_files"):
        feed.epoch_size = count
        if kind != "LMDBData":  # A database is read on across epochs.
            feed.max_samples, feed.restart_epochs = count, True
    if xform.crop_image or kind == "JitterData":
        transform.MergeFrom(pb.TransformationParameter(**per_axis(size, "crop_size", "crop")))
    transform.mean_value[:] = xform.mean_values
    if xform.mirror and part == "train":
        transform.mirror = True
    if kind != "JitterData" and settings.split_db:
        feed.split_by_rank = True
    if kind != "JitterData" and part == "test" and xform.test_views != 1:
        transform.test_views = xform.test_views
    return layer


def _database(source: GxmNode, part: str) -> pb.NodeParameter:
    xform, stored = source.settings.image_xform_param, _stored_shape(source)
    layer = _reader(source, "Data", "data_param", f"{part}_source", backend="LMDB")
    _set_scales(layer, xform.scale_values)
    if not xform.crop_image or stored[0] not in (1, 3):  # Records that are cropped may be of any size.
        layer.feed_param.shape.dim[:] = stored
    if xform.force_color:
        layer.transform_param.force_color = True
    elif stored[0] == 1 and (xform.force_gray or xform.crop_image):
        layer.transform_param.force_gray = True
    return layer


def _raw_files(source: GxmNode, part: str) -> pb.NodeParameter:
    fields = {"root_folder": getattr(source.settings, f"{part}_source"), "raw": True, "skip_columns": 3}
    layer = _reader(source, "ImageData", "image_data_param", f"{part}_data_info", label_count=1, **fields)
    _set_scales(layer, source.settings.image_xform_param.scale_values[:1])
    layer.feed_param.shape.dim[:] = _stored_shape(source)
    layer.feed_param.shuffle_once = part == "train"
    return layer


def _jittered_files(source: GxmNode, part: str) -> pb.NodeParameter:
    settings, xform = source.node.data_param, source.node.data_param.image_xform_param
    folder, training = getattr(settings, f"{part}_source"), part == "train"
    fields = {"root_folder": folder and folder + "/", "shuffle": settings.shuffle and training}
    layer = _reader(source, "ImageData", "image_data_param", f"{part}_list", label_count=1, **fields)
    layer.image_data_param.is_color = _stored_shape(source)[0] != 1
    layer.feed_param.splits = max(settings.numsplits, 1)
    if not all(xform.scale_values):
        raise source.error("cannot divide by a scale of 0", f"{_XFORM}.scale_values")
    _set_scales(layer, [1 / scale for scale in xform.scale_values])
    transform, box = layer.transform_param, layer.transform_param.random_resized_crop
    transform.interpolation, transform.keep_crop_sized = pb.ResizeParameter.CUBIC, True
    transform.shorter_side = _side(source, "scalejittering_min" if training else "test_smaller_side")
    if training:
        transform.max_shorter_side = _side(source, "scalejittering_max")
        box.min_area, box.max_area, box.attempts = xform.min_percent_area, xform.max_percent_area, _ATTEMPTS
        box.min_aspect, box.max_aspect = xform.min_aspect_ratio, xform.max_aspect_ratio
    return layer


_READERS = {"ImageData": _raw_files, "JitterData": _jittered_files, "LMDBData": _database}


def _reader(source: GxmNode, kind: str, block: str, path: str, **fields: Any) -> pb.NodeParameter:
    """A data layer whose `source` is the node's setting `path`."""
    fields |= {"source": getattr(source.settings, path), "batch_size": source.settings.batch_size}
    layer = source.layer(kind, **{block: fields})
    move_lines(layer.origin, f"{block}.{path}", f"{block}.source")
    move_lines(layer.origin, f"{block}.image_xform_param", "transform_param")
    return layer


def _stored_shape(source: GxmNode) -> list[int]:
    xform = source.settings.image_xform_param
    channels = 3 if xform.force_color else 1 if xform.force_gray else _without_filler(xform.channels)
    return [channels, *source.pair("orig_size", "orig", "image_xform_param")]


def _side(source: GxmNode, name: str) -> int:
    if not 1 <= (side := getattr(source.settings.image_xform_param, name)) < 2**31:
        raise source.error(f"{name} is out of range", f"{_XFORM}.{name}", found=f"{side}", expected="1 or more")
    return int(side)


def _set_scales(layer: pb.NodeParameter, scales: Sequence[float]) -> None:
    if len(set(scales)) == 1:
        layer.transform_param.scale = scales[0]
    else:
        layer.transform_param.scale_value[:] = scales


def _without_filler(channels: int) -> int:
    """Count channels without the fourth that GxM's kernels want beside the three of an image."""
    return 3 if channels == 4 else channels
