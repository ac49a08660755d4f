"""GxM's four data nodes. Each holds a training and a test set, and becomes a data layer for each phase."""

from typing import Any

from .. import caffe_pb2 as pb
from ..origins import move_lines
from . import gxm_pb2 as gxm
from .gxm_node import Pair, Source, choose_from, per_axis

DATA_TYPES = ("DummyData", "ImageData", "JitterData", "LMDBData")
_TOPS = ["data", "label"]
_XFORM = "data_param.image_xform_param"
_CLASSES = 1000  # Of DummyData's labels.
_ATTEMPTS = 60  # At finding JitterData's random box.


def translate_data(node: gxm.NodeParameter) -> tuple[list[pb.NodeParameter], Pair]:
    """The layers for a data node, and the size of its images."""
    source = Source(node, "dummy_data_param" if node.type == "DummyData" else "data_param")
    if node.bottom or node.top != _TOPS:
        raise source.error('a data node has no bottoms, and the tops "data" and "label", in that order', "top")
    if node.mode == gxm.VAL:
        raise source.error("this mode is not supported", "mode", found="VAL", expected="TRAIN or TEST")
    if node.type == "DummyData":
        layers, size = _dummy(source)
    else:
        xform, has_test = node.data_param.image_xform_param, node.data_param.HasField("test_source")
        size = source.pair(*(("crop_size", "crop") if xform.crop_image else ("orig_size", "orig")), "image_xform_param")
        parts = ["test"] if node.mode == gxm.TEST else ["train", "test"] if has_test else ["train"]
        layers = [_images(source, part, size) for part in parts]
        for layer, part in zip(layers, parts if node.mode == gxm.TRAIN else [], strict=False):
            layer.include.add(phase=part.upper())
    for layer in layers:
        layer.top[:] = _TOPS
        if node.mode == gxm.TEST:
            layer.phase = pb.TEST
    if source.is_bfloat16:  # Not the data layer's dtype, which would round the labels too.
        layers.append(source.layer("Cast", bottom=["data"], top=["data"], cast_param={"dst_type": "bfloat16"}))
        layers[-1].name += "/cast"
    return layers, size


def _dummy(source: Source) -> tuple[list[pb.NodeParameter], Pair]:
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


def _images(source: Source, part: str, size: Pair) -> pb.NodeParameter:
    """The layer that reads the "train" or the "test" set."""
    kind, settings, xform = source.node.type, source.node.data_param, source.node.data_param.image_xform_param
    training, folder, count = part == "train", getattr(settings, f"{part}_source"), f"num_{part}_files"
    channels = 3 if xform.force_color else 1 if xform.force_gray else _without_filler(xform.channels)
    stored = {"dim": [channels, *source.pair("orig_size", "orig", "image_xform_param")]}
    feed: dict[str, Any] = {"interleave": True, "epoch_size": getattr(settings, count) or None}
    transform: dict[str, Any] = {"mean_value": xform.mean_values, "mirror": (xform.mirror and training) or None}
    if xform.crop_image or kind == "JitterData":
        transform |= per_axis(size, "crop_size", "crop")
    if kind != "JitterData":
        feed["split_by_rank"] = settings.split_db or None
        transform |= _scales(xform.scale_values[:1] if kind == "ImageData" else xform.scale_values[:])
        transform["test_views"] = None if training or xform.test_views == 1 else xform.test_views

    if kind == "LMDBData":
        path, block = f"{part}_source", "data_param"
        fields = {"source": folder, "backend": "LMDB"}
        feed["shape"] = None if xform.crop_image and channels in (1, 3) else stored
        transform["force_color"] = xform.force_color or None
        transform["force_gray"] = xform.force_gray or (xform.crop_image and channels == 1) or None
    else:
        path, block = f"{part}_list" if kind == "JitterData" else f"{part}_data_info", "image_data_param"
        fields = {"source": getattr(settings, path), "root_folder": folder, "label_count": 1}
        feed |= {"max_samples": feed["epoch_size"], "restart_epochs": True}
    if kind == "ImageData":
        fields |= {"raw": True, "skip_columns": 3}
        feed |= {"shape": stored, "shuffle_once": training or None}
    if kind == "JitterData":
        fields |= {"root_folder": folder and folder + "/", "shuffle": settings.shuffle and training}
        fields["is_color"] = channels != 1
        feed["splits"] = settings.numsplits if settings.numsplits > 1 else None
        transform |= _jitter(source, training)

    fields["batch_size"] = settings.batch_size
    layer_type = "Data" if kind == "LMDBData" else "ImageData"
    layer = source.layer(layer_type, **{block: fields}, transform_param=transform, feed_param=feed)
    move_lines(layer.origin, f"{block}.{path}", f"{block}.source")
    move_lines(layer.origin, f"{block}.image_xform_param", "transform_param")
    return layer


def _jitter(source: Source, training: bool) -> dict[str, Any]:
    xform = source.node.data_param.image_xform_param
    if not all(xform.scale_values):
        raise source.error("cannot divide by a scale of 0", f"{_XFORM}.scale_values")
    transform = _scales([1 / scale for scale in xform.scale_values]) | {
        "interpolation": "CUBIC",
        "keep_crop_sized": True,
    }
    sides = {"shorter_side": "scalejittering_min", "max_shorter_side": "scalejittering_max"}
    for ours, theirs in (sides if training else {"shorter_side": "test_smaller_side"}).items():
        if not 1 <= (side := getattr(xform, theirs)) < 2**31:
            raise source.error(f"{theirs} is out of range", f"{_XFORM}.{theirs}", found=f"{side}", expected="1 or more")
        transform[ours] = int(side)
    if training:
        transform["random_resized_crop"] = pb.RandomResizedCrop(
            min_area=xform.min_percent_area,
            max_area=xform.max_percent_area,
            min_aspect=xform.min_aspect_ratio,
            max_aspect=xform.max_aspect_ratio,
            attempts=_ATTEMPTS,
        )
    return transform


def _scales(values: list[float]) -> dict[str, Any]:
    return {"scale": values[0]} if len(set(values)) == 1 else {"scale_value": values}


def _without_filler(channels: int) -> int:
    """GxM's kernels want a fourth channel beside the three of an image."""
    return 3 if channels == 4 else channels
