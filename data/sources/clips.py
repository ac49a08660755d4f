"""The source of a VideoData layer: clips from folders of frames."""

import os

import numpy as np

from ...common.errors import DemitasseError, locate, notice
from ...common.files import resolve_path
from ...common.limits import Limit
from ...proto import caffe_pb2 as pb
from ..images.decoding import decode
from ..images.resizing import resize
from ..images.settings import size_from
from ..order import Order
from ..source import Array, Indices, Samples, SampleSource
from .lists import FileFinder, read_listing

_CLIP = Limit(4096, "frames")


def clip_shape(node: pb.NodeParameter) -> tuple[int, int]:
    """The frames of a clip, and the channels of each."""
    settings = node.video_data_param
    for name in ("new_length", "num_segments", "sampling_rate", "max_sampling_rate"):
        if not getattr(settings, name):
            raise DemitasseError(f"{name} must be 1 or more", at=node, field=f"video_data_param.{name}")
    frames = settings.num_segments * settings.new_length
    _CLIP.check(frames, "a clip", at=node, field="video_data_param.new_length")
    return frames, 2 if settings.modality == settings.FLOW else 3 if settings.is_color and not settings.grayscale else 1


class Clips(SampleSource):
    """A list's lines are `folder number label`. A sample is the frames of a clip, one after another as channels.

    The number is that of the first frame or, with `use_temporal_jitter`, how many the folder has. They count from 1.
    """

    decodes = True

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node = node
        self._settings = settings = node.video_data_param
        self._channels, self._size = clip_shape(node)[1], size_from(node, "video_data_param", "new_height", "new_width")
        for name in filter(settings.HasField, ("scale", "mean_file", "crop_size", "mirror")):
            text = f"{name} has no effect here, as in C3D and TSN: it belongs in transform_param"
            notice(locate(text, at=node, field=f"video_data_param.{name}"))
        if settings.length_first and not settings.stack_frames:
            notice(locate("length_first has no effect without stack_frames", at=node, field="video_data_param"))
        if settings.num_segments > 1 and not settings.use_temporal_jitter:
            field, fix = "video_data_param.num_segments", "set use_temporal_jitter, and count the frames in the list"
            raise DemitasseError("segments need the length of each video", at=node, field=field, fix=fix)
        try:
            self._files(1)
        except (TypeError, ValueError, OverflowError):
            expected = "a name like " + ("flow_%c_%05d.jpg" if self._channels == 2 else "img_%05d.jpg")
            field, found = "video_data_param.name_pattern", f'"{settings.name_pattern}"'
            raise DemitasseError("bad name_pattern", at=node, field=field, found=found, expected=expected) from None
        self._path = path = resolve_path(settings.source, node, "video_data_param.source").absolute()
        self._finder = FileFinder(node, path, settings.root_folder)
        folders = FileFinder(node, path, settings.root_folder, exists=os.path.exists)
        self._folders, self._lines, numbers = read_listing(path, folders, labelled=True, label_count=2)
        self.size, self._numbers, self._labels = len(numbers), numbers[:, 0], numbers[:, -1]
        for index in range(0 if node.feed_param.skip_damaged else min(self.size, node.feed_param.max_samples or 2**63)):
            self._check(index, folders.require(self._folders[index], self.describe(index)))

    def read(self, indices: Indices) -> Samples:
        return self.draw(indices, None, indices)

    def draw(self, indices: Indices, order: Order | None, positions: Indices) -> Samples:
        clips = [self._clip(index, order, position) for index, position in zip(indices, positions, strict=True)]
        return clips, [self._labels[indices]]

    def describe(self, index: int) -> str:
        return f'"{self._folders[index]}" ({self._path}:{self._lines[index]})'

    def _check(self, index: int, place: str) -> None:
        settings, number, sample = self._settings, float(self._numbers[index]), self.describe(index)
        if not os.path.isdir(place):
            fix = f"list folders of frames, as this makes them: ffmpeg -i VIDEO FOLDER/{settings.name_pattern}"
            raise DemitasseError(f"{sample} is a file, and videos are not decoded", at=self._node, fix=fix)
        if number < 0 or not number.is_integer():
            raise DemitasseError(f"{number:g} is no number of a frame", at=self._path, line=self._lines[index])
        if settings.use_temporal_jitter and number < (needed := self._span(settings.sampling_rate)):
            cause = f"{sample} has {number:g} frames, and a clip takes {needed}"
            raise DemitasseError(cause, at=self._node, fix="remove the line, or set feed_param { skip_damaged: true }")

    def _span(self, rate: int) -> int:
        return (self._settings.new_length - 1) * rate + 1

    def _frames(self, index: int, order: Order | None, position: int) -> list[int]:
        """The numbers of a clip's frames. Each segment's run starts at random or, without an order, in its middle."""
        settings, number = self._settings, int(self._numbers[index])
        rate, segments, starts = settings.sampling_rate, np.arange(settings.num_segments), np.array([number])
        if order and settings.use_sampling_rate_jitter:
            fitting = (number - 1) // max(settings.new_length - 1, 1) if settings.use_temporal_jitter else 2**32
            rate = 1 + order.choose("rate", np.array([position]), min(settings.max_sampling_rate, fitting) or 1).item()
        if settings.use_temporal_jitter:
            length = number // len(segments)
            if (room := length - self._span(rate) + 1) < 1:  # As in TSN, every run is then the first.
                length, room = 0, 1
            offsets = order.choose("start", position * len(segments) + segments, room) if order else room // 2
            starts = 1 + segments * length + offsets
        return [start + rate * step for start in starts.tolist() for step in range(settings.new_length)]

    def _files(self, frame: int) -> list[str]:
        pattern = self._settings.name_pattern
        return [pattern % (axis, frame) for axis in "xy"] if self._channels == 2 else [pattern % frame]

    def _clip(self, index: int, order: Order | None, position: int) -> Array:
        images: list[Array] = []
        for file in (file for frame in self._frames(index, order, position) for file in self._files(frame)):
            sample = f'the frame "{file}" of {self.describe(index)}'
            content = self._finder.read(os.path.join(self._folders[index], file), sample)
            image = decode(content, color=self._channels == 3, node=self._node, sample=sample)
            images.append(resize(image, *self._size) if self._size else image)
            if images[-1].shape != images[0].shape:
                found, expected = (f"{each.shape[2]}x{each.shape[1]}" for each in (image, images[0]))
                cause, fix = f"{sample} has another size than those before it", "set new_height and new_width"
                raise DemitasseError(cause, at=self._node, found=found, expected=expected, fix=fix)
        return np.concatenate(images)
