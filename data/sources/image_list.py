"""The source of an ImageData layer: image files named in a list or a table, or sorted into class folders."""

import math
import os
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice
from ...common.files import resolve_path
from ...proto import caffe_pb2 as pb
from ..images.decoding import decode
from ..images.resizing import resize
from ..images.settings import size_from
from ..source import Array, Indices, Samples, SampleSource
from .classes import read_class_folders
from .lists import FileFinder, Listing, normal_form, read_listing
from .tables import read_table
from .targets import chosen_part, read_targets


class ImageList(SampleSource):
    """The images of a list or of class folders. All must exist at the start, but each is opened only in its turn."""

    decodes = True

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node = node
        self._settings = settings = node.image_data_param
        self._size = size_from(node, "image_data_param", "new_height", "new_width")
        if settings.raw and (len(node.feed_param.shape.dim) != 3 or min(node.feed_param.shape.dim) < 1):
            fix = "add feed_param { shape { dim: [C, H, W] } }"
            raise DemitasseError("raw files do not tell their shape", at=node, field="image_data_param.raw", fix=fix)
        self._path = path = resolve_path(settings.source, node, "image_data_param.source").absolute()
        if settings.normalize:
            notice(locate("normalize has no effect on images", at=node, field="image_data_param.normalize"))
        tops = len(node.top) - 1
        if node.target_param.column:
            for name in filter(settings.HasField, ("label_count", "skip_columns")):
                notice(locate(f"{name} has no effect on a table", at=node, field=f"image_data_param.{name}"))
            self._finder, self.listing = _read_image_table(node, path)
        elif path.is_dir():
            for name in filter(settings.HasField, ("root_folder", "label_count", "skip_columns")):
                notice(locate(f"{name} has no effect on class folders", at=node, field=f"image_data_param.{name}"))
            self._finder, self.listing = FileFinder(node, path), read_class_folders(path, node.target_param.class_name)
        else:
            self._finder = FileFinder(node, path, settings.root_folder)
            count, skipped = settings.label_count or (tops if tops > 1 else 0), settings.skip_columns
            self.listing = read_listing(path, self._finder, labelled=tops > 0, label_count=count, skip_columns=skipped)
        if node.HasField("holdout_param"):
            self.listing = _part_of(self.listing, node, path)
        names, _, labels = self.listing
        self.size = len(names)
        if tops > 1 and labels.shape[1] != tops:
            cause = f"there are {tops} label tops, but {labels.shape[1]} labels for each image"
            raise DemitasseError(cause, at=node, field="top", fix="give one top for all labels, or one for each")
        self._labels = list(labels.T) if tops > 1 or labels.shape[1] == 1 else [labels]
        if self.listing.lines and not node.feed_param.skip_damaged:
            for index in self._finder.absent(names[: node.feed_param.max_samples or None]):
                self._finder.require(names[index], self.describe(index))

    def read(self, indices: Indices) -> Samples:
        # All files first: Python runs at half its speed once a decoder has swept the caches.
        files = [(self.content(index), self.describe(index)) for index in indices.tolist()]
        return [self._image(*file) for file in files], [top[indices] for top in self._labels]

    def describe(self, index: int) -> str:
        names, lines, _ = self.listing
        return f'"{names[index]}"' + (f" ({self._path}:{lines[index]})" if lines else "")

    def content(self, index: int) -> bytes:
        return self._finder.read(self.listing.names[index], self.describe(index))

    def _image(self, content: bytes, sample: str) -> Array:
        if self._settings.raw:
            channels, height, width = shape = tuple(self._node.feed_param.shape.dim)
            if len(content) != math.prod(shape):
                found, expected = f"{len(content)} bytes", f"{math.prod(shape)} bytes, for {shape} (C, H, W)"
                raise DemitasseError(f"{sample} has the wrong size", at=self._node, found=found, expected=expected)
            image = np.frombuffer(content, np.uint8).reshape(height, width, channels).transpose(2, 0, 1)
        else:
            image = decode(content, color=self._settings.is_color, node=self._node, sample=sample)
        return resize(image, *self._size) if self._size else image


def _read_image_table(node: pb.NodeParameter, path: Path) -> tuple[FileFinder, Listing]:
    """The images may also lie in a folder beside the table that has its name, or is called images."""
    table, root = read_table(path), node.image_data_param.root_folder
    names = table.filled(node.target_param.input_column)
    finders = [FileFinder(node, path, prefix) for prefix in ([root] if root else ["", f"{path.stem}/", "images/"])]
    finder = next((each for each in finders if any(map(each.find, names[:10]))), finders[0])
    return finder, Listing(names, table.lines, read_targets(table, node))


def _part_of(listing: Listing, node: pb.NodeParameter, path: Path) -> Listing:
    names, lines, labels = listing
    keys = names if lines else [os.path.relpath(name, path) for name in names]
    rows = chosen_part(node, [normal_form(key).replace("\\", "/") for key in keys], labels)
    return Listing([names[row] for row in rows], lines and [lines[row] for row in rows], labels[rows])
