"""Report the processor, target, threads, MPI and cache."""

import argparse
import json
import os
import platform
import re
import shutil
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from ..arguments import Parser
from ..printing import table

_LIBRARIES = ("demitasse", "numpy", "protobuf", "llvmlite", "mpi4py")
_EXTRAS = {"onnx": ("onnx", "safetensors"), "plot": ("matplotlib", "pydot", "tensorboardX")}


def define(parser: Parser) -> None:
    parser.description = "Report what demitasse finds on this machine, and run a small kernel to see that it works."
    parser.examples("demitasse doctor", "demitasse doctor --json")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from ...kernels.codegen.target import current, for_host
    from ...kernels.runtime.cores import available_cores
    from ...kernels.runtime.team import thread_count
    from ..benchmark.peak import peak_gflops

    target, best = current(), for_host("")
    cpu, caches = best.processor, f"{best.processor.l1 >> 10} and {best.processor.l2 >> 10} KiB a thread"
    chosen = f"{target.name}{' (emulated)' * target.emulated}; without DEMITASSE_TARGET it would be {best.name}"
    report = {
        "versions": ", ".join([f"Python {platform.python_version()}", *map(_version, _LIBRARIES)]),
        "processor": f"{_processor_name()} ({best.cpu}), tiled for {cpu.name} with caches of {caches}",
        "target": target.name if target.name == best.name else chosen,
        "threads": f"{thread_count()}, on {available_cores()} of {os.cpu_count()} cores",
        "peak": f"{peak_gflops(1):.0f} GFLOPS on one core, by a generated kernel",
        "MPI": _mpi(),
        "cache": _cache(),
        "extras": _extras(),
        "settings": " ".join(f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("DEMITASSE_")) or "none",
    }
    print(json.dumps(report) if args.json else table(list(report.items()), "<<"))


def _version(name: str) -> str:
    try:
        return f"{name} {version(name)}"
    except PackageNotFoundError:
        return f"{name} not installed"


def _processor_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def _mpi() -> str:
    import mpi4py

    mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return "no library, which one process does not need; for more: pip install 'demitasse[mpi]'"
    vendor, number = MPI.get_vendor()
    launcher = shutil.which("mpirun") or shutil.which("mpirun", path=Path(sys.executable).parent)
    return f"{vendor} {'.'.join(map(str, number))}, with {launcher or 'no mpirun on PATH'}"


def _cache() -> str:
    from ...kernels.codegen import cache

    sizes = [status.st_size for _, status in cache.entries()]
    if not os.access(cache.folder(), os.W_OK) or not cache.folder().is_dir():
        return f"{cache.folder()} cannot be written, so every run compiles; set DEMITASSE_CACHE to another folder"
    return f"{cache.folder()}: {len(sizes):,} kernels, {sum(sizes) / 2**20:.1f} MiB"


def _extras() -> str:
    from ...data.sources.leveldb import binding

    present = {"leveldb": bool(binding())} | {extra: all(map(find_spec, modules)) for extra, modules in _EXTRAS.items()}
    missing = [extra for extra, found in present.items() if not found]
    return f"to add those missing: pip install 'demitasse[{','.join(missing)}]'" if missing else ", ".join(present)
