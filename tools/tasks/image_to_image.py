"""The task "image-to-image": each image is turned into another of its size, as in denoising."""

import argparse
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from ...cluster import World
from ...common.errors import DemitasseError
from ...data.images.decoding import encode
from ...data.images.settings import crop_of
from ...data.sources.folders import TARGETS, holds_pairs
from ...data.sources.mask_list import ImagePairs
from ...kernels.ir.layout import Array, Shape
from ...nets.zoo.heads import Backbone, restorer
from ...proto import caffe_pb2 as pb
from ..named_nets import TrainedModel
from .base import Metrics, Report
from .images import ImagePredictions
from .own_size import FileMetrics, Results, WholeImages, wants_values
from .spatial import Labelling, SpatialTask, all_samples
from .user_data import UserData

_CROP, _STEP = 64, 8
_MOST_DECIBELS = 100
"""What a perfect image scores, so that a mean can be taken."""


def _restored(net: WholeImages, sample: Array, size: Shape) -> Array:
    """The net's image, as gray or BGR bytes."""
    values = np.array(list(net.maps(sample, size)))[:: -1 if net.rgb else 1]
    return np.asarray(np.rint(values * 255).clip(0, 255), np.uint8)


class ImageMetrics(FileMetrics):
    """The mean over the images of the peak signal-to-noise ratio, 10 log10(255² / mean squared error)."""

    def __init__(self, trained: TrainedModel, args: argparse.Namespace) -> None:
        super().__init__(trained, args)
        self._ratios: list[float] = []

    def judge(self, sample: Array, label: Array) -> tuple[float, str, str]:
        error = float(np.mean(np.subtract(_restored(self.net, sample, label.shape[1:]), label, dtype=float) ** 2))
        self._ratios.append(min(10 * math.log10(255**2 / error), _MOST_DECIBELS) if error else _MOST_DECIBELS)
        return error, f"{label.shape[2]}x{label.shape[1]} pixels", f"{self._ratios[-1]:.1f} dB"

    def report(self, world: World, outputs: Mapping[str, Array]) -> Report:
        ratios = [each for part in world.gather(self._ratios) for each in part]
        mean = math.fsum(ratios) / len(ratios)
        line = f"PSNR of whole images: {mean:.2f} dB, from {min(ratios):.2f} to {max(ratios):.2f}"
        return Report(["", line], {"mean_psnr": mean})


class ImageToImage(SpatialTask):
    name, layer_type = "image-to-image", "PairData"

    def holds(self, path: Path) -> bool:
        return path.is_dir() and holds_pairs(path, TARGETS)

    def recognise(self, data: UserData) -> str | None:
        return "the images have targets" if self.holds(data.path) else None

    def inspect(self, layer: pb.NodeParameter) -> Labelling:
        found = [(target.shape[1:], (target == target[0]).all()) for _, target in all_samples(ImagePairs(layer))]
        if gray := all(is_gray for _, is_gray in found):
            layer.image_data_param.gray_targets = True

        def head(backbone: Backbone, transform: pb.TransformationParameter, shape: Shape) -> list[pb.NodeParameter]:
            gain = 1 / (255 * transform.scale * np.broadcast_to(transform.scale_value or 1, shape[:1]))
            bias = np.broadcast_to(transform.mean_value or 0, shape[:1]) / 255
            return restorer(backbone, 1 if gray else 3, gain.tolist(), bias.tolist())

        return Labelling(f"{'gray' if gray else 'colour'} images", head, np.array([size for size, _ in found]))

    def usual_size(self, sizes: Array) -> Shape:
        return (min(_CROP, max(int(sizes.min()) // _STEP, 1) * _STEP),) * 2

    def prepare(self, layer: pb.NodeParameter, size: Shape, sizes: Array, *, train: bool) -> None:
        """Noise and blur depend on the scale, so images are cropped and never resized."""
        if (least := sizes.min(0).tolist()) != np.maximum(least, size).tolist():
            cause, found = f"crops of {size[0]}x{size[1]} do not fit all images", f"as little as {least[0]}x{least[1]}"
            raise DemitasseError(cause, found=found, fix="give a smaller --size, or remove those images")
        layer.transform_param.crop_h, layer.transform_param.crop_w = size
        if train:
            layer.transform_param.mirror = True

    def test_layer(self, trained: TrainedModel, layer: pb.NodeParameter, data: Path) -> None:
        super().test_layer(trained, layer, data)
        layer.transform_param.pad = max(crop_of(layer) or [0]) // 2  # Other images may be smaller than the crop.

    def metrics(self, trained: TrainedModel, args: argparse.Namespace) -> Metrics:
        return ImageMetrics(trained, args)

    def predict(self, trained: TrainedModel, args: argparse.Namespace) -> int:
        if not args.out:
            raise DemitasseError("this model's answers are images", fix="add --out FOLDER, or --out FILE.png")
        if wants_values(args):
            ImagePredictions(trained, args).extract()
            return 0
        net, results = WholeImages(trained, args), Results(args, (".png",), args.out)
        for file, pixels, sample in net.samples(results.files):
            results.write(file, partial(encode, _restored(net, sample, pixels.shape[1:]), lossy=False))
        return 1 if net.failed else 0


TASK = ImageToImage()
