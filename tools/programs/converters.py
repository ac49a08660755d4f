"""Caffe's converters, and SSD's. Their databases have Caffe's records and keys, and are always LMDB."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError, notice, printable
from ..arguments import SEED, Parser, checked
from ..commands import convert
from ..glog import LoggedOutput

if TYPE_CHECKING:
    from ...data.convert.lmdb_writer import DataSet

_BACKENDS = "lmdb", "leveldb"
_SIDE = checked(int, lambda side: side <= 10_000, "a whole number up to 10,000")


def _set_program(parser: Parser, function: Callable[[argparse.Namespace], None]) -> None:
    def program(args: argparse.Namespace) -> None:
        with redirect_stdout(LoggedOutput()), redirect_stderr(LoggedOutput()):
            function(args)

    parser.set_defaults(program=program)


def _define_imageset(parser: Parser) -> None:
    _set_program(parser, _convert_imageset)
    parser.description = "Write a list of images to a database. One that cannot be read is left out, with a warning."
    add = parser.add_argument
    add("root", help="the folder that the list's paths start from")
    add("list", help="lines of `path label`")
    convert.add_database(parser, "the database's folder")
    add("--resize-height", type=_SIDE, default=0, metavar="N", help="with the next: give every image this size")
    add("--resize-width", type=_SIDE, default=0, metavar="N", help="see --resize-height")
    parser.add_switch("--gray", "one channel, in place of blue, green and red")
    parser.add_switch("--shuffle", "write the records in random order")
    parser.add_switch("--check-size", "refuse images that differ in size")
    parser.add_switch("--encoded", "store JPEG and PNG files, not raw pixels")
    add("--encode-type", type=str.lower, choices=("jpg", "jpeg", "png", ""), metavar="jpg|png", help="store such files")
    add("--seed", type=SEED, default=0, metavar="N", help="for the shuffle (default: 0)")
    _add_backend(parser)


def _convert_imageset(args: argparse.Namespace) -> None:
    from ...data.convert.image_records import image_set
    from ...kernels.runtime.cores import available_cores

    size = args.resize_height, args.resize_width
    if min(size) <= 0 < max(size):
        notice("as in Caffe, --resize_height and --resize_width have no effect unless both are given")
    options = argparse.Namespace(
        root=args.root,
        gray=args.gray,
        resize=size if min(size) > 0 else None,
        store=args.encode_type.replace("jpg", "jpeg") if args.encode_type else None if args.encoded else "raw",
        keep_order=not args.shuffle,
        seed=args.seed,
        skip_damaged=True,
        threads=available_cores(),
        **dict.fromkeys(("shorter_side", "test_share", "classes")),
    )
    _write(image_set(Path(args.list), options, antialias=False, same_size=args.check_size), args.out, args)


def _define_mean(parser: Parser) -> None:
    _set_program(parser, _compute_mean)
    parser.description = "Compute the mean image of a database, and log the mean of each channel."
    parser.add_argument("source", help="the database")
    parser.add_argument("out", nargs="?", help="the file for the mean image, which is replaced if it exists")
    parser.add_argument("--backend", choices=_BACKENDS, help="has no effect: the database's files tell its kind")


def _compute_mean(args: argparse.Namespace) -> None:
    from ...data.convert.mean import measure, open_images, write_mean
    from ...kernels.runtime.cores import available_cores

    source = open_images(Path(args.source), None, None, gray=False)
    found = measure(source, whole_image=bool(args.out), threads=available_cores(), advance=lambda count: None)
    print(f"Processed {source.size} files.")
    if found.image is not None:
        print(f"Write to {printable(args.out)}")
        write_mean(Path(args.out), found.image)
    print(f"Number of channels: {len(found.means)}")
    for channel, mean in enumerate(found.means):
        print(f"mean_value channel [{channel}]: {mean:g}")


def _define_mnist(parser: Parser) -> None:
    _set_program(parser, _convert_mnist)
    parser.description = "Write a pair of files in MNIST's format to a database."
    _add_idx_files(parser)
    _add_backend(parser)


def _convert_mnist(args: argparse.Namespace) -> None:
    from ...data.convert.idx_and_cifar import idx_set

    _write(idx_set(args.images, args.labels), args.out, args)


def _define_siamese(parser: Parser) -> None:
    _set_program(parser, _convert_siamese)
    parser.description = "Write random pairs of images as the channels of records, with label 1 if they are of a class."
    parser.set_defaults(backend="leveldb")
    _add_idx_files(parser)
    parser.add_argument("--seed", type=SEED, default=0, metavar="N", help="for drawing the pairs (default: 0)")


def _convert_siamese(args: argparse.Namespace) -> None:
    from ...data.convert.idx_and_cifar import idx_pairs

    _write(idx_pairs(args.images, args.labels, args.seed), args.out, args)


def _define_cifar(parser: Parser) -> None:
    _set_program(parser, _convert_cifar)
    parser.description = "Write CIFAR-10 to the databases cifar10_train_BACKEND and cifar10_test_BACKEND."
    parser.add_argument("source", help="the folder of the .bin files")
    convert.add_database(parser, "the folder for both databases")
    parser.add_argument("backend", choices=_BACKENDS, help="the end of their names")


def _convert_cifar(args: argparse.Namespace) -> None:
    from ...data.convert.idx_and_cifar import cifar_set

    data = cifar_set(Path(args.source), coarse=False)
    if data.parts[0].size >= 10**5:
        raise DemitasseError("there are more images than CIFAR has", at=args.source, fix="use: demitasse convert cifar")
    for part in data.parts:
        out = Path(args.out, f"cifar10_{part.name}_{args.backend}")
        _write(data._replace(parts=[part._replace(name="")]), out, args, key_digits=5)


def _ours(define: Callable[[Parser], None]) -> Callable[[Parser], None]:
    """A program whose flags are those of a kind of `demitasse convert`."""

    def define_program(parser: Parser) -> None:
        define(parser)
        _set_program(parser, convert.run)

    return define_program


def _add_idx_files(parser: Parser) -> None:
    parser.add_argument("images", help="an IDX file of images, gzipped or not")
    parser.add_argument("labels", help="an IDX file of their labels")
    convert.add_database(parser, "the database's folder")


def _add_backend(parser: Parser) -> None:
    parser.add_argument("--backend", choices=_BACKENDS, help="no effect: data layers read the LMDB whatever they say")


def _write(data: DataSet, out: str | Path, args: argparse.Namespace, key_digits: int = 8) -> None:
    if args.backend == "leveldb":
        notice("the database is LMDB, not LevelDB; our data layers read it whatever their backend says")
    convert.write_databases(data._replace(key_digits=key_digits), Path(out), overwrite=args.overwrite)


PROGRAMS: dict[str, Callable[[Parser], None]] = {
    "compute_image_mean": _define_mean,
    "convert_annoset": _ours(convert.define_annoset),
    "convert_cifar_data": _define_cifar,
    "convert_imageset": _define_imageset,
    "convert_mnist_data": _define_mnist,
    "convert_mnist_siamese_data": _define_siamese,
    "get_image_size": _ours(convert.define_sizes),
}
