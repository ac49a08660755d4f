"""`demitasse convert images`: class folders, or a list, to LMDB."""

import argparse
from pathlib import Path

from ...data.convert.image_records import Options, image_set
from ...kernels.runtime.team import available_cores
from ...proto import DemitasseError
from ..converting import write


def run(args: argparse.Namespace) -> int:
    source = Path(args.source)
    if source.is_dir() and Path(args.out).resolve().is_relative_to(source.resolve()):
        cause = "the database would lie among the class folders"
        raise DemitasseError(cause, at=args.out, fix=f"name a folder outside {source}")
    options = Options(
        root=args.root,
        classes=args.classes and Path(args.classes),
        size=args.resize,
        shorter_side=args.shorter_side,
        gray=args.gray,
        storage=args.store,
        test_share=args.test_share,
        shuffle=not args.keep_order,
        seed=args.seed,
        skip_damaged=args.skip_damaged,
        threads=args.threads or available_cores(),
    )
    return write(image_set(source, options), args)
