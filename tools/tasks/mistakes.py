"""A test's worst mistakes, as a sheet of pictures or a list."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...cluster import World
from ...common.errors import DemitasseError, printable
from ...common.files import write_atomically
from ...data.images.colors import Normalizer
from ...data.images.drawing import as_png, fitted, picture, sheet
from ...data.preparation import value_range
from ...kernels.ir.layout import Array
from ...nets.deploy.deploy_form import shape_of, source_of
from ...nets.deploy.record import reads_images
from ...nets.net import Net
from ..named_nets import TrainedModel
from ..output_names import output_format
from ..printing import as_csv

_ON_SHEET = 24


class Mistake(NamedTuple):
    error: float
    sample: str
    truth: str
    answer: str
    picture: Array | None


class Mistakes:
    """Collects the samples with the largest errors. A sheet shows them as the net saw them."""

    def __init__(self, path: str, trained: TrainedModel) -> None:
        self._path, self._source, self._image = path, source_of(trained.spec), trained.image
        self._draws = output_format(path, (".png", ".csv")) == ".png"
        self._found: list[Mistake] = []
        self.keep = self._source.top[:1] if self._draws else []
        if self._draws:
            shape = shape_of(self._source) if reads_images(self._source) else ()
            if len(shape) != 4 or shape[1] not in (1, 3):
                raise DemitasseError("the samples are no images to draw", at=path, fix="list them in a .csv file")

    def add(self, net: Net, errors: Array, words: Callable[[int], tuple[str, str]]) -> None:
        """Take the last batch's samples whose error is above 0. `words` gives the truth and the answer of a row."""
        feed, rows = next(iter(net.feeds.values()), None), np.flatnonzero(~(errors <= 0)).tolist()
        images = net.blobs[self.keep[0]].data_mirror.read() if self._draws and rows else None
        for row in rows:
            sample = (feed and feed.sample_in(self._source.top[0], row, len(errors))) or ""
            error = float(np.nan_to_num(errors[row], nan=np.inf))
            self._found.append(Mistake(error, sample, *words(row), None if images is None else images[row].copy()))
        self._found = _worst(self._found, _ON_SHEET) if self._draws else self._found

    def write(self, world: World) -> list[str]:
        """Write those of all ranks, and give the lines to print."""
        found = [Mistake(*each) for part in world.gather(self._found) for each in part]
        found = _worst(found, _ON_SHEET if self._draws else len(found))
        if not world.rank and self._draws:
            cells = [
                ([fitted(picture(self._pixels(x.picture)))], "\n".join(map(printable, _caption(x))))
                for x in found
                if x.picture is not None
            ]
            write_atomically(self._path, as_png(sheet(cells or [([picture(np.full((1, 1, 1), 255))], "No mistakes")])))
        elif not world.rank:
            rows = [(x.sample, x.truth, x.answer, float(f"{x.error:.6g}")) for x in found]
            write_atomically(
                self._path, as_csv([("sample", "truth", "answer", "error"), *rows]).encode(errors="replace")
            )
        return [printable(f"Mistakes: {len(found):,} in {self._path}, the worst first")]

    def _pixels(self, sample: Array) -> Array:
        """Undo the data layer's mean, scale and order of channels."""
        normalizer, settings = Normalizer(self._source), self._source.transform_param
        pixels = sample / (settings.scale * np.reshape(settings.scale_value or [1], (-1, 1, 1)))
        pixels = (pixels + np.reshape(settings.mean_value or [0], (-1, 1, 1)))[:: -1 if settings.bgr2rgb else 1]
        if (mean := normalizer.mean_image) is not None:
            (top, left), (height, width) = np.subtract(mean.shape[2:], sample.shape[1:]) // 2, sample.shape[1:]
            pixels = pixels + mean[0, :, top : top + height, left : left + width]
        is_file = self._source.type == "ImageData"
        black, white = (0, 255) if is_file else value_range(pixels.round(3))
        is_rgb = self._image and self._image.rgb and not is_file
        return np.asarray((pixels[:: -1 if is_rgb else 1] - black) * (255 / (white - black or 1)))


def _worst(mistakes: list[Mistake], count: int) -> list[Mistake]:
    return heapq.nlargest(count, mistakes, key=lambda each: each[:2])


def _caption(mistake: Mistake) -> tuple[str, str, str]:
    """The sample's name loses the table that lists it, and all but one folder."""
    name = mistake.sample
    name = "/".join(name.split('"')[1].split("/")[-2:]) if name.startswith('"') else name.split(" of ")[0]
    return f"is {mistake.truth}", f"got {mistake.answer}", name
