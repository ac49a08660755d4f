"""The source of a BoxData layer: images with their objects, as VOC's XML, COCO's JSON or YOLO's text."""

import itertools
import json
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.errors import DemitasseError, locate, notice, suggestion
from ...common.files import read_bytes, resolve_path
from ...proto import caffe_pb2 as pb
from ..images.decoding import decode
from ..pacing import storage_timer
from ..source import Array, Indices, Samples, Shape
from .annotations import Annotations, coco_images, read_annotations, read_yolo, reading, text_of
from .classes import NAMES_FILES, class_numbers, read_names
from .folders import ANNOTATIONS, Entry, PictureSource, entries_in, paired, part_named, report_alone
from .lists import normal_form

BACKGROUND = "background"
_FORMATS = "a VOC .xml or a YOLO .txt with the name of each image, or a COCO .json"
_NOT_LABELS = {*NAMES_FILES, *(f"{name}.txt" for name in ("train", "val", "valid", "test", "readme", "license"))}


class MarkedImage(NamedTuple):
    image: Entry
    file: Path
    """Where its objects are stated."""
    annotations: Annotations


class MarkedSet(NamedTuple):
    kind: str
    images: list[MarkedImage]
    names: list[str]
    """The classes that the files list, in their order."""


class BoxFiles(PictureSource):
    """Images, and for each a table of its objects: class, instance, corners in fractions, and whether it is ignored."""

    def __init__(self, node: pb.NodeParameter) -> None:
        self._node, settings = node, node.image_data_param
        for name in ("root_folder", "label_count", "skip_columns", "raw", "normalize", "new_height", "new_width"):
            if settings.HasField(name):
                notice(locate(f"{name} has no effect on BoxData", at=node, field=f"image_data_param.{name}"))
        source = resolve_path(settings.source, node, "image_data_param.source").absolute()
        root = _root_of(source)
        self.kind, images, listed = _read_set(source, root)
        used = {normal_form(each.name) for image in images for each in image.annotations.objects}
        own = listed + sorted(used - set(listed), key=lambda name: (len(name) * name.isdecimal(), name))
        self.classes = list(node.target_param.class_name) or [BACKGROUND, *own]
        self._numbers = dict(zip(own, class_numbers(own, self.classes[1:]), strict=True))
        if self.kind == "YOLO" and not listed:
            if not node.target_param.class_name:
                self.classes[1:] = map(str, range(max(map(int, used), default=-1) + 1))
            self._numbers = {name: int(name) if int(name) + 1 < len(self.classes) else None for name in used}
        names = [each.image.path.relative_to(root).as_posix() for each in images]
        self._images = [images[k] for k in self.chosen(node, names, [each.image.part for each in images])]
        self.size = len(self._images)

    def read(self, indices: Indices) -> Samples:
        images, tables = [], np.empty(len(indices), object)
        for place, index in enumerate(indices.tolist()):
            with storage_timer():
                content, color = read_bytes(self.path(index), "image"), self._node.image_data_param.is_color
            images.append(decode(content, color=color, node=self._node, sample=self.describe(index)))
            tables[place] = self._objects(self._images[index], images[-1].shape[1:])
        return images, [tables]

    def path(self, index: int) -> Path:
        return self._images[index].image.path

    def describe(self, index: int) -> str:
        return f'"{self.path(index)}"'

    def _objects(self, marked: MarkedImage, size: Shape) -> Array:
        (objects, stated), file, image = marked.annotations, marked.file, marked.image.path.name
        rows: list[tuple[float, ...]] = []
        height, width = (1, 1) if self.kind == "YOLO" else stated if stated and min(stated) > 0 else size
        if self.kind != "YOLO" and (height, width) != size:
            text = f"{image} is {size[1]}x{size[0]}, not {width:g}x{height:g} as stated here"
            if (width, height) == size:
                fix = "the labelling tool ignored the photo's EXIF orientation: remove that tag from the image"
                raise DemitasseError(text, at=file, fix=fix)
            notice(locate(f"{text}; the boxes are scaled to it", at=file))
        for name, corners, ignored in objects:
            if (number := self._numbers[normal_form(name)]) is None:
                fix = suggestion(name, self.classes[1:]) or "remove the object, or import the model again"
                raise DemitasseError(f'the class "{name}" in {image} is not one of the net\'s', at=file, fix=fix)
            box = np.divide(corners, (width, height) * 2)
            text = f'the box ({", ".join(f"{x:g}" for x in corners)}) of "{name}" in {image}'
            if (box[:2] > box[2:]).any():
                raise DemitasseError(f"{text} ends before it begins", at=file)
            if box[:2].max() > 1 or box[2:].min() < 0:
                raise DemitasseError(f"{text} lies outside the image of {width:g}x{height:g}", at=file)
            if ((box := box.clip(0, 1))[:2] == box[2:]).any():
                notice(locate(f"{text} is empty; it is left out", at=file))
            else:
                rows.append((number + 1, len(rows), *box, ignored))
        return np.array(rows, float).reshape(-1, 7)


def holds_boxes(source: Path) -> bool:
    """Whether this is COCO's file, or a folder with one or with annotations that have the names of its images."""
    return any(_annotation_files(source, entries_in(source, ANNOTATIONS) if source.is_dir() else []).values())


def _root_of(source: Path) -> Path:
    """The folder with the images. For COCO's file that is its own or, in a folder of annotations, the one above."""
    if source.is_dir():
        return source
    beside = any(each.is_image for each in entries_in(source.parent, ANNOTATIONS))
    return source.parent if beside else source.parent.parent


def _annotation_files(source: Path, entries: list[Entry]) -> dict[str, list[Entry]]:
    """The files of each format. YOLO's and VOC's lie in a folder of labels, or are named after an image."""
    keys = {each.key for each in entries if each.is_image}

    def ending(suffix: str) -> list[Entry]:
        files = [x for x in entries if x.path.suffix.lower() == suffix and x.path.name.lower() not in _NOT_LABELS]
        named = [each for each in files if each.key in keys]
        return named and [x for x in files if x.key in keys or (x.is_label and not x.path.stem.startswith("README"))]

    if not source.is_dir():
        return {"COCO": [Entry(source, (), None, True)] * _is_coco(source)}
    lists = [each for each in entries if each.path.suffix.lower() == ".json" and each.key not in keys]
    lists = [each for each in lists if each.path.name.startswith("instances")] or lists
    coco = [each for each in lists if _is_coco(each.path)]
    return {"COCO": coco, "VOC": ending(".xml"), "YOLO": ending(".txt")}


def _is_coco(path: Path) -> bool:
    text = text_of(path) if path.suffix.lower() == ".json" and path.is_file() else ""
    return all(f'"{key}"' in text for key in ("images", "categories"))


def _read_set(source: Path, root: Path) -> MarkedSet:
    entries = entries_in(root, ANNOTATIONS, "Main")
    files = {kind: found for kind, found in _annotation_files(source, entries).items() if found}
    if not files:
        raise DemitasseError("there are no images with boxes here", at=source, expected=_FORMATS)
    (kind, labels), *others = files.items()
    for other, unread in others:
        notice(locate(f"{kind}'s files are read, and not {other}'s such as {unread[0].path.name}", at=source))
    images = [each for each in entries if each.is_image]
    if kind == "COCO":
        return _read_coco(labels, images)
    pairs, alone = paired([each for each in images if not each.is_label], labels, "file of boxes")
    if kind == "VOC":
        report_alone(root, alone, "have no .xml file, and are left out")
        return MarkedSet(kind, [MarkedImage(x, y.path, read_annotations(y.path, "xml")) for x, y in pairs], [])
    names, labelled = _yolo_names(root, entries), {image.part for image, _ in pairs}
    empty = [each for each in alone if each.part in labelled]
    report_alone(root, empty, "have no .txt file, so they count as without objects")
    marked = [MarkedImage(image, label.path, read_yolo(label.path, names)) for image, label in pairs]
    return MarkedSet(kind, marked + [MarkedImage(each, each.path, Annotations([])) for each in empty], names)


def _read_coco(files: list[Entry], images: list[Entry]) -> MarkedSet:
    by_name: dict[str, list[Entry]] = {}
    for image in images:
        by_name.setdefault(_steps(image.path)[0], []).append(image)
    marked: dict[Path, MarkedImage] = {}
    names: dict[str, None] = {}
    for file in files:
        part = file.part or (part_named([file.path.stem]) if file.key else None)
        with reading(file.path, "COCO's JSON", '"images", "categories", and "annotations" that each have a "bbox"'):
            listed, classes = coco_images(json.loads(text_of(file.path)))
        names |= dict.fromkeys(map(normal_form, classes))
        for name, annotations in listed:
            image = _coco_image(name, by_name.get(_steps(name)[0], []), file.path, part)
            image = image._replace(part=part or (image.part if file.key else None))
            if image.path in marked:
                found, fix = f"in {marked[image.path].file} too", "keep one, or name one .json file as the data"
                raise DemitasseError(f'the image "{name}" is listed twice', at=file.path, found=found, fix=fix)
            marked[image.path] = MarkedImage(image, file.path, annotations)
    return MarkedSet("COCO", list(marked.values()), list(names))


def _coco_image(name: str, alike: list[Entry], file: Path, part: str | None) -> Entry:
    """Among the images of this name, that with most of its path; then that in the file's part, or nearest to it."""

    def likeness(image: Entry) -> tuple[int, bool, int]:
        return _shared(_steps(name), _steps(image.path)), image.part == part, _shared(file.parts, image.path.parts)

    if not alike:
        raise DemitasseError(f'cannot find the image "{name}"', at=file, expected="it in the data's folder")
    best, *others = sorted(alike, key=likeness, reverse=True)
    if others and likeness(others[0]) == likeness(best):
        found = f"{best.path} and {others[0].path}"
        raise DemitasseError(f'several images are named "{name}"', at=file, found=found, fix="keep one")
    return best


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of their common beginning."""
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _steps(path: str | Path) -> list[str]:
    """The names of a path from any system, last first."""
    return normal_form(str(path)).casefold().replace("\\", "/").split("/")[::-1]


def _yolo_names(root: Path, entries: list[Entry]) -> list[str]:
    """The classes in Ultralytics' YAML file, or in a list. That of one part of a set lies in the folder above."""
    paths = sorted((each.path for each in entries), key=lambda path: len(path.parts))
    for path in [*paths, *(sorted(root.parent.iterdir()) if part_named([root.name]) else ())]:
        if path.name.lower() in NAMES_FILES or path.suffix.lower() == ".names":
            return read_names(path)
        if path.suffix.lower() in (".yaml", ".yml") and (names := list(_yaml_names(path))):
            return names
    return []


def _yaml_names(path: Path) -> Iterator[str]:
    import yaml

    with reading(path, "YAML", 'a list "names", or a name for each number from 0', yaml.YAMLError):
        content: Any = yaml.load(text_of(path), yaml.BaseLoader)  # All is text, so a class "no" is not False.
        names = content.get("names", []) if isinstance(content, dict) else []
        if isinstance(names, str):
            raise TypeError(f"names: {names}")
        yield from map(normal_form, [names[f"{k}"] for k in range(len(names))] if isinstance(names, dict) else names)
