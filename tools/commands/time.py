"""Time each layer of a net, and its whole step."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...common.errors import printable
from ..arguments import COUNT, NET_HELP, Parser, add_machine, add_precision, add_state
from ..printing import machine, table

if TYPE_CHECKING:
    from ...nets.inspect.profile import CallTime, LayerTime

_PASSES = ("forward", "backward")


def define(parser: Parser) -> None:
    parser.description = "Time each layer's forward and backward pass, name its kernels, and time the whole step."
    parser.examples("demitasse time --net lenet", "demitasse time --net deploy.prototxt --phase test --json")
    add = parser.add_argument
    add("--net", "--model", required=True, metavar="FILE", help=NET_HELP)
    add("--phase", type=str.lower, choices=("train", "test"), default="train", help="test times only the forward pass")
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size")
    add("--iterations", type=COUNT, metavar="N", help="take the best of N runs (default: 3 to 50, by their length)")
    add("--json", action="store_true", help="print one JSON object")
    add_state(parser)
    add_precision(parser)
    add_machine(parser)


def run(args: argparse.Namespace) -> None:
    result, runs = measure(args)
    print(json.dumps(result, indent=2) if args.json else _as_text(result, runs))


def measure(args: argparse.Namespace) -> tuple[dict[str, Any], int]:
    """Give the figures, as --json prints them, and the number of runs that they are the best of."""
    from ...kernels.codegen.target import current
    from ...kernels.runtime.team import thread_count
    from ...layers.data.hdf5_output import discard_rows
    from ...nets.inspect.inputs import fill_inputs
    from ...nets.inspect.profile import profile
    from ...nets.lookup import find_net
    from ...nets.net import Net
    from ...proto import caffe_pb2 as pb
    from ..benchmark.peak import peak_bandwidth, peak_gflops
    from ..benchmark.workload import best_ms, timing_solver
    from ..named_nets import read_spec

    path, training = find_net(args.net), args.phase == "train"
    spec = read_spec(path, pb.TRAIN if training else pb.TEST, args.batch_size, args.stage, args.level)
    precision = args.precision or "fp32"
    step: Callable[[], object]
    if training:
        solver = timing_solver(spec, args.engine, pb.SolverParameter(precision=precision))
        net, step = solver.net, solver.step
    else:
        net = Net(spec, pb.TEST, level=spec.state.level, keep=[], engine=args.engine, seed=1, precision=precision)
        discard_rows(step.node for step in net.graph.steps)
        fill_inputs(net)
        step = net.run_forward
    if args.tune:
        net.tune(args.tune)
    step()  # The first one compiles.
    runs = args.iterations or min(max(round(2000 / best_ms(step, runs=1)), 3), 50)
    step_ms = best_ms(step, runs=runs)
    times = profile(net, runs)
    calls = [(layer, call) for layer in times for call in layer.calls]
    peaks = (peak_gflops(thread_count()), peak_bandwidth(thread_count())) if calls else (0, 0)
    layers = [_layer_record(layer, training) for layer in times]
    batch = next((blob.shape[0] for blob in net.blobs.values() if blob.shape), 1)
    totals = {key: sum(layer[key] for layer in layers) for side in _PASSES for key in (f"{side}_ms", f"{side}_flops")}
    result = {
        "net": net.name or path.stem,
        "phase": args.phase,
        "batch_size": batch,
        "engine": net.engine_name,
        "precision": net.precision,
        "target": current().name,
        "threads": thread_count(),
        "layers": layers,
        "kernels": [_kernel_record(layer, call, *peaks) for layer, call in calls],
        **totals,
        "step_ms": step_ms,
        "step_gflops": _gflops(totals["forward_flops"] + totals["backward_flops"], step_ms),
        "images_per_second": batch / step_ms * 1e3,
    }
    return result, runs


def _layer_record(layer: LayerTime, training: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"name": layer.name, "type": layer.type, "fallback": layer.fallback}
    for side in _PASSES:
        runs = training or side == "forward"
        ms, flops = (getattr(layer, f"{side}_{what}") if runs else 0 for what in ("ms", "flops"))
        record |= {f"{side}_ms": ms, f"{side}_flops": flops, f"{side}_gflops": _gflops(flops, ms)}
        record[f"{side}_kernels"] = getattr(layer, f"{side}_kernels") if runs else []
    return record


def _kernel_record(layer: LayerTime, call: CallTime, gflops: float, gigabytes: float) -> dict[str, Any]:
    """Compare a kernel's time with its limit: the peak of arithmetic or, for tensors not in a cache, of memory."""
    limits = {"arithmetic": call.operations / (gflops * call.speed) / 1e6, "memory": call.nbytes / gigabytes / 1e6}
    bound = max(limits, key=limits.__getitem__)
    record = {"layer": layer.name, "pass": _PASSES[call.backward], "kernel": call.title, "ms": call.ms}
    return record | {"bound": bound, "limit_ms": limits[bound], "share": limits[bound] / call.ms}


def _gflops(flops: float, ms: float) -> float:
    return flops / ms / 1e6 if ms else 0.0


def _as_text(result: dict[str, Any], runs: int) -> str:
    training = result["phase"] == "train"
    sides = _PASSES if training else _PASSES[:1]

    def figures(record: dict[str, Any]) -> list[str]:
        pairs = [(record[f"{side}_ms"], record[f"{side}_flops"]) for side in sides]
        return [text for ms, flops in pairs for text in (_figure(ms, 3), _figure(_gflops(flops, ms), 1))]

    rows = [["layer", "type", *(text for side in sides for text in (f"{side} ms", "GFLOPS")), " | ".join(sides)]]
    rows += [[layer["name"], layer["type"], *figures(layer), _kernels(layer, sides)] for layer in result["layers"]]
    rows.append(["all layers", "", *figures(result), ""])
    return (
        f"{printable(result['net'])}, batch {result['batch_size']}, on {machine(result['engine'])}; best of {runs}\n\n"
        f"{table(rows, '<<' + '>>' * len(sides) + '<')}\n\n"
        f"{_against_limits(result['kernels'])}"
        f"whole {'step, with the update' if training else 'forward pass'}: {result['step_ms']:.2f} ms, "
        f"{result['step_gflops']:.1f} GFLOPS, {result['images_per_second']:,.1f} images/s"
    )


def _against_limits(kernels: list[dict[str, Any]]) -> str:
    rows = [["layer", "pass", "kernel", "ms", "share of limit", "bound by"]]
    for each in sorted(kernels, key=lambda each: each["limit_ms"] - each["ms"]):
        times = _figure(each["ms"], 3), f"{each['share']:.0%}"
        rows.append([each["layer"], each["pass"], each["kernel"], *times, each["bound"]])
    return f"each kernel against its limit, the largest loss first\n\n{table(rows, '<<<>><')}\n\n" if kernels else ""


def _figure(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}" if value else "-"


def _kernels(layer: dict[str, Any], sides: tuple[str, ...]) -> str:
    if layer["fallback"]:
        return "NumPy fallback"
    return " | ".join(dict.fromkeys(", ".join(layer[f"{side}_kernels"]) or "-" for side in sides))
