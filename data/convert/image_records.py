"""Converting image files to database records, with a split into training and test sets."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ...common.errors import DemitasseError, notice
from ...common.files import path_text
from ...proto import caffe_pb2 as pb
from ...proto.binary import array_to_datum
from ..images.decoding import decode, encode, is_jpeg, is_plain
from ..images.resizing import Resizer
from ..order import Order
from ..pacing import Pace
from ..prefetch import Job, Prefetcher
from ..source import Array, Indices, Shape
from ..sources.classes import class_numbers, names_at, read_names
from ..sources.image_list import ImageList
from .lmdb_writer import DataSet, NewDatabase, Record, whole_labels

_IN_BGR = pb.TransformationParameter(bgr2rgb=False)


def image_node(source: Path, root: str | None, *, gray: bool) -> pb.NodeParameter:
    """The settings under which an `ImageList` reads a list, or a folder of class folders."""
    node = pb.NodeParameter(top=["data", "label"])
    node.image_data_param.source, node.image_data_param.is_color = path_text(source), not gray
    if root:
        node.image_data_param.root_folder = path_text(root).removesuffix("/") + "/"
    return node


def image_set(source: Path, options: Namespace, *, antialias: bool = True, same_size: bool = False) -> DataSet:
    """The images of a list or of class folders, read as the records are taken. `options` are the command's flags."""
    node = image_node(source, options.root, gray=options.gray)
    node.feed_param.skip_damaged = options.skip_damaged
    prepared = node.transform_param
    if options.resize:
        (prepared.resize_h, prepared.resize_w), prepared.antialias = options.resize, antialias
    elif options.shorter_side:
        prepared.shorter_side, prepared.antialias = options.shorter_side, antialias
    images, resizer = ImageList(node), Resizer(node, train=False)
    prepared.MergeFrom(pb.TransformationParameter(force_gray=True) if options.gray else _IN_BGR)
    labels, classes = _labels(images, source, options.classes)
    storage = options.store or ("raw" if options.resize else None)
    sizes: dict[Shape, str] = {}

    def record(index: int) -> Record | None:
        try:
            content = images.content(index)
            image = decode(content, color=not options.gray, node=None, sample=images.describe(index))
        except DemitasseError as error:
            if not options.skip_damaged:
                fix = f"{error.fix}; or give --skip-damaged" if error.fix else "give --skip-damaged to leave it out"
                raise DemitasseError(error.cause, found=error.found, expected=error.expected, fix=fix) from None
            notice(f"{error.cause}; it is left out")
            return None
        name = "/".join(images.listing.names[index].split("/")[-2:])
        (resized,) = resizer.apply([image], Order(1), np.array([0]))
        if same_size:
            check_same_size(sizes, resized.shape[1:], name, source)
        if storage == "raw":
            return name, array_to_datum(resized, labels[index])
        lossy = storage == "jpeg" if storage else is_jpeg(content)
        if resized is not image or lossy != is_jpeg(content) or not is_plain(content, color=not options.gray):
            content = encode(resized, lossy=lossy)
        return name, pb.Datum(data=content, label=labels[index], encoded=True)

    parts = _split(np.array(labels), options).items()
    databases = [NewDatabase(name, len(x), in_parallel(record, x.tolist(), options.threads)) for name, x in parts]
    return DataSet(databases, classes, prepared)


def check_same_size(sizes: dict[Shape, str], size: Shape, name: str, listing: Path) -> None:
    """Enter an image in `sizes`, which names the first of each size, and refuse a second size."""
    sizes.setdefault(size, name)
    if len(sizes) > 1:
        found = " and ".join(f'"{file}" is {each}' for each, file in list(sizes.items())[:2])
        raise DemitasseError("the images differ in size", at=listing, found=found)


def _labels(images: ImageList, source: Path, names_file: str | None) -> tuple[list[int], list[str] | None]:
    """Each image's label, and the names of the classes. Class folders are numbered by the file, if there is one."""
    table = images.listing.labels
    if not images.size:
        raise DemitasseError("there are no images here", at=source)
    if table.shape[1] > 1:
        fix = "read the list where it is, with an ImageData layer"
        raise DemitasseError(f"a database holds one label for each image, not {table.shape[1]}", at=source, fix=fix)
    labels, own = whole_labels(table[:, 0], images.describe), names_at(source, class_folders=True)
    if not names_file:
        return labels, own
    names = read_names(Path(names_file))
    if own and source.is_dir():
        numbers = class_numbers(own, names)
        for label in set(labels):
            if numbers[label] is None:
                raise DemitasseError(f'the class folder "{own[label]}" is not named here', at=names_file)
        labels = [numbers[label] or 0 for label in labels]
    return labels, names


def _split(labels: Array, options: Namespace) -> dict[str, Indices]:
    """The images of each database, in order. Each class gives its share to the test set, but never its last image."""
    order, everything = Order(len(labels), options.seed, shuffle=not options.keep_order), np.arange(len(labels))
    sequence = order.indices(everything)
    if not options.test_share:
        return {"": sequence}
    tested = np.zeros(len(labels), bool)
    by_class = np.lexsort((order.draws("split", everything), labels))
    for members in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        tested[members[: min(max(round(options.test_share * len(members)), 1), len(members) - 1)]] = True
    if not tested.any():
        raise DemitasseError("no class has an image to spare for the test set", fix="leave out --test-share")
    return {"train": sequence[~tested[sequence]], "test": sequence[tested[sequence]]}


def in_parallel(make: Callable[[int], Record | None], indices: Sequence[int], threads: int) -> Iterator[Record | None]:
    """Make records on several threads, and yield them in order."""

    def job(index: int) -> Job[Record | None]:
        return Job([lambda: make(index)], list.pop)

    with closing(Prefetcher(job, Pace(threads))) as prefetcher:
        for following, index in enumerate(indices, 1):
            yield prefetcher.get(index, indices[following : following + 4 * threads])
