"""The source of a MaskData layer: a list of images, each with a mask of its size."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice
from ...common.files import resolve_path
from ...proto import caffe_pb2 as pb
from ..images.decoding import decode, decode_classes
from ..images.resizing import resize
from ..images.settings import size_from
from ..source import Array, Indices, Samples, SampleSource
from .lists import FileFinder, Line, read_rows, unquoted

_COLOUR_NOISE = 64
"""The levels by which the channels of a gray mask may differ after lossy compression."""


class MaskList(SampleSource):
    """Images and their masks, which are (1, H, W). All must exist at the start, but each is opened only in its turn."""

    decodes = True

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node, self._values, settings = node, node.mask_param.values, node.image_data_param
        self._size = size_from(node, "image_data_param", "new_height", "new_width")
        self._path = resolve_path(settings.source, node, "image_data_param.source").absolute()
        self._finder = FileFinder(node, self._path, settings.root_folder)
        for name in filter(settings.HasField, ("label_count", "skip_columns", "raw", "normalize")):
            notice(locate(f"{name} has no effect on masks", at=node, field=f"image_data_param.{name}"))
        rows = read_rows(self._path, self._finder)
        self._lines, self._pairs = [row[0] for row in rows], [_pair(self._path, row, self._finder) for row in rows]
        self.size = len(rows)
        if not node.feed_param.skip_damaged:
            names = [name for pair in self._pairs[: node.feed_param.max_samples or None] for name in pair]
            for place in self._finder.absent(names):
                self._finder.require(names[place], self._name(place // 2, names[place]))

    def read(self, indices: Indices) -> Samples:
        images, masks = zip(*map(self._sample, indices.tolist()), strict=True)
        if len({mask.shape for mask in masks}) == 1:
            return images, [np.stack(masks)]
        return images, [np.fromiter(masks, object)]

    def describe(self, index: int) -> str:
        image, mask = self._pairs[index]
        return f'"{image}" with the mask {self._name(index, mask)}'

    def _name(self, index: int, file: str) -> str:
        return f'"{file}" ({self._path}:{self._lines[index]})'

    def _sample(self, index: int) -> tuple[Array, Array]:
        node, names = self._node, [self._name(index, file) for file in self._pairs[index]]
        contents = list(map(self._finder.read, self._pairs[index], names))
        image = decode(contents[0], color=node.image_data_param.is_color, node=node, sample=names[0])
        if has_classes := self._values == pb.MaskParameter.CLASSES:
            mask = decode_classes(contents[1], node=node, sample=names[1])
        else:
            mask = self._gray(contents[1], names[1])
        if mask.shape[1:] != image.shape[1:]:
            found, expected = (f"{each.shape[2]}x{each.shape[1]}" for each in (mask, image))
            cause = f"the mask {names[1]} has another size than its image"
            raise DemitasseError(cause, at=node, found=found, expected=f'{expected}, like "{self._pairs[index][0]}"')
        if self._size:
            mode = pb.ResizeParameter.NEAREST if has_classes else pb.ResizeParameter.LINEAR
            image, mask = resize(image, *self._size), resize(mask, *self._size, mode)
        if has_classes:
            return image, mask
        if mask.max() == 1:
            text = "a mask has only the levels 0 and 1, which both count as black; edges must be 255"
            notice(locate(text, at=self._path))
        faint = mask / np.float32(255) if self._values == pb.MaskParameter.FAINT else np.float32(0)
        return image, np.where(mask >= 128, np.float32(1), faint)

    def _gray(self, content: bytes, sample: str) -> Array:
        """A mask's gray levels. In a colour such as dark red, an object would silently count as background."""
        pixels = decode(content, color=None, node=self._node, sample=sample)
        if len(pixels) == 1:
            return pixels
        if np.ptp(pixels[:3], axis=0).max() > _COLOUR_NOISE:
            fix = "save it as white on black, and put the image before the mask in each line"
            raise DemitasseError(f"the mask {sample} has colours", at=self._node, fix=fix)
        return decode(content, color=False, node=self._node, sample=sample)


def _pair(path: Path, line: Line, finder: FileFinder) -> tuple[str, str]:
    """Split a line into two paths. If it has several readings, the files that exist tell."""
    readings = list(dict.fromkeys(_readings(line[1])))
    if not readings:
        expected = "two paths, such as: images/1.jpg masks/1.png"
        raise DemitasseError("this line has no mask", at=path, line=line[0], found=line[1][:200], expected=expected)
    if not readings[1:]:
        return readings[0]
    image, mask = max(readings, key=lambda pair: sum(bool(finder.find(name)) for name in pair))
    if not finder.find(mask) and any(finder.find(first) for first, _ in _readings(mask)):
        raise DemitasseError("this line goes on after its mask", at=path, line=line[0], found=line[1][:200])
    return image, mask


def _readings(text: str) -> Iterator[tuple[str, str]]:
    for gap in itertools.islice(re.finditer(r"\s*[,;]\s*|\s+", text), 100):
        yield unquoted(text[: gap.start()]), unquoted(text[gap.end() :])
