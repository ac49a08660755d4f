"""The transform of a clip, whose frames all get the same crop, colours and mirror."""

import copy

import numpy as np

from ...proto import caffe_pb2 as pb
from ..order import Order
from ..source import Array, Indices, Shape
from .colors import read_mean
from .settings import refusal
from .transform import Transform


class ClipTransform(Transform):
    """Takes clips whose frames follow each other as channels, and gives them so or as (C, frames, H, W).

    A mean or a scale is that of one frame, or of all.
    """

    def __init__(self, node: pb.NodeParameter, frames: int, channels: int, *, train: bool) -> None:
        self._places = places = _places(node.video_data_param, frames, channels)
        means = _means(node, places) if node.transform_param.mean_file else [None] * frames
        super().__init__(node, train=train, mean=means[0])
        self._channels, self._stacked = channels, node.video_data_param.stack_frames
        self._frames = [
            Transform(_for_frame(node, own, places.size), train=train, mean=mean)
            for own, mean in zip(places, means, strict=True)
        ]

    def shape_for(self, shape: Shape, sample: str) -> Shape:
        channels, *size = self._frames[0].shape_for((self._channels, *shape[1:]), f"a frame of {sample}")
        return (shape[0], *size) if self._stacked else (channels, len(self._frames), *size)

    def apply(self, images: Array, order: Order, positions: Indices) -> Array:
        pairs = zip(self._frames, np.split(images, len(self._frames), 1), strict=True)
        frames = [transform.apply(frame, order, positions) for transform, frame in pairs]
        if not self._stacked:
            return np.stack(frames, 2)
        clips = np.empty((len(images), self._places.size, *frames[0].shape[2:]), frames[0].dtype)
        for own, frame in zip(self._places, frames, strict=True):
            clips[:, own] = frame
        return clips


def _places(settings: pb.VideoDataParameter, frames: int, channels: int) -> Array:
    """For each frame and each of its channels, the channel that it becomes in a stack of frames."""
    places: Array = np.arange(frames * channels)
    if settings.length_first:
        places = places.reshape(-1, channels, settings.new_length).swapaxes(1, 2)
    return places.reshape(frames, channels)


def _for_frame(node: pb.NodeParameter, places: Array, total: int) -> pb.NodeParameter:
    """The layer, with only this frame's part of any values that are given for several frames."""
    node = copy.deepcopy(node)
    for values in (node.transform_param.mean_value, node.transform_param.scale_value):
        if len(values) > len(places) and not (len(values) % len(places) or total % len(values)):
            values[:] = [values[place % len(values)] for place in places]
    return node


def _means(node: pb.NodeParameter, places: Array) -> list[Array | None]:
    """Each frame's mean image, from a file of one frame, of stacked ones, or of (1, C, frames, H, W)."""
    mean, (frames, channels) = read_mean(node, most_axes=5), places.shape
    if mean.shape[1:-2] not in ((channels,), (frames * channels,), (channels, frames)):
        cause, expected = (
            f"the mean, of shape {mean.shape}, does not suit the clips",
            f"(1, {channels}, {frames}, H, W)",
        )
        raise refusal(node, "mean_file", cause, expected=f"one frame, or {expected}")
    if mean.ndim == 5:
        return list(np.moveaxis(mean, 2, 0))
    return [mean if mean.shape[1] == channels else mean[:, own] for own in places]
