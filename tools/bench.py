"""`demitasse bench`."""

import argparse
import json
import sys
from statistics import geometric_mean
from typing import Any

from ..kernels.peak import peak_gflops
from ..kernels.target import current
from ..kernels.team import available_cores, thread_count
from ..nets import bench, zoo
from ..nets.engine import choose_engine
from ..proto import caffe_pb2 as pb
from .benchmark.contest import Contest, Entry
from .net_option import find_net, read_spec
from .printing import machine

# For each figure: its heading, and its format.
_COLUMNS = {
    "batch_size": ("batch", "d"),
    "gflop": ("  GFLOP", ".2f"),
    "ms": ("  ours ms", ",.1f"),
    "torch_ms": ("PyTorch ms", ",.1f"),
    "speedup": ("speed-up", ".2f"),
    "share_of_peak": ("of peak", ".0%"),
    "mib": ("ours MiB", ",.0f"),
    "torch_mib": ("PyTorch MiB", ",.0f"),
    "torch_mode": ("PyTorch mode", "s"),
}


def run(args: argparse.Namespace) -> int:
    paths = [find_net(name, (bench, zoo)) for name in args.nets] or list(filter(None, map(bench.find, bench.names())))
    modes = ("nchw", "nhwc", *(("nchw+compile", "nhwc+compile") if args.compile else ()))
    engine, threads = choose_engine(args.engine), thread_count()
    contest = Contest(args.torch_python or sys.executable, modes, engine, threads, args.rounds, args.seconds)
    version = contest.torch_version()
    entries = [Entry.of(path.stem, read_spec(path, pb.TRAIN, args.batch_size)) for path in paths]
    peak = peak_gflops(min(threads, available_cores()))
    width = max(len("net"), *(len(entry.name) for entry in entries))

    def show(line: str) -> None:
        if not args.json:
            print(line, flush=True)

    show(f"demitasse on {machine(engine)}, beside PyTorch {version}; multiply-add peak {peak:.0f} GFLOPS\n")
    show("  ".join(["net".ljust(width), *(heading for heading, _ in _COLUMNS.values())]))
    results = []
    for entry in entries:
        result = contest.measure(entry)
        result["share_of_peak"] = result["gflop"] / result["ms"] * 1e3 / peak
        results.append(result)
        show(_row(result, width))
    speedups = [result["speedup"] for result in results]
    mean = geometric_mean(speedups)
    show(f"\ngeometric mean {mean:.2f}x PyTorch, worst {min(speedups):.2f}x")
    if args.json:
        setting = {"engine": engine, "target": current().name, "threads": threads, "torch_version": version}
        print(json.dumps({**setting, "peak_gflops": peak, "nets": results, "geometric_mean": mean}, indent=2))
    return 0


def _row(result: dict[str, Any], width: int) -> str:
    figures = (format(result[key], style).rjust(len(heading)) for key, (heading, style) in _COLUMNS.items())
    return "  ".join([result["net"].ljust(width), *figures])
