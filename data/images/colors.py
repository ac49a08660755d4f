"""The part of transform_param that changes values: colour jitter, the order of channels, the mean and the scale."""

import math

import numpy as np

from ...common.files import resolve_path
from ...proto import blob_to_array, read_binary
from ...proto import caffe_pb2 as pb
from ..numpy_files import read_npy
from ..order import Order
from ..source import Array, Indices, Shape
from .settings import refusal, within

# From blue, green and red to NTSC's brightness and its two axes of colour.
_TO_YIQ = np.array([[0.114, 0.587, 0.299], [-0.3213, -0.2746, 0.5959], [0.3112, -0.5227, 0.2115]])


def jitter(images: Array, settings: pb.ColorJitter, order: Order, positions: Indices) -> Array:
    """Vary brightness, contrast and, with three channels, saturation and hue. Bytes stay between 0 and 255."""

    def draw(name: str) -> Array:
        limit = getattr(settings, name)
        return order.uniform(name, positions, -limit, limit)

    brightness, contrast = 1 + draw("brightness"), 1 + draw("contrast")
    result, gray = images.astype(np.float32, order="C"), images.mean(axis=(2, 3))
    if images.shape[1] == 3:  # One colour matrix for each image.
        turn = (1 + draw("saturation")) * np.exp(2j * math.pi * draw("hue"))
        change = np.tile(np.eye(3), (len(images), 1, 1))
        change[:, 1:, 1:] = np.moveaxis(np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]), 2, 0)
        mix = (np.linalg.inv(_TO_YIQ) @ change @ _TO_YIQ).astype(np.float32)
        result = np.einsum("nij,njhw->nihw", mix, result, order="C")
        gray = 3 * gray * _TO_YIQ[0]
    result *= np.float32(brightness * contrast).reshape(-1, 1, 1, 1)
    result += np.float32(brightness * (1 - contrast) * gray.mean(axis=1)).reshape(-1, 1, 1, 1)
    return np.clip(result, 0, 255, out=result) if images.dtype == np.uint8 else result


def check_distortion(node: pb.NodeParameter) -> None:
    settings = node.transform_param.distort_param
    for field, value in settings.ListFields():
        within(node, f"distort_param.{field.name}", value, 0, 1 if field.name.endswith("prob") else 255)
    for name in ("contrast", "saturation"):
        lower, upper = getattr(settings, f"{name}_lower"), getattr(settings, f"{name}_upper")
        within(node, f"distort_param.{name}_lower", lower, 0, upper)


def distort(image: Array, settings: pb.DistortionParameter, draws: Array) -> Array:
    """Change the colours of one image of values from 0 to 255, as SSD does. `draws` are 13 numbers from 0 to 1."""
    numbers = iter(draws.tolist())

    def draw(probability: float, low: float, high: float, otherwise: float) -> float:
        chance, share = next(numbers), next(numbers)
        return low + share * (high - low) if chance < probability else otherwise

    brightness = draw(settings.brightness_prob, -settings.brightness_delta, settings.brightness_delta, 0)
    contrast = draw(settings.contrast_prob, settings.contrast_lower, settings.contrast_upper, 1)
    saturation = draw(settings.saturation_prob, settings.saturation_lower, settings.saturation_upper, 1)
    hue = draw(settings.hue_prob, -settings.hue_delta, settings.hue_delta, 0)
    before, after = (contrast, 1) if next(numbers) < 0.5 else (1, contrast)
    x = image.astype(np.float32, order="C")
    if brightness:
        np.clip(np.add(x, brightness, out=x), 0, 255, out=x)
    if before != 1:
        np.minimum(np.multiply(x, before, out=x), 255, out=x)
    if len(x) == 3 and (hue or saturation != 1):
        _change_hsv(x, saturation, hue / 180)
    if after != 1:
        np.minimum(np.multiply(x, after, out=x), 255, out=x)
    if len(x) == 3 and next(numbers) < settings.random_order_prob:
        x = x[np.argsort(list(numbers))]
    return np.rint(x, out=x).astype(image.dtype)


def _change_hsv(x: Array, saturation: float, turn: float) -> None:
    """Multiply the saturation of a BGR image and turn its hue by a share of the circle, in place."""
    value = x.max(0)
    chroma = np.maximum(value - x.min(0), 1e-6)
    np.subtract(value, x, out=x)
    x /= chroma  # Each channel now goes from 0, for the largest, to 1.
    if turn:
        blue, green, red = x
        # The hue, in sixths of the circle from cyan. On the way to red, one channel after another changes by 1.
        hue = np.copysign(1 + blue + green - red, green - blue)
        for plane, peak in zip(x, (1, -1, 3), strict=True):
            away = hue + (6 * turn - peak)
            np.abs(away - 6 * np.rint(away / 6), out=away)
            np.clip(away - 1, 0, 1, out=plane)
    x *= np.minimum(chroma * saturation, value)
    np.subtract(value, x, out=x)


class Normalizer:
    """Computes (x - mean) * scale, after reversing the channels if `bgr2rgb` is set."""

    def __init__(self, node: pb.NodeParameter, mean: Array | None = None) -> None:
        """Check the settings. `mean` is the content of mean_file, if that has been read before."""
        self._node, self._settings = node, (settings := node.transform_param)
        if settings.mean_file and settings.mean_value:
            raise refusal(node, "mean_value", "mean_file and mean_value are both given", fix="keep one of them")
        for name in ("scale", "scale_value", "mean_value"):
            if not np.isfinite(np.array(getattr(settings, name))).all():
                raise refusal(node, name, f"{name} is not a finite number")
        self._mean_values = np.array(settings.mean_value, np.float32).reshape(-1, 1, 1)
        self._scales = np.array(settings.scale_value or [1], np.float32).reshape(-1, 1, 1) * settings.scale
        self.mean_image = read_mean(node) if settings.mean_file and mean is None else mean
        """(1, C, H, W), with its channels in the stored order."""

    def check(self, shape: Shape, found: str) -> None:
        """Refuse settings that do not suit images that are cropped to this shape."""
        node, (channels, height, width) = self._node, shape
        for name in ("mean", "scale"):
            if (count := len(getattr(self._settings, f"{name}_value"))) not in (0, 1, channels):
                cause, fix = f"{count} {name} values do not suit the images", "give one, or one for each channel"
                raise refusal(node, f"{name}_value", cause, found=found, fix=fix)
        if self._settings.bgr2rgb and channels not in (1, 3):
            raise refusal(node, "bgr2rgb", "bgr2rgb needs images of three channels", found=found)
        if self.mean_image is not None:
            mean = self.mean_image.shape[1:]
            if mean[0] != channels or mean[1] < height or mean[2] < width:
                cause = f"the mean, of shape {mean}, does not suit the images"
                raise refusal(node, "mean_file", cause, found=found, fix="use the mean of these images, or mean_value")

    def apply(self, images: Array, mean: Array | None) -> Array:
        """Return normalised images as a new float32 array. `mean` is the part of the mean image under them."""
        channels = slice(None, None, -1 if self._settings.bgr2rgb else 1)
        result = images[:, channels].astype(np.float32, order="C")
        if mean is not None:
            result -= mean[:, channels]
        elif self._mean_values.size:
            result -= self._mean_values
        if (self._scales != 1).any():
            result *= self._scales
        return result


def read_mean(node: pb.NodeParameter, most_axes: int = 4) -> Array:
    """The content of mean_file, with a first axis of one and at least four in all."""
    path = resolve_path(node.transform_param.mean_file, node, "transform_param.mean_file")
    if path.suffix.lower() == ".npy":
        mean = read_npy(path)
    else:
        mean = blob_to_array(read_binary(path, pb.BlobProto, "mean"), at=path)
    if not 2 <= mean.ndim <= most_axes or (mean.ndim >= 4 and len(mean) != 1):
        raise refusal(node, "mean_file", "the mean is not one image", found=f"{path} has shape {mean.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.array(mean, np.float32, ndmin=4)
    if not np.isfinite(mean).all():
        raise refusal(node, "mean_file", f"{path} holds values that are not finite")
    return mean
