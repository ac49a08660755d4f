"""`demitasse convert net`."""

import argparse
import os
import sys

from ...nets.deploy.optimize import optimize_net
from ...nets.inspect.conversion import shapes_in_phases
from ...nets.lookup import find_net
from ...proto import DemitasseError, notice, read_net, to_text, write_atomically
from ...proto.dialects.bvlc import for_caffe
from ..formats import output_format


def run(args: argparse.Namespace) -> int:
    source = find_net(args.source)
    if os.path.exists(args.target) and os.path.samefile(source, args.target):
        raise DemitasseError("converting would overwrite the original", at=args.target, fix="name another file")
    output_format(args.target, (".prototxt", ".pbtxt", ".txt", ".pt"))
    net, given = read_net(source), dict(args.shape)
    if args.optimize:
        net = optimize_net(net, given)
    shapes = shapes_in_phases(net, given)
    if not args.exact:
        conversion = for_caffe(net, shapes)
        net = conversion.net
        for effect, settings in conversion.dropped.items():
            notice(f"Caffe lacks {', '.join(sorted(settings))}, so {effect} (--exact keeps all settings)")
        for name, layers in conversion.foreign.items():
            others = f" and {len(layers) - 1} more" if len(layers) > 1 else ""
            notice(f'only demitasse can load the result: Caffe lacks {name}, of layer "{layers[0]}"{others}')
    content = to_text(net).encode()
    if args.target == "-":
        sys.stdout.buffer.write(content)  # UTF-8, whatever the locale.
    else:
        write_atomically(args.target, content)
    return 0
