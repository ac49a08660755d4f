"""The mean of a set of images."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.errors import DemitasseError
from ...common.files import path_text, write_atomically
from ...proto import array_to_blob, write_binary
from ...proto import caffe_pb2 as pb
from ..source import Array, Indices, SampleSource
from ..sources.image_list import ImageList
from ..sources.records import Records, holds_database
from .image_records import image_node

_RUN = 16  # Images that a thread reads at once.


class Statistics(NamedTuple):
    image: Array | None
    """The mean CHW image, if it was asked for."""
    means: Array
    deviations: Array
    """Both for each channel."""


def open_images(path: Path, root: str | None, size: tuple[int, int] | None, *, gray: bool) -> SampleSource:
    """Open whichever is at the path: a database, a list or a folder of class folders."""
    if path.suffix == ".mdb" or holds_database(path):
        if root or size or gray:
            raise DemitasseError("a database is read as it is", at=path, fix="leave out --root, --resize and --gray")
        source: SampleSource = Records(pb.NodeParameter(data_param=pb.DataParameter(source=path_text(path))))
    elif holds_database(path / "train"):
        raise DemitasseError("this folder holds several databases", at=path, fix=f"name {path / 'train'}")
    else:
        node = image_node(path, root, gray=gray)
        del node.top[1]
        node.image_data_param.new_height, node.image_data_param.new_width = size or (0, 0)
        source = ImageList(node)
    if not source.size:
        raise DemitasseError("there are no images here", at=path)
    return source


def measure(source: SampleSource, *, whole_image: bool, threads: int, advance: Callable[[int], object]) -> Statistics:
    """Read every sample. For a mean image they must have one shape, and otherwise only the same channels."""
    first = source.read(np.array([0]))[0][0].astype(np.float64)
    shift = first.mean(axis=(1, 2), keepdims=True)  # Taken off first, so that the variance does not cancel.

    def sums(indices: Indices) -> tuple[Array, Array]:
        total, moments = np.zeros(first.shape if whole_image else ()), np.zeros((3, len(first)))
        for index, image in zip(indices.tolist(), source.read(indices)[0], strict=True):
            if len(image) != len(first) or (whole_image and image.shape != first.shape):
                fix = "resize them with --resize, or name no output file, to get only the mean of each channel"
                raise DemitasseError(
                    "the images differ in shape",
                    found=f"{source.describe(index)} is {image.shape}",
                    expected=f"{first.shape}, like {source.describe(0)} (C, H, W)",
                    fix=fix if len(image) == len(first) else None,
                )
            values = (image - shift).reshape(len(image), -1)
            moments += [np.full(len(image), values.shape[1]), values.sum(axis=1), np.square(values).sum(axis=1)]
            if whole_image:
                total += image
        return total, moments

    total, moments = np.zeros(first.shape), np.zeros((3, len(first)))
    threads = threads if source.decodes else 1
    with ThreadPoolExecutor(threads) as workers:
        for start in range(0, source.size, threads * _RUN):
            indices = np.arange(start, min(start + threads * _RUN, source.size))
            for image, part in workers.map(sums, np.array_split(indices, min(threads, len(indices)))):
                total, moments = total + image, moments + part
            advance(len(indices))
    means, squares = moments[1:] / moments[0]
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    return Statistics(total / source.size if whole_image else None, means + shift.ravel(), deviations)


def write_mean(path: Path, image: Array) -> None:
    """Write a mean image: as .npy if the name says so, or else as the four-axis blob that Caffe's scripts expect."""
    if path.suffix.lower() == ".npy":
        np.save(file := io.BytesIO(), image.astype(np.float32))
        write_atomically(path, file.getvalue())
    else:
        write_binary(path, mean_blob(image))


def mean_blob(image: Array) -> pb.BlobProto:
    blob = array_to_blob(image)
    blob.ClearField("shape")
    blob.num, (blob.channels, blob.height, blob.width) = 1, image.shape
    return blob
