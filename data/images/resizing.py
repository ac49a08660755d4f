"""The part of transform_param that treats each image alone: resizing, random boxes and rotation."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from PIL import Image

from ...common.errors import DemitasseError
from ...common.limits import IMAGE_PIXELS
from ...kernels.ops.image_resizing import Taps, resize_bytes
from ...proto import caffe_pb2 as pb
from ..order import Order, between
from ..source import Array, Images, Indices, Shape
from .interleaved import as_picture, to_array
from .settings import MAX_SIDE, crop_of, refusal, size_from, within

_MOST_ATTEMPTS = 1000
RESIZING = (
    *("resize_h", "resize_w", "shorter_side", "max_shorter_side", "antialias", "interpolation"),
    *("random_resized_crop", "random_resize_param", "random_aspect_ratio_param", "resize_param"),
)
"""The fields that say to what size an image goes, and how."""

_SCALE_RATIOS = 1, 0.875, 0.75, 0.66
_QUARTERS = (0, 0), (0, 4), (4, 0), (4, 4), (2, 2), (0, 2), (4, 2), (2, 0), (2, 4), (1, 1), (1, 3), (3, 1), (3, 3)
"""The places of `fix_crop`, in quarters of the room that a box has: the corners, the centre, and then the others."""
_Mode = pb.ResizeParameter
_PADDING: dict[int, Literal["reflect", "edge"]] = {_Mode.MIRRORED: "reflect", _Mode.REPEAT_NEAREST: "edge"}


class Resizer:
    """Resizes each image: in TRAIN a random box to the crop, or else the whole to a size or a shorter side."""

    def __init__(self, node: pb.NodeParameter, *, train: bool) -> None:
        self._node, settings = node, _from_intel(node.transform_param)
        self._crop, self.size = crop_of(node), size_from(node, "transform_param", "resize_h", "resize_w")
        self._settings, self._box = settings, None
        forks = settings.random_resize_param, settings.random_aspect_ratio_param, settings
        self._modes = [mode for block in forks for mode in block.resize_param.interp_mode] or [settings.interpolation]
        if settings.HasField("resize_param"):
            if self.size or settings.shorter_side:
                raise refusal(node, "resize_param", "the size is given twice", fix="keep only resize_param")
            self.size = size_of(node, "transform_param.resize_param")
        self.is_exact = settings.resize_param.resize_mode != _Mode.FIT_SMALL_SIZE
        """Whether every image gets `size`, if there is one, and none a larger."""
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
        self._cuts = (settings.multi_scale or settings.fix_crop) and train
        if self._cuts and (self._box or not self._crop):
            name = "multi_scale" if settings.multi_scale else "fix_crop"
            raise refusal(node, name, f"{name} needs a crop_size, and no random_resized_crop")
        for ratio in settings.scale_ratios:
            within(node, "scale_ratios", ratio, 0.01, 1)
        self.active = self.resizes or self._cuts or bool(self._rotation)

    def apply(self, images: Images, order: Order, positions: Indices, *, masks: bool = False) -> Images:
        """Resize and rotate the images at these positions. `masks` move alike, but their values are never mixed."""
        if not self.active:
            return images
        if self.resizes:
            modes = self.modes(order, positions)
            images = [
                self.padded(self._resized(image, order, positions[i : i + 1], modes[i], mask=masks), mask=masks)
                for i, image in enumerate(images)
            ]
        if self._cuts:
            images = [self._cut(image, order, positions[i : i + 1], mask=masks) for i, image in enumerate(images)]
        if self._rotation:
            angles = self.angles(order, positions)
            images = [rotate(image, angle, mask=masks) for image, angle in zip(images, angles, strict=True)]
        return images

    def angles(self, order: Order, positions: Indices) -> Array:
        """The degrees by which each image is turned."""
        return order.uniform("rotation", positions, -self._rotation, self._rotation)

    def random_box(self, size: Shape, order: Order, position: Indices) -> tuple[int, int, int, int] | None:
        """The left, top, right and bottom of the part of an image that `random_resized_crop` takes, if any."""
        keeps = self._settings.keep_crop_sized and size == self._crop
        return _random_box(size, self._box, order, position.item()) if self._box and not keeps else None

    def modes(self, order: Order, positions: Indices) -> list[int]:
        """The interpolation of each image."""
        if len(self._modes) == 1:
            return [self._modes[0]] * len(positions)
        return [self._modes[choice] for choice in order.choose("interpolation", positions, len(self._modes))]

    def size_for(self, size: Shape, order: Order, position: Indices) -> tuple[int, int]:
        """The height and width to which a whole image of this size goes, before any padding."""
        if self.size:
            size = fitted(size, self.size, self._settings.resize_param.resize_mode)
        elif self._sides:
            size = _with_shorter_side(size, self._sides[order.draw("side", position.item()) % len(self._sides)])
        IMAGE_PIXELS.check(size[0] * size[1], f"an image resized to {size[0]}x{size[1]}", at=self._node)
        return size[0], size[1]

    def padded(self, image: Array, *, mask: bool = False) -> Array:
        """A resized image, in the centre of the whole size if `resize_param` asks for that."""
        settings = self._settings.resize_param
        if not self.size or settings.resize_mode != _Mode.FIT_LARGE_SIZE_AND_PAD:
            return image
        (top, left), (rows, columns) = (room := np.subtract(self.size, image.shape[1:])) // 2, image.shape[1:]
        if settings.pad_mode in _PADDING:
            return np.pad(image, [(0, 0), (top, room[0] - top), (left, room[1] - left)], _PADDING[settings.pad_mode])
        if len(values := [0] if mask else settings.pad_value or [0]) not in (1, len(image)):
            cause, fix = f"{len(values)} values do not suit {len(image)} channels", "give one, or one for each channel"
            raise refusal(self._node, "resize_param.pad_value", cause, fix=fix)
        whole = canvas(image, self.size, values)
        whole[:, top : top + rows, left : left + columns] = image
        return whole

    def state_in(self, settings: pb.TransformationParameter) -> None:
        """Change `settings` to do, in one resizing, what they did followed by what this resizer does in TEST."""
        if not self.resizes:
            return
        size = self.size
        if self._sides and settings.resize_h:
            size = _with_shorter_side((settings.resize_h, settings.resize_w), self._sides[0])
        for field in RESIZING:
            settings.ClearField(field)
        if self._settings.resize_param.resize_mode != _Mode.WARP:
            settings.resize_param.CopyFrom(self._settings.resize_param)
        elif size:
            settings.resize_h, settings.resize_w = size
        elif self._sides:
            settings.shorter_side = self._sides[0]
        for field in ("antialias", "interpolation"):
            if self._settings.HasField(field):
                setattr(settings, field, getattr(self._settings, field))
        for mode in self._settings.resize_param.interp_mode[:1]:
            settings.interpolation = mode

    def _resized(self, image: Array, order: Order, position: Indices, mode: int, *, mask: bool) -> Array:
        if self._settings.keep_crop_sized and image.shape[1:] == self._crop:
            return image
        if self._crop and (box := self.random_box(image.shape[1:], order, position)):
            image, size = image[:, box[1] : box[3], box[0] : box[2]], self._crop
        else:
            size = self.size_for(image.shape[1:], order, position)
        if mask and mode != pb.ResizeParameter.NEAREST:
            return resize_mask(image, *size)
        return resize(image, *size, mode, antialias=self._settings.antialias)

    def _cut(self, image: Array, order: Order, position: Indices, *, mask: bool) -> Array:
        """TSN's crop: a box of one of a few sizes, perhaps at one of a few places, resized to the crop."""
        settings, crop = self._settings, np.array(self._crop)
        size = crop
        if settings.multi_scale:
            sides = (min(image.shape[1:]) * np.array(settings.scale_ratios or _SCALE_RATIOS, np.float32)).astype(int)
            pairs = np.argwhere(np.abs(np.subtract(*np.indices([len(sides)] * 2))) <= settings.max_distort)
            size = sides[pairs[order.choose("scales", position, len(pairs)).item()]].clip(1)
            size = np.where((np.abs(size - crop) < 3) & (crop <= image.shape[1:]), crop, size)
        if (room := image.shape[1:] - size).min() < 0:
            return image  # The transform refuses it by name.
        if settings.fix_crop:
            places = _QUARTERS if settings.more_fix_crop else _QUARTERS[:5]
            top, left = room // 4 * places[order.choose("place", position, len(places)).item()]
        else:
            top, left = (order.choose(side, position, room[k] + 1).item() for k, side in enumerate(("top", "left")))
        part = image[:, top : top + size[0], left : left + size[1]]
        return resize_mask(part, *crop) if mask else resize(part, *crop)

    def _check_box(self, box: pb.RandomResizedCrop) -> None:
        node, block = self._node, "random_resized_crop"
        if not self._crop:
            raise refusal(node, block, f"{block} needs a size to resize its box to", fix="set crop_size")
        within(node, f"{block}.min_area", box.min_area, 0, within(node, f"{block}.max_area", box.max_area, 0, 1))
        most = within(node, f"{block}.max_aspect", box.max_aspect, 0.001, 1000)
        within(node, f"{block}.min_aspect", box.min_aspect, 0.001, most)
        within(node, f"{block}.attempts", box.attempts, 1, _MOST_ATTEMPTS)


def size_of(node: pb.NodeParameter, block: str) -> tuple[int, int]:
    """The height and width in a resize_param, which must be there."""
    if size := size_from(node, block, "height", "width"):
        return size
    raise DemitasseError("resize_param needs a height and a width", at=node, field=block)


def fitted(size: Shape, frame: tuple[int, int], resize_mode: int) -> tuple[int, int]:
    """The size that an image gets for a frame: the frame's own, or in proportion so as to cover it or to fit in it."""
    if resize_mode == _Mode.WARP:
        return frame
    if (size[1] * frame[0] > size[0] * frame[1]) == (resize_mode == _Mode.FIT_SMALL_SIZE):
        return frame[0], size[1] * frame[0] // size[0] or 1
    return size[0] * frame[1] // size[1] or 1, frame[1]


def canvas(like: Array, size: Shape, colour: Sequence[float]) -> Array:
    """An image of one colour, with the channels and the type of another."""
    values = np.clip(np.rint(colour), 0, 255) if like.dtype == np.uint8 else np.array(colour)
    return np.full((len(like), *size), values.astype(like.dtype)[:, None, None])


def _with_shorter_side(size: Shape, side: int) -> tuple[int, int]:
    return size[0] * side // min(size), size[1] * side // min(size)


def _random_box(
    size: Shape, box: pb.RandomResizedCrop, order: Order, position: int
) -> tuple[int, int, int, int] | None:
    """The first of some random boxes that is smaller than the image both ways."""
    height, width = map(int, size)
    for attempt in range(position * box.attempts, (position + 1) * box.attempts):
        area = height * width * between(order.draw("area", attempt), box.min_area, box.max_area)
        aspect = between(order.draw("aspect", attempt), box.min_aspect, box.max_aspect)
        aspect = 1 / aspect if order.draw("upright", attempt) % 2 else aspect
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows < height and 0 < columns < width:
            top = order.draw("box top", position) % (height - rows + 1)
            left = order.draw("box left", position) % (width - columns + 1)
            return left, top, left + columns, top + rows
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


def _cubic(x: Array) -> Array:
    """Keys's kernel with a = -0.75, as in OpenCV."""
    return np.where(x < 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (((x - 5) * x + 8) * x - 4))


# Caffe's data needs OpenCV's results. SciPy, scikit-image and Pillow have neither its cubic nor its Lanczos kernel.
# The radius of each kernel, and its weight at a distance.
_KERNELS: dict[int, tuple[int, Callable[[Array], Array]]] = {
    _Mode.LINEAR: (1, lambda x: 1 - x),
    _Mode.CUBIC: (2, _cubic),
    _Mode.LANCZOS4: (4, lambda x: np.sinc(x) * np.sinc(x / 4)),
}
_PILLOW_FILTERS = {_Mode.LINEAR: "BILINEAR", _Mode.CUBIC: "BICUBIC", _Mode.LANCZOS4: "LANCZOS", _Mode.AREA: "BOX"}


def resize(image: Array, height: int, width: int, mode: int = _Mode.LINEAR, *, antialias: bool = False) -> Array:
    """Resize as OpenCV does, with half-pixel centres and no smoothing; or, with `antialias`, as Pillow does."""
    _, rows, columns = image.shape
    if (rows, columns) == (height, width):
        return image
    if mode == _Mode.NEAREST:
        return image[:, np.arange(height)[:, None] * rows // height, np.arange(width) * columns // width]
    if antialias or mode == _Mode.AREA:
        method = Image.Resampling[_PILLOW_FILTERS[mode]]  # type: ignore[index]
        return _each_channel(image, lambda plane: plane.resize((width, height), method))
    down, across = _taps(rows, height, mode), _taps(columns, width, mode)
    rows_first = height * columns <= rows * width  # The smaller intermediate.
    if image.dtype == np.uint8:
        return resize_bytes(image, down, across, rows_first=rows_first)
    if rows_first:
        return _interpolate(_interpolate(image, 1, down), 2, across)
    return _interpolate(_interpolate(image, 2, across), 1, down)


def resize_mask(mask: Array, height: int, width: int) -> Array:
    """Take the value under the centre of each new pixel, so that no two are mixed and none shifts."""
    _, rows, columns = mask.shape
    down, across = (2 * np.arange(new) + 1 for new in (height, width))
    return mask[:, down[:, None] * rows // (2 * height), across * columns // (2 * width)]


def rotate(image: Array, degrees: float, *, mask: bool = False) -> Array:
    """Turn anticlockwise about the centre: bilinearly, unless it is a mask. The size stays, and the corners are 0."""
    method = Image.Resampling.NEAREST if mask else Image.Resampling.BILINEAR
    return _each_channel(image, lambda plane: plane.rotate(degrees, method))


def _each_channel(image: Array, change: Callable[[Image.Image], Image.Image]) -> Array:
    if (picture := as_picture(image)) is not None:
        return to_array(change(picture))
    planes = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
    return np.stack([np.asarray(change(Image.fromarray(plane))) for plane in planes])


@functools.lru_cache(1024)  # Random boxes have some hundreds of lengths.
def _taps(extent: int, count: int, mode: int) -> Taps:
    """What each of `count` new pixels takes from `extent` old ones."""
    radius, kernel = _KERNELS[mode]
    places = (np.arange(count) + 0.5) * extent / count - 0.5
    taps = np.floor(places).astype(np.int64) + np.arange(1 - radius, radius + 1)[:, None]
    weights = kernel(np.abs(taps - places))
    return Taps(taps.clip(0, extent - 1).T, (weights / weights.sum(axis=0)).T)


def _interpolate(image: Array, axis: int, taps: Taps) -> Array:
    weights = taps.weights.T.reshape(-1, len(taps.weights), *[1] * (2 - axis))
    terms = (image.take(tap, axis) * weight for tap, weight in zip(taps.places.T, weights, strict=True))
    return np.asarray(functools.reduce(operator.iadd, terms), np.float32)
