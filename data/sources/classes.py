"""Folders of class folders, and the names of classes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice, os_errors, suggestion
from ...common.files import read_text, search_path
from ...common.limits import TEXT_BYTES
from ...proto import caffe_pb2 as pb
from ...proto.parser import parse
from ..images.decoding import EXTENSIONS
from .lists import Listing, normal_form, read_lines

NAMES_FILE = "labels.txt"
TEST_NAMES = "test", "val", "valid", "validation"
"""What the test data is called beside "train", in order of preference."""
NAMES_FILES = NAMES_FILE, "classes.txt", "class_names.txt"
"""What labelling tools call the list of classes."""
_MOST_CLASSES = 2**20
_PARTS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def class_names(node: pb.NodeParameter) -> list[str] | None:
    """The names of a data layer's classes, if its source is at hand and keeps them."""
    if named := node.target_param.class_name or node.target_param.column:
        return list(named)
    if label_map := node.annotated_data_param.label_map_file:
        for file in filter(os.path.isfile, search_path(label_map, node)):
            return names_in(read_label_map(file))
    source = node.data_param.source or node.image_data_param.source or node.idx_data_param.labels
    path = next(filter(os.path.exists, search_path(source, node)), None) if source else None
    return names_at(path, class_folders=node.type == "ImageData") if path else None


def names_at(source: Path, *, class_folders: bool) -> list[str] | None:
    """Read class names from the labels.txt in a folder or beside a file, or else from the class folders."""
    file = (source if source.is_dir() else source.parent) / NAMES_FILE
    if file.is_file() and file != source:
        return read_names(file)
    return list(map(normal_form, _class_folders(source))) if class_folders and source.is_dir() else None


def read_names(file: Path) -> list[str]:
    """Read class names, one from each line that is not blank."""
    return [normal_form(name) for _, name in read_lines(file, "class names")]


def read_label_map(file: Path) -> pb.LabelMap:
    """Read SSD's list of classes."""
    classes = parse(read_text(file, "label map", TEXT_BYTES), pb.LabelMap(), str(file))
    for item in classes.item:
        if not item.name or not item.HasField("label") or not 0 <= item.label < _MOST_CLASSES:
            found, expected = " ".join(str(item).split()), f"a name, and a label from 0 to {_MOST_CLASSES - 1:,}"
            raise DemitasseError("an item of the label map is not valid", at=file, found=found, expected=expected)
    return classes


def names_in(classes: pb.LabelMap) -> list[str]:
    """The name to show for each label up to the largest. One without an item is named by its number."""
    names = {item.label: item.display_name or item.name for item in reversed(classes.item)}
    return [names.get(label, f"{label}") for label in range(max(names, default=-1) + 1)]


def class_numbers(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name is among `names`. It may differ from just one of them in letter case or outer spaces."""
    exact, alike = {normal_form(name): number for number, name in enumerate(names)}, dict[str, int | None]()
    for name, number in exact.items():
        key = name.strip().casefold()
        alike[key] = None if key in alike else number
    return [exact.get(name, alike.get(name.strip().casefold())) for name in map(normal_form, wanted)]


def read_class_folders(root: Path, names: Sequence[str] = ()) -> Listing:
    """All images under the folders of `root`, by absolute path. `names` or else `names_at` number the classes."""
    folders = _class_folders(root)
    if not folders:
        expected = "a folder for each class, such as cats/tom.jpg and dogs/rex.jpg"
        raise DemitasseError("there are no class folders here", at=root, expected=expected)
    if {name.lower() for name in folders} <= _PARTS and all(map(_class_folders, folders.values())):
        found, example = ", ".join(folders), root / max(folders, key=lambda name: name == "train")
        fix = f"name one of them, such as {example}"
        raise DemitasseError("these folders are parts of a data set, not classes", at=root, found=found, fix=fix)
    paths, labels, others = [], [], []
    numbers = class_numbers(list(folders), names or names_at(root, class_folders=True) or ())
    for (name, folder), number in zip(folders.items(), numbers, strict=True):
        if number is None and names:
            raise DemitasseError(f'the model has no class "{name}"', at=folder, fix=suggestion(name, names))
        if number is None:
            raise DemitasseError(f'the class folder "{name}" is not named here', at=root / NAMES_FILE)
        files = list(files_under(folder))
        images = [file for file in files if file.lower().endswith(EXTENSIONS)]
        others += [file for file in files if not file.lower().endswith(EXTENSIONS)]
        if not images:
            notice(locate("this class has no images", at=folder))
        paths += images
        labels += [number] * len(images)
    others += [entry.path for entry in _visible(root) if entry.name.lower().endswith(EXTENSIONS) and entry.is_file()]
    if others:
        text = f"{len(others)} files are left out, being no images or in no class folder, such as {others[0]}"
        notice(locate(text, at=root))
    return Listing(paths, [], np.array(labels, np.float32).reshape(-1, 1))


def _class_folders(root: Path | str) -> dict[str, str]:
    """Map each class's name to its folder, in alphabetical order, or numerical if all names are numbers."""
    folders = [entry for entry in _visible(root) if entry.is_dir()]
    if all(entry.name.isdecimal() for entry in folders):
        folders.sort(key=lambda entry: int(entry.name))
    return {entry.name: os.path.abspath(entry) for entry in folders}


def files_under(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    if (real := os.path.realpath(folder)) not in above:  # A link may lead back up.
        for entry in _visible(folder):
            yield from files_under(entry.path, above | {real}) if entry.is_dir() else [entry.path]


def _visible(folder: Path | str) -> list[os.DirEntry[str]]:
    with os_errors("cannot read the folder", at=folder), os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name not in ("__MACOSX", "Thumbs.db")]
    return sorted(shown, key=lambda entry: os.fsencode(entry.name))
