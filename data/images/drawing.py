"""Drawing masks and boxes on images, and sheets of images with captions."""

import functools
import io
import math
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..source import Array

Box = tuple[int, str, Sequence[float]]
"""A class's number, the text to show, and the corners in pixels."""

_CELL, _GAP, _TEXT = 224, 8, 13  # Pixels: a sheet's images, the gaps between them, and its letters.
_BRIGHT = "e6194b 3cb44b 4363d8 ffe119 f032e6 42d4f4 f58231 911eb4 bfef45 fabed4 469990 dcbeff 9a6324 aaffc3 808000"
_COLORS = np.frombuffer(bytes.fromhex(_BRIGHT), np.uint8).reshape(-1, 3)


def palette(count: int) -> Array:
    """An RGB colour for each class: black for the first, and for the others bright ones that darken as they repeat."""
    rounds, places = np.divmod(np.arange(count - 1), len(_COLORS))
    return np.vstack([(0, 0, 0), _COLORS[places] * (1 - 0.6 * (rounds * 0.618 % 1))[:, None]]).astype(np.uint8)


def picture(pixels: Array) -> Image.Image:
    """Gray or BGR values of (C, H, W), from 0 to 255, as a picture."""
    pixels = pixels if pixels.dtype == np.uint8 else np.rint(np.nan_to_num(pixels)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels[::-1].transpose(1, 2, 0))


def as_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def with_mask(image: Image.Image, mask: Array, count: int) -> Image.Image:
    """Tint each pixel in its class's colour. Class 0 stays as it is; what is none of `count` classes turns white."""
    classes = np.where((mask >= 0) & (mask < count), mask, count).astype(np.intp)
    colors = Image.fromarray(np.vstack([palette(count), np.full((1, 3), 255, np.uint8)])[classes])
    opacity = Image.fromarray((classes > 0).astype(np.uint8) * 150)
    colors, opacity = (each.resize(image.size, Image.Resampling.NEAREST) for each in (colors, opacity))
    return Image.composite(colors, image.convert("RGB"), opacity)


def with_boxes(image: Image.Image, boxes: Iterable[Box]) -> Image.Image:
    """Draw boxes with their texts, the first on top."""
    image, boxes = image.convert("RGB"), list(boxes)[::-1]
    draw, size = ImageDraw.Draw(image), max(10, max(image.size) // 50)
    for label, _, (left, top, right, bottom) in boxes:
        corners = left, top, max(right - 1, left), max(bottom - 1, top)
        draw.rectangle(corners, outline=_color(label), width=max(size // 6, 1))
    for label, text, (left, top, _, _) in boxes:
        width = draw.textlength(text, _font(size)) + 4
        _tag(draw, (max(min(left, image.width - width), 0), max(top - 1.3 * size, 0)), text, label, size)
    return image


def with_legend(image: Image.Image, names: Iterable[tuple[int, str]]) -> Image.Image:
    """Name classes in their colours, down the left edge."""
    image = image.convert("RGB")
    draw, size = ImageDraw.Draw(image), max(10, max(image.size) // 50)
    for row, (label, name) in enumerate(names):
        _tag(draw, (0, 1.3 * size * row), name, label, size)
    return image


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has only ASCII. That of the plot extra has accents, Greek and Cyrillic too."""
    if (package := find_spec("matplotlib")) and package.origin:
        return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
    return ImageFont.load_default(size)


def _color(label: int) -> tuple[int, ...]:
    return tuple(palette(label + 1)[label].tolist())


def _tag(draw: ImageDraw.ImageDraw, corner: tuple[float, float], text: str, label: int, size: int) -> None:
    (left, top), font, color = corner, _font(size), _color(label)
    draw.rectangle((left, top, left + draw.textlength(text, font) + 4, top + 1.3 * size), color)
    draw.text((left + 2, top), text, "black" if np.dot(color, (0.3, 0.6, 0.1)) > 128 else "white", font)


def fitted(image: Image.Image) -> Image.Image:
    """An image at the size that it has on a sheet. Small ones show their pixels."""
    scale = _CELL / max(image.size)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return image.convert("RGB").resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BILINEAR)


def sheet(cells: Sequence[tuple[Sequence[Image.Image], str]]) -> Image.Image:
    """Lay out cells in a grid. Each has `fitted` images side by side, and a caption of one or more lines."""
    width = max(max(sum(each.width + 2 for each in images) for images, _ in cells), _CELL // 2)
    height = max(each.height for images, _ in cells for each in images)
    pitch = width + _GAP, height + _GAP + (_TEXT + 3) * max(len(text.splitlines()) for _, text in cells)
    columns = min(math.ceil(math.sqrt(len(cells) * pitch[1] / pitch[0])), len(cells))
    whole = Image.new("RGB", (_GAP + columns * pitch[0], _GAP + math.ceil(len(cells) / columns) * pitch[1]), "white")
    draw, font = ImageDraw.Draw(whole), _font(_TEXT)
    for index, (images, text) in enumerate(cells):
        left, top = _GAP + index % columns * pitch[0], _GAP + index // columns * pitch[1]
        for row, line in enumerate(text.splitlines()):
            line = line[:200]
            while draw.textlength(line, font) > width:
                line = line.removesuffix("...")[:-1] + "..."
            draw.text((left, top + height + 1 + row * (_TEXT + 3)), line, "black", font)
        for each in images:
            whole.paste(each, (left, top))
            left += each.width + 2
    return whole
