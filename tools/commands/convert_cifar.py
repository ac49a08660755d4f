"""`demitasse convert cifar`: CIFAR-10 or CIFAR-100 to LMDB."""

import argparse
from pathlib import Path

from ...data.convert.cifar import cifar_set
from ..converting import write


def run(args: argparse.Namespace) -> int:
    return write(cifar_set(Path(args.source), coarse=args.coarse), args)
