"""`demitasse test`."""

import argparse
import json

from ..cluster import join
from ..nets.net import Net
from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from ..solvers.agreement import check_agreement, facts_of
from ..solvers.scoring import Scorer
from .net_option import find_net, read_spec
from .printing import outputs_as_json, outputs_as_text


def run(args: argparse.Namespace) -> int:
    spec = read_spec(find_net(args.net), pb.TEST, args.batch_size)
    net = Net(spec, pb.TEST, level=spec.state.level, keep=[], engine=args.engine, seed=0)
    if net.inputs or not net.feeds:
        found = f"Input blobs ({', '.join(net.inputs)}), which only a program can fill"
        fix = "give the net that was trained, with a data layer for the TEST phase"
        raise DemitasseError("the net has no data to test on", at=spec, found=found, fix=fix)
    for path in args.weights.split(","):
        net.copy_from(path)
    world = join()
    if world.ranks > 1:
        check_agreement(world, facts_of(pb.SolverParameter(), [net]) | {"--iterations": args.iterations})
        with net.parameters.updating():
            world.overwrite(net.parameters.values)
    scorer = Scorer(world, net, args.iterations)
    scores = scorer.score()
    assert scores is not None
    outputs = scores[0]
    if args.json:
        print(json.dumps(outputs_as_json(outputs)))
        return 0
    batch = next(iter(net.feeds.values())).batch_size
    print(f"Tested on {scorer.batches * batch:,} samples, in batches of {batch}")
    for name, output in outputs.items():
        print(outputs_as_text({name: output}))
    return 0
