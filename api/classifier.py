"""pycaffe's Classifier."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..common.files import StrPath
from ..kernels.ir.layout import Array
from ..nets.net import Net
from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from . import io


class NetForImages(Net):
    """A deploy net whose first input takes images, with the `transformer` that prepares them."""

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        mean: ArrayLike | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, pb.TEST, pretrained_file)
        if not self.inputs or len(shape := self.blobs[name := self.inputs[0]].shape) != 4:
            fix = "give the deploy form of the net, or use: demitasse predict"
            raise DemitasseError("the net has no input of (N, C, H, W) images", at=model_file, fix=fix)
        self.transformer = io.Transformer({name: shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)

    def _score(self, images: Iterable[Array]) -> Array:
        """The first output for each image."""
        name = self.inputs[0]
        samples = np.array([self.transformer.preprocess(name, image) for image in images])
        return self.forward_all(None, **{name: samples})[self.outputs[0]]


class Classifier(NetForImages):
    """Resizes images to `image_dims`, by default the input's size, and classifies crops of them.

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
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims = np.array(self.blobs[self.inputs[0]].shape[2:])
        self.image_dims = self.crop_dims if image_dims is None or not len(image_dims) else image_dims

    def predict(self, inputs: Iterable[Array], oversample: bool = True) -> Array:
        """A row of scores for each (H, W, C) image: the mean over ten crops or, without `oversample`, the centre's."""
        images = (io.resize_image(image, self.image_dims) for image in inputs)
        if not oversample:
            return self._score(io.crop_at(image, self.crop_dims, 0.5, 0.5) for image in images)
        scores = self._score(io.oversample(images, self.crop_dims))
        return np.asarray(scores.reshape(len(scores) // 10, 10, -1).mean(axis=1))
