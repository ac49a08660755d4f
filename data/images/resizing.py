"""The part of transform_param that treats each image alone: resizing, random boxes and rotation."""

import numpy as np

from ...common.limits import IMAGE_PIXELS
from ...proto import caffe_pb2 as pb
from ..order import Order
from ..source import Array, Images, Indices, Shape
from .resample import resize, resize_mask, rotate
from .settings import MAX_SIDE, crop_of, refusal, size_from, within

_MOST_ATTEMPTS = 1000
RESIZING = (
    *("resize_h", "resize_w", "shorter_side", "max_shorter_side", "antialias", "interpolation"),
    *("random_resized_crop", "random_resize_param", "random_aspect_ratio_param"),
)
"""The fields that say to what size an image goes, and how."""


class Resizer:
    """In TRAIN, a random box that fits becomes the crop. Otherwise the image takes a fixed size or shorter side."""

    def __init__(self, node: pb.NodeParameter, *, train: bool) -> None:
        self._node, settings = node, _from_intel(node.transform_param)
        self._crop, self.size = crop_of(node), size_from(node, "transform_param", "resize_h", "resize_w")
        self._settings, self._box = settings, None
        intel = settings.random_resize_param.resize_param, settings.random_aspect_ratio_param.resize_param
        self._modes = [mode for block in intel for mode in block.interp_mode] or [settings.interpolation]
        least = int(within(node, "shorter_side", settings.shorter_side, 0, MAX_SIDE))
        most = int(within(node, "max_shorter_side", settings.max_shorter_side or least, least, MAX_SIDE))
        if most and (self.size or not least):
            cause = "give either resize_h and resize_w, or shorter_side with perhaps max_shorter_side"
            raise refusal(node, "shorter_side", cause)
        if settings.HasField("random_resized_crop"):
            self._check_box(settings.random_resized_crop)
            self._box = settings.random_resized_crop if train else None
            if not most and self._crop:
                least = most = max(self._crop)
        self._sides = range(least, (most if train else least) + 1) if least else None
        self._rotation = within(node, "rotation", settings.rotation, 0, 180) * train
        self.resizes = bool(self.size or self._sides)
        self.active = self.resizes or bool(self._rotation)

    def apply(self, images: Images, order: Order, positions: Indices, *, masks: bool = False) -> Images:
        """`masks` go the way of the images at these positions, but their values are never mixed."""
        if not self.active:
            return images
        if self.resizes:
            modes = [self._modes[choice] for choice in order.choose("interpolation", positions, len(self._modes))]
            images = [
                self._resized(image, order, positions[i : i + 1], modes[i], mask=masks)
                for i, image in enumerate(images)
            ]
        if self._rotation:
            angles = order.uniform("rotation", positions, -self._rotation, self._rotation)
            images = [rotate(image, angle, mask=masks) for image, angle in zip(images, angles, strict=True)]
        return images

    def state_in(self, settings: pb.TransformationParameter) -> None:
        """Make `settings` resize as they did and then as this does in TEST, in one step."""
        if not self.resizes:
            return
        size = self.size
        if self._sides and settings.resize_h:
            size = _with_shorter_side((settings.resize_h, settings.resize_w), self._sides[0])
        for field in RESIZING:
            settings.ClearField(field)
        if size:
            settings.resize_h, settings.resize_w = size
        elif self._sides:
            settings.shorter_side = self._sides[0]
        for field in ("antialias", "interpolation"):
            if self._settings.HasField(field):
                setattr(settings, field, getattr(self._settings, field))

    def _resized(self, image: Array, order: Order, position: Indices, mode: int, *, mask: bool) -> Array:
        if self._settings.keep_crop_sized and image.shape[1:] == self._crop:
            return image
        if self._box and self._crop and (part := _random_box(image, self._box, order, position)) is not None:
            image, size = part, self._crop
        elif self.size:
            size = self.size
        else:
            assert self._sides
            side = self._sides[order.choose("side", position, len(self._sides)).item()]
            size = _with_shorter_side(image.shape[1:], side)
            IMAGE_PIXELS.check(size[0] * size[1], f"an image resized to {size[0]}x{size[1]}", at=self._node)
        if mask and mode != pb.ResizeParameter.NEAREST:
            return resize_mask(image, *size)
        return resize(image, *size, mode, antialias=self._settings.antialias)

    def _check_box(self, box: pb.RandomResizedCrop) -> None:
        node, block = self._node, "random_resized_crop"
        if not self._crop:
            raise refusal(node, block, f"{block} needs a size to resize its box to", fix="set crop_size")
        within(node, f"{block}.min_area", box.min_area, 0, within(node, f"{block}.max_area", box.max_area, 0, 1))
        most = within(node, f"{block}.max_aspect", box.max_aspect, 0.001, 1000)
        within(node, f"{block}.min_aspect", box.min_aspect, 0.001, most)
        within(node, f"{block}.attempts", box.attempts, 1, _MOST_ATTEMPTS)


def _with_shorter_side(size: Shape, side: int) -> tuple[int, int]:
    return size[0] * side // min(size), size[1] * side // min(size)


def _random_box(image: Array, box: pb.RandomResizedCrop, order: Order, position: Indices) -> Array | None:
    """The first of some random boxes that is smaller than the image both ways."""
    _, height, width = image.shape
    attempts = position * box.attempts + np.arange(box.attempts)
    areas = height * width * order.uniform("area", attempts, box.min_area, box.max_area)
    aspects = order.uniform("aspect", attempts, box.min_aspect, box.max_aspect)
    aspects = np.where(order.choose("upright", attempts, 2), 1 / aspects, aspects)
    for rows, columns in np.rint(np.sqrt([areas / aspects, areas * aspects])).astype(int).T.tolist():
        if 0 < rows < height and 0 < columns < width:
            top = order.choose("box top", position, height - rows + 1).item()
            left = order.choose("box left", position, width - columns + 1).item()
            return image[:, top : top + rows, left : left + columns]
    return None


def _from_intel(given: pb.TransformationParameter) -> pb.TransformationParameter:
    """The settings with Intel Caffe's two kinds of resizing also stated in our own fields."""
    settings = pb.TransformationParameter()
    if given.HasField("random_resize_param"):
        sizes = given.random_resize_param
        settings.shorter_side, settings.max_shorter_side = sizes.min_size or sizes.max_size, sizes.max_size
    if given.HasField("random_aspect_ratio_param"):
        intel, box = given.random_aspect_ratio_param, settings.random_resized_crop
        box.min_area, box.max_area, box.attempts = intel.min_area_ratio, intel.max_area_ratio, intel.max_attempt
        aspect = min(max(abs(intel.aspect_ratio_change), 1e-6), 1e6) ** 2
        box.min_aspect, box.max_aspect = sorted((aspect, 1 / aspect))
    settings.MergeFrom(given)
    return settings
