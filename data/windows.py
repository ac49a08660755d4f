"""The batches of a WindowData layer: boxes cut from images and warped to one size, as R-CNN trains on."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..common.errors import DemitasseError
from ..common.files import resolve_path
from ..proto import caffe_pb2 as pb
from .batches import Batch, BatchMaker
from .images.colors import Normalizer
from .images.decoding import decode
from .images.resizing import resize
from .images.settings import MAX_SIDE, within
from .images.transform import centre
from .order import Order
from .source import Array, Indices
from .sources.lists import FileFinder, Line, read_rows, unquoted

_LAYOUT = "for each image: # index, its path, its channels, height and width, the number of windows, and the windows"


class Windows(BatchMaker):
    """Draws each batch of windows at random: first the background, with label 0, then the foreground."""

    divisible = False
    piece_size = 4

    def __init__(self, node: pb.NodeParameter) -> None:
        self.node, self._settings = node, (settings := node.window_data_param)
        self.batch_size = settings.batch_size
        self._side = side = int(within(node, "crop_size", node.transform_param.crop_size, 1, MAX_SIDE))
        self._check_settings()
        self._path = resolve_path(settings.source, node, "window_data_param.source").absolute()
        self._finder = FileFinder(node, self._path, settings.root_folder)
        self._images, windows = _read_windows(self._path, self._finder)
        foreground = windows[:, 2] >= settings.fg_threshold
        self._kinds = windows[~foreground & (windows[:, 2] < settings.bg_threshold)], windows[foreground]
        self._backgrounds = self.batch_size - int(np.float32(self.batch_size) * np.float32(settings.fg_fraction))
        self._check_windows()
        self._contents = [self._content(image) for image in range(len(self._images))] if settings.cache_images else []
        for image in self._finder.absent(name for _, name in self._images):
            self._content(image)
        self.shapes = [(self.batch_size, 3, side, side), (self.batch_size,)]
        self.order = Order(math.ceil(sum(map(len, self._kinds)) / self.batch_size) * self.batch_size)
        self._normalizer = Normalizer(node)
        self._normalizer.check((3, side, side), f"windows of {(3, side, side)}")

    def make(self, order: Order, positions: Indices) -> Batch:
        size = self._side, self._side
        pixels, inside = np.zeros((len(positions), 3, *size), np.uint8), np.zeros((len(positions), 1, *size), bool)
        labels = np.zeros(len(positions), np.float32)
        flips = order.choose("mirror", positions, 1 + self.node.transform_param.mirror)
        for i, (position, draw) in enumerate(zip(positions, order.draws("window", positions).tolist(), strict=True)):
            foreground = int(position % self.batch_size >= self._backgrounds)
            image, label, _, *box = self._kinds[foreground][draw % len(self._kinds[foreground])].tolist()
            patch, top, left = self._warp(int(image), box, mirror=bool(flips[i]))
            place = np.s_[i, :, top : top + patch.shape[1], left : left + patch.shape[2]]
            pixels[place], inside[place], labels[i] = patch, True, label * foreground
        mean = self._normalizer.mean_image
        data = self._normalizer.apply(pixels, None if mean is None else centre(mean, size))
        return [np.where(inside, data, 0), labels]

    def _warp(self, number: int, box: list[float], *, mirror: bool) -> tuple[Array, int, int]:
        """The part of a window that lies in its image, resized, and where that goes in the crop."""
        content = self._contents[number] if self._contents else self._content(number)
        image = decode(content, color=True, node=self.node, sample=self._describe(number))
        x1, y1, x2, y2 = map(int, box)
        if self._settings.context_pad or self._settings.crop_mode == "square":
            halves = np.array([x2 - x1 + 1, y2 - y1 + 1], np.float32) / 2
            middle = np.array([x1, y1], np.float32) + halves
            if self._settings.crop_mode == "square":
                halves[:] = halves.max()
            halves *= np.float32(self._side / (self._side - 2 * self._settings.context_pad))
            x1, y1, x2, y2 = map(_rounded, (*(middle - halves), *(middle + halves)))
        rows = _span(y1, y2, image.shape[1], self._side, mirror=False)
        columns = _span(x1, x2, image.shape[2], self._side, mirror=mirror)
        if rows.length < 1 or columns.length < 1:
            found = f"x1 y1 x2 y2 are {' '.join(f'{n:g}' for n in box)}; the image is {image.shape[1:]} (H, W)"
            raise DemitasseError(f"a window lies outside {self._describe(number)}", at=self.node, found=found)
        patch = resize(image[:, rows.source, columns.source], rows.length, columns.length)
        return patch[:, :, ::-1] if mirror else patch, rows.offset, columns.offset

    def _describe(self, image: int) -> str:
        line, name = self._images[image]
        return f'"{name}" ({self._path}:{line})'

    def _content(self, image: int) -> bytes:
        return self._finder.read(self._images[image][1], self._describe(image))

    def _error(self, field: str, cause: str) -> DemitasseError:
        return DemitasseError(cause, at=self.node, field=f"window_data_param.{field}")

    def _check_settings(self) -> None:
        if self._settings.crop_mode not in ("warp", "square"):
            raise self._error("crop_mode", f'crop_mode is "warp" or "square", not "{self._settings.crop_mode}"')
        if 2 * self._settings.context_pad >= self._side:
            raise self._error("context_pad", "context_pad leaves no room: it must be less than half of crop_size")
        if not 0 <= self._settings.fg_fraction <= 1:
            raise self._error("fg_fraction", "fg_fraction must be from 0 to 1")

    def _check_windows(self) -> None:
        background, foreground = self._kinds
        if self._backgrounds and not len(background):
            raise self._error("bg_threshold", f"no window of {self._path} has an overlap below bg_threshold")
        if self._backgrounds < self.batch_size and not len(foreground):
            raise self._error("fg_threshold", f"no window of {self._path} has an overlap of fg_threshold or more")
        for image in foreground[foreground[:, 1] < 1, 0]:
            raise self._error("source", f"a foreground window of {self._describe(int(image))} has a class below 1")


class _WindowAxis(NamedTuple):
    """Along one axis: the pixels to take, and the offset and length that they get in the crop."""

    source: slice
    offset: int
    length: int


def _span(first: int, last: int, extent: int, side: int, *, mirror: bool) -> _WindowAxis:
    before, after = max(-first, 0), max(last + 1 - extent, 0)
    scale = np.float32(side / (last + 1 - first))
    offset = _rounded((after if mirror else before) * scale)
    start, stop = first + before, last + 1 - after
    return _WindowAxis(slice(start, stop), offset, min(_rounded((stop - start) * scale), side - offset))


def _rounded(x: float | np.float32) -> int:
    """Round halves away from zero, as C does."""
    return int(float(x) + math.copysign(0.5, x))


def _read_windows(path: Path, finder: FileFinder) -> tuple[list[Line], Array]:
    """Each image's line and path; and a row for each window: image, class, overlap, x1, y1, x2, y2."""
    lines = read_rows(path, finder, "window")
    starts = [i for i, (_, text) in enumerate(lines) if text.startswith("#")]
    if starts[:1] != [0]:
        raise DemitasseError("this is not a window file", at=path, line=lines[0][0] if lines else 1, expected=_LAYOUT)
    images: list[Line] = []
    tables = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        (number, head), *entry = lines[start:stop]
        if len(words := head[1:].split()) > 1:  # For Caffe, line ends are like any white space.
            entry = [(number, words[1]), (number, " ".join(words[2:])), *entry]
        table = _table([word for _, text in entry[1:] for word in text.split()])
        if table is None:
            expected = f"{_LAYOUT}: class overlap x1 y1 x2 y2, with x1 <= x2 and y1 <= y2"
            raise DemitasseError("this image's entry is malformed", at=path, line=number, expected=expected)
        tables.append(np.insert(table, 0, len(images), axis=1))
        images.append((entry[0][0], unquoted(entry[0][1])))
    return images, np.concatenate(tables)


def _table(words: list[str]) -> Array | None:
    try:
        values = np.array(words, np.float64)
    except ValueError:
        return None
    if len(values) % 6 != 4 or not (np.abs(values) < 2**24).all() or values[3] != len(values) // 6:
        return None
    table = values[4:].reshape(-1, 6).astype(np.float32)
    return table if (table[:, 2:4] <= table[:, 4:6]).all() else None
