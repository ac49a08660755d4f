"""Folders of images with a file of labels for each: which files belong together, and which are held out for tests.

Labelling tools nest the same few names in any order: images/train/1.jpg goes with labels/train/1.txt, as
train/images/1.jpg does with train/labels/1.txt. So a file is known by what remains of its path without those names.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from ...common.errors import DemitasseError, locate, notice
from ...proto import caffe_pb2 as pb
from ..images.decoding import EXTENSIONS
from ..source import SampleSource
from .classes import files_under
from .lists import normal_form, read_lines
from .targets import chosen_part

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "val")
_INPUTS = frozenset({"image", "img", "jpegimage", "photo", "input", "source", "noisy", "blurred", "low", "before"})
MASKS = frozenset({"mask", "label", "annotation", "ann", "segmentation", "segmentationclass", "seg", "trimap", "gt"})
TARGETS = frozenset({"target", "output", "clean", "sharp", "high", "after", "gt"})
ANNOTATIONS = frozenset({"label", "annotation", "ann", "xml", "txt"})
_UNREAD = {"segmentationobject"}  # VOC's masks of instances.


class Entry(NamedTuple):
    """A file of a data set."""

    path: Path
    key: tuple[str, ...]
    """What it shares with the other file of its sample."""
    part: str | None
    """"train", "val" or "test", if its place tells."""
    is_label: bool
    """Whether its place or name marks it as a mask, a target or an annotation."""

    @property
    def is_image(self) -> bool:
        return self.path.name.lower().endswith(EXTENSIONS)


class Pair(NamedTuple):
    image: Entry
    label: Entry


@functools.lru_cache(4096)
def words_of(name: str) -> list[str]:
    """The words of a name, in lower case and without a plural's s."""
    return [re.sub("(?<!s)s$", "", word) for word in re.findall(r"[^\W\d_]+", normal_form(name).casefold())]


def part_named(names: Iterable[str]) -> str | None:
    """The part of a data set that the first such name tells, as "train2017" and "instances_val" do."""
    return next((_PARTS[word] for name in names for word in words_of(name) if word in _PARTS), None)


def entries_in(root: Path, roles: frozenset[str], lists: str = "") -> list[Entry]:
    """All files under a folder. `roles` are the words that mark labels, and `lists` VOC's folder in ImageSets."""
    entries, known = [], {*_PARTS, *_INPUTS, *roles}
    for path in map(Path, files_under(str(root))):
        folders, stem = path.relative_to(root).parts[:-1], normal_form(path.stem).casefold()
        words = [words_of(folder) for folder in folders]
        if any(_UNREAD.intersection(each) for each in words):
            continue
        is_label = any(roles.intersection(each) for each in words)
        own = [normal_form(name).casefold() for name, x in zip(folders, words, strict=True) if known.isdisjoint(x)]
        marks = [word for word in words_of(stem) if word in roles | _INPUTS]
        is_label |= not roles.isdisjoint(marks) and _INPUTS.isdisjoint(word for each in words for word in each)
        for mark in marks:  # As in 7_mask.png and image_7.jpg.
            stem = re.sub(rf"[\W_]*(?<![^\W\d_]){mark}s?(?![^\W\d_])[\W_]*", "/", stem).strip("/")
        entries.append(Entry(path, (*own, stem), part_named(folders), is_label))
    return _with_listed_parts(entries, lists.casefold())


def _with_listed_parts(entries: list[Entry], lists: str) -> list[Entry]:
    """Give images the part whose list names them, as VOC's ImageSets/Main/val.txt and Darknet's valid.txt do."""
    parts: dict[str, str] = {}
    for path in (each.path for each in entries if each.path.suffix.lower() == ".txt"):
        others = path.parent.parent.name.casefold() == "imagesets" and path.parent.name.casefold() != lists
        if (part := _PARTS.get(path.stem.casefold())) and not others:
            for _, line in read_lines(path, "list"):
                name = PurePath(normal_form(line).replace("\\", "/").casefold())
                parts[name.stem if name.suffix in EXTENSIONS else name.name] = part
    return [each._replace(part=each.part or parts.get(normal_form(each.path.stem).casefold())) for each in entries]


def paired(images: Iterable[Entry], labels: Iterable[Entry], what: str) -> tuple[list[Pair], list[Entry]]:
    """Give each label its image. Also return the images that have none."""
    by_key: dict[tuple[str, ...], list[Entry]] = {}
    for image in images:
        by_key.setdefault(image.key, []).append(image)
    pairs: dict[Entry, Entry] = {}
    for label in labels:
        alike = by_key.get(label.key, [])
        alike = [each for each in alike if each.part == label.part] or [x for x in alike if not (x.part and label.part)]
        if not alike:
            fix = "give both files the same name, apart from the extension; or remove this one"
            raise DemitasseError(f"this {what} has no image", at=label.path, fix=fix)
        if alike[1:]:
            found = " and ".join(str(each.path) for each in alike[:2])
            raise DemitasseError(f"this {what} suits several images", at=label.path, found=found, fix="rename one")
        if (earlier := pairs.setdefault(alike[0], label)) != label:
            found = f"{earlier.path} and {label.path}"
            raise DemitasseError(f"this image has more than one {what}", at=alike[0].path, found=found, fix="keep one")
    alone = [image for alike in by_key.values() for image in alike if image not in pairs]
    return [Pair(image._replace(part=image.part or label.part), label) for image, label in pairs.items()], alone


def holds_pairs(root: Path, roles: frozenset[str]) -> bool:
    """Whether most of the images that `roles` marks have another image that goes with them."""
    images = [each for each in entries_in(root, roles) if each.is_image]
    keys = {each.key for each in images if not each.is_label}
    found = [each.key in keys for each in images if each.is_label]
    return 2 * sum(found) > len(found)


def image_pairs(root: Path, roles: frozenset[str], what: str) -> list[Pair]:
    """The images of a folder, each with the image that is its mask or its target."""
    images = [each for each in entries_in(root, roles, "Segmentation") if each.is_image]
    if len(labels := [each for each in images if each.is_label]) in (0, len(images)):
        first = "images" if roles == MASKS else "inputs"
        expected = f"two folders with files of the same names, such as {first}/1.jpg and {what}s/1.png"
        raise DemitasseError(f"there are no images with {what}s here", at=root, expected=expected)
    pairs, alone = paired([each for each in images if not each.is_label], labels, what)
    report_alone(root, alone, f"have no {what}, and are left out")
    return pairs


def report_alone(root: Path, images: Sequence[Entry], text: str) -> None:
    if images:
        notice(locate(f"{len(images):,} of the images {text}, such as {images[0].path.relative_to(root)}", at=root))


class PictureSource(SampleSource):
    """Image files with labels of their own, of which a layer's `holdout_param` may choose a part."""

    decodes = True
    has_test_part = False

    def path(self, index: int) -> Path:
        raise NotImplementedError

    def chosen(self, node: pb.NodeParameter, names: Sequence[str], parts: Sequence[str | None]) -> list[int]:
        """The samples of this layer. Tests get the part "test", or else "val", or else a share, which may be 1."""
        settings, tested = node.holdout_param, next((name for name in ("test", "val") if name in parts), None)
        self.has_test_part = bool(tested)
        if not node.HasField("holdout_param") or (settings.test and settings.share == 1 and not tested):
            return list(range(len(names)))
        if not tested:
            return list(chosen_part(node, names, np.zeros((len(names), 1))).tolist())
        return [k for k, part in enumerate(parts) if part in ((tested,) if settings.test else (None, "train"))]
