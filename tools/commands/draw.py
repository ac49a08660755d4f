"""`demitasse draw`: a picture of a net."""

import argparse
from pathlib import Path

from ...api.picture import Picture, of_description, of_steps, title
from ...nets.graph.phases import included_layers
from ...nets.inspect.check import UnknownShapeError, check_net
from ...proto import DemitasseError, notice, write_atomically
from ...proto import caffe_pb2 as pb
from ..net_option import chosen_net

_FORMATS = ("png", "svg", "pdf", "dot", "gv")


def run(args: argparse.Namespace) -> int:
    extension = Path(args.out).suffix[1:].lower() if args.out else "dot"
    if extension not in _FORMATS:
        raise DemitasseError(
            "cannot tell the format from the name", at=args.out, expected=", ".join(f".{each}" for each in _FORMATS)
        )
    picture = _picture(chosen_net(args), args)
    if args.out:
        write_atomically(args.out, picture.render(extension))
        print(f"wrote {args.out}")
    else:
        print(picture.as_dot(), end="")
    return 0


def _picture(spec: pb.NetParameter, args: argparse.Namespace) -> Picture:
    picture = Picture(spec.name, args.direction)
    try:
        graph = check_net(spec, dict(args.shape)).graph
    except UnknownShapeError as error:
        if args.fused:
            raise
        notice(f"drawing without shapes: {error.cause}; {error.fix}")
        return of_description(picture, included_layers(spec), lambda layer: [layer.name, title(layer)])
    if not args.fused:
        return of_steps(picture, [[step] for step in graph.steps])
    from ...nets.inspect.fusion import fused_groups  # LLVM is slow to load.

    return of_steps(picture, fused_groups(graph))
