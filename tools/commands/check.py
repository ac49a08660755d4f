"""Validate a net, and list its layers, shapes and sizes."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from ...common.errors import printable
from ..arguments import Parser, add_net
from ..printing import table

if TYPE_CHECKING:
    from ...nets.graph.rewrites import Event
    from ...nets.graph.steps import Step
    from ...nets.inspect.check import NetSummary

    _Layers = list[tuple[Step, int, int]]  # With the numbers of their parameters and operations.


def define(parser: Parser) -> None:
    parser.description = (
        "Validate a net, and print its layers, shapes, parameters, operations and memory.\n"
        "It needs no data, allocates no blobs, and never imports the module of a Python layer."
    )
    parser.examples(
        "demitasse check --net lenet",
        "demitasse check --net train_val.prototxt --phase test --shape data=1,3,224,224 --json",
    )
    add_net(parser)
    parser.add_argument("--explain", action="store_true", help="list each rewrite, applied or refused, with the reason")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from ...nets.graph.rewrites import rewrite
    from ...nets.inspect.check import check_net, operations
    from ...proto import caffe_pb2 as pb
    from ..named_nets import chosen_net

    spec = chosen_net(args)
    report = check_net(spec, dict(args.shape))
    events = rewrite(report.graph.steps, report.graph.ends).events  # An expansion can fail too.
    phase = pb.Phase.Name(spec.state.phase)
    layers = [(step, count, operations(step)) for step, count in report.counts.items()]
    if args.json:
        explained = {"rewrites": [event._asdict() for event in events]} if args.explain else {}
        print(json.dumps({"name": spec.name, "phase": phase, **_as_json(report, layers), **explained}))
    else:
        verdict = f"{printable(spec.name) or 'The net'} is valid in the {phase} phase."
        print(_as_text(report, layers, verdict) + (f"\n\n{_explanation(events)}" if args.explain else ""))


def _as_json(report: NetSummary, layers: _Layers) -> dict[str, object]:
    entries = [
        {
            "name": step.node.name,
            "type": step.node.type,
            "bottoms": list(step.node.spec.bottom),
            "tops": list(step.node.spec.top),
            "parameter_shapes": [parameter.shape for parameter in step.declared],
            "parameters": count,
            "operations": operations,
        }
        for step, count, operations in layers
    ]
    return {
        "parameters": report.parameters,
        "operations": report.operations,
        "memory": report.memory._asdict(),
        "blobs": report.blobs,
        "dtypes": {name: value.dtype for name, value in report.values.items()},
        "layers": entries,
    }


def _as_text(report: NetSummary, layers: _Layers, verdict: str) -> str:
    rows = [["layer", "type", "top", "shape", "parameters", "operations"]]
    for step, *numbers in layers:
        first, *others = [[top.name, top.summary] for top in step.tops] or [["", ""]]
        counts = [f"{number:,}" if number else "" for number in numbers]
        rows += [[step.node.name, step.node.type, *first, *counts], *(["", "", *top, "", ""] for top in others)]
    memory = ", ".join(f"{_size(size)} of {name}" for name, size in report.memory._asdict().items() if size)
    return (
        f"{table(rows, '<<<<>>')}\n\n{verdict}\n"
        f"layers      {len(report.counts):,}\n"
        f"parameters  {report.parameters:,}\n"
        f"operations  {report.operations:,} in the matrix products of a forward pass\n"
        f"memory      {memory}, before fusion and reuse"
    )


def _explanation(events: list[Event]) -> str:
    lines = []
    for name, layers, applied, reason in events:
        quoted = ", ".join(f'"{layer}"' for layer in layers)
        lines.append(printable(f"{'applied' if applied else 'refused'}  {name} at {quoted}: {reason}"))
    return "\n".join(lines) or "No rewrite matches this net."


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
