"""Reading the objects of one image from a file of annotations: PASCAL VOC's XML, COCO's JSON, or lines of numbers."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ...common.errors import DemitasseError
from .lists import read_lines


class MarkedObject(NamedTuple):
    name: str
    """Its class, as the file has it."""
    corners: tuple[float, ...]
    """xmin, ymin, xmax and ymax, in pixels."""
    difficult: bool = False


class Annotations(NamedTuple):
    objects: list[MarkedObject]
    size: tuple[float, ...] = ()
    """The height and width of the image, if the file states them."""


def read_annotations(path: Path, kind: str) -> Annotations:
    """Read a file of one of the `KINDS`."""
    reader, expected = KINDS[kind]
    try:
        return reader(path)
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        found = f"no {error}" if isinstance(error, KeyError) else f"{error}"[:200]
        raise DemitasseError(
            f"cannot read these annotations as {kind}", at=path, found=found, expected=expected
        ) from None


def _xml(path: Path) -> Annotations:
    def text(parent: ElementTree.Element, tag: str) -> str:
        if not (value := parent.findtext(tag, "").strip()):
            raise KeyError(tag)
        return value

    root, objects = ElementTree.fromstring(_text(path)), []
    if root.tag != "annotation":
        raise KeyError("annotation")
    for each in root.iterfind("object"):
        corners = _numbers(text(each, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
        objects.append(MarkedObject(text(each, "name"), corners, each.findtext("difficult", "").strip() == "1"))
    return Annotations(objects, _numbers(root.findtext(f"size/{tag}", "").strip() or 0 for tag in ("height", "width")))


def _json(path: Path) -> Annotations:
    root, objects = json.loads(_text(path)), []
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


def _text(path: Path) -> str:
    """The text of a file, whatever encoding it declares: labelling tools often write paths in another."""
    lines = dict(read_lines(path, "annotations"))
    return "\n".join(lines.get(number, "") for number in range(min(lines, default=1), max(lines, default=0) + 1))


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
