"""Reading the objects of images from files of annotations: VOC's XML, COCO's JSON, or lines of numbers."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ...common.errors import DemitasseError
from ..boxes.precision import CROWD
from .lists import decoded_text, read_lines

_MOST_CLASSES = 2**16


class MarkedObject(NamedTuple):
    name: str
    """Its class, as the file has it."""
    corners: tuple[float, ...]
    """xmin, ymin, xmax and ymax, in pixels."""
    difficult: int = 0


class Annotations(NamedTuple):
    objects: list[MarkedObject]
    size: tuple[float, ...] = ()
    """The height and width of the image, if the file states them."""


def read_annotations(path: Path, kind: str) -> Annotations:
    """Read a file of one of the `KINDS`."""
    reader, expected = KINDS[kind]
    with reading(path, kind, expected):
        return reader(path)


@contextmanager
def reading(path: Path, kind: str, expected: str, *others: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong with a file of an unexpected structure into our error."""
    errors: tuple[type[Exception], ...]
    errors = ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError, RecursionError, *others
    try:
        yield
    except errors as error:
        found = f"no {error}" if isinstance(error, KeyError) else f"{error}"[:200]
        raise DemitasseError(
            f"cannot read these annotations as {kind}", at=path, found=found, expected=expected
        ) from None


def coco_images(root: Any) -> tuple[list[tuple[str, Annotations]], list[str]]:
    """From the content of COCO's file for a whole set: each image's name and objects, and the classes that occur."""
    classes = {f"{each['id']}": f"{each['name']}".strip() for each in root["categories"]}
    if any(each["name"] in (None, "") for each in root["categories"]):
        raise ValueError("a category without a name")
    images: dict[str, tuple[str, Annotations]] = {}
    for each in root["images"]:
        if f"{each['id']}" in images:
            raise ValueError(f"two images with the id {each['id']}")
        size = _numbers(each.get(tag) or 0 for tag in ("height", "width"))
        images[f"{each['id']}"] = f"{each['file_name']}", Annotations([], size)
    for number, each in enumerate(root.get("annotations", ()), 1):
        image, category, box = f"{each['image_id']}", f"{each['category_id']}", _numbers(each.get("bbox") or [])
        if image not in images or category not in classes or len(box) != 4:
            raise ValueError(f"annotation {number} has image_id {image}, category_id {category} and bbox {list(box)}")
        corners = *box[:2], box[0] + box[2], box[1] + box[3]
        images[image][1].objects.append(MarkedObject(classes[category], corners, CROWD * int(each.get("iscrowd") or 0)))
    used = {each.name for _, annotations in images.values() for each in annotations.objects}
    return list(images.values()), [name for name in classes.values() if name in used]


def read_yolo(path: Path, names: Sequence[str]) -> Annotations:
    """Read YOLO's lines: a class, then a box's centre and sides or a polygon's corners, in fractions of the image."""
    objects = []
    for number, line in read_lines(path, "annotations"):
        try:
            if not (text := line.strip(",; \t")):
                continue
            # Between other separators, a comma within a number is its decimal mark.
            words = re.split(r"[\s;]+", text)
            words = [word.strip(",").replace(",", ".") for word in words] if words[4:] else text.split(",")
            label, *values = _numbers(word.strip('" ') for word in words)
            if not (label.is_integer() and 0 <= label < _MOST_CLASSES) or not (len(values) % 2 == 0 < len(values[3:])):
                raise ValueError
        except ValueError:
            expected = "a class number, then the x and y of the centre, the width and the height: 0 0.5 0.5 0.2 0.3"
            cause = "this line is no box of YOLO's"
            raise DemitasseError(cause, at=path, line=number, found=line[:200], expected=expected) from None
        if max(values) > 1.5:
            cause, fix = "the numbers are not fractions of the image", "divide them by its width and height"
            raise DemitasseError(cause, at=path, line=number, found=line[:200], fix=fix)
        if names and label >= len(names):
            expected = f"a number from 0 to {len(names) - 1}, for the classes that are named"
            raise DemitasseError(f"the class {label:g} has no name", at=path, line=number, expected=expected)
        xs, ys = values[::2], values[1::2]
        if len(values) == 4:
            corners = xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[0] + xs[1] / 2, ys[0] + ys[1] / 2
        else:
            corners = min(xs), min(ys), max(xs), max(ys)
        objects.append(MarkedObject(names[int(label)] if names else f"{label:.0f}", corners))
    return Annotations(objects)


def _xml(path: Path) -> Annotations:
    def text(parent: ElementTree.Element, tag: str) -> str:
        if not (value := parent.findtext(tag, "").strip()):
            raise KeyError(tag)
        return value

    root, objects = ElementTree.fromstring(text_of(path)), []
    if root.tag != "annotation":
        raise KeyError("annotation")
    for each in root.iterfind("object"):
        corners = _numbers(text(each, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
        objects.append(MarkedObject(text(each, "name"), corners, each.findtext("difficult", "").strip() == "1"))
    return Annotations(objects, _numbers(root.findtext(f"size/{tag}", "").strip() or 0 for tag in ("height", "width")))


def _json(path: Path) -> Annotations:
    root, objects = json.loads(text_of(path)), []
    for each in root["annotation"] or ():
        x, y, width, height = _numbers(each["bbox"])
        objects.append(MarkedObject(f"{each['category_id']}", (x, y, x + width, y + height), bool(each.get("iscrowd"))))
    return Annotations(objects, _numbers(root.get("image", {}).get(tag, 0) for tag in ("height", "width")))


def _txt(path: Path) -> Annotations:
    objects = []
    for number, line in read_lines(path, "annotations"):
        if len(words := line.replace(",", " ").split()) != 5:
            raise ValueError(f"{len(words)} values on line {number}")
        objects.append(MarkedObject(f"{int(words[0])}", _numbers(words[1:])))
    return Annotations(objects)


def text_of(path: Path) -> str:
    """The text of a file, whatever encoding it declares: labelling tools often write paths in another."""
    return decoded_text(path, "annotations").lstrip()


def _numbers(values: Iterator[Any] | list[Any]) -> tuple[float, ...]:
    if not all(map(math.isfinite, numbers := tuple(map(float, values)))):
        raise ValueError("a number that is not finite")
    return numbers


KINDS: dict[str, tuple[Callable[[Path], Annotations], str]] = {
    "xml": (_xml, "an <annotation> whose every <object> has a <name> and a <bndbox>"),
    "json": (_json, 'a list "annotation" whose every item has a "category_id" and a "bbox" of x, y, width and height'),
    "txt": (_txt, "a line for each object: its class number, then xmin ymin xmax ymax in pixels"),
}
"""Each kind of file, with its reader and what that expects."""
