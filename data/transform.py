"""transform_param: crop, subtract the mean, scale and mirror, a whole batch at a time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..proto import DemitasseError, blob_to_array, locate, notice, read_binary, resolve_path
from ..proto import caffe_pb2 as pb
from .order import Order
from .source import Array, Indices


class Transform:
    """(crop(x) - crop(mean)) * scale. Crops are random in training and centred in testing.

    As in Caffe, `mirror` flips half of the samples in both phases.
    """

    def __init__(self, node: pb.NodeParameter, *, train: bool) -> None:
        self._node, self._train = node, train
        self._settings = settings = node.transform_param
        if settings.force_color and settings.force_gray:
            raise self._error("force_color", "force_color and force_gray are both set", fix="keep one of them")
        if settings.mean_file and settings.mean_value:
            raise self._error("mean_value", "mean_file and mean_value are both given", fix="keep one of them")
        self._mean_values = np.array(settings.mean_value, np.float32).reshape(-1, 1, 1)
        self._mean_image = self._read_mean() if settings.mean_file else None

    def shape_for(self, shape: tuple[int, ...], sample: str) -> tuple[int, ...]:
        """Check that a sample of this CHW shape can be transformed, and return the shape that it will have."""
        channels, height, width = shape
        crop = self._settings.crop_size
        found = f"{sample} is {shape} (C, H, W)"
        if crop > min(height, width):
            raise self._error("crop_size", f"crop_size {crop} is larger than an image", found=found)
        if len(self._mean_values) not in (0, 1, channels):
            cause = f"{len(self._mean_values)} mean values do not suit the images"
            raise self._error("mean_value", cause, found=found, fix="give one mean_value, or one for each channel")
        result = (channels, crop or height, crop or width)
        if self._mean_image is not None and (mean := self._mean_image.shape[1:]) != shape:
            if mean[0] != channels or mean[1] < result[1] or mean[2] < result[2]:
                cause = f"the mean, of shape {mean}, does not suit the images"
                raise self._error("mean_file", cause, found=found, fix="use the mean of these images, or mean_value")
            self._warn("mean_file", f"the mean is {mean[1]}x{mean[2]}, unlike the images; its centre is used")
        if (self._settings.force_color and channels != 3) or (self._settings.force_gray and channels != 1):
            name = "force_color" if self._settings.force_color else "force_gray"
            self._warn(name, f"{name} has no effect: it applies only to encoded records of a database")
        return result

    def apply(self, images: Array, order: Order, positions: Indices) -> Array:
        """Transform NCHW images whose shape passed `shape_for`, giving a new float32 array."""
        settings, mean = self._settings, self._mean_image
        _, _, height, width = images.shape
        size = (settings.crop_size or height, settings.crop_size or width)
        if mean is not None and mean.shape[2:] != (height, width):
            mean = _centre(mean, size)
        if self._train and size != (height, width):
            top = order.choose("top", positions, height - size[0] + 1)
            left = order.choose("left", positions, width - size[1] + 1)
            images = sliding_window_view(images, size, (2, 3))[np.arange(len(images)), :, top, left]
            if mean is not None and mean.shape[2:] != size:
                mean = sliding_window_view(mean, size, (2, 3))[0, :, top, left]
        result = _centre(images, size).astype(np.float32, order="C")
        if mean is not None:
            result -= _centre(mean, size)
        elif self._mean_values.size:
            result -= self._mean_values
        if settings.scale != 1:
            result *= settings.scale
        if settings.mirror:
            flipped = np.flatnonzero(order.choose("mirror", positions, 2))
            result[flipped] = result[flipped, :, :, ::-1]
        return result

    def _read_mean(self) -> Array:
        path = resolve_path(self._settings.mean_file, self._node, "transform_param.mean_file")
        mean = blob_to_array(read_binary(path, pb.BlobProto, "mean"), at=path)
        if mean.ndim not in (2, 3, 4) or (mean.ndim == 4 and len(mean) != 1):
            raise self._error("mean_file", "the mean is not one image", found=f"{path} has shape {mean.shape}")
        return np.array(mean, np.float32, ndmin=4)

    def _error(self, field: str, cause: str, *, found: str | None = None, fix: str | None = None) -> DemitasseError:
        return DemitasseError(cause, at=self._node, field=f"transform_param.{field}", found=found, fix=fix)

    def _warn(self, field: str, text: str) -> None:
        notice(locate(text, at=self._node, field=f"transform_param.{field}"))


def _centre(images: Array, size: tuple[int, int]) -> Array:
    top, left = (images.shape[2] - size[0]) // 2, (images.shape[3] - size[1]) // 2
    return images[:, :, top : top + size[0], left : left + size[1]]
