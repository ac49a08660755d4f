"""Telling from a set of masks how they mark their classes: by numbers, as black and white, or by colours."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.errors import DemitasseError
from ...common.files import read_bytes
from ...proto import caffe_pb2 as pb
from ..images.decoding import decode, decode_classes, is_jpeg, packed_colors
from .classes import NAMES_FILES, read_names
from .lists import normal_form, read_lines

UNLABELLED = 255
"""The number of pixels that count for no class, as in VOC and Cityscapes."""
_GRAY, _MOST_COLORS = 0x010101, 256
_LEAST_LEVEL = 32
"""Grays that are this far apart were chosen to be seen, and are no class numbers."""
_Values = pb.MaskParameter


class MaskClasses(NamedTuple):
    settings: pb.MaskParameter
    names: list[str]
    ignored: int | None
    description: str


class _Contents(NamedTuple):
    """What some masks hold."""

    numbers: Counter[int]
    colors: Counter[int]
    """The pixels of each number, or else of each colour."""
    first: dict[int, Path]
    """The first file with each number."""
    lossy: Path | None


def find_classes(masks: Iterable[Path], root: Path) -> MaskClasses:
    """Read all masks, and the names of the classes if `root` has a list of them."""
    numbers, colors, first, lossy = _contents(masks)
    names, named_colors = _listed(root)
    inner = sorted(set(numbers) - {0, UNLABELLED})
    extreme = sum(count for number, count in numbers.items() if number < 16 or 240 <= number <= 255)
    blurred = any(240 <= number < 255 for number in inner) and extreme > 0.8 * numbers.total()
    if not colors and len(names) in (0, 1, 2) and UNLABELLED in numbers and (blurred or not inner):
        names = ["background", *names] if len(names) == 1 else names or ["background", "object"]
        return MaskClasses(_Values(values=_Values.BINARY), names, None, "black and white")
    if lossy:
        cause = "JPEG blurs the classes of a mask, unless it is black and white"
        raise DemitasseError(cause, at=lossy, fix="export the masks again, as PNG")
    if colors or (inner and np.diff([0, *inner]).min() >= _LEAST_LEVEL and len(names) <= inner[-1]):
        return _by_colors(sorted({*colors, *(number * _GRAY for number in numbers)}), names, named_colors, root)
    ignored = UNLABELLED if UNLABELLED in numbers and max(len(names) - 1, *inner, 0) < UNLABELLED else None
    most = max(set(numbers) - {ignored}, default=0)
    if not most:
        raise DemitasseError("the masks mark nothing: all their pixels are of class 0", at=root)
    if len(names) == most and "background" not in names[0].casefold():  # The list leaves out class 0.
        names = ["background", *names]
    if names and most >= len(names):
        expected = f"0 to {len(names) - 1} for the classes that are named, or {UNLABELLED} for none"
        raise DemitasseError(f"this mask has the class {most}", at=first[most], expected=expected)
    description = "class numbers" + f"; {UNLABELLED} counts for none" * bool(ignored)
    return MaskClasses(_Values(), names or [f"{number}" for number in range(most + 1)], ignored, description)


def _contents(masks: Iterable[Path]) -> _Contents:
    found, lossy = _Contents(Counter(), Counter(), {}, None), None
    for path in masks:
        content, sample = read_bytes(path, "mask"), f'"{path}"'
        try:
            values, counter = decode_classes(content, node=None, sample=sample), found.numbers
        except DemitasseError:  # It has colours, or else this tells what is wrong.
            values, counter = packed_colors(decode(content, color=True, node=None, sample=sample)), found.colors
        kinds, counts = np.unique(values.astype(np.int64), return_counts=True)
        counter.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))
        found.first.update({kind: path for kind in kinds.tolist() if kind not in found.first})
        lossy = lossy or (path if is_jpeg(content) else None)
        if len(found.colors) > _MOST_COLORS:
            cause = f"with this mask there are over {_MOST_COLORS} colours, too many for classes"
            raise DemitasseError(cause, at=path, fix="export the masks again, as PNG and without smoothing")
    return found._replace(lossy=lossy)


def _listed(root: Path) -> tuple[list[str], list[int]]:
    """The names in a list of classes, and their colours if it is CVAT's."""
    files = {path.name.lower(): path for path in root.iterdir()}
    if not (path := files.get("labelmap.txt")):
        names = next((read_names(files[name]) for name in NAMES_FILES if name in files), [])
        return [name for name in names if name != "__ignore__"], []  # LabelMe's name for -1.
    names, colors = [], []
    for number, line in read_lines(path, "label map"):
        if match := re.fullmatch(r"([^#].*?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?", line):
            names.append(normal_form(match[1]))
            colors.append(int(match[2]) << 16 | int(match[3]) << 8 | int(match[4]))
        elif not line.startswith("#"):
            expected = "a name and its colour, such as: road:128,64,128::"
            raise DemitasseError("this line names no class", at=path, line=number, found=line[:200], expected=expected)
    return names, colors


def _by_colors(found: list[int], names: list[str], named: list[int], root: Path) -> MaskClasses:
    texts = [f"#{color:06x}" for color in named or found]
    if names and not named and (len(names) != len(found) or any(color % _GRAY for color in found)):
        cause, fix = "cannot tell which colour of the masks each name has", "list them in labelmap.txt: road:128,64,128"
        raise DemitasseError(cause, at=root, found=f"{len(names)} names for {', '.join(texts[:12])}", fix=fix)
    return MaskClasses(_Values(values=_Values.COLORS, color=texts), names or texts, None, "a colour for each class")
