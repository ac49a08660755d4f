"""`demitasse convert mean`: the mean image of a data set, and the mean and deviation of each channel."""

import argparse
import os
from pathlib import Path

from ...data.convert.mean import measure, open_images, write_mean
from ...kernels.runtime.team import available_cores
from ...proto import DemitasseError, printable
from ..converting import progress
from ..formats import output_format


def run(args: argparse.Namespace) -> int:
    out = Path(args.out) if args.out else None
    if out:
        output_format(out, (".binaryproto", ".npy"))
    if out and os.path.lexists(out) and not args.overwrite:
        raise DemitasseError("this file exists", at=out, fix="name a new file, or give --overwrite")
    if out and (os.path.isdir(out) or not os.access(out.parent, os.W_OK)):
        raise DemitasseError("cannot write a file here", at=out, fix="name a file in a folder that can be written")
    source = open_images(Path(args.source), args.root, args.resize, gray=args.gray)
    with progress(source.size) as advance:
        found = measure(source, whole_image=bool(out), threads=args.threads or available_cores(), advance=advance)
    if out and found.image is not None:
        write_mean(out, found.image)
        print(f"{printable(str(out))}: the mean of {source.size:,} images of {'x'.join(map(str, found.image.shape))}")
    means = ", ".join(f"{mean:.6g}" for mean in found.means)
    scales = ", ".join(f"{1 / (deviation or 1):.6g}" for deviation in found.deviations)
    print("For mean 0 and deviation 1 in each channel:")
    print(f"transform_param {{ mean_value: [{means}] scale_value: [{scales}] }}")
    return 0
