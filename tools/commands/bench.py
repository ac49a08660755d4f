"""Time training beside PyTorch, or inference beside ONNX Runtime and OpenVINO."""

import argparse
import json
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

from ...common.errors import DemitasseError
from ..arguments import COUNT, POSITIVE, Parser, add_machine, add_plugin, add_precision, add_shapes
from ..printing import machine

# For each figure: its heading, and its format.
_COLUMNS = {
    "batch_size": ("batch", "d"),
    "gflop": ("  GFLOP", ".2f"),
    "ms": ("  ours ms", ",.1f"),
    "fp32_ms": ("  fp32 ms", ",.1f"),
    "untuned_ms": ("untuned ms", ",.1f"),
    "onnxruntime_ms": ("ONNX Runtime ms", ",.1f"),
    "openvino_ms": ("OpenVINO ms", ",.1f"),
    "torch_ms": ("PyTorch ms", ",.1f"),
    "speedup": ("speed-up", ".2f"),
    "fp32_speedup": ("both in fp32", ".2f"),
    "over_eager": ("over eager", ".2f"),
    "over_compiled": ("over compiled", ".2f"),
    "share_of_peak": ("of peak", ".0%"),
    "mib": ("ours MiB", ",.0f"),
    "fp32_mib": ("fp32 MiB", ",.0f"),
    "torch_mib": ("PyTorch MiB", ",.0f"),
    "torch_mode": ("PyTorch mode", "s"),
}


def define(parser: Parser) -> None:
    parser.description = (
        "Time a training step on random data, here and in PyTorch at its best, in alternating runs.\n"
        "A net without a loss gets one. With --inference, time the forward pass here and in ONNX Runtime,\n"
        "and in OpenVINO if that is installed."
    )
    parser.examples(
        "demitasse bench",
        "demitasse bench resnet50 net.prototxt --torch-python ~/torch-env/bin/python",
        "demitasse bench vit convnext unet encoder gpt",
        "demitasse bench resnet50 --inference --batch-size 1",
    )
    add = parser.add_argument
    add("nets", nargs="*", metavar="NET", help="a net's .prototxt, or a name such as resnet50 (default: nine nets)")
    add("--torch-python", metavar="PYTHON", help="a Python that has PyTorch (default: this one)")
    add("--compile", action="store_true", help="also try torch.compile, which needs a C++ compiler")
    add("--inference", action="store_true", help="time the net's deploy form; needs onnxruntime and the onnx extra")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--rounds", type=COUNT, default=2, metavar="N", help="runs of each contender (default: 2)")
    add("--seconds", type=POSITIVE, default=2, metavar="S", help="the least length of a run (default: 2)")
    add("--json", action="store_true", help="print one JSON object")
    add_plugin(parser)
    add_shapes(parser)
    add_precision(parser)
    add_machine(parser)


def run(args: argparse.Namespace) -> None:
    from ...kernels.codegen.target import current
    from ...kernels.runtime.cores import available_cores
    from ...kernels.runtime.team import thread_count
    from ...nets.engine.base import choose_engine
    from ...nets.inspect.inputs import with_made_up_data
    from ...nets.lookup import find_net, packaged_nets
    from ...proto import caffe_pb2 as pb
    from ..benchmark.comparison import BenchmarkNet, Comparison
    from ..benchmark.peak import peak_gflops
    from ..benchmark.workload import for_inference, for_training
    from ..named_nets import read_spec

    paths = [find_net(name, prefer="bench") for name in args.nets] or list(packaged_nets("bench").values())
    modes = ("nchw", "nhwc", *["nhwc+compile"] * args.compile)  # The compiler chooses its own layouts.
    modes += ("nhwc+bf16",) * (args.precision == "bf16")
    engine, threads, python = choose_engine(args.engine), thread_count(), args.torch_python or sys.executable
    comparison = Comparison(
        python, modes, engine, threads, args.rounds, args.seconds, args.precision or "fp32", args.tune or 0
    )
    peer, phase = ("ONNX Runtime", pb.TEST) if args.inference else ("PyTorch", pb.TRAIN)
    version = _runtime_version(args) if args.inference else comparison.torch_version()
    specs = [
        (path.stem, with_made_up_data(read_spec(path, phase, args.batch_size), dict(args.shape))) for path in paths
    ]
    if args.inference:
        jobs = [partial(comparison.measure_inference, name, for_inference(spec)) for name, spec in specs]
    else:
        jobs = [partial(comparison.measure, BenchmarkNet.of(name, for_training(spec))) for name, spec in specs]
    peak = peak_gflops(min(threads, available_cores()))
    width = max(len("net"), *(len(name) for name, _ in specs))

    def show(line: str) -> None:
        if not args.json:
            print(line, flush=True)

    show(f"demitasse on {machine(engine)}, beside {peer} {version}; multiply-add peak {peak:.0f} GFLOPS\n")
    results: list[dict[str, Any]] = []
    for job in jobs:
        results.append(result := job())
        if "gflop" in result:
            result["share_of_peak"] = result["gflop"] / result["ms"] * 1e3 / peak
        columns = {key: column for key, column in _COLUMNS.items() if key in result}
        if job is jobs[0]:
            show("  ".join(["net".ljust(width), *(heading for heading, _ in columns.values())]))
        figures = (format(result[key], style).rjust(len(heading)) for key, (heading, style) in columns.items())
        show("  ".join([result["net"].ljust(width), *figures]))
    speedups = [result["speedup"] for result in results]
    mean = geometric_mean(speedups)
    peer = "the faster peer" if "openvino_ms" in results[0] else peer
    show(f"\ngeometric mean {mean:.2f}x {peer}, worst {min(speedups):.2f}x")
    if args.json:
        setting = {"engine": engine, "target": current().name, "threads": threads, "precision": comparison.precision}
        setting["onnxruntime_version" if args.inference else "torch_version"] = version
        print(json.dumps({**setting, "peak_gflops": peak, "nets": results, "geometric_mean": mean}, indent=2))


def _runtime_version(args: argparse.Namespace) -> str:
    if args.compile or args.torch_python:
        raise DemitasseError("--inference does not run PyTorch", fix="leave out --compile and --torch-python")
    if not (find_spec("onnxruntime") and find_spec("onnx")):
        raise DemitasseError("--inference needs ONNX Runtime", fix="pip install onnxruntime 'demitasse[onnx]'")
    return str(import_module("onnxruntime").__version__)
