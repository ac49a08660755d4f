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
        means = _means(node, frames, channels) if node.transform_param.mean_file else [None] * frames
        super().__init__(node, train=train, mean=means[0])
        self._channels, self._stacked = channels, node.video_data_param.stack_frames
        self._frames = [
            Transform(_for_frame(node, index, frames, channels), train=train, mean=mean)
            for index, mean in enumerate(means)
        ]

    def shape_for(self, shape: Shape, sample: str) -> Shape:
        channels, *size = self._frames[0].shape_for((self._channels, *shape[1:]), f"a frame of {sample}")
        return (shape[0], *size) if self._stacked else (channels, len(self._frames), *size)

    def apply(self, images: Array, order: Order, positions: Indices) -> Array:
        pairs = zip(self._frames, np.split(images, len(self._frames), 1), strict=True)
        frames = [transform.apply(frame, order, positions) for transform, frame in pairs]
        return np.concatenate(frames, 1) if self._stacked else np.stack(frames, 2)


def _for_frame(node: pb.NodeParameter, index: int, frames: int, channels: int) -> pb.NodeParameter:
    """The layer, with only this frame's part of any values that are given for several frames."""
    node = copy.deepcopy(node)
    for values in (node.transform_param.mean_value, node.transform_param.scale_value):
        if values and not (len(values) % channels or frames * channels % len(values)):
            values[:] = values[index * channels % len(values) :][:channels]
    return node


def _means(node: pb.NodeParameter, frames: int, channels: int) -> list[Array | None]:
    """Each frame's mean image, from a file of one frame, of stacked ones, or of (1, C, frames, H, W)."""
    mean = read_mean(node, most_axes=5)
    if mean.shape[1:-2] not in ((channels,), (frames * channels,), (channels, frames)):
        cause, expected = (
            f"the mean, of shape {mean.shape}, does not suit the clips",
            f"(1, {channels}, {frames}, H, W)",
        )
        raise refusal(node, "mean_file", cause, expected=f"one frame, or {expected}")
    parts = (np.moveaxis(mean, 2, 0) if mean.ndim == 5 else mean).reshape(-1, 1, channels, *mean.shape[-2:])
    return [parts[index % len(parts)] for index in range(frames)]
