"""`demitasse convert idx`: MNIST's format to LMDB."""

import argparse
from pathlib import Path

from ...data.convert.idx import idx_set
from ...data.sources.classes import read_names
from ..converting import write


def run(args: argparse.Namespace) -> int:
    classes = read_names(Path(args.classes)) if args.classes else None
    return write(idx_set(args.images, args.labels)._replace(classes=classes), args)
