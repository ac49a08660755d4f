"""What a model expects of its images, as a data layer's `transform_param`. Our layers give BGR pixels of 0 to 255."""

import copy
from collections.abc import Sequence

from ....common.errors import DemitasseError
from ....kernels.ir.layout import Shape
from ....proto import caffe_pb2 as pb

_IMAGENET = {3: ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), 1: ((0.449,), (0.226,))}
"""By the number of channels: the means and deviations of nearly all of PyTorch's pretrained models."""


def for_photos(shape: Shape, crop_share: float = 0.875) -> pb.TransformationParameter:
    """torchvision's usual treatment: RGB, shrunk smoothly, cut to the middle, and normalised as for ImageNet."""
    channels, height, width = shape
    transform = pb.TransformationParameter(antialias=True, bgr2rgb=True if channels == 3 else None)
    if height == width:
        transform.crop_size, transform.shorter_side = height, int(height / crop_share)
    normalize(transform, channels, *_IMAGENET[channels])
    return fitted(transform, shape)


def normalize(
    transform: pb.TransformationParameter, channels: int, mean: Sequence[float] = (), deviation: Sequence[float] = ()
) -> None:
    """Set the means and deviations that are given, which are for pixels of 0 to 1 in the model's channel order."""
    if {len(mean), len(deviation)} - {0, 1, channels}:
        expected = f"one, or {channels}: one for each channel"
        raise DemitasseError("wrong number of means or deviations", expected=expected)
    if mean:
        transform.ClearField("mean_file")
        transform.mean_value[:] = [255 * each for each in mean]
    if deviation:
        transform.ClearField("scale")
        transform.scale_value[:] = [1 / (255 * each) for each in deviation]


def fitted(transform: pb.TransformationParameter, shape: Shape) -> pb.TransformationParameter:
    """Return a copy of the transform that resizes any image to this shape, if it left that to the data."""
    transform, (_, height, width) = copy.deepcopy(transform), shape
    crop = transform.crop_size or transform.crop_h, transform.crop_size or transform.crop_w
    if crop == (height, width):
        if not (transform.shorter_side or transform.resize_h):
            transform.shorter_side, transform.antialias = max(crop), True
    elif (transform.resize_h, transform.resize_w, *crop) != (height, width, 0, 0):
        for field in ("crop_size", "crop_h", "crop_w", "shorter_side"):
            transform.ClearField(field)
        transform.resize_h, transform.resize_w, transform.antialias = height, width, True
    return transform


def uncropped(transform: pb.TransformationParameter, shape: Shape) -> pb.TransformationParameter:
    """Return a copy of the transform that stretches the whole image to this shape, and so is never augmented."""
    transform = copy.deepcopy(transform)
    for field in ("crop_size", "crop_h", "crop_w", "shorter_side"):
        transform.ClearField(field)
    return fitted(transform, shape)


def augmented(transform: pb.TransformationParameter) -> pb.TransformationParameter:
    """Return a copy of the transform for training, with random crops and mirroring if it crops photos."""
    transform = copy.deepcopy(transform)
    if transform.crop_size and not transform.mean_file:
        transform.mirror, transform.random_resized_crop.min_area = True, 0.35
    return transform


def order_channels(transform: pb.TransformationParameter, *, rgb: bool) -> None:
    """Make the transform give RGB or BGR. Each colour keeps its mean and deviation."""
    if transform.bgr2rgb != rgb:
        transform.bgr2rgb = rgb
        transform.mean_value.reverse()
        transform.scale_value.reverse()


def describe(
    transform: pb.TransformationParameter, shape: Shape, values: tuple[float, float] = (0, 255), *, gray: bool = False
) -> str:
    """Describe the preprocessing in one line, for whoever must repeat it elsewhere."""

    def numbers(values: Sequence[float]) -> str:
        return "(" + ", ".join(f"{value:.6g}" for value in values) + ")"

    steps = [{1: "gray", 3: "RGB" if transform.bgr2rgb else "BGR"}.get(shape[0], f"{shape[0]} channels")]
    steps = ["gray in three channels"] if gray else steps
    steps += [f"shorter side {transform.shorter_side}"] * bool(transform.shorter_side)
    if (fit := transform.resize_param).height:
        how = "cover" if fit.resize_mode == fit.FIT_SMALL_SIZE else "fit, centred and padded, in"
        steps += [f"resized in proportion to {how} {fit.height}x{fit.width}"]
    cropped = bool(transform.crop_size or transform.crop_h)
    steps += [f"resized to {transform.resize_h}x{transform.resize_w}"] * bool(cropped and transform.resize_h)
    steps += [f"{transform.pad} black pixels added on each side"] * bool(transform.pad and cropped)
    steps += ["the middle " * cropped + "x".join(map(str, shape[1:]))]
    steps += [f"{values[0]:.4g} to {values[1]:.4g}"]
    if transform.mean_file or transform.mean_value:
        steps += [f"minus {transform.mean_file or numbers(transform.mean_value)}"]
    if (scales := [transform.scale * each for each in transform.scale_value or [1]]) != [1]:
        steps += [f"times {numbers(scales)}"]
    return ", ".join(steps)
