"""Image files named in a list, one `path label` on each line."""

import os
import re
from pathlib import Path

import numpy as np

from ..proto import DemitasseError, read_text, resolve_path, search_path
from ..proto import caffe_pb2 as pb
from .images import decode, resize
from .source import Array, Images, Indices

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


class ImageList:
    """The source of an ImageData layer. Images are opened only when their turn comes: lists run to millions."""

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node = node
        self._settings = settings = node.image_data_param
        if bool(settings.new_height) != bool(settings.new_width):
            field = "image_data_param.new_height" if settings.new_height else "image_data_param.new_width"
            raise DemitasseError("new_height and new_width go together", at=node, field=field, fix="give both")
        self._list = resolve_path(settings.source, node, "image_data_param.source").absolute()
        # Made absolute now, since the working directory may change while we read.
        self._folders = [folder.absolute() for folder in (*search_path("", node), self._list.parent)]
        self._lines: list[int] = []
        self._names: list[str] = []
        labels = []
        for number, line in enumerate(read_text(self._list, "list").split("\n"), 1):
            if line.strip():
                name, label = self._parse(line.strip(), number)
                self._lines.append(number)
                self._names.append(name)
                labels.append(label)
        self._labels = np.array(labels)
        self.size = len(labels)

    def read(self, indices: Indices) -> tuple[Images, Array]:
        return [self._image(index) for index in indices.tolist()], self._labels[indices]

    def describe(self, index: int) -> str:
        return f'"{self._names[index]}" ({self._list}:{self._lines[index]})'

    def _parse(self, line: str, number: int) -> tuple[str, float]:
        *name, label = line.rsplit(maxsplit=1)  # From the right, because paths may hold spaces.
        if name and _NUMBER.fullmatch(label):
            return _unquoted(name[0]), float(label)
        if len(self._node.top) == 1:  # Nothing reads the labels.
            return _unquoted(line), 0.0
        raise DemitasseError(
            f'the label "{label}" is not a number' if name else "this line has no label after a space or a tab",
            at=self._list,
            line=number,
            found=line[:200],
            expected="a path, a space and a class number, such as: cats/tom.jpg 3",
            fix="if this line is a heading, remove it" if not self._names else None,
        )

    def _image(self, index: int) -> Array:
        settings = self._settings
        image = decode(self._content(index), color=settings.is_color, node=self._node, sample=self.describe(index))
        return resize(image, settings.new_height, settings.new_width) if settings.new_height else image

    def _content(self, index: int) -> bytes:
        root, name = self._settings.root_folder, self._names[index]
        places = dict.fromkeys(os.path.join(folder, root + name) for folder in self._folders)
        for place in filter(os.path.exists, places):
            try:
                return Path(place).read_bytes()
            except OSError as error:
                raise DemitasseError(f"cannot read {self.describe(index)}: {error.strerror}", at=self._node) from None
        fix = None
        if "\\" in name:
            fix = "write paths with /"
        elif root and not root.endswith("/"):
            fix = "root_folder is put before each path as it is, so end a folder's name with /"
        expected = "it at " + " or at ".join(places)
        raise DemitasseError(f"cannot find {self.describe(index)}", at=self._node, expected=expected, fix=fix)


def _unquoted(name: str) -> str:
    return name[1:-1] if name[0] == name[-1] == '"' else name
