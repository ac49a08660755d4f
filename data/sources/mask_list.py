"""The sources of MaskData and PairData layers: images, each with a mask or a target image of its size."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice
from ...common.files import resolve_path
from ...proto import caffe_pb2 as pb
from ..images.decoding import decode, decode_classes, packed_colors
from ..images.resizing import resize
from ..images.settings import size_from
from ..source import Array, Indices, Samples
from .folders import MASKS, TARGETS, PictureSource, image_pairs
from .lists import FileFinder, Line, read_rows, unquoted

_COLOUR_NOISE = 64
"""The levels by which the channels of a gray mask may differ after lossy compression."""


class MaskList(PictureSource):
    """Images and their masks, which are (1, H, W). All must exist at the start, but each is opened only in its turn."""

    _what, _roles = "mask", MASKS

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node, self._values, settings = node, node.mask_param.values, node.image_data_param
        self._size = size_from(node, "image_data_param", "new_height", "new_width")
        self._path = resolve_path(settings.source, node, "image_data_param.source").absolute()
        self._finder = FileFinder(node, self._path, "" if self._path.is_dir() else settings.root_folder)
        self._colors = mask_colors(node)
        for name in filter(settings.HasField, ("label_count", "skip_columns", "raw", "normalize")):
            notice(locate(f"{name} has no effect on {self._what}s", at=node, field=f"image_data_param.{name}"))
        if self._path.is_dir():
            if settings.root_folder:
                notice(locate("root_folder has no effect on a folder", at=node, field="image_data_param.root_folder"))
            found = image_pairs(self._path, self._roles, self._what)
            pairs, lines = [(str(image.path), str(label.path)) for image, label in found], [0] * len(found)
            keys = [image.path.relative_to(self._path).as_posix() for image, _ in found]
            chosen = self.chosen(node, keys, [image.part for image, _ in found])
        else:
            rows = read_rows(self._path, self._finder)
            pairs, lines = [_pair(self._path, row, self._finder) for row in rows], [row[0] for row in rows]
            chosen = self.chosen(node, [image for image, _ in pairs], ())
        self._pairs, self._lines, self.size = [pairs[k] for k in chosen], [lines[k] for k in chosen], len(chosen)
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
        return f'"{image}" with the {self._what} {self._name(index, mask)}'

    def path(self, index: int, *, of_label: bool = False) -> Path:
        """The file of an image, or of its mask."""
        name = self._pairs[index][of_label]
        return Path(self._finder.require(name, self._name(index, name)))

    def _name(self, index: int, file: str) -> str:
        return f'"{file}"' + (f" ({self._path}:{self._lines[index]})" if self._lines[index] else "")

    def _sample(self, index: int) -> tuple[Array, Array]:
        node, names = self._node, [self._name(index, file) for file in self._pairs[index]]
        contents = list(map(self._finder.read, self._pairs[index], names))
        image = decode(contents[0], color=node.image_data_param.is_color, node=node, sample=names[0])
        mask = self._label(contents[1], names[1])
        if mask.shape[1:] != image.shape[1:]:
            found, expected = (f"{each.shape[2]}x{each.shape[1]}" for each in (mask, image))
            cause = f"the {self._what} {names[1]} has another size than its image"
            raise DemitasseError(cause, at=node, found=found, expected=f'{expected}, like "{self._pairs[index][0]}"')
        return self._finished(image, mask)

    def _label(self, content: bytes, sample: str) -> Array:
        if self._values == pb.MaskParameter.CLASSES:
            return decode_classes(content, node=self._node, sample=sample)
        if self._values != pb.MaskParameter.COLORS:
            return self._gray(content, sample)
        pixels, order = (
            packed_colors(decode(content, color=True, node=self._node, sample=sample)),
            self._colors.argsort(),
        )
        classes = order[np.searchsorted(self._colors, pixels, sorter=order).clip(max=len(order) - 1)]
        if (unknown := pixels[self._colors[classes] != pixels]).size:
            cause = f"the mask {sample} has the colour #{unknown[0]:06x}, which is no class's"
            raise DemitasseError(
                cause, at=self._node, field="mask_param.color", fix="save it without smoothing, as PNG"
            )
        return np.asarray(classes[None], np.uint16)

    def _finished(self, image: Array, mask: Array) -> tuple[Array, Array]:
        has_classes = self._values in (pb.MaskParameter.CLASSES, pb.MaskParameter.COLORS)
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


class ImagePairs(MaskList):
    """Images and the images that a net is to make of them, as bytes."""

    _what, _roles = "target", TARGETS

    def _label(self, content: bytes, sample: str) -> Array:
        return decode(content, color=not self._node.image_data_param.gray_targets, node=self._node, sample=sample)

    def _finished(self, image: Array, mask: Array) -> tuple[Array, Array]:
        return (resize(image, *self._size), resize(mask, *self._size)) if self._size else (image, mask)


def mask_colors(node: pb.NodeParameter) -> Array:
    """The colour of each class as 0xrrggbb, if the layer's masks have colours."""
    settings = node.mask_param
    valid = all(re.fullmatch(r"#[0-9a-fA-F]{6}", color) for color in settings.color)
    if not valid or bool(settings.color) != (settings.values == settings.COLORS):
        expected = 'values: COLORS, with a color such as "#ff8000" for each class; or neither'
        raise DemitasseError("the colours of the classes are not valid", at=node, field="mask_param", expected=expected)
    return np.array([int(color[1:], 16) for color in settings.color], np.int64)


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
