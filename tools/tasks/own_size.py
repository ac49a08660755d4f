"""Running a net on whole images of any size, and writing or scoring its answers at that size."""

import argparse
import copy
import itertools
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ...common.errors import DemitasseError, os_errors, printable
from ...common.files import read_bytes, write_atomically
from ...data import Preprocessor
from ...data.images.decoding import decode
from ...data.images.settings import crop_of
from ...data.preparation import gives_rgb
from ...kernels.ir.layout import Array, Shape
from ...nets.deploy.deploy_form import source_of
from ...nets.deploy.predictor import Predictor
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..image_preparation import prepared_images, preprocessor_for
from ..named_nets import TrainedModel
from ..output_names import check_folder_name
from ..predictions import FORMATS
from .base import Metrics
from .images import image_files
from .mistakes import Mistakes
from .spatial import source_for

_NO_FLAGS = dict.fromkeys(("resize", "rgb", "bgr", "range", "mean", "scale"))
_TILES_AT_ONCE = 8


class WholeImages:
    """A net that sees all of each image. One that was trained on crops sees it in overlapping tiles of their size."""

    def __init__(self, trained: TrainedModel, args: argparse.Namespace) -> None:
        self._trained, self._args = trained, args
        self._predictor: Predictor | None = None
        source = source_of(trained.spec)
        image = copy.deepcopy(preprocessor_for(trained, argparse.Namespace(**_NO_FLAGS | vars(args))).image)
        if image.transform.resize_param.resize_mode == pb.ResizeParameter.FIT_LARGE_SIZE_AND_PAD:
            fix = "stretch the images with resize_h and resize_w, or remove the net's task"
            raise DemitasseError("answers for a padded image cannot be put back on it", at=source, fix=fix)
        self._tile, self.rgb = crop_of(pb.NodeParameter(transform_param=image.transform)), gives_rgb(image)
        for field in ("crop_size", "crop_h", "crop_w", "pad"):
            image.transform.ClearField(field)
        self.prepare = Preprocessor(source, image)
        self.failed: list[str] = []

    def samples(self, files: list[str]) -> Iterator[tuple[str, Array, Array]]:
        """Each file that can be read, with its pixels in BGR and the sample for the net."""
        for file, sample in prepared_images(self.prepare, files, self.failed):
            yield file, decode(read_bytes(file, "image"), color=True, node=None, sample=f'"{file}"'), sample

    def answer(self, sample: Array) -> Array:
        """The net's answer for one sample, which must be of its size."""
        if self._tile not in (None, sample.shape[1:]):
            fix = "stretch the images with resize_h and resize_w, or remove the net's task"
            raise DemitasseError("the net sees only a crop of each image", at=source_of(self._trained.spec), fix=fix)
        return next(self._run([sample]))

    def maps(self, sample: Array, size: Shape) -> Iterator[Array]:
        """Each channel of the net's answer, stretched to this height and width."""
        maps = self.answer(sample) if self._tile in (None, sample.shape[1:]) else self._tiled(sample)
        if not np.isfinite(maps).all():
            raise DemitasseError("the net's answer is not finite", fix="check the weights")
        for plane in maps:
            yield np.asarray(Image.fromarray(plane).resize((size[1], size[0]), Image.Resampling.BILINEAR))

    def _tiled(self, sample: Array) -> Array:
        """Tiles overlap by a quarter, and fade into each other so that no seam shows."""
        assert self._tile
        (_, height, width), (rows, columns) = sample.shape, self._tile
        sample = np.pad(sample, [(0, 0), (0, max(rows - height, 0)), (0, max(columns - width, 0))], "symmetric")
        sides = zip(sample.shape[1:], self._tile, strict=True)
        corners = itertools.product(*([*range(0, own - x, x - x // 4), own - x] for own, x in sides))
        places = [np.s_[:, top : top + rows, left : left + columns] for top, left in corners]
        fade = np.outer(*(np.minimum(np.arange(x), np.arange(x)[::-1]) + 0.5 for x in self._tile)).astype(np.float32)
        total, weights = np.zeros(0, np.float32), np.zeros((1, *sample.shape[1:]), np.float32)
        for place, answer in zip(places, self._run([sample[place] for place in places]), strict=True):
            total = total if total.size else np.zeros((len(answer), *sample.shape[1:]), np.float32)
            total[place] += answer * fade
            weights[place] += fade
        return np.asarray(total / weights)[:, :height, :width]

    def _run(self, samples: Sequence[Array]) -> Iterator[Array]:
        if not self._predictor:
            size = min(self._args.batch_size or _TILES_AT_ONCE, len(samples))
            self._predictor = Predictor(self._trained.spec, samples[0].shape, size, None, self._args.engine)
            self._trained.load_into(self._predictor.net)
        return (answer for _, answer in self._predictor.run(enumerate(samples)))


def wants_values(args: argparse.Namespace, tables: Sequence[str] = ()) -> bool:
    """Whether `predict` is asked for a blob's own values. Files of the formats in `tables` get the answers instead."""
    if args.blob and not args.out:
        raise DemitasseError("--blob needs --out", fix="add --out FILE.npy")
    return bool(args.blob) or Path(args.out or "").suffix.lower() in {*FORMATS} - {".png", *tables}


class Results:
    """The files that `predict` writes for each image. --out is a folder, or a .png file for one image's first."""

    def __init__(self, args: argparse.Namespace, endings: Sequence[str], out: str | None) -> None:
        self.files, self._paths = image_files(args.images), dict[str, list[Path]]()
        if not out:
            return
        if out.lower().endswith(".png") and self.files[1:]:
            cause = f"a .png file holds the result for one image, not for {len(self.files)}"
            raise DemitasseError(cause, at=out, fix="name a folder")
        if not out.lower().endswith(".png"):
            check_folder_name(out, "the results for each image")
        base = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in self.files])
        owners = {os.path.realpath(file): file for file in self.files}
        for file in dict.fromkeys(self.files):
            stem = os.path.splitext(os.path.relpath(file, base))[0]
            paths = [Path(out)] if out.lower().endswith(".png") else [Path(out, stem + each) for each in endings]
            for path in paths:
                if other := owners.get(real := os.path.realpath(path)):
                    cause = f'the result for "{file}" would replace "{other}"'
                    raise DemitasseError(cause, at=path, fix="choose another --out, or rename the image")
                owners[real] = f"that for {file}"
            self._paths[file] = paths

    def write(self, file: str, *contents: Callable[[], bytes]) -> None:
        """Write an image's results, in the order of the endings, if --out asks for them."""
        for path, content in zip(self._paths.get(file, ()), contents, strict=False):
            with os_errors("cannot make the folder", at=path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content())
            print(f"wrote {printable(str(path))}", flush=True)


class FileMetrics(Metrics):
    """Scores what `predict` gives for each image of a test, against its label as that is stored."""

    def __init__(self, trained: TrainedModel, args: argparse.Namespace) -> None:
        self.trained, self._args = trained, args

    def start(self, net: Net) -> None:
        self.net, self._source = WholeImages(self.trained, self._args), source_for(source_of(self.trained.spec))

    @abstractmethod
    def judge(self, sample: Array, label: Array) -> tuple[float, str, str]:
        """Count one image. Return its error, and the truth and the answer in a few words."""

    def add(self, net: Net, mistakes: Mistakes | None) -> None:
        verdicts = []
        for index in next(iter(net.feeds.values())).last_samples().tolist():
            label = self._source.read(np.array([index]))[1][0][0]
            verdicts.append(self.judge(self.net.prepare(self._source.path(index)), label))
        if mistakes:
            mistakes.add(net, np.array([each[0] for each in verdicts]), lambda row: verdicts[row][1:])
