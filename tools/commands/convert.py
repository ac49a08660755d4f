"""Turn images, data sets and nets into other formats."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import DemitasseError, notice, printable
from ...common.files import write_atomically
from ..arguments import COUNT, SEED, SIZE, Parser, add_dialect, add_plugin, add_shapes, checked
from ..output_names import check_folder_name, output_format
from ..process import handling_signals

if TYPE_CHECKING:
    from ...data.convert.lmdb_writer import DataSet


def define(parser: Parser) -> None:
    parser.examples("demitasse convert images photos data")
    kinds = define_annoset, define_cifar, define_idx, define_images, define_mean, define_net, define_sizes
    for define_kind in kinds:
        define_kind(parser.add_command(define_kind.__name__.removeprefix("define_"), define_kind.__doc__))


def run(args: argparse.Namespace) -> None:
    args.convert(args)


def define_annoset(parser: Parser) -> None:
    """Put images and their boxes into an LMDB database, for a detector."""
    parser.set_defaults(convert=_convert_annoset)
    parser.description = "Write images and their objects as SSD's records. The flags are those of its convert_annoset."
    parser.examples(
        "demitasse convert annoset VOCdevkit train.txt train_lmdb --label-map-file labels.prototxt --encoded"
    )
    add, side = parser.add_argument, checked(int, lambda x: 0 <= x <= 10_000, "a whole number from 0 to 10,000")
    _add_pairs(parser)
    add_database(parser, "the database's folder")
    add("--label-map-file", metavar="FILE", help="the classes, each as: item { name: 'cat' label: 1 }")
    add("--label-type", choices=("xml", "json", "txt"), help="the format of the annotations (default: xml)")
    kind = "with classification, the list has class numbers (default: detection, if either flag above is given)"
    add("--anno-type", choices=("detection", "classification"), help=kind)
    add("--min-dim", type=side, default=0, metavar="N", help="enlarge images whose shorter side is less")
    add("--max-dim", type=side, default=0, metavar="N", help="shrink images whose longer side is more")
    add("--resize-height", type=side, default=0, metavar="N", help="with the next: give every image this size")
    add("--resize-width", type=side, default=0, metavar="N", help="see --resize-height")
    parser.add_switch("--gray", "one channel, in place of blue, green and red")
    parser.add_switch("--encoded", "store JPEG and PNG files, not raw pixels")
    add("--encode-type", type=str.lower, choices=("jpg", "jpeg", "png", ""), metavar="jpg|png", help="store such files")
    parser.add_switch("--shuffle", "write the records in random order")
    add("--seed", type=SEED, default=0, metavar="N", help="for the shuffle (default: 0)")
    parser.add_switch("--check-size", "refuse images that differ in size")
    parser.add_switch("--check-label", "refuse a name that is in the label map twice")
    parser.add_switch("--skip-damaged", "leave out, with a warning, unreadable images and impossible boxes")
    add("--backend", choices=("lmdb", "leveldb"), help="no effect: data layers read the LMDB whatever they say")
    add("--threads", type=COUNT, metavar="N", help="threads that decode (default: the cores that we may use)")


def _convert_annoset(args: argparse.Namespace) -> None:
    from ...data.convert.annotated_records import PairList, annotated_set
    from ...kernels.runtime.cores import available_cores

    if bool(args.resize_height) != bool(args.resize_width) or (args.resize_height and (args.min_dim or args.max_dim)):
        raise DemitasseError("give both --resize-height and --resize-width, or else --min-dim or --max-dim")
    args.threads = args.threads or available_cores()
    _write(annotated_set(PairList(Path(args.list), args.root), args), args)


def define_sizes(parser: Parser) -> None:
    """List the sizes of a detector's test images."""
    parser.set_defaults(convert=_convert_sizes)
    parser.description = "Write each image's name, height and width for name_size_file, as SSD's get_image_size does."
    parser.examples("demitasse convert sizes VOCdevkit test.txt test_name_size.txt")
    _add_pairs(parser)
    parser.add_argument("out", help="the text file to write")
    parser.add_argument("--name-id-file", metavar="FILE", help="lines of a name and the number to write in its place")


def _convert_sizes(args: argparse.Namespace) -> None:
    from ...data.convert.annotated_records import PairList, size_list

    if os.path.exists(args.out) and os.path.exists(args.list) and os.path.samefile(args.list, args.out):
        raise DemitasseError("converting would overwrite the list", at=args.out, fix="name another file")
    write_atomically(args.out, size_list(PairList(Path(args.list), args.root), args.name_id_file).encode())


def define_cifar(parser: Parser) -> None:
    """Put CIFAR-10 or CIFAR-100 into LMDB databases."""
    parser.set_defaults(convert=_convert_cifar)
    parser.description = (
        "Write the binary version of CIFAR-10 or CIFAR-100 to two LMDB databases, in RGB as Caffe does."
    )
    parser.examples("demitasse convert cifar cifar-10-binary.tar.gz cifar10")
    parser.add_argument("source", help="the downloaded .tar.gz, or the folder that holds its .bin files")
    add_database(parser, "the folder for the databases train and test")
    parser.add_argument("--coarse", action="store_true", help="use the 20 coarse classes of CIFAR-100")


def _convert_cifar(args: argparse.Namespace) -> None:
    from ...data.convert.idx_and_cifar import cifar_set

    _write(cifar_set(Path(args.source), coarse=args.coarse), args)


def define_idx(parser: Parser) -> None:
    """Put files in MNIST's format into an LMDB database."""
    parser.set_defaults(convert=_convert_idx)
    parser.description = "Write a pair of IDX files, gzipped or not, to an LMDB database, in their own order."
    parser.examples("demitasse convert idx train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz train_lmdb")
    parser.add_argument("images", help="an IDX file of shape (N, H, W) or (N, C, H, W)")
    parser.add_argument("labels", help="an IDX file of shape (N)")
    add_database(parser, "the database's folder")
    parser.add_argument("--classes", metavar="FILE", help="the names of the classes, one on each line")


def _convert_idx(args: argparse.Namespace) -> None:
    from ...data.convert.idx_and_cifar import idx_set
    from ...data.sources.classes import read_names

    classes = read_names(Path(args.classes)) if args.classes else None
    _write(idx_set(args.images, args.labels)._replace(classes=classes), args)


def define_images(parser: Parser) -> None:
    """Put class folders, or a list of images, into an LMDB database."""
    parser.set_defaults(convert=_convert_images)
    parser.description = "Write images to an LMDB database, in random order and with the names of their classes."
    parser.examples(
        "demitasse convert images photos data --shorter-side 256 --test-share 0.1",
        "demitasse convert images train.txt train_lmdb --root images --resize 256x256",
    )
    add = parser.add_argument
    add("source", help="a folder with a folder of images for each class, or a list of `path label` lines")
    add_database(parser, "the database's folder; with --test-share, the folder for two databases, train and test")
    sizes = parser.exclusive()
    sizes("--resize", type=SIZE, metavar="HxW", help="give every image this height and width")
    sizes("--shorter-side", type=COUNT, metavar="N", help="resize, keeping the proportions")
    share = checked(float, lambda x: 0 <= x < 1, "a number from 0 to below 1")
    add("--test-share", type=share, default=0, metavar="X", help="set this share of each class aside for testing")
    add("--store", choices=("raw", "jpeg", "png"), help="default: raw with --resize, otherwise each file's own kind")
    add("--classes", metavar="FILE", help="the names of the classes, one on each line, in the order of their numbers")
    add("--keep-order", action="store_true", help="do not shuffle")
    add("--seed", type=SEED, default=0, metavar="N", help="for the shuffle and the split (default: 0)")
    add("--skip-damaged", action="store_true", help="leave out, with a warning, images that cannot be read")
    _add_reading(parser)


def _convert_images(args: argparse.Namespace) -> None:
    from ...data.convert.image_records import image_set
    from ...kernels.runtime.cores import available_cores

    source = Path(args.source)
    if source.is_dir() and Path(args.out).resolve().is_relative_to(source.resolve()):
        cause = "the database would lie among the class folders"
        raise DemitasseError(cause, at=args.out, fix=f"name a folder outside {source}")
    args.threads = args.threads or available_cores()
    _write(image_set(source, args), args)


def define_mean(parser: Parser) -> None:
    """Compute the mean of a set of images."""
    parser.set_defaults(convert=_convert_mean)
    parser.description = "Print the mean and the scale of each channel, and perhaps write the mean image."
    parser.examples("demitasse convert mean data/train", "demitasse convert mean train_lmdb mean.binaryproto")
    add = parser.add_argument
    add("source", help="a database, a list of images or a folder of class folders")
    add("out", nargs="?", help="a .binaryproto or .npy file for the mean image")
    add("--overwrite", action="store_true", help="replace an earlier file")
    add("--resize", type=SIZE, metavar="HxW", help="resize image files, as new_height and new_width do")
    _add_reading(parser)


def _convert_mean(args: argparse.Namespace) -> None:
    from ...data.convert.mean import measure, open_images, write_mean
    from ...kernels.runtime.cores import available_cores

    out = Path(args.out) if args.out else None
    if out:
        output_format(out, (".binaryproto", ".npy"))
    if out and os.path.lexists(out) and not args.overwrite:
        raise DemitasseError("this file exists", at=out, fix="name a new file, or give --overwrite")
    if out and (os.path.isdir(out) or not os.access(out.parent, os.W_OK)):
        raise DemitasseError("cannot write a file here", at=out, fix="name a file in a folder that can be written")
    source = open_images(Path(args.source), args.root, args.resize, gray=args.gray)
    with _progress(source.size) as advance:
        found = measure(source, whole_image=bool(out), threads=args.threads or available_cores(), advance=advance)
    if out and found.image is not None:
        write_mean(out, found.image)
        print(f"{printable(str(out))}: the mean of {source.size:,} images of {'x'.join(map(str, found.image.shape))}")
    means = ", ".join(f"{mean:.6g}" for mean in found.means)
    scales = ", ".join(f"{1 / (deviation or 1):.6g}" for deviation in found.deviations)
    print("For mean 0 and deviation 1 in each channel:")
    print(f"transform_param {{ mean_value: [{means}] scale_value: [{scales}] }}")


def define_net(parser: Parser) -> None:
    """Write a net of any dialect as a current Caffe net."""
    parser.set_defaults(convert=_convert_net)
    parser.description = (
        "Write a GxM, Intel Caffe or old Caffe net as one that BVLC Caffe loads. Settings that Caffe lacks are said "
        "with its own layers, or else dropped or kept with a warning. Layers keep their names, so weights still fit."
    )
    parser.examples(
        "demitasse convert net gxm.prototxt caffe.prototxt",
        "demitasse convert net deploy.prototxt rewritten.prototxt --optimize",
    )
    add = parser.add_argument
    add("source", metavar="IN", help="a .prototxt file, or the name of a net in the zoo")
    add("target", metavar="OUT", help="the .prototxt file to write, or - for the standard output")
    add("--exact", action="store_true", help="keep every setting as demitasse spells it, even if Caffe lacks it")
    add("--optimize", action="store_true", help="apply the rewrites that `demitasse check --explain` lists")
    add_plugin(parser)
    add_shapes(parser)
    add_dialect(parser)


def _convert_net(args: argparse.Namespace) -> None:
    from ...nets.deploy.optimize import optimize_net
    from ...nets.inspect.check import shapes_in_phases
    from ...nets.lookup import find_net
    from ...proto import read_net, to_text
    from ...proto.dialects.bvlc import for_caffe

    source = find_net(args.source)
    if os.path.exists(args.target) and os.path.samefile(source, args.target):
        raise DemitasseError("converting would overwrite the original", at=args.target, fix="name another file")
    output_format(args.target, (".prototxt", ".pbtxt", ".txt", ".pt"))
    net, given = read_net(source), dict(args.shape)
    if args.optimize:
        net = optimize_net(net, given)
    shapes = shapes_in_phases(net, given)
    if not args.exact:
        conversion = for_caffe(net, shapes)
        net = conversion.net
        for effect, settings in conversion.dropped.items():
            notice(f"Caffe lacks {', '.join(sorted(settings))}, so {effect} (--exact keeps all settings)")
        for name, layers in conversion.foreign.items():
            others = f" and {len(layers) - 1} more" if len(layers) > 1 else ""
            notice(f'only demitasse can load the result: Caffe lacks {name}, of layer "{layers[0]}"{others}')
    content = to_text(net).encode()
    if args.target == "-":
        sys.stdout.buffer.write(content)  # UTF-8, whatever the locale.
    else:
        write_atomically(args.target, content)


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Give a function to count samples with. A terminal shows a bar, and a log a line for each tenth of a long job."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    shown = sys.stderr.isatty()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not shown) as bar:
        task = bar.add_task("reading", total=total)
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if shown:
                bar.update(task, completed=done)
            elif 10 * done // total > 10 * (done - count) // total and (bar.tasks[0].elapsed or 0) > 5:
                print(f"{done:,} of {total:,}", file=sys.stderr)

        yield advance


def _write(data: DataSet, args: argparse.Namespace) -> None:
    """Write the databases where the arguments say, and report them."""
    check_folder_name(args.out, "an LMDB database")
    write_databases(data, Path(args.out), overwrite=args.overwrite)


def write_databases(data: DataSet, out: Path, *, overwrite: bool) -> None:
    from ...data.convert.lmdb_writer import write_data_set

    unwinding = handling_signals([signal.SIGTERM], lambda number, _: sys.exit(128 + number))  # To remove partial files.
    with unwinding, _progress(sum(part.size for part in data.parts)) as advance:
        counts = write_data_set(data, out, overwrite=overwrite, advance=lambda: advance(1))
    for part, count in zip(data.parts, counts, strict=True):
        left_out = f" ({part.size - count:,} left out)" if count < part.size else ""
        print(f"{printable(str(out / part.name))}: {count:,} record{'s' * (count != 1)}{left_out}")
    if data.classes:
        names = ", ".join(data.classes[:10]) + ", ..." * (len(data.classes) > 10)
        print(f"{len(data.classes):,} classes, numbered from 0: {printable(names)}")


def add_database(parser: Parser, meaning: str) -> None:
    add = parser.add_argument
    add("out", help=meaning)
    add("--overwrite", action="store_true", help="replace an earlier database, once the new one is whole")


def _add_pairs(parser: Parser) -> None:
    parser.add_argument("root", help="the folder that the list's paths start from")
    parser.add_argument("list", help="a line for each image: its path, and that of its annotations")


def _add_reading(parser: Parser) -> None:
    add = parser.add_argument
    add("--root", metavar="DIR", help="the folder that a list's paths start from")
    add("--gray", action="store_true", help="one channel, in place of blue, green and red")
    add("--threads", type=COUNT, metavar="N", help="threads that decode (default: the cores that we may use)")
