"""Lay out a folder that stands for a built Caffe."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from ...common.errors import DemitasseError, os_errors, printable
from ...common.files import write_atomically
from ..arguments import Parser

PROGRAMS = {
    "build/tools": ("caffe", "compute_image_mean", "convert_annoset", "convert_imageset", "get_image_size"),
    "build/examples/cifar10": ("convert_cifar_data",),
    "build/examples/mnist": ("convert_mnist_data",),
    "build/examples/siamese": ("convert_mnist_siamese_data",),
}
_MARK = "# Written by demitasse caffe-root."
_PYCAFFE = """{mark}
try:
    import demitasse
except (ImportError, SyntaxError):  # Python 2 may read this file too.
    raise ImportError({missing!a})

import demitasse.tools.stand_in

demitasse.tools.stand_in.take_over(glog_format=True)
"""


def define(parser: Parser) -> None:
    parser.description = (
        "Write build/tools/caffe, Caffe's converters and python/caffe into a folder, as small scripts that run "
        "demitasse. With that folder as CAFFE_ROOT, a project's shell scripts run unchanged."
    )
    parser.examples("demitasse caffe-root caffe", "demitasse caffe-root . --overwrite")
    parser.add_argument("folder", metavar="DIR", help="a new folder, or the project's own copy of Caffe")
    text = "take the place of Caffe's own files, which are kept as NAME.orig"
    parser.add_argument("--overwrite", action="store_true", help=text)


def run(args: argparse.Namespace) -> None:
    root = Path(args.folder)
    missing = f"this Caffe is demitasse, which this Python lacks; run the script with {sys.executable}"
    files = {root / "python/caffe/__init__.py": _PYCAFFE.format(mark=_MARK, missing=missing)}
    for folder, names in PROGRAMS.items():
        for name in names:
            command = shlex.join([sys.executable, "-P", "-m", "demitasse.tools.programs", name])
            files |= {
                root / folder / f"{name}{end}": f'#!/bin/sh\n{_MARK}\nexec {command} "$@"\n' for end in ("", ".bin")
            }
    foreign = {path: path.with_name(f"{path.name}.orig") for path in files if _is_foreign(path)}
    for path, kept in foreign.items():
        if not args.overwrite:
            fix = f"name another folder, or give --overwrite, which keeps the file as {kept.name}"
            raise DemitasseError("this file of Caffe's is in the way", at=path, fix=fix)
        if os.path.lexists(kept):
            raise DemitasseError(
                f"cannot keep {path.name} under this name, which is taken", at=kept, fix="move it away"
            )
    for path, text in files.items():
        with os_errors("cannot write the file", at=path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path in foreign:
                print(f"Kept {printable(str(path.rename(foreign[path])))}")
            write_atomically(path, os.fsencode(text))
            if path.suffix != ".py":
                mode = path.stat().st_mode
                path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    print(f"{printable(str(root))} now stands for Caffe. For scripts that look for it elsewhere:")
    place = printable(shlex.quote(os.path.abspath(root)))
    print(f"  export CAFFE_ROOT={place} PATH={place}/build/tools:$PATH PYTHONPATH={place}/python")


def _is_foreign(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    with os_errors("cannot read the file", at=path), path.open("rb") as file:
        return _MARK.encode() not in file.read(100)
