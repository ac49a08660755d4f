"""Drawing nets in Graphviz's DOT language, with every name escaped."""

import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..common.errors import DemitasseError, printable
from ..nets.graph.rewrites.rules import Links
from ..nets.graph.steps import Step, Value
from ..proto import caffe_pb2 as pb

BOX_STYLE = {"shape": "box", "style": '"rounded,filled"', "fontname": "Helvetica", "fontsize": "11", "color": "gray40"}
EDGE_STYLE = {"fontname": "Helvetica", "fontsize": "9", "color": "gray40", "arrowsize": "0.7"}

_LONGEST_LINE = 80
_COLOURS = {
    "#f6b9a8": ("Convolution", "Deconvolution"),
    "#d9c2ee": ("InnerProduct", "MatMul", "Attention", "LSTM", "GRU", "RNN", "Embed"),
    "#fbdd9b": ("Pooling",),
    "#c5e5bd": ("Loss", "Accuracy"),
    "#e4e4e4": ("Data", "Input", "Const"),
}
"""By a part of the type's name; the first that fits a layer of the box counts."""


class Box(NamedTuple):
    lines: list[str]
    colour: str

    @property
    def attributes(self) -> dict[str, str]:
        return {"label": quoted(self.lines), "fillcolor": quoted([self.colour])}


@dataclass
class Picture:
    name: str
    direction: str
    boxes: list[Box] = field(default_factory=list)
    edges: list[tuple[int, int, str]] = field(default_factory=list)
    """The numbers of two boxes, and a label."""

    def __post_init__(self) -> None:
        if self.direction not in ("TB", "BT", "LR", "RL"):
            raise DemitasseError(f'unknown direction "{self.direction}"', expected="TB, BT, LR or RL")

    def as_dot(self) -> str:
        def listed(attributes: dict[str, str]) -> str:
            return "[" + ", ".join(f"{name}={value}" for name, value in attributes.items()) + "]"

        lines = [f"rankdir={self.direction}", "ranksep=0.3", f"node {listed(BOX_STYLE)}", f"edge {listed(EDGE_STYLE)}"]
        lines += [f"n{index} {listed(box.attributes)}" for index, box in enumerate(self.boxes)]
        lines += [f"n{a} -> n{b}" + (f" [label={quoted([label])}]" if label else "") for a, b, label in self.edges]
        return f"digraph {quoted([self.name or 'net'])} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def render(self, extension: str) -> bytes:
        """Return the content of a file with this extension. Formats other than DOT need Graphviz."""
        text = self.as_dot().encode()
        if extension in ("dot", "gv", "raw"):
            return text
        if not (program := shutil.which("dot")):
            fix = "install Graphviz (apt install graphviz, or conda install graphviz), or write a .dot file"
            raise DemitasseError(f"drawing a .{extension} file needs the program dot", fix=fix)
        done = subprocess.run([program, f"-T{extension}"], input=text, capture_output=True, check=False)
        if done.returncode:
            found = done.stderr.decode(errors="replace")
            raise DemitasseError(f"Graphviz cannot draw a .{extension} file", found=found)
        return done.stdout


def quoted(lines: Iterable[str]) -> str:
    """Quote lines as one DOT string, in which Graphviz finds no escapes and no entities."""
    short = (x if len(x) <= _LONGEST_LINE else f"{x[: _LONGEST_LINE - 3]}..." for x in map(printable, lines))
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in short) + '"'


def colour_of(*types: str) -> str:
    fitting = (colour for colour, words in _COLOURS.items() if any(word in kind for word in words for kind in types))
    return next(fitting, "#c4dcf2")


def title(layer: pb.NodeParameter) -> str:
    """The type and, where there is one, the window: "Convolution, kernel 3, stride 2"."""
    pools = layer.HasField("pooling_param")
    block = layer.pooling_param if pools else layer.convolution_param
    given = {each.name: value for each, value in block.ListFields()}
    parts = [layer.type + f" {pb.PoolingParameter.PoolMethod.Name(layer.pooling_param.pool)}" * pools]
    for name, whole in (("kernel", "kernel_size"), ("stride", "stride")):
        sizes = given.get(whole) or [given[each] for each in (f"{name}_h", f"{name}_w") if each in given]
        text = f"{sizes}" if isinstance(sizes, int) else "x".join(map(str, sizes))
        parts += [f"{name} {text}"] if text and (name, text) != ("stride", "1") else []
    return ", ".join(parts)


def of_description(
    picture: Picture, layers: Iterable[pb.NodeParameter], label: Callable[[pb.NodeParameter], list[str]]
) -> Picture:
    """Add layers without checking them. Tops of one name, under different rules, all lead to its readers."""
    makers: dict[str, list[int]] = {}
    for index, layer in enumerate(layers):
        picture.boxes.append(Box(label(layer), colour_of(layer.type)))
        picture.edges += [(maker, index, name) for name in layer.bottom for maker in makers.get(name, ())]
        for name in layer.top:
            makers[name] = [index] if name in layer.bottom else [*makers.get(name, ()), index]
    return picture


def of_steps(picture: Picture, groups: Sequence[Sequence[Step]]) -> Picture:
    """Add a box for each group of steps, with the shapes of the values that leave it."""
    links = Links(step for group in groups for step in group)
    shown = [steps for group in groups if (steps := [step for step in group if not step.inserted])]
    boxes = {top: index for index, steps in enumerate(shown) for step in steps for top in step.tops}
    reads = dict.fromkeys(
        (links.source(bottom), index) for index, steps in enumerate(shown) for step in steps for bottom in step.bottoms
    )
    crossing = [(value, index) for value, index in reads if boxes[value] != index]
    hidden = {value for value, _ in reads} - {value for value, _ in crossing}
    leaving = [[top for step in steps for top in step.tops if top not in hidden] for steps in shown]
    picture.boxes += map(_box, shown, leaving)
    for value, end in crossing:
        picture.edges.append((boxes[value], end, value.name if len(leaving[boxes[value]]) > 1 else ""))
    return picture


def _box(steps: list[Step], tops: list[Value]) -> Box:
    first, *others = nodes = [step.node for step in steps]
    lines = [f"{node.name} ({title(node.spec)})" for node in nodes] if others else [first.name, title(first.spec)]
    if [top.name for top in tops] == lines[:1]:
        lines.append(tops[0].summary)
    else:
        lines += [f"{top.name}: {top.summary}" for top in tops]
    return Box(lines, colour_of(*(node.type for node in nodes)))
