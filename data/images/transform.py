"""The part of transform_param that treats a whole batch at a time: pad, crop, change the values, and mirror."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...common.errors import DemitasseError, locate, notice
from ...proto import caffe_pb2 as pb
from ..order import Order
from ..source import Array, Images, Indices, Shape
from .colors import Normalizer, jitter
from .erasing import check_erasing, erase
from .resizing import Resizer
from .settings import MAX_SIDE, crop_of, refusal, warn, within

# The test views, in halves of the room that the crop has: the centre, then the corners. Each is followed by its mirror.
_VIEWS = np.repeat([(1, 1), (0, 0), (0, 2), (2, 0), (2, 2)], 2, axis=0)
FOR_BOXES = "distort_param", "expand_param", "emit_constraint"


class Transform:
    """Computes (crop(x) - crop(mean)) * scale, with random crops in training and centred ones in testing.

    As in Caffe, `mirror` flips half of the samples in both phases.
    """

    def __init__(self, node: pb.NodeParameter, *, train: bool, mean: Array | None = None) -> None:
        self._node, self._train = node, train
        self._settings = settings = node.transform_param
        if settings.force_color and settings.force_gray:
            raise refusal(node, "force_color", "force_color and force_gray are both set", fix="keep one of them")
        self._crop, self._pad = crop_of(node), int(within(node, "pad", settings.pad, 0, MAX_SIDE // 2))
        within(node, "test_views", settings.test_views, 1, len(_VIEWS))
        self.views = 1 if train else settings.test_views
        self.moves = bool(self._crop or self._pad or settings.mirror or self.views > 1)
        """Whether pixels may change their places."""
        for name, most in {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0.5}.items():
            within(node, f"color_jitter.{name}", getattr(settings.color_jitter, name), 0, most)
        check_erasing(node)
        self.normalizer = Normalizer(node, mean)
        for name in filter(settings.HasField, FOR_BOXES if node.type not in ("AnnotatedData", "BoxData") else ()):
            warn(node, name, f"{name} has no effect: only AnnotatedData and BoxData read it")

    def fits(self, size: Shape) -> bool:
        """Whether the crop can be cut from an image of this height and width."""
        return all(side <= own + 2 * self._pad for side, own in zip(self._crop or size, size, strict=True))

    def shape_for(self, shape: Shape, sample: str) -> Shape:
        """Check that a sample of this CHW shape can be transformed, and return the shape that it will have."""
        node, settings, (channels, height, width) = self._node, self._settings, shape
        result = (channels, *(self._crop or (height, width)))
        found = f"{sample} is {shape} (C, H, W)"
        if not self.fits((height, width)):
            name = "crop_size" if settings.crop_size else "crop_h"
            crop = f"crop_size {result[1]}" if settings.crop_size else f"the crop of {result[1]}x{result[2]}"
            fix = "crop less, or enlarge the images with shorter_side"
            raise refusal(node, name, f"{crop} is larger than an image", found=found, fix=fix)
        mean = self.normalizer.mean_image
        fits = mean is None or mean.shape[1:] == shape
        self.normalizer.check(shape if fits else result, found)
        if mean is not None and not fits:
            size = f"{mean.shape[2]}x{mean.shape[3]}"
            warn(node, "mean_file", f"the mean is {size}, unlike the images; its centre is used")
        if (settings.force_color and channels != 3) or (settings.force_gray and channels != 1):
            name = "force_color" if settings.force_color else "force_gray"
            warn(node, name, f"{name} has no effect: it applies only to encoded records of a database")
        return result

    def apply(self, images: Array, order: Order, positions: Indices) -> Array:
        """Transform NCHW images whose shape passed `shape_for`, giving a new float32 array."""
        mean, size = self.normalizer.mean_image, self._crop or images.shape[2:]
        corners = self._corners(np.add(images.shape[2:], 2 * self._pad) - size, order, positions)
        if mean is not None:
            mean = self._cut(mean, size, corners) if mean.shape[2:] == images.shape[2:] else centre(mean, size)
        images = self._cut(images, size, corners)
        if self._settings.is_flow:  # A mirror reverses the motion along the rows.
            is_across = np.arange(images.shape[1]) % 2 == 0
            turned = np.outer(self.mirrors(order, positions), is_across)[:, :, None, None]
            images = np.where(turned, 255 - images, images)
        if self._train and self._settings.HasField("color_jitter"):
            images = jitter(images, self._settings.color_jitter, order, positions)
        images = self._mirrored(self.normalizer.apply(images, mean), order, positions)
        if self._train and self._settings.HasField("random_erasing"):
            erase(images, self._settings.random_erasing, order, positions)
        return images

    def move(self, masks: Array, order: Order, positions: Indices) -> Array:
        """Pad, crop and mirror NCHW masks as the images at these positions are, giving a new float32 array."""
        size = self._crop or masks.shape[2:]
        corners = self._corners(np.add(masks.shape[2:], 2 * self._pad) - size, order, positions)
        return self._mirrored(self._cut(masks, size, corners).astype(np.float32, order="C"), order, positions)

    def crop_box(self, size: Shape, order: Order, position: Indices) -> Array:
        """The left, top, right and bottom of the crop, in the pixels of one image of this height and width."""
        crop = np.array(self._crop or size)
        room = np.add(size, 2 * self._pad) - crop
        corner = np.ravel(self._corners(room, order, position) or room // 2) - self._pad
        return np.concatenate([corner[::-1], (corner + crop)[::-1]])

    def mirrors(self, order: Order, positions: Indices) -> Indices:
        """1 for each sample that is flipped, and 0 for the others."""
        if self.views > 1:
            return order.view_numbers(positions) % 2
        return order.choose("mirror", positions, 1 + self._settings.mirror)

    def _mirrored(self, result: Array, order: Order, positions: Indices) -> Array:
        if self.views > 1 or self._settings.mirror:
            flipped = np.flatnonzero(self.mirrors(order, positions))
            result[flipped] = result[flipped, :, :, ::-1]
        return result

    def _corners(self, room: Array, order: Order, positions: Indices) -> tuple[Indices, Indices] | None:
        """The top and left of each crop, or None for the centre."""
        if self._train and room.any():
            return order.choose("top", positions, room[0] + 1), order.choose("left", positions, room[1] + 1)
        if self.views > 1:
            top, left = (_VIEWS[order.view_numbers(positions)] * room // 2).T
            return top, left
        return None

    def _cut(self, images: Array, size: Shape, corners: tuple[Indices, Indices] | None) -> Array:
        """A crop of each image or, from a single one, each of the crops."""
        if pad := self._pad:
            images = np.pad(images, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        if corners is None:
            return centre(images, size)
        return sliding_window_view(images, size, (2, 3))[np.arange(len(images)), :, *corners]


def in_groups(images: Images, change: Callable[[Array, slice], Array]) -> Array:
    """Change images all at once or, if their shapes differ, one by one. `change` is also told which ones it has."""
    if isinstance(images, np.ndarray):
        return change(images, slice(None))
    if len({image.shape for image in images}) == 1:
        # np.stack keeps the order in memory: slow for decoded channels, but sums of floats are rounded by it.
        return change(np.array(images) if images[0].dtype == np.uint8 else np.stack(images), slice(None))
    return np.concatenate([change(image[None], slice(i, i + 1)) for i, image in enumerate(images)])


def centre(images: Array, size: Shape) -> Array:
    top, left = (images.shape[2] - size[0]) // 2, (images.shape[3] - size[1]) // 2
    return images[:, :, top : top + size[0], left : left + size[1]]


class Masks:
    """Moves masks with their images. A mask is a later top of (N, H, W), (N, C, H, W) or (N, H, W, C)."""

    def __init__(
        self, node: pb.NodeParameter, resizer: Resizer, transform: Transform, image: Shape, tops: Sequence[Array]
    ) -> None:
        """Find the masks among the first sample's later `tops`. `image` is its (C, H, W), or () if it is none."""
        self._node, self._resizer, self._transform = node, resizer, transform
        self._channel_axes: dict[int, int] = {}
        self._shrink = node.mask_param.shrink if node.type == "MaskData" else 1
        if not image or not (resizer.active or transform.moves or self._shrink > 1):
            return
        for index, (name, top) in enumerate(zip(node.top[1:], tops, strict=False)):
            size, shape = image[1:], top.shape[1:]
            first, last = shape[-2:] == size and len(shape) <= 3, shape[:2] == size and len(shape) == 3
            if first or last:
                self._channel_axes[index] = 3 if last and (node.numpy_data_param.channels_last or not first) else 1
            elif sum(extent > 1 for extent in shape) > 1 or math.prod(shape) == math.prod(size) > 1:
                text = f'"{name}" is {shape}, unlike the images of {size}'
                notice(
                    locate(f"{text}, so it does not get their crop, size or mirror", at=node, field="transform_param")
                )

    def apply(self, tops: list[Array], order: Order, positions: Indices) -> list[Array]:
        """The later tops of the samples at these positions, with the masks among them moved.

        Masks of different sizes come as an array of objects, each (C, H, W).
        """
        tops = list(tops)
        for index, axis in self._channel_axes.items():
            top = tops[index]
            masks = list(top) if top.ndim == 1 else top[:, None] if top.ndim == 3 else np.moveaxis(top, axis, 1)
            resized = self._resizer.apply(masks, order, positions, masks=self._node.type != "PairData")
            moved = in_groups(resized, lambda group, where: self._move(group, order, positions[where]))
            tops[index] = moved[:, 0] if top.ndim == 3 else np.moveaxis(moved, 1, axis)
        return tops

    def _move(self, masks: Array, order: Order, positions: Indices) -> Array:
        if not self._transform.fits(masks.shape[2:]):
            raise DemitasseError("a mask is smaller than its image's crop", at=self._node, found=f"{masks.shape[2:]}")
        with np.errstate(over="ignore"):
            moved, step = self._transform.move(masks, order, positions), self._shrink
        return moved[:, :, : moved.shape[2] - step + 1 : step, : moved.shape[3] - step + 1 : step]
