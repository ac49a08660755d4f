"""pycaffe's `io`: messages to and from arrays, and images prepared for a net.

Images here are (H, W, C) arrays of floats from 0 to 1 in RGB order. Data layers give (C, H, W), 0 to 255, in BGR.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import DemitasseError, notice
from ..common.files import StrPath, read_bytes
from ..data.images.decoding import decode, sixteen_bits
from ..kernels.ir.layout import Array
from ..proto import array_to_blob, binary, caffe_pb2

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721])  # Of red, green and blue, as in scikit-image.


class _BadValue(DemitasseError, ValueError):
    """An error that pycaffe scripts can catch as a ValueError."""


class _BadImage(_BadValue, OSError):
    """An unreadable image, which pycaffe scripts can catch as a ValueError or an OSError."""


def blobproto_to_array(blob: caffe_pb2.BlobProto, return_diff: bool = False) -> Array:
    """A blob's data, or its diff, as float64."""
    values = (blob.double_diff or blob.diff) if return_diff else (blob.double_data or blob.data)
    old = any(map(blob.HasField, ("num", "channels", "height", "width")))
    shape = (blob.num, blob.channels, blob.height, blob.width) if old else tuple(blob.shape.dim)
    return _shaped(np.array(values, np.float64), shape, "blob")


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> caffe_pb2.BlobProto:
    return array_to_blob(arr, diff)


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    return caffe_pb2.BlobProtoVector(blobs=map(array_to_blob, arraylist)).SerializeToString()


def blobprotovector_str_to_arraylist(content: bytes) -> list[Array]:
    return [blobproto_to_array(blob) for blob in caffe_pb2.BlobProtoVector.FromString(content).blobs]


def array_to_datum(arr: Array, label: int | None = None) -> caffe_pb2.Datum:
    """A database's record of a (C, H, W) array: bytes if it is uint8, and otherwise floats."""
    if arr.ndim != 3:
        raise _BadValue("a record needs three axes", found=f"{arr.shape}", expected="(C, H, W)")
    return binary.array_to_datum(arr, label)


def datum_to_array(datum: caffe_pb2.Datum) -> Array:
    """A record's (C, H, W) array: uint8 if it holds bytes or an image file, and otherwise float64."""
    if datum.encoded:
        return decode(datum.data, color=None, node=None, sample="the record").copy()
    values = np.frombuffer(datum.data, np.uint8).copy() if datum.data else np.array(datum.float_data, np.float64)
    return _shaped(values, (datum.channels, datum.height, datum.width), "record")


def _shaped(values: Array, shape: tuple[int, ...], kind: str) -> Array:
    if values.size != math.prod(shape):
        raise _BadValue(f"a {kind} of shape {shape} holds {values.size} values")
    return values.reshape(shape)


def load_image(filename: StrPath | BinaryIO, color: bool = True) -> Array:
    """An image file as float32 from 0 to 1: (H, W, 3) in RGB order or, without `color`, (H, W, 1)."""
    try:
        content = filename.read() if hasattr(filename, "read") else read_bytes(filename, "image")
        pixels = decode(content, color=True, node=None, sample="the image")[::-1].transpose(1, 2, 0)
    except DemitasseError as error:
        where = None if hasattr(filename, "read") else filename
        raise _BadImage(error.cause, at=where, found=error.found, fix=error.fix) from None
    deep = sixteen_bits(content)
    image = pixels / np.float32(255) if deep is None else np.repeat(deep[..., None] / 65535, 3, axis=2)
    return np.ascontiguousarray(image if color else image @ _LUMINANCE[:, None], np.float32)


def resize_image(im: Array, new_dims: Sequence[int] | Array, interp_order: int = 1) -> Array:
    """An (H, W, C) or (H, W) image at another height and width, as float32. Orders are 0 (nearest), 1 (linear) to 5."""
    size = int(new_dims[0]), int(new_dims[1])
    if im.ndim not in (2, 3) or not im.size or min(size) < 1 or interp_order not in range(6):
        raise _BadValue(
            f"cannot resize an image of shape {im.shape} to {size} with order {interp_order}",
            expected="an (H, W, C) image, sizes of 1 or more, and an order from 0 to 5",
        )
    from scipy import ndimage
    from skimage import transform

    image, shrink = np.atleast_3d(im).astype(np.float64), np.divide(im.shape[:2], size)
    if image.shape[2] in (1, 3):
        # What pycaffe got from `transform.resize` in scikit-image 0.15. Later versions interpolate in another way.
        image = ndimage.gaussian_filter(image, np.maximum(shrink - 1, 0) / 2, mode="mirror", axes=(0, 1))
        to_old = transform.AffineTransform(scale=shrink[::-1], translation=(shrink[::-1] - 1) / 2)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # It advises against order 2.
            image = transform.warp(image, to_old, output_shape=size, order=interp_order, mode="reflect")
    else:
        image = ndimage.zoom(image, (*1 / shrink, 1), order=interp_order, mode="mirror")
    return np.ascontiguousarray(image.reshape(*size, *im.shape[2:]), np.float32)


def oversample(images: Iterable[Array], crop_dims: Sequence[int] | Array) -> Array:
    """Ten crops of each (H, W, C) image: its four corners and its centre, and then those five mirrored."""
    crops = []
    for image in images:
        five = [crop_at(image, crop_dims, *place) for place in ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


def crop_at(image: Array, size: Sequence[int] | Array, down: float, across: float) -> Array:
    """The part of an (H, W, C) image that lies these fractions of the way down and across."""
    height, width = int(size[0]), int(size[1])
    if height > image.shape[0] or width > image.shape[1]:
        raise _BadValue(f"cannot cut {height}x{width} from an image of {image.shape[0]}x{image.shape[1]}")
    top, left = int((image.shape[0] - height) * down), int((image.shape[1] - width) * across)
    return image[top : top + height, left : left + width]


class Transformer:
    """Prepares images for the inputs of a net, given as {name: (N, C, H, W)}.

    The steps, each only if it is set: resize, transpose, swap channels, multiply by the raw scale, subtract the mean,
    and multiply by the input scale.
    """

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: Array) -> Array:
        """Turn an (H, W, C) image of any size into one sample of the input. The image is not changed."""
        size = self._shape(in_)[1:]
        sample = np.array(data, np.float32) if data.shape[:2] == size else resize_image(data, size)
        if in_ in self.transpose:
            sample = np.atleast_3d(sample).transpose(self.transpose[in_])
        if in_ in self.channel_swap:
            sample = sample[list(self.channel_swap[in_])]
        sample *= self.raw_scale.get(in_, 1)
        sample -= self.mean.get(in_, 0)
        sample *= self.input_scale.get(in_, 1)
        return sample

    def deprocess(self, in_: str, data: Array) -> Array:
        """Turn one sample of the input, or a batch of one, back into an image. The resizing is not undone."""
        self._shape(in_)
        image = np.array(data[0] if data.ndim == 4 and len(data) == 1 else data, np.result_type(data, np.float32))
        image /= self.input_scale.get(in_, 1)
        image += self.mean.get(in_, 0)
        image /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            image = image[np.argsort(self.channel_swap[in_])]
        return image.transpose(np.argsort(self.transpose[in_])) if in_ in self.transpose else image.squeeze()

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """Set the order of the axes: (2, 0, 1) turns an image's (H, W, C) into a net's (C, H, W)."""
        self.transpose[in_] = _with_length(order, len(self._shape(in_)), "axes", in_)

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """Set the order of the channels: (2, 1, 0) turns RGB into the BGR of Caffe's data layers."""
        self.channel_swap[in_] = _with_length(order, self._shape(in_)[0], "channels", in_)

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """Set the factor applied before the mean is subtracted: 255 for nets trained on bytes."""
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """Set the mean: a value for each channel, or a (C, H, W) image, resized with a warning if need be."""
        shape, given = self._shape(in_), np.asarray(mean)
        image = given.reshape(-1, 1, 1) if given.ndim == 1 else np.array(given, ndmin=3)
        image = image[0] if image.ndim == 4 and len(image) == 1 else image
        if image.ndim != 3 or len(image) != shape[0]:
            expected = f"{shape[:1]} or {shape}"
            raise _BadValue(f'the mean does not suit the input "{in_}"', found=f"{given.shape}", expected=expected)
        if image.shape[1:] not in (shape[1:], (1, 1)):
            notice(f'the mean is {image.shape}, unlike the input "{in_}", so it is resized to {shape}')
            image = resize_image(image.transpose(1, 2, 0), shape[1:]).transpose(2, 0, 1)
        self.mean[in_] = image

    def set_input_scale(self, in_: str, scale: float) -> None:
        """Set the factor applied after the mean is subtracted."""
        self._shape(in_)
        self.input_scale[in_] = scale

    def _shape(self, name: str) -> tuple[int, ...]:
        if name not in self.inputs:
            raise _BadValue(f'the transformer has no input named "{name}"', expected=", ".join(self.inputs))
        return tuple(self.inputs[name])[1:]


def _with_length(order: Sequence[int], count: int, kind: str, name: str) -> Sequence[int]:
    if len(order) != count:
        raise _BadValue(f'the order {tuple(order)} does not suit the {count} {kind} of a sample of "{name}"')
    return order
