"""pycaffe's Classifier and Detector: deploy nets that prepare their own images."""

import importlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError
from ..common.files import StrPath
from ..kernels.ir.layout import Array
from ..nets.net import Net
from ..proto import caffe_pb2 as pb
from . import io


class NetForImages(Net):
    """A deploy net whose first input takes images, with the `transformer` that prepares them."""

    def __init__(self, model_file: StrPath, pretrained_file: StrPath, **steps: object) -> None:
        """Each of `steps` that is not None goes to the transformer's setter of its name."""
        super().__init__(model_file, pb.TEST, pretrained_file)
        if not self.inputs or len(shape := self.blobs[name := self.inputs[0]].shape) != 4:
            fix = "give the deploy form of the net, or use: demitasse predict"
            raise DemitasseError("the net has no input of (N, C, H, W) images", at=model_file, fix=fix)
        self.transformer = io.Transformer({name: shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        for step, value in steps.items():
            if value is not None:
                getattr(self.transformer, f"set_{step}")(name, value)

    def _score(self, images: Iterable[Array]) -> Array:
        """Run the net on the images, and return its first output for each."""
        name = self.inputs[0]
        samples = np.array([self.transformer.preprocess(name, image) for image in images])
        return self.forward_all(None, **{name: samples})[self.outputs[0]]


class Classifier(NetForImages):
    """A net that classifies crops of images, after resizing them to `image_dims` (by default the input's size).

    The other arguments are those of `io.Transformer`'s setters.
    """

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        image_dims: Sequence[int] | Array | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        steps = {"mean": mean, "input_scale": input_scale, "raw_scale": raw_scale, "channel_swap": channel_swap}
        super().__init__(model_file, pretrained_file, **steps)
        self.crop_dims = np.array(self.blobs[self.inputs[0]].shape[2:])
        self.image_dims = self.crop_dims if image_dims is None or not len(image_dims) else image_dims

    def predict(self, inputs: Iterable[Array], oversample: bool = True) -> Array:
        """A row of scores for each (H, W, C) image: the mean over ten crops or, without `oversample`, the centre's."""
        images = (io.resize_image(image, self.image_dims) for image in inputs)
        if not oversample:
            return self._score(io.crop_at(image, self.crop_dims, 0.5, 0.5) for image in images)
        scores = self._score(io.oversample(images, self.crop_dims))
        return np.asarray(scores.reshape(len(scores) // 10, 10, -1).mean(axis=1))


class Detector(NetForImages):
    """Classifies windows of images, as R-CNN does. A window is (top, left, bottom, right) in pixels.

    With `context_pad`, each window grows until its surroundings fill that many pixels at each edge of the net's input.
    The other arguments are those of `io.Transformer`'s setters.
    """

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        steps = {"mean": mean, "input_scale": input_scale, "raw_scale": raw_scale, "channel_swap": channel_swap}
        super().__init__(model_file, pretrained_file, **steps)
        self.configure_crop(context_pad)

    def detect_windows(self, images_windows: Iterable[tuple[StrPath, Iterable[ArrayLike]]]) -> list[dict[str, Any]]:
        """Classify the windows of each image file, giving a "filename", "window" and "prediction" for each."""
        detections: list[dict[str, Any]] = []
        crops = []
        for filename, windows in images_windows:
            image = io.load_image(filename, color=self.crop_dims[2] != 1)
            for window in windows:
                crops.append(self.crop(image, window))
                detections.append({"window": window, "filename": filename})
        scores = self._score(crops) if crops else ()
        return [found | {"prediction": score} for found, score in zip(detections, scores, strict=True)]

    def detect_selective_search(self, image_fnames: Iterable[StrPath]) -> list[dict[str, Any]]:
        """Classify windows proposed by the MATLAB selective search that pycaffe uses, which you install."""
        try:
            search = importlib.import_module("selective_search_ijcv_with_python")
        except ImportError as error:
            fix = "install it, or pass windows from elsewhere to detect_windows"
            raise DemitasseError(f"cannot run selective search: {error}", fix=fix) from None
        files = [os.path.abspath(name) for name in image_fnames]
        return self.detect_windows(zip(files, search.get_windows(files, cmd="selective_search_rcnn"), strict=True))

    def configure_crop(self, context_pad: int | None) -> None:
        """Set the amount of context. Where it lies outside an image, it is filled with the mean."""
        name, transformer = self.inputs[0], self.transformer
        channels, height, width = self.blobs[name].shape[1:]
        if context_pad and not 0 < 2 * context_pad < min(height, width):
            raise DemitasseError(f"a context_pad of {context_pad} does not suit an input of {height}x{width}")
        self.context_pad, self.crop_dims = context_pad, np.array([height, width, channels])
        self.crop_mean = transformer.deprocess(name, np.zeros((channels, height, width), np.float32))

    def crop(self, im: Array, window: ArrayLike) -> Array:
        """The window of an (H, W, C) image. With context, it comes at the size of the net's input."""
        corners = np.asarray(window, float).reshape(2, 2)
        if not self.context_pad:
            return _cut(im, corners)
        size = self.crop_dims[:2]
        half = (corners[1] - corners[0] + 1) / 2
        reach = half * size / (size - 2 * self.context_pad)
        grown = np.round(corners[0] + half + [-reach, reach])
        inside = grown.clip(0, im.shape[:2])
        zoom = size / (grown[1] - grown[0] + 1)
        start = np.round((inside[0] - grown[0]) * zoom).astype(int)
        stop = np.minimum(start + np.round((inside[1] - inside[0] + 1) * zoom).astype(int), size)
        crop = self.crop_mean.copy()
        crop[start[0] : stop[0], start[1] : stop[1]] = io.resize_image(_cut(im, inside), stop - start)
        return crop


def _cut(image: Array, corners: Array) -> Array:
    top, left, bottom, right = corners.clip(0).astype(int).flat
    if not (part := image[top:bottom, left:right]).size:
        found = f"(top, left, bottom, right) = ({top}, {left}, {bottom}, {right}) in an image of {image.shape[:2]}"
        raise DemitasseError("a window holds no pixels", found=found)
    return part
