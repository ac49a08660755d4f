"""Draw a net with its shapes, or a sheet of its samples."""

import argparse

from ...common.errors import DemitasseError, notice
from ...common.files import write_atomically
from ...common.limits import Limit
from ..arguments import COUNT, Parser, add_net
from ..output_names import output_format

_SAMPLES = Limit(240, "samples")


def define(parser: Parser) -> None:
    parser.description = (
        "Draw a net with the shapes of its blobs. A .png, .svg or .pdf needs Graphviz; a .dot does not.\n"
        "Without --samples it needs no data. It never imports the module of a Python layer."
    )
    parser.examples(
        "demitasse draw --net lenet --out lenet.png",
        "demitasse draw --net deploy.prototxt --fused --direction LR --out fused.svg",
        "demitasse draw --net model/net.prototxt --samples 16 --out samples.png",
    )
    add_net(parser)
    add = parser.add_argument
    add("--out", metavar="FILE", help="a .png, .svg, .pdf or .dot (default: print the .dot)")
    add("--fused", action="store_true", help="rewrite the net, and put the layers that share a kernel in one box")
    directions = ("TB", "BT", "LR", "RL")
    add("--direction", "--rankdir", type=str.upper, choices=directions, default="TB", help="default: top to bottom")
    add("--samples", type=COUNT, metavar="N", help="draw so many augmented samples with their labels instead, as .png")


def run(args: argparse.Namespace) -> None:
    from ...api.picture import Picture, of_description, of_steps, title
    from ...nets.graph.phases import included_layers
    from ...nets.inspect.check import UnknownShapeError, check_net
    from ...nets.inspect.fusion import fused_groups
    from ..named_nets import chosen_net

    if args.samples:
        _draw_samples(args)
        return
    extension = output_format(args.out or "net.dot", (".png", ".svg", ".pdf", ".dot", ".gv"), guess=False)[1:]
    spec = chosen_net(args)
    picture = Picture(spec.name, args.direction)
    try:
        graph = check_net(spec, dict(args.shape)).graph
    except UnknownShapeError as error:
        if args.fused:
            raise
        notice(f"drawing without shapes: {error.cause}; {error.fix}")
        picture = of_description(picture, included_layers(spec), lambda layer: [layer.name, title(layer)])
    else:
        picture = of_steps(picture, fused_groups(graph) if args.fused else [[step] for step in graph.steps])
    if args.out:
        write_atomically(args.out, picture.render(extension))
        print(f"wrote {args.out}")
    else:
        print(picture.as_dot(), end="")


def _draw_samples(args: argparse.Namespace) -> None:
    from ...data.images.drawing import as_png
    from ..named_nets import chosen_net
    from ..samples import sample_sheet

    if args.fused or args.shape or args.direction != "TB":
        raise DemitasseError("--fused, --shape and --direction are for a net, not for --samples", fix="leave them out")
    _SAMPLES.check(args.samples, "--samples", at=None)
    output_format(out := args.out or "samples.png", (".png",), guess=False)
    write_atomically(out, as_png(sample_sheet(chosen_net(args), args.samples)))
    print(f"wrote {out}")
