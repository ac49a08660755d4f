"""Converting images and their annotations to SSD's records, as its convert_annoset does."""

import re
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, locate, notice, suggestion
from ...proto import caffe_pb2 as pb
from ...proto.binary import array_to_datum
from ..images.decoding import decode, encode, is_jpeg, is_plain
from ..images.resizing import resize
from ..order import Order
from ..source import Array, Shape
from ..sources.annotations import read_annotations
from ..sources.classes import names_in, read_label_map
from ..sources.lists import FileFinder, normal_form, read_lines, read_rows, unquoted
from .image_records import check_same_size, in_parallel
from .lmdb_writer import DataSet, NewDatabase, Record

_GAP = re.compile(r"\s*[,;]\s*|\s+")


class PairList:
    """A list whose every line has the path of an image, and then that of its annotations or its class number."""

    def __init__(self, path: Path, root: str) -> None:
        self.path, self.finder = path, FileFinder(pb.NodeParameter(), path, root and root.removesuffix("/") + "/")
        self.lines = read_rows(path, self.finder)
        if not self.lines:
            raise DemitasseError("there are no images here", at=path)

    def pair(self, index: int) -> tuple[str, str]:
        """The two parts of a line. Paths may hold spaces, so the file that exists tells where the first ends."""
        number, text = self.lines[index]
        cuts = [(unquoted(text[: gap.start()]), unquoted(text[gap.end() :])) for gap in _GAP.finditer(text)]
        if not cuts:
            expected = "an image and its annotations, such as: images/1.jpg labels/1.xml"
            raise DemitasseError(
                "this line has one part", at=self.path, line=number, found=text[:200], expected=expected
            )
        return next((cut for cut in cuts if self.finder.find(cut[0])), cuts[0])

    def image(self, index: int, *, color: bool) -> tuple[bytes, Array]:
        """The content of an image's file, and its pixels."""
        name = self.pair(index)[0]
        content = self.finder.read(name, sample := f'"{name}" ({self.path}:{self.lines[index][0]})')
        return content, decode(content, color=color, node=None, sample=sample)


def annotated_set(listed: PairList, options: Namespace) -> DataSet:
    """The records, made as they are taken. `options` are the command's flags."""
    detects = options.anno_type == "detection" if options.anno_type else options.label_map_file or options.label_type
    classes = read_label_map(Path(options.label_map_file)) if options.label_map_file else None
    label_of = _labeller(classes, options) if detects else None
    sizes: dict[Shape, str] = {}

    def record(index: int) -> Record | None:
        (name, second), line, result = listed.pair(index), listed.lines[index][0], pb.AnnotatedDatum()
        try:
            content, image = listed.image(index, color=not options.gray)
        except DemitasseError as error:
            _left_out(error, options)
            return None
        result.datum.CopyFrom(_datum(content, image, options))
        if options.check_size:
            check_same_size(sizes, (result.datum.height, result.datum.width), name, listed.path)
        if label_of:
            result.type = result.BBOX
            if file := listed.finder.find(second):
                _add_objects(result, Path(file), image.shape[1:], label_of, options)
            else:
                notice(locate(f'there is no "{second}", so "{name}" has no objects', at=listed.path, line=line))
        elif re.fullmatch(r"-?\d{1,9}", second):
            result.datum.label = int(second)
        else:
            cause, fix = f'the label "{second}" is not a whole number', "for boxes, give --anno-type detection"
            raise DemitasseError(cause, at=listed.path, line=line, fix=fix)
        return name, result

    order = Order(len(listed.lines), options.seed, shuffle=options.shuffle).indices(np.arange(len(listed.lines)))
    records = in_parallel(record, order.tolist(), options.threads)
    return DataSet([NewDatabase("", len(order), records)], names_in(classes) if classes else None)


def size_list(listed: PairList, ids_file: str | None) -> str:
    """A line for each image: its name, or the number that the file gives for that, then its height and width."""
    ids = dict(text.rpartition(" ")[::2] for _, text in read_lines(Path(ids_file), "names")) if ids_file else None
    lines = []
    for index in range(len(listed.lines)):
        name, (_, height, width) = Path(listed.pair(index)[0]).stem, listed.image(index, color=False)[1].shape
        if ids is not None and name not in ids:
            raise DemitasseError(f'the image "{name}" has no number here', at=ids_file)
        lines.append(f"{ids[name] if ids else name} {height} {width}\n")
    return "".join(lines)


def _left_out(error: DemitasseError, options: Namespace) -> None:
    """Raise an error, or with --skip-damaged give it as a notice."""
    if not options.skip_damaged:
        error.args = (f"{error}\n  or give --skip-damaged to leave it out",)
        raise error
    notice(f"{str(error).splitlines()[0]}; it is left out")


def _labeller(classes: pb.LabelMap | None, options: Namespace) -> Callable[[str, Path], int]:
    """Give a function from a class, as a file has it, to its number."""
    numbered = options.label_type == "txt"
    if not classes and not numbered:
        raise DemitasseError("the classes need numbers", fix="give --label-map-file")
    labels: dict[str, int] = {}
    for item in classes.item if classes else ():
        key = f"{item.label}" if numbered else normal_form(item.name)
        if key in labels and options.check_label and not numbered:
            raise DemitasseError(f'the name "{key}" is here twice', at=options.label_map_file)
        labels[key] = item.label

    def label_of(name: str, file: Path) -> int:
        if not classes and name.isdecimal() and len(name) < 10:
            return int(name)
        if (name := normal_form(name)) not in labels:
            fix = (
                suggestion(name, labels) or f"add it to {options.label_map_file or 'a label map'}, or remove the object"
            )
            raise DemitasseError(f'the class "{name}" is unknown', at=file, fix=fix)
        return labels[name]

    return label_of


def _add_objects(
    record: pb.AnnotatedDatum, file: Path, size: Shape, label_of: Callable[[str, Path], int], options: Namespace
) -> None:
    objects, stated = read_annotations(file, options.label_type or "xml")
    height, width = stated if stated and min(stated) > 0 else size
    if (height, width) != size:
        text = f"the image is {size[1]}x{size[0]}, not {width:g}x{height:g} as stated here; the boxes are scaled to it"
        notice(locate(text, at=file))
    groups: dict[int, pb.AnnotationGroup] = {}
    for name, corners, difficult in objects:
        label, (xmin, ymin, xmax, ymax) = label_of(name, file), np.divide(corners, (width, height) * 2)
        box, image = (
            f'the box ({", ".join(f"{x:g}" for x in corners)}) of "{name}"',
            f"its image of {width:g}x{height:g}",
        )
        if xmin > xmax or ymin > ymax:
            _left_out(
                DemitasseError(f"{box} ends before it begins", at=file, expected="xmin, ymin, xmax, ymax"), options
            )
        elif max(xmin, ymin) >= 1 or min(xmax, ymax) < 0:
            _left_out(DemitasseError(f"{box} lies outside {image}", at=file), options)
        elif max(xmin, 0) == xmax or max(ymin, 0) == ymax:
            notice(locate(f"{box} is empty; it is left out", at=file))
        else:
            if min(xmin, ymin) < 0 or max(xmax, ymax) > 1:
                notice(locate(f"{box} reaches outside {image}; it is cut to that when it is read", at=file))
            if label not in groups:
                groups[label] = record.annotation_group.add(group_label=label)
            bbox = pb.NormalizedBBox(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, difficult=bool(difficult))
            groups[label].annotation.add(instance_id=len(groups[label].annotation), bbox=bbox)


def _datum(content: bytes, image: Array, options: Namespace) -> pb.Datum:
    """An image, resized and encoded as the flags say. A file that needs no change is stored as it is."""
    size = image.shape[1:]
    if options.min_dim or options.max_dim:
        factor = min(max(options.min_dim / min(size), 1), (options.max_dim or np.inf) / max(size))
        size = tuple(round(side * factor) or 1 for side in size)
    elif options.resize_height:
        size = options.resize_height, options.resize_width
    resized = resize(image, *size)
    if not options.encoded and not options.encode_type:
        return array_to_datum(resized, -1)
    lossy = options.encode_type != "png" if options.encode_type else is_jpeg(content)
    if resized is not image or lossy != is_jpeg(content) or not is_plain(content, color=not options.gray):
        content = encode(resized, lossy=lossy)
    return pb.Datum(channels=len(image), height=size[0], width=size[1], data=content, label=-1, encoded=True)
