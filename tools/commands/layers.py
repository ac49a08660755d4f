"""List the types of layers, or describe one."""

from __future__ import annotations

import argparse
import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..arguments import Parser, add_plugin
from ..printing import table

if TYPE_CHECKING:
    from ...layers.catalog import LayerEntry, SettingEntry
    from ...layers.declarations import Port

_PREFACE = """\
# Layer reference

<!-- Generated from the layers' classes by: demitasse layers --markdown > docs/layers.md -->

`demitasse layers TYPE` prints any entry of this page. [nets.md](nets.md) has what all layers share: rules, parameters,
fillers, types and rewrites. [data.md](data.md) explains the blocks of settings of the data layers.

Bottoms and tops in brackets are optional, and `...` means one or more. A layer that lists no types takes float32,
float16 and bfloat16 (and int32 for labels and indices), and gives float32.
"""


def define(parser: Parser) -> None:
    parser.description = "List the types of layers, or give the bottoms, tops, settings and dtypes of one."
    parser.examples("demitasse layers", "demitasse layers Convolution", "demitasse layers Cast --json")
    parser.add_argument("type", nargs="?", metavar="TYPE", help="a layer's type, such as Pooling")
    add_plugin(parser)
    add = parser.exclusive()
    add("--json", action="store_true", help="print the type's entry as JSON, or all entries by their type")
    add("--markdown", action="store_true", help="print the layer reference, or the type's part of it")


def run(args: argparse.Namespace) -> None:
    from ...layers.catalog import all_entries, entry

    if args.type:
        one = entry(args.type)
        print(json.dumps(_as_json(one)) if args.json else _as_markdown(one) if args.markdown else _as_text(one))
    elif args.json:
        print(json.dumps({each.type: _as_json(each) for each in all_entries()}))
    elif args.markdown:
        print(_reference(all_entries()))
    else:
        summaries = ((each, each.doc.partition("\n\n")[0]) for each in all_entries())
        print(table([[x.type, x.kind, textwrap.shorten(text, 80, placeholder="...")] for x, text in summaries], "<<<"))


def _as_json(layer: LayerEntry) -> dict[str, object]:
    return {name: value for name, value in layer._asdict().items() if name != "declares_dtypes"} | {
        "bottoms": [asdict(port) for port in layer.bottoms],
        "tops": [asdict(port) for port in layer.tops],
        "attributes": [field._asdict() for field in layer.attributes],
        "dtypes": [signature._asdict() for signature in layer.dtypes],
    }


def _as_text(layer: LayerEntry) -> str:
    parts = [f"{layer.type}: {_ports(layer)}", layer.doc, "\n  ".join(["types:", *_types(layer)])]
    if layer.attributes:
        parts.append(table([["setting", "values", "default"], *map(_cells, layer.attributes)], "<<<"))
    parts += [textwrap.fill(f"{each.name}: {', '.join(each.fields)}", 120) for each in layer.attributes if each.fields]
    if layer.without_effect:
        parts.append(f"without effect: {', '.join(layer.without_effect)}")
    return "\n\n".join(filter(None, parts))


def _reference(layers: list[LayerEntry]) -> str:
    kinds: dict[str, list[LayerEntry]] = {}
    for layer in sorted(layers, key=lambda layer: layer.kind):
        kinds.setdefault(layer.kind.capitalize(), []).append(layer)
    index = [[kind, ", ".join(f"[{each.type}](#{each.type.lower()})" for each in kinds[kind])] for kind in kinds]
    sections = [f"## {kind}\n\n" + "\n\n".join(map(_as_markdown, members)) for kind, members in kinds.items()]
    return "\n\n".join([_PREFACE.rstrip(), _markdown_table(["Kind", "Types"], index), *sections])


def _as_markdown(layer: LayerEntry) -> str:
    doc = re.sub(r"(`[^`]*`)|([*<])", lambda match: match[1] or f"\\{match[2]}", layer.doc)  # Formulas are no markup.
    parts = [f"### {layer.type}", f"`{_ports(layer)}`", doc]
    if layer.declares_dtypes:
        parts.append("Types: " + "; ".join(f"`{each}`" for each in _types(layer)))
    if layer.attributes:
        rows = [[f"`{name}`", *rest] for name, *rest in map(_cells, layer.attributes)]
        parts.append(_markdown_table(["Setting", "Values", "Default"], rows))
    if layer.without_effect:
        parts.append("Without effect: " + ", ".join(f"`{path}`" for path in layer.without_effect))
    return "\n\n".join(filter(None, parts))


def _markdown_table(heads: list[str], rows: list[list[str]]) -> str:
    head, *body = ("| " + " | ".join(row) + " |" for row in [heads, *rows])
    return "\n".join([head, "|---" * len(heads) + "|", *body])


def _ports(layer: LayerEntry) -> str:
    def show(ports: Sequence[Port]) -> str:
        names = ((port.name + "..." * port.repeated, port.optional) for port in ports)
        return ", ".join(f"[{name}]" if optional else name for name, optional in names)

    return f"{show(layer.bottoms)} -> {show(layer.tops)}".strip()


def _types(layer: LayerEntry) -> list[str]:
    return [signature.describe(len(layer.bottoms), len(layer.tops)) for signature in layer.dtypes]


def _cells(field: SettingEntry) -> list[str]:
    limits = [f"{name.replace('_', ' ')} {bound:g}" for name, bound in field.limits.items()]
    values = ", ".join([*field.type.split("|"), *limits, *["repeated"] * field.repeated])
    default = json.dumps(field.default) if field.type in ("bool", "string") else f"{field.default}".removesuffix(".0")
    return [field.name, values, "required" if field.required else "" if field.default is None else default]
