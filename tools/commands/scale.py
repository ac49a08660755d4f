"""Project a training step to many threads or, under mpirun, to many nodes."""

import argparse
import json
from pathlib import Path

from ...common.errors import DemitasseError
from ..arguments import COUNT, NET_HELP, POSITIVE, Parser, add_exchange, add_machine, add_plugin
from ..printing import placement

_FOR_RANKS = "torch_python", "sync_bn", "compress", "shard_update", "stall_timeout"
_FOR_THREADS = "bandwidth", "barrier"


def define(parser: Parser) -> None:
    parser.description = (
        "Under mpirun, time the ranks' step beside that of independent processes, and beside a model.\n"
        "With --project-threads, time its tasks on one core, and replay them for a larger node."
    )
    parser.examples("mpirun -n 2 demitasse scale --net resnet50", "demitasse scale --net resnet50 --project-threads 64")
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
    add = parser.section("for one large node")
    add("--project-threads", type=COUNT, metavar="T", help="project the step to T cores like this machine's")
    add("--bandwidth", type=POSITIVE, metavar="GB/S", help="their memory's bandwidth, in all (default: 200)")
    add("--barrier", type=POSITIVE, metavar="US", help="microseconds to hear that a call has ended (default: 2)")


def run(args: argparse.Namespace) -> None:
    from ...nets.lookup import find_net

    for name in _FOR_RANKS if args.project_threads else _FOR_THREADS:
        if getattr(args, name) is not None:
            cause = f"--{name.replace('_', '-')} has no effect {'with' if args.project_threads else 'without'}"
            raise DemitasseError(f"{cause} --project-threads", fix="leave it out")
    (_project_threads if args.project_threads else _time_ranks)(args, find_net(args.net, prefer="bench"))


def _project_threads(args: argparse.Namespace, path: Path) -> None:
    from ...cluster import SharedError, join
    from ...kernels.runtime.cores import available_cores
    from ...kernels.runtime.team import MAX_THREADS, thread_count
    from ...nets.engine.base import choose_engine
    from ...proto import caffe_pb2 as pb
    from ...proto import set_field
    from ..benchmark.projection import measure_projection, projection_as_text
    from ..benchmark.replay import Node
    from ..benchmark.workload import for_training
    from ..named_nets import read_spec

    if join().ranks > 1:
        raise SharedError("--project-threads measures one process", fix="leave out mpirun")
    if choose_engine(args.engine) != "kernels":
        raise DemitasseError("the reference engine has no tasks to time", fix="give --engine kernels")
    if args.project_threads > MAX_THREADS:
        raise DemitasseError(f"--project-threads is {args.project_threads}", expected=f"at most {MAX_THREADS}")
    if (cores := thread_count()) > available_cores():
        cause = f"the model cannot be checked on {cores} threads, with {available_cores()} cores"
        raise DemitasseError(cause, fix="ask for fewer with --threads")
    settings, spec = pb.SolverParameter(), for_training(read_spec(path, pb.TRAIN, args.batch_size))
    for assignment in args.set:
        set_field(settings, assignment)
    node = Node(args.project_threads, (args.bandwidth or 200) * 1e9, (args.barrier or 2) * 1e-6)
    result = {"net": path.stem, **measure_projection(spec, settings, node, cores, args.rounds)}
    print(json.dumps(result, indent=2) if args.json else projection_as_text(result))


def _time_ranks(args: argparse.Namespace, path: Path) -> None:
    from ...cluster import join
    from ...kernels.runtime.team import thread_count
    from ...nets.engine.base import choose_engine
    from ...proto import caffe_pb2 as pb
    from ..benchmark.comparison import BenchmarkNet, Comparison
    from ..named_nets import read_spec

    if (world := join()).ranks == 1:
        fix = f"run: mpirun -n 2 demitasse scale --net {args.net}, or give --project-threads"
        raise DemitasseError("there is only one rank", fix=fix)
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
