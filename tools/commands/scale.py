"""Time training steps under mpirun, and project them to many nodes."""

import argparse
import json

from ...common.errors import DemitasseError
from ..arguments import COUNT, NET_HELP, Parser, add_exchange, add_machine, add_plugin
from ..printing import placement


def define(parser: Parser) -> None:
    parser.description = "Under mpirun, time the ranks' step beside that of independent processes, and beside a model."
    parser.examples("mpirun -n 2 demitasse scale --net resnet50")
    add = parser.add_argument
    add("--net", required=True, metavar="FILE", help=NET_HELP)
    add("--batch-size", type=COUNT, metavar="N", help="replace the batch size, on each rank")
    add("--rounds", type=COUNT, default=7, metavar="N", help="take the median of N runs (default: 7)")
    add("--torch-python", metavar="PYTHON", help="also time DistributedDataParallel, in this Python with PyTorch")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="set a solver field; may be repeated")
    add("--json", action="store_true", help="print one JSON object")
    add_plugin(parser)
    add_machine(parser)
    add_exchange(parser)


def run(args: argparse.Namespace) -> None:
    from ...cluster import join
    from ...kernels.runtime.team import thread_count
    from ...nets.engine.base import choose_engine
    from ...nets.lookup import find_net
    from ...proto import caffe_pb2 as pb
    from ..benchmark.comparison import BenchmarkNet, Comparison
    from ..named_nets import read_spec

    world, path = join(), find_net(args.net, prefer="bench")
    if world.ranks == 1:
        raise DemitasseError("there is only one rank", fix=f"run: mpirun -n 2 demitasse scale --net {args.net}")
    from ..benchmark.scaling import measure_scaling, scaling_as_text, torch_ms  # It loads MPI.

    comparison = Comparison(args.torch_python, ("nchw", "nhwc"), choose_engine(args.engine), thread_count(), 1, 0)
    if args.torch_python and world.hosts > 1:
        raise DemitasseError("PyTorch is compared only on one host", fix="leave out --torch-python")
    version = args.torch_python and comparison.torch_version()
    case = BenchmarkNet.of(path.stem, read_spec(path, pb.TRAIN, args.batch_size))
    result = {"net": case.name, "batch_size": case.batch_size, "ranks": world.ranks, "hosts": world.hosts}
    result |= {"placement": placement(world, comparison.engine), **measure_scaling(args, world, case)}
    if version:
        result |= {"torch_version": version, "torch_ms": torch_ms(world, comparison, case, args.rounds)}
    print(json.dumps(result, indent=2) if args.json else scaling_as_text(result))
